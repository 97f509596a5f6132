"""Fits that were saved in format 2 keep their draws, priors and predictions."""

import json
from pathlib import Path

import numpy as np
import pytest

import bayeszoo as bz
from bayeszoo.models.base import is_ours
from bayeszoo.models.registry import families
from tests.helpers import exhaustive_unless, slow_unless
from tests.released import format_2

FOLDER = Path(__file__).parent / "format-2"
ANSWERS = json.loads((FOLDER / "answers.json").read_text())
OWN_ANSWERS = ANSWERS.pop("pymc-model")
QUICK = ("cox-ties", "multiple-imputation", "meta-analysis", "survey", "beta-binomial", "ordinal")


def assert_same_answers(found, recorded):
    assert found.keys() == recorded.keys()
    assert found["draws"] == recorded["draws"]
    assert found.get("priors") == recorded.get("priors")
    assert found["means"] == pytest.approx(recorded["means"])
    for name in ("log_density", "elpd"):
        assert found.get(name) == pytest.approx(recorded.get(name))
    for column, values in recorded["predictions"].items():
        np.testing.assert_allclose(found["predictions"][column], values, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("name", [slow_unless(name in QUICK, name) for name in ANSWERS])
def test_a_fit_keeps_its_meaning(name):
    assert_same_answers(format_2.answers(bz.load(FOLDER / f"{name}.nc")), ANSWERS[name])


@pytest.mark.slow
@pytest.mark.parametrize("name", [exhaustive_unless(name in QUICK, name) for name in ANSWERS])
def test_a_fit_keeps_its_meaning_when_saved_again(name, tmp_path):
    fit = bz.load(FOLDER / f"{name}.nc")
    again = bz.load(bz.save(fit, tmp_path / "again.nc"))
    assert_same_answers(format_2.answers(again), ANSWERS[name])


@pytest.mark.filterwarnings("ignore::bayeszoo.VerdictWarning")  # of forty draws
def test_the_fit_of_a_pymc_model_keeps_its_meaning():
    fit = bz.load(FOLDER / "pymc-model.nc", model=format_2.own_model())
    assert_same_answers(format_2.own_answers(fit), OWN_ANSWERS)


def test_every_model_of_that_release_has_a_saved_fit():
    saved = {model.family() for model in format_2.models().values()}
    assert format_2.models().keys() == ANSWERS.keys()
    assert len(saved) == 26
    assert saved <= {name for name, kind in families().items() if is_ours(kind)}
