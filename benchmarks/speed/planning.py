"""`bz.plan` as a user calls it: 1,000 trials of 200 rows, and as many under no effect.

    uv run python benchmarks/speed/planning.py [--simulations 1000] [workloads]

Each runs in a new fork, with `cores` left at its default. The exit status is 1 if one takes longer
than its limit, which is for two cores.
"""

import argparse
import os
import sys
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from clock import in_fork, timed

import bayeszoo as bz

SIMULATIONS = 1000
ARMS = pd.DataFrame({"arm": ["a", "b"]})
EFFECT = {"Intercept": 0, "arm[T.b]": 0.4}
_rng = np.random.default_rng(0)
PATIENTS = pd.DataFrame(
    {
        "arm": np.tile(["a", "b"], 100),
        "age": _rng.normal(size=200),
        "sex": _rng.choice(["f", "m"], 200),
        "clinic": np.tile([1, 2], 100),
    }
)
COVARIATES = {"age": 0.3, "sex[T.m]": -0.2}
CLUSTERS = {"sd(Intercept | clinic)": 0.3}
BY_CLINIC = {"rows": PATIENTS[:20], "repeats": 10, "new": "clinic"}


class Workload(NamedTuple):
    model: Any
    truth: dict
    options: dict
    limit: float = np.inf


TWO_ARMS = {"rows": ARMS, "repeats": 100}
WORKLOADS = {
    "linear": Workload(bz.Linear("y ~ arm"), EFFECT | {"sigma": 1}, TWO_ARMS, 20),
    "logistic": Workload(bz.Logistic("y ~ arm"), EFFECT, TWO_ARMS, 40),
    "covariates": Workload(
        bz.Logistic("y ~ arm + age + sex"), EFFECT | COVARIATES, {"rows": PATIENTS}
    ),
    "counts": Workload(bz.NegativeBinomial("y ~ arm"), EFFECT | {"dispersion": 0.5}, TWO_ARMS),
    "clusters": Workload(
        bz.Linear("y ~ arm + (1 | clinic)"), EFFECT | CLUSTERS | {"sigma": 1}, BY_CLINIC
    ),
    "survival": Workload(
        bz.Survival("time ~ arm", event="died"), EFFECT | {"scale": 1}, TWO_ARMS | {"follow_up": 2}
    ),
}


def measured(workload, simulations):
    """Seconds on the clock, seconds of all processes together, and studies that failed."""
    options = {"truth": workload.truth, "success": "`arm[T.b]` > 0", **workload.options}
    plan, seconds = timed(partial(PLAN, workload.model, **options, simulations=simulations, seed=1))
    return seconds, sum(os.times()[:4]), plan.failures["studies"].sum()


PLAN = bz.plan  # loaded before any clock starts

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*", choices=WORKLOADS, help="by default, all")
    parser.add_argument("--simulations", type=int, default=SIMULATIONS)
    given, missed = parser.parse_args(), False
    for name in given.workloads or WORKLOADS:
        workload = WORKLOADS[name]
        seconds, cpu, failed = in_fork(partial(measured, workload, given.simulations))
        is_slow = seconds > workload.limit * given.simulations / SIMULATIONS
        verdict = ", OVER THE LIMIT" if is_slow else ""
        print(f"{name}: {seconds:.1f} s ({cpu:.1f} CPU s), {failed} failed{verdict}", flush=True)
        missed |= is_slow
    sys.exit(int(missed))
