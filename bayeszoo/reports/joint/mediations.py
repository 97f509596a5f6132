"""The mediations that a report gives: of its focus, or of each predictor that could have one."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from bayeszoo.data.counterfactuals import has_levels
from bayeszoo.errors import InputError
from bayeszoo.posterior.joint.posterior import JointPosterior
from bayeszoo.questions.mediation.effects import Decomposition, Mediation
from bayeszoo.questions.mediation.paths import Paths, column_of, links, treatment_values
from bayeszoo.reports.sentences.comparisons import Change, step
from bayeszoo.reports.sentences.names import Names
from bayeszoo.reports.sentences.phrases import shown
from bayeszoo.reports.sentences.subjects import Subject, Typical, leading_subjects

# Each may take seconds, so a report decomposes only so many changes through one mediator.
MAX_CHANGES = 8


class Line(NamedTuple):
    change: Change
    subject: Subject
    parts: Decomposition
    paths: Paths

    @property
    def against(self) -> str:
        return f"{shown(self.change.later)} against {shown(self.change.earlier)}"


class Decomposed(NamedTuple):
    """`refusal` is the reason for the first treatment that has no lines."""

    lines: list[Line]
    refusal: str


@dataclass(frozen=True, eq=False)
class Link:
    """A response that predicts another, and the predictors of both that are to be followed."""

    joint: JointPosterior
    mediator: str
    outcome: str
    treatments: list[str]
    prob: float
    names: Names

    @property
    def column(self) -> str:
        return column_of(self.joint.part(self.mediator))

    @property
    def spoken(self) -> str:
        """The outcome, as sentences call it."""
        return self.names.spoken(self.joint.part(self.outcome).design).label

    @property
    def is_allowed(self) -> bool:
        """Whether the models let some treatment be followed through it."""
        for treatment in self.treatments:
            with suppress(InputError):
                return bool(Paths.of(self.joint, treatment, self.mediator, self.outcome))
        return False

    @cached_property
    def changes(self) -> list[Change]:
        """Each level against the baseline, or the step between a number's round quartiles."""
        mediator, outcome = map(self.joint.part, (self.mediator, self.outcome))
        design, changes = outcome.design, []
        for name in self.treatments:
            if has_levels(design, name):
                baseline, *others = treatment_values(name, mediator, outcome)
                changes += [Change(name, baseline, level, {}) for level in others]
            else:
                changes.append(step(design, name, {}))
        return changes

    @cached_property
    def decomposed(self) -> Decomposed:
        lines: list[Line] = []
        refusal = ""
        for change in self.changes[:MAX_CHANGES]:
            try:
                lines += self._lines(change)
            except InputError as error:
                refusal = refusal or self.names.in_message(str(error))
        return Decomposed(lines, refusal)

    def _lines(self, change: Change) -> list[Line]:
        paths = Paths.of(self.joint, change.column, self.mediator, self.outcome)
        subjects = [own[0] for own in leading_subjects(paths.outcome, self.names)]
        if isinstance(subjects[0], Typical):  # the parts add up on the logarithm
            subjects = [Subject(paths.outcome.model.estimand(self.spoken), subjects[0].quantity)]
        quantity = subjects[0].quantity  # under competing causes, their incidence
        question = Mediation(paths, self.prob, quantity)
        by_class = question.decomposed(change.earlier, change.later, {})
        return [
            Line(change, own, by_class[own.code], paths)
            for own in subjects
            if own.quantity == quantity
        ]


def links_of(joint: JointPosterior, focus: str | None, prob: float, names: Names) -> Iterator[Link]:
    """Those whose formulas share a predictor, which must be the focus if there is one."""
    for mediator, outcome in links(joint):
        first, second = (_predictors(joint, response) for response in (mediator, outcome))
        if shared := [name for name in first if name in second and focus in (None, name)]:
            yield Link(joint, mediator, outcome, shared, prob, names)


def _predictors(joint: JointPosterior, response: str) -> list[str]:
    factors = joint.part(response).design.formula.factors
    return list(dict.fromkeys(name for factor in factors for name in factor.columns))
