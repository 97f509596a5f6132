"""Each cause's incidence and each stratum's survival, beside the data's own curves."""

from functools import partial

import numpy as np

from bayeszoo._support.arrays import Array
from bayeszoo._support.text import percent
from bayeszoo.data.counterfactuals import has_levels
from bayeszoo.data.rows import Rows
from bayeszoo.data.times import LifeTable, Times, cause_in_words, causes_of, entries, recorded_times
from bayeszoo.figures.survival import Compared, beside_steps
from bayeszoo.io.columns import level_name
from bayeszoo.questions.observed import AalenJohansen
from bayeszoo.questions.quantities import Incidence, Quantity, SurvivalAt, follow_up
from bayeszoo.questions.question import Question
from bayeszoo.questions.survival import averaged_curves
from bayeszoo.reports.document import Picture
from bayeszoo.reports.topic import FormulaContext, part_shown, picture_topic
from bayeszoo.reports.topics.effect_curves import DRAWS, ROWS
from bayeszoo.reports.topics.survival.curves import MAX_LEVELS, compared_column
from bayeszoo.terms.strata import strata_in

POINTS = 81


def _incidence(context: FormulaContext) -> Picture:
    design, name = context.design, compared_column(context)[0]
    name = name if name and has_levels(design, name) else None
    return _picture(context, "incidence", Incidence(follow_up(design)), name)


def _strata(context: FormulaContext) -> Picture:
    (name,) = _strata_columns(context)
    return _picture(context, "strata", SurvivalAt(follow_up(context.design)), name)


def _picture(context: FormulaContext, kind: str, quantity: Quantity, name: str | None) -> Picture:
    """Rows are left as they are, as they are in the data's curves. Each ends with its rows."""
    design, names = context.design, context.names
    ask = partial(Question, context.posterior, context.prob, limit=ROWS, draws=DRAWS)
    question = ask(quantity=quantity, within=name, groups="observed")
    # Finer early on, where curves are steep.
    table = averaged_curves(question, follow_up(design) * np.linspace(0, 1, POINTS) ** 2)
    table = table.set_index(table.attrs["keys"][-1])
    levels = table[name].unique().tolist() if name else [None]
    curves: dict[str, dict[str, Compared]] = {}
    for level in levels[:MAX_LEVELS]:
        rows = design.training[(design.used[name] == level).to_numpy() if name else slice(None)]
        fitted, end = table[table[name] == level] if name else table, recorded_times(rows)[0].max()
        key = level_name(level)
        if name and not isinstance(level, str):
            key = f"{context.labels.column(name)} {key}"
        for code, cause in question.classes.items():
            own = fitted if cause is None else fitted[fitted[question.class_column] == cause]
            moments, steps = _observed(rows, None if cause is None else code)
            compared = Compared(
                own[own.index <= end], np.r_[0, moments, end], np.r_[steps, steps[-1]]
            )
            curves.setdefault(cause_in_words(cause) if cause else "", {})[key] = compared
    what, whose = "survival", "Kaplan–Meier"
    if quantity.by_cause:
        what, whose = "cumulative incidence of each cause", "Aalen–Johansen"
    among = f" among the rows at each value of {names.of(name)}," if name else ""
    caption = (
        f"The fitted {what}{among} with its {percent(context.prob)} band. The thin steps are the "
        f"data's own {whose} estimates, which it should follow. These curves are not adjusted for "
        f"other columns.{part_shown(MAX_LEVELS, len(levels))}"
    )
    axes = names.drawn(design).label, table.attrs["quantity"]
    return Picture(kind, partial(beside_steps, curves, *axes), caption)


def _observed(rows: Rows, cause: int | None) -> tuple[Array, Array]:
    """The times of events, and the curve at the start and after each."""
    if cause is None:
        table = LifeTable.of(*recorded_times(rows), entries(rows), rows.multiplicity)
        return table.times, table.survival
    curve = AalenJohansen(rows, rows.multiplicity / rows.multiplicity.sum(), cause)
    return curve.moments, curve.steps


def _strata_columns(context: FormulaContext) -> list[str]:
    """The one that names the strata, if the order of their events is known."""
    strata, response = strata_in(context.design), context.design.response
    is_ordered = isinstance(response, Times) and not response.has_intervals
    return strata.columns if strata and is_ordered and strata.call.arguments[0].is_column else []


INCIDENCE = picture_topic("incidence", _incidence, applies=lambda c: causes_of(c.design.response))
STRATA = picture_topic("strata", _strata, applies=_strata_columns)
