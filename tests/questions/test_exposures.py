"""Rates under an offset."""

import re

import numpy as np
import pandas as pd
import pytest

import bayeszoo as bz

# A nearly empty place with a huge rate, and two towns.
PLACES = pd.DataFrame(
    {
        "kind": ["park", "town", "town"] * 2,
        "lit": ["no"] * 3 + ["yes"] * 3,
        "people": [10, 9000, 11000] * 2,
        "hurt": [200, 900, 1100, 100, 450, 550],
    }
)
OVERALL = PLACES.groupby("lit")["hurt"].sum() / 20_010 * 10_000


@pytest.fixture(scope="module", params=["log(people)", "log(people / 1000)"])
def fit(request):
    return bz.fit(bz.Poisson(f"hurt ~ kind + lit + offset({request.param})"), PLACES, seed=1)


@pytest.mark.parametrize("rows", [None, PLACES])
def test_a_rate_is_the_total_over_the_total_exposure(fit, rows):
    rates = bz.means(fit, by="lit", at={"people": 10_000}, rows=rows)
    assert rates["estimate"].tolist() == pytest.approx(OVERALL.tolist(), rel=0.01)
    assert "each by its own 'people'" in rates.attrs["averaged"]


def test_rows_with_one_exposure_count_alike(fit):
    rows = PLACES.assign(people=10_000)
    plain = np.median(fit.estimate_draws(rows).mean(axis=1))
    assert bz.means(fit, rows=rows)["estimate"].item() == pytest.approx(plain, rel=0.005)


def test_a_report_speaks_of_the_overall_rate(fit, tmp_path):
    bz.report(fit, tmp_path / "rates.md", focus="lit")
    text = (tmp_path / "rates.md").read_text()
    stated = re.search(r"people at 10,000, the mean of hurt is ([\d,]+)", text)[1]
    assert float(stated.replace(",", "")) == pytest.approx(OVERALL["no"], rel=0.01)
    assert "Rows count by their own people" in text
