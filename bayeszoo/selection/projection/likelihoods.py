"""The likelihoods that a fit can be projected under.

For each, the divergence KL(p ‖ q) of a submodel q from the full model p depends on q's linear
predictor as −log q(μ) does, with p's mean μ in the place of the response. So a projection is a
regression on the full model's predictions. Arrays are (row, draw), and a dispersion is (draw,).
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from scipy import special

from bayeszoo._support.arrays import Array
from bayeszoo.data.rows import Rows
from bayeszoo.errors import InputError
from bayeszoo.models.families.binomial import Binomial
from bayeszoo.models.families.gamma import Gamma
from bayeszoo.models.families.linear import Linear
from bayeszoo.models.families.log_normal import LogNormal
from bayeszoo.models.families.logistic import Logistic
from bayeszoo.models.families.negative_binomial import NegativeBinomial
from bayeszoo.models.families.poisson import Poisson
from bayeszoo.models.families.probit import Probit
from bayeszoo.models.regression.family import Family

# Past this, a negative binomial is a Poisson, and its log density only loses digits.
MAX_SHAPE = 1e9
INSTEAD = "Compare a few formulas with bz.compare_models or bz.cross_validate."


class Loss(NamedTuple):
    """A convex function of η, with its first two derivatives."""

    value: Array
    slope: Array
    curvature: Array

    def times(self, factor: Array) -> "Loss":
        return Loss(*(factor * part for part in self))


class Likelihood(ABC):
    # The family's name for its parameter beside η, if it has one.
    dispersion: ClassVar[str | None] = None

    def mean(self, eta: Array) -> Array:
        return np.exp(eta)

    @abstractmethod
    def loss(self, rows: Rows, eta: Array, mean: Array, dispersion: Array) -> Loss:
        """KL(p ‖ q) on each row, up to a constant, where p has this `mean` and q this η."""

    @abstractmethod
    def log_density(self, rows: Rows, eta: Array, dispersion: Array) -> Array:
        """Of the rows' responses."""

    def widened(self, rows: Rows, eta: Array, mean: Array, dispersion: Array) -> Array:
        """The dispersion with which q also covers what its η misses of p's `mean`."""
        return dispersion


class _Normal(Likelihood):
    dispersion = "sigma"

    def mean(self, eta: Array) -> Array:
        return eta

    def loss(self, rows: Rows, eta: Array, mean: Array, dispersion: Array) -> Loss:
        precision, miss = 1 / _variance(rows, dispersion), eta - mean
        slope = precision * miss
        return Loss(slope * miss / 2, slope, np.broadcast_to(precision, eta.shape))

    def log_density(self, rows: Rows, eta: Array, dispersion: Array) -> Array:
        variance = _variance(rows, dispersion)
        return -((rows.response[:, None] - eta) ** 2 / variance + np.log(2 * np.pi * variance)) / 2

    def widened(self, rows: Rows, eta: Array, mean: Array, dispersion: Array) -> Array:
        # Exact, but for rows with unequal `se`, where it is one step of Fisher scoring.
        information = _variance(rows, dispersion) ** -2
        return np.sqrt(dispersion**2 + _average(rows, (eta - mean) ** 2, information))


class _LogNormal(_Normal):
    def log_density(self, rows: Rows, eta: Array, dispersion: Array) -> Array:
        logs = np.log(rows.response)
        return super().log_density(rows.having(response=logs), eta, dispersion) - logs[:, None]


@dataclass(frozen=True)
class _Binomial(Likelihood):
    """`losses` gives −log p and −log(1 − p)."""

    losses: Callable[[Array], tuple[Loss, Loss]]

    def mean(self, eta: Array) -> Array:
        return np.exp(-self.losses(eta)[0].value)

    def loss(self, rows: Rows, eta: Array, mean: Array, dispersion: Array) -> Loss:
        successes, failures = _trials(rows) * mean, _trials(rows) * (1 - mean)
        pairs = zip(*self.losses(eta), strict=True)
        return Loss(*(successes * yes + failures * no for yes, no in pairs))

    def log_density(self, rows: Rows, eta: Array, dispersion: Array) -> Array:
        (yes, no), successes = self.losses(eta), rows.response[:, None].astype(float)
        failures = _trials(rows) - successes
        log_ways = -np.log1p(_trials(rows)) - special.betaln(successes + 1, failures + 1)
        return log_ways - successes * yes.value - failures * no.value


class _Poisson(Likelihood):
    def loss(self, rows: Rows, eta: Array, mean: Array, dispersion: Array) -> Loss:
        own = np.exp(eta)
        return Loss(own - mean * eta, own - mean, own)

    def log_density(self, rows: Rows, eta: Array, dispersion: Array) -> Array:
        counts = rows.response[:, None]
        return counts * eta - np.exp(eta) - special.gammaln(counts + 1.0)


class _Gamma(Likelihood):
    dispersion = "shape"

    def loss(self, rows: Rows, eta: Array, mean: Array, dispersion: Array) -> Loss:
        ratio = mean * np.exp(-eta)
        return Loss(ratio + eta, 1 - ratio, ratio).times(dispersion)

    def log_density(self, rows: Rows, eta: Array, dispersion: Array) -> Array:
        logs = np.log(rows.response)[:, None]
        scaled = logs - eta + np.log(dispersion)
        return dispersion * scaled - np.exp(scaled) - logs - special.gammaln(dispersion)

    def widened(self, rows: Rows, eta: Array, mean: Array, dispersion: Array) -> Array:
        return _projected_shape(rows, eta, mean, dispersion, np.ones((1, 1)))


class _NegativeBinomial(Likelihood):
    dispersion = "dispersion"

    def loss(self, rows: Rows, eta: Array, mean: Array, dispersion: Array) -> Loss:
        yes, no = _logit(eta - np.log(dispersion))
        return Loss(*(mean * a + dispersion * b for a, b in zip(yes, no, strict=True)))

    def log_density(self, rows: Rows, eta: Array, dispersion: Array) -> Array:
        counts, shape = rows.response[:, None], dispersion.clip(max=MAX_SHAPE)
        log_ways = -np.log(counts + shape) - special.betaln(counts + 1.0, shape)
        return log_ways - self.loss(rows, eta, counts, shape).value

    def widened(self, rows: Rows, eta: Array, mean: Array, dispersion: Array) -> Array:
        # The counts' own projection has no closed form, so their gamma rates are projected. Each
        # row counts by what it says of the shape.
        return _projected_shape(rows, eta, mean, dispersion, (mean / (mean + dispersion)) ** 2)


def _variance(rows: Rows, sigma: Array) -> Array:
    return sigma**2 + (rows.arrays["se"][:, None] ** 2 if "se" in rows.arrays else np.zeros((1, 1)))


def _trials(rows: Rows) -> Array:
    return rows.arrays["trials"][:, None] if "trials" in rows.arrays else np.ones((1, 1))


def _average(rows: Rows, values: Array, weights: Array) -> Array:
    weights = weights * rows.multiplicity[:, None]
    return (weights * values).sum(axis=0) / weights.sum(axis=0)


def _projected_shape(rows: Rows, eta: Array, mean: Array, shape: Array, weights: Array) -> Array:
    """The a with log a − ψ(a) = log shape − ψ(shape) + mean(r − 1 − log r), for r = μ / exp η."""
    shape, log_ratio = shape.clip(max=MAX_SHAPE), np.log(mean.clip(1e-300)) - eta
    miss = _average(rows, np.expm1(log_ratio) - log_ratio, weights)
    goal = np.log(shape) - special.digamma(shape) + miss
    for _ in range(30):  # a (log a − ψ(a)) only moves between ½ and 1, so this contracts
        shape = shape * (np.log(shape) - special.digamma(shape)) / goal
    return shape


def _logit(eta: Array) -> tuple[Loss, Loss]:
    rest = np.log1p(np.exp(-np.abs(eta)))
    yes, no = rest - eta.clip(max=0), rest + eta.clip(min=0)
    chance, other = np.exp(-yes), np.exp(-no)
    curvature = chance * other
    return Loss(yes, -other, curvature), Loss(no, chance, curvature)


def _probit(eta: Array) -> tuple[Loss, Loss]:
    def side(sign: int) -> Loss:
        value = -special.log_ndtr(sign * eta)
        hazard = np.exp(value - eta**2 / 2) / np.sqrt(2 * np.pi)
        return Loss(value, -sign * hazard, (hazard * (hazard + sign * eta)).clip(0, 1))

    return side(1), side(-1)


def _cloglog(eta: Array) -> tuple[Loss, Loss]:
    rate = np.exp(eta.clip(-700, 300))
    chance = -np.expm1(-rate)
    pull = rate * np.exp(-rate) / chance
    return Loss(-np.log(chance), -pull, (pull * (pull + rate - 1)).clip(0)), Loss(rate, rate, rate)


# By the method that states the likelihood, since a subclass may have replaced it, and by the link.
_LIKELIHOODS: dict[tuple[object, str], Likelihood] = {
    (Linear.likelihood, "identity"): _Normal(),
    (LogNormal.likelihood, "log"): _LogNormal(),
    (Logistic.likelihood, "logit"): _Binomial(_logit),
    (Probit.likelihood, "probit"): _Binomial(_probit),
    (Binomial.likelihood, "logit"): _Binomial(_logit),
    (Binomial.likelihood, "probit"): _Binomial(_probit),
    (Binomial.likelihood, "cloglog"): _Binomial(_cloglog),
    (Poisson.likelihood, "log"): _Poisson(),
    (NegativeBinomial.likelihood, "log"): _NegativeBinomial(),
    (Gamma.likelihood, "log"): _Gamma(),
}


def likelihood_of(family: Family) -> Likelihood:
    if found := _LIKELIHOODS.get((type(family).likelihood, family.link_function.name)):
        return found
    raise InputError(
        f"select has no projection for the likelihood of {family.title}. It takes Linear, "
        f"LogNormal, Gamma, Logistic, Probit, Binomial, Poisson and NegativeBinomial. {INSTEAD}"
    )
