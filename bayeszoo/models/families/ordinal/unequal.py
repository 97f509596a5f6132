"""Effects that differ between cutpoints, under which no class's probability can be negative.

    P(y ≤ k) = F(cutₖ − η − z (γₖ − β))

z has the unequal terms' columns, γₖ their effects at cutpoint k, and β, which is part of η, the
mean of those. So each gap between cutpoints is linear in z, and it is positive on every row if it
is so at the corners. The gaps there are what is sampled, as multiples r of the central ones:

    log r ~ Normal(0, 1), with a mean of zero over the corners.

With several sets of corners, each takes from the room that those before it have left,

    multiple = 1 + (r₁ − 1) + min r₁ (r₂ − 1) + min r₁ min r₂ (r₃ − 1) + …

which reaches all the effects that keep the cutpoints in order, each in one way.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import scipy

from bayeszoo._support.arrays import Array
from bayeszoo.data.rows import Rows
from bayeszoo.data.terms import bare_name
from bayeszoo.errors import listing
from bayeszoo.findings import Finding
from bayeszoo.graphs.graph import Tensor
from bayeszoo.io.columns import level_name
from bayeszoo.models.families.ordinal.corners import Corners
from bayeszoo.models.families.ordinal.outcome import WithCutpoints
from bayeszoo.models.regression.predictor import RegressionPredictor
from bayeszoo.models.regression.resolving import LatentTerms
from bayeszoo.observation.base import Parameters

EFFECTS = "by_cutpoint"
# Saved fits do not record this standard deviation, so it is part of the format.
SPREAD = 1.0
PRIOR = f"Normal(mu=0, sigma={SPREAD:g}) on the changes in the logs of the gaps"


def cutpoints(parameters: Parameters) -> Tensor:
    """Each row's, if some effects are unequal. The variables may have axes for draws in front."""
    if EFFECTS not in parameters:
        return parameters["cut"]
    z, effects = parameters["unequal_predictors"], parameters[EFFECTS]
    departures = effects - effects.mean(axis=-1, keepdims=True)
    moves = z @ departures if effects.ndim == 2 else (z[..., None] * departures).sum(axis=-2)
    return parameters["cut"] - moves


@dataclass(frozen=True, eq=False)
class WithUnequalEffects(WithCutpoints):
    """`cut` is where z is zero, which may be no row. The prior is on the central cutpoints."""

    corners: list[Corners]

    intercept_name = "central_cut"
    acts_through_eta = False

    @cached_property
    def columns(self) -> Array:
        return np.concatenate([own.columns for own in self.corners])

    @cached_property
    def limits(self) -> Array:
        """As (2, column). Beyond them the gaps stay as they are there, and only η goes on."""
        return np.hstack([[own.points.min(axis=0), own.points.max(axis=0)] for own in self.corners])

    @property
    def by_cutpoint(self) -> dict[str, tuple[str, str]]:
        """By label, that of the mean effect, and the highest class below the cutpoint."""
        boundaries = list(zip(self.coords["boundary"], self.design.classes.names, strict=False))
        means = [self.design.labels[column] for column in self.columns]
        return {f"{mean} | {name}": (mean, low) for mean in means for name, low in boundaries}

    @property
    def labels(self) -> dict[str, list[str]]:
        labels = super().labels
        return {"coefficients": labels["coefficients"], EFFECTS: [*self.by_cutpoint]} | labels

    def departures(self, draws: Mapping[str, Array], move: Array) -> dict[str, Array]:
        """What a move along the design matrix adds to η's change, by the class below a cutpoint."""
        if not move[self.columns].any():
            return {}
        shifts = move[self.columns] @ draws[EFFECTS]
        shifts -= shifts.mean(axis=1, keepdims=True)
        return dict(zip(self.design.classes.names, shifts.T, strict=False))

    def arguments(
        self, values: Parameters, latent: LatentTerms | None = None
    ) -> tuple[Tensor, Parameters]:
        z = values["predictors"][:, self.columns].clip(*self.limits)
        return super().arguments({**values, "unequal_predictors": z}, latent)

    def empty_cells(self) -> Iterator[Finding]:
        """Those of a whole class that is empty have a finding already."""
        design, cells = self.design, dict[str, str]()
        classes = pd.Categorical.from_codes(design.training.response, design.classes.names)
        for places in self._places():
            counts = pd.crosstab(places, classes).stack()
            cells |= {
                f"{name!r} where {place}": name
                for (place, name), count in counts.items()
                if not count and name not in design.empty_classes
            }
        if cells:
            # With no row beyond a cutpoint, nothing but the prior bounds the effect there.
            is_open = not {*cells.values()}.isdisjoint(classes.categories[[0, -1]])
            more = f", and {len(cells) - 3} more such cells" * (len(cells) > 3)
            yield Finding(
                "separation" if is_open else "empty_class",
                f"No row is in the class {', or '.join([*cells][:3])}{more}. So the effect at a "
                "cutpoint beside such a class rests partly on the prior. To avoid that, merge "
                "classes or levels.",
            )

    def _places(self) -> Iterator[Array]:
        """For each factor, whole crossing or number with two values, each row's level in words."""
        design = self.design
        spans = zip(design.formula.terms, design.terms.layout.term_columns, strict=True)
        terms = [term for term, span in spans if span[0] in self.columns]
        for term in (term for term in terms if not any({*term} < {*other} for other in terms)):
            values = pd.DataFrame(
                {bare_name(f): np.ravel(design.values(f, design.used)) for f in term}
            )
            if term[0] in design.levels or values.iloc[:, 0].nunique() == 2:
                words = [f"{k} is " + own.map(level_name).map(repr) for k, own in values.items()]
                yield np.array(reduce(lambda a, b: a + " and " + b, words))

    def _declare_terms(self) -> dict[str, Tensor]:
        gaps = len(self.design.classes.levels) - 2
        # Before any latent terms, whose effects must come last.
        scores = pm.Normal("_gap_scores", 0.0, 1.0, shape=(len(self.columns), gaps))
        values = super()._declare_terms()
        central, changes = values["cut"], self._changes_of_gaps(scores)
        # A wider gap moves the cutpoints on each side apart, and leaves their mean alone.
        above = np.triu(np.ones((gaps, gaps + 1)), 1)
        moves = (changes * (central[1:] - central[:-1])) @ (above - above.mean(axis=1)[:, None])
        effects = values["coefficients"][self.columns][:, None] - moves[1:]
        return values | {
            "cut": pm.Deterministic("cut", central + moves[0], dims="boundary"),
            EFFECTS: pm.Deterministic(EFFECTS, effects),
        }

    def _changes_of_gaps(self, scores: Tensor) -> Tensor:
        """The multiple less one, as (1 + column, gap): where z is zero, and then its slopes."""
        room, at_zero, slopes, start = 1.0, 0.0, [], 0
        for k, own in enumerate(self.corners):
            count = len(own.points)
            own_scores = scores[start : (start := start + count - 1)]
            multiples = pt.exp(SPREAD * scipy.linalg.helmert(count).T @ own_scores)
            # As data, so that a graph is never kept for a table with other corners.
            solver = pm.Data(f"corners_{k}", np.linalg.inv(np.c_[np.ones(count), own.points]))
            line = room * (solver @ (multiples - 1))
            at_zero, room = at_zero + line[:1], room * multiples.min(axis=0)
            slopes.append(line[1:])
        return pt.concatenate([at_zero, *slopes])

    def _rowwise_predictor(self, draws: Mapping[str, Array]) -> RegressionPredictor:
        return _Predictor(self, self.family, self.design, draws, self.latent, self.arguments)


class _Predictor(RegressionPredictor):
    def __init__(self, outcome: WithUnequalEffects, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._outcome = outcome

    def doubts(self, rows: Rows) -> str:
        columns, (low, high) = self._outcome.columns, self._outcome.limits
        z = rows.predictors[:, columns]
        labels = [self._design.labels[k] for k in columns[((z < low) | (z > high)).any(axis=0)]]
        own = (
            f"Beyond the fitted range of {listing(labels)}, its effects at the cutpoints could "
            "make a probability negative. So only their mean is carried on there."
        )
        return " ".join(filter(None, [super().doubts(rows), own * bool(labels)]))
