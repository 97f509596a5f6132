"""Which parts are tied, under what prior, and that each form of the posterior is the same one."""

import numpy as np
import pytest
from scipy import linalg, stats

import bayeszoo as bz
from bayeszoo._support.runtime import Runtime
from bayeszoo.graphs.problem import Problem
from bayeszoo.models.joint.design import design_jointly
from bayeszoo.models.joint.graph import tied_problem
from bayeszoo.models.joint.names import own_names
from bayeszoo.models.joint.ties import Tie
from bayeszoo.samplers.target import Target
from tests.models.joint.tables import two_marks

TABLE = two_marks()


def linear(*formulas, **settings):
    return bz.Joint(*map(bz.Linear, formulas), **settings)


@pytest.mark.parametrize(
    ("model", "labels"),
    [
        (linear("a ~ x", "b ~ 1"), ["cor(a, b)"]),
        (linear("a ~ x", "b ~ 1", correlate_noise=False), []),
        (linear("a ~ x", "b ~ log(abs(a))"), []),
        (linear("c ~ b", "b ~ a", "a ~ x"), []),
        (linear("a ~ x", "b ~ x", "c ~ a + b"), ["cor(a, b)"]),
        (linear("a ~ x", "b ~ a", "c ~ x"), ["cor(a, c)", "cor(b, c)"]),
        (linear("I(a - x) ~ x", "I(b - x) ~ x"), ["cor(I(a - x), I(b - x))"]),
        (bz.Joint(bz.Linear("a ~ x"), bz.Robust("b ~ x")), []),
        (linear("a ~ (1 | site)", "b ~ a + (1 | site)", correlate_groups=False), []),
        (
            bz.Joint(bz.Linear("a ~ (x | site) + (1 | ward)"), bz.Poisson("events ~ (1 | site)")),
            [f"cor({effect} | a, Intercept | events | site)" for effect in ("Intercept", "x")],
        ),
    ],
)
def test_the_correlations_are_those_that_the_manual_states(model, labels):
    assert list(design_jointly(model, TABLE).describe_priors()) == labels


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: linear("a ~ x"), "two or more"),
        (lambda: bz.Joint(bz.Linear("a ~ x"), "b ~ x"), "takes regressions"),
        (lambda: bz.Joint(bz.Linear("a ~ x"), bz.KNN("b ~ x")), "takes regressions"),
        (lambda: linear("a ~ x", "log(a) ~ 1"), "Two parts are of 'a'"),
        (lambda: linear("a ~ x", "~ x"), "needs a response"),
        (lambda: linear("a ~ x", "b ~ x", rescor=False), "Unknown setting of Joint"),
        (lambda: linear("a ~ x", "b ~ x", cor=0.5), "LKJ"),
        (lambda: linear("a ~ x", "b ~ a", cor=bz.Prior("LKJ", eta=1)), "these have none"),
        (lambda: linear("a ~ b", "b ~ c", "c ~ a"), "in a circle, . → . → . → ."),
        (lambda: bz.Joint(bz.Linear("a ~ x", sigma="~ b"), bz.Linear("b ~ a")), "circle"),
        (lambda: linear("a ~ x", "c ~ x", "I(a + c + x) ~ x"), "follows exactly"),
        (lambda: bz.Joint(bz.Linear("a ~ x", counts="events"), bz.Linear("b ~ x")), "same counts"),
    ],
)
def test_bad_input_is_refused_with_its_cause(make, words):
    with pytest.raises(bz.InputError, match=words):
        bz.fit(make(), TABLE)


def prior_matrices(owners, eta, rng, count=20_000):
    pairs = [(i, j) for i, a in enumerate(owners) for j, b in enumerate(owners[:i]) if a != b]
    tie = Tie("tie", list(owners), pairs, eta)
    factor = tie.factor({tie.variable: rng.beta(tie.shapes, tie.shapes, (count, len(pairs)))})
    return factor @ factor.mT


@pytest.mark.parametrize("owners", ["abcd", "aabb", "abbc"])
def test_the_prior_is_lkj_given_the_zeros(owners, rng):
    """Against rejection from a box, under the density det(R) ** (eta - 1)."""
    found = prior_matrices(owners, 2.0, rng)
    is_free = np.not_equal.outer([*owners], [*owners])
    np.testing.assert_allclose(found[:, ~is_free] - np.eye(4)[~is_free], 0, atol=1e-12)
    boxed = np.tril(rng.uniform(-1, 1, (100_000, 4, 4)) * is_free)
    boxed = boxed + boxed.mT + np.eye(4)
    boxed = boxed[np.linalg.det(boxed) > rng.random(len(boxed))]
    expected = boxed[np.linalg.eigvalsh(boxed)[:, 0] > 0]
    for i, j in np.argwhere(np.tril(is_free)):
        assert stats.ks_2samp(found[:, i, j], expected[:, i, j]).pvalue > 1e-3
    assert stats.ks_2samp(*map(np.linalg.det, (found, expected))).pvalue > 1e-3


@pytest.fixture(scope="module")
def tangled():
    """Tied slopes, a second tie, a smooth of one part alone, and three patterns of gaps."""
    priors = {"intercept": bz.Prior("Normal", mu=5, sigma=4), "coefficients": bz.Prior("Normal")}
    model = bz.Joint(
        bz.Linear("a ~ x + (x | site) + (1 | ward)", **priors),
        bz.Linear("b ~ s(x, k=4) + (1 | site) + (1 | ward)", **priors),
        bz.Linear("c ~ x + offset(x)", sigma=1.5, **priors),
    )
    design = design_jointly(model, TABLE)
    problem = tied_problem(design)
    target = Target(Problem(problem.model), Runtime(cores=1))
    points = target.start + np.random.default_rng(0).normal(0, 0.5, (3, target.size))
    return design, problem, target, points


def dense_normal(design, draws):
    """All the responses' mean and covariance, given one draw's scales, from dense matrices."""
    own = {k: own_names(k, draws) for k in design.outcomes}
    rows = {k: outcome.design.training for k, outcome in design.outcomes.items()}
    fixed = linalg.block_diag(*(np.c_[np.full(len(r), 4), r.predictors] for r in rows.values()))
    covariance = fixed @ fixed.T
    part = np.repeat(np.arange(len(rows)), [len(r) for r in rows.values()])
    row = np.concatenate(list(design.positions.values()))
    correlation = np.eye(3)
    correlation[np.tril_indices(3, -1)] = design.noise_ties[0].correlations(draws)[0]
    sigma = np.array([own[k].get("sigma", [1.5])[0] for k in rows])[part]
    noise = (correlation + np.tril(correlation, -1).T)[np.ix_(part, part)]
    covariance += np.equal.outer(row, row) * noise * np.outer(sigma, sigma)
    for tie in design.group_ties:
        (_, first), (_, second) = tie.terms
        sd = np.concatenate([np.ravel(own[k][f"{t.name}_sd"]) for k, t in tie.terms])
        inner = np.r_[own["a"].get(f"{first.name}_cor", [[]])[0], tie.correlations(draws)[0]]
        correlation = np.zeros((len(sd),) * 2)
        correlation[np.tril_indices(len(sd), -1)] = inner
        between = (correlation + correlation.T + np.eye(len(sd))) * np.outer(sd, sd)
        z = linalg.block_diag(
            rows["a"].arrays[f"{first.name}_values"], rows["b"].arrays[f"{second.name}_values"]
        )
        names = np.concatenate([design.outcomes[k].design.used[tie.title] for k in "ab"])
        covariance[: len(z), : len(z)] += np.equal.outer(names, names) * (z @ between @ z.T)
    (smooth,) = (t for t in design.outcomes["b"].priors.latent if t.is_dense)
    basis = smooth.matrix(rows["b"]).toarray() * own["b"][f"{smooth.name}_sd"][0]
    covariance[np.ix_(part == 1, part == 1)] += basis @ basis.T
    values = np.concatenate([r.response - r.offset for r in rows.values()])
    return stats.multivariate_normal(np.full(len(values), 5), covariance).logpdf(values)


def test_the_likelihood_of_the_scales_equals_a_dense_normals(tangled):
    design, problem, target, points = tangled
    draws = target.named(points)
    expected = [dense_normal(design, {k: v[[i]] for k, v in draws.items()}) for i in range(3)]
    found = problem.collapse().log_likelihood(draws, Runtime(cores=1))
    np.testing.assert_allclose(found, expected, rtol=1e-9)


@pytest.mark.slow
def test_what_is_drawn_given_the_scales_follows_the_whole_graph(tangled):
    _, problem, target, points = tangled
    collapse, runtime, count = problem.collapse(), Runtime(cores=1), 2000
    is_drawn = target.coordinates_of([problem.model[name] for name in collapse.integrated])
    named = {k: v.repeat(count, axis=0) for k, v in target.named(points[:1]).items()}
    named = {k: v for k, v in named.items() if k not in collapse.integrated}
    drawn = collapse.restored(named, np.random.default_rng(1), runtime)
    own = [
        drawn[rv.name].reshape(count, -1) for rv in target.free if rv.name in collapse.integrated
    ]
    whole = points[:1].repeat(count, axis=0)
    whole[:, is_drawn] = np.hstack(own)
    # A normal's gradient g has E[g] = 0 and E[g uᵀ] = −I (Stein's identity).
    values, gradients = target.values_and_gradients(whole)
    gradients, u = gradients[:, is_drawn], whole[:, is_drawn]
    assert np.abs(gradients.mean(axis=0) / gradients.std(axis=0)).max() < 4.5 / np.sqrt(count)
    products = gradients * (u - u.mean(axis=0))
    assert (np.abs(products.mean(axis=0) + 1) < 4.5 * products.std(axis=0) / np.sqrt(count)).all()
    assert values.var() == pytest.approx(is_drawn.sum() / 2, rel=0.15)


@pytest.mark.slow
def test_the_changes_of_coordinates_have_their_jacobian():
    model = bz.Joint(
        bz.Linear("a ~ x + (1 | ward) + (0 + x | ward)"), bz.Poisson("events ~ x + (1 | ward)")
    )
    problem = tied_problem(design_jointly(model, TABLE))
    moved, plain = (Target(p, Runtime(cores=1)) for p in (problem, Problem(problem.model)))
    point = moved.padded(moved.start) + np.random.default_rng(0).normal(0, 0.3, moved.size)
    steps = 1e-5 * np.eye(moved.size)

    def in_plain(points):
        values = moved._density.prior_and_values(points)[1:]
        return np.hstack([v.reshape(len(points), -1) for v in values])

    jacobian = (in_plain(point + steps) - in_plain(point - steps)) / 2e-5
    expected = plain.log_density(in_plain(point[None])) + np.linalg.slogdet(jacobian)[1]
    np.testing.assert_allclose(moved.log_density(point[None]), expected, atol=1e-5)
