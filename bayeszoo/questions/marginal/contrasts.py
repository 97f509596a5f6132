"""Contrasts between marginal means."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import batched, combinations, pairwise, product
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from bayeszoo._support.arrays import Array
from bayeszoo._support.process_settings import computation
from bayeszoo.errors import InputError, listing, require_choice
from bayeszoo.fitting import Fit
from bayeszoo.io.columns import level_name
from bayeszoo.posterior.estimands import Estimand
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.questions.answer_tables import (
    Threshold,
)
from bayeszoo.questions.marginal import standardised
from bayeszoo.questions.marginal.lines import (
    Line,
    checked_posterior,
    require_few_lines,
    table_of_lines,
)
from bayeszoo.questions.quantities import chosen_quantity
from bayeszoo.questions.question import Average, Columns, Question, levels_of


class _Scale(NamedTuple):
    """How a contrast is taken, how it is written, and its value where there is no effect."""

    compare: Callable[[Array, Array], Array]
    sign: str
    null: float

    def across(self, corners: Sequence[Average]) -> Average:
        """Of 2, 4, 8 or more averages, in which the first column alternates fastest."""
        compare = self.compare
        while corners[1:]:
            corners = [later.against(earlier, compare) for earlier, later in batched(corners, 2)]
            compare = np.subtract if self.sign == "-" else np.divide
        return corners[0]


class _Compared(NamedTuple):
    """A column, its values, and the positions of the earlier and the later in each pair."""

    column: str
    levels: Sequence[Any]
    pairs: list[tuple[int, int]]

    @classmethod
    def of(cls, posterior: FormulaPosterior, column: str, values: Any, pairs: str) -> Self:
        levels = levels_of(posterior.design, column) if values is None else values
        chosen = _pairs(levels, pairs, column)
        return cls(column, list(levels), chosen)


_SCALES = {
    "difference": _Scale(np.subtract, "-", 0.0),
    "standardised": _Scale(np.subtract, "-", 0.0),
    "ratio": _Scale(np.divide, "/", 1.0),
    "odds_ratio": _Scale(lambda p, q: p * (1 - q) / (q * (1 - p)), "/", 1.0),
}


@computation
def contrasts(
    fit: Fit,
    column: str | Sequence[str],
    *,
    by: Columns = None,
    within: Columns = None,
    at: Mapping[str, Any] | None = None,
    values: Sequence[Any] | Mapping[str, Sequence[Any]] | None = None,
    pairs: str = "baseline",
    rows: pd.DataFrame | None = None,
    weights: str | None = None,
    groups: str | None = None,
    scale: str = "difference",
    quantity: str | None = None,
    time: float | None = None,
    threshold: Threshold = None,
    prob: float = 0.95,
    draws: bool = False,
) -> pd.DataFrame:
    """How the mean changes as one column is set to other values. The rest is as in `means`.

    Args:
        column: With a list, the first one's contrasts are compared across the next one's values,
            which gives a difference of differences, or a ratio of ratios.
        values: The values to compare, in order: `(a, b)` gives b minus a. By default, the levels.
            For several columns, a dict by column.
        pairs: Each later value against the `"baseline"`, against `"all"` earlier ones, or against
            the one before it (`"successive"`).
        scale: `"difference"`, `"ratio"` or `"odds_ratio"`. Ratios are of averages, after undoing a
            transformed response. For `Linear` and `Robust`, `"standardised"` is Cohen's d: the
            difference over the standard deviation of single responses with the same predictors.

    Returns:
        As `means`, with `contrast`, such as `M - H` or `M / H`, and `p_positive`: the probability
        that a difference is above 0, or a ratio above 1.

    Example:
        ```python
        fit = bz.fit(bz.Linear("log(wage) ~ age + education"), bz.dataset("wage"), seed=1)
        bz.contrasts(fit, "age", values=(30, 40), scale="ratio", threshold=1.05)
        ```
    """
    posterior = checked_posterior(fit, prob, threshold, draws)
    Estimand.checked(groups or "population")
    require_choice("scale", scale, _SCALES)
    columns = _values_by_column(column, values)
    if is_standardised := scale == "standardised":
        standardised.require_standard(posterior)
    question = Question(
        posterior,
        prob,
        quantity=chosen_quantity(posterior.design, quantity, time),
        rows=rows,
        by=by,
        within=within,
        at=at,
        weights=weights,
        groups=groups,
        scale="formula" if _SCALES[scale].sign == "-" else _ratio_scale(posterior),
        varied=list(columns),
    )
    if scale == "odds_ratio" and not question.quantity.is_chance(posterior.design):
        raise InputError("An odds ratio needs a model of probabilities. Use scale='ratio'.")
    compared = [_Compared.of(posterior, name, own, pairs) for name, own in columns.items()]
    cells, shape = question.cells(), [len(each.levels) for each in compared]
    question.require_few(math.prod(shape) * len(cells) // len(question.subgroups))
    grid = [dict(zip(columns, v, strict=True)) for v in product(*(c.levels for c in compared))]

    def lines() -> Iterator[Line]:
        for key, cell in cells:
            versions = [cell.having(settings) for settings in grid]
            averages = list(question.averages(versions))
            if scale == "ratio":
                _require_one_sign(averages)
            if scale in ("ratio", "odds_ratio"):
                _require_no_certainty(averages, (0,) if scale == "ratio" else (0, 1))
            squares = standardised.variances(question, versions) if is_standardised else []
            for chosen in product(*(each.pairs for each in compared)):
                corners = np.ravel_multi_index(np.ix_(*chosen), shape).ravel(order="F")
                contrast = _SCALES[scale].across([averages[i] for i in corners])
                if squares:
                    unit = np.sqrt(np.mean([squares[i] for i in corners], axis=0))
                    contrast = contrast.against(Average(unit), np.divide)
                yield key | {"contrast": _name(compared, chosen, _SCALES[scale].sign)}, contrast

    count = len(cells) * math.prod(len(each.pairs) for each in compared)
    table = table_of_lines(question, lines(), count, draws, _SCALES[scale].null, threshold)
    reading = [_crossed_reading(list(columns), _SCALES[scale].sign)] if compared[1:] else []
    reading += [standardised.denominator(posterior)] if is_standardised else []
    table.attrs |= {"question": "contrasts", "column": " and ".join(columns), "scale": scale}
    table.attrs |= {"reading": " ".join(reading)} if reading else {}
    return table


def _values_by_column(column: object, values: object) -> dict[str, Any]:
    """For each column that is compared, the values that were given for it, or None."""
    names: list[Any] = list(column) if isinstance(column, list | tuple) else [column]
    if not names or not all(isinstance(name, str) for name in names):
        raise InputError(f"A contrast is of a column, or of a list of them, not {column!r}.")
    if len(set(names)) < len(names):
        raise InputError(f"{column!r} names a column twice.")
    if isinstance(values, Mapping):
        for name in values:
            require_choice("column in values:", name, names)
        return {name: values.get(name) for name in names}
    if names[1:] and values is not None:
        raise InputError(f"With several columns, give values by name: {{{names[-1]!r}: (a, b)}}.")
    return dict.fromkeys(names, values)


def _name(compared: Sequence[_Compared], chosen: Sequence[tuple[int, int]], sign: str) -> str:
    """Such as `b - a`, or `(b - a) at month 8 vs 2`."""
    name = ""
    for each, pair in zip(compared, chosen, strict=True):
        earlier, later = (level_name(each.levels[position]) for position in pair)
        name = (
            f"({name}) at {each.column} {later} vs {earlier}"
            if name
            else f"{later} {sign} {earlier}"
        )
    return name


def _crossed_reading(columns: Sequence[str], sign: str) -> str:
    operation = "minus" if sign == "-" else "divided by"
    return (
        f"Each line is the contrast of {columns[0]!r} at the first value named of "
        f"{listing(columns[1:])}, {operation} the same contrast at the second."
    )


def _require_one_sign(averages: Sequence[Average]) -> None:
    if any((a.draws < 0).any() for a in averages) and any((a.draws > 0).any() for a in averages):
        raise InputError("A ratio has no meaning here, because a mean may be zero or negative.")


def _require_no_certainty(averages: Sequence[Average], ends: tuple[int, ...]) -> None:
    """As a curve has at a dose of zero."""
    for end in ends:
        if any((average.draws == end).all() for average in averages):
            raise InputError(
                f"A ratio has no meaning here, because a mean is exactly {end}. Use a difference."
            )


def _ratio_scale(posterior: FormulaPosterior) -> str:
    """Under a log, noise that is alike on all rows cancels in a ratio, even if it has no mean."""
    response, formula = posterior.design.formula.response, posterior.design.formula
    if response and response.is_column:
        return "formula"
    is_plain_log = response and response.function == "log" and response.arguments[0].is_column
    return "median" if is_plain_log and not formula.parameters else "response"


def _pairs(levels: Sequence[Any], pairs: str, column: str) -> list[tuple[int, int]]:
    require_choice("pairs", pairs, ("baseline", "all", "successive"))
    if np.ndim(levels) != 1 or len(levels) < 2:
        raise InputError(f"A contrast needs two or more values of {column!r}, but has {levels!r}.")
    positions = range(len(levels))
    count = len(levels) * (len(levels) - 1) // 2 if pairs == "all" else len(levels)
    require_few_lines(count)
    if pairs == "baseline":
        return [(0, later) for later in positions[1:]]
    return list(combinations(positions, 2) if pairs == "all" else pairwise(positions))
