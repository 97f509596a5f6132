import numpy as np
import pandas as pd
import pytest

import bayeszoo as bz
from tests.helpers import codes, message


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
        assert codes(bz.fit(family("y ~ x * g"), data.assign(y=y), seed=seed)) == set()


def test_collinear_columns_are_named_but_not_a_square(table, rng):
    table = table.assign(twin=table["x"] + rng.normal(0, 0.01, 80), year=2000 + table["t"])
    fit = bz.fit(bz.Linear("y ~ x + twin + year + I(year**2)"), table, seed=1)
    assert "Collinearity: 'x', 'twin' move" in message(fit, "collinearity")


def test_a_prior_in_conflict_is_named(table):
    model = bz.Linear("y ~ x + g", coefficients={"x": bz.Prior("Normal", mu=-1, sigma=0.2)})
    assert "prior on 'x' conflicts" in message(bz.fit(model, table, seed=1), "prior_conflict")
