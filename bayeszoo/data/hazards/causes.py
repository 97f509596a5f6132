"""The column that says which of several causes ended each row's time."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bayeszoo._support.arrays import Array
from bayeszoo.data.auxiliary import Auxiliary
from bayeszoo.data.schema.kinds import folded
from bayeszoo.errors import InputError, listing
from bayeszoo.formula.functions import Memory
from bayeszoo.io.columns import level_name

MAX_CAUSES = 8


class Cause(Auxiliary):
    """Zero for a censored row, and else its cause, counted from one."""

    is_of_recording = is_label = True
    takes_number = False

    @staticmethod
    def memory_of(causes: Sequence[str], censored: Sequence[str]) -> Memory:
        return {"causes": list(causes), "censored": list(censored)}

    def __post_init__(self) -> None:
        if not self.expression.is_column:
            raise InputError(
                f"With causes, event is the column that holds them, not {self.expression.label}."
            )

    def excluded(self, table: pd.DataFrame) -> Array:
        """None are, but a code such as `None` may have been read as a gap, and would be dropped."""
        values, censored = table[self.expression.label], self.memory["censored"]
        if values.isna().any() and not (self.numbers(table) == 0).any():
            code = f"is {listing(censored)}" if censored else "is censored"
            raise InputError(
                f"{self.expression.label!r} has empty cells, and no row {code}. If those rows are "
                "censored, fill them with the code given as censored=. If not, drop them."
            )
        return super().excluded(table)

    def numbers(self, table: pd.DataFrame) -> Array:
        if (column := self.expression.label) not in table:
            return np.full(len(table), np.nan)
        codes = dict.fromkeys(map(folded, self.memory["censored"]), 0)
        codes |= {folded(name): code for code, name in enumerate(self.memory["causes"], 1)}
        positions, values = pd.factorize(table[column])
        names = [level_name(value) for value in values]
        if strays := [name for name in names if folded(name) not in codes]:
            raise InputError(
                f"{column!r} has {listing(strays, 5)}, which is neither one of the causes "
                f"({listing(self.memory['causes'])}) nor a code for censoring. Add it to causes, "
                f"or say that it is censored, as in censored={strays[0]!r}."
            )
        return np.array([*(codes[folded(name)] for name in names), np.nan])[positions]


def checked_codes(causes: object, censored: object) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Both settings, as the names of the column's values."""
    if not isinstance(causes, list | tuple) or not 2 <= len(causes) <= MAX_CAUSES:
        raise InputError(
            f"causes must list from 2 to {MAX_CAUSES} values of the event's column, as in "
            f"['relapse', 'death'], not {causes!r}. For one, write event=\"cause == 'death'\"."
        )
    if not isinstance(censored, list | tuple):
        censored = [] if censored is None else [censored]
    every = [*causes, *censored]
    if odd := [value for value in every if not np.isscalar(value) or pd.isna(value)]:
        raise InputError(f"A cause or a code for censoring is a word or a number, not {odd[0]!r}.")
    names = tuple(map(level_name, every))
    if twice := {k for k in names if [*map(folded, names)].count(folded(k)) > 1}:
        raise InputError(f"{listing(sorted(twice))} is named twice in causes and censored.")
    return names[: len(causes)], names[len(causes) :]
