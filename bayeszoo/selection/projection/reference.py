"""The full model, fitted to some of the rows, as the reference that submodels imitate."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from scipy import sparse, special

from bayeszoo._support.arrays import Array, evenly_spaced
from bayeszoo._support.runtime import blocks
from bayeszoo.models.regression.family import Family
from bayeszoo.selection.projection.columns import Columns
from bayeszoo.selection.projection.likelihoods import likelihood_of
from bayeszoo.selection.projection.newton import Predictions, Submodel

# Fewer draws are projected on more rows, where they differ less. S of them cost the elpd of p
# columns about p / 2S, so the fewest are twice the columns, within this range.
MOST_DRAWS, FEWEST_DRAWS, PROJECTED_CELLS = 400, (25, 100), 200_000
BLOCK_CELLS = 2**20
# A plain slope's λ, as a share of what all the rows would say of a column of unit size. Any more
# would bend the path through columns as alike as a spectrum's, whose slopes are huge.
RIDGE = 1e-13


class Reference:
    """Its `draws` were fitted to the rows at the `training` positions.

    Attributes:
        average: Its predictions averaged over the draws, which is all that a search needs.
        anchor: Each column's mean coefficient.
        precision: Each column's λ.
    """

    def __init__(
        self, family: Family, columns: Columns, draws: Mapping[str, Array], training: Array
    ) -> None:
        self.columns, self._likelihood = columns, likelihood_of(family)
        self.positions, kinds = np.unique(columns.first_alike[training], return_inverse=True)
        weights = np.bincount(kinds, columns.rows.multiplicity[training])
        self._rows = columns.rows[self.positions].having(multiplicity=weights)

        count, name = len(next(iter(draws.values()))), self._likelihood.dispersion or ""
        self._is_dispersion_free = name in draws
        self._dispersion = draws.get(name, np.full(count, family.fixed.get(name, 0.0)))
        self._values, precision, self._groups = columns.coefficients(draws, count)
        fewest = np.clip(2 * len(precision), *FEWEST_DRAWS)
        projected = int(np.clip(PROJECTED_CELLS // len(weights), fewest, MOST_DRAWS))
        self._keep_draws(10 * projected)
        self.anchor = self._values.mean(axis=1, keepdims=True)
        self.average = self._averaged()
        self.precision = precision + RIDGE * self.average.information.sum()
        self._keep_draws(projected)

    def submodel(self, choices: Collection[int]) -> Submodel:
        """To project the `average` onto."""
        own = self._with_groups(dense := [0, *self.columns.of(choices)])
        return Submodel(self._matrix(self.positions, dense), self.anchor[own], self.precision[own])

    def own_scores(self, held_out: Array) -> Array:
        """The log predictive density of the rows at these positions."""
        return self._scores(held_out, self._matrix(held_out), self._values, self._dispersion)

    def scores(self, choices: Collection[int], held_out: Array) -> Array:
        """The same under a submodel."""
        matrix = self._matrix(held_out, [0, *self.columns.of(choices)])
        return self._scores(held_out, matrix, *self.projected(choices))

    def projected(self, choices: Collection[int]) -> tuple[Array, Array]:
        """A submodel's coefficients as (column, draw), and its dispersion."""
        own = self._with_groups(dense := [0, *self.columns.of(choices)])
        matrix, whole = self._matrix(self.positions, dense), self._matrix(self.positions)
        coefficients, dispersions = [], []
        for some in self._blocks:
            full = self._predictions(whole, some)
            found = Submodel(matrix, self._values[own, some], self.precision[own]).project(full)
            coefficients.append(found.coefficients)
            dispersions.append(
                self._likelihood.widened(self._rows, found.eta, full.mean, full.dispersion)
                if self._is_dispersion_free
                else full.dispersion
            )
        return np.hstack(coefficients), np.concatenate(dispersions)

    @property
    def _blocks(self) -> list[slice]:
        return blocks(len(self._dispersion), BLOCK_CELLS // len(self._rows))

    def _keep_draws(self, count: int) -> None:
        chosen = evenly_spaced(count, len(self._dispersion))
        self._values, self._dispersion = self._values[:, chosen], self._dispersion[chosen]

    def _with_groups(self, dense: list[int]) -> Array:
        return np.r_[dense, self.columns.dense.shape[1] : len(self._values)].astype(int)

    def _matrix(self, positions: Array, dense: list[int] | None = None) -> Any:
        matrix = (self.columns.dense if dense is None else self.columns.dense[:, dense])[positions]
        if not self._groups.shape[1]:
            return matrix
        return sparse.hstack([sparse.csr_array(matrix), self._groups[positions]], format="csr")

    def _predictions(self, whole: Any, some: slice) -> Predictions:
        eta = whole @ self._values[:, some] + self._rows.offset[:, None]
        mean = self._likelihood.mean(eta)
        return Predictions(self._likelihood, self._rows, eta, mean, self._dispersion[some])

    def _averaged(self) -> Predictions:
        whole = self._matrix(self.positions)
        sums = (self._predictions(whole, some).mean.sum(axis=1) for some in self._blocks)
        mean = np.sum([*sums], axis=0)[:, None] / len(self._dispersion)
        eta = whole @ self.anchor + self._rows.offset[:, None]
        dispersion = np.median(self._dispersion, keepdims=True)
        return Predictions(self._likelihood, self._rows, eta, mean, dispersion)

    @np.errstate(over="ignore")
    def _scores(self, held_out: Array, matrix: Any, values: Array, dispersion: Array) -> Array:
        rows = self.columns.rows[held_out]
        eta = matrix @ values + rows.offset[:, None]
        each = self._likelihood.log_density(rows, eta, dispersion)
        return special.logsumexp(each, axis=1) - np.log(len(dispersion))
