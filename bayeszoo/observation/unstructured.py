"""Normal noise with any covariance between a person's visits, and none between people.

    e ~ MvNormal(0, diag(s) R diag(s)),    s = σ exp(δ),    Σ δ = 0.

A person who missed some visits has the rows and columns of the others, which is exact where visits
are missing at random.

An effect that the visits share is weighted by the inverse of that covariance. Under a vague prior,
be it inverse Wishart or LKJ, the weights fit the noise of a few people, and the effect's interval
is far too narrow. So the prior leans to a simple pattern, whose three numbers are inferred. Over p
visits, with z = artanh of the partial correlation of two visits given those between them,

    δⱼ₊₁ − δⱼ = growth / (p − 1) + 0.1 t,
    z = neighbours + 0.3 t,           for visits that are next to each other,
    z = (lasting + 0.5 t) / lag,      for the rest.

Any such z make a valid R (Joe 2006). With `lasting` at 0 the pattern is AR(1), and near the
correlation itself it is about that of a random intercept. Each t is a Student's t of its own, whose
tails let the data overrule the pattern. The first visit is often a baseline, unlike the others, so
its t are three times as wide. The scales were chosen by the coverage of simulated trials.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from bayeszoo._support.arrays import Array
from bayeszoo.data.rows import Rows
from bayeszoo.errors import InputError, listing
from bayeszoo.graphs.graph import Tensor
from bayeszoo.observation.base import Parameters, Reported, Wrapper
from bayeszoo.observation.dependent_predictor import DependentPredictor, has_own_effects
from bayeszoo.observation.earlier_rows import EarlierRows
from bayeszoo.predictor import Predictor
from bayeszoo.properties import Property

# The rows' arrays, as codes. A row that is nobody's has the person NaN, and one that lies at none
# of the visits has the visit −1.
PERSON, VISIT = "visits_person", "visits_visit"
# The reported variables. Correlations are in the order of `np.triu_indices`.
SD, COR = "visits_sd", "visits_cor"
# Those that are sampled. The z are in order of lag, and then of visit.
PATTERN, STEPS, PARTIAL = "_visits_pattern", "_visits_steps", "_visits_partial"
PATTERN_SDS = (1.0, 1.0, 0.6)  # of growth, neighbours and lasting
STEP_SCALE, NEIGHBOUR_SCALE, LASTING_SCALE = 0.1, 0.3, 0.5
TAILS = 3  # degrees of freedom
FIRST_VISIT_WIDENING = 3
JITTER = 1e-10  # or about one prior draw in a thousand would be singular, to rounding
CACHED_PATTERNS = 64


@dataclass(frozen=True)
class UnstructuredNoise(Wrapper):
    """`visits` are the names of the visits, in the column that is called `column`."""

    column: str
    visits: Sequence[str]

    properties = Property.TRUE_LIKELIHOOD | Property.PLAIN_LIKELIHOOD | Property.EXACT_RESPONSE

    @property
    def variables(self) -> dict[str, list[Reported]]:
        names, column = self.visits, self.column
        spread = "sigma × factors that lean to a steady trend over the visits, with Student-t tails"
        pairs = combinations(names, 2)
        deviations = [
            Reported(
                f"sd({a} | {column})", spread, "each visit's SD", "SD at visit", a, (0, np.inf)
            )
            for a in names
        ]
        leaning = "leaning to a pattern by lag, with Student-t tails"
        all_pairs = "each correlation between visits"
        correlations = [
            Reported(
                f"cor({a}, {b} | {column})",
                leaning,
                all_pairs,
                "Correlation of visits",
                f"{a} and {b}",
                (-1, 1),
            )
            for a, b in pairs
        ]
        return {SD: deviations, COR: correlations}

    def observe(self, y: Tensor, eta: Tensor, parameters: Parameters, used: Sequence[str]) -> None:
        people, visits = (parameters[name].get_value().astype(int) for name in (PERSON, VISIT))
        size, places = len(self.visits), np.arange(len(self.visits))
        by_person = rows_by_person(people, visits, size)
        # Nothing is conditioned on what follows a last visit, so all who drop out share a pattern.
        has_left = (by_person[:, ::-1] >= 0).cumsum(axis=1)[:, ::-1] == 0
        patterns, pattern = np.unique((by_person >= 0) | has_left, axis=0, return_inverse=True)
        kept = patterns[:, :, None] & patterns[:, None]
        covariances = parameters["visits_covariance"] * pm.Data("visits_kept", 1.0 * kept)
        covariances += pm.Data("visits_missed", np.eye(size) * ~kept)
        earlier = np.where(places < visits[:, None], by_person[people], -1)
        EarlierRows(pattern[people], visits, earlier).observe(y, eta, covariances)

    def declare(self, scales: Parameters) -> dict[str, Tensor]:
        size = len(self.visits)
        lag, is_first = np.array([(k, j == 0) for k in range(1, size) for j in range(size - k)]).T
        widening = np.where(is_first, FIRST_VISIT_WIDENING, 1)
        growth, neighbours, lasting = pm.Normal(PATTERN, 0.0, np.array(PATTERN_SDS))

        step_scales = STEP_SCALE * widening[lag == 1]
        steps = pm.StudentT(STEPS, TAILS, mu=growth / (size - 1), sigma=step_scales)
        logs = np.tri(size, size - 1, -1) @ steps
        sd = pm.Deterministic(SD, scales["sigma"] * pt.exp(logs - logs.mean()))

        usual = neighbours * (lag == 1) + lasting * ((lag > 1) / lag)
        partial_scales = np.where(lag == 1, NEIGHBOUR_SCALE, LASTING_SCALE / lag) * widening
        root = _root(pm.StudentT(PARTIAL, TAILS, mu=usual, sigma=partial_scales), size)
        root /= pt.sqrt((root**2).sum(axis=1, keepdims=True))  # against rounding
        correlations = (1 - JITTER) * root @ root.T + JITTER * np.eye(size)
        pm.Deterministic(COR, correlations[np.triu_indices(size, 1)])
        return {"visits_covariance": correlations * sd * sd[:, None]}

    def predictor(self, rowwise: Predictor, history: Rows, values: Mapping[str, Any]) -> Predictor:
        return VisitsPredictor(rowwise, self, history, values[SD], values[COR])

    def equations(self, lines: list[str]) -> list[str]:
        return ["y = η + e, with each person's e ~ MvNormal(0, diag(sd) × cor × diag(sd))"]

    @property
    def reading(self) -> str:
        return (
            "The noise has an sd at each visit, of which sigma is the geometric mean, and a "
            "correlation between each two visits of one person."
        )


def _root(partial: Tensor, size: int) -> Tensor:
    """The Cholesky factor of the correlations that have these z, by Levinson's recursion.

    As weights on the visits, `later` and `earlier` are the standardised residuals of the two ends
    of each run of visits, given the rest of the run. Runs that start at the first make the inverse.
    """
    later = earlier = pt.as_tensor(np.eye(size))
    inverse, start = [later[0]], 0
    cosh, sinh = pt.cosh(partial)[:, None], pt.sinh(partial)[:, None]
    for runs in range(size - 1, 0, -1):
        c, s = cosh[start : start + runs], sinh[start : start + runs]
        later, earlier = c * later[1:] - s * earlier[:-1], c * earlier[:-1] - s * later[1:]
        inverse.append(later[0])
        start += runs
    return pt.linalg.solve_triangular(pt.stack(inverse), pt.eye(size), lower=True)


def rows_by_person(people: Array, visits: Array, size: int) -> Array:
    """As (person, visit), the position of each row, and −1 for a missed visit."""
    positions = np.full((people.max(initial=-1) + 1, size), -1)
    positions[people, visits] = np.arange(len(people))
    return positions


def correlation_matrices(correlations: Array, size: int) -> Array:
    """From `COR`, with any axes in front."""
    matrices = np.ones((*correlations.shape[:-1], size, size))
    first, second = np.triu_indices(size, 1)
    matrices[..., first, second] = matrices[..., second, first] = correlations
    return matrices


class VisitsPredictor(DependentPredictor):
    """A visit that the `history` lacks is predicted from all that it has of the same person.

    One that it has is predicted from those before it, so that a person's log likelihoods add up to
    their joint one. A new person's row gets the regression function, and its visit's spread.
    """

    def __init__(
        self, regression: Predictor, noise: UnstructuredNoise, history: Rows, sd: Array, cor: Array
    ) -> None:
        super().__init__(regression, history)
        self._noise, size = noise, len(noise.visits)
        self._covariance = correlation_matrices(cor, size) * sd[:, None] * sd[..., None]
        seen = rows_by_person(history.arrays[PERSON].astype(int), history.arrays[VISIT], size)
        self._seen = np.vstack([seen, np.full(size, -1)])  # the last line is for anyone else
        self._given = lru_cache(CACHED_PATTERNS)(self._conditional)

    def estimate(self, rows: Rows) -> Array:
        if np.isnan(rows.arrays[PERSON]).all():  # these may lie between the visits
            return self._regression.estimate(rows)
        return super().estimate(rows)

    def moments(self, rows: Rows) -> tuple[Array, Array]:
        visits, others = self._visits(rows), self._others(rows)
        mean = self._regression.estimate(rows).copy()
        sd, has_other = np.empty(mean.shape), others >= 0
        if has_other.any():
            residuals = self._residuals(np.where(has_other, others, others.max()))
        for given, own in _alike(has_other):
            weights, covariance = self._given(given)
            sd[:, own] = np.sqrt(covariance[:, visits[own], visits[own]])
            for k, visit in enumerate(given):
                mean[:, own] += weights[:, k, visits[own]] * residuals[:, own, visit]
        return mean, sd

    def replicate(self, rows: Rows, rng: np.random.Generator) -> Array:
        """A person's visits that the history lacks are drawn together."""
        mean, sd = self.moments(rows)
        errors, people, visits = (
            sd * rng.standard_normal(mean.shape),
            rows.arrays[PERSON],
            rows.arrays[VISIT],
        )
        seen = self._history_of(rows) >= 0
        unseen = np.flatnonzero(~np.isnan(people) & ~seen[np.arange(len(rows)), visits])
        for given, own in _alike(seen[unseen]):
            own, rest = unseen[own], np.setdiff1d(np.arange(seen.shape[1]), given)
            root = np.linalg.cholesky(self._given(given)[1][:, rest][:, :, rest])
            person, distinct = pd.factorize(people[own])
            joint = root @ rng.standard_normal((len(mean), len(rest), len(distinct)))
            errors[:, own] = joint[:, np.searchsorted(rest, visits[own]), person]
        return mean + errors

    def _conditional(self, given: tuple[int, ...]) -> tuple[Array, Array]:
        """The weights of these visits, as (draw, given, visit), and the covariance left over."""
        across = self._covariance[:, list(given)]
        weights = np.linalg.solve(across[:, :, list(given)], across)
        return weights, self._covariance - across.mT @ weights

    def _visits(self, rows: Rows) -> Array:
        if ((visits := rows.arrays[VISIT]) < 0).any():
            raise InputError(
                f"{self._noise.title} knows the noise only where {self._noise.column} is one of "
                f"{listing(self._noise.visits)}. Ask about those."
            )
        return visits

    def _history_of(self, rows: Rows) -> Array:
        """As (row, visit), the positions in the history of its person's rows, or −1."""
        people = rows.arrays[PERSON]
        is_known = (people >= 0) & (people < len(self._seen)) & has_own_effects(rows)
        return self._seen[np.where(is_known, people, -1).astype(int)]

    def _others(self, rows: Rows) -> Array:
        """Those of them that it is conditioned on."""
        positions, visits = self._history_of(rows), rows.arrays[VISIT][:, None]
        is_seen = np.take_along_axis(positions, visits, axis=1) >= 0
        return np.where(is_seen & (np.arange(positions.shape[1]) >= visits), -1, positions)


def _alike(masks: Array) -> Iterator[tuple[tuple[int, ...], Array]]:
    """Each distinct line of a mask, as the places that it picks, and the lines that equal it."""
    distinct, which = np.unique(masks, axis=0, return_inverse=True)
    for kind, mask in enumerate(distinct):
        yield tuple(np.flatnonzero(mask).tolist()), np.flatnonzero(which == kind)
