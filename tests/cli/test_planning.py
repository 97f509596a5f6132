import io

import pandas as pd
import pytest

import bayeszoo as bz
from bayeszoo.cli import main
from bayeszoo.cli.settings import parse_labelled

ARMS = pd.DataFrame({"arm": ["a", "b"]})
TRUTH = {"Intercept": 0, "arm[T.b]": bz.Prior.between("Normal", 0, 1), "sigma": 1}
GIVEN = ["--truth", "Intercept=0", "arm[T.b]=between(Normal, 0, 1)", "--truth", "sigma=1"]
CLAIM = "`arm[T.b]` > 0"


@pytest.fixture
def study(tmp_path):
    ARMS.to_csv(tmp_path / "arms.csv", index=False)
    return [str(tmp_path / "arms.csv"), "y ~ arm", "--seed", "1"]


def test_simulate_prints_the_librarys_table(study, capsys):
    assert main(["simulate", *study, *GIVEN, "--repeats", "3"]) == 0
    expected = bz.simulate(bz.Linear("y ~ arm"), ARMS, TRUTH, repeats=3, seed=1)
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(capsys.readouterr().out)), expected)


def test_plan_prints_the_librarys_table_and_writes_its_report(study, tmp_path, capsys):
    options = ["--success", CLAIM, "--repeats", "5,9", "--simulations", "2", "--format", "csv"]
    options += ["--null", "arm[T.b]=-1", "--report", str(page := tmp_path / "plan.html")]
    assert main(["plan", *study, *GIVEN, *options]) == 0
    chosen = {"repeats": [5, 9], "null": {"arm[T.b]": -1}, "simulations": 2, "seed": 1}
    expected = bz.plan(bz.Linear("y ~ arm"), ARMS, TRUTH, success=CLAIM, **chosen)
    printed = pd.read_csv(io.StringIO(capsys.readouterr().out), index_col=0)
    pd.testing.assert_frame_equal(printed, expected.whole_table)
    assert "Under the null hypothesis (arm[T.b] = -1)" in page.read_text()


@pytest.mark.parametrize(
    ("truth", "cause"),
    [
        ([], "either as --truth LABEL=VALUE or as --pilot"),
        (["--truth", "sigma"], "takes LABEL=VALUE"),
        (["--truth", "sigma=1", "sigma=2"], "gives 'sigma' twice"),
        (["--truth", "Intercept=logit(30)"], "logit takes a number between 0 and 1, not 30"),
        (["--truth", "Intercept=log(1/0)"], "log takes a number above 0"),
    ],
)
def test_a_truth_that_cannot_be_read_is_refused(study, truth, cause, capsys):
    assert main(["simulate", *study, *truth]) == 2
    assert cause in capsys.readouterr().err


def test_ratios_and_shares_are_put_on_their_links_scale():
    read = parse_labelled("--truth", ["a=logit(0.2)", "b=between(Normal, log(1/2), log(2))"])
    assert read["a"] == pytest.approx(-1.386294)
    assert read["b"].arguments == pytest.approx({"mu": 0, "sigma": 0.353653})


def test_a_label_may_hold_an_equals_sign():
    read = parse_labelled("--truth", ["sd(s(x, k=4))=HalfNormal(sigma=2)", "g[T.a=b] = -1"])
    assert read == {"sd(s(x, k=4))": bz.Prior("HalfNormal", sigma=2), "g[T.a=b]": -1}
