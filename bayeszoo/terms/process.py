"""`gp(x)` and `gp(east, north)`: a Matérn process, whose size and length are inferred.

It is held at the nodes of a mesh, and runs straight between them. In a plane the places themselves
are nodes, so the mesh is finest where the rows can show most. Beyond `reach`, the cells grow.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm

from bayeszoo._support import limits
from bayeszoo._support.arrays import Array
from bayeszoo.data.rows import Rows
from bayeszoo.distributions.matern import SMOOTHNESS, Matern, lost_shares
from bayeszoo.distributions.mesh import Mesh, line_around, plane_around, spread_out
from bayeszoo.errors import InputError
from bayeszoo.findings import Finding
from bayeszoo.formula.expressions import Expression
from bayeszoo.formula.functions import Function, Memory
from bayeszoo.formula.special import Blocks, Evaluated
from bayeszoo.priors.resolved import ResolvedPrior
from bayeszoo.properties import Property
from bayeszoo.terms.base import Context, Term
from bayeszoo.terms.blocks import compact_blocks
from bayeszoo.terms.field import Field
from bayeszoo.terms.latent import Hyperparameter, Latent

# By the number of columns. The reach is a share of the data's longest side, and so is the length.
DEFAULT_REACH, USUAL_LENGTH = {1: 0.5, 2: 0.1}, 0.2
MAX_NODES = {1: 4_000, 2: 20_000}
# Cells along that side: what k= may be, the fewest by default, and the most between the places.
MIN_CELLS, MAX_CELLS, DEFAULT_CELLS, MAX_EMPTY_CELLS = 4, 1000, {1: 200, 2: 40}, 80
# By default, so many places may be nodes. Up to the second number, more nodes are put between them.
DEFAULT_PLACES, FEW_PLACES, NEAR = 1500, 400, 0.5
# If no point is further than this many cells from a node, there is about one node to a square cell.
COVERING = 0.8
MIN_PLACES = 4
# Sides that differ by more are hardly in one unit.
MAX_ELONGATION = 30
# A length of fewer cells is not followed well.
CELLS_IN_LENGTH = 3
# The most that intervals for the process at the rows should be wider than they are.
MAX_WIDENING = 1.05
CHECKED = 400  # rows, and draws


def mesh_places(
    *inputs: Any, k: int | None = None, reach: float | None = None, _state: dict[str, Any]
) -> Array:
    """The points, as (row, column). The training rows also lay out the mesh."""
    if len(inputs) not in SMOOTHNESS or any(isinstance(x, pd.Categorical) for x in inputs):
        raise ValueError("gp takes one or two columns of numbers")
    points = np.column_stack([np.asarray(column, dtype=float) for column in inputs])
    if not np.isfinite(points).all():
        raise ValueError("its input is not finite on every row")
    if not _state:
        _state.update(_layout(points, k, reach))
    return points


class Process(Term):
    """Its `reach` and the data's longest `side` are in the columns' unit.

    The mesh measures from the data's middle, in that side, so that no power overflows.
    """

    function, stem, is_curve, is_local = "gp", "process", True, True
    evaluation = Function(mesh_places, learns=True)
    properties = Property.TRUE_LIKELIHOOD | Property.INDEPENDENT_ROWS | Property.PARAMETRIC

    @property
    def predictors(self) -> list[Expression]:
        return self.call.arguments

    @property
    def reading(self) -> str:
        return (
            f"sd({self.label}) is how far the process strays from zero. length({self.label}) is "
            f"the distance, in {self._unit}, at which its correlation falls to a little under a "
            "half; at twice that it is 0.14."
        )

    def learn(self, training: Evaluated) -> None:
        points = training.basis(self.call)
        state = training.transforms[self.label]
        self.reach, self._mesh = state["reach"], Mesh(np.asarray(state["nodes"]))
        self._cells, self._empty_cells = state["cells"], state["empty_cells"]
        self._low, self._high = np.asarray(state["low"]), np.asarray(state["high"])
        self.side = float((self._high - self._low).max())
        first = self.predictors[0]
        is_date = first.is_column and training.table[first.columns[0]].dtype.kind == "M"
        self._unit = "days" if is_date else f"the unit of {first.label}"
        self._precision = Matern(self._mesh, self.side)
        units, weights = self._corners(points)
        self._shares = np.bincount(units.ravel(), weights.ravel(), self._precision.size)
        self._shares /= len(points)

    def encode(self, rows: Evaluated) -> dict[str, Array]:
        points = rows.basis(self.call)
        beyond = np.maximum(self._low - points, points - self._high).max(axis=0, initial=0)
        # A slope is found by nudging a row, which may stand at the very end.
        if beyond.max() > self.reach + self.side / 1000:
            raise InputError(
                f"{self.label} reaches {self.reach:.4g} beyond its data, in {self._unit}, but a "
                f"row lies {beyond.max():.4g} beyond them in "
                f"{self.predictors[beyond.argmax()].label!r}. Fit again with a larger reach= in "
                "gp()."
            )
        units, weights = self._corners(points)
        return {f"{self.name}_units": units, f"{self.name}_weights": weights}

    def blocks(self, rows: Evaluated, most: float) -> Blocks:
        codes = compact_blocks(rows.basis(self.call), most)
        return Blocks(codes, f"compact blocks of the places of {self.label}")

    def layout(self, transforms: Memory) -> Memory:
        """The mesh, and any calls such as `scale(x)` that put the rows on it."""
        return {call: learnt for call, learnt in transforms.items() if call in self.label}

    def effects(self, context: Context) -> list[Latent]:
        title = self.label + context.ending
        usual_sd = ResolvedPrior(pm.Exponential, {"scale": context.spread})
        sd = context.chosen_sd(f"sd({title})") or usual_sd
        # From a thirty-fifth of the side to one and a half times it, with a probability of 95%.
        prior = ResolvedPrior(pm.LogNormal, {"mu": np.log(USUAL_LENGTH * self.side), "sigma": 1.0})
        label = f"length({title})"
        if isinstance(context.sd, Mapping):
            prior = context.chosen_sd(label) or prior
        length = Hyperparameter("length", label, prior)
        return [Field.of(self.name, title, self._precision, context.classes, sd, [length])]

    def curve(self, rows: Rows, draws: Mapping[str, Array]) -> Array:
        """Less its mean over the training rows, which they cannot tell from the intercept."""
        values = draws[self.name]
        units, weights = (rows.arrays[f"{self.name}_{part}"].T for part in ("units", "weights"))
        corners = (
            w[:, None] * values[:, u.astype(int)] for u, w in zip(units, weights, strict=True)
        )
        return sum(corners, start=-(self._shares @ values)[:, None])

    def findings(self, rows: Rows, draws: Mapping[str, Array]) -> Iterator[Finding]:
        """What the mesh loses matters if it is large beside what these rows leave unsure."""
        sd, length = (float(np.median(draws[f"{self.name}_{key}"])) for key in ("sd", "length"))
        axes, values, rows = self._mesh.axes, draws[self.name], rows[:: len(rows) // CHECKED + 1]
        some = {self.name: values[:: len(values) // CHECKED + 1]}
        unsure = np.median(self.curve(rows, some).var(axis=0))
        units, weights = (rows.arrays[f"{self.name}_{part}"] for part in ("units", "weights"))
        corners = self.side * self._mesh.nodes[units.astype(int)]
        points = np.einsum("rc,rca->ra", weights, corners)
        lost = sd**2 * lost_shares(points, corners, weights, length).mean() / unsure
        cell, widening = self.side / self._empty_cells, float(np.sqrt(1 + lost))
        is_short = length < CELLS_IN_LENGTH * cell
        if not is_short and widening < MAX_WIDENING:
            return
        # With room to spare, since a finer mesh often finds a shorter length.
        finer = (lost / 0.05) ** (0.5 / SMOOTHNESS[axes])
        wanted = max(self._cells * max(finer, 1), 2 * CELLS_IN_LENGTH * self.side / length)
        now = self._empty_cells if is_short else self._cells
        most = MAX_EMPTY_CELLS if is_short and axes == 2 else MAX_CELLS
        advice = f"Set k={min(int(np.ceil(wanted)), MAX_CELLS)} in gp(), which takes longer."
        yield Finding(
            "coarse_lattice",
            f"The mesh of {self.label} is coarse for these data: its cells are up to {cell:.3g} "
            f"wide, and they want a length of about {length:.3g}{', or less' * is_short}. Finer "
            "detail passes for noise, so estimates at single places may be off, and their "
            f"intervals are too narrow{'' if is_short else f', by about {1 - 1 / widening:.0%}'}. "
            + (advice if now < most else "Fit smaller parts of the range."),
        )

    def _corners(self, points: Array) -> tuple[Array, Array]:
        return self._mesh.corners((points - (self._low + self._high) / 2) / self.side)


def _layout(points: Array, k: Any, reach: Any) -> dict[str, Any]:
    """With the cells along the longest side, where the rows are and where they are not."""
    axes, sides, places = points.shape[1], np.ptp(points, axis=0), np.unique(points, axis=0)
    _require_usable(places, k, reach)
    side = float(sides.max())
    reach = float(DEFAULT_REACH[axes] * side if reach is None else reach)
    places, halves = (places - points.min(axis=0) - sides / 2) / side, (sides / 2 + reach) / side
    if axes == 1:
        cells = empty = k or int(np.clip(len(places), DEFAULT_CELLS[1], MAX_CELLS))
        _require_few(axes, 2 * halves[0] * cells)
        nodes = line_around(halves[0], 1 / cells)
    else:
        empty = min(k, MAX_EMPTY_CELLS) if k else DEFAULT_CELLS[2]
        _require_few(axes, np.prod(2 * halves * empty))
        most = MAX_NODES[2] + 1 if k else DEFAULT_PLACES
        chosen, gap = spread_out(places, COVERING / (k or MAX_CELLS), most)
        _require_few(axes, len(chosen))
        cells = k or round(COVERING / max(gap, COVERING / MAX_CELLS))
        near = NEAR if cells == MAX_CELLS and len(chosen) <= FEW_PLACES else np.inf
        nodes = plane_around(chosen, halves, COVERING / empty, near)
    _require_few(axes, len(nodes))
    extent = {"low": points.min(axis=0), "high": points.max(axis=0), "reach": reach}
    return extent | {"cells": cells, "empty_cells": empty, "nodes": nodes}


def _require_usable(places: Array, k: Any, reach: Any) -> None:
    sides = np.ptp(places, axis=0)
    if k is not None and (np.ndim(k) or k not in range(MIN_CELLS, MAX_CELLS + 1)):
        raise ValueError(f"k= counts its cells, from {MIN_CELLS} to {MAX_CELLS:,}")
    if reach is not None and (not isinstance(reach, int | float) or not 0 <= reach < np.inf):
        raise ValueError("reach= is a distance of zero or more, in the unit of its columns")
    if len(places) < MIN_PLACES:
        raise ValueError(f"a process needs {MIN_PLACES} or more distinct places")
    if len(sides) == 2 and np.array_equal(*places.T):
        raise ValueError("its two columns are the same. Name just one")
    if sides.max() > MAX_ELONGATION * sides.min():
        raise ValueError(
            f"its columns must be in one unit, but one spans {sides[0]:.4g} and the other "
            f"{sides[1]:.4g}. For unlike columns use te(), and along a narrow strip one column"
        )


def _require_few(axes: int, nodes: float) -> None:
    advice = "Lower its k= or its reach=."
    limits.require_within(MAX_NODES[axes], int(min(nodes, 1e18)), "Nodes of gp()", advice)
