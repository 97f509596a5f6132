"""A plan's figure and report say what it found, and no more."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayeszoo as bz
from bayeszoo.figures.planning.power import exact_interval
from bayeszoo.reports.document import Banner, Code, Table
from bayeszoo.reports.planning.report import plan_document
from tests.reports.reading import text_of

ARMS = pd.DataFrame({"arm": ["a", "b"], "name": ["not for", "the report"]})
TRUTH = {"Intercept": 0, "arm[T.b]": 0.5, "sigma": 1}
MODEL = bz.Linear("y ~ arm", coefficients=bz.Prior("Normal", mu=0, sigma=2))


def planned(truth=TRUTH, **options):
    return bz.plan(MODEL, ARMS, truth, success="`arm[T.b]` > 0", seed=1, cores=1, **options)


@pytest.fixture(scope="module")
def small():
    return planned(repeats=[30, 10, 20], simulations=2)


def with_counts(plan, successes, false=(2, 2, 2), failed=(0, 0, 0)):
    """The plan, as if so many of 100 studies had come out so at 20, 40 and 60 rows."""
    studies = plan.studies.drop_duplicates(["scenario", "repeats"])
    studies = studies.loc[studies.index.repeat(100)].reset_index(drop=True)
    rank, size = studies.index % 100, studies["repeats"] // 10 - 1
    is_truth = studies["scenario"] == "truth"
    success = rank < np.where(is_truth, np.take(successes, size), np.take(false, size))
    fails = is_truth & (rank >= 100 - np.take(failed, size))
    studies = studies.assign(success=success, probability=1.0 * success)
    studies.loc[fails, ["failure", "reason"]] = "refused", "It had one class."
    return replace(plan, studies=studies, simulations=100)


def blocks(plan, kind):
    sections = plan_document(plan).sections
    return [block for section in sections for block in section.blocks if isinstance(block, kind)]


def words(plan, tmp_path):
    return " ".join(text_of(bz.report(plan, tmp_path / "plan.html")).split())


@pytest.mark.parametrize("hits", [0, 3, 100])
def test_the_monte_carlo_interval_is_the_exact_binomial_one(hits):
    expected = stats.binomtest(hits, 100).proportion_ci()
    np.testing.assert_allclose(exact_interval(hits / 100, 100), expected, atol=1e-9)


@pytest.mark.parametrize(
    ("successes", "severity", "expected"),
    [
        # binom.test(90, 100) gives 0.824 to 0.951.
        (
            (50, 90, 99),
            "ok",
            "With 40 rows, the power is 90% (95% Monte Carlo interval 82% to 95%)",
        ),
        ((50, 81, 99), "ok", "80% or more, though Monte Carlo error allows less."),
        ((85, 70, 90), "ok", "With 60 rows"),
        ((20, 50, 60), "warning", "the largest simulated size, and it falls short of 80%."),
        ((20, 50, 79), "warning", "falls short of 80%, though Monte Carlo error allows that."),
    ],
)
def test_the_banner_claims_only_a_size_that_was_reached(small, successes, severity, expected):
    (banner,) = blocks(with_counts(small, successes), Banner)
    assert banner.severity == severity
    assert expected in banner.text


def test_remarks_failures_and_a_high_false_success_are_in_the_summary(small, tmp_path):
    plan = with_counts(small, (50, 90, 99), false=(2, 2, 15), failed=(7, 0, 0))
    plan = replace(plan, remarks=("Some rows have a gap.",))
    text = words(plan, tmp_path).partition("A study is made of")[0]
    assert "Some rows have a gap." in text
    assert "With 60 rows, false success is above 2.5% by more than Monte Carlo error." in text
    assert "The fit failed in 7 of all 600 simulated studies. Those had 20 rows." in text
    assert blocks(plan, Banner)[0].severity == "warning"


def test_the_figure_has_each_rate_by_size_and_the_failures(small):
    power, false = with_counts(small, (50, 90, 99), (1, 2, 3), (7, 0, 0)).plot().axes
    assert power.lines[1].get_xydata().tolist() == [[20, 0.5], [40, 0.9], [60, 0.99]]
    assert power.lines[2].get_xydata().tolist() == [[20, 0.07]]
    assert false.lines[1].get_ydata().tolist() == [0.01, 0.02, 0.03]


def test_the_report_has_the_models_columns_and_the_source_of_each_prior(small):
    design, priors, *_ = blocks(small, Table)
    assert design.header == ["arm"]
    sources = {label: row[1] for label, row in zip(priors.index, priors.rows, strict=True)}
    assert sources == {"Intercept": "default", "arm[T.b]": "given", "sigma": "default"}


def test_an_uncertain_truth_gives_an_assurance_that_its_code_gives_again(tmp_path):
    plan = planned(TRUTH | {"arm[T.b]": bz.Prior.between("Normal", 0, 1)}, repeats=9, simulations=3)
    text = words(plan, tmp_path)
    assert "the column power is the assurance" in repr(plan)
    assert "With 18 rows, the assurance is" in text
    assert "each simulated study drew its own from the distributions below" in text
    assert "Normal(mu=0.5, sigma=0.2551)" in text
    exec(blocks(plan, Code)[-1].text, names := {})
    pd.testing.assert_frame_equal(names["plan"].studies, plan.studies)


def test_ratios_and_shares_are_given_in_plain_terms(tmp_path):
    prior = bz.Prior.between("Normal", np.log(1 / 4), np.log(4))
    model = bz.Binomial("k ~ arm", trials="n", coefficients=prior)
    truth = {"Intercept": np.log(1 / 9), "arm[T.b]": np.log(0.3)}
    options = {"success": "`arm[T.b]` < 0", "simulations": 1, "null": False, "seed": 1}
    plan = bz.plan(model, ARMS.assign(n=200), truth, **options)
    _, priors, truths, _ = blocks(plan, Table)
    assert priors.rows[1][0].endswith("95% from -1.386 to 1.386, or odds ratio 0.25 to 4")
    assert [row[1] for row in truths.rows] == ["10% where every term is zero", "odds ratio 0.3"]
    exec(blocks(plan, Code)[-1].text, names := {})
    pd.testing.assert_frame_equal(names["plan"].studies, plan.studies)


def test_the_design_is_described_whole(small):
    def described(rows):
        table = blocks(replace(small, arguments=small.arguments | {"rows": rows}), Table)[0]
        return dict(zip(table.index, table.rows, strict=True))

    assert described(ARMS.loc[[0] * 20 + [1] * 10]) == {"20": ["a"], "10": ["b"]}
    assert described(pd.DataFrame({"arm": range(30)})) == {
        "arm": ["30 different values, from 0 to 29"]
    }


@pytest.mark.slow
def test_a_pilots_estimates_stand_for_the_truth(small):
    pilot = bz.fit(MODEL, small.study(30), seed=1)
    truth = blocks(planned(pilot, repeats=5, simulations=2, null=False), Table)[2]
    shown = [float(row[0].split()[0]) for row in truth.rows]
    np.testing.assert_allclose(shown, pilot.summary()["mean"][truth.index], atol=0.01)


@pytest.mark.slow
def test_a_fits_report_can_include_the_plan(small, tmp_path):
    fit = bz.fit(MODEL, small.study(30), seed=1)
    text = text_of(bz.report(fit, tmp_path / "fit.html", include=[small]))
    assert "Plan of the study" in text
    assert "False success, or the type I error rate" in " ".join(text.split())
