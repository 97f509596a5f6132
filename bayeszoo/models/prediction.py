"""A regression's predictions, from the same expressions that make its graph."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.replace import vectorize_graph

from bayeszoo.arrays import Array
from bayeszoo.data.design import Design
from bayeszoo.data.responses import Classes
from bayeszoo.data.rows import Rows
from bayeszoo.errors import InputError
from bayeszoo.graphs.graph import Graph, Tensor, random_function, without_c_compiler

type Tensors = Mapping[str, Tensor]


class RegressionPredictor:
    """The linear predictor and likelihood, evaluated for all stored draws at once."""

    def __init__(
        self,
        design: Design,
        draws: Mapping[str, Array],
        linear_predictor: Callable[[Tensors, Tensors], Tensor],
        likelihood: Callable[[Tensor, Tensors], Tensor],
        inverse_link: Callable[[Tensor], Tensor],
    ) -> None:
        self._response = design.response
        self._draws = list(draws.values())
        self._inverse_link = inverse_link
        arrays = design.training.arrays
        self._data = {name: _like(array) for name, array in arrays.items() if name != "response"}
        self._observed = _like(arrays["response"])
        single = {name: _like(values[0]) for name, values in draws.items()}
        stacked = {name: _like(values) for name, values in draws.items()}
        self._inputs = [*stacked.values(), *self._data.values()]
        with without_c_compiler():
            eta = linear_predictor(self._data, single)
            self._eta = vectorize_graph(eta, {single[name]: stacked[name] for name in draws})
            self._outcome = likelihood(self._eta, {n: v[:, None] for n, v in stacked.items()})

    def estimate(self, rows: Rows) -> Array:
        if not isinstance(self._response, Classes):
            return self._regression_function(*self._arguments(rows))[0]
        codes = range(len(self._response.levels))
        each = [self.log_likelihood(rows.having(response=np.full(len(rows), k))) for k in codes]
        return np.exp(np.moveaxis(np.array(each), 0, -1))

    def replicate(self, rows: Rows, rng: np.random.Generator) -> Array:
        try:
            return self._draw(rng, *self._arguments(rows))[0]
        except ValueError as error:
            raise InputError(
                f"Cannot simulate a response ({error}). Is a predictor far outside its range?"
            ) from None

    def log_likelihood(self, rows: Rows) -> Array:
        return self._log_likelihood(*self._arguments(rows), rows.response)[0]

    def _arguments(self, rows: Rows) -> list[Array]:
        return [*self._draws, *(rows.arrays[name] for name in self._data)]

    @cached_property
    def _regression_function(self) -> Callable[..., list[Any]]:
        return Graph.of(self._inputs, [self._inverse_link(self._eta)]).function()

    @cached_property
    def _draw(self) -> Callable[..., list[Any]]:
        return random_function(self._inputs, [self._outcome])

    @cached_property
    def _log_likelihood(self) -> Callable[..., list[Any]]:
        graph = Graph.of([*self._inputs, self._observed], [pm.logp(self._outcome, self._observed)])
        return graph.stabilised(checked=False).function()


def _like(array: Array) -> Tensor:
    return pt.tensor(dtype=str(array.dtype), shape=(None,) * array.ndim)
