"""An average over rows as they are has a figure in the data too. The two should agree."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from bayeszoo._support.arrays import Array
from bayeszoo.data.hazards.baselines import CAUSE
from bayeszoo.data.responses import Response
from bayeszoo.data.rows import Rows
from bayeszoo.data.times import LifeTable, entries, recorded_times
from bayeszoo.diagnostics.intervals import quantiles
from bayeszoo.posterior.estimands import Estimand
from bayeszoo.posterior.fitted import FormulaPosterior

MIN_ROWS = 5
# How often chance alone puts the data's figure so far from a right estimate.
FALSE_ALARM = 0.01


@dataclass(frozen=True, eq=False)
class Sample:
    """The training rows of an average, with their responses and what each counts for."""

    posterior: FormulaPosterior
    estimand: Estimand
    rows: Rows
    shares: Array


@dataclass(frozen=True)
class Observed:
    """The data's own figure, and how many of its standard errors it lies from the estimate."""

    value: float
    distance: float

    def against(self, draws: Array, shares: Array) -> str:
        """The reason to doubt these draws: the gap is beyond chance, and large enough to matter."""
        rows = 1 / (shares @ shares)
        if rows < MIN_ROWS - 1e-9 or not self.distance > special.stdtrit(
            rows - 1, 1 - FALSE_ALARM / 2
        ):
            return ""
        estimate, lower, upper = quantiles(draws, np.array([0.5, 0.025, 0.975]))
        is_twofold = lower > 0 and not self.value / 2 < estimate < 2 * self.value
        if lower <= self.value <= upper and not is_twofold:
            return ""
        own = f"give {self.value:,.4g}" if np.isfinite(self.value) else "have no median yet"
        return (
            f"These rows by themselves {own}, which the model misses. Add a term for what sets "
            "them apart, or try another family."
        )


@np.errstate(all="ignore")
def observed_mean(
    response: Response, values: Array, trials: Array, shares: Array, estimate: float
) -> Observed:
    """Rare events can have no spread at all, so theirs is at least what the estimate implies."""
    mean = float(shares @ values)
    variance = shares**2 @ (values - mean) ** 2 / (1 - shares @ shares)
    if response.estimates_chance:
        variance = max(variance, estimate * (1 - estimate) * (shares**2 / trials).sum())
    elif response.discrete:
        variance = max(variance, estimate * (shares @ shares))
    return Observed(mean, abs(mean - estimate) / np.sqrt(variance))


class KaplanMeier:
    """The curve S(t) = Π (1 − d / n), with Greenwood's variance S(t)² Σ d / (n (n − d))."""

    def __init__(self, rows: Rows, shares: Array) -> None:
        times, is_event = recorded_times(rows)
        weights = shares / (shares @ shares)  # which add up to the rows that they are worth
        table = LifeTable.of(times, is_event, entries(rows), weights)
        self._moments, events, at_risk = table
        self._survival = table.survival
        self._terms = events / (at_risk * np.maximum(at_risk - events, 1))
        self._end, self._rows = times.max(), weights.sum()

    def survival(self, time: float, estimate: float) -> Observed | None:
        if not time <= self._end:
            return None
        passed = np.searchsorted(self._moments, time, side="right")
        own = self._survival[passed]
        variance = max(own**2 * self._terms[:passed].sum(), estimate * (1 - estimate) / self._rows)
        return Observed(own, abs(own - estimate) / np.sqrt(variance or np.inf))

    def median(self, estimate: float) -> Observed | None:
        """Judged by how far the curve is from a half, on the nearer side of its step there."""
        sides = [self.survival(min(time, self._end), 0.5) for time in self._around(estimate)]
        before, after = (side for side in sides if side)
        if after.value <= 0.5 <= before.value or (estimate > self._end and after.value >= 0.5):
            return None
        own = np.r_[0, self._moments, np.inf][(self._survival > 0.5).sum()]
        return Observed(own, min(before.distance, after.distance))

    def restricted_mean(self, time: float, estimate: float, are_tied: bool) -> Observed | None:
        """The area A(0) under the curve, whose variance is Σ A(t)² d / (n (n − d))."""
        passed = np.searchsorted(self._moments, time, side="right")
        if time > self._end or not passed:
            return None
        widths = np.diff(np.r_[0, self._moments, np.inf].clip(max=time))
        # Tied events came within their periods, and not at the ends.
        after = np.r_[self._survival[1:], self._survival[-1]]
        areas = widths * ((self._survival + after) / 2 if are_tied else self._survival)
        remaining = areas[::-1].cumsum()[::-1]
        variance = max(remaining[1:] ** 2 @ self._terms, (time / self._rows) ** 2)
        return Observed(remaining[0], abs(remaining[0] - estimate) / np.sqrt(variance))

    def _around(self, time: float) -> tuple[float, float]:
        later = self._moments[self._moments >= time]
        return time, float(later[0]) if len(later) else time


class AalenJohansen:
    """One cause's incidence F(t) = Σ S d꜀ / n, with S the share that had no event just before.

    By the delta method its variance is

        Σ [G² d / (n (n − d)) + S² d꜀ (n − d꜀) / n³ − 2 G S d꜀ / n²],

    where G is what F gains between each time of an event and t.

    Attributes:
        steps: F at the start, and then after each of the `moments`.
    """

    def __init__(self, rows: Rows, shares: Array, code: int) -> None:
        times, is_event = recorded_times(rows)
        weights, is_own = shares / (shares @ shares), rows.arrays[CAUSE] == code + 1
        self._table = table = LifeTable.of(times, is_event, entries(rows), weights)
        self.moments, self._end, self._rows = table.times, times.max(), weights.sum()
        places = np.searchsorted(table.times, times[is_own])
        self._own = np.bincount(places, weights[is_own], len(table.times))
        self.steps = np.r_[0, np.cumsum(table.survival[:-1] * self._own / table.at_risk)]

    def incidence(self, time: float, estimate: float) -> Observed | None:
        if not time <= self._end:
            return None
        passed, table = np.searchsorted(self.moments, time, side="right"), self._table
        d, n, own, s = (a[:passed] for a in (*table[1:], self._own, table.survival))
        value = self.steps[passed]
        gains = value - self.steps[1 : passed + 1]
        terms = gains**2 * d / (n * np.maximum(n - d, 1)) - 2 * gains * s * own / n**2
        variance = (terms + s**2 * own * (n - own) / n**3).sum()
        variance = max(variance, estimate * (1 - estimate) / self._rows)
        return Observed(value, abs(value - estimate) / np.sqrt(variance or np.inf))
