"""Distributions for which PyMC's own lose all precision in the tails, or don't exist."""

from functools import lru_cache, reduce
from itertools import accumulate
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import Interval, ordered
from pytensor.tensor.random.op import RandomVariable

from bayeszoo._support.arrays import Array
from bayeszoo._support.private_names import default_transform
from bayeszoo.graphs.graph import Tensor
from bayeszoo.graphs.ops import log_normal_cdf, log_normal_mass, log_partition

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
        return np.asarray(sum(latent > each for each in np.moveaxis(cut, -1, 0)))


class _OrderedProbitRV(_OrderedRV):
    name, noise = "ordered_probit", "standard_normal"


class _OrderedLogitRV(_OrderedRV):
    name, noise = "ordered_logit", "logistic"


def _latent_interval(classes: Tensor, eta: Tensor, cut: Tensor) -> tuple[Tensor, Tensor]:
    """Where the noise must fall for η plus noise to land in each row's class."""
    count = cut.shape[-1]

    def picked(first: int) -> Tensor:
        if all(cut.type.broadcastable[:-1]):
            return _indicators(classes, first, count) @ cut.squeeze(tuple(range(cut.ndim - 1)))
        return (_indicators(classes, first, count) * cut).sum(axis=-1)  # each row has its own

    lowest, highest = (pt.eq(classes, end).astype("float64") for end in (0, count))
    # An open end is FAR from η and not from zero, since η itself can be larger than that.
    lower = picked(1) - (1 - lowest) * eta - FAR * lowest
    upper = picked(0) - (1 - highest) * eta + FAR * highest
    return lower, upper


class OrderedProbit(pm.Discrete):
    """The number of cutpoints below η plus standard normal noise."""

    rv_op = _OrderedProbitRV()

    def logp(value: Tensor, eta: Tensor, cut: Tensor) -> Tensor:
        if cut.type.shape[-1] == 1:  # both classes are open-ended, and need one Φ each
            return log_normal_cdf((2.0 * value - 1) * (eta - cut[..., 0]))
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
        scores = [np.zeros(eta.shape[:-1]), *np.moveaxis(eta.clip(max=1e300), -1, 0)]
        top = reduce(np.maximum, scores)
        *edges, total = accumulate(np.exp(score - top) for score in scores)
        place = total * rng.random(size or eta.shape[:-1])
        return np.asarray(sum(place >= edge for edge in edges))


class ReferenceLogit(pm.Discrete):
    """A class, given the log odds of each other class against class 0."""

    rv_op = _ReferenceLogitRV()

    def logp(value: Tensor, eta: Tensor) -> Tensor:
        # Classes first, as batched products are stored. Mixed layouts cost ten times as much.
        by_class = pt.moveaxis(pt.atleast_Nd(eta, n=value.ndim + 1), -1, 0)
        classes = pt.shape_padright(pt.arange(eta.shape[-1]) + 1, by_class.ndim - 1)
        own = (by_class * pt.eq(classes, value).astype("float64")).sum(axis=0)
        return own - log_partition(eta)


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


default_transform.register(SortedNormal, lambda op, rv: ordered)


class _CorrelationRV(RandomVariable):
    name = "correlation"
    signature = "()->()"
    dtype = "float64"

    def rng_fn(self, rng: np.random.Generator, lower: Array, size: Any) -> Array:
        rho = 2 * rng.beta(2, 2, size or lower.shape) - 1
        return np.where(lower < 0, rho, np.abs(rho))


class Correlation(pm.Continuous):
    """The prior of `rho` in files of format 2: ∝ 1 − ρ², above a `lower` of −1 or 0."""

    rv_op = _CorrelationRV()

    @classmethod
    def dist(cls, lower: Tensor, **shape: Any) -> Tensor:
        return super().dist([lower], **shape)

    def support_point(rv: Tensor, size: Tensor, lower: Tensor) -> Tensor:
        return (lower + 1) / 2

    def logp(value: Tensor, lower: Tensor) -> Tensor:
        density = pt.log(1.5 * (1 - value**2) / (1 - lower))
        return pt.switch((value >= lower) & (value < 1), density, -np.inf)


def _from_lower_to_one(rng: Tensor, size: Tensor, lower: Tensor) -> tuple[Tensor, float]:
    return lower, 1.0


default_transform.register(Correlation, lambda op, rv: Interval(bounds_fn=_from_lower_to_one))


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


def _unmixed(mixing: Array, values: Array) -> Array:
    return _inverse(np.asarray(mixing, float).tobytes(), mixing.shape) @ values


@lru_cache(2)
def _inverse(entries: bytes, shape: tuple[int, ...]) -> Array:
    """Prior draws are made one at a time, all with the same matrix."""
    return np.linalg.inv(np.frombuffer(entries).reshape(shape))


class _MixedRV(RandomVariable):
    name = "mixed"
    signature = "(k),(k),(k,k)->(k)"
    dtype = "float64"
    noise: str

    def rng_fn(
        self, rng: np.random.Generator, mu: Array, scale: Array, mixing: Array, size: Any
    ) -> Array:
        batch = size or np.broadcast_shapes(mu.shape[:-1], scale.shape[:-1])
        independent = mu + scale * getattr(rng, self.noise)(size=(*batch, mu.shape[-1]))
        return _unmixed(mixing, independent[..., None])[..., 0]


class _MixedNormalRV(_MixedRV):
    name, noise = "mixed_normal", "standard_normal"


class _MixedLaplaceRV(_MixedRV):
    name, noise = "mixed_laplace", "laplace"


class _MixedContrastsRV(RandomVariable):
    name = "mixed_contrasts"
    signature = "(k,c),(k),(k,k)->(k,c)"
    dtype = "float64"

    def rng_fn(
        self, rng: np.random.Generator, mu: Array, sigma: Array, mixing: Array, size: Any
    ) -> Array:
        rows = (*size, mu.shape[-2]) if size else None
        return _unmixed(mixing, Contrasts.rv_op.rng_fn(rng, mu, sigma, rows))


class _Mixed(pm.Continuous):
    """Slopes x for which `mixing @ x` has independent elements. Its determinant must be 1."""

    @classmethod
    def dist(cls, mu: Tensor, scale: Tensor, mixing: Tensor, **shape: Any) -> Tensor:
        return super().dist([mu, scale, mixing], **shape)


def _at_mu(rv: Tensor, size: Tensor, mu: Tensor, scale: Tensor, mixing: Tensor) -> Tensor:
    return mu


class MixedNormal(_Mixed):
    rv_op = _MixedNormalRV()
    support_point = _at_mu

    def logp(value: Tensor, mu: Tensor, sigma: Tensor, mixing: Tensor) -> Tensor:
        z = (value @ mixing.mT - mu) / sigma
        return -(pt.sqr(z) / 2 + pt.log(sigma) + LOG_ROOT_TAU).sum(axis=-1)


class MixedLaplace(_Mixed):
    rv_op = _MixedLaplaceRV()
    support_point = _at_mu

    def logp(value: Tensor, mu: Tensor, b: Tensor, mixing: Tensor) -> Tensor:
        return pm.Laplace.logp(value @ mixing.mT, mu, b).sum(axis=-1)


class MixedContrasts(_Mixed):
    rv_op = _MixedContrastsRV()
    support_point = _at_mu

    def logp(value: Tensor, mu: Tensor, sigma: Tensor, mixing: Tensor) -> Tensor:
        return Contrasts.logp(mixing @ value, mu, sigma).sum(axis=-1)


MIXED = {pm.Normal: MixedNormal, pm.Laplace: MixedLaplace, Contrasts: MixedContrasts}
