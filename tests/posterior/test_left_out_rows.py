import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from scipy import special, stats

import bayeszoo as bz
from bayeszoo._support.pareto import rough_shapes
from bayeszoo._support.runtime import Runtime
from bayeszoo.data.rows import Rows
from bayeszoo.diagnostics.matched_draws import MatchedDraws
from bayeszoo.models.regression.predictor import RegressionPredictor
from bayeszoo.posterior.left_out_rows import LeftOutRows

WIDE = bz.Prior("Normal", mu=0, sigma=5)
KNOWN_NOISE = {"sigma": 1, "intercept": WIDE, "coefficients": WIDE}


def on_all_draws(log_likelihood):
    return np.log(len(log_likelihood)) - special.logsumexp(-log_likelihood, axis=0)


@pytest.fixture
def evaluations(monkeypatch):
    sizes, real = [], RegressionPredictor.log_likelihood

    def counting(self, rows):
        sizes.append((values := real(self, rows)).size)
        return values

    monkeypatch.setattr(RegressionPredictor, "log_likelihood", counting)
    return sizes


@pytest.mark.filterwarnings("ignore:Leave-one-out is unreliable")
def test_a_large_table_is_scored_on_few_draws_but_for_its_influential_row(rng, evaluations):
    x = np.r_[rng.normal(size=2999), 900]
    y = rng.normal(x / 2) + 4 * (x > 100)
    model, table = bz.Linear("y ~ x", **KNOWN_NOISE), pd.DataFrame({"x": x, "y": y})
    fit = bz.fit(model, table, seed=1, cores=1)
    loo, draws = fit.loo(budget=0), fit.draws().to_numpy()
    assert sum(evaluations) < 3000 * 4000 / 5
    assert list(loo.pareto_k.index[loo.pareto_k > 0.7]) == [2999]

    matrix = np.c_[np.ones(3000), x]
    terms = stats.norm.logpdf(y, draws @ matrix.T)
    elpd, shape, _ = array_stats.loo(terms[None, :, -1], chain_axis=0, draw_axis=1)
    assert (loo.elpd_i[2999], loo.pareto_k[2999]) == pytest.approx((float(elpd), float(shape)))
    gaps = (loo.elpd_i - on_all_draws(terms))[:-1]
    assert (gaps.abs() < terms[:, :-1].std(axis=0) / np.sqrt(4000) / 2).all()

    threaded = bz.fit(model, table, seed=1, cores=2).loo(budget=0)
    assert (threaded.elpd, threaded.mcse) == (loo.elpd, loo.mcse)


@pytest.mark.parametrize("levels", [5, 400])
def test_the_total_of_many_rows_is_that_of_exact_refits(rng, levels):
    table = pd.DataFrame({"x": rng.normal(size=4000), "g": np.arange(4000) % levels})
    table["y"] = rng.normal(table["x"])
    matrix = np.c_[table["x"], np.eye(levels)[table["g"]]]
    cov = np.linalg.inv(matrix.T @ matrix + np.eye(levels + 1))
    mean, leverage = cov @ matrix.T @ table["y"], ((matrix @ cov) * matrix).sum(axis=1)
    errors = (table["y"] - matrix @ mean) / (1 - leverage)
    exact = stats.norm.logpdf(errors, scale=(1 - leverage) ** -0.5).sum()

    theta = rng.multivariate_normal(mean, cov, 2000, method="cholesky")
    arrays = {name: table[name].to_numpy() for name in table}

    def normal(theta, a):
        return (
            -((a["y"] - theta[:, :1] * a["x"] - theta[:, 1 + a["g"]]) ** 2 + np.log(2 * np.pi)) / 2
        )

    pointwise, by_draw = scores(normal, theta, arrays)
    weights = np.exp(-normal(theta, arrays))
    error = (weights / weights.mean(axis=0)).sum(axis=1).std() / np.sqrt(2000)
    assert abs(pointwise[:, 0].sum() - exact) < 3 * error
    assert np.sqrt(2000) * by_draw.std() == pytest.approx(error, rel=0.1)


def scores(log_likelihood, theta, arrays):
    class Given:
        def __init__(self, draws):
            self.log_likelihood = lambda rows: log_likelihood(draws["theta"], rows.arrays)

    rows = Rows(pd.RangeIndex(len(arrays["x"])), arrays)
    return LeftOutRows(rows, {"theta": theta}, Given, 1.0, Runtime(1)).scores()


def test_rows_that_matched_draws_get_wrong_are_scored_on_all(rng):
    def wavy(theta, arrays):
        return arrays["x"] * np.sin(9 * theta)

    theta, arrays = rng.normal(size=(2000, 1)), {"x": rng.uniform(0.01, 0.02, 1200)}
    expected = on_all_draws(wavy(theta, arrays))
    rough = on_all_draws(wavy(MatchedDraws.of({"theta": theta}, 500).draws["theta"], arrays))
    assert np.abs(rough - expected).min() > 1e-5
    pointwise, by_draw = scores(wavy, theta, arrays)
    np.testing.assert_allclose(pointwise[:, 0], expected, atol=1e-12)
    weights = np.exp(-wavy(theta, arrays))
    shares = (1 - weights / weights.mean(axis=0)).sum(axis=1) / 2000
    np.testing.assert_allclose(by_draw, shares, atol=1e-10)


def test_under_laplace_noise_only_rows_near_their_kink_need_all_draws(rng):
    sizes, arrays = [], {"x": rng.laplace(size=10_000)}

    def laplace(theta, arrays):
        values = -np.abs(arrays["x"] - theta[:, :1]) * np.exp(-theta[:, 1:]) - theta[:, 1:]
        sizes.append(values.size)
        return values

    centre = np.median(arrays["x"])
    theta = rng.normal([centre, np.log(np.abs(arrays["x"] - centre).mean())], 0.01, (2000, 2))
    pointwise, by_draw = scores(laplace, theta, arrays)
    assert sum(sizes) < 10_000 * 2000 / 2
    weights = np.exp(-laplace(theta, arrays))
    error = (weights / weights.mean(axis=0)).sum(axis=1).std() / np.sqrt(2000)
    assert abs(pointwise[:, 0].sum() + np.log(weights.mean(axis=0)).sum()) < error / 2
    assert np.sqrt(2000) * by_draw.std() == pytest.approx(error, rel=0.2)


def test_counted_rows_cost_what_the_distinct_ones_do(evaluations):
    table = pd.DataFrame({"x": np.arange(24) // 2, "y": np.arange(24) % 2, "n": 1000})
    fit = bz.fit(bz.Logistic("y ~ x", counts="n"), table, seed=1)
    evaluations.clear()
    loo = fit.loo()
    assert sum(evaluations) == 24 * 4000
    assert len(loo.pointwise) == 24_000
    # Each of the two parameters costs one, and their χ² varies by two.
    assert abs(loo.elpd - (24_000 * np.log(0.5) - 2)) < 4 * loo.mcse < 4 * 2 / np.sqrt(1000)


def test_matched_draws_have_the_moments_of_all_even_if_some_are_tied_together(rng):
    shares = rng.dirichlet([5, 9, 2], 1000)
    draws = {"shares": shares, "tiny": 1e-9 * rng.normal(shares[:, 0]), "one": np.ones(1000)}
    few = MatchedDraws.of(draws, 50).draws
    ours, theirs = (np.c_[d["shares"], 1e9 * d["tiny"], d["one"]] for d in (few, draws))
    assert len(ours) == 50
    np.testing.assert_allclose(ours.T @ ours / 50, theirs.T @ theirs / 1000)


@pytest.mark.parametrize("shape", [-0.3, 0.0, 0.3])
def test_a_rough_shape_is_that_of_a_pareto_tail(rng, shape):
    found = rough_shapes(stats.genpareto.rvs(shape, size=(50, 4000), random_state=rng))
    assert abs(found.mean() - shape) < 4 * found.std() / np.sqrt(50) < 0.07
