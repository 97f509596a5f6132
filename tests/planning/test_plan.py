"""`plan`, against closed forms and against fitting its studies by hand."""

import pickle
import re
import warnings

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayeszoo as bz

ARMS = pd.DataFrame({"arm": ["a", "b"]})
DOSES = pd.DataFrame({"x": [0, 1, 2]})
TRUTH = {"Intercept": 0, "arm[T.b]": 0.5, "sigma": 1}
RARE = {"Intercept": -3, "arm[T.b]": 0.5}
BETTER = "`arm[T.b]` > 0"
LINEAR, LOGISTIC = bz.Linear("y ~ arm"), bz.Logistic("y ~ arm")


def planned(model=LINEAR, truth=TRUTH, rows=ARMS, **options):
    usual = {"success": BETTER, "repeats": 20, "simulations": 3, "seed": 1, "cores": 1}
    return bz.plan(model, rows, truth, **usual | options)


def assert_near(share, expected, count):
    assert abs(share - expected) < 3.3 * np.sqrt(expected * (1 - expected) / count)


@pytest.fixture(scope="module")
def small():
    return planned(repeats=[400, 8], simulations=8)


def test_the_table_sums_up_the_studies(small):
    assert list(small.table) == ["rows", "power", "power_se", "width", "coverage", "failed"]
    assert small.table["rows"].to_dict() == {400: 800, 8: 16}
    own = small.studies.query("scenario == 'truth' and repeats == 8")
    line = small.table.loc[8]
    assert line["power"] == (own["probability"] >= 0.975).mean()
    assert line["width"] == (own["upper"] - own["lower"]).median()
    assert line["coverage"] == own.eval("lower <= 0.5 <= upper").mean()
    assert small.studies.groupby("scenario")["truth"].unique().map(list).to_dict() == {
        "truth": [0.5],
        "arm[T.b] = 0": [0],
    }


def test_a_power_of_one_is_not_certain(small):
    assert small.table.loc[400, "power"] == 1
    assert small.table.loc[400, "power_se"] == pytest.approx(stats.beta(9, 1).std())


def test_it_shows_false_success_and_what_no_effect_was(small):
    for shown in (repr(small), small._repr_html_(), repr(pickle.loads(pickle.dumps(small)))):
        assert "false_success_se" in shown
        assert "null hypothesis: arm[T.b] = 0." in shown
    assert "`arm[T.b]` &gt; 0" in small._repr_html_()


def test_a_study_depends_on_no_other(small):
    alone = planned(repeats=8, null=False)
    assert alone.false_success is None
    same = small.studies.query("scenario == 'truth' and repeats == 8 and number < 3")
    pd.testing.assert_frame_equal(alone.studies, same.reset_index(drop=True), check_exact=True)


@pytest.mark.parametrize(
    ("model", "truth"), [(LINEAR, TRUTH), (LOGISTIC, {"Intercept": 0, "arm[T.b]": 0.5})]
)
def test_a_study_is_what_fit_and_hypothesis_make_of_its_table(model, truth):
    plan = planned(model, truth, simulations=2)
    for line in plan.studies[1::2].itertuples():
        fit = bz.fit(model, plan.study(20, line.number, line.scenario), seed=line.seed)
        for name, value in bz.hypothesis(fit, BETTER).iloc[0].items():
            assert getattr(line, name) == pytest.approx(value, rel=1e-9)


def test_refused_tables_are_counted_and_warned_of_once():
    with pytest.warns(bz.VerdictWarning, match="only one class") as caught:
        plan = planned(LOGISTIC, RARE, repeats=6, simulations=8)
    assert len(caught) == 1
    classes = [plan.study(6, number)["y"].nunique() for number in range(8)]
    assert 0 < plan.table.loc[6, "failed"] == classes.count(1) < 8
    assert plan.failures.loc["refused", "studies"] == plan.studies["probability"].isna().sum()
    assert re.search("coverage would be [0-9.]+% with 12 rows", repr(plan))
    assert "false success would be" in repr(plan)


def test_draws_that_fail_their_checks_count_against_the_design_either_way():
    with pytest.warns(bz.VerdictWarning, match="low_ess"):
        plan = planned(repeats=400, draws=20, level=1e-9)
    assert plan.table.loc[400, ["power", "failed"]].tolist() == [0, 3]
    assert plan.table.loc[400, ["width", "coverage"]].isna().all()
    assert plan.false_success.loc[400, ["rate", "failed"]].tolist() == [1, 3]


def test_each_of_several_claims_must_reach_the_level():
    with pytest.warns(bz.VerdictWarning, match="claim is false under the truth"):
        plan = planned(success=[BETTER, "Intercept > 1"], repeats=400, null={"arm[T.b]": 0})
    assert plan.table.loc[400, "power"] == 0
    assert plan.table[["width", "coverage"]].isna().all(axis=None)
    assert "several quantities" in repr(plan)


def test_false_success_is_that_of_the_worst_scenario():
    with pytest.warns(bz.VerdictWarning, match="one-sided test at 0.001, use 0.999"):
        plan = planned(level=1e-3, null=[{"arm[T.b]": -9}, {"arm[T.b]": 0}])
    assert plan.false_success.loc[20, ["rate", "null"]].tolist() == [1, "arm[T.b] = 0"]


@pytest.mark.parametrize("claim", ["exp(`arm[T.b]`) > 0", "sigma > 0"])
def test_it_says_so_if_no_effect_cannot_be_derived(claim):
    plan = planned(success=claim, simulations=1)
    assert plan.false_success is None
    assert "no null could be derived" in repr(plan)


def test_it_says_how_often_the_claim_is_true():
    assert "edge of the claim" in repr(planned(truth=TRUTH | {"arm[T.b]": 0}, null=False))
    unsure = TRUTH | {"arm[T.b]": bz.Prior("Normal", mu=0, sigma=1)}
    plan = planned(truth=unsure, simulations=10, null=False)
    assert f"true in {(plan.studies['truth'] > 0).mean():.0%} of the studies" in repr(plan)


def test_a_prior_that_makes_false_success_common_is_pointed_out(small):
    hopeful = bz.Linear("y ~ arm", coefficients=bz.Prior("Normal", mu=0.5, sigma=0.01))
    assert "is 100% with 40 rows. That is above the 2.5%" in repr(planned(hopeful))
    assert "That is above" not in repr(small)


def test_rows_that_no_fit_can_use_are_pointed_out():
    plan = planned(rows=pd.DataFrame({"arm": ["a", "b", None]}), simulations=1, null=False)
    assert "Of 60 rows, 20 cannot be fitted" in repr(plan)


@pytest.mark.slow
def test_rows_that_are_simulated_more_kindly_than_real_ones_are_pointed_out():
    quick = {"simulations": 1, "null": False}
    clustered = bz.Linear("y ~ arm", clusters="site")
    plan = planned(clustered, rows=ARMS.assign(site=[1, 2]), new="site", **quick)
    assert "simulated as independent" in repr(plan)
    timed, truth = bz.Survival("y ~ arm", event="died"), {"Intercept": 0, "arm[T.b]": 1, "scale": 1}
    assert "followed to its event" in repr(planned(timed, truth, **quick))
    assert not planned(timed, truth, follow_up=2, **quick).remarks


def test_a_raw_polynomial_means_the_same_at_every_size():
    model, label = bz.Linear("y ~ poly(x, 2, raw=True)"), "poly(x, 2, raw=True)[{}]".format
    truth = {"Intercept": 0, label(0): 1, label(1): 3, "sigma": 1e-9}
    table = bz.simulate(model, DOSES, truth, repeats=2)
    assert table["y"].tolist() == pytest.approx([0, 4, 14] * 2, abs=1e-6)


def test_a_rare_study_that_cannot_be_drawn_is_counted_and_ends_no_plan():
    """A root is below zero in about a fifth of these studies."""
    with pytest.warns(bz.VerdictWarning, match="impossible_truth"):
        plan = planned(
            bz.Linear("sqrt(y) ~ arm"), TRUTH | {"Intercept": 2.4}, simulations=20, null=False
        )
    assert 0 < plan.table.loc[20, "failed"] == plan.failures.loc["impossible_truth", "studies"]


def test_each_study_is_held_to_its_own_truth():
    truth = TRUTH | dict.fromkeys(["Intercept", "arm[T.b]"], bz.Prior("Normal", mu=0, sigma=30))
    plan = planned(truth=truth, success="`arm[T.b]` - Intercept > 2", repeats=200)
    assert (abs(plan.studies["estimate"] - plan.studies["truth"]) < 1).all()
    assert plan.studies["truth"][:3].std() > 3
    assert plan.studies["truth"][3:].tolist() == pytest.approx([2] * 3)
    assert plan.truth["Intercept"].startswith("Normal")


@pytest.mark.slow
def test_a_claim_may_span_two_responses():
    model = bz.Joint(LINEAR, bz.Linear("z ~ arm"), correlate_noise=False)
    truth = {f"{label} | {name}": value for name in "yz" for label, value in TRUTH.items()}
    claim = "`arm[T.b] | y` > `arm[T.b] | z`"
    plan = planned(model, truth | {"arm[T.b] | y": 3}, success=claim, repeats=200, simulations=1)
    assert plan.null == ("arm[T.b] | y = 0.5",)
    assert plan.studies["estimate"].tolist() == pytest.approx([2.5, 0], abs=0.5)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"success": "`arm[T.c]` > 0"}, r"Did you mean 'arm\[T.b\]'"),
        ({"success": "`arm[T.b]`"}, "is a quantity"),
        ({"success": "abs(`arm[T.b]`) > 0", "null": False}, "both sides of no effect"),
        ({"success": "`arm[T.b]` > 0 or `arm[T.b]` < 0"}, "both sides of no effect"),
        ({"truth": {"arm[T.a]": 1}}, "baseline of 'arm' has no label"),
        ({"model": bz.Linear("y ~ poly(x, 2)"), "rows": DOSES}, "shrink as rows are added"),
        ({"level": 97.5}, "level must be"),
        ({"repeats": []}, "one or more sizes"),
        ({"repeats": [8, 8]}, "same size twice"),
        ({"repeats": 2.5}, "whole number"),
        ({"simulations": 0}, "whole number"),
        ({"simulations": 10**6}, "Simulations × sizes.*limit"),
        ({"repeats": 10**12}, "Rows of one study.*limit"),
        ({"repeats": 10**5, "simulations": 10**4}, "Simulations × rows.*limit"),
        ({"null": 0}, "null takes"),
        ({"null": {"sigma": bz.Prior("HalfNormal", sigma=1)}}, "must be a finite number"),
        ({"null": {"arm": 0}}, "Unknown label"),
        ({"null": {"arm[T.b]": 0.1}}, "true under null"),
        ({"model": "y ~ arm"}, "needs a model of a table"),
        ({"rows": ARMS[:0]}, "no rows"),
        ({"model": LOGISTIC, "truth": RARE, "sampler": "exact"}, "no closed-form"),
        ({"model": LOGISTIC, "truth": RARE | {"Intercept": -30}}, "None of 20.*one class"),
    ],
)
def test_bad_input_is_raised_and_not_counted(options, cause):
    with pytest.raises(bz.InputError, match=cause):
        planned(**options)


@pytest.mark.slow
def test_power_false_success_and_coverage_are_the_t_tests():
    plan = planned(repeats=64, simulations=150)
    line = plan.table.loc[64]
    assert_near(line["power"], 0.8014586, 150)  # power.t.test(64, 0.5)
    assert_near(line["coverage"], 0.95, 150)
    assert_near(plan.false_success.loc[64, "rate"], 0.025, 150)
    assert line["width"] == pytest.approx(2 * stats.t.ppf(0.975, 126) / np.sqrt(32), rel=0.03)
    assert line["failed"] == 0


@pytest.mark.slow
def test_cores_change_no_number(capsys):
    options = {"model": LOGISTIC, "truth": RARE | {"Intercept": 0}, "simulations": 4}
    with warnings.catch_warnings(action="error"):
        found = planned(**options, cores=2, progress=True)
    pd.testing.assert_frame_equal(found.studies, planned(**options).studies, check_exact=True)
    assert "Simulating" in capsys.readouterr().err


@pytest.mark.slow
def test_a_dask_cluster_gives_the_same_result():
    from distributed import Client, LocalCluster

    options = {"model": LOGISTIC, "truth": RARE | {"Intercept": 0}, "simulations": 4}
    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(n_workers=2, processes=True, **settings) as cluster,
        Client(cluster) as client,
    ):
        with joblib.parallel_config(backend="dask"):
            found = planned(**options, cores=None)
        assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
    pd.testing.assert_frame_equal(found.studies, planned(**options).studies, check_exact=True)
