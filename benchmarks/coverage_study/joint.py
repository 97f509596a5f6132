"""Entries with a second response, `first`, which is tied to `y`."""

from functools import partial

import numpy as np
from scipy import special, stats

import bayeszoo as bz
from benchmarks.coverage_study.answers import GROUPS, NUMBERS, hypothesis, parameter, pooled
from benchmarks.coverage_study.tables import grouped
from benchmarks.coverage_study.truth import Entry

TERMS = "x + arm + (1 | site)"
OF_NOISE, OF_SITES = 0.7, 0.5


def with_first(rng, count, sites):
    """`y` is mostly missing where `first` is high, so its complete rows are biased."""
    rows = grouped(rng, count, sites)
    site = rows["site"].factorize()[0]
    u, own = rng.normal(size=(2, sites))[:, site]
    noise = OF_NOISE * rows["noise"] + np.sqrt(1 - OF_NOISE**2) * rng.normal(size=count)
    first = rows["x"] + 0.8 * (OF_SITES * u + np.sqrt(1 - OF_SITES**2) * own) + noise
    return rows.assign(u=u, first=first, kept=rng.random(count) > special.expit(2 * first - 2.5))


def of_y(ask, fit, truth):
    """Its averages are over the rows that have it."""
    return ask(fit["y"], truth.where(kept=True))


ENTRIES = {
    "two-responses": Entry(
        "Tied noise and 10 tied groups; a quarter of `y` missing, by the other response",
        bz.Joint(bz.Linear(f"first ~ {TERMS}"), bz.Linear(f"y ~ {TERMS}")),
        partial(with_first, count=60, sites=10),
        lambda r: stats.norm(0.5 * r.x + 0.5 * (r.arm == "b") + 0.8 * r.u),
        {name: partial(of_y, ask) for name, ask in (NUMBERS | GROUPS).items()}
        | {
            "Difference of parameters": partial(
                hypothesis, text="`x | first` - `x | y`", value=0.5
            ),
            "Correlation": pooled(
                partial(parameter, label="cor(first, y)", value=OF_NOISE),
                partial(
                    parameter, label="cor(Intercept | first, Intercept | y | site)", value=OF_SITES
                ),
            ),
        },
        effects={"u": "site"},
        recorded=lambda rng, rows: rows.assign(y=rows["y"].where(rows["kept"])),
    ),
}
