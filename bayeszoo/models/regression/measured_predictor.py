"""Predictions for rows whose predictor was measured with error, under `me()`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import special

from bayeszoo._support.arrays import Array
from bayeszoo._support.runtime import blocks
from bayeszoo.data.rows import Rows
from bayeszoo.data.times import Times
from bayeszoo.findings import Finding
from bayeszoo.models.regression.predictor import RegressionPredictor, with_eta
from bayeszoo.observation.measurement.quadrature import FINE_STEPS
from bayeszoo.observation.measurement.response import GivenMeasurement

MIN_NODES, MAX_NODES, BLOCK_ROWS = 9, 121, 200
# An error in the log likelihood whose sd over draws is this can move a mean by so many of its sds.
TOLERANCE = 0.2


class _WithMeasurements(RegressionPredictor):
    """It also reads what the true values' population needs of a row."""

    def __init__(self, observation: GivenMeasurement, *arguments: Any) -> None:
        self._measurement = observation
        super().__init__(*arguments)

    def _arrays_of(self, rows: Rows) -> Mapping[str, Array]:
        return rows.arrays | self._measurement.truth.own_arrays(rows.arrays)


class MeasuredPredictor(_WithMeasurements):
    """A row with an error is averaged over its true value. One with none is predicted as usual."""

    def __init__(self, observation: GivenMeasurement, *arguments: Any) -> None:
        super().__init__(observation, *arguments)
        self._errors = observation.truth.errors
        self._shift_and_blur = observation.shift_and_blur(self._parameters)
        self._arguments = arguments
        self._averaged = self._through(observation)

    def under(self, draws: Mapping[str, Array]) -> Self:
        other = super().under(draws)
        other._averaged = self._averaged.under(draws)
        return other

    def linear_predictor(self, rows: Rows) -> Array:
        """At each row's expected true value."""
        eta = super().linear_predictor(rows)
        return eta if self._is_exact(rows) or "eta" in rows.arrays else eta + self._moments(rows)[0]

    def estimate(self, rows: Rows) -> Array:
        """A median time is that at the expected true value, since medians do not average."""
        if isinstance(self._design.response, Times):
            return super().estimate(rows)
        return self._average(super().estimate, rows)

    def survival(self, rows: Rows, times: Sequence[float]) -> Array:
        at_truth = super().survival
        return self._average(lambda given: at_truth(given, times), rows)

    def noise_cumulant(self, rows: Rows, t: float) -> Array:
        return super().noise_cumulant(rows, t) + (t * self._moments(rows)[1]) ** 2 / 2

    def log_likelihood(self, rows: Rows) -> Array:
        return self._averaged.log_likelihood(rows)

    def replicate(self, rows: Rows, rng: np.random.Generator) -> Array:
        return self._averaged.replicate(rows, rng)

    def predictive_ends(self, rows: Rows, prob: float, seed: int) -> Array | None:
        return super().predictive_ends(rows, prob, seed) if self._is_exact(rows) else None

    def coarse_integral(self) -> list[Finding]:
        """If a far finer quadrature would weigh these draws otherwise."""
        if self._measurement.is_normal:
            return []
        rows = self._design.training
        finer = self._through(replace(self._measurement, steps=FINE_STEPS))
        parts = (rows[block] for block in blocks(len(rows), BLOCK_ROWS))
        errors = [(finer.log_likelihood(p) - self.log_likelihood(p)).sum(axis=1) for p in parts]
        if np.sum(errors, axis=0).std() <= TOLERANCE:
            return []
        message = (
            f"The responses fix the true {self._measurement.column} so much more closely than its "
            f"measurements do that {self._measurement.title} cannot average over it accurately, "
            "and the estimates may be off. Linear is exact: try it on a transformed response."
        )
        return [Finding("coarse_integral", message)]

    def _through(self, observation: GivenMeasurement) -> RegressionPredictor:
        predictor = _WithMeasurements(observation, *self._arguments)
        predictor._observation = observation
        return predictor

    @cached_property
    def _noise_link(self) -> None:
        """Rows with unlike errors share no noise."""
        return None

    def _is_exact(self, rows: Rows) -> bool:
        return not rows.arrays[self._errors].any()

    def _moments(self, rows: Rows) -> list[Array]:
        return self._moments_of_inputs(*self._inputs(rows))

    @cached_property
    def _moments_of_inputs(self) -> Callable[..., list[Any]]:
        return self._over_draws(list(self._shift_and_blur))

    def _average(self, at_truth: Callable[[Rows], Array], rows: Rows) -> Array:
        """By Gauss–Hermite. The wider the blur, the more a link bends between two nodes."""
        if self._is_exact(rows):
            return at_truth(rows)
        eta, blur = self.linear_predictor(rows), self._moments(rows)[1]
        count = MIN_NODES + int(8 * np.quantile(blur**2, 0.99, axis=0).max())
        nodes, weights = special.roots_hermitenorm(min(count, MAX_NODES))
        each = (at_truth(with_eta(rows, eta + node * blur)) for node in nodes)
        return np.asarray(
            sum(w * own for w, own in zip(weights / weights.sum(), each, strict=True))
        )
