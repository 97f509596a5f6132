"""A Cox model's baseline, stated as a Weibull's.

The model's own intercept and shapes are measured from knots that the events will place, so they
mean nothing before there are any. A median m and a shape k give the cumulative hazard

    H(t) = log 2 × (t / m)ᵏ × exp(the other terms),

which is that model with every knot at t = 1, every shape k, and the intercept log log 2 − k log m.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from bayeszoo.data.times import Times, causes_of
from bayeszoo.errors import InputError, listing
from bayeszoo.models.regression.outcome import Outcome
from bayeszoo.planning.simulation.parameters import Parameters
from bayeszoo.planning.simulation.truths import Stated, Values
from bayeszoo.terms.strata import strata_in

MEDIAN, SHAPE = "baseline_median", "baseline_shape"


def is_cox(outcome: Outcome) -> bool:
    return isinstance(response := outcome.design.response, Times) and response.on_hazard


def placed_by_events(parameters: Parameters) -> list[str]:
    """A Cox model's labels that depend on where its knots are."""
    own = (k for k in parameters.by_variable if k.endswith("Intercept") or k.startswith("shape"))
    labels = [label for name in own for label in parameters.by_variable[name]]
    if strata := strata_in(parameters.outcome.design):
        labels += [k for k in parameters.labels if k.startswith(f"{strata.label}[")]
        labels = [k for k in labels if "]:" not in k]
    return labels


@dataclass(frozen=True, eq=False)
class StatedBaselines:
    """One for each cause and stratum, as in `baseline_median | death, north`."""

    parameters: Parameters

    @cached_property
    def replaced(self) -> list[str]:
        return placed_by_events(self.parameters)

    @property
    def medians(self) -> list[str]:
        return [MEDIAN + ending for ending in self._endings]

    @property
    def shapes(self) -> list[str]:
        """Each is 1 unless it is given, which makes the hazard constant."""
        return [SHAPE + ending for ending in self._endings]

    def require_stated(self, truth: Stated) -> None:
        own = [k for k in truth.given if k in self.replaced or k.startswith("shape_")]
        if own := [k for k in own if k in self.replaced or k not in self.parameters.labels]:
            raise InputError(
                f"A Cox model's {listing(own, 3)} would be measured from knots that only its "
                f"events can place. State a Weibull baseline, by {listing(self.medians)} and if "
                f"need be {SHAPE!r}, or give a pilot's fit itself as the truth."
            )

    def own_values(self, values: Values) -> Values:
        """Those of the labels that are `replaced`."""
        parameters, design = self.parameters, self.parameters.outcome.design
        shapes = [values[label] for label in self.shapes]
        medians = np.log([values[label] for label in self.medians])
        levels = (np.log(np.log(2)) - shapes * medians).reshape(
            -1, len(self._strata), len(shapes[0])
        )
        names = [k for k in self.replaced if k.startswith("shape")]
        own = dict(zip(names, shapes * (len(names) // len(shapes)), strict=True))
        strata = strata_in(design)
        for parameter, (first, *others) in zip(design.all_terms, levels, strict=True):
            ending = parameters.outcome.family.label_ending(parameter)
            own[f"Intercept{ending}"] = first
            for name, level in zip(self._strata[1:], others, strict=True):
                assert strata
                own[f"{strata.label}[T.{name}]{ending}"] = level - first
        return own

    @cached_property
    def _strata(self) -> list[str]:
        strata = strata_in(self.parameters.outcome.design)
        return strata.levels if strata else [""]

    @cached_property
    def _endings(self) -> list[str]:
        causes = causes_of(self.parameters.outcome.design.response) or [""]
        whose = (", ".join(filter(None, pair)) for pair in product(causes, self._strata))
        return [f" | {own}" if own else "" for own in whose]
