"""A mediation in a report: its sentences, its table and picture, and what it assumes."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from bayeszoo._support.text import capitalised, percent
from bayeszoo.figures.answers import Shown, posteriors
from bayeszoo.questions.mediation.paths import column_of
from bayeszoo.questions.mediation.units import shared_positions
from bayeszoo.reports.document import Banner, Bullets, Paragraph, Picture, Table
from bayeszoo.reports.joint.mediations import MAX_CHANGES, Line, Link
from bayeszoo.reports.sentences import phrases
from bayeszoo.reports.sentences.phrases import shown
from bayeszoo.reports.topic import Blocks, part_shown

MAX_SPOKEN = 3


def heading(link: Link) -> str:
    label = link.names.drawn(link.joint.part(link.outcome).design).label
    return f"Mediation: {label} through {link.names.labels.column(link.column)}"


def short_answer(link: Link, randomised: bool) -> Blocks:
    lines = link.decomposed.lines
    answers = [answer for line in lines for answer in line.parts[:3]]
    if doubts := link.names.in_message(phrases.doubts(answers)).strip():
        yield Banner(doubts, "warning")
    for line in lines[:MAX_SPOKEN]:
        yield Paragraph(" ".join(_sentences(link, line, randomised)))
    if lines:
        more = "has the other comparisons, and " * (len(lines) > MAX_SPOKEN)
        yield Paragraph(
            "The split is a description of the model, and not of a mechanism, unless nothing "
            f"unmeasured lies behind both {link.names.of(link.column)} and {link.spoken}. "
            f"“{heading(link)}” {more}says what it assumes."
        )


def details(link: Link, is_focused: bool, randomised: bool) -> Blocks:
    (lines, refusal), mediator = link.decomposed, link.names.of(link.column)
    if refusal:
        yield Paragraph(f"{'Not every' if lines else 'No'} difference can be split. {refusal}")
    if not lines:
        return
    subject = link.names.of(link.treatments[0]) if is_focused else "a predictor of both responses"
    yield Paragraph(
        f"The total is the difference in {link.spoken} between two values of {subject}, with "
        f"{mediator} following its own model. The direct part keeps {mediator} distributed as at "
        "the baseline value. The indirect part is what is added when it then moves to its "
        "distribution at the other. The two add up to the total in every draw, though their "
        f"medians need not. {_averaging(link, lines[0])}"
    )
    if not is_focused:
        yield Paragraph(
            "No focus was named, so each shared predictor has its lines. They mean little for one "
            "that is only adjusted for. Give the treatment as the focus, to have it alone."
        )
    yield _table(link)
    yield picture(link) if is_focused else None
    yield Paragraph(
        "Reading the parts as a mechanism needs all of this, which the data cannot show:"
    )
    yield Bullets(list(_assumptions(link, lines[0], is_focused, randomised)))


def picture(link: Link) -> Picture | None:
    if not (lines := link.decomposed.lines):
        return None
    line, times = lines[0], lines[0].subject.times
    panels = {
        name: Shown(times * own.draws, times * own.lower, times * own.upper)
        for name, own in zip(("Direct", "Indirect", "Total"), line.parts, strict=False)
    }
    if not all(own.upper > own.lower for own in panels.values()):
        return None
    caption = (
        f"The posterior of each part of the difference in {line.subject.name}, for "
        f"{link.names.of(line.change.column)} at {line.against}. The darker part is its "
        f"{percent(link.prob)} interval."
    )
    axis = "difference" + ", in percentage points" * (times == 100)
    return Picture("mediation", partial(posteriors, panels, axis, 0.0), caption)


def line_name(link: Link, line: Line) -> str:
    name = f"{link.names.labels.column(line.change.column)}: {line.against}"
    is_one = len({own.subject.code for own in link.decomposed.lines}) == 1
    return name if is_one else f"{name}, in {line.subject.name}"


def cells(line: Line) -> dict[str, str]:
    """A share that has a doubt is left out, since it would be quoted without it."""
    direct, indirect, total, share = line.parts
    parts = {"Direct": direct, "Indirect": indirect, "Total": total}
    found = {k: phrases.figure(own, times=line.subject.times) for k, own in parts.items()}
    return found | {"Share": "–" if share.doubt else phrases.figure(share, "%", times=100)}


def notes(link: Link) -> Iterator[str]:
    lines = link.decomposed.lines
    if lines[0].subject.times == 100:
        yield "A difference in a chance is in percentage points."
    yield "The share is the indirect part over the total." + (
        " It is left out where the total may be zero, where the parts have opposite signs, or "
        "where it has another doubt."
    ) * any(line.parts.share.doubt for line in lines)
    if doubts := phrases.doubts(answer for line in lines for answer in line.parts[:3]):
        yield link.names.in_message(doubts).strip()
    if remark := part_shown(min(len(link.changes), MAX_CHANGES), len(link.changes)):
        yield f"Of the comparisons,{remark} bz.mediation gives any other."


def _sentences(link: Link, line: Line, randomised: bool) -> Iterator[str]:
    (direct, indirect, total, share), subject, change = line.parts, line.subject, line.change
    treatment, mediator = link.names.of(change.column), link.names.of(link.column)
    values = f"{shown(change.later)} rather than {shown(change.earlier)}"
    figure = subject.gap(total).replace(" (", f" ({percent(link.prob)} credible interval ", 1)
    if randomised:
        yield f"The total effect on {subject.name} of assigning {treatment} {values} is {figure}."
    else:
        yield f"Where {treatment} is {values}, the total difference in {subject.name} is {figure}."
    yield (
        f"Of that, {subject.gap(indirect)} goes with the difference in {mediator} (the indirect "
        f"part), and {subject.gap(direct)} does not (the direct part)."
    )
    if others := link.names.listed(map(column_of, line.paths.parallel)):
        yield f"The direct part includes what goes with {others}."
    if not subject.side(indirect):
        yield f"The sign of the indirect part is unclear, with {subject.odds(indirect)}."
    if not share.doubt:
        yield f"The indirect part is {phrases.figure(share, '%', times=100)} of the total."
    elif not subject.side(total):
        yield "The total may be zero, so no share of it is given."
    elif direct.estimate * indirect.estimate < 0:
        yield "The parts are estimated with opposite signs, so no share is given."


def _averaging(link: Link, line: Line) -> str:
    paths = line.paths
    rows = len(shared_positions(paths)[paths.outcome])
    text = f"Each is averaged over the {rows:,} rows that have both responses"
    columns = (name for part in paths.parts for name in part.design.formula.group_columns)
    if groups := link.names.listed(dict.fromkeys(columns)):
        text += f", and over the whole population of groups of {groups}"
    if others := link.names.listed(map(column_of, paths.parallel)):
        text += f". The direct part includes what goes with {others}"
    return f"{text}."


def _table(link: Link) -> Table:
    lines = link.decomposed.lines
    rows = [cells(line) for line in lines]
    what = lines[0].subject.name if len({own.subject.code for own in lines}) == 1 else "each chance"
    table = Table(
        "Comparison",
        [line_name(link, line) for line in lines],
        list(rows[0]),
        ["right"] * len(rows[0]),
        [list(row.values()) for row in rows],
    )
    caption = f"Differences in {what}, as medians with {percent(link.prob)} credible intervals"
    return replace(table, caption=caption, notes=list(notes(link)))


def _assumptions(link: Link, line: Line, is_focused: bool, randomised: bool) -> Iterator[str]:
    mediator, outcome = link.names.of(link.column), link.spoken
    treatment = link.names.of(line.change.column) if is_focused else "the predictor"
    if randomised:
        yield (
            f"{capitalised(treatment)} was assigned at random, and the rows that lack a response "
            "are like the rest. This alone is enough for the total."
        )
    else:
        yield f"Nothing unmeasured lies behind both {treatment} and either response."
    own = [k for k in line.paths.covariates if k in line.paths.outcome.design.formula.columns]
    adjusted = link.names.listed(own) if is_focused else "the other predictors"
    yield (
        f"Nothing unmeasured lies behind both {mediator} and {outcome}. "
        + f"Randomising {treatment} does not ensure that, as {mediator} was not randomised. "
        * randomised
        + f"The model of {outcome} adjusts {f'only for {adjusted}' if own else 'for nothing else'}."
    )
    yield (
        f"Nothing that lies behind both {mediator} and {outcome}, measured or not, follows from "
        f"{treatment}."
    )
    yield f"They come in this order: {treatment}, {mediator}, {outcome}."
    yield f"There is little error in {mediator}, as that tends to make the indirect part smaller."
    yield (
        f"Both models are right, with any curves, any interaction of {treatment} with {mediator}, "
        f"and the distribution of {mediator}."
    )
