"""Poisson regression."""

from dataclasses import dataclass
from typing import Any

import pymc as pm
import pytensor.tensor as pt

from bayeszoo.data.responses import Counts
from bayeszoo.graphs.graph import Tensor
from bayeszoo.models.links import LOG
from bayeszoo.models.regression import Parameters, Regression


@dataclass(frozen=True, kw_only=True)
class Poisson(Regression):
    """A count with a linear log rate. Add `offset(log(t))` for exposure."""

    equation = "y ~ Poisson(exp(η))"
    link_function = LOG
    log_concave = True

    def response(self, label: str, values: Any) -> Counts:
        return Counts(label)

    def likelihood(self, eta: Tensor, parameters: Parameters) -> Tensor:
        return pm.Poisson.dist(pt.exp(eta))
