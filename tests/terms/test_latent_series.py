"""`ar(time)` outside `Linear`."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import linalg, stats

import bayeszoo as bz
from bayeszoo.samplers.laplace.sampler import LaplaceHMC

# R's `discoveries`: great inventions in each year from 1860, in hexadecimal.
COUNTS = (
    "5302032361212133352440237c3a9237723362435224042523"
    "36583660522263442247533022213422111214432141110020"
)
YEARS = pd.DataFrame({"year": np.arange(1860, 1960), "y": [int(digit, 16) for digit in COUNTS]})
# Series of four steps with a gap, of three with a time twice, and of one.
PANEL = pd.DataFrame({"g": list("aaabbbbc"), "t": [0, 2, 6, 1, 3, 3, 5, 4], "y": range(8)})
MODEL = bz.Poisson("y ~ ar(t, by=g)")


def test_the_density_is_that_of_stationary_series():
    graph = MODEL.graph(MODEL.design(PANEL))
    covariance = linalg.block_diag(*(linalg.toeplitz((-0.6) ** np.arange(n)) for n in (4, 3, 1)))
    values = np.random.default_rng(0).normal(size=8)
    density = pm.logp(graph["process_0"], values[:, None], warn_rvs=False)
    given = {graph["process_0_sd"]: 0.7, graph["process_0_rho"]: -0.6}
    exact = stats.multivariate_normal(cov=0.7**2 * covariance).logpdf(values)
    assert density.eval(given, mode="FAST_COMPILE") == pytest.approx(exact)


def test_rho_takes_a_prior_by_its_label():
    prior = bz.Prior("TruncatedNormal", mu=0.3, sigma=0.4, lower=-0.5, upper=1)
    model = bz.Poisson("y ~ ar(t, by=g)", sd={"rho": prior})
    density = pm.logp(model.graph(model.design(PANEL))["process_0_rho"], -0.2)
    exact = stats.truncnorm.logpdf(-0.2, -2, 1.75, 0.3, 0.4)
    assert density.eval(mode="FAST_COMPILE") == pytest.approx(exact)


def test_new_times_and_series_continue_the_process():
    design, count, sd, rho = MODEL.design(PANEL), 20_000, 0.5, 0.8
    draws = {
        "Intercept": np.zeros(count),
        "process_0": np.tile(np.arange(8.0)[:, None] + 1, (count, 1, 1)),
        "process_0_sd": np.full(count, sd),
        "process_0_rho": np.full(count, rho),
    }
    predictor = MODEL.predictor(design, draws)
    rows = design.read(pd.DataFrame({"g": list("aaabzz"), "t": [4, 8, 12, -3, 0, 2]}))[0]
    eta = predictor.linear_predictor(rows)
    assert eta.mean(axis=0) == pytest.approx([3, 4 * rho, 4 * rho**3, 5 * rho**2, 0, 0], abs=0.015)
    ahead = [[1 - rho**2, rho**2 * (1 - rho**2)], [rho**2 * (1 - rho**2), 1 - rho**6]]
    covariance = sd**2 * linalg.block_diag(0, ahead, 1 - rho**4, [[1, rho], [rho, 1]])
    assert np.cov(eta.T) == pytest.approx(covariance, abs=4 * sd**2 * np.sqrt(2 / count))
    assert predictor.linear_predictor(rows[[2, 5]]) == pytest.approx(eta[:, [2, 5]])
    assert "not fitted to some of these series" in predictor.doubts(rows)


def test_months_are_steps_whatever_their_lengths():
    months = pd.date_range("2020-01-01", periods=30, freq="MS")
    model = bz.Poisson("y ~ ar(t)")
    design = model.design(pd.DataFrame({"t": months[:24], "y": range(24)}).drop(5))
    arrays = design.read(pd.DataFrame({"t": months[[5, 23, 29]]}))[0].arrays
    assert (arrays["process_0_units"][:, 0] + arrays["process_0_beyond"]).tolist() == [5, 23, 29]
    assert not arrays["process_0_is_between"].any()


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (bz.Poisson("y ~ ar(t, p=2)"), "p must be 1"),
        (bz.Poisson("y ~ ar(sqrt(t))"), "moves in equal steps"),
        (bz.Poisson("y ~ ar(t) + ar(t, by=g)"), "only one ar"),
        (bz.Poisson("y ~ ar(t)", clusters="g"), "robust intervals"),
        (bz.Poisson("y ~ ar(t, by=t)"), "3 or more times"),
        (bz.Poisson("y ~ ar(t)", sd={"rho": bz.Prior("Normal")}), "between -1 and 1"),
        (bz.Poisson("y ~ ar(t)", sd={"sd(ar(t))": bz.Prior("Normal")}), "allows negative values"),
    ],
)
def test_what_has_no_meaning_is_refused(model, cause):
    with pytest.raises(bz.InputError, match=cause):
        bz.fit(model, PANEL)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayeszoo.VerdictWarning")  # tolerances follow the draws
def test_discoveries_match_quadrature_and_glmmtmb(tmp_path):
    model = bz.Poisson("y ~ ar(year)", intercept=bz.Prior("Normal", mu=1, sigma=1))
    fit = bz.fit(model, YEARS, sampler=LaplaceHMC(), draws=400, chains=2, seed=1, cores=1)
    summary = fit.summary().loc[["Intercept", "sd(ar(year))", "rho"]]
    # glmmTMB(y ~ ar1(factor(year) + 0 | one), family = poisson)
    estimates = [1.0031, 0.4318, 0.8650]
    assert ((summary.lower < estimates) & (estimates < summary.upper)).all()
    # Posterior means by quadrature over the three, with a forward filter on 161 hidden states.
    assert (np.abs(summary["mean"] - [0.969, 0.546, 0.850]) < 4 * summary.mcse).all()

    loaded, later = bz.load(bz.save(fit, tmp_path / "fit.nc")), YEARS.tail(3) + 5
    pd.testing.assert_frame_equal(loaded.predict(later, seed=1), fit.predict(later, seed=1))
    assert "a latent first-order autoregressive process over year" in bz.methods(loaded)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayeszoo.VerdictWarning")
def test_counts_that_are_alike_in_time_are_offered_the_term():
    time = np.arange(120)
    counts = np.random.default_rng(0).poisson(np.exp(2 + 0.5 * np.sin(time / 4)))
    fit = bz.fit(bz.Poisson("y ~ time"), pd.DataFrame({"time": time, "y": counts}), seed=1)
    messages = {finding.code: finding.message for finding in fit.verdict.findings}
    assert "y ~ time + ar(time)" in messages["autocorrelation"]
