"""A user's own results, as blocks of a report."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import pandas as pd

from bayeszoo._support import display
from bayeszoo._support.text import percent
from bayeszoo.checks.prior_check import PriorCheck
from bayeszoo.checks.sensitivity import Sensitivity
from bayeszoo.errors import InputError
from bayeszoo.figures.answers import answer_figure
from bayeszoo.figures.survival import survival_bands
from bayeszoo.planning.result import Plan
from bayeszoo.questions.answer_tables import by_name, explanation
from bayeszoo.reports.document import Block, Bullets, Paragraph, Picture, Section, Table
from bayeszoo.reports.labels import Labels
from bayeszoo.reports.paper.documents import paper_section
from bayeszoo.reports.planning.report import plan_in_brief
from bayeszoo.reports.sentences.names import Names
from bayeszoo.reports.sentences.phrases import caption_doubts
from bayeszoo.selection.factor import BayesFactor
from bayeszoo.selection.nulls.result import NullTest

MAX_LINES = 200
# Survival curves with more times than this are drawn, and others listed.
MAX_TIMES = 12
# Results that have a figure of their own, with their title and its caption.
_PLOTTED: dict[type, tuple[str, str]] = {
    Sensitivity: ("Sensitivity to the priors", "The same answer under each set of priors."),
    PriorCheck: ("What the priors expect", "Tables simulated from the priors, beside any data."),
}


def included_sections(include: object, labels: Labels | None = None) -> list[Section]:
    """From a list of results or (title, result) pairs, or a dict by title."""
    if isinstance(include, Mapping):
        include = list(include.items())
    items = include if isinstance(include, list | tuple) else [include]
    names = Names(labels or Labels())
    titled = [item if isinstance(item, tuple) else (_title(item, names), item) for item in items]
    return [
        Section(str(title), list(_blocks(item, f"included_{position}", names)))
        for position, (title, item) in enumerate(titled, 1)
    ]


def is_answer(item: object) -> bool:
    """Whether this is the table of `means`, `contrasts`, `effects` or `hypothesis`."""
    return isinstance(item, pd.DataFrame) and {"question", "keys"} <= item.attrs.keys()


def _title(item: Any, names: Names) -> str:
    if section := paper_section(item):
        return section.title
    if isinstance(item, BayesFactor):
        return "Bayes factor"
    if isinstance(item, Plan):
        return "Plan of the study"
    if isinstance(item, pd.DataFrame) and "curves" in item.attrs:
        return "Cumulative incidence" if "incidence" in item.attrs["quantity"] else "Survival"
    if type(item) in _PLOTTED:
        return _PLOTTED[type(item)][0]
    if not is_answer(item):
        return "Comparison" if isinstance(item, display.Tabular) else "Further results"
    facts, column = item.attrs, names.labels.column
    by = ", ".join(column(key) for key in facts["keys"] if key not in ("contrast", "class"))
    subject = facts["question"].capitalize()
    if "column" in facts:
        subject += f" of {names.on_axis(facts['column'], names.labels.by_name)}"
    return f"{subject}, by {by}" if by else subject


def _blocks(item: Any, name: str, names: Names) -> Iterator[Block]:
    if section := paper_section(item):
        yield from section.blocks
    elif isinstance(item, str):
        yield Paragraph(item)
    elif isinstance(item, BayesFactor):
        yield Paragraph(" ".join(item.sentences))
        if isinstance(item, NullTest) and item.drawing:
            caption = "The Bayes factor against the prior's width. The dot is the prior in use."
            yield Picture(name, item.drawing, caption)
    elif isinstance(item, Plan):
        yield from plan_in_brief(item, name)
    elif isinstance(item, pd.Series):
        yield from _blocks(item.to_frame(), name, names)
    elif isinstance(item, pd.DataFrame):
        yield from (_of_curves if "curves" in item.attrs else _of_lines)(item, name, names)
    elif isinstance(item, display.Tabular):
        result: Any = item
        yield from _blocks(result.table, name, names)
        if notes := getattr(result, "notes", ()):
            yield Bullets(list(notes))
        if type(item) in _PLOTTED:
            yield Picture(name, result.plot, _PLOTTED[type(item)][1])
    elif _is_figure(item):
        yield Picture(name, lambda: item, "")
    else:
        raise InputError(
            "A report can include answers such as means, contrasts and hypotheses, comparisons, "
            "Bayes factors, sensitivities, plans, tables, figures and text, but not "
            f"{type(item).__name__}."
        )


def _is_figure(item: object) -> bool:
    from matplotlib.figure import Figure  # slow to import

    return isinstance(item, Figure)


def _of_curves(table: pd.DataFrame, name: str, names: Names) -> Iterator[Block]:
    """A line between a few times would pass for the curve."""
    keys, prob = table.attrs["keys"], table.attrs["prob"]
    text = f"The {table.attrs['quantity']}, with {percent(prob)}"
    if table[keys[-1]].nunique() > MAX_TIMES:
        caption = names.in_message(f"{text} bands.{caption_doubts([table])}")
        yield Picture(name, partial(survival_bands, names.in_answers(table)), caption)
    else:
        yield Paragraph(f"{text} intervals.")
        yield from _of_lines(table.astype({keys[0]: object}).set_index(keys[0]), name, names)


def _headings(facts: Mapping[Any, Any]) -> dict[str, str]:
    null = int(facts.get("scale", "").endswith("ratio"))
    headings = {"p_positive": f"probability above {null}"}
    match facts.get("threshold"):
        case (low, high):
            headings["p_within"] = f"probability from {low:g} to {high:g}"
        case threshold if threshold is not None:
            headings["p_above"] = f"probability above {threshold:g}"
    return headings


def _of_lines(table: pd.DataFrame, name: str, names: Names) -> Iterator[Block]:
    if len(table) > MAX_LINES:
        raise InputError(f"A table in a report has at most {MAX_LINES} lines, not {len(table):,}.")
    reasons = [f"Doubt: {names.in_message(reason)}" for reason in table.attrs.get("doubts", ())]
    doubts: list[Block] = [Bullets(reasons)] if reasons else []
    if not is_answer(table):
        yield from [Table.of(display.readable(table)), *doubts]
        return
    table, columns = (
        names.in_answers(table),
        {k: names.labels.column(k) for k in table.attrs["keys"]},
    )
    # The headings say what the probabilities are, so the text need not.
    plain = table.drop(columns="p_positive", errors="ignore")
    plain.attrs = table.attrs | {"threshold": None}
    yield Paragraph(names.in_message(explanation(plain)))
    cells = display.readable(by_name(table)).rename(columns=columns | _headings(table.attrs))
    cells = cells.rename_axis(columns.get(cells.index.name, cells.index.name))
    yield from [Table.of(cells), *doubts]
    # Hypotheses have no axis in common.
    if table.attrs["question"] != "hypotheses":
        yield Picture(name, partial(answer_figure, table), "The same estimates and intervals.")
