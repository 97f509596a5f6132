"""A curve's predictions, which are refused where it has no value."""

import numpy as np

from bayeszoo._support.arrays import Array
from bayeszoo.data.rows import Rows
from bayeszoo.errors import UndefinedError
from bayeszoo.models.regression.predictor import RegressionPredictor


class CurvePredictor(RegressionPredictor):
    is_linear = False

    def estimate(self, rows: Rows) -> Array:
        return self._defined(super().estimate(rows), rows)

    def replicate(self, rows: Rows, rng: np.random.Generator) -> Array:
        return self._defined(super().replicate(rows, rng), rows)

    def _defined(self, draws: Array, rows: Rows) -> Array:
        """Averaging the other draws alone would hide that the question has no answer."""
        if (first := rows.first(~np.isfinite(draws).all(axis=0))) is None:
            return draws
        values = zip(self._design.labels, rows.predictors[first], strict=True)
        inputs = ", ".join(f"{label} = {value:g}" for label, value in values)
        share = 1 - np.isfinite(draws[:, first]).mean()
        raise UndefinedError(
            f"The curve is undefined or infinite where {inputs}, for {100 * share:.3g}% of the "
            "draws. If it should have a value there, choose priors whose ranges ensure that."
        )
