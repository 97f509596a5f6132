"""Answers as the tables that users get."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo._support.text import counted
from bayeszoo.errors import InputError, warn
from bayeszoo.questions.answers import Answer, Doubt

BAND = ["estimate", "lower", "upper"]
MAX_REASONS = 3

type Threshold = float | tuple[float, float] | None


def answer_table(
    lines: Iterable[tuple[dict[str, Any], Answer]],
    null: float | None = None,
    threshold: Threshold = None,
) -> pd.DataFrame:
    """A line for each answer, after the values that name it. No answer's draws are kept.

    Args:
        null: The value of no effect, above which lies `p_positive`.
    """
    keys, figures, doubts = [], [], []
    for key, answer in lines:
        own = {"estimate": answer.estimate, "lower": answer.lower, "upper": answer.upper}
        if null is not None:
            own["p_positive"] = answer.chance_between(null)
        if isinstance(threshold, tuple | list):
            own["p_within"] = answer.chance_between(threshold[0], threshold[-1])
        elif threshold is not None:
            own["p_above"] = answer.chance_between(threshold)
        keys.append(key)
        figures.append(own)
        doubts.append(answer.doubt)
    names, numbers = pd.DataFrame(keys), pd.DataFrame(figures)
    if taken := set(names) & {*numbers, "doubt"}:
        raise InputError(f"The result has a column {taken.pop()!r} of its own. Rename yours.")
    table = with_doubts(pd.concat([names, numbers], axis=1), doubts)
    table.attrs |= {"keys": list(names), "threshold": threshold}
    return table


def with_doubts(table: pd.DataFrame, doubts: Sequence[Doubt | None]) -> pd.DataFrame:
    """With a column of the lines' codes, if any has one, and the reasons among its `attrs`."""
    if not any(doubts):
        return table
    table = table.assign(doubt=[doubt.code if doubt else "" for doubt in doubts])
    distinct = list(dict.fromkeys(filter(None, doubts)))
    by_code = {doubt.code: doubt for doubt in reversed(distinct)}
    shown = list(dict.fromkeys([*by_code.values(), *distinct]))[:MAX_REASONS]
    table.attrs["doubts"] = [f"{doubt.reason} [{doubt.code}]" for doubt in shown]
    return table


def warned_of(table: pd.DataFrame) -> pd.DataFrame:
    """The same table, after a warning of any doubts."""
    if reasons := table.attrs.get("doubts"):
        count = int(np.sum(table["doubt"] != ""))
        which = "this answer" if len(table) == 1 else f"{count:,} of {counted(len(table), 'line')}"
        warn(f"Doubt {which}. {' '.join(reasons)}")
    return table
