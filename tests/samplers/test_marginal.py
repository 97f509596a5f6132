"""Integrating nested effects out, against closed forms and plain quadrature."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayeszoo as bz
from bayeszoo._support.runtime import Runtime
from bayeszoo.graphs.native import routine
from bayeszoo.graphs.native.elementwise import Elementwise
from bayeszoo.graphs.native.tape import UnsuitableError
from bayeszoo.samplers import importance
from bayeszoo.samplers.marginal import forest
from bayeszoo.samplers.marginal.bending import Bending
from bayeszoo.samplers.marginal.rules import WIDTH, uniform
from bayeszoo.samplers.marginal.skew import Unskewing
from bayeszoo.samplers.marginal.target import MarginalTarget
from bayeszoo.samplers.marginal.tuning import COUNTS, integrated
from bayeszoo.samplers.optimisation.peaks import Mode
from bayeszoo.samplers.target import Target
from tests.helpers import assert_same_posterior, exhaustive_unless
from tests.zoo import REGRESSIONS, zoo_table

SEEDS = np.random.default_rng(0).standard_normal(4000)


@pytest.fixture(autouse=True)
def several_forests(monkeypatch):
    monkeypatch.setattr(forest, "ROWS_PER_FOREST", 12)


# Groups are integrated out only where they act on one linear predictor.
every_family = pytest.mark.parametrize(
    "name",
    [exhaustive_unless(k == "ordinal", k) for k in REGRESSIONS if k not in ("softmax", "causes")],
)


def with_nested_groups(name):
    model = REGRESSIONS[name].model
    return replace(model, formula=model.formula.replace("x + g", "x") + " + (1 | site / g)")


def nested(schools=5):
    """Shuffled rows, in classes of one to three, within schools of uneven size."""
    rng = np.random.default_rng(1)
    classes = np.repeat(np.arange(4 * schools), rng.integers(1, 4, 4 * schools))
    school = np.r_[np.arange(schools), rng.integers(0, schools, 3 * schools)][classes]
    x = rng.normal(3, 1, len(classes))
    eta = x - 3 + rng.normal(size=schools)[school] + rng.normal(size=4 * schools)[classes]
    columns = {"y": rng.normal(eta), "event": rng.logistic(eta) > 0, "count": rng.poisson(2**eta)}
    table = pd.DataFrame({"school": school, "room": classes, "x": x, **columns})
    return table.sample(frac=1, random_state=0)


def at_one_point(model, table, counts, rows=slice(None)):
    """The quadrature, its inputs under each seed, and the other variables' values."""
    design = model.design(table)
    target = MarginalTarget(Target(model.problem(design, design.training[rows]), Runtime()))
    point = target.start + np.random.default_rng(2).normal(0, 0.4, len(target.start))
    named = target.named(point[None], with_effects=False)
    inputs = target.inputs_at(np.tile(point, (len(SEEDS), 1)))
    return replace(target.quadrature, counts=counts), inputs, {k: v[0] for k, v in named.items()}


def assert_same_in_numpy(model, table, monkeypatch):
    fused, inputs, _ = at_one_point(model, table, (1, 1))
    monkeypatch.setattr(Elementwise, "of", lambda graph, data: None)
    supplied = at_one_point(model, table, (1, 1))[0]
    assert fused.integral.is_fused
    some = [values[:21] for values in inputs], SEEDS[:21]
    for counts in (3, 4), (1, 3), (3, 1), (1, 1):
        rules = [replace(rule, counts=counts) for rule in (fused, supplied)]
        np.testing.assert_allclose(*(rule.log_likelihood(*some) for rule in rules), 1e-11)
        for pair in zip(*(rule.effects(*some) for rule in rules), strict=True):
            np.testing.assert_allclose(*pair, atol=1e-9)


def mean_square(count):
    """Of a rule's estimate of the integral of a standard normal."""
    t = (np.arange(count)[:, None] + (np.arange(2000) + 0.5) / 2000) / count
    wide = stats.logistic(scale=WIDTH * np.sqrt(count)) if count > 1 else stats.norm
    return np.mean((stats.norm.pdf(wide.ppf(t)) / wide.pdf(wide.ppf(t))).mean(axis=0) ** 2)


@pytest.mark.parametrize("count", COUNTS)
def test_a_rule_is_unbiased(count):
    table = nested(2)
    rule, inputs, at = at_one_point(bz.Poisson("count ~ x + (1 | room)"), table, (count,))
    z, shares = np.polynomial.hermite_e.hermegauss(150)
    fixed = at["Intercept"] + at["coefficients"] * table[["x"]].to_numpy()
    logs = stats.poisson.logpmf(table[["count"]], np.exp(fixed + at["group_0_sd"] * z))
    by_room = pd.DataFrame(logs).groupby(table["room"].to_numpy()).sum()
    expected = np.log(np.exp(by_room) @ shares / shares.sum()).sum()
    weights = np.exp(rule.log_likelihood(inputs, SEEDS) - expected)
    assert stats.sem(weights) < 0.02 / count
    if count > 1:  # modes are sought under a seed of zero, which must be like any other
        (at_zero,) = np.exp(rule.log_likelihood([x[:1] for x in inputs], np.zeros(1)) - expected)
        assert weights.min() < at_zero < weights.max()
    assert abs(weights.mean() - 1) < 4 * stats.sem(weights)


@pytest.mark.slow
@every_family
def test_a_likelihood_in_machine_code_equals_the_one_in_numpy(name, monkeypatch):
    model = with_nested_groups(name)
    assert_same_in_numpy(model, zoo_table(), monkeypatch)


def test_a_large_binary_group_with_repeated_rows_equals_the_one_in_numpy(monkeypatch):
    rng = np.random.default_rng(0)
    room, x = rng.choice(3, 1500, p=[0.9, 0.09, 0.01]), np.r_[rng.normal(size=1400), [0] * 100]
    table = pd.DataFrame({"school": room > 0, "room": room, "x": x, "event": rng.logistic(x) > 0})
    assert_same_in_numpy(bz.Logistic("event ~ x + (1 | school) + (1 | room)"), table, monkeypatch)


def test_shifts_are_those_of_splitmix64():
    code, found = routine.Routine(), routine.empty_vectors(3)
    with code.function("shifts"):
        for i in code.range(0, 3):
            code.vectors("found")[i] = uniform(code.constant(0.0), code.bits(i))
    code.compiled("shifts")({"found": found})
    published = [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F]
    assert found[:, -1] == pytest.approx([bits / 2**64 for bits in published], abs=1e-15)


def test_effects_are_sampled_where_no_machine_code_can_run(monkeypatch):
    def refuse(text):
        raise UnsuitableError

    monkeypatch.setattr(routine, "library", refuse)
    model = bz.Poisson("count ~ x + (1 | room)")
    design = model.design(nested())
    assert integrated(Target(model.problem(design, design.training), Runtime())) is None


@pytest.mark.slow
@pytest.mark.parametrize("counts", [(1, 1, 1), (3, 2, 5)])
@pytest.mark.parametrize("rows", [slice(None), slice(15)], ids=["all rows", "empty groups"])
def test_normal_effects_have_their_closed_form(counts, rows):
    model, table = bz.Linear("y ~ x + (1 + x | school) + (1 | room)"), nested()
    rule, inputs, at = at_one_point(model, table, counts, rows)
    table = table.iloc[rows]
    slopes = np.c_[np.ones(len(table)), table["x"]]
    by_school = (np.eye(5)[table["school"]][:, :, None] * slopes[:, None]).reshape(len(table), -1)
    columns = np.c_[by_school, np.eye(20)[table["room"]]]
    (cor,), prior = at["group_0_cor"], np.eye(30) * at["group_1_sd"] ** 2
    own = np.outer(at["group_0_sd"], at["group_0_sd"]) * [[1, cor], [cor, 1]]
    prior[:10, :10] = np.kron(np.eye(5), own)
    covariance = columns @ prior @ columns.T + at["sigma"] ** 2 * np.eye(len(table))
    residuals = table["y"] - at["Intercept"] - at["coefficients"] * table["x"]
    expected = stats.multivariate_normal(cov=covariance).logpdf(residuals)

    weights = np.exp(rule.log_likelihood(inputs, SEEDS) - expected)
    variance = np.prod([mean_square(k) ** n for k, n in zip(counts, (5, 5, 20), strict=True)]) - 1
    assert abs(weights.var() - variance) < 1e-10 + 4 * stats.sem((weights - 1) ** 2)
    assert abs(weights.mean() - 1) < 1e-6 + 4 * stats.sem(weights)

    gain = prior @ columns.T @ np.linalg.inv(covariance)
    root = np.linalg.cholesky(prior - gain @ columns @ prior)
    effects = np.hstack([part.reshape(len(SEEDS), -1) for part in rule.effects(inputs, SEEDS)])
    z = np.linalg.solve(root, (effects - gain @ residuals).T)
    error = np.sqrt(np.mean(weights**2) / len(SEEDS))
    assert np.abs(z @ weights / len(SEEDS)).max() < 4.5 * error
    assert np.abs(z * weights @ z.T / len(SEEDS) - np.eye(30)).max() < 4.5 * np.sqrt(2) * error


@pytest.mark.slow
@pytest.mark.parametrize("counts", [(1, 3), (2, 2), (7, 7)])
def test_binary_groups_of_a_few_rows_equal_gauss_hermite(counts):
    model, table = bz.Logistic("event ~ x + (1 | school) + (1 | room)"), nested()
    rule, inputs, at = at_one_point(model, table, counts)
    z, shares = np.polynomial.hermite_e.hermegauss(60)
    shares, expected, means = shares / shares.sum(), 0.0, []
    effects = at["group_0_sd"] * z[:, None] + at["group_1_sd"] * z
    for _, school in table.groupby("school"):
        given_school = np.ones(60)
        for _, room in school.groupby("room"):
            eta = effects[..., None] + at["Intercept"] + at["coefficients"] * room["x"].to_numpy()
            chances = special.expit(np.where(room["event"], eta, -eta))
            given_school *= chances.prod(axis=-1) @ shares
        expected += np.log(given_school @ shares)
        means.append(np.average(at["group_0_sd"] * z, weights=given_school * shares))

    weights = np.exp(rule.log_likelihood(inputs, SEEDS) - expected)
    assert stats.sem(weights) < (2e-4 if min(counts) > 5 else 0.02)
    assert abs(weights.mean() - 1) < 4 * stats.sem(weights)
    gaps = weights[:, None] * (rule.effects(inputs, SEEDS)[0][..., 0] - means)
    assert (np.abs(gaps.mean(axis=0)) < 4 * stats.sem(gaps)).all()


@pytest.mark.slow
def test_refitted_parabolas_leave_less_noise():
    rule, inputs, _ = at_one_point(bz.Poisson("count ~ x + (1 | room)"), nested(30), (3,))
    refitted = rule.refitted([values[:64] for values in inputs], SEEDS[:64])
    assert refitted.log_likelihood(inputs, SEEDS).var() < rule.log_likelihood(inputs, SEEDS).var()


@pytest.mark.slow
@every_family
def test_every_family_agrees_with_sampling_the_effects(name):
    model = with_nested_groups(name)
    fit, other = (bz.fit(model, zoo_table(), sampler=s, seed=1) for s in ("auto", "hmc"))
    tried, _, result = fit.idata.attrs["sampler_choice"].partition("groups integrated out, ")
    assert tried == "Importance sampling, with the "
    assert result.startswith("passed")
    kurtosis = other.draws().kurtosis().to_numpy()
    assert_same_posterior(fit.summary(), other.summary(), kurtosis)


@pytest.mark.slow
def test_a_large_fit_keeps_only_the_effects_that_it_drew(monkeypatch):
    model = bz.Logistic("event ~ x + (1 | room)")
    whole = bz.fit(model, nested(), seed=1, cores=2)
    monkeypatch.setattr(importance, "PROPOSED_EFFECTS", 0)
    lean = bz.fit(model, nested(), seed=1, cores=1)
    assert "group_0" in whole.idata["proposals"]
    assert "group_0" not in lean.idata["proposals"]
    np.testing.assert_allclose(*(fit.idata["posterior"]["group_0"] for fit in (lean, whole)))
    first, second = (
        bz.expectation(f.idata, lambda d: d["group_0"][:, 0, 0]) for f in (lean, whole)
    )
    assert abs(first.value - second.value) < 4 * first.se


def test_bending_keeps_a_density_and_straightens_a_horn():
    def log_density(points):
        x, scale = points.T
        return stats.norm.logpdf(scale) + stats.norm.logpdf(x, 0.2 * scale**2, np.exp(scale / 4))

    mode = Mode(np.zeros(2), np.eye(2), 0.0)
    bending = Bending.around(log_density, mode, is_scale=np.array([False, True]))
    grid = np.stack(np.meshgrid(*[np.linspace(-10, 10, 201)] * 2), axis=-1).reshape(-1, 2)
    points, log_jacobian = bending.applied(grid)
    shares = np.exp(log_density(points) + log_jacobian) / 100
    assert shares.sum() == pytest.approx(1)
    assert shares @ points == pytest.approx([0.2, 0], abs=1e-5)
    normal = stats.norm.pdf(grid).prod(axis=1) / 100
    assert (
        np.abs(shares - normal).sum() < np.abs(np.exp(log_density(grid)) / 100 - normal).sum() / 8
    )


def test_unskewing_keeps_a_density_and_makes_it_rounder():
    def log_density(points):  # of the logarithm of a half-normal scale
        return stats.halfnorm.logpdf(np.exp(points[:, 0])) + points[:, 0]

    unskewing = Unskewing.around(log_density, np.zeros(1), np.full((1, 1), 0.7))
    grid = np.linspace(-20, 20, 40_001)
    points, log_jacobian = unskewing.applied(grid[:, None])
    shares = np.exp(log_density(points) + log_jacobian) / 1000
    assert shares.sum() == pytest.approx(1)
    assert shares @ np.exp(points[:, 0]) == pytest.approx(stats.halfnorm.mean())
    centred = grid - shares @ grid
    assert abs(shares @ centred**3) < 0.3 * (shares @ centred**2) ** 1.5  # from 1.5
