"""A user's model predicts what its equations say, or refuses."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

import bayeszoo as bz
from tests.helpers import slow_unless

RNG = np.random.default_rng(0)
X = np.linspace(0, 5, 12)
Y = 1 + 2 * X + RNG.normal(0, 0.5, 12)
GAPPY = np.where(np.isin(np.arange(12), [1, 7]), np.nan, Y)
NEW = np.array([4.0, 6.0, 9.0])

pytestmark = [
    pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning"),
    pytest.mark.filterwarnings("ignore:These draws cannot be trusted"),  # they are few
]


def fit_of(model):
    return bz.fit(model, draws=50, sampler="importance", seed=1, cores=1)


def normal(mean, y):
    pm.Normal("y", mean, 0.5, observed=y)


def censored(mean, y):
    pm.Censored("y", pm.Normal.dist(mean, 0.5), lower=None, upper=100, observed=y)


def mixture(mean, y):
    parts = [pm.Normal.dist(mean, 0.5), pm.Normal.dist(mean, 1)]
    pm.Mixture("y", [0.5, 0.5], parts, observed=y)


def line(likelihood=normal, y=Y, of=lambda x: x):
    with pm.Model() as model:
        likelihood(pm.Normal("a", 0, 10) + pm.Normal("b", 0, 10) * of(pm.Data("x", X)), y)
    return fit_of(model)


def assert_on_the_line(fit, x, shown):
    draws, table = fit.draws(), fit.predict({"x": x})
    assert list(table.index) == [f"y[{row}]" for row in range(len(x))]
    expected = draws["a"].mean() + draws["b"].mean() * shown
    np.testing.assert_allclose(table["estimate"], expected, atol=4.5 * 0.8 / np.sqrt(len(draws)))


@pytest.mark.parametrize("likelihood", [normal, censored])
def test_gaps_in_the_observed_values_leave_a_line_for_each_new_row(likelihood):
    fit = line(likelihood, GAPPY)
    for x in (NEW, X + 1):
        assert_on_the_line(fit, x, x)


def test_gaps_in_a_matrix_leave_a_line_for_each_new_cell():
    with pm.Model() as model:
        mean = pm.Data("x", X)[:, None] * pm.Normal("b", 0, 10, shape=2)
        pm.Normal("y", mean, 0.5, observed=np.c_[GAPPY, -Y])
    fit = fit_of(model)
    expected = np.outer(NEW, fit.draws()[["b[0]", "b[1]"]].mean())
    np.testing.assert_allclose(fit.predict({"x": NEW})["estimate"], expected.ravel())


SUMMARIES = {
    "mean": lambda x: x - x.mean(),
    "largest": lambda x: x / x.max(),
    "first": lambda x: x - x[0],
}


@pytest.mark.parametrize(
    ("likelihood", "summary"),
    [
        *((normal, summary) for summary in SUMMARIES),
        (censored, "mean"),
        slow_unless(False, mixture, "mean"),
    ],
)
def test_a_graph_that_would_centre_new_values_on_themselves_is_refused(likelihood, summary):
    fit = line(likelihood, of=SUMMARIES[summary])
    for x in (NEW, NEW[2:], X + 1):
        with pytest.raises(bz.InputError, match="depends on the other rows of 'x'"):
            fit.predict({"x": x})
    assert len(fit.predict({"x": X})) == len(X)


@pytest.mark.parametrize("likelihood", [censored, slow_unless(False, mixture)])
def test_a_mean_from_outside_the_graph_is_kept(likelihood):
    assert_on_the_line(line(likelihood, of=lambda x: x - X.mean()), NEW, NEW - X.mean())


def test_new_rows_of_a_running_total_are_a_series_of_their_own():
    assert_on_the_line(line(of=pt.cumsum), NEW, NEW.cumsum())


@pytest.mark.parametrize("rows", [3, 12])
def test_a_process_that_was_integrated_out_is_not_predicted_by_its_prior(rows):
    with pm.Model() as model:
        process = pm.gp.Marginal(cov_func=pm.gp.cov.ExpQuad(1, 1.0))
        process.marginal_likelihood("y", pm.Data("X", X[:, None]), Y, pm.HalfNormal("sigma"))
    with pytest.raises(bz.InputError, match="drawn as a whole vector"):
        fit_of(model).predict({"X": X[:rows, None] + 0.1})


def test_independent_vectors_are_predicted():
    with pm.Model() as model:
        mean = pm.Data("x", X)[:, None] * pm.Normal("b", 0, 10, shape=2)
        pm.MvNormal("y", mean, np.eye(2) + 0.5, observed=np.c_[Y, -Y])
    fit = fit_of(model)
    expected = np.outer(NEW, fit.draws()[["b[0]", "b[1]"]].mean())
    np.testing.assert_allclose(fit.predict({"x": NEW})["estimate"], expected.ravel())


def test_new_values_that_would_be_ignored_or_stretched_are_refused():
    group = np.arange(12) % 3
    with pm.Model() as model:
        x, z = pm.Data("x", X), pm.Data("z", X**2)
        size, prior = pm.Data("size", [1.0, 2, 4]), pm.Data("prior", 0.0)
        b = pm.Normal("b", prior)
        between = pm.Normal("between", b * x * z, observed=Y)
        pm.Normal("y", b * between + pm.Data("w", X), observed=Y)
        pm.Normal("by_group", b * (size - size.mean())[group], observed=Y)
    fit = fit_of(model)
    for data, cause in [
        ({"x": X, "prior": 1.0}, "set the distribution of an unknown"),
        ({"x": X + 1, "w": X}, "takes the observed values of 'between'"),
        ({"size": [2.0, 3, 5]}, "depends on the other rows of 'size'"),
        ({"x": [1.0], "z": NEW}, "do not fit the model"),
    ]:
        with pytest.raises(bz.InputError, match=cause):
            fit.predict(data)
