"""The picture of the groups' own effects."""

from functools import partial

from bayeszoo._support.text import numbered, percent
from bayeszoo.figures.curves import caterpillars
from bayeszoo.questions.curves import group_effects
from bayeszoo.reports.document import Picture
from bayeszoo.reports.topic import MAX_PANELS, FormulaContext, part_shown, picture_topic
from bayeszoo.terms import Areas


def _picture(context: FormulaContext) -> Picture:
    effects = group_effects(context.fit, context.prob).groupby(["term", "effect"], sort=False)
    columns, few = context.design.formula.predictor_columns, list(effects)[:MAX_PANELS]
    titles = [context.names.on_axis(f"{effect} | {term}", columns) for (term, effect), _ in few]
    tables = dict(zip(numbered(titles), (t.droplevel([0, 1]) for _, t in few), strict=True))
    caption = (
        "How far each group's own intercept or slope lies from the common one, on the scale of the "
        f"coefficients, with {percent(context.prob)} intervals."
    )
    if context.design.special_of(Areas):
        caption += " Under car(), each area is a group."
    units = {term.title: len(term.units) for term in context.posterior.group_terms}
    if any(len(table) > units.get(term, len(table)) for (term, _), table in few):
        caption += " Groups that have no rows are predicted from their relatives."
    return Picture(
        "groups", partial(caterpillars, tables), caption + part_shown(len(tables), len(effects))
    )


def _applies(context: FormulaContext) -> bool:
    if context.design.special_of(Areas) and context.shows([]):
        return True
    groupings = context.design.formula.all_groupings
    return any(context.shows(grouping.effects.predictor_columns) for grouping in groupings)


EFFECTS = picture_topic("groups", _picture, applies=_applies)
