"""The numbers behind a report's sentences, as `means` and `contrasts` compute them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from bayeszoo.data.counterfactuals import distinct_values, has_levels
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.properties import Property
from bayeszoo.questions.answers import Answer, Gate
from bayeszoo.questions.marginal import standardised
from bayeszoo.questions.quantities import Quantity
from bayeszoo.questions.question import Average, Cell, Question, row_limit
from bayeszoo.reports.sentences.comparisons import Change, exposures
from bayeszoo.reports.sentences.ratios import Conditional, ratios
from bayeszoo.reports.sentences.subjects import Subject

# For each average, the columns that are set and their values.
type Settings = tuple[tuple[tuple[str, Any], ...], ...]


@dataclass(frozen=True, eq=False)
class Contrast:
    """A subject's averages at the two ends of a change."""

    subject: Subject
    gate: Gate
    earlier: Average
    later: Average

    @cached_property
    def ends(self) -> tuple[Answer, Answer]:
        answer = partial(self.subject.answer, self.gate)
        return answer(self.earlier), answer(self.later)

    @cached_property
    def change(self) -> Answer:
        return self.subject.answer(self.gate, self.difference)

    def ratio(self) -> Answer:
        return self.later.against(self.earlier, np.divide).answer(self.gate, self.subject.code)

    def odds_ratio(self) -> Answer:
        odds = self.later.against(self.earlier, lambda p, q: p * (1 - q) / (q * (1 - p)))
        return odds.answer(self.gate, self.subject.code)

    def against(self, other: "Contrast") -> "Contrast":
        """Its `change` is how far this one's differs from the other's."""
        return replace(self, earlier=other.difference, later=self.difference)

    @cached_property
    def difference(self) -> Average:
        return self.later.against(self.earlier, np.subtract)


class Estimates:
    """Averages over at most `limit` of the training rows, at a round exposure if there is one."""

    def __init__(self, posterior: FormulaPosterior, prob: float, limit: int | None) -> None:
        self.posterior, self.prob, self._limit = posterior, prob, limit
        self.exposures = exposures(posterior.design)
        ask = partial(Question, posterior, prob, at=self.exposures)
        self._questions = cache(lambda quantity, limit: ask(quantity=quantity, limit=limit))
        self._averages = cache(self._new_averages)

    @property
    def is_flexible(self) -> bool:
        """Whether the model bends in any number, whatever its formula."""
        model = self.posterior.model
        return model.bends or not model.has(Property.SMOOTH_PREDICTIONS | Property.PARAMETRIC)

    def question(self, quantity: Quantity) -> Question:
        return self._questions(quantity, self._limit)

    def levels(self, subject: Subject, settings: Sequence[dict[str, Any]]) -> list[Answer]:
        question = self.question(subject.quantity)
        cells = [self.cell(question, own) for own in settings]
        return [subject.answer(question.gate, a) for a in question.averages(cells, compared=False)]

    def contrasts(
        self, subject: Subject, column: str, values: Sequence[Any], at: dict[str, Any]
    ) -> list[Contrast]:
        """Each later value against the first."""
        settings = tuple(tuple((at | {column: value}).items()) for value in values)
        first, *others = self._averages(subject.quantity, settings)
        gate = self.question(subject.quantity).gate
        return [Contrast(subject, gate, first, later) for later in others]

    def contrast(self, subject: Subject, change: Change) -> Contrast:
        values = self._values(change)
        every = self.contrasts(subject, change.column, values, change.at)
        return every[values.index(change.later) - 1]

    def standardised(self, subject: Subject, change: Change) -> Answer:
        question, contrast = self.question(subject.quantity), self.contrast(subject, change)
        ends = change.earlier, change.later
        cells = [self.cell(question, change.at | {change.column: value}) for value in ends]
        unit = Average(np.sqrt(np.mean(standardised.variances(question, cells), axis=0)))
        return contrast.difference.against(unit, np.divide).answer(question.gate, subject.code)

    def conditional_ratios(self, quantity: Quantity, change: Change) -> list[Conditional]:
        """Some of the rows are enough to show whether a ratio is the same on all."""
        question, values = (
            self._questions(quantity, row_limit(self.posterior)),
            self._values(change),
        )
        cells = [self.cell(question, change.at | {change.column: value}) for value in values]
        earlier, later = question.versions_of(cells).only([0, values.index(change.later)])
        return list(ratios(self.posterior, change.column, later, earlier))

    def cell(self, question: Question, settings: dict[str, Any]) -> Cell:
        return question.subgroups[0].having(settings)

    def _new_averages(self, quantity: Quantity, settings: Settings) -> list[Average]:
        question = self.question(quantity)
        return list(question.averages([self.cell(question, dict(own)) for own in settings]))

    def _values(self, change: Change) -> list[Any]:
        """All of a factor's levels are averaged at once, as `contrasts` does."""
        design = self.posterior.design
        if has_levels(design, change.column):
            return distinct_values(design, change.column)
        return [change.earlier, change.later]
