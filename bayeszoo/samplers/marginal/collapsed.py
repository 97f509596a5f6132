"""The posterior of a model's scales, where all its other unknowns integrate out exactly."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from itertools import compress

import numpy as np
import pymc as pm

from bayeszoo._support.arrays import Array
from bayeszoo.graphs.execution.program import Function
from bayeszoo.graphs.graph import Graph, Tensor
from bayeszoo.graphs.problem import Collapse, Problem
from bayeszoo.samplers.marginal.skew import Unskewing
from bayeszoo.samplers.modes import find_modes
from bayeszoo.samplers.optimisation.peaks import settle
from bayeszoo.samplers.target import Target

# The likelihood must be accurate up to so many standard deviations from every mode.
REACH = 6.0


def collapsed(whole: Target) -> "CollapsedTarget | None":
    """The target of the scales alone, if there is one that is both quick and accurate."""
    build = whole.given.collapse
    if build is None or (collapse := build()) is None:
        return None
    target = CollapsedTarget(whole, collapse)
    if not np.isfinite(target.log_density(target.start[None])).all():
        return None
    lowest = np.array([mode.point - REACH * mode.widths for mode in find_modes(target)])
    if not collapse.is_accurate(target.named(lowest)).all():
        return None
    target.unskew()
    return target


class CollapsedTarget(Target):
    """A point holds only the scales. The other unknowns are drawn given them, in `as_written`."""

    def __init__(self, whole: Target, collapse: Collapse) -> None:
        given = whole.given
        unimodal = given.unimodal and collapse.unimodal
        problem = Problem(given.model, given.row_weights, unimodal=unimodal, latent=given.latent)
        super().__init__(replace(problem, is_stated=given.is_stated), whole.runtime)
        self._whole, self._collapse, self._evaluated = whole, collapse, whole._evaluated
        self._is_scale = [rv.name not in collapse.integrated for rv in whole.free]
        self._unskewing = Unskewing(np.zeros(0, int), np.zeros(0))

    def unskew(self) -> None:
        """Change coordinates, so that a lone mode's long tails are drawn in."""
        mode, *others = find_modes(self)
        if not others:
            self._unskewing = Unskewing.around(self.log_density, mode.point, mode.root)
        if len(self._unskewing.coordinates):
            self.modes = [settle(self, mode.point)]

    @property
    def free(self) -> list[Tensor]:
        return list(compress(self.model.free_RVs, self._is_scale))

    @property
    def work(self) -> float:
        return self._collapse.work

    @cached_property
    def is_small(self) -> bool:
        return True

    @cached_property
    def missing_gradient(self) -> str:
        return "its effects are integrated out"

    @np.errstate(all="ignore")
    def log_density(self, points: Array) -> Array:
        self._evaluated[0] += len(points)
        log_prior, scales = self._prior_and_scales(points)
        total = log_prior + self._collapse.log_likelihood(scales, self.runtime)
        return np.where(total < np.inf, total, -np.inf)

    def log_prior(self, points: Array) -> Array:
        return self._prior_and_scales(points)[0]

    def prior_draws(self, count: int, rng: np.random.Generator) -> Array:
        # They would cost a draw of all the effects. Points scattered about the start serve as well.
        raise NotImplementedError

    def named(self, points: Array) -> dict[str, Array]:
        return self._prior_and_scales(points)[1]

    def as_written(
        self, draws: Mapping[str, Array], rng: np.random.Generator
    ) -> tuple[pm.Model, Mapping[str, Array]]:
        draws = self._collapse.restored(draws, rng, self.runtime)
        return self.model, {name: draws[name] for name in self.model.named_vars if name in draws}

    @np.errstate(all="ignore")
    def _prior_and_scales(self, points: Array) -> tuple[Array, dict[str, Array]]:
        points, log_jacobian = self._unskewing.applied(points)
        log_prior, *values = self._function(*self.unflatten(points))
        names = [variable.name for variable in self.free]
        return log_prior + log_jacobian, dict(zip(names, values, strict=True))

    @cached_property
    def _function(self) -> Function:
        def build() -> Graph:
            outputs = [self.graphs.terms[0], *self.model.replace_rvs_by_values(self.free)]
            # These priors are safe as written, and stabilising costs more than sampling does.
            return Graph.of(self.graphs.arguments, outputs).batched()

        return self.graphs.kept("scales", build).function()

    @cached_property
    def _initial_values(self) -> list[Array]:
        return list(compress(self._whole._initial_values, self._is_scale))

    @property
    def _observed(self) -> list[Tensor]:
        return []
