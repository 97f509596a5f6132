"""How far allowing for a predictor's error, under `me()`, moved the slopes."""

from dataclasses import replace
from functools import partial

import numpy as np

from bayeszoo._support.text import percent
from bayeszoo.figures.forest import Line, forest_by_term
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.questions.answers import Answer, Gate
from bayeszoo.reports.document import Paragraph, Picture
from bayeszoo.reports.sentences import phrases
from bayeszoo.reports.topic import Blocks, FormulaContext, Topic, part_shown
from bayeszoo.terms.measurement_error import MeasurementError

MAX_SLOPES = 6


def _terms(context: FormulaContext) -> list[MeasurementError]:
    return context.design.special_of(MeasurementError)


def _uncorrected(posterior: FormulaPosterior) -> FormulaPosterior:
    """The same model and rows, with each measurement taken for the true value."""
    model, design = posterior.model, posterior.design
    assert design.state.formula
    calls = tuple(c for c in design.state.formula.calls if c.function != MeasurementError.function)
    state = replace(design.state, formula=replace(design.state.formula, calls=calls))
    plain = model.design(design.table, state)
    return FormulaPosterior.sample(model, plain, plain.training, posterior.options)


def _slopes(context: FormulaContext) -> dict[str, tuple[Answer, Answer]]:
    """By label, each one with the error ignored and then allowed for."""
    fits = context.posterior.once(_uncorrected), context.posterior
    ignored, allowed = (
        [
            Gate(fit, context.prob).answer(fit.by_label[label])
            for label in fit.model.labels(fit.design)["coefficients"]
        ]
        for fit in fits
    )
    labels = context.model.labels(context.design)["coefficients"]
    return dict(zip(labels, zip(ignored, allowed, strict=True), strict=True))


def _blocks(context: FormulaContext) -> Blocks:
    (term,), outcome = _terms(context), context.posterior.outcome
    assert outcome
    assert outcome.measurement
    truth, name = outcome.measurement.truth, context.labels.column(term.measured.label)
    population = context.posterior.stacked[truth.variable].mean(axis=0)
    share = 1 - float(np.median(truth.reliability(population)))
    others = outcome.measurement.mean_in_words
    beside = f" that {others} leave" * bool(others)
    sentences = [f"In a typical row, error is about {share:.0%} of the variance of {name}{beside}."]
    own = {label: pair for label, pair in _slopes(context).items() if label.startswith(term.label)}
    for label, (ignored, allowed) in own.items():
        part = label.removeprefix(term.label).replace(" | ", " for ", 1)
        sentences.append(
            f"Allowing for it moves the slope{part} from {phrases.figure(ignored)} to "
            f"{phrases.figure(allowed)}."
        )
    sentences.append(
        "That rests on errors that are normal, of the stated size, and independent of each other "
        "and of the response, and on true values that are roughly normal"
        f"{f', given {others}' * bool(others)}."
    )
    doubts = phrases.doubts(answer for pair in own.values() for answer in pair)
    yield Paragraph(" ".join(sentences) + context.names.in_message(doubts))
    yield _picture(context)


def _picture(context: FormulaContext) -> Picture:
    (term,), slopes = _terms(context), _slopes(context)
    shown = sorted(slopes, key=lambda label: not label.startswith(term.label))[:MAX_SLOPES]
    lines = [
        Line(
            f"{context.labels.parameter(label)}, {kind}",
            answer.estimate,
            answer.lower,
            answer.upper,
            phrases.figure(answer),
            label,
        )
        for label in shown
        for kind, answer in zip(("error ignored", "corrected"), slopes[label], strict=True)
    ]
    caption = (
        f"The slopes with the error in {context.labels.column(term.measured.label)} ignored, and "
        f"corrected for it, with {percent(context.prob)} intervals."
    )
    caption += part_shown(len(shown), len(slopes))
    return Picture("correction", partial(forest_by_term, lines), caption)


CORRECTION = Topic(_blocks, plots={"correction": _picture}, applies=_terms)
