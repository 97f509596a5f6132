"""Every regression family, with a table to fit and an independent statement of its likelihood."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special, stats

import bayeszoo as bz


def zoo_table(rows=120, seed=0):
    rng = np.random.default_rng(seed)
    x, g = rng.normal(2, 1, rows), rng.permutation(np.resize(["a", "b", "c"], rows))
    eta = 0.7 * (x - 2) + 0.5 * (g == "b")
    grade = np.digitize(eta + rng.normal(size=rows), [-0.4, 0.7])
    table = pd.DataFrame(
        {
            "site": np.resize([f"s{i}" for i in range(12)], rows),
            "x": x,
            "g": g,
            "y": 3 + eta + rng.standard_t(5, rows) / 2,
            "event": eta + rng.logistic(size=rows) > 0,
            "count": rng.poisson(np.exp(1 + eta) * rng.gamma(4, 1 / 4, rows)),
            "grade": pd.Categorical.from_codes(grade, ["low", "mid", "top"], ordered=True),
            "n": (trials := rng.integers(1, 12, rows)),
            "hits": rng.binomial(trials, special.expit(eta)),
        }
    )
    is_zero, se = rng.random(rows) < special.expit(1 - x), rng.uniform(0.2, 1, rows)
    entry, lifetime = rng.uniform(0, 1, rows), np.exp(2 + eta / 2) * rng.weibull(1.5, rows)
    end = entry + rng.uniform(4, 20, rows)
    return table.assign(
        share=rng.beta(12 * special.expit(eta), 12 * special.expit(-eta)),
        amount=(amount := np.exp(eta) * rng.gamma(4, 1 / 4, rows)),
        spent=amount * ~is_zero,
        visits=table["count"] * ~is_zero,
        reading=np.clip(eta + rng.normal(0, 0.5, rows), -0.5, 1.2),
        se=se,
        split=table["y"] + 6 * (np.arange(rows) % 3 == 0),
        effect=rng.normal(eta, np.hypot(se, 0.5)),
        entry=entry,
        time=np.minimum(entry + lifetime, end),
        died=entry + lifetime < end,
        ending=np.where(entry + lifetime < end, np.where(is_zero, "cure", "death"), "open"),
        litter=rng.binomial(trials, rng.beta(3 * special.expit(eta), 3 * special.expit(-eta))),
    )


def eta(p, d, suffix=""):
    slopes = {"x": d["x"], "g[T.b]": d["g"] == "b", "g[T.c]": d["g"] == "c"}
    total = sum(p[name + suffix] * column for name, column in slopes.items())
    return total.to_numpy() + p.get("Intercept" + suffix, 0)


def normal(p, d):
    return stats.norm.logpdf(d["y"], eta(p, d), p["sigma"])


def pinball(p, d, q=0.8):
    u = (d["y"] - eta(p, d)) / p["scale"]
    return np.log(q * (1 - q) / p["scale"]) - u * (q - (u < 0))


def negative_binomial(p, d):
    size = p["dispersion"]
    return stats.nbinom.logpmf(d["count"], size, size / (size + np.exp(eta(p, d))))


def softmax(p, d):
    scores = np.c_[np.zeros(len(d)), eta(p, d, " | mid"), eta(p, d, " | top")]
    return special.log_softmax(scores, axis=1)[np.arange(len(d)), d["grade"].cat.codes]


def ordinal(cdf):
    def log_likelihood(p, d):
        cuts = np.array([-np.inf, p["cut[low|mid]"], p["cut[mid|top]"], np.inf])
        codes = d["grade"].cat.codes
        return np.log(cdf(cuts[codes + 1] - eta(p, d)) - cdf(cuts[codes] - eta(p, d)))

    return log_likelihood


def binomial(cdf):
    return lambda p, d: stats.binom.logpmf(d["hits"], d["n"], cdf(eta(p, d)))


def beta_shapes(p, d):
    return p["precision"] * special.expit(eta(p, d)), p["precision"] * special.expit(-eta(p, d))


def gamma(p, d):
    return stats.gamma(p["shape"], scale=np.exp(eta(p, d)) / p["shape"])


def chance_of_zero(p, d):
    return special.expit(p["Intercept | zero"] + p["x | zero"] * d["x"])


def zero_inflated(p, d):
    z, y = chance_of_zero(p, d), d["visits"]
    return np.log(z * (y == 0) + (1 - z) * stats.poisson.pmf(y, np.exp(eta(p, d))))


def hurdle(p, d):
    z, y, size = chance_of_zero(p, d), d["visits"], p["dispersion"]
    counts = stats.nbinom(size, size / (size + np.exp(eta(p, d))))
    return np.log(np.where(y == 0, z, (1 - z) * counts.pmf(y) / counts.sf(0)))


def hurdle_gamma(p, d):
    z, y = chance_of_zero(p, d), d["spent"]
    return np.log(np.where(y == 0, z, (1 - z) * gamma(p, d).pdf(y)))


def censored(p, d):
    noise, y = stats.norm(eta(p, d), p["sigma"]), d["reading"]
    return np.select([y == -0.5, y == 1.2], [noise.logcdf(y), noise.logsf(y)], noise.logpdf(y))


def weibull(p, d):
    times = stats.weibull_min(1 / p["scale"], scale=np.exp(eta(p, d)))
    at_exit = np.where(d["died"], times.logpdf(d["time"]), times.logsf(d["time"]))
    return at_exit - times.logsf(d["entry"])


def stratified(p, d):
    named = {label.replace("strata(g)", "g"): value for label, value in p.items()}
    return weibull(named | {"scale": np.array([p[f"scale | {g}"] for g in d["g"]])}, d)


def competing(p, d):
    total = 0
    for cause in ("cure", "death"):
        own = {label.removesuffix(f" | {cause}"): value for label, value in p.items()}
        total += weibull(own, d.assign(died=d["ending"] == cause, entry=0))
    return total


def cox(p, d):
    log_time, shapes = np.log(d["time"]), np.array([p[f"shape_{k}"] for k in range(1, 7)])
    knots = np.quantile(log_time[d["died"]], np.arange(1, 6) / 6)
    corners = np.r_[-20, knots, 20]
    heights = np.r_[0, np.cumsum(shapes * np.diff(corners))]
    hazard = np.exp(eta(p, d) + np.interp(log_time, corners, heights - heights[3]))
    rate = hazard * shapes[np.searchsorted(knots, log_time)] / d["time"]
    return d["died"] * np.log(rate) - hazard


@dataclass
class Member:
    model: object
    log_likelihood: Callable


REGRESSIONS = {
    "linear": Member(bz.Linear("y ~ x + g"), normal),
    "ridge": Member(bz.Ridge("y ~ x + g"), normal),
    "lasso": Member(bz.Lasso("y ~ x + g"), normal),
    "laplace": Member(
        bz.Robust("y ~ x + g"), lambda p, d: stats.laplace.logpdf(d["y"], eta(p, d), p["scale"])
    ),
    "student": Member(
        bz.Robust("y ~ x + g", errors="student"),
        lambda p, d: stats.t.logpdf(d["y"], p["nu"], eta(p, d), p["scale"]),
    ),
    "quantile": Member(bz.Quantile("y ~ x + g", q=0.8), pinball),
    "logistic": Member(
        bz.Logistic("event ~ x + g"),
        lambda p, d: stats.bernoulli.logpmf(d["event"], special.expit(eta(p, d))),
    ),
    "probit": Member(
        bz.Probit("event ~ x + g"),
        lambda p, d: stats.bernoulli.logpmf(d["event"], special.ndtr(eta(p, d))),
    ),
    "poisson": Member(
        bz.Poisson("count ~ x + g"),
        lambda p, d: stats.poisson.logpmf(d["count"], np.exp(eta(p, d))),
    ),
    "negative-binomial": Member(bz.NegativeBinomial("count ~ x + g"), negative_binomial),
    "binomial": Member(bz.Binomial("hits ~ x + g", trials="n"), binomial(special.expit)),
    "softmax": Member(bz.Softmax("grade ~ x + g"), softmax),
    "ordinal": Member(bz.Ordinal("grade ~ x + g"), ordinal(special.ndtr)),
    "ordinal-logit": Member(bz.Ordinal("grade ~ x + g", link="logit"), ordinal(special.expit)),
}
# These add only a likelihood to the code that the others run, so most of their tests are slow ones.
LATER = {
    "beta-binomial": Member(
        bz.BetaBinomial("litter ~ x + g", trials="n"),
        lambda p, d: stats.betabinom.logpmf(d["litter"], d["n"], *beta_shapes(p, d)),
    ),
    "gamma": Member(bz.Gamma("amount ~ x + g"), lambda p, d: gamma(p, d).logpdf(d["amount"])),
    "log-normal": Member(
        bz.LogNormal("amount ~ x + g"),
        lambda p, d: stats.lognorm.logpdf(d["amount"], p["sigma"], scale=np.exp(eta(p, d))),
    ),
    "beta": Member(
        bz.Beta("share ~ x + g"), lambda p, d: stats.beta.logpdf(d["share"], *beta_shapes(p, d))
    ),
    "zero-inflated": Member(bz.Poisson("visits ~ x + g", zero_inflation="~ x"), zero_inflated),
    "hurdle": Member(bz.NegativeBinomial("visits ~ x + g", hurdle="~ x"), hurdle),
    "hurdle-gamma": Member(bz.Gamma("spent ~ x + g", hurdle="~ x"), hurdle_gamma),
    "censored": Member(bz.Linear("reading ~ x + g", censor_below=-0.5, censor_above=1.2), censored),
    "known-errors": Member(
        bz.Linear("effect ~ x + g", se="se", sigma=bz.Prior("HalfNormal", sigma=1)),
        lambda p, d: stats.norm.logpdf(d["effect"], eta(p, d), np.hypot(d["se"], p["sigma"])),
    ),
    "weibull": Member(bz.Survival("time ~ x + g", event="died", entry="entry"), weibull),
    "cox": Member(bz.Survival("time ~ x + g", event="died", distribution="cox"), cox),
    "strata": Member(bz.Survival("time ~ x + strata(g)", event="died", entry="entry"), stratified),
    "causes": Member(
        bz.Survival("time ~ x + g", event="ending", causes=["cure", "death"], censored="open"),
        competing,
    ),
}
REGRESSIONS |= LATER
MODELS = {name: member.model for name, member in REGRESSIONS.items()} | {
    "gaussian-process": bz.GaussianProcess("y ~ x", kernel=bz.kernels.Matern(nu=1.5)),
    "smooth": bz.Linear("y ~ s(x) + g"),
    "naive-bayes": bz.NaiveBayes("grade ~ x + y + g"),
    "lda": bz.LDA("grade ~ x + y"),
    "qda": bz.QDA("event ~ x + y"),
    "pca": bz.PCA("~ x + y + count", components=1),
    "correlation": bz.Correlation("~ x + y + count"),
    "kde": bz.KDE("~ x + y"),
    "knn": bz.KNN("y ~ x + g"),
    "knn-classes": bz.KNN("event ~ x + y", k=7, weights="distance"),
    "bart": bz.BART("y ~ x + g", trees=10),
    "nonlinear": bz.Nonlinear(
        "y ~ start * exp(x / span)",
        # Wide enough for any units.
        parameters=dict.fromkeys(["start", "span"], bz.Prior("LogNormal", mu=0, sigma=20)),
        varying={"start": "~ g"},
    ),
    "mixture": bz.Mixture(bz.Linear("split ~ x")),
    "groups": bz.Linear("y ~ x + (1 + x | site)"),
}
# These are slow too, and are left out of the tests that give a regression other terms or rows.
VARIANTS = {
    "ordinal-unequal": bz.Ordinal("grade ~ x + g", unequal="~ g"),
    "nonlinear-logistic": bz.Nonlinear(
        "event ~ 1 / (1 + exp(1.5 - rate * x))",
        family=bz.Logistic,
        parameters={"rate": bz.Prior("LogNormal", mu=0, sigma=20)},
        varying={"rate": "~ g"},
    ),
}
MODELS |= VARIANTS
