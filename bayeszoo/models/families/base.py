"""A regression as a `Model`: its family's declarations, bound to a design as an `Outcome`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import pymc as pm

from bayeszoo._support.arrays import Array
from bayeszoo.data.design import Design
from bayeszoo.data.rows import Rows
from bayeszoo.data.state import State
from bayeszoo.data.terms import bare_name
from bayeszoo.errors import InputError
from bayeszoo.formula.terms import Formula
from bayeszoo.graphs.problem import ROW, Problem
from bayeszoo.models.base import Model
from bayeszoo.models.criticism import Draws
from bayeszoo.models.regression import wording
from bayeszoo.models.regression.family import Family
from bayeszoo.models.regression.outcome import Outcome
from bayeszoo.models.regression.prior_records import priors_record
from bayeszoo.models.shortcuts.problem import quickest_problem
from bayeszoo.observation.base import Parameters as Parameters
from bayeszoo.predictor import Predictor
from bayeszoo.properties import Parts, Property
from bayeszoo.terms import Monotonic
from bayeszoo.terms.latent_series import LatentSeries


@dataclass(frozen=True, kw_only=True)
class Regression(Family):
    """The base of every regression family, which supplies `equation` and `likelihood`."""

    outcome_class: ClassVar[type[Outcome]] = Outcome

    def design(self, data: object, saved: State | None = None) -> Design:
        design = self._design(
            data,
            saved,
            response=self.response,
            baseline=self.predictor_baselines,
            reserved=self.own_settings,
            parameters=self.parameter_formulas,
            known=self.known,
            auxiliaries=self.auxiliary_kinds,
            matrices=self.matrices,
            stand_ins=() if self.has(Property.NORMAL_NOISE) else (LatentSeries,),
        )
        if design.formula.response is None:
            raise InputError(f"{type(self).__name__} needs a response on the left of '~'.")
        for parameter, terms in design.all_terms.items():
            if not (terms.formula.intercept or terms.labels or terms.groups):
                text = self.parameter_formulas[parameter] if parameter else self.formula
                raise InputError(f"The formula {text!r} has no term to estimate.")
        for term in design.special_of(Monotonic):
            if {term.label, bare_name(term.call)} & self.predictor_baselines.keys():
                raise InputError(f"{term.label} takes no baseline: its lowest level is one.")
        if self.intercept and not design.formula.intercept:
            raise InputError(f"There is an intercept prior, but {self.formula!r} has no intercept.")
        if not (parts := self.parts(design)).have(Property.RANDOM_SAMPLE):
            what = "Weighting rows" if design.sampling.weighting else "A cluster-robust interval"
            parts.require(what, Property.INDEPENDENT_ROWS)
        return design

    def parsed(self, columns: Sequence[str]) -> Formula:
        """Its formulas and known columns, for a table that has these columns."""
        return Formula.of_model(self.formula, columns, self.parameter_formulas, self.known)

    @property
    def predictor_baselines(self) -> Mapping[str, Any]:
        return self.baseline or {}

    def outcome(self, design: Design) -> Outcome:
        return self.outcome_class(self, design)

    def parts(self, design: Design) -> Parts:
        return self.outcome(design).parts

    def labels(self, design: Design) -> dict[str, list[str]]:
        return self.outcome(design).labels

    def priors_record(self, design: Design) -> dict[str, Any] | None:
        return priors_record(self.outcome(design).priors)

    def build(self, design: Design, rows: Rows) -> pm.Model:
        return self.outcome(design).graph(rows)

    def graph(self, design: Design) -> pm.Model:
        model = super().graph(design)
        if "multiplicity" in design.training.arrays:
            once = pm.logp(model["y"], model.rvs_to_values[model["y"]], warn_rvs=False)
            pm.Potential("weighting", (model["multiplicity"] - 1) * once, dims=ROW, model=model)
        return model

    def problem(self, design: Design, rows: Rows) -> Problem:
        return quickest_problem(self.outcome(design), rows)

    def predictor(self, design: Design, draws: Draws) -> Predictor:
        return self.outcome(design).predictor(draws, design.training)

    def prior_predictor(self, design: Design, draws: Draws) -> Predictor:
        return self.outcome(design).predictor(draws, design.training[:0])

    def prior_scores(self, design: Design, draws: Draws) -> dict[str, Array]:
        outcome = self.outcome(design)
        return outcome.priors.normal_scores(outcome.labels, draws)

    def describe_priors(self, design: Design) -> dict[str, str]:
        outcome = self.outcome(design)
        of_noise = {element.label: element.prior for element in outcome.of_noise}
        return outcome.priors.describe(outcome.labels) | of_noise

    def curves(self, design: Design) -> dict[str, list[str]]:
        return wording.curves(self.outcome(design))

    def equations(self, design: Design) -> list[str]:
        return wording.equations(self.outcome(design))

    def reading(self, design: Design) -> str:
        return wording.reading(self.outcome(design))

    def prior_reading(self, design: Design) -> str:
        return "" if self.shrinkage else wording.prior_reading(self.outcome(design).priors)


def outcome_of(model: Model, design: Design) -> Outcome | None:
    return model.outcome(design) if isinstance(model, Regression) else None
