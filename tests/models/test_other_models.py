"""The models that are no regressions, against scikit-learn and SciPy."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import decomposition, discriminant_analysis, naive_bayes, neighbors

import bayeszoo as bz
from bayeszoo.samplers.importance import log_mean_weight
from tests.helpers import codes
from tests.zoo import zoo_table

DEFAULT, CARS, IRIS = map(bz.dataset, ("default", "auto", "iris"))
ENGINE = ["mpg", "horsepower", "weight", "acceleration"]


@pytest.mark.parametrize(
    ("family", "oracle"),
    [
        (bz.NaiveBayes, naive_bayes.GaussianNB()),
        (bz.LDA, discriminant_analysis.LinearDiscriminantAnalysis()),
        (bz.QDA, discriminant_analysis.QuadraticDiscriminantAnalysis()),
    ],
)
def test_generative_classifiers_agree_with_scikit_learn(family, oracle):
    x = DEFAULT[["balance", "income"]]
    expected = oracle.fit(x, DEFAULT["default"]).predict_proba(x[:500])[:, 1]
    fit = bz.fit(family("default ~ balance + income"), DEFAULT, seed=1)
    found = fit.predict(DEFAULT[:500])
    assert fit.sampler == "exact"
    np.testing.assert_allclose(found["p_Yes"], expected, atol=0.005)
    assert ((found["p_Yes_lower"] < expected) & (expected < found["p_Yes_upper"])).all()


def test_naive_bayes_counts_levels():
    wage = bz.dataset("wage")
    x = wage[["race", "health", "education"]].apply(lambda column: pd.factorize(column)[0])
    expected = naive_bayes.CategoricalNB().fit(x, wage["jobclass"]).predict_proba(x[:200])
    fit = bz.fit(bz.NaiveBayes("jobclass ~ race + health + education"), wage, seed=1)
    np.testing.assert_allclose(fit.predict(wage[:200]).iloc[:, 1::3], expected, atol=0.01)


def test_naive_bayes_with_kernels_sees_two_humps(rng):
    x = np.r_[rng.normal(0, 2, 300), rng.normal(rng.choice([-2, 2], 300), 0.3)]
    table = pd.DataFrame({"x": x, "humped": np.arange(600) >= 300})
    fit = bz.fit(bz.NaiveBayes("humped ~ x", density="kde"), table, seed=1)
    plain, humped = (stats.gaussian_kde(part)([0, 2]) for part in np.split(x, 2))
    found = fit.predict(pd.DataFrame({"x": [0, 2]}))["p_True"]
    np.testing.assert_allclose(found, humped / (plain + humped), atol=0.01)


@pytest.mark.parametrize(
    "model",
    [bz.NaiveBayes("grade ~ x + g"), bz.LDA("grade ~ x + y"), bz.QDA("event ~ x + y")],
    ids=repr,
)
def test_the_exact_evidence_equals_the_graphs(model):
    weights = bz.fit(model, zoo_table(), sampler="importance", seed=1).idata["proposal_weights"]
    value, error = log_mean_weight(weights["raw_log_weight"].values)
    assert abs(bz.log_evidence(bz.fit(model, zoo_table())).value - value) < 4.5 * error


def test_qda_works_with_fewer_rows_than_columns():
    fit = bz.fit(bz.QDA("species ~ ."), IRIS[47:], seed=1)  # three setosas, four columns
    assert fit.verdict.ok
    assert (fit.predict(IRIS[:47])["label"] == "setosa").mean() > 0.9


@pytest.mark.slow
@pytest.mark.parametrize("standardize", [False, True])
def test_pca_agrees_with_scikit_learn(standardize):
    x = stats.zscore(CARS[ENGINE]) if standardize else CARS[ENGINE].to_numpy()
    oracle = decomposition.PCA(2).fit(x)
    fit = bz.fit(bz.PCA(f"~ {' + '.join(ENGINE)}", standardize=standardize), CARS, seed=1)
    summary, scores = fit.summary(), fit.predict(CARS)
    expected = np.r_[
        oracle.explained_variance_ratio_, oracle.explained_variance_, oracle.components_.ravel()
    ]
    assert (abs(summary["mean"][:-1] - expected) < summary["sd"][:-1]).all()
    np.testing.assert_allclose(
        scores[["PC1", "PC2"]], oracle.transform(x), atol=0.02 * oracle.transform(x)[:, 1].std()
    )
    assert bz.score(fit, CARS)["log_density"] == pytest.approx(
        oracle.score(x) - standardize * np.log(CARS[ENGINE].std(ddof=0)).sum(), abs=0.02
    )


@pytest.mark.parametrize("rule", ["scott", "silverman"])
def test_kde_equals_scipy(rule):
    found = bz.fit(bz.KDE("~ mpg", bandwidth=rule), CARS).predict(CARS[:20])
    np.testing.assert_allclose(
        found["estimate"], stats.gaussian_kde(CARS["mpg"], rule)(CARS["mpg"][:20])
    )


def test_kde_bands_match_the_bootstrap(rng):
    found = bz.fit(bz.KDE("~ mpg", bandwidth=2), CARS).predict(pd.DataFrame({"mpg": [20]}))
    kernels = stats.norm.pdf(20, CARS["mpg"], 2)
    ends = np.quantile(rng.dirichlet(np.ones(len(CARS)), 4000) @ kernels, [0.025, 0.975])
    np.testing.assert_allclose(found[["lower", "upper"]].iloc[0], ends, atol=0.06 * np.ptp(ends))


def test_an_inferred_bandwidth_equals_quadrature(rng):
    x = rng.normal(rng.choice([-2, 2], 150), 0.5)
    scott = x.std(ddof=1) * 150**-0.2
    grid = scott * np.exp(np.linspace(-3, 1, 200))
    held_out = [
        np.log((stats.norm.pdf(x[:, None], x, h) * (1 - np.eye(150))).sum(axis=1)).sum()
        for h in grid
    ]
    weights = np.exp(held_out - np.max(held_out)) * stats.norm.pdf(np.log(grid / scott))
    found = bz.fit(bz.KDE("~ x"), pd.DataFrame({"x": x}), seed=1).summary().iloc[0]
    assert abs(found["mean"] - np.average(grid, weights=weights)) < 4.5 * found["mcse"]


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_knn_agrees_with_scikit_learn(metric, weights):
    train, test, columns = (
        DEFAULT[:3000].query("balance > 0"),
        DEFAULT[3000:3200].query("balance > 0"),
        ["balance", "income"],
    )
    options = {"metric": metric, "weights": weights}
    table = train.assign(y=np.sqrt(train["balance"]))
    numbers = bz.fit(bz.KNN("y ~ balance + income", k=9, standardize=False, **options), table)
    oracle = neighbors.KNeighborsRegressor(9, **options).fit(train[columns], table["y"])
    np.testing.assert_allclose(
        numbers.predict(test)["estimate"], oracle.predict(test[columns]), rtol=1e-3
    )
    classes = bz.fit(bz.KNN("student ~ balance + income", k=9, standardize=False, **options), table)
    oracle = neighbors.KNeighborsClassifier(9, **options).fit(train[columns], train["student"])
    found = classes.predict(test)
    assert (found["label"] == oracle.predict(test[columns])).all()
    np.testing.assert_allclose(found["p_Yes"], oracle.predict_proba(test[columns])[:, 1], atol=0.05)


def test_an_inferred_k_follows_the_leave_one_out_error():
    table = zoo_table(60)
    x, y = table[["x"]].to_numpy(), table["y"].to_numpy()
    errors = [
        np.mean((neighbors.KNeighborsRegressor(k).fit(x, y).predict(None) - y) ** 2)
        for k in range(1, 60)
    ]
    found = bz.fit(bz.KNN("y ~ x"), table, seed=1).summary().loc["k"]
    assert (
        abs(found["mean"] - np.average(range(1, 60), weights=np.power(errors, -30)))
        < 4.5 * found["mcse"]
    )


def test_knn_keeps_no_matrix_of_distances():
    table = zoo_table(30_000)
    tracemalloc.start()
    bz.fit(bz.KNN("event ~ x + y"), table, seed=1).predict(table[:50])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(table) ** 2 * 8 / 20


def test_pseudo_likelihoods_say_so_and_are_not_compared():
    knn, linear = (bz.fit(family("mpg ~ weight"), CARS, seed=1) for family in (bz.KNN, bz.Linear))
    assert "pseudo_likelihood" in codes(knn)
    for compare in (
        lambda: bz.compare_models({"a": knn, "b": linear}),
        lambda: bz.bayes_factor(knn, linear),
    ):
        with pytest.raises(bz.InputError, match="pseudo-likelihood"):
            compare()


def test_a_generative_classifier_compares_by_its_predictions_alone():
    fits = {
        family.__name__: bz.fit(family("event ~ x"), zoo_table(), seed=1)
        for family in (bz.LDA, bz.Logistic)
    }
    assert bz.compare_models(fits).table["elpd_diff"].abs().max() < 1
    with pytest.raises(bz.InputError, match="different columns"):
        bz.bayes_factor(*fits.values())
