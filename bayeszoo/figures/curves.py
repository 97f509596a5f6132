"""Effect curves with their bands."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from bayeszoo.data.columns import level_name
from bayeszoo.figures.canvas import PALETTE, legend, panels, plain


def effect_curves(
    tables: Mapping[str, pd.DataFrame], series: Mapping[str, list[int]], outcome: str, points: int
) -> Figure:
    """A panel for each predictor.

    Args:
        tables: By predictor, its values in the first column, and estimates in the others.
        series: By name, the positions of a curve's estimate, lower and upper columns.
        points: The length of a grid over a number. Any other table is one of levels.
    """
    figure, axes = panels(len(tables), columns=2, height=2.4 if len(tables) > 2 else 2.9)
    colours = dict(zip(series, cycle(PALETTE)))
    for axis, (name, table) in zip(axes, tables.items(), strict=True):
        x = table.iloc[:, 0]
        continuous = len(table) == points and x.dtype.kind in "fM"
        for order, (label, columns) in enumerate(series.items()):
            estimate, lower, upper = (table.iloc[:, column] for column in columns)
            if continuous:
                axis.fill_between(x, lower, upper, color=colours[label], alpha=0.22, linewidth=0)
                axis.plot(x, estimate, color=colours[label])
            else:
                at = np.arange(len(x)) + 0.5 * ((order + 0.5) / len(series) - 0.5)
                axis.vlines(at, lower, upper, color=colours[label], linewidth=1.5)
                axis.plot(at, estimate, "o", color=colours[label], markersize=3.5)
        _label_values(axis, x, continuous)
        axis.set_xlabel(plain(name, 36))
    figure.supylabel(plain(outcome, 34), fontsize=10)
    if len(series) > 1:
        legend(figure, {label: Line2D([], [], color=colour) for label, colour in colours.items()})
    return figure


def _label_values(axis: Any, x: pd.Series, continuous: bool) -> None:
    if not continuous:
        shown = range(0, len(x), -(-len(x) // 12))
        names = [plain(level_name(x.iloc[i]), 18) for i in shown]
        crowded = len(names) * max(map(len, names)) > 34
        axis.set_xticks(shown, names, rotation=40 * crowded, ha="right" if crowded else "center")
        axis.set_xlim(-0.5, len(x) - 0.5)
    elif x.dtype.kind == "M":
        locator = AutoDateLocator(minticks=2, maxticks=5)  # type: ignore[no-untyped-call]
        axis.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    else:
        axis.locator_params(axis="x", nbins=5)
