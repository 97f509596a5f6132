import numpy as np
import pytest
from scipy import stats

from bayeszoo.samplers import variates


def test_the_minimal_standard_generator_reaches_its_published_state():
    assert variates.LinearCongruential(seed=1).integers(10_000)[-1] == 1043618065


def test_a_small_generator_has_its_full_period():
    assert sorted(variates.LinearCongruential(0, a=5, c=3, m=16).integers(16)) == list(range(16))


@pytest.mark.parametrize(
    "source", [lambda: variates.LinearCongruential(7), lambda: np.random.default_rng(0).random]
)
def test_each_method_gives_its_distribution_from_any_source(source):
    uniforms, cov = source(), np.array([[4, -1.5], [-1.5, 1]])
    waits = variates.inverse_cdf(lambda u: -np.log1p(-u), 5000, uniforms)
    normals = variates.box_muller(5001, uniforms)
    pairs = variates.multivariate_normal([1, 2], cov, 5000, uniforms) - [1, 2]
    distances = (pairs @ np.linalg.inv(cov) * pairs).sum(axis=1)
    assert len(normals) == 5001
    for values, law in [(waits, stats.expon), (normals, stats.norm), (distances, stats.chi2(2))]:
        assert stats.kstest(values, law.cdf).pvalue > 1e-3
