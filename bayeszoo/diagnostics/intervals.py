"""Credible intervals from draws."""

import numpy as np

from bayeszoo.arrays import Array
from bayeszoo.errors import require_between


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
