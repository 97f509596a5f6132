"""Predictions averaged over rows, draw by draw. Every question about a fit comes down to this."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayeszoo._support.arrays import Array
from bayeszoo.data.counterfactuals import Counterfactuals, distinct_values
from bayeszoo.data.rows import Rows
from bayeszoo.models.predictor import Predictor
from bayeszoo.posterior.estimands import Estimand
from bayeszoo.posterior.fitted import FormulaPosterior


@dataclass(frozen=True, eq=False)
class Averager:
    """Averages one estimand, on at most `draws` of a posterior's draws."""

    posterior: FormulaPosterior
    estimand: Estimand
    draws: int

    @cached_property
    def predictor(self) -> Predictor:
        return self.estimand.predictor(self.posterior, self.draws)

    def total(self, rows: Rows, shares: Array) -> Array:
        """Draws of Σᵢ shareᵢ · estimateᵢ, as (draw, class). A number has one class.

        Shares that sum to one give a mean, and ones of both signs a contrast. Memory stays bounded,
        since rows are taken in blocks, unless they are correlated given a draw.
        """
        if self.predictor.joint_rows:
            return self.totals([(rows, shares)])[0]
        if self.predictor.is_linear:
            rows, shares = _mean_rows(rows, shares)
        else:
            rows = rows.having(multiplicity=shares).merged()
            shares = rows.multiplicity
        work, rows = self.predictor.weighted_sum, rows.having(share=shares)
        total = np.sum(self.posterior.over_blocks(work, rows, "", self.draws), axis=0)
        return total.reshape(len(total), -1)

    def totals(self, cells: Iterable[tuple[Rows, Array]]) -> list[Array]:
        """The `total` of each, in draws that can be compared with each other."""
        if not self.predictor.joint_rows:
            return [self.total(*cell) for cell in cells]
        merged = [rows.having(multiplicity=shares).merged() for rows, shares in cells]
        together = sum(merged[1:], merged[0])
        cell_of_row = np.repeat(np.arange(len(merged)), [len(rows) for rows in merged])
        shares = np.eye(len(merged))[cell_of_row] * together.multiplicity[:, None]
        rng = np.random.default_rng(self.posterior.seed_for_simulation())
        return list(self.predictor.joint_sums(together, shares, rng).T[..., None])


def population_rows(posterior: FormulaPosterior, limit: int) -> tuple[Counterfactuals, Array]:
    """At most `limit` training rows to average over the population of groups, and their shares."""
    design, chosen = posterior.design, posterior.some_rows(limit)
    used = design.used.iloc[chosen][design.formula.predictor_columns]
    completed = Estimand("population").completed(design, used)
    return Counterfactuals(design, completed), design.shares(chosen)


def idle_columns(posterior: FormulaPosterior) -> list[str]:
    """The columns that only another parameter's formula uses, if that leaves the estimate alone."""
    design, formula = posterior.design, posterior.design.formula
    in_main = replace(formula, parameters=()).predictor_columns
    some, idle = Counterfactuals(design, design.used[:20]), []
    for name in formula.predictor_columns:
        if name not in in_main:
            values = distinct_values(design, name)
            one, other = (
                posterior.predictor_on(25).estimate(some.with_values({name: value}))
                for value in (values[0], values[-1])
            )
            if np.allclose(one, other, rtol=1e-9, atol=0):
                idle.append(name)
    return idle


def _mean_rows(rows: Rows, shares: Array) -> tuple[Rows, Array]:
    """One row for the positive shares and one for the negative, with the same linear total."""
    sides = np.array([side for side in (shares.clip(min=0), shares.clip(max=0)) if side.any()])
    totals = sides.sum(axis=1)
    arrays = {name: sides / totals[:, None] @ array for name, array in rows.arrays.items()}
    return Rows(rows.index[: len(sides)], arrays), totals
