"""A field in each kind of model, against a log density that is written out here.

Draws from a density p have E[∂ log p / ∂u] = 0 and E[(u − ū) ∂ log p / ∂u] = −1 for each unknown u.
That tests the model's density and its sampler at once, and needs no second sampler.
"""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayeszoo as bz
from bayeszoo.samplers.laplace.sampler import LaplaceHMC
from tests.helpers import exhaustive_unless

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::bayeszoo.VerdictWarning")]

COUNT, AREAS = 72, list("abcdef")
CODES = np.arange(COUNT) // 3 % 6


def _table():
    rng, position = np.random.default_rng(0), np.arange(COUNT)
    x = rng.normal(size=COUNT)
    eta = x / 2 + np.array([-1, -0.8, 0.2, 1, 0.8, -0.2])[CODES]
    columns = {
        "x": x,
        "area": np.array(AREAS)[CODES],
        "time": position,
        "person": position // 3,
        "visit": position % 3,
        "y": eta + np.convolve(rng.normal(size=COUNT + 3), [0.7, 0.5, 0.4, 0.2], "valid"),
        "grade": np.digitize(eta + rng.logistic(size=COUNT), [-0.7, 0.7]),
        "events": rng.poisson(np.exp(1 + x / 2)) * (rng.logistic(size=COUNT) > eta - x / 2),
        "life": rng.weibull(1.5, COUNT) * np.exp(eta),
        "seen": position % 4 > 0,
    }
    return pd.DataFrame(columns)


T = _table()
X, Y = T["x"].to_numpy(), T["y"].to_numpy()
SETTINGS = {
    "neighbours": {"area": pd.DataFrame({"from": AREAS[:-1], "to": AREAS[1:]})},
    "coefficients": bz.Prior("Normal", mu=0, sigma=2),
}
STEPS = np.diff(np.eye(6), axis=0)
SHARED = np.linalg.pinv(STEPS.T @ STEPS)
SHARED /= stats.gmean(SHARED.diagonal())


def log_prior(effects, log_sd, share):
    """BYM2 on a chain. Two classes' effects have a correlation of a half."""
    across = (np.eye(effects.shape[1]) + 1) / 2
    covariance = np.exp(2 * log_sd) * np.kron((1 - share) * np.eye(6) + share * SHARED, across)
    return log_normal(effects.ravel(), covariance) - (log_sd / 0.5) ** 2 / 2


def log_normal(values, covariance):
    return -(np.linalg.slogdet(covariance)[1] + values @ np.linalg.solve(covariance, values)) / 2


def eta(d, slope, effects):
    return d.get("Intercept", 0) + slope * X[:, None] + effects[CODES]


def ar_noise(d, slope, effects):
    noise, rho = (Y - eta(d, slope, effects)[:, 0]) / d["sigma"], d["rho"]
    return -((1 - rho**2) * noise[0] ** 2 + np.sum((noise[1:] - rho * noise[:-1]) ** 2)) / 2


def visits(d, slope, effects):
    sds = [d[f"sd({i} | visit)"] for i in range(3)]
    correlations = np.eye(3)
    for i, j in ((0, 1), (0, 2), (1, 2)):
        correlations[i, j] = correlations[j, i] = d[f"cor({i}, {j} | visit)"]
    residuals = (Y - eta(d, slope, effects)[:, 0]).reshape(-1, 3) / sds
    return -np.sum(residuals @ np.linalg.inv(correlations) * residuals) / 2


def softmax(d, slope, effects):
    logits = np.c_[np.zeros(COUNT), eta(d, slope, effects)]
    return special.log_softmax(logits, axis=1)[np.arange(COUNT), T["grade"]].sum()


def ordinal(d, slope, effects):
    below = special.expit(np.r_[-np.inf, d["cut"], np.inf] - eta(d, slope, effects))
    return np.log(np.diff(below)[np.arange(COUNT), T["grade"]]).sum()


def weibull(d, slope, effects):
    log_hazard = (np.log(T["life"].to_numpy()) - eta(d, slope, effects)[:, 0]) / d["scale"]
    return T["seen"].to_numpy() @ log_hazard - np.exp(log_hazard).sum()


def zeros(d, slope, effects):
    share, events = special.expit(d["zero_Intercept"] + effects[CODES, 0]), T["events"].to_numpy()
    counted = stats.poisson.pmf(events, np.exp(d["Intercept"] + slope * X))
    return np.log(share * (events == 0) + (1 - share) * counted).sum()


def spread(d, slope, effects):
    log_sigma = d["sigma_Intercept"] + effects[CODES, 0]
    return -(log_sigma + ((Y - d["Intercept"] - slope * X) / np.exp(log_sigma)) ** 2 / 2).sum()


def pinball(d, slope, effects):
    residuals = Y - eta(d, slope, effects)[:, 0]
    return -(residuals * (0.7 - (residuals < 0))).sum() / d["scale"]


def settings(ending=""):
    """The priors keep the field's scales from zero, where its scores have heavy tails."""
    scales = {"sd": bz.Prior("LogNormal", sigma=0.5), "share": bz.Prior("Beta", alpha=6, beta=6)}
    return SETTINGS | {"sd": {f"{k}(car(area){ending})": prior for k, prior in scales.items()}}


CASES = {
    ar_noise: bz.Linear("y ~ x + car(area) + ar(time)", **settings()),
    visits: bz.Linear("y ~ x + car(area) + unstr(visit, by=person)", **settings()),
    softmax: bz.Softmax("grade ~ x + car(area)", baseline={"grade": 0}, **settings()),
    ordinal: bz.Ordinal("grade ~ x + car(area)", link="logit", **settings()),
    weibull: bz.Survival("life ~ x + car(area)", event="seen", **settings()),
    zeros: bz.Poisson("events ~ x", zero_inflation="~ car(area)", **settings(" | zero")),
    spread: bz.Linear("y ~ x", sigma="~ car(area)", **settings(" | log(sigma)")),
    pinball: bz.Quantile("y ~ x + car(area)", q=0.7, **settings()),
}


@pytest.mark.parametrize(
    "likelihood", [exhaustive_unless(case is ar_noise, case, id=case.__name__) for case in CASES]
)
def test_the_draws_are_from_the_density(likelihood):
    fit = bz.fit(CASES[likelihood], T, sampler=LaplaceHMC(), draws=500, seed=1, cores=1)
    stacked = {k: np.concatenate(v.values) for k, v in fit.idata["posterior"].items()}
    stacked |= {label: column.to_numpy() for label, column in fit.draws().items()}
    (name,) = (k for k in stacked if k.endswith("areas_0"))
    effects = np.add(*np.split(stacked[name], 2, axis=1))
    count, _, classes = effects.shape
    slopes = stacked["coefficients"].reshape(count, classes)
    unknowns = np.c_[np.log(stacked[f"{name}_sd"]), slopes, effects.reshape(count, -1)]

    def log_density(u, d):
        slope, own = u[1 : 1 + classes], u[1 + classes :].reshape(6, classes)
        priors = log_prior(own, u[0], d[f"{name}_share"]) - slope @ slope / 8
        return priors + likelihood(d, slope, own)

    kept, scores = np.arange(0, count, 4), []
    for i in kept:
        u, d = unknowns[i], {k: values[i] for k, values in stacked.items()}
        here = log_density(u, d)
        scores.append([(log_density(u + h, d) - here) / 1e-6 for h in 1e-6 * np.eye(len(u))])
    centred = unknowns[kept] - unknowns.mean(axis=0)
    terms = np.c_[scores, centred * scores + 1]
    batches = terms.reshape(50, -1, terms.shape[1]).mean(axis=1)
    z = batches.mean(axis=0) / stats.sem(batches)
    np.testing.assert_array_less(np.abs(z), 4.5)
    assert stats.sem(batches)[len(u) :].max() < 0.2  # or a wrong spread could pass
