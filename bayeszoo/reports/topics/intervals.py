"""The parameters, as tables and a forest plot, and the size of the study."""

from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import pandas as pd

from bayeszoo._support import display
from bayeszoo._support.text import capitalised, percent
from bayeszoo.diagnostics.intervals import KINDS
from bayeszoo.figures.forest import Line, forest_by_term, ratio_forest
from bayeszoo.posterior.summary import medians_note
from bayeszoo.reports.document import Paragraph, Picture, Table
from bayeszoo.reports.paper import references
from bayeszoo.reports.paper.estimates import (
    Estimate,
    coefficients,
    main_ratio,
    plural,
    ratio_readings,
    ratios,
)
from bayeszoo.reports.paper.study import facts
from bayeszoo.reports.topic import Blocks, Context, FormulaContext, OwnContext, Topic, part_shown

MAX_ROWS, ROWS_OF_A_LARGE_VARIABLE = 120, 8


def _parameters(context: FormulaContext) -> Blocks:
    if (summary := context.summary).empty:
        return
    note = context.posterior.interval_note
    yield from _ratio_table(context)
    # The plot follows the table whose numbers it draws.
    plot, is_of_ratios = _forest(context), bool(_ratios_to_draw(context))
    yield plot if is_of_ratios else None
    labelled = replace(context.design, response=context.names.spoken(context.design))
    yield from _table(context, summary, note, context.model.reading(labelled))
    yield None if is_of_ratios else plot


def _own_parameters(context: OwnContext) -> Blocks:
    shown = _selection(context)
    if remark := part_shown(len(shown), len(context.summary)):
        remark += " The verdict covers them all, and fit.summary() lists them."
    yield from _table(context, shown, remark.strip())
    yield _by_term(context, shown)


def _intervals(context: Context[Any]) -> str:
    return f"{percent(context.prob)} {KINDS[context.summary.attrs['kind']]} intervals"


def _table(context: Context[Any], shown: pd.DataFrame, remark: str, *reading: str) -> Blocks:
    """The labels stay beside the names, since findings, priors and the user's code go by them."""
    text = f"Posterior means with {_intervals(context)}. {remark}"
    yield Paragraph(" ".join([text.strip(), *medians_note(context.summary), *reading]))
    cells = display.readable(shown[["mean", "sd", "lower", "upper"]])
    names = [context.labels.parameter(label) for label in shown.index]
    if names == list(shown.index):
        yield Table.of(cells)
        return
    table = Table.of(cells.reset_index().set_axis(pd.Index(names, name="parameter")))
    yield replace(table, alignments=["left", *table.alignments[1:]])


def _ratio_table(context: FormulaContext) -> Blocks:
    outcome, parameters = context.posterior.outcome, context.labels.parameters
    if not (outcome and (found := ratios(context.posterior, context.summary, parameters))):
        return
    text = f"Ratios, as posterior medians with {_intervals(context)}."
    yield Paragraph(" ".join([text, *ratio_readings(outcome, context.labels)]))
    kinds = [parameters[label].ratio for label in found]
    index = pd.Index([parameters[label].name for label in found], name="parameter")
    header = [_common(kinds), "lower", "upper"]
    cells = pd.DataFrame([estimate.figures for estimate in found.values()], index, header)
    if len(set(kinds)) > 1:
        cells["kind"] = kinds
    table = Table.of(cells)
    yield replace(table, alignments=[*table.alignments[:3], "left"][: len(table.header)])


def _common(kinds: list[str]) -> str:
    return kinds[0] if len(set(kinds)) == 1 else "ratio"


def _ratios_to_draw(context: FormulaContext) -> dict[str, Estimate]:
    if not main_ratio(context.posterior.outcome, context.labels):
        return {}
    return ratios(context.posterior, context.summary, context.labels.parameters)


def _forest(context: FormulaContext) -> Picture | None:
    if not (found := _ratios_to_draw(context)):
        return _by_term(context, context.summary)
    shown, parameters = dict(islice(found.items(), MAX_ROWS)), context.labels.parameters
    lines = [Line(parameters[k].name, *own[:3], str(own)) for k, own in shown.items()]
    kind = _common([parameters[label].ratio for label in shown])
    caption = (
        f"{plural(kind)} on a log axis, as medians with {percent(context.prob)} intervals; "
        "grey ones include 1."
    )
    axis = f"{capitalised(kind)} ({percent(context.prob)} interval)"
    drawing = partial(ratio_forest, lines, axis)
    return Picture("forest", drawing, caption + part_shown(len(shown), len(found)))


def _by_term(context: Context[Any], summary: pd.DataFrame) -> Picture | None:
    if (shown := summary.head(MAX_ROWS)).empty:
        return None
    lines = []
    for label, estimate in coefficients(shown).items():
        parameter = context.labels.parameters[label]
        lines.append(Line(parameter.name, *estimate[:3], str(estimate), parameter.units))
    centres = "Means (or medians, as in the table)" if summary.attrs.get("medians") else "Means"
    caption = f"{centres} and {percent(context.prob)} intervals; grey ones include zero."
    if len({line.units for line in lines}) > 1:
        caption += " Each term has its own axis, so compare lengths only within a term."
    caption += part_shown(len(shown), len(context.summary))
    return Picture("forest", partial(forest_by_term, lines), caption)


def _study(context: FormulaContext) -> Blocks:
    found = facts(context.posterior, context.labels, context.prob)
    has_intervals = any(" to " in fact.value for fact in found)
    header = f"value ({percent(context.prob)} interval)" if has_intervals else "value"
    notes = list(dict.fromkeys(fact.note for fact in found if fact.note))
    notes += references.cited_in(" ".join(notes))
    names, values = [fact.name for fact in found], [[fact.value] for fact in found]
    yield Table("sample and fit", names, [header], ["right"], values, notes=notes)


def _selection(context: OwnContext) -> pd.DataFrame:
    """Small variables whole and the start of large ones, unknowns first, with no constants."""
    posterior, summary, labels = context.posterior, context.summary, {}
    free = posterior.outline.free
    names = [*free, *(name for name in posterior.stacked if name not in free)]
    room, constant = MAX_ROWS // 2, set(summary.index[summary["sd"] == 0])
    if len(constant) == len(summary):  # no chain has moved
        constant = set()
    for name in sorted(names, key=lambda name: posterior.stacked[name].size):
        every = [label for label in posterior.labels_of(name) if label not in constant]
        labels[name] = every if len(every) <= room // 2 else every[:ROWS_OF_A_LARGE_VARIABLE]
        room -= len(labels[name])
    return summary.loc[[label for name in names for label in labels[name]]].head(MAX_ROWS)


PARAMETERS = Topic(_parameters, plots={"forest": _forest})
OWN_PARAMETERS = Topic(_own_parameters, plots={"forest": lambda c: _by_term(c, _selection(c))})
STUDY = Topic(_study)
