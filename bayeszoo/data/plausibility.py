"""Refusing columns that could be read as levels, but hardly were meant to be."""

from collections.abc import Mapping

import pandas as pd

from bayeszoo.data.kinds import Dates, Kind
from bayeszoo.data.terms import bare_name
from bayeszoo.errors import InputError
from bayeszoo.formula.terms import Formula


def require_plausible_factors(formula: Formula, kinds: Mapping[str, Kind]) -> None:
    for factor in formula.factors:
        kind = kinds.get(bare_name(factor))
        if factor.is_column and (doubt := getattr(kind, "doubt", "")):
            raise InputError(
                f"Column {factor.label!r} {doubt}. If its values really are levels, write "
                f"C({factor.source})."
            )
        if factor.function == "C" and isinstance(kind, Dates):
            raise InputError(
                f"{factor.label} would make a level of every date. Leave out C() for a trend "
                "per day, or add a column such as the month or weekday."
            )


def require_plausible_classes(label: str, kinds: Mapping[str, Kind], table: pd.DataFrame) -> None:
    """A model that also takes classes would make one of every number beside a stray word."""
    doubt = getattr(kinds.get(label), "doubt", "")
    if doubt.startswith("holds numbers") and table[label].nunique() > len(table) / 2:
        raise InputError(f"The response {label!r} {doubt}.")
