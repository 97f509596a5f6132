"""The horseshoe, ridge and lasso as priors of any family."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayeszoo as bz
from bayeszoo.inference.sampling import Options
from bayeszoo.posterior.fitted import checked_draws
from tests.helpers import (
    assert_same_density,
    assert_same_posterior,
    codes,
    exhaustive_unless,
)
from tests.zoo import REGRESSIONS, zoo_table

HORSESHOE = bz.Prior("Horseshoe", expected=1)
PRIORS = {"horseshoe": HORSESHOE, "ridge": bz.Prior("Ridge"), "lasso": bz.Prior("Lasso")}
FAMILIES = [name for name in REGRESSIONS if name not in ("ridge", "lasso")]


def sparse_table(rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, columns))
    eta = x[:, :2] @ [2, -1.5]
    table = pd.DataFrame(x * np.geomspace(0.1, 100, columns)).add_prefix("x")
    return table, eta + rng.normal(size=rows)


@pytest.mark.slow
def test_the_horseshoe_agrees_with_its_scales_integrated_by_brute_force():
    table, y = sparse_table(25, 4)
    model = bz.Linear("y ~ .", coefficients=HORSESHOE, sigma=1.0)
    summary = bz.fit(model, table.assign(y=y), seed=1).summary().loc[table.columns]

    # Given their scales, the slopes and the evidence have closed forms.
    rng, count = np.random.default_rng(0), 400_000
    x = stats.zscore(table.to_numpy())
    tau = np.abs(rng.standard_cauchy((count, 1))) / 3 / np.sqrt(25)
    unbounded = (tau * rng.standard_cauchy((count, 4))) ** 2
    slab = 2 * (2 * y.std()) ** 2 / rng.gamma(2, size=(count, 1))
    variances = slab * unbounded / (slab + unbounded)
    covariance = np.linalg.inv(x.T @ x + np.eye(4) / variances[:, None])
    means = covariance @ (x.T @ y)
    evidence = means @ (x.T @ y) + np.linalg.slogdet(covariance)[1] - np.log(variances).sum(axis=1)
    weights = special.softmax(evidence / 2)
    mean = weights @ means
    sd = np.sqrt(weights @ (np.einsum("dii->di", covariance) + (means - mean) ** 2))
    error = np.sqrt(weights**2 @ (means - mean) ** 2)
    scales = table.std(ddof=0).to_numpy()
    expected = {"mean": mean, "sd": sd, "mcse": error}
    oracle = pd.DataFrame(expected).div(scales, axis=0).assign(ess_bulk=1 / (weights @ weights))
    assert_same_posterior(oracle, summary)


@pytest.mark.slow
@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize(
    "family", [exhaustive_unless(name in ("linear", "softmax"), name) for name in FAMILIES]
)
def test_the_change_of_coordinates_leaves_the_posterior_as_it_is(family, prior):
    model = replace(REGRESSIONS[family].model, coefficients=PRIORS[prior])
    model = replace(model, formula=model.formula.replace("x + g", "x * g"))
    assert_same_density(model, zoo_table(40))


@pytest.mark.parametrize("kind", ["Ridge", "Lasso"])
def test_the_prior_on_linear_is_the_model_of_that_name(kind):
    named = bz.fit(getattr(bz, kind)("y ~ x + g"), zoo_table(), seed=1)
    fit = bz.fit(bz.Linear("y ~ x + g", coefficients=bz.Prior(kind)), zoo_table(), seed=1)
    pd.testing.assert_frame_equal(fit.summary(), named.summary())


def test_a_term_can_be_spared():
    wide = bz.Prior("Normal", sigma=7)
    model = bz.Linear("y ~ x + g", coefficients={"x": wide, ".": HORSESHOE})
    priors = model.describe_priors(model.design(zoo_table()))
    assert priors["x"] == "Normal(mu=0, sigma=7)"
    assert "local scale" in priors["g[T.b]"]
    # One of the two other slopes is expected to matter.
    assert priors["tau"] == f"HalfCauchy(beta={1 / np.sqrt(120):.4g} × sigma)"


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (lambda: {"coefficients": {"x": HORSESHOE}}, "one prior over all the slopes"),
        (lambda: {"intercept": HORSESHOE}, "one prior over all the slopes"),
        (lambda: {"coefficients": bz.Prior("Horseshoe", expected=3)}, "only 3 to shrink"),
        (lambda: {"coefficients": bz.Prior("Horseshoe", expected=-1)}, "Horseshoe's expected"),
        (lambda: {"coefficients": bz.Prior("Ridge", expected=1)}, "argument of Ridge"),
    ],
)
def test_a_misplaced_prior_is_refused(settings, cause):
    with pytest.raises(bz.InputError, match=cause):
        bz.fit(bz.Linear("y ~ x + g", **settings()), zoo_table())


def test_a_model_is_not_shrunk_twice():
    with pytest.raises(bz.InputError, match="shrinks already"):
        bz.Ridge("y ~ x", coefficients=HORSESHOE)


@pytest.mark.slow
def test_two_signals_stand_out_among_more_columns_than_rows(tmp_path):
    table, y = sparse_table(50, 70)
    model = bz.Linear("y ~ .", coefficients=bz.Prior("Horseshoe"))
    fit = bz.fit(model, table.assign(y=y), seed=1)
    assert fit.verdict.ok
    assert not codes(fit)
    text = bz.report(fit, tmp_path / "report.md").read_text()
    assert "Of 70 shrunk slopes, 2 stand out" in text


@pytest.mark.slow
def test_some_rows_of_a_wide_table_are_refitted_without_a_funnel():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(30, 60))).add_prefix("x")
    table["y"] = 3 * table["x0"] + table["x1"] + rng.normal(0, 0.5, 30)
    model, options = bz.Ridge("y ~ ."), Options.checked("importance", 1000, 4, 1, 1)
    design = model.design(table)
    assert checked_draws(model, design, design.training[np.arange(30) % 5 > 0], options)[1].ok


@pytest.mark.slow
@pytest.mark.exhaustive
@pytest.mark.parametrize("family", ["linear", "logistic"])
def test_the_horseshoe_is_calibrated(family):
    # Expecting most slopes to matter gives tables in which some escape and others do not.
    model = replace(REGRESSIONS[family].model, coefficients=bz.Prior("Horseshoe", expected=4))
    model = replace(model, formula=model.formula.replace("x + g", "x * g"))
    result = bz.calibrate(model, zoo_table(40), simulations=200, sampler="hmc", seed=1)
    print(f"least p {result.table['p_value'].min():.3f}, {result.flagged} flagged")
    assert result.ok
