import numpy as np
import pandas as pd
import pytest

import bayeszoo as bz
from tests.helpers import assert_same_posterior


@pytest.mark.parametrize("sampler", ["exact", "importance"])
def test_an_intercept_prior_is_on_the_printed_intercept(rng, sampler):
    year = np.arange(1990.0, 2011)
    y = 5 + 0.3 * (year - 2000) + rng.normal(size=21)
    model = bz.Linear(
        "y ~ year",
        intercept=bz.Prior("Normal", mu=-100, sigma=20),
        coefficients=bz.Prior("Normal", mu=0, sigma=1),
        sigma=1,
    )
    summary = bz.fit(model, pd.DataFrame({"y": y, "year": year}), sampler=sampler, seed=1).summary()
    matrix, prior_precision = np.c_[np.ones(21), year], np.diag([1 / 400, 1])
    covariance = np.linalg.inv(matrix.T @ matrix + prior_precision)
    mean = covariance @ (matrix.T @ y + prior_precision @ [-100, 0])
    assert list(summary.index) == ["Intercept", "year"]
    assert (abs(summary["mean"] - mean) < 4 * summary["mcse"]).all()
    np.testing.assert_allclose(summary["sd"], np.sqrt(np.diag(covariance)), rtol=0.06)


@pytest.mark.parametrize(
    "sigma",
    [bz.Prior("Uniform", lower=0.55, upper=3), bz.Prior("LogNormal", mu=1, sigma=1e-4)],
    ids=["bounded", "narrow"],
)
def test_exact_draws_follow_any_prior_on_sigma(table, sigma):
    model = bz.Linear("y ~ x + g", sigma=sigma)
    exact, chains = (bz.fit(model, table, sampler=s, seed=1).summary() for s in ("exact", "mh"))
    assert_same_posterior(exact, chains)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: bz.Prior("normal"), "Did you mean 'Normal'"),
        (lambda: bz.Prior("Normal", sd=1), "Unknown argument.*'sigma'"),
        (lambda: bz.Prior("Normal", sigma=-1), "out of range"),
        (lambda: bz.Prior("Normal", mu="a"), "must be numbers"),
        (lambda: bz.Prior("Gamma"), "not a valid"),
        (lambda: bz.Linear("y ~ x", sigma=bz.Prior("Normal", mu=1)), "negative values"),
        (lambda: bz.Linear("y ~ x", sigma=0), "above 0"),
        (lambda: bz.Linear("y ~ x", intercept=3), "must be a bz.Prior"),
        (lambda: bz.Linear("y ~ x", sigm=1), "Did you mean 'sigma'"),
        (lambda: bz.Poisson("y ~ x", sigma=1), "Unknown setting"),
    ],
)
def test_a_bad_prior_or_setting_is_refused(make, cause):
    with pytest.raises(bz.InputError, match=cause):
        make()


def test_flat_priors_on_redundant_columns_are_refused(table):
    model = bz.Linear("y ~ x + copy + t", coefficients=bz.Prior("Flat"))
    with pytest.raises(bz.InputError, match="'x', 'copy':"):
        bz.fit(model, table.assign(copy=2 * table["x"]), sampler="mh")
