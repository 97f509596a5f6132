"""What a PyMC model says of its variables at draws of its free ones.

The model must be `untransformed`. Draws are by name, and stacked on their first axis.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pymc as pm
from pymc.logprob.utils import replace_rvs_by_values

from bayeszoo._support.arrays import Array
from bayeszoo._support.runtime import blocks
from bayeszoo.graphs.graph import Graph, Tensor, random_function
from bayeszoo.graphs.truncation import by_inversion, truncated_counts

BLOCK_ELEMENTS = 2**20

type Draws = Mapping[str, Array]


def log_densities(model: pm.Model, variables: Sequence[Tensor], draws: Draws) -> list[Array]:
    """Each variable's log density, with a term for each of its independent parts."""
    return _at(model, model.logp(variables, sum=False), draws)


def values_of(model: pm.Model, expression: Tensor, draws: Draws) -> Array:
    return _at(model, [given_the_rest(model, expression)], draws)[0]


def simulate(model: pm.Model, variable: Tensor, draws: Draws, rng: np.random.Generator) -> Array:
    """A new value for each draw, with any other observed variable held at its data."""
    output, free = given_the_rest(model, variable), free_values(model, draws)
    counts = truncated_counts(output)
    drawn = [by_inversion(count, model.value_vars, free, rng) for count in counts]
    draw = random_function([*model.value_vars, *counts], [output], stabilised=True)
    # One at a time, because a batch would share its noise.
    return np.array([draw(rng, *point)[0] for point in zip(*free, *drawn, strict=True)])


def given_the_rest(model: pm.Model, output: Tensor) -> Tensor:
    others = {rv: value for rv, value in model.rvs_to_values.items() if rv is not output}
    return replace_rvs_by_values([output], rvs_to_values=others)[0]


def free_values(model: pm.Model, draws: Draws) -> list[Array]:
    return [draws[rv.name].astype(rv.dtype, copy=False) for rv in model.free_RVs]


def _at(model: pm.Model, outputs: Sequence[Tensor], draws: Draws) -> list[Array]:
    free = free_values(model, draws)
    graph = Graph.of(model.value_vars, outputs).stabilised().batched()
    size = BLOCK_ELEMENTS // graph.footprint([values[:1] for values in free])
    function = graph.function()
    parts = [function(*(values[block] for values in free)) for block in blocks(len(free[0]), size)]
    return [np.concatenate(column) for column in zip(*parts, strict=True)]
