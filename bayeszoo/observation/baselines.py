"""Times to the first of several causes, each with a baseline in each stratum.

Cause c has the cumulative hazard H꜀ of an `EventTimes`, and S = exp(−Σ H꜀). An event of cause c at
t has the density h꜀(t) S(t). One that came in a period from a to b has, as in a life table,

    (S(a) − S(b)) ΔH꜀ / Σ ΔH,    where ΔH = H(b) − H(a),

which is exact if the causes' hazards keep their proportions within the period.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pytensor.tensor as pt

from bayeszoo.data.hazards.baselines import CAUSE, STRATUM
from bayeszoo.data.times import PIECES
from bayeszoo.distributions.tails import Tails
from bayeszoo.graphs.graph import Tensor
from bayeszoo.observation.base import Observation, Parameters
from bayeszoo.observation.lifetimes import EventTimes
from bayeszoo.observation.splines import Lines, Pieces

# For each cause, what an `EventTimes` takes, with its linear predictor as `eta`.
type Hazards = Sequence[Parameters]

_SHARED = ("until", "entry", "origin", "tied", CAUSE)


@dataclass(frozen=True)
class ByBaseline(Observation):
    """Its `shape` or `scale` is one vector for all the baselines.

    Attributes:
        later_causes: The parameters that are the η of each cause but the first.
    """

    each: EventTimes
    later_causes: tuple[str, ...]

    title, properties, keeps_concavity = EventTimes.title, EventTimes.properties, True

    @property
    def caveat(self) -> str:
        return bool(self.later_causes) * (
            "A cause-specific ratio compares how fast one cause comes among those who have had no "
            "event yet. A cumulative incidence is the share who have had that cause by a "
            "time, and depends on the hazards of all the causes. Do not read one as the other: an "
            "incidence can fall where its hazard rises, if another cause takes more rows first."
        )

    def logp(self, y: Tensor, eta: Tensor, parameters: Parameters) -> Tensor:
        return self._logp(y, self._hazards(eta, parameters))

    def draw(self, eta: Tensor, parameters: Parameters) -> Tensor:
        return self._draw(self._hazards(eta, parameters))

    def mean(self, eta: Tensor, parameters: Parameters) -> Tensor:
        if self.later_causes:
            raise NotImplementedError("The median of several causes has no formula.")
        return self.each.mean(eta, *self._hazards(eta, parameters))

    def log_tails(self, y: Tensor, eta: Tensor, parameters: Parameters, needed: Tensor) -> Tails:
        hazards = enumerate(self._hazards(eta, parameters))
        log_survival = sum(self.log_survival(c, y, own["eta"], parameters) for c, own in hazards)
        return pt.log1mexp(log_survival), log_survival

    def log_survival(self, cause: int, time: Tensor, eta: Tensor, parameters: Parameters) -> Tensor:
        """−H of the cause whose linear predictor this is."""
        if time.ndim or not (self.each.is_cox and STRATUM in parameters):
            return self.each.log_survival(time, eta, self._of_rows(cause, parameters))
        # The spline is the same on all of a stratum's rows.
        by_stratum = self.each.log_survival(time, 0.0, self._of(cause, slice(None), parameters))
        return by_stratum[parameters[STRATUM].astype("int64")] * pt.exp(eta)

    def _draw(self, hazards: Hazards) -> Tensor:
        """The first of independent times has just these hazards."""
        return reduce(pt.minimum, (self.each.draw(own["eta"], own) for own in hazards))

    def _logp(self, y: Tensor, hazards: Hazards) -> Tensor:
        first, each = hazards[0], self.each
        if not self.later_causes:
            return each.logp(y, first["eta"], first)
        until, cause = first["until"], first[CAUSE]
        is_period = (until > y) & (until < np.inf)
        logp = own_step = all_steps = 0
        for code, own in enumerate(hazards, 1):
            is_own, eta = pt.eq(cause, code), own["eta"]
            lasted, log_hazard = each.log_survival_and_hazard(y, eta, own)
            logp += lasted - each.log_survival_at_entry(eta, own)
            logp += pt.switch(is_own & ~is_period, log_hazard, 0)
            if "tied" in own:
                after = each.log_survival_and_hazard(pt.switch(is_period, until, y), eta, own)[0]
                step = pt.switch(is_period, lasted - after, 1)
                own_step, all_steps = own_step + (is_own | ~is_period) * step, all_steps + step
        if "tied" in first:
            logp += pt.switch(is_period, pt.log(-pt.expm1(-all_steps) * own_step / all_steps), 0)
        return logp

    def _hazards(self, eta: Tensor, parameters: Parameters) -> Hazards:
        # In an approximation, a later cause's η is one number.
        etas = [eta, *(parameters[name] for name in self.later_causes)]
        return [{"eta": own, **self._of_rows(cause, parameters)} for cause, own in enumerate(etas)]

    def _of_rows(self, cause: int, parameters: Parameters) -> Parameters:
        strata = parameters[STRATUM].astype("int64") if STRATUM in parameters else 0
        return self._of(cause, strata, parameters)

    def _of(self, cause: int, strata: Tensor | slice | int, parameters: Parameters) -> Parameters:
        own = {name: parameters[name] for name in _SHARED if name in parameters}
        places = parameters["baseline_shapes"].astype("int64")[cause]
        if not self.each.is_cox:
            return own | {"scale": _taken(parameters["scale"], places[0][strata])}
        knots = parameters["baseline_knots"][cause]
        if not isinstance(strata, slice) and getattr(parameters["shape"], "ndim", 0) == 1:
            return own | {"spline": Lines(knots, parameters["shape"], places, strata)}
        shapes = [_taken(parameters["shape"], places[k][strata]) for k in range(PIECES)]
        return own | {"spline": Pieces([knots[k][strata] for k in range(PIECES - 1)], shapes)}


def _taken(values: Tensor | float, places: Tensor) -> Tensor:
    """From a known number, from a vector, or from draws of one as (draw, 1, place)."""
    if not (values := pt.as_tensor(values, dtype="float64")).ndim:
        return values
    return values[:, 0][:, places] if values.ndim > 1 and places.ndim else values[..., places]
