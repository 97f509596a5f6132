"""What is done about a table's gaps and twin columns. What that learns is kept in `Constants`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo._support.arrays import Array
from bayeszoo._support.text import counted
from bayeszoo.data.gaps import imputable
from bayeszoo.errors import InputError, listing, require_between, require_flag
from bayeszoo.findings import Finding
from bayeszoo.formula.functions import FACTOR_FUNCTIONS
from bayeszoo.formula.terms import Formula, by_of

# Up to these shares of the rows, dropping or filling them is only noted.
FEW_DROPPED, FEW_FILLED = 0.1, 0.05


def check_repairs(
    impute: object,
    drop_correlated: object,
    why_not_multiple: str = "a baseline has no posterior to draw the gaps from",
) -> None:
    if not isinstance(impute, str):
        require_flag("impute", impute)
    elif impute != "multiple":
        raise InputError(f"impute must be True, False or 'multiple', not {impute!r}.")
    elif why_not_multiple:
        raise InputError(f"impute='multiple' does not apply: {why_not_multiple}. Use impute=True.")
    if drop_correlated is not None:
        require_between("drop_correlated", drop_correlated, 0, 1)


def learn_fills(formula: Formula, table: pd.DataFrame, multiple: bool) -> dict[str, Any]:
    """Each predictor's median or commonest level. Responses, offsets and groups get none."""
    rows = table.dropna(subset=formula.response_columns)
    names = [name for factor in formula.factors for name in factor.columns]
    names = imputable(formula, table) if multiple else names
    as_levels = {k for f in formula.factors if f.function in FACTOR_FUNCTIONS for k in f.columns}
    fills = {}
    for name in dict.fromkeys(names):
        if name in formula.response_columns + formula.known_columns + formula.series_columns:
            continue
        values = rows[name].dropna()
        if values.empty:
            raise InputError(f"Column {name!r} has no value to impute its gaps from.")
        is_number = values.dtype.kind in "fM" and name not in as_levels and values.nunique() > 2
        fills[name] = values.median() if is_number else values.mode().iloc[0]
    return fills


def dropped_rows_finding(
    table: pd.DataFrame, complete: Array, words: Mapping[str, list[str]]
) -> list[Finding]:
    """`words` are those that stood for gaps in a file, by column."""
    if not len(table):
        raise InputError("The table has no rows.")
    if complete.all():
        return []
    gaps = ", ".join(
        f"{n:,} in {name!r}" + (f" (written {listing(words[name])})" if name in words else "")
        for name, n in table.isna().sum().items()
        if n
    )
    if not complete.any():
        raise InputError(f"No rows are left once missing values are dropped: {gaps}.")
    dropped = counted(int((~complete).sum()), "row")
    message = f"Dropped {dropped} of {len(table):,} for missing values: {gaps}."
    return [Finding("dropped_rows", message, note=bool(complete.mean() >= 1 - FEW_DROPPED))]


def imputation_finding(table: pd.DataFrame, fills: Mapping[str, Any]) -> list[Finding]:
    counts = table[list(fills)].isna().sum()
    parts = [f"{count:,} in {name!r} with {fills[name]}" for name, count in counts.items() if count]
    message = f"Filled gaps: {', '.join(parts)}. The intervals treat these values as known."
    are_few = bool(counts.max() <= FEW_FILLED * len(table))
    return [Finding("imputed", message, note=are_few)] if parts else []


def correlated_terms(formula: Formula, values: Mapping[Any, Any], limit: float) -> dict[str, str]:
    """Each lone numeric term that correlates above `limit` with an earlier one, and that one."""
    needed = {factor for term in formula.terms if len(term) > 1 for factor in term}
    needed |= {argument for smooth in formula.smooths for argument in smooth.arguments}
    needed |= set(filter(None, map(by_of, formula.smooths)))
    kept: dict[str, Array] = {}
    dropped = {}
    for factor in (term[0] for term in formula.terms if len(term) == 1):
        column = values[factor]
        if type(column) is not np.ndarray or column.ndim > 1 or not np.ptp(column):
            continue
        unit = (column - column.mean()) / column.std()
        twins = [label for label, other in kept.items() if abs(unit @ other) > limit * len(unit)]
        if twins and factor not in needed:
            dropped[factor.label] = twins[0]
        else:
            kept[factor.label] = unit
    return dropped


def without_terms(formula: Formula, dropped: Mapping[str, str]) -> tuple[Formula, list[Finding]]:
    terms = tuple(term for term in formula.terms if len(term) > 1 or term[0].label not in dropped)
    pairs = ", ".join(f"{label!r} (with {twin!r})" for label, twin in dropped.items())
    finding = Finding("dropped_correlated", f"Left out for their correlation: {pairs}.")
    return replace(formula, terms=terms), [finding] if dropped else []
