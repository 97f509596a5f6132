"""From the lines of means or contrasts to the table that users read."""

from collections.abc import Iterable, Iterator
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo._support import limits
from bayeszoo.diagnostics.intervals import check_probability
from bayeszoo.errors import InputError, require_flag
from bayeszoo.fitting import Fit, posterior_of
from bayeszoo.inference.sampling import warn_unless_ok
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.questions.answer_tables import (
    AnswerTable,
    Threshold,
    answer_table,
    warned_of,
    with_doubts,
)
from bayeszoo.questions.answers import Answer
from bayeszoo.questions.question import Average, Question

# The values that name a line of the result, and its draws.
type Line = tuple[dict[str, Any], Average]


def checked_posterior(fit: Fit, prob: float, threshold: Threshold, draws: bool) -> FormulaPosterior:
    check_probability(prob)
    require_flag("draws", draws)
    ends: list[Any] = list(threshold) if isinstance(threshold, tuple | list) else [threshold]
    is_valid = (
        len(ends) <= 2 and all(isinstance(end, Real) for end in ends) and ends == sorted(ends)
    )
    if threshold is not None and (draws or not is_valid):
        raise InputError("threshold is a number or (low, high), and does not go with draws=True.")
    posterior = posterior_of(fit)
    warn_unless_ok(posterior.sampling_verdict)
    return posterior


def require_few_lines(count: int) -> None:
    advice = "Compare fewer levels, or each with one baseline."
    limits.require_within(limits.ANSWER_LINES, count, "Lines of one answer", advice)


def table_of_lines(
    question: Question,
    lines: Iterable[Line],
    count: int,
    as_draws: bool,
    null: float | None,
    threshold: Threshold,
) -> pd.DataFrame:
    count *= len(question.classes)
    require_few_lines(count)
    answers = _by_class(question, lines)
    if as_draws:
        size, advice = count * question.posterior.count, "Ask about fewer levels."
        limits.require_within(limits.STORED_NUMBERS, size, "Draws × lines", advice)
        table = _draws(list(answers))
    else:
        table = AnswerTable.of(warned_of(answer_table(answers, null, threshold)))
    table.attrs |= question.facts()
    return table


def _by_class(question: Question, lines: Iterable[Line]) -> Iterator[tuple[dict[str, Any], Answer]]:
    for key, average in lines:
        answers = question.answers(average)
        for name, answer in answers.items():
            yield key | {question.class_column: name} if len(answers) > 1 else key, answer


def _draws(answers: list[tuple[dict[str, Any], Answer]]) -> pd.DataFrame:
    labels = pd.DataFrame([key for key, _ in answers])
    values = np.transpose([answer.draws for _, answer in answers])
    warned_of(with_doubts(labels, [answer.doubt for _, answer in answers]))
    if labels.shape[1] > 1:
        return pd.DataFrame(values, columns=pd.MultiIndex.from_frame(labels))
    index = pd.Index(labels.iloc[:, 0] if labels.shape[1] else ["estimate"])
    return pd.DataFrame(values, columns=index)
