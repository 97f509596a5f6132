"""Machines and tables that are not like a developer's."""

import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayeszoo as bz
from tests.helpers import run_python

MAIN_JOB = """
import bayeszoo as bz
fit = bz.fit(bz.Logistic("US ~ Advertising"), bz.dataset("carseats")[:100], seed=1)
bz.report(fit, "page.html")
print(fit.summary().to_csv())
"""


def test_two_fits_at_once_with_no_writable_home_and_no_compiler(tmp_path):
    (home := tmp_path / "home").touch()  # a file, which even root cannot write into
    environment = {"HOME": str(home), "PATH": str(Path(sys.executable).parent)}

    def run(name):
        (folder := tmp_path / name).mkdir()
        return run_python(MAIN_JOB, folder, **environment)

    with ThreadPoolExecutor() as pool:
        first, second = pool.map(run, "ab")
    assert (first.returncode, first.stderr, second.stderr) == (0, "", "")
    assert "Advertising" in first.stdout
    assert first.stdout == second.stdout


@pytest.mark.slow
def test_draws_by_rows_are_never_held_whole(rng):
    table = pd.DataFrame({"x": rng.normal(size=100_000)})
    table["y"] = rng.logistic(table["x"]) > 0
    tracemalloc.start()
    fit = bz.fit(bz.Logistic("y ~ x"), table, seed=1)
    assert len(fit.predict(table)) == len(fit.loo().pointwise) == len(table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.1 * 8 * 4000 * len(table)
    assert max(np.size(v) for node in fit.idata.subtree for v in node.data_vars.values()) == len(
        table
    )
