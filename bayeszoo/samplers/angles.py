"""PyMC lets an angle range over all the reals, where its density repeats and has no integral.

With σ the logistic function, the window

    w(x) = σ((x + π) / s) − σ((x − π) / s)

sums to one over x + 2πk, because the sum telescopes. So the density times w has one mode for each
on the circle, the same integral, and the same distribution once its draws are wrapped.
"""

from collections.abc import Callable

import numpy as np
import pytensor.tensor as pt

from bayeszoo._support.arrays import Array
from bayeszoo.graphs.graph import Tensor

SOFTNESS = 0.1  # s
GRID = 2 * np.pi * np.fft.fftfreq(16)  # from zero, so that a level density moves nothing


def log_window(offset: Tensor) -> Tensor:
    """Summed over the angles. But for a factor 1 − exp(−2π / s), w is a product of logistics."""
    ends = pt.softplus((offset - np.pi) / SOFTNESS) + pt.softplus((-offset - np.pi) / SOFTNESS)
    return -ends.sum()


def highest(log_density: Callable[[Array], Array], start: Array, is_angle: Array) -> Array:
    """The start, with each angle in turn moved to about where the density is highest."""
    point = start
    for position in np.flatnonzero(is_angle):
        tried = np.tile(point, (len(GRID), 1))
        tried[:, position] += GRID
        point = tried[log_density(tried).argmax()]
    return point
