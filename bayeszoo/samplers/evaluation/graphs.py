"""The graphs of a problem's log density, each derived when it is first needed."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Literal

import pytensor.tensor as pt
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors

from bayeszoo._support.process_settings import computation
from bayeszoo._support.refitter import kept_with
from bayeszoo.graphs.graph import Graph, Tensor
from bayeszoo.graphs.log_density import log_densities, stated_log_densities
from bayeszoo.graphs.problem import Problem
from bayeszoo.samplers.evaluation.kept_graphs import KeptGraphs

type Density = Literal["posterior", "no_jacobian", "likelihood"]


def _kept(build: Callable[["DensityGraphs"], Graph]) -> Callable[["DensityGraphs"], Graph]:
    return lambda self: self.kept(build, partial(build, self))


class DensityGraphs:
    """Each is a function of the value variables of `free`.

    Args:
        observed: The variables and potentials that make up the likelihood.
        log_windows: Gives what confines each angle to one turn.
    """

    def __init__(
        self,
        problem: Problem,
        free: list[Tensor],
        observed: list[Tensor],
        density: Density,
        log_windows: Callable[[], list[Tensor]],
    ) -> None:
        self.problem, self._model = problem, problem.model
        self._free, self._observed = free, observed
        self._kind, self._log_windows = density, log_windows
        self._kept_graphs = KeptGraphs(problem)
        self.arguments = [self._model.rvs_to_values[variable] for variable in free]

    def kept(self, key: object, build: Callable[[], Graph]) -> Graph:
        """For a graph that reads no values, so that a refit may take an earlier target's."""
        return self._kept_graphs.get((key, self._kind, *self._free, *self._observed), build)

    def _hyperparameters(self, observed: Sequence[Tensor]) -> list[Tensor]:
        """Unreported ones that only priors read. Unless held, they make the curvature singular."""
        read = set(ancestors(observed))
        return [v for v in self.arguments if v not in read and v.name.startswith("_")]

    @cached_property
    @computation
    def terms(self) -> tuple[Tensor, Tensor]:
        """The reparameterised log prior with its Jacobians, and the log likelihood as written."""
        model, weights = self._model, self.problem.row_weights
        jacobian = self._kind == "posterior"
        free = [] if self._kind == "likelihood" else self._free
        # Only the zoo gives weights, and its models hold no other randomness than their variables.
        is_stated = self.problem.is_stated or weights is not None
        derive = stated_log_densities if is_stated else log_densities
        parts = (*free, *self._observed)
        terms = kept_with(model, (parts, jacobian), lambda: derive(model, [*parts], jacobian))
        prior, observed = _total(terms[: len(free)]), terms[len(free) :]
        if jacobian:
            prior = sum(self._log_windows(), start=prior)
        if self._kind == "likelihood":
            prior -= sum((value**2).sum() / 2 for value in self._hyperparameters(observed))
        for reparameterisation in self.problem.reparameterisations:
            prior = graph_replace(
                prior, {reparameterisation.variable: reparameterisation.value}, strict=False
            )
            if jacobian:
                prior += reparameterisation.log_jacobian
        return prior, _total(observed if weights is None else [t @ weights for t in observed])

    @cached_property
    @_kept
    def density(self) -> Graph:
        prior, likelihood = self.terms
        return self.stabilised([prior, *self.reparameterised([likelihood])], simplified=True)

    @cached_property
    def gradient(self) -> Graph:
        return self.density.with_gradient()

    @cached_property
    @_kept
    def prior_and_values(self) -> Graph:
        """Batched. The values are the model's own again, which all blocks of rows then share."""
        values = self.reparameterised([value.copy() for value in self._model.value_vars])
        return self.stabilised([self.terms[0], *values]).batched()

    @cached_property
    @_kept
    def likelihood(self) -> Graph:
        """Batched, and of the values that `prior_and_values` gives."""
        return self.stabilised([self.terms[1]], simplified=bool(self.problem.latent)).batched()

    def constrained(self, variables: list[Tensor]) -> Graph:
        """Batched: the model's own variables, on their own scales."""

        def build() -> Graph:
            outputs = self.reparameterised(self._model.replace_rvs_by_values(variables))
            # A deterministic may need stabilising, which takes time. PyMC's transforms do not.
            if self._model.deterministics:
                return self.stabilised(outputs).batched()
            return Graph.of(self._model.value_vars, outputs).batched()

        return self.kept(tuple(variables), build)

    def reparameterised(self, outputs: list[Tensor]) -> list[Tensor]:
        for reparameterisation in self.problem.reparameterisations:
            outputs = graph_replace(
                outputs, {reparameterisation.variable: reparameterisation.value}, strict=False
            )
        return outputs

    def stabilised(self, outputs: list[Tensor], *, simplified: bool = False) -> Graph:
        simplified |= self.problem.row_weights is None  # a user's own graph may need it
        return Graph.of(self.arguments, outputs).stabilised(
            checked=self._model.check_bounds, simplified=simplified
        )


def _total(terms: Sequence[Tensor]) -> Tensor:
    return sum((term.sum() for term in terms), start=pt.constant(0.0, dtype="float64"))
