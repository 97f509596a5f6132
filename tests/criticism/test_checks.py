import re
from pathlib import Path

import pytest

import bayeszoo as bz
from bayeszoo.criticism import checks
from bayeszoo.criticism.checks import BUDGET, CHECKS, Check
from bayeszoo.data.responses import Counts
from bayeszoo.findings import Finding
from bayeszoo.properties import Property
from tests.helpers import codes, message

ROOT = Path(__file__).parents[2]
CODES = {code for check in CHECKS for code in (check.codes or "").split()}
CODES.add("correlated_responses")  # which is of a whole Joint, and not of one response


def test_the_checks_stay_within_the_budget_of_false_alarms():
    assert sum(check.false_alarms for check in CHECKS) <= BUDGET


def test_the_list_has_each_code_that_is_raised_and_the_manual_explains_it():
    source = "".join(p.read_text("utf-8") for p in (ROOT / "bayeszoo/criticism").rglob("*.py"))
    raised = re.findall(r'(?:Finding|_finding)\(\s*"(\w+)"', source)
    assert set(raised) == CODES
    manual = (ROOT / "docs/reports.md").read_text("utf-8")
    first_cells = " ".join(re.findall(r"^\|([^|]*)\|", manual, re.MULTILINE))
    assert set(re.findall(r"`(\w+)`", first_cells)) >= CODES


def speaks(case):
    yield Finding("spoke", f"At {case.false_alarms}, after {sorted(case.found)}.")


def refuses(case):
    raise bz.InputError("Too wild.")


@pytest.fixture
def fit(table):
    return bz.fit(bz.Linear("y ~ x"), table, seed=1)


@pytest.mark.parametrize(
    "unmet",
    [
        {"needs": Property.NORMAL_NOISE | Property.POISSON_VARIANCE},
        {"unless": Property.NORMAL_NOISE},
        {"response": Counts},
        {"auxiliary": "se"},
        {"min_rows": 81},
    ],
    ids=str,
)
def test_a_check_is_skipped_unless_all_that_it_requires_holds(unmet, fit, monkeypatch):
    met = Check(speaks, "spoke", Property.NORMAL_NOISE, 0.001, min_rows=80)
    monkeypatch.setattr(checks, "CHECKS", [met, Check(speaks, "spoke", **unmet), met])
    said = [finding.message for finding in fit.verdict.findings]
    assert said == ["At 0.001, after [].", "At 0.001, after ['spoke']."]


@pytest.mark.filterwarnings("ignore::bayeszoo.VerdictWarning")
def test_draws_that_failed_are_not_criticised_but_their_table_is(table, monkeypatch):
    listed = [Check(refuses, None), Check(speaks, "spoke", needs_draws=False)]
    monkeypatch.setattr(checks, "CHECKS", listed)
    fit = bz.fit(bz.Linear("y ~ x"), table, sampler="mh", draws=50, seed=1)
    assert not fit.verdict.ok
    assert "spoke" in codes(fit)


def test_only_a_check_that_simulates_may_be_refused(fit, monkeypatch):
    monkeypatch.setattr(checks, "CHECKS", [Check(refuses, None)])
    with pytest.raises(bz.InputError, match="Too wild"):
        _ = fit.verdict
    listed = [Check(refuses, None, simulates=True), Check(speaks, "spoke")]
    monkeypatch.setattr(checks, "CHECKS", listed)
    assert "spoke" in codes(fit)


def test_collinear_columns_under_shrinkage_are_a_note(table):
    fit = bz.fit(bz.Ridge("y ~ x + copy"), table.assign(copy=table["x"]), seed=1)
    assert "collinearity" in {note.code for note in fit.verdict.notes}
    assert "drop" not in message(fit, "collinearity")


@pytest.mark.filterwarnings("ignore::bayeszoo.VerdictWarning")
@pytest.mark.slow
def test_the_same_groups_under_two_names_are_pointed_out(table):
    model, table = bz.Linear("y ~ (1 | g) + (1 | name)"), table.assign(name="the " + table["g"])
    fit = bz.fit(model, table, sampler="mh", draws=50, seed=1)
    assert "'g' and 'name' make the same groups" in message(fit, "collinearity")
