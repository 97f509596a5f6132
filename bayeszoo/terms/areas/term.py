"""`car(area)`: an effect for each area, part of which it shares with its neighbours.

This is the model BYM2, of Riebler, Sørbye, Simpson and Rue (2016):

    effect = sd × (√(1 − share) × v + √share × u)

Here v is standard normal, and u is the scaled intrinsic field of `graph.py`. The two summands are
the values that are sampled: first every area's own, and then every area's shared one.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from scipy import sparse

from bayeszoo._support import limits
from bayeszoo._support.arrays import Array
from bayeszoo._support.text import counted
from bayeszoo.data.design import Design
from bayeszoo.distributions.fields import Hyperparameters, Precision
from bayeszoo.errors import InputError, listing
from bayeszoo.formula.expressions import Expression
from bayeszoo.formula.functions import Function
from bayeszoo.formula.groups import group_names
from bayeszoo.formula.special import Blocks, Evaluated
from bayeszoo.graphs.graph import Tensor
from bayeszoo.io.matrices import LabelledMatrix
from bayeszoo.observation.base import Observation
from bayeszoo.priors.resolved import ResolvedPrior
from bayeszoo.properties import Part, Property
from bayeszoo.terms.areas.graph import AreaGraph
from bayeszoo.terms.base import Context, Term
from bayeszoo.terms.blocks import connected_blocks
from bayeszoo.terms.field import Field
from bayeszoo.terms.latent import Hyperparameter, Latent

SETTING = "neighbours"
MAX_AREAS = 20_000
MAX_AREAS_BY_PARTS = 1_000_000  # each chain keeps each part's constraint as a column over all areas


class Areas(Term):
    """Every area of the neighbours has an effect, whether or not it has rows."""

    function, stem, is_local = "car", "areas", True
    evaluation = Function(lambda area, /: area)
    properties = Property.TRUE_LIKELIHOOD | Property.INDEPENDENT_ROWS | Property.PARAMETRIC

    @property
    def area(self) -> Expression:
        return self.call.arguments[0]

    @property
    def indices(self) -> list[Expression]:
        return []

    @property
    def labels(self) -> list[Expression]:
        return self.call.arguments

    @property
    def matrices_used(self) -> list[tuple[str, str]]:
        return [(SETTING, self.area.label)]

    @property
    def reading(self) -> str:
        return (
            f"sd({self.label}) is how much areas typically differ, and share({self.label}) is the "
            "part of that variance which follows the map. The rest is each area's own."
        )

    @property
    def description(self) -> str:
        """The map in words, as in `56 areas with 132 pairs of neighbours`."""
        sizes, pairs = self._precision.graph.sizes, self._neighbours.values.nnz // 2
        text = f"{counted(int(sizes.sum()), 'area')} with {counted(pairs, 'pair')} of neighbours"
        if (parts := int((sizes > 1).sum())) > 1:
            text += f" in {parts:,} separate parts"
        if islands := int((sizes == 1).sum()):
            text += f", among them {counted(islands, 'island')}"
        return text

    def learn(self, training: Evaluated) -> None:
        if len(self.call.arguments) != 1 or not self.area.is_column:
            raise InputError(f"{self.label} must name just the column of areas, as in car(area).")
        name = self.area.label
        if (neighbours := training.matrices.get(SETTING, {}).get(name)) is None:
            raise InputError(
                f"{self.label} needs to know which areas touch, which only a regression such as "
                f"Linear or Poisson can be told. Give it {SETTING}={{{name!r}: pairs}}, "
                f"or on the command line --set {SETTING}.{name}=FILE."
            )
        advice = "Merge some, or fit each region apart."
        limits.require_within(MAX_AREAS, len(neighbours.labels), f"Areas in {self.label}", advice)
        self._neighbours, self._precision = neighbours, _precision_of(neighbours)
        if len(np.unique(self._codes(training))) < 2:
            raise InputError(f"{name!r} has only one area, so nothing can vary with it.")

    def encode(self, rows: Evaluated) -> dict[str, Array]:
        units = self._codes(rows)[:, None] + [0, len(self._neighbours.labels)]
        return {f"{self.name}_units": units, f"{self.name}_weights": np.ones(units.shape)}

    def blocks(self, rows: Evaluated, most: float) -> Blocks:
        codes = connected_blocks(self._neighbours.values, self._codes(rows), most)
        return Blocks(codes, f"connected blocks of the map of {self.label}")

    def effects(self, context: Context) -> list[Latent]:
        title = self.label + context.ending
        usual = ResolvedPrior(pm.Exponential, {"scale": context.spread})
        sd = context.chosen_sd(f"sd({title})") or usual
        share = _share(f"share({title})", context)
        shape = self.name, title, self._precision, context.classes
        own = {"areas": self._neighbours.labels, "column": self.area.label}
        return [AreaEffects.of(*shape, sd, [share], **own)]

    def observed_through(self, inner: Observation, family: Part, design: Design) -> Observation:
        """The noise is as it was. Only here does a term see the rest of the model."""
        advice = "Such intervals take clusters to be independent, and neighbours are not."
        design.parts.require(self.label, Property.RANDOM_SAMPLE, advice)
        formula = next(t.formula for t in design.all_terms.values() if self in t.special)
        if any(g.by == (self.area,) and g.effects.intercept for g in formula.groupings):
            raise InputError(
                f"{self.label} already gives each area an intercept of its own. Leave out "
                f"(1 | {self.area.source}), and for a slope write (0 + x | {self.area.source})."
            )
        return inner

    def _codes(self, rows: Evaluated) -> Array:
        positions, names = group_names([rows.vector(self.area)])
        codes, known = self._neighbours.positions(names), self._neighbours.labels
        if len(missing := names[codes < 0]):
            raise InputError(
                f"{self.area.label!r} has {counted(len(missing), 'area')} that its neighbours do "
                f"not name: {listing(missing, 5)}. They name {listing(known, 5)}. If one is an "
                "island, list it beside an empty cell."
            )
        return codes[positions]


@dataclass(frozen=True, eq=False, kw_only=True)
class AreaEffects(Field):
    """The effects of the `areas` that a `column` names."""

    areas: pd.Index
    column: str

    def by_area(self, draws: Mapping[str, Array]) -> Array:
        """Each area's whole effect, as (draw, area, class)."""
        own, shared = np.split(draws[self.name], 2, axis=1)
        return own + shared

    def has_rows(self, arrays: Mapping[str, Array]) -> Array:
        return np.isin(np.arange(len(self.areas)), arrays[f"{self.name}_units"])


class OwnAndShared(Precision):
    def __init__(self, graph: AreaGraph) -> None:
        self.graph, self._count = graph, len(graph.parts)
        sums, nothing = graph.constraints, sparse.csr_array((self._count,) * 2)
        own = sparse.block_diag([sparse.eye_array(self._count), nothing])
        shared = sparse.block_diag([nothing, graph.precision])
        self._freedom = self._count - sums.shape[0]
        constraints = sparse.hstack([sparse.csr_array(sums.shape), sums])
        super().__init__(2 * self._count, [own, shared], constraints)

    def weights(self, theta: Hyperparameters) -> Sequence[Tensor]:
        variance, share = theta["sd"] ** 2, theta["share"]
        return [1 / (variance * (1 - share)), 1 / (variance * share)]

    def log_det(self, theta: Hyperparameters) -> Tensor:
        own, shared = map(pt.log, self.weights(theta))
        return self._count * own + self._freedom * shared + self.graph.log_det


def _share(label: str, context: Context) -> Hyperparameter:
    chosen = context.chosen_sd(label) if isinstance(context.sd, Mapping) else None
    if chosen and chosen.family is not pm.Beta:
        raise InputError(f"{label} lies between 0 and 1, so its prior must be a Beta.")
    prior = chosen or ResolvedPrior(pm.Beta, {"alpha": 1.0, "beta": 1.0})
    return Hyperparameter("share", label, prior, (0.0, 1.0), "Spatial share")


@lru_cache(maxsize=2)  # every refit asks again, and can reuse a graph only if it gets the same
def _precision_of(neighbours: LabelledMatrix) -> OwnAndShared:
    graph = AreaGraph(neighbours.values)
    cells = len(graph.parts) * int((graph.sizes > 1).sum())
    advice = "Join small parts to their nearest neighbours."
    limits.require_within(MAX_AREAS_BY_PARTS, cells, "Areas × separate parts", advice)
    return OwnAndShared(graph)
