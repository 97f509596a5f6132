"""A report's focus: the short answer, and the tables and the picture behind it."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain

import numpy as np

from bayeszoo._support.arrays import Array
from bayeszoo._support.text import capitalised, counted, percent
from bayeszoo.figures.answers import Shown, posteriors
from bayeszoo.formula.operators import Term
from bayeszoo.questions.answers import Answer
from bayeszoo.questions.marginal.standardised import denominator
from bayeszoo.reports.document import Banner, Paragraph, Picture, Table
from bayeszoo.reports.sentences import basis, phrases
from bayeszoo.reports.sentences.comparisons import Change
from bayeszoo.reports.sentences.estimates import Contrast
from bayeszoo.reports.sentences.focused import Focused, Subgroup
from bayeszoo.reports.sentences.phrases import shown
from bayeszoo.reports.sentences.ratios import Conditional
from bayeszoo.reports.sentences.short_answer import MAX_SPOKEN, ShortAnswer
from bayeszoo.reports.topic import Blocks, FormulaContext, Topic
from bayeszoo.reports.topics.trust import warning

MAX_PICTURED = 4


def _short_answer(context: FormulaContext) -> Blocks:
    focused = context.focused
    answer = ShortAnswer(focused)
    yield warning(context.fit.verdict, context.names)
    if doubts := f"{answer.doubts()} {_shrinkage(focused)}".strip():
        yield Banner(doubts, "warning")
    yield Paragraph(answer.text())
    yield from map(Paragraph, answer.interactions())
    if focused.focus.randomised:
        yield Paragraph(
            basis.causal_footing(context.posterior, focused.focus.column, context.names)
        )


def _shrinkage(focused: Focused) -> str:
    outcome, terms = focused.posterior.outcome, focused.posterior.design.terms
    if not (outcome and outcome.family.shrinkage):
        return ""
    spans = zip(terms.formula.terms, terms.layout.term_columns, strict=True)
    own = [k for term, span in spans for k in span if focused.focus.column in _columns(term)]
    shrunk = np.arange(len(terms.labels))[outcome.priors.slopes.defaulted_columns]
    return bool(np.isin(own, shrunk).any()) * (
        f"The prior pulls the slope of {focused.names.of(focused.focus.column)} towards zero with "
        "the others, so its interval misses a large value more often than it says. To measure it, "
        "give it a prior of its own."
    )


def _columns(term: Term) -> list[str]:
    return [name for factor in term for name in factor.columns]


def _details(context: FormulaContext) -> Blocks:
    focused, names = context.focused, context.names
    yield Paragraph(
        f"For each figure, {names.of(focused.focus.column)} is set to the stated value on all the "
        "rows, the other columns are left as they are, and the model's predictions are averaged."
        f"{_kinds_of_ratio(focused)}{_step(focused)} "
        f"{basis.reading(context.posterior, context.prob, names)} The median of a difference need "
        "not be exactly the difference of the medians."
    )
    if focused.standardised:
        unit = denominator(context.posterior).removeprefix("The unit")
        yield Paragraph(f"The standardised difference is Cohen's d. Its unit{unit}")
    yield _levels(focused)
    if len(focused.changes) > MAX_SPOKEN:
        yield _ratios(focused)
    for name, subgroups in focused.subgroups.items():
        yield _subgroups(focused, name, subgroups)
    yield _picture(context)


def _step(focused: Focused) -> str:
    if not (change := focused.changes[0]).size:
        return ""
    return (
        f" The step from {shown(change.earlier)} to {shown(change.later)} is between round values "
        "near the column's quartiles, or further out where most rows share one value."
    )


def _kinds_of_ratio(focused: Focused) -> str:
    kinds = {ratio.kind for own in focused.ratios for ratio in own}
    meanings = {
        "averaged": " An averaged ratio compares two such averages.",
        "conditional": " A conditional ratio compares two rows that differ in nothing else.",
    }
    return "".join(text for kind, text in meanings.items() if kind in kinds)


def _levels(focused: Focused) -> Table:
    """Each subject at each value of the focus, and against the first."""
    index, rows, answers, indented = [], [], [], []
    has_headings = len(focused.subjects) > 1
    for subject in focused.subjects:
        if has_headings:
            index.append(capitalised(subject.name.removeprefix("the ")))
            rows.append(["", "", ""])
        levels, contrasts = focused.levels(subject), focused.tabled(subject)
        gaps = [["reference", ""], *map(_change_cells, contrasts)]
        for value, level, gap in zip(focused.values, levels, gaps, strict=True):
            indented += [len(index)] * has_headings
            index.append(shown(value))
            rows.append([subject.level(level), *gap])
        answers += [*levels, *(contrast.change for contrast in contrasts)]
    what = "the estimates" if has_headings else focused.subject.name
    held = basis.conditions(focused.estimates.exposures, focused.names)
    caption = f"{capitalised(what)} by {focused.names.of(focused.focus.column)} {held}".strip()
    return Table(
        focused.names.labels.column(focused.focus.column),
        index,
        ["Estimate", *_change_header(focused)],
        ["right"] * 3,
        rows,
        caption=f"{caption}, {_with_intervals(focused)}",
        indented=indented,
        notes=[*_units(focused), *_notes(focused, answers)],
    )


def _ratios(focused: Focused) -> Table | None:
    by_title = [{ratio.title: ratio.answer for ratio in own} for own in focused.ratios]
    if not (titles := list(dict.fromkeys(title for own in by_title for title in own))):
        return None
    every = list(chain(*focused.ratios))
    remarks = [f"The {ratio.title} is {ratio.remark}." for ratio in every if ratio.remark]
    return Table(
        focused.names.labels.column(focused.focus.column),
        [shown(change.later) for change in focused.changes],
        list(map(capitalised, titles)),
        ["right"] * len(titles),
        [[phrases.ratio(own[k]) if k in own else "–" for k in titles] for own in by_title],
        caption=f"Ratios against {shown(focused.values[0])}, {_with_intervals(focused)}",
        notes=[*dict.fromkeys(remarks), *_notes(focused, [ratio.answer for ratio in every])],
    )


def _subgroups(focused: Focused, name: str, subgroups: Sequence[Subgroup]) -> Table:
    """Each change at each value of a column that it interacts with, and against the first."""
    first = subgroups[0]
    every = (ratio for own in subgroups for ratios in own.conditional for ratio in ratios)
    kinds = list(dict.fromkeys(map(_with_part, every)))
    index, rows, answers, indented = [], [], [], []
    for position, change in enumerate(focused.changes):
        index.append(_change_name(focused, change))
        rows.append([""] * (2 + len(kinds)))
        for label, contrast, ratios in _subgroup_lines(subgroups, position):
            found = {kind: contrast.gate.answer(draws) for kind, draws in ratios.items()}
            indented.append(len(index))
            index.append(label)
            cells = [phrases.ratio(found[kind]) if kind in found else "–" for kind in kinds]
            rows.append([*_change_cells(contrast), *cells])
            answers += [contrast.change, *found.values()]
    measure = focused.subject.measure
    note = f"“{shown(subgroups[-1].value)} against {shown(first.value)}” compares those two lines"
    note += ", so its ratio is a ratio of ratios." if kinds or measure == "ratio" else "."
    return Table(
        focused.names.labels.column(name),
        index,
        [*_change_header(focused), *(f"Conditional {kind}" for kind in kinds)],
        ["right"] * (2 + len(kinds)),
        rows,
        caption=(
            f"The {measure} in {focused.subject.name} by {focused.names.of(name)}, "
            f"{_with_intervals(focused)}"
        ),
        indented=indented,
        notes=[note, *_units(focused), *_notes(focused, answers)],
    )


def _subgroup_lines(
    subgroups: Sequence[Subgroup], position: int
) -> Iterator[tuple[str, Contrast, dict[str, Array]]]:
    lines = [
        (
            shown(own.value),
            own.contrasts[position],
            {_with_part(r): r.draws for r in own.conditional[position]},
        )
        for own in subgroups
    ]
    yield from lines
    (base, baseline, below), *others = lines
    for label, contrast, ratios in others:
        between = {kind: draws / below[kind] for kind, draws in ratios.items() if kind in below}
        yield f"{label} against {base}", contrast.against(baseline), between


def _with_part(ratio: Conditional) -> str:
    return f"{ratio.name} {ratio.part}".strip()


def _change_name(focused: Focused, change: Change) -> str:
    column = focused.names.labels.column(change.column)
    return f"{column}: {shown(change.later)} against {shown(change.earlier)}"


def _change_header(focused: Focused) -> list[str]:
    subject = focused.subject
    return [capitalised(subject.measure), f"Probability above {subject.no_change:g}"]


def _change_cells(contrast: Contrast) -> list[str]:
    subject, change = contrast.subject, contrast.change
    chance = phrases.chance(change.chance_between(subject.no_change), len(change.draws))
    return [subject.gap(change).replace(" percentage points", ""), chance]


def _with_intervals(focused: Focused) -> str:
    return f"with {percent(focused.prob)} credible intervals"


def _units(focused: Focused) -> list[str]:
    return ["A difference in a chance is in percentage points."] * (focused.subject.times == 100)


def _notes(focused: Focused, answers: Sequence[Answer]) -> list[str]:
    if not (count := sum(bool(answer.doubt) for answer in answers)):
        return []
    reasons = focused.names.in_message(phrases.doubts(answers)).replace(" Doubt:", "")
    return [f"There is doubt about {counted(count, 'figure')} here.{reasons}"]


def _picture(context: FormulaContext) -> Picture | None:
    focused = context.focused
    subject, pairs = focused.subject, list(zip(focused.changes, focused.contrasts, strict=True))
    panels = {
        f"{shown(change.later)} against {shown(change.earlier)}": Shown(
            subject.times * own.change.draws,
            subject.times * own.change.lower,
            subject.times * own.change.upper,
        )
        for change, own in pairs
        if own.change.width > 0
    }
    if not 0 < len(panels) == len(pairs) <= MAX_PICTURED:
        return None
    axis = subject.measure + ", in percentage points" * (subject.times == 100)
    caption = (
        f"The posterior of the {subject.measure} in {subject.name}, by "
        f"{focused.names.of(focused.focus.column)}. The darker part is its "
        f"{percent(focused.prob)} interval."
    )
    return Picture("focus", partial(posteriors, panels, axis, subject.no_change), caption)


def _has_focus(context: FormulaContext) -> bool:
    return context.focus is not None


SHORT_ANSWER = Topic(_short_answer, applies=_has_focus)
DETAILS = Topic(_details, plots={"focus": _picture}, applies=_has_focus)
