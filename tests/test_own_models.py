"""A PyMC model of the user's own, from its fit to its report and its file."""

import json
import pickle
import warnings
from functools import cache

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import bayeszoo as bz
from bayeszoo.graphs.printing import equations
from bayeszoo.reports.topics.trust import ALL_CLEAR
from tests.helpers import codes, slow_unless
from tests.own_models import MODELS, REFERENCES, generator, regression
from tests.samplers.test_rare_graphs import dims_model

Y = np.array([0.4, 1.9, 1.1, 0.7, 1.4, 0.2, 1.3, 0.8])


@cache
def fitted(name):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pm.exceptions.ImputationWarning)
        model = MODELS[name]()
    return model, bz.fit(model, seed=1)


@pytest.fixture
def fit():
    return fitted("regression")[1]


def normal_model(y=Y, width=10):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, width), 1, observed=y)
    return model


def text_of(fit, folder):
    return bz.report(fit, folder / "report.md").read_text().replace("\\", "")


@pytest.mark.filterwarnings("ignore::bayeszoo.VerdictWarning", "ignore:Estimated shape parameter")
@pytest.mark.parametrize("name", [slow_unless(name == "regression", name) for name in MODELS])
def test_from_the_model_to_the_report(name, tmp_path):
    (model, fit), reference = fitted(name), json.loads(REFERENCES.read_text())[name]
    assert fit.verdict.ok
    summary = fit.summary()
    variables = summary.index.str.partition("[").get_level_values(0)
    free = summary[variables.isin([rv.name for rv in model.free_RVs])]
    mean, sd, ess = np.transpose(reference["mean, sd and ESS"])
    assert (abs(free["mean"] - mean) < 4.5 * np.hypot(free["mcse"], sd / np.sqrt(ess))).all()
    # The relative error of a standard deviation, at a kurtosis of up to 9.
    assert (abs(free["sd"] / sd - 1) < 4.5 * np.sqrt(2 / free["ess_tail"] + 2 / ess)).all()

    loo, tree = fit.loo(budget=0), fit.to_arviz()
    theirs = [az.loo(tree, var_name=rv.name, pointwise=True).elpd_i for rv in model.observed_RVs]
    np.testing.assert_allclose(loo.elpd_i, np.concatenate(theirs, axis=None), atol=0.01)
    if loo.ok:
        assert abs(loo.elpd - reference["elpd"]) < 4.5 * np.sqrt(2) * loo.mcse

    loaded = bz.load(bz.save(fit, tmp_path / "fit.nc"))
    pd.testing.assert_frame_equal(loaded.summary(), summary)
    assert loaded.verdict == fit.verdict
    assert bz.compare_models({"a": fit, "b": loaded}).table["elpd_diff"].tolist() == [0, 0]
    report = text_of(loaded, tmp_path)
    assert ALL_CLEAR in report
    assert all(f"Statistics of {rv.name}" in report for rv in model.observed_RVs)
    assert bz.load(tmp_path / "fit.nc", model=model).pymc_model.named_vars.keys() == set(
        model.named_vars
    )


def test_leave_one_out_and_the_evidence_equal_their_closed_forms():
    fit, n = bz.fit(normal_model(), seed=1), len(Y)
    precision = n - 1 + 1 / 100
    exact = stats.norm.logpdf(Y, (Y.sum() - Y) / precision, np.sqrt(1 + 1 / precision)).sum()
    assert abs(fit.loo().elpd - exact) < 4 * fit.loo().mcse
    evidence = bz.log_evidence(fit)
    assert abs(evidence.value - stats.multivariate_normal(cov=np.eye(n) + 100).logpdf(Y)) < (
        4 * evidence.se
    )
    assert bz.expectation(fit, lambda draws: draws["mu"]).value == pytest.approx(Y.mean(), abs=0.03)


def test_labels_are_the_models_names_and_coordinates_in_its_order():
    with pm.Model(coords={"arm": ["b", "a"], "when": pd.date_range("2020", periods=1)}) as model:
        pm.Normal("z", dims="arm")
        pm.Deterministic("double", 2 * pm.Normal("a", dims="when"), dims="when")
    labels = ["z[b]", "z[a]", "a[2020-01-01]", "double[2020-01-01]"]
    assert list(bz.fit(model, seed=1).draws()) == labels


@pytest.mark.slow
@pytest.mark.parametrize(
    "labels",
    [
        pd.period_range("2020", periods=2),
        pd.date_range("2020", periods=2, tz="Asia/Tokyo"),
        [("a", 1), ("b", 2)],
        [True, "x"],
    ],
    ids=["periods", "zoned times", "tuples", "mixed"],
)
def test_any_coordinates_are_saved(labels, tmp_path):
    with pm.Model(coords={"arm": labels}) as model:
        pm.Normal("y", pm.Normal("mu", dims="arm"), observed=[0.1, 0.2], dims="arm")
    fit = bz.fit(model, seed=1)
    assert list(bz.load(bz.save(fit, tmp_path / "fit.nc")).draws()) == list(fit.draws())


def test_a_quantity_that_varies_only_by_rounding_is_constant():
    with pm.Model() as model:
        x = pm.Normal("x")
        pm.Deterministic("one", pm.math.sin(x) ** 2 + pm.math.cos(x) ** 2)
    one = bz.fit(model, sampler="hmc", seed=1).summary().loc["one"]
    assert one["sd"] == one["upper"] - one["lower"] == 0


def test_the_model_and_the_fit_leave_each_other_alone():
    model = regression()
    x = model["x"].get_value()
    fit = bz.fit(model, seed=1)
    fit.predict({"x": [1.0, 2.0]})
    np.testing.assert_array_equal(model["x"].get_value(), x)
    assert model.rvs_to_initial_values[model["sigma"]] == 1
    pm.set_data({"x": -x}, model=model)
    assert fit.loo().elpd == fitted("regression")[1].loo().elpd


def test_predictions_follow_from_the_draws(fit):
    draws, x = fit.draws(), np.array([-1.0, 0.0, 3.0])
    means = draws[["a"]].to_numpy() + draws[["b"]].to_numpy() * x
    table = fit.predict({"x": x}, prob=0.8)
    assert list(table.index) == ["y[0]", "y[1]", "y[2]"]
    expected = [means.mean(axis=0), *np.quantile(means, [0.1, 0.9], axis=0)]
    np.testing.assert_allclose(table[["estimate", "lower", "upper"]].T, expected)
    below = stats.norm.cdf(table["pred_upper"], means, draws[["sigma"]]).mean(axis=0)
    np.testing.assert_allclose(below, 0.9, atol=4 * np.sqrt(0.09 / len(draws)))


@pytest.mark.slow
def test_predictions_by_group_and_under_censoring():
    fit = fitted("hierarchy")[1]
    table = fit.predict(pd.DataFrame({"index": [5, 0], "floor": [0, 0]}))
    np.testing.assert_allclose(
        table["estimate"], fit.summary().loc[["level[Brown]", "level[Aitkin]"], "mean"]
    )
    with pytest.raises(bz.InputError, match="an index must be of a fitted group"):
        fit.predict({"index": [6], "floor": [0]})
    with pytest.raises(bz.InputError, match="'floor' kept the fitted values"):
        fit.predict({"index": [1, 2]})
    with pytest.raises(bz.InputError, match="'index' held int"):
        fit.predict({"index": [0.5], "floor": [0]})
    table = fitted("censored")[1].predict({"dose": [-1, 9]})
    assert table["estimate"].iloc[0] < 0
    assert table.loc["reading[1]", ["estimate", "pred_lower"]].tolist() == [1.5, 1.5]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ({"z": [1]}, "Unknown pm.Data 'z'"),
        ({"x": [np.nan]}, "a gap"),
        ({"x": ["a"]}, "must be numbers"),
        ({"x": [[1.0]]}, r"shape \(40,\)"),
        ([1.0], "by name"),
    ],
)
def test_bad_new_values_are_refused(fit, data, cause):
    with pytest.raises(bz.InputError, match=cause):
        fit.predict(data)


def test_the_old_rows_own_unknowns_are_not_passed_off_as_new_ones():
    with pm.Model() as model:
        mean = pm.Normal("b") * pm.Data("x", Y) + pm.Normal("noise", shape=8)
        pm.Normal("y", mean, observed=Y)
    with pytest.raises(bz.InputError, match="'noise' has a value for each row"):
        bz.fit(model, seed=1).predict({"x": Y + 1})


@pytest.mark.slow
def test_a_loaded_fit_says_how_to_supply_its_graph(fit, tmp_path):
    path = bz.save(fit, tmp_path / "fit.nc")
    loaded = bz.load(bz.save(bz.load(path), tmp_path / "again.nc"))
    for needs_graph in (
        loaded.to_arviz,
        lambda: loaded.predict({}),
        lambda: bz.log_evidence(loaded),
    ):
        with pytest.raises(bz.InputError, match=r"bz.load\(path, model=your_model\)"):
            needs_graph()
    again = bz.load(path, model=regression())
    pd.testing.assert_frame_equal(again.predict({"x": [1.0]}), fit.predict({"x": [1.0]}))


@pytest.mark.parametrize(
    "other", [normal_model(Y + 1), normal_model(Y[1:]), normal_model(width=3), regression()]
)
def test_another_model_is_not_taken_for_the_fitted_one(other, tmp_path):
    path = bz.save(bz.fit(normal_model(), seed=1), tmp_path / "fit.nc")
    with pytest.raises(bz.InputError, match="not the model that was fitted"):
        bz.load(path, model=other)


def test_it_compares_with_a_formulas_fit_of_the_same_values(fit):
    y = fit.idata["observed_data"]["y"].values
    table = pd.DataFrame({"x": generator().normal(size=40), "y": y})
    rivals = {"own": fit, "line": bz.fit(bz.Linear("y ~ x"), table, seed=1)}
    assert bz.compare_models(rivals).table["elpd_diff"].min() > -0.5
    assert bz.bayes_factor(fit, bz.fit(normal_model(y), seed=1)).log_value > 20
    with pytest.raises(bz.InputError, match="different observations"):
        bz.compare_models({"own": fit, "other": bz.fit(normal_model(y[::-1]), seed=1)})
    with pytest.raises(bz.InputError, match="needs a model with a formula"):
        bz.means(fit, "x")


def test_densities_are_not_compared_with_probabilities():
    with pm.Model() as counting:
        pm.Poisson("y", pm.Gamma("rate", 2, 1), observed=[1, 0, 2, 1])
    fits = {"a": bz.fit(counting, seed=1), "b": bz.fit(normal_model([1, 0, 2, 1]), seed=1)}
    with pytest.raises(bz.InputError, match="densities"):
        bz.compare_models(fits)


@pytest.mark.slow
def test_one_density_for_all_the_data_has_no_leave_one_out(tmp_path):
    with pm.Model() as model:
        pm.MvNormal("y", pm.Normal("mu") * np.ones(8), np.eye(8) + 0.5, observed=Y)
    loaded = bz.load(bz.save(bz.fit(model, seed=1), tmp_path / "fit.nc"))
    with pytest.raises(bz.InputError, match="one density for the whole of 'y'"):
        loaded.loo()


@pytest.mark.slow
def test_the_report_says_what_it_leaves_out(tmp_path):
    with pm.Model() as model:
        mu = pm.Flat("mu")
        pm.Potential("pull", -(mu**2))
        pm.CustomDist("y", mu, logp=lambda value, mu: -0.5 * (value - mu) ** 2, observed=Y)
    report = text_of(bz.fit(model, seed=1), tmp_path)
    assert ALL_CLEAR not in report
    assert "includes the potential 'pull'" in report
    assert "cannot simulate 'y'" in report


@pytest.mark.slow
def test_a_report_on_thousands_of_parameters_shows_the_first_of_each(tmp_path):
    y = generator().normal(size=2500)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("each", shape=2500), observed=y)
        pm.Normal("last")
    report = text_of(bz.fit(model, seed=1, draws=500), tmp_path)
    assert "9 of 2,501 are shown" in report
    assert "| last |" in report
    assert "uses 2,000 of 2,500" in report


@pytest.mark.slow
def test_a_poor_fit_and_a_prior_at_odds_with_the_data_take_the_green_off(tmp_path):
    fit = bz.fit(normal_model(50 + 6 * generator().normal(size=30), width=1), seed=1)
    assert codes(fit) == {"prior_conflict", "not_reproduced"}
    assert "do not reproduce the mean, standard deviation" in text_of(fit, tmp_path)


@pytest.mark.slow
def test_a_model_in_named_dimensions_is_reported(tmp_path):
    assert "Statistics of y" in text_of(bz.fit(dims_model(), seed=1), tmp_path)


def test_equations_show_expressions_and_the_names_of_parameters():
    with pm.Model(coords={"g": ["a", "b"]}) as model:
        x, i = pm.Data("x", Y), pm.Data("i", np.arange(8) % 2)
        a, b = pm.Normal("a", [0, 1], 2, dims="g"), pm.Gamma("b", 3, 2)
        pm.Deterministic("d", (a[i] - (b - x)) / (b * x) - (-b) ** 2)
    assert list(equations(model).values()) == [
        "a[g] ~ Normal(mu=[0, 1], sigma=2)",
        "b ~ Gamma(alpha=3, scale=0.5)",
        "d = (a[i] − (b − x)) / (b × x) − (−b) ^ 2",
    ]


def test_a_fit_that_has_been_printed_can_be_pickled(fit, cars_fit):
    for original in (fit, cars_fit):
        text = repr(original)
        assert repr(pickle.loads(pickle.dumps(original))) == text


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:DataTree.ds is deprecated")  # within ArviZ
@pytest.mark.parametrize("own", [True, False])
def test_arviz_works_on_any_fit(own, fit, cars_fit):
    fit = fit if own else cars_fit
    tree = fit.to_arviz()
    assert az.loo(tree).elpd == pytest.approx(fit.loo().elpd, abs=0.02)
    assert az.psense_summary(tree)["likelihood"].min() > 0.03
    ranks = az.loo_pit(tree)["y"].values
    assert stats.kstest(ranks, "uniform").pvalue > 0.001
    assert (tree["prior"]["sigma"].std() > 3 * tree["posterior"]["sigma"].std()).item()
    assert "log_likelihood" not in fit.idata


def test_a_table_beside_a_pymc_model_is_refused(table):
    with pytest.raises(bz.InputError, match="holds its own data"):
        bz.fit(normal_model(), table)


def test_leave_one_out_is_refused_where_an_unknown_limits_the_data(tmp_path):
    with pm.Model() as model:
        pm.Uniform("y", 0, pm.Uniform("top", 1, 1000), observed=[10, 256, 52, 97.0])
    fit = bz.fit(model, seed=1)
    bz.save(fit, tmp_path / "fit.nc")
    for source in fit, bz.load(tmp_path / "fit.nc"):
        with pytest.raises(bz.InputError, match="rules out some values of 'top'"):
            source.loo()
