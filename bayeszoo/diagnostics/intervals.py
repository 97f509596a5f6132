"""Credible intervals from draws."""

import numpy as np
from arviz_stats.base import array_stats

from bayeszoo._support import pareto
from bayeszoo._support.arrays import Array
from bayeszoo.errors import require_between

KINDS = {"eti": "equal-tailed", "hdi": "highest-density", "robust": "robust"}


def check_probability(prob: float) -> None:
    require_between("prob", prob, 0, 1)


def equal_tailed(draws: Array, prob: float) -> Array:
    """The lower and upper ends, over the first axis."""
    # Sorting along a contiguous axis is several times faster than np.quantile's partitions.
    ordered = np.array(np.moveaxis(draws, 0, -1), dtype=float, order="C")
    ordered.sort()
    positions = np.array([1 - prob, 1 + prob]) / 2 * (len(draws) - 1)
    below, above = ordered[..., positions.astype(int)], ordered[..., np.ceil(positions).astype(int)]
    return np.moveaxis(below + (above - below) * (positions % 1), -1, 0)


def quantiles(draws: Array, levels: Array) -> Array:
    """Of one quantity, whose draws may be infinite, or NaN where even their side is unknown."""
    ordered = np.sort(draws)
    if unknown := int(np.isnan(ordered).sum()):
        sides = np.full(unknown // 2, -np.inf), np.full(unknown - unknown // 2, np.inf)
        ordered = np.r_[sides[0], ordered[:-unknown], sides[1]]
    positions = levels * (len(draws) - 1)
    below, above = ordered[positions.astype(int)], ordered[np.ceil(positions).astype(int)]
    with np.errstate(invalid="ignore"):
        between = below + (above - below) * (positions % 1)
    return np.where(np.isinf(above), above, np.where(np.isinf(below), below, between))


@np.errstate(all="ignore")
def has_no_mean(draws: Array) -> Array:
    """For each column, whether its tail is so heavy that a few draws would decide its average.

    A normal's standard deviation is a quarter of its 95% interval. One that passes the whole
    interval is suspect, and the tail's Pareto shape then decides. Shares always have a mean.
    """
    least, greatest, spread = draws.min(axis=0), draws.max(axis=0), draws.std(axis=0)
    result = np.isinf(least) | np.isinf(greatest) | (np.isinf(spread) & np.isfinite(greatest))
    # Only a far draw can do that, and this test needs no sorting.
    suspect = np.flatnonzero(
        ~result & (greatest - least > 9 * spread) & ((least < 0) | (greatest > 1))
    )
    if len(suspect):
        suspect = suspect[spread[suspect] > np.ptp(equal_tailed(draws[:, suspect], 0.95), axis=0)]
    if len(suspect):
        distances = np.abs(draws[:, suspect] - np.median(draws[:, suspect], axis=0))
        shapes = pareto.smoothed(np.log(distances.T))[1]
        result[suspect] = np.isfinite(shapes) & (shapes > pareto.MAX_K)
    return result


def mean_and_ends(draws: Array, prob: float) -> Array:
    """The mean and the equal-tailed interval over the first axis, stacked on the last."""
    return np.stack([draws.mean(axis=0), *equal_tailed(draws, prob)], axis=-1)


def highest_density(draws: Array, prob: float) -> Array:
    """The ends of the shortest interval, over the first axis."""
    return np.moveaxis(array_stats.hdi(np.asarray(draws, float), prob, axis=0), -1, 0)


def jackknife_covariance(influences: Array) -> Array:
    """The infinitesimal-jackknife covariance of the posterior means.

        Σᵢ (ψᵢ − ψ̄)(ψᵢ − ψ̄)ᵀ,    where ψᵢ = Cov[θ, log p(yᵢ | θ)] under the posterior.

    ψᵢ is the derivative of the posterior mean in row i's weight, so this estimates how that mean
    varies between samples, even under a wrong likelihood. See Giordano (2020), The Bayesian
    infinitesimal jackknife, rgiordan.github.io/bayes/2020/08/09/bayes_ij.html.

    Args:
        influences: As (row, parameter), the posterior covariance of each parameter with each
            row's log likelihood.
    """
    centred = influences - influences.mean(axis=0)
    return centred.T @ centred


def with_covariance(draws: Array, covariance: Array, widen_only: bool = False) -> Array:
    """The (draw, parameter) array moved as little as gives it this covariance about its mean.

    If A whitens the draws, each row θ becomes θ̄ + (θ − θ̄) A (Aᵀ covariance A)^(1/2) A⁻¹.
    With `widen_only`, it is narrowed in no direction.
    """
    mean, spread = draws.mean(axis=0), draws.std(axis=0)
    axes, singular_values, rotation = np.linalg.svd((draws - mean) / spread, full_matrices=False)
    whitener = rotation.T / singular_values * np.sqrt(len(draws) - 1)
    variances, directions = np.linalg.eigh(
        whitener.T @ (covariance / np.outer(spread, spread)) @ whitener
    )
    stretch = directions * np.sqrt(variances.clip(1 if widen_only else 0)) @ directions.T
    return mean + (axes @ stretch * singular_values) @ rotation * spread
