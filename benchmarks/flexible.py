"""Gaussian processes and groups against PyMC and Bambi.

`uv run --group peers python benchmarks/flexible.py`
"""

import logging
from time import perf_counter

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
from arviz_stats.base import array_stats

import bayeszoo as bz
from bayeszoo.kernels import Gaussian, Matern, Periodic

CO2 = bz.GaussianProcess("co2 ~ year", kernel=Gaussian() + Periodic(period=1) + Matern(nu=1.5))
FAMILIES = {"gaussian": bz.Linear, "bernoulli": bz.Logistic, "poisson": bz.Poisson}
QUIET = {"progressbar": False, "compute_convergence_checks": False}
CAP = 5  # PyMC's NUTS is stopped once it has sampled for this many times our whole time


def timed(work, *arguments, **options):
    started = perf_counter()
    return work(*arguments, **options), perf_counter() - started


def gaussian_process():
    table = bz.dataset("co2")
    fit, seconds = timed(bz.fit, CO2, table, seed=1)
    print(f"CO2: {seconds:.0f} s, ok {fit.verdict.ok}, ESS {fit.summary()['ess_bulk'].min():.0f}")
    stamps, started = [], perf_counter()

    def watch(**_):
        stamps.append(perf_counter())
        if stamps[-1] - stamps[0] > CAP * seconds:
            raise TimeoutError

    try:
        pm.sample(model=fit.pymc_model, cores=2, callback=watch, random_seed=1, **QUIET)
    except TimeoutError:
        print(f"PyMC's NUTS: {len(stamps)} of 8,000 iterations in {stamps[-1] - started:.0f} s")
    future = table["year"] > table["year"].max() - 5
    scores = bz.score(bz.fit(CO2, table[~future], seed=1), table[future])
    print(f"Five-year holdout: RMSE {scores['rmse']:.2f}, coverage {scores['coverage']:.0%}")


def grouped(family, groups, size):
    rng = np.random.default_rng(0)
    g, x = np.repeat(np.arange(groups), size), rng.normal(size=groups * size)
    eta = 0.5 * x + rng.normal(0, 0.8, groups)[g]
    y = {
        "gaussian": rng.normal(eta),
        "bernoulli": rng.logistic(eta) > 0,
        "poisson": rng.poisson(np.exp(eta)),
    }
    return pd.DataFrame({"g": g.astype(str), "x": x, "y": y[family] * 1})


def with_bambi(family, table, draws):
    model = bmb.Model("y ~ x + (1 | g)", table, family=family)
    return model.fit(draws, chains=4, cores=2, inference_method="nutpie", random_seed=1, **QUIET)


def least_ess(trace):
    return min(array_stats.ess(v.values, 0, 1).min() for v in trace["posterior"].data_vars.values())


def groups():
    for name, family in FAMILIES.items():
        with_bambi(name, grouped(name, 5, 20), draws=10)  # fills its cache of compiled code
        for shape in ((5, 20), (1000, 5)):
            table = grouped(name, *shape)
            fit, ours = timed(bz.fit, family("y ~ x + (1 | g)"), table, seed=1)
            trace, theirs = timed(with_bambi, name, table, 1000)
            ess = fit.idata.attrs.get("weight_ess") or least_ess(fit.idata)
            print(
                f"{name}, {shape[0]} groups: {fit.sampler}, ok {fit.verdict.ok}, {ours:.1f} s, "
                f"{ess / ours:.0f} ESS/s; Bambi {theirs:.1f} s, "
                f"{least_ess(trace) / theirs:.0f} ESS/s",
                flush=True,
            )


if __name__ == "__main__":
    logging.disable(logging.INFO)
    groups()
    gaussian_process()
