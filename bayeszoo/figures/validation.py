"""How predictions fare on rows that were held out."""

from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bayeszoo.figures.canvas import BLUE, GREY, INK, ORANGE, PALETTE, legend, panels, plain


def confusion(counts: pd.DataFrame) -> Figure:
    """Shaded by the share of each observed class, so that a rare one shows too."""
    figure, (axis,) = panels(height=min(2.2 + 0.3 * len(counts), 6.5))
    shares = counts.div(counts.sum(axis=1).replace(0, 1), axis=0).to_numpy()
    axis.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    if len(counts) <= 15:
        for (row, column), count in np.ndenumerate(counts):
            colour = "white" if shares[row, column] > 0.55 else INK
            text = f"{count:,.0f}" if count >= 10 else f"{count:.2g}"  # weights need not be whole
            axis.text(column, row, text, ha="center", va="center", color=colour, fontsize=9)
    names = [plain(name, 18) for name in counts.index]
    crowded = max(map(len, names)) > 5
    axis.set_xticks(
        range(len(names)), names, rotation=30 if crowded else 0, ha="right" if crowded else "center"
    )
    axis.set_yticks(range(len(names)), names)
    axis.set(xlabel="predicted", ylabel="observed")
    return figure


def trade_off(curves: pd.DataFrame, roc: bool) -> Figure:
    figure, (axis,) = panels(height=3.6)
    lines, names = {}, curves.index.unique("class")
    for name, colour in zip(names, cycle(PALETTE)):
        curve = curves.loc[name]
        x = curve["false_alarms" if roc else "recall"]
        y = curve["recall" if roc else "precision"]
        (lines[name],) = axis.plot([0, *x], [0 if roc else y.iloc[0], *y], color=colour)
        marked = (0.5, 0.2, 0.05) if len(names) == 1 else ()
        for threshold in marked:
            above = curve.index[curve.index >= threshold]
            if len(above):
                point = x[above[-1]], y[above[-1]]
                axis.plot(*point, "o", color=INK, markersize=4)
                axis.annotate(
                    f"threshold {threshold}",
                    point,
                    (7, -11 if roc else 4),
                    textcoords="offset points",
                    fontsize=8,
                )
    if roc:
        axis.plot([0, 1], [0, 1], color=GREY, linewidth=0.8)
    labels = ("false positive rate", "true positive rate") if roc else ("recall", "precision")
    axis.set(xlabel=labels[0], ylabel=labels[1], xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    legend(figure, lines)
    return figure


def flexibility(values: pd.Series, table: pd.DataFrame, metric: str) -> Figure:
    """Training and validation error along one setting."""
    figure, (axis,) = panels(height=3.2)
    numeric = values.dtype.kind in "iuf"
    x = values.to_numpy() if numeric else np.arange(len(values))
    (training,) = axis.plot(x, table["training"], "o-", color=ORANGE, markersize=4)
    held_out = axis.errorbar(
        x, table["validation"], table["se"], fmt="o-", color=BLUE, markersize=4, capsize=2
    )
    if not numeric:
        axis.set_xticks(x, [plain(value, 26) for value in values], rotation=30, ha="right")
    elif x.max() > 30 * x.min() > 0:
        axis.set_xscale("log")
    axis.set(xlabel=plain(values.name), ylabel=metric)
    legend(figure, {"training": training, "validation ± 1 se": held_out})
    return figure
