"""A pilot's fit as the truth."""

import numpy as np
import pandas as pd
import pytest

import bayeszoo as bz
from bayeszoo.planning.simulation.simulator import Simulator
from tests.planning.simulation.test_distributions import assert_mean, replicated
from tests.zoo import zoo_table

pytestmark = pytest.mark.filterwarnings("ignore::bayeszoo.VerdictWarning")

TABLE = zoo_table(60)
SIZES = {"draws": 250, "chains": 2, "seed": 1, "cores": 1}
# Far narrower than the pilot's, and with only some of its levels.
ROWS = pd.DataFrame({"x": [2.8, 3.0], "g": ["b", "c"], "site": ["s1", "s1"]})


@pytest.fixture(scope="module")
def pilot():
    return bz.fit(bz.Linear("y ~ scale(x) + g", sigma=1e-6), TABLE, **SIZES)


def assert_each_is_a_draw(tables, fit, rows):
    draws = np.asarray(fit.estimate_draws(rows))
    assert abs(tables[:, None] - draws).max(axis=2).min(axis=1).max() < 1e-4


def test_transforms_and_levels_keep_the_pilots_meaning(pilot):
    assert_each_is_a_draw(replicated(pilot.model, ROWS, pilot, 5), pilot, ROWS)


def test_a_study_is_fitted_in_the_pilots_units(pilot):
    rows = TABLE[["x", "g"]].assign(x=TABLE["x"] / 5)
    simulator = Simulator(pilot.model, rows, pilot)
    study = simulator.study(np.random.default_rng(1))
    columns = pilot.model.design(study.table, simulator.learnt).training.predictors
    found = np.linalg.lstsq(np.c_[np.ones(len(rows)), columns], study.table["y"])[0]
    np.testing.assert_allclose(found, [*study.truth.values()], atol=1e-4)


def test_a_label_whose_baseline_the_rows_lack_has_no_true_value(pilot):
    truth = Simulator(pilot.model, ROWS, pilot).truth(np.random.default_rng(1))
    assert [label for label, value in truth.items() if not np.isnan(value)] == ["scale(x)"]


def test_a_fit_of_the_table_has_the_pilots_baseline_whatever_the_rows_order(pilot):
    rows = TABLE[["x"]].assign(g=pd.Categorical(TABLE["g"], ["c", "b", "a"]))
    table = bz.simulate(pilot.model, rows, pilot, seed=1)
    assert pilot.model.design(table).labels == pilot.model.design(TABLE).labels


def test_a_claim_on_a_level_that_the_rows_lack_is_refused(pilot):
    rows = TABLE.loc[TABLE["g"] != "c", ["x", "g"]]
    with pytest.raises(bz.InputError, match=r"None of 20.*has a fit with 'g\[T.c\]'"):
        bz.plan(pilot.model, rows, pilot, success="`g[T.c]` > 0", **SIZES)


def test_a_claim_from_another_baseline_is_pointed_out(pilot):
    plan = bz.plan(
        pilot.model, ROWS, pilot, success="`g[T.c]` > 0", repeats=9, simulations=1, **SIZES
    )
    assert "otherwise than the pilot" in plan.remarks[0]


@pytest.mark.slow
def test_group_slopes_from_a_baseline_that_the_rows_lack_have_no_true_spread():
    fit = bz.fit(bz.Linear("y ~ x + (1 + g | site)"), TABLE, **SIZES)
    assert not Simulator(fit.model, TABLE, fit).moved
    simulator = Simulator(fit.model, ROWS, fit)
    assert set(simulator.labels) - simulator.moved == {"Intercept", "x", "sigma"}


def test_priors_limits_and_the_order_of_terms_may_differ(pilot):
    model = bz.Ridge("y ~ g + scale(x)", sigma=1e-6, censor_above="top")
    table = bz.simulate(model, ROWS.assign(top=[0, np.nan]), pilot, seed=1)
    assert table["y"].tolist() == [0, pytest.approx(pilot.predict(ROWS)["estimate"][1])]


@pytest.mark.parametrize(
    ("model", "aspect"),
    [
        (bz.Linear("y ~ scale(x)", sigma=1e-6), "formula"),
        (bz.Linear("log(y) ~ scale(x) + g", sigma=1e-6), "formula"),
        (bz.LogNormal("y ~ scale(x) + g", sigma=1e-6), "family"),
        (bz.Linear("y ~ scale(x) + g"), "sigma"),
        (bz.Linear("y ~ scale(x) + g", sigma=1e-6, baseline={"g": "b"}), "baseline"),
    ],
)
def test_a_pilot_that_means_something_else_is_refused(pilot, model, aspect):
    with pytest.raises(bz.InputError, match=f"differs from this model in its {aspect}"):
        bz.simulate(model, ROWS, pilot)


@pytest.mark.slow
def test_a_saved_pilot_keeps_its_curve_and_draws_its_groups_anew(tmp_path):
    table = TABLE.assign(y=np.sin(2 * TABLE["x"]) + TABLE["y"] / 5 + (TABLE["site"] == "s1"))
    fit = bz.fit(bz.Linear("y ~ s(x) + (1 | site)"), table, **SIZES)
    y = replicated(fit.model, ROWS, bz.load(bz.save(fit, tmp_path / "pilot.nc")), 500)
    new = np.asarray(fit.predictive_draws(ROWS.assign(site="new")))
    # These are as many, and have errors of their own.
    assert_mean(y - new, 0)
    assert_mean(np.c_[y**2, y.prod(axis=1)] - np.c_[new**2, new.prod(axis=1)], 0)


@pytest.mark.slow
def test_a_walk_goes_its_own_way_in_each_study_beyond_the_pilot():
    table = pd.DataFrame({"t": range(30), "y": np.random.default_rng(0).normal(size=30).cumsum()})
    fit = bz.fit(bz.Linear("y ~ rw(t)", sigma=0.01), table, **SIZES)
    y = replicated(fit.model, pd.DataFrame({"t": [30, 39]}), fit, 300)
    assert_mean(np.diff(y), 0)
    assert_mean(np.diff(y) ** 2, 9 * (fit.draws()["sd(rw(t))"] ** 2).mean())


@pytest.mark.slow
def test_a_cox_pilot_gives_its_own_survival_curve():
    fit = bz.fit(bz.Survival("time ~ x", event="died", distribution="cox"), TABLE, **SIZES)
    simulator, rng = Simulator(fit.model, TABLE[["x"]], fit, 6), np.random.default_rng(1)
    studies = [simulator.study(rng) for _ in range(300)]
    lasted = [1 - study.table["died"].mean() for study in studies]
    assert_mean(lasted, bz.survival_curves(fit, times=6)["estimate"].item())
    assert [label for label, value in studies[0].truth.items() if not np.isnan(value)] == ["x"]


@pytest.mark.slow
def test_a_smooth_beyond_the_pilot_is_doubted_and_a_series_keeps_its_step():
    table = TABLE.assign(t=range(len(TABLE)))
    fit = bz.fit(bz.Linear("y ~ s(x) + ar(t)"), table, **SIZES)
    with pytest.warns(bz.VerdictWarning, match="'x' goes beyond its training range"):
        simulator = Simulator(fit.model, table.assign(x=table["x"] + 9, t=table["t"] * 2), fit)
    study = simulator.study(np.random.default_rng(1))
    assert fit.model.design(study.table, simulator.learnt).transforms["ar(t)"]["step"] == 1
