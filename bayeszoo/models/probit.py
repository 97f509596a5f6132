"""Probit regression."""

from dataclasses import dataclass

import numpy as np

from bayeszoo.graphs.graph import Tensor
from bayeszoo.models.distributions import OrderedProbit
from bayeszoo.models.links import PROBIT
from bayeszoo.models.logistic import Binary
from bayeszoo.models.regression import Parameters


@dataclass(frozen=True, kw_only=True)
class Probit(Binary):
    """One of two classes, by whether a linear score plus normal noise is positive."""

    equation = "y ~ Bernoulli(Φ(η))"
    link_function = PROBIT

    def likelihood(self, eta: Tensor, parameters: Parameters) -> Tensor:
        return OrderedProbit.dist([eta, np.zeros(1)])
