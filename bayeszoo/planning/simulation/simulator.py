"""Simulated studies of one design."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from bayeszoo._support.process_settings import computation
from bayeszoo.errors import InputError, listing, unknown
from bayeszoo.inference.sampling import chosen_seed
from bayeszoo.models.unobserved import Unobserved
from bayeszoo.posterior.fitted import design_for


@dataclass(frozen=True, eq=False)
class Study:
    """The rows with a simulated response, and by label the values that gave it."""

    table: pd.DataFrame
    truth: dict[str, float]


class Simulator:
    """Checks a model, rows and a truth once, and then simulates any number of studies."""

    def __init__(self, model: Any, rows: Any, truth: Any, *, follow_up: Any = None) -> None:
        self._model, self._rows, self._truth = model, rows, dict(truth)
        self._design = design_for(model, Unobserved(rows))
        self._outcome = model.outcome(self._design)
        self.labels = [label for own in self._outcome.labels.values() for label in own]
        for label in self._truth.keys() - set(self.labels):
            raise unknown("label in truth:", label, self.labels)
        if missing := [label for label in self.labels if label not in self._truth]:
            raise InputError(f"truth has no value for {listing(missing)}.")

    def having(self, values: Mapping[str, float]) -> Self:
        """The same, with these labels held at these values in every study."""
        other = copy(self)
        other._truth = self._truth | dict(values)
        return other

    @computation
    def study(self, rng: np.random.Generator) -> Study:
        truth = {label: float(self._truth[label]) for label in self.labels}
        draws = {}
        for name, labels in self._outcome.labels.items():
            values = np.array([[truth[label] for label in labels]])
            draws[name] = values if name == "coefficients" or len(labels) > 1 else values[:, 0]
        for term in self._outcome.latent[None]:
            normal = rng.standard_normal((1, len(term.units), term.width))
            draws[term.name] = normal @ term.population_factor(draws).mT
        design = self._design
        drawn = self._model.simulate(design, draws, design.training, rng)[0]
        response = {design.response.label: design.response.decode(drawn)}
        return Study(self._rows.assign(**response), truth)


@computation
def simulate(model: Any, rows: Any, truth: Any, *, seed: int | None = None) -> pd.DataFrame:
    """The rows, with a response that is drawn from the model."""
    return Simulator(model, rows, truth).study(np.random.default_rng(chosen_seed(seed))).table
