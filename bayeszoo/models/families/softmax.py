"""Multinomial logistic regression."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeszoo._support.arrays import Array
from bayeszoo.data.design import Design
from bayeszoo.data.responses import Classes
from bayeszoo.data.state import State
from bayeszoo.distributions.general import Contrasts, ReferenceLogit
from bayeszoo.errors import InputError
from bayeszoo.formula.terms import response_of
from bayeszoo.graphs.graph import Tensor
from bayeszoo.io.columns import as_levels, level_name
from bayeszoo.models.families.base import Parameters, Regression
from bayeszoo.models.regression.outcome import Outcome
from bayeszoo.models.regression.slopes import Block, Slopes
from bayeszoo.observation.links import LOGIT
from bayeszoo.priors.resolved import PRIOR_WIDTH, ResolvedPrior


class _ByClass(Outcome):
    """An η for each class but the reference."""

    @property
    def coords(self) -> dict[str, list[str]]:
        return super().coords | {"class": self.design.classes.names[1:]}

    @property
    def labels(self) -> dict[str, list[str]]:
        labels, classes = super().labels, self.design.classes.names[1:]
        for variable in labels.keys() & {"Intercept", "coefficients"}:
            labels[variable] = [
                f"{label} | {name}" for label in labels[variable] for name in classes
            ]
        return labels

    def declare_intercept(self, prior: ResolvedPrior, shift: Tensor | None) -> dict[str, Tensor]:
        return {"Intercept": prior.declare("Intercept", shift=shift, dims="class")}

    def _slopes(self, spread: float, given: Any) -> Slopes:
        width = len(self.design.classes.levels) - 1
        grid = np.arange(len(self.design.labels) * width).reshape(-1, width)
        labels = self.labels.get("coefficients", [])

        def locate(name: str) -> Array:
            if name in labels:
                return np.array([labels.index(name)])
            return grid[list(self.design.terms.columns_of(name))].ravel()

        def default(positions: Array) -> Block:
            columns = np.unique(positions // width)
            if len(positions) < len(columns) * width:
                raise InputError("A prior for one class of a term needs one for its other classes.")
            if shrinkage := self.family.shrinkage:
                prior = shrinkage.prior_by_class(self.design.terms.geometry, columns, width)
                return Block(prior, grid[columns])
            axes = self.design.terms.geometry.whitened(columns)
            arguments = {"mu": np.zeros((len(columns), width)), "sigma": PRIOR_WIDTH / axes.scales}
            return Block(ResolvedPrior(Contrasts, arguments, axes.mixing), grid[columns])

        return Slopes.assign(grid.shape, given, locate, default)


@dataclass(frozen=True, kw_only=True)
class Softmax(Regression):
    """P(y = k) ∝ exp(ηₖ): one of several unordered classes, with η = 0 for a reference class.

    The reference is the first class, or the response's entry in `baseline`. The default prior does
    not depend on that choice.
    """

    equation = "y ~ Categorical(softmax(0, η))"
    link_function = LOGIT
    log_concave = True
    classifies = True
    outcome_class = _ByClass

    def response(self, label: str, values: Any) -> Classes:
        classes = Classes.observed(label, values)
        reference = (self.baseline or {}).get(label, classes.levels[0])
        return classes.starting_with(reference, "baseline level")

    def classes_named(self, labels: Collection[str], declared: Sequence[Any]) -> Sequence[Any]:
        """No label names the reference, so it is `reference` unless `baseline` does."""
        if declared:
            return declared
        own = (k for k in labels if " | " in k and not re.match(r"(sd|cor|length|share)\(", k))
        if not (others := list(dict.fromkeys(label.rpartition(" | ")[2] for label in own))):
            raise InputError(
                "Softmax has an η for each class but the reference, so its labels name the "
                "classes, as in 'Intercept | bus' and 'x | bus'."
            )
        response = getattr(response_of(self.formula), "label", "")
        reference = level_name((self.baseline or {}).get(response, "reference"))
        return as_levels([reference, *(name for name in others if name != reference)])

    @property
    def predictor_baselines(self) -> Mapping[str, Any]:
        response = getattr(response_of(self.formula), "label", None)
        return {name: level for name, level in (self.baseline or {}).items() if name != response}

    def design(self, data: object, saved: State | None = None) -> Design:
        design = super().design(data, saved)
        if design.formula.offsets:
            raise InputError("Softmax takes no offset, because it has an η for each class.")
        if design.terms.monotonic_columns:
            raise InputError(
                "Softmax takes no mo(), because its classes have no order to rise in. Use Ordinal."
            )
        return design

    def reference_class(self, design: Design) -> str:
        return design.classes.names[0]

    def likelihood(self, eta: Tensor, parameters: Parameters) -> Tensor:
        return ReferenceLogit.dist([eta])

    def default_intercept(self, design: Design, spread: float) -> ResolvedPrior:
        log_counts = np.log(design.classes.counts(design.training))
        return ResolvedPrior(
            Contrasts, {"mu": log_counts[1:] - log_counts[0], "sigma": PRIOR_WIDTH}
        )
