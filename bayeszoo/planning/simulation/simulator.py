"""Simulated studies of one design."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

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
from bayeszoo.planning.simulation.pilots import learnt_by
from bayeszoo.planning.simulation.truths import JointPilot, Pilot, Stated, Values, truth_from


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
        learnt: What a study's design must start from, if its labels are to mean what a pilot's do.
    """

    def __init__(self, model: object, rows: object, truth: object, follow_up: Any = None) -> None:
        frame, truth = as_frame(rows), truth_from(truth)
        if not len(frame):
            raise InputError("There are no rows to simulate.")
        self._arguments = model, frame, truth, follow_up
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
        self._pilot_draws = 1 if isinstance(truth, Stated) else truth.count
        self.labels = self._generator.labels
        self.learnt: State | None = learnt_by(truth.design) if isinstance(truth, Pilot) else None

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        """Graphs are built again where they are needed."""
        return Simulator, self._arguments

    @computation
    def values(self, rng: np.random.Generator) -> dict[str, float]:
        """The `truth` of the study that the same random numbers give."""
        return self._numbers(self._generator.draw(int(rng.integers(self._pilot_draws)), rng))

    @computation
    def study(self, rng: np.random.Generator, instead: Mapping[str, float] | None = None) -> Study:
        """`instead` has values to take the place of some true ones."""
        generator, position = self._generator, int(rng.integers(self._pilot_draws))
        values = generator.draw(position, rng)
        if instead:
            for label in instead:
                require_choice("label", label, self.labels)
            values = generator.changed(values, instead)
        return Study(generator.table(values, position, rng), self._numbers(values))

    def _numbers(self, values: Values) -> dict[str, float]:
        moved = self._generator.moved
        return {k: np.nan if k in moved else float(values[k][0]) for k in self.labels}
