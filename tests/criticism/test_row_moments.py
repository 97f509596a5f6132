import numpy as np
import pandas as pd
import pytest

import bayeszoo as bz
from bayeszoo.criticism.dependence.clusters import _influences
from bayeszoo.criticism.influence import _uncertain_rows
from bayeszoo.criticism.row_moments import row_moments
from bayeszoo.fitting import posterior_of

ROWS = 25_000


@pytest.fixture(scope="module")
def posterior():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(ROWS, 2)), columns=["x", "z"])
    table["y"] = rng.normal(table["x"])
    table.loc[77, ["x", "y"]] = 15, 0
    return posterior_of(bz.fit(bz.Linear("y ~ x + z", sigma=1), table, seed=1))


def variances(posterior, spoil):
    counts = []

    def measure(draws, predictor):
        counts.append(len(draws["Intercept"]))
        return lambda rows: predictor.estimate(rows).var(axis=0) + spoil(counts[-1])

    return row_moments(posterior, posterior.stacked, 400, measure), counts


def test_few_draws_give_the_variance_that_all_do(posterior):
    found, counts = variances(posterior, lambda count: 0)
    assert counts == [64]
    expected = posterior.predictor.estimate(posterior.design.training[:50]).var(axis=0)
    np.testing.assert_allclose(found[:50], expected, rtol=1e-6)


def test_plain_draws_take_over_where_matched_ones_give_no_number(posterior):
    found, counts = variances(posterior, lambda count: 0 if count == 400 else np.nan)
    assert counts == [64, 400]
    assert np.isfinite(found).all()


def test_each_rows_pull_on_a_slope_is_that_of_least_squares(posterior):
    rows = posterior.design.training
    matrix = np.c_[rows.predictors, np.ones(ROWS)]
    cov = np.linalg.inv(matrix.T @ matrix)
    residuals = rows.response - matrix @ cov @ matrix.T.dot(rows.response)
    expected = matrix @ cov[0] * residuals / np.sqrt(cov[0, 0])
    for half in _influences(posterior, [0])[..., 0]:
        # Each of three covariances is known from 2,000 draws.
        assert np.linalg.norm(half - expected) < 3 * np.sqrt(3 / 2000) * np.linalg.norm(expected)


def test_one_influential_row_is_picked_out_of_many(posterior):
    assert list(_uncertain_rows(posterior)) == [77]
