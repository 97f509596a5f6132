"""Logistic regression."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import pymc as pm

from bayeszoo.data.responses import Classes
from bayeszoo.data.rows import Rows
from bayeszoo.graphs.graph import Tensor
from bayeszoo.models.families.base import Parameters, Regression
from bayeszoo.observation.links import LOGIT, ChanceLink, overall_chance
from bayeszoo.priors.row_noise import RowNoise
from bayeszoo.properties import Property


@dataclass(frozen=True, kw_only=True)
class Binary(Regression):
    """A regression for one of two classes.

    Attributes:
        event: The class whose probability is modelled. By default True, 1 or Yes, else the last.
    """

    event: Any = None

    log_concave = True
    classifies = True

    @property
    def properties(self) -> Property:
        return super().properties | Property.BINARY_RESPONSE

    def response(self, label: str, values: Any) -> Classes:
        return Classes.binary(label, values, self.event)

    def classes_named(self, labels: Collection[str], declared: Sequence[Any]) -> Sequence[Any]:
        if declared or self.event is None:
            return declared or [0, 1]
        if self.event in (0, 1):
            return [False, True] if isinstance(self.event, bool) else [0, 1]
        return [f"not {self.event}" if isinstance(self.event, str) else 0, self.event]

    def row_noise(self, rows: Rows) -> RowNoise:
        assert isinstance(self.link_function, ChanceLink)
        return RowNoise(self.link_function.trial_variance(overall_chance(rows)))


@dataclass(frozen=True, kw_only=True)
class Logistic(Binary):
    """P(y = event) = 1 / (1 + exp(−η)): one of two classes, with linear log odds.

    Attributes:
        event: The class whose probability is modelled. By default True, 1 or Yes, else the last.

    Example:
        ```python
        bz.fit(bz.Logistic("default ~ balance + student"), bz.dataset("default"), seed=1)
        ```
    """

    equation = "y ~ Bernoulli(1 / (1 + exp(−η)))"
    link_function = LOGIT

    def likelihood(self, eta: Tensor, parameters: Parameters) -> Tensor:
        return pm.Bernoulli.dist(logit_p=eta)
