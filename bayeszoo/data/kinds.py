"""What a table's column holds, learnt at fit and enforced on new rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo.data import cells
from bayeszoo.data.columns import distinct_text, level_name, odd_cell, plain, recode
from bayeszoo.errors import InputError, listing
from bayeszoo.findings import Finding

_DATE_OR_TIME = r"\d{1,4}[-/.] ?(?:\d{1,2}|[a-z]{3,9})[-/.] ?\d{1,4}(?:\D.*)?|\d\d?:\d\d.*"
_QUANTITY = r"[^\d\pL]{0,3}\d[\d., ]*[^\d]{0,8}"


@dataclass(frozen=True)
class Numbers:
    def read(self, column: pd.Series) -> Any:
        if (values := plain(column)).dtype.kind not in "biuf":
            raise InputError(f"Column {column.name!r} must hold numbers, not {odd_cell(column)!r}.")
        return values.to_numpy(float, na_value=np.nan)


@dataclass(frozen=True)
class Booleans:
    def read(self, column: pd.Series) -> Any:
        numbers = Numbers().read(column)
        if len(other := numbers[~np.isin(numbers, (0, 1)) & ~np.isnan(numbers)]):
            raise InputError(f"Column {column.name!r} must be True or False, not {other[0]:g}.")
        return pd.array(numbers, dtype="boolean")


@dataclass(frozen=True)
class Dates:
    def read(self, column: pd.Series) -> Any:
        if (values := plain(column)).isna().all():
            return np.full(len(column), "NaT", cells.DATE_TYPE)
        if values.dtype.kind != "M":
            raise InputError(
                f"Column {column.name!r} must hold dates such as 2024-01-31, not "
                f"{level_name(values.dropna().iloc[0])!r}."
            )
        return values.to_numpy()


@dataclass(frozen=True)
class Levels:
    """A factor's levels.

    With a `doubt`, text is taken for one only if the formula says C(). An `open` factor, which is
    one of groups, accepts levels that it has not seen.
    """

    levels: tuple[Any, ...]
    ordered: bool = False
    doubt: str = ""
    open: bool = False

    def read(self, column: pd.Series) -> Any:
        text, codes = distinct_text(column)
        names = [level_name(level) for level in self.levels]
        exact = dict(zip(cells.tidy(names), names, strict=True))
        alike = {_folded(name): known for name, known in exact.items()}
        alike = alike if len(alike) == len(exact) else {}
        spelt = [
            exact.get(value, alike.get(_folded(value), None if gap else value))
            for value, gap in zip(text, cells.is_gap(text, doubtful=False), strict=True)
        ]
        factor = pd.Categorical(spelt).take(codes, allow_fill=True)
        new = factor.categories.difference(names) if self.open else []
        return recode(factor, [*self.levels, *new], str(column.name)).set_ordered(self.ordered)


type Kind = Numbers | Booleans | Dates | Levels


def learn(column: pd.Series) -> tuple[Kind, list[Finding]]:
    if column.dtype == "category" and column.cat.categories.dtype.kind != "M":
        return _declared(column)
    match plain(column).dtype.kind:
        case "b":
            return Booleans(), []
        case "M":
            message = f"{column.name!r} holds dates, and is counted in days since 1970-01-01."
            return Dates(), [Finding("date_column", f"{message} Its slope is per day.")]
        case "i" | "u" | "f":
            return Numbers(), []
    return _from_text(column)


def learn_groups(column: pd.Series) -> tuple[Kind, list[Finding]]:
    """A column that only names groups, which are levels even if they are numbers."""
    kind, findings = learn(column)
    if isinstance(kind, Numbers):
        kind, findings = _declared(column.astype(object).dropna().astype("category"))
    return (replace(kind, open=True), findings) if isinstance(kind, Levels) else (kind, [])


def _declared(column: pd.Series) -> tuple[Levels, list[Finding]]:
    levels = [
        v if isinstance(v, str | int | float) else level_name(v)
        for v in column.cat.categories.tolist()
    ]
    names = cells.tidy([level_name(level) for level in levels])
    if len(twins := pd.Series(levels)[names.duplicated(keep=False)]):
        raise InputError(f"Column {column.name!r} has the levels {listing(twins)}. Merge them.")
    findings = [
        Finding("similar_levels", f"{column.name!r} declares {listing(group)} as separate levels.")
        for _, group in names.groupby(names.map(_folded))
        if len(group) > 1
    ]
    return Levels(tuple(levels), column.cat.ordered), findings


def _from_text(column: pd.Series) -> tuple[Levels, list[Finding]]:
    text, codes = distinct_text(column)
    counts = pd.Series(np.bincount(codes[codes >= 0]), text).groupby(level=0).sum()
    counts = counts.drop("", errors="ignore").sort_values(ascending=False, kind="stable")
    spellings: dict[str, list[str]] = {}
    for name in counts.index:
        spellings.setdefault(_folded(name), []).append(name)
    levels = sorted(commonest for commonest, *_ in spellings.values())
    findings = list(_spelling_findings(str(column.name), list(spellings.values())))
    return Levels(tuple(levels), doubt=_doubt(column, counts)), findings


def _spelling_findings(name: str, spellings: list[list[str]]) -> Iterator[Finding]:
    if merged := [" = ".join(map(repr, group)) for group in spellings if len(group) > 1]:
        yield Finding(
            "merged_levels",
            f"In {name!r}, spellings that differ only in case or spaces count as one level: "
            f"{'; '.join(merged[:5])}. To keep them apart, rename them or make it a categorical.",
        )
    levels = cells.tidy([group[0] for group in spellings])
    if len(words := levels[cells.is_gap(levels)]):
        yield Finding(
            "gap_like_level",
            f"In {name!r}, {listing(words)} is kept as a level. "
            "If it means missing, empty those cells.",
        )


def _doubt(column: pd.Series, counts: pd.Series) -> str:
    text, rows = cells.tidy(counts.index), counts.sum()

    def share(mask: Any) -> float:
        return counts[mask].sum() / rows

    if share(cells.matches(text, _DATE_OR_TIME)) > 0.5:
        return (
            f"holds dates or times such as {text[0]!r} that cannot all be read in one way. Write "
            "dates as 2024-01-31, and times as numbers"
        )
    if share(cells.is_number(text, ".") | cells.is_number(text, ",")) >= 0.5:
        return f"holds numbers, but {odd_cell(column)!r} is not clearly one. Correct or empty it"
    if len(text) > 6 and share(cells.matches(text, _QUANTITY)) > 0.8:
        return f"holds numbers with a unit or sign, such as {text[0]!r}. Leave only the numbers"
    if (len(text) == rows and rows > 4) or len(text) > max(rows / 2, 10):
        return f"looks like an identifier, with {len(text):,} values in {rows:,} rows. Leave it out"
    return ""


def _folded(name: str) -> str:
    return " ".join(name.casefold().split())
