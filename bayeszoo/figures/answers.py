"""The figures of means, contrasts and effects."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayeszoo._support.arrays import Array
from bayeszoo._support.text import interval, percent
from bayeszoo.figures.canvas import BLUE, GREY, Figure, panels, plain, wrapped
from bayeszoo.figures.forest import forest, print_ends
from bayeszoo.figures.smoothing import bandwidth, smooth_density
from bayeszoo.io.columns import level_name


def answer_figure(table: pd.DataFrame) -> Figure:
    """Each line's estimate and interval. Effects are in unlike units, so each has its own scale."""
    keys, question = table.attrs["keys"], table.attrs["question"]
    if question == "hypotheses":
        table = table.dropna(subset="estimate")
    if question == "mediation":  # a share is in other units
        table = table.drop("share", errors="ignore").reset_index()
        keys = [*(k for k in keys if table[k].nunique() > 1), "effect"]
    given = table.attrs.get("labels", {})
    names = [", ".join(_named(k, line[k], given) for k in keys) for _, line in table.iterrows()]
    if "doubt" in table:
        names = [
            f"{name} ({code})".lstrip() if code else name
            for name, code in zip(names, table["doubt"], strict=True)
        ]
    if question in ("effects", "hypotheses"):
        split = (label.partition("[") for label in table.index)
        terms = [given.get(column, column) + "".join(level) for column, *level in split]
        labels = [" | ".join(filter(None, pair)) for pair in zip(terms, names, strict=True)]
        return forest(table.rename(columns={"estimate": "mean"}).set_axis(labels))

    figure, (axis,) = panels(height=0.9 + 0.3 * len(table))
    positions, label = np.arange(len(table)), table.attrs["quantity"]
    if question in ("contrasts", "mediation"):
        scale = table.attrs.get("scale", "difference").replace("_", " ")
        is_ratio = scale.endswith("ratio")
        axis.axvline(int(is_ratio), color=GREY, linewidth=0.8)
        if is_ratio and 0 < 20 * table["lower"].min() < max(table["upper"].max(), 1):
            axis.set_xscale("log")
        kind = "standardised difference" if scale == "standardised" else scale
        label = f"{kind} {'of' if is_ratio else 'in'} {label}"
    if table.attrs["threshold"] is not None:
        for threshold in np.ravel(table.attrs["threshold"]):
            axis.axvline(threshold, color=GREY, linewidth=0.8, linestyle="--")
    # An end that is not known leaves its side of the line out.
    lower, upper = (table[end].fillna(table["estimate"]) for end in ("lower", "upper"))
    axis.hlines(positions, lower, upper, BLUE, linewidth=2)
    axis.plot(table["estimate"], positions, "o", color=BLUE, markersize=4)
    axis.set_yticks(positions, [plain(name or "all rows", 46) for name in names])
    axis.set_ylim(len(table) - 0.5, -0.5)
    axis.set_xlabel(wrapped(f"{label}, with {percent(table.attrs['prob'])} intervals", 56))
    ends = [interval(r.lower, r.upper, r.estimate) for r in table.itertuples()]
    print_ends(axis, positions, ends)
    return figure


def _named(key: str, value: object, labels: Mapping[str, str]) -> str:
    if key in ("contrast", "effect"):
        return str(value)
    return f"{labels.get(key, key)} {level_name(value)}"


class Shown(NamedTuple):
    """An answer's draws and the ends of its interval."""

    draws: Array
    lower: float
    upper: float


def posteriors(answers: Mapping[str, Shown], label: str, null: float) -> Figure:
    """Each one's density on a common axis, with a line at the value of no difference."""
    figure, axes = panels(len(answers), columns=2, height=2.2)
    for axis, (name, (draws, lower, upper)) in zip(axes, answers.items(), strict=True):
        margin = upper - lower  # a long tail would squeeze the rest
        near = draws[(lower - margin <= draws) & (draws <= upper + margin)]
        x, density = smooth_density(near, near.min(), near.max(), bandwidth(near))
        inside = np.linspace(lower, upper, 100)
        axis.fill_between(x, density, color=BLUE, alpha=0.2, linewidth=0)
        axis.fill_between(inside, np.interp(inside, x, density), color=BLUE, alpha=0.4, linewidth=0)
        axis.axvline(null, color=GREY, linewidth=1)
        axis.set(xlabel=label, yticks=[], ylim=(0, 1.08 * density.max()))
        axis.set_title(wrapped(name, 34 if len(answers) > 1 else 70))
    limits = [axis.get_xlim() for axis in axes]
    for axis in axes:
        axis.set_xlim(np.min(limits), np.max(limits))
    return figure
