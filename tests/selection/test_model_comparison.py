import arviz_stats as azs
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import bayeszoo as bz


def test_loo_agrees_with_exact_refits(table):
    table = table.head(30)
    wide = bz.Prior("Normal", mu=0, sigma=5)
    fit = bz.fit(bz.Linear("y ~ x", sigma=0.6, intercept=wide, coefficients=wide), table, seed=1)
    matrix, y, exact = np.c_[np.ones(30), table["x"]], table["y"].to_numpy(), 0.0
    for row in range(30):
        others, seen = np.delete(matrix, row, 0), np.delete(y, row)
        cov = np.linalg.inv(others.T @ others / 0.36 + np.eye(2) / 25)
        mean, variance = matrix[row] @ cov @ others.T @ seen / 0.36, matrix[row] @ cov @ matrix[row]
        exact += stats.norm.logpdf(y[row], mean, np.sqrt(0.36 + variance))
    loo = fit.loo()
    print(f"loo {loo.elpd:.3f} ± {loo.mcse:.3f}, refits {exact:.3f}")
    assert abs(loo.elpd - exact) < 3 * loo.mcse < 0.2


def arvizs_loo(fit, table, **options):
    p = {label: values.to_numpy().reshape(4, -1, 1) for label, values in fit.draws().items()}
    mean = p["Intercept"] + p["x"] * table["x"].values
    pointwise = stats.norm.logpdf(table["y"], mean, p.get("sigma", fit.model.sigma))
    tree = fit.idata.copy()
    tree["log_likelihood"] = xr.Dataset({"y": (("chain", "draw", "row"), pointwise)})
    return azs.loo(tree, pointwise=True, **options)


def test_loo_in_blocks_equals_arvizs(table):
    fit = bz.fit(bz.Linear("y ~ x"), table, seed=1)
    theirs = arvizs_loo(fit, table, reff=1)
    np.testing.assert_allclose(fit.loo().elpd_i, theirs.elpd_i, atol=1e-9)
    np.testing.assert_allclose(fit.loo().pareto_k, theirs.pareto_k, atol=1e-7)
    assert fit.loo().se == pytest.approx(theirs.se)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayeszoo.VerdictWarning")
def test_loo_of_autocorrelated_draws_equals_arvizs(table):
    walk = bz.MetropolisHastings(proposal="random_walk", thin=1)
    fit = bz.fit(bz.Linear("y ~ x"), table, sampler=walk, seed=1)
    theirs, as_independent = arvizs_loo(fit, table), arvizs_loo(fit, table, reff=1)
    assert abs(theirs.pareto_k - as_independent.pareto_k).max() > 0.05
    np.testing.assert_allclose(fit.loo(budget=0).pareto_k, theirs.pareto_k, atol=1e-7)
    np.testing.assert_allclose(fit.loo(budget=0).elpd_i, theirs.elpd_i, atol=1e-9)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Estimated shape", "ignore:Leave-one-out is unreliable")
def test_few_draws_lower_the_limit_on_k_as_in_arviz(table):
    # With a narrow noise, the rows' k spread from well below the limit to well above it.
    table = pd.concat([table] * 5, ignore_index=True)
    table["y"] += np.linspace(0, 1, len(table)) * np.resize([-1, 1], len(table))
    fit = bz.fit(bz.Linear("y ~ x", sigma=0.04), table, draws=100, seed=1)
    theirs = arvizs_loo(fit, table, reff=1)
    high = int((theirs.pareto_k > theirs.good_k).sum())
    assert high > (theirs.pareto_k > 0.7).sum()
    assert f"{high} rows with a Pareto k above {theirs.good_k:.2f} " in fit.loo(budget=0).doubts
    assert list(bz.compare_models([fit, fit], budget=0).table["high_k"]) == [high, high]


def test_the_true_model_comes_first(table):
    fits = {f: bz.fit(bz.Linear(f), table, seed=1) for f in ("y ~ 1", "y ~ x + g")}
    result = bz.compare_models(fits).table
    assert list(result.index) == ["y ~ x + g", "y ~ 1"]
    assert result["elpd_diff"].iloc[1] < -4 * result["diff_se"].iloc[1] < 0
    assert result["weight"].iloc[0] > 0.9
    assert result["weight"].sum() == pytest.approx(1)


def test_different_rows_of_equal_count_are_refused(table):
    model = bz.Linear("y ~ x")
    fits = {"a": bz.fit(model, table[:40], seed=1), "b": bz.fit(model, table[40:], seed=1)}
    with pytest.raises(bz.InputError, match="different rows"):
        bz.compare_models(fits)


def test_a_log_response_is_corrected_by_the_jacobian(table):
    table["y"] = 100 * np.exp(table["y"])
    fits = {f: bz.fit(bz.Linear(f"{f} ~ x"), table, seed=1) for f in ("y", "log(y)")}
    elpd = bz.compare_models(fits).table["elpd"]
    assert elpd["log(y)"] == pytest.approx(fits["log(y)"].loo().elpd - np.log(table["y"]).sum())
    assert elpd.index[0] == "log(y)"


def test_a_falling_transform_has_the_jacobians_size_and_not_its_sign(table):
    table["y"] = 1 / (10 + table["y"])
    fits = {f: bz.fit(bz.Linear(f"{f} ~ x"), table, seed=1) for f in ("y", "I(1 / y)")}
    expected = fits["I(1 / y)"].loo().elpd - 2 * np.log(table["y"]).sum()
    assert bz.compare_models(fits).table.loc["I(1 / y)", "elpd"] == pytest.approx(expected)


def test_a_comparisons_errors_and_weights_equal_arvizs(table):
    table["y"] += 0.1 * table["x"] ** 2
    models = {"free": bz.Linear("y ~ x"), "fixed": bz.Linear("y ~ x", sigma=0.7)}
    fits = {name: bz.fit(model, table, seed=1) for name, model in models.items()}
    loos = {name: arvizs_loo(fit, table, reff=1) for name, fit in fits.items()}
    ours, theirs = bz.compare_models(fits).table, azs.compare(loos, round_to="none")
    np.testing.assert_allclose(ours["se"], theirs["se"])
    # Its variance of the differences divides by the 80 rows, and ours by 79.
    np.testing.assert_allclose(ours["diff_se"], theirs["dse"] * np.sqrt(80 / 79))
    np.testing.assert_allclose(
        ours[["elpd", "p", "weight"]], theirs[["elpd", "p", "weight"]], atol=1e-3
    )


def test_a_predictive_check_is_two_sided(table):
    table["y"] += 1.5 - table["y"].mean()
    check = bz.prior_predictive(
        bz.Linear("y ~ 1", intercept=bz.Prior("Normal"), sigma=1), table, draws=2000, seed=1
    )
    tail = stats.norm.sf(1.5, scale=np.sqrt(1 + 1 / len(table)))
    error = np.sqrt(tail * (1 - tail) / 2000)
    assert check.table.loc["mean", "p_value"] == pytest.approx(2 * tail, abs=4.5 * 2 * error)


def test_prior_predictive_follows_the_prior(table):
    prior = bz.Prior("Normal", mu=50, sigma=3)
    check = bz.prior_predictive(bz.Linear("y ~ 1", intercept=prior, sigma=4), table, seed=1)
    assert stats.kstest(check.responses[0], stats.norm(50, 5).cdf).pvalue > 0.001
    assert check.table.loc["mean", "p_value"] == 0
    assert isinstance(check.draws, pd.DataFrame)
    assert check.plot().axes[0].get_xlabel() == "y"
