"""Finding the peak of θ's marginal density, which is as cheap at a batch of points as at one."""

from collections.abc import Callable

import numpy as np

from bayeszoo._support.arrays import Array

type LogDensity = Callable[[Array], Array]

REACH = 1.5  # the most that one climb moves a hyperparameter
FLATTEST = 0.25  # a curvature
LENGTHS = 2.0 ** (2 - np.arange(16) * 2 / 3)  # that are tried, as multiples of Newton's step
MAX_CROSSED = 12  # with more hyperparameters, a climb leaves out how they depend on each other


def climbed(log_density: LogDensity, theta: Array) -> tuple[Array, float]:
    """The best point along Newton's step, and how much higher it is."""
    steps = np.full(len(theta), 0.03)
    here, slopes, curvature = _quadratic(log_density, theta, steps, len(theta) <= MAX_CROSSED)
    sizes, axes = np.linalg.eigh(curvature)
    step = axes @ (slopes @ axes / np.abs(sizes).clip(FLATTEST))
    step /= max(np.abs(step).max() / REACH, 1)
    points = theta + (LENGTHS[:, None] * step).clip(-REACH, REACH)
    heights = log_density(points)
    gain = heights.max() - here
    return (points[heights.argmax()], gain) if gain > 0 else (theta, 0.0)


def covariance_at(log_density: LogDensity, theta: Array) -> Array:
    """From the curvature, over steps that match the spread."""
    bends = _quadratic(log_density, theta, np.full(len(theta), 0.05), False)[2].diagonal()
    steps = (bends.clip(1e-9) ** -0.5).clip(1e-4, 1) / 2
    sizes, axes = np.linalg.eigh(_quadratic(log_density, theta, steps, True)[2])
    return axes / sizes.clip(FLATTEST) @ axes.T


def _quadratic(
    log_density: LogDensity, theta: Array, steps: Array, crossed: bool
) -> tuple[float, Array, Array]:
    """The height, the gradient and minus the Hessian, by central differences."""
    size, axes = len(theta), np.diag(steps)
    i, j = np.tril_indices(size if crossed else 0, -1)
    shifts = np.r_[axes, axes[i] + axes[j]]
    heights = log_density(theta + np.r_[[0 * theta], shifts, -shifts])
    above, below = np.split(heights[1:] - heights[0], 2)
    slopes, bends = (
        np.nan_to_num(x, posinf=0, neginf=0) for x in ((above - below) / 2, -above - below)
    )
    curvature = np.diag(bends[:size])
    curvature[i, j] = curvature[j, i] = (bends[size:] - bends[i] - bends[j]) / 2
    return heights[0], slopes[:size] / steps, curvature / np.outer(steps, steps)
