"""The forms of a Cox model's spline, and the coordinates that its shapes are sampled in."""

import numpy as np
import pytensor.tensor as pt
import pytest

import bayeszoo as bz
from bayeszoo.graphs.graph import Graph, evaluate
from bayeszoo.models.survival.shapes import as_cube_roots
from bayeszoo.observation.splines import Lines, Pieces
from tests.models.survival.test_strata import VETERAN

KNOTS = np.array([[-1, 0, 0.5, 2, 4], [1, 1.5, 3, 3.5, 5]])
PLACES = np.array([[0, 1, 2, 3, 4, 5], [6, 6, 6, 7, 7, 7]])
SHAPES = np.array([0.5, 2, 1, 3, 0.1, 1.5, 0.7, 4])


@pytest.mark.parametrize("stratum", [0, 1])
def test_both_forms_join_the_dots_and_have_an_inverse(stratum):
    knots, slopes, x = KNOTS[stratum], SHAPES[PLACES[stratum]], np.arange(-3, 7, 0.5)
    corners = np.r_[-10, knots, 10]
    heights = np.r_[0, np.cumsum(slopes * np.diff(corners))]
    expected = np.interp(x, corners, heights - heights[3])
    lines = Lines(*map(pt.as_tensor, (KNOTS.T, SHAPES, PLACES.T, np.full(len(x), stratum))))
    for spline in lines, Pieces(list(knots), list(slopes)):
        found = evaluate([*spline.at(pt.as_tensor(x)), spline.inverse(pt.as_tensor(expected))])
        log_slopes = np.log(slopes[np.searchsorted(knots, x)])
        np.testing.assert_allclose(found, [expected, log_slopes, x], atol=1e-12)


def changed(table):
    model = bz.Survival("time ~ strata(trt)", event="status", distribution="cox")
    design, x = model.design(table), pt.dvector(shape=(12,))
    change = as_cube_roots(x, design.response, design.training)
    return Graph.of([x], [change.value, change.log_jacobian]).function()


def test_the_jacobian_is_that_of_the_cube_roots():
    at, x = changed(VETERAN), np.linspace(-5, 4, 12)
    slopes = (at(x + 1e-5)[0] - at(x - 1e-5)[0]) / 2e-5
    assert at(x)[1] == pytest.approx(np.log(slopes).sum())
    np.testing.assert_allclose(np.exp(at(np.full(12, 3.0))[0]), 8)


def test_a_shape_that_the_data_leave_open_keeps_its_log():
    at = changed(VETERAN.assign(time=np.ceil(VETERAN["time"] / 50).clip(upper=4)))
    is_log = at(np.full(12, 3.0))[0].reshape(2, 6) == 3
    assert is_log[:, [0, -1]].all()  # before the first period's end, and after the last
    assert not is_log[:, 1].any()
