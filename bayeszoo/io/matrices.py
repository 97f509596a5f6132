"""Square matrices with labels, which a model's settings hand to its terms."""

import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from bayeszoo._support.arrays import Array
from bayeszoo._support.text import counted
from bayeszoo.errors import InputError, listing
from bayeszoo.io import cells
from bayeszoo.io.columns import as_frame, level_name
from bayeszoo.io.labels import loosely

# By setting, and then by the column whose levels they label.
type Matrices = Mapping[str, Mapping[str, "LabelledMatrix"]]


class LabelledMatrix:
    """A value: it is never changed, and equals any other with the same labels and numbers.

    Attributes:
        labels: Those of both its rows and its columns, as `level_name` writes them.
    """

    def __init__(self, labels: Iterable[str], values: Any) -> None:
        self.labels = pd.Index(list(labels))
        self.values = sparse.csr_array(values, dtype=float, copy=True)
        self.values.sum_duplicates()
        self.values.eliminate_zeros()

    @classmethod
    def of(cls, given: object, what: str) -> Self:
        """From a frame whose row labels are its index, or as in a file its first column."""
        if isinstance(given, cls):
            return given
        frame = frame_of(given, what)
        if frame.shape[1] == len(frame) + 1:
            frame = frame.iloc[:, 1:].set_axis(pd.Index(frame.iloc[:, 0]))
        if frame.shape[1] != len(frame) or frame.empty:
            raise InputError(
                f"{what} must be square, but has {counted(len(frame), 'row')} and "
                f"{counted(frame.shape[1], 'column')}."
            )
        rows, columns = _labels_of(frame, what)
        try:
            values = frame.to_numpy(float, na_value=np.nan)[:, columns.get_indexer(rows)]
        except (TypeError, ValueError) as error:
            raise InputError(f"{what} must hold only numbers: {error}.") from None
        if len(gaps := np.argwhere(~np.isfinite(values))):
            row, column = rows[gaps[0]]
            raise InputError(f"{what} has no finite number in row {row!r}, column {column!r}.")
        return cls(rows, values)

    def positions(self, names: Iterable[str]) -> Array:
        """Of the label that each name is, or else of the only one spelt like it, or else -1."""
        tidy = cells.tidy_list([*names])
        found = self.labels.get_indexer(pd.Index(tidy))
        for at in np.flatnonzero(found < 0):
            found[at] = self._by_loose_spelling.get(loosely(tidy[at]), -1)
        return found

    @cached_property
    def _by_loose_spelling(self) -> dict[str, int]:
        loose = self.labels.map(loosely)
        return {loose[at]: int(at) for at in np.flatnonzero(~loose.duplicated(keep=False))}

    @property
    def record(self) -> dict[str, Any]:
        """As plain data, for a saved fit."""
        rows, columns = (entries := self.values.tocoo()).coords
        return {"labels": [*self.labels], "rows": rows, "columns": columns, "values": entries.data}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        at = tuple(np.asarray(record[axis], int) for axis in ("rows", "columns"))
        shape = (len(record["labels"]),) * 2
        return cls(record["labels"], sparse.coo_array((record["values"], at), shape))

    def __eq__(self, other: object) -> bool:
        if not (isinstance(other, LabelledMatrix) and self.labels.equals(other.labels)):
            return False
        return other is self or not (self.values != other.values).nnz

    def __hash__(self) -> int:
        return hash((len(self.labels), self.values.nnz))

    def __repr__(self) -> str:
        return f"<{counted(len(self.labels), 'label')}>"


def _labels_of(frame: pd.DataFrame, what: str) -> tuple[pd.Index, pd.Index]:
    """Those of the rows and of the columns. A side that has none takes the other's, in order."""
    rows, columns = (pd.Index(cells.tidy_list([*map(level_name, axis)])) for axis in frame.axes)
    if twice := [*rows[rows.duplicated()], *columns[columns.duplicated()]]:
        raise InputError(f"{what} has the label {twice[0]!r} twice.")
    if rows.isin(columns).all():
        return rows, columns
    has_row_labels = not frame.index.identical(pd.RangeIndex(len(frame)))
    if has_row_labels and (found := rows.map(_as_column)).is_unique:
        at = found.get_indexer(columns.map(_as_column))
        if sorted(at) == [*range(len(rows))]:
            return rows, rows[at]
    made_up = ([f"{letter}{k + 1}" for k in range(len(frame))] for letter in "VX")  # by R
    match has_row_labels, [*columns] not in made_up:
        case True, False:
            return rows, rows
        case False, True:
            return columns, columns
        case False, False:
            raise InputError(f"{what} has no labels, so nothing says which row is which. Add them.")
    raise InputError(
        f"{what} must have the same labels on its rows and its columns, but only rows have "
        f"{listing(rows.difference(columns))}, and only columns have "
        f"{listing(columns.difference(rows))}."
    )


def _as_column(label: str) -> str:
    """What is left of a label once R has made a column's name of it, as X01001 or St..Ives."""
    return loosely(re.sub(r"^X(?=\d)", "", re.sub(r"\W", "_", label)))


def frame_of(given: object, what: str) -> pd.DataFrame:
    if isinstance(given, pd.DataFrame):
        return given
    try:
        return as_frame(given)
    except InputError:
        raise InputError(
            f"{what} must be a DataFrame, whose labels say which is which, not "
            f"{type(given).__name__}. Read a file with bz.read_table(path)."
        ) from None
