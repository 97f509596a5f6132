"""A regression's likelihood as a function of its scales alone, where that has a closed form."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from functools import partial

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import equal_computations
from scipy import linalg, sparse

from bayeszoo._support.arrays import Array
from bayeszoo._support.runtime import Runtime, blocks
from bayeszoo.data.rows import Rows
from bayeszoo.gaussian import LOG_TAU
from bayeszoo.graphs.graph import Tensor
from bayeszoo.graphs.problem import Collapse
from bayeszoo.models.regression.family import Family
from bayeszoo.models.regression.outcome import Outcome
from bayeszoo.models.shortcuts.conjugate import NormalCoefficients
from bayeszoo.models.shortcuts.normal_groups.cross_products import Columns
from bayeszoo.models.shortcuts.normal_groups.elimination import MixedModel, nested_chain
from bayeszoo.priors.resolved import ResolvedPrior
from bayeszoo.properties import Property
from bayeszoo.terms.group import is_partition
from bayeszoo.terms.latent import Latent

MAX_SCALES = 16  # with more scales and correlations, proposals seldom fit
# What HMC on all the effects costs, in multiplications for each point weighed here: at the least,
# and for each row, each cell of the predictors and each effect.
HMC_COST, PER_ROW, PER_CELL, PER_EFFECT = 1e6, 70, 3, 1000
PER_ENTRY = 100  # of the dense matrix that each point factorises
MAX_DENSE, MAX_TABLE = 700, 1e7  # columns of that matrix, and numbers that give it, for the memory
# The most that rounding may move the log likelihood.
MAX_ROUNDING = 0.01
# A block of points holds about so many numbers. With fewer, NumPy's loops are too short.
BLOCK_NUMBERS, MIN_POINTS, MAX_POINTS = 2**19, 16, 1024


def collapse_of(outcome: Outcome, rows: Rows) -> Callable[[], Collapse | None] | None:
    family, priors = outcome.family, outcome.priors
    needs = Property.PLAIN_LIKELIHOOD | Property.INDEPENDENT_ROWS | Property.LINEAR_PREDICTOR
    if priors.formulas or not (priors.latent and outcome.has(needs)):
        return None
    scales = [*priors.scales.values(), *(p for term in priors.latent for p in term.sd_priors)]
    free = [scale for scale in scales if isinstance(scale, ResolvedPrior)]
    correlations = sum(t.width * (t.width - 1) // 2 for t in priors.latent if t.lkj_eta)
    if (
        not NormalCoefficients.suit(priors)
        or len(free) + correlations > MAX_SCALES
        or any(prior.family in (pm.Flat, pm.HalfFlat) for prior in free)
        or not all(term.is_independent for term in priors.latent)
        or not all(is_partition(term) or term.width == 1 for term in priors.latent)
    ):
        return None
    if family.has(Property.NORMAL_NOISE) and not ("se" in rows.arrays and priors.scales):
        response, log_jacobian = rows.response, -np.log(rows.arrays.get("se", 1.0))
    elif _is_log_normal(family):
        response = np.log(rows.response)
        log_jacobian = -response
    else:
        return None
    return partial(
        NormalGroups.of, outcome, rows.having(response=response), rows.multiplicity * log_jacobian
    )


def _is_log_normal(family: Family) -> bool:
    eta, parameters = pt.dscalar(), defaultdict[str, Tensor](pt.dscalar)
    wanted = pm.LogNormal.dist(eta, parameters["sigma"]).owner
    found = family.likelihood(eta, parameters).owner
    return found.op == wanted.op and equal_computations(found.inputs[2:], wanted.inputs[2:])


class NormalGroups:
    """See `Collapse`. The response must be η plus normal noise, of size `sigma` or `se`."""

    @classmethod
    def of(cls, outcome: Outcome, rows: Rows, log_jacobians: Array) -> "NormalGroups | None":
        """None where it would be slow, or the columns are too nearly redundant."""
        try:
            return cls(outcome, rows, log_jacobians)
        except (_TooLargeError, np.linalg.LinAlgError):
            return None

    def __init__(self, outcome: Outcome, rows: Rows, log_jacobians: Array) -> None:
        self._priors = priors = outcome.priors
        self._terms = priors.latent[::-1]
        weights = np.sqrt(rows.multiplicity) / rows.arrays.get("se", 1.0)
        columns = [_columns(term, rows, weights) for term in self._terms]
        chain = nested_chain(columns)
        dense = rows.predictors.shape[1] + sum(
            term.size for i, term in enumerate(columns) if i not in chain
        )
        allowance = HMC_COST + PER_ROW * len(rows) + PER_CELL * rows.predictors.size
        allowance += PER_EFFECT * sum(term.size for term in columns) - PER_ENTRY * dense**2
        if allowance < 0 or dense > MAX_DENSE:
            raise _TooLargeError
        self._rotation = None
        if not is_partition(self._terms[0]):
            # Weights that share one scale have the same distribution on any orthonormal axes.
            basis = columns[0].matrix
            self._rotation = np.linalg.eigh(basis.T @ basis)[1]
            columns[0] = Columns(basis @ self._rotation, 1)

        self._coefficients = coefficients = NormalCoefficients(priors, rows)
        table = weights[:, None] * np.c_[coefficients.matrix, rows.response - rows.offset]
        prior = np.c_[coefficients.prior_matrix, coefficients.prior_values]
        typical = 1.0 if "se" in rows.arrays else table[:, -1].std() or 1.0
        self._basis, pivots = orthonormal_basis(table, prior, typical)
        table = table @ self._basis
        self._model = MixedModel(columns, table, prior @ self._basis)
        if self._model.multiplications > allowance or self._model.table_size > MAX_TABLE:
            raise _TooLargeError

        self._count = rows.multiplicity.sum()
        self._constant = coefficients.log_prior_constant + log_jacobians.sum()
        self._constant += (len(pivots) - self._count) * LOG_TAU / 2 - np.log(pivots).sum()
        self._least_noise = least_noise(table[:, -1])

        names = coefficients.named(np.empty((0, len(pivots))))
        self.integrated: Collection[str] = {*names, *(term.name for term in self._terms)}
        # A wiggly curve may also pass for noise, and so may groups whose prior is too narrow.
        self.unimodal = all(map(is_partition, self._terms)) and outcome.family.sd is None
        self.work = self._model.footprint

    def is_accurate(self, scales: Mapping[str, Array]) -> Array:
        return self._noise(scales) > self._least_noise

    def log_likelihood(self, scales: Mapping[str, Array], runtime: Runtime) -> Array:
        noise, roots = self._noise(scales), self._roots(scales)

        @np.errstate(all="ignore")
        def of_block(block: slice) -> Array:
            integral = self._model.log_integral(noise[block], [r[..., block] for r in roots])
            return integral - self._count * np.log(noise[block])

        parts = runtime.map(of_block, blocks_of_points(len(noise), self.work))
        return np.where(self.is_accurate(scales), np.concatenate(parts) + self._constant, -np.inf)

    def restored(
        self, scales: Mapping[str, Array], rng: np.random.Generator, runtime: Runtime
    ) -> dict[str, Array]:
        noise, roots, terms = self._noise(scales), self._roots(scales), self._terms
        fixed = np.full((len(noise), len(self._basis)), -1.0)
        effects = {t.name: np.empty((len(noise), len(t.units), t.width)) for t in terms}
        uncentrings = [np.linalg.inv(term.centring) for term in terms]

        @np.errstate(all="ignore")
        def fill(task: tuple[slice, np.random.Generator]) -> None:
            block, own_rng = task
            slopes, found = self._model.draw(noise[block], [r[..., block] for r in roots], own_rng)
            fixed[block, :-1] = slopes.T
            for term, values, uncentring in zip(terms, found, uncentrings, strict=True):
                moved = np.tensordot(uncentring, values, 1) if term.lkj_eta else values
                for effect, own in enumerate(moved):
                    effects[term.name][block, :, effect] = own.T

        parts = blocks_of_points(len(noise), self.work + sum(term.size for term in terms))
        runtime.map(fill, [*zip(parts, rng.spawn(len(parts)), strict=True)], "Group effects")
        if self._rotation is not None:
            effects[terms[0].name] = (effects[terms[0].name][..., 0] @ self._rotation.T)[..., None]
        draws = {**scales, **effects, **self._coefficients.named(fixed @ self._basis[:-1].T)}
        for term in terms:
            draws |= term.reported_scales(scales)
        return draws

    def _noise(self, scales: Mapping[str, Array]) -> Array:
        if "sigma" in scales:
            return scales["sigma"]
        return np.full(len(next(iter(scales.values()))), self._priors.scales.get("sigma", 1), float)

    def _roots(self, scales: Mapping[str, Array]) -> list[Array]:
        return [term.centred_root(scales) for term in self._terms]


class _TooLargeError(Exception):
    pass


def orthonormal_basis(table: Array, prior: Array, noise: float) -> tuple[Array, Array]:
    """What turns the columns into orthonormal ones and the response into its residuals.

    Cross-products of those lose no digits. Also returns the sizes that the columns had.
    """
    stacked = np.vstack([table / noise, prior, np.zeros((table.shape[1],) * 2)])
    upper = np.linalg.qr(stacked, mode="r")
    pivots = np.abs(np.diag(upper))[:-1]
    if (pivots <= 1e-10 * np.linalg.norm(upper[:, :-1], axis=0)).any():
        raise np.linalg.LinAlgError
    upper[-1, -1] = 1
    return linalg.solve_triangular(upper, np.eye(len(upper))), pivots


def least_noise(residuals: Array) -> float:
    """Below this, rounding spoils the log likelihood."""
    return float(np.sqrt(np.finfo(float).eps * (residuals @ residuals) / MAX_ROUNDING))


def _columns(term: Latent, rows: Rows, weights: Array) -> Columns:
    """Those of the effects that the priors are about, with each row times its weight."""
    if not is_partition(term):
        return Columns(weights[:, None] * sparse.csr_array(term.matrix(rows)).toarray(), 1)
    name = f"{term.name}_values"
    values = weights[:, None] * rows.arrays[name] @ np.linalg.inv(term.centring)
    codes = rows.arrays[f"{term.name}_codes"].astype(int)
    return Columns(term.matrix(rows.having(**{name: values})), term.width, codes)


def blocks_of_points(count: int, footprint: int) -> list[slice]:
    return blocks(count, min(max(BLOCK_NUMBERS // footprint, MIN_POINTS), MAX_POINTS))
