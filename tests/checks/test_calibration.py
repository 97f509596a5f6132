from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import bayeszoo as bz
from bayeszoo.checks.calibration import Calibration
from bayeszoo.graphs.problem import Problem
from tests.helpers import exhaustive_unless
from tests.zoo import REGRESSIONS, zoo_table

MODELS = {name: member.model for name, member in REGRESSIONS.items()}
MODELS |= {k: replace(MODELS["weibull"], distribution=k) for k in ("lognormal", "loglogistic")}
# Each takes up to a minute or two, so CI has one for each of the samplers' usual routes.
IN_CI = ("linear", "logistic", "ridge")
# The default priors reach amounts that round to 0, and shares that round to 1.
PRECISE, NARROW = bz.Prior("LogNormal", mu=3.5, sigma=0.5), bz.Prior("Normal", sigma=0.4)
MODELS["beta"] = replace(MODELS["beta"], precision=PRECISE, coefficients=NARROW, intercept=NARROW)
for name in ("gamma", "hurdle-gamma"):
    MODELS[name] = replace(MODELS[name], shape=bz.Prior("LogNormal", mu=1, sigma=1))
# They also reach hazards so high that an event rounds to its row's entry, or to time zero.
for name in ("weibull", "strata", "causes"):
    MODELS[name] = replace(
        MODELS[name],
        coefficients={".": NARROW, "strata(g)": NARROW} if name == "strata" else NARROW,
        intercept=bz.Prior("Normal", mu=2, sigma=1),
        scale=bz.Prior("LogNormal", mu=-0.3, sigma=0.4),
    )
MODELS["cox"] = replace(MODELS["cox"], coefficients=NARROW, intercept=NARROW)
# Under the default priors this one takes ten times as long, or more.
MODELS["censored"] = replace(
    MODELS["censored"],
    coefficients=NARROW,
    intercept=NARROW,
    sigma=bz.Prior("LogNormal", sigma=0.4),
)


@pytest.mark.slow
@pytest.mark.parametrize("name", [exhaustive_unless(n in IN_CI, n) for n in MODELS])
def test_every_family_is_calibrated(name):
    result = bz.calibrate(MODELS[name], zoo_table(60), simulations=200, seed=1)
    print(f"{name}: least p {result.table['p_value'].min():.3f}, {result.flagged} flagged")
    assert result.ok
    assert result.flagged <= 10


def test_priors_whose_events_round_to_their_entries_are_refused():
    with pytest.raises(bz.InputError, match="rounds to its row's entry"):
        bz.calibrate(REGRESSIONS["weibull"].model, zoo_table(60), seed=1)


@dataclass(frozen=True, kw_only=True)
class Mistaken(bz.Logistic):
    """Simulates with the logit link, but fits with the probit."""

    def problem(self, design, rows):
        return Problem(bz.Probit(self.formula).build(design, rows))


@pytest.mark.slow
def test_a_wrong_likelihood_fails():
    result = bz.calibrate(Mistaken("event ~ x"), zoo_table(200), simulations=60, seed=1)
    assert not result.ok
    assert "NOT calibrated" in repr(result)


@pytest.mark.parametrize(("shift", "spread"), [(0.5, 1), (0, 0.5), (0, 2)])
def test_the_ranks_of_a_shifted_wide_or_narrow_posterior_fail(shift, spread):
    even = (np.arange(200) + 0.5) / 200
    wrong = stats.norm.cdf(shift + spread * stats.norm.ppf(even))
    result = Calibration(pd.DataFrame({"right": even, "wrong": wrong}), flagged=0)
    assert not result.ok
    assert "NOT calibrated for 'wrong' (" in repr(result)


@pytest.mark.slow
def test_a_right_one_passes_and_plots_its_ranks():
    result = bz.calibrate(bz.Linear("y ~ x"), zoo_table(20), simulations=60, seed=1)
    assert result.ok
    assert result.ranks.shape == (60, 4)
    assert {axis.get_title() for axis in result.plot().axes} == set(result.ranks)


@pytest.mark.slow
def test_a_pymc_model_can_be_calibrated():
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 3, 1), observed=np.zeros(5, int))
    result = bz.calibrate(model, simulations=40, seed=1)
    assert result.ok
    assert result.ranks["rate"].std() > 0.2


def test_a_flat_prior_cannot_be_simulated_from():
    with pytest.raises(bz.InputError, match="proper priors"):
        bz.calibrate(bz.Linear("y ~ x", intercept=bz.Prior("Flat")), zoo_table())
