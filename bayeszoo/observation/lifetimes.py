"""Times to an event. Each model makes z(t) a standard noise at the event's time t:

    accelerated failure:  z = (log t − η) / scale
    Cox:                  z = η + baseline(log t), the log of the cumulative hazard

The baseline is a rising linear spline, as in Royston and Parmar's flexible models: a Weibull whose
shape changes at each knot. A row that entered late is conditioned on having lasted until then.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayeszoo.data.design import Design
from bayeszoo.data.rows import Rows
from bayeszoo.data.times import PIECES, entries, recorded_times, typical_times
from bayeszoo.distributions.general import FAR, LOG_ROOT_TAU
from bayeszoo.distributions.tails import Tails
from bayeszoo.errors import InputError
from bayeszoo.graphs.graph import Tensor
from bayeszoo.graphs.ops import log_normal_cdf, log_normal_mass
from bayeszoo.observation.base import Observation, Parameters
from bayeszoo.observation.links import Link
from bayeszoo.observation.splines import Pieces, Spline
from bayeszoo.properties import Property

SHAPES = [f"shape_{piece}" for piece in range(1, PIECES + 1)]


@dataclass(frozen=True)
class Noise:
    """A standard distribution, by functions that all stay exact far into its tails.

    Attributes:
        log_between: The log of its mass between two points.
        at_log_survival: The inverse of `log_survival`.
    """

    name: str
    log_density: Callable[[Tensor], Tensor]
    log_survival: Callable[[Tensor], Tensor]
    log_between: Callable[[Tensor, Tensor], Tensor]
    at_log_survival: Callable[[Tensor], Tensor]


def _extreme_between(start: Tensor, end: Tensor) -> Tensor:
    log_hazard = end + pt.log1mexp(start - end)
    # Beyond these ends, 1 − exp(−hazard) is the hazard itself, or one.
    log_chance = pt.log1mexp(-pt.exp(pt.clip(log_hazard, -40, 5))) + pt.minimum(log_hazard + 40, 0)
    return log_chance - pt.exp(start)


_EXTREME = Noise(
    "extreme-value",
    log_density=lambda z: z - pt.exp(z),
    log_survival=lambda z: -pt.exp(z),
    log_between=_extreme_between,
    at_log_survival=lambda log_s: pt.log(-log_s),
)
_NORMAL = Noise(
    "normal",
    log_density=lambda z: -pt.sqr(z) / 2 - LOG_ROOT_TAU,
    log_survival=lambda z: log_normal_cdf(-z),
    log_between=log_normal_mass,
    at_log_survival=lambda log_s: -pt.ndtri_exp(log_s),
)
_LOGISTIC = Noise(
    "logistic",
    log_density=lambda z: z - 2 * pt.softplus(z),
    log_survival=lambda z: -pt.softplus(z),
    log_between=lambda a, b: pt.log1mexp(a - b) - pt.softplus(-b) - pt.softplus(a),
    at_log_survival=lambda log_s: pt.log1mexp(log_s) - log_s,
)
NOISES = {"weibull": _EXTREME, "lognormal": _NORMAL, "loglogistic": _LOGISTIC, "cox": _EXTREME}


class _TimeLink(Link):
    def level(self, rows: Rows) -> float:
        """The log of the time at risk for each event, counted from a typical entry."""
        (times, is_event), entry = typical_times(rows), entries(rows)
        waiting = (times - entry).sum() / max(is_event.sum(), 1)
        return np.log(entry.mean() + waiting) - rows.offset.mean()

    def spread(self, rows: Rows) -> float:
        # Censoring hides how far apart the times are, so a narrow spread is not believed.
        times = typical_times(rows)[0]
        return max(float(np.log(times[times > 0]).std()), 1.0)


class _HazardLink(Link):
    def level(self, rows: Rows) -> float:
        """The log cumulative hazard by which half of the events have come."""
        share = (typical_times(rows)[1].sum() + 0.5) / (len(rows) + 1)
        return np.log(-np.log1p(-share / 2)) - rows.offset.mean()


LOG_TIME = _TimeLink("log", np.log, pt.exp, ratio="time")
LOG_HAZARD = _HazardLink("log", np.log, pt.exp, ratio="hazard")


@dataclass(frozen=True)
class EventTimes(Observation):
    """Each event came between the response and the row's `until`. Its `mean` is the median."""

    noise: Noise
    is_cox: bool
    has_entry: bool
    has_intervals: bool

    title, keeps_concavity = "times to an event", True
    properties = Property.TRUE_LIKELIHOOD | Property.INDEPENDENT_ROWS

    def draw(self, eta: Tensor, parameters: Parameters) -> Tensor:
        log_survival = -pm.Exponential.dist(pt.ones_like(eta))
        log_survival += self.log_survival_at_entry(eta, parameters)
        return self._time_at(self.noise.at_log_survival(log_survival), eta, parameters)

    def mean(self, eta: Tensor, parameters: Parameters) -> Tensor:
        half = self.log_survival_at_entry(eta, {**parameters, "entry": 0.0}) - np.log(2)
        return self._time_at(self.noise.at_log_survival(pt.as_tensor(half)), eta, parameters)

    def logp(self, y: Tensor, eta: Tensor, parameters: Parameters) -> Tensor:
        noise, until = self.noise, parameters["until"]
        z, log_slope = self._standardised(y, eta, parameters)
        lasted = pt.switch(y > 0, noise.log_survival(z), 0)
        logp = pt.switch(pt.eq(until, y), noise.log_density(z) + log_slope, lasted)
        if self.has_intervals or "tied" in parameters:
            is_interval = (until > y) & (until < np.inf)
            end = self._standardised(pt.switch(is_interval, until, 0), eta, parameters)[0]
            end = pt.switch(is_interval, end, z + 1)
            start = pt.switch(y > 0, z, pt.minimum(end, 0) - FAR)
            logp = pt.switch(is_interval, noise.log_between(start, end), logp)
        return logp - self.log_survival_at_entry(eta, parameters)

    def log_tails(self, y: Tensor, eta: Tensor, parameters: Parameters, needed: Tensor) -> Tails:
        log_survival = self.log_survival(y, eta, parameters)
        return pt.log1mexp(log_survival), log_survival

    def log_survival(self, time: Tensor, eta: Tensor, parameters: Parameters) -> Tensor:
        if not self.is_cox:
            return self.noise.log_survival((pt.log(time) - eta) / parameters["scale"])
        # The baseline is the same for all rows, so each costs one exponential.
        start, end = (
            pt.switch(at > 0, pt.exp(self._standardised(at, 0.0, parameters)[0]), 0)
            for at in (parameters["origin"], pt.maximum(time, parameters["origin"]))
        )
        return (start - end) * pt.exp(eta)

    def log_survival_and_hazard(
        self, time: Tensor, eta: Tensor, parameters: Parameters
    ) -> tuple[Tensor, Tensor]:
        """The first is counted from time zero, and the second is the log of the hazard."""
        z, log_slope = self._standardised(time, eta, parameters)
        lasted = self.noise.log_survival(z)
        log_hazard = z if self.noise is _EXTREME else self.noise.log_density(z) - lasted
        return pt.switch(time > 0, lasted, 0), log_hazard + log_slope

    def log_survival_at_entry(self, eta: Tensor, parameters: Parameters) -> Tensor:
        if not self.has_entry:
            return 0.0
        entry, origin = parameters["entry"], parameters["origin"]
        entry = pt.switch(entry > origin, entry, origin)  # also where it is not given
        z = self._standardised(entry, eta, parameters)[0]
        return pt.switch(entry > 0, self.noise.log_survival(z), 0)

    def _standardised(self, time: Tensor, eta: Tensor, parameters: Parameters) -> Sequence[Tensor]:
        """z and log dz/dt. Where there is no time above zero they are merely finite."""
        log_time = pt.log(pt.switch(time > 0, time, 1))
        if self.is_cox:
            baseline, log_slope = _spline(parameters).at(log_time)
            z = eta + baseline
        else:
            z, log_slope = (log_time - eta) / parameters["scale"], pt.log(1 / parameters["scale"])
        return pt.switch(time > 0, z, 0), log_slope - log_time

    def _time_at(self, z: Tensor, eta: Tensor, parameters: Parameters) -> Tensor:
        if not self.is_cox:
            return pt.exp(eta + parameters["scale"] * z)
        return pt.exp(_spline(parameters).inverse(z - eta))


def _spline(parameters: Parameters) -> Spline:
    if "spline" in parameters:
        return parameters["spline"]
    knots = [parameters[f"knot_{k}"] for k in range(1, PIECES)]
    return Pieces(knots, [parameters[name] for name in SHAPES])


def require_scatter(design: Design) -> None:
    """Refuse times that the predictors give exactly, whose likelihood rises as the scale falls."""
    rows, given_intervals = design.training, "until" in design.auxiliaries
    times, is_event = recorded_times(rows)
    is_seen = is_event & ~(given_intervals & (rows.response < times))
    x = np.c_[np.ones((len(rows), int(design.formula.intercept))), rows.predictors]
    with np.errstate(divide="ignore"):
        earliest, latest = np.log([rows.response, rows.arrays["until"]]) - rows.offset
    slopes, _, rank, _ = np.linalg.lstsq(x[is_seen], latest[is_seen])
    fitted, margin = x @ slopes, 1e-8
    is_exact = np.allclose(fitted[is_seen], latest[is_seen], rtol=0, atol=margin)
    is_possible = ((earliest <= fitted + margin) & (fitted - margin <= latest)).all()
    if is_seen.sum() > rank and is_exact and is_possible:
        cause = "the predictors give the time of every event exactly"
        if not np.ptp(times[is_seen]):
            cause = f"every event is at {times[is_seen][0]:g}, and no row lasts longer"
        raise InputError(
            f"The scale of {design.response.label!r} cannot be estimated: {cause}. Check the "
            "columns, or give scale as a number. For whether an event came at all, use Logistic."
        )
