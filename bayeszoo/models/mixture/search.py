"""The peaks of a mixture's likelihood, by expectation–maximisation from many splits of the rows.

Row i gives component k the responsibility rᵢₖ ∝ πᵢₖ f(yᵢ | θₖ). The component then takes one
scoring step on Σᵢ rᵢₖ log f(yᵢ | θₖ), with differences for its scores, so any family will do.
Normal penalties stand in for the priors. Samplers only start from the peaks, which may be rough.

Arrays have the axes (start, component, ...). A component's θ is its coefficients on whitened
columns, and then the logs of its own parameters.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt
from scipy.special import log_softmax

from bayeszoo._support.arrays import Array
from bayeszoo.data.rows import Rows
from bayeszoo.graphs.graph import Graph
from bayeszoo.models.mixture.basis import Basis
from bayeszoo.models.mixture.noise import Bounded
from bayeszoo.models.mixture.outcome import EVEN_WIDTH, MixtureOutcome
from bayeszoo.models.regression.spreads import spreads
from bayeszoo.observation.links import IDENTITY
from bayeszoo.observation.mixed import MEMBERSHIP
from bayeszoo.priors.resolved import PRIOR_WIDTH, ResolvedPrior

# Starts for each coefficient or share of each component, and the most in all.
STARTS_EACH, MAX_STARTS = 5, 120
SEARCHED_ROWS, MAX_STEPS, MAX_KEPT, POLISHED = 1000, 100, 16, 2
STEP_LENGTHS = (1.0, 0.25, 0.03)
# In log likelihood: a gain that ends a climb, and how far below the highest a peak is to be kept,
# and to have been reached more than once.
SETTLED, KEPT, NOTABLE = 0.005, 20.0, 8.0
# Two peaks are one if no component differs in more than this part of its rows.
SAME = 0.15
DIFFERENCE = 1e-6


class Peak(NamedTuple):
    """Where some starts ended.

    Attributes:
        log_odds: The coefficients of membership, on its whitened columns.
        is_rare: Whether it is high and only one start reached it, so that others may be missing.
    """

    theta: Array
    log_odds: Array
    log_likelihood: float
    is_rare: bool


class Search:
    def __init__(self, outcome: MixtureOutcome, rows: Rows) -> None:
        self._outcome, self._rows = outcome, rows.merged()
        family, design = outcome.single.family, outcome.design
        self.basis, self.membership = Basis.of(design.terms), Basis.of(design.all_terms[MEMBERSHIP])
        # A part for zeros is given one log odds, which each component may choose for itself.
        self._free, self._shared = outcome.free_parameters, list(family.parameter_formulas)
        self._spread = spreads(family, design).coefficients
        self._centre, self._width, self._limits = self._penalties()
        self._log_density = self._graph().stabilised(checked=False).function()

    @np.errstate(all="ignore")
    def peaks(self, count: int) -> list[Peak]:
        """For so many components, the highest first."""
        rng, rows = np.random.default_rng(0), self._rows
        some = rows[rng.permutation(len(rows))[:SEARCHED_ROWS]]
        starts = min(STARTS_EACH * count * (self.basis.size + self.membership.size), MAX_STARTS)
        splits = np.array([*islice(self._splits(some, count, rng), starts if count > 1 else 1)])
        theta, log_odds, heights = self._climb(some, *self._from_splits(some, splits))
        held = self._expected(some, theta, log_odds)[0] * some.multiplicity
        visits = _visits(held, heights)
        kept = [*visits][:MAX_KEPT]
        is_rare = [visits[i] == 1 and heights[i] > heights.max() - NOTABLE for i in kept]
        theta, log_odds = theta[kept], log_odds[kept]
        if len(some) < len(rows):
            top = slice(POLISHED)
            theta[top], log_odds[top], _ = self._climb(rows, theta[top], log_odds[top])
        totals = [self._expected(rows, theta[[i]], log_odds[[i]])[1][0] for i in range(len(kept))]
        order = np.argsort(self._whole_penalty(theta, log_odds) - totals)
        return [Peak(theta[i], log_odds[i], totals[i], is_rare[i]) for i in order]

    @np.errstate(all="ignore")
    def covariance(self, peak: Peak) -> Array:
        """Of θ, as (component, parameter, component, parameter), from the rows' scores."""
        rows, theta, (count, size) = self._rows, peak.theta[None], peak.theta.shape
        (held,), _, (each,) = self._expected(rows, theta, peak.log_odds[None])
        columns = self.membership.columns(rows)
        shares = np.exp(log_softmax(peak.log_odds @ columns.T, axis=0))
        of_theta = held[..., None] * self._scores(rows, theta, each[None])[0]
        scores = np.hstack([*of_theta, *((held - shares)[..., None] * columns)])
        prior = np.r_[np.tile(self._width, count), np.full(peak.log_odds.size, EVEN_WIDTH)]
        information = (scores.T * rows.multiplicity) @ scores * np.outer(prior, prior)
        covariance = np.linalg.pinv(information + np.eye(len(prior))) * np.outer(prior, prior)
        return covariance[: theta.size, : theta.size].reshape(count, size, count, size)

    def _penalties(self) -> tuple[Array, Array, Array]:
        """For each element of θ, the centre and the width of its prior, and its two limits."""
        outcome, size = self._outcome, self.basis.size
        centre = np.zeros(size + len(self._free) + len(self._shared))
        width, limits = np.full(len(centre), PRIOR_WIDTH), np.outer([-np.inf, np.inf], centre + 1)
        level = outcome.family.link_function.level(outcome.design.training)
        if outcome.design.formula.intercept:
            centre[0], width[:size] = level, PRIOR_WIDTH * self._spread
        else:
            width[:size] *= np.hypot(level, self._spread)
        for i, name in enumerate(self._free, size):
            prior = outcome.priors.scales[name]
            assert isinstance(prior, ResolvedPrior)
            if isinstance(prior, Bounded) and outcome.noise:
                centre[i], width[i] = outcome.noise.default_prior.arguments.values()
                limits[:, i] = np.log([max(1.05 * prior.lower, 1e-300), prior.upper / 1.05])
            else:
                centre[i] = np.log(prior.centre())
        return centre, width, limits

    def _graph(self) -> Graph:
        """Each row's log density, from η and θ's other elements by line, and the rows' arrays."""
        family, design = self._outcome.single.family, self._outcome.design
        eta, own = pt.dmatrix(), pt.dmatrix()
        data = {
            name: pt.vector(dtype=str(self._rows.arrays[name].dtype))
            for name in ("response", *design.auxiliary_arrays)
        }
        parameters = family.fixed | design.response.constants | data
        for i, name in enumerate([*self._free, *self._shared]):
            parameters[name] = pt.exp(own[:, i, None]) if name in self._free else own[:, i, None]
        logp = family.observation.logp(data["response"], eta, parameters)
        return Graph.of([eta, own, *data.values()], [logp])

    def _each(self, rows: Rows, theta: Array, shift: float = 0.0) -> Array:
        """The log density of each row under each component, with `shift` added to η."""
        lines, size = theta.reshape(-1, theta.shape[-1]), self.basis.size
        eta = lines[:, :size] @ self.basis.columns(rows).T + (rows.offset + shift)
        data = (rows.arrays[name] for name in ("response", *self._outcome.design.auxiliary_arrays))
        each = self._log_density(eta, lines[:, size:], *data)[0]
        return np.fmax(each, -1e100).reshape(*theta.shape[:-1], -1)

    def _scores(self, rows: Rows, theta: Array, each: Array) -> Array:
        """As (start, component, row, parameter)."""
        step = DIFFERENCE * self._spread
        of_eta = (self._each(rows, theta, step) - each) / step
        moves = DIFFERENCE * np.eye(theta.shape[-1])[self.basis.size :]
        own = [(self._each(rows, theta + move) - each)[..., None] / DIFFERENCE for move in moves]
        return np.concatenate([of_eta[..., None] * self.basis.columns(rows), *own], axis=-1)

    def _expected(self, rows: Rows, theta: Array, log_odds: Array) -> tuple[Array, Array, Array]:
        """The responsibilities, each start's log likelihood, and `_each`."""
        each = self._each(rows, theta)
        joint = each + _normalised(log_odds @ self.membership.columns(rows).T)[0]
        log_held, total = _normalised(joint)
        return np.exp(log_held), total @ rows.multiplicity, each

    def _penalty(self, theta: Array) -> Array:
        return np.square((theta - self._centre) / self._width).sum(axis=-1) / 2

    def _whole_penalty(self, theta: Array, log_odds: Array) -> Array:
        return self._penalty(theta).sum(axis=1) + np.square(log_odds / EVEN_WIDTH).sum(axis=(1, 2))

    def _climb(self, rows: Rows, theta: Array, log_odds: Array) -> tuple[Array, Array, Array]:
        """Where the starts end, and how high. One that could not get near the top stops early."""
        heights, columns = np.full(len(theta), -np.inf), self.membership.columns(rows)
        theta, log_odds, active = theta.copy(), log_odds.copy(), np.arange(len(theta))
        for steps_left in range(MAX_STEPS, 0, -1):
            held, totals, each = self._expected(rows, theta[active], log_odds[active])
            found = np.fmax(totals - self._whole_penalty(theta[active], log_odds[active]), -1e300)
            gains, heights[active] = found - heights[active], found
            goes_on = (gains > SETTLED) & (found + gains * steps_left > heights.max() - KEPT)
            if not len(active := active[goes_on]):
                break
            held, each = held[goes_on], each[goes_on]
            theta[active] = self._improved(rows, theta[active], held * rows.multiplicity, each)
            shares = np.exp(_normalised(log_odds[active] @ columns.T)[0])
            ridge = 2 / EVEN_WIDTH**2
            gradient = (held - shares) * rows.multiplicity @ columns - ridge * log_odds[active]
            # Doubled, since the other components' steps add to each one's.
            curvature = 2 * (np.fmax(shares, held) * (1 - shares) + 0.005) * rows.multiplicity
            log_odds[active] += _solved(columns, curvature, ridge, gradient)
        return theta, log_odds, heights

    def _improved(self, rows: Rows, theta: Array, weights: Array, each: Array) -> Array:
        """Each component after the longest step that raises it, if any does."""
        scores, precision = self._scores(rows, theta, each), self._width**-2
        gradient = (weights[..., None, :] @ scores)[..., 0, :] - precision * (theta - self._centre)
        step = _solved(scores, weights, precision, gradient)
        height, best = np.vecdot(weights, each) - self._penalty(theta), theta.copy()
        left = np.ones(height.shape, bool)
        for length in STEP_LENGTHS:
            tried = np.clip(theta[left] + length * step[left], *self._limits)
            found = np.vecdot(weights[left], self._each(rows, tried)) - self._penalty(tried)
            best[left] = np.where((rises := found > height[left])[:, None], tried, theta[left])
            left[left] = ~rises
            if not left.any():
                break
        return best

    def _splits(self, rows: Rows, count: int, rng: np.random.Generator) -> Iterator[Array]:
        """Without end, each row's component, as (component, row). The first splits are even."""
        columns, y = self.basis.columns(rows), self._working_response(rows)
        residuals = y - columns @ np.linalg.lstsq(columns, y)[0]
        slopes = np.c_[columns[:, self.basis.terms.formula.intercept :], np.zeros(len(rows))]
        others = np.c_[slopes, self.membership.columns(rows)[:, 1:]]
        kinds: list[Callable[[], Array]] = [lambda: residuals, lambda: np.abs(residuals)]
        if slopes.any():  # lines that cross, and lines that are flat
            kinds += [lambda: residuals * (slopes @ rng.normal(size=slopes.shape[1])), lambda: y]
        if others.any():
            kinds += [lambda: others @ rng.normal(size=others.shape[1])]
        for i, kind in enumerate(cycle(kinds)):
            order = np.argsort(kind())
            ranks = np.empty(len(rows))
            ranks[order] = np.cumsum(rows.multiplicity[order]) - rows.multiplicity[order] / 2
            sizes = np.full(count, 1 / count) if i < len(kinds) else rng.dirichlet(np.ones(count))
            edges = sizes.cumsum()[:-1] * rows.multiplicity.sum()
            yield np.eye(count)[np.searchsorted(edges, ranks)].T

    def _from_splits(self, rows: Rows, splits: Array) -> tuple[Array, Array]:
        """By least squares on each part."""
        columns, size, noise = self.basis.columns(rows), self.basis.size, self._outcome.noise
        weights, y = (splits + 1e-4) * rows.multiplicity, self._working_response(rows)
        theta = np.tile(self._centre, (*splits.shape[:2], 1))
        theta[..., :size] = _solved(columns, weights, 1e-6, (weights * y) @ columns)
        if noise:
            squares = np.square(y - theta[..., :size] @ columns.T)
            sizes = np.sqrt(np.vecdot(weights, squares) / weights.sum(axis=-1)) + noise.floor
            theta[..., size + self._free.index(noise.parameter)] = np.log(noise.parameter_at(sizes))
        log_odds = np.zeros((*splits.shape[:2], self.membership.size))
        log_sizes = np.log(weights.sum(axis=-1) + 1)
        log_odds[..., 0] = log_sizes - log_sizes.mean(axis=1, keepdims=True)
        return np.clip(theta, *self._limits), log_odds

    def _working_response(self, rows: Rows) -> Array:
        """What each row alone says η is, roughly."""
        link, y = self._outcome.family.link_function, rows.response.astype(float)
        if self._outcome.design.response.discrete:
            y = (y + 0.5) / (rows.arrays.get("trials", 0) + 1)
        values = (y if link is IDENTITY else link.function(y)) - rows.offset
        return np.where(np.isfinite(values), values, link.level(rows))


def _normalised(logs: Array) -> tuple[Array, Array]:
    """Logs that sum to one over the components, and the log of what they summed to."""
    top = logs.max(axis=1)
    total = top + np.log(np.exp(logs - top[:, None]).sum(axis=1))
    return logs - total[:, None], total


def _solved(columns: Array, weights: Array, ridge: Array | float, right: Array) -> Array:
    """(Xᵀ W X + ridge)⁻¹ right, for each start and component."""
    products = (columns * weights[..., None]).mT @ columns + ridge * np.eye(columns.shape[-1])
    scale = np.sqrt(np.diagonal(products, axis1=-2, axis2=-1))
    scaled = np.nan_to_num(products / scale[..., None] / scale[..., None, :])
    scaled += 1e-10 * np.eye(scale.shape[-1])
    return np.nan_to_num(np.linalg.solve(scaled, (right / scale)[..., None])[..., 0] / scale)


def _visits(held: Array, heights: Array) -> Counter[int]:
    """By the first start to reach it, how many reached each high peak. The highest comes first."""
    visits = Counter[int]()

    def are_same(a: Array, b: Array) -> bool:
        apart = np.abs(a[:, None] - b).sum(axis=2).min(axis=1)
        return bool((apart < SAME * (a.sum(axis=1) + 1)).all())

    for i in np.argsort(-heights)[: np.sum(heights >= heights.max() - KEPT)]:
        visits[next((j for j in visits if are_same(held[j], held[i])), i)] += 1
    return visits
