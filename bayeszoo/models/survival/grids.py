"""The times at which a survival curve is taken, and where it crosses a half between them."""

from typing import Any

import numpy as np

from bayeszoo._support.arrays import Array
from bayeszoo.data.times import Times

GRID_POINTS = 20
LONG_STEP = 1.5  # as a ratio of times


def curve_grid(response: Times) -> Array:
    """Times between which a curve is all but straight, as log(−log S) against log t.

    They are dense where the rows' own times are, and have no long gap in the logarithm. Only a
    model whose curve has a form of its own goes on past the follow-up.
    """
    seen = np.array([time for time in response.grid if time > response.origin])
    start, end = np.quantile(seen, 0.05), seen[-1]
    parts: list[Any] = [
        np.quantile(seen, np.linspace(0, 1, GRID_POINTS), method="nearest"),
        np.exp(response.knots),
        np.geomspace(start, end, GRID_POINTS // 2, endpoint=False),
        response.origin + (seen[0] - response.origin) / np.array([4, 32]),
        [] if response.on_hazard else end * np.array([1.25, 1.6, 2.2, 3, 5, 10, 30, 300]),
    ]
    return np.unique(np.concatenate(parts))


def with_long_steps_halved(grid: Array) -> Array:
    """Over a long step, the causes' hazards may not keep their proportions."""
    starts, ends = grid[:-1], grid[1:]
    return np.union1d(grid, np.sqrt(starts * ends)[ends > LONG_STEP * starts])


@np.errstate(all="ignore")
def crossings(times: Array, curves: Array) -> Array:
    """Where each of the (curve, time) rows crosses a half."""
    cloglog = np.log(-np.log(curves.clip(1e-300, 1 - 1e-16)))
    after = (curves > 0.5).sum(axis=1).clip(1, len(times) - 1)
    low, high = (cloglog[np.arange(len(curves)), at] for at in (after - 1, after))
    share = (np.log(np.log(2)) - low) / np.maximum(high - low, 1e-300)
    return times[after - 1] * (times[after] / times[after - 1]) ** share
