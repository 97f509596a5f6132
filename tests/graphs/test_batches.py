"""Indexing and linear algebra on whole batches, against PyTensor on one member at a time."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.compile.mode import Mode
from pytensor.tensor.linalg.summary import SLogDet

from bayeszoo.graphs.graph import Graph

FIXED = np.random.default_rng(0)
CODES, OTHERS = FIXED.integers(-4, 4, (2, 600))
ROWS = FIXED.normal(size=(6, 4))


def positive(x):
    return x @ x.T + np.eye(4)


EXPRESSIONS = {
    "rows by code": lambda x: x[CODES],
    "columns by code": lambda x: x[:, CODES.reshape(20, 30)],
    "cells by code": lambda x: x[CODES, OTHERS],
    "codes apart": lambda x: (x[:, None] * x[:, :, None])[CODES, :, OTHERS],
    "few codes": lambda x: x[0][CODES[:9]],
    "mask": lambda x: x[ROWS[:4] > 0],
    "one addend": lambda x: x[CODES].inc(x[0]),
    "set": lambda x: pt.zeros((5, 4))[[4, 1]].set(x[0])[1:3, 0].set(x[2, 2]),
    "join": lambda x: pt.concatenate([ROWS.T, x], axis=-1),
    "lower root": lambda x: pt.linalg.cholesky(positive(x)),
    "upper root": lambda x: pt.linalg.cholesky(positive(x), lower=False),
    "lower solve": lambda x: pt.linalg.solve_triangular(positive(x), x[0], lower=True),
    "upper solve": lambda x: pt.linalg.solve_triangular(positive(x), ROWS.T),
    "shared triangle": lambda x: pt.linalg.solve_triangular(positive(ROWS[:4]), x),
    "large triangle": lambda x: pt.linalg.solve_triangular(
        np.eye(30) + x[0, 0] ** 2 / 30, x[1][CODES[:30]]
    ),
    "solve by root": lambda x: pt.linalg.cho_solve((positive(x), False), x),
    "solve": lambda x: pt.linalg.solve(positive(x) + x, x[0]),
    "inverse": lambda x: pt.linalg.inv(positive(x)) * pt.linalg.det(x),
    "gamma of counts": lambda x: pt.gammaln(CODES + 5 + x[0, 0] ** 2),
    "gamma of a grid": lambda x: pt.gammaln(x[0, 0] ** 2 + (CODES + 5.0).reshape(20, 30)),
    "gamma by row": lambda x: pt.gammaln(x[0] ** 2 + np.arange(1, 5)),
    "times counts": lambda x: x[0, 0] * CODES * x[1][OTHERS],
    "many normals": lambda x: pm.logp(pm.MvNormal.dist(x[0], positive(x)), ROWS),
}


def one_by_one(x, outputs, points):
    function = pytensor.function([x], outputs, mode=Mode("py", None))
    return [np.stack(column) for column in zip(*map(function, points), strict=True)]


@pytest.mark.parametrize("name", EXPRESSIONS)
def test_batched_values_and_gradients_equal_pytensors(name, rng):
    x, points = pt.matrix(shape=(4, 4)), rng.normal(size=(3, 4, 4))
    output = EXPRESSIONS[name](x)
    total = pt.sin(output.ravel() + pt.arange(output.size)).sum()
    values, gradients = one_by_one(x, [output, pt.grad(total, x)], points)
    ours = Graph.of([x], [output]).stabilised().batched().function()(points)[0]
    np.testing.assert_allclose(ours, values, atol=1e-10)
    ours = Graph.of([x], [total]).stabilised().with_gradient().batched().function()(points)[1]
    np.testing.assert_allclose(ours, gradients, atol=1e-9)


def test_a_singular_matrix_spoils_only_its_own_result():
    x, points = pt.matrix(), np.array([[[2.0, 1], [1, 2]], [[0, 1], [1, 2]]])
    outputs = [pt.linalg.cholesky(x), pt.linalg.solve_triangular(x, x[0]), *SLogDet()(x)]
    ours = Graph.of([x], outputs).batched().function()(points)
    assert np.isfinite(ours[0][0]).all()
    assert np.isnan(ours[0][1]).all()
    for actual, expected in zip(ours, one_by_one(x, outputs, points), strict=True):
        np.testing.assert_allclose(actual, expected)


def test_one_graph_serves_different_codes(rng):
    x, codes, points = pt.vector(), pytensor.shared(CODES, "codes"), rng.normal(size=(3, 4))
    graph = Graph.of([x], [x[codes].sum()]).with_gradient().batched()
    for values in (CODES, OTHERS, CODES[:500]):
        gradients = graph.function({"codes": values})(points)[1]
        np.testing.assert_array_equal(gradients, [np.bincount(values % 4)] * 3)
