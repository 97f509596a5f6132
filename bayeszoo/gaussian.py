"""The algebra of normal distributions observed through linear maps."""

import numpy as np
from scipy import linalg

from bayeszoo.arrays import Array

LOG_TAU = np.log(2 * np.pi)


class LinearUpdate:
    """The posterior of x given `observed ~ Normal(matrix @ x, σ)`, for every σ at once.

    The prior is stated as observations too: `prior_matrix @ x ~ Normal(prior_values, 1)`, with no
    row for a direction that is flat. A QR and an SVD give coordinates in which both the prior and
    the likelihood are diagonal, so no product such as XᵀX is ever formed or inverted.

    Args:
        typical_noise: A σ of about the right size, which keeps the factorisation balanced.

    Raises:
        numpy.linalg.LinAlgError: If neither prior nor data constrain some direction.
    """

    def __init__(
        self,
        matrix: Array,
        observed: Array,
        prior_matrix: Array,
        prior_values: Array,
        typical_noise: float = 1.0,
    ) -> None:
        stacked = np.vstack([matrix / typical_noise, prior_matrix])
        q, r = linalg.qr(stacked, mode="economic")
        lengths = np.linalg.norm(stacked, axis=0)
        if len(r) < len(lengths) or (np.abs(np.diag(r)) <= 1e-12 * lengths).any():
            raise np.linalg.LinAlgError("the posterior is flat in some direction")
        rotation = np.linalg.svd(q[: len(matrix)], full_matrices=len(matrix) < len(r)).Vh.T
        self._basis = linalg.solve_triangular(r, rotation)
        self._log_volume = -np.log(np.abs(np.diag(r))).sum()
        self._data = _Evidence(q[: len(matrix)] @ rotation * typical_noise, observed)
        self._prior = _Evidence(q[len(matrix) :] @ rotation, prior_values)

    def mean_and_root(self, noise: float = 1.0) -> tuple[Array, Array]:
        """The posterior mean, and a matrix A with AAᵀ the posterior covariance."""
        mean, precision = self._diagonal(np.array([noise]))
        return self._basis @ mean[0], self._basis / np.sqrt(precision[0])

    def draw(self, noise: Array, rng: np.random.Generator) -> Array:
        """One draw of x for each σ."""
        mean, precision = self._diagonal(noise)
        return (mean + rng.standard_normal(mean.shape) / np.sqrt(precision)) @ self._basis.T

    def log_integral(self, noise: Array) -> Array:
        """For each σ, log ∫ exp(−½ the squared standardised residuals of data and prior) dx."""
        mean, precision = self._diagonal(noise)
        squares = self._data.squares(mean) / noise**2 + self._prior.squares(mean)
        return self._log_volume + ((LOG_TAU - np.log(precision)).sum(axis=1) - squares) / 2

    def _diagonal(self, noise: Array) -> tuple[Array, Array]:
        from_data = self._data.precision / noise[:, None] ** 2
        precision = from_data + self._prior.precision
        pull = from_data * self._data.best + self._prior.precision * self._prior.best
        return pull / precision, precision


class _Evidence:
    """Observations `values ≈ columns @ u`, where the columns are orthogonal."""

    def __init__(self, columns: Array, values: Array) -> None:
        self.precision = np.square(columns).sum(axis=0)
        # A column of rounding errors carries no information.
        self.precision[self.precision < 1e-26 * self.precision.max(initial=0)] = 0
        self.best = values @ columns / np.where(self.precision, self.precision, np.inf)
        self._least_squares = np.square(values - columns @ self.best).sum()

    def squares(self, u: Array) -> Array:
        return self._least_squares + np.square(u - self.best) @ self.precision
