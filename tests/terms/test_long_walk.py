"""A walk too long for a dense basis. Most tests lower that limit, to stay quick."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import linalg, signal, sparse, stats

import bayeszoo as bz
from bayeszoo.distributions.fields import declare_field
from bayeszoo.graphs.graph import evaluate
from bayeszoo.terms import random_walk
from bayeszoo.terms.walk_precision import Steps
from tests.terms.test_random_walk import joint_normal, panel, series

SIGMA = 0.5


@pytest.fixture(scope="module", autouse=True)
def _short_is_long():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(random_walk, "MAX_DENSE_STEPS", 10)
        yield


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    t = np.r_[0:12, 15:30, 3, 3, 20]
    return pd.DataFrame(
        {"t": t, "y": rng.normal(0, 0.4, 30).cumsum()[t] + rng.normal(0, SIGMA, 30)}
    )


@pytest.fixture(scope="module")
def fit(table):
    priors = {"intercept": bz.Prior("Flat"), "sd": bz.Prior("HalfNormal", sigma=1)}
    return bz.fit(bz.Linear("y ~ rw(t)", sigma=SIGMA, **priors), table, seed=1, cores=1)


def density(steps, sd, values):
    with pm.Model(coords={"a": range(steps.size), "b": [0]}):
        field = declare_field("x", steps, {"sd": sd}, np.eye(1), ("a", "b"))
    return evaluate([pm.logp(field, values[:, None])])[0]


def basis_of(steps):
    places = np.indices(steps.units.shape)[0].ravel(), steps.units.ravel()
    return sparse.csc_array((steps.shares.ravel(), places))


@pytest.mark.parametrize("order", [1, 2])
def test_the_density_is_that_of_centred_sums_of_changes(order):
    counts = [np.array([2, 0, 1, 3]), np.array([4]), np.array([1, 1]), np.arange(1, 31) % 4]
    walks = []
    for n in counts:
        sums = np.linalg.matrix_power(np.tri(len(n)), order)[:, order:]
        free = np.vander(np.arange(len(n)), order)
        walks.append(sums - free @ np.linalg.pinv(free.T * n @ free) @ (free.T * n) @ sums)
    steps, walk = Steps(counts, order), linalg.block_diag(*walks)
    assert steps.squares == pytest.approx(np.concatenate(counts) @ np.square(walk).sum(axis=1))
    root = 0.3 * np.linalg.solve(basis_of(steps).toarray(), walk)
    x = root @ np.cos(np.arange(root.shape[1]))
    assert steps.constraints.T @ x == pytest.approx(0, abs=1e-9)
    exact = stats.multivariate_normal(cov=root @ root.T, allow_singular=True).logpdf(x)
    assert density(steps, 0.3, x) == pytest.approx(exact)


def test_rounding_does_not_spoil_a_trend_of_the_greatest_length():
    steps = Steps([np.ones(random_walk.MAX_STEPS)], 2)
    changes = np.random.default_rng(0).normal(size=steps.size - 2)
    levels = signal.detrend(np.r_[0, 0, changes].cumsum().cumsum())
    x = sparse.linalg.spsolve(basis_of(steps), levels)
    fall = density(steps, 1.0, 0 * x) - density(steps, 1.0, x)
    assert fall == pytest.approx(changes @ changes / 2, abs=1e-4)


@pytest.mark.slow
def test_trends_before_within_and_after_the_data_are_those_of_the_joint_normal():
    wide, known = bz.Prior("Normal", sigma=100), bz.Prior("LogNormal", mu=np.log(0.2), sigma=1e-3)
    priors = {"sd": known, "coefficients": wide, "intercept": wide}
    table = pd.concat([panel(), series(40).assign(g="c")], ignore_index=True)
    fit = bz.fit(bz.Linear("y ~ rw(t, order=2, by=g)", sigma=0.5, **priors), table, seed=1, cores=1)
    assert fit.idata.attrs["sampler"] == "laplace-hmc"
    new = pd.DataFrame({"t": [-6, 4, 17, 2, 30, -3, 0, 17, 39, 50], "g": [*"aaabbccccc"]})
    draws = bz.function_draws(fit, new, draws=4000).to_numpy()
    mean, covariance = joint_normal(table, new, 2, 0.2, 0.5)
    sd, error = np.sqrt(np.diag(covariance)), 1 / np.sqrt(fit.summary()["ess_bulk"].min())
    np.testing.assert_array_less(abs(draws.mean(axis=0) - mean) / sd, 4.5 * error)
    apart = (np.cov(draws.T) - covariance) / np.outer(sd, sd)
    np.testing.assert_array_less(abs(apart), 4.5 * np.sqrt(2) * error)


@pytest.mark.slow
def test_its_path_and_its_forecasts_are_those_of_the_closed_form(fit, table):
    assert fit.idata.attrs["sampler"] == "laplace-hmc"
    t, new = table["t"].to_numpy(), np.array([-4, 0, 13, 29, 30, 45])
    sds, logs, means, squares = np.linspace(0.005, 2, 400), [], [], []
    for sd in sds:
        level = 1e4 + sd**2 * (10 + np.minimum.outer(*[np.r_[t, new]] * 2))
        seen, cross = level[:30, :30] + SIGMA**2 * np.eye(30), level[30:, :30]
        logs.append(stats.multivariate_normal(cov=seen).logpdf(table["y"]) - sd**2 / 2)
        gains = np.linalg.solve(seen, cross.T).T
        means.append(gains @ table["y"])
        squares.append(means[-1] ** 2 + np.diag(level[30:, 30:] - gains @ cross.T))
    weights = np.exp(logs - np.max(logs))
    mean, square = (np.average(a, axis=0, weights=weights) for a in (means, squares))
    deviation = np.sqrt(square - mean**2)

    line = fit.summary().loc["sd(rw(t))"]
    assert line["mean"] == pytest.approx(np.average(sds, weights=weights), abs=4 * line["mcse"])
    found = fit.predict(pd.DataFrame({"t": new}))
    assert (np.abs(found["estimate"] - mean) < 4 * deviation / np.sqrt(1000)).all()
    assert (found["upper"] - found["lower"]).to_numpy() == pytest.approx(3.92 * deviation, rel=0.1)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Leave-one-out is unreliable")  # each row has a step to itself
def test_it_is_saved_and_reported(fit, tmp_path):
    bz.save(fit, tmp_path / "fit.nc")
    loaded, new = bz.load(tmp_path / "fit.nc"), pd.DataFrame({"t": [5, 40]})
    pd.testing.assert_frame_equal(loaded.predict(new), fit.predict(new))
    assert "sparse Laplace approximation" in str(bz.methods(loaded))
    assert loaded.loo().elpd == pytest.approx(fit.loo().elpd)
    bz.report(loaded, tmp_path / "fit.html")


def test_a_curve_refuses_it(table):
    parameters = dict.fromkeys("ab", bz.Prior("Normal", mu=0, sigma=1))
    model = bz.Nonlinear("y ~ a + b * t", parameters=parameters, varying={"a": "~ rw(t)"})
    with pytest.raises(bz.InputError, match="depend on each other"):
        bz.fit(model, table)
