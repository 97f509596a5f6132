"""Which comparisons a report makes for each predictor: finite changes that suit its data."""

import ast
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo.data.counterfactuals import distinct_values, has_levels
from bayeszoo.data.design import Design
from bayeszoo.data.grids import is_geometric, last_cycle
from bayeszoo.formula.exposures import exposure_columns
from bayeszoo.formula.expressions import Expression

MAX_SUBGROUPS, MAX_PARTNERS, MAX_LEVELS = 8, 5, 9
CURVE_POINTS = 7
_LOGS = ("log", "log2", "log10")


@dataclass(frozen=True)
class Change:
    """A column set to `later` rather than `earlier`, with the columns in `at` set too."""

    column: str
    earlier: Any
    later: Any
    at: dict[str, Any]
    size: str = ""  # for a number, such as "10 higher"


@dataclass(frozen=True)
class Curve:
    """A column set to each of several values, because no one change describes it."""

    column: str
    values: Sequence[Any]
    at: dict[str, Any]


@dataclass(frozen=True)
class Extremes:
    """A factor with too many levels to go through, of which the lowest and highest are given."""

    column: str
    values: Sequence[Any]
    at: dict[str, Any]


type Comparison = Change | Curve | Extremes


def comparisons(design: Design, name: str, is_flexible: bool) -> Iterator[Comparison]:
    """For each subgroup that the effect can differ in. `is_flexible` models bend in any number."""
    if has_levels(design, name) and len(levels := distinct_values(design, name)) > MAX_LEVELS:
        yield Extremes(name, levels, {})
        return
    for at in _subgroups(design, name):
        yield from comparisons_at(design, name, is_flexible, at)


def comparisons_at(
    design: Design, name: str, is_flexible: bool, at: dict[str, Any]
) -> Iterator[Change | Curve]:
    uses = [factor for factor in design.formula.factors if name in factor.columns]
    bends = is_flexible or any(term.is_curve and name in term.columns for term in design.special)
    if has_levels(design, name):
        baseline, *others = distinct_values(design, name)
        yield from (Change(name, baseline, level, at) for level in others)
    elif not bends and all(_is_linear(factor, name) for factor in uses):
        yield step(design, name, at)
    elif not bends and all(_is_log(factor) for factor in uses):
        yield _multiple(design, name, at)
    elif (cycle := last_cycle(design, name)) is None:
        yield Curve(name, round_values(design.used[name], CURVE_POINTS), at)
    else:  # round values may all fall at one point of the cycle
        if any(name in factor.columns for term in design.formula.terms for factor in term):
            yield Curve(name, round_values(design.used[name], CURVE_POINTS), at)
        within = design.used[name][design.used[name].between(*cycle)]
        yield Curve(name, round_values(within, CURVE_POINTS), at)


def telling_values(design: Design, name: str) -> list[Any]:
    """A factor's levels, or a low and a high value of a number."""
    return (
        distinct_values(design, name) if has_levels(design, name) else _low_and_high(design, name)
    )


def partners(design: Design, name: str) -> list[str]:
    """The other columns that share a term with this one."""
    terms = [*design.formula.terms, *((t.call,) for t in design.terms.special if t.is_curve)]
    shared = ([column for factor in term for column in factor.columns] for term in terms)
    found = (column for columns in shared if name in columns for column in columns)
    return [column for column in dict.fromkeys(found) if column != name]


def exposures(design: Design) -> dict[str, float]:
    """A power of ten of the usual size for each column in an offset such as log(t)."""
    names = exposure_columns(design.formula)
    return {name: 10.0 ** np.round(np.log10(design.used[name].median())) for name in names}


def has_at_most(column: pd.Series, values: int) -> bool:
    """The first rows of a long column mostly settle it."""
    return bool(column.iloc[:1000].nunique() <= values and column.nunique() <= values)


def round_values(column: pd.Series, most: int) -> list[Any]:
    """Round numbers across the column's range, or its own values if it has few."""
    if has_at_most(column, most):
        return column.drop_duplicates().sort_values().tolist()
    if column.dtype.kind == "M":
        return column.quantile(np.linspace(0, 1, most), interpolation="nearest").unique().tolist()
    low, high = column.min(), column.max()
    if is_geometric(column):
        return [0.0] * bool(low == 0) + _round_powers(column[column > 0].min(), high, most)
    even = _round_steps(float(low), float(high), most)
    if np.bincount(np.searchsorted(even, column)).max() <= len(column) / 2:
        return even
    # Most rows of a skewed column would fall between two of those.
    spread = column.quantile(np.linspace(0.03, 0.97, most), interpolation="nearest")
    return sorted(
        {float(np.clip(float(f"{value:.2g}"), low, high)) for value in spread} | {*even[-1:]}
    )


def _subgroups(design: Design, name: str) -> list[dict[str, Any]]:
    """Each combination of the partners' levels, or low and high values, as far as they are few."""
    if len(others := partners(design, name)) > MAX_PARTNERS:
        return [{}]  # any few of them would be an arbitrary choice
    axes: dict[str, Sequence[Any]] = {}
    for partner in others:
        values = telling_values(design, partner)
        if len(values) * np.prod([len(axis) for axis in axes.values()]) <= MAX_SUBGROUPS:
            axes[partner] = values
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


def _round_steps(low: float, high: float, most: int) -> list[float]:
    """Multiples of 1, 2 or 5 times a power of ten: `most` steps or fewer, but four values."""
    rough = (high - low) / most
    steps = 10.0 ** math.floor(math.log10(rough)) * np.array([10, 5, 2, 1, 0.5])
    for step in steps[np.count_nonzero(steps >= rough * (1 - 1e-9)) - 1 :]:
        multiples = range(math.floor(low / step), math.ceil(high / step) + 1)
        values = [v for v in (_tidy(step * k) for k in multiples) if low <= v <= high]
        if len(values) >= 4:
            break
    return values


def _round_powers(low: float, high: float, most: int) -> list[float]:
    """Powers of ten in the range, with three times each if those are few."""
    powers = 10.0 ** np.arange(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    values = np.outer(powers, [1, 3] if len(powers) <= 5 else [1]).ravel()
    inside = [v for v in map(_tidy, values) if low * (1 - 1e-9) <= v <= high * (1 + 1e-9)]
    return inside[:: (len(inside) - 1) // most + 1]


def _quartiles(design: Design, name: str) -> list[Any]:
    """A column's own values. Where most rows share one, quantiles further out."""
    column = design.used[name]
    weights = design.training.multiplicity * design.training.arrays.get("trials", 1)
    if column.dtype.kind == "f" and not np.ptp(weights):  # sorting is far quicker than ranking
        column = pd.Series(np.sort(column))
    else:
        order = column.argsort().to_numpy()
        column, weights = column.iloc[order], weights[order]
    totals = weights.cumsum()
    for tail in (0.25, 0.1, 0.025):
        places = np.searchsorted(totals, np.array([tail, 1 - tail]) * weights.sum())
        low, high = column.iloc[places]
        if low < high:
            return [low, high]
    return [column.min(), column.max()]


def _low_and_high(design: Design, name: str) -> list[Any]:
    """Round quartiles, so that every column's step spans a like share of the rows."""
    column, ends = design.used[name], _quartiles(design, name)
    if column.dtype.kind == "M" or has_at_most(column, CURVE_POINTS):
        return ends
    unit = 10.0 ** np.floor(np.log10((ends[1] - ends[0]) / 3))
    unit = max(unit, 1) if _is_whole(column) else unit
    return [_tidy(np.clip(np.round(end / unit) * unit, column.min(), column.max())) for end in ends]


def step(design: Design, name: str, at: dict[str, Any]) -> Change:
    low, high = _low_and_high(design, name)
    if design.used[name].dtype.kind != "M":
        return Change(name, low, high, at, f"{high - low:,.10g} higher")
    days = (high - low) / pd.Timedelta(days=1)
    return Change(name, low, high, at, f"{days:,.6g} {'day' if days == 1 else 'days'} later")


def _multiple(design: Design, name: str, at: dict[str, Any]) -> Change:
    """Under a logarithm it is the ratio that counts, so each quartile is rounded by itself."""
    column, ends = design.used[name], _quartiles(design, name)
    if ends[1] < 2 * ends[0]:
        low, high = _low_and_high(design, name)
        return Change(name, low, high, at, f"{100 * (high / low - 1):.2g}% higher")
    low, high = (float(np.clip(float(f"{end:.2g}"), column.min(), column.max())) for end in ends)
    return Change(name, low, high, at, f"{float(f'{high / low:.2g}'):,.10g} times as large")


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
    return all((part % 1 == 0).all() for part in (column.iloc[:1000], column))


def _tidy(value: float) -> float:
    """Without the rounding error that would show in 0.1 + 0.2."""
    return float(f"{value:.12g}")
