"""Simulated studies of one design."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from bayeszoo._support.process_settings import computation
from bayeszoo.data.state import State
from bayeszoo.errors import InputError, require_choice
from bayeszoo.io.columns import as_frame
from bayeszoo.models.base import Model
from bayeszoo.models.joint.model import Joint
from bayeszoo.planning.simulation.generators import Generator, OneResponse
from bayeszoo.planning.simulation.joint import SeveralResponses
from bayeszoo.planning.simulation.meanings import learnt_by
from bayeszoo.planning.simulation.truths import JointPilot, Pilot, Stated, Values, truth_from
from bayeszoo.priors.prior import Prior


@dataclass(frozen=True, eq=False)
class Study:
    """The rows with a simulated response, and by label the values that gave it.

    A value is NaN if a fit of these rows would mean something else by its label, as it does by a
    Cox model's intercept.
    """

    table: pd.DataFrame
    truth: dict[str, float]


class Simulator:
    """Checks a model, rows and a truth once, and then simulates any number of studies.

    Attributes:
        labels: Those that have a true value.
        moved: Those of them that a fit of these rows would not estimate.
        unusable: How many rows get no response.
        learnt: What a study's design must start from, if its labels are to mean what a pilot's do.
    """

    def __init__(self, model: object, rows: object, truth: object, follow_up: Any = None) -> None:
        frame, truth = as_frame(rows), truth_from(truth)
        if not len(frame):
            raise InputError("There are no rows to simulate.")
        self._arguments, self._truth = (model, frame, truth, follow_up), truth
        self._held: dict[str, float] = {}
        self._generator: Generator
        if isinstance(model, Joint) and not isinstance(truth, Pilot):
            self._generator = SeveralResponses(model, frame, truth, follow_up)
        elif isinstance(model, Model) and not isinstance(truth, JointPilot):
            self._generator = OneResponse(model, frame, truth, follow_up)
        elif isinstance(model, Model | Joint):
            raise InputError(
                "A Joint takes the pilot of a Joint, and one response that of one, such as "
                "pilot['y']."
            )
        else:
            raise InputError(f"Expected a model such as bz.Linear('y ~ x'), not {model!r}.")
        self.labels, self.moved = self._generator.labels, self._generator.moved
        self.unusable = self._generator.unusable
        self.learnt: State | None = learnt_by(truth.design) if isinstance(truth, Pilot) else None

    def __reduce__(self) -> tuple[type, tuple[Any, ...], dict[str, Any]]:
        """Graphs are built again where they are needed."""
        return Simulator, self._arguments, {"_held": self._held}

    @property
    def described(self) -> dict[str, str]:
        """By label, its true value or where that comes from, as text, before any is held."""
        if not isinstance(truth := self._truth, Stated):
            return dict.fromkeys(self.labels, "the pilot's posterior")
        # A label that was left out has a default, or follows from the others and varies with them.
        one, other = (self.truth(np.random.default_rng(seed)) for seed in range(2))
        usual = {k: f"{v:g}" if v == other[k] else "what the others imply" for k, v in one.items()}
        priors = {k: own for k in self.labels if isinstance(own := truth.given.get(k), Prior)}
        return usual | {label: prior.law().describe() for label, prior in priors.items()}

    def having(self, values: Mapping[str, float]) -> Self:
        """With these labels at these values in every study, and the others drawn as they were."""
        for label in values:
            require_choice("label", label, self.labels)
        other = object.__new__(type(self))  # a copy would go through `__reduce__`
        vars(other).update(vars(self), _held=self._held | dict(values))
        return other

    @computation
    def truth(self, rng: np.random.Generator) -> dict[str, float]:
        """That of the study which the same random numbers give."""
        return self._numbers(self._draw(rng)[0])

    @computation
    def study(self, rng: np.random.Generator) -> Study:
        values, position = self._draw(rng)
        return Study(self._generator.table(values, position, rng), self._numbers(values))

    def _draw(self, rng: np.random.Generator) -> tuple[Values, int]:
        position = int(rng.integers(1 if isinstance(self._truth, Stated) else self._truth.count))
        values = self._generator.draw(position, rng)
        return self._generator.changed(values, self._held) if self._held else values, position

    def _numbers(self, values: Values) -> dict[str, float]:
        return {k: np.nan if k in self.moved else float(values[k][0]) for k in self.labels}
