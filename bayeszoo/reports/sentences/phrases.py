"""Answers and values as a report's sentences write them."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from bayeszoo._support.text import interval, percent, rounded, series, width_at
from bayeszoo.io.columns import level_name
from bayeszoo.questions.answers import Answer
from bayeszoo.reports.paper.estimates import Estimate


def figure(answer: Answer, unit: str = "", signed: bool = False, times: float = 1) -> str:
    """Such as `+1.2 (0.4 to 2.0)`, after multiplying by `times`."""
    estimate, lower, upper = (times * x for x in (answer.estimate, answer.lower, answer.upper))
    text = rounded(estimate, width_at(estimate, lower, upper, estimate))
    ends = interval(lower, upper, estimate)
    sign = "+" * (signed and not text.startswith("-") and not math.isnan(estimate))
    return f"{sign}{text}{unit} ({ends})"


def point(answer: Answer, unit: str = "", times: float = 1) -> str:
    estimate, lower, upper = (times * x for x in (answer.estimate, answer.lower, answer.upper))
    return rounded(estimate, width_at(estimate, lower, upper, estimate)) + unit


def ratio(answer: Answer) -> str:
    """With the digits that it has in the report's tables."""
    figures = answer.estimate, answer.lower, answer.upper
    return figure(answer) if math.isnan(sum(figures)) else str(Estimate(*figures, is_ratio=True))


def positive(answer: Answer) -> str:
    """An amount, whose lower end keeps its digits however far the upper one lies."""
    low, high = answer.lower, answer.upper
    width = min(high - low, 3 * low)
    middle = rounded(answer.estimate, min(high - low, 3 * answer.estimate))
    return f"{middle} ({rounded(low, width)} to {rounded(high, min(high - low, 3 * high))})"


def doubts(answers: Iterable[Answer]) -> str:
    """The first of each kind, after a space."""
    reasons: dict[str, str] = {}
    for doubt in (answer.doubt for answer in answers if answer.doubt):
        reasons.setdefault(doubt.code, doubt.reason)
    if "beyond_data" in reasons:
        reasons["beyond_data"] += " So this goes beyond the data, and rests on the model alone."
    return "".join(f" Doubt: {reason}" for reason in reasons.values())


def caption_doubts(tables: Iterable[pd.DataFrame]) -> str:
    """The first reason to doubt a part of a figure. Noise in its few draws shows by itself."""
    reasons = (reason for table in tables for reason in table.attrs.get("doubts", ()))
    return next((f" Doubt: {r}" for r in reasons if not r.endswith("[unstable]")), "")


def chance(share: float, draws: int = 1000) -> str:
    """Draws never show that something is certain, and a few hundred show less than thousands."""
    if math.isnan(share):
        return "unknown"
    least = 0.001 if draws >= 1000 else 0.01
    if not least <= share <= 1 - least:
        return f"under {percent(least)}" if share < 0.5 else f"over {percent(1 - least)}"
    return f"{100 * share:.{1 if abs(share - 0.5) > 0.45 else 0}f}%"


def direction(answer: Answer, null: float = 0.0) -> str:
    """Of the likelier side, such as `a probability of 94% that it is below zero`."""
    above, below = answer.chance_between(null), answer.chance_between(-math.inf, null)
    side = f"{'below' if below > above else 'above'} {f'{null:g}' if null else 'zero'}"
    return f"a probability of {chance(max(above, below), len(answer.draws))} that it is {side}"


def joined(parts: Sequence[str]) -> str:
    """As in `a, b and c`, or with semicolons between parts that have commas of their own."""
    return series(parts, ";" if any(", " in part for part in parts) else ",")


def shown(value: Any) -> str:
    if isinstance(value, pd.Timestamp):
        return str(value.tz_localize(None)).removesuffix(" 00:00:00")
    if isinstance(value, float):
        # Without separators below 10,000, where a number may be a year.
        return f"{value:,.12g}" if abs(value) >= 1e4 else f"{value:z.12g}"
    return level_name(value)
