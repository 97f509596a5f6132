"""One unit's log density given the others, which is a ratio of two normalising constants."""

from typing import NamedTuple, Self

import numpy as np
import scipy

from bayeszoo._support.arrays import Array
from bayeszoo._support.pareto import max_k, smoothed
from bayeszoo.posterior.base import Posterior

# Weights must keep the first share of the draws. If they keep the second, their k is only noise.
UNEVEN, EVEN = 0.1, 0.5
FINITE_VARIANCE = 0.5
# A bridge needs so many draws that could have come from either posterior.
LEAST_OVERLAP = 10
FAR = 1e30  # stands in for an infinite log


class Estimate(NamedTuple):
    """Its Monte Carlo error comes `by_draw` from the fit, and as a `variance` from any refit.

    Attributes:
        share: What a draw is worth under its weights, if it has any.
    """

    elpd: float
    pareto_k: float
    share: float
    is_reliable: bool
    by_draw: Array
    variance: float = 0.0

    @classmethod
    def weighted(cls, log_weights: Array, drawn: Array, posterior: Posterior) -> Self:
        """From weights whose mean is exp(−elpd), one for each of the draws at `drawn`."""
        (weights,), (shape,) = smoothed(log_weights[None], posterior.r_eff_of(len(drawn)))
        if shape < FINITE_VARIANCE:  # smoothing's small bias would add up over many units
            weights = np.exp(log_weights - log_weights.max())
        share, by_draw = effective_share(weights), np.zeros(posterior.count)
        by_draw[drawn] = 1 / len(drawn) - weights / weights.sum()
        is_reliable = share >= (UNEVEN if shape <= max_k(len(drawn)) else EVEN)
        elpd = -log_weights.max() - np.log(weights.mean())
        return cls(elpd, shape, share, is_reliable, by_draw)

    @classmethod
    def bridged(cls, seen: Array, unseen: Array, drawn: Array, refit: Posterior) -> Self:
        """From the unit's log likelihood ℓ at the fit's draws at `drawn`, and at those of a refit.

        The refit's own mean of exp(ℓ) is too low for an outlier, whose density comes from a tail
        that its draws never reach. The fit's draws lie there, so both are used (Meng and Wong
        1996, Statistica Sinica 6(4)): Σ_seen logistic(elpd − ℓ) = Σ_unseen logistic(ℓ − elpd).
        """
        seen, unseen = np.fmin(seen, FAR), np.fmax(unseen, -FAR)

        def logs(elpd: float) -> Array:
            return scipy.special.log_expit([elpd - seen, unseen - elpd])

        def imbalance(elpd: float) -> float:
            return float(np.subtract(*scipy.special.logsumexp(logs(elpd), axis=1)))

        low, high = min(seen.min(), unseen.min()) - 9, max(seen.max(), unseen.max()) + 9
        elpd = scipy.optimize.brentq(imbalance, low, high, maxiter=1000)
        of_fit, of_refit = errors = np.zeros((2, refit.count))
        errors[:, drawn] = scipy.special.softmax(logs(elpd), axis=1) - 1 / len(drawn)
        is_reliable = np.exp(logs(elpd)[0]).sum() >= LEAST_OVERLAP
        return cls(elpd, np.nan, np.nan, is_reliable, -of_fit, refit.error_of(of_refit) ** 2)


def effective_share(weights: Array) -> float:
    """What a weighted draw is worth, in unweighted ones."""
    return float(weights.mean() ** 2 / np.square(weights).mean())
