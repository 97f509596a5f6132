"""The survival curves that a report shows."""

from functools import partial
from typing import Any

import pandas as pd

from bayeszoo._support.text import percent
from bayeszoo.data.counterfactuals import has_levels
from bayeszoo.data.times import Times, causes_of
from bayeszoo.figures.survival import survival_bands
from bayeszoo.questions.question import Question
from bayeszoo.questions.survival import averaged_curves
from bayeszoo.reports.document import Picture
from bayeszoo.reports.sentences.comparisons import telling_values
from bayeszoo.reports.sentences.phrases import caption_doubts
from bayeszoo.reports.topic import FormulaContext, part_shown, picture_topic
from bayeszoo.reports.topics.effect_curves import DRAWS, ROWS

MAX_LEVELS = 6


def _picture(context: FormulaContext) -> Picture:
    """A curve for each value of the focus or of the first small factor, or one for all the rows."""
    name, values = compared_column(context)
    ask = partial(Question, context.posterior, context.prob, limit=ROWS, draws=DRAWS)
    if name and not has_levels(context.design, name):
        questions = [ask(at={name: value}) for value in values]
        each = [averaged_curves(question) for question in questions]
        curves = pd.concat([own.assign(value=v) for own, v in zip(each, values, strict=True)])
        curves.attrs = each[0].attrs | {"curves": ["value"]}
    else:
        questions = [ask(by=name)]
        curves = averaged_curves(questions[0])
        each, curves = [curves], curves[curves[name].isin(values)] if name else curves
    curves = context.names.in_answers(curves)
    setting = f" with {context.names.of(name)} set to each value" if name else ""
    of_any = " free of any event" * bool(causes_of(context.design.response))
    caption = (
        f"Fitted survival{of_any}, averaged over {questions[0].population.description}{setting}, "
        f"and its {percent(context.prob)} band.{caption_doubts(each)}"
    )
    if name and len(values) < len(every := telling_values(context.design, name)):
        caption += part_shown(len(values), len(every))
    # The caption names the column, which may be too long for a legend.
    curves.attrs["labels"] = dict.fromkeys(curves.attrs["curves"], "")
    return Picture("survival", partial(survival_bands, curves), context.names.in_message(caption))


def compared_column(context: FormulaContext) -> tuple[str | None, list[Any]]:
    design = context.design
    if context.focus:
        return context.focus.column, telling_values(design, context.focus.column)[:MAX_LEVELS]
    names = [name for factor in design.formula.factors for name in factor.columns]
    few = (k for k in names if has_levels(design, k) and design.used[k].nunique() <= MAX_LEVELS)
    name = next(few, None)
    return name, telling_values(design, name) if name else []


CURVES = picture_topic("survival", _picture, applies=lambda c: isinstance(c.design.response, Times))
