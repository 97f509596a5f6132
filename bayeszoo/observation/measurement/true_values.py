"""The population that a mismeasured predictor's true values come from.

With w the measurement, s its known error and z the row's other predictors, groups and smooths,

    x ~ Normal(m, τ²),  m = zᵀγ,        w ~ Normal(x, s²),

so that w ~ Normal(m, τ² + s²), and with the reliability λ = τ² / (τ² + s²),

    x | w ~ Normal(m + λ (w − m), λ s²).

A regression is conditional on its predictors. So the prior of (τ, γ) is what the measurements say
of them, and the likelihood, the evidence and leave-one-out remain those of the response alone.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pytensor
import pytensor.tensor as pt

from bayeszoo._support.arrays import Array
from bayeszoo.data.rows import Rows
from bayeszoo.graphs.graph import Tensor
from bayeszoo.observation.measurement.measurements import Measurements
from bayeszoo.observation.measurement.varying import Varying

# Lets columns that repeat each other be whitened.
RIDGE = 1e-8


@dataclass(frozen=True, eq=False)
class TrueValues:
    """Its variable is that of its `measurements`, whose predictors are whitened.

    Attributes:
        name: That of the term, which starts those of its variable and of the rows' errors.
        position: The measurement's column in the design matrix.
        whitener: From the centred `_inputs` to the other predictors, uncorrelated and of unit size.
    """

    name: str
    position: int
    training: Rows
    centre: Array
    whitener: Array
    mean: float
    sd: float
    varying: Sequence[Varying]

    @classmethod
    def of(cls, name: str, position: int, training: Rows, varying: Sequence[Varying]) -> Self:
        inputs = np.column_stack(_inputs(training.arrays))
        centre, scales = inputs.mean(axis=0), inputs.std(axis=0)
        others = np.setdiff1d(np.flatnonzero(np.ptp(inputs, axis=0)), position)
        standard = (inputs - centre)[:, others] / scales[others]
        root = np.linalg.cholesky(standard.T @ standard / len(inputs) + RIDGE * np.eye(len(others)))
        whitener = np.zeros((len(centre), len(others)))
        whitener[others] = np.linalg.inv(root).T / scales[others, None]
        own = centre[position], scales[position]
        return cls(name, position, training, centre, whitener, *own, varying)

    @property
    def variable(self) -> str:
        return f"{self.name}_population"

    @property
    def errors(self) -> str:
        return f"{self.name}_se"

    @property
    def standardised(self) -> tuple[Array, Array, Array]:
        """The training rows' plain z, with a leading one, their w and their s."""
        arrays = self.training.arrays
        others = (np.column_stack(_inputs(arrays)) - self.centre) @ self.whitener
        measured = (self.training.predictors[:, self.position] - self.mean) / self.sd
        return np.c_[np.ones(len(others)), others], measured, arrays[self.errors] / self.sd

    @cached_property
    def measurements(self) -> Measurements:
        plain, measured, errors = self.standardised
        blocks = [plain, *(own.columns(self.training.arrays) for own in self.varying)]
        owners = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
        sets = np.arange(1, len(blocks))[:, None] == owners
        return Measurements.of(np.hstack(blocks), measured, errors, sets)

    def own_arrays(self, arrays: Mapping[str, Any]) -> dict[str, Any]:
        """What `given_measurement` reads beside these arrays of the rows."""
        return {k: a for own in self.varying for k, a in own.own_arrays(arrays).items()}

    def given_measurement(self, values: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        """Each row's E[x | w] − w, and the standard deviation of x | w."""
        population, errors = values[self.variable], values[self.errors]
        if population.ndim > 2:  # as (draw, 1, element), to broadcast over the rows
            population, scales = population[:, 0], pt.exp(population)
        else:
            scales = pt.exp(population)
        first = 1 + len(self.varying)
        end = first + 1 + self.whitener.shape[1]
        expected, tau2 = population[..., first, None], scales[..., 0] ** 2
        if self.whitener.size:
            inputs = pt.concatenate(
                [a if a.ndim > 1 else a[:, None] for a in _inputs(values)], axis=1
            )
            slopes = population[..., first + 1 : end] @ pytensor.shared(self.whitener.T)
            expected += slopes @ (inputs - pytensor.shared(self.centre)).T
        for j, own in enumerate(self.varying, 1):
            mean, more = own.moments(values, population[..., end : end + own.size], scales[..., j])
            expected, tau2, end = expected + mean, tau2 + more, end + own.size
        sd, measured = pytensor.shared(self.sd), values["predictors"][:, self.position]
        unreliability = errors**2 / (sd**2 * tau2 + errors**2)
        shift = unreliability * (self.mean + sd * expected - measured)
        return shift, errors * pt.sqrt(sd**2 * tau2 / (sd**2 * tau2 + errors**2))

    def reliability(self, population: Array) -> Array:
        """Each training row's λ, at one value of the variable."""
        variance = (self.sd * np.exp(population[0])) ** 2
        return variance / (variance + self.training.arrays[self.errors] ** 2)

    def stand_ins(self, population: Array) -> Array:
        """m + √λ (w − m) for the training rows, which has the distribution of the true values.

        The measurements vary more than those do, and E[x | w] less.
        """
        measured = self.measurements.w
        expected = self.measurements.z @ population[1 + len(self.varying) :]
        shrunk = expected + np.sqrt(self.reliability(population)) * (measured - expected)
        return self.mean + self.sd * shrunk


def _inputs[T](arrays: Mapping[str, T]) -> list[T]:
    """The design matrix of η, and then all else that a true value may go with."""
    names = sorted(name for name in arrays if name.endswith(("_predictors", "offset")))
    return [arrays[name] for name in ("predictors", *names)]
