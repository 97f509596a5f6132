"""A PyMC model's log posterior with some observations left out, at any unconstrained points."""

from collections.abc import Callable, Mapping

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.utils import replace_rvs_by_values

from bayeszoo._support.arrays import Array
from bayeszoo._support.runtime import blocks
from bayeszoo.graphs.graph import Graph
from bayeszoo.graphs.log_density import log_densities
from bayeszoo.graphs.native.kernel import compiled
from bayeszoo.samplers.evaluation.layout import Layout

BLOCK_ELEMENTS = 2**17


class Density:
    """Observations are the terms of the observed variables, end to end.

    Args:
        copies: How often each of them counts.
    """

    def __init__(self, model: pm.Model, draws: Mapping[str, Array], copies: Array) -> None:
        self._model, self.copies = model, copies
        others = [*model.free_RVs, *model.potentials]
        terms = log_densities(model, [*others, *model.observed_RVs])
        rest = sum((term.sum() for term in terms[: len(others)]), start=pt.zeros(()))
        observed = pt.concatenate([pt.zeros(0), *(term.ravel() for term in terms[len(others) :])])
        graph = Graph.of(model.value_vars, [rest, observed]).stabilised(checked=model.check_bounds)

        values = {rv: rv.type() for rv in model.free_RVs}
        forward = [
            transform.forward(value, *rv.owner.inputs) if transform else value.copy()
            for rv, value in values.items()
            for transform in [model.rvs_to_transforms[rv]]
        ]
        forward = replace_rvs_by_values(forward, rvs_to_values=values)
        self._forward = Graph.of(list(values.values()), forward).batched().function()
        self._layout = Layout([values[0] for values in self._unconstrained(draws)])
        self._terms = compiled(graph, self._layout.examples) or self._in_numpy(graph)

    def points(self, draws: Mapping[str, Array]) -> Array:
        return np.hstack([values.reshape(len(values), -1) for values in self._unconstrained(draws)])

    def observed(self, points: Array) -> Array:
        """As (point, observation)."""
        return self._terms(points)[:, 1:]

    @np.errstate(all="ignore")
    def at(self, points: Array, copies: Array) -> Array:
        """With each observation counted so often. It is -inf wherever it is undefined."""
        totals, weights = [], np.r_[1.0, copies]
        for block in blocks(len(points), BLOCK_ELEMENTS // len(copies)):
            terms = self._terms(points[block])
            terms[:, weights == 0] = 0  # one that is left out may be infinite
            totals.append(terms @ weights)
        total = np.concatenate(totals)
        return np.where(total < np.inf, total, -np.inf)

    def _in_numpy(self, graph: Graph) -> Callable[[Array], Array]:
        function = graph.batched().function()
        return lambda points: np.column_stack(function(*self._layout.unflatten(points)))

    @np.errstate(all="ignore")
    def _unconstrained(self, draws: Mapping[str, Array]) -> list[Array]:
        return self._forward(*(draws[rv.name].astype(rv.dtype) for rv in self._model.free_RVs))
