"""Simulates a large table from each kind of model, fits it, and compares the fit with the truth.

    python benchmarks/round_trip.py [NAME ...]

Each label's error is counted in its posterior standard deviations. Exits 1 if any is above 4, or if
their root mean square is above 1.25.
"""

import sys
import warnings
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import bayeszoo as bz
from bayeszoo.planning.simulation.simulator import Simulator

ROWS, SEED, WORST, TYPICAL = 1800, 1, 4.0, 1.25


class Case(NamedTuple):
    model: Any
    truth: dict[str, float]
    follow_up: Any = None


def rows(count: int = ROWS) -> pd.DataFrame:
    rng, position = np.random.default_rng(SEED), np.arange(count)
    columns = {
        "x": rng.normal(2, 1, count),  # off zero, so that an intercept at the means would show
        "arm": rng.choice(["a", "b"], count),
        "dose": rng.integers(0, 4, count),
        "site": position % 60,
        "other": rng.integers(0, 60, count),
        "person": position // 3,
        "visit": position % 3,
        "day": position // 60,
        "n": rng.integers(5, 15, count),
        "error": rng.uniform(0.3, 0.8, count),
        "start": rng.uniform(0, 2, count),
        "end": rng.uniform(5, 15, count),
    }
    return pd.DataFrame(columns)


def ending(end: str, values: dict[str, float]) -> dict[str, float]:
    return {f"{label} | {end}": value for label, value in values.items()}


LINE, OTHER = {"Intercept": -0.5, "x": 0.4}, {"Intercept": 0.6, "x": -0.3}
NOISY, LIFE = LINE | {"sigma": 0.7}, {"Intercept": 1.5, "x": 0.3}
SITES = {"sd(Intercept | site)": 0.8}
CUTS = {"x": 0.4, "cut[low|mid]": 0.2, "cut[mid|top]": 1.3}
WIDE = bz.Prior("LogNormal", mu=0, sigma=3)
KINSHIP = pd.DataFrame(0.7 ** abs(np.subtract.outer(*[np.arange(60)] * 2)))
CAUSES: dict[str, Any] = {"event": "how", "causes": ["cure", "death"], "censored": "open"}
HAZARD = {"x": 0.3, "baseline_median": 12, "baseline_shape": 1.5}
CASES = {
    "linear": Case(bz.Linear("y ~ x * arm"), NOISY | {"arm[T.b]": 1, "x:arm[T.b]": -0.2}),
    "log": Case(bz.Linear("log(y + 1) ~ scale(x)"), {"Intercept": 3, "scale(x)": 0.4, "sigma": 1}),
    "ridge": Case(bz.Ridge("y ~ x"), NOISY),
    "student": Case(bz.Robust("y ~ x", errors="student"), LINE | {"scale": 0.7, "nu": 4}),
    "spread": Case(bz.Linear("y ~ x", sigma="~ x"), LINE | ending("log(sigma)", OTHER)),
    "errors": Case(bz.Linear("y ~ x", se="error", sigma=WIDE), NOISY),
    "censored": Case(bz.Linear("y ~ x", censor_below=0, censor_above="error"), NOISY),
    "truncated": Case(bz.Linear("y ~ x", truncate_below=-0.3), NOISY),
    "logistic": Case(bz.Logistic("y ~ x", event="cured"), LINE),
    "binomial": Case(bz.Binomial("y ~ x", trials="n", link="cloglog"), OTHER),
    "beta-binomial": Case(bz.BetaBinomial("y ~ x", trials="n"), LINE | {"precision": 5}),
    "exposure": Case(bz.Poisson("y ~ x + offset(log(n))"), OTHER),
    "zeros": Case(bz.Poisson("y ~ x", zero_inflation="~ x"), LIFE | ending("zero", OTHER)),
    "hurdle": Case(
        bz.NegativeBinomial("y ~ x", hurdle="~ x"), LINE | {"dispersion": 2} | ending("zero", OTHER)
    ),
    "gamma": Case(bz.Gamma("y ~ x"), LINE | {"shape": 3}),
    "beta": Case(bz.Beta("y ~ x"), LINE | {"precision": 8}),
    "ordinal": Case(bz.Ordinal("y ~ x"), CUTS),
    "unequal": Case(
        bz.Ordinal("y ~ x + arm", link="logit", unequal="~ arm"),
        CUTS | {"arm[T.b] | low|mid": 0.6, "arm[T.b] | mid|top": -0.2},
    ),
    "softmax": Case(bz.Softmax("y ~ x"), ending("tram", LINE) | ending("bus", OTHER)),
    "monotonic": Case(
        bz.Linear("y ~ x + mo(dose)"),
        NOISY | {"mo(dose)[T.1]": 0.2, "mo(dose)[T.2]": 0.9, "mo(dose)[T.3]": 1.2},
    ),
    "slopes": Case(
        bz.Linear("y ~ x + (1 + x | site)"),
        NOISY | SITES | {"sd(x | site)": 0.5, "cor(Intercept, x | site)": -0.7},
    ),
    "crossed": Case(
        bz.Poisson("y ~ x + (1 | site) + (1 | day)"), LINE | SITES | {"sd(Intercept | day)": 0.3}
    ),
    "members": Case(
        bz.Linear("y ~ x + (1 | mm(site, other))"), NOISY | {"sd(Intercept | mm(site, other))": 1}
    ),
    "kinship": Case(bz.Linear("y ~ x + (1 | site)", covariance={"site": KINSHIP}), NOISY | SITES),
    "areas": Case(
        bz.Linear("y ~ x + car(site)", neighbours={"site": pd.DataFrame(pairwise(range(60)))}),
        NOISY | {"sd(car(site))": 0.8, "share(car(site))": 0.6},
    ),
    "smooth": Case(bz.Linear("y ~ s(x)"), NOISY | {"sd(s(x))": 2}),
    "process": Case(
        bz.Linear("y ~ x + gp(site, k=60)"),
        NOISY | {"sd(gp(site, k=60))": 1, "length(gp(site, k=60))": 6},
    ),
    "walk": Case(bz.Linear("y ~ x + rw(site)"), NOISY | {"sd(rw(site))": 0.3}),
    "ar": Case(bz.Linear("y ~ x + ar(day, by=site)"), NOISY | {"rho": 0.6}),
    "ar2": Case(bz.Linear("y ~ x + ar(day, by=site, p=2)"), NOISY | {"rho[1]": 1, "rho[2]": -0.4}),
    "latent-ar": Case(bz.Poisson("y ~ x + ar(site)"), LIFE | {"sd(ar(site))": 0.5, "rho": 0.6}),
    "visits": Case(
        bz.Linear("y ~ x + unstr(visit, by=person)"),
        LINE
        | {f"sd({visit} | visit)": sd for visit, sd in enumerate([0.5, 1, 1.5])}
        | {"cor(0, 1 | visit)": 0.6, "cor(0, 2 | visit)": 0.1, "cor(1, 2 | visit)": 0.4},
    ),
    "measured": Case(
        bz.Linear("y ~ me(x, error)"), {"Intercept": -0.5, "me(x, error)": 1, "sigma": 0.7}
    ),
    "curve": Case(
        bz.Nonlinear(
            "y ~ top * n / (half + n)",
            parameters={"top": WIDE, "half": WIDE},
            varying={"top": "~ x + arm"},
        ),
        {"top": 10, "half": 4, "sigma": 0.7} | ending("log(top)", {"x": 0.1, "arm[T.b]": 0.2}),
    ),
    "mixture": Case(
        bz.Mixture(bz.Linear("y ~ x")),
        ending("1", NOISY | {"share": 0.3}) | ending("2", {"Intercept": 4, "x": 0, "sigma": 0.4}),
    ),
    "membership": Case(
        bz.Mixture(bz.Poisson("y ~ 1"), membership="~ x"),
        {"Intercept | 1": 0, "Intercept | 2": 2.5} | ending("membership(2)", LINE),
    ),
    "weibull": Case(
        bz.Survival("t ~ x", event="died", entry="start"), LIFE | {"scale": 0.7}, "end"
    ),
    "intervals": Case(
        bz.Survival("t ~ x", until="by", entry="start", distribution="lognormal"),
        LIFE | {"scale": 0.7},
        [1, 4, 8, 12],
    ),
    "strata": Case(
        bz.Survival("t ~ x + strata(arm)", event="status == 2"),
        LIFE | {"strata(arm)[T.b]": 0.3, "scale | a": 0.5, "scale | b": 1},
        10,
    ),
    "causes": Case(
        bz.Survival("t ~ x", **CAUSES),
        ending("cure", LIFE | {"scale": 0.5})
        | ending("death", {"Intercept": 3, "x": -0.3, "scale": 1.2}),
        10,
    ),
    "cox": Case(bz.Survival("t ~ x", event="died", distribution="cox"), HAZARD, "end"),
    "cox-causes": Case(
        bz.Survival("t ~ x + strata(arm)", distribution="cox", **CAUSES),
        {"x | cure": 0.3, "x | death": -0.3, "baseline_shape | cure, b": 2}
        | {f"baseline_median | {c}, {arm}": 9 for c in ("cure", "death") for arm in "ab"},
        10,
    ),
    "joint": Case(
        bz.Joint(bz.Linear("u ~ x + (1 | site)"), bz.Linear("v ~ x + (1 | site)")),
        ending("u", NOISY | SITES)
        | ending("v", OTHER | {"sigma": 1.5, "sd(Intercept | site)": 0.5})
        | {"cor(u, v)": 0.5, "cor(Intercept | u, Intercept | v | site)": -0.7},
    ),
    "mediation": Case(
        bz.Joint(bz.Logistic("y ~ x + m"), bz.Linear("m ~ x")),
        ending("y", OTHER | {"m": 0.8}) | ending("m", NOISY),
    ),
}


def errors(name: str, count: int = ROWS) -> pd.Series:
    """By label, in posterior standard deviations."""
    model, truth, follow_up = CASES[name]
    rng = np.random.default_rng([SEED, *name.encode()])
    study = Simulator(model, rows(count), truth, follow_up).study(rng)
    summary = bz.fit(model, study.table, seed=SEED, cores=1).summary()
    true = pd.Series({k: v for k, v in study.truth.items() if not k.startswith("baseline_")})
    return (summary["mean"][true.index] - true) / summary["sd"][true.index]


def main(names: list[str]) -> int:
    warnings.simplefilter("ignore", bz.VerdictWarning)
    found = []
    for name in names or CASES:
        found.append(own := errors(name))
        print(f"{name:14} {len(own):2} labels, worst {own.abs().max():.1f}: {own.abs().idxmax()}")
    every = pd.concat(found)
    worst, typical = every.abs().max(), np.sqrt(np.mean(every**2))
    print(f"{len(found)} models, {len(every)} labels: worst {worst:.1f}, typical {typical:.2f}")
    return int(not (worst <= WORST and typical <= TYPICAL))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
