"""Survival curves: fitted ones with their bands, and the data's among simulated ones."""

from collections.abc import Mapping
from typing import NamedTuple

import pandas as pd

from bayeszoo._support.arrays import Array
from bayeszoo.data.times import Times
from bayeszoo.errors import InputError
from bayeszoo.figures.canvas import BLUE, INK, PALETTE, Figure, legend, panels, wrapped
from bayeszoo.io.columns import level_name

SIMULATED_CURVES = 40


def survival_bands(table: pd.DataFrame) -> Figure:
    """From what `survival_curves` returns."""
    keys, clock = table.attrs["curves"], table.attrs["keys"][-1]
    named = {"class": "", "response class": ""} if "incidence" in table.attrs["quantity"] else {}
    labels = [(named | table.attrs.get("labels", {})).get(key, key) for key in keys]
    curves = {
        ", ".join(f"{k} {level_name(v)}".strip() for k, v in zip(labels, values, strict=True)): own
        for values, own in (table.groupby(keys, sort=False) if keys else [((), table)])
    }
    if len(curves) > len(PALETTE):
        raise InputError(f"A figure shows at most {len(PALETTE)} curves, not {len(curves):,}.")
    figure, (axis,) = panels(height=3.2)
    lines = {}
    for (name, own), colour in zip(curves.items(), PALETTE, strict=False):
        curve = own.sort_values(clock)
        axis.fill_between(
            curve[clock], curve["lower"], curve["upper"], color=colour, alpha=0.2, linewidth=0
        )
        (lines[name],) = axis.plot(curve[clock], curve["estimate"], color=colour)
    axis.set(xlabel=wrapped(table.attrs["response"], 70), ylabel=table.attrs["quantity"])
    if len(lines) > 1:
        legend(figure, lines)
    return figure


class Compared(NamedTuple):
    """A fitted curve by time, with its band, and the data's own steps."""

    fitted: pd.DataFrame
    times: Array
    steps: Array


def beside_steps(curves: Mapping[str, Mapping[str, Compared]], x: str, y: str) -> Figure:
    """By panel, and then by colour."""
    figure, axes = panels(len(curves), height=3.2 if len(curves) <= 2 else 2.6)
    colours = dict(zip(next(iter(curves.values())), PALETTE, strict=False))
    for axis, (title, own) in zip(axes, curves.items(), strict=True):
        for name, (fitted, times, steps) in own.items():
            band, colour = (fitted["lower"], fitted["upper"]), colours[name]
            axis.fill_between(fitted.index, *band, color=colour, alpha=0.15, linewidth=0)
            axis.plot(fitted["estimate"], color=colour)
            axis.step(times, steps, where="post", color=colour, linewidth=0.7)
        axis.set(title=wrapped(title, 36), xlabel=wrapped(x, 70 // min(len(curves), 2)), ylabel=y)
    if len(colours) > 1:
        legend(figure, colours)
    return figure


def kaplan_meier_check(response: Times, observed: Array, simulated: Array) -> Figure:
    """From curves on the response's grid."""
    figure, (axis,) = panels(height=3.0)
    times = [0, *response.grid]
    for curve in simulated[:: max(len(simulated) // SIMULATED_CURVES, 1)]:
        axis.step(times, [1, *curve], where="post", color=BLUE, alpha=0.25, linewidth=0.8)
    (seen,) = axis.step(times, [1, *observed], where="post", color=INK, linewidth=1.8)
    axis.set(xlabel=wrapped(response.label, 70), ylabel="share with no event")
    legend(figure, {"observed": seen, "simulated": BLUE})
    return figure
