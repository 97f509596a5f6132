"""`ar(time)`."""

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

import bayeszoo as bz
from bayeszoo._support.runtime import Runtime
from bayeszoo.samplers.target import Target
from tests.helpers import (
    assert_same_density,
    codes,
    log_likelihood,
    message,
    needs_reference,
    study,
)

MODEL = bz.Linear("y ~ x + ar(t)")


def series(rows=120, rho=0.8, seed=0):
    rng = np.random.default_rng(seed)
    shocks, x = rng.normal(size=(2, rows))
    shocks[0] /= np.sqrt(1 - rho**2)
    noise = signal.lfilter([1], [1, -rho], shocks)
    return pd.DataFrame({"t": 1900 + np.arange(rows), "x": x, "y": 3 + x / 2 + noise})


def panel():
    """Three series of uneven lengths, with gaps, in no order."""
    parts = [series(rows, seed=rows).assign(g=g) for g, rows in zip("abc", (30, 9, 1), strict=True)]
    return pd.concat(parts, ignore_index=True).drop([3, 4, 17, 33]).sample(frac=1, random_state=0)


def covariance(table, rho, sigma):
    t, g = table["t"].to_numpy(), table["g"].to_numpy()
    return (g == g[:, None]) * rho ** abs(t - t[:, None]) * sigma**2 / (1 - rho**2)


@pytest.fixture(scope="module")
def fit():
    return bz.fit(MODEL, series(), seed=1)


@pytest.mark.parametrize("rho", [0.7, -0.6])
def test_the_likelihood_is_that_of_the_joint_normal(rho):
    table, model = panel(), bz.Linear("y ~ x + ar(t, by=g)")
    joint = stats.multivariate_normal(2 + 0.4 * table["x"], covariance(table, rho, 1.3))
    draws = {"sigma": 1.3, "rho": rho, "coefficients": [0.4], "Intercept": 2}
    assert log_likelihood(model, table, **draws).sum() == pytest.approx(joint.logpdf(table["y"]))
    design = model.design(table)
    target = Target(model.problem(design, design.training), Runtime(1, False)).untransformed()
    point = np.hstack([draws[rv.name] for rv in target.free])[None]
    sampled = target.log_density(point) - target.log_prior(point)
    assert sampled == pytest.approx(joint.logpdf(table["y"]))


@pytest.mark.slow
def test_with_groups_and_smooths_the_change_of_coordinates_leaves_the_posterior_as_it_is():
    assert_same_density(bz.Linear("y ~ s(x, k=4) + (1 | g) + ar(t, by=g)"), panel())


def test_forecasts_are_the_joint_normals_conditionals():
    table, model, count = panel(), bz.Linear("y ~ 1 + ar(t, by=g)"), 40_000
    future = pd.DataFrame({"t": [1933, 1930, 1910, 1931, 1912], "g": list("aabab")})
    whole, seen = covariance(pd.concat([table, future]), 0.7, 1.3), len(table)
    gain = whole[seen:, :seen] @ np.linalg.inv(whole[:seen, :seen])
    spread = whole[seen:, seen:] - gain @ whole[:seen, seen:]
    design = model.design(table)
    draws = {k: np.full(count, v) for k, v in {"sigma": 1.3, "rho": 0.7, "Intercept": 2.0}.items()}
    predictor, rows = model.predictor(design, draws), design.read(future)[0]
    np.testing.assert_allclose(predictor.estimate(rows)[0], 2 + gain @ (table["y"] - 2))
    paths = predictor.replicate(rows, np.random.default_rng(0))
    error = spread.max() * np.sqrt(2 / count)
    np.testing.assert_allclose(np.cov(paths.T), spread, atol=4.5 * error)


def trend_by_quadrature(t, y):
    """The posterior mean and sd of the slope under the default priors, over a grid of ρ and σ."""
    x, y = np.c_[np.ones(len(t)), t - t.mean()], y - y.mean()
    prior = np.diag((2.5 * y.std() / np.array([1, t.std()])) ** -2)
    cells = []
    for rho in np.arange(0.4025, 1, 0.005):
        both = np.c_[x, y]
        white = np.vstack([np.sqrt(1 - rho**2) * both[0], both[1:] - rho * both[:-1]])
        for sigma in np.linspace(0.5, 1.1, 31):
            products = white.T @ white / sigma**2
            covariance = np.linalg.inv(products[:2, :2] + prior)
            mean = covariance @ products[:2, 2]
            log_mass = np.log((1 - rho**2) * np.linalg.det(covariance)) / 2 - len(t) * np.log(sigma)
            log_mass -= (products[2, 2] - mean @ products[:2, 2]) / 2 + sigma / y.std()
            cells.append([log_mass, mean[1], mean[1] ** 2 + covariance[1, 1]])
    log_mass, *moments = np.transpose(cells)
    first, second = np.average(moments, axis=1, weights=np.exp(log_mass - log_mass.max()))
    return first, np.sqrt(second - first**2)


@pytest.mark.slow
@needs_reference
def test_lake_huron():
    table, published, entry = study("autoregressive errors")
    model = bz.Linear("level ~ year + ar(year)")
    fit = bz.fit(model, table, seed=1)
    summary = fit.summary().loc[["Intercept", "year"]]
    assert fit.verdict.ok
    assert (abs(summary["mean"].to_numpy() - published["estimate"]) < published["se"]).all()
    assert (summary["sd"].to_numpy() > published["se"]).all()
    slope, sd = trend_by_quadrature(table["year"].to_numpy(), table["level"].to_numpy())
    found, kurtosis = summary.loc["year"], fit.draws()["year"].kurt()
    assert abs(found["mean"] - slope) < 4 * found["mcse"]
    assert abs(found["sd"] / sd - 1) < 4 * np.sqrt((kurtosis + 2) / 4 / found["ess_bulk"])
    rho_error = np.sqrt((1 - entry["rho"] ** 2) / len(table))
    assert abs(fit.summary().at["rho", "mean"] - entry["rho"]) < rho_error
    paths = fit.predictive_draws(pd.DataFrame({"year": range(1973, 1978)}))
    assert (abs(paths.mean() - entry["forecast_1973_to_1977"]) < entry["forecast_se"]).all()
    assert (paths.std() / entry["forecast_se"]).between(0.95, 1.5).all()
    best = bz.mle(model, table)
    assert best.loglik == pytest.approx(entry["loglik"], abs=1e-3)
    assert best.params["rho"] == pytest.approx(entry["rho"], abs=1e-3)


def test_forecasts_widen_towards_the_stationary_spread(fit):
    forecast = fit.predict(pd.DataFrame({"t": [2020, 2021, 2025, 2500], "x": 0.0}))
    widths = forecast["pred_upper"] - forecast["pred_lower"]
    assert widths.is_monotonic_increasing
    assert forecast["estimate"].iloc[-1] == pytest.approx(fit.draws()["Intercept"].mean(), abs=0.02)


def test_means_and_contrasts_are_of_the_regression_function_alone(fit):
    draws = fit.draws()
    at_one = bz.means(fit, at={"x": 1})["estimate"].item()
    assert at_one == pytest.approx((draws["Intercept"] + draws["x"]).median())
    assert bz.effects(fit)["estimate"].item() == pytest.approx(draws["x"].median())


@pytest.mark.slow
def test_the_population_of_groups_takes_no_groups_residual():
    fit = bz.fit(bz.Linear("y ~ 1 + (1 | g) + ar(t, by=g)"), panel(), seed=1, draws=500)
    typical = fit.predict(pd.DataFrame({"t": [1930]}), groups="typical")
    assert typical["estimate"].item() == pytest.approx(fit.draws()["Intercept"].mean())


@pytest.mark.parametrize(
    ("times", "unit"),
    [
        (pd.date_range("2019-01-01", periods=40, freq="MS"), "1 month"),
        (pd.date_range("2019-01-31", periods=40, freq="ME", tz="Asia/Tokyo"), "1 month"),
        (pd.date_range("2019-01-01", periods=40, freq="QS"), "3 months"),
        (pd.date_range("1980-01-01", periods=40, freq="YS"), "12 months"),
        (pd.date_range("2019-01-01", periods=40, freq="28D"), "28 days"),
        (pd.date_range("2019-03-10", periods=40, freq="D", tz="Europe/Paris"), "1 day"),
        (pd.date_range("2019-03-30", periods=40, freq="h", tz="Europe/Paris"), "1 hour"),
        (np.round(1990 + np.arange(40) / 12, 3), "0.0833"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_calendar_times_are_steps_like_any_other(times, unit):
    table, gaps = series(40), [5, 6, 7, 20]
    draws = {"sigma": 1.0, "rho": -0.5, "coefficients": [0.4], "Intercept": 2}
    dated = table.assign(t=times).drop(gaps)
    assert MODEL.design(dated).special[0].unit.startswith(unit)
    expected = log_likelihood(MODEL, table.drop(gaps), **draws)
    np.testing.assert_allclose(log_likelihood(MODEL, dated, **draws), expected)


def test_at_irregular_times_the_correlation_is_positive():
    table = series(40).assign(t=np.random.default_rng(0).exponential(size=40).cumsum())
    assert MODEL.describe_priors(MODEL.design(table))["rho"] == "Uniform(lower=0, upper=1)"


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (MODEL, r"rows \d+ and \d+ both have t = 19\d\d.*by=column"),
        (bz.Linear("y ~ ar(g)"), "needs numbers"),
        (bz.Linear("y ~ ar(t, by=g) + ar(x)"), "only one ar"),
        (bz.Linear("y ~ x:ar(t, by=g)"), "interaction"),
        (bz.Linear("y ~ ar(t, by=g)", sigma="~ x"), "a formula for sigma"),
        (bz.Linear("y ~ x", sigma="~ ar(t, by=g)"), "main formula"),
        (bz.Linear("y ~ ar(t, by=g)", censor_below=0), "censor_below"),
        (bz.Linear("y ~ x + ar(t, by=g)", impute="multiple"), "Use impute=True"),
        (bz.GaussianProcess("y ~ x + ar(t, by=g)"), "rows that are independent"),
    ],
    ids=repr,
)
def test_what_is_no_series_is_refused(model, cause):
    with pytest.raises(bz.InputError, match=cause):
        bz.fit(model, panel())


def test_least_squares_does_not_ignore_it():
    with pytest.raises(bz.InputError, match="rows that are independent"):
        bz.ols(MODEL.formula, series())


def test_a_missing_time_is_never_imputed():
    table = series(30).astype(float)
    table.loc[3, "t"] = np.nan
    assert len(bz.Linear("y ~ t + ar(t)", impute=True).design(table).training) == 29


def test_the_finding_offers_the_term_which_then_answers_it(fit):
    plain = bz.fit(bz.Linear("y ~ x + t"), series(), seed=1)
    assert " + ar(t)" in message(plain, "autocorrelation")
    assert not codes(fit)


def test_leave_one_out_says_what_it_measures(fit):
    assert "one step ahead" in repr(fit.loo())
    plain = bz.fit(bz.Linear("y ~ x"), series(), seed=1)
    assert "one step ahead" in " ".join(bz.compare_models({"ar": fit, "plain": plain}).notes)


@pytest.mark.slow
@pytest.mark.parametrize("folds", [3, 0.25])
def test_validation_goes_forward_in_time(folds):
    table = series(48).sample(frac=1, random_state=0)
    models = {"ar": MODEL, "plain": bz.Linear("y ~ x")}
    result = bz.cross_validate(models, table, folds=folds, seed=1, draws=250)
    assert "forward in time" in " ".join(result.notes)
    # A change to the last rows can move no forecast at all.
    changed = table.assign(y=table["y"] + 50 * (table["t"] >= 1936))
    again = bz.cross_validate(models, changed, folds=folds, seed=1, draws=250)
    pd.testing.assert_series_equal(again.predictions["estimate"], result.predictions["estimate"])
    assert set(range(36, 48)) <= set(result.predictions.loc["ar"].index)


def test_groups_that_cut_a_series_are_refused_in_validation():
    with pytest.raises(bz.InputError, match="whole series"):
        bz.cross_validate(MODEL, series().assign(half=np.arange(120) % 2), groups="half", folds=2)


@pytest.mark.slow
@pytest.mark.exhaustive
def test_it_is_calibrated():
    result = bz.calibrate(bz.Linear("y ~ x + ar(t, by=g)"), panel(), simulations=200, seed=1)
    print(f"least p {result.table['p_value'].min():.3f}, {result.flagged} flagged")
    assert result.ok


@pytest.mark.slow
@pytest.mark.exhaustive
@pytest.mark.parametrize("rho", [0.8, 0.3, -0.5])
def test_one_step_forecasts_cover_and_are_narrow(rho):
    covered, widths = [], []
    for seed in range(60):
        table = series(620, rho, seed)
        # Each of the last twenty times is forecast, by one fit, from a series that ends before it.
        pieces = table.assign(g=np.arange(620) // 31)
        is_next = np.arange(620) % 31 == 30
        past, future = pieces[~is_next], pieces[is_next]
        fits = (bz.fit(bz.Linear(f"y ~ x{ar}"), past, seed=seed) for ar in (" + ar(t, by=g)", ""))
        ours, plain = (fit.predict(future) for fit in fits)
        covered += future["y"].between(ours["pred_lower"], ours["pred_upper"]).tolist()
        widths.append([(p["pred_upper"] - p["pred_lower"]).mean() for p in (ours, plain)])
    ratio = np.divide(*np.mean(widths, axis=0))
    print(f"rho {rho}: coverage {np.mean(covered):.3f} of {len(covered)}, width ratio {ratio:.3f}")
    assert 0.92 < np.mean(covered) < 0.98
    assert rho < 0.8 or ratio < 0.7
