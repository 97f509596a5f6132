"""The curves of a term such as `s(x, by=g)`: one for each level, and their differences."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo._support.arrays import Array
from bayeszoo._support.text import percent
from bayeszoo.data.counterfactuals import distinct_values
from bayeszoo.data.design import Design
from bayeszoo.data.grids import grid_of
from bayeszoo.figures.curves import curves_and_differences
from bayeszoo.io.columns import level_name
from bayeszoo.questions.answer_tables import BAND
from bayeszoo.reports.document import Picture
from bayeszoo.reports.topic import FormulaContext, Topic
from bayeszoo.reports.topics.effect_curves import at_exposure, figure_question

POINTS = 41
MAX_PICTURES = 4


def _pictures(context: FormulaContext) -> Iterator[Picture]:
    design = context.design
    pairs = {
        tuple(term.columns): bool(term.period)
        for term in design.terms.special
        if term.is_curve and term.by and len(term.by.columns) == 1 and len(term.columns) == 2
        if context.shows(term.columns)
    }
    for (column, factor), one_cycle in list(pairs.items())[:MAX_PICTURES]:
        grid = pd.Series(grid_of(design, column, POINTS, one_cycle), name=column)
        yield _picture(context, grid, factor)


def _picture(context: FormulaContext, grid: pd.Series, factor: str) -> Picture:
    posterior, prob, labels = context.posterior, context.prob, context.labels
    design, question, column = posterior.design, figure_question(posterior, prob), str(grid.name)
    position, outcome = list(question.classes.items())[0 if question.quantity.by_cause else -1]

    def draws_of(level: Any) -> Array:
        cells = [question.subgroups[0].having({column: value, factor: level}) for value in grid]
        return np.array([average.draws[:, position] for average in question.averages(cells)])

    def band(draws: Array, shown: pd.Series) -> pd.DataFrame:
        answers = map(question.gate.answer, draws)
        figures = [(answer.estimate, answer.lower, answer.upper) for answer in answers]
        return pd.DataFrame(figures, grid, BAND)[shown.to_numpy()]

    baseline, *others = levels = distinct_values(design, factor)
    draws = {level: draws_of(level) for level in levels}
    seen = {level: _within_range(design, grid, column, factor, level) for level in levels}
    # A bare 0 or True says nothing of what it is a level of.
    names = {
        v: v if isinstance(v, str) else f"{labels.column(factor)} {level_name(v)}" for v in levels
    }
    curves = {names[level]: band(draws[level], seen[level]) for level in levels}
    differences = {
        names[level]: band(draws[level] - draws[baseline], seen[level] & seen[baseline])
        for level in others
    }
    response = context.names.drawn(design)
    label = response.chance_of(outcome) if outcome else context.names.quantity(question)
    if question.quantity.by_cause:
        label = f"{context.names.quantity(question)}: {outcome}"
    label = at_exposure(context, label)
    along, by = context.names.of(column), context.names.of(factor)
    over = question.population.description
    return Picture(
        "curves_by_level",
        partial(curves_and_differences, curves, differences, labels.column(column), label),
        f"The prediction along {along} for each level of {by}, averaged over {over}, and its "
        f"difference from that for {names[baseline]}. Each is drawn where its levels have "
        f"data. The {percent(prob)} bands hold point by point, and not for a whole curve at once.",
    )


def _within_range(design: Design, grid: pd.Series, column: str, factor: str, level: Any) -> Any:
    own = design.used[column][design.used[factor] == level]
    return grid.between(own.min(), own.max())


CURVES = Topic(_pictures, plots={"curves_by_level": lambda context: next(_pictures(context), None)})
