"""A file's columns of text as a typed table. No column decides the values of another."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo._support.arrays import Array
from bayeszoo.errors import InputError
from bayeszoo.io import cells

# In a table's `attrs`, by column: the words among its levels that were read as gaps, and a few
# different spellings that were read as one number.
GAP_WORDS = "read_as_missing"
MERGED_SPELLINGS = "read_as_one_number"


def typed_table(
    columns: list[tuple[str, pd.Series]],
    decimal: str | None,
    sep: str | None,
    as_text: Collection[str],
) -> pd.DataFrame:
    """The table. A workbook has no `sep`. The columns `as_text` are kept as they are spelt."""
    gaps = [cells.is_gap(text) for _, text in columns]
    readings = [cells.number_readings(t[~g]) for (_, t), g in zip(columns, gaps, strict=True)]
    shown = {mark for reading in readings if len(reading) == 1 for mark in reading if mark}
    typed = []
    notes: dict[str, dict[str, list[str]]] = {}
    for (name, text), gap, reading in zip(columns, gaps, readings, strict=True):
        filled = text[~gap]
        values: Any
        if gap.all():
            gap = (text == "").to_numpy(bool)
            values = np.empty(0) if gap.all() else None
        elif reading:
            mark = next(iter(reading)) if len(reading) == 1 else decimal
            if mark is None:
                mark = _unshown_mark(name, filled, reading, sep, shown)
            values = _narrowest(filled, reading[mark])
            merged = _merged_spellings(filled, values)
            if name in as_text or (len(reading) == 1 and _are_codes(filled, values, merged)):
                values = None
            elif len(merged):
                notes.setdefault(MERGED_SPELLINGS, {})[name] = merged[:2].tolist()
        elif (values := cells.booleans_or_dates(filled)) is None:
            text = text.mask(~gap, _with_clear_limits(name, filled, decimal, sep, shown))
            gap = _gaps_among_levels(text)
            if words := sorted(set(text[gap]) - {""}):
                notes.setdefault(GAP_WORDS, {})[name] = words
        typed.append(
            text.astype("str").mask(gap) if values is None else cells.with_missing(values, gap)
        )
    table = _assembled([name for name, _ in columns], typed)
    table.attrs = notes
    return table


def _unshown_mark(
    name: str, text: pd.Series, readings: dict[str, Array], sep: str | None, shown: set[str]
) -> str:
    """The decimal mark of a column of numbers such as 1.234, which do not show it themselves.

    The column and the separator propose one. The marks `shown` by other columns can spare the
    question or raise it, but never propose the other.
    """
    has_commas = text.str.contains(",").any()
    mark = "," if has_commas and sep != "," else "."
    usual = not has_commas and (sep == "," or (sep != ";" and shown != {","}))
    if usual or shown == {mark}:
        return mark
    row = int((readings["."] != readings[","]).argmax())
    raise InputError(
        f"{text.iloc[row]!r} in column {name!r} could be {readings['.'][row]:g} or "
        f"{readings[','][row]:g}. Name the decimal mark with --decimal (decimal= in Python)"
    )


def _with_clear_limits(
    name: str, text: pd.Series, decimal: str | None, sep: str | None, shown: set[str]
) -> pd.Series:
    """Numbers beside cells such as `>5.000` stay text, which must keep the file's decimal mark."""
    if not cells.matches(text, "[<>≤≥].*").any():
        return text
    bare = cells.without_marks(text)
    if len(readings := cells.number_readings(bare)) < 2:
        return text
    numbers = readings[decimal or _unshown_mark(name, bare, readings, sep, shown)]
    spelt = zip(text, bare, numbers, strict=True)
    clear = [cell.removesuffix(digits) + f"{number:.15g}" for cell, digits, number in spelt]
    return pd.Series(clear, text.index, text.dtype)


def _narrowest(text: pd.Series, numbers: Array) -> Array:
    """As integers, to the last digit, if they are written as such and 64 bits hold them."""
    if cells.matches(text, r"[^.,e]+").all() and (abs(numbers) < cells.EXACT_BELOW).all():
        return numbers.astype(np.int64)
    if cells.matches(text, r"-?\d+").all() and (abs(numbers) < 2**63).all():
        return text.astype("int64[pyarrow]").to_numpy(np.int64)
    return numbers


def _merged_spellings(text: pd.Series, values: Array) -> pd.Series:
    """The distinct cells that have the same value as another, in the order of their values."""
    if len(pd.unique(values)) == text.nunique():
        return text[:0]
    spellings = text.set_axis(values).drop_duplicates()
    return spellings[spellings.index.duplicated(keep=False)].sort_index(kind="stable")


def _are_codes(text: pd.Series, values: Array, merged: pd.Series) -> bool:
    """Whether these numbers are written as only identifiers are, and would lose by conversion."""
    if cells.matches(text, r"0\d+").any():
        return True
    if values.dtype.kind == "f" and cells.matches(text, r"\d+").all():
        return True  # too long for any integer type
    # Measurements too can be typed as both 2.5 and 2.50, but they seldom repeat as groups do.
    decimals = merged[cells.matches(merged, r"\d+[.,]\d+")]
    return decimals.index.has_duplicates and text.nunique() <= len(text) / 2


def _gaps_among_levels(text: pd.Series) -> Array:
    gaps = cells.is_gap(text, doubtful=False)
    # NA is a level, such as North America, beside other codes or where gaps are left blank.
    if (text == "").any() or text[~gaps].str.fullmatch("[A-Z]{2,}").any():
        return gaps & (text != "NA").to_numpy(bool)
    return gaps


def _assembled(names: list[str], columns: list[pd.Series]) -> pd.DataFrame:
    """An unnamed first column that tells the rows apart is the index that a program wrote."""
    index = pd.RangeIndex(len(columns[0]))
    while (
        len(names) > 1 and re.fullmatch(r"|Unnamed: 0(\.\d+)?", names[0]) and columns[0].is_unique
    ):
        # In a matrix, even 1, 2, 3 are labels.
        is_matrix = len(columns) == len(index) + 1 and all(c.dtype.kind in "bif" for c in columns)
        if is_matrix or columns[0].tolist() not in (list(index), list(index + 1)):
            index = pd.Index(columns[0])
        names, columns = names[1:], columns[1:]
    names = [name or f"column {position}" for position, name in enumerate(names, 1)]
    return pd.concat(columns, axis=1).set_axis(names, axis=1).set_axis(index)
