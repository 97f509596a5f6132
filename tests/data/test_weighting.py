from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import special, stats

import bayeszoo as bz
from bayeszoo.data.survey import Survey
from tests.helpers import message, slow_unless
from tests.zoo import LATER, REGRESSIONS, zoo_table

TABLE = zoo_table().assign(times=np.arange(120) % 4, w=lambda t: 1 + t["n"] % 5)
EXPANDED = TABLE.loc[TABLE.index.repeat(TABLE["times"])]
SURVEY = bz.Linear("y ~ x + g", sampling_weights="w", clusters="site")
SOME = [slow_unless(name in ("linear", "ordinal"), name) for name in REGRESSIONS]


@pytest.mark.parametrize("name", SOME)
def test_counts_give_the_posterior_and_the_loo_of_the_expanded_table(name):
    model = REGRESSIONS[name].model
    counted, expanded = (
        bz.fit(replace(model, counts="times"), TABLE, seed=1),
        bz.fit(model, EXPANDED, seed=1),
    )
    pd.testing.assert_frame_equal(counted.draws(), expanded.draws())
    if name not in LATER:
        pd.testing.assert_frame_equal(counted.loo().pointwise, expanded.loo().pointwise)


@pytest.mark.slow
def test_counts_go_through_questions_files_scores_and_folds(tmp_path):
    model = bz.Linear("y ~ poly(x, 2) + g")
    counted = bz.load(
        bz.save(bz.fit(replace(model, counts="times"), TABLE, seed=1), tmp_path / "f.nc")
    )
    expanded = bz.fit(model, EXPANDED, seed=1)
    pd.testing.assert_frame_equal(bz.means(counted, by="g"), bz.means(expanded, by="g"))
    pd.testing.assert_series_equal(bz.score(counted, TABLE), bz.score(expanded, EXPANDED))
    assert len(counted.predict(TABLE[["x", "g"]])) == len(TABLE)
    pd.testing.assert_frame_equal(
        bz.cross_validate(counted.model, TABLE, seed=1).table,
        bz.cross_validate(model, EXPANDED, seed=1).table,
    )
    with pytest.raises(bz.InputError, match="same counts"):
        bz.cross_validate([model, counted.model], TABLE)


@pytest.mark.slow
def test_a_surveys_errors_are_the_cluster_robust_ones_everywhere(tmp_path):
    expected = sm.WLS.from_formula("y ~ x + g", TABLE, weights=TABLE["w"])
    groups = {"groups": pd.factorize(TABLE["site"])[0], "use_correction": False}
    expected, likeliest = expected.fit(cov_type="cluster", cov_kwds=groups), bz.mle(SURVEY, TABLE)
    labels, errors = expected.params.index, expected.bse * np.sqrt(12 / 11)
    np.testing.assert_allclose(likeliest.params[labels], expected.params, rtol=1e-5)
    np.testing.assert_allclose(likeliest.std_errors[labels], errors, rtol=1e-4)
    fit = bz.load(bz.save(bz.fit(SURVEY, TABLE, draws=4000, seed=1), tmp_path / "f.nc"))
    summary = fit.summary().loc[labels]
    np.testing.assert_allclose(summary["sd"], errors, rtol=0.06)
    margins = summary["upper"] - summary["mean"]
    totals = TABLE.groupby("site")["w"].sum()
    freedom = 11 / 12 * (totals**2).sum() ** 2 / (totals**4).sum()
    # The clusters' weights allow so much freedom, and their influences about 2 / 3 of it.
    most, least = stats.t.ppf(0.975, [freedom, freedom / 2])
    assert (margins / summary["sd"]).between(most, least).all()
    ends = bz.contrasts(fit, "g")[["lower", "upper"]].to_numpy()
    np.testing.assert_allclose(np.diff(ends).ravel(), 2 * margins[["g[T.b]", "g[T.c]"]], rtol=0.04)
    mean = np.average(TABLE["y"], weights=TABLE["w"])
    assert bz.means(fit)["estimate"].item() == pytest.approx(mean, abs=0.003)
    assert "12 clusters" in message(fit, "few_clusters")


def test_strata_take_out_the_variation_between_them():
    strata, clusters = pd.Series(list("aaaabbbbc")), pd.Series([1, 1, 2, 2, 1, 2, 3, 3, 1])
    survey = Survey.of(np.ones(9), pd.DataFrame({"clusters": clusters, "strata": strata}), None)
    values = np.array([1.0, 2, 3, 4, 10, 20, 15, 15, 2])
    within = 2 * np.var([3, 7], ddof=1) + 3 * np.var([10, 20, 30], ddof=1)
    assert survey.covariance(values[:, None]).item() == pytest.approx(within + (2 - 72 / 6) ** 2)
    assert survey.degrees_of_freedom == pytest.approx(3 / 6 * 15**2 / 51)  # weights of 2 and of 1
    assert "'c'" in next(survey.findings({}, terms=None, has_groups=False)).message


@pytest.mark.slow
@pytest.mark.parametrize("name", SOME)
def test_every_regression_takes_a_survey(name):
    model = replace(REGRESSIONS[name].model, sampling_weights="times", clusters="site", strata="g")
    fit = bz.fit(model, TABLE, seed=1)
    assert fit.verdict.ok
    assert fit.summary().attrs["kind"] == fit.predict(TABLE[:2]).attrs["kind"] == "robust"
    if not model.shrinkage and name != "strata":  # which mle refuses
        counted = bz.mle(replace(REGRESSIONS[name].model, counts="times"), TABLE).params
        slopes = counted.filter(like="x").index
        gaps = (fit.summary()["mean"] - counted)[slopes] / fit.summary()["sd"][slopes]
        assert abs(gaps).max() < 1


@pytest.mark.slow
@pytest.mark.parametrize("clusters", [None, "village"])
@pytest.mark.exhaustive
def test_intervals_cover_under_informative_sampling(clusters, rng):
    village = np.arange(60_000) // 20
    x, shared = rng.normal(size=60_000) + rng.normal(size=3000)[village], rng.normal(size=3000)
    noise = shared[village] + rng.normal(size=60_000)
    population = pd.DataFrame({"village": village, "x": x, "y": 1 + x / 2 + noise})
    truth, covered, naive = np.polyfit(x, population["y"], 1)[::-1], [], []
    model = bz.Linear("y ~ x", sampling_weights="w", clusters=clusters)
    for seed in range(300):
        if clusters:
            chance = 0.005 + 0.03 * special.expit(2 * shared)
            sample = population.assign(w=1 / chance[village])[(rng.random(3000) < chance)[village]]
        else:
            chance = 0.002 + 0.01 * special.expit(noise * (1 + x))
            sample = population.assign(w=1 / chance)[rng.random(60_000) < chance]
        summary = bz.fit(model, sample, draws=500, seed=seed).summary()[:2]
        covered.append((summary["lower"] < truth) & (truth < summary["upper"]))
        naive.append(np.polyfit(sample["x"], sample["y"], 1)[1] - truth[0])
    print(f"coverage with clusters={clusters}: {np.mean(covered, axis=0)}")
    assert ((np.mean(covered, axis=0) >= 0.91) & (np.mean(covered, axis=0) <= 0.99)).all()
    assert np.mean(naive) > 2 * np.std(naive)  # or the weights would not be needed


@pytest.mark.slow
def test_a_survey_has_no_loo_and_is_validated_by_cluster():
    fit = bz.fit(SURVEY, TABLE, seed=1)
    for call in (
        fit.loo,
        lambda: bz.log_evidence(fit),
        lambda: bz.compare_models({"a": fit, "b": fit}),
    ):
        with pytest.raises(bz.InputError, match="pseudo-likelihood"):
            call()
    folds = bz.cross_validate(SURVEY, TABLE, folds=3, seed=1).predictions["fold"].droplevel(0)
    assert (folds.groupby(TABLE["site"]).nunique() == 1).all()
    grouped = replace(SURVEY, formula="y ~ x + (1 | site)").design(TABLE)
    assert "weighted_groups" in {finding.code for finding in grouped.findings}


@pytest.mark.parametrize(
    ("settings", "value", "cause"),
    [
        ({"counts": "w"}, 1.5, "1.5 in row 7. For a survey's weights"),
        ({"counts": "w"}, -1, "-1 in row 7"),
        ({"counts": "w"}, 1e9, "Rows counted"),
        ({"counts": "x"}, 1, "cannot also be in the model"),
        ({"sampling_weights": "w"}, -1, "row 7 has -1"),
        ({"strata": "site"}, 1, "needs sampling_weights"),
        ({"sampling_weights": 1, "clusters": "g", "strata": "g"}, 1, "No stratum has two"),
    ],
)
def test_bad_weights_are_refused(settings, value, cause):
    table = TABLE.astype({"w": float})
    table.loc[7, "w"] = value
    with pytest.raises(bz.InputError, match=cause):
        bz.fit(bz.Linear("y ~ x", **settings), table)
