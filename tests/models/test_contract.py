"""What every model must do."""

import pickle
from dataclasses import FrozenInstanceError, replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayeszoo as bz
from bayeszoo.cli import main
from bayeszoo.fitting import posterior_of
from bayeszoo.graphs.graph import Graph
from bayeszoo.models.registry import families
from tests.helpers import assert_same_posterior, exhaustive_unless, run_python
from tests.zoo import MODELS, REGRESSIONS, zoo_table

TABLE = zoo_table()
every_model = pytest.mark.parametrize("name", MODELS)
every_regression = pytest.mark.parametrize("name", REGRESSIONS)
# A fit of these takes seconds, so CI refits them only where the model matters.
COSTLY = {"gaussian-process", "smooth", "bart"}
ONE_OF_EACH_KIND = {"linear", "logistic", "ordinal", "hurdle", "weibull", "smooth"}


# Trees have no density, and k is a whole number.
OWN_SAMPLER = {"bart", "knn", "knn-classes"}
COX_MEDIANS = ".*many lie past the follow-up"
pytestmark = pytest.mark.filterwarnings(f"ignore:{COX_MEDIANS}:bayeszoo.VerdictWarning")


@cache
def fitted(name):
    return bz.fit(MODELS[name], TABLE, seed=1, cores=1)


def test_the_suite_covers_the_zoo():
    ours = {name for name, cls in families().items() if cls.__module__.startswith("bayeszoo.")}
    assert {model.family() for model in MODELS.values()} == ours


@every_model
def test_settings_are_frozen_values(name):
    model = MODELS[name]
    assert pickle.loads(pickle.dumps(model)) == model == replace(model)
    assert hash(model) == hash(replace(model))
    with pytest.raises(FrozenInstanceError):
        model.formula = "y ~ 1"


@every_regression
def test_the_graphs_density_equals_scipys(name):
    fit = fitted(name)
    posterior, graph = posterior_of(fit), fit.pymc_model
    expected = REGRESSIONS[name].log_likelihood(fit.draws().iloc[0], TABLE)
    values = [
        draw if (t := graph.rvs_to_transforms[rv]) is None else t.forward(draw, *rv.owner.inputs)
        for rv in graph.free_RVs
        for draw in [posterior.stacked[rv.name][0]]
    ]
    values = [
        v if isinstance(v, np.ndarray | float) else v.eval(mode="FAST_COMPILE") for v in values
    ]
    density = Graph.of(graph.value_vars, graph.logp(graph.observed_RVs, sum=False)).function()
    np.testing.assert_allclose(density(*map(np.asarray, values))[0], expected, rtol=1e-8)
    pointwise = posterior.predictor.log_likelihood(posterior.design.training)[0]
    np.testing.assert_allclose(pointwise, expected, rtol=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sampler", "name"),
    [
        exhaustive_unless(
            (sampler in ("importance", "mh") and name not in COSTLY)
            or (name in ONE_OF_EACH_KIND and (sampler, name) != ("nuts", "smooth")),
            sampler,
            name,
        )
        for sampler in ("mh", "importance", "hmc", "nuts")
        for name in MODELS
    ],
)
def test_every_sampler_finds_the_same_posterior(name, sampler):
    if name in OWN_SAMPLER:
        with pytest.raises(bz.InputError, match=sampler):
            bz.fit(MODELS[name], TABLE, sampler=sampler)
        return
    fit = bz.fit(MODELS[name], TABLE, sampler=sampler, seed=2)
    assert fit.verdict.ok
    # A sample that missed the far tail understates the kurtosis as well as the spread.
    kurtosis = np.maximum(fit.draws().kurt(), fitted(name).draws().kurt())
    assert_same_posterior(fit.summary(kind="eti"), fitted(name).summary(kind="eti"), kurtosis)


@pytest.mark.slow
@every_model
def test_a_seed_reproduces(name):
    again = bz.fit(MODELS[name], TABLE, seed=1, cores=2)
    pd.testing.assert_frame_equal(again.draws(), fitted(name).draws(), check_exact=True)


@every_model
def test_a_row_predicts_the_same_alone_or_in_company(name):
    together = fitted(name).predict(TABLE.head(9))
    pd.testing.assert_frame_equal(fitted(name).predict(TABLE[4:5]), together[4:5], rtol=1e-9)
    assert fitted(name).predict(TABLE[:0]).shape == (0, together.shape[1])
    if MODELS[name].formula.startswith("~"):
        with pytest.raises(bz.InputError, match="no response"):
            fitted(name).predictive_draws(TABLE.head(9))
    else:
        assert fitted(name).predictive_draws(TABLE.head(9)).shape == (4000, 9)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in MODELS if name not in {*REGRESSIONS, "bart"}])
def test_changing_units_only_rescales_predictions(name):
    table = TABLE.assign(**{k: TABLE[k] * 1e6 for k in ("x", "y", "count", "split")})
    found, expected = (
        bz.fit(MODELS[name], table, seed=2).predict(table[:9]),
        fitted(name).predict(TABLE[:9]),
    )
    found, expected = (t.select_dtypes(float).to_numpy()[:, :3] for t in (found, expected))
    factor = (
        1 if MODELS[name].classifies or name == "knn-classes" else 1e-12 if name == "kde" else 1e6
    )
    np.testing.assert_array_less(
        np.abs(found / factor - expected).max(axis=1), 0.15 * np.ptp(expected, axis=1) + 1e-9
    )


@pytest.mark.slow
@every_regression
@pytest.mark.parametrize("factor", [pytest.param(1e6, marks=pytest.mark.exhaustive), 1e-6])
@pytest.mark.parametrize("column", ["x", "y"])
def test_changing_units_only_rescales_the_answer(name, column, factor):
    expected = fitted(name).summary()
    labels = expected.index.str.replace(r" \| .*", "", regex=True)
    if column == "x":
        units = np.where(labels == "x", 1 / factor, 1)
    else:
        units = np.where(MODELS[name].formula.startswith("y ") & (labels != "nu"), factor, 1)
    fit = bz.fit(MODELS[name], TABLE.assign(**{column: TABLE[column] * factor}), seed=2)
    assert fit.verdict.ok
    assert_same_posterior(
        fit.summary().div(units, axis="index"), expected, fitted(name).draws().kurt()
    )


@pytest.mark.slow
@every_regression
@pytest.mark.parametrize("terms", ["1", "0 + g"])
def test_a_formula_may_lack_slopes_or_an_intercept(name, terms):
    model = replace(MODELS[name], formula=MODELS[name].formula.replace("x + g", terms))
    if (name in ("ridge", "lasso") and terms == "1") or (
        name.startswith(("ordinal", "cox")) and terms != "1"
    ):
        with pytest.raises(bz.InputError, match=r"no slope|cutpoints|baseline"):
            bz.fit(model, TABLE)
    else:
        fit = bz.fit(model, TABLE, seed=1)
        assert fit.verdict.ok
        unknown = ["pred_upper"] if name == "cox" else []  # which lies past the follow-up
        assert fit.predict(TABLE.head(3)).drop(columns=unknown).notna().all(axis=None)
        assert fit.predictive_draws(TABLE.head(3)).shape == (4000, 3)


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_the_command_line_gives_the_same_fit(name, tmp_path, capsys):
    model = MODELS[name]
    TABLE.to_csv(tmp_path / "table.csv", index=False)
    settings = [f"--set={key}={value!r}" for key, value in model.settings.items()]
    settings += ["--set=order=low,mid,top"] * name.startswith("ordinal")
    arguments = ["fit", str(tmp_path / "table.csv"), model.formula, "--model", model.family()]
    assert main([*arguments, *settings, "--seed=1", "--format=csv"]) == 0
    (tmp_path / "out.csv").write_text(capsys.readouterr().out)
    found, expected = pd.read_csv(tmp_path / "out.csv", index_col=0), fitted(name).summary()
    assert sorted(found.index) == sorted(expected.index)
    assert_same_posterior(found.loc[expected.index].astype(float), expected)


def results(fit, report):
    """Everything that a colleague would see, as text."""
    bz.report(fit, report)
    return fit.summary().to_csv() + fit.predict(TABLE.head(5)).to_csv() + report.read_text()


@pytest.mark.slow
@pytest.mark.parametrize("in_ci", [True, exhaustive_unless(False, False)])
def test_every_model_is_the_same_in_a_new_process(in_ci, tmp_path):
    some = ("linear", "ordinal", "zero-inflated", "cox", "smooth", "lda", "pca", "bart")
    names = [name for name in MODELS if (name in some) == in_ci]
    for name in names:
        bz.save(fitted(name), tmp_path / f"{name}.nc")
    source = """
import warnings
from pathlib import Path
import bayeszoo as bz
from tests.models.test_contract import COX_MEDIANS, results
warnings.filterwarnings("ignore", COX_MEDIANS)
for path in Path().glob("*.nc"):
    path.with_suffix(".txt").write_text(results(bz.load(path), path.with_suffix(".html")))
"""
    finished = run_python(source, tmp_path, PYTHONPATH=str(Path(__file__).parents[2]))
    assert finished.stderr == ""
    for name in names:
        same = results(fitted(name), tmp_path / "x.html") == (tmp_path / f"{name}.txt").read_text()
        assert same, name
        assert (tmp_path / "x.html").stat().st_size < 2e6


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_a_saved_fit_predicts_the_same(name, tmp_path):
    fit, loaded = fitted(name), bz.load(bz.save(fitted(name), tmp_path / "fit.nc"))
    assert (loaded.model, loaded.verdict) == (fit.model, fit.verdict)
    assert loaded.summary().equals(fit.summary())
    assert loaded.predict(TABLE.head(5)).equals(fit.predict(TABLE.head(5)))


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        name
        for name, model in MODELS.items()
        if name not in ("pca", "correlation", "kde") and not isinstance(model, bz.Survival)
    ],
)
def test_a_contrast_is_the_difference_between_average_predictions(name):
    """Survival's are of the averaged curve, and have tests of their own."""
    fit, rows = fitted(name), [TABLE.assign(x=x) for x in (1.5, 2.5)]
    before, after = (fit.predict(table).filter(regex="^(estimate|p_[a-zA-Z]+)$") for table in rows)
    draws = bz.contrasts(fit, "x", values=(1.5, 2.5), draws=True)
    expected = (after - before).mean().to_numpy()[-draws.shape[1] :]
    assert (abs(draws.mean() - expected) < 4 * draws.std() / np.sqrt(1000)).all()


@pytest.mark.parametrize("name", [name for name in REGRESSIONS if MODELS[name].classifies])
def test_simulated_classes_have_the_predicted_chances(name):
    rows = TABLE[:3]
    drawn, chances = fitted(name).predictive_draws(rows), fitted(name).predict(rows)
    for level in pd.unique(drawn.to_numpy().ravel()):
        shares = (drawn == level).mean()
        np.testing.assert_allclose(shares, chances[f"p_{level}"], atol=4 * 0.5 / np.sqrt(4000))
