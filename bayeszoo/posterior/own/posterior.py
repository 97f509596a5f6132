"""A user's PyMC model and its draws: the inside of a `PyMCFit`."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from pytensor.graph.traversal import ancestors

from bayeszoo._support import limits
from bayeszoo._support.arrays import Array
from bayeszoo._support.runtime import blocks
from bayeszoo.diagnostics.monte_carlo_error import scalar_names
from bayeszoo.errors import InputError, listing
from bayeszoo.graphs.copying import copied, untransformed
from bayeszoo.graphs.given_draws import log_densities, simulate
from bayeszoo.graphs.graph import random_function
from bayeszoo.graphs.simulation import UNDRAWABLE, altered_priors, bounding_the_data, improper
from bayeszoo.inference.sampling import Options, draw_from_graph
from bayeszoo.posterior.base import Pointwise, Posterior
from bayeszoo.posterior.own.outline import Outline
from bayeszoo.samplers.base import with_large_deterministics
from bayeszoo.samplers.discrete.held_out import (
    HeldOut,
    limited_by_the_data,
    observed_given_discrete,
)
from bayeszoo.samplers.discrete.terms import UnsummableError

BLOCK_ELEMENTS = 2**17
# What a report's checks take, and a saved file keeps.
CHECKED_DRAWS, CHECKED_VALUES, PRIOR_DRAWS, PRIOR_VALUES = 500, 2000, 2000, 12
FINGERPRINT_DRAWS = 5


@dataclass(frozen=True, eq=False)
class OwnPosterior(Posterior):
    """Its labels are the model's own names and coordinates.

    Attributes:
        model: Our own copy of the graph. A loaded fit has none, unless it is supplied.
        kept: What a saved file holds of the cached properties that need the graph.
    """

    outline: Outline
    model: pm.Model | None
    kept: Mapping[str, Any] = field(default_factory=dict)

    def __getstate__(self) -> dict[str, Any]:
        # A PyMC model holds functions that plain pickle cannot name.
        return super().__getstate__() | {"model": cloudpickle.dumps(self.model)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, model=cloudpickle.loads(state["model"]))

    @classmethod
    def sample(cls, model: pm.Model, options: Options) -> "OwnPosterior":
        model = copied(model)
        idata, verdict = draw_from_graph(model, options)
        return cls(idata, options, verdict, Outline.of(model), model)

    def given(self, model: pm.Model) -> "OwnPosterior":
        """With its graph again, once that is seen to give the densities that it gave before."""
        names = [rv.name for rv in model.free_RVs], [rv.name for rv in model.observed_RVs]
        if names != (self.outline.free, list(self.outline.observed)):
            raise InputError(
                "This is not the model that was fitted, whose variables are "
                f"{listing([*self.outline.free, *self.outline.observed])}."
            )
        posterior = replace(self, model=copied(model))
        try:
            found = posterior._log_joint()
        except (ValueError, IndexError, AssertionError):  # the draws are of other shapes
            found = [np.nan]
        if not np.allclose(found, self.fingerprint, rtol=1e-9, atol=1e-6):
            raise InputError(
                "This is not the model that was fitted: it has the same variables, but other "
                "data, priors or equations."
            )
        return posterior

    def graph_for(self, purpose: str) -> pm.Model:
        if self.model is None:
            raise InputError(
                f"{purpose} needs the model's graph, which a saved fit does not hold. Build the "
                "model again, and open the fit with bz.load(path, model=your_model)."
            )
        return self.model

    def plain_graph_for(self, purpose: str) -> pm.Model:
        self.graph_for(purpose)
        return self._plain

    @cached_property
    def _plain(self) -> pm.Model:
        return untransformed(self.graph_for("This"))

    @cached_property
    def whole_idata(self) -> xr.DataTree:
        """With the deterministics that are too large to keep, if there is a graph to give them."""
        return (
            self.idata if self.model is None else with_large_deterministics(self.idata, self.model)
        )

    @cached_property
    def stacked(self) -> dict[str, Array]:
        variables = self.idata["posterior"].data_vars
        return {name: v.values.reshape(self.count, *v.shape[2:]) for name, v in variables.items()}

    def thinned(self, count: int) -> dict[str, Array]:
        """At most this many draws of the free variables, evenly spaced."""
        count = min(count, self.count)
        chosen = np.arange(count) * self.count // count
        return {name: self.stacked[name][chosen] for name in self.outline.free}

    def labels_of(self, name: str) -> list[str]:
        return self._labels[name]

    @cached_property
    def _labels(self) -> dict[str, list[str]]:
        labels = iter(self.by_label)
        return {name: list(islice(labels, draws[0].size)) for name, draws in self.stacked.items()}

    @property
    def observed(self) -> xr.Dataset:
        if not self.outline.observed:
            return xr.Dataset()
        return self.idata["observed_data"].to_dataset()

    @cached_property
    def fingerprint(self) -> list[float]:
        """The log joint density at a few draws, by which the same model is known again."""
        return self.kept.get("fingerprint") or self._log_joint()

    def log_likelihood(self, count: int) -> dict[str, Array]:
        """By observed variable, its terms at so many of the draws, as leave-one-out needs them."""
        terms = self._given_all_unknowns(count)
        return terms | self._held_out.at(self.thinned(count)) if self._held_out else terms

    @cached_property
    def _held_out(self) -> HeldOut | None:
        model = self.graph_for("The pointwise likelihood")
        with suppress(UnsummableError):
            if observed_given_discrete(model):
                return HeldOut.of(model, self.thinned(self.count))
        return None

    @cached_property
    def ruled_out(self) -> list[str]:
        """Unknowns that make the pointwise likelihood useless for leave-one-out."""
        model = self.plain_graph_for("The pointwise likelihood")
        if bounding := bounding_the_data(model):
            return bounding
        if self._held_out or not observed_given_discrete(model):
            return []
        return limited_by_the_data(model, self.thinned(CHECKED_DRAWS))

    def _given_all_unknowns(self, count: int) -> dict[str, Array]:
        model = self.plain_graph_for("The pointwise likelihood")
        terms = log_densities(model, model.observed_RVs, self.thinned(count))
        return dict(zip(self.outline.observed, terms, strict=True))

    @cached_property
    def terms(self) -> xr.Dataset:
        """Each likelihood's terms, with their labels. A vector that is drawn whole has one."""
        terms = xr.Dataset()
        for name, (values,) in self._given_all_unknowns(1).items():
            seen = self.observed[name]
            if values.shape == seen.shape[: values.ndim]:
                terms[name] = seen.isel(dict.fromkeys(seen.dims[values.ndim :], 0), drop=True)
            else:
                terms[name] = ([f"{name}_term_{axis}" for axis in range(values.ndim)], values)
        return terms

    @property
    def observations(self) -> pd.Index:
        return pd.Index(scalar_names(self.terms), name="observation")

    def over_observations[T](self, work: Pointwise[T], title: str) -> list[T]:
        count = max(limits.STORED_NUMBERS // 2 // len(self.observations), 100)
        parts = [
            flat[:, block]
            for values in self.log_likelihood(count).values()
            for flat in [values.reshape(len(values), -1)]
            for block in blocks(flat.shape[1], BLOCK_ELEMENTS // len(flat))
        ]
        return self.options.runtime.map(lambda part: work(part, None), parts, title)

    def checked_places(self, name: str) -> Array:
        """Which of an observed variable's values, or vectors, a predictive check uses."""
        rng = np.random.default_rng(self.seed_for_simulation())
        return np.sort(rng.permutation(len(self.by_unit(name)))[:CHECKED_VALUES])

    def by_unit(self, name: str, values: Array | None = None) -> Array:
        """ObservedRV values, or others like them, as (unit, entry of the unit's vector)."""
        seen = self.observed[name].values
        entries = (
            seen.shape[-1] if self.outline.observed[name] == "vectors" and seen.ndim > 1 else 1
        )
        return (seen if values is None else values).reshape(-1, entries)

    @cached_property
    def simulated(self) -> dict[str, Array]:
        """As (draw, checked place, entry), for each observed variable that can be simulated."""
        if "simulated" in self.kept:
            return self.kept["simulated"]
        rng, simulated = np.random.default_rng(self.seed_for_simulation()), {}
        for name in self.outline.observed:
            count = max(limits.STORED_NUMBERS // 10 // max(self.observed[name].size, 1), 100)
            if (tables := self.replicates(name, min(count, CHECKED_DRAWS), rng)) is not None:
                places = self.checked_places(name)
                simulated[name] = np.array([self.by_unit(name, t)[places] for t in tables])
        return simulated

    def replicates(self, name: str, count: int, rng: np.random.Generator) -> Array | None:
        """An observed variable simulated anew, unless PyMC cannot draw it."""
        model = self.plain_graph_for("Simulating data")
        try:
            tables = simulate(model, model[name], self.thinned(count), rng)
        except UNDRAWABLE:
            return None
        return tables if tables.shape[1:] == self.observed[name].shape else None

    def prior_draws(self, count: int, rng: np.random.Generator) -> dict[str, Array]:
        """Of the free variables whose priors can be drawn from just as they are written."""
        model = self.graph_for("Drawing from the prior")
        barred = {model[name] for name in (*improper(model), *altered_priors(model))}
        barred.update(model.observed_RVs)
        variables = [rv for rv in model.free_RVs if barred.isdisjoint(ancestors([rv]))]
        if not variables:
            return {}
        draw = random_function([], variables)
        try:
            columns = zip(*(draw(rng) for _ in range(count)), strict=True)
        except UNDRAWABLE:
            return {}
        return {rv.name: np.array(values) for rv, values in zip(variables, columns, strict=True)}

    @cached_property
    def prior(self) -> dict[str, Array]:
        """By label, draws from the priors of a few continuous parameters: scalars first."""
        if "prior" in self.kept:
            return self.kept["prior"]
        draws = self.prior_draws(PRIOR_DRAWS, np.random.default_rng(self.seed_for_simulation()))
        columns = {
            label: column
            for name, values in sorted(draws.items(), key=lambda pair: pair[1].size)
            if values.dtype.kind == "f" and np.isfinite(values).all()
            for label, column in zip(
                self.labels_of(name)[:4], values.reshape(PRIOR_DRAWS, -1).T, strict=False
            )
        }
        return dict(list(columns.items())[:PRIOR_VALUES])

    def _log_joint(self) -> list[float]:
        model, draws = self._plain, self.thinned(FINGERPRINT_DRAWS)
        terms = log_densities(model, [*model.basic_RVs, *model.potentials], draws)
        return np.sum([term.reshape(len(term), -1).sum(axis=1) for term in terms], axis=0).tolist()

    def _require_independent_observations(self) -> None:
        raise InputError("Robust intervals need a model from the zoo, whose rows are independent.")

    def require_true_likelihood(self) -> None:
        if not self.outline.observed:
            raise InputError(
                "Leave-one-out needs an observed variable, and this model has none. A potential "
                "does not say which of its terms belong to which observation."
            )
        whole = [k for k, terms in self.terms.items() if terms.size == 1 < self.observed[k].size]
        if whole:
            raise InputError(
                f"The model gives one density for the whole of {listing(whole)}, so leave-one-out "
                "cannot take its values one at a time. Compare such models by bz.bayes_factor."
            )
        if len(self.observations) < 2:
            raise InputError("Leave-one-out needs two or more observations, and there is one.")
        if self.ruled_out:
            raise InputError(
                f"An observation rules out some values of {listing(self.ruled_out, 5)}, so the "
                "draws cannot show what the model would predict without it. Compare such models "
                "by bz.bayes_factor, or refit without the rows to be predicted."
            )
