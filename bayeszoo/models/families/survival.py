"""Regression for the time to an event."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pymc as pm

from bayeszoo.data.auxiliary import Auxiliary
from bayeszoo.data.design import Design
from bayeszoo.data.hazards.baselines import TimesByBaseline
from bayeszoo.data.hazards.causes import Cause, checked_codes
from bayeszoo.data.rows import Rows
from bayeszoo.data.state import State
from bayeszoo.data.times import Entry, Event, IntervalEnd, Times, cause_in_words
from bayeszoo.errors import InputError, require_choice
from bayeszoo.findings import Finding
from bayeszoo.formula.expressions import quoted
from bayeszoo.formula.terms import response_of, right_side
from bayeszoo.graphs.graph import Tensor
from bayeszoo.graphs.problem import Problem
from bayeszoo.models.criticism import Draws
from bayeszoo.models.families.base import Parameters, Regression
from bayeszoo.models.regression.outcome import Outcome
from bayeszoo.models.regression.perfect_fit import require_noise
from bayeszoo.models.survival import findings, wording
from bayeszoo.models.survival.outcome import BaselinesOutcome
from bayeszoo.models.survival.refusals import has_strata, require_plain_terms
from bayeszoo.observation.base import Observation, Ratios
from bayeszoo.observation.baselines import ByBaseline
from bayeszoo.observation.lifetimes import (
    LOG_HAZARD,
    LOG_TIME,
    NOISES,
    SHAPES,
    EventTimes,
    Noise,
    require_scatter,
)
from bayeszoo.observation.links import IDENTITY, Link
from bayeszoo.priors.prior import Prior
from bayeszoo.priors.resolved import ResolvedPrior
from bayeszoo.priors.row_noise import RowNoise
from bayeszoo.properties import NOTHING, Property


@dataclass(frozen=True, kw_only=True)
class Survival(Regression):
    """The time to an event that some rows have not yet had. Estimates are of the median time.

    With `strata(g)` in the formula, each level of g has a baseline of its own. That is not the
    setting `strata`, which is part of a survey's design.

    Attributes:
        event: The column that is 1 or True where the event was seen, or a comparison such as
            `"status == 2"`. If every row had it, 1. With `causes`, the column that holds them.
        causes: The values of `event` that are competing events. Each has its own hazard.
        censored: With those, the value of `event` on censored rows, or a list of such values.
        distribution: `"weibull"`, `"lognormal"` or `"loglogistic"`, whose coefficients are log time
            ratios; or `"cox"`, with log hazard ratios over a spline baseline.
        entry: The column of times at which rows came under observation.
        until: The column of times by which the event had come, having not yet at the response's.
            Without `event`, an empty cell means that it was never seen. Beside a time here, an
            empty response means that it may have come at any time before.
        scale: The scale of log time: a prior, a known number, or a formula for its log.

    Example:
        ```python
        rats = pd.DataFrame({"days": [9, 13, 18, 23, 28, 31], "died": [1, 1, 0, 1, 0, 1]})
        bz.fit(bz.Survival("days ~ 1", event="died"), rats, seed=1)
        ```
    """

    event: str | int | None = None
    distribution: str = "weibull"
    entry: str | float | None = None
    until: str | None = None
    scale: Prior | float | str | None = None
    causes: Sequence[Any] | None = None
    censored: Any = None

    optional_columns: ClassVar = {"event": Event, "until": IntervalEnd, "entry": Entry}
    log_concave = True
    estimates_mean = False
    recording_advice = "Say what is known of each time with event, until and entry."

    def __post_init__(self) -> None:
        require_choice("distribution", self.distribution, NOISES)
        if isinstance(self.strata, str) and self.sampling_weights is None:
            raise InputError(
                "strata is part of a survey's design, and needs sampling_weights. If you mean a "
                f"baseline hazard for each level, add strata({quoted(self.strata)}) to the formula."
            )
        self._read_causes()
        super().__post_init__()
        if self.event is None and self.until is None:
            raise InputError(
                "Survival needs event, as in event='died': the column that is 1 where the event "
                "was seen, and 0 where the time is censored. If every row had it, give event=1."
            )
        if self.is_cox and self.scale is not None:
            raise InputError("A Cox model has a spline baseline in place of a scale.")
        if (time := response_of(self.formula)) and (time.function or "").startswith("log"):
            raise InputError(f"Survival takes the time itself, and not {time.label}.")
        if self._has_baselines and isinstance(self.scale, str):
            raise InputError(
                "Each stratum or cause has a scale of its own, so scale takes no formula. Use "
                "strata() for the column that it varies with, or without causes, C() and scale."
            )
        if self.causes and self.shrinkage:
            raise InputError("Shrinkage is not available with causes. Give the slopes a prior.")

    def _read_causes(self) -> None:
        if self.causes is None:
            if self.censored is not None:
                raise InputError("censored goes with causes. Without them, event says it.")
            return
        causes, censored = checked_codes(self.causes, self.censored)
        object.__setattr__(self, "causes", causes)
        object.__setattr__(self, "censored", censored or None)
        if self.until is not None:
            raise InputError("causes need the time of each event, and cannot go with until.")

    @property
    def properties(self) -> Property:
        is_proportional = self.distribution in ("cox", "weibull")
        hazards = Property.PROPORTIONAL_HAZARDS if is_proportional else NOTHING
        return super().properties & ~Property.MEASURED_RESPONSE | hazards

    @property
    def is_cox(self) -> bool:
        return self.distribution == "cox"

    @property
    def link_function(self) -> Link:
        return LOG_HAZARD if self.is_cox else LOG_TIME

    @property
    def equation(self) -> str:
        if self.is_cox:
            return "log(cumulative hazard at y) = η + baseline(log y), with the slopes shape_k"
        return f"log(y) = η + scale × {self._noise.name} noise"

    def equations(self, design: Design) -> list[str]:
        return wording.equations(super().equations(design), design)

    def estimand(self, response: str) -> str:
        return f"the median {response}"

    def reading(self, design: Design) -> str:
        return " ".join([super().reading(design), *wording.reading(design)])

    @property
    def ratios(self) -> Ratios:
        if not self.causes:
            return super().ratios
        pairs = zip([None, *self._later_causes], map(cause_in_words, self.causes), strict=True)
        return {k: (f"for {cause}", f"cause-specific {self.ratio} ratio") for k, cause in pairs}

    def label_ending(self, parameter: str | None) -> str:
        if not self.causes:
            return super().label_ending(parameter)
        return f" | {self.causes[[None, *self._later_causes].index(parameter)]}"

    def link_of(self, parameter: str) -> Link:
        return IDENTITY if parameter in self._later_causes else super().link_of(parameter)

    @property
    def own_settings(self) -> dict[str, Any]:
        terms = right_side(self.formula)
        return super().own_settings | dict.fromkeys(self._later_causes, terms)

    def own_priors(self, spread: float) -> dict[str, ResolvedPrior]:
        """Those of later causes serve only an approximation, in which their η is one number."""
        wide = ResolvedPrior(pm.Normal, {"mu": 0.0, "sigma": 10.0})
        return super().own_priors(spread) | dict.fromkeys(self._later_causes, wide)

    @property
    def auxiliary_kinds(self) -> dict[str, type[Auxiliary]]:
        return super().auxiliary_kinds | ({"event": Cause} if self.causes else {})

    def response(self, label: str, values: Any) -> Times:
        kind, causes = TimesByBaseline if self._has_baselines else Times, tuple(self.causes or ())
        return kind(label, str(self.event or ""), self.is_cox, self.until is not None, causes)

    def design(self, data: object, saved: State | None = None) -> Design:
        if self.causes:
            saved, codes = saved or State(), Cause.memory_of(self.causes, self.censored or ())
            saved = replace(saved, auxiliary=saved.auxiliary | codes)
        design = super().design(data, saved)
        for name in design.formula.response_columns:
            if name in design.table and design.table[name].dtype.kind == "M":
                raise InputError(f"{name!r} holds dates. Give the time since each row's start.")
        if self.is_cox and not design.formula.intercept:
            raise InputError(
                "A Cox model's baseline has a level of its own. Remove '0 +' or '- 1'."
            )
        if self._has_baselines:
            require_plain_terms(design)
        return findings.without_doubt_of_codes(design) if self.causes else design

    def design_findings(self, design: Design) -> Iterable[Finding]:
        return [*findings.thin_baselines(design), *findings.other_events(design)]

    def outcome(self, design: Design) -> Outcome:
        return BaselinesOutcome(self, design) if self._has_baselines else super().outcome(design)

    def simulated_rows(
        self, design: Design, draws: Draws, rng: np.random.Generator
    ) -> Iterator[Rows]:
        outcome = BaselinesOutcome(self, design)
        for position, rows in enumerate(super().simulated_rows(design, draws, rng)):
            draw = {name: values[[position]] for name, values in draws.items()}
            yield outcome.with_causes(rows, draw, rng) if self.causes else rows

    def default_scales(self, spread: float) -> dict[str, ResolvedPrior]:
        if self.is_cox:
            prior = ResolvedPrior(pm.LogNormal, {"mu": 0.0, "sigma": 1.5})
            return dict.fromkeys(["shape"] if self._has_baselines else SHAPES, prior)
        return {"scale": ResolvedPrior(pm.Exponential, {"scale": spread})}

    def problem(self, design: Design, rows: Rows) -> Problem:
        if not self.is_cox and isinstance(self.scale, str | None):
            require_scatter(design)
            if design.groups:
                require_noise(self.outcome(design), rows, RowNoise(parameter="scale"))
        problem = super().problem(design, rows)
        # From the prior's mean of 3, a long time has a hazard too vast to climb away from.
        for name in self.default_scales(1.0) if self.is_cox else ():
            shapes = problem.model[name]
            problem.model.set_initval(shapes, np.ones(shapes.type.shape))
        return problem

    @property
    def _noise(self) -> Noise:
        return NOISES[self.distribution]

    @property
    def _has_baselines(self) -> bool:
        return bool(self.causes) or has_strata(self.formula)

    @property
    def _later_causes(self) -> tuple[str, ...]:
        """The parameters that are the η of each cause but the first."""
        return tuple(f"eta_{k}" for k in range(2, len(self.causes or ()) + 1))

    @property
    def base_observation(self) -> Observation:
        each = EventTimes(self._noise, self.is_cox, self.entry is not None, self.until is not None)
        return ByBaseline(each, self._later_causes) if self._has_baselines else each

    def likelihood(self, eta: Tensor, parameters: Parameters) -> Tensor:
        return self.base_observation.draw(eta, parameters)
