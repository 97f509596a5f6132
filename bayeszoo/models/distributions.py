"""PyMC distributions for classes. PyMC's own lose all precision in the tails, or don't exist."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import _default_transform, ordered
from pytensor.gradient import disconnected_grad
from pytensor.tensor.random.op import RandomVariable

from bayeszoo.arrays import Array
from bayeszoo.graphs.graph import Tensor
from bayeszoo.graphs.ops import log_normal_mass

# Stands in for the infinite outer cutpoints, and keeps gradients finite.
FAR = 1e7
LOG_ROOT_TAU = np.log(2 * np.pi) / 2


def _indicators(classes: Tensor, first: int, count: Tensor) -> Tensor:
    """One column for each class from `first` on, stored class by class as batched products are."""
    return pt.eq(pt.arange(first, first + count)[:, None], classes).astype("float64").T


class _OrderedRV(RandomVariable):
    name = "ordered"
    signature = "(),(k)->()"
    dtype = "int64"
    noise: str

    def rng_fn(self, rng: np.random.Generator, eta: Array, cut: Array, size: Any) -> Array:
        latent = eta + getattr(rng, self.noise)(size=size or eta.shape)
        return (latent[..., None] > cut).sum(axis=-1)


class _OrderedProbitRV(_OrderedRV):
    name, noise = "ordered_probit", "standard_normal"


class _OrderedLogitRV(_OrderedRV):
    name, noise = "ordered_logit", "logistic"


def _latent_interval(classes: Tensor, eta: Tensor, cut: Tensor) -> tuple[Tensor, Tensor]:
    """Where the noise must fall for η plus noise to land in each row's class."""
    cut = cut.squeeze(tuple(range(cut.ndim - 1)))
    count = cut.shape[0]
    lower = _indicators(classes, 1, count) @ cut - FAR * pt.eq(classes, 0).astype("float64")
    upper = _indicators(classes, 0, count) @ cut + FAR * pt.eq(classes, count).astype("float64")
    return lower - eta, upper - eta


class OrderedProbit(pm.Discrete):
    """The number of cutpoints below η plus standard normal noise."""

    rv_op = _OrderedProbitRV()

    def logp(value: Tensor, eta: Tensor, cut: Tensor) -> Tensor:
        return log_normal_mass(*_latent_interval(value, eta, cut))


class OrderedLogit(pm.Discrete):
    """The number of cutpoints below η plus standard logistic noise."""

    rv_op = _OrderedLogitRV()

    def logp(value: Tensor, eta: Tensor, cut: Tensor) -> Tensor:
        lower, upper = _latent_interval(value, eta, cut)
        return pt.log1mexp(lower - upper) - pt.softplus(-upper) - pt.softplus(lower)


class _ReferenceLogitRV(RandomVariable):
    name = "reference_logit"
    signature = "(k)->()"
    dtype = "int64"

    def rng_fn(self, rng: np.random.Generator, eta: Array, size: Any) -> Array:
        scores = rng.gumbel(size=(*(size or eta.shape[:-1]), eta.shape[-1] + 1))
        scores[..., 1:] += eta
        return scores.argmax(axis=-1)


class ReferenceLogit(pm.Discrete):
    """A class, given the log odds of each other class against class 0."""

    rv_op = _ReferenceLogitRV()

    def logp(value: Tensor, eta: Tensor) -> Tensor:
        peak = disconnected_grad(pt.maximum(eta.max(axis=-1), 0))
        total = pt.exp(-peak) + pt.exp(eta - peak[..., None]).sum(axis=-1)
        return (eta * _indicators(value, 1, eta.shape[-1])).sum(axis=-1) - peak - pt.log(total)


class _VectorPrior(pm.Continuous):
    @classmethod
    def dist(cls, mu: Tensor, sigma: Tensor, **shape: Any) -> Tensor:
        return super().dist([mu, sigma], **shape)


class _ContrastsRV(RandomVariable):
    name = "contrasts"
    signature = "(k),()->(k)"
    dtype = "float64"

    def rng_fn(self, rng: np.random.Generator, mu: Array, sigma: Array, size: Any) -> Array:
        batch = size or np.broadcast_shapes(mu.shape[:-1], sigma.shape)
        z = rng.standard_normal((*batch, mu.shape[-1] + 1))
        return mu + sigma[..., None] * (z[..., 1:] - z[..., :1]) / np.sqrt(2)


class Contrasts(_VectorPrior):
    """Differences of independent normals from the first, so it matters not which one is first.

    Each has the standard deviation `sigma`, and any two have a correlation of ½.
    """

    rv_op = _ContrastsRV()

    def support_point(rv: Tensor, size: Tensor, mu: Tensor, sigma: Tensor) -> Tensor:
        return mu + pt.zeros_like(sigma)[..., None]

    def logp(value: Tensor, mu: Tensor, sigma: Tensor) -> Tensor:
        z, count = (value - mu) / sigma[..., None], mu.shape[-1].astype("float64")
        squares = (z**2).sum(axis=-1) - z.sum(axis=-1) ** 2 / (count + 1)
        return -squares - count * (pt.log(sigma / np.sqrt(2)) + LOG_ROOT_TAU) - pt.log1p(count) / 2


class _SortedNormalRV(RandomVariable):
    name = "sorted_normal"
    signature = "(k),()->(k)"
    dtype = "float64"

    def rng_fn(self, rng: np.random.Generator, mu: Array, sigma: Array, size: Any) -> Array:
        z = rng.standard_normal((*(size or mu.shape[:-1]), mu.shape[-1]))
        return mu + sigma[..., None] * np.sort(z)


class SortedNormal(_VectorPrior):
    """Independent normals put in increasing order. `mu` repeats one value for each of them."""

    rv_op = _SortedNormalRV()

    def support_point(rv: Tensor, size: Tensor, mu: Tensor, sigma: Tensor) -> Tensor:
        count = mu.shape[-1]
        return mu + sigma * ((pt.arange(count) + 0.5) / count - 0.5)

    def logp(value: Tensor, mu: Tensor, sigma: Tensor) -> Tensor:
        orderings = pt.gammaln(mu.shape[-1] + 1.0)
        density = pm.logp(pm.Normal.dist(mu, sigma), value).sum(axis=-1) + orderings
        return pt.switch((value[..., 1:] >= value[..., :-1]).all(axis=-1), density, -np.inf)


_default_transform.register(SortedNormal, lambda op, rv: ordered)


class _EffectsRV(RandomVariable):
    name = "effects"
    signature = "(k,k),()->(k)"
    dtype = "float64"

    def rng_fn(self, rng: np.random.Generator, whitener: Array, log_det: Array, size: Any) -> Array:
        z = rng.standard_normal((*(size or whitener.shape[:-2]), whitener.shape[-1], 1))
        return (np.linalg.inv(whitener) @ z)[..., 0]


class Effects(pm.Continuous):
    """Rows that one `whitener`, of log determinant `log_det`, turns into standard normals."""

    rv_op = _EffectsRV()

    @classmethod
    def dist(cls, whitener: Tensor, log_det: Tensor, **shape: Any) -> Tensor:
        return super().dist([whitener, log_det], **shape)

    def support_point(rv: Tensor, size: Tensor, whitener: Tensor, log_det: Tensor) -> Tensor:
        return pt.zeros((*size, whitener.shape[-1]))

    def logp(value: Tensor, whitener: Tensor, log_det: Tensor) -> Tensor:
        z = value @ whitener.squeeze(tuple(range(whitener.ndim - 2))).T
        return log_det - (z**2 / 2 + LOG_ROOT_TAU).sum(axis=-1)
