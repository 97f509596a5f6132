"""Clusters of rows with like residuals, which make a slope's interval too narrow."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from scipy import special

from bayeszoo._support.arrays import Array
from bayeszoo.criticism.dependence.noise import has_unordered_classes, noise
from bayeszoo.criticism.dependence.series import (
    mostly_one_way,
    orders_in_series,
    remedy_in_time,
    time_columns,
)
from bayeszoo.criticism.local_fit import Column
from bayeszoo.criticism.row_moments import Draws, row_moments
from bayeszoo.criticism.simulation import MAX_ROWS, Simulation
from bayeszoo.data.rows import Rows
from bayeszoo.findings import TOO_NARROW, Finding, changes_interval
from bayeszoo.io.columns import as_numbers
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.predictor import Predictor
from bayeszoo.properties import Property

# Fewer levels than this give no usable clustered interval.
MIN_CLUSTERS = 10
# The slopes that are checked: so many in all, and none of a factor with more than so many.
MAX_SLOPES, MAX_TERM_SLOPES = 12, 5
# Log likelihoods to compute, and the range of the draws that they are spread over.
WORK, FEWEST_DRAWS, MOST_DRAWS = 10**7, 100, 1000


def clustered_residuals(simulation: Simulation, false_alarms: float) -> Iterator[Finding]:
    """Whether a slope's cluster-robust interval, over a column's levels, is much the wider."""
    posterior, design = simulation.posterior, simulation.posterior.design
    columns = [
        column
        for column in Column.all_of(simulation)
        if column.has_levels
        and MIN_CLUSTERS <= design.used[column.name].nunique() <= len(design.used) / 2
    ]
    slopes = {
        position: {name for factor in term for name in factor.columns}
        for term, span in zip(design.formula.terms, design.terms.layout.term_columns, strict=True)
        for position in span
        if len(span) <= MAX_TERM_SLOPES
    }
    if not (columns and slopes and "coefficients" in posterior.stacked):
        return
    per_slope = posterior.stacked["coefficients"][0].size // len(design.labels)  # or per class
    chosen = [k for k in range(len(design.labels) * per_slope) if k // per_slope in slopes]
    chosen = chosen[:MAX_SLOPES]
    influences, found = _influences(posterior, chosen), []
    for column in columns:
        codes = pd.factorize(design.used[column.name])[0]
        tests = [
            (*_clustering(influences[:, :, k], codes), design.labels[slope])
            for k, slope in enumerate(np.array(chosen) // per_slope)
            if column.name not in slopes[slope]
        ]
        # One cluster can hold most of a slope's variance, which alone then proves little.
        level = false_alarms / (2 * len(columns))
        clear = [test for test in tests if test[1] < level / len(tests)]
        wide = [test for test in tests if test[0] > TOO_NARROW]
        if wide and not clear and _serial_p_value(simulation, column.name, codes) < level:
            clear = wide
        found += [(widening, column, label) for widening, _, label in clear]
    if not found:
        return
    widening, column, label = max(found, key=lambda entry: entry[0])
    remedy = f"For intervals that allow for it, add clusters={column.name!r}."
    if column.names_groups:
        remedy = f"Let that effect vary between the groups, in their term (… | {column.name})."
    elif not posterior.has(Property.INDEPENDENT_ROWS | Property.ONE_COMPONENT):  # so no clusters
        remedy = f"Let that effect vary with it, as by an interaction with C({column.name})."
    for order in orders_in_series(design):
        if order.series == column.name:
            remedy += f" {remedy_in_time(posterior, order)}".rstrip()
    yield Finding(
        "clustered_residuals",
        f"Clustered residuals: rows with the same {column.name!r} are alike in ways that the model "
        f"leaves out, so the interval of {label!r} should be about {widening:.1f} times as wide. "
        f"{remedy}",
        note=not changes_interval(widening),
    )


def _influences(posterior: FormulaPosterior, slopes: list[int]) -> Array:
    """How far each row moves each slope θ, in its standard deviations: cov(log likelihood, θ).

    The axes are (half of the draws, row, slope). The two halves' Monte Carlo errors are
    independent, so their product estimates a square without bias. This is the infinitesimal
    jackknife of Giordano and Broderick (arXiv 2305.06466), as in R's `IJSE`.
    """
    count = int(np.clip(WORK // len(posterior.distinct_rows[0]), FEWEST_DRAWS, MOST_DRAWS))

    def chosen(draws: Draws) -> Array:
        return draws["coefficients"].reshape(len(draws["coefficients"]), -1)[:, slopes]

    def measure(draws: Draws, predictor: Predictor) -> Callable[[Rows], Array]:
        centred = chosen(draws) - chosen(draws).mean(axis=0)
        contrasts = chosen(every).std(axis=0) * centred / np.square(centred).sum(axis=0)
        return lambda rows: (predictor.log_likelihood(rows).T @ contrasts).astype(np.float32)

    every, middle = posterior.interval_draws, posterior.count // 2
    halves = (
        {name: values[half] for name, values in every.items()}
        for half in (slice(middle), slice(middle, None))
    )
    return np.array([row_moments(posterior, half, count // 2, measure) for half in halves])


def _clustering(influences: Array, clusters: Array) -> tuple[float, float]:
    """How much wider a clustered interval is, and the p-value of that among independent rows.

    The clustered variance is Σ_g (Σ_i ψ)². It is set against the larger of the posterior's own,
    which is 1, and Σ ψ², which allows for unequal spread. Among independent rows that ratio is
    about χ²(ν) / ν, with Satterthwaite's ν from each cluster's part of Σ ψ².
    """
    one, other = (np.bincount(clusters, half) for half in influences)
    parts = np.bincount(clusters, influences.prod(axis=0))
    freedom = parts.sum() ** 2 / max(float(parts @ parts), 1e-300)
    monte_carlo_error = np.sqrt(((one - other) ** 4).sum() / 12)
    ratio = (one @ other - 2 * monte_carlo_error) / max(parts.sum(), 1.0)
    p_value = special.chdtrc(max(freedom, 1), max(ratio, 0) * max(freedom, 1))
    return np.sqrt(max(float(one @ other), 0)), p_value


def _serial_p_value(simulation: Simulation, name: str, clusters: Array) -> float:
    """Of like residuals in neighbouring rows of a cluster, by time or else in the table's order.

    About their own mean, m independent residuals have a lag-one correlation r for which m r + 1
    has a mean of 0 and a variance of (m − 2)² / (m − 1).
    """
    design = simulation.posterior.design
    if has_unordered_classes(design):
        return 1.0
    times = [as_numbers(design.used[k]) for k in time_columns(design) if k != name]
    order = np.lexsort([*times[:1], clusters])[:MAX_ROWS]
    values, codes = noise(simulation, order), clusters[order]
    is_same, sizes = np.diff(codes) == 0, np.bincount(codes)
    if not times and mostly_one_way(np.diff(design.training.response[order])[is_same], 0.1):
        return 1.0
    values = values - (np.bincount(codes, values) / sizes)[codes]
    squares = np.bincount(codes, values**2)
    products = np.bincount(codes[1:], values[1:] * values[:-1] * is_same, len(sizes))
    if (telling := (sizes > 2) & (squares > 0)).sum() < 2:
        return 1.0
    m = sizes[telling]
    terms = m * products[telling] / squares[telling] + 1
    variance = max(np.sum((m - 2) ** 2 / (m - 1)), len(m) * terms.var(ddof=1))
    return float(special.ndtr(-terms.sum() / np.sqrt(variance)))
