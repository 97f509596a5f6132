"""The few sentences that answer a report's question, and those on how the answer varies."""

from collections.abc import Iterator, Sequence

import numpy as np

from bayeszoo._support.text import capitalised, percent
from bayeszoo.data.times import Times
from bayeszoo.questions.answers import Answer
from bayeszoo.reports.sentences import basis, phrases
from bayeszoo.reports.sentences.comparisons import Change
from bayeszoo.reports.sentences.estimates import Contrast
from bayeszoo.reports.sentences.focused import Focused, Subgroup
from bayeszoo.reports.sentences.phrases import joined, shown
from bayeszoo.reports.sentences.subjects import is_ordered

# More comparisons than this are left to a table.
MAX_SPOKEN = 3
_EITHER = "either direction remains possible"


class ShortAnswer:
    def __init__(self, focused: Focused) -> None:
        self._focused, self._names, self._subject = focused, focused.names, focused.subject
        self._column = focused.names.of(focused.focus.column)
        self._is_causal = focused.focus.randomised
        self._is_spoken = len(focused.changes) <= MAX_SPOKEN

    def text(self) -> str:
        """The levels, the differences, any ratios, and what they rest on."""
        if self._is_spoken:
            middle = [self._differences(), self._further_measures()]
        else:
            middle = [self._many_differences()]
        return " ".join(filter(None, [self._levels(), *middle, self._basis()]))

    def doubts(self) -> str:
        focused = self._focused
        answers = [*focused.levels(self._subject), *(c.change for c in focused.contrasts)]
        if self._is_spoken:
            answers += [ratio.answer for own in focused.ratios for ratio in own]
            answers += [contrast.change for own in self._of_times() for contrast in own]
            answers += filter(None, [focused.standardised])
        return self._doubts(answers)

    def interactions(self) -> Iterator[str]:
        """For each column that the focus interacts with. Any doubt comes before the numbers."""
        for name, subgroups in self._focused.subgroups.items():
            partner, subject = self._names.of(name), self._subject
            if len(self._focused.changes) > 1 or len(subgroups) > MAX_SPOKEN + 1:
                yield (
                    f"The model lets each {self._noun} vary with {partner}. A table under “What "
                    "the data say” has them at each of its values, and how far those differ."
                )
                continue
            first, *others = subgroups
            gaps = [own.contrasts[0].against(first.contrasts[0]).change for own in others]
            each = [own.contrasts[0].change for own in subgroups]
            places = [f"where {partner} is {shown(first.value)}"]
            places += [f"where it is {shown(own.value)}" for own in others]
            figures = [f"{subject.gap(a)} {place}" for a, place in zip(each, places, strict=True)]
            between = [self._between(*pair, first) for pair in zip(others, gaps, strict=True)]
            opening = self._named(self._focused.changes[0])
            yield " ".join(
                [
                    self._doubts(each + gaps),
                    f"{capitalised(opening)} is {joined(figures)}.",
                    *between,
                ]
            ).strip()

    @property
    def _noun(self) -> str:
        is_difference = self._subject.measure == "difference"
        return "effect" if self._is_causal and is_difference else self._subject.measure

    def _levels(self) -> str:
        focused, subject = self._focused, self._subject
        answers, values = focused.levels(subject), list(map(shown, focused.values))
        order = list(range(len(values)))
        if not (self._is_spoken or focused.is_curve):
            ranks = np.argsort([answer.estimate for answer in answers])
            order = [int(ranks[0]), int(ranks[-1])]
        figures = [subject.level(answers[i]) for i in order]
        figures[0] = figures[0].replace(" (", f" ({percent(focused.prob)} credible interval ", 1)
        places = [f"where {self._column} is {values[order[0]]}"]
        places += [f"{'at' if focused.is_curve else 'where it is'} {values[i]}" for i in order[1:]]
        parts = [f"{figure} {place}" for figure, place in zip(figures, places, strict=True)]
        stated = f"is {joined(parts)}"
        if len(order) < len(values):
            stated = f"ranges over {len(values):,} levels from {' to '.join(parts)}"
        opening = ["after adjustment"] * bool(focused.adjusted)
        opening += filter(None, [basis.conditions(focused.estimates.exposures, self._names)])
        subject_name = f"{subject.name}{self._which_class()}"
        return capitalised(", ".join(filter(None, [" and ".join(opening), subject_name]))) + (
            f" {stated}."
        )

    def _which_class(self) -> str:
        design = self._focused.posterior.design
        if (count := len(design.response.names)) <= 2:
            return ""
        if is_ordered(design):
            return f" (the highest of {count - len(design.empty_classes)} classes in the data)"
        return f" (of its {count} classes, the one that differs most)"

    def _differences(self) -> str:
        focused, subject = self._focused, self._subject
        clauses = [
            self._difference(*p) for p in zip(focused.changes, focused.contrasts, strict=True)
        ]
        text = "; ".join(clauses)
        if focused.partners:
            text = f"averaged over {self._names.listed(focused.partners)}, {text}"
        if focused.is_curve:
            text = f"the fit is a curve, so the {subject.measure} depends on the step: {text}"
        return f"{capitalised(text)}."

    def _difference(self, change: Change, contrast: Contrast) -> str:
        subject, answer = self._subject, contrast.change
        figure, odds, side = subject.gap(answer), subject.odds(answer), subject.side(answer)
        if not side:
            return f"{self._named(change)} is {figure}, with {odds}, but {_EITHER}"
        if self._is_causal:
            verb = "raises" if side == "higher" else "lowers"
            return f"{_assignment(change)} {verb} it: the {self._noun} is {figure}, with {odds}"
        return f"{self._named(change)} is {figure}, with {odds}"

    def _named(self, change: Change) -> str:
        subject = self._subject
        if not self._is_causal:
            return (
                f"the {subject.measure} for {shown(change.later)} against {shown(change.earlier)}"
            )
        manner = ", as a ratio," * (subject.measure == "ratio")
        return f"the effect of {_assignment(change)}{manner}"

    def _many_differences(self) -> str:
        focused, subject = self._focused, self._subject
        sides = [subject.side(contrast.change) for contrast in focused.contrasts]
        higher, lower, unclear = (sides.count(side) or "none" for side in ("higher", "lower", ""))
        return (
            f"Against {shown(focused.values[0])}, the intervals put it higher at {higher} of the "
            f"other {len(sides)} levels and lower at {lower}, and leave the direction unclear at "
            f"{unclear}. "
            "Among so many levels, chance alone would set some apart."
        )

    def _further_measures(self) -> str:
        """The ratios, a standardised difference, or for times to an event the restricted mean."""
        focused, clauses = self._focused, []
        # A ratio that one level lacks, because it varies over the rows, is left out for all.
        for first in focused.ratios[0]:
            same = [r for own in focused.ratios for r in own if r[:3] == first[:3]]
            if len(same) == len(focused.changes):
                remark = f" ({first.remark})" * bool(first.remark)
                figures = [phrases.ratio(ratio.answer) for ratio in same]
                clauses.append(f"the {first.title}{remark} is {self._for_each(figures)}")
        if size := focused.standardised:
            clauses.append(f"the standardised difference is {phrases.figure(size, signed=True)}")
        for contrasts in self._of_times():
            subject = contrasts[0].subject
            figures = [subject.gap(contrast.change) for contrast in contrasts]
            clauses.append(f"{subject.name} differs by {self._for_each(figures)}")
        text = "; ".join(clauses)
        return text and f"{capitalised(text)}."

    def _of_times(self) -> list[list[Contrast]]:
        """The other causes' incidences, or with only one, the restricted mean."""
        focused = self._focused
        if not isinstance(focused.posterior.design.response, Times):
            return []
        others = [own for own in focused.subjects[1:] if own.cause] or focused.subjects[1:]
        return [focused.contrasts_of(subject) for subject in others]

    def _for_each(self, figures: Sequence[str]) -> str:
        if len(figures) == 1:
            return figures[0]
        pairs = zip(figures, self._focused.changes, strict=True)
        return joined([f"{figure} for {shown(change.later)}" for figure, change in pairs])

    def _basis(self) -> str:
        focused = self._focused
        others = self._names.listed(focused.adjusted)
        adjusted = f"adjusted for {others}" if others else "not adjusted for other predictors"
        text = f"These figures are {adjusted}, and rest on "
        text += basis.sample(focused.posterior, self._names)
        return text + (
            "." if self._is_causal else "; they show an association, which need not be causal."
        )

    def _between(self, own: Subgroup, gap: Answer, first: Subgroup) -> str:
        subject = self._subject
        unclear = "" if subject.side(gap) else f", but {_EITHER}"
        return (
            f"The {self._noun} at {shown(own.value)} {subject.operator} that at "
            f"{shown(first.value)} is {subject.gap(gap)}, with {subject.odds(gap)}{unclear}."
        )

    def _doubts(self, answers: Sequence[Answer]) -> str:
        return self._names.in_message(phrases.doubts(answers)).strip()


def _assignment(change: Change) -> str:
    kind = "" if shown(change.later)[:1].isalpha() else "the value "
    return f"assignment to {kind}{shown(change.later)} rather than {shown(change.earlier)}"
