import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayeszoo as bz


def random_gaussian(rng, size):
    root = rng.normal(size=(size, size + 2))
    return bz.Gaussian(rng.normal(size=size), root @ root.T)


@given(st.integers(0, 10**6), st.integers(1, 5), st.integers(2, 6))
def test_observing_equals_the_textbook_formula_in_one_batch_or_two(seed, size, rows):
    rng = np.random.default_rng(seed)
    prior, matrix = random_gaussian(rng, size), rng.normal(size=(rows, size))
    y, offset, noise = rng.normal(size=rows), rng.normal(size=rows), rng.uniform(0.1, 2, rows)
    cov = np.linalg.inv(np.linalg.inv(prior.cov) + matrix.T / noise @ matrix)
    mean = cov @ (matrix.T / noise @ (y - offset) + np.linalg.solve(prior.cov, prior.mean))
    twice = prior.observe(matrix[:1], y[:1], noise[:1], offset[:1])
    twice = twice.observe(matrix[1:], y[1:], noise[1:], offset[1:])
    for posterior in (prior.observe(matrix, y, np.diag(noise), offset), twice):
        np.testing.assert_allclose(posterior.mean, mean, atol=1e-8)
        np.testing.assert_allclose(posterior.cov, cov, atol=1e-8)


def test_conditioning_equals_the_precision_form(rng):
    joint = random_gaussian(rng, 4)
    precision = np.linalg.inv(joint.cov)
    cov = np.linalg.inv(precision[np.ix_([0, 2], [0, 2])])
    shift = cov @ precision[np.ix_([0, 2], [3, 1])] @ ([1, -2] - joint.mean[[3, 1]])
    found = joint.condition({3: 1, 1: -2})
    np.testing.assert_allclose(found.mean, joint.mean[[0, 2]] - shift)
    np.testing.assert_allclose(found.cov, cov)
    assert joint.marginal([2]).sd == pytest.approx([joint.cov[2, 2] ** 0.5])


def test_a_known_coordinate_stays_known():
    posterior = bz.Gaussian([1, 0], [0, 1]).observe([1, 1], 3, 1)
    np.testing.assert_allclose(posterior.mean, [1, 1])
    np.testing.assert_allclose(posterior.cov, [[0, 0], [0, 0.5]], atol=1e-15)


@pytest.mark.parametrize(
    "make",
    [
        lambda: bz.Gaussian([0, 0], [[1, 2], [2, 1]]),
        lambda: bz.Gaussian([0, 0], np.eye(3)),
        lambda: bz.Gaussian([0, np.nan], 1),
        lambda: bz.Gaussian([0, 0], 1).marginal([2]),
        lambda: bz.Gaussian([0, 0], 1).condition([0, 0], [1, 1]),
        lambda: bz.Gaussian([0, 0], 1).observe([[1, 2, 3]], [1], 1),
        lambda: bz.Gaussian([0, 0], 1).observe([[1, 2]], [1], 0),
    ],
)
def test_an_impossible_system_is_refused(make):
    with pytest.raises(bz.InputError):
        make()
