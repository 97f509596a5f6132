"""The size that gives a wanted power."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from bayeszoo.planning.sizes import Size

SIZES = np.array([128, 32, 90])
POWERS = stats.norm.cdf(0.5 * np.sqrt(SIZES / 2) - 1.96)
NEEDED = 2 * ((1.96 + stats.norm.ppf(0.8)) / 0.5) ** 2  # 62.8


def size_for(power, powers=POWERS, simulations=1000):
    return Size.of(pd.DataFrame({"rows": 2 * SIZES, "power": powers}, SIZES), simulations, power)


def test_interpolation_gives_the_size_of_normal_theory():
    size = size_for(0.8)
    assert (size.repeats, size.rows) == (63, 126)
    assert "between 32 and 90" in repr(size)


def test_its_interval_covers_that_size():
    hits = np.random.default_rng(1).binomial(200, POWERS, (150, 3))
    sizes = [size_for(0.8, each / 200, 200) for each in hits]
    covers = [size.lower - 1 <= NEEDED <= size.upper for size in sizes]
    assert np.mean(covers) > 0.95 - 3 * np.sqrt(0.95 * 0.05 / 150)
    assert np.median([size.upper - size.lower for size in sizes]) < 20


@pytest.mark.parametrize(
    ("power", "words"), [(0.999, "not reached with 128"), (0.3, "already with 32")]
)
def test_nothing_is_extrapolated(power, words):
    size = size_for(power)
    assert size.repeats is size.rows is size.lower is size.upper is None
    assert words in size.sentence


def test_an_end_beyond_the_sizes_is_left_open():
    size = size_for(0.975)
    assert size.lower < size.repeats <= 128
    assert size.upper is None
    assert "to more than 128" in size.sentence


def test_a_power_that_is_lost_again_does_not_count():
    assert size_for(0.8, [1.0, 0.9, 0.0]).repeats > 90
