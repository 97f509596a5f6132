"""Best subset selection for least squares."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold

from bayeszoo._support.arrays import Array
from bayeszoo._support.display import table_html
from bayeszoo._support.process_settings import computation
from bayeszoo.classical.least_squares import LeastSquares
from bayeszoo.data.design import Design
from bayeszoo.errors import InputError, require_choice, require_count
from bayeszoo.models.families.linear import Linear
from bayeszoo.posterior.fitted import design_for

MAX_TERMS = 16


@dataclass(frozen=True, eq=False)
class Subsets:
    """The result of `best_subset`.

    Attributes:
        table: A row for each subset, by its formula, the best first.
    """

    table: pd.DataFrame

    @property
    def best(self) -> str:
        """The formula of the best subset."""
        return self.table.index[0]

    def __repr__(self) -> str:
        return self.table.head(10).to_string()

    def _repr_html_(self) -> str:
        best = self.table.head(10)
        shown = best.map(lambda value: f"{value:,.6g}")  # rivals may differ only in late digits
        return table_html(shown, [f"The best {len(best)} of {len(self.table):,} subsets."])


@computation
def best_subset(
    formula: str, data: pd.DataFrame, *, criterion: str = "cp", folds: int = 10, seed: int = 0
) -> Subsets:
    """Rank every subset of a formula's terms, all on the rows that are complete for the whole.

    A factor enters with all its levels, and an interaction only with the terms that it contains.
    For a Bayesian fit, other families or more terms, use `select`.

    Args:
        formula: The largest model, with an intercept and at most 16 terms.
        data: The table.
        criterion: `"cp"` for Mallows' Cp, `"adj_r2"` for adjusted R², or `"cv"` for the mean
            squared error of cross-validation. That keeps the whole table's basis for a term such
            as `bs(x)`, which never depends on the response.
        folds: For `"cv"`.
        seed: For its split into folds.

    Returns:
        A `table` of the subsets, and the formula of the `best`.

    Example:
        ```python
        cars = bz.dataset("auto")
        best = bz.best_subset("mpg ~ weight + year + acceleration", cars).best
        print(bz.ols(best, cars))
        ```
    """
    require_choice("criterion", criterion, ("cp", "adj_r2", "cv"))
    if criterion != "cv" and (folds, seed) != (10, 0):
        raise InputError("folds and seed apply only with criterion='cv'.")
    design = design_for(Linear(formula), data)
    if len(design.formula.terms) > MAX_TERMS or not design.formula.intercept:
        raise InputError(
            f"best_subset needs an intercept and at most {MAX_TERMS} terms. For more, use select."
        )
    full, rows = LeastSquares(design), design.training
    centred = np.c_[rows.predictors, rows.response - rows.offset]
    centred -= centred.mean(axis=0)
    # The triangular factor has the same sums of squares as the table, in far fewer rows.
    factor = np.linalg.qr(centred, mode="r")
    table = pd.DataFrame.from_dict(
        {name: (len(columns), _rss(factor, columns)) for name, columns in _subsets(design)},
        orient="index",
        columns=["predictors", "rss"],
    ).rename_axis("formula")
    count = len(rows)
    table["r2"] = 1 - table["rss"] / _rss(factor, [])
    table["adj_r2"] = 1 - (1 - table["r2"]) * (count - 1) / (count - table["predictors"] - 1)
    table["cp"] = (table["rss"] + 2 * table["predictors"] * full.rse**2) / count
    if criterion == "cv":
        table["cv"] = _cross_validated(design, centred, folds, seed)
    return Subsets(table.sort_values(criterion, ascending=criterion != "adj_r2", kind="stable"))


def _subsets(design: Design) -> Iterator[tuple[str, list[int]]]:
    terms = design.formula.terms
    contained = [{j for j, other in enumerate(terms) if set(other) < set(term)} for term in terms]
    for size in range(len(terms) + 1):
        for chosen in combinations(range(len(terms)), size):
            if all(contained[i] <= set(chosen) for i in chosen):
                columns = [column for i in chosen for column in design.terms.layout.term_columns[i]]
                yield design.formula.spelt_with([terms[i] for i in chosen]), columns


def _cross_validated(design: Design, centred: Array, folds: int, seed: int) -> Array:
    require_count("folds", folds, 2)
    require_count("seed", seed, 0)
    if folds > len(centred):
        raise InputError(f"There are more folds than the {len(centred)} rows.")
    table = np.c_[np.ones(len(centred)), centred / np.r_[design.scales, 1]]
    subsets = [[0, *(column + 1 for column in columns)] for _, columns in _subsets(design)]
    errors = np.zeros(len(subsets))
    for rows in KFold(folds, shuffle=True, random_state=seed).split(table):
        training, held_out = (np.linalg.qr(table[part], mode="r") for part in rows)
        for position, columns in enumerate(subsets):
            weights = np.linalg.lstsq(training[:, columns], training[:, -1], rcond=1e-10)[0]
            errors[position] += np.square(held_out[:, columns] @ weights - held_out[:, -1]).sum()
    return errors / len(table)


def _rss(factor: Array, columns: list[int]) -> float:
    return float(np.linalg.qr(factor[:, [*columns, -1]], mode="r")[-1, -1] ** 2)
