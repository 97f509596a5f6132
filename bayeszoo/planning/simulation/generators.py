"""What a simulator draws from: true values, and then a table under them."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
import pandas as pd

from bayeszoo.errors import InputError
from bayeszoo.models.base import Model
from bayeszoo.models.families.base import Regression
from bayeszoo.planning.simulation.meanings import require_same_meaning
from bayeszoo.planning.simulation.responses import Responses
from bayeszoo.planning.simulation.sources import source_of
from bayeszoo.planning.simulation.truths import Pilot, Stated, Values
from bayeszoo.properties import Parts, Property


class Generator(Protocol):
    """As a `Source`, with a table in place of variables."""

    labels: list[str]
    moved: frozenset[str]
    unusable: int  # how many rows get no response

    def draw(self, position: int, rng: np.random.Generator) -> Values: ...

    def changed(self, values: Values, instead: Mapping[str, float]) -> Values: ...

    def table(self, values: Values, position: int, rng: np.random.Generator) -> pd.DataFrame: ...


class OneResponse:
    def __init__(
        self, model: Model, frame: pd.DataFrame, truth: Stated | Pilot, follow_up: Any
    ) -> None:
        _require_generative(model, truth)
        self.responses = Responses(model, frame, truth, follow_up)
        self.source = source_of(truth, self.responses)
        self.labels, self.moved = self.source.labels, self.source.moved
        self.unusable = int((~self.responses.is_complete).sum())

    def draw(self, position: int, rng: np.random.Generator) -> Values:
        return self.source.draw(position, rng)

    def changed(self, values: Values, instead: Mapping[str, float]) -> Values:
        return self.source.changed(values, instead)

    def table(self, values: Values, position: int, rng: np.random.Generator) -> pd.DataFrame:
        columns = self.responses.columns(self.source.variables(values, position), rng)
        return with_columns(self.responses.table, columns)


def with_columns(table: pd.DataFrame, columns: Mapping[str, Any]) -> pd.DataFrame:
    table = table.copy(deep=False)
    for name, values in columns.items():
        table[name] = values
    return table


def _require_generative(model: Model, truth: Stated | Pilot) -> None:
    Parts([model]).require("Simulating", Property.CONDITIONAL)
    advice = "Simulate from a model such as Linear or Robust, and fit this one to that table."
    Parts([model]).require("Simulating", Property.FULL_DISTRIBUTION, advice)
    if isinstance(truth, Pilot):
        require_same_meaning(model, truth)
    elif not isinstance(model, Regression):
        raise InputError(
            f"No labels state the regression function of a {model.title}, so its truth must be a "
            "pilot's fit. Or simulate from a regression such as Linear, with gp() for a process."
        )
