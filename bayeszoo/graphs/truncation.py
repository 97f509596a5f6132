"""Truncated counts, drawn by inverting their distribution function.

PyMC draws them by rejection, which takes a thousand rounds where one draw in a thousand is kept.
"""

from collections.abc import Sequence

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.truncated import TruncatedRV
from pytensor.graph.traversal import ancestors

from bayeszoo._support.arrays import Array
from bayeszoo._support.runtime import blocks
from bayeszoo.graphs.graph import Graph, Tensor

BLOCK_ELEMENTS = 2**18
LARGEST = 2**53


def truncated_counts(output: Tensor) -> list[Tensor]:
    return [
        variable
        for variable in ancestors([output])
        if variable.owner and isinstance(variable.owner.op, TruncatedRV)
        if variable.index == 0 and variable.dtype.startswith("int")
    ]


def by_inversion(
    variable: Tensor, arguments: Sequence[Tensor], draws: Sequence[Array], rng: np.random.Generator
) -> Array:
    """A value of the variable for each of the `draws` of the `arguments`."""
    size = Graph.of(arguments, [variable.owner.inputs[1]]).function()(*(d[0] for d in draws))[0]
    value = pt.tensor(dtype=variable.dtype, shape=variable.type.shape)
    graph = Graph.of([value, *arguments], [pm.logcdf(variable, value, warn_rvs=False)])
    log_cdf = graph.stabilised().batched().function()
    levels = -rng.exponential(size=(len(draws[0]), *size))

    def quantiles(block: slice) -> Array:
        def reaches(values: Array) -> Array:
            if np.abs(values).max(initial=0) > LARGEST:
                raise OverflowError("The truncation leaves too little of the distribution.")
            return log_cdf(values, *(d[block] for d in draws))[0] >= levels[block]

        high = np.ones(levels[block].shape, variable.dtype)
        low = -high
        while not (enough := reaches(high)).all():
            high = np.where(enough, high, 2 * high)
        while (too_high := reaches(low)).any():
            low = np.where(too_high, 2 * low, low)
        while (high - low > 1).any():
            enough = reaches(middle := (low + high) // 2)
            low, high = np.where(enough, low, middle), np.where(enough, middle, high)
        return high

    spans = blocks(len(levels), BLOCK_ELEMENTS // max(levels[0].size, 1))
    return np.concatenate([quantiles(span) for span in spans])
