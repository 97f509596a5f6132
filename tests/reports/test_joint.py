"""The report, the table, the methods and the commands for a joint fit."""

import io
import re

import numpy as np
import pandas as pd
import pytest

import bayeszoo as bz
from bayeszoo.cli import main
from bayeszoo.reports.sentences.phrases import figure
from tests.helpers import run_python

pytestmark = pytest.mark.filterwarnings("ignore::bayeszoo.VerdictWarning")

CAUSAL = r"total effect|assigning|assigned|raises|lowers|causes"


def _table(count=150):
    rng = np.random.default_rng(0)
    arm, (x, first, second, third) = np.resize(["a", "b"], count), rng.normal(size=(4, count))
    m = (arm == "b") + 0.3 * x + first
    y = 0.6 * (arm == "b") + 0.7 * m + second
    return pd.DataFrame({"arm": arm, "x": x, "m": m, "y": y, "z": second + third, "seen": y > 1})


TABLE = _table()


@pytest.fixture(scope="module")
def mediated():
    model = bz.Joint(bz.Linear("m ~ arm + x"), bz.Linear("y ~ arm + x + m"))
    return bz.fit(model, TABLE, seed=1, draws=300)


@pytest.fixture(scope="module")
def correlated():
    return bz.fit(bz.Joint(bz.Linear("y ~ arm"), bz.Linear("z ~ arm")), TABLE, seed=1, draws=500)


def written(fit, folder, **options):
    return bz.report(fit, folder / "report.md", **options).read_text().replace("\\", "")


def stated(fit, line):
    return figure(bz.mediation(fit, "arm", mediator="m").loc[line])


@pytest.mark.slow
def test_a_report_leads_with_the_mediation_and_says_what_it_assumes(mediated, tmp_path):
    text = written(mediated, tmp_path, focus="arm", labels={"m": "Confidence"})
    short = text.partition("Can this be trusted?\n")[0]
    assert f"{stated(mediated, 'indirect')} goes with the difference in Confidence" in short
    assert "Nothing unmeasured lies behind both Confidence and y" in text
    assert not re.search(CAUSAL, text)
    pictures = re.findall(r"\]\((\S+\.(?:png|svg))\)", text)
    assert len(set(pictures)) == len(pictures) > 6


@pytest.mark.slow
@pytest.mark.exhaustive
def test_randomising_makes_only_the_total_an_effect(mediated, tmp_path):
    text = written(mediated, tmp_path, focus="arm", randomised=True)
    assert "The total effect on the mean of y of assigning arm b rather than a" in text
    assert "as m was not randomised" in text
    assert "effect" not in re.search(r"Of that, .*direct part\)", text)[0]


@pytest.mark.slow
def test_a_report_gives_the_correlation_and_code_that_fits_again(correlated, tmp_path):
    text = written(correlated, tmp_path)
    found = re.search(r"correlation of the noise of y and z is (\S+)", text)
    assert float(found[1]) == pytest.approx(correlated.draws()["cor(y, z)"].median(), abs=0.006)
    assert "Mediation" not in text
    assert "bz.Joint( bz.Linear('y ~ arm'), bz.Linear('z ~ arm'), )" in " ".join(text.split())


def test_a_table_has_a_column_for_each_response_and_the_mediation(mediated):
    table = bz.table(mediated, focus="arm")
    assert [header.partition(":")[0] for header in table] == ["m", "y"]
    assert list(table.loc["arm: b against a, indirect"]) == ["", stated(mediated, "indirect")]
    with pytest.raises(bz.InputError, match="focus adds a mediation"):
        bz.table(mediated["y"], focus="arm")


@pytest.mark.slow
def test_a_table_has_a_finding_that_is_of_no_one_part():
    model = bz.Joint(bz.Linear("y ~ arm"), bz.Linear("z ~ arm"), correlate_noise=False)
    fit = bz.fit(model, TABLE, seed=1, draws=300)
    (finding,) = (f for f in fit.verdict.concerns if f.code == "correlated_responses")
    assert finding.message[:40] in " ".join(bz.table(fit).notes)


def test_the_methods_describe_both_parts_and_cite_the_formula(mediated):
    methods = bz.methods(mediated)
    assert methods.paragraph.count("We modelled") == 2
    assert any("causal mediation analysis" in reference for reference in methods.references)


@pytest.mark.slow
def test_a_table_and_the_methods_have_the_correlation(correlated):
    cell = bz.table(correlated).loc["The noise of y and z"].iloc[-1]
    mean = correlated.summary().loc["cor(y, z)", "mean"]
    assert float(cell.split()[0]) == pytest.approx(mean, abs=0.006)
    assert "the noise of y and z be correlated" in bz.methods(correlated)


@pytest.mark.slow
def test_the_commands_fit_save_and_question_a_joint_model(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("table.csv", index=False)
    parts = ["m ~ arm", "--set", "sigma=1", "--and", "seen ~ arm + m", "--model", "logistic"]
    assert (
        main(["fit", "table.csv", *parts, "--seed", "1", "--draws", "300", "--save", "f.nc"]) == 0
    )
    fit = bz.load("f.nc")
    assert fit.model == bz.Joint(bz.Linear("m ~ arm", sigma=1), bz.Logistic("seen ~ arm + m"))

    def printed(*arguments):
        capsys.readouterr()
        assert main([*arguments, "--format", "csv"]) == 0
        return pd.read_csv(io.StringIO(capsys.readouterr().out), index_col=0)

    found = printed("mediation", "f.nc", "arm", "--mediator", "m")
    np.testing.assert_allclose(found["upper"], bz.mediation(fit, "arm", mediator="m")["upper"])
    found = printed("means", "f.nc", "--response", "m")
    np.testing.assert_allclose(found["estimate"], bz.means(fit["m"])["estimate"])
    assert main(["means", "f.nc"]) == 2
    assert "with --response" in capsys.readouterr().err


@pytest.mark.slow
def test_refusals_of_a_joint_model_do_not_load_pymc(tmp_path):
    refused = {
        ("fit", "example:auto", "weight ~ year", "--and", "mpg ~ wieght"): "Did you mean 'weight'",
        ("fit", "example:auto", "mpg ~ year", "--joint", "cor=1"): "goes with --and",
        ("mediation", "fit.nc", "year"): "--mediator",
        ("mediation", "fit.nc", "year", "--mediator", "m", "--prob", "2"): "prob",
    }
    source = f"""
import sys
from bayeszoo.cli import main
assert all(main(arguments) == 2 for arguments in {list(refused)})
assert "pymc" not in sys.modules
"""
    result = run_python(source, tmp_path)
    assert result.returncode == 0, result.stderr
    for cause, message in zip(refused.values(), result.stderr.splitlines(), strict=True):
        assert cause in message
