"""The full model's linear predictor as one matrix, of which each submodel takes some columns."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayeszoo._support.arrays import Array
from bayeszoo.data.design import Design
from bayeszoo.data.encoder import Evaluated
from bayeszoo.data.rows import Rows
from bayeszoo.formula.matrix import expand
from bayeszoo.formula.operators import Term
from bayeszoo.formula.terms import Formula
from bayeszoo.models.regression.outcome import Outcome
from bayeszoo.selection.projection.menu import Menu
from bayeszoo.terms.group import Grouped


class Coefficients(NamedTuple):
    """A posterior's draws, for the `dense` columns and then for those of `groups`.

    Attributes:
        values: As (column, draw).
        precision: That of each column's population, or zero for a plain slope.
        groups: The group terms' columns, turned so that their effects are standard normal.
    """

    values: Array
    precision: Array
    groups: sparse.csr_array


class Columns:
    """Rows are the design's training rows, by position.

    Attributes:
        dense: The intercept's column, the slopes' in standard units, and the bases of curves.
        rows: Only what a likelihood reads of them.
        first_alike: For each row, the first that has the same predictions.
    """

    def __init__(self, outcome: Outcome, menu: Menu) -> None:
        design, latent = outcome.design, outcome.latent[None]
        training, formula = design.training, design.formula
        self._means, self._scales = design.means * formula.intercept, design.scales
        self._groups = {t.name: t.matrix(training) for t in latent if isinstance(t, Grouped)}
        ones = np.full((len(training), 1), float(formula.intercept))
        blocks = [ones, (training.predictors - self._means) / self._scales]

        def appended(block: Array) -> list[int]:
            start = sum(own.shape[1] for own in blocks)
            blocks.append(block)
            return list(range(start, start + block.shape[1]))

        spans = {
            term: [1 + column for column in span] + appended(_levels_left_out(design, term))
            for term, span in zip(formula.terms, design.terms.layout.term_columns, strict=True)
        }
        self._bases = {
            term.name: appended(term.matrix(training).toarray())
            for term in latent
            if term.name not in self._groups
        }
        self._of_choice = [[c for part in own.parts for c in spans[part]] for own in menu.choices]
        for choice, columns in zip(menu.choices, self._of_choice, strict=True):
            for name in choice.curve.titles if choice.curve else ():
                columns += self._bases[name]
        self.dense = np.hstack(blocks)
        self.rows = _only(training, {"response", "offset", "multiplicity", "trials", "se"})
        self.first_alike = np.arange(len(training))
        if distinct := _only(training, training.arrays.keys() - {"response"}).distinct():
            self.first_alike = distinct[0][distinct[1]]

    def of(self, choices: Collection[int]) -> list[int]:
        return [column for choice in sorted(choices) for column in self._of_choice[choice]]

    def coefficients(self, draws: Mapping[str, Array], count: int) -> Coefficients:
        """From a posterior's variables, each with `count` draws."""
        values, precision = np.zeros((self.dense.shape[1], count)), np.zeros(self.dense.shape[1])
        slopes = draws.get("coefficients", np.empty((count, 0)))
        values[0] = draws.get("Intercept", 0.0) + slopes @ self._means
        values[1 : 1 + slopes.shape[1]] = (slopes * self._scales).T
        for name, columns in self._bases.items():
            values[columns] = draws[name][..., 0].T
            precision[columns] = 1 / np.square(draws[name]).mean()
        effects, groups = [], [sparse.csr_array((len(self.dense), 0))]
        for name, matrix in self._groups.items():
            _, units, width = draws[name].shape
            each = draws[name].reshape(-1, width)
            root = np.linalg.qr(each, mode="r") / np.sqrt(len(each))
            effects.append((each @ np.linalg.inv(root)).reshape(count, -1).T)
            groups.append(matrix @ sparse.kron(sparse.eye_array(units), root.T, format="csr"))
        values = np.vstack([values, *effects])
        precision = np.r_[precision, np.ones(len(values) - len(precision))]
        return Coefficients(values, precision, sparse.hstack(groups, format="csr"))


def _levels_left_out(design: Design, term: Term) -> Array:
    """Columns for all of a term's levels, if its own may lean on a term that is no margin of it.

    In `0 + a + b`, b has no column for its first level, though it has one in `0 + b`.
    """
    formula = design.formula
    present = {*map(frozenset, formula.terms), *[frozenset()] * formula.intercept}
    if all(frozenset(term) - {factor} in present for factor in term if factor in design.levels):
        return np.empty((len(design.used), 0))
    values = {factor: design.values(factor, design.used) for factor in term}
    levels = {factor: design.levels[factor] for factor in term if factor in design.levels}
    factors = Evaluated(design.used, design.transforms, levels, values).factors
    columns = expand(Formula(None, False, (term,)), factors, len(design.used), ())[0]
    sizes = np.sqrt(np.square(columns).mean(axis=0))
    return columns[:, sizes > 0] / sizes[sizes > 0]


def _only(rows: Rows, names: Collection[str]) -> Rows:
    return Rows(rows.index, {name: array for name, array in rows.arrays.items() if name in names})
