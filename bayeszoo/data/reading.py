"""Tables from files, as people really save them."""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path

import clevercsv
import numpy as np
import pandas as pd
import python_calamine
import webencodings

from bayeszoo.arrays import Array
from bayeszoo.data import cells
from bayeszoo.data.sheet import Line, text_columns
from bayeszoo.errors import InputError, listing, require_choice, unknown
from bayeszoo.files import PathLike, as_path

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
# In a table's `attrs`: by column, the words among its levels that were read as gaps.
GAP_WORDS = "read_as_missing"


def read_table(
    path: PathLike,
    *,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, OpenDocument or Parquet file.

    The options are needed only where the file is ambiguous, and then a message asks for them.

    Args:
        sep: The character between cells.
        decimal: `"."` or `","`.
        encoding: Such as `"cp1250"`. By default UTF-8, or what a byte-order mark says.
        sheet: A workbook's sheet, by name or by position from 0.
    """
    path = as_path(path)
    suffix = path.suffix.lower()
    given = {"sep": sep, "decimal": decimal, "encoding": encoding, "sheet": sheet}
    usable = ("sheet", "decimal") if suffix in WORKBOOKS else ("sep", "decimal", "encoding")
    for name, value in given.items():
        if value is not None and (suffix in PARQUET or name not in usable):
            raise InputError(f"The option {name} does not apply to {path.name!r}.")
    if decimal is not None:
        require_choice("decimal mark", decimal, (".", ","))
    try:
        with path.open("rb") as file:
            if suffix in PARQUET:
                return pd.read_parquet(file)
            if suffix in WORKBOOKS:
                return _typed(text_columns(_sheet_lines(path, sheet)), decimal, ".")
            text = _decoded(file.read(), encoding)
        sep = _separator(text, sep)
        return _typed(text_columns(_text_lines(text, sep)), decimal, None if sep == ";" else ".")
    except (
        OSError,
        ValueError,
        csv.Error,
        clevercsv.Error,
        python_calamine.CalamineError,
    ) as error:
        cause = str(getattr(error, "strerror", None) or error).rstrip(".")
        raise InputError(f"Cannot read {str(path)!r}: {cause}.") from None


def _decoded(content: bytes, encoding: str | None) -> str:
    try:
        codec = webencodings.Encoding("given", codecs.lookup(encoding or "utf-8"))
        return webencodings.decode(content, codec, errors="strict")[0]
    except (UnicodeError, LookupError, TypeError):
        raise InputError(
            f"it is not {encoding or 'UTF-8'} text. Name its encoding with --encoding (encoding= "
            "in Python): cp1250 for Polish or Czech Windows, cp1252 for Western European"
        ) from None


def _separator(text: str, given: str | None) -> str:
    if given is None:
        sample = "\n".join(text[:200_000].replace("\0", "").splitlines()[:100])
        dialect = clevercsv.Sniffer().detect(
            sample, delimiters=[",", ";", "\t", "|"], method="consistency"
        )
        return dialect.delimiter if dialect and dialect.delimiter else ","
    given = "\t" if given in ("tab", r"\t") else given
    if not isinstance(given, str) or len(given) != 1:
        raise InputError(f"sep must be one character, or 'tab', not {given!r}")
    return given


def _text_lines(text: str, sep: str) -> Iterator[Line]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=sep, skipinitialspace=True)
    last = 0
    for row in reader:
        # An unclosed quote swallows the lines after it, and the reader does not mind.
        if reader.line_num > last + 1 and any(
            "\n" in cell and cell.count(sep) >= max(2 * len(row) - 2, 1) for cell in row
        ):
            raise InputError(f"a quotation mark on line {last + 1} is not closed")
        last = reader.line_num
        yield last, row


def _sheet_lines(path: Path, sheet: str | int | None) -> Iterator[Line]:
    with python_calamine.CalamineWorkbook.from_path(path) as book:
        names = book.sheet_names
        if sheet is None:
            filled = [name for name in names if book.get_sheet_by_name(name).height] or names
            if len(filled) > 1:
                raise InputError(
                    f"it has the sheets {listing(filled)}. Choose one with "
                    "--sheet (sheet= in Python)"
                )
            sheet = filled[0]
        known = {str(i): name for i, name in enumerate(names)} | {name: name for name in names}
        if str(sheet) not in known:
            raise unknown("sheet", sheet, names)
        rows = book.get_sheet_by_name(known[str(sheet)]).to_python(skip_empty_area=False)
    return ((number, list(map(_spelt, row))) for number, row in enumerate(rows, 1))


def _spelt(cell: object) -> str:
    """A workbook's cell as text that can be read in only one way."""
    if not isinstance(cell, float):
        return str(cell)
    return re.sub(r"\.\d{3}$", r"\g<0>0", repr(cell).removesuffix(".0"))


def _typed(
    columns: list[tuple[str, pd.Series]], decimal: str | None, usual: str | None
) -> pd.DataFrame:
    """The table. `usual` is the decimal mark to expect of 1.234 where no other number shows it."""
    gaps = [cells.is_gap(text) for _, text in columns]
    readings = [cells.number_readings(t[~g]) for (_, t), g in zip(columns, gaps, strict=True)]
    shown = {mark for reading in readings if len(reading) == 1 for mark in reading if mark}
    decimal = decimal or (shown.pop() if len(shown) == 1 else None)
    blanks_mark_gaps = any((text == "").any() for _, text in columns)
    typed, gap_words = [], {}
    for (name, text), gap, reading in zip(columns, gaps, readings, strict=True):
        values: Array | None
        if gap.all():
            values = None if (text != "").any() else np.empty(0)
        elif reading:
            values = _one_reading(name, text[~gap], reading, decimal, usual)
        else:
            values = cells.booleans_or_dates(text[~gap])
        if values is not None:
            typed.append(cells.with_gaps(values, gap))
            continue
        gap = (
            (text == "").to_numpy(bool) if gap.all() else _gaps_among_levels(text, blanks_mark_gaps)
        )
        if words := sorted(set(text[gap]) - {""}):
            gap_words[name] = words
        typed.append(text.astype("str").mask(gap))
    table = _assembled([name for name, _ in columns], typed)
    table.attrs = {GAP_WORDS: gap_words} if gap_words else {}
    return table


def _one_reading(
    name: str, text: pd.Series, readings: dict[str, Array], decimal: str | None, usual: str | None
) -> Array:
    if len(readings) == 1:
        (values,) = readings.values()
    elif decimal or (usual and not text.str.contains(",").any()):
        values = readings[str(decimal or usual)]
    else:
        row = int((readings["."] != readings[","]).argmax())
        raise InputError(
            f"{text.iloc[row]!r} in column {name!r} could be {readings['.'][row]:g} or "
            f"{readings[','][row]:g}. Name the decimal mark with --decimal (decimal= in Python)"
        )
    whole = cells.matches(text, r"[^.,e]+").all() and (np.abs(values) < 2**53).all()
    return values.astype(np.int64) if whole else values


def _gaps_among_levels(text: pd.Series, blanks_mark_gaps: bool) -> Array:
    gaps = cells.is_gap(text, doubtful=False)
    # NA is a level, such as North America, beside other codes or where gaps are left blank.
    if blanks_mark_gaps or text[~gaps].str.fullmatch("[A-Z]{2,}").any():
        return gaps & (text != "NA").to_numpy(bool)
    return gaps


def _assembled(names: list[str], columns: list[pd.Series]) -> pd.DataFrame:
    """An unnamed first column that tells the rows apart is the index that a program wrote."""
    index = pd.RangeIndex(len(columns[0]))
    while (
        len(names) > 1 and re.fullmatch(r"|Unnamed: 0(\.\d+)?", names[0]) and columns[0].is_unique
    ):
        if columns[0].tolist() not in (list(index), list(index + 1)):
            index = pd.Index(columns[0])
        names, columns = names[1:], columns[1:]
    names = [name or f"column {position}" for position, name in enumerate(names, 1)]
    return pd.concat(columns, axis=1).set_axis(names, axis=1).set_axis(index)
