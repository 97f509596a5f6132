"""What ten times the rows, groups or levels costs, for a fit and for each step after it.

    uv run python benchmarks/speed/scaling.py [NAME ...]

Memory is what a step adds to the peak of its process.
"""

import argparse
import warnings
from functools import partial
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from clock import import_calls, in_fork, peak_gigabytes, steps_after, timed
from scipy.stats import truncnorm

import bayeszoo as bz

PER_UNIT = 5  # rows in a group, or in a survey's cluster
PER_LEVEL = 50
LEAST_GIGABYTES = 0.05  # less is lost among the allocator's own pages
FLAT, GROUPED = "~ x + z + arm", "~ x + (1 | unit)"
SURVEY = {"sampling_weights": "weight", "clusters": "unit", "strata": "arm"}

# By name: the model, and the smaller number of rows.
CASES = {
    "linear": (bz.Linear(f"number {FLAT}"), 5000),
    "logistic": (bz.Logistic(f"event {FLAT}"), 5000),
    "ordinal": (bz.Ordinal(f"rating {FLAT}"), 5000),
    "trials": (bz.Binomial(f"successes {FLAT}", trials="n"), 5000),
    "counts": (bz.Logistic(f"event {FLAT}", counts="n"), 2000),
    "zeros": (bz.Poisson(f"visits {FLAT}", zero_inflation="~ x"), 2000),
    "censored": (bz.Linear(f"floored {FLAT}", censor_below=-1), 2000),
    "truncated": (bz.Linear(f"tail {FLAT}", truncate_below=-1), 2000),
    "weibull": (bz.Survival(f"time {FLAT}", event="died"), 3000),
    "cox": (bz.Survival(f"time {FLAT}", event="died", distribution="cox"), 3000),
    "known errors": (bz.Linear("measured ~ x + (1 | row)", se="weight"), 500),
    "survey": (bz.Logistic(f"event {FLAT}", **SURVEY), 3000),
    "imputation": (bz.Linear("number ~ x + gappy", impute="multiple"), 1000),
    "ar": (bz.Linear("number ~ x + ar(row)"), 2000),
    "smooth": (bz.Linear("number ~ x + s(z)"), 5000),
    "linear groups": (bz.Linear(f"grouped_number {GROUPED}"), 10_000),
    "logistic groups": (bz.Logistic(f"grouped_event {GROUPED}"), 5000),
    "linear levels": (bz.Linear("number ~ x + C(level)"), 1000),
    "logistic levels": (bz.Logistic("event ~ x + C(level)"), 500),
}


def simulated(rows):
    rng, row = np.random.default_rng(0), np.arange(rows)
    unit, (x, z) = row // PER_UNIT, rng.normal(size=(2, rows))
    eta, effect = 0.5 * x + 0.3 * z + 0.4 * (unit % 2), rng.normal(0, 0.8, rows)[unit]
    n, weight = rng.integers(1, 20, rows), rng.lognormal(0, 0.5, rows)
    number, chance = rng.normal(eta), 1 / (1 + np.exp(-eta))
    lifetime, end = np.exp(eta) * rng.weibull(1.5, rows), rng.uniform(0.3, 4, rows)
    columns = {"row": row, "unit": unit, "level": row // PER_LEVEL, "x": x, "z": z}
    return pd.DataFrame(columns).assign(
        arm=np.where(unit % 2, "new", "old"),
        gappy=np.where(rng.random(rows) < 0.15, np.nan, z),
        n=n,
        weight=weight,
        number=number,
        event=rng.random(rows) < chance,
        rating=np.digitize(number, [-0.8, 0, 1]),
        successes=rng.binomial(n, chance),
        visits=rng.poisson(np.exp(1 + eta)) * (rng.random(rows) < 0.7),
        floored=number.clip(-1),
        tail=truncnorm.rvs(-1 - eta, np.inf, eta, random_state=rng),
        time=np.minimum(lifetime, end),
        died=lifetime < end,
        measured=rng.normal(number, weight),
        grouped_number=number + effect,
        grouped_event=rng.logistic(eta + effect) > 0,
    )


def cost(work):
    before = peak_gigabytes()
    result, seconds = timed(work)
    return result, {"seconds": seconds, "GB": peak_gigabytes() - before}


def cost_unless_refused(step):
    try:
        return cost(step)[1]
    except bz.InputError:  # as is leave-one-out for a survey
        return {}


def costs(model, rows):
    table = simulated(rows)
    fit, fitting = cost(lambda: bz.fit(model, table, seed=1))
    with TemporaryDirectory() as folder:
        steps = steps_after(fit, table, "x", folder).items()
        after = {name: in_fork(partial(cost_unless_refused, step)) for name, step in steps}
    return pd.DataFrame({"fit": fitting, **after}), bz.diagnose(fit.idata).ok


def show(name):
    model, rows = CASES[name]
    (small, small_ok), (large, large_ok) = (
        in_fork(partial(costs, model, size)) for size in (rows, 10 * rows)
    )
    small.loc["GB"] = small.loc["GB"].clip(lower=LEAST_GIGABYTES)
    growth = (large / small).add_prefix("growth of ", axis=0)
    print(f"{name}, at {10 * rows:,} rows{'' if small_ok and large_ok else ' (NOT OK)'}")
    print(pd.concat([large, growth]).round(2).to_string(na_rep=""), end="\n\n", flush=True)


def main(cases, show, description):
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("names", nargs="*", choices=cases, help="by default, all")
    names = parser.parse_args().names or cases
    warnings.simplefilter("ignore", UserWarning)  # of doubted lines
    import_calls()
    for name in names:
        show(name)


if __name__ == "__main__":
    main(CASES, show, __doc__)
