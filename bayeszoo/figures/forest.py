"""The forest plot."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayeszoo._support.arrays import Array
from bayeszoo._support.text import interval, rounded, width_at
from bayeszoo.figures.canvas import BLUE, GREY, INK, Figure, name_ticks, panels, plain

QUIET = "#57606a"
ROW_INCHES = 0.26
# In rows: what a term's own axis takes, and how far below its last row it lies.
AXIS_ROWS, AXIS_DROP = 0.6, 0.5
# Intervals are cut off here, or one with no bound would leave the others no length.
FURTHEST_RATIO = 1e4


class Line(NamedTuple):
    """`text` is printed beside it. Neighbours with the same `units` share an axis."""

    name: str
    centre: float
    lower: float
    upper: float
    text: str
    units: str = ""


def forest(summary: pd.DataFrame) -> Figure:
    """From a table of `mean`, `lower` and `upper`, whose labels start with their term."""
    terms = summary.index.str.replace(r"\[.*?\]| \| .*", "", regex=True)
    lines = []
    for (name, row), term in zip(summary.iterrows(), terms, strict=True):
        centre, band = row["mean"], (row["lower"], row["upper"], row["mean"])
        text = f"{rounded(centre, width_at(centre, *band))} ({interval(*band)})"
        lines.append(Line(str(name), centre, row["lower"], row["upper"], text, term))
    return forest_by_term(lines)


def forest_by_term(lines: Sequence[Line]) -> Figure:
    """Every interval against one zero line.

    Coefficients come in different units, so on a common axis most intervals would be invisible.
    Each term has an axis of its own instead, which the levels of a factor share.
    """
    values, positions = _values(lines), np.arange(len(lines), dtype=float)
    units = np.array([line.units for line in lines])
    terms = np.r_[0, np.cumsum(units[1:] != units[:-1])]
    finite = np.nan_to_num(values, posinf=0, neginf=0)
    if not terms.any():
        figure, axis = _drawn(lines, values, positions, null=0, below=0.3)
        margin = 0.04 * (np.ptp(np.append(finite, 0)) or 1)
        axis.set_xlim(min(finite.min(), 0) - margin, max(finite.max(), 0) + margin)
        axis.locator_params(axis="x", nbins=4)
        return figure
    reach = pd.Series(np.abs(finite).max(axis=1)).groupby(units).transform("max").replace(0, 1)
    scaled = finite / reach.to_numpy()[:, None]
    positions += AXIS_ROWS * terms
    figure, axis = _drawn(lines, values / reach.to_numpy()[:, None], positions, null=0, below=0)
    left, right = min(scaled.min(), 0) - 0.1, max(scaled.max(), 0) + 0.1
    lasts = np.flatnonzero(np.diff(terms, append=-1))
    marks = []
    for term, last in enumerate(lasts):
        own, y, tick = scaled[terms == term], positions[last] + AXIS_DROP, _round_below(reach[last])
        side = 1 if own.max() >= -own.min() else -1
        marks.append((x := side * tick / reach[last], y))
        text = f"{side * tick:,g}".replace("-", "−")
        axis.text(x, y + 0.12, text, ha="center", va="top", fontsize=7.5, color=QUIET)
    xs, ys = np.transpose(marks)
    axis.hlines(ys, left, right, GREY, linewidth=0.6)
    axis.vlines(xs, ys, ys + 0.1, GREY, linewidth=0.6)
    axis.text(0, ys[-1] + 0.12, "0", ha="center", va="top", fontsize=7.5, color=QUIET)
    axis.lines[0].set_ydata([0.5 / (ys[-1] + 1), 1])
    axis.set(xlim=(left, right), ylim=(ys[-1] + 0.5, -0.5), xticks=[])
    axis.spines["bottom"].set_visible(False)
    return figure


def ratio_forest(lines: Sequence[Line], label: str) -> Figure:
    """On one log axis, with the null at 1."""
    values = _values(lines)
    figure, axis = _drawn(lines, values, np.arange(len(lines), dtype=float), null=1, below=0.5)
    shown = np.r_[
        1, values[:, 0].clip(1e-100, 1e100), values.clip(1 / FURTHEST_RATIO, FURTHEST_RATIO).ravel()
    ]
    low, high = np.nanmin(shown), np.nanmax(shown)
    margin = max(high**0.05 / low**0.05, 1 + 1e-9)
    axis.set(xscale="log", xlim=(low / margin, high * margin), xlabel=plain(label, 60))
    ticks = _ratio_ticks(low / margin, high * margin)
    axis.minorticks_off()
    name_ticks(axis.xaxis, ticks, [f"{tick:,.10g}" for tick in ticks])
    return figure


def _values(lines: Sequence[Line]) -> Array:
    return np.array([(line.centre, line.lower, line.upper) for line in lines], float)


def _drawn(
    lines: Sequence[Line], values: Array, positions: Array, null: float, below: float
) -> tuple[Figure, Any]:
    """`below` is the inches that an axis at the foot takes."""
    figure, (axis,) = panels(height=0.3 + below + ROW_INCHES * (positions[-1] + 1))
    centre, lower, upper = values.T
    colours = np.where((lower > null) | (upper < null), BLUE, GREY).tolist()
    axis.axvline(null, color=INK, linewidth=0.8)
    axis.hlines(positions, lower, upper, colours, linewidth=2)
    ends = np.r_[positions, positions]
    axis.vlines(np.r_[lower, upper], ends - 0.2, ends + 0.2, colours * 2, linewidth=1.2)
    axis.scatter(centre, positions, s=16, c=colours, zorder=3)
    axis.set_ylim(positions[-1] + 0.6, -0.6)
    name_ticks(axis.yaxis, positions, [plain(line.name, 44) for line in lines], fontsize=9)
    print_ends(axis, positions, [line.text for line in lines])
    axis.tick_params(axis="y", length=0)
    axis.spines[["left", "top", "right"]].set_visible(False)
    return figure, axis


def _round_below(size: float) -> float:
    power = 10.0 ** math.floor(math.log10(size))
    return max((step * power for step in (1, 2, 5) if step * power <= size), default=power)


def _ratio_ticks(low: float, high: float) -> list[float]:
    """A few round numbers, with 1 among them."""
    if high / low < 3.5:
        step = _round_below((high - low) / 2.2)
        candidates = [round(1 + k * step, 12) for k in range(-6, 7)]
    else:
        decades = math.log10(high / low)
        steps, stride = (1, 2, 5) if decades < 2 else (1,), math.ceil(decades / 4)
        candidates = [step * 10.0 ** (k * stride) for k in range(-4, 5) for step in steps]
    return [tick for tick in candidates if low <= tick <= high]


def studies(each: pd.DataFrame, overall: pd.DataFrame, label: str) -> Figure:
    """A meta-analysis on one axis, from tables of `mean`, `lower` and `upper`."""
    table = pd.concat([each, overall])
    figure, (axis,) = panels(height=1.0 + 0.24 * len(table))
    positions = np.r_[np.arange(len(each)), len(each) + 0.5 + np.arange(len(overall))]
    colours = [INK] * len(each) + [BLUE] * len(overall)
    precision = (each["upper"] - each["lower"]) ** -2.0
    if table["lower"].min() < 0 < table["upper"].max():
        axis.axvline(0, color=GREY, linewidth=0.8)
    axis.axvline(overall["mean"].iloc[0], color=BLUE, linewidth=0.8, linestyle=":")
    widths = [1.0] * len(each) + [2.5] * len(overall)
    axis.hlines(positions, table["lower"], table["upper"], colours, linewidth=widths)
    sizes = 6 + 50 * precision / precision.max()
    axis.scatter(each["mean"], positions[: len(each)], s=sizes, c=INK, marker="s")
    axis.scatter(overall["mean"], positions[len(each) :], s=40, c=BLUE, marker="D")
    axis.set(xlabel=plain(label), ylim=(positions[-1] + 0.7, -0.7))
    name_ticks(axis.yaxis, positions, [plain(name, 30) for name in table.index])
    print_ends(axis, positions, [interval(row.lower, row.upper) for row in table.itertuples()])
    return figure


def differences(values: pd.Series, errors: pd.Series, label: str) -> Figure:
    # Formulas may differ in any one term, so long names are wrapped and not cut.
    names = [plain(name, 400, wrap=40) for name in values.index]
    lines = max(name.count("\n") for name in names)
    figure, (axis,) = panels(height=0.9 + (0.38 + 0.16 * lines) * len(values))
    axis.axvline(0, color=GREY, linewidth=0.8)
    axis.errorbar(values, range(len(values)), xerr=2 * errors, fmt="o", color=BLUE, capsize=3)
    axis.set_yticks(range(len(values)), names)
    axis.set(xlabel=label, ylim=(len(values) - 0.5, -0.5))
    return figure


def print_ends(axis: Any, positions: Array, ends: list[str]) -> None:
    beside = axis.get_yaxis_transform()
    for position, text in zip(positions, ends, strict=True):
        axis.text(1.015, position, text, transform=beside, va="center_baseline", fontsize=9)
