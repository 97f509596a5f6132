"""The truths at which a claim is only just false."""

import math

import pytest
from scipy.special import expit, logit

from bayeszoo.planning.no_effect import NoBoundaryError, derived, require_refutable
from bayeszoo.planning.success import Success

TRUTH = {"Intercept": -1.0, "a": 0.5, "b": 0.2, "sigma": 2.0}


def scenarios(claim, truths=(TRUTH,)):
    return derived(Success.parse(claim, [*TRUTH, "unknown"], 0.975), truths)


@pytest.mark.parametrize(
    ("claim", "expected"),
    [
        ("a > 0", [{"a": 0}]),
        ("a > -0.3", [{"a": -0.3}]),
        ("not a <= 0.1", [{"a": 0.1}]),
        ("exp(a) > 1.25", [{"a": math.log(1.25)}]),
        ("log(a) > -3", [{"a": math.exp(-3)}]),
        ("a - b > 0.1", [{"a": 0.3}]),
        ("a / b > 1", [{"a": 0.2}]),
        ("-Intercept / a < 4", [{"a": 0.25}]),
        ("0.1 * sigma < a", [{"a": 0.2}]),
        ("expit(Intercept) > 0.2", [{"Intercept": math.log(0.25)}]),
        ("expit(Intercept + a) / expit(Intercept) > 1", [{"a": 0}]),
        ("expit(b + a) - expit(b) > 0.05", [{"a": logit(expit(0.2) + 0.05) - 0.2}]),
        ("b < a", [{"a": 0.2}]),
        ("-1 < a < 2", [{"a": -1}, {"a": 2}]),
        ("abs(a) < 1", [{"a": 1}, {"a": -1}]),
        ("a > 0 and b > 0.1", [{"a": 0}, {"b": 0.1}]),
        (["a > 0", "b > 0"], [{"a": 0}, {"b": 0}]),
        ("a > 0 or b > 0", [{"a": 0, "b": 0}]),
        ("not (a < 0 and b < 0)", [{"a": 0, "b": 0}]),
        ("a > b or a > 0", [{"a": 0}]),
    ],
)
def test_no_effect_is_where_the_claim_is_only_just_false(claim, expected):
    require_refutable(Success.parse(claim, TRUTH, 0.975), TRUTH)
    assert [s.held for s in scenarios(claim)] == [pytest.approx(e, abs=1e-10) for e in expected]


def test_under_priors_a_label_follows_the_others_of_its_study():
    truths = [TRUTH, TRUTH | {"a": 3.0, "b": -4.0}]
    assert str(*scenarios("a > 0", truths)) == "a = 0"
    (scenario,) = scenarios("a - b > 0.1", truths)
    assert str(scenario) == "a set in each study so that a - b = 0.1"
    assert scenario.solution(truths[1]) == {"a": -3.9}


@pytest.mark.parametrize(
    ("claim", "cause"),
    [
        ("exp(a) > 0", "No one label"),
        ("1 / a > 0", "No one label"),
        ("unknown > 0", "no value for 'unknown'"),
        ("a > 0 or a < 1", "false together"),
        ("0 < a < 1 and 0 < b < 1 and sigma < 3", "more than 4 ways"),
    ],
)
def test_what_has_no_boundary_is_not_guessed(claim, cause):
    with pytest.raises(NoBoundaryError, match=cause):
        scenarios(claim)
