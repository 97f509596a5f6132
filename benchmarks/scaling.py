"""How time and memory grow with rows: `uv run python benchmarks/scaling.py`."""

import resource
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from time import perf_counter

import numpy as np
import pandas as pd

import bayeszoo as bz

SIZES = (10_000, 100_000, 1_000_000)
PREDICTORS = 20


def simulated(rows):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({f"x{i}": rng.normal(size=rows) for i in range(PREDICTORS)})
    eta = sum(rng.normal(0, 0.3) * table[name] for name in table)
    return table.assign(y=rng.logistic(eta) > 0, z=rng.normal(eta))


def timed(work):
    started = perf_counter()
    return work(), perf_counter() - started


def measure(rows):
    logistic, linear, table = bz.Logistic("y ~ . - z"), bz.Linear("z ~ . - y"), simulated(rows)
    bz.fit(logistic, table[:500], seed=1)  # so that imports are not timed
    fit, fitting = timed(lambda: bz.fit(logistic, table, seed=1))
    assert fit.verdict.ok
    result = {
        "fit": fitting,
        "predict": timed(lambda: len(fit.predict(table)))[1],
        "loo": timed(fit.loo)[1],
        "peak GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20,
    }
    samplers = bz.compare_samplers(linear, table, samplers=["importance"], seed=1).table
    return result | samplers["sampling_seconds"].add_prefix("Linear, ").to_dict()


if __name__ == "__main__":
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        results = pd.DataFrame(pool.map(measure, SIZES), SIZES)
    print(results.round(2), "Growth for each tenfold step:", sep="\n\n")
    print((results / results.shift())[1:].round(1))
