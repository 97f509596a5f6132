"""Simulation-based calibration of the terms that add a dependent level to η.

NumPy draws the truth from dense covariances, and `bz.fit` chooses the sampler. So, unlike
`bz.calibrate`, this also fails if a term's prior is not the one that the manual states.
"""

import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayeszoo as bz
from bayeszoo.checks.calibration import Calibration
from benchmarks.coverage_study import fields

pytestmark = [pytest.mark.slow, pytest.mark.exhaustive]

SIMULATIONS = 100
MAP = fields.touching([(4, 4), (1, 3), (1, 1)])
PLACES = pd.DataFrame(np.random.default_rng(0).random((30, 2)), columns=["east", "north"])
TIMES = np.r_[0:12, 15:30, 33]
LONG_TIMES = np.r_[0:15, 500:515, 1000:1015, 1040]


def normal(mu, sigma):
    return stats.norm(mu, sigma), bz.Prior("Normal", mu=mu, sigma=sigma)


def around(median, sigma=0.5):
    prior = bz.Prior("LogNormal", mu=np.log(median), sigma=sigma)
    return stats.lognorm(sigma, scale=median), prior


@dataclass(frozen=True)
class Case:
    """The last row is kept from the fit, and predicted.

    Attributes:
        priors: By label, SciPy's distribution and the same as a `Prior`, or None for the default.
        level: Draws what the term adds to each row, from a generator and the values of `priors`.
    """

    family: type
    term: str
    rows: pd.DataFrame
    priors: dict
    level: Callable
    settings: dict = field(default_factory=dict)

    @property
    def all_priors(self):
        noise = {"sigma": around(0.5)} if self.family is bz.Linear else {}
        return {"Intercept": normal(1.5, 0.5), "x": normal(0, 0.3)} | noise | self.priors

    @property
    def model(self):
        given = {label: prior for label, (_, prior) in self.all_priors.items() if prior}
        settings = {"intercept": given.pop("Intercept"), "coefficients": given.pop("x")}
        settings |= {"sigma": given.pop("sigma")} if "sigma" in given else {}
        return self.family(f"y ~ x + {self.term}", sd=given, **settings, **self.settings)

    def law(self, mean, values):
        if self.family is bz.Poisson:
            return stats.poisson(mean)
        return stats.norm(mean, np.asarray(values["sigma"])[..., None])

    def simulate(self, rng):
        truth = {label: law.rvs(random_state=rng) for label, (law, _) in self.all_priors.items()}
        x = rng.normal(size=len(self.rows))
        eta = truth["Intercept"] + truth["x"] * x + self.level(rng, *map(truth.get, self.priors))
        mean = np.exp(eta) if self.family is bz.Poisson else eta
        return truth, mean, self.rows.assign(x=x, y=self.law(mean, truth).rvs(random_state=rng))

    def quantities(self, values, means, y):
        """A fit that ignored the data would rank all of them uniformly, but for the likelihood."""
        law = self.law(means[..., :-1], values)
        density = law.logpmf if self.family is bz.Poisson else law.logpdf
        return {label: values[label] for label in self.all_priors} | {
            "first row": means[..., 0],
            "unseen row": means[..., -1],
            "log likelihood": density(y[:-1]).sum(axis=-1),
        }

    def ranks(self, seed):
        truth, mean, table = self.simulate(np.random.default_rng([*self.term.encode(), seed]))
        with warnings.catch_warnings(record=True, action="always") as caught:
            fit = bz.fit(self.model, table[:-1], seed=seed, cores=1, progress=False)
        is_ok = not any(warning.category is bz.VerdictWarning for warning in caught)
        y = table["y"].to_numpy()
        drawn = self.quantities(fit.draws(), fit.estimate_draws(table).to_numpy(), y)
        true = self.quantities(truth, mean, y)
        return {k: np.mean(drawn[k] < true[k]) for k in true}, is_ok, fit.sampler


def areas(rng, sd, share):
    return sd * fields.drawn(rng, fields.bym2(MAP.to_numpy(), share))[::-1]


def process(family, columns, cells):
    """The truth has no lattice, so the lengths are those that this one can follow."""
    term, places = f"gp({', '.join(columns)}, k={cells})", PLACES[columns]
    return Case(
        family,
        term,
        places,
        {f"sd({term})": around(0.4), f"length({term})": around(0.5, 0.3)},
        lambda rng, sd, length: sd * fields.drawn(rng, fields.matern(places.to_numpy(), length)),
    )


def walk(family, times, usual_sd, is_loose):
    """It is centred on the training rows: exactly, or give or take sd / √rows."""

    def level(rng, sd):
        heights = rng.normal(size=times[-1] + 1).cumsum()[times]
        slack = is_loose * rng.normal() / np.sqrt(len(times) - 1)
        return sd * (heights - heights[:-1].mean() + slack)

    rows = pd.DataFrame({"t": times})
    return Case(family, "rw(t)", rows, {"sd(rw(t))": around(usual_sd)}, level)


CASES = {
    "walk": walk(bz.Poisson, TIMES, 0.15, is_loose=True),
    "long-walk": walk(bz.Linear, LONG_TIMES, 0.2, is_loose=False),
    "areas": Case(
        bz.Poisson,
        "car(area)",
        pd.DataFrame({"area": MAP.index[::-1]}),  # the island first, and last a corner
        {"sd(car(area))": around(0.5), "share(car(area))": (stats.uniform(), None)},
        areas,
        {"neighbours": {"area": MAP}},
    ),
    "hidden-series": Case(
        bz.Poisson,
        "ar(t)",
        pd.DataFrame({"t": TIMES}),
        {"sd(ar(t))": around(0.5), "rho": (stats.uniform(-1, 2), None)},
        lambda rng, sd, rho: sd * fields.drawn(rng, fields.stationary(TIMES, rho)),
    ),
    "line": process(bz.Linear, ["east"], cells=30),
    "plane": process(bz.Poisson, ["east", "north"], cells=12),
}


@pytest.mark.parametrize("name", CASES)
def test_it_is_calibrated(name):
    ranks, is_ok, samplers = zip(*map(CASES[name].ranks, range(SIMULATIONS)), strict=True)
    result = Calibration(pd.DataFrame(ranks), is_ok.count(False))
    print(result, Counter(samplers))
    assert result.ok


def test_a_surface_is_calibrated():
    """Its prior is defined by its basis, so here the model draws its own truth."""
    table = PLACES.assign(north=1000 * PLACES["north"], y=np.arange(len(PLACES)))
    model = bz.Linear("y ~ te(east, north, k=3)")
    result = bz.calibrate(model, table, simulations=SIMULATIONS, seed=1)
    print(result)
    assert result.ok
