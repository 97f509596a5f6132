"""The rows that an answer is averaged over, and what each counts for."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayeszoo._support import limits
from bayeszoo._support.arrays import Array
from bayeszoo.data.auxiliary import Auxiliary
from bayeszoo.data.counterfactuals import has_levels
from bayeszoo.data.design import Design
from bayeszoo.data.schema.kinds import Numbers
from bayeszoo.errors import InputError, require_choice, warn
from bayeszoo.formula.exposures import exposure_columns
from bayeszoo.io.columns import as_numbers, pick
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.properties import Property
from bayeszoo.questions.hierarchy import Parents
from bayeszoo.questions.row_uncertainty import RowUncertainty


@dataclass(frozen=True, eq=False)
class Population:
    """Typed, complete rows of the predictors.

    Attributes:
        source: The same rows as they were given, with any further columns.
        in_training: If they bring their responses, each one's position among the training rows, or
            −1 if it is not one of them.
    """

    table: pd.DataFrame
    source: pd.DataFrame
    weights: Array
    uncertainty: RowUncertainty
    description: str
    in_training: Array | None = None

    @classmethod
    def of_training(
        cls,
        posterior: FormulaPosterior,
        weights: str | None,
        limit: int | None,
        exposures: Sequence[str],
    ) -> "Population":
        """With a `limit`, so many at random. If they are no random sample, all are needed.

        Args:
            exposures: Those that will be set to one value. Rows count by their own.
        """
        design, total = posterior.design, len(posterior.design.used)
        is_random = posterior.has(Property.RANDOM_SAMPLE)
        chosen = posterior.some_rows(limit if limit and is_random else total)
        source = design.used if len(chosen) == total else design.used.iloc[chosen]
        source = source.reset_index(drop=True)
        text = "the rows used" if len(chosen) == total else f"{len(chosen):,} random rows"
        if weights is None:
            trials = design.training.arrays.get("trials", 1)
            own = (design.training.multiplicity * trials)[chosen]
            own = own * source[[*exposures]].to_numpy(float).prod(axis=1)
            sizes = [a.size for k, a in design.auxiliaries.items() if a.size and k != "counts"]
            text += _counted_by([*sizes, *(f"own {name!r}" for name in exposures)])
        else:
            own = _weights(source, weights, is_training=True)
            text += f" (weighted by {weights!r})"
        in_sample = None if is_random else chosen
        uncertainty = RowUncertainty(posterior, in_sample, left_out=1 - len(chosen) / total)
        table = posterior.with_true_values(source[design.formula.predictor_columns], chosen)
        return cls(table, source, own, uncertainty, text, chosen)

    @classmethod
    def of_rows(
        cls,
        posterior: FormulaPosterior,
        source: pd.DataFrame,
        weights: str | None,
        ignored: Collection[str],
        exposures: Sequence[str],
    ) -> "Population":
        """A user's rows, in which the `ignored` columns may be absent or hold anything."""
        design = posterior.design
        if weights is None:
            own, sizes = _own_weights(design, source, exposures)
            text = f"the given rows{_counted_by(sizes)}"
        else:
            own = _weights(source, weights, is_training=False)
            text = f"the given rows (weighted by {weights!r})"
        names = [name for name in design.formula.predictor_columns if name not in ignored]
        table, copy_of = posterior.completions(source, names)
        own = own[copy_of] / np.bincount(copy_of)[copy_of]
        complete = table.notna().all(axis=1).to_numpy() & ~np.isnan(own)
        if not complete.any():
            raise InputError("No row is complete, so there is nothing to average over.")
        if not complete.all():
            warn(f"Left out {(~complete).sum():,} of the {len(source):,} rows, for missing values.")
        is_filled = len(table) > len(source)
        table, source = table[complete], source.iloc[copy_of[complete]]
        formula = design.formula
        in_training = _among_training(design, source, table, formula.response_columns)
        # Rows that bring the study's own columns are its sample, or part of it, and no census.
        own_columns = formula.known_columns or formula.response_columns
        is_random = posterior.has(Property.RANDOM_SAMPLE)
        in_sample = None if is_random else _among_training(design, source, table, own_columns)
        uncertainty = RowUncertainty(posterior, in_sample, copy_of[complete] if is_filled else None)
        first = np.zeros(len(table), int)
        table = table.assign(**{name: design.used[name].array[first] for name in ignored})
        table, source = table.reset_index(drop=True), source.reset_index(drop=True)
        table = posterior.with_true_values(table, in_training)
        return cls(table, source, own[complete], uncertainty, text, in_training)

    def balanced(self, within: Sequence[str], held: Collection[str]) -> "Population":
        """Each combination of the levels once, with the numbers at their means.

        Args:
            held: Columns that will be set or are not needed, and so are not crossed.
        """
        posterior, table = self.uncertainty.posterior, self.table
        for name in within:
            require_choice("predictor", name, list(table))
        factors = [k for k in table if k in within or has_levels(posterior.design, k)]
        crossed = [name for name in factors if name in within or name not in held]
        size = math.prod(table[name].nunique() for name in crossed)
        advice = "Set some factors with at=, or average over rows."
        limits.require_within(limits.BALANCED_CELLS, size, "Cells of the balanced grid", advice)
        grid = table.iloc[:1].drop(columns=crossed)
        for name in crossed:
            grid = grid.merge(table[[name]].drop_duplicates(), how="cross")
        grid = grid.assign(**{k: _mean(table[k], self.weights) for k in table if k not in factors})
        text = "all combinations of levels (with numbers at their means)"
        return Population(grid, grid, np.ones(len(grid)), RowUncertainty(posterior), text)


def pooled_by(posterior: FormulaPosterior) -> list[str]:
    """The exposures that rows count by. Only under a log link is a mean in proportion to them."""
    outcome = posterior.outcome
    is_rate = outcome and outcome.family.link_function.ratio in ("rate", "mean", "median")
    return exposure_columns(posterior.design.formula) if is_rate else []


def with_parents(
    design: Design, table: pd.DataFrame, parents: Parents, ignored: Sequence[str]
) -> pd.DataFrame:
    """With the columns that the rows' own groups imply."""
    implied = {
        name: parents.column(name, design.as_typed(table, key))
        for name, (key, _) in parents.lookups.items()
        if name not in ignored and not set(key) & set(ignored)
    }
    return table.assign(**implied)


def column_of(table: pd.DataFrame, name: str, is_training: bool) -> pd.Series:
    if is_training and name not in table:
        raise InputError(
            f"A fit keeps only the columns of its formula, and {name!r} is not one of them. "
            "Give the table as rows=."
        )
    return pick(table, name).reset_index(drop=True)


def _weights(source: pd.DataFrame, name: str, is_training: bool) -> Array:
    if not isinstance(name, str):
        raise InputError("weights must be the name of a column of the rows, or 'equal'.")
    weights = np.asarray(Numbers().read(column_of(source, name, is_training)), float)
    _require_weights(np.isfinite(weights) & (weights >= 0), weights, name, source)
    return weights


def _own_weights(
    design: Design, source: pd.DataFrame, exposures: Sequence[str]
) -> tuple[Array, list[str]]:
    """The product of the model's own weights, as far as the rows have them, and which those are."""
    weights, sizes = np.ones(len(source)), list[str]()
    found = [
        (name, a.size, Auxiliary.numbers(a, design.as_typed(source, a.expression.columns)))
        for name, a in design.auxiliaries.items()
        if a.size and a.expression.columns and set(a.expression.columns) <= set(source)
    ]
    found += [
        (name, f"own {name!r}", as_numbers(design.as_typed(source, [name])[name]))
        for name in exposures
        if name in source
    ]
    for name, size, values in found:
        if not np.isnan(values).all():
            _require_weights(~(values < 0) & ~np.isinf(values), values, name, source)
            weights, sizes = weights * values, [*sizes, size]
    return weights, sizes


def _require_weights(is_valid: Array, weights: Array, name: str, source: pd.DataFrame) -> None:
    if len(bad := np.flatnonzero(~is_valid)):
        raise InputError(
            f"Weights must be zero or more, but {name!r} is {weights[bad[0]]:g} in row "
            f"{source.index[bad[0]]}."
        )


def _counted_by(sizes: Sequence[str]) -> str:
    return f" (each by its {' and '.join(sizes)})" if sizes else ""


def _among_training(
    design: Design, source: pd.DataFrame, table: pd.DataFrame, further: list[str]
) -> Array | None:
    """Each row's position, by its predictors and further columns. None if it lacks those."""
    if not set(further) <= set(source):
        return None
    try:
        theirs = pd.concat(
            [table, design.as_typed(source, [k for k in further if k not in table])], axis=1
        )
    except InputError:  # the question does not need them, so they may hold anything
        return None
    numbered = []
    for rows in (design.as_typed(design.used, list(theirs)), theirs):
        keys = pd.util.hash_pandas_object(rows, index=False).reset_index(drop=True)
        # Rows that are alike are matched in order.
        numbered.append(pd.MultiIndex.from_arrays([keys, keys.groupby(keys).cumcount()]))
    return numbered[0].get_indexer(numbered[1])


def _mean(column: pd.Series, weights: Array) -> object:
    mean = np.average(as_numbers(column), weights=weights)
    if column.dtype.kind != "M":
        return mean
    return column.iloc[0] + pd.Timedelta(days=mean - as_numbers(column)[0]).round("s")
