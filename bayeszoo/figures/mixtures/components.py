"""A mixture's components, among the data."""

from typing import Any, NamedTuple

import numpy as np

from bayeszoo._support.arrays import Array
from bayeszoo.figures.canvas import INK, PALETTE, Figure, legend, panels, wrapped


class Curves(NamedTuple):
    """A line for each component, as (point, component), along an axis of this name."""

    name: str
    places: Array
    values: Array


def over_the_data(response: Array, chances: Array, edges: Array, expected: Curves) -> Figure:
    """The histogram, divided by the rows' `chances`, and beside it how sure those are."""
    figure, (left, right) = panels(2, height=2.9)
    _stacked(left, response, chances, edges)
    for line, colour in zip(expected.values.T, PALETTE, strict=False):
        left.plot(expected.places, line, color=colour, linewidth=1.6)
    total = expected.values.sum(axis=1)
    (whole,) = left.plot(expected.places, total, color=INK, linewidth=1, linestyle="--")
    left.set(xlabel=wrapped(expected.name, 35), ylabel="rows")
    likeliest = np.eye(count := chances.shape[1])[chances.argmax(axis=1)]
    _stacked(right, chances.max(axis=1), likeliest, np.linspace(1 / count, 1, 21))
    right.set(xlabel="probability of its likeliest component", ylabel="rows")
    legend(figure, _handles(count) | {"all": whole})
    return figure


def along_predictors(
    label: str, response: Array, chances: Array, seen: list[Array], lines: list[Curves]
) -> Figure:
    """A panel for each predictor, whose values are `seen`."""
    from matplotlib.colors import to_rgba_array

    figure, axes = panels(len(lines), height=3.0)
    count = chances.shape[1]
    sureness = (chances.max(axis=1) - 1 / count) / (1 - 1 / count)
    colours = to_rgba_array(PALETTE)[chances.argmax(axis=1)]
    colours[:, 3] = 0.15 + 0.55 * sureness.clip(0, 1)
    for axis, values, curves in zip(axes, seen, lines, strict=True):
        axis.scatter(values, response, s=12, c=colours, linewidths=0)
        axis.set_ylim(axis.get_ylim())  # a line may run far off where its component has no rows
        for line, colour in zip(curves.values.T, PALETTE, strict=False):
            axis.plot(curves.places, line, color=colour, linewidth=1.8)
        axis.set(xlabel=wrapped(curves.name, 35), ylabel=wrapped(label, 35))
    legend(figure, _handles(count))
    return figure


def _stacked(axis: Any, values: Array, weights: Array, edges: Array) -> None:
    below, values = np.zeros(len(edges) - 1), values.clip(edges[0], edges[-1])
    for own, colour in zip(weights.T, PALETTE, strict=False):
        top = below + np.histogram(values, edges, weights=own)[0]
        axis.stairs(top, edges, baseline=below, fill=True, color=colour, alpha=0.35, linewidth=0)
        below = top


def _handles(count: int) -> dict[str, Any]:
    return {f"component {k + 1}": PALETTE[k] for k in range(count)}
