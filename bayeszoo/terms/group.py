"""`(1 + x | g)`: effects that vary between groups, and come from one normal population."""

import ast
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeGuard

import numpy as np
import pandas as pd
import pymc as pm
from scipy import sparse

from bayeszoo._support import limits
from bayeszoo._support.arrays import Array
from bayeszoo.data.geometry import Geometry
from bayeszoo.data.rows import Rows
from bayeszoo.formula.expressions import Expression
from bayeszoo.formula.groups import Groups, group_names
from bayeszoo.formula.matrix import Layout, expand
from bayeszoo.formula.special import Evaluated
from bayeszoo.formula.terms import Grouping, term_label
from bayeszoo.graphs.graph import Tensor
from bayeszoo.priors.resolved import ResolvedPrior
from bayeszoo.properties import Property
from bayeszoo.terms.base import Context, Term
from bayeszoo.terms.latent import Latent

LKJ_ETA = 2.0


class Group(Term):
    function, stem, is_local = "|", "group", True
    properties = Property.TRUE_LIKELIHOOD | Property.INDEPENDENT_ROWS | Property.PARAMETRIC
    reading = "A label such as sd(x | g) is how much an effect varies between groups."

    groups: Groups

    def __init__(self, grouping: Grouping) -> None:
        self.grouping = grouping
        inputs = ast.Tuple([x.tree for x in (*self.predictors, *self.labels)])
        super().__init__(Expression(f"the term for {term_label(grouping.by)!r}", inputs))

    @property
    def predictors(self) -> list[Expression]:
        return self.grouping.effects.factors

    @property
    def labels(self) -> list[Expression]:
        return list(self.grouping.by)

    @property
    def equation(self) -> str:
        return f"({' + '.join(self.groups.effects)} | {self.groups.name})"

    @property
    def reads_labels_in_population(self) -> bool:
        """Whether a row's labels still matter when its groups are averaged over."""
        return False

    def learn(self, training: Evaluated) -> None:
        formula, (self._values, layout) = self.grouping.effects, self._columns(training)
        effects = ("Intercept", *layout.labels) if formula.intercept else layout.labels
        self.groups = Groups(term_label(self.grouping.by), self._levels(training), effects)
        slopes = self._values[:, formula.intercept :]
        self.geometry = Geometry(formula, slopes, layout.term_columns, training.levels)

    def encode(self, rows: Evaluated) -> dict[str, Array]:
        codes = self._codes(rows)
        return {f"{self.name}_codes": codes, f"{self.name}_values": self._columns(rows)[0]}

    def effects(self, context: Context) -> list[Latent]:
        groups, title = self.groups, self.groups.name + context.ending
        chosen = [context.chosen_sd(f"sd({effect} | {title})") for effect in groups.effects]
        centring, lkj_eta = np.eye(len(chosen)), None
        if self.grouping.correlated and len(chosen) > 1:
            # A prior of the user's is on the standard deviation as printed.
            defaulted = [prior is None for prior in chosen]
            centring[defaulted] = _centring(self.geometry)[defaulted]
            lkj_eta = context.cor.arguments["eta"] if context.cor else LKJ_ETA
        sizes = np.sqrt(np.square(self._values @ np.linalg.inv(centring)).mean(axis=0))
        priors = [
            prior or ResolvedPrior(pm.Exponential, {"scale": context.spread / (size or 1)})
            for prior, size in zip(chosen, sizes, strict=True)
        ]
        shape = groups.levels, groups.effects, context.classes
        by = [name for factor in self.labels for name in factor.columns]
        term = self._latent(self.name, title, *shape, priors, centring, lkj_eta, by=by)
        advice = "Let fewer effects vary."
        limits.require_within(limits.GROUP_EFFECTS, term.width, "Effects of one group", advice)
        return [term]

    def _levels(self, training: Evaluated) -> pd.Index:
        if given := training.transforms.get(levels_key(term_label(self.grouping.by))):
            return pd.Index(given)
        return group_names([*map(training.vector, self.labels)])[1]

    def _codes(self, rows: Evaluated) -> Array:
        return self.groups.codes([*map(rows.vector, self.labels)])

    def _latent(self, *shape: Any, by: list[str]) -> "Grouped":
        return Grouped(*shape, by=by)

    def _columns(self, rows: Evaluated) -> tuple[Array, Layout]:
        slopes, layout = expand(self.grouping.effects, rows.factors, len(rows), ["Intercept"])
        return np.c_[np.ones((len(rows), int(self.grouping.effects.intercept))), slopes], layout


@dataclass(frozen=True, eq=False, kw_only=True)
class Grouped(Latent):
    """The effects of the groups that the columns `by` name."""

    by: list[str]

    @property
    def position(self) -> int:
        """Among the group terms of its formula."""
        return int(self.name.rpartition("_")[2])

    @property
    def labels(self) -> dict[str, list[str]]:
        names = self.effects
        pairs = [(i, j) for i in range(len(names)) for j in range(i) if self.lkj_eta]
        labels = {
            f"{self.name}_sd": [f"sd({effect} | {self.title})" for effect in names],
            f"{self.name}_cor": [f"cor({names[j]}, {names[i]} | {self.title})" for i, j in pairs],
        }
        return {variable: part for variable, part in labels.items() if part}

    @property
    def remark(self) -> str:
        """What a paper must add of how its groups are linked."""
        return ""

    def in_words(self, column: Callable[[str], str], crossing: str = " × ") -> str:
        return crossing.join(map(column, self.by))

    def by_group(self, draws: Mapping[str, Array]) -> tuple[list[object], Array]:
        """The groups that it knows, and their effects as (draw, group, effect)."""
        return list(self.units), self.effects_of(draws, np.arange(len(self.units)))

    def effects_of(self, draws: Mapping[str, Array], codes: Array) -> Array:
        return draws[self.name][:, codes]

    def shares(self, arrays: Mapping[str, Array]) -> Array:
        """For each of the rows' codes, how much of that group's effects the row takes."""
        return np.ones(arrays[f"{self.name}_codes"].shape)

    def matrix(self, rows: Rows) -> sparse.csr_array:
        values, codes = (rows.arrays[f"{self.name}_{part}"] for part in ("values", "codes"))
        shape = (len(rows), len(self.units) * len(self.effects))
        return sparse.bsr_array((values[:, None], codes, np.arange(len(rows) + 1)), shape).tocsr()

    def eta(self, data: Mapping[str, Tensor], values: Tensor) -> Tensor:
        codes, x = data[f"{self.name}_codes"].astype("int64"), data[f"{self.name}_values"]
        parts = []
        for j, effect in enumerate(self.effects):
            own = (
                values[:, j * self.copies : (j + 1) * self.copies] if self.classes else values[:, j]
            )
            factor = x[:, j, None] if self.classes else x[:, j]
            parts.append(self._times(effect, factor, own[codes]))
        return sum(parts[1:], parts[0])

    def _times(self, effect: str, factor: Tensor, effects: Tensor) -> Tensor:
        return effects if effect == "Intercept" else factor * effects

    @property
    def given(self) -> str:
        """The array, as (row, draw, effect), through which rows can bring effects of their own."""
        return f"{self.name}_given"

    def select(self, draws: Mapping[str, Array], rows: Rows) -> dict[str, Array]:
        """The effects of these rows' groups alone, with codes to match.

        A new group's come from the population, by random numbers that its name fixes.
        """
        if self.given in rows.arrays:
            effects = rows.arrays[self.given].swapaxes(0, 1)
            return {self.name: effects, f"{self.name}_codes": np.arange(len(rows))}
        codes, positions = np.unique(rows.arrays[f"{self.name}_codes"], return_inverse=True)
        values = self.effects_of(draws, codes.clip(0))
        if new := np.flatnonzero(codes < 0).tolist():
            factor = np.kron(self.population_factor(draws), self.class_factor)
            for position in new:
                rng = np.random.default_rng([-codes[position], *self.name.encode()])
                values[:, position] = (factor @ rng.standard_normal((*factor.shape[:2], 1)))[..., 0]
        return {self.name: values, f"{self.name}_codes": positions}

    def covering(self, draws: Mapping[str, Array], rows: Rows) -> dict[str, Array]:
        """As `select`, but with no copy where the stored effects hold all of these rows' groups."""
        codes = f"{self.name}_codes"
        if self.given in rows.arrays or (rows.arrays[codes] < 0).any():
            return self.select(draws, rows)
        return {self.name: draws[self.name], codes: rows.arrays[codes]}

    def population_factor(self, draws: Mapping[str, Array]) -> Array:
        """For each draw, a matrix L such that LLᵀ is the covariance of a group's effects."""
        sd = draws[f"{self.name}_sd"].reshape(-1, len(self.effects), 1)
        correlation = np.tile(np.eye(len(self.effects)), (len(sd), 1, 1))
        correlation[:, *np.tril_indices(len(self.effects), -1)] = draws.get(f"{self.name}_cor", 0)
        variances, axes = np.linalg.eigh(correlation)  # which reads the lower triangle
        return sd * (axes * np.sqrt(variances.clip(0))[:, None]) @ axes.swapaxes(1, 2)


def levels_key(name: str) -> str:
    """Under this, a design's transforms may give a term's groups, even some that have no rows."""
    return f"groups of {name}"


def is_partition(term: Latent) -> TypeGuard[Grouped]:
    """Whether its units are groups, and each row has a part in just the one that its code names."""
    return isinstance(term, Grouped) and not term.is_dense


def _centring(slopes: Geometry) -> Array:
    """From a group's effects to those of columns that are centred before they are multiplied."""
    count = len(slopes.means)
    mixing = slopes.centred(np.arange(count)).mixing
    mixing = np.eye(count) if mixing is None else mixing
    if not slopes.formula.intercept:
        return mixing
    return np.block([[1, slopes.means], [np.zeros((count, 1)), mixing]])
