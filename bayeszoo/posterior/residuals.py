"""Patterns that a regression has left in its residuals. Each is rare when the model is right.

Residuals are measured against responses simulated from the fit, so any family can be checked.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special, stats

from bayeszoo._support.arrays import Array
from bayeszoo.data.counterfactuals import has_levels
from bayeszoo.data.responses import Continuous
from bayeszoo.data.rows import Rows
from bayeszoo.data.series import CODE, TIME
from bayeszoo.errors import InputError, listing
from bayeszoo.findings import Finding
from bayeszoo.formula.expressions import quoted
from bayeszoo.io.columns import as_numbers
from bayeszoo.models.regression.base import Regression
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.posterior.piles import excess_zeros, piles_at_limits

DRAWS = 200
MIN_ROWS, MAX_ROWS, MAX_COLUMNS = 20, 3000, 50
FALSE_ALARM = 0.003
# Patterns weaker than these do little to the intervals, however many rows show them.
MIN_CORRELATION, MIN_SPREAD_RATIO = 0.2, 1.3
_TIME = re.compile(r"(?i)t|.*(time|year|date|day|week|month|quarter|period).*")


@dataclass(frozen=True, eq=False)
class _Residuals:
    """Of some training rows, in the table's order.

    Attributes:
        standard: From the simulations' mean, in their standard deviation.
        spread: The standard deviation that the model gives each of those, for a discrete response.
        scores: Ranks among the simulations, as normal scores, with ties broken at random. A
            censored row ties with all that it could have been.
    """

    table: pd.DataFrame
    rows: Rows
    simulated: Array
    standard: Array
    spread: Array | None
    scores: Array


def residual_findings(posterior: FormulaPosterior) -> Iterator[Finding]:
    model, design, response = posterior.model, posterior.design, posterior.design.response
    is_unordered = len(response.names) > 2 and not getattr(response, "ordered", False)
    if not isinstance(model, Regression) or len(design.training) < MIN_ROWS or is_unordered:
        return
    chosen = posterior.some_rows(MAX_ROWS)
    try:
        residuals = _residuals(posterior, chosen)
    except InputError:  # the fit is too wild to simulate from
        return
    yield from _autocorrelation(posterior, residuals)
    yield from _missed_curve(posterior, residuals)
    if not (response.discrete or model.working_likelihood or getattr(response, "on_hazard", False)):
        yield from _unequal_spread(posterior, residuals)
    if response.discrete and not response.names:
        yield from excess_zeros(model, residuals.rows.response, residuals.simulated)
        yield from _overdispersion(model, residuals)
    if design.formula.response and design.formula.response.is_column:
        yield from piles_at_limits(model, residuals.rows.response, residuals.simulated)


def _residuals(posterior: FormulaPosterior, positions: Array) -> _Residuals:
    rows, predictor = posterior.design.training[positions], posterior.predictor_on(DRAWS)
    rng, y = np.random.default_rng(posterior.seed_for_simulation()), rows.response
    # In small parts, because PyMC's rejection samplers take much memory.
    parts = np.array_split(np.arange(len(rows)), len(rows) // 100 + 1)
    simulated = np.hstack([predictor.replicate(rows[part], rng) for part in parts])
    low, high = posterior.design.response.bounds(rows)
    below, tied = (
        (simulated < low).sum(axis=0),
        ((simulated >= low) & (simulated <= high)).sum(axis=0),
    )
    scores = special.ndtri((below + rng.random(len(y)) * (tied + 1)) / (len(simulated) + 1))
    spread = None
    if posterior.model.working_likelihood:  # all that it claims is the share of rows above it
        above = y > predictor.estimate(rows).mean(axis=0)
        standard = scores = above - above.mean()
    elif posterior.design.response.discrete:
        sd = simulated.std(axis=0)
        unit = np.hypot(sd, sd.mean() / 2 + 1e-9)
        standard, spread = (y - simulated.mean(axis=0)) / unit, sd / unit
    else:
        standard = scores
    table = posterior.design.used.iloc[positions]
    return _Residuals(table, rows, simulated, standard, spread, scores)


def _autocorrelation(posterior: FormulaPosterior, residuals: _Residuals) -> Iterator[Finding]:
    design = posterior.design
    if "counts" in design.known:  # a row's neighbours are then its own copies
        return
    used, orders, time = design.used, {}, "time"
    if design.series:
        order = np.lexsort([design.training.arrays[name] for name in (TIME, CODE)])
        orders[f"even beside {design.series.call.label}"] = order
    for name in design.formula.predictor_columns:
        is_time = used[name].dtype.kind == "M" or (
            used[name].dtype == float and _TIME.fullmatch(name)
        )
        if is_time and used[name].is_unique and not design.series:
            time = time if orders else quoted(name)
            orders[f"in the order of {name!r}"] = np.argsort(as_numbers(used[name]))
    if not (design.series or _is_sorted_by_response(design.training)):
        orders["in the table's order"] = np.arange(len(used))
    for words, order in orders.items():
        if len(order) > MAX_ROWS:  # a sample of the rows has no neighbours
            values = _residuals(posterior, order[:MAX_ROWS]).standard
        else:
            values = residuals.standard[order]
        # Tables are often sorted by whether a row is censored, which says nothing of the noise.
        is_exact = design.response.has_density(design.training[order[:MAX_ROWS]])
        values = values - pd.Series(values).groupby(is_exact).transform("mean").to_numpy()
        products = values[1:] * values[:-1]
        if not products.any():
            continue
        correlation = products.sum() / np.square(values).sum()
        z = correlation * np.sqrt(len(values))
        if design.response.discrete:  # or one pair of rare events side by side would suffice
            z = min(z, products.sum() / np.linalg.norm(products))
        if z > stats.norm.isf(FALSE_ALARM / len(orders)) and correlation > MIN_CORRELATION:
            yield Finding(
                "autocorrelation",
                f"Autocorrelation: {words}, each residual has a correlation of {correlation:.2f} "
                "with the next. The rows then say less than their number suggests, so the "
                f"intervals are too narrow. {_remedy_for_series(posterior, time)}",
            )
            return


def _remedy_for_series(posterior: FormulaPosterior, time: str) -> str:
    if posterior.design.series:
        return "Add s() of the time, a cycle such as s(month, period=12), or an earlier response."
    if getattr(posterior.model, "why_no_series", "it is no regression"):
        remedy = "add s() of the time or the previous response as a predictor"
    else:
        remedy = f"add ar({time}), or for several ar({time}, by=g)"
    return (
        f"For a series in time, {remedy}. For rows that come in clusters, add a group term such "
        "as (1 | g)."
    )


def _is_sorted_by_response(rows: Rows) -> bool:
    """As a whole, or within cells of like rows. Neighbours are then alike for that reason alone."""
    steps = np.diff(rows.response)
    in_cell = ~np.diff(rows.predictors, axis=0).any(axis=1)
    steps, limit = (steps[in_cell], 0.2) if in_cell.mean() > 0.5 else (steps, 0.1)
    return bool(min((steps > 0).sum(), (steps < 0).sum()) <= limit * np.count_nonzero(steps))


def _missed_curve(posterior: FormulaPosterior, residuals: _Residuals) -> Iterator[Finding]:
    """A score test of polynomials in each column's ranks, which allows for unequal spread."""
    design, values = posterior.design, residuals.standard - residuals.standard.mean()
    names = [name for name in _columns(posterior) if not has_levels(design, name)]
    # Where a rare event never came, the residuals understate their spread, so the test must also
    # hold under the model's own.
    spreads = [values] if residuals.spread is None else [values, residuals.spread]
    curved = []
    for name in names:
        ranks = stats.rankdata(as_numbers(residuals.table[name]))
        degree = min(len(np.unique(ranks)) - 1, 3 if len(ranks) < 100 else 5)
        basis = np.polynomial.legendre.legvander(2 * ranks / len(ranks) - 1, degree)[:, 1:]
        basis -= basis.mean(axis=0)
        score = values @ basis
        statistic = min(score @ np.linalg.pinv(basis.T * sd**2 @ basis) @ score for sd in spreads)
        if degree and stats.chi2.sf(statistic, degree) < FALSE_ALARM / len(names):
            curved.append(name)
    if curved:
        remedy = "Put s() around that column, or try a logarithm."
        yield Finding(
            "missed_curve",
            f"Missed curve: the residuals rise and fall along {listing(curved, 5)}. Predictions "
            "are then too high in some ranges and too low in others, and the intervals do not "
            f"allow for that. {'Try another curve.' if posterior.model.bends else remedy}",
        )


def _unequal_spread(posterior: FormulaPosterior, residuals: _Residuals) -> Iterator[Finding]:
    """Whether the residuals' sizes differ between thirds of a number, or levels of a factor."""
    splits = {"the fitted value": _thirds(np.median(residuals.simulated, axis=0))}
    for name in _columns(posterior):
        column = residuals.table[name]
        as_levels = has_levels(posterior.design, name)
        splits[repr(name)] = pd.factorize(column)[0] if as_levels else _thirds(as_numbers(column))
    found = {}
    for words, codes in splits.items():
        parts = [part for _, part in pd.Series(residuals.scores).groupby(codes) if len(part) >= 5]
        spreads = [part.std() for part in parts]
        if len(parts) > 1 and max(spreads) > MIN_SPREAD_RATIO * min(spreads):
            found[words] = stats.levene(*parts).pvalue
    if clear := [words for words, p in found.items() if p < FALSE_ALARM / len(splits)]:
        places, remedy = " and with ".join(clear[:3]), _remedy(posterior)
        yield Finding(
            "unequal_spread",
            f"Unequal spread: the noise changes in size with {places}. Intervals are "
            f"then too narrow where it is large, and too wide where it is small. {remedy}",
        )


def _remedy(posterior: FormulaPosterior) -> str:
    design = posterior.design
    names = posterior.model.default_scales(1.0) if isinstance(posterior.model, Regression) else {}
    remedy = f"Give the noise a formula, as in {next(iter(names))}='~ x'." if names else ""
    is_plain = type(design.response) is Continuous and not design.brought
    if is_plain and design.response.label in design.kinds and design.training.response.min() > 0:
        remedy += " The response's logarithm may also have a more even spread."
    return remedy.strip()


def _overdispersion(model: Regression, residuals: _Residuals) -> Iterator[Finding]:
    """For counts with zeros or limits, whose variance the family's own test does not know."""
    if model.has_plain_likelihood or model.default_scales(1.0):
        return
    mean, variance = residuals.simulated.mean(axis=0), residuals.simulated.var(axis=0)
    seen, simulated = (
        (np.square(y - mean) / (variance + variance.mean() / 4 + 1e-9)).sum(axis=-1)
        for y in (residuals.rows.response, residuals.simulated)
    )
    if seen > max(1.1 * simulated.mean(), simulated.mean() + 4 * simulated.std()):
        wider = "BetaBinomial" if "trials" in model.known else "NegativeBinomial"
        yield Finding(
            "overdispersion",
            f"Overdispersion: the counts' variance is {seen / simulated.mean():,.1f} times what "
            f"the model allows, so the intervals are too narrow. Use {wider}.",
        )


def _columns(posterior: FormulaPosterior) -> list[str]:
    names = dict.fromkeys(name for f in posterior.design.formula.factors for name in f.columns)
    return list(names)[:MAX_COLUMNS]


def _thirds(values: Array) -> Array:
    return np.digitize(values, np.quantile(values, [1 / 3, 2 / 3]))
