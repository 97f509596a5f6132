"""True distributions that SciPy lacks, with the methods of its own: `mean`, `cdf` and `ppf`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special, stats


@dataclass(frozen=True)
class WithZeros:
    """Zero with the given chance, and otherwise a draw from `rest`, or from its positive part."""

    chance: np.ndarray
    rest: Any
    hurdle: bool = False

    @property
    def _removed(self):
        return self.rest.cdf(0) if self.hurdle else 0.0

    def mean(self):
        return (1 - self.chance) * self.rest.mean() / (1 - self._removed)

    def cdf(self, y):
        kept = (self.rest.cdf(y) - self._removed) / (1 - self._removed)
        return np.where(y < 0, 0, self.chance + (1 - self.chance) * kept)

    def ppf(self, p):
        kept = np.maximum(p - self.chance, 0) / (1 - self.chance)
        return np.where(p < self.chance, 0, self.rest.ppf(1 - (1 - kept) * (1 - self._removed)))


@dataclass(frozen=True)
class Classes:
    """The classes 0, 1, 2, ..., whose chances lie along the last axis."""

    chances: np.ndarray

    @classmethod
    def softmax(cls, *scores):
        """The first class has a score of zero."""
        return cls(special.softmax(np.stack(np.broadcast_arrays(0, *scores), axis=-1), axis=-1))

    @classmethod
    def ordered(cls, eta, cuts):
        below = special.expit(np.subtract(cuts, eta[..., None]))
        return cls(np.diff(below, prepend=0, append=1))

    def mean(self):
        return self.chances

    def ppf(self, p):
        return (self.chances.cumsum(axis=-1) < p[..., None]).sum(axis=-1)


@dataclass(frozen=True)
class EitherOf:
    """A continuous draw: from `second` with the given chance, and otherwise from `first`."""

    chance: np.ndarray
    first: Any
    second: Any

    def mean(self):
        return (1 - self.chance) * self.first.mean() + self.chance * self.second.mean()

    def cdf(self, y):
        return (1 - self.chance) * self.first.cdf(y) + self.chance * self.second.cdf(y)

    def ppf(self, p):
        low, high = np.sort([self.first.ppf(p), self.second.ppf(p)], axis=0)
        for _ in range(40):
            middle = (low + high) / 2
            low, high = np.where(self.cdf(middle) < p, [middle, high], [low, middle])
        return low


def negative_binomial(mean, dispersion):
    return stats.nbinom(dispersion, dispersion / (dispersion + mean))


def beta_shapes(eta, precision):
    return precision * special.expit(eta), precision * special.expit(-eta)
