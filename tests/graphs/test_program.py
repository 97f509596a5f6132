"""Our NumPy evaluation of graphs, against PyTensor's own."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest

from bayeszoo.graphs.graph import Graph

MATRIX = pytensor.shared(np.arange(12.0).reshape(4, 3) / 10)
EXPRESSIONS = {
    "product": lambda x: pt.softplus(MATRIX @ x).sum(),
    "tails": lambda x: (pt.softplus(900 * x) + pt.sigmoid(-900 * x)).sum(),
    "switch": lambda x: pt.switch(x > 0, x**2, -1).sum() + pt.switch(x > 99, 0, x).sum(),
    "shuffle": lambda x: (x.dimshuffle("x", 0, "x") * MATRIX.T[None]).sum(axis=(0, 2)).max(),
    "indexing": lambda x: pt.set_subtensor(x[[0, 2]], x[1]).cumsum()[-1] * x.shape[0],
    "inner graph": lambda x: pt.logsumexp(pt.outer(x, x), axis=1).prod(),
    "linear algebra": lambda x: pt.linalg.cholesky(pt.outer(x, x) + pt.eye(3)).sum(),
    "integers": lambda x: (pt.exp(pt.cast(x > 0, "int8")) * pt.clip(x, -0.5, 0.5)).sum(),
}


@pytest.mark.parametrize("name", EXPRESSIONS)
def test_values_gradients_and_batches_equal_pytensors(name, rng):
    x = pt.vector()
    output = EXPRESSIONS[name](x)
    oracle = pytensor.function([x], [output, pt.grad(output, x)], mode="FAST_COMPILE")
    graph, points = Graph.of([x], [output]), rng.normal(size=(5, 3))
    with np.errstate(over="ignore"):
        values, gradients = zip(*map(oracle, points), strict=True)
    np.testing.assert_allclose(graph.batched().function()(points)[0], values, rtol=1e-6)
    found = [graph.with_gradient().function()(point)[1] for point in points]
    np.testing.assert_allclose(found, gradients, rtol=1e-6)
