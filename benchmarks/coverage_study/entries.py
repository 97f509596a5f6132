"""The entries. Between them they hold every family, term and study setting."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import special, stats

import bayeszoo as bz
from benchmarks.coverage_study import fields, hazards, joint, mediations, tables
from benchmarks.coverage_study.answers import (
    AMOUNTS,
    CLASSES,
    GROUPS,
    LOGGED,
    NUMBERS,
    ODDS,
    UNSEEN,
    each_area,
    each_visit,
    forecasts,
    hypothesis,
    of_survival,
    parameter,
    predictions,
    without,
)
from benchmarks.coverage_study.laws import (
    Classes,
    EitherOf,
    WithZeros,
    beta_shapes,
    negative_binomial,
)
from benchmarks.coverage_study.tables import coarse, grouped, plain
from benchmarks.coverage_study.truth import Entry

LINE = "y ~ x + arm"
SITES = f"{LINE} + (1 | site)"
WIDE = f"{LINE} + {' + '.join(f'z{k}' for k in range(10))}"
SURVEY = {"sampling_weights": "weight", "clusters": "unit", "strata": "stratum"}
KINSHIP = pd.DataFrame(np.kron(np.eye(6), (1 + np.eye(4)) / 2))
MAP = fields.touching([(5, 6), (2, 3), (1, 1)])
PREDICTIONS = {"Prediction": predictions}


def eta(r, level=0.0, slope=0.5, gain=0.5):
    return level + slope * r.x + gain * (r.arm == "b")


def chance(law):
    """Of a success in one trial."""
    return law.mean() / law.support()[1]


def dose_response(r):
    """Uneven steps."""
    return pd.Series({"a": 0, "b": 0.1, "c": 0.8, "d": 1.0})[r.arm].to_numpy()


def late_entry(rng, count):
    return coarse(plain(rng, count)).assign(entry=rng.uniform(-2, 4, count).clip(min=0))


def in_pairs(rng, count, sites):
    pairs = np.array([rng.choice(sites, 2, replace=False) for _ in range(count)])
    u = rng.normal(size=sites)[pairs].sum(axis=1) / np.sqrt(2)
    return plain(rng, count).assign(site=pairs[:, 0], other=pairs[:, 1], u=u)


def related(rng, each):
    site = np.repeat(KINSHIP.index, each)
    u = np.linalg.cholesky(KINSHIP) @ rng.normal(size=len(KINSHIP))
    return plain(rng, len(site)).assign(site=site, u=u[site])


def as_classes(rng, rows):
    return rows.astype({"y": int}).astype({"y": str})


def correlated(design, count, rho):
    return Entry(
        design,
        bz.Correlation("~ x + y"),
        partial(tables.normal_x, count=count),
        lambda r: stats.norm(rho * r.x, np.sqrt(1 - rho**2)),
        {"Correlation": partial(parameter, label="cor(x, y)", value=rho)},
    )


ENTRIES = {
    "small": Entry(
        "12 rows, an interaction",
        bz.Linear("y ~ x * arm"),
        partial(plain, count=12),
        lambda r: stats.norm(eta(r, 10) + 0.5 * r.x * (r.arm == "b")),
        AMOUNTS,
    ),
    "group-slopes": Entry(
        "Correlated slopes in 8 groups",
        bz.Linear(f"{LINE} + (1 + x | site)"),
        partial(grouped, count=48, sites=8),
        lambda r: stats.norm(eta(r) + 0.8 * r.u + (0.2 * r.u + 0.4 * r.v) * r.x),
        NUMBERS | GROUPS,
        effects={"u": "site", "v": "site"},
    ),
    "logged": Entry(
        "`log(y)`, a formula for `sigma`",
        bz.Linear("log(amount) ~ x + arm", sigma="~ arm"),
        partial(plain, count=40),
        lambda r: stats.norm(eta(r, 2), np.where(r.arm == "b", 1, 0.5)),
        LOGGED,
        recorded=lambda rng, rows: rows.assign(amount=np.exp(rows["y"])),
    ),
    "curves-by-level": Entry(
        "`s(x, by=)`, one wavy and one straight",
        bz.Linear("y ~ s(x, by=arm, k=8)"),
        partial(plain, count=80),
        lambda r: stats.norm(eta(r) + np.sin(2 * r.x) * (r.arm == "b"), 0.5),
        NUMBERS,
    ),
    "series": Entry(
        "`ar()` of 0.7 over 40 times",
        bz.Linear(f"{LINE} + ar(t)"),
        partial(tables.series, count=40, rho=0.7),
        lambda r: stats.norm(eta(r)),
        NUMBERS | {"Prediction": partial(forecasts, weights=[0.7])},
    ),
    "swings": Entry(
        "`ar(p=2)` of 1 and −0.5 over 50 times",
        bz.Linear(f"{LINE} + ar(t, p=2)"),
        partial(tables.swinging, count=50, weights=[1, -0.5]),
        lambda r: stats.norm(eta(r)),
        NUMBERS | {"Prediction": partial(forecasts, weights=[1, -0.5])},
    ),
    "hidden-series": Entry(
        "A hidden `ar()` of 0.7 over 50 times",
        bz.Poisson(f"{LINE} + ar(t)"),
        partial(tables.straying, times=50, sd=0.5, rho=0.7),
        lambda r: stats.poisson(np.exp(eta(r, 1.5) + r.level)),
        AMOUNTS | UNSEEN,
    ),
    "visits": Entry(
        "`unstr()` over 4 visits of 24 people, some missed",
        bz.Linear(f"{LINE} + unstr(visit, by=person)"),
        partial(tables.visits, people=24, count=4),
        lambda r: stats.norm(eta(r), 1 + r.visit / 4),
        without(NUMBERS, "Prediction"),
    ),
    "trial": Entry(
        "The same, with a mean for each arm and visit",
        bz.Linear("y ~ x + arm * C(visit) + unstr(visit, by=person)"),
        partial(tables.visits, people=24, count=4),
        lambda r: stats.norm(eta(r, gain=0.2 * r.visit), 1 + r.visit / 4),
        {"Means": NUMBERS["Means"], "Difference": each_visit},
    ),
    "walk": Entry(
        "`rw()` over 30 times, with 2 rows at each",
        bz.Linear(f"{LINE} + rw(t)"),
        partial(tables.wandering, times=30, each=2, sd=0.3),
        lambda r: stats.norm(eta(r) + r.level, 0.7),
        NUMBERS | UNSEEN,
    ),
    "areas": Entry(
        "`car()`, 37 areas in two parts and an island, 5 with no row",
        bz.Poisson(f"{LINE} + offset(log(years)) + car(area)", neighbours={"area": MAP}),
        partial(tables.mapped, touching=MAP, sd=0.5, share=0.7, unseen=5),
        lambda r: stats.poisson(r.years * np.exp(eta(r, 2) + r.level)),
        AMOUNTS | UNSEEN | {"Each area": each_area},
    ),
    "places": Entry(
        "`gp(east, north, k=16)` at 50 places, with a length of half the side",
        bz.Poisson(f"{LINE} + gp(east, north, k=16)"),
        partial(tables.scattered, count=50, length=0.5),
        lambda r: stats.poisson(np.exp(eta(r, 1) + 0.6 * r.level)),
        AMOUNTS | UNSEEN,
    ),
    "surface": Entry(
        "`te()`, a wave in `x` that grows with age",
        bz.Linear("y ~ te(x, age, k=5) + arm"),
        partial(tables.aged, count=80),
        lambda r: stats.norm(eta(r) + np.sin(2 * r.x) * (r.age / 60) ** 2, 0.5),
        NUMBERS | UNSEEN,
    ),
    "measurement-error": Entry(
        "`me()`, where error is a quarter of the variance of x",
        bz.Linear("y ~ me(x, 0.5) + arm"),
        partial(plain, count=100),
        lambda r: stats.norm(eta(r), 0.5),
        without(NUMBERS, "Prediction"),
        recorded=lambda rng, rows: rows.assign(x=rng.normal(rows.x, 0.5)),
    ),
    "memberships": Entry(
        "`mm()`, each row in 2 of 12 groups",
        bz.Poisson(f"{LINE} + (1 | mm(site, other))"),
        partial(in_pairs, count=60, sites=12),
        lambda r: stats.poisson(np.exp(eta(r, 1) + 0.4 * r.u)),
        NUMBERS,
        effects={"u": "site"},
    ),
    "kinship": Entry(
        "`covariance`, 6 families of 4 siblings",
        bz.Linear(SITES, covariance={"site": KINSHIP}),
        partial(related, each=2),
        lambda r: stats.norm(eta(r) + 0.8 * r.u),
        NUMBERS,
        effects={"u": "site"},
    ),
    **joint.ENTRIES,
    "meta-analysis": Entry(
        "`se`, 10 studies",
        bz.Linear(SITES, se="se"),
        lambda rng: grouped(rng, 10, sites=10).assign(se=rng.uniform(0.15, 0.6, 10)),
        lambda r: stats.norm(eta(r) + 0.3 * r.u, r.se),
        without(NUMBERS, "Prediction") | GROUPS,
        effects={"u": "site"},
    ),
    "imputed": Entry(
        "Multiple imputation of a third of `x`",
        bz.Poisson(LINE, impute="multiple"),
        partial(plain, count=40),
        lambda r: stats.poisson(np.exp(eta(r, 0.7))),
        AMOUNTS,
        recorded=tables.with_gaps,
    ),
    "survey": Entry(
        "Informative weights, 60 clusters, 3 strata",
        bz.Linear(LINE, **SURVEY),
        tables.population,
        lambda r: stats.norm(eta(r, 10, slope=1.5)),
        AMOUNTS,
        recorded=tables.surveyed,
    ),
    "clusters": Entry(
        "30 `clusters` of uneven sizes, each all in one arm",
        bz.Linear(LINE, clusters="cluster"),
        tables.uneven_clusters,
        lambda r: stats.norm(eta(r, 10)),
        AMOUNTS,
        recorded=tables.some_clusters,
    ),
    "clustered-shares": Entry(
        "The same clusters",
        bz.Logistic(LINE, clusters="cluster"),
        tables.uneven_clusters,
        lambda r: stats.bernoulli(special.expit(eta(r, -0.7))),
        CLASSES | ODDS,
        recorded=tables.some_clusters,
    ),
    "panel": Entry(
        "A difference in differences, 30 `clusters` with their own effects, about 10 treated",
        bz.Linear(f"{LINE} + late + C(cluster)", clusters="cluster"),
        tables.panel,
        lambda r: stats.norm(eta(r) + r.level + 0.3 * r.late),
        without(NUMBERS, "Prediction"),
        recorded=tables.some_clusters,
    ),
    "median-dose": Entry(
        "`hypothesis`, 60 rows",
        bz.Logistic(LINE),
        partial(plain, count=60),
        lambda r: stats.bernoulli(special.expit(eta(r, -0.75, slope=1.5))),
        {
            "Ratio of parameters": partial(hypothesis, text="-Intercept / x", value=0.5),
            "Difference of parameters": partial(hypothesis, text="x - `arm[T.b]`", value=1.0),
        },
    ),
    "strong-correlation": correlated("0.9 in 10 rows", 10, 0.9),
    "null-correlation": correlated("Zero in 10 rows", 10, 0.0),
    "ridge": Entry(
        "12 slopes on 30 rows",
        bz.Ridge(WIDE),
        lambda rng: tables.wide(rng, 30, rng.normal(0, 0.35, 10)),
        lambda r: stats.norm(eta(r) + r.rest),
        NUMBERS,
    ),
    "spared": Entry(
        "The same, with `x` and `arm` spared the shrinkage",
        bz.Ridge(WIDE, coefficients=dict.fromkeys(["x", "arm"], bz.Prior("Normal", sigma=3))),
        lambda rng: tables.wide(rng, 30, rng.normal(0, 0.35, 10)),
        lambda r: stats.norm(eta(r) + r.rest),
        NUMBERS,
    ),
    "lasso": Entry(
        "6 slopes on 20 rows",
        bz.Lasso(f"{LINE} + z0 + z1 + z2 + z3"),
        lambda rng: tables.wide(rng, 20, rng.laplace(0, 0.3, 4)),
        lambda r: stats.norm(eta(r) + r.rest),
        NUMBERS,
    ),
    "horseshoe": Entry(
        "A horseshoe, 3 real slopes of 12",
        bz.Linear(WIDE, coefficients=bz.Prior("Horseshoe", expected=3)),
        lambda rng: tables.wide(rng, 50, np.eye(10)[0]),
        lambda r: stats.norm(eta(r, slope=0.8, gain=1.2) + r.rest),
        NUMBERS,
    ),
    "student": Entry(
        "Student-t errors, a quarter censored above",
        bz.Robust(LINE, errors="student", censor_above=1.3),
        partial(plain, count=60),
        lambda r: stats.t(4, eta(r)),
        NUMBERS,
        recorded=lambda rng, rows: rows.assign(y=rows["y"].clip(upper=1.3)),
    ),
    "laplace": Entry(
        "Laplace errors, `mo()`",
        bz.Robust("y ~ x + mo(arm, levels=['a', 'b', 'c', 'd'])"),
        partial(plain, count=60, arms="abcd"),
        lambda r: stats.laplace(0.5 * r.x + dose_response(r), 0.6),
        NUMBERS,
    ),
    "quantile": Entry(
        "The 80th percentile, `s(x)`, noise that grows",
        bz.Quantile("y ~ s(x, k=6) + arm", q=0.8),
        partial(plain, count=100),
        lambda r: stats.norm(eta(r) + 0.3 * r.x**2, 1 + 0.3 * r.x),
        without(NUMBERS, "Prediction"),
        estimate=lambda law: law.ppf(0.8),
    ),
    "gamma": Entry(
        "A hurdle, 40% zeros",
        bz.Gamma(LINE, hurdle="~ x"),
        partial(plain, count=60),
        lambda r: WithZeros(
            special.expit(-0.3 - 0.7 * r.x), stats.gamma(1.5, scale=np.exp(eta(r, 3)))
        ),
        AMOUNTS,
    ),
    "lognormal": Entry(
        "40% censored below",
        bz.LogNormal(LINE, censor_below=1),
        partial(plain, count=50),
        lambda r: stats.lognorm(1, scale=np.exp(eta(r))),
        AMOUNTS,
        recorded=lambda rng, rows: rows.assign(y=rows["y"].clip(lower=1)),
    ),
    "truncated": Entry(
        "A fifth truncated below, at limits that differ",
        bz.Linear(LINE, truncate_below="entry"),
        partial(late_entry, count=120),
        lambda r: stats.norm(eta(r, 3), 1.5),
        NUMBERS,
    ),
    "beta": Entry(
        "Shares near zero, 25 rows",
        bz.Beta(LINE),
        partial(plain, count=25),
        lambda r: stats.beta(*beta_shapes(eta(r, -2.2), 10)),
        AMOUNTS,
    ),
    "rare-events": Entry(
        "About 9 events in 150 rows",
        bz.Logistic(LINE),
        partial(plain, count=150),
        lambda r: stats.bernoulli(special.expit(eta(r, -3.2))),
        CLASSES | ODDS,
    ),
    "survey-shares": Entry(
        "Informative weights, 60 clusters, 3 strata",
        bz.Logistic(LINE, **SURVEY),
        tables.population,
        lambda r: stats.bernoulli(special.expit(eta(r, -1, slope=1))),
        CLASSES | ODDS,
        recorded=tables.surveyed,
    ),
    "tallied": Entry(
        "`counts`, 80 rows in about 14",
        bz.Probit(LINE, counts="n"),
        lambda rng: coarse(plain(rng, 80)),
        lambda r: stats.bernoulli(special.ndtr(eta(r, -0.6))),
        CLASSES | ODDS,
        recorded=tables.tallied,
    ),
    "nested": Entry(
        "Uneven trials, 3 wards in each of 6 sites",
        bz.Binomial(f"{LINE} + (1 | site/ward)", trials="trials"),
        lambda rng: tables.with_trials(rng, coarse(grouped(rng, 36, sites=6, wards=3))),
        lambda r: stats.binom(r.trials, special.expit(eta(r, -1) + 0.6 * r.u + 0.4 * r.v)),
        AMOUNTS | GROUPS,
        effects={"u": "site", "v": "ward"},
        estimate=chance,
    ),
    "beta-binomial": Entry(
        "Uneven trials, 30 rows",
        bz.BetaBinomial(LINE, trials="trials"),
        lambda rng: tables.with_trials(rng, plain(rng, 30)),
        lambda r: stats.betabinom(r.trials, *beta_shapes(eta(r, -1), 6)),
        AMOUNTS | ODDS,
        estimate=chance,
    ),
    "softmax": Entry(
        "3 classes, one rare",
        bz.Softmax(LINE),
        partial(plain, count=80),
        lambda r: Classes.softmax(eta(r), eta(r, -1.3, slope=-0.5)),
        CLASSES,
        recorded=as_classes,
    ),
    "ordinal": Entry(
        "4 classes, 50 rows",
        bz.Ordinal(LINE, link="logit"),
        lambda rng: coarse(plain(rng, 50)),
        lambda r: Classes.ordered(eta(r, slope=0.8), [-1, 0.3, 1.8]),
        CLASSES,
    ),
    "unequal-odds": Entry(
        "`unequal=`, 4 classes, 80 rows",
        bz.Ordinal(LINE, link="logit", unequal="~ arm"),
        lambda rng: coarse(plain(rng, 80)),
        lambda r: Classes.ordered(
            eta(r, slope=0.8), np.where(np.c_[r.arm == "b"], [-0.5, 0.2, 1.2], [-1, 0.3, 1.8])
        ),
        CLASSES,
    ),
    "rates": Entry(
        "An offset, 3 groups",
        bz.Poisson(f"{SITES} + offset(log(years))"),
        lambda rng: tables.exposed(rng, grouped(rng, 30, sites=3)),
        lambda r: stats.poisson(r.years * np.exp(eta(r, 0.5) + 0.5 * r.u)),
        AMOUNTS | GROUPS,
        effects={"u": "site"},
        few_groups=True,
    ),
    "extra-zeros": Entry(
        "Zero inflation",
        bz.Poisson(LINE, zero_inflation="~ arm"),
        partial(plain, count=60),
        lambda r: WithZeros(np.where(r.arm == "b", 0.2, 0.4), stats.poisson(np.exp(eta(r, 0.7)))),
        AMOUNTS,
    ),
    "cycle": Entry(
        "`s(x, period=)`",
        bz.NegativeBinomial("y ~ s(x, period=3, k=6) + arm"),
        partial(plain, count=70),
        lambda r: negative_binomial(np.exp(eta(r, 1.5, 0) + 0.7 * np.sin(r.x * 2 * np.pi / 3)), 3),
        AMOUNTS,
    ),
    "nonlinear": Entry(
        "A rise to a plateau that varies, 20 rows",
        bz.Nonlinear(
            "y ~ top * x / (half + x)",
            parameters={
                "top": bz.Prior("LogNormal", mu=2, sigma=2),
                "half": bz.Prior("LogNormal", mu=0, sigma=2),
            },
            varying={"top": "~ arm"},
        ),
        lambda rng: plain(rng, 20).assign(x=rng.uniform(0.2, 6, 20)),
        lambda r: stats.norm(np.where(r.arm == "b", 13, 10) * r.x / (1.5 + r.x), 0.8),
        AMOUNTS,
    ),
    "doses": Entry(
        "A binomial curve with natural deaths, 24 rows",
        bz.Nonlinear(
            "y ~ natural + (1 - natural) / (1 + exp(slope * (half - x)))",
            family=bz.Binomial,
            trials="trials",
            parameters={
                "natural": bz.Prior("Beta", alpha=1, beta=3),
                "half": bz.Prior("Normal", mu=0, sigma=2),
                "slope": bz.Prior("LogNormal", mu=1, sigma=1),
            },
            varying={"half": "~ arm"},
        ),
        lambda rng: plain(rng, 24).assign(trials=20, share=20),
        lambda r: stats.binom(r.trials, 0.15 + 0.85 * special.expit(eta(r, -1, 3, 1))),
        AMOUNTS | ODDS,
        estimate=chance,
    ),
    "mixture": Entry(
        "Two lines, whose shares vary, 80 rows",
        bz.Mixture(bz.Linear("y ~ x"), membership="~ arm"),
        partial(plain, count=80),
        lambda r: EitherOf(
            special.expit(eta(r, -0.8, 0, 1)), stats.norm(0.5 * r.x, 0.6), stats.norm(5 - 0.5 * r.x)
        ),
        NUMBERS,
    ),
    "naive-bayes": Entry(
        "2 classes, 60 rows",
        bz.NaiveBayes(LINE),
        partial(tables.two_classes, count=60),
        lambda r: stats.bernoulli(special.expit(eta(r, -np.log(1.5), 1, 2 * np.log(1.5)))),
        CLASSES,
    ),
    "trees": Entry(
        "60 rows, a bend in one arm",
        bz.BART(LINE),
        partial(plain, count=60),
        lambda r: stats.norm(eta(r) + np.sin(2 * r.x) * (r.arm == "b"), 0.5),
        NUMBERS,
    ),
    "weibull": Entry(
        "Late `entry`, 60% censored",
        bz.Survival(LINE, event="event", entry="entry"),
        partial(late_entry, count=70),
        lambda r: stats.weibull_min(1.5, scale=np.exp(eta(r, 2, 0.3, 0.3))),
        of_survival(6) | PREDICTIONS,
        recorded=partial(tables.followed, until=10),
    ),
    "intervals": Entry(
        "Log-normal, seen at 4 visits (`until`)",
        bz.Survival(LINE, until="next", distribution="lognormal"),
        lambda rng: coarse(plain(rng, 50)),
        lambda r: stats.lognorm(0.9, scale=np.exp(eta(r, 1.2))),
        of_survival(6) | PREDICTIONS,
        recorded=partial(tables.visited, visits=4),
    ),
    "frailty": Entry(
        "Log-logistic, 8 groups",
        bz.Survival(SITES, event="event", distribution="loglogistic"),
        lambda rng: coarse(grouped(rng, 48, sites=8)),
        lambda r: stats.fisk(2, scale=np.exp(eta(r, 1) + 0.5 * r.u)),
        of_survival(6) | PREDICTIONS,
        effects={"u": "site"},
        recorded=partial(tables.followed, until=12),
    ),
    "cox": Entry(
        "Cox, a Gompertz baseline, late `entry`, half censored",
        bz.Survival(LINE, event="event", entry="entry", distribution="cox"),
        partial(late_entry, count=80),
        lambda r: stats.gompertz(0.2 * np.exp(eta(r, gain=-0.5)), scale=4),
        of_survival(6),
        recorded=partial(tables.followed, until=10),
    ),
    "ties": Entry(
        "Cox, 6 distinct times",
        bz.Survival(LINE, event="event", distribution="cox"),
        lambda rng: coarse(plain(rng, 100)),
        lambda r: stats.weibull_min(0.8, scale=np.exp(eta(r, 1))),
        of_survival(4),
        recorded=partial(tables.in_whole_units, until=6),
    ),
    "strata": Entry(
        "Cox, `strata()` whose hazards cross, late `entry`",
        bz.Survival("y ~ x + strata(arm)", event="event", entry="entry", distribution="cox"),
        partial(late_entry, count=80),
        lambda r: stats.weibull_min(
            shape := np.where(r.arm == "a", 1, 2.2), scale=5 * np.exp(-0.5 * r.x / shape)
        ),
        of_survival(6),
        recorded=partial(tables.followed, until=10),
    ),
    "causes": Entry(
        "Weibull, 2 `causes`",
        bz.Survival(LINE, event="cause", causes=[1, 2], censored=0),
        lambda rng: coarse(plain(rng, 80)),
        hazards.Competing.of,
        of_survival(6) | {"Incidence": hazards.incidences(6)},
        recorded=partial(hazards.with_causes, until=10),
    ),
}
ENTRIES |= mediations.ENTRIES
