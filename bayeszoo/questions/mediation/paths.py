"""Which parts of a joint fit a mediation runs through, and the shapes that are refused."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

from bayeszoo.data.counterfactuals import distinct_values
from bayeszoo.data.times import Times
from bayeszoo.errors import InputError, listing, require_choice
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.posterior.joint.posterior import JointPosterior
from bayeszoo.posterior.transforms import Transform
from bayeszoo.properties import Property

_OF_EVERY_PART = (
    Property.FULL_DISTRIBUTION
    | Property.TRUE_LIKELIHOOD
    | Property.RANDOM_SAMPLE
    | Property.COMPLETE_TABLE
    | Property.INDEPENDENT_ROWS
    | Property.EXACT_PREDICTORS
)


@dataclass(frozen=True, eq=False)
class Paths:
    """From a treatment to an outcome, directly and through a mediator.

    Attributes:
        parallel: Other mediators, which are on no path with this one. They count as direct.
    """

    joint: JointPosterior
    treatment: str
    mediator: FormulaPosterior
    outcome: FormulaPosterior
    parallel: tuple[FormulaPosterior, ...]

    @classmethod
    def of(cls, joint: JointPosterior, treatment: str, mediator: str, outcome: str | None) -> Self:
        middle = _named(joint, "mediator", mediator)
        last = (
            _only_outcome(joint, middle) if outcome is None else _named(joint, "outcome", outcome)
        )
        if middle == last:
            raise InputError(f"{middle!r} cannot be both the mediator and the outcome.")
        first, second = joint.part(middle), joint.part(last)
        _require_mediator(first)
        require_choice(
            f"treatment for {middle!r}:", treatment, first.design.formula.predictor_columns
        )
        _require_predictor(first, treatment)
        _require_predictor(second, column_of(first))
        _require_predictor(second, treatment)
        parallel = tuple(_parallel(joint, treatment, middle, last))
        paths = cls(joint, treatment, first, second, parallel)
        for part in paths.parts:
            part.require("Mediation", _OF_EVERY_PART)
        for name in paths.companions:
            _require_additive(second, column_of(joint.part(name)), joint)
        return paths

    @property
    def parts(self) -> tuple[FormulaPosterior, ...]:
        return self.mediator, self.outcome, *self.parallel

    @property
    def companions(self) -> list[str]:
        """Other responses that predict the outcome, and whose noise may go with the mediator's."""
        inputs, middle = self.joint.structure.inputs, self.mediator.design.response.label
        others = inputs[self.outcome.design.response.label]
        return [name for name in others if name != middle and name not in inputs[middle]]

    @property
    def covariates(self) -> list[str]:
        """The other predictors of any of the parts, but for those that name groups."""
        names = (k for part in self.parts for f in part.design.formula.factors for k in f.columns)
        taken = {self.treatment, *map(column_of, (self.mediator, *self.parallel))}
        return [name for name in dict.fromkeys(names) if name not in taken]


def column_of(part: FormulaPosterior) -> str:
    return part.design.formula.response_columns[0]


def treatment_values(name: str, mediator: FormulaPosterior, outcome: FormulaPosterior) -> list[Any]:
    """The baseline comes first. It is the outcome's, unless only the mediator was given one."""

    def has_baseline(part: FormulaPosterior) -> bool:
        return not {name, f"C({name})"}.isdisjoint(part.model.settings.get("baseline", ()))

    values = distinct_values(outcome.design, name)
    if has_baseline(mediator) and not has_baseline(outcome):
        baseline = distinct_values(mediator.design, name)[0]
        values.sort(key=lambda value: bool(value != baseline))
    return values


def links(joint: JointPosterior) -> list[tuple[str, str]]:
    """Each response that predicts another, with that other."""
    inputs = joint.structure.inputs
    return [(earlier, later) for later in joint.responses for earlier in inputs[later]]


def _named(joint: JointPosterior, role: str, name: str) -> str:
    """A response, by its left side or its column."""
    known = {column_of(joint.part(k)): k for k in joint.responses} | {k: k for k in joint.responses}
    require_choice(role, name, known)
    return known[name]


def _only_outcome(joint: JointPosterior, mediator: str) -> str:
    outcomes = [later for earlier, later in links(joint) if earlier == mediator]
    if not outcomes:
        raise InputError(
            f"{mediator!r} predicts no other response, so nothing passes through it. Add it to the "
            "formula of the outcome."
        )
    if outcomes[1:]:
        raise InputError(f"{mediator!r} predicts {listing(outcomes)}. Choose one with outcome=.")
    return outcomes[0]


def _require_predictor(part: FormulaPosterior, name: str) -> None:
    formula, response = part.design.formula, part.design.response.label
    if name in formula.group_columns:
        raise InputError(
            f"{name!r} names groups in the formula of {response!r}, so it can be neither the "
            "treatment nor the mediator."
        )
    if name not in formula.predictor_columns:
        raise InputError(
            f"The formula of {response!r} lacks {name!r}, which takes that path to be zero in "
            "place of measuring it. Add it."
        )


def _require_mediator(part: FormulaPosterior) -> None:
    """Its model must give the distribution of the very column that the outcome's formula reads."""
    design, response = part.design, part.design.formula.response
    assert response
    is_factor = response.function == "C" and response.arguments[0].is_column
    if not (response.is_column or is_factor or Transform.of(design)):
        raise InputError(
            f"{response.label!r} cannot be turned back into the column that the outcome's formula "
            "reads. Make the mediator a column of its own."
        )
    if isinstance(design.response, Times):
        raise InputError(f"A time to an event, such as {response.label!r}, cannot be a mediator.")
    if settings := [name for name in design.auxiliary_arrays if name != "trials"]:
        raise InputError(
            f"With {settings[0]}, the model of {response.label!r} is not of the values that the "
            "outcome's formula reads, so it cannot be a mediator."
        )


def _parallel(
    joint: JointPosterior, treatment: str, mediator: str, outcome: str
) -> Iterator[FormulaPosterior]:
    """Of the other responses that predict either, those that the treatment moves."""
    inputs = joint.structure.inputs

    def is_moved(response: str) -> bool:
        own = joint.part(response).design.formula.predictor_columns
        return treatment in own or any(map(is_moved, inputs[response]))

    for other in dict.fromkeys([*inputs[mediator], *inputs[outcome]]):
        part = joint.part(other)
        if other == mediator or column_of(part) == treatment:
            continue
        if is_moved(other) and (other in inputs[mediator] or any(map(is_moved, inputs[other]))):
            raise InputError(
                f"{other!r} is a second mediator, in series with another: {treatment!r} affects "
                f"both, and one affects the other. The effect through {mediator!r} alone is then "
                f"not found by these models. Leave {other!r} out of the formulas."
            )
        if is_moved(other):
            _require_mediator(part)
            yield part


def _require_additive(outcome: FormulaPosterior, name: str, joint: JointPosterior) -> None:
    design = outcome.design
    others = {column_of(joint.part(response)) for response in joint.responses} - {name}
    terms = [{k for factor in term for k in factor.columns} for term in design.formula.terms]
    terms += [set(term.columns) for term in design.special if term.is_curve]
    if any(name in term and term & others for term in terms):
        raise InputError(
            f"{name!r} interacts with another response in the formula of "
            f"{design.response.label!r}, so their paths cannot be told apart."
        )
