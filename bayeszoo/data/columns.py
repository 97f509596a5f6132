"""What a table's column holds, learnt at fit and enforced on new rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo.arrays import Array
from bayeszoo.errors import InputError, listing, unknown


def as_frame(data: object) -> pd.DataFrame:
    if not isinstance(data, pd.DataFrame):
        raise InputError(
            f"The data must be a DataFrame, not {type(data).__name__}. "
            "Read a file with bz.read_table(path)."
        )
    return data.rename(columns=str)


def pick(table: pd.DataFrame, name: str) -> pd.Series:
    if name not in table.columns:
        raise unknown("column", name, table.columns)
    if isinstance(column := table[name], pd.DataFrame):
        raise InputError(f"The table has several columns named {name!r}. Rename all but one.")
    return column


def as_numbers(column: pd.Series) -> Array:
    """A typed column's numbers. A date is a count of days from the start of 1970."""
    if column.dtype.kind == "M":
        return (column.to_numpy() - np.datetime64(0, "D")) / np.timedelta64(1, "D")
    return column.to_numpy(float)


def level_name(value: object) -> str:
    """A level as text, the same whether it was stored as 2, 2.0 or '2'."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def recode(values: Any, levels: list[Any], name: str) -> pd.Categorical:
    """Express values as a factor with these levels, refusing any other value."""
    factor = pd.Categorical(values).remove_unused_categories()
    positions = {level_name(level): code for code, level in enumerate(levels)}
    if unseen := [v for v in map(level_name, factor.categories) if v not in positions]:
        raise InputError(
            f"{name!r} has the value {listing(unseen, 5)}, which was not seen in training. "
            f"Known levels: {listing(positions, 30)}."
        )
    # The extra last entry keeps a missing value's code of -1.
    codes = np.array([*(positions[level_name(v)] for v in factor.categories), -1])
    return pd.Categorical.from_codes(codes[factor.codes], levels)


@dataclass(frozen=True)
class Numbers:
    def read(self, column: pd.Series) -> Any:
        if pd.api.types.is_numeric_dtype(column):
            return column.to_numpy(float, na_value=np.nan)
        numbers = pd.to_numeric(column.astype(object), errors="coerce").astype(float)
        if len(text := column[numbers.isna() & column.notna()]):
            raise InputError(f"Column {column.name!r} must hold numbers, not {text.iloc[0]!r}.")
        return numbers.to_numpy()


@dataclass(frozen=True)
class Booleans:
    def read(self, column: pd.Series) -> Any:
        numbers = Numbers().read(column)
        if len(other := numbers[~np.isin(numbers, (0, 1)) & ~np.isnan(numbers)]):
            raise InputError(f"Column {column.name!r} must be True or False, not {other[0]:g}.")
        return pd.array(numbers, dtype="boolean")


@dataclass(frozen=True)
class Levels:
    levels: tuple[Any, ...]
    ordered: bool = False

    def read(self, column: pd.Series) -> Any:
        return recode(column, list(self.levels), str(column.name)).set_ordered(self.ordered)


type Kind = Numbers | Booleans | Levels


def learn(column: pd.Series) -> Kind:
    if pd.api.types.infer_dtype(column) == "boolean":
        return Booleans()
    if pd.api.types.is_numeric_dtype(column):
        return Numbers()
    factor = pd.Categorical(column)
    return Levels(tuple(factor.categories.tolist()), bool(factor.ordered))
