"""Tied parts that all have normal noise, as a function of their scales and correlations alone.

Stack the parts into one regression. A row that has the responses p has noise of precision
P = Σ[p, p]⁻¹. With Mₖ the columns of part k on such rows, and the response last, the stack has the
cross-products

    Σₚ Σₖₗ Pₖₗ MₖᵀMₗ.

So the rows are read once, into a table that the entries of P weigh. The largest group term is then
eliminated group by group, and the rest as one matrix, as in `shortcuts/normal_groups/`.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, combinations_with_replacement, pairwise

import numpy as np
import pymc as pm
from scipy import sparse

from bayeszoo._support.arrays import Array
from bayeszoo._support.runtime import Runtime
from bayeszoo.gaussian import LOG_TAU
from bayeszoo.graphs.problem import Collapse
from bayeszoo.models.joint.design import JointDesign
from bayeszoo.models.joint.names import name_among, own_names
from bayeszoo.models.joint.ties import GroupTie
from bayeszoo.models.regression.outcome import Outcome
from bayeszoo.models.shortcuts.conjugate import NormalCoefficients
from bayeszoo.models.shortcuts.normal_groups import elimination, likelihood
from bayeszoo.priors.resolved import ResolvedPrior
from bayeszoo.properties import Property
from bayeszoo.terms.group import is_partition
from bayeszoo.terms.latent import Latent

# With more scales and correlations of groups, proposals seldom fit. Those of noise are near normal.
MAX_OF_GROUPS, MAX_OF_NOISE = 16, 80
MAX_NUMBERS = 2**25  # in the stacked columns, and in the table


def collapse_of(design: JointDesign) -> Callable[[], Collapse | None] | None:
    terms = [term for outcome in design.outcomes.values() for term in outcome.priors.latent]
    of_groups = sum(t.width * (t.width + 1) // 2 if t.lkj_eta else t.width for t in terms)
    of_groups += sum(len(tie.pairs) for tie in design.group_ties)
    of_noise = len(design.outcomes) + sum(len(tie.pairs) for tie in design.noise_ties)
    if of_groups > MAX_OF_GROUPS or of_noise > MAX_OF_NOISE:
        return None
    return partial(NormalParts.of, design) if all(map(_suits, design.outcomes.values())) else None


def _suits(outcome: Outcome) -> bool:
    priors = outcome.priors
    scales = [*priors.scales.values(), *(p for term in priors.latent for p in term.sd_priors)]
    return (
        outcome.has(Property.NORMAL_NOISE | Property.PLAIN_LIKELIHOOD)
        and not (priors.formulas or outcome.design.auxiliary_arrays)
        and NormalCoefficients.suit(priors)
        and not any(
            isinstance(scale, ResolvedPrior) and scale.family in (pm.Flat, pm.HalfFlat)
            for scale in scales
        )
        and all(is_partition(term) or term.width == 1 for term in priors.latent)
    )


@dataclass(frozen=True, eq=False)
class _Population:
    """Terms whose effects on one unit are jointly normal: those of a tie, or one alone."""

    terms: list[tuple[str, Latent]]
    tie: GroupTie | None = None

    @property
    def units(self) -> int:
        return len(self.terms[0][1].units)

    @property
    def width(self) -> int:
        return sum(term.width for _, term in self.terms)

    @property
    def size(self) -> int:
        return self.units * self.width

    @property
    def members(self) -> list[tuple[str, Latent, slice]]:
        spans = self.tie.spans if self.tie else [slice(self.width)]
        return [(*member, span) for member, span in zip(self.terms, spans, strict=True)]

    def root(self, scales: Mapping[str, Array]) -> Array:
        """The Cholesky factor for the centred effects, as (row, column, point)."""
        own = [term.centred_root(own_names(response, scales)) for response, term in self.terms]
        if not self.tie:
            return own[0]
        factor = np.moveaxis(self.tie.factor(scales), 0, -1)
        parts = zip(own, self.tie.spans, strict=True)
        return np.concatenate([np.einsum("ijp,jkp->ikp", r, factor[span]) for r, span in parts])


class _TooLargeError(Exception):
    pass


class NormalParts:
    """See `Collapse`.

    The columns are one unit's of the largest population, then the other populations' unit by unit,
    then each part's coefficients, and last the response.
    """

    @classmethod
    def of(cls, design: JointDesign) -> "NormalParts | None":
        """None where it would be slow, or the columns are too nearly redundant."""
        try:
            return cls(design)
        except (_TooLargeError, np.linalg.LinAlgError):
            return None

    def __init__(self, design: JointDesign) -> None:
        self._design, populations = design, _populations(design)
        of_groups = [p for p in populations if is_partition(p.terms[0][1])]
        self._largest = largest = max(of_groups, key=lambda p: p.size, default=None)
        self._others = [p for p in populations if p is not largest]
        self._width, self._units = (largest.width, largest.units) if largest else (0, 1)
        self._coefficients = {
            k: NormalCoefficients(o.priors, o.design.training) for k, o in design.outcomes.items()
        }
        sizes = [p.size for p in self._others]
        sizes += [own.matrix.shape[1] for own in self._coefficients.values()]
        spans = [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]
        self._spans = dict(zip([*self._others, *design.outcomes], spans, strict=True))
        self._dense = sum(sizes) + 1
        self._patterns = list(design.patterns())
        self._require_quick(sum(p.size for p in populations))

        self._prior = np.zeros((self._dense,) * 2)
        self._bases, self._least_noise, self._constant = dict[str, Array](), np.empty(0), 0.0
        self._tabulate([self._columns(response) for response in design.outcomes])

        terms = [member for population in populations for member in population.terms]
        names = [(response, term.name) for response, term in terms]
        for response, own in self._coefficients.items():
            names += [(response, name) for name in own.named(own.matrix[:0])]
        self.integrated: Collection[str] = {name_among(*pair) for pair in names}
        self.unimodal = len(of_groups) == len(populations) and all(
            outcome.family.sd is None for outcome in design.outcomes.values()
        )
        self.work = self._by_unit[..., 0].size + self._dense**2

    def is_accurate(self, scales: Mapping[str, Array]) -> Array:
        return (np.einsum("iip->pi", self._noise_root(scales)) > self._least_noise).all(axis=1)

    def log_likelihood(self, scales: Mapping[str, Array], runtime: Runtime) -> Array:
        @np.errstate(all="ignore")
        def of_block(block: slice) -> Array:
            log_det, level, last = self._factorised({k: v[block] for k, v in scales.items()})
            log_det += np.log(np.einsum("iiup->iup", level[:, : len(level)])).sum(axis=(0, 1))
            pivots = np.einsum("pii->ip", last)
            return -log_det - np.log(pivots[:-1]).sum(axis=0) - (pivots[-1] ** 2 - 1) / 2

        values = np.concatenate(runtime.map(of_block, self._blocks(scales)))
        return np.where(self.is_accurate(scales), values + self._constant, -np.inf)

    def restored(
        self, scales: Mapping[str, Array], rng: np.random.Generator, runtime: Runtime
    ) -> dict[str, Array]:
        @np.errstate(all="ignore")
        def of_block(task: tuple[slice, np.random.Generator]) -> tuple[Array, Array]:
            block, own_rng = task
            _, level, last = self._factorised({k: v[block] for k, v in scales.items()})
            shared = elimination.draw_dense(last, own_rng)
            values = own_rng.standard_normal((self._width, *level.shape[2:]))
            values -= np.einsum("icup,cp->iup", level[:, self._width :], shared)
            return shared.T, elimination.substituted(level, values).T

        parts = self._blocks(scales)
        tasks = [*zip(parts, rng.spawn(len(parts)), strict=True)]
        shared, largest = map(np.concatenate, zip(*runtime.map(of_block, tasks), strict=True))
        effects = {p: shared[:, self._spans[p]].reshape(-1, p.units, p.width) for p in self._others}
        own = {response: own_names(response, scales) for response in self._design.outcomes}
        for population, values in (
            effects | ({self._largest: largest} if self._largest else {})
        ).items():
            for response, term, span in population.members:
                own[response] |= term.reported_scales(own[response])
                own[response][term.name] = values[..., span] @ np.linalg.inv(term.centring).T
        for response, coefficients in self._coefficients.items():
            fixed = np.c_[shared[:, self._spans[response]], shared[:, -1]]
            own[response] |= coefficients.named(fixed @ self._bases[response][:-1].T)
        return {**scales} | {name_among(r, k): v for r in own for k, v in own[r].items()}

    def _require_quick(self, effects: int) -> None:
        weights = sum(len(present) * (len(present) + 1) // 2 for present, _ in self._patterns)
        cells = len(self._design.rows) * len(self._design.outcomes)
        by_unit = self._units * self._width * (self._width + self._dense)
        table = weights * (by_unit + self._dense**2)
        cost = table + by_unit * self._dense + likelihood.PER_ENTRY * self._dense**2
        allowance = likelihood.HMC_COST + likelihood.PER_ROW * cells
        allowance += likelihood.PER_EFFECT * effects
        allowance += likelihood.PER_CELL * sum(c.matrix.size for c in self._coefficients.values())
        if cost > allowance or max(table, cells * (self._width + self._dense)) > MAX_NUMBERS:
            raise _TooLargeError

    def _columns(self, response: str) -> tuple[Array, Array | None]:
        """A part's columns, and its rows' units if it has a term in the largest population."""
        rows, own = self._design.outcomes[response].design.training, self._coefficients[response]
        matrix, codes = np.zeros((len(rows), self._width + self._dense)), None
        by_unit, dense = matrix[:, : self._width], matrix[:, self._width :]
        for owner, term, span in self._largest.members if self._largest else ():
            if owner == response:
                codes = rows.arrays[f"{term.name}_codes"].astype(int)
                by_unit[:, span] = rows.arrays[f"{term.name}_values"] @ np.linalg.inv(term.centring)
        for population in self._others:
            places = np.arange(self._dense)[self._spans[population]].reshape(population.units, -1)
            for owner, term, span in population.members:
                if owner == response:
                    columns = term.matrix(rows).toarray().reshape(len(rows), -1, term.width)
                    dense[:, places[:, span]] = columns @ np.linalg.inv(term.centring)

        table = np.c_[own.matrix, rows.response - rows.offset]
        prior = np.c_[own.prior_matrix, own.prior_values]
        basis, pivots = likelihood.orthonormal_basis(table, prior, table[:, -1].std() or 1.0)
        fixed = np.r_[np.arange(self._dense)[self._spans[response]], self._dense - 1]
        dense[:, fixed], self._bases[response] = table @ basis, basis
        self._prior[np.ix_(fixed, fixed)] += (prior @ basis).T @ (prior @ basis)
        self._constant += own.log_prior_constant - np.log(pivots).sum()
        self._constant += (len(pivots) - len(rows)) * LOG_TAU / 2
        self._least_noise = np.r_[self._least_noise, likelihood.least_noise(dense[:, -1])]
        return matrix, codes

    def _tabulate(self, parts: list[tuple[Array, Array | None]]) -> None:
        """The cross-products that each entry of each pattern's precision weighs, on a last axis."""
        places, width, by_unit, dense = list(self._design.places.values()), self._width, [], []
        for present, rows in self._patterns:
            own = {k: parts[k][0][places[k][rows]] for k in present}
            for pair in combinations_with_replacement(present, 2):
                by_unit.append(np.zeros((width, width + self._dense, self._units)))
                dense.append(np.zeros_like(self._prior))
                for k, other in dict.fromkeys([pair, pair[::-1]]):
                    dense[-1] += own[k][:, width:].T @ own[other][:, width:]
                    if (codes := parts[k][1]) is None:
                        continue
                    entries = codes[places[k][rows]], np.arange(len(rows))
                    for i, values in enumerate(own[k][:, :width].T):
                        members = sparse.csr_array((values, entries), (self._units, len(rows)))
                        by_unit[-1][i] += (members @ own[other]).T
        self._by_unit, self._square = np.stack(by_unit, axis=-1), np.stack(dense)

    def _noise_root(self, scales: Mapping[str, Array]) -> Array:
        """The Cholesky factor of Σ, as (row, column, point)."""
        responses, count = list(self._design.outcomes), len(next(iter(scales.values())))
        root = np.repeat(np.eye(len(responses))[..., None], count, axis=2)
        for tie in self._design.noise_ties:
            places = [responses.index(response) for response in tie.owners]
            root[np.ix_(places, places)] = np.moveaxis(tie.factor(scales), 0, -1)
        for row, (response, outcome) in zip(root, self._design.outcomes.items(), strict=True):
            row *= scales.get(name_among(response, "sigma"), outcome.priors.scales["sigma"])
        return root

    def _factorised(self, scales: Mapping[str, Array]) -> tuple[Array, Array, Array]:
        """½ log |the covariances|, the largest population's rows of U, and the rest of U."""
        root = self._noise_root(scales)
        covariance, count = np.einsum("iep,jep->ijp", root, root), root.shape[-1]
        log_det, parts = np.zeros(count), []
        for present, rows in self._patterns:
            elimination.eliminate(upper := covariance[np.ix_(present, present)])
            log_det += len(rows) * _log_det(upper)
            precision = elimination.precision_of(upper.swapaxes(0, 1))
            parts.append(precision[np.triu_indices(len(present))])
        weights = np.concatenate(parts)
        level = np.tensordot(self._by_unit, weights, 1)
        square = np.tensordot(weights.T, self._square, 1) + self._prior
        if self._largest:
            root = self._largest.root(scales)
            log_det += self._units * _log_det(root)
            level[:, : self._width] += elimination.precision_of(root)[:, :, None]
            elimination.eliminate(level)
            left = level[:, self._width :].transpose(3, 1, 0, 2).reshape(count, self._dense, -1)
            square -= left @ left.mT
        for population in self._others:
            root = population.root(scales)
            log_det += population.units * _log_det(root)
            places = np.arange(self._dense)[self._spans[population]].reshape(population.units, -1)
            precision = elimination.precision_of(root).T[:, None]
            square[:, places[:, :, None], places[:, None]] += precision
        elimination.factorise_dense(square)
        return log_det, level, square

    def _blocks(self, scales: Mapping[str, Array]) -> list[slice]:
        return likelihood.blocks_of_points(len(next(iter(scales.values()))), self.work)


def _populations(design: JointDesign) -> list[_Population]:
    tied = [_Population([*tie.terms], tie) for tie in design.group_ties]
    taken = {term for population in tied for _, term in population.terms}
    terms = ((k, term) for k, outcome in design.outcomes.items() for term in outcome.priors.latent)
    return tied + [_Population([(response, term)]) for response, term in terms if term not in taken]


def _log_det(triangle: Array) -> Array:
    return np.log(np.einsum("iip->ip", triangle)).sum(axis=0)
