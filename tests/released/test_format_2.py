"""Fits that were saved in format 2 keep their draws, priors and predictions."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayeszoo as bz
from bayeszoo.models.base import is_ours
from bayeszoo.models.registry import families
from tests.helpers import exhaustive_unless, slow_unless
from tests.released import format_2

FOLDER = Path(__file__).parent / "format-2"
RECORDED = json.loads((FOLDER / "answers.json").read_text())
MODELS = [name for name in RECORDED if name != "pymc-model"]
FOLLOW_UP = format_2.training_table()["time"].max()
QUICK = ("cox-ties", "multiple-imputation", "meta-analysis", "survey", "beta-binomial", "ordinal")

# Of forty draws, and of Cox's medians.
pytestmark = pytest.mark.filterwarnings("ignore::bayeszoo.VerdictWarning")


def assert_same_answers(found, model):
    recorded = RECORDED[model]
    assert found.keys() == recorded.keys()
    assert found["draws"] == recorded["draws"]
    assert found.get("priors") == recorded.get("priors")
    assert found["means"] == pytest.approx(recorded["means"])
    assert found.get("elpd") == pytest.approx(recorded.get("elpd"))
    if model == "precision-formula":  # whose first draw is so vast that rounding gave it +506
        assert found["log_density"] < 0
    else:
        assert found.get("log_density") == pytest.approx(recorded.get("log_density"))
    predicted, released = (pd.DataFrame(answers["predictions"]) for answers in (found, recorded))
    if model.startswith("survey"):  # whose intervals were too narrow
        np.testing.assert_allclose(predicted.iloc[:, ::3], released.iloc[:, ::3], rtol=0.02)
        return
    if model.startswith("cox"):  # whose times ran past the follow-up
        is_within = released["upper"] < FOLLOW_UP - 1
        assert is_within.any()
        assert not (predicted > np.ceil(FOLLOW_UP)).any(axis=None)
        predicted, released = predicted[is_within], released[is_within]
    np.testing.assert_allclose(predicted, released, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("name", [slow_unless(name in QUICK, name) for name in MODELS])
def test_a_fit_keeps_its_meaning(name):
    assert_same_answers(format_2.answers(bz.load(FOLDER / f"{name}.nc")), name)


@pytest.mark.slow
@pytest.mark.parametrize("name", [exhaustive_unless(name in QUICK, name) for name in MODELS])
def test_a_fit_keeps_its_meaning_when_saved_again(name, tmp_path):
    fit = bz.load(FOLDER / f"{name}.nc")
    again = bz.load(bz.save(fit, tmp_path / "again.nc"))
    assert_same_answers(format_2.answers(again), name)


def test_the_fit_of_a_pymc_model_keeps_its_meaning():
    fit = bz.load(FOLDER / "pymc-model.nc", model=format_2.own_model())
    assert_same_answers(format_2.own_answers(fit), "pymc-model")


def test_every_model_of_that_release_has_a_saved_fit():
    saved = {model.family() for model in format_2.models().values()}
    assert list(format_2.models()) == MODELS
    assert len(saved) == 26
    assert saved <= {name for name, kind in families().items() if is_ours(kind)}
