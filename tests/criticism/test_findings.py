import re
from functools import partial

import numpy as np
import pandas as pd
import pytest

import bayeszoo as bz
from tests.helpers import codes, message


@pytest.mark.slow
def test_bikeshare_is_overdispersed():
    fit = bz.fit(bz.Poisson("bikers ~ C(hr) + temp"), bz.dataset("bikeshare"), seed=1)
    assert fit.verdict.ok
    assert "NegativeBinomial" in message(fit, "overdispersion")


def test_a_planted_outlier_is_named(table):
    table.loc[17, "y"] += 4
    fit = bz.fit(bz.Linear("y ~ x + g"), table, seed=1)
    assert fit.verdict.ok
    assert "index '17'" in message(fit, "outliers")
    assert "Robust" in message(fit, "outliers")


def test_stacklosss_last_row_is_influential():
    fit = bz.fit(bz.Linear("STACKLOSS ~ ."), bz.dataset("stackloss"), seed=1)
    assert "index '20'" in message(fit, "influential_rows")


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(5))
def test_well_specified_simulations_raise_nothing(seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=300), "g": rng.choice(list("abc"), 300)})
    eta = 0.6 * data["x"] + 0.4 * (data["g"] == "b")
    for family, y in (
        (bz.Linear, rng.normal(eta)),
        (bz.Poisson, rng.poisson(np.exp(1 + eta))),
        (bz.Logistic, rng.logistic(eta) > 0),
    ):
        assert not bz.fit(family("y ~ x * g"), data.assign(y=y), seed=seed).verdict.concerns


def test_collinear_columns_are_named_but_not_a_square(table, rng):
    table = table.assign(twin=table["x"] + rng.normal(0, 0.01, 80), year=2000 + table["t"])
    fit = bz.fit(bz.Linear("y ~ x + twin + year + I(year**2)"), table, seed=1)
    assert "Collinearity: 'x', 'twin' move" in message(fit, "collinearity")


@pytest.mark.parametrize("origin", [0, 10, 2000])
def test_collinearity_among_products_does_not_depend_on_where_zero_is(origin, rng):
    data = pd.DataFrame(origin + rng.normal(size=(200, 4)), columns=[*"yabc"])
    model = bz.Linear("y ~ .^2")
    assert "collinearity" not in codes(bz.fit(model, data, seed=1))
    data["b"] = data["a"] + rng.normal(0, 0.02, 200)
    assert "Collinearity: 'a', 'b'" in message(bz.fit(model, data, seed=1), "collinearity")


def test_a_prior_in_conflict_is_named(table):
    model = bz.Linear("y ~ x + g", coefficients={"x": bz.Prior("Normal", mu=-1, sigma=0.2)})
    assert "prior on 'x' conflicts" in message(bz.fit(model, table, seed=1), "prior_conflict")


@pytest.fixture
def line(rng):
    x, group = rng.normal(size=200), np.arange(200) % 20
    y = 2 * x + rng.normal(size=200)
    grouped = y + rng.normal(0, 3, 20)[group] * (1 + x)
    return pd.DataFrame({"x": x, "y": y, "event": y > 0, "group": group, "grouped": grouped})


def tight(value):
    return bz.Prior("LogNormal", mu=np.log(value), sigma=0.01)


@pytest.mark.filterwarnings("ignore::bayeszoo.VerdictWarning")
@pytest.mark.parametrize(
    ("model", "label"),
    [
        (bz.Linear("y ~ x", coefficients=bz.Prior("Normal", mu=-50, sigma=0.1)), "x"),
        (bz.Linear("y ~ x", coefficients=bz.Prior("Normal", mu=-50, sigma=1e-5)), "x"),
        (bz.Linear("y ~ x", coefficients=bz.Prior("Uniform", lower=-1, upper=0)), "x"),
        (bz.Linear("I(-y) ~ x", coefficients=bz.Prior("HalfFlat")), "x"),
        (bz.Linear("y ~ x", intercept=bz.Prior("Normal", mu=100, sigma=0.01)), "Intercept"),
        (bz.Linear("y ~ x", sigma=tight(30)), "sigma"),
        (bz.Ridge("y ~ x", tau=0.001), "x"),
        (bz.Logistic("event ~ x", coefficients=bz.Prior("Laplace", mu=0, b=0.001)), "x"),
        (bz.Linear("grouped ~ x + (1 | group)", sd=tight(50)), "sd(Intercept | group)"),
        (
            bz.Linear("grouped ~ x + (x | group)", cor=bz.Prior("LKJ", eta=500)),
            "cor(Intercept, x | group)",
        ),
        pytest.param(
            bz.GaussianProcess("y ~ x", kernel=bz.kernels.Gaussian(tight(1e3), 1), sigma=1),
            "amplitude",
            marks=pytest.mark.slow,
        ),
    ],
    ids=str,
)
def test_any_chosen_prior_in_conflict_is_named(model, label, line):
    fit = bz.fit(model, line, seed=1)
    assert f"prior on {label!r} conflicts" in message(fit, "prior_conflict")


@pytest.mark.parametrize(
    "model",
    [
        bz.Linear("y ~ x", coefficients=bz.Prior("Normal", mu=2, sigma=0.001), sigma=tight(1)),
        bz.Linear("y ~ x", coefficients=bz.Prior("Flat"), sigma=bz.Prior("HalfNormal", sigma=1e5)),
        bz.Linear("y ~ x + (1 | group)", sd=bz.Prior("HalfNormal", sigma=0.01)),
        bz.Logistic("event ~ x", coefficients=bz.Prior("Normal", mu=3, sigma=0.5)),
        bz.Lasso("y ~ x + C(group)"),
    ],
    ids=str,
)
def test_a_prior_that_the_data_allow_is_no_conflict_however_strong(model, line):
    assert "prior_conflict" not in codes(bz.fit(model, line, seed=1))


RING = pd.DataFrame({"area": range(20), "neighbour": [*range(1, 20), 0]})


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        partial(bz.Linear, "y ~ x + car(group)", neighbours={"group": RING}),
        partial(bz.Linear, "y ~ x + gp(group, k=6)"),
        partial(bz.Poisson, "count ~ x + ar(step)"),
    ],
    ids=["car", "gp", "ar"],
)
def test_beside_a_field_a_prior_is_judged_against_what_the_data_say(model, line, rng):
    rows = line.assign(step=line.index // 4, count=rng.poisson(np.exp(2 * line.x)))

    def fit_given(slope):
        prior = bz.Prior("Normal", mu=slope, sigma=0.05)
        return bz.fit(model(coefficients={"x": prior}), rows, seed=1)

    assert not any("prior on 'x'" in finding.message for finding in fit_given(2).verdict.findings)
    (said,) = (f.message for f in fit_given(1).verdict.findings if "prior on 'x'" in f.message)
    usual = bz.fit(model(), rows, seed=1).summary().loc["x"]
    quoted = float(re.search(r"is about (\d+(\.\d+)?)", said)[1])
    assert quoted == pytest.approx(usual["mean"], abs=usual["sd"] / 2)


def test_a_default_prior_that_holds_back_a_steep_slope_is_named(rng):
    x = rng.normal(size=400)
    table = pd.DataFrame({"x": x, "y": rng.logistic(15 * x) > 0})
    fit, likeliest = (
        bz.fit(bz.Logistic("y ~ x"), table, seed=1),
        bz.mle(bz.Logistic("y ~ x"), table),
    )
    assert likeliest.params["x"] - fit.summary().loc["x", "mean"] > likeliest.std_errors["x"]
    assert "default prior pulls 'x'" in message(fit, "prior_conflict")


@pytest.mark.parametrize(
    "model",
    [
        bz.Linear("y ~ x"),
        bz.Robust("y ~ x"),
        bz.Quantile("y ~ x"),
        bz.Linear("y ~ x + (1 | group)"),
        bz.Poisson("count ~ x"),
    ],
    ids=str,
)
def test_a_row_that_decides_the_fit_alone_is_named_though_it_fits_well(model, line, rng):
    line["count"] = rng.poisson(5, 200)
    line.loc[77, ["x", "y", "count"]] = 3000, 100, 9
    fit = bz.fit(model, line, seed=1)
    assert "rests on row '77' alone" in message(fit, "influential_rows")


@pytest.mark.slow
def test_a_slope_bounded_on_one_side_by_a_few_extreme_rows_is_named(rng):
    table = pd.DataFrame({"x": rng.normal(size=500), "y": rng.random(500) < 0.3})
    table.loc[:1] = 1e3, False
    fit, likeliest = (
        bz.fit(bz.Logistic("y ~ x"), table, seed=1),
        bz.mle(bz.Logistic("y ~ x"), table),
    )
    assert likeliest.params["x"] - fit.summary().loc["x", "mean"] > likeliest.std_errors["x"]
    assert "Near separation: the data bound 'x'" in message(fit, "separation")
