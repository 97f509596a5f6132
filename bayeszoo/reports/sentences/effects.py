"""What each predictor does, in sentences. Each figure is one that `means` or `contrasts` gives."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, zip_longest
from typing import Any

import numpy as np

from bayeszoo._support.text import capitalised
from bayeszoo.data.times import Times
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.questions.answers import Answer
from bayeszoo.questions.question import row_limit
from bayeszoo.reports.document import Block, Bullets, Paragraph
from bayeszoo.reports.sentences import basis, phrases
from bayeszoo.reports.sentences.comparisons import (
    Change,
    Comparison,
    Curve,
    Extremes,
    comparisons,
    partners,
)
from bayeszoo.reports.sentences.estimates import Estimates
from bayeszoo.reports.sentences.names import Names
from bayeszoo.reports.sentences.phrases import shown
from bayeszoo.reports.sentences.subjects import Subject, leading_subjects

MAX_SENTENCES = 24


@dataclass(frozen=True)
class Sentence:
    text: str
    clarity: float  # the estimate's distance from no effect, in widths of its interval


def effect_blocks(
    posterior: FormulaPosterior, prob: float, names: Names | None = None
) -> list[Block]:
    writer = _Writer(posterior, prob, names := names or Names())
    others: list[Block] = [Paragraph(text) for text in _other_parameters(posterior, names)]
    if not writer.columns:
        is_pooled = "se" in posterior.design.auxiliaries
        return others if is_pooled else [Paragraph(writer.overall()), *others]
    by_column = [list(writer.sentences(name)) for name in writer.columns]
    # Columns take turns, each with its clearest, so that every one has its say.
    ranked = [sorted(own, key=lambda sentence: -sentence.clarity) for own in by_column]
    kept = list(filter(None, chain(*zip_longest(*ranked))))[:MAX_SENTENCES]
    introduction = writer.introduction()
    if len(kept) < sum(map(len, by_column)) or len(writer.columns) < len(writer.all_columns):
        introduction += (
            f" Only {len(kept)} comparisons are listed. They are chosen as the clearest, which "
            "favours those that chance has enlarged."
        )
    lines = [sentence.text for sentence in chain(*by_column) if sentence in kept]
    return [Paragraph(introduction), Bullets(lines), *others]


def _other_parameters(posterior: FormulaPosterior, names: Names) -> Iterator[str]:
    for name, formula in posterior.design.formula.parameters:
        if formula.predictor_columns and name not in posterior.model.ratios:
            yield (
                f"The model also lets {name} vary with {names.listed(formula.predictor_columns)}. "
                "The table below has those coefficients."
            )


class _Writer:
    def __init__(self, posterior: FormulaPosterior, prob: float, names: Names) -> None:
        self._posterior, self._design, self._names = posterior, posterior.design, names
        self._estimates = Estimates(posterior, prob, row_limit(posterior))
        self.all_columns = basis.predictors(posterior)
        self.columns = self._most_telling(self.all_columns)
        self._subjects = leading_subjects(posterior, names)
        self._reading = basis.reading(posterior, prob, names)

    def introduction(self) -> str:
        count = len(self._estimates.question(self._subjects[0][0].quantity).population.table)
        is_whole = count == len(self._design.training)
        over = "all the rows" if is_whole else f"{count:,} rows chosen at random"
        return (
            f"For each figure, a column is set to the stated value on {over}, the other columns "
            f"are left as they are, and the model's predictions are averaged. {self._reading} "
            "These are associations in the data. They do not show that changing a column would "
            "change the response."
        )

    def overall(self) -> str:
        """The response's own level, for a model with no predictor."""
        parts, answers = [], []
        held = basis.conditions(self._estimates.exposures, self._names)
        for subject in chain(*self._subjects):
            (answer,) = self._estimates.levels(subject, [{}])
            opening = f"{held}, {subject.name}" if held else subject.name
            parts.append(f"{capitalised(opening)} is {subject.level(answer)}.")
            answers.append(answer)
        response, rows = self._design.formula.response, self._design.training
        if type(self._subjects[0][0]) is Subject and response is not None:
            is_difference = len(response.columns) == 2 and " - " in response.label
            if is_difference or rows.response.min() < 0:
                chance = phrases.chance(answers[0].chance_between(0), len(answers[0].draws))
                parts.append(f"The probability that it is above zero is {chance}.")
        return f"{' '.join(parts)}{self._doubts(answers)} {self._reading}"

    def sentences(self, column: str) -> Iterator[Sentence]:
        for item in comparisons(self._design, column, self._estimates.is_flexible):
            for own in self._subjects:
                if isinstance(item, Change):
                    yield self._of_change(item, own)
                elif isinstance(item, Curve):
                    yield self._of_curve(item, own[0])
                else:
                    yield self._of_extremes(item, own[0])

    def _of_change(self, change: Change, own: Sequence[Subject]) -> Sentence:
        values = f"{shown(change.later)} rather than {shown(change.earlier)}"
        what = f"{change.size} ({values})" if change.size else values
        contrasts = [self._estimates.contrast(subject, change) for subject in own]
        answers = [contrast.change for contrast in contrasts]
        claims = [c.subject.claim(c.change, c.subject.span(*c.ends)) for c in contrasts]
        of_ratios = []
        for ratio in self._estimates.conditional_ratios(own[0].quantity, change):
            if ratio.cause != own[0].cause:
                continue
            answers.append(answer := contrasts[0].gate.answer(ratio.draws))
            name = f"the {ratio.name} {ratio.held}".strip()
            of_ratios.append(f"{ratio.part}, {name} is {phrases.ratio(answer)}.".lstrip(", "))
        # A clinician reads the ratio first.
        is_survival = isinstance(self._design.response, Times)
        first, *rest = of_ratios + claims if is_survival else claims + of_ratios
        text = " ".join([first, *map(capitalised, rest)])
        opening = f"Where {self._names.of(change.column)} is {what}{self._conditions(change.at)}"
        return Sentence(
            f"{opening}, {text}{self._caveats(change, answers)}", own[0].clarity(answers[0])
        )

    def _of_curve(self, curve: Curve, subject: Subject) -> Sentence:
        settings = [curve.at | {curve.column: value} for value in curve.values]
        answers = self._estimates.levels(subject, settings)
        points = (
            f"{subject.level(answer)} at {shown(value)}"
            for answer, value in zip(answers, curve.values, strict=True)
        )
        text = (
            f"Along {self._names.of(curve.column)}{self._conditions(curve.at)}, {subject.name} is "
            f"fitted as a curve rather than by one slope. It is {'; '.join(points)}."
        )
        return Sentence(text + self._caveats(curve, answers), np.inf)

    def _of_extremes(self, factor: Extremes, subject: Subject) -> Sentence:
        question = self._estimates.question(subject.quantity)
        cell = self._estimates.cell(question, {})
        assert cell.averager
        rough = replace(cell, averager=cell.averager.roughly())
        cells = [rough.having({factor.column: value}) for value in factor.values]
        averages = question.averages(cells, compared=False)
        ranks = [np.median(average.draws[:, subject.code]) for average in averages]
        ends = [factor.values[int(i)] for i in (np.argmin(ranks), np.argmax(ranks))]
        answers = self._estimates.levels(subject, [{factor.column: value} for value in ends])
        low, high = (
            f"{subject.level(a)} at {shown(v)}" for a, v in zip(answers, ends, strict=True)
        )
        text = (
            f"Across the {len(factor.values):,} levels of {self._names.of(factor.column)}"
            f"{self._conditions({})}, {subject.name} ranges from about {low} to {high}. Among so "
            "many levels, chance alone would set the lowest and the highest somewhat apart."
        )
        return Sentence(text + self._caveats(factor, answers), np.inf)

    def _conditions(self, at: dict[str, Any]) -> str:
        held = basis.conditions(at | self._estimates.exposures, self._names)
        return held and f", {held}"

    def _caveats(self, item: Comparison, answers: Sequence[Answer]) -> str:
        text = ""
        if others := [name for name in partners(self._design, item.column) if name not in item.at]:
            text += (
                f" This is an average over {self._names.listed(others)}, with which the model "
                "lets it vary."
            )
        return text + self._doubts(answers)

    def _doubts(self, answers: Sequence[Answer]) -> str:
        return self._names.in_message(phrases.doubts(answers))

    def _most_telling(self, names: list[str]) -> list[str]:
        """Of many columns, those whose slopes are farthest from zero."""
        slopes, terms = self._posterior.stacked.get("coefficients"), self._design.terms
        if len(names) <= MAX_SENTENCES or slopes is None:
            return names[:MAX_SENTENCES]
        scores = np.abs(slopes.mean(axis=0) / slopes.std(axis=0)).reshape(slopes.shape[1], -1)
        best = dict.fromkeys(names, 0.0)
        for term, span in zip(terms.formula.terms, terms.layout.term_columns, strict=True):
            for name in best.keys() & {name for factor in term for name in factor.columns}:
                best[name] = max(best[name], scores[span].max(initial=0))
        chosen = sorted(names, key=lambda name: -best[name])[:MAX_SENTENCES]
        outcome = self._posterior.outcome
        if outcome and outcome.family.shrinkage:  # most of those are held at zero
            chosen = [name for name in chosen if best[name] > 1] or chosen[:3]
        return [name for name in names if name in chosen]
