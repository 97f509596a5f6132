"""Answers as the tables that users get."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from bayeszoo._support import display
from bayeszoo._support.text import counted, percent
from bayeszoo.errors import InputError, warn
from bayeszoo.io.columns import level_name
from bayeszoo.questions.answers import Answer, Doubt

BAND = ["estimate", "lower", "upper"]
MAX_REASONS = 3
# A notebook leaves a longer table to pandas, which shows its two ends.
MAX_SHOWN = 60
_KINDS = {
    "means": "Averages of",
    "effects": "Average effects on",
    "mediation": "Direct, indirect and total differences in",
    "difference": "Differences in",
    "standardised": "Standardised differences in",
    "ratio": "Ratios of",
    "odds_ratio": "Odds ratios of",
}

type Threshold = float | tuple[float, float] | None


class AnswerTable(pd.DataFrame):
    """A frame that a notebook shows with its meaning and its doubts. Its parts are plain frames."""

    @classmethod
    def of(cls, table: pd.DataFrame, facts: Mapping[str, Any] | None = None) -> Self:
        answers = cls(table)
        answers.attrs = table.attrs | dict(facts or {})
        return answers

    def _repr_html_(self) -> str | None:
        is_intact = "keys" in self.attrs and {*self.attrs["keys"], *BAND} <= set(self.columns)
        if not (is_intact and 0 < len(self) <= MAX_SHOWN):
            return pd.DataFrame(self)._repr_html_()
        doubts = [f"Doubt: {reason}" for reason in self.attrs.get("doubts", ())]
        return display.table_html(by_name(self), doubts, [explanation(self)])


def by_name(table: pd.DataFrame) -> pd.DataFrame:
    """Answers with levels as they are written, and an index that names each line."""
    keys, shown = table.attrs["keys"], table.copy()
    for key in keys:
        shown[key] = [level_name(value) for value in table[key]]
    if table.index.name:
        return shown
    return shown.set_index(keys[0]) if keys else shown.set_axis(["all rows"] * len(shown))


def explanation(table: pd.DataFrame) -> str:
    """What the lines and columns of a table of answers mean."""
    facts = table.attrs
    figures = f"posterior medians with {percent(facts['prob'])} intervals"
    if facts["question"] == "hypotheses":
        text = f"Estimates are {figures}."
        for name, subject in facts["subjects"].items():
            if name in table.index:
                text += f" For {name}, the estimate is of {subject}."
        return text + " The probability is that the claim is true." * ("probability" in table)
    kind = _KINDS[facts["scale"] if facts["question"] == "contrasts" else facts["question"]]
    sentences = [f"{kind} {facts['quantity']}, as {figures}."]
    sentences += [facts[key] for key in ("reading", "averaged") if facts.get(key)]
    if "p_positive" in table:
        null = int(facts.get("scale", "").endswith("ratio"))
        sentences.append(f"p_positive is the probability of being above {null}.")
    match facts["threshold"]:
        case (low, high):
            sentences.append(f"p_within is the probability of lying between {low:g} and {high:g}.")
        case threshold if threshold is not None:
            sentences.append(f"p_above is the probability of being above {threshold:g}.")
    return " ".join(sentences)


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
