"""A table's columns as plain values, whatever kind of frame and types they came in."""

import datetime
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_numeric_dtype

from bayeszoo._support.arrays import Array
from bayeszoo.errors import InputError, listing, unknown
from bayeszoo.io import cells

# Where a table's `attrs` keep a description of each column, by its name.
LABELS = "labels"
_UNDETECTED = r"[<>≤≥].*|n\.?d\.?|b[dq]l|blo?[dq]|l?lo[dq]|tntc|(?:not |un|non-?)detect.*"


def as_frame(data: Any) -> pd.DataFrame:
    if type(data).__module__.startswith("polars.dataframe"):
        data = _from_polars(data)
    if not isinstance(data, pd.DataFrame):
        raise InputError(
            f"The data must be a pandas or Polars DataFrame, not {type(data).__name__}. "
            "Read a file with bz.read_table(path)."
        )
    if data.columns.dtype == "str" and data.columns.name is None and not data.columns.hasnans:
        return data.copy(deep=False)  # a new index would take ten times as long
    return data.set_axis([str(name) for name in data.columns], axis=1)


def _from_polars(frame: Any) -> pd.DataFrame:
    # Unlike an Enum, a Polars Categorical declares no order: it lists levels as it met them.
    unordered = [name for name, kind in frame.schema.items() if str(kind).startswith("Categ")]
    table = frame.cast(dict.fromkeys(unordered, str)).to_pandas()
    for column in frame:
        # With gaps these would become floats, and long identifiers would lose digits.
        if column.dtype.is_integer() and (table[column.name].abs() >= cells.EXACT_BELOW).any():
            table[column.name] = column.to_pandas(use_pyarrow_extension_array=True)
    return table


def pick(table: pd.DataFrame, name: str) -> pd.Series:
    if name not in table.columns:
        raise unknown("column", name, table.columns)
    if isinstance(column := table[name], pd.DataFrame):
        raise InputError(f"The table has several columns named {name!r}. Rename all but one.")
    return column


def described(table: pd.DataFrame, names: Iterable[str]) -> dict[str, str]:
    """The descriptions that came with the table, for those of these columns that have one."""
    labels = table.attrs.get(LABELS)
    if not isinstance(labels, Mapping):  # attrs are anyone's, so this may be something else
        return {}
    texts = {name: labels.get(name) for name in names}
    return {k: " ".join(v.split()) for k, v in texts.items() if isinstance(v, str) and v.strip()}


def plain(column: pd.Series) -> pd.Series:
    """The column as numbers, booleans or dates, even if they are spelt out, or else as text."""
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if column.dtype.kind == "M":
        stamps = pd.to_datetime(column.astype(object)) if _is_arrow(column) else column
        return stamps.dt.as_unit("us")
    if column.dtype.kind in "biuf":
        return column
    names, codes = distinct_names(column)
    if cells.are_plain_words(names):
        return column
    gaps = cells.is_gap(text := cells.tidy(names))
    filled = text[~gaps] if gaps.any() else text
    readings = cells.number_readings(filled)
    if len(readings) == 2 and not text.str.contains(",").any():
        del readings[","]
    if len(readings) == 1:
        (values,) = readings.values()
    elif (values := cells.booleans_or_dates(filled)) is None:
        return column
    return (
        cells.with_missing(values, gaps).reindex(codes).set_axis(column.index).rename(column.name)
    )


def is_spelt(column: pd.Series) -> bool:
    """Whether the cells are text, and so still have the spelling that they were given."""
    values = column.cat.categories if column.dtype == "category" else column
    return infer_dtype(values) in ("string", "mixed", "mixed-integer")


def distinct_text(column: pd.Series) -> tuple[pd.Series, Array]:
    """The column's distinct values as tidy text, and which of them each row has, or -1."""
    names, codes = distinct_names(column)
    return cells.tidy(names), codes


def distinct_names(column: pd.Series) -> tuple[list[str], Array]:
    """As `distinct_text`, before tidying."""
    values = column.astype(object) if _is_arrow(column) or column.dtype == "category" else column
    if (held := infer_dtype(values)) in ("timedelta", "timedelta64", "time", "complex", "bytes"):
        raise InputError(f"Column {column.name!r} holds {held} values. Convert it to numbers.")
    try:
        codes, distinct = pd.factorize(values.array if values.dtype == "string" else values)
    except TypeError:
        raise InputError(f"Column {column.name!r} must hold one plain value in a cell.") from None
    return [level_name(value) for value in distinct.tolist()], codes


def as_numbers(column: pd.Series) -> Array:
    """A typed column's numbers. A date is a count of days from the start of 1970."""
    if column.dtype.kind == "M":
        return (column.to_numpy(cells.DATE_TYPE) - np.datetime64(0, "D")) / np.timedelta64(1, "D")
    return column.to_numpy(float)


def as_levels(names: Sequence[str]) -> list[Any]:
    """The reverse of `level_name`, as far as it can be told: whole numbers if all are."""
    are_whole = all(re.fullmatch(r"0|-?[1-9][0-9]{0,14}", name) for name in names)
    return [int(name) if are_whole else name for name in names]


def level_name(value: object) -> str:
    """A level as text, the same whether it was stored as 2, 2.0 or '2'."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    if isinstance(value, datetime.date):
        return str(value).removesuffix(" 00:00:00")
    return str(value)


def odd_cell(values: Any) -> str:
    """The value to blame when a column of text should have been numbers."""
    # Its row may have been dropped for a gap, as a row of units often is, but its level stays.
    distinct = values.categories if isinstance(values, pd.Categorical) else values.dropna().unique()
    text = cells.tidy([level_name(value) for value in distinct])
    fits = max((cells.is_number(text, mark) for mark in ".,"), key=np.sum) | cells.is_gap(text)
    return text[fits.argmin()]


def limit_advice(cell: str) -> str:
    """What to do about a response such as `<0.5` or `ND`. For any other cell, nothing."""
    text = cells.tidy([cell])
    harm = "Keep such rows, since leaving them out biases the fit."
    if cells.is_marked_limit(text)[0]:
        setting = "censor_below" if text[0][0] in "<≤" else "censor_above"
        bare = cells.without_marks(text)
        limit = next(iter(cells.number_readings(bare).values()))[0]
        return (
            f"{harm} Give {setting}={limit:.15g} to a model that takes it, such as Linear, "
            "LogNormal or Poisson, and each such cell is censored at its limit."
        )
    if cells.matches(text, _UNDETECTED)[0]:
        return (
            f"If it means past a limit, write that limit, as in <0.5, and give censor_below or "
            f"censor_above. {harm}"
        )
    return ""


def holds_text(values: Any) -> bool:
    return isinstance(values, pd.Categorical) and not is_numeric_dtype(values.categories)


def recode(values: Any, levels: list[str], name: str) -> pd.Categorical:
    """Express values as a factor with these levels, refusing any other value."""
    is_plain_factor = isinstance(values, pd.Categorical) and not values.ordered
    if is_plain_factor and values.categories.tolist() == levels:
        return values
    return pd.Categorical.from_codes(level_codes(values, levels, name), levels)


def level_codes(values: Any, levels: list[Any], name: str) -> Array:
    """Each value's position among the levels, or -1 if it is missing."""
    factor = values if isinstance(values, pd.Categorical) else pd.Categorical(values)
    names = [level_name(value) for value in factor.categories.tolist()]
    return codes_of_names(names, factor.codes, levels, name)


def codes_of_names(
    names: Sequence[str | None], codes: Array, levels: list[Any], name: str
) -> Array:
    """As `level_codes`, of values that are given by their positions among `names`."""
    positions: dict[str | None, int] = {level_name(v): code for code, v in enumerate(levels)}
    found = dict.fromkeys(compress(names, _occurring(codes, len(names))))
    if unseen := [v for v in found if v is not None and v not in positions]:
        raise InputError(
            f"{name!r} has the value {listing(unseen, 5)}, which was not seen in training. "
            f"Known levels: {listing(positions, 30)}."
        )
    # The extra last entry keeps a missing value's code of -1.
    return np.array([*(positions.get(v, -1) for v in names), -1])[codes]


def occurring(factor: pd.Categorical) -> Array:
    """Which of its categories some value has."""
    return _occurring(factor.codes, len(factor.categories))


def _occurring(codes: Array, count: int) -> Array:
    return np.bincount(codes.astype(int) + 1, minlength=count + 1)[1:] > 0


def _is_arrow(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.ArrowDtype)
