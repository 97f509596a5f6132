"""Labels that look like numbers. `1.1` and `1.10` are two labels, but one number."""

import math
import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal

from bayeszoo.errors import InputError, listing
from bayeszoo.io.cells import EXACT_BELOW

# Not 1,234, which may be either of two numbers.
_NUMBER = re.compile(r"[+-]?\d+(?:\.\d*|,(?!\d{3}$)\d+)?(?:e[+-]?\d{1,3})?", re.IGNORECASE)


def number_in(label: str) -> Decimal | None:
    """The number that a label spells, to its last digit."""
    return Decimal(label.replace(",", ".")) if _NUMBER.fullmatch(label) else None


def by_number(labels: Iterable[str]) -> dict[Decimal, list[str]]:
    """Those of the labels that spell a number, under that number."""
    spellings: dict[Decimal, list[str]] = {}
    for label in labels:
        if (number := number_in(label)) is not None:
            spellings.setdefault(number, []).append(label)
    return spellings


def twins(labels: Iterable[str]) -> list[str]:
    """The labels that spell the same number as another."""
    return [label for alike in by_number(labels).values() if len(alike) > 1 for label in alike]


def matched_by_number(values: Iterable[str], levels: Iterable[str], column: str) -> dict[str, str]:
    """The level that each value stands for, where one side has lost its spelling."""
    known, matched = by_number(levels), {}
    for value in values:
        number = number_in(value)
        match None if number is None else known.get(number):
            case [level]:
                matched[value] = level
            case [_, _, *_] as several:
                raise InputError(
                    f"In {column!r}, the number {value} could be any of {listing(several)}. "
                    "Give that column as text, as pd.read_csv(path, dtype=str) does."
                )
    return matched


def loosely(label: str) -> str:
    """Without what files and programs change: case, leading zeros, and how words are parted."""
    if label.isdecimal():
        return label.lstrip("0") or "0"
    if number_in(label) is not None:
        return label
    return re.sub(r"[\s_.]+", " ", unicodedata.normalize("NFKC", label).casefold()).strip()


def too_long_for_floats(numbers: Iterable[object]) -> bool:
    """Whether neighbouring whole numbers of this size would round to one float."""
    return any(isinstance(n, int | float) and EXACT_BELOW <= abs(n) < math.inf for n in numbers)
