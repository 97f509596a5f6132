"""The response, given a measurement in place of the true predictor.

Each row's true value is integrated out. Given the measurement it is normal, so the true η is the
measured one, plus a shift, plus a blur times a standard normal u. Normal noise just grows by the
blur. Any other likelihood is averaged over u.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayeszoo._support.text import series
from bayeszoo.data.rows import Rows
from bayeszoo.graphs.graph import Tensor
from bayeszoo.graphs.problem import ROW
from bayeszoo.observation.base import Parameters, Wrapper
from bayeszoo.observation.measurement.quadrature import log_normal_average
from bayeszoo.observation.measurement.true_values import TrueValues
from bayeszoo.properties import Property


@dataclass(frozen=True)
class GivenMeasurement(Wrapper):
    """Its `mean` and its tails are those at the true value.

    Attributes:
        column: The name of the measured predictor.
        is_normal: Whether what it wraps is plain normal noise.
        steps: Those of the quadrature, if it is not.
    """

    truth: TrueValues
    column: str
    is_normal: bool
    steps: tuple[float, ...]

    properties = Property.TRUE_LIKELIHOOD | Property.INDEPENDENT_ROWS | Property.EXACT_RESPONSE

    def shift_and_blur(self, parameters: Parameters) -> tuple[Tensor, Tensor]:
        shift, sd = self.truth.given_measurement(parameters)
        slopes, position = parameters["coefficients"], self.truth.position
        if self._has_classes(parameters):
            slope, shift, sd = slopes[..., position, :], shift[..., None], sd[..., None]
        else:
            slope = slopes[..., position]
        return slope * shift, slope * sd

    def logp(self, y: Tensor, eta: Tensor, parameters: Parameters) -> Tensor:
        shift, blur = self.shift_and_blur(parameters)
        return self._logp(y, eta + shift, blur, parameters)

    def draw(self, eta: Tensor, parameters: Parameters) -> Tensor:
        shift, blur = self.shift_and_blur(parameters)
        return self._draw(eta + shift, blur, parameters)

    def observe(self, y: Tensor, eta: Tensor, parameters: Parameters, used: Sequence[str]) -> None:
        population = self.truth.measurements.declare(self.truth.variable)
        parameters = {**parameters, self.truth.variable: population}
        parameters |= self.truth.own_arrays(parameters)
        if self.is_normal:
            pm.modelcontext(None).register_rv(self.draw(eta, parameters), "y", observed=y, dims=ROW)
            return
        used = [*used, *(parameters.keys() & {"cut"})]  # cutpoints are no family's own parameter

        def logp(y: Tensor, eta: Tensor, blur: Tensor, *values: Tensor) -> Tensor:
            return self._logp(y, eta, blur, parameters | dict(zip(used, values, strict=True)))

        def draw(eta: Tensor, blur: Tensor, *values_and_size: Tensor) -> Tensor:
            own = dict(zip(used, values_and_size[:-1], strict=True))
            return self._draw(eta, blur, parameters | own)

        shift, blur = self.shift_and_blur(parameters)
        values = [parameters[name] for name in used]
        pm.CustomDist("y", eta + shift, blur, *values, logp=logp, dist=draw, observed=y, dims=ROW)

    def scaled_precision(self, ratio: Tensor, model: pm.Model, training: Rows) -> Tensor:
        """However small sigma is, a row says no more of η than its blur allows."""
        if not (self.is_normal and "sigma" in model):
            return ratio
        values = model.named_vars
        blur = self.shift_and_blur({**values, **self.truth.own_arrays(values)})[1]
        return ratio / (1 + (blur**2).mean() / model["sigma"] ** 2)

    @property
    def mean_in_words(self) -> str:
        """What the true values' mean goes with, if anything."""
        plain = ["the other predictors"] * bool(self.truth.whitener.size)
        return series([*plain, *dict.fromkeys(own.plural for own in self.truth.varying)])

    def equations(self, lines: list[str]) -> list[str]:
        name, others = self.column, self.mean_in_words
        mean = f"a linear function of {others}" if others else "its mean"
        return [
            *lines,
            f"measured {name} ~ Normal({name}, its known error)",
            f"{name} ~ Normal({mean}, τ)",
        ]

    @property
    def caveat(self) -> str:
        return f"Effects are those of the true {self.column}, and not of its measurement."

    def _logp(self, y: Tensor, eta: Tensor, blur: Tensor, parameters: Parameters) -> Tensor:
        if self.is_normal:
            return pm.logp(self._draw(eta, blur, parameters), y, warn_rvs=False)
        along = np.s_[..., None] if self._has_classes(parameters) else ...
        return log_normal_average(
            lambda u: self.inner.logp(y, eta + blur * u[along], parameters), self.steps
        )

    def _draw(self, eta: Tensor, blur: Tensor, parameters: Parameters) -> Tensor:
        if self.is_normal:
            node = self.inner.draw(eta, parameters).owner
            return pm.Normal.dist(eta, pt.sqrt(node.op.dist_params(node)[1] ** 2 + blur**2))
        u = pm.Normal.dist(pt.zeros_like(eta[..., :1] if self._has_classes(parameters) else eta))
        return self.inner.draw(eta + blur * u, parameters)

    def _has_classes(self, parameters: Parameters) -> bool:
        """Whether η and the slopes have a last axis of classes."""
        return bool(parameters["coefficients"].ndim > parameters[self.truth.variable].ndim)
