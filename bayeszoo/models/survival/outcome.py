"""The labels and priors of an outcome with a baseline for each cause and stratum."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm

from bayeszoo._support.arrays import Array
from bayeszoo.data.hazards.baselines import STRATUM, TimesByBaseline
from bayeszoo.data.rows import Rows
from bayeszoo.data.times import cause_in_words
from bayeszoo.errors import InputError
from bayeszoo.graphs.graph import Tensor
from bayeszoo.graphs.problem import Reparameterisation
from bayeszoo.models.regression.family import Family
from bayeszoo.models.regression.outcome import Outcome
from bayeszoo.models.regression.priors import Labels, Priors
from bayeszoo.models.regression.resolving import resolve_priors, split_by_ending
from bayeszoo.models.regression.slopes import Slopes
from bayeszoo.models.survival.predictor import BaselinesPredictor
from bayeszoo.models.survival.shapes import as_cube_roots
from bayeszoo.priors.prior import OTHERS, Prior
from bayeszoo.priors.resolved import PRIOR_WIDTH, ResolvedPrior
from bayeszoo.terms.strata import strata_in


@dataclass(frozen=True, eq=False)
class _PriorsOfEach(Priors):
    """The own parameter is a vector with these labels, all of whose elements have its prior."""

    elements: list[str] = field(default_factory=list)

    def declare_scales(self) -> dict[str, Tensor]:
        others = {name: scale for name, scale in self.scales.items() if name not in self._vectors}
        vectors = {k: v.declare(k, shape=len(self.elements)) for k, v in self._vectors.items()}
        return vectors | Priors.declare_scales(replace(self, scales=others))

    def describe(self, labels: Labels) -> dict[str, str]:
        return Priors.describe(self._by_element(), labels)

    def normal_scores(self, labels: Labels, draws: Mapping[str, Array]) -> dict[str, Array]:
        own = {k: v for n in self._vectors for k, v in zip(self.elements, draws[n].T, strict=True)}
        return Priors.normal_scores(self._by_element(), labels, {**draws, **own})

    @property
    def _vectors(self) -> dict[str, ResolvedPrior]:
        name, prior = next(iter(self.scales.items()))
        return {name: prior} if isinstance(prior, ResolvedPrior) else {}

    def _by_element(self) -> Priors:
        each = {label: prior for prior in self._vectors.values() for label in self.elements}
        return replace(self, scales=each or self.scales)


def for_cause(family: Family, parameter: str | None) -> Any:
    """The priors of one cause's slopes. One whose label names no cause is for them all."""
    given, chosen = family.coefficients, dict[str, Prior]()
    for other in (None, *family.parameter_formulas):
        own, given = split_by_ending(given, family.label_ending(other))
        chosen = own if other == parameter else chosen
    return {**given, **chosen} if isinstance(given, Mapping) else given


class BaselinesOutcome(Outcome):
    """The first cause has η, and each later one a parameter with the same formula."""

    @property
    def response(self) -> TimesByBaseline:
        assert isinstance(self.design.response, TimesByBaseline)
        return self.design.response

    @property
    def labels(self) -> dict[str, list[str]]:
        return {k: self._elements if k == self._own else v for k, v in super().labels.items()}

    def endings(self, parameter: str | None) -> dict[str, str]:
        usual = super().endings(parameter)
        return {k: cause_in_words(v) for k, v in usual.items()} if self.response.causes else usual

    @property
    def observed_arrays(self) -> list[str]:
        return super().observed_arrays + [STRATUM] * bool(strata_in(self.design))

    @cached_property
    def priors(self) -> Priors:
        return _PriorsOfEach(**vars(super().priors), elements=self._elements)

    def reparameterisations(self, rows: Rows, model: pm.Model) -> tuple[Reparameterisation, ...]:
        if not self.response.on_hazard:
            return ()
        return (as_cube_roots(model.rvs_to_values[model["shape"]], self.response, rows),)

    def with_causes(self, rows: Rows, draw: Mapping[str, Array], rng: np.random.Generator) -> Rows:
        """With a cause for each simulated event, in proportion to the hazards at its time."""
        predictor, codes = self.predictor(draw, rows), range(1, len(self.response.causes) + 1)
        each = [
            predictor.log_likelihood(rows.having(cause=np.full(len(rows), 1.0 * c))) for c in codes
        ]
        causes = 1.0 + (np.vstack(each) + rng.gumbel(size=(len(each), len(rows)))).argmax(axis=0)
        return rows.having(cause=causes * np.isfinite(rows.arrays["until"]))

    @property
    def _own(self) -> str:
        return "shape" if self.response.on_hazard else "scale"

    @cached_property
    def _elements(self) -> list[str]:
        strata, causes, labels = strata_in(self.design), self.response.causes, list[str]()
        for own in (own for own in self.response.baselines if not own.is_borrowed):
            whose = list(causes[own.cause : own.cause + 1])
            whose += [strata.levels[own.stratum]] if strata else []
            pieces = range(1, len(set(own.shapes)) + 1)
            names = [f"shape_{k}" for k in pieces] if self.response.on_hazard else ["scale"]
            labels += [f"{name} | {', '.join(whose)}".removesuffix(" | ") for name in names]
        return labels

    def _rowwise_predictor(self, draws: Mapping[str, Array]) -> BaselinesPredictor:
        return BaselinesPredictor(self.family, self.design, draws, self.latent, self.arguments)

    def _resolved_priors(self) -> Priors:
        if not self.response.causes:
            return super()._resolved_priors()
        pairs = zip(
            self.design.all_terms, self.response.by_cause(self.design.training), strict=True
        )
        each = {name: self._of_cause(name, rows) for name, rows in pairs}
        later = {name: replace(own, scales={}) for name, own in each.items() if name}
        scale = next(iter(each[None].scales.values()))
        return replace(each[None], scales={self._own: scale}, formulas=later)

    def _of_cause(self, name: str | None, rows: Rows) -> Priors:
        """As if it were fitted alone."""
        settings: dict[str, Any] = {"causes": None, "censored": None}
        family = replace(self.family, coefficients=for_cause(self.family, name), **settings)
        design = replace(self.design, all_terms={None: self.design.all_terms[name]}, training=rows)
        slopes = BaselinesOutcome(family, design)._slopes
        return resolve_priors(family, design, {None: self.latent[name]}, {}, slopes)

    def _slopes(self, spread: float, given: Any) -> Slopes:
        """A prior for all the slopes must not pull the strata's baselines together."""
        strata = strata_in(self.design)
        if strata and len(strata.levels) > 1 and (given or self.family.shrinkage):
            given = dict(given or {}) if isinstance(given, Mapping | None) else {OTHERS: given}
            names = (strata.label, strata.call.arguments[0].label, strata.by.label)
            own = next((given.pop(k) for k in names if k in given), None)
            if own is None and np.isnan(spread):
                raise InputError(
                    f"The default prior of {strata.label} takes its scale from the response. With "
                    f"none, give it by name: coefficients={{{strata.label!r}: prior, '.': prior}}."
                )
            given[strata.by.label] = own or Prior("Normal", mu=0.0, sigma=2 * PRIOR_WIDTH * spread)
        return super()._slopes(spread, given)
