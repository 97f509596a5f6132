"""Simulated tables against likelihoods written apart, closed forms, and R."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayeszoo as bz
from bayeszoo.planning.simulation.simulator import Simulator
from benchmarks import round_trip
from tests.helpers import exhaustive_unless, slow_unless
from tests.zoo import REGRESSIONS, zoo_table

ZOO = zoo_table(3000)
FLAT = {"Intercept": 0, "sigma": 1e-6}


def assert_mean(values, expected):
    """Of independent rows, within their Monte Carlo error."""
    values = np.asarray(values, float)
    errors = values.std(axis=0) / np.sqrt(len(values))
    np.testing.assert_array_less(abs(values.mean(axis=0) - expected), 4 * errors)


def assert_covariance(values, expected):
    """Of independent rows whose mean is zero."""
    values = np.asarray(values)
    assert_mean(values[:, :, None] * values[:, None], expected)


def replicated(model, rows, truth, count=1500):
    simulator, rng = Simulator(model, rows, truth), np.random.default_rng(0)
    return np.array([simulator.study(rng).table["y"] for _ in range(count)])


def people(times, count=2000):
    return pd.DataFrame({"id": np.arange(count).repeat(len(times)), "t": times * count})


@pytest.mark.parametrize(
    "name",
    [
        slow_unless(name in ("linear", "softmax", "ordinal", "binomial", "censored"), name)
        for name in REGRESSIONS
        if name not in ("quantile", "cox")
    ],
)
def test_the_score_of_an_independent_likelihood_is_zero_at_the_truth(name):
    member = REGRESSIONS[name]
    labels = [k for own in member.model.labels(member.model.design(ZOO)).values() for k in own]
    # No two are alike, and those that must be positive or rising are so.
    truth = {label: 0.1 + 0.09 * position for position, label in enumerate(labels)}
    truth |= {k: 1 + truth[k] for k in labels if k.startswith(("nu", "precision"))}
    follow_up = 4 if isinstance(member.model, bz.Survival) else None
    table = bz.simulate(member.model, ZOO, truth, follow_up=follow_up, seed=1)
    for label in truth.keys() - {"tau"}:
        ends = (truth | {label: truth[label] + step} for step in (1e-6, -1e-6))
        with np.errstate(divide="ignore"):
            ahead, behind = (member.log_likelihood(end, table) for end in ends)
        assert_mean(ahead - behind, 0)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        exhaustive_unless(
            name in ("unequal", "mixture", "intervals", "cox", "joint", "curve"), name
        )
        for name in round_trip.CASES
    ],
)
@pytest.mark.filterwarnings("ignore::bayeszoo.VerdictWarning")
def test_a_fit_recovers_every_label(name):
    assert round_trip.errors(name).abs().max() < round_trip.WORST


def test_correlated_slopes_agree_with_lme4():
    # simulate(~ x + (1 + x | g), family = binomial, newdata = 200,000 groups at x = 0 and 2,
    #   newparams = list(beta = c(-0.5, 0.4), theta = c(0.8, -0.25, 0.25 * sqrt(3))))
    # gave these means at each x, and of their product. They have a third of our error.
    truth = {"Intercept": -0.5, "t": 0.4, "sd(Intercept | id)": 0.8, "sd(t | id)": 0.5}
    truth["cor(Intercept, t | id)"] = -0.5
    table = bz.simulate(bz.Logistic("y ~ t + (1 + t | id)"), people([0, 2], 20_000), truth, seed=1)
    y = table["y"].to_numpy().reshape(-1, 2)
    assert_mean(np.c_[y, y.prod(axis=1)], [0.392110, 0.564525, 0.231340])


@pytest.mark.parametrize(
    ("distribution", "expected"),
    [  # psurvreg(10, mean = c(2, 2.5), scale = 0.7, distribution)
        slow_unless(True, "weibull", [0.78578, 0.52964]),
        slow_unless(False, "lognormal", [0.66723, 0.38896]),
        slow_unless(False, "loglogistic", [0.60641, 0.42996]),
    ],
)
def test_events_agree_with_survreg(distribution, expected):
    model = bz.Survival("y ~ t", event="died", distribution=distribution)
    truth = {"Intercept": 2, "t": 0.5, "scale": 0.7}
    table = bz.simulate(model, people([0, 1], 5000), truth, follow_up=10, seed=1)
    assert_mean(table["died"].to_numpy().reshape(-1, 2), expected)
    assert ((table["y"] == 10) == (table["died"] == 0)).all()


def test_a_cox_baseline_has_its_median_and_shape_after_a_late_entry():
    model = bz.Survival("y ~ t", event="died", entry="start", distribution="cox")
    truth = {"t": np.log(0.6), "baseline_median": 12, "baseline_shape": 1.5}
    rows = people([0, 1], 5000).assign(start=4, end=lambda rows: 18 - 3 * rows["t"])
    table = bz.simulate(model, rows, truth, follow_up="end", seed=1)
    hazards = np.log(2) * np.array([1, 0.6]) * ((np.array([18, 15]) / 12) ** 1.5 - 3**-1.5)
    assert_mean(table["died"].to_numpy().reshape(-1, 2), -np.expm1(-hazards))


@pytest.mark.slow
def test_each_cause_in_each_stratum_has_its_share_of_the_events():
    model = bz.Survival("y ~ strata(t)", event="how", causes=[1, 2], censored=0, distribution="cox")
    medians = np.array([[5.0, 8], [20, 3]])
    truth = {f"baseline_median | {c + 1}, {t}": value for (c, t), value in np.ndenumerate(medians)}
    how = bz.simulate(model, people([0, 1], 5000), truth, follow_up=4, seed=1)["how"].to_numpy()
    rates = np.log(2) / medians
    for cause, expected in enumerate(rates / rates.sum(0) * -np.expm1(-4 * rates.sum(0)), 1):
        assert_mean(how.reshape(-1, 2) == cause, expected)


def test_an_event_lies_between_the_visits_around_it():
    model, truth = bz.Survival("y ~ 1", until="by"), {"Intercept": 1, "scale": 1}
    table = bz.simulate(model, people([0]), truth, follow_up=[4, 2], seed=1)
    assert set(zip(table["y"], table["by"].fillna(-1), strict=True)) == {(0, 2), (2, 4), (4, -1)}
    assert_mean(table["y"].to_numpy()[:, None] >= [2, 4], np.exp(-np.array([2, 4]) / np.e))


@pytest.mark.parametrize("is_latent", [slow_unless(False, True), slow_unless(False, False)])
def test_a_series_with_a_gap_has_its_stationary_covariance(is_latent):
    times = [0, 1, 2, 5]
    model, truth = bz.Linear("y ~ ar(t, by=id)"), {"Intercept": 0, "sigma": 0.6, "rho": -0.8}
    if is_latent:
        model = bz.Robust("y ~ ar(t, by=id)", scale=1e-6)
        truth = {"Intercept": 0, "sd(ar(t, by=id))": 1, "rho": -0.8}
    y = bz.simulate(model, people(times), truth, seed=1)["y"].to_numpy().reshape(-1, 4)
    assert_covariance(y, (-0.8) ** abs(np.subtract.outer(times, times)))


@pytest.mark.slow
def test_related_groups_have_the_given_covariance():
    kinship = pd.DataFrame([[1, 0.6, 0], [0.6, 2, -0.5], [0, -0.5, 1]], [*"cab"], [*"cab"])
    model = bz.Linear("y ~ (1 | g)", covariance={"g": kinship})
    y = replicated(model, pd.DataFrame({"g": [*"ac"]}), FLAT | {"sd(Intercept | g)": 2}, 600)
    assert_covariance(y, 4 * np.array([[2, 0.6], [0.6, 1]]))


@pytest.mark.slow
def test_members_are_averaged():
    rows, model = pd.DataFrame({"a": [*"pqp"], "b": [*"qrp"]}), bz.Linear("y ~ (1 | mm(a, b))")
    y = replicated(model, rows, FLAT | {"sd(Intercept | mm(a, b))": 2}, 600)
    assert_covariance(y, [[2, 1, 2], [1, 2, 0], [2, 0, 4]])


def test_a_prior_is_drawn_once_for_each_study():
    truth = FLAT | {"Intercept": bz.Prior("Gamma", alpha=3, beta=2)}
    simulator = Simulator(bz.Linear("y ~ 1"), people([0], 3), truth)
    studies = [simulator.study(np.random.default_rng(seed)) for seed in range(300)]
    values = [study.truth["Intercept"] for study in studies]
    assert stats.kstest(values, stats.gamma(3, scale=0.5).cdf).pvalue > 1e-3
    np.testing.assert_allclose(
        [s.table["y"] for s in studies], np.c_[values, values, values], 0, 1e-4
    )
    assert simulator.truth(np.random.default_rng(7)) == studies[7].truth
