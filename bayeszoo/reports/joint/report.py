"""The report on a joint fit: what joins the responses first, and then each one's own sections."""

from collections.abc import Iterator, Mapping
from copy import copy
from dataclasses import replace

from bayeszoo._support import display
from bayeszoo._support.text import percent, series
from bayeszoo.errors import InputError
from bayeszoo.fitting import JointFit
from bayeszoo.posterior.joint.posterior import JointPosterior
from bayeszoo.questions.answers import Gate
from bayeszoo.reports.contents import OF_A_RESPONSE, Contents, Report
from bayeszoo.reports.document import Banner, Block, Document, Paragraph, Picture, Section, Table
from bayeszoo.reports.focus import Focus
from bayeszoo.reports.joint import mediation_blocks
from bayeszoo.reports.joint.correlations import correlated, spoken
from bayeszoo.reports.joint.mediations import links_of
from bayeszoo.reports.joint.parts import (
    follows_from,
    labels_by_part,
    sampled_together,
    shared_names,
)
from bayeszoo.reports.labels import Labels
from bayeszoo.reports.painter import Painter
from bayeszoo.reports.paper.documents import methods_blocks
from bayeszoo.reports.paper.methods import joint_methods
from bayeszoo.reports.sentences import basis, phrases
from bayeszoo.reports.sentences.short_answer import ShortAnswer
from bayeszoo.reports.topic import Blocks, Context, FormulaContext, Topic
from bayeszoo.reports.topics import provenance, sampler, trust, variables

MAX_SPOKEN = 6
# These are given once for all the parts, or would vary the priors of one part alone.
_NOT_OF_A_PART = (
    *("The short answer", trust.HEADING, "Do the priors matter?", "Sampler diagnostics"),
    *("Methods", "Data and reproduction"),
)
OF_A_PART: Contents[FormulaContext] = {
    heading: topics for heading, topics in OF_A_RESPONSE.items() if heading not in _NOT_OF_A_PART
} | {"The variables": [variables.TABLE]}
OF_A_RUN = {"Sampler diagnostics": OF_A_RESPONSE["Sampler diagnostics"]}
OF_A_SHARED_RUN = {"Sampler diagnostics": [sampler.DIAGNOSTICS]}


class JointContext(Context[JointPosterior]):
    fit: JointFit

    def __init__(
        self, fit: JointFit, prob: float, labels: Mapping[str, str] | None, focus: Focus | None
    ) -> None:
        super().__init__(fit, prob)
        self.focus, self.by_part = focus, labels_by_part(fit, labels)
        self.names = shared_names(self.by_part)
        self.labels = self.names.labels
        self.treatment = focus.column if focus else None
        self.links = list(links_of(self.posterior, self.treatment, prob, self.names))
        self.parts = {response: self._part(response) for response in fit.responses}

    def _part(self, response: str) -> FormulaContext:
        part = FormulaContext(self.fit[response], self.prob)
        part.labels = self.by_part[response]
        part.names = replace(part.names, labels=part.labels)
        if (focus := self.focus) and focus.column in basis.predictors(part.posterior):
            # What is adjusted for something that the focus moves is not the effect of assignment.
            is_adjusted = follows_from(self.fit, response, focus.column)
            part.focus = Focus(focus.column, focus.randomised and not is_adjusted)
        return part


class JointReport:
    def __init__(
        self,
        fit: JointFit,
        prob: float,
        labels: Mapping[str, str] | None = None,
        focus: Focus | None = None,
    ) -> None:
        self._context = JointContext(fit, prob, labels, focus)

    @property
    def labels(self) -> Labels:
        return self._context.labels

    def document(self, painter: Painter | None = None) -> Document:
        """The parts come first, so that their many pictures are drawn meanwhile."""
        context, painter = self._context, painter or Painter(None)
        parts = [
            _started(section, painter, f"{number}_", _title(part))
            for number, part in enumerate(context.parts.values(), 1)
            for section in _sections_of(part, context)
        ]
        mediations = [
            _started(Section(mediation_blocks.heading(link), blocks), painter, f"through_{number}_")
            for number, link in enumerate(context.links, 1)
            if (blocks := [*filter(None, mediation_blocks.details(link, *_stance(context)))])
        ]
        first, last = (Report(context, own).document(painter).sections for own in (_FIRST, _LAST))
        sections = [*first, *mediations, *parts, *self._runs(painter), *last]
        return Document(
            "Joint model", "; ".join(p.formula for p in context.fit.model.parts), sections
        )

    def _runs(self, painter: Painter) -> Iterator[Section]:
        context = self._context
        for number, run in enumerate(sampled_together(context.posterior, context.summary), 1):
            if run.responses[1:]:
                shared = copy(context)
                shared.posterior, shared.summary = run.posterior, run.summary
                report = Report(shared, OF_A_SHARED_RUN)
            else:
                report = Report(context.parts[run.responses[0]], OF_A_RUN)
            owner = series([_title(context.parts[name]) for name in run.responses])
            for section in report.document().sections:
                yield _started(section, painter, f"run_{number}_", owner)

    def picture(self, kind: str) -> Picture:
        context = self._context
        if kind == "focus" and context.focus:
            for picture in filter(None, map(mediation_blocks.picture, context.links)):
                return picture
        raise InputError(
            f"A joint fit has no {kind!r} plot of its own. Pick a response, as in "
            f"bz.plot(fit[{context.fit.responses[0]!r}], {kind!r})."
        )


def _title(part: FormulaContext) -> str:
    return part.names.drawn(part.design).label


def _sections_of(part: FormulaContext, context: JointContext) -> list[Section]:
    first, *others = Report(part, OF_A_PART).document().sections
    joint = context.posterior
    if inputs := joint.structure.inputs[part.design.response.label]:
        caveat = Paragraph(
            f"Here and in this response's other sections, a predictor's figures hold "
            f"{spoken(joint, inputs, context.names)} as observed. So they are not totals."
        )
        first = replace(first, blocks=[caveat, *first.blocks])
    return [first, *others]


def _started(section: Section, painter: Painter, prefix: str, owner: str = "") -> Section:
    """Under its owner's name, with names for its pictures that no other section has."""
    blocks: list[Block] = []
    for block in section.blocks:
        if isinstance(block, Picture):
            block = replace(block, name=prefix + block.name)
            painter.start(block)
        blocks.append(block)
    title = f"{owner}: {section.title[0].lower()}{section.title[1:]}" if owner else section.title
    return Section(title, blocks)


def _stance(context: JointContext) -> tuple[bool, bool]:
    """Whether there is a focus, and whether it was randomised."""
    return context.focus is not None, bool(context.focus and context.focus.randomised)


def _short_answer(context: JointContext) -> Blocks:
    assert context.focus
    yield trust.warning(context.fit.verdict, context.names)
    decomposed = [link for link in context.links if link.decomposed.lines]
    for link in decomposed:
        yield from mediation_blocks.short_answer(link, context.focus.randomised)
    for response, part in context.parts.items():
        if part.focus and response not in {link.outcome for link in decomposed}:
            answer = ShortAnswer(part.focused)
            yield Banner(answer.doubts(), "warning") if answer.doubts() else None
            yield from map(Paragraph, [answer.text(), *answer.interactions()])
    if context.focus.randomised:
        yield Paragraph(_causal_footing(context, context.focus.column))


def _causal_footing(context: JointContext, column: str) -> str:
    text = (
        f"Reading any of this as a cause rests on {context.names.of(column)} having been assigned "
        "at random, which the data cannot show, and on all who were assigned being in the table."
    )
    dropped = {_title(p): basis.dropped_rows(p.design) for p in context.parts.values()}
    if counts := [f"{count:,} for {name}" for name, count in dropped.items() if count]:
        text += f" Rows with missing values ({series(counts)}) may bias it."
    if context.links:
        text += " A mediator is not randomised, so only a total is the effect of assignment."
    return text


def _correlations(context: JointContext) -> Blocks:
    joint, gate = context.posterior, Gate(context.posterior, context.prob)
    each = list(correlated(joint, context.names))
    for own in each[:MAX_SPOKEN]:
        answer = gate.answer(joint.correlations[own.label])
        is_clear = answer.lower > 0 or answer.upper < 0
        sign = "" if is_clear else f" Its sign is unclear, with {phrases.direction(answer)}."
        yield Paragraph(
            f"The correlation of {own.what} is {phrases.figure(answer)}.{sign}"
            f"{phrases.doubts([answer])}"
        )
    reading = (
        " The noise is what a row's predictors and groups leave, so its correlation is not that of "
        "the responses themselves."
    ) * any(own.is_of_noise for own in each)
    yield Paragraph(
        f"Those are posterior medians, and the table has means, with {percent(context.prob)} "
        f"intervals.{reading}"
    )
    labels, priors = [own.label for own in each], joint.structure.describe_priors()
    cells = display.readable(context.summary.loc[labels, ["mean", "sd", "lower", "upper"]])
    yield Table.of(cells.assign(prior=[priors[label] for label in labels]))


def _methods(context: JointContext) -> Blocks:
    methods = joint_methods(context.fit, context.by_part, context.summary, context.treatment)
    return methods_blocks(methods)


_FIRST: Contents[JointContext] = {
    "The short answer": [Topic(_short_answer, applies=lambda context: context.focus)],
    trust.HEADING: [Topic(lambda context: trust.banner(context.fit.verdict, names=context.names))],
    "How the responses go together": [
        Topic(_correlations, applies=lambda context: context.posterior.correlations)
    ],
}
_LAST: Contents[JointContext] = {
    "Methods": [Topic(_methods)],
    "Data and reproduction": [provenance.JOINT_RECORD],
}
