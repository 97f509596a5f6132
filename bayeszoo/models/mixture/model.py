"""A finite mixture of regressions."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self
from weakref import WeakKeyDictionary

from bayeszoo._support.arrays import Array
from bayeszoo.data.auxiliary import Auxiliary
from bayeszoo.data.design import Design
from bayeszoo.data.responses import Response
from bayeszoo.data.rows import Rows
from bayeszoo.data.state import State
from bayeszoo.errors import InputError
from bayeszoo.findings import Finding
from bayeszoo.formula.terms import response_of, right_side
from bayeszoo.graphs.graph import Tensor
from bayeszoo.graphs.problem import Problem
from bayeszoo.models.criticism import Draws
from bayeszoo.models.families.base import Parameters, Regression
from bayeszoo.models.mixture import admission, findings
from bayeszoo.models.mixture.numbering import numbered_like
from bayeszoo.models.mixture.outcome import MixtureOutcome
from bayeszoo.models.mixture.problem import in_one_numbering
from bayeszoo.models.mixture.search import Peak, Search
from bayeszoo.models.regression import wording
from bayeszoo.observation.base import Ratios
from bayeszoo.observation.links import IDENTITY, Link
from bayeszoo.observation.mixed import MEMBERSHIP, Mixed, formula_of, name_in
from bayeszoo.properties import Property

# A fit and its verdict need the same peaks.
_PEAKS: WeakKeyDictionary[Rows, list[tuple["Mixture", list[Peak]]]] = WeakKeyDictionary()
# What is true of each component, and not of their mixture.
_LOST = (
    Property.ONE_COMPONENT
    | Property.NORMAL_NOISE
    | Property.POISSON_VARIANCE
    | Property.BINOMIAL_VARIANCE
)


@dataclass(frozen=True, kw_only=True, init=False)
class Mixture(Regression):
    """Rows of several unseen kinds, each kind with its own copy of one regression.

    Components are numbered by their mean response, as in `Intercept | 1` and `share | 1`. Any other
    setting is passed on to the regression.

    Attributes:
        regression: Such as `bz.Linear("y ~ x")`. Its priors apply to each component. A formula
            alone is taken for a `Linear`, or for the family that `family="poisson"` names.
        components: How many kinds there are, from 2 to 8.
        membership: A formula for the log odds of each component against the first.

    Example:
        ```python
        bz.fit(bz.Mixture(bz.Linear("petal_length ~ 1")), bz.dataset("iris"), seed=1)
        ```
    """

    regression: Regression
    components: int = 2
    membership: str = "~ 1"

    class_settings = ("family",)

    def __new__(cls, *positional: Any, **settings: Any) -> Self:
        return object.__new__(cls)

    def __init__(
        self,
        regression: Regression | str,
        components: int = 2,
        membership: str = "~ 1",
        **settings: Any,
    ) -> None:
        regression = admission.regression_from(regression, settings)
        admission.require_mixable(regression, components)
        if not (isinstance(membership, str) and "~" in membership) or response_of(membership):
            raise InputError(f"membership is a formula such as '~ 1' or '~ x', not {membership!r}.")
        own = {field.name: getattr(regression, field.name) for field in fields(Regression)}
        own |= {"regression": regression, "components": int(components), "membership": membership}
        vars(self).update(own)

    @property
    def settings(self) -> dict[str, Any]:
        """The regression's are among them, so that they and the formula give this model again."""
        own = {"family": admission.name_of(self.regression), "components": self.components}
        own |= {MEMBERSHIP: self.membership} if self.membership != Mixture.membership else {}
        return own | self.regression.settings

    def without_priors(self) -> Self:
        return type(self)(self.regression.without_priors(), self.components, self.membership)

    # What each component is.

    @property
    def equation(self) -> str:
        return self.regression.equation

    @property
    def link_function(self) -> Link:
        return self.regression.link_function

    @property
    def known(self) -> dict[str, str | float]:
        return self.regression.known

    @property
    def auxiliary_kinds(self) -> dict[str, type[Auxiliary]]:
        return self.regression.auxiliary_kinds

    def response(self, label: str, values: Any) -> Response:
        return self.regression.response(label, values)

    def likelihood(self, eta: Tensor, parameters: Parameters) -> Tensor:
        return self.regression.likelihood(eta, parameters)

    def noise_cumulant(self, t: float, parameters: Parameters) -> Tensor | None:
        return self.regression.noise_cumulant(t, parameters)

    # What they are together.

    @property
    def properties(self) -> Property:
        return self.regression.properties & ~_LOST

    @property
    def observation(self) -> Mixed:
        single = self.regression
        copied = [name for name in single.own_settings if name not in single.parameter_formulas]
        return Mixed(single.observation, {}, self.components, copied)

    @property
    def own_settings(self) -> dict[str, Any]:
        given, others = self.regression.own_settings, range(1, self.components)
        own = {name_in(k, name): given[name] for k in others for name in self.observation.copied}
        own |= {str(formula_of(k)): right_side(self.formula) for k in others}
        return given | own | {MEMBERSHIP: self.membership}

    def link_of(self, parameter: str) -> Link:
        is_shared = parameter in self.regression.parameter_formulas
        return self.regression.link_of(parameter) if is_shared else IDENTITY

    def label_ending(self, parameter: str | None) -> str:
        endings = {formula_of(k): f" | {k + 1}" for k in range(self.components)}
        endings[MEMBERSHIP] = f" | {MEMBERSHIP}"
        return endings.get(parameter) or self.regression.label_ending(parameter)

    @property
    def ratios(self) -> Ratios:
        ratios = self.regression.ratios
        if None in ratios:
            condition, name = ratios[None]
            within = ", ".join(filter(None, ["within each component", condition]))
            ratios |= {formula_of(k): (within, name) for k in range(self.components)}
        return ratios | {MEMBERSHIP: ("", "odds ratio of membership")}

    def design(self, data: object, saved: State | None = None) -> Design:
        design = super().design(data, saved)
        admission.require_table_for(self.outcome(design))
        return design

    def outcome(self, design: Design) -> MixtureOutcome:
        return MixtureOutcome(self, design, self.regression.outcome(design), self.observation)

    def problem(self, design: Design, rows: Rows) -> Problem:
        outcome = self.outcome(design)
        admission.require_posterior(outcome)
        search = Search(outcome, rows)
        return in_one_numbering(outcome, rows, search, self._peaks(search, rows))

    def _peaks(self, search: Search, rows: Rows) -> list[Peak]:
        found = _PEAKS.setdefault(rows, [])
        if not any(model is self for model, _ in found):
            found.append((self, search.peaks(self.components)))
        return next(peaks for model, peaks in found if model is self)

    def numbered_like(self, design: Design, draws: Draws, like: Draws) -> Mapping[str, Array]:
        return numbered_like(self.outcome(design), draws, like)

    # Criticism and wording.

    def design_findings(self, design: Design) -> Iterable[Finding]:
        outcome = self.outcome(design)
        search = Search(outcome, design.training)
        return findings.spare_component(outcome, search, self._peaks(search, design.training)[0])

    def prior_scores(self, design: Design, draws: Draws) -> dict[str, Array]:
        outcome = self.outcome(design)
        scores = outcome.priors.normal_scores(outcome.labels_of_priors, draws)
        return {
            outcome.labels[k][0] if k in outcome.priors.scales else k: scores[k] for k in scores
        }

    def describe_priors(self, design: Design) -> dict[str, str]:
        outcome = self.outcome(design)
        found = replace(outcome.priors, scales={}).describe(outcome.labels_of_priors)
        found |= {element.label: element.prior for element in outcome.of_noise}
        labels = [label for own in outcome.labels.values() for label in own]
        fixed = {name: f"fixed at {value:g}" for name, value in self.regression.fixed.items()}
        return {label: found[label] for label in labels} | fixed

    def equations(self, design: Design) -> list[str]:
        outcome = self.outcome(design)
        log_odds = wording.sum_of(design.all_terms[MEMBERSHIP])
        line = f"The log odds of each component against the first = {log_odds}"
        return (
            outcome.mixed.equations(wording.equations(outcome.single))
            + [line] * outcome.shares_vary
        )

    def reading(self, design: Design) -> str:
        outcome = self.outcome(design)
        odds = " Those marked membership are on the log odds of that component against the first."
        return f"{wording.reading(outcome.single)} {Mixed.reading}{odds * outcome.shares_vary}"


# `dataclasses.replace` passes on every field, and the inherited ones would undo a new regression.
Mixture.__dataclass_fields__ = {k: Mixture.__dataclass_fields__[k] for k in Mixture.__annotations__}
