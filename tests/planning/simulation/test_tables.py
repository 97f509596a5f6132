"""The form of a simulated table, and the truths that are refused."""

import pickle

import numpy as np
import pandas as pd
import pytest

import bayeszoo as bz
from bayeszoo.models.unobserved import Unobserved
from bayeszoo.planning.simulation.simulator import Simulator

ROWS = pd.DataFrame(
    {"x": [0.0, 1, 2, 3], "g": [*"ppqq"], "k": [2, 0, 1, 3], "note": [*"abcd"]}, [9, 3, 3, 5]
)
LINEAR, LINE = bz.Linear("y ~ x"), {"Intercept": 1, "x": 0.5}
NOISY, EXACT, LIFE = LINE | {"sigma": 1}, LINE | {"sigma": 1e-9}, LINE | {"scale": 1}
ETA = 1 + ROWS["x"].to_numpy() / 2
SURVIVAL = bz.Survival("y ~ x", event="died")


def simulate(model=LINEAR, truth=NOISY, rows=ROWS, **options):
    return bz.simulate(model, rows, truth, seed=1, **options)


def test_the_rows_come_back_whole_and_an_old_response_changes_nothing():
    table = simulate()
    pd.testing.assert_frame_equal(table.drop(columns="y"), ROWS)
    for old in (np.nan, "text", 1e9):
        rows = ROWS.assign(y=old)
        pd.testing.assert_frame_equal(simulate(rows=rows, truth=pd.Series(NOISY)[::-1]), table)
        assert rows.equals(ROWS.assign(y=old))


def test_a_design_with_no_response_learns_nothing_from_one():
    design = bz.Linear("y ~ .").design(Unobserved(ROWS[["x"]].assign(y=[1, np.nan, 3, 4])))
    assert design.labels == ("x",)
    assert len(design.training) == 4
    assert np.isnan([*design.training.response, design.state.spread]).all()


@pytest.mark.parametrize(
    ("left", "expected"),
    [
        ("log(y + 1)", np.exp(ETA) - 1),
        ("sqrt(y)", ETA**2),
        ("I(2 - y / 100)", 100 * (2 - ETA)),
        ("I(y - x)", ETA + ROWS["x"]),
        ("log10(y / (k + 1))", 10**ETA * (ROWS["k"] + 1)),
    ],
)
def test_a_transformed_response_is_undone(left, expected):
    np.testing.assert_allclose(simulate(bz.Linear(f"{left} ~ x"), EXACT)["y"], expected, 0, 1e-4)


def test_a_row_with_a_gap_has_no_response():
    table = simulate(truth=EXACT, rows=ROWS.assign(x=[0, np.nan, 2, 3]))
    np.testing.assert_allclose(table["y"], [1, np.nan, 2, 2.5])


def test_each_counted_row_has_a_response_of_its_own():
    table = simulate(bz.Linear("y ~ x", counts="k"))
    assert "".join(table["note"]) == "aacddd"
    assert (table["k"] == 1).all()
    assert table["y"].is_unique


def test_copies_have_groups_of_their_own():
    truth = {"Intercept": 0, "sigma": 1e-9, "sd(Intercept | g)": 1}
    for new, groups in ((None, 2), ("g", 6)):
        table = simulate(bz.Linear("y ~ (1 | g)"), truth, repeats=3, new=new)
        assert (len(table), table["y"].round(6).nunique()) == (12, groups)


SURE = {"Intercept": -30, "x": 20}
BY_CLASS = {"Intercept | b": -30, "x | b": 20, "Intercept | a": -130, "x | a": 60}


@pytest.mark.parametrize(
    ("model", "truth", "declared", "expected"),
    [
        (bz.Logistic("y ~ x"), SURE, None, [0, 0, 1, 1]),
        (bz.Logistic("y ~ x", event=0), SURE, None, [1, 1, 0, 0]),
        (bz.Logistic("y ~ x"), SURE, ["yes", "no"], ["no", "no", "yes", "yes"]),
        (bz.Logistic("I(y == 'ill') ~ x"), SURE, None, ["not ill", "not ill", "ill", "ill"]),
        (bz.Ordinal("y ~ x"), {"x": 20, "cut[2|10]": 50, "cut[3|2]": 10}, None, [3, 2, 2, 10]),
        (bz.Softmax("y ~ x", baseline={"y": "z"}), BY_CLASS, None, [*"zzba"]),
        (bz.Softmax("y ~ x"), BY_CLASS, [*"cab"], [*"ccba"]),
    ],
)
def test_classes_come_from_the_labels_or_a_categorical(model, truth, declared, expected):
    rows = ROWS.assign(y=pd.Categorical([None] * 4, declared)) if declared else ROWS
    table = simulate(model, truth, rows)
    assert table["y"].tolist() == expected
    labels = model.labels(model.design(table))
    assert {label for own in labels.values() for label in own} == truth.keys()


def test_held_labels_leave_the_others_as_they_were_even_in_another_process():
    wide = bz.Prior("Normal", mu=0, sigma=1)
    simulator = Simulator(LINEAR, ROWS, EXACT | {"Intercept": wide, "x": wide})
    held = pickle.loads(pickle.dumps(simulator.having({"Intercept": 7})))
    truth, study = simulator.truth(np.random.default_rng(1)), held.study(np.random.default_rng(1))
    assert study.truth == truth | {"Intercept": 7}
    np.testing.assert_allclose(study.table["y"], 7 + truth["x"] * ROWS["x"])
    assert held.described["x"] == "Normal(mu=0, sigma=1)"


SLOPES = {f"sd({x} | g)": 1 for x in ("Intercept", "x", "k")}
SLOPES |= {"cor(Intercept, x | g)": 0.9, "cor(Intercept, k | g)": 0.9, "cor(x, k | g)": -0.9}
MIXTURE, TWO = bz.Mixture(bz.Poisson("y ~ 1")), {"Intercept | 1": 0, "Intercept | 2": 1}
STEPS = {"Intercept": 0, "sigma": 1, "mo(k)[T.1]": 1, "mo(k)[T.2]": 0.5, "mo(k)[T.3]": 2}
BOTH = bz.Joint(bz.Linear("u ~ 1", sigma=1), bz.Linear("v ~ 1", sigma=1))
LEVELS = {"Intercept | u": 0, "Intercept | v": 0}


@pytest.mark.parametrize(
    ("model", "truth", "cause"),
    [
        (LINEAR, LINE | {"sigmaa": 1}, "Unknown label in truth: 'sigmaa'. Did you mean 'sigma'"),
        (LINEAR, {"x": 1}, "no value for 'Intercept', 'sigma'"),
        (LINEAR, LINE | {"sigma": 0}, "'sigma' must be above 0, but its truth is 0"),
        (LINEAR, NOISY | {"x": np.nan}, "'x' must be a finite number"),
        (LINEAR, NOISY | {"x": "0.5"}, "'x' must be a finite number"),
        (LINEAR, LINE | {"sigma": bz.Prior("Normal", mu=5)}, "its prior in truth runs from -inf"),
        (LINEAR, NOISY | {"x": bz.Prior("Flat")}, "proper distribution of one number"),
        (LINEAR, pd.DataFrame({"mean": NOISY}), "give one column"),
        (LINEAR, pd.Series([1, 2], ["x", "x"]), "more than one value for 'x'"),
        (bz.Ordinal("y ~ 1"), {"cut[a|b]": 1, "cut[b|c]": 0}, "above the one before"),
        (bz.Ordinal("y ~ 1"), {"cut[a|b]": 0, "cut[c|d]": 1}, "from the lowest class to"),
        (
            bz.Ordinal("y ~ x", unequal="~ x"),
            {"cut[a|b]": 0, "cut[b|c]": 1, "x | a|b": 0, "x | b|c": 0.5},
            "on some rows the cutpoints are out of order",
        ),
        (bz.Softmax("y ~ x"), LINE, "its labels name the classes"),
        (bz.Linear("y ~ mo(k)"), STEPS, "all rise or all fall"),
        (bz.Linear("y ~ x + (x + k | g)"), NOISY | SLOPES, "all these correlations at once"),
        (bz.Linear("y ~ x + ar(x)"), NOISY | {"rho": 1}, "'rho' must be above -1 and below 1"),
        (MIXTURE, TWO | {"share | 1": 0.3, "share | 2": 0.3}, r"make 'share \| 2' 0.7, and not"),
        (MIXTURE, TWO | {"share | 1": 0.3, "Intercept | 1": 2}, "numbered by their mean"),
        (bz.Linear("scale(y) ~ x"), NOISY, "does not say what 'y' is"),
        (bz.Linear("I(y - z) ~ x"), NOISY, "all but one of 'y', 'z'"),
        (bz.Linear("sqrt(y) ~ x"), NOISY | {"Intercept": -9}, "which no finite 'y' has"),
        (bz.Survival("y ~ x", event=1, distribution="cox"), LINE, "by 'baseline_median'"),
        (SURVIVAL, LIFE | {"Intercept": -900}, "rounds to its row's start"),
        (bz.Survival("y ~ x", event=1, entry=-1), LIFE, "negative entry"),
        (bz.Poisson("y ~ x", censor_above=2.5), LINE, "limit on counts must be a count"),
        (bz.Survival("y ~ x", until="by"), LIFE, "between two visits"),
        (BOTH, {"Intercept | u": 0}, r"no value for 'Intercept \| v'"),
        (BOTH, LEVELS, r"no value for 'cor\(u, v\)'"),
        (BOTH, LEVELS | {"cor(u, v)": 2}, "at least -1 and at most 1"),
        (bz.Quantile("y ~ x"), LIFE, "rules out Quantile"),
        (bz.KNN("y ~ x"), {}, "rules out KNN"),
        (bz.BART("y ~ x"), {"sigma": 1}, "must be a pilot's fit"),
        (bz.Linear("~ x"), NOISY, "needs a response"),
        ("y ~ x", NOISY, "Expected a model"),
    ],
)
def test_an_impossible_truth_is_refused_with_its_cause(model, truth, cause):
    with pytest.raises(bz.InputError, match=cause):
        simulate(model, truth)


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        (LINEAR, {"follow_up": 5}, "Linear has none"),
        (SURVIVAL, {"follow_up": -1}, "follow_up must be a number above 0"),
        (SURVIVAL, {"follow_up": "k"}, "ends at 0 in row 3, which is not after its start"),
        (SURVIVAL, {"follow_up": "y"}, "'y' is simulated"),
        (SURVIVAL, {"follow_up": [1, 2]}, "Only a model with until"),
        (bz.Survival("y ~ x", event=1), {"follow_up": 5}, "event must name a column"),
        (bz.Survival("y ~ x", event="e", causes=[1, 2]), {"follow_up": 5}, "censored=0"),
        (bz.Linear("y ~ x", impute=True), {"rows": ROWS.replace(1, np.nan)}, "row '3' has a gap"),
        (LINEAR, {"rows": ROWS.set_axis([*"xyyz"], axis=1)}, "several columns named 'y'"),
        (LINEAR, {"rows": ROWS[:0]}, "no rows"),
        (LINEAR, {"repeats": 10**9}, "above the limit"),
        (LINEAR, {"repeats": [2, 3]}, "repeats must be a whole number"),
    ],
)
def test_a_study_that_cannot_be_is_refused_with_its_cause(model, options, cause):
    with pytest.raises(bz.InputError, match=cause):
        simulate(model, LIFE if isinstance(model, bz.Survival) else NOISY, **options)
