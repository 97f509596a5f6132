"""An outcome: a response, its observation model, and its linear predictors by name."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm

from bayeszoo._support.arrays import Array
from bayeszoo.data.design import Design
from bayeszoo.data.rows import Rows
from bayeszoo.graphs.graph import Tensor
from bayeszoo.graphs.problem import Reparameterisation
from bayeszoo.models.base import declare_rows
from bayeszoo.models.regression.family import Family
from bayeszoo.models.regression.linear_predictor import linear_predictor
from bayeszoo.models.regression.measured_predictor import MeasuredPredictor
from bayeszoo.models.regression.predictor import RegressionPredictor
from bayeszoo.models.regression.prior_records import priors_from
from bayeszoo.models.regression.priors import Priors
from bayeszoo.models.regression.resolving import LatentTerms, latent_terms, resolve_priors
from bayeszoo.models.regression.slopes import Block, Slopes
from bayeszoo.observation.base import Observation, Parameters, Reported
from bayeszoo.observation.measurement.response import GivenMeasurement
from bayeszoo.predictor import Predictor
from bayeszoo.priors.resolved import PRIOR_WIDTH, ResolvedPrior
from bayeszoo.properties import Parts, Property
from bayeszoo.terms.base import Term
from bayeszoo.terms.group import Grouped


@dataclass(frozen=True, eq=False)
class Outcome:
    """A family, bound to a design. One whose η has another form has a subclass."""

    family: Family
    design: Design

    intercept_name = "Intercept"  # or that of the variable which takes its place
    acts_through_eta = True  # whether the main formula's columns reach the likelihood by η alone

    @cached_property
    def observation(self) -> Observation:
        observation = self.family.observation
        for term in self.design.special_of(Term):
            observation = term.observed_through(observation, self.family, self.design)
        return observation

    @property
    def measurement(self) -> GivenMeasurement | None:
        """If a predictor was measured with error."""
        return self.observation if isinstance(self.observation, GivenMeasurement) else None

    @cached_property
    def parts(self) -> Parts:
        return Parts([self.family]) | self.design.parts | self.observation.layers

    def has(self, needs: Property) -> bool:
        return self.parts.have(needs)

    @property
    def coords(self) -> dict[str, list[str]]:
        return {f"{t.prefix}term": list(t.labels) for t in self.design.all_terms.values()}

    @property
    def labels(self) -> dict[str, list[str]]:
        """The variables to report, each with a label for every element."""
        labels, family = {}, self.family
        for parameter, terms in self.design.all_terms.items():
            ending = family.label_ending(parameter)
            if terms.formula.intercept:
                labels[f"{terms.prefix}Intercept"] = [f"Intercept{ending}"]
            labels[f"{terms.prefix}coefficients"] = [label + ending for label in terms.labels]
            if parameter is None:
                given = {*family.fixed, *family.parameter_formulas}
                labels |= {name: [name] for name in self.own_parameters if name not in given}
                labels |= {k: [x.label for x in own] for k, own in self._noise_variables.items()}
            for term in sorted(self.latent[parameter], key=lambda term: term.name):
                labels |= term.labels
        return {variable: names for variable, names in labels.items() if names}

    def endings(self, parameter: str | None) -> dict[str, str]:
        """Those that the labels of a linear predictor may have, each with its words."""
        ending = self.family.label_ending(parameter)
        return {ending: ending.removeprefix(" | ")}

    @property
    def own_parameters(self) -> list[str]:
        """Those beside the coefficients and the scales of latent terms."""
        return list(self.family.own_settings | self._term_parameters)

    @property
    def of_noise(self) -> list[Reported]:
        """The reported elements of the variables that observation models declare."""
        return [element for own in self._noise_variables.values() for element in own]

    @cached_property
    def _noise_variables(self) -> dict[str, list[Reported]]:
        return {k: own for layer in self.observation.layers for k, own in layer.variables.items()}

    @cached_property
    def latent(self) -> LatentTerms:
        return latent_terms(self.family, self.design, self.coords.get("class", []))

    @property
    def group_terms(self) -> list[list[tuple[list[str], Grouped]]]:
        """For each linear predictor, its group terms in order, each with its group columns."""
        parts = ([t for t in part if isinstance(t, Grouped)] for part in self.latent.values())
        return [[(t.by, t) for t in sorted(part, key=lambda t: t.position)] for part in parts]

    @cached_property
    def priors(self) -> Priors:
        """Those that a saved fit was made with, or else those that the settings give today."""
        if self.design.state.priors:
            return priors_from(self.design.state.priors, self.latent)
        return self._resolved_priors()

    def graph(self, rows: Rows) -> pm.Model:
        # Priors were checked when they were made, and transforms keep the rest in range.
        with pm.Model(model=None, coords=self.coords, check_bounds=False) as model:
            values = declare_rows(rows) | self.priors.declare_scales()
            for layer in self.observation.layers:
                values |= layer.declare(values)
            values |= self._declare_terms() | self.declare_constants()
            self.observe(self.observation, *self.arguments(values))
        return model

    @property
    def observed_arrays(self) -> list[str]:
        """Those of the rows that the observation model reads, beside the response."""
        return self.design.auxiliary_arrays

    def declare_constants(self) -> dict[str, Tensor]:
        return {
            name: pm.Data(name, value) for name, value in self.design.response.constants.items()
        }

    def declare_intercept(self, prior: ResolvedPrior, shift: Tensor | None) -> dict[str, Tensor]:
        return {"Intercept": prior.declare("Intercept", shift=shift)}

    def observe(self, observation: Observation, eta: Tensor, parameters: Parameters) -> None:
        used = [
            *self.family.own_settings,
            *self.observed_arrays,
            *self.design.response.constants,
        ]
        observation.observe(parameters["response"], eta, parameters, used)

    def arguments(
        self, values: Parameters, latent: LatentTerms | None = None
    ) -> tuple[Tensor, Parameters]:
        """What the observation model takes, from the rows' arrays and the sampled variables."""
        family, latent = self.family, latent or self.latent
        parameters = family.fixed | dict(values)
        for name in family.parameter_formulas:
            own_eta = linear_predictor(f"{name}_", latent[name], values)
            parameters[name] = family.link_of(name).inverse(own_eta)
        return linear_predictor("", latent[None], values), parameters

    def level(self, parameters: Parameters) -> Tensor:
        """What the intercept, or whatever takes its place, adds to η."""
        return parameters.get("Intercept", 0.0)

    def reparameterisations(self, rows: Rows, model: pm.Model) -> tuple[Reparameterisation, ...]:
        """For variables that only a subclass has."""
        return ()

    def predictor(self, draws: Mapping[str, Array], history: Rows) -> Predictor:
        """`history` has the rows that count as seen."""
        used = self.read_by_rows(draws)
        return self._through_layers(self._rowwise_predictor(used), used, history)

    def predictors(self, like: Mapping[str, Array]) -> Callable[[Mapping[str, Array]], Predictor]:
        """For any draws of these shapes, one that has seen no rows. All share their graphs."""
        first, unseen = self._rowwise_predictor(self.read_by_rows(like)), self.design.training[:0]

        def predictor(draws: Mapping[str, Array]) -> Predictor:
            used = self.read_by_rows(draws)
            return self._through_layers(first.under(used), used, unseen)

        return predictor

    def read_by_rows(self, draws: Mapping[str, Array]) -> dict[str, Array]:
        """Those of the variables that a `predictor` needs."""
        terms = [term for part in self.latent.values() for term in part]
        names = [*self.labels, *self._noise_variables, *(term.name for term in terms)]
        names += [self.measurement.truth.variable] if self.measurement else []
        return {name: draws[name] for name in names}

    def _through_layers(
        self, predictor: Predictor, draws: Mapping[str, Array], history: Rows
    ) -> Predictor:
        for layer in self.observation.layers:
            predictor = layer.predictor(predictor, history, {**self.family.fixed, **draws})
        return predictor

    def _rowwise_predictor(self, draws: Mapping[str, Array]) -> RegressionPredictor:
        arguments = self.family, self.design, draws, self.latent, self.arguments
        if self.measurement:
            return MeasuredPredictor(self.measurement, *arguments)
        return RegressionPredictor(*arguments)

    def _declare_terms(self) -> dict[str, Tensor]:
        values = {k: v for f in self.priors.formulas.values() for k, v in f.declare_terms().items()}
        # Those of η come last, where samplers expect the standard coordinates.
        return values | self.priors.declare_terms(self.declare_intercept)

    @property
    def _term_parameters(self) -> dict[str, ResolvedPrior]:
        added = self.observation.layers[len(self.family.observation.layers) :]
        return {name: own.prior for layer in added for name, own in layer.parameters.items()}

    def _resolved_priors(self) -> Priors:
        return resolve_priors(
            self.family, self.design, self.latent, self._term_parameters, self._slopes
        )

    def _slopes(self, spread: float, given: Any) -> Slopes:
        """The priors of η's slopes: those that are `given`, and the default for the rest."""
        terms, shrinkage = self.design.terms, self.family.shrinkage
        if not terms.formula.intercept:
            # The slopes must then carry the response's level as well as its variation.
            spread = np.hypot(spread, self.family.link_function.level(self.design.training))

        def default(columns: Array) -> Block:
            if shrinkage:
                axes = shrinkage.axes(terms.geometry, columns)
                prior = shrinkage.slopes_prior(axes.scales, spread)
            else:
                axes = terms.geometry.whitened(columns)
                sigma = PRIOR_WIDTH * spread / axes.scales
                prior = ResolvedPrior(pm.Normal, {"mu": 0.0, "sigma": sigma})
            return Block(replace(prior, mixing=axes.mixing), columns)

        return Slopes.of_terms(terms, given, default, spread)
