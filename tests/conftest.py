import matplotlib
import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

import bayeszoo as bz

matplotlib.use("agg")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def table(rng):
    """80 rows with a number, a factor, an exposure, and a response of each kind."""
    x, t = rng.normal(size=80), rng.uniform(1, 5, 80)
    g = rng.permutation(np.resize(["a", "b", "c"], 80))
    eta = 0.8 * x + 0.5 * (g == "b")
    return pd.DataFrame(
        {
            "x": x,
            "g": g,
            "t": t,
            "y": 1 + eta + rng.normal(0, 0.5, 80),
            "event": eta + rng.logistic(size=80) > 0,
            "count": rng.poisson(t * np.exp(eta)),
        }
    )


@pytest.fixture(scope="session")
def cars_fit():
    model = bz.Linear("Sales ~ Price + Advertising + ShelveLoc", baseline={"ShelveLoc": "Medium"})
    return bz.fit(model, bz.dataset("carseats"), seed=1)
