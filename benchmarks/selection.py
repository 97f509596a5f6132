"""How often `select` finds five real effects among 50 columns, and at most one more.

    python benchmarks/selection.py                  # every case
    python benchmarks/selection.py normal --tables 20

Neighbouring columns correlate by 0.3, and the five lie at random among them. The effects are
unequal, and the weakest is about five standard errors. It exits with 1 if a case misses its goal.
"""

import argparse
import sys
import time
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

import bayeszoo as bz

COLUMNS, CORRELATION = 50, 0.3
EFFECTS = np.array([1.0, -0.8, 0.6, 0.5, -0.4])
PRIORS = {"default": None, "horseshoe": bz.Prior("Horseshoe")}


class Case(NamedTuple):
    family: Any
    rows: int
    response: Callable[[np.random.Generator, np.ndarray], np.ndarray]
    tables: int
    goal: float  # lower on fewer tables, where chance plays a larger part


def _overdispersed(rng: np.random.Generator, eta: np.ndarray) -> np.ndarray:
    return rng.poisson(np.exp(1 + 0.6 * eta) * rng.gamma(3, 1 / 3, len(eta)))


CASES = {
    "normal": Case(bz.Linear, 200, lambda rng, eta: rng.normal(eta), 100, 0.9),
    "binary": Case(bz.Logistic, 600, lambda rng, eta: rng.binomial(1, expit(1.75 * eta)), 20, 0.8),
    "count": Case(bz.Poisson, 200, lambda rng, eta: rng.poisson(np.exp(1 + 0.55 * eta)), 20, 0.8),
    "overdispersed": Case(bz.NegativeBinomial, 400, _overdispersed, 20, 0.8),
}


def table_of(case: Case, seed: int) -> tuple[pd.DataFrame, set[str]]:
    """A table, and the names of its real effects."""
    rng, places = np.random.default_rng(seed), np.arange(COLUMNS)
    root = np.linalg.cholesky(CORRELATION ** np.abs(places - places[:, None]))
    table = pd.DataFrame(rng.normal(size=(case.rows, COLUMNS)) @ root.T).add_prefix("x")
    real = table.columns[rng.choice(COLUMNS, len(EFFECTS), replace=False)]
    return table.assign(y=case.response(rng, table[real].to_numpy() @ EFFECTS)), set(real)


def meets_goal(name: str, prior: str, seeds: range) -> bool:
    case, outcomes = CASES[name], []
    for seed in seeds:
        table, real = table_of(case, seed)
        model = case.family("y ~ .", coefficients=PRIORS[prior])
        fit = bz.fit(model, table, seed=seed, cores=1, progress=False)
        start = time.process_time()
        result = bz.select(fit, cores=1, progress=False)
        found = set(result.terms)
        outcomes.append((len(real - found), len(found - real), time.process_time() - start))
    missed, extra, seconds = np.transpose(outcomes)
    right = (missed == 0) & (extra <= 1)
    print(
        f"{name}, {prior}: right on {right.sum()} of {len(right)} tables (goal {case.goal:.0%}); "
        f"exactly the five on {np.sum(missed + extra == 0)}, too few on {np.sum(missed > 0)}, too "
        f"many on {np.sum(extra > 1)}; median {np.median(seconds):.1f} CPU seconds, "
        f"longest {seconds.max():.1f}",
        flush=True,
    )
    return bool(right.mean() >= case.goal)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("cases", nargs="*", choices=CASES)
    parser.add_argument("--prior", choices=PRIORS, action="append")
    parser.add_argument("--tables", type=int, help="in place of each case's own number")
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore", bz.VerdictWarning)
    first = options.first_seed
    met = [
        meets_goal(name, prior, range(first, first + (options.tables or CASES[name].tables)))
        for name in options.cases or CASES
        for prior in options.prior or PRIORS
    ]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
