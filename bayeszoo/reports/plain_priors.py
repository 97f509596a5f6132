"""Priors and true values, in the terms in which people state them."""

from collections.abc import Mapping

import numpy as np
import pytensor.tensor as pt

from bayeszoo._support.text import percent
from bayeszoo.graphs.graph import evaluate
from bayeszoo.models.base import Model
from bayeszoo.models.regression.outcome import Outcome
from bayeszoo.observation.links import ChanceLink
from bayeszoo.priors.prior import Bounds, Prior
from bayeszoo.reports.parameter_names import parameters_of


class PlainTerms:
    def __init__(self, model: Model, outcome: Outcome | None) -> None:
        self._outcome = outcome
        self._parameters = parameters_of(outcome, str) if outcome else {}
        settings = [s.values() if isinstance(s, Mapping) else [s] for s in model.settings.values()]
        self._bounds = {
            prior.law().describe(): prior.bounds
            for priors in settings
            for prior in priors
            if isinstance(prior, Prior) and prior.bounds
        }

    def of_prior(self, label: str, described: str) -> str:
        """The range by which the model's prior of that description was stated, if it was."""
        return self.of_bounds(label, self._bounds[described]) if described in self._bounds else ""

    def of_bounds(self, label: str, bounds: Bounds) -> str:
        low, high, prob, _ = bounds
        plain = self.of_values(label, low, high)
        return f"{percent(prob)} from {low:.4g} to {high:.4g}" + f", or {plain}" * bool(plain)

    @np.errstate(over="ignore")
    def of_values(self, label: str, *values: float) -> str:
        """One value or a range, off the link's scale. It is empty where that would say no more."""
        if self._outcome is None or label not in self._parameters:
            return ""
        if ratio := self._parameters[label].ratio:
            return f"{ratio} {' to '.join(map(_figure, np.exp(values)))}"
        link, layers = self._outcome.family.link_function, self._outcome.observation.layers
        if label != "Intercept" or not isinstance(link, ChanceLink) or len(layers) > 1:
            return ""
        (shares,) = evaluate([link.inverse(pt.constant(np.array(values, float)))])
        return " to ".join(f"{_figure(100 * x)}%" for x in shares) + " where every term is zero"


def _figure(value: float) -> str:
    return f"{float(f'{value:.3g}'):,g}"
