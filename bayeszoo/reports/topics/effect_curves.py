"""What each predictor does: in sentences, and as the prediction along it."""

from functools import partial
from typing import Any

import pandas as pd

from bayeszoo._support.text import numbered, percent
from bayeszoo.data.counterfactuals import distinct_values, has_levels
from bayeszoo.data.design import Design
from bayeszoo.data.grids import even_grid, last_cycle
from bayeszoo.figures.canvas import spread_over
from bayeszoo.figures.curves import effect_curves, fitted_curve
from bayeszoo.posterior.estimands import Estimand
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.posterior.prediction_tables import prediction_table
from bayeszoo.properties import Property
from bayeszoo.questions.averaging import idle_columns
from bayeszoo.questions.dependence import dependence_table
from bayeszoo.questions.question import Question, row_limit
from bayeszoo.reports.document import Picture
from bayeszoo.reports.sentences import basis
from bayeszoo.reports.sentences.comparisons import exposures
from bayeszoo.reports.sentences.effects import effect_blocks
from bayeszoo.reports.sentences.names import Names
from bayeszoo.reports.sentences.phrases import caption_doubts, shown
from bayeszoo.reports.sentences.subjects import subjects
from bayeszoo.reports.topic import MAX_DOTS, MAX_PANELS, Blocks, FormulaContext, Topic, part_shown

POINTS = 25
# A line in a figure needs less precision than a number does.
ROWS, DRAWS = 2000, 500


def figure_question(
    posterior: FormulaPosterior, prob: float, at: dict[str, Any] | None = None
) -> Question:
    """About the same quantity as the report's sentences, at less cost."""
    quantity, limit = subjects(posterior, Names())[0][0].quantity, min(row_limit(posterior), ROWS)
    at = exposures(posterior.design) | (at or {})
    return Question(posterior, prob, quantity=quantity, at=at, limit=limit, draws=DRAWS)


def at_exposure(context: FormulaContext, label: str) -> str:
    """The label of an axis that shows such a question's answers."""
    held = basis.conditions(exposures(context.design), context.names)
    return f"{label}, {held}" if held else label


def scatter_grid(context: FormulaContext) -> pd.DataFrame | None:
    """A grid over the only predictor, if the fit can be drawn along it among the data."""
    design = context.design
    # Dots would pass rows off as exact, of one weight and independent.
    is_fair = context.has(Property.EXACT_RESPONSE | Property.RANDOM_SAMPLE)
    if design.response.names or not is_fair or not design.parts.have(Property.INDEPENDENT_ROWS):
        return None
    return even_grid(design, design.formula.predictor_columns, most=1)


def _sentences(context: FormulaContext) -> Blocks:
    # Only the model is asked, since a design can make intervals right without a true likelihood.
    if context.model.has(Property.TRUE_LIKELIHOOD):
        yield from effect_blocks(context.posterior, context.prob, context.names)


def _scatter(context: FormulaContext) -> Picture | None:
    if (grid := scatter_grid(context)) is None:
        return None
    posterior, design, prob = context.posterior, context.design, context.prob
    response, (name,) = design.response, grid.columns
    dots = design.missing.fully_observed(posterior.some_rows(MAX_DOTS))
    rows = design.training[dots]
    observed = pd.Series(rows.response) / response.exposure(rows)
    seen = design.used[name].iloc[dots], observed.to_numpy()
    predicted = prediction_table(posterior, design.read(grid)[0], prob, None, Estimand())
    if design.auxiliary_arrays:  # a new observation depends on them, as on its trials
        predicted = predicted[response.estimate_columns]
    x, outcome = grid[name].rename(context.labels.column(name)), context.names.drawn(design)
    drawing = partial(fitted_curve, x, predicted, seen, outcome.estimate_label)
    return Picture("curve", drawing, f"The data and the fit, with {percent(prob)} bands.")


def _averages(context: FormulaContext) -> Picture | None:
    posterior, design = context.posterior, context.design
    idle = idle_columns(posterior)
    every = list(dict.fromkeys(c for f in design.formula.factors for c in f.columns))
    every = [k for k in every if k not in idle and last_cycle(design, k) is None]
    every = [name for name in every if context.shows([name])]
    if not (names := every[:MAX_PANELS]):
        return None
    classes = (question := figure_question(posterior, context.prob)).classes
    if context.focus and len(classes) == 1 and context.focused.subgroups:
        return _by_subgroup(context, question)
    tables = [_baseline_first(design, dependence_table(question, [k], POINTS)) for k in names]
    series = {
        str(classes[k]): [1 + 3 * k + i for i in range(3)] for k in spread_over(list(classes), 8)
    }
    which = context.names.of(names[0]) if len(names) == 1 else "one column"
    caption = _caption(context, question, which, tables) + part_shown(len(names), len(every))
    titles = numbered([context.labels.column(name) for name in names])
    panels = dict(zip(titles, tables, strict=True))
    drawing = partial(effect_curves, panels, series, _outcome(context, question), POINTS)
    return Picture("effects", drawing, caption)


def _baseline_first(design: Design, table: pd.DataFrame) -> pd.DataFrame:
    if not has_levels(design, name := table.columns[0]):
        return table
    order = distinct_values(design, name)
    return table.sort_values(name, key=lambda values: values.map(order.index).astype(int))


def _by_subgroup(context: FormulaContext, question: Question) -> Picture:
    """Along the focus, a curve for each value of the first column that it interacts with."""
    column, names = context.focused.focus.column, context.names
    partner, subgroups = next(iter(context.focused.subgroups.items()))
    tables = [
        dependence_table(figure_question(context.posterior, context.prob, at), [column], POINTS)
        for at in ({partner: own.value} for own in subgroups)
    ]
    wide = pd.concat([tables[0][column], *(table.iloc[:, 1:4] for table in tables)], axis=1)
    series = {
        shown(own.value): [1 + 3 * k + i for i in range(3)] for k, own in enumerate(subgroups)
    }
    panels = {context.labels.column(column): wide}
    drawing = partial(effect_curves, panels, series, _outcome(context, question), POINTS)
    caption = _caption(context, question, names.of(column), tables)
    return Picture("effects", drawing, f"{caption} Colours are the values of {names.of(partner)}.")


def _caption(
    context: FormulaContext, question: Question, which: str, tables: list[pd.DataFrame]
) -> str:
    caption = (
        f"The prediction with {which} set to each value, averaged over "
        f"{question.population.description}, with {percent(context.prob)} intervals."
    )
    if context.design.formula.all_groupings:
        caption += " It is for the whole population of groups."
    return context.names.in_message(caption + caption_doubts(tables))


def _outcome(context: FormulaContext, question: Question) -> str:
    if question.quantity.times:
        return context.names.quantity(question)
    return at_exposure(context, context.names.drawn(context.design).estimate_label)


SENTENCES = Topic(_sentences, applies=lambda context: not context.focus)
CURVES = Topic(
    lambda context: [_scatter(context) or _averages(context)],
    plots={"curve": _scatter, "effects": _averages},
)
