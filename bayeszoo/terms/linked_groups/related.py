"""`(1 | species)` with `covariance={"species": K}`: effects whose covariance is sd² K.

With the groups that have rows first, K's Cholesky factor is [[A, 0], [B, C]]. Their effects are
A w. The others' are B w + C z, where no row says anything of z, so it is drawn when it is needed.
That is their normal distribution given the first.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo._support.arrays import Array
from bayeszoo._support.text import counted
from bayeszoo.errors import InputError, listing
from bayeszoo.formula.groups import codes_among, group_names
from bayeszoo.formula.special import Evaluated
from bayeszoo.io.matrices import LabelledMatrix
from bayeszoo.terms.group import Group, Grouped
from bayeszoo.terms.linked_groups.rotated import Rotated, require_few, rotation


class Related(Group):
    function = "|covariance"

    @property
    def matrices_used(self) -> list[tuple[str, str]]:
        return [("covariance", self.groups.name)]

    @property
    def reading(self) -> str:  # type: ignore[override]
        text = f"The covariance of the effects of {self.groups.name} is sd² × the given matrix."
        if abs(self._size - 1) > 0.005:
            text += (
                f" Its diagonal averages {self._size**2:.3g}, so a typical effect's standard "
                f"deviation is {self._size:.3g} × sd."
            )
        return text

    def learn(self, training: Evaluated) -> None:
        super().learn(training)
        name, levels = self.groups.name, self.groups.levels
        self._matrix = matrix = training.matrices["covariance"][name]
        _require_labelled(name, levels, matrix)
        require_few(name, count := len(levels), len(training))
        self._names = levels.append(matrix.labels.delete(matrix.positions(levels)).sort_values())
        order = matrix.positions(self._names)
        self._code_of_label = np.argsort(order)
        covariance = matrix.values.toarray()[np.ix_(order, order)]
        self._root = root = np.linalg.cholesky(covariance)
        fitted, rows = root[:count, :count], np.bincount(self._codes(training))
        state = training.transforms.setdefault(f"({self.name})", {})
        root[:, :count] = root[:, :count] @ rotation(state, lambda: fitted.T * rows @ fitted)
        self._size = float(np.sqrt(np.average(covariance.diagonal()[:count], weights=rows)))
        self._values = self._values * self._size  # so the default prior suits any matrix's scale

    def _codes(self, rows: Evaluated) -> Array:
        groups = [*map(rows.vector, self.labels)]
        each, names = group_names(groups)
        at = self._matrix.positions(names)[each]
        return np.where(at < 0, codes_among(self._names, groups), self._code_of_label[at])

    def _latent(self, *shape: Any, by: list[str]) -> Grouped:
        return Relatives(*shape, by=by, root=self._root, names=self._names, typical=self._size)


@dataclass(frozen=True, eq=False, kw_only=True)
class Relatives(Rotated):
    """The `units` are the groups that have rows.

    Attributes:
        names: Those, and then the matrix's others.
        typical: The root of the diagonal's mean over the rows. A new group is related to no other,
            and has this in its place.
    """

    names: pd.Index
    typical: float

    @property
    def remark(self) -> str:
        return "with a covariance in proportion to a given matrix"

    def by_group(self, draws: Mapping[str, Array]) -> tuple[list[object], Array]:
        return list(self.names), self.effects_of(draws, np.arange(len(self.names)))

    def effects_of(self, draws: Mapping[str, Array], codes: Array) -> Array:
        effects, count = super().effects_of(draws, codes), len(self.units)
        if (beyond := codes.max(initial=0) + 1 - count) > 0:
            # Taken group by group, so that each has one value, whichever others are asked for.
            rng = np.random.default_rng([*self.name.encode()])
            normal = rng.standard_normal((beyond, len(effects), self.width))
            own = np.tensordot(self.root[codes, count : count + beyond], normal, 1).swapaxes(0, 1)
            effects += own @ np.kron(super().population_factor(draws), self.class_factor).mT
        return effects

    def population_factor(self, draws: Mapping[str, Array]) -> Array:
        return self.typical * super().population_factor(draws)


def _require_labelled(name: str, levels: pd.Index, matrix: LabelledMatrix) -> None:
    at = pd.Index(matrix.positions(levels))
    if len(absent := levels[at < 0]):
        raise InputError(
            f"covariance[{name!r}] lacks {counted(len(absent), 'group')} that the table has: "
            f"{listing(absent, 5)}. Its labels are {listing(matrix.labels, 5)}."
        )
    if at.has_duplicates:
        label = at[at.duplicated()][0]
        raise InputError(
            f"{name!r} has the groups {listing(levels[at == label])}, where covariance[{name!r}] "
            f"has only {matrix.labels[label]!r}. Spell each group one way."
        )
