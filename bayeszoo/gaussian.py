"""The algebra of normal distributions observed through linear maps."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from bayeszoo._support.arrays import Array
from bayeszoo.errors import InputError

LOG_TAU = np.log(2 * np.pi)


@dataclass(frozen=True, eq=False, init=False)
class Gaussian:
    """A multivariate normal distribution, with exact marginals, conditionals and updates.

    Args:
        mean: A vector.
        cov: A covariance matrix, which may be singular; or the variances of independent
            coordinates; or one variance for them all.

    Example:
        ```python
        prior = bz.Gaussian([0, 0], [[1, 0.8], [0.8, 1]])
        prior.condition({0: 1.0}).mean  # [0.8]
        prior.observe([[1, 1]], observed=[3], noise=0.5).sd
        ```
    """

    mean: Array
    cov: Array

    def __init__(self, mean: ArrayLike, cov: ArrayLike) -> None:
        centre = _numbers("mean", mean, 1)
        for name, array in (("mean", centre), ("cov", _covariance("cov", cov, len(centre)))):
            array.flags.writeable = False
            object.__setattr__(self, name, array)

    @property
    def sd(self) -> Array:
        """Each coordinate's standard deviation."""
        return np.sqrt(np.diag(self.cov).clip(0))

    def marginal(self, indices: ArrayLike) -> "Gaussian":
        """The distribution of the coordinates at these positions."""
        kept = self._positions(indices)
        return Gaussian(self.mean[kept], self.cov[np.ix_(kept, kept)])

    def condition(
        self, indices: ArrayLike | Mapping[int, float], values: ArrayLike | None = None
    ) -> "Gaussian":
        """The distribution of the other coordinates, given these. Also takes `{index: value}`.

        x₁ | x₂ ~ Normal(μ₁ + Σ₁₂Σ₂₂⁻¹(x₂ − μ₂), Σ₁₁ − Σ₁₂Σ₂₂⁻¹Σ₂₁)
        """
        if isinstance(indices, Mapping) and values is None:
            return self.condition(list(indices), list(indices.values()))
        known, given = self._positions(indices), _numbers("values", values, 1)
        others = np.setdiff1d(range(len(self.mean)), known)
        if len(given) != len(known) or not len(others):
            raise InputError("Give one value for each index, and leave a coordinate unknown.")
        among_known = self.cov[np.ix_(known, known)]
        cholesky = _cholesky("The covariance of the given coordinates", among_known)
        gain = linalg.solve_triangular(cholesky, self.cov[np.ix_(known, others)], lower=True)
        whitened_residual = linalg.solve_triangular(cholesky, given - self.mean[known], lower=True)
        # Through a root, so that rounding cannot leave a negative variance.
        root = covariance_root(self.cov[np.ix_(others, others)] - gain.T @ gain)
        return Gaussian(self.mean[others] + whitened_residual @ gain, root @ root.T)

    def observe(
        self, matrix: ArrayLike, observed: ArrayLike, noise: ArrayLike, offset: ArrayLike = 0
    ) -> "Gaussian":
        """The posterior of x after seeing `observed ~ Normal(matrix @ x + offset, noise)`.

        With A the matrix, R the noise and the gain K = ΣAᵀ(AΣAᵀ + R)⁻¹, it is

            Normal(μ + K(observed − offset − Aμ), Σ − KAΣ).

        Args:
            matrix: A row for each observation, and a column for each coordinate.
            observed: The values seen.
            noise: A covariance matrix, or the variances of independent errors.
            offset: One number, or one for each observation.
        """
        matrix, observed, noise, offset = checked_system(self, matrix, observed, noise, offset)
        # With x = mean + root @ z the prior on z is standard, even if x's covariance is singular.
        root, size = covariance_root(self.cov), len(self.mean)
        system = np.c_[matrix @ root, observed - offset - matrix @ self.mean]
        white = linalg.solve_triangular(_cholesky("noise", noise), system, lower=True)
        update = LinearUpdate(white[:, :-1], white[:, -1], np.eye(size), np.zeros(size))
        mean, spread = (root @ part for part in update.mean_and_root())
        return Gaussian(self.mean + mean, spread @ spread.T)

    def _positions(self, indices: object) -> Array:
        positions, size = np.atleast_1d(np.asarray(indices)), len(self.mean)
        valid = positions.dtype.kind in "iu" and positions.ndim == 1
        if not valid or len(set(positions) & set(range(size))) != len(positions):
            raise InputError(f"Indices must be distinct, from 0 to {size - 1}, not {indices!r}.")
        return positions


def checked_system(
    prior: Gaussian, matrix: ArrayLike, observed: ArrayLike, noise: ArrayLike, offset: ArrayLike
) -> tuple[Array, Array, Array, Array]:
    matrix, observed = _numbers("matrix", matrix, 2), _numbers("observed", observed, 1)
    offset, shape = _numbers("offset", offset, 1), (len(observed), len(prior.mean))
    if matrix.shape != shape or len(offset) not in (1, len(observed)):
        raise InputError(f"The matrix must have shape {shape}, and the offset one value a row.")
    return matrix, observed, _covariance("noise", noise, len(observed)), offset


def _numbers(name: str, values: object, dimensions: int) -> Array:
    try:
        array = np.array(values, dtype=float, ndmin=dimensions)
    except (TypeError, ValueError):
        array = np.array(np.nan)
    if array.ndim != dimensions or not array.size or not np.isfinite(array).all():
        kind = "vector" if dimensions == 1 else "matrix"
        raise InputError(f"{name} must be a {kind} of finite numbers.")
    return array


def _covariance(name: str, values: ArrayLike, size: int) -> Array:
    matrix = _numbers(name, values, 2)
    if matrix.shape in ((1, 1), (1, size)):
        matrix = matrix * np.eye(size)
    if matrix.shape != (size, size):
        raise InputError(f"{name} must be {size} × {size}, or a vector of {size} variances.")
    scaled = matrix / np.outer(_units(matrix), _units(matrix))
    if not np.allclose(scaled, scaled.T) or np.linalg.eigvalsh(scaled)[0] < -1e-8:
        raise InputError(f"{name} must be symmetric and positive semi-definite.")
    return (matrix + matrix.T) / 2


def _units(covariance: Array) -> Array:
    deviations = np.sqrt(np.abs(np.diag(covariance)))
    return np.where(deviations, deviations, 1)


def covariance_root(covariance: Array) -> Array:
    """A matrix A with AAᵀ = covariance, accurate even when the coordinates' scales differ."""
    units = _units(covariance)
    variances, axes = np.linalg.eigh(covariance / np.outer(units, units))
    return units[:, None] * axes * np.sqrt(variances.clip(0))


def _cholesky(name: str, covariance: Array) -> Array:
    try:
        return np.linalg.cholesky(covariance)
    except np.linalg.LinAlgError:
        raise InputError(f"{name} must be positive definite.") from None


class LinearUpdate:
    """The posterior of x given `observed ~ Normal(matrix @ x, σ)`, for every σ at once.

    The prior is stated as observations too: `prior_matrix @ x ~ Normal(prior_values, 1)`, with no
    row for a direction that is flat. A QR and an SVD give coordinates in which both the prior and
    the likelihood are diagonal, so no product such as XᵀX is ever formed or inverted. This
    is the generalised singular value decomposition, which the LAPACK Users' Guide describes.

    In those coordinates the data have the precision d / σ² about their least squares estimate a,
    and the prior has the precision p about b. So each coordinate's posterior has

        precision = d / σ² + p,    mean = (ad / σ² + bp) / precision.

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
        self._data = _SumOfSquares(q[: len(matrix)] @ rotation * typical_noise, observed)
        self._prior = _SumOfSquares(q[len(matrix) :] @ rotation, prior_values)

    def mean_and_root(self) -> tuple[Array, Array]:
        """At σ = 1, the posterior mean, and a matrix A with AAᵀ the posterior covariance."""
        mean, precision = self._diagonal(np.ones(1))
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
        """As (σ, coordinate). It is computed transposed, since NumPy is slow along a short axis."""
        data, prior = self._data, self._prior
        from_data = data.precision[:, None] / noise**2
        precision = from_data + prior.precision[:, None]
        from_prior = prior.precision * prior.minimiser
        right_hand_side = from_data * data.minimiser[:, None] + from_prior[:, None]
        return (right_hand_side / precision).T, precision.T


class _SumOfSquares:
    """|values − columns @ u|² as a function of u, where the columns are orthogonal."""

    def __init__(self, columns: Array, values: Array) -> None:
        self.precision = np.square(columns).sum(axis=0)
        # A column of rounding errors carries no information.
        self.precision[self.precision < 1e-26 * self.precision.max(initial=0)] = 0
        self.minimiser = values @ columns / np.where(self.precision, self.precision, np.inf)
        self._least_squares = np.square(values - columns @ self.minimiser).sum()

    def squares(self, u: Array) -> Array:
        return self._least_squares + np.square(u - self.minimiser) @ self.precision
