"""Residuals that are alike from one row to the next: in time, over visits, or in the table."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from bayeszoo._support.arrays import Array
from bayeszoo.criticism.dependence.advice import formula_with
from bayeszoo.criticism.dependence.noise import alikeness, has_unordered_classes, noise, with_unused
from bayeszoo.criticism.simulation import MAX_ROWS, Simulation
from bayeszoo.data.design import Design
from bayeszoo.data.rows import Rows
from bayeszoo.data.schema.whereabouts import PERSON, TIME
from bayeszoo.findings import TOO_NARROW, Finding
from bayeszoo.formula.expressions import quoted
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.properties import Property
from bayeszoo.terms.unstructured import MAX_VISITS

# In a formula, a looser name is enough.
_TIME = re.compile(r"(?i)t|.*(time|year|date|day|week|month|quarter|period).*")


class Order(NamedTuple):
    """An order that the rows may have.

    Attributes:
        time: Its column of times, if known, and `series` that which tells several series apart.
        codes: Each row's series, if only rows of one series are neighbours.
    """

    words: str
    positions: Array
    time: str | None = None
    series: str | None = None
    codes: Array | None = None


def autocorrelation(simulation: Simulation, orders: list[Order], level: float) -> Iterator[Finding]:
    posterior, design = simulation.posterior, simulation.posterior.design
    if has_unordered_classes(design):
        return
    for order in orders:
        positions = order.positions[:MAX_ROWS]
        values = noise(simulation, positions)
        # Tables are often sorted by whether a row is censored, which says nothing of the noise.
        rows = design.training[positions]
        record = [design.response.has_density(rows), np.isinf(design.response.bounds(rows)[1])]
        values = values - pd.Series(values).groupby(record).transform("mean").to_numpy()
        products = values[1:] * values[:-1]
        if order.codes is not None:
            products = products[np.diff(order.codes[positions]) == 0]
        if not products.any():
            continue
        correlation = products.sum() / np.square(values).sum()
        widening = np.sqrt((1 + correlation) / (1 - correlation))  # of a mean, under AR(1) noise
        is_clear = alikeness(simulation, products, values**2) > -special.ndtri(level / len(orders))
        if is_clear and widening > TOO_NARROW:
            if order.codes is not None:  # the last row of a series has no next
                correlation = min(products.mean() / np.square(values).mean(), 1)
            yield Finding(
                "autocorrelation",
                f"Autocorrelation: {order.words}, each residual has a correlation of "
                f"{correlation:.2f} with the next. {_remedy(posterior, order, widening)}",
            )
            return


def time_columns(design: Design) -> list[str]:
    kinds = {name: design.used[name].dtype.kind for name in design.formula.predictor_columns}
    return [k for k, kind in kinds.items() if kind == "M" or (kind == "f" and _TIME.fullmatch(k))]


def orders_in_time(design: Design) -> list[Order]:
    """Those of a term in time, or else of each column in which no time repeats."""
    for term in design.special:
        if ordering := term.ordering(design.training.arrays):
            return [
                Order(f"even beside {term.label}", np.lexsort([ordering.times, ordering.series]))
            ]
    table = with_unused(design)
    return [
        Order(f"in the order of {name!r}", np.argsort(ranks), name)
        for name, ranks in _ranked_times(design, table).items()
        if ranks.max() + 1 == len(table)
    ]


def orders_in_series(design: Design) -> list[Order]:
    """For each column of people or other series in which some time never repeats."""
    if not design.parts.have(Property.INDEPENDENT_ROWS):
        return []
    table, formula, orders = with_unused(design), design.formula, []
    times = _ranked_times(design, table)
    factors = [name for name in formula.predictor_columns if table[name].dtype == "category"]
    people = [name for name in table if PERSON.fullmatch(name)]
    # With no column of times, a predictor such as age may still mark a named person's visits.
    few = (name for name in formula.predictor_columns if table[name].nunique() <= MAX_VISITS)
    series = [*formula.group_columns, *people, *factors] if times else people
    times = times or _ranks(table, few if people else [])
    for name in dict.fromkeys(series):
        codes = pd.factorize(table[name].astype(str))[0]
        if name in times or table[name].isna().any() or not 0 < codes.max() < len(table) / 1.5:
            continue
        for time, ranks in times.items():
            if pd.Index(codes * len(table) + ranks).is_unique:
                words = f"within each {name!r}, in the order of {time!r}"
                orders.append(Order(words, np.lexsort([ranks, codes]), time, name, codes))
                break
    return orders


def _ranked_times(design: Design, table: pd.DataFrame) -> dict[str, Array]:
    """By column, used or not, each row's place among its distinct times."""
    named = [name for name in table if table[name].dtype.kind == "M" or TIME.fullmatch(name)]
    names = [*time_columns(design), *named]
    return _ranks(table, (name for name in names if name not in design.formula.response_columns))


def _ranks(table: pd.DataFrame, names: Iterable[str]) -> dict[str, Array]:
    return {
        name: pd.factorize(table[name], sort=True)[0]
        for name in names
        if table[name].dtype.kind in "iufM" or table[name].dtype == "category"
        if table[name].notna().all()
    }


def order_of_table(design: Design) -> list[Order]:
    if design.ordering(design.training) or _is_sorted_by_response(design.training):
        return []
    return [Order("in the table's order", np.arange(len(design.used)))]


def remedy_in_time(posterior: FormulaPosterior, order: Order) -> str:
    """The formulas that would allow for it, if the model takes any."""
    time, series = quoted(order.time or ""), order.series and quoted(order.series)
    if not series:
        uses = {f"ar({time})": "a series in time", f"rw({time})": "a level that need not return"}
    elif visits := formula_with(posterior, f"unstr({time}, by={series})", instead_of=order.series):
        return f"For the same visits of many people, fit {visits}."
    else:
        uses = {f"ar({time}, by={series})": "series in time"}
        if order.series not in posterior.design.formula.predictor_columns:
            uses = {f"(1 | {series})": "a level of its own in each"} | uses
    formulas = {use: formula_with(posterior, term) for term, use in uses.items()}
    return " ".join(f"For {use}, fit {formula}." for use, formula in formulas.items() if formula)


def _remedy(posterior: FormulaPosterior, order: Order, widening: float) -> str:
    design = posterior.design
    narrow = f"An average's interval should then be about {widening:.1f} times as wide."
    if design.ordering(design.training):
        more = "s() of the time, a cycle such as s(month, period=12), or an earlier response"
        return f"{narrow} Add {more}."
    series = "add s() of the time or the previous response as a predictor"
    left_out = "add that column, or for one with many levels a group term such as (1 | g)"
    # A mixture takes no smooths or groups.
    if posterior.has(Property.LINEAR_PREDICTOR) and not posterior.has(Property.ONE_COMPONENT):
        series, left_out = series.replace("s()", "bs()"), "add that column"
    if order.time:
        return f"{narrow} {remedy_in_time(posterior, order) or f'For a series in time, {series}.'}"
    if _may_add_ar(posterior):
        series = "add ar(time), or for several ar(time, by=g)"
    by_response = (
        "If the table was sorted by the outcome, even roughly or within arms, this means nothing: "
        "shuffle the rows and refit."
    )
    if design.labels and _repeats_last_row(design.training).mean() > 0.5:
        return (
            f"{by_response} "
            "If it was sorted by a column that the model leaves out, which can change the "
            f"intervals either way, {left_out}. If the "
            "rows instead follow one another in time, put that time in the model."
        )
    return (
        f"{by_response} Otherwise an average's interval should be about {widening:.1f} times as "
        f"wide. If the table is sorted by something that the model leaves out, {left_out}. If "
        f"the rows follow one another in time, {series}."
    )


def _may_add_ar(posterior: FormulaPosterior) -> bool:
    needs = Property.LINEAR_PREDICTOR | Property.COMPLETE_TABLE | Property.ONE_COMPONENT
    design = posterior.design
    if not posterior.model.has(Property.NORMAL_NOISE):  # it would be a latent process
        return posterior.has(needs | Property.TRUE_LIKELIHOOD | Property.RANDOM_SAMPLE)
    return posterior.has(needs) and not (design.auxiliaries or design.formula.parameters)


def _repeats_last_row(rows: Rows) -> Array:
    return ~np.diff(rows.predictors, axis=0).any(axis=1)


def _is_sorted_by_response(rows: Rows) -> bool:
    """As a whole, or within cells of like rows. Neighbours are then alike for that reason alone."""
    steps, in_cell = np.diff(rows.response), _repeats_last_row(rows)
    if in_cell.mean() > 0.5:
        return mostly_one_way(steps[in_cell], 0.2)
    return mostly_one_way(steps, 0.1)


def mostly_one_way(steps: Array, share: float) -> bool:
    return bool(min((steps > 0).sum(), (steps < 0).sum()) <= share * np.count_nonzero(steps))
