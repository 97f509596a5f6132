"""Prior predictive checks with no response."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayeszoo as bz
from tests.test_features import FEATURES, TABLE
from tests.zoo import MODELS, zoo_table

LOCATION, SCALE = bz.Prior("Normal", mu=0.2, sigma=0.3), bz.Prior("Gamma", alpha=8, beta=4)
ARMS = pd.DataFrame({"arm": ["a", "b"] * 8, "site": [*"pqrs"] * 4})
QUICK = "groups binomial ordinal weibull"
ZOO = (
    "ridge student quantile softmax negative-binomial beta-binomial gamma beta hurdle censored "
    "known-errors strata causes ordinal-unequal nonlinear-logistic"
)
TERMS = "s mo car gp rw ar unstr latent_ar me second_formula truncation counts survey"


def with_all_priors(model):
    given = {name: SCALE for name, setting in model.own_settings.items() if setting is None}
    if isinstance(model, bz.Nonlinear):
        return replace(model, **given)
    if not model.shrinkage:
        others = [name for name in model.parameter_formulas if hasattr(model, name)]
        labels = [".", *(f"Intercept{model.label_ending(name)}" for name in others)]
        labels += ["strata(g)"] * ("strata" in model.formula)
        given["coefficients"] = dict.fromkeys(labels, LOCATION)
    if isinstance(model, bz.Ordinal):
        return replace(model, **given, expected_shares=[0.2, 0.5, 0.3])
    has_sd = any(mark in model.formula for mark in ("|", " s(", "car(", "gp(", "rw("))
    return replace(model, **given, intercept=LOCATION, sd=SCALE if has_sd else None)


def without_response(model, table):
    name = model.formula.split()[0]
    if table[name].dtype == "category":
        return table.assign(**{name: table[name].where(np.zeros(len(table), bool))})
    return table.drop(columns=name)


@pytest.mark.parametrize(
    ("model", "table"),
    [
        *(pytest.param(MODELS[k], zoo_table(), id=k) for k in QUICK.split()),
        *(pytest.param(MODELS[k], zoo_table(), id=k, marks=pytest.mark.slow) for k in ZOO.split()),
        *(pytest.param(FEATURES[k], TABLE, id=k, marks=pytest.mark.slow) for k in TERMS.split()),
    ],
)
def test_the_tables_are_those_that_the_priors_give_with_a_real_response(model, table):
    """So no number comes from a stand-in, and the priors are those that a fit would use."""
    model = with_all_priors(model)
    before = bz.prior_predictive(model, without_response(model, table), draws=3, seed=1)
    after = bz.prior_predictive(model, table, draws=3, seed=1)
    pd.testing.assert_frame_equal(before.draws, after.draws)
    assert (before.responses.to_numpy() == after.responses.to_numpy()).all()
    assert np.isfinite(before.table.to_numpy()).all()


def test_the_range_of_the_mean_is_its_closed_form():
    model = bz.Linear(
        "y ~ arm",
        intercept=bz.Prior("Normal", mu=100, sigma=3),
        coefficients=bz.Prior("Normal", mu=10, sigma=8),
        sigma=4,
    )
    check = bz.prior_predictive(model, ARMS, draws=2000, seed=1)
    mean = stats.norm(105, np.sqrt(3**2 + 4**2 + 4**2 / 16))
    shares = mean.cdf(check.table.loc["mean", ["median", "lower", "upper"]])
    expected = np.array([0.5, 0.025, 0.975])
    assert (abs(shares - expected) < 4 * np.sqrt(expected * (1 - expected) / 2000)).all()
    assert "The table has no column 'y'" in repr(check)
    low, high = bz.plot(check).axes[0].get_xlim()
    assert 70 < low < 95 < 115 < high < 140


def test_a_default_that_owes_nothing_to_the_response_may_stay():
    model = bz.Logistic("y ~ arm + (1 | site)", intercept=LOCATION)
    before = bz.prior_predictive(model, ARMS, draws=9, seed=1)
    after = bz.prior_predictive(model, ARMS.assign(y=np.arange(16) // 13), draws=9, seed=1)
    pd.testing.assert_frame_equal(before.draws, after.draws)
    assert [tick.get_text() for tick in before.plot().axes[0].get_xticklabels()] == ["0", "1"]


@pytest.mark.slow
def test_a_mixtures_noise_has_no_floor_until_there_is_a_response():
    model = bz.Mixture(bz.Gamma("y ~ 1", intercept=LOCATION, shape=SCALE))
    shapes = bz.prior_predictive(model, ARMS, draws=200, seed=1).draws["shape | 2"]
    assert stats.kstest(shapes, stats.gamma(8, scale=1 / 4).cdf).pvalue > 0.001


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (
            bz.Linear("y ~ arm + (1 | site)"),
            r"intercept= for 'Intercept'; coefficients= for 'arm\[T.b\]'; sigma= for 'sigma'; sd= ",
        ),
        (bz.Linear("sight ~ 1", intercept=LOCATION), "though it has 'site'.* sigma= for 'sigma'.$"),
        (bz.NegativeBinomial("y ~ arm", intercept=LOCATION), "give dispersion= for"),
        (bz.Linear("y ~ 1", intercept=LOCATION, sigma="~ arm"), r"\{'Intercept \| log\(sigma\)'"),
        (bz.Ordinal("y ~ arm", order=[1, 2, 3]), "give expected_shares="),
        (bz.Ordinal("y ~ arm", expected_shares=[0.5, 0.5]), "must know its classes"),
        (bz.Softmax("y ~ arm", intercept=LOCATION), "must know its classes"),
        (bz.Mixture(bz.Linear("y ~ 1", intercept=LOCATION)), "give sigma= for"),
        (
            bz.Linear("y ~ site", intercept=LOCATION, sigma=1, coefficients=bz.Prior("Horseshoe")),
            "give the Horseshoe's slab=",
        ),
        (bz.Survival("y ~ arm", event="died", distribution="cox"), "bends at the observed times"),
        (
            bz.Survival("y ~ arm + strata(site)", event="died", coefficients=LOCATION),
            r"coefficients=\{'strata\(site\)': prior",
        ),
        (bz.GaussianProcess("y ~ arm"), "Only a regression"),
    ],
)
def test_a_prior_that_needs_the_response_is_named_with_its_remedy(model, cause):
    with pytest.raises(bz.InputError, match=cause):
        bz.prior_predictive(model, ARMS)


def test_expected_shares_centre_the_cutpoints_and_are_saved(tmp_path):
    model = bz.Ordinal("grade ~ 1", expected_shares=[0.2, 0.5, 0.3])
    cuts = bz.prior_predictive(model, zoo_table(), draws=1000, seed=1).draws.mean(axis=1)
    assert cuts.mean() == pytest.approx(stats.norm.ppf([0.2, 0.7]).mean(), abs=4 * 2.5 / 1000**0.5)
    fit = bz.fit(model, zoo_table(), seed=1)
    assert bz.load(bz.save(fit, tmp_path / "fit.nc")).model == model
    assert (
        "We chose these priors, in the data's units: one prior for the cutpoints, centred on "
        "-0.8416 and 0.5244" in " ".join(str(bz.methods(fit)).replace("−", "-").split())
    )


@pytest.mark.parametrize(
    ("shares", "cause"),
    [([0.5, 0.2], "add up to 1"), ([0, 1], "strictly between"), ([0.5, 0.5], "has 2 shares")],
)
def test_bad_expected_shares_are_refused(shares, cause):
    with pytest.raises(bz.InputError, match=cause):
        bz.prior_predictive(bz.Ordinal("grade ~ 1", expected_shares=shares), zoo_table())
