"""How often a study succeeds, against its size."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from bayeszoo._support.arrays import Array
from bayeszoo._support.text import percent
from bayeszoo.figures.canvas import BLUE, GREY, ORANGE, Figure, legend, panels

MAX_TICKS = 7


class Rate(NamedTuple):
    """At each size, the share of studies that succeeded and the number that failed."""

    name: str
    shares: Sequence[float]
    failed: Sequence[int]
    mark: float  # the share that it is read against


def exact_interval(share: Any, count: int, prob: float = 0.95) -> tuple[Array, Array]:
    """Clopper and Pearson's, for a chance that came up in this share of so many trials."""
    hits, tail = np.round(np.asarray(share) * count), (1 - prob) / 2
    lower = np.where(hits > 0, special.betaincinv(hits, count - hits + 1, tail), 0)
    return lower, np.where(hits < count, special.betaincinv(hits + 1, count - hits, 1 - tail), 1)


def rates_by_size(rows: Array, rates: Sequence[Rate], simulations: int) -> Figure:
    """A panel for each rate. The first is on the whole scale, and others on as much as they use."""
    figure, axes = panels(len(rates), height=3.2)
    handles: dict[str, Any] = {}
    for axis, rate in zip(axes, rates, strict=True):
        handles |= _draw(axis, rows, rate, simulations)
        _label_sizes(axis, rows)
    axes[0].set_ylim(0, 1)
    legend(figure, handles)
    return figure


def _draw(axis: Any, rows: Array, rate: Rate, simulations: int) -> dict[str, Any]:
    from matplotlib.ticker import PercentFormatter

    shares, failed = np.asarray(rate.shares), np.asarray(rate.failed)
    lower, upper = exact_interval(shares, simulations)
    axis.axhline(rate.mark, color=GREY, linestyle="--", linewidth=1)
    (line,) = axis.plot(rows, shares, "o-", color=BLUE, markersize=4, clip_on=False)
    bars = axis.vlines(rows, lower, upper, color=BLUE, alpha=0.35, linewidth=5)
    handles = {"succeeded": line, "95% Monte Carlo error": bars}
    if failed.any():
        where, heights = rows[failed > 0], failed[failed > 0] / simulations
        (handles["failed, with the count"],) = axis.plot(
            where, heights, "x", color=ORANGE, markeredgewidth=1.5, clip_on=False
        )
        style = {"color": ORANGE, "fontsize": 8, "textcoords": "offset points", "xytext": (5, 3)}
        for size, height, count in zip(where, heights, failed[failed > 0], strict=True):
            axis.annotate(f"{count:,}", (size, height), **style)
    top = max(upper.max(), 2 * rate.mark, failed.max() / simulations)
    axis.set(ylabel=f"{rate.name} (dashed: {percent(rate.mark)})", ylim=(0, min(1.1 * top, 1)))
    axis.yaxis.set_major_formatter(PercentFormatter(1))
    return handles


def _label_sizes(axis: Any, rows: Array) -> None:
    """Ticks are at the simulated sizes, as far as there is room for them."""
    is_wide = rows[-1] > 5 * rows[0]
    axis.set(xscale="log" if is_wide else "linear", xlabel="rows in a study")
    axis.margins(x=0.1)
    places = np.log(rows) if is_wide else rows
    kept = [0]
    for position, place in enumerate(places):
        if place - places[kept[-1]] > np.ptp(places) / MAX_TICKS:
            kept.append(position)
    axis.set_xticks(rows[kept], [f"{size:,}" for size in rows[kept]])
    axis.set_xticks([], minor=True)
