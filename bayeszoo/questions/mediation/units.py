"""What a mediation is averaged over: rows, each in its own groups or in some from the population.

A group's effects on the mediator and on the outcome may be correlated, so they are drawn together:
u = Lz, where LLᵀ is one posterior draw's covariance. The standard normal z are quasi-random nodes,
which all draws share.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce
from itertools import accumulate, pairwise, permutations
from typing import Any, Self

import numpy as np
import pandas as pd

from bayeszoo._support.arrays import Array, evenly_spaced
from bayeszoo.data.counterfactuals import Counterfactuals
from bayeszoo.data.rows import Rows
from bayeszoo.errors import InputError
from bayeszoo.formula.expressions import Expression
from bayeszoo.models.regression.population import quasi_random
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.questions.mediation.paths import Paths
from bayeszoo.questions.populations import Population

# At least so many nodes stand for the population of groups.
GROUP_NODES = 4096


class GroupPopulation:
    """The joint normal distribution of the effects of all the parts' group terms."""

    def __init__(self, paths: Paths) -> None:
        terms = [(part, term) for part in paths.parts for term in part.group_terms]
        ends = list(accumulate((term.width for _, term in terms), initial=0))
        self.size = ends[-1]
        self._spans = {
            (part.design.response.label, term.name): slice(*span)
            for (part, term), span in zip(terms, pairwise(ends), strict=True)
        }
        covariance = np.zeros((paths.joint.count, self.size, self.size))
        for (part, term), span in zip(terms, self._spans.values(), strict=True):
            factor = np.kron(term.population_factor(part.stacked), term.class_factor)
            covariance[:, span, span] = factor @ factor.mT
        for tie in paths.joint.structure.group_ties:
            root = tie.root(paths.joint.stacked)
            tied = [
                (self._spans[response, term.name], root[:, own])
                for (response, term), own in zip(tie.terms, tie.spans, strict=True)
                if (response, term.name) in self._spans
            ]
            for (rows, one), (columns, other) in permutations(tied, 2):
                covariance[:, rows, columns] = one @ other.mT
        variances, axes = np.linalg.eigh(covariance)
        self._factor = (axes * np.sqrt(variances.clip(0))[:, None]) @ axes.mT

    def effects(self, part: FormulaPosterior, normals: Array, draws: int) -> dict[str, Array]:
        """As the arrays through which rows bring their own."""
        factor = self._factor[evenly_spaced(draws, len(self._factor))]
        spans = {t: self._spans[part.design.response.label, t.name] for t in part.group_terms}
        return {t.given: (factor[:, s] @ normals.T).transpose(2, 0, 1) for t, s in spans.items()}


@dataclass(frozen=True, eq=False)
class Units:
    """Rows that all the parts use, each perhaps several times with other groups.

    Attributes:
        positions: By part, where each unit lies among its training rows.
        shares: What each counts for in the average.
        normals: Each one's z, which is empty where rows keep their own groups.
    """

    positions: Mapping[FormulaPosterior, Array]
    shares: Array
    normals: Array
    groups: GroupPopulation | None

    @classmethod
    def of(cls, paths: Paths, *, over_population: bool) -> Self:
        positions = shared_positions(paths)
        weights = Population.of_training(paths.outcome, None, None, ()).weights
        weights = weights[positions[paths.outcome]]
        units = cls(positions, weights / weights.sum(), np.empty((len(weights), 0)), None)
        if not (over_population and any(part.group_terms for part in paths.parts)):
            return units
        groups = GroupPopulation(paths)
        # A Sobol sequence is balanced at a power of two. Each node's row also takes its opposite.
        half = 2 ** int(np.ceil(np.log2(max(GROUP_NODES / 2, len(units)))))
        rows = np.tile(np.sort(np.arange(half) % len(units)), 2)
        spread = units.only(rows, (units.shares / np.bincount(rows))[rows])
        return replace(spread, normals=quasi_random(groups.size, 2 * half)[0], groups=groups)

    def __len__(self) -> int:
        return len(self.shares)

    def only(self, which: Any, shares: Array | None = None) -> Self:
        return replace(
            self,
            positions={part: own[which] for part, own in self.positions.items()},
            shares=self.shares[which] if shares is None else shares,
            normals=self.normals[which],
        )

    @property
    def columns(self) -> Array:
        """Numbers whose means a subsample should keep."""
        own = (part.design.training.predictors[at] for part, at in self.positions.items())
        products = np.einsum("ui,uj->uij", self.normals, self.normals)
        pairs = products[:, *np.triu_indices(self.normals.shape[1])]
        return np.unique(np.hstack([*own, self.normals, pairs]), axis=1)

    def rows(self, part: FormulaPosterior, settings: Mapping[str, Any], draws: int) -> Rows:
        """As one part reads them, with these columns set, for so many draws."""
        return self._in_groups(part, part.design.encode(self._table(part, settings), {}), draws)

    def rows_at(
        self,
        part: FormulaPosterior,
        settings: Mapping[str, Any],
        draws: int,
        column: str,
        nodes: Any,
        factors: Mapping[Expression, Array],
    ) -> Rows:
        """The same, with each unit once at every node of a column."""
        design, each = part.design, self.only(np.arange(len(self)).repeat(len(nodes)))
        node = np.tile(np.arange(len(nodes)), len(self))
        typed = pd.Series(design.kinds[column].read(pd.Series(nodes, name=column)))
        table = each._table(part, settings).assign(**{column: typed.array[node]})
        rows = design.encode(table, {factor: values[node] for factor, values in factors.items()})
        return each._in_groups(part, rows, draws)

    def _table(self, part: FormulaPosterior, settings: Mapping[str, Any]) -> pd.DataFrame:
        design = part.design
        table = design.used.iloc[self.positions[part]]
        own = {name: value for name, value in settings.items() if name in table}
        return table.assign(**Counterfactuals(design, table).typed(own))

    def _in_groups(self, part: FormulaPosterior, rows: Rows, draws: int) -> Rows:
        return (
            rows.having(**self.groups.effects(part, self.normals, draws)) if self.groups else rows
        )


def shared_positions(paths: Paths) -> dict[FormulaPosterior, Array]:
    """Where the rows that all the parts use lie among each one's training rows."""
    numbers = {p: paths.joint.structure.positions[p.design.response.label] for p in paths.parts}
    shared = reduce(np.intersect1d, numbers.values())
    counts = {dict(part.design.formula.known).get("counts") for part in paths.parts}
    if not len(shared) or len(counts) > 1:
        raise InputError(
            "Mediation needs rows that have both the mediator and the outcome, and that count "
            "alike in both parts."
        )
    return {part: np.flatnonzero(np.isin(own, shared)) for part, own in numbers.items()}
