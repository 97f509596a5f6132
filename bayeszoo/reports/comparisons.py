"""Which comparisons a report makes for each predictor: finite changes that suit its data."""

import ast
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from bayeszoo.data.counterfactuals import distinct_values, has_levels
from bayeszoo.data.design import Design
from bayeszoo.data.grids import last_cycle
from bayeszoo.formula.expressions import Expression
from bayeszoo.io.columns import as_numbers

MAX_SUBGROUPS, MAX_PARTNERS = 8, 5
CURVE_POINTS = 7
_LOGS = ("log", "log2", "log10")


@dataclass(frozen=True)
class Change:
    """A column set to `later` rather than `earlier`, with the columns in `at` set too."""

    column: str
    earlier: Any
    later: Any
    at: dict[str, Any]
    size: str = ""  # for a number, such as "10 higher" or "doubled"


@dataclass(frozen=True)
class Curve:
    """A column set to each of several values, because no one change describes it."""

    column: str
    values: Sequence[Any]
    at: dict[str, Any]


def comparisons(design: Design, name: str, is_flexible: bool) -> Iterator[Change | Curve]:
    """For each subgroup that the effect can differ in. `is_flexible` models bend in any number."""
    uses = [factor for factor in design.formula.factors if name in factor.columns]
    smoothed = any(name in s.columns for f in design.formula.linear_predictors for s in f.smooths)
    bends = is_flexible or smoothed
    for at in _subgroups(design, name):
        if has_levels(design, name):
            baseline, *others = distinct_values(design, name)
            yield from (Change(name, baseline, level, at) for level in others)
        elif not bends and all(_is_linear(factor, name) for factor in uses):
            yield _step(design.used[name], at)
        elif not bends and all(_is_log(factor) for factor in uses):
            yield _multiple(design.used[name], at)
        elif (cycle := last_cycle(design, name)) is None:
            yield Curve(name, round_values(design.used[name], CURVE_POINTS), at)
        else:  # round values may all fall at one point of the cycle
            if any(name in factor.columns for term in design.formula.terms for factor in term):
                yield Curve(name, round_values(design.used[name], CURVE_POINTS), at)
            within = design.used[name][design.used[name].between(*cycle)]
            yield Curve(name, round_values(within, CURVE_POINTS), at)


def partners(design: Design, name: str) -> list[str]:
    """The other columns that share a term with this one."""
    terms = [*design.formula.terms, *((smooth,) for smooth in design.formula.smooths)]
    shared = ([column for factor in term for column in factor.columns] for term in terms)
    found = (column for columns in shared if name in columns for column in columns)
    return [column for column in dict.fromkeys(found) if column != name]


def is_in_data(design: Design, values: Mapping[str, Any]) -> bool:
    """Whether some rows have these levels, and their numbers span these values."""
    rows = design.used[list(values)]
    numbers = [name for name in values if not has_levels(design, name)]
    for name in values.keys() - numbers:
        rows = rows[rows[name] == values[name]]
    return len(rows) > 0 and all(rows[k].min() <= values[k] <= rows[k].max() for k in numbers)


def exposures(design: Design) -> dict[str, float]:
    """A power of ten of the usual size for each column in an offset such as log(t)."""
    predictors = {name for factor in design.formula.factors for name in factor.columns}
    logs = [offset.arguments[0] for offset in design.formula.offsets]
    names = [log.columns[0] for log in logs if _is_log(log) and log.columns[0] not in predictors]
    return {name: 10.0 ** np.round(np.log10(design.used[name].median())) for name in names}


def round_values(column: pd.Series, most: int) -> list[Any]:
    """Round numbers across the column's range, or its own values if it has few."""
    if column.nunique() <= most:
        return column.drop_duplicates().sort_values().tolist()
    if column.dtype.kind == "M":
        return column.quantile(np.linspace(0, 1, most), interpolation="nearest").unique().tolist()
    low, high = column.min(), column.max()
    locator = MaxNLocator(most, steps=[1, 2, 5, 10], integer=_is_whole(column), min_n_ticks=4)
    return [_tidy(value) for value in locator.tick_values(low, high) if low <= value <= high]


def _subgroups(design: Design, name: str) -> list[dict[str, Any]]:
    """Each combination of the partners' levels, or low and high values, as far as they are few."""
    if len(others := partners(design, name)) > MAX_PARTNERS:
        return [{}]  # any few of them would be an arbitrary choice
    axes: dict[str, Sequence[Any]] = {}
    for partner in others:
        if has_levels(design, partner):
            values = distinct_values(design, partner)
        else:
            values = _low_and_high(design.used[partner])
        if len(values) * np.prod([len(axis) for axis in axes.values()]) <= MAX_SUBGROUPS:
            axes[partner] = values
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


def _low_and_high(column: pd.Series) -> list[Any]:
    ends = column.quantile([0.15, 0.85], interpolation="nearest").tolist()
    if ends[0] == ends[1]:
        ends = [column.min(), column.max()]
    if column.dtype.kind == "M":
        return ends
    unit = 10.0 ** np.floor(np.log10((ends[1] - ends[0]) / 2))
    return [_tidy(np.clip(np.round(end / unit) * unit, column.min(), column.max())) for end in ends]


def _step(column: pd.Series, at: dict[str, Any]) -> Change:
    """A power of ten that is small beside the column's spread, from near its median."""
    values, name = as_numbers(column), str(column.name)
    step = 10.0 ** np.floor(np.log10(values.std() / 2))
    if column.dtype.kind == "M":
        step = max(step, 1.0) if np.ptp(values) > 2 else step
        start = column.quantile(0.5, interpolation="lower")
        size = f"{step:,.12g} {'day' if step == 1 else 'days'} later"
        return Change(name, start, start + pd.Timedelta(days=step), at, size)
    step = max(step, 1.0) if _is_whole(column) else step
    start = max(min(np.floor(np.median(values) / step) * step, values.max() - step), values.min())
    return Change(name, _tidy(start), _tidy(start + step), at, f"{step:,.12g} higher")


def _multiple(column: pd.Series, at: dict[str, Any]) -> Change:
    """Under a logarithm, a doubling, or if the values span too little, a smaller rise."""
    low, high = column.quantile([0.05, 0.95])
    factor = 2.0 if high > 2 * low else 1.1 if high > 1.1 * low else 1.01
    start = float(f"{column.median() / np.sqrt(factor):.{2 if factor == 2 else 3}g}")
    size = "doubled" if factor == 2 else f"{factor - 1:.0%} higher"
    return Change(str(column.name), start, _tidy(start * factor), at, size)


def _is_linear(factor: Expression, name: str) -> bool:
    """Whether the expression is a straight line in this column, given the others."""
    if factor.function in ("center", "scale"):
        return _is_linear(factor.arguments[0], name)
    own = Expression.column(name).source
    bases = {base: power for base, power in factor.powers.items() if name in _columns_in(base)}
    return bases == {own: 1}


def _columns_in(source: str) -> list[str]:
    return Expression.from_python(source).columns


def _is_log(factor: Expression) -> bool:
    return factor.function in _LOGS and isinstance(factor.arguments[0].tree, ast.Name)


def _is_whole(column: pd.Series) -> bool:
    return bool((column % 1 == 0).all())


def _tidy(value: float) -> float:
    """Without the rounding error that would show in 0.1 + 0.2."""
    return float(f"{value:.12g}")
