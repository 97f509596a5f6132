"""A mixture's predictions, and each component's part in them."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from scipy.special import softmax

from bayeszoo._support.arrays import Array
from bayeszoo.data.rows import Rows
from bayeszoo.graphs.graph import Tensor
from bayeszoo.models.regression.predictor import RegressionPredictor
from bayeszoo.observation.mixed import MEMBERSHIP, Mixed

# Below this, exp(d) − 1 − d is taken as d² / 2.
SMALL = 1e-5


class MixturePredictor(RegressionPredictor):
    """What is by component has the axes (draw, row, component)."""

    _observation: Mixed

    def shares(self, rows: Rows) -> Array:
        """Each component's chance, before a row's response is seen."""
        return np.exp(self._stacked(self._log_shares, rows))

    def memberships(self, rows: Rows) -> Array:
        """The same once it is seen."""
        return softmax(self._stacked(self._log_joint, rows, rows.response), axis=-1)

    def joint_densities(self, rows: Rows) -> Array:
        return np.exp(self._stacked(self._log_joint, rows, rows.response))

    def component_means(self, rows: Rows) -> Array:
        return self._stacked(self._means, rows)

    def member_sums(self, rows: Rows) -> Array:
        """As (2, draw, component): its expected total response among these rows, and its rows."""
        members = self.shares(rows) * rows.multiplicity[:, None]
        return np.sum([members * self.component_means(rows), members], axis=2)

    def _noise_cumulant(self, t: float) -> Tensor | None:
        """With dₖ = t (ηₖ − mean), which average to zero, it is log Σ πₖ exp(dₖ + cₖ(t))."""
        mixed, terms = self._observation, []
        mean = mixed.mean(self._any_eta, self._parameters)
        for eta, parameters in mixed.components(self._any_eta, self._parameters):
            if (own := self._family.noise_cumulant(t, parameters)) is None:
                return None
            d = t * (eta - mean)
            terms.append(pt.switch(abs(d) + own < SMALL, own + d**2 / 2, pt.expm1(d + own) - d))
        return pt.log1p(mixed.average(terms, self._parameters))

    def _stacked(self, function: Callable[..., list[Any]], rows: Rows, *more: Array) -> Array:
        return np.stack(function(self.linear_predictor(rows), rows, *more), axis=-1)

    @cached_property
    def _log_shares(self) -> Callable[..., list[Any]]:
        each = self._observation.log_shares(self._parameters[MEMBERSHIP])
        return self._of_eta([own + pt.zeros_like(self._any_eta) for own in each])

    @cached_property
    def _log_joint(self) -> Callable[..., list[Any]]:
        each = self._observation.log_joint(self._observed, self._any_eta, self._parameters)
        return self._of_eta(each, self._observed)

    @cached_property
    def _means(self) -> Callable[..., list[Any]]:
        components = self._observation.components(self._any_eta, self._parameters)
        each = [self._observation.inner.mean(*own) for own in components]
        return self._of_eta([self._undrawn(mean) for mean in each])
