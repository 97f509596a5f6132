"""The parts of the sampler for fields, against dense algebra."""

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, sparse

import bayeszoo as bz
from bayeszoo._support import limits
from bayeszoo._support.runtime import Runtime
from bayeszoo.samplers.laplace import sampler, split
from bayeszoo.samplers.laplace.cholesky import WIDTHS, Pattern
from bayeszoo.samplers.laplace.conditional import Conditionals
from bayeszoo.samplers.modes import find_modes
from bayeszoo.samplers.target import Target

SIZE, COUNT = 60, 32
MODEL = bz.Poisson("y ~ ar(t)")
TABLE = pd.DataFrame({"t": range(60), "y": np.random.default_rng(0).poisson(5, 60)})


@pytest.fixture(scope="module")
def precisions():
    """As a pattern, its entries, and dense matrices. One row is full, as an intercept's is."""
    rng = np.random.default_rng(0)
    root = (rng.random((SIZE, SIZE)) < 0.03) | np.eye(SIZE, dtype=bool)
    root[0] = True
    roots = root * rng.normal(size=(COUNT, SIZE, SIZE))
    dense = roots @ roots.mT + 0.1 * np.eye(SIZE)
    upper = sparse.csc_array(np.triu(dense[0]))
    return Pattern(upper), dense[:, *upper.tocoo().coords].T, dense


@pytest.mark.parametrize("held", [0, 3])
def test_each_chain_has_its_own_constrained_normal(precisions, held):
    (pattern, entries, dense), rng = precisions, np.random.default_rng(1)
    assert all(len(pattern.arguments[f"lengths_{width}"]) for width in WIDTHS)
    constraints, free = np.split(linalg.orth(rng.normal(size=(SIZE, SIZE))), [held], axis=1)
    origin, gradient = free @ rng.normal(size=SIZE - held), rng.normal(size=(COUNT, SIZE))
    given, other = (Conditionals(pattern, constraints, COUNT) for _ in range(2))
    given.update(entries, origin, gradient)
    other.update(2 * entries, origin, gradient)
    given.adopt(other, is_new := np.arange(COUNT) % 3 == 0)

    within = free.T @ (dense * (1 + is_new[:, None, None])) @ free
    covariance = free @ np.linalg.inv(within) @ free.T
    mean = origin + np.einsum("cij,cj->ci", covariance, gradient)
    assert given.log_det == pytest.approx(np.linalg.slogdet(within)[1])
    np.testing.assert_allclose(given.x(0.0), mean, atol=1e-9)
    units = (given.projected(np.tile(unit, (COUNT, 1))) for unit in np.eye(SIZE))
    root = np.stack([given.x(z) - mean for z in units], axis=2)
    np.testing.assert_allclose(root @ root.mT, covariance, atol=1e-9)
    pulled = np.einsum("ci,cij->cj", gradient, root)
    np.testing.assert_allclose(given.pulled_back(gradient), pulled, atol=1e-9)


def test_constraints_hold_where_the_precision_is_all_but_singular():
    """As it is for a map of two parts beside an intercept with a flat prior."""
    chain = sparse.csgraph.laplacian(sparse.eye_array(SIZE, k=1) + sparse.eye_array(SIZE, k=-1))
    upper = sparse.triu(chain + 1e-14 * sparse.eye_array(SIZE), format="csc")
    constraints = np.kron(np.eye(2), np.full((SIZE // 2, 1), np.sqrt(2 / SIZE)))
    given, free = Conditionals(Pattern(upper), constraints, COUNT), linalg.null_space(constraints.T)
    z = np.random.default_rng(0).normal(size=(COUNT, SIZE))
    given.update(np.tile(upper.data[:, None], COUNT), 0 * z[0], 0 * z)
    x = given.x(projected := given.projected(z))
    assert np.abs(x @ constraints).max() < 1e-4
    assert np.vecdot(x, x @ chain) == pytest.approx(np.vecdot(projected, projected))
    assert given.log_det == pytest.approx(np.linalg.slogdet(free.T @ chain @ free)[1], abs=1e-6)


def test_a_precision_that_is_not_definite_spoils_only_its_own_chain(precisions):
    pattern, entries, dense = precisions
    given, zeros = Conditionals(pattern, np.empty((SIZE, 0)), COUNT), np.zeros((COUNT, SIZE))
    given.update(entries * np.r_[-1, np.ones(COUNT - 1)], zeros[0], zeros)
    assert not np.isfinite(given.log_det[0])
    assert given.log_det[1:] == pytest.approx(np.linalg.slogdet(dense[1:])[1])


@pytest.mark.slow
def test_a_field_past_the_limit_is_kept_in_single_precision(monkeypatch, tmp_path):
    whole = bz.fit(MODEL, TABLE, seed=1, cores=1)
    monkeypatch.setattr(limits, "STORED_NUMBERS", 4000 * 40)
    halved = bz.load(bz.save(bz.fit(MODEL, TABLE, seed=1, cores=1), tmp_path / "fit.nc"))
    assert halved.idata["posterior"]["process_0"].dtype == np.float32
    pd.testing.assert_frame_equal(halved.summary(), whole.summary())
    pd.testing.assert_frame_equal(halved.predict(TABLE + 55), whole.predict(TABLE + 55), rtol=1e-5)
    with pytest.raises(bz.InputError, match="Take fewer draws"):
        bz.fit(MODEL, TABLE, draws=2000)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayeszoo.VerdictWarning")
def test_two_batches_draw_the_same_on_any_cores_and_agree_without_a_compiled_density(monkeypatch):
    monkeypatch.setattr(sampler, "SMALL_WORK", 0)
    one, two = (bz.fit(MODEL, TABLE, draws=50, seed=1, cores=cores) for cores in (1, 2))
    pd.testing.assert_frame_equal(one.draws(), two.draws(), check_exact=True)
    monkeypatch.setattr(split, "compiled", lambda *_: None)
    plain = bz.fit(MODEL, TABLE, draws=50, seed=1, cores=1).summary()
    errors = np.hypot(plain["mcse"], one.summary()["mcse"])
    assert (abs(plain["mean"] - one.summary()["mean"]) < 4 * errors).all()


def test_other_samplers_do_not_start_in_the_neck_of_a_field():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"time": range(30), "events": rng.poisson(3, 30) * (np.arange(30) % 4 > 0)})
    model = bz.Poisson("events ~ ar(time)")
    design = model.design(rows)
    target = Target(model.problem(design, design.training), Runtime())
    (start,) = find_modes(target)
    assert not start.is_peak
    assert target.named(start.point[None])["process_0_sd"] > 0.1
