"""A formula means what it would in R, or is refused with our spelling, or raises a finding."""

import re

import numpy as np
import pandas as pd
import pytest

import bayeszoo as bz
from tests.helpers import assert_same_posterior, codes, message


@pytest.fixture
def rows(rng):
    size = 96
    numbers = {name: rng.normal(size=size) for name in ("y", "x", "z")}
    levels = {name: rng.choice([f"{name}{i}" for i in range(3)], size) for name in ("g", "h")}
    month = np.resize(np.arange(1, 13), size)
    return pd.DataFrame(numbers | levels).assign(flag=rng.random(size) < 0.5, month=month)


def design_of(formula, rows):
    return bz.Linear(formula).design(rows)


@pytest.mark.parametrize(
    ("typed", "ours"),
    [
        ("y ~ -1 + x", "y ~ x - 1"),
        ("y~-1+g", "y ~ 0 + g"),
        ("y ~ +x", "y ~ x"),
        ("y ~ +(1 | g) + x", "y ~ x + (1 | g)"),
        ("y ~ -1 + x + (-1 + x | g)", "y ~ 0 + x + (0 + x | g)"),
        ("y ~ I(x^2)", "y ~ I(x**2)"),
        ("y ~ I(-x^2 + 2 * z^3)", "y ~ I(-x**2 + 2 * z**3)"),
        ("y ~ poly(x, 2, raw=TRUE)", "y ~ poly(x, 2, raw=True)"),
        ("y ~ g %in% h", "y ~ h:g"),
        ("y ~ h + x %in% h", "y ~ h / x"),
        ("y ~ x %in% (g + h)", "y ~ g:h:x"),
    ],
)
def test_two_spellings_give_one_design(typed, ours, rows):
    one, two = design_of(typed, rows), design_of(ours, rows)
    assert (one.labels, one.formula.intercept) == (two.labels, two.formula.intercept)
    assert one.formula.groupings == two.formula.groupings
    np.testing.assert_array_equal(one.training.predictors, two.training.predictors)


@pytest.mark.parametrize(
    ("typed", "meaning"),
    [
        ("x > 0.5 & flag", lambda t: (t.x > 0.5) & t.flag),
        ("flag | z > 0.5", lambda t: t.flag | (t.z > 0.5)),
        ("x > 0 && z < 0 || flag", lambda t: ((t.x > 0) & (t.z < 0)) | t.flag),
        ("flag | x > 0 & z < 0", lambda t: t.flag | ((t.x > 0) & (t.z < 0))),
        ("!x > 1 & g != 'g0'", lambda t: ~(t.x > 1) & (t.g != "g0")),
        ("~flag & (x > 0)", lambda t: ~t.flag & (t.x > 0)),
        ("g == 'a&b^!' | flag", lambda t: t.flag),
    ],
)
def test_logic_binds_as_in_r_and_its_label_means_the_same(typed, meaning, rows):
    design = design_of(f"y ~ I({typed})", rows)
    for found in (design, design_of(f"y ~ {design.labels[0]}", rows)):
        np.testing.assert_array_equal(found.training.predictors[:, 0], meaning(rows))


@pytest.mark.parametrize(
    ("terms", "offered"),
    [
        ("x + x^2", "I(x**2)"),
        ("x + x**2", "I(x**2)"),
        ("x + x:x", "I(x**2)"),
        ("x * z * x", "I(x**2)"),
        ("z + log(month)^3", "I(log(month)**3)"),
    ],
)
def test_a_power_that_is_no_power_is_pointed_out(terms, offered, rows):
    assert offered in message(bz.fit(bz.Linear(f"y ~ {terms}"), rows, seed=1), "power_ignored")


@pytest.mark.parametrize("terms", ["(x + z)^2", "g^2", "x + x:z", "x + I(x^2)", "x + (x | g)"])
def test_ordinary_crossing_raises_nothing(terms, rows):
    assert design_of(f"y ~ {terms}", rows).findings == []


@pytest.mark.parametrize(
    ("terms", "advice"),
    [
        ("(1 | g:h) + (1 | h:g)", "the same groups"),
        ("(1 | g/h) + (x | h:g)", "the same groups"),
        ("x - offset(z)", "offset(-(z))"),
        ("factor(month)", "write C(month)"),
        ("as.factor(`a b`)", "write C(`a b`)"),
        ("log(month, 10)", "log10(month)"),
        ("log(month, base=3)", "I(log(month) / log(3))"),
        ("max(x, 0)", "maximum(x, 0)"),
        ("I(2 * pmin(x, z))", "minimum(x, z)"),
        ("ns(x, 3)", "cr(x, df=4)"),
        ("(1 | gr(g, cov=A))", "covariance={'g': matrix}"),
        ("f(g, model='bym2', graph=W)", "car(g) with neighbours={'g': pairs} for bym2"),
        ("car(W, gr=g, type='bym2')", "neighbours={'area': pairs}"),
        ("ar(time=month, gr=g, p=2)", "write ar(month, by=g, p=2)"),
        ("unstr(month, gr=g)", "write unstr(month, by=g)"),
        ("ar1(month + 0 | g)", "write ar(time, by=g)"),
        ("rw2(month)", "write rw(month, order=2)"),
        ("sqrt(x, 2)", "the form is sqrt(x)"),
        ("bs(x, dof=4)", "the form is bs(x, df, knots"),
        ("log(Sepal.Length)", "backticks"),
    ],
)
def test_what_we_spell_otherwise_is_refused_with_our_spelling(terms, advice, rows):
    with pytest.raises(bz.InputError, match=re.escape(advice)):
        design_of(f"y ~ {terms}", rows)


@pytest.mark.parametrize("left", ["y | trials(n)", "cbind(y, failures)"])
def test_successes_out_of_trials_are_led_to_binomial(left):
    with pytest.raises(bz.InputError, match=r"bz.Binomial\(.*trials='n'"):
        bz.Logistic(f"{left} ~ x")


@pytest.mark.slow
def test_two_bars_give_uncorrelated_effects(rows):
    rows["y"] += rows["month"] * (0.2 + 0.1 * rows["x"])
    bars, apart = (
        bz.fit(bz.Linear(f"y ~ x + {terms}"), rows, seed=1).summary()
        for terms in ("(x || month)", "(1 | month) + (0 + x | month)")
    )
    assert list(bars.index) == list(apart.index)
    assert_same_posterior(bars, apart)


@pytest.mark.slow
def test_two_bars_leave_even_a_factors_levels_uncorrelated(rows):
    fit = bz.fit(bz.Linear("y ~ g + (g || month)"), rows, seed=1)
    assert [label[:2] for label in fit.summary().index if "|" in label] == ["sd"] * 3


def test_a_cyclic_spline_says_what_period_it_assumed(rows):
    fit = bz.fit(bz.Linear("y ~ cc(month, df=6)"), rows, seed=1)
    assert "period of 11, so that 12 is the same as 1" in message(fit, "period_assumed")
    bounded = bz.Linear("y ~ cc(month, df=6, lower_bound=0.5, upper_bound=12.5)")
    assert codes(bz.fit(bounded, rows, seed=1)) == set()


def test_a_natural_spline_is_collinear_only_with_a_real_twin(rows):
    assert "collinearity" not in codes(bz.fit(bz.Linear("y ~ cr(x, df=4) * flag"), rows, seed=1))
    assert "collinearity" in codes(bz.fit(bz.Linear("y ~ cr(x, df=4) + x"), rows, seed=1))


@pytest.mark.parametrize(
    ("formula", "advice"),
    [
        ("t ~ x + strata(cell, sex)", "write strata(g), with g one column that combines these"),
        ("t ~ x + cluster(id)", "the setting clusters='id',"),
        ("t ~ x + frailty(id)", "(1 | id)"),
        ("cbind(written, course) ~ x", "If they are two responses, fit each"),
        ("mvbind(a, b) ~ x", "formula, fit each response on its own"),
        ("cbind(y, size - y) ~ x", "bz.Binomial('y ~ …', trials='size')."),
        ("p(y, size) ~ x", "bz.Binomial('y ~ …', trials='size')."),
        ("y | trials(10) ~ x", "trials=10)"),
        ("weighted(y, n) ~ x", "counts='n' if each row stands for so many"),
        ("y | se(s, sigma=TRUE) ~ x", "give sigma a prior too"),
        ("y | trunc(lb=0) ~ x", "formula, give the limits as the settings truncate_below"),
        ("t | cens(c, end) ~ x", "until='end'"),
        ("Surv(event=died, time=t) ~ x", "bz.Survival('t ~ …', event='died')"),
        ("Surv(t, fate == 'dead') ~ x", """event="fate == 'dead'")"""),
        ("Surv(a, b, died) ~ x", "bz.Survival('b ~ …', event='died', entry='a')"),
        ("Surv(a, b, type='interval2') ~ x", "bz.Survival('a ~ …', until='b')"),
        ("Surv(t, seen, type='left') ~ x", "before the first look, start is 0"),
    ],
)
def test_another_packages_call_is_led_to_the_model_meant(formula, advice):
    with pytest.raises(bz.InputError, match=re.escape(advice)):
        bz.Survival(formula, event=1)


@pytest.mark.parametrize(
    ("left", "codes_of_seen_and_censored"),
    [
        ("t | cens(c)", [0, 1]),
        ("t | cens(c)", [False, True]),
        ("censored(t, c)", ["none", "right"]),
    ],
)
def test_advice_on_censoring_keeps_the_events_the_right_way_round(left, codes_of_seen_and_censored):
    with pytest.raises(bz.InputError) as refusal:
        bz.Survival(f"{left} ~ 1", event=1)
    event = re.search(r"""event=(['"])(.*?)\1\)""", str(refusal.value))[2]
    table = pd.DataFrame({"t": np.arange(1.0, 9), "c": codes_of_seen_and_censored * 4})
    design = bz.Survival("t ~ 1", event=event).design(table)
    assert np.isinf(design.response.bounds(design.training)[1]).tolist() == [False, True] * 4


def test_strata_on_a_cox_model_is_not_led_to_a_survey():
    with pytest.raises(bz.InputError, match=r"add strata\(cell\) to the formula") as refusal:
        bz.Survival("t ~ x", event=1, distribution="cox", strata="cell")
    assert "sampling_weights=1" not in str(refusal.value)
