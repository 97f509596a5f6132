"""Normal noise that follows a stationary AR(p) process: e(t) = Σₖ ρₖ e(t − k) + Normal(0, σ).

It is stationary exactly when its partial autocorrelations lie in (−1, 1), so those are sampled, and
the Durbin–Levinson recursion gives the rest. Given p rows at consecutive steps, nothing before them
matters. So a row is conditioned on all the rows back to the last such run, or to the start of its
series. That is exact, whatever the gaps.

The state x(t) = (e(t), …, e(t − p + 1)) moves by a companion matrix A. With Γ its stationary
covariance, d steps take a mean m to Aᵈ m, and a covariance P to Γ + Aᵈ (P − Γ) Aᵈᵀ.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import scipy

from bayeszoo._support.arrays import Array
from bayeszoo.data.rows import Rows
from bayeszoo.errors import InputError
from bayeszoo.graphs.graph import Tensor
from bayeszoo.observation.autoregressive import CODE, TIME, Timeline, new_series_doubt
from bayeszoo.observation.base import Parameters, Reported, Wrapper
from bayeszoo.observation.dependent_predictor import DependentPredictor, has_own_effects
from bayeszoo.observation.earlier_rows import EarlierRows
from bayeszoo.predictor import Predictor
from bayeszoo.properties import Property

PARTIAL = "_series_partial"
# The most rows that one may be conditioned on.
MAX_WINDOW = 40
CACHED_POWERS = 32


@dataclass(frozen=True)
class HigherOrderNoise(Wrapper):
    """`order`, `slack` and `unit` are those of its term."""

    order: int
    slack: float
    unit: str

    properties = Property.TRUE_LIKELIHOOD | Property.PLAIN_LIKELIHOOD | Property.EXACT_RESPONSE
    keeps_concavity = True

    @property
    def variables(self) -> dict[str, list[Reported]]:
        prior = "Uniform(lower=-1, upper=1) on each partial autocorrelation"
        lags = range(1, self.order + 1)
        weights = [Reported(f"rho[{k}]", prior, "the weights rho", "rho", f"lag {k}") for k in lags]
        return {"rho": weights, PARTIAL: []}

    def declare(self, scales: Parameters) -> dict[str, Tensor]:
        partial = pm.Uniform(PARTIAL, -1.0, 1.0, shape=self.order)
        weights, correlations, share = durbin_levinson(partial, self.order)
        first = correlations * scales["sigma"] ** 2 / share
        return {"rho": pm.Deterministic("rho", weights), "series_covariances": first}

    def observe(self, y: Tensor, eta: Tensor, parameters: Parameters, used: Sequence[str]) -> None:
        codes, times = (parameters[name].get_value() for name in (CODE, TIME))
        patterns, earlier = Windows(self.order, self.slack, codes, times).blocks()
        kept = (patterns[:, :, None] >= 0) & (patterns[:, None] >= 0)
        lags = np.abs(patterns[:, :, None] - patterns[:, None]) * kept
        distinct, which = np.unique(lags, return_inverse=True)
        by_lag = _autocovariances(
            parameters["rho"], parameters["series_covariances"], distinct, self.order
        )
        covariances = by_lag[pm.Data("series_lags", which)] * pm.Data("series_kept", 1.0 * kept)
        covariances += pm.Data("series_padding", np.eye(patterns.shape[1]) * ~kept)
        earlier.observe(y, eta, covariances)

    def predictor(self, rowwise: Predictor, history: Rows, values: Mapping[str, Any]) -> Predictor:
        return HigherOrderPredictor(rowwise, self, history, values[PARTIAL], values["sigma"])

    def scaled_precision(self, ratio: Tensor, model: pm.Model, training: Rows) -> Tensor:
        firsts = pytensor.shared(len(np.unique(training.arrays[CODE])) / len(training))
        share, left = (1 - model[PARTIAL] ** 2).prod(), (1 - model[PARTIAL]).prod()  # 1 − Σ ρ
        return ratio * (firsts * share + (1 - firsts) * left**2)

    def equations(self, lines: list[str]) -> list[str]:
        carried = " + ".join(f"rho[{k}] × e(t − {k})" for k in range(1, self.order + 1))
        return [f"y = η + e, with e(t) ~ Normal({carried}, sigma), in steps of {self.unit}"]

    @property
    def reading(self) -> str:
        return (
            f"rho[k] is the weight of the noise k steps before, where a step is {self.unit}. It is "
            "no correlation, and may pass 1. sigma is the spread of what is new at each step."
        )


def durbin_levinson(partials: Any, order: int) -> tuple[Any, Any, Any]:
    """From partial autocorrelations along the last axis, whether of an array or a tensor.

    `error` holds the weights, oldest first, that give the error of predicting a value from the k
    before it. That is uncorrelated with the oldest, which gives the correlation at lag k. Whole
    vectors keep the graph short, and PyTensor's rewrites take the square of its length.

    Returns:
        The weights ρ, the correlations at lags 0 to p − 1, and σ² as a share of the variance.
    """
    unit = np.eye(order + 1)
    error = correlations = unit[0]
    for k in range(1, order + 1):
        later, mirrored = np.eye(order + 1, k=1), np.eye(order + 1, k=order + 1 - k)[:, ::-1]
        error = error @ later - partials[..., k - 1 : k] * (error @ mirrored)
        correlations = correlations - (error * correlations).sum(axis=-1, keepdims=True) * unit[k]
    return -error[..., -2::-1], correlations[..., :-1], (1 - partials**2).prod(axis=-1)


def _autocovariances(rho: Tensor, first: Tensor, lags: Array, order: int) -> Tensor:
    """At each lag d, the top of Aᵈ times the `first` p covariances, by repeated squaring."""
    power = pt.concatenate([rho[None], np.eye(order - 1, order)]).T
    states = first * np.ones((len(lags), 1))
    for bit in range(int(lags.max()).bit_length()):
        is_set = 1.0 * (lags[:, None] >> bit & 1)
        states, power = is_set * (states @ power) + (1 - is_set) * states, power @ power
    return states[:, 0]


class Windows:
    """Some rows in time, and the stretch of them that says all that they say of a later row.

    Attributes:
        timeline: The same rows.
        is_whole: Whether every gap is a whole number of steps.
        longest: The most rows that one of them is conditioned on.
    """

    def __init__(self, order: int, slack: float, codes: Array, times: Array) -> None:
        self.timeline = Timeline(slack, codes, times)
        self._rows = np.lexsort([times, codes])
        self._ranks, ranks = np.argsort(self._rows), np.arange(len(codes))
        before, lags = (values[self._rows] for values in self.timeline.own())
        self.is_whole = not (lags % 1).any()
        self._steps = lags.round().astype(int).cumsum()
        is_first = before < 0
        run = ranks - np.maximum.accumulate(ranks * (is_first | (lags != 1))) + 1
        # By rank, where the window that ends at a row starts, and the one that ends before it.
        self._starts = np.maximum.accumulate(
            np.where(run >= order, ranks - order + 1, ranks * is_first)
        )
        self._own_starts = np.where(is_first, ranks, np.roll(self._starts, 1))
        self.longest = int((ranks - self._own_starts).max(initial=0))

    def reaching(self, count: int) -> int:
        """How many rows are conditioned on at least so many."""
        return int((np.arange(len(self._rows)) - self._own_starts >= count).sum())

    def ending_at(self, last: int) -> tuple[Array, tuple[int, ...]]:
        """The positions of the rows in a window, and the steps between them."""
        span = slice(self._starts[self._ranks[last]], self._ranks[last] + 1)
        return self._rows[span], tuple(np.diff(self._steps[span]).tolist())

    def blocks(self) -> tuple[Array, EarlierRows]:
        """As (pattern, place), the steps from a block's start, or −1. Also each row's place.

        Rows whose windows start at the same row are in one block.
        """
        ranks, places = np.arange(len(self._rows)), np.arange(self.longest + 1)
        starts, block, sizes = np.unique(self._own_starts, return_inverse=True, return_counts=True)
        members = starts[:, None] + places
        steps = self._steps[members.clip(max=ranks[-1])] - self._steps[starts, None]
        steps[members >= sizes.cumsum()[:, None]] = -1
        patterns, pattern = np.unique(steps, axis=0, return_inverse=True)
        is_earlier = members[block] < ranks[:, None]
        earlier = np.where(is_earlier, self._rows[members[block] * is_earlier], -1)
        by_rank = pattern[block], ranks - self._own_starts, earlier
        return patterns, EarlierRows(*(values[self._ranks] for values in by_rank))


class _State(NamedTuple):
    """What is known of x(t) in some series, as (draw, p, series) and (draw, p, p)."""

    mean: Array
    covariance: Array

    @property
    def sd(self) -> Array:
        return np.sqrt(self.covariance[:, 0, :1])

    def given(self, noise: Array) -> "_State":
        """Kalman's update, on seeing e(t) as (draw, series)."""
        gain = self.covariance[:, :, :1] / self.covariance[:, :1, :1]
        mean = self.mean + gain * (noise[:, None] - self.mean[:, :1])
        return _State(mean, self.covariance - gain * self.covariance[:, :1])


class HigherOrderPredictor(DependentPredictor):
    """As `SeriesPredictor`, from all the rows of the `history` that come before a row."""

    def __init__(
        self,
        regression: Predictor,
        noise: HigherOrderNoise,
        history: Rows,
        partial: Array,
        sigma: Array | float,
    ) -> None:
        super().__init__(regression, history)
        self._noise, order = noise, noise.order
        self._windows = Windows(order, noise.slack, history.arrays[CODE], history.arrays[TIME])
        weights, correlations, share = durbin_levinson(partial, order)
        variances = correlations * (sigma**2 / share)[:, None]
        covariance = variances[:, scipy.linalg.toeplitz(np.arange(order))]
        self._stationary = _State(np.zeros((len(partial), order, 1)), covariance)
        companion = np.tile(np.eye(order, k=-1), (len(partial), 1, 1))
        companion[:, 0] = weights
        self._power = lru_cache(CACHED_POWERS)(lambda d: np.linalg.matrix_power(companion, d))

    def moments(self, rows: Rows) -> tuple[Array, Array]:
        mean = self._regression.estimate(rows).copy()
        sd = np.repeat(self._stationary.sd, len(rows), axis=1)
        before, lags = self._links(rows)
        alike = defaultdict(list)
        for row in np.flatnonzero(before >= 0):
            alike[self._windows.ending_at(before[row])[1]].append(row)
        for own in map(np.array, alike.values()):
            state = self._filtered(before[own])
            for lag in np.unique(lags[own]):
                chosen = lags[own] == lag
                ahead = self._moved(state._replace(mean=state.mean[..., chosen]), lag)
                mean[:, own[chosen]] += ahead.mean[:, 0]
                sd[:, own[chosen]] = ahead.sd
        return mean, sd

    def replicate(self, rows: Rows, rng: np.random.Generator) -> Array:
        """Rows that are forecast from the same row of the history form one path."""
        mean, sd = self.moments(rows)
        shocks = rng.standard_normal(mean.shape)
        drawn, codes, times = mean + sd * shocks, rows.arrays[CODE], rows.arrays[TIME]
        (before, lags), order = self._links(rows), np.lexsort([times, codes])
        goes_on = (np.diff(codes[order]) == 0) & (np.diff(before[order]) == 0)
        goes_on &= ~np.isnan(np.diff(times[order]))
        for path in np.split(order, np.flatnonzero(~goes_on) + 1):
            if len(path) < 2:
                continue
            state = self._filtered(before[path[:1]]) if before[path[0]] >= 0 else self._stationary
            gaps = self._whole(self._windows.timeline.lags(np.diff(times[path])))
            drawn[:, path] = self._regression.estimate(rows[path])
            for row, gap in zip(path, [lags[path[0]], *gaps], strict=True):
                if gap:  # or else it is a second row at one time, with the same noise
                    state = self._moved(state, gap)
                    state = state.given(state.mean[:, 0] + state.sd * shocks[:, [row]])
                drawn[:, row] += state.mean[:, 0, 0]
        return drawn

    def doubts(self, rows: Rows) -> str:
        doubts = super().doubts(rows), new_series_doubt(rows, self._noise.title)
        return " ".join(filter(None, doubts))

    def _filtered(self, lasts: Array) -> _State:
        """At these rows of the history, whose windows must all have the same gaps."""
        positions, gaps = zip(*map(self._windows.ending_at, lasts), strict=True)
        residuals = self._residuals(np.array(positions))
        state = self._stationary.given(residuals[..., 0])
        for place, gap in enumerate(gaps[0], 1):
            state = self._moved(state, gap).given(residuals[..., place])
        return state

    def _moved(self, state: _State, steps: int) -> _State:
        power, settled = self._power(int(steps)), self._stationary.covariance
        return _State(power @ state.mean, settled + power @ (state.covariance - settled) @ power.mT)

    def _links(self, rows: Rows) -> tuple[Array, Array]:
        before, lags = self._windows.timeline.links(rows.arrays[CODE], rows.arrays[TIME])
        return before if has_own_effects(rows) else np.full_like(before, -1), self._whole(lags)

    def _whole(self, lags: Array) -> Array:
        if (lags % 1).any():
            raise InputError(
                f"{self._noise.title} has no noise between its steps, which are "
                f"{self._noise.unit}. Give times that lie whole steps from the training rows."
            )
        return lags
