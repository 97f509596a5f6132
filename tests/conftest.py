import gc
import os

import matplotlib
import numpy as np
import pandas as pd
import pytensor
import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

import bayeszoo as bz
from bayeszoo._support import runtime
from tests.zoo import LATER, VARIANTS

matplotlib.use("agg")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Take the contract suite model by model, so that one worker fits each and keeps its graphs."""
    places = [i for i, item in enumerate(items) if item.path.name == "test_contract.py"]

    def model(item):
        return item.callspec.params.get("name", "") if hasattr(item, "callspec") else ""

    for place, item in zip(places, sorted((items[i] for i in places), key=model), strict=True):
        items[place] = item
    for item in items:
        is_later = item.path.name == "test_contract.py" and model(item) in LATER | VARIANTS
        if is_later and item.originalname != "test_the_graphs_density_equals_scipys":
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session", autouse=True)
def share_of_the_cores():
    """Workers divide the cores, so a test of threads or forks must ask for `cores=2`."""
    share = max(runtime._available_cores() // int(os.getenv("PYTEST_XDIST_WORKER_COUNT", "1")), 1)
    gc.freeze()  # or every full collection walks all that PyMC and the rest have imported
    gc.set_threshold(100_000)  # collections would still take a tenth of the time
    with pytest.MonkeyPatch.context() as patch, threadpool_limits(share):
        patch.setattr(runtime, "_available_cores", lambda: share)
        yield


@pytest.fixture(scope="session", autouse=True)
def no_c_compiler():
    """Or the graphs that tests build for themselves would compile C to fold each constant."""
    with pytensor.config.change_flags(cxx=""):
        yield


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
