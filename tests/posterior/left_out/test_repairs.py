"""Repaired rows and whole groups, against closed forms."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import special, stats

import bayeszoo as bz
from bayeszoo.fitting import inside
from bayeszoo.posterior.left_out.table_units import SingleRows, WholeGroups

pytestmark = pytest.mark.filterwarnings("ignore:Leave-one-out is unreliable")

WIDE, SCALE = bz.Prior("Normal", mu=0, sigma=5), bz.Prior("HalfNormal", sigma=2)
QUICK = {"draws": 500, "seed": 1}


def log_evidence(y, covariances, log_prior, kept):
    """Of normal rows with a mean of zero, summed over a grid of their covariance."""
    covariances, y = covariances[:, kept][:, :, kept], y[kept]
    squares = np.linalg.solve(covariances, y) @ y + len(y) * np.log(2 * np.pi)
    return special.logsumexp(log_prior - (squares + np.linalg.slogdet(covariances)[1]) / 2)


def exact(y, units, covariances, log_prior=0.0):
    y, units = np.asarray(y), np.asarray(units)
    whole = log_evidence(y, covariances, log_prior, np.ones(len(y), bool))
    return whole - np.array(
        [log_evidence(y, covariances, log_prior, units != unit) for unit in np.unique(units)]
    )


def over_scales(fixed, scaled):
    """The grid for one scale under its prior."""
    scales = np.geomspace(0.02, 14, 150)
    log_prior = np.log(scales) - scales**2 / 8
    return fixed + scales[:, None, None] ** 2 * scaled, log_prior


def assert_agrees(loo, expected, by_row=0.15):
    assert loo.ok
    assert abs(loo.elpd - expected.sum()) < 3.5 * loo.mcse < 1
    np.testing.assert_allclose(loo.elpd_i, expected, atol=by_row)


def line_with(outlier):
    rng = np.random.default_rng(0)
    x = rng.normal(size=20)
    y = x + rng.normal(0, 0.5, 20) + outlier * (np.arange(20) == 7)
    table = pd.DataFrame({"x": x, "y": y}, [f"<r{i}>" for i in range(20)])
    grid = over_scales(25 * (1 + np.outer(x, x)), np.eye(20))
    return table, exact(y, range(20), *grid)


LINE = bz.Linear("y ~ x", intercept=WIDE, coefficients=WIDE, sigma=SCALE)


@pytest.fixture(scope="module")
def outlier():
    table, expected = line_with(5)
    return bz.fit(LINE, table, **QUICK), expected


def pairs_table(count=12):
    rng = np.random.default_rng(1)
    g = np.arange(count).repeat(2)
    y = 2 * rng.normal(size=count)[g] + rng.normal(0, 0.5, len(g))
    return pd.DataFrame({"y": y, "g": g, "ward": g // 3, "x": rng.normal(size=len(g))})


@pytest.fixture(scope="module")
def pairs():
    table = pairs_table()
    model = bz.Linear("y ~ 1 + (1 | g)", intercept=WIDE, sigma=0.5, sd=SCALE)
    same = np.equal.outer(table["g"].to_numpy(), table["g"].to_numpy())
    return bz.fit(model, table, **QUICK), table, over_scales(25 + np.eye(24) / 4, same)


def test_an_outlier_is_repaired_and_named(outlier):
    fit, expected = outlier
    loo, plain = fit.loo(), fit.loo(budget=0)
    assert plain.elpd > expected.sum() + 3
    assert "'<r7>'" in plain.doubts
    assert "turned off" in plain.doubts
    assert_agrees(loo, expected)
    assert loo.pointwise.at["<r7>", "repair"] in ("moment matching", "refit")
    assert "'<r7>'" in loo.repairs
    assert loo.repairs in repr(loo)
    assert "&lt;r7&gt;" in loo._repr_html_()
    assert "<r7>" not in loo._repr_html_()
    assert loo.p + loo.elpd == pytest.approx(plain.p + plain.elpd)
    assert loo.pareto_k.equals(plain.pareto_k)
    assert fit.loo() is loo


def test_the_only_row_of_a_level_is_repaired_even_if_its_k_passes():
    is_alone, wide = np.arange(8) == 0, bz.Prior("Normal", mu=0, sigma=50)
    table = pd.DataFrame({"y": np.linspace(-1, 1, 8), "x": is_alone * 1.0})
    model = bz.Linear("y ~ x", intercept=wide, coefficients=wide, sigma=1)
    # Its true k is 1, and about one fit in ten puts it under the limit.
    fits = (bz.fit(model, table, seed=seed) for seed in range(100))
    lucky = next(fit for fit in fits if fit.loo(budget=0).ok)
    expected = exact(table["y"], range(8), (2500 + np.diag(1 + 2500 * is_alone))[None])
    assert lucky.loo(budget=0).elpd > expected.sum() + 2
    assert_agrees(lucky.loo(), expected)


def test_repaired_rows_show_under_an_index_of_two_levels():
    table = line_with(5)[0].assign(a=1, b=range(20)).set_index(["a", "b"])
    loo = bz.fit(LINE, table, **QUICK).loo()
    assert "'(1, 7)'" in loo.repairs
    assert "<th>7</th>" in loo._repr_html_()


def test_only_what_is_left_is_warned_of(outlier):
    with pytest.warns(bz.VerdictWarning, match="unreliable for 1 row"):
        outlier[0].loo(budget=0)


def test_moment_matching_and_a_refit_each_give_the_closed_form():
    table, expected = line_with(3)
    units = SingleRows(posterior := inside(bz.fit(LINE, table, **QUICK)))
    ((_, refitted),) = units.refitted(np.array([7]))
    for estimate in (units.matcher.matched(units.without(7)), refitted):
        error = np.sqrt(posterior.error_of(estimate.by_draw) ** 2 + estimate.variance)
        assert estimate.is_reliable
        assert abs(estimate.elpd - expected[7]) < 3.5 * error < 0.6


def test_a_gross_outlier_is_scored_though_no_draw_of_a_refit_explains_it():
    table, expected = line_with(40)
    loo = bz.fit(LINE, table, **QUICK).loo()
    assert expected[7] < -50
    assert_agrees(loo, expected, 0.3)


def test_small_groups_are_integrated_out(pairs):
    fit, table, grid = pairs
    assert not fit.loo(budget=0).ok
    assert_agrees(fit.loo(), exact(table["y"], range(24), *grid))
    assert set(fit.loo().pointwise["repair"]) == {"integration"}


@pytest.mark.parametrize("column", ["g", "ward"])
def test_whole_groups_are_predicted_as_new_ones(pairs, column):
    fit, table, grid = pairs
    loo = fit.loo(groups="g" if column == "g" else table["ward"][::-1])
    assert_agrees(loo, exact(table["y"], table[column], *grid))
    assert list(loo.pointwise.index) == [str(k) for k in table[column].unique()]
    assert f"one {column} are left out together" in repr(loo)


def test_a_refit_without_a_group_gives_the_closed_form(pairs):
    fit, table, grid = pairs
    ((_, refitted),) = WholeGroups(inside(fit), table["ward"].to_numpy()).refitted(np.array([1]))
    assert refitted.elpd == pytest.approx(exact(table["y"], table["ward"], *grid)[1], abs=0.1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"groups": "wards"}, "Did you mean 'ward'"),
        ({"groups": "ward"}, r"did not keep.*groups=table\['ward'\]"),
        ({"groups": ["g"]}, "a column's name or a Series"),
        ({"groups": pd.Series([1, 2], ["a", "b"])}, "index of the table"),
        ({"groups": pd.Series([1, 2])}, "no value in 22 rows"),
        ({"groups": pd.Series(np.ones(24))}, "two or more"),
        ({"budget": -1}, "budget must be a whole number"),
    ],
)
def test_bad_input_is_refused(pairs, settings, message):
    with pytest.raises(bz.InputError, match=message):
        pairs[0].loo(**settings)


def test_fits_are_compared_by_groups_under_their_formulas(pairs):
    table = pairs[1].assign(y=lambda t: t["y"] + 20)
    plain, logged = (bz.fit(bz.Linear(f), table, **QUICK) for f in ("y ~ x", "log(y) ~ (1 | g)"))
    result = bz.compare_models([plain, logged], groups="g")
    assert result.table["elpd"].to_dict() == {
        "y ~ x": pytest.approx(plain.loo(table["g"]).elpd),
        "log(y) ~ (1 | g)": pytest.approx(logged.loo("g").elpd - np.log(table["y"]).sum()),
    }
    assert result.groups == "g"
    assert "With only 12 groups, a clear lead takes 2.3 standard errors." in result.notes
    other = bz.fit(logged.model, table.assign(g=table["g"] // 2), **QUICK)
    with pytest.raises(bz.InputError, match="different values of 'g'"):
        bz.compare_models([logged, other], groups="g")


def test_a_saved_fit_takes_groups_under_any_index(tmp_path):
    table = pairs_table().set_axis(pd.period_range("2020", periods=24, freq="M"))
    fit = bz.fit(bz.Linear("y ~ x"), table, **QUICK)
    loaded = bz.load(bz.save(fit, tmp_path / "fit.nc"))
    assert loaded.loo(table["g"][::-1], budget=0).elpd == fit.loo(table["g"], budget=0).elpd


def test_a_groups_counted_rows_all_leave_together():
    table = pairs_table(6).assign(n=[3, 1, 2] * 4)
    model = bz.Linear("y ~ 1 + (1 | g)", intercept=WIDE, sigma=0.5, sd=SCALE, counts="n")
    every, fit = table.loc[table.index.repeat(table["n"])], bz.fit(model, table, **QUICK)
    grid = over_scales(25 + np.eye(24) / 4, np.equal.outer(*[every["g"].to_numpy()] * 2))
    expected = exact(every["y"], every["g"], *grid)
    assert_agrees(fit.loo("g"), expected)
    units = WholeGroups(inside(fit), every["g"].to_numpy())
    assert len(units.rows) == len(table)
    assert next(units.refitted(np.array([1])))[1].elpd == pytest.approx(expected[1], abs=0.1)


def test_tied_formulas_are_told_apart_and_repairs_are_noted(outlier):
    fit, table = outlier[0], line_with(5)[0]
    others = [bz.fit(m, table, **QUICK) for m in (bz.Linear("y ~ x"), bz.Robust("y ~ x"))]
    assert set(bz.compare_models(others, budget=0).fits) == {"y ~ x [Linear]", "y ~ x [Robust]"}
    flat = bz.fit(bz.Linear("y ~ 1"), table, **QUICK)
    mixed = bz.compare_models([flat, others[1]], budget=0)
    assert list(mixed.fits) == ["y ~ 1 [Linear]", "y ~ x [Robust]"]
    assert list(bz.compare_models([fit, fit]).fits) == ["y ~ x", "y ~ x 2"]
    result = bz.compare_models([fit, others[0]])
    name, other = result.fits
    assert name.startswith("y ~ x [intercept=")
    assert other == "y ~ x"
    assert result.table.at[name, "elpd"] == pytest.approx(fit.loo().elpd)
    assert result.ok
    assert not result.table["high_k"].any()
    assert f"{name}: {fit.loo().repairs}" in result.notes
    assert f"({result.table.index.get_loc(name) + 1}) {name}" in repr(result)


@pytest.mark.slow
def test_a_loaded_fit_and_more_cores_give_the_same_figures(pairs, tmp_path):
    fit, table, _ = pairs
    far = bz.fit(LINE, line_with(40)[0], **QUICK)
    assert "refit" in far.loo().repairs
    for first, source in ((fit, table), (far, line_with(40)[0])):
        loaded = bz.load(bz.save(first, tmp_path / f"{len(source)}.nc"))
        for other in (loaded, bz.fit(first.model, source, cores=2, **QUICK)):
            pd.testing.assert_frame_equal(other.loo().pointwise, first.loo().pointwise)
            assert other.loo().mcse == first.loo().mcse


@pytest.mark.slow
def test_rows_past_the_budget_stay_unreliable():
    table = line_with(0)[0].assign(k=lambda t: np.arange(len(t)).clip(16).astype(str))
    fit = bz.fit(bz.Linear("y ~ k + rw(x)", sigma=0.05), table.assign(x=range(20)), **QUICK)
    few = fit.loo(budget=1)
    needed = int(few.doubts.split("budget=")[1].split(",")[0])
    assert needed > 1
    assert "refit" not in set(few.pointwise["repair"])
    assert "refit" in set(fit.loo(budget=needed).pointwise["repair"])


@pytest.mark.slow
def test_one_copy_of_a_counted_row_is_left_out():
    table = line_with(0)[0][:6].assign(n=[2, 1, 3, 2, 2, 3], y=[0, 0, 0, 0, 0, 9.0])
    model = bz.Linear("y ~ x", intercept=WIDE, coefficients=WIDE, sigma=0.7, counts="n")
    every = table.loc[table.index.repeat(table["n"])]
    covariance = 25 * (1 + np.outer(every["x"], every["x"])) + 0.49 * np.eye(len(every))
    loo = bz.fit(model, table, **QUICK).loo()
    assert set(loo.pointwise.loc["<r5>", "repair"]) == {"moment matching"}
    assert_agrees(loo, exact(every["y"], range(len(every)), covariance[None]))


@pytest.mark.slow
def test_slopes_and_nested_groups_are_integrated_together():
    table, tight = pairs_table(), bz.Prior("LogNormal", mu=0, sigma=0.001)
    formula = "y ~ 1 + (1 | ward) + (1 + x || g)"
    fit = bz.fit(bz.Linear(formula, intercept=WIDE, sigma=0.5, sd=tight), table, **QUICK)
    g, ward = (np.equal.outer(*[table[k].to_numpy()] * 2) for k in ("g", "ward"))
    covariance = 25 + ward + g * (1 + np.outer(table["x"], table["x"])) + np.eye(24) / 4
    for groups, units in ((None, range(24)), ("g", table["g"]), ("ward", table["ward"])):
        assert_agrees(fit.loo(groups), exact(table["y"], units, covariance[None]), 0.2)


@pytest.mark.slow
def test_a_count_with_an_effect_for_each_row():
    y = np.random.default_rng(2).poisson(np.exp(np.linspace(-1, 5, 25)))
    model = bz.Poisson("y ~ 1 + (1 | row)", intercept=WIDE, sd=SCALE)
    loo = bz.fit(model, pd.DataFrame({"y": y, "row": range(25)}), **QUICK).loo()
    eta = np.linspace(-15, 8, 1000)
    mean, sd = (v.reshape(-1, 1) for v in np.meshgrid(np.linspace(-2, 5, 40), np.arange(1, 5, 0.1)))
    chances = stats.norm.pdf(eta, mean, sd) @ stats.poisson.pmf(y, np.exp(eta)[:, None])
    terms = np.log(chances * (eta[1] - eta[0]))
    posterior = special.log_softmax(terms.sum(axis=1, keepdims=True) - mean**2 / 50 - sd**2 / 8)
    assert_agrees(loo, -special.logsumexp(posterior - terms, axis=0))


@pytest.mark.slow
def test_a_pymc_model_is_matched_and_keeps_its_repairs_when_saved(tmp_path):
    table, expected = line_with(3)
    with pm.Model() as model:
        mean = pm.Normal("a", 0, 5) + pm.Normal("b", 0, 5) * table["x"].to_numpy()
        pm.Normal("y", mean, pm.HalfNormal("sigma", 2), observed=table["y"].to_numpy())
    fit = bz.fit(model, **QUICK)
    assert_agrees(fit.loo(), expected)
    assert fit.loo().pointwise.at["y[7]", "repair"] == "moment matching"
    loaded = bz.load(bz.save(fit, tmp_path / "fit.nc"))
    assert repr(loaded.loo()) == repr(fit.loo())
    assert fit.loo().repairs in bz.report(loaded, tmp_path / "fit.md").read_text().replace("\\", "")
    with pytest.raises(bz.InputError, match="needs the model's graph"):
        loaded.loo(budget=0)
    with pytest.raises(bz.InputError, match="formula and a table"):
        fit.loo(groups="g")


@pytest.mark.slow
def test_what_cannot_be_repaired_says_so():
    table = line_with(9)[0].assign(z=lambda t: t["x"] ** 2)
    tied = bz.fit(bz.Joint(bz.Linear("y ~ x"), bz.Linear("z ~ x")), table, **QUICK)
    process = bz.fit(bz.GaussianProcess("y ~ x"), table, **QUICK)
    for fit, cause in ((tied, "not tied"), (tied["y"], "not tied"), (process, "GaussianProcess")):
        assert "A repair needs" in fit.loo().doubts
        assert cause in fit.loo().doubts
        with pytest.raises(bz.InputError, match=cause):
            fit.loo(groups=table["x"] > 0)


@pytest.mark.slow
def test_untied_responses_are_repaired_each_by_itself():
    table = line_with(5)[0].assign(event=np.arange(20) % 3 == 0, g=np.arange(20) // 2)
    fit = bz.fit(bz.Joint(LINE, bz.Logistic("event ~ x")), table, **QUICK)
    for groups in (None, table["g"]):
        assert fit.loo(groups).ok
        assert fit.loo(groups).repairs
        assert fit.loo(groups).elpd == pytest.approx(sum(fit[k].loo(groups).elpd for k in fit))
    result = bz.compare_models([fit, fit], groups=table["g"])
    assert result.table.at["y ~ x & event ~ x", "elpd"] == pytest.approx(fit.loo(table["g"]).elpd)


def test_a_factor_with_its_own_coefficients_has_no_new_level():
    fit = bz.fit(bz.Linear("y ~ C(ward)"), table := pairs_table(), **QUICK)
    for groups in ("ward", (table["ward"] // 2).rename("wing")):
        with pytest.raises(bz.InputError, match="'ward' has a coefficient of its own"):
            fit.loo(groups)
    assert len(fit.loo((table["g"] % 3).rename("ward"), budget=0).pointwise) == 3
