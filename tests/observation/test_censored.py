"""Censoring, and known standard errors."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import statsmodels.api as sm
from scipy import integrate, special, stats

import bayeszoo as bz
from bayeszoo._support.runtime import Runtime
from bayeszoo.extend import Regression
from bayeszoo.reports.topic import FormulaContext
from bayeszoo.reports.topics.meta_analysis import POOLED, MetaAnalysis
from bayeszoo.samplers.target import Target
from tests.helpers import codes, log_likelihood, message
from tests.zoo import zoo_table

TABLE = zoo_table()
TOBIT = bz.Linear("reading ~ x + g", censor_below=-0.5, censor_above=1.2)


@dataclass(frozen=True, kw_only=True)
class OwnFamily(Regression):
    equation = "y ~ Logistic(η, 1)"

    def likelihood(self, eta, parameters):
        return pm.Logistic.dist(eta, 1)


# Each with its own parameters, its distribution at η = 1, and responses at and between its limits.
CENSORED = [
    (bz.Linear("y ~ 1"), {"sigma": 2}, stats.norm(1, 2), [-90, 0, 3]),
    (bz.Robust("y ~ 1"), {"scale": 2}, stats.laplace(1, 2), [2, 3, 900]),
    (bz.Robust("y ~ 1", errors="student"), {"scale": 2, "nu": 4}, stats.t(4, 1, 2), [2, 3, 900]),
    (bz.LogNormal("y ~ 1"), {"sigma": 2}, stats.lognorm(2, scale=np.e), [1e-30, 1, 3]),
    (bz.Gamma("y ~ 1"), {"shape": 3}, stats.gamma(3, scale=np.e / 3), [0.1, 1, 300]),
    (bz.Beta("y ~ 1"), {"precision": 9}, stats.beta(*9 * special.expit([1, -1])), [0.01, 0.5, 0.9]),
    (bz.Poisson("y ~ 1"), {}, stats.poisson(np.e), [1, 2, 60]),
    (bz.NegativeBinomial("y ~ 1"), {"dispersion": 2}, stats.nbinom(2, 2 / (2 + np.e)), [0, 2, 60]),
    (OwnFamily("y ~ 1"), {}, stats.logistic(1), [-1, 0, 3]),
]


@pytest.mark.parametrize(
    ("model", "own", "distribution", "y"), CENSORED, ids=[str(c[0]) for c in CENSORED]
)
def test_a_censored_row_has_its_tails_probability_and_gradient(model, own, distribution, y):
    model, table = replace(model, censor_below=y[0], censor_above=y[2]), pd.DataFrame({"y": y})
    if hasattr(distribution.dist, "pmf"):
        expected = [
            distribution.logcdf(y[0]),
            distribution.logpmf(y[1]),
            distribution.logsf(y[2] - 1),
        ]
    else:
        expected = [distribution.logcdf(y[0]), distribution.logpdf(y[1]), distribution.logsf(y[2])]
    np.testing.assert_allclose(
        log_likelihood(model, table, Intercept=1, **own), expected, rtol=1e-9
    )
    design = model.design(table)
    target = Target(model.problem(design, design.training), Runtime())
    point, steps = target.start + 0.1, 1e-5 * np.eye(target.size)
    differences = (target.log_density(point + steps) - target.log_density(point - steps)) / 2e-5
    np.testing.assert_allclose(
        target.value_and_gradient(point)[1], differences, rtol=1e-4, atol=1e-6
    )


def test_tails_stay_exact_where_scipys_underflow():
    def beyond(distribution, start, end):
        peak = distribution.logpdf(start)
        area = integrate.quad(lambda y: np.exp(distribution.logpdf(y) - peak), start, end)[0]
        return peak + np.log(abs(area))

    gamma, beta = stats.gamma(900, scale=1 / 900), stats.beta(900, 900)
    model = bz.Gamma("y ~ 1", censor_below=0.1, censor_above=4)
    found = log_likelihood(model, pd.DataFrame({"y": [0.1, 4, 1]}), Intercept=0, shape=900)
    np.testing.assert_allclose(found[:2], [beyond(gamma, 0.1, 0.09), beyond(gamma, 4, 4.1)])
    model = bz.Beta("y ~ 1", censor_below=0.05)
    found = log_likelihood(model, pd.DataFrame({"y": [0.05, 0.5]}), Intercept=0, precision=1800)
    assert found[0] == pytest.approx(beyond(beta, 0.05, 0.045))


@pytest.mark.slow
def test_a_value_past_its_limit_and_a_row_with_no_limit():
    limits = TABLE.assign(limit=np.where(TABLE["amount"] < 1, 1, np.nan))
    zeros = limits.assign(amount=limits["amount"].where(limits["limit"].isna(), 0))
    by_column = bz.mle(bz.LogNormal("amount ~ x", censor_below="limit"), zeros)
    assert by_column.loglik == pytest.approx(
        bz.mle(bz.LogNormal("amount ~ x", censor_below=1), TABLE).loglik
    )


@pytest.mark.slow
def test_a_pile_leads_to_censoring_and_predictions_ignore_the_limits():
    words = message(bz.fit(bz.Linear("reading ~ x + g"), TABLE, seed=1), "pile_at_limit")
    assert "censor_below=-0.5" in words
    assert "censor_above=1.2" in words
    fit = bz.fit(TOBIT, TABLE, seed=1)
    assert codes(fit) == set()
    far = fit.predict(pd.DataFrame({"x": [8], "g": "a"})).iloc[0]
    assert 1.2 < far["pred_lower"] < far["estimate"]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: replace(TOBIT, censor_below=2), "not below censor_above"),
        (lambda: replace(TOBIT, censor_below=None, censor_above=-9), "none is known"),
        (lambda: replace(TOBIT, formula="log(amount) ~ x"), "could be in the units"),
        (lambda: replace(TOBIT, censor_below=[1]), "a column's name or a number"),
        (lambda: bz.Poisson("count ~ x", censor_above=3.5), "must be a count"),
        (lambda: bz.Logistic("event ~ x", censor_above=1), "measured against a limit"),
        (lambda: bz.Quantile("y ~ x", censor_above=1), "Use Linear or Robust"),
        (lambda: bz.Linear("y ~ x", se="spent"), r"above zero, but row \d+ has 0"),
        (lambda: bz.Linear("y ~ x", weights="n"), "counts=.*sampling_weights=.*se="),
    ],
)
def test_what_has_no_meaning_is_refused(make, cause):
    with pytest.raises(bz.InputError, match=cause):
        bz.fit(make(), TABLE)


def test_known_errors_alone_are_weighted_least_squares():
    expected = sm.WLS(TABLE["effect"], sm.add_constant(TABLE["x"]), TABLE["se"] ** -2)
    expected = expected.fit(cov_type="fixed scale")
    found = bz.mle(bz.Linear("effect ~ x", se="se"), TABLE)
    np.testing.assert_allclose(found.params, expected.params, rtol=1e-5)
    np.testing.assert_allclose(found.std_errors, expected.bse, rtol=1e-4)
    residuals = log_likelihood(bz.Robust("effect ~ 1", se="se"), TABLE, Intercept=0)
    np.testing.assert_allclose(
        residuals, stats.laplace.logpdf(TABLE["effect"], 0, TABLE["se"] / 2**0.5)
    )


def test_a_predictors_error_is_not_taken_for_variation_between_studies():
    fit = bz.fit(bz.Linear("effect ~ me(x, 0.1)", se="se"), TABLE[:20], seed=1)
    assert "vary no further" in MetaAnalysis(FormulaContext(fit, 0.95)).paragraph().text


def test_studies_along_a_walk_have_no_pooled_estimate():
    fit = bz.fit(bz.Linear("effect ~ rw(t)", se="se"), TABLE[:20].assign(t=range(20)), seed=1)
    assert not POOLED.applies(FormulaContext(fit, 0.95))


@pytest.mark.slow
def test_a_meta_analysis_states_the_interval_for_a_new_studys_true_value():
    table = TABLE[:20].assign(study=[f"$s_{i}$" for i in range(20)])
    fit = bz.fit(bz.Linear("effect ~ (1 | study)", se="se"), table, seed=1)
    paragraph = MetaAnalysis(FormulaContext(fit, 0.95)).paragraph()
    mean, between = fit.draws().to_numpy().T
    ends = re.search(r"prediction interval of (\S+) to (\S+)\.", paragraph.text).groups()
    shares = [stats.norm.cdf(float(end), mean, between).mean() for end in ends]
    assert shares == pytest.approx([0.025, 0.975], abs=0.003)
    names = [label.get_text() for label in bz.plot(fit, "studies").axes[0].get_yticklabels()]
    assert names[-3:] == [r"\$s_19\$", "pooled", "a new study"]
