"""What the measurements w alone say of the true values' population, in standard units.

    w ~ Normal(Z γ, τ² + s²),    τ ~ Exponential(1).

A plain column's coefficient is Normal(0, PRIOR_WIDTH). The others are Normal(0, ωⱼ), in sets that
each have an ωⱼ ~ Exponential(1). The variable is (θ, γ), with θ = (log τ, log ω). Given θ all is
normal, so only θ's few dimensions are integrated numerically.
"""

from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import scipy
from pytensor.tensor.random.op import RandomVariable
from scipy import linalg, sparse, special

from bayeszoo._support.arrays import Array
from bayeszoo.graphs.graph import Tensor
from bayeszoo.graphs.problem import Reparameterisation
from bayeszoo.priors.resolved import PRIOR_WIDTH

LOG_SCALES = (-12.0, 4.0)  # beyond which θ has no mass
# The quasi-random values of θ, if it is log τ alone and otherwise, and their Student's freedom.
NODES, NODES_OF_SEVERAL, FREEDOM = 128, 512, 4
STEP = 0.05  # over which the first curvatures are measured
SPARSE_SHARE = 0.1


class Measurements:
    """`sets` is as (scale, column), and marks the columns of each ω."""

    def __init__(self, z: Array, w: Array, s: Array, sets: Array) -> None:
        self.z, self.w, self.s, self.sets = z, w, s, sets
        self._z = sparse.csr_array(z) if np.count_nonzero(z) < SPARSE_SHARE * z.size else z

    @classmethod
    def of(cls, *arrays: Array) -> "Measurements":
        """The last one again if it has these arrays, since every draw from the prior asks."""
        return _remembered(*((a.shape, a.astype(float).tobytes()) for a in arrays))

    def declare(self, name: str) -> Tensor:
        """Add the variable to the current model."""
        start = np.r_[self._peak, self._given(self._peak)[0]]
        log_evidence = special.logsumexp(self._nodes[1])
        arrays = self.z, self.w, self.s, self.sets, start, log_evidence
        numbers = [pytensor.shared(np.asarray(a)) for a in arrays]
        numbers[3] = pt.specify_shape(numbers[3], self.sets.shape)
        return _GivenMeasurements(name, *numbers, shape=start.shape)

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        thetas, log_masses = self._nodes
        chosen = rng.choice(len(thetas), count, p=special.softmax(log_masses))
        gammas = rng.standard_normal((count, self.z.shape[1]))
        for node in np.unique(chosen):
            (mean, root, _), own = self._given(thetas[node]), chosen == node
            gammas[own] = mean + linalg.solve_triangular(root, gammas[own].T).T
        return np.c_[thetas[chosen], gammas]

    def without_funnel(self, stand_in: Tensor) -> Reparameterisation:
        """Each γ as a standardised distance from about where it lies, given its own ω."""
        count, (mean, root, _) = len(self._peak), self._given(self._peak)
        at_peak = np.square(root).sum(axis=0)
        information = (at_peak - np.exp(-2 * _log_widths(self._peak, self.sets))).clip(0)
        theta, shared = stand_in[:count], pytensor.shared
        precision = shared(information) + pt.exp(-2 * _log_widths(theta, shared(self.sets)))
        gamma = shared(at_peak * mean) / precision + stand_in[count:] / pt.sqrt(precision)
        value = pt.specify_shape(pt.concatenate([theta, gamma]), stand_in.type.shape)
        return Reparameterisation(stand_in, value, -pt.log(precision).sum() / 2)

    def _given(self, theta: Array) -> tuple[Array, Array, float]:
        """The mean of γ, its precision's upper Cholesky factor, and log p(w, θ)."""
        weighted = self._z.T * (1 / (np.exp(2 * theta[0]) + self.s**2))
        root = linalg.cholesky(
            weighted @ self._z + np.diag(np.exp(-2 * _log_widths(theta, self.sets)))
        )
        mean = linalg.cho_solve((root, False), weighted @ self.w)
        joint = _log_joint(np, theta, mean, self._z, self.w, self.s, self.sets)
        return mean, root, joint + len(mean) * np.log(2 * np.pi) / 2 - np.log(root.diagonal()).sum()

    def _log_density(self, theta: Array) -> float:
        is_inside = LOG_SCALES[0] <= theta.min() and theta.max() <= LOG_SCALES[1]
        return self._given(theta)[2] if is_inside else -np.inf

    @cached_property
    def _peak(self) -> Array:
        start = np.full(1 + len(self.sets), -0.5)
        bounds = [(LOG_SCALES[0] + 1, LOG_SCALES[1] - 1)] * len(start)
        return scipy.optimize.minimize(
            lambda theta: -self._log_density(theta), start, bounds=bounds, options={"eps": 1e-5}
        ).x

    @cached_property
    def _nodes(self) -> tuple[Array, Array]:
        """Values of θ and their log masses. A first pass finds the moments that place them."""
        centre, size, at = self._peak, len(self._peak), self._log_density
        bends = [2 * at(centre) - at(centre + s) - at(centre - s) for s in STEP * np.eye(size)]
        covariance = np.diag(1 / (np.array(bends) / STEP**2).clip(0.5))
        count = NODES if size == 1 else NODES_OF_SEVERAL
        for points in (count // 4, count):
            shares = scipy.stats.qmc.Sobol(size, scramble=False).random(points) + 0.5 / points
            t, root = scipy.stats.t.ppf(shares, FREEDOM), np.linalg.cholesky(covariance)
            thetas = centre + t @ root.T
            log_volumes = (np.log(root.diagonal()) - scipy.stats.t.logpdf(t, FREEDOM)).sum(axis=1)
            log_masses = np.array([*map(at, thetas)]) + log_volumes - np.log(points)
            weights = special.softmax(log_masses)
            centre = weights @ thetas
            covariance = (thetas - centre).T * weights @ (thetas - centre) + covariance / 20
        return thetas, log_masses


@lru_cache(maxsize=1)
def _remembered(*arrays: tuple[tuple[int, ...], bytes]) -> Measurements:
    return Measurements(*(np.frombuffer(data).reshape(shape) for shape, data in arrays))


def _log_widths(theta: Any, sets: Any) -> Any:
    """The log of each γ's prior standard deviation."""
    return (theta[1:, None] * sets).sum(axis=0) + (1 - sets.sum(axis=0)) * np.log(PRIOR_WIDTH)


def _log_joint(xp: Any, theta: Any, gamma: Any, z: Any, w: Any, s: Any, sets: Any) -> Any:
    """Of w, γ and θ, but for a constant."""
    variance, log_widths = xp.exp(2 * theta[0]) + s**2, _log_widths(theta, sets)
    misfit = (xp.log(variance) + (w - z @ gamma) ** 2 / variance).sum()
    penalty = (2 * log_widths + (gamma * xp.exp(-log_widths)) ** 2).sum()
    return (theta - xp.exp(theta)).sum() - (misfit + penalty) / 2


class _GivenMeasurementsRV(RandomVariable):
    name = "given_measurements"
    signature = "(n,p),(n),(n),(j,p),(k),()->(k)"
    dtype = "float64"

    def rng_fn(self, rng: np.random.Generator, *arguments: Any) -> Array:
        z, w, s, sets, start, _, size = arguments
        table = z.reshape(z.shape[-2:]), w.ravel(), s.ravel(), sets.reshape(sets.shape[-2:])
        batch = size or start.shape[:-1]
        return Measurements.of(*table).draw(rng, int(np.prod(batch))).reshape(*batch, -1)


class _GivenMeasurements(pm.Continuous):
    """p(θ, γ | Z, w, s). It also takes a point to start from, and its normalising constant."""

    rv_op = _GivenMeasurementsRV()

    @classmethod
    def dist(cls, *arguments: Tensor, **shape: Any) -> Tensor:
        return super().dist(list(arguments), **shape)

    def support_point(rv: Tensor, size: Tensor, *arguments: Tensor) -> Tensor:
        return arguments[4]

    def logp(value: Tensor, *arguments: Tensor) -> Tensor:
        z, w, s, sets, _, total = arguments
        count = 1 + sets.type.shape[0]
        return _log_joint(pt, value[:count], value[count:], z, w, s, sets) - total
