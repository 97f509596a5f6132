"""What each row shows, less what the fit expects of it, for every kind of response.

They are measured against simulated responses, so that any family can be checked.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from bayeszoo._support.arrays import Array
from bayeszoo.criticism.simulation import Simulation
from bayeszoo.data.hazards.baselines import CAUSE
from bayeszoo.data.responses import Classes, Successes
from bayeszoo.data.times import Times, entries, recorded_times, typical_times
from bayeszoo.models.survival.predictor import BaselinesPredictor
from bayeszoo.properties import Property

MAX_CLASSES = 8


@dataclass(frozen=True, eq=False)
class Residuals:
    """Of one function of the response, on the rows of a simulation.

    Attributes:
        subject: In words, what the total of `seen` over that of `exposure` is.
        values: The residuals, which under a right model have a mean of zero and this `variance`.
        exposure: None if the total itself is what a reader is told.
        form: How that figure is written.
    """

    subject: str
    seen: Array
    fitted: Array
    values: Array
    variance: Array
    exposure: Array | None
    form: str = "{:.4g}"

    @classmethod
    def of_mean(cls, subject: str, seen: Array, replicates: Array) -> "Residuals":
        fitted = replicates.mean(axis=0)
        variance = fitted * (1 - fitted) if replicates.dtype == bool else replicates.var(axis=0)
        return cls(subject, seen, fitted, seen - fitted, variance, np.ones(len(seen)))

    @classmethod
    def of_share(cls, what: str, seen: Array, replicates: Array) -> "Residuals":
        return replace(cls.of_mean(f"the share of {what}", seen, replicates), form="{:.1%}")

    @property
    def unit(self) -> Array:
        """Each row's standard deviation, but never so small that one surprise outweighs all."""
        sd = np.sqrt(self.variance)
        return np.hypot(sd, sd.mean() / 2 + 1e-9)

    def in_words(self, weights: Array) -> str:
        """The figures for the rows under these weights."""
        divisor = weights.mean() if self.exposure is None else weights @ self.exposure
        fitted, seen = (self.form.format(weights @ v / divisor) for v in (self.fitted, self.seen))
        return f"{self.subject} is fitted at {fitted} and seen at {seen}"


def of_location(simulation: Simulation) -> list[Residuals]:
    """Those that the main formula answers for: one set, or one for each of unordered classes."""
    response, y = simulation.posterior.design.response, simulation.rows.response
    if not simulation.posterior.has(Property.FULL_DISTRIBUTION):
        return [_above_fit(simulation)]
    replicates = simulation.replicates
    if isinstance(response, Times):
        return list(_of_causes(simulation)) if response.causes else [_martingale(simulation)]
    if isinstance(response, Classes) and not (response.ordered and len(response.names) > 2):
        return list(_of_classes(simulation))
    if isinstance(response, Classes):
        return [Residuals.of_mean(f"the mean rank of {response.label}", y + 1, replicates + 1)]
    if isinstance(response, Successes):
        successes = Residuals.of_share("successes", y, replicates)
        return [replace(successes, exposure=response.exposure(simulation.rows))]
    subject = f"the mean of {response.label}"
    if response.discrete:
        return [Residuals.of_mean(subject, y, replicates)]
    # Ranks are tested, because the noise may have such heavy tails that it has no variance.
    every = simulation.posterior.design.training.response
    fitted = replicates.clip(every.min() - np.ptp(every), every.max() + np.ptp(every)).mean(axis=0)
    return [Residuals(subject, y, fitted, simulation.scores, np.ones(len(y)), np.ones(len(y)))]


def of_shape(simulation: Simulation) -> Iterator[tuple[str, Residuals]]:
    """Those of the shares that can be wrong where the location is right, each with its kind."""
    response, y = simulation.posterior.design.response, simulation.rows.response
    if not simulation.posterior.has(Property.FULL_DISTRIBUTION):
        return
    if isinstance(response, Times):
        # Cox has a test of proportional hazards, and intervals may straddle any time.
        if not (response.on_hazard or response.has_intervals):
            yield from (("times", residuals) for residuals in _early_and_late(simulation))
        return
    replicates = simulation.replicates
    if isinstance(response, Classes):
        if response.ordered and len(response.names) > 2:
            yield from (("classes", residuals) for residuals in _of_classes(simulation))
        return
    if response.discrete or getattr(response, "has_zeros", False):
        yield "zeros", Residuals.of_share("zeros", y == 0, replicates == 0)
    if not simulation.posterior.has(Property.EXACT_RESPONSE):
        rows = simulation.rows
        seen, simulated = (
            np.less(*response.bounds(response.observing(rows, values)))
            for values in (y, replicates)
        )
        yield "limits", Residuals.of_share("censored rows", seen, simulated)


def _of_classes(simulation: Simulation) -> Iterator[Residuals]:
    design = simulation.posterior.design
    names = design.response.names
    commonest = np.argsort(-np.bincount(design.training.response), kind="stable")[:MAX_CLASSES]
    for code in [1] if len(names) == 2 else commonest:
        what = f"{design.response.label} = {names[code]!r}"
        seen, simulated = simulation.rows.response == code, simulation.replicates == code
        yield Residuals.of_share(what, seen, simulated)


def _above_fit(simulation: Simulation) -> Residuals:
    """All that a quantile's working likelihood claims is the share of rows above it."""
    rows = simulation.rows
    above = rows.response > simulation.predictor.estimate(rows).mean(axis=0)
    share = np.full(len(rows), np.average(above, weights=rows.multiplicity))
    subject, variance = "the share of rows above the fit", share * (1 - share)
    return Residuals(subject, above, share, above - share, variance, np.ones(len(rows)), "{:.1%}")


def _martingale(simulation: Simulation) -> Residuals:
    """The event, less the cumulative hazard H = −log S that the row was exposed to.

    An event's rank only bounds S, which is uniform between those bounds, and s − s log s is the
    integral of −log s.
    """
    is_event = np.isfinite(simulation.posterior.design.response.bounds(simulation.rows)[1])
    most, least = (1 - bound for bound in simulation.rank_bounds)
    at_event = 1 + (special.entr(most) - special.entr(least)) / (most - least)
    hazard = np.where(is_event, at_event, -np.log(most))
    subject = "the number of events"
    return Residuals(subject, is_event, hazard, is_event - hazard, hazard, None, "{:,.0f}")


def _of_causes(simulation: Simulation) -> Iterator[Residuals]:
    """The same for each cause. An event within a period was exposed to about half of it."""
    predictor, rows = simulation.predictor, simulation.rows
    response = simulation.posterior.design.response
    assert isinstance(predictor, BaselinesPredictor)
    assert isinstance(response, Times)
    times = entries(rows), typical_times(rows)[0]
    before, after = (np.median(predictor.cumulative_hazards(rows, at), axis=1) for at in times)
    for code, (cause, hazard) in enumerate(zip(response.causes, after - before, strict=True), 1):
        seen, subject = rows.arrays[CAUSE] == code, f"the number of events of {cause}"
        yield Residuals(subject, seen, hazard, seen - hazard, hazard, None, "{:,.0f}")


def _early_and_late(simulation: Simulation) -> Iterator[Residuals]:
    """The same residuals, split at the time by which a third of the events had come."""
    times, is_event = recorded_times(simulation.posterior.design.training)
    split, whole = np.quantile(times[is_event], 1 / 3, method="lower"), _martingale(simulation)
    lasted = (simulation.replicates > split).sum(axis=0) + 0.5
    early = np.minimum(whole.fitted, -np.log(lasted / (len(simulation.replicates) + 1)))
    is_early = times[simulation.positions] <= split
    for when, seen, hazard in (
        ("by", whole.seen & is_early, early),
        ("after", whole.seen & ~is_early, whole.fitted - early),
    ):
        subject = f"the number of events {when} {split:,.6g}"
        yield Residuals(subject, seen, hazard, seen - hazard, hazard, None, "{:,.0f}")
