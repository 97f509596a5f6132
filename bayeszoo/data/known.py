"""What can be known of a row beside its response, by the name of the setting that gives it."""

import numpy as np
import pandas as pd

from bayeszoo._support.arrays import Array
from bayeszoo.data.rows import Rows
from bayeszoo.errors import InputError
from bayeszoo.formula.expressions import Expression
from bayeszoo.formula.terms import Formula
from bayeszoo.io.columns import holds_text, odd_cell

# How much a row counts, and how it was drawn. These never reach a likelihood.
WEIGHTING = ("counts", "sampling_weights", "clusters", "strata")
LABELS = ("clusters", "strata")
LIMITS = ("censor_below", "censor_above")
# How a response came to be recorded. A prediction is of the response itself, and ignores these.
OF_THE_RECORD = (*LIMITS, "event", "until", "entry")
# An empty cell in these means that there is no such limit, and is no gap.
MAY_BE_EMPTY = (*LIMITS, "until")
# Numbers on the scale of the response's column.
IN_RESPONSE_UNITS = (*LIMITS, "until", "entry")


def known_numbers(name: str, expression: Expression, table: pd.DataFrame) -> Array:
    """A setting's value on each row, which is NaN if the table lacks its column."""
    is_given = all(column in table for column in expression.columns)
    values = expression.evaluate(table, {}) if is_given else np.nan
    if holds_text(values):
        cell = odd_cell(values)
        message = f"{name} must be numbers, but {expression.label!r} has {cell!r}."
        if name == "event":
            example = f"{expression.source} == '…'"
            message += f' Say which value means the event, as in event="{example}".'
        raise InputError(message)
    return np.full(len(table), values, dtype=float)


def with_empty_starts(formula: Formula, table: pd.DataFrame) -> pd.DataFrame:
    """A row with an `until` and no time had its event at any time since it entered."""
    known, start = dict(formula.known), formula.response
    if not start or start.columns[0] not in table:
        return table
    times = table[start.columns[0]]
    is_open = times.isna() & np.isfinite(known_numbers("until", known["until"], table))
    if not is_open.any():
        return table
    entry = known_numbers("entry", known["entry"], table) if "entry" in known else 0.0
    return table.assign(**{start.columns[0]: times.mask(is_open, entry)})


def check_errors(rows: Rows) -> None:
    errors = rows.arrays.get("se", np.ones(0))
    if (row := rows.first((errors <= 0) | np.isinf(errors))) is not None:
        raise InputError(
            f"A standard error must be above zero, but row {rows.index[row]} has {errors[row]:g}."
        )


def require_clear_units(formula: Formula) -> None:
    response = formula.response
    for name, _ in formula.known:
        if name in IN_RESPONSE_UNITS and response and not response.is_column:
            raise InputError(
                f"{name} could be in the units of {response.label} or of its column. Make the "
                "response a column of its own, or for a logarithm use LogNormal."
            )
