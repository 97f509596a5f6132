"""Simulation-based calibration. NumPy draws the truth, so the stated priors are tested too."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayeszoo as bz
from bayeszoo.checks.calibration import Calibration

pytestmark = [
    pytest.mark.slow,
    pytest.mark.exhaustive,
    pytest.mark.filterwarnings("ignore::bayeszoo.VerdictWarning"),
]

SIMULATIONS, ROWS, SITES = 100, 40, 8
SCALE = bz.Prior("LogNormal", mu=-0.5, sigma=0.4)
PRIORS = {"intercept": bz.Prior("Normal"), "coefficients": bz.Prior("Normal"), "sd": SCALE}
FIRST = bz.Linear("a ~ x + (1 | site)", sigma=SCALE, **PRIORS)
MODELS = {
    "normal": bz.Joint(FIRST, bz.Linear("b ~ x + (1 | site)", sigma=SCALE, **PRIORS)),
    "mixed": bz.Joint(FIRST, bz.Binomial("b ~ x + (1 | site)", trials=5, **PRIORS)),
}
OF_SITES = "cor(Intercept | a, Intercept | b | site)"


def correlated(rng, correlation, count):
    return rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], count)


def simulate(name, rng):
    """Whether b is missing depends on a. One site has no b."""
    x, site = rng.normal(size=ROWS), np.arange(ROWS) % SITES
    (level, slope), (sd, sigma) = rng.normal(size=(2, 2)), rng.lognormal(-0.5, 0.4, (2, 2))
    of_sites, of_noise = 2 * rng.beta(2, 2, 2) - 1
    effects = sd * correlated(rng, of_sites, SITES)
    eta = level + np.outer(x, slope) + effects[site]
    a, b = (eta + sigma * correlated(rng, of_noise, ROWS)).T
    truth = {OF_SITES: of_sites, "sigma | a": sigma[0]}
    if name == "normal":
        truth |= {"cor(a, b)": of_noise, "sigma | b": sigma[1]}
    else:
        b = rng.binomial(5, special.expit(eta[:, 1]))
    own = {"Intercept": level, "x": slope, "sd(Intercept | site)": sd}
    own["Intercept | site[0]"] = effects[0]
    truth |= {f"{label} | {k}": v[i] for label, v in own.items() for i, k in enumerate("ab")}
    is_hidden = (stats.rankdata(a) > 0.75 * ROWS) | (site == 0)
    table = pd.DataFrame({"x": x, "site": site, "a": a, "b": np.where(is_hidden, np.nan, b)})
    return truth, table


def with_products(values):
    """A fit that left out the ties would rank each parameter uniformly, but not these."""
    effects = values["Intercept | site[0] | a"] * values["Intercept | site[0] | b"]
    return {**values, "effects × correlation": effects * values[OF_SITES]}


@pytest.mark.parametrize("name", MODELS)
def test_true_values_rank_uniformly(name):
    ranks, failed = [], 0
    for seed in range(SIMULATIONS):
        truth, table = simulate(name, np.random.default_rng([*name.encode(), seed]))
        fit = bz.fit(MODELS[name], table, draws=500, seed=seed, cores=1)
        draws, truth = with_products(fit.draws(groups=True)), with_products(truth)
        ranks.append({label: np.mean(draws[label] < value) for label, value in truth.items()})
        failed += not bz.diagnose(fit.idata).ok
    result = Calibration(pd.DataFrame(ranks), failed)
    assert result.ok, result.table
    assert failed <= 5
