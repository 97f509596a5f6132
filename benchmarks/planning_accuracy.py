"""Does `bz.plan` give the power that the textbook formulas do?

    uv run python benchmarks/planning_accuracy.py [--simulations 1000] [--seed 1] [designs]

Every test is one-sided at 2.5%. The exit status is 1 if a power is more than three Monte Carlo
errors from its formula, or a false success or a coverage as far from its nominal rate.
"""

import argparse
import sys
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats

import bayeszoo as bz

LEVEL, ERRORS = 0.975, 3
Z = stats.norm.ppf(LEVEL)
ARMS = pd.DataFrame({"arm": ["a", "b"]})
NORMAL = {"Intercept": 0, "arm[T.b]": 0.5, "sigma": 1}
PATIENTS, CORRELATION = 10, 0.1  # in each clinic


@dataclass(frozen=True)
class Design:
    """`powers` are by repeats. One that is not `judged` has a formula that does not hold for it."""

    model: Any
    truth: dict
    powers: dict
    rows: pd.DataFrame = field(default_factory=ARMS.copy)
    options: dict = field(default_factory=dict)
    judged: bool = True


def t_power(each, effect):
    """R's power.t.test."""
    freedom = 2 * each - 2
    return stats.nct.sf(stats.t.ppf(LEVEL, freedom), freedom, effect * np.sqrt(each / 2))


def proportions_power(each, p, q):
    """R's power.prop.test."""
    under_null = np.sqrt((p + q) * (1 - (p + q) / 2))
    spread = np.sqrt(p * (1 - p) + q * (1 - q))
    return stats.norm.cdf((np.sqrt(each) * (q - p) - Z * under_null) / spread)


def design_effect_power(clinics, effect):
    return t_power(clinics * PATIENTS / (1 + (PATIENTS - 1) * CORRELATION), effect)


def clinic_means_power(clinics, effect):
    """Exact, for the t test of the clinics' means."""
    return t_power(clinics, effect / np.sqrt(CORRELATION + (1 - CORRELATION) / PATIENTS))


def schoenfeld_power(each, ratio, medians_followed):
    events = each * sum(1 - 0.5 ** (hazard * medians_followed) for hazard in (1, ratio))
    return stats.norm.cdf(abs(np.log(ratio)) * np.sqrt(events / 4) - Z)


def assurance(each, mean, sd):
    """With a known sigma of 1."""
    error = np.sqrt(2 / each)
    return stats.norm.cdf((mean - Z * error) / np.hypot(error, sd))


def cluster_trial(effect, power, sizes, judged=True):
    truth = {
        "Intercept": 0,
        "arm[T.b]": effect,
        "sigma": np.sqrt(1 - CORRELATION),
        "sd(Intercept | clinic)": np.sqrt(CORRELATION),
    }
    rows = ARMS.assign(clinic=[1, 2]).loc[ARMS.index.repeat(PATIENTS)]
    powers = {size: power(size, effect) for size in sizes}
    model = bz.Linear("y ~ arm + (1 | clinic)")
    return Design(model, truth, powers, rows, {"new": "clinic"}, judged)


DESIGNS = {
    "t": Design(bz.Linear("y ~ arm"), NORMAL, {n: t_power(n, 0.5) for n in (16, 32, 64, 128)}),
    "non-inferiority": Design(
        bz.Linear("y ~ arm"),
        NORMAL | {"arm[T.b]": 0},
        {100: t_power(100, 0.4)},
        options={"success": "`arm[T.b]` > -0.4"},
    ),
    "proportions": Design(
        bz.Logistic("y ~ arm"),
        {"Intercept": special.logit(0.3), "arm[T.b]": -special.logit(0.3)},
        {n: proportions_power(n, 0.3, 0.5) for n in (50, 100, 200)},
    ),
    "clusters": cluster_trial(0.3, design_effect_power, [30]),
    "few-clusters": cluster_trial(0.8, clinic_means_power, [4, 8], judged=False),
    "survival": Design(
        bz.Survival("time ~ arm", event="died", distribution="cox"),
        {"arm[T.b]": np.log(0.6), "baseline_median": 1, "baseline_shape": 1},
        {100: schoenfeld_power(100, 0.6, 1.5)},
        options={"success": "`arm[T.b]` < 0", "follow_up": 1.5},
    ),
    "assurance": Design(
        bz.Linear("y ~ arm", sigma=1),
        {"Intercept": 0, "arm[T.b]": bz.Prior("Normal", mu=0.5, sigma=0.25)},
        {n: assurance(n, 0.5, 0.25) for n in (32, 128)},
    ),
}


def compared(design, simulations, seed):
    options = {"success": "`arm[T.b]` > 0", "simulations": simulations, "seed": seed}
    options |= {"level": LEVEL, "repeats": [*design.powers]} | design.options
    plan = bz.plan(design.model, design.rows, design.truth, **options)
    table = plan.table.assign(formula=design.powers, false_success=plan.false_success["rate"])
    expected = {"power": table["formula"], "coverage": 0.95, "false_success": 1 - LEVEL}
    errors = [abs(table[k] - p) / np.sqrt(p * (1 - p) / simulations) for k, p in expected.items()]
    table["errors"] = np.max(errors, axis=0)
    table["missed"] = design.judged & ~(table["errors"] <= ERRORS)
    return table[["formula", *expected, "failed", "errors", "missed"]]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("designs", nargs="*", choices=DESIGNS, help="by default, all")
    parser.add_argument("--simulations", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    given, missed = parser.parse_args(), False
    for name in given.designs or DESIGNS:
        lines = compared(DESIGNS[name], given.simulations, given.seed)
        print(f"{name}\n{lines.round(3).to_string()}\n", flush=True)
        missed |= lines["missed"].any()
    sys.exit(int(missed))
