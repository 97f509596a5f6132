"""Finding the table in a sheet's rows: its header, its body, and what is neither."""

from collections.abc import Iterator
from itertools import batched, chain, islice

import numpy as np
import pandas as pd

from bayeszoo.errors import InputError, listing, unknown
from bayeszoo.io import cells

type Line = tuple[int, list[str]]  # its number in the file, and its cells

LINES_SEARCHED = 200
_TOTALS = r"(?:grand )?totals?:?|sum|suma|razem:?|łącznie|ogółem|celkem:?|součet|spolu|gesamt|summe"
MEAN_WORDS = r"(?:overall |grand )?(?:means?|averages?|avg\.?|średnia|průměr|priemer|mittelwert):?"
FOOT_ROWS = 6  # a row of means may have others under it, such as one of standard deviations
# Under the names, Qualtrics writes a row of the questions and then a row of these.
IMPORT_ID = r'\{"ImportId":.*'


def text_columns(lines: Iterator[Line]) -> list[tuple[str, pd.Series]]:
    """Each column's name and cells, without titles, empty rows or unnamed empty columns."""
    lines = (line for line in lines if "".join(line[1]).strip())
    if not (top := list(islice(lines, LINES_SEARCHED))):
        raise InputError("it is empty")
    start = _header_position([row for _, row in top])
    names = cells.tidy(top[start][1])
    is_numbers = (cells.is_number(names, ".") | cells.is_number(names, ",") | (names == "")).all()
    if is_numbers and not _is_matrix(names, [row for _, row in top[start + 1 :]]):
        raise InputError(
            f"line {top[start][0]} has numbers where the column names should be. Add a header, or "
            "give the right separator with --sep (sep= in Python)"
        )
    under = top[start + 1 : start + 3]
    for count, (_, row) in enumerate(under, 1):
        if cells.matches(cells.tidy(row), IMPORT_ID).any():
            numbers = " and ".join(f"line {number}" for number, _ in under[:count])
            raise InputError(f"a survey's export goes on with its header in {numbers}. Delete that")
    body = _fitted(chain(top[start + 1 :], lines), names.tolist())
    # In batches, so that only a few cells are Python strings at any time.
    parts = [[cells.tidy(c) for c in zip(*rows, strict=True)] for rows in batched(body, 20_000)]
    columns = [pd.concat(part, ignore_index=True) for part in zip(*parts, strict=True)]
    named = zip(names, columns or [cells.tidy([])] * len(names), strict=True)
    kept = [(name, column) for name, column in named if name or (column != "").any()]
    for _, column in kept:
        _require_no_summary(column)
    return kept


def _is_matrix(names: pd.Series, rows: list[list[str]]) -> bool:
    """Whether the header's cells come again as the rows' labels, under an empty corner."""
    labels = cells.tidy([row[0] for row in rows])
    is_named = len(labels) > 1 and labels.is_unique and labels.isin(names[1:]).all()
    return bool(names[0] == "" and is_named)


def _require_no_summary(column: pd.Series) -> None:
    if cells.matches(column[-1:], _TOTALS).any() and cells.matches(column, _TOTALS).sum() == 1:
        raise InputError(f"its last row is marked {column.iloc[-1]!r}. Delete that row of totals")
    foot = column[-FOOT_ROWS:]
    if len(marks := foot[cells.matches(foot, MEAN_WORDS)]) != 1 or len(column) <= FOOT_ROWS:
        return
    # "Average" is also a rating, but a column of ratings repeats its words.
    above = column[: marks.index[0]]
    words = above[~(cells.is_number(above, ".") | cells.is_number(above, ",") | (above == ""))]
    if words.is_unique:
        raise InputError(
            f"a row at its foot is marked {marks.iloc[0]!r}. Delete that row of means, and any "
            "other summary"
        )


def _header_position(rows: list[list[str]]) -> int:
    """The first row that names nearly every column in use. The first may be an unnamed index."""
    width = max(map(len, rows))
    filled = np.array(
        [[bool(cell.strip()) for cell in row + [""] * (width - len(row))] for row in rows]
    )
    shares = filled[len(rows) // 2 :].mean(axis=0)
    used = np.flatnonzero(shares >= min(0.5, shares.max()))
    named = filled[:, used[1:] if len(used) > 1 else used].mean(axis=1)
    position = int((named >= 0.75).argmax())
    # Before a row of numbers stands a header with too few names, and not a title.
    numbers = pd.Series(rows[position], dtype=cells.TEXT)
    return position - bool(position and cells.is_number(numbers, ".").all())


def _fitted(lines: Iterator[Line], names: list[str]) -> Iterator[list[str]]:
    """Rows of the header's length. Only empty cells at the end may be added or dropped."""
    width, needed = len(names), max(i + 1 for i, name in enumerate(names) if name)
    for number, row in lines:
        if len(row) != width and (len(row) < needed or "".join(row[width:]).strip()):
            raise InputError(
                f"line {number} has {len(row)} cells, but the header has {needed}. Delete any note "
                "below the table, and quote cells that contain the separator, such as numbers "
                "with decimal commas. To name the separator, use --sep (sep= in Python)"
            )
        yield row if len(row) == width else (row + [""] * width)[:width]


def chosen_sheet(sheet: str | int | None, names: list[str], filled: list[str], what: str) -> str:
    """The one that was asked for by name or position, or else the only one that is `filled`."""
    if sheet is None:
        if len(filled) > 1:
            raise InputError(
                f"it has the {what} {listing(filled)}. Choose one with --sheet (sheet= in Python)"
            )
        return filled[0]
    known = {str(i): name for i, name in enumerate(names)} | {name: name for name in names}
    if str(sheet) not in known:
        raise unknown("sheet", sheet, names)
    return known[str(sheet)]
