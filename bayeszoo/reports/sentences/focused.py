"""All that a report estimates about its focus."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from bayeszoo.data.counterfactuals import has_levels
from bayeszoo.data.times import Times
from bayeszoo.observation.zeros import ZERO
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.questions.answers import Answer
from bayeszoo.questions.marginal.standardised import can_standardise
from bayeszoo.reports.focus import Focus
from bayeszoo.reports.sentences import basis
from bayeszoo.reports.sentences.comparisons import (
    MAX_PARTNERS,
    MAX_SUBGROUPS,
    Change,
    Curve,
    comparisons_at,
    partners,
    step,
    telling_values,
)
from bayeszoo.reports.sentences.estimates import Contrast, Estimates
from bayeszoo.reports.sentences.names import Names
from bayeszoo.reports.sentences.ratios import Conditional, ratio_name
from bayeszoo.reports.sentences.subjects import Chance, Subject, leading_subjects, subjects

# The ratios of means that a field reads, where a model has them.
_OF_MEANS = ("rate ratio", "ratio of means")


class Ratio(NamedTuple):
    """`kind` is `averaged`, `conditional`, or nothing where the two are one."""

    name: str
    kind: str
    remark: str
    answer: Answer

    @property
    def title(self) -> str:
        return f"{self.kind} {self.name}".strip()


class Subgroup(NamedTuple):
    """The leading changes, with a column that interacts with the focus set to one value."""

    value: Any
    contrasts: list[Contrast]
    conditional: list[list[Conditional]]


class Focused:
    """Averages are over all the rows, so that they are exactly those of `means` and `contrasts`.

    Attributes:
        values: Those at which the focus is tabled, with the baseline first.
        changes: Each level against the baseline, or the step between a number's round quartiles.
        adjusted: The other predictors.
    """

    def __init__(
        self, posterior: FormulaPosterior, prob: float, focus: Focus, names: Names
    ) -> None:
        self.posterior, self.prob, self.focus, self.names = posterior, prob, focus, names
        self.estimates = Estimates(posterior, prob, limit=None)
        design, column = posterior.design, focus.column
        found = list(comparisons_at(design, column, self.estimates.is_flexible, {}))
        self.changes = [item for item in found if isinstance(item, Change)]
        self.is_curve = isinstance(first := found[0], Curve)
        if isinstance(first, Curve):
            self.values, self.changes = list(first.values), [step(design, column, {})]
        else:
            self.values = [first.earlier, *(change.later for change in self.changes)]
        self.adjusted = [name for name in basis.predictors(posterior) if name != column]
        self.partners = [name for name in partners(design, column) if name in self.adjusted]
        self.subjects = list(chain(*subjects(posterior, names)))

    def of(self, posterior: FormulaPosterior) -> "Focused":
        """The same changes in the same subject, under another fit of the same table."""
        other = Focused(posterior, self.prob, self.focus, self.names)
        other.subject = self.subject
        return other

    @cached_property
    def subject(self) -> Subject:
        """Of unordered classes, the one whose chance differs most. Of causes, the first."""
        if self.subjects[0].cause:
            return self.subjects[0]
        candidates = [own[0] for own in leading_subjects(self.posterior, self.names)]
        return max(candidates, key=self._largest_change) if candidates[1:] else candidates[0]

    @cached_property
    def contrasts(self) -> list[Contrast]:
        return self.contrasts_of(self.subject)

    def contrasts_of(self, subject: Subject, at: dict[str, Any] | None = None) -> list[Contrast]:
        """One for each of the `changes`."""
        ends = [self.changes[0].earlier, *(change.later for change in self.changes)]
        return self.estimates.contrasts(subject, self.focus.column, ends, at or {})

    def tabled(self, subject: Subject) -> list[Contrast]:
        """One for each of the `values` but the first."""
        return self.estimates.contrasts(subject, self.focus.column, self.values, {})

    def levels(self, subject: Subject) -> list[Answer]:
        """One for each of the `values`."""
        contrasts = self.tabled(subject)
        return [contrasts[0].ends[0], *(contrast.ends[1] for contrast in contrasts)]

    @cached_property
    def ratios(self) -> list[list[Ratio]]:
        """For each of the `changes`."""
        return [self._ratios(*pair) for pair in zip(self.changes, self.contrasts, strict=True)]

    @cached_property
    def standardised(self) -> Answer | None:
        """The difference between two levels, in standard deviations of single responses."""
        has_two = len(self.values) == 2 and has_levels(self.posterior.design, self.focus.column)
        if not (has_two and type(self.subject) is Subject and can_standardise(self.posterior)):
            return None
        return self.estimates.standardised(self.subject, self.changes[0])

    @cached_property
    def subgroups(self) -> dict[str, list[Subgroup]]:
        """By each column that interacts with the focus, as far as they and their levels are few."""
        design = self.posterior.design
        values = {name: telling_values(design, name) for name in self.partners[:MAX_PARTNERS]}
        return {
            name: [self._subgroup(name, value) for value in own]
            for name, own in values.items()
            if len(own) <= MAX_SUBGROUPS
        }

    def _subgroup(self, name: str, value: Any) -> Subgroup:
        conditional = [self._conditional(replace(c, at={name: value})) for c in self.changes]
        return Subgroup(value, self.contrasts_of(self.subject, {name: value}), conditional)

    def _conditional(self, change: Change) -> list[Conditional]:
        return self.estimates.conditional_ratios(self.subject.quantity, change)

    def _largest_change(self, subject: Subject) -> float:
        return max(abs(contrast.change.estimate) for contrast in self.contrasts_of(subject))

    def _ratios(self, change: Change, contrast: Contrast) -> list[Ratio]:
        formula = self.posterior.design.formula
        is_alone = not (self.adjusted or formula.all_groupings)
        found = [
            Ratio(name, "" if is_alone else "averaged", "", answer)
            for name, answer in self._averaged(contrast)
        ]
        for own in self._conditional(change):
            same = [i for i, ratio in enumerate(found) if _are_one(ratio, own)]
            if same:
                found[same[0]] = found[same[0]]._replace(kind="")
            else:
                # One odds ratio is enough, and this is the one in the table of parameters.
                found = [r for r in found if not (r.name == own.name == "odds ratio")]
                kind, remark = "" if is_alone else "conditional", f"{own.part} {own.held}".strip()
                found.append(Ratio(own.name, kind, remark, contrast.gate.answer(own.draws)))
        return found

    def _averaged(self, contrast: Contrast) -> Iterator[tuple[str, Answer]]:
        names = self.posterior.model.ratios
        if isinstance(self.posterior.design.response, Times) or len(self.subjects) > 1:
            return
        if isinstance(contrast.subject, Chance):
            ends = (contrast.earlier.draws, contrast.later.draws)
            if any(np.isin(draws, (0, 1)).all() for draws in ends):  # as at a dose of zero
                return
            yield "risk ratio", contrast.ratio()
            yield "odds ratio", contrast.odds_ratio()
        elif None in names and (name := ratio_name(names[None][1])) in _OF_MEANS:
            yield "ratio of overall means" if ZERO in names else name, contrast.ratio()


def _are_one(averaged: Ratio, conditional: Conditional) -> bool:
    is_close = np.allclose(averaged.answer.draws, conditional.draws, rtol=1e-4, atol=0)
    return averaged.name == conditional.name and is_close
