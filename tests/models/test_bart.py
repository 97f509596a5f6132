"""BART: its trees against stochtree's own sums, its posterior, and the check of its chains."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import special, stats
from sklearn import datasets

import bayeszoo as bz
from bayeszoo.diagnostics import tree_chains
from bayeszoo.fitting import posterior_of
from bayeszoo.models.bart import priors
from bayeszoo.models.bart.engine import Chain, Positions
from bayeszoo.models.bart.forests import LEAF, Forest, Sums
from bayeszoo.models.bart.tree_sampler import TreeSampler, latent_scores
from bayeszoo.questions.answers import Gate
from tests.helpers import codes, run_python
from tests.zoo import zoo_table

RELEASED = Path(__file__).parents[1] / "released"
TABLE = zoo_table(120).assign(event=lambda t: abs(t["x"] - 2) < 0.7)
QUICK = {"draws": 200, "seed": 1, "cores": 1}


@pytest.fixture(scope="module")
def classes():
    return bz.fit(bz.BART("event ~ x + g", trees=20), TABLE, **QUICK)


def test_our_forest_gives_stochtrees_sums_in_the_datas_units():
    rng = np.random.default_rng(0)
    x = np.c_[-np.exp(rng.normal(size=90)), rng.integers(2, size=90), np.ones(90), rng.random(90)]
    y = np.sin(x[:, 0]) + x[:, 1] * (x[:, 3] > 0.5)
    chain, forests, expected = Chain(Positions(x), np.full(4, 0.25), 6, 0.5, 1), [], []
    for sweep in range(40):
        chain.sweep(y, 0.01, from_root=sweep < 2)
        forests.append(chain.forest())
        expected.append(chain.sums)
    np.testing.assert_allclose(Sums(forests)(x), expected, atol=1e-10)
    assert forests[-1].size.max() > 7
    counts = np.bincount(forests[-1].column + 1, minlength=5)[1:]
    np.testing.assert_array_equal(chain.split_counts(), counts)


def test_a_threshold_goes_left_and_a_tree_may_be_one_leaf():
    stump = Forest(np.array([3, 1]), np.array([0, LEAF, LEAF, LEAF]), np.array([2.0, 10, 20, 1]))
    bare = Forest(np.array([1, 1]), np.array([LEAF, LEAF]), np.array([3.0, 4]))
    x = np.array([[1.0], [2], [3]])
    assert Sums([stump, bare])(x).tolist() == [[11, 11, 21], [7, 7, 7]]
    assert Sums([bare])(x).tolist() == [[7, 7, 7]]


@pytest.mark.parametrize(("eta", "event"), [(0.5, 1), (0.5, 0), (-40, 1), (40, 0)])
def test_latent_scores_are_truncated_normals(eta, event):
    scores = latent_scores(np.full(2000, eta), np.full(2000, event), np.random.default_rng(0))
    law = stats.truncnorm(*((-eta, np.inf) if event else (-np.inf, -eta)), loc=eta)
    assert stats.kstest(scores, law.cdf).pvalue > 0.001


def test_the_noises_prior_follows_least_squares():
    chosen = priors.TreePriors.of(bz.BART("y ~ x").design(TABLE))
    residuals = TABLE["y"] - np.polyval(np.polyfit(TABLE["x"], TABLE["y"], 1), TABLE["x"])
    law = stats.invgamma(priors.SHAPE, scale=chosen.noise_scale * chosen.unit**2)
    assert law.cdf(residuals.var(ddof=2)) == pytest.approx(0.9)


def test_chances_are_the_probit_of_the_sums_that_were_sampled(classes):
    chances = posterior_of(classes).predictor.estimate(posterior_of(classes).design.training)
    sums = special.ndtri(chances[..., 1]) - special.ndtri(TABLE["event"].mean())
    sampled = classes.idata["backfitting"]["mean"].values.reshape(4, -1)
    np.testing.assert_allclose(sums.reshape(4, 200, -1).mean(axis=1), sampled, atol=1e-6)
    assert bz.score(classes, TABLE)["accuracy"] > 0.9


def test_the_verdict_says_what_it_does_not_show(classes):
    (note,) = (f for f in classes.verdict.notes if f.code == "tree_chains")
    assert classes.verdict.ok
    assert "does not show" in note.message
    assert bz.diagnose(classes.idata).findings == (note,)
    assert "Bernoulli(Φ(η))" in (text := bz.methods(classes))
    assert "Chipman, H. A." in text
    assert "R-hat" not in text


def test_the_stated_error_is_that_of_the_mean_of_the_chains():
    """Each chain keeps to its own 30% of a posterior whose variance is one."""
    means = np.random.default_rng(0).normal(0, np.sqrt(0.3), (4, 5000))
    moments = {"mean": ("entry", means.ravel()), "variance": ("entry", np.full(means.size, 0.7))}
    groups = {
        "posterior": xr.Dataset(coords={"chain": range(4)}),
        "backfitting": xr.Dataset(moments),
    }
    stated = tree_chains.prediction_error(xr.DataTree.from_dict(groups))
    assert stated == pytest.approx(means.mean(axis=0).std(), rel=0.04)


def test_chains_that_stay_apart_fail():
    """Five trees must be deep to follow a surface with no noise, and deep trees are stuck."""
    x, y = datasets.make_friedman1(140, 5, noise=0, random_state=0)
    table = pd.DataFrame(x).add_prefix("x").assign(y=y)
    with pytest.warns(bz.VerdictWarning, match="disagreement.*trees=200"):
        fit = bz.fit(bz.BART("y ~ .", trees=5), table, **QUICK)
    assert not fit.verdict.ok


def test_one_chain_cannot_be_checked():
    with pytest.warns(bz.VerdictWarning, match="One chain"):
        fit = bz.fit(bz.BART("y ~ x", trees=5), TABLE, chains=1, **QUICK)
    assert "tree_chains" in codes(fit)


@pytest.mark.parametrize("count", [800, 202])
def test_an_answer_on_which_the_chains_disagree_is_doubted_in_a_fit_that_is_ok(classes, count):
    gate, draws = Gate(posterior_of(classes), 0.95), np.random.default_rng(0).normal(size=count)
    assert gate.answer(draws).doubt is None
    assert gate.answer(draws + 4 * (np.arange(count) < count / 4)).doubt.code == "unstable"


@pytest.mark.slow
def test_a_level_of_three_rows_can_have_an_effect():
    table = TABLE.assign(rare=np.arange(len(TABLE)) < 3)
    table["y"] += 8 * table["y"].std() * table["rare"]
    fit = bz.fit(bz.BART("y ~ x + g + rare", trees=20), table, **QUICK)
    found = bz.contrasts(fit, "rare", draws=True).mean().item()
    assert found == pytest.approx(8 * TABLE["y"].std(), rel=0.25)


@pytest.mark.slow
@pytest.mark.parametrize("version", [1, 2])
def test_a_released_fit_keeps_its_priors_when_saved_again(version, tmp_path):
    old = bz.load(RELEASED / f"format-{version}" / "bart.nc")
    again = bz.load(bz.save(old, tmp_path / "again.nc"))
    assert priors.TreePriors.of(posterior_of(again).design).noise_scale == 0.15
    assert "particle Gibbs" in bz.methods(again)


def test_a_released_fit_of_classes_keeps_its_logistic_link(tmp_path):
    """The release fitted `BART("event ~ x + g", trees=5)` to 60 rows, with 2 × 20 draws."""
    old = bz.load(RELEASED / "bart-classes.nc")
    rows = pd.DataFrame({"x": [0.1257302210933933, -0.1321048632913019], "g": ["a", "b"]})
    for fit in old, bz.load(bz.save(old, tmp_path / "again.nc")):
        chances = fit.predict(rows)[["p_True", "p_True_lower"]]
        np.testing.assert_allclose(chances, [[0.69733915, 0.42845597], [0.43797407, 0.17775006]])
        assert "logistic(η)" in bz.methods(fit)


def test_bad_input_is_refused(monkeypatch):
    with pytest.raises(bz.InputError, match="at least 3 rows"):
        bz.fit(bz.BART("y ~ x"), TABLE[:2])
    with pytest.raises(bz.InputError, match="Rows × trees"):
        bz.fit(bz.BART("y ~ x", trees=10**7), TABLE)
    monkeypatch.setitem(sys.modules, "stochtree", None)
    with pytest.raises(bz.InputError, match=r"bayeszoo\[bart\]"):
        bz.fit(bz.BART("y ~ x"), TABLE)


@pytest.mark.slow
@pytest.mark.exhaustive
def test_it_beats_a_line_on_friedmans_function_and_predicts_without_its_engine(tmp_path):
    x, y = datasets.make_friedman1(700, 10, noise=1, random_state=0)
    table = pd.DataFrame(x).add_prefix("x").assign(y=y)
    train, test = table[:300], table[300:]
    trees, line = (bz.fit(family("y ~ ."), train, seed=1) for family in (bz.BART, bz.Linear))
    assert bz.score(trees, test)["rmse"] < 0.7 * bz.score(line, test)["rmse"]
    important = trees.summary()["mean"].drop("sigma").nlargest(5).index
    assert set(important) == {f"importance[x{i}]" for i in range(5)}

    bz.save(trees, tmp_path / "trees.nc")
    test.to_parquet(tmp_path / "test.parquet")
    source = """
import sys
sys.modules["stochtree"] = None
import bayeszoo as bz
bz.load("trees.nc").predict(bz.read_table("test.parquet")).to_parquet("out.parquet")
"""
    assert run_python(source, tmp_path).stderr == ""
    np.testing.assert_array_equal(pd.read_parquet(tmp_path / "out.parquet"), trees.predict(test))


def prior_tree(x, rng, depth=0):
    """Standard normal leaves at the rows, by the stated prior. It knows nothing of the sampler."""
    column = x[:, rng.integers(x.shape[1])]
    if rng.random() > priors.SPLIT_CHANCE / (1 + depth) ** priors.SPLIT_DECAY or not np.ptp(column):
        return np.full(len(x), rng.normal())
    values, left = np.empty(len(x)), column <= rng.uniform(column.min(), column.max())
    values[left], values[~left] = (prior_tree(x[side], rng, depth + 1) for side in (left, ~left))
    return values


@pytest.mark.slow
@pytest.mark.exhaustive
@pytest.mark.parametrize("link", ["identity", "probit"])
def test_calibration_under_a_prior_that_is_fixed_beforehand(link):
    """The default prior follows the responses, so its level, unit and noise are fixed here."""
    rng, trees, draws, ranks = np.random.default_rng(0), 20, 250, []
    x = np.c_[np.linspace(0, 1, 40), rng.permutation(np.linspace(0, 1, 40)), np.arange(40) % 2]
    prior = priors.TreePriors(link, 0.0, 1.0, None)
    prior = replace(prior, noise_scale=0.3) if link == "identity" else prior

    def quantities(eta, sigma):
        contrast = eta[..., 1::2].mean(axis=-1) - eta[..., ::2].mean(axis=-1)
        found = [eta[..., 0], eta[..., 20], contrast, eta.std(axis=-1)]
        return np.array(found + [sigma] * (link == "identity"))

    for seed in range(100):
        tau, sigma = np.sqrt([prior.leaf_scale / trees, 0.3] / rng.gamma(priors.SHAPE, size=2))
        eta, noise = tau * sum(prior_tree(x, rng) for _ in range(trees)), rng.normal(size=len(x))
        y = eta + sigma * noise if link == "identity" else 1 * (eta + noise > 0)
        sampler = TreeSampler(x, y, np.full(3, 1 / 3), trees, prior)
        named, kept = sampler.chain(draws, seed, lambda done: None)
        sums = Sums(Forest(kept["size"], kept["column"], kept["value"]).split(trees))(x)
        below = quantities(sums, named.get("sigma")) < quantities(eta, sigma)[:, None]
        ranks.append((below.sum(axis=1) + rng.random(len(below))) / (draws + 1))
    p_values = [stats.kstest(column, "uniform").pvalue for column in np.transpose(ranks)]
    inside = np.mean(np.abs(np.array(ranks) - 0.5) < 0.475, axis=0)
    print(np.round(p_values, 3), inside)
    assert min(p_values) > 0.002
    assert inside.min() > 0.88


@pytest.mark.parametrize(("response", "count"), [("coded", 1), ("C(coded)", 0), ("y", 0)])
def test_classes_that_are_fitted_as_numbers_are_pointed_out(response, count):
    model = bz.BART(f"{response} ~ x")
    found = list(model.design_findings(model.design(TABLE.assign(coded=1 * TABLE["event"]))))
    assert ["C(coded)" in finding.message for finding in found] == [True] * count
