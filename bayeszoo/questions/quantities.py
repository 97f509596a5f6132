"""What is taken from an average over rows: its value, or a summary of its survival curve."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from bayeszoo._support.arrays import Array
from bayeszoo.data.design import Design
from bayeszoo.data.times import Times, entries, typical_times
from bayeszoo.diagnostics.intervals import quantiles
from bayeszoo.errors import InputError, require_between, require_choice
from bayeszoo.models.survival.grids import curve_grid
from bayeszoo.posterior.estimands import Estimand
from bayeszoo.posterior.survival_times import time_at_half
from bayeszoo.posterior.transforms import Transform
from bayeszoo.properties import Property
from bayeszoo.questions.averaging import Averager
from bayeszoo.questions.observed import AalenJohansen, KaplanMeier, Observed, Sample, observed_mean
from bayeszoo.questions.sums.versions import Versions

# The nodes of the rule for a restricted mean.
NODES = 16


@dataclass(frozen=True)
class Quantity:
    """The average of what `predict` estimates."""

    # Whether it is the average of one value for each row, so that its slope is theirs.
    is_average: ClassVar[bool] = True
    by_cause: ClassVar[bool] = False

    def classes(self, design: Design) -> dict[int, str | None]:
        """By code, those that it is reported for. A number is just itself."""
        return design.response.reported_classes

    def columns(self, design: Design) -> list[str]:
        """Those of a table that has each class's estimate and interval side by side."""
        return design.response.estimate_columns

    def latest_time(self, draws: Array) -> float:
        """How far along a survival curve these draws of it reach."""
        return max(self.times, default=0.0)

    def of(self, averager: Averager, versions: Versions) -> Array:
        """Its draws, as (version, draw, class)."""
        return averager.means(versions)

    def beyond_data(self, design: Design, draws: Array, prob: float) -> str:
        """The reason, if these draws of it rest on more than the data hold."""
        return ""

    def observed(self, sample: Sample, code: int, estimate: float) -> Observed | None:
        """The data's own figure for one class, if it has one."""
        design, estimand, rows = sample.posterior.design, sample.estimand, sample.rows
        is_mean = sample.posterior.model.estimates_mean and estimand.scale != "median"
        is_exact = sample.posterior.has(Property.EXACT_RESPONSE)
        if not (is_mean and is_exact) or "se" in design.auxiliaries:
            return None
        trials = np.maximum(design.response.exposure(rows), 1)
        values = rows.response == code if design.response.names else rows.response / trials
        if estimand.scale == "response" and (transform := Transform.of(design)):
            values = transform.undo(values)
        return observed_mean(design.response, values, trials, sample.shares, estimate)

    def label(self, design: Design, estimand: Estimand) -> str:
        return (
            design.response.estimate_label if design.response.discrete else estimand.label(design)
        )

    def is_chance(self, design: Design) -> bool:
        return design.response.estimates_chance

    @property
    def times(self) -> tuple[float, ...]:
        """Those of the `Estimand` that is most like it."""
        return ()


@dataclass(frozen=True)
class SurvivalAt(Quantity):
    """The share with no event by a time."""

    time: float

    def beyond_data(self, design: Design, draws: Array, prob: float) -> str:
        return _past_follow_up(design, f"{self.time:,.6g}") * bool(self.time > follow_up(design))

    def observed(self, sample: Sample, code: int, estimate: float) -> Observed | None:
        curve = _kaplan_meier(sample)
        return curve.survival(self.time, estimate) if curve else None

    def label(self, design: Design, estimand: Estimand) -> str:
        return f"P({design.response.label} > {self.time:,.6g})"

    def is_chance(self, design: Design) -> bool:
        return True

    @property
    def times(self) -> tuple[float, ...]:
        return (self.time,)


@dataclass(frozen=True)
class Incidence(SurvivalAt):
    """The share who have had each of the competing causes by a time."""

    by_cause = True

    def classes(self, design: Design) -> dict[int, str | None]:
        return dict(enumerate(_times_of(design).causes))

    def columns(self, design: Design) -> list[str]:
        causes = _times_of(design).causes
        return [f"p_{name}{ending}" for name in causes for ending in ("", "_lower", "_upper")]

    def observed(self, sample: Sample, code: int, estimate: float) -> Observed | None:
        if not _kaplan_meier(sample):
            return None
        return AalenJohansen(sample.rows, sample.shares, code).incidence(self.time, estimate)

    def label(self, design: Design, estimand: Estimand) -> str:
        return f"cumulative incidence by {design.response.label} {self.time:,.6g}"


@dataclass(frozen=True)
class RestrictedMean(SurvivalAt):
    """The mean time with no event up to a time τ: ∫ S(t) dt, from 0 to τ."""

    is_average = False

    def of(self, averager: Averager, versions: Versions) -> Array:
        # With t = τu², since a curve may fall steeply at first.
        nodes, weights = np.polynomial.legendre.leggauss(NODES)
        u = (nodes + 1) / 2
        return averager.means(versions, self.time * u**2) @ (self.time * u * weights)[:, None]

    def observed(self, sample: Sample, code: int, estimate: float) -> Observed | None:
        curve, tied = _kaplan_meier(sample), _times_of(sample.posterior.design).tied
        return curve.restricted_mean(self.time, estimate, bool(tied)) if curve else None

    def label(self, design: Design, estimand: Estimand) -> str:
        return f"mean {design.response.label} up to {self.time:,.6g}"

    def is_chance(self, design: Design) -> bool:
        return False


@dataclass(frozen=True)
class MedianTime(Quantity):
    """The time at which the averaged curve falls to a half.

    Attributes:
        typical: A time by which some have had the event, and some have not.
    """

    typical: float

    is_average = False

    def of(self, averager: Averager, versions: Versions) -> Array:
        grid = curve_grid(_times_of(averager.posterior.design))
        # A few draws on a coarse grid show which part of the fine one is needed.
        coarse = np.r_[0 : len(grid) - 1 : 4, len(grid) - 1]
        passed = (averager.roughly().means(versions, grid[coarse]) > 0.5).sum(axis=2)
        first, last = coarse[max(passed.min() - 1, 0)], coarse[min(passed.max(), len(coarse) - 1)]
        first, last = min(first, len(grid) - 2), max(last, 1)
        curves = averager.means(versions, grid[first : last + 1])
        while first and (curves[..., 0] <= 0.5).mean(axis=1).max() > 1e-3:
            first, end = max(first - 4, 0), first
            curves = np.dstack([averager.means(versions, grid[first:end]), curves])
        while last < len(grid) - 1 and (curves[..., -1] > 0.5).mean(axis=1).max() > 1e-3:
            start, last = last + 1, min(last + 4, len(grid) - 1)
            curves = np.dstack([curves, averager.means(versions, grid[start : last + 1])])
        response = _times_of(averager.posterior.design)
        return np.array(
            [time_at_half(response, grid[first : last + 1], c)[:, None] for c in curves]
        )

    def latest_time(self, draws: Array) -> float:
        return float(np.median(draws))

    def beyond_data(self, design: Design, draws: Array, prob: float) -> str:
        median, upper = quantiles(draws, np.array([1, 1 + prob]) / 2)
        if median > follow_up(design):
            return _past_follow_up(design, "The median")
        return _past_follow_up(design, "The interval's upper end") * bool(np.isinf(upper))

    def observed(self, sample: Sample, code: int, estimate: float) -> Observed | None:
        curve = _kaplan_meier(sample)
        return curve.median(estimate) if curve and np.isfinite(estimate) else None

    def label(self, design: Design, estimand: Estimand) -> str:
        return design.response.estimate_label

    @property
    def times(self) -> tuple[float, ...]:
        return (self.typical,)


_AT_A_TIME = {"survival": SurvivalAt, "rmst": RestrictedMean, "incidence": Incidence}


def chosen_quantity(design: Design, name: str | None = None, time: float | None = None) -> Quantity:
    if not isinstance(design.response, Times):
        if name is not None or time is not None:
            raise InputError("quantity and time are for a fit of bz.Survival.")
        return Quantity()
    require_choice("quantity", name := name or "median", ("median", *_AT_A_TIME))
    if name == "incidence":
        require_causes(design)
    if (name == "median") != (time is None):
        raise InputError(
            "The quantities 'survival', 'rmst' and 'incidence' need a time, and the median takes "
            "none. Write both, as in quantity='survival', time=365."
        )
    if time is None:
        times, is_event = typical_times(design.training)
        return MedianTime(float(np.median(times[is_event])))
    require_between("time", time)
    return _AT_A_TIME[name](float(time))


def require_causes(design: Design) -> None:
    if not _times_of(design).causes:
        raise InputError(
            "quantity='incidence' is for a fit with competing causes=. With one kind of event, it "
            "is one minus the 'survival'."
        )


def follow_up(design: Design) -> float:
    return float(_times_of(design).grid[-1])


def _times_of(design: Design) -> Times:
    assert isinstance(design.response, Times)
    return design.response


def _kaplan_meier(sample: Sample) -> KaplanMeier | None:
    """It needs the order of the events, and rows that are followed from the curve's own start."""
    response = _times_of(sample.posterior.design)
    if response.has_intervals or entries(sample.rows).min() > response.origin:
        return None
    return KaplanMeier(sample.rows, sample.shares)


def _past_follow_up(design: Design, what: str) -> str:
    return f"{what} is beyond the follow-up, which ends at {follow_up(design):,.6g}."
