"""Rows of means or standard deviations, as a spreadsheet has under its table."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from itertools import product

import numpy as np
import pandas as pd

from bayeszoo._support.arrays import Array
from bayeszoo.io.sheet import FOOT_ROWS, MEAN_WORDS

FEWEST_ROWS = 5
# What a label such as "Mean" is worth, as a factor on the chance of a coincidence.
LABELLED = 1e-4
STATISTICS: list[Callable[[Array], float]] = [np.mean, partial(np.std, ddof=1)]


def summary_rows(columns: list[Array], source: pd.DataFrame, coincidence: float) -> list[int]:
    """Rows at the foot or the head that hold one statistic of the others in all their numbers."""
    found = set()
    for (rows, body), statistic in product(_places(len(source)), STATISTICS) if columns else ():
        chances = dict.fromkeys(rows, 1.0)
        for values in columns:
            others = values[body][abs(values[body]) < 1e100]
            if not chances or len(others) < FEWEST_ROWS:
                break
            summary = statistic(others)
            fits = {row: _chance_of_fit(values[row], others, summary) for row in chances}
            chances = {row: chances[row] * fit for row, fit in fits.items() if fit}
        else:
            for row, chance in chances.items():
                needs_label = chance * LABELLED < coincidence <= chance
                if chance < coincidence or (needs_label and _is_labelled(source, row)):
                    found.add(row)
    return sorted(found)


def _places(count: int) -> Iterator[tuple[range, slice]]:
    """The rows that could be summaries, and what of. Other summaries may stand between them."""
    if count > FEWEST_ROWS:
        yield range(1), slice(1, None)
    for end in range(max(count - FOOT_ROWS, FEWEST_ROWS), count):
        yield range(end, count), slice(end)


def _chance_of_fit(value: float, others: Array, statistic: float) -> float:
    """The chance of being so close to the statistic by accident, or 0 if it is not close."""
    if not abs(value) < 1e100:
        return 0
    if abs(value - statistic) > (rounding := _rounding(value)):
        return 0
    if (spread := others.std()) <= rounding:  # as in a column of zeros and ones
        return 1
    return max(np.mean(abs(others - value) <= rounding), rounding / spread)


@lru_cache(64)
def _rounding(value: float) -> float:
    """A little over half of the last digit, since the other rows may have been rounded later."""
    decimals = len(np.format_float_positional(value).partition(".")[2])
    return max(0.7 * 10.0**-decimals, 1e-9 * abs(value))


def _is_labelled(source: pd.DataFrame, row: int) -> bool:
    """Whether the row alone is called a mean. "Average" is also a rating, which others share."""
    labels = [source.index, *(column.array for _, column in source.items())]
    return any(
        isinstance(word := values[row], str)
        and re.fullmatch(MEAN_WORDS, word.strip(), re.IGNORECASE)
        and (values == word).sum() == 1
        for values in labels
    )
