"""What a paper's methods and its table add for a joint fit."""

from collections.abc import Iterator, Mapping

import pandas as pd

from bayeszoo._support.text import capitalised, percent, series
from bayeszoo.posterior.joint.posterior import JointPosterior
from bayeszoo.reports.joint import mediation_blocks
from bayeszoo.reports.joint.correlations import correlated, spoken, tied
from bayeszoo.reports.joint.mediations import Link, links_of
from bayeszoo.reports.joint.parts import sampled_together, shared_names
from bayeszoo.reports.labels import Labels
from bayeszoo.reports.paper import references
from bayeszoo.reports.paper.estimates import coefficients
from bayeszoo.reports.paper.model_sentences import ModelSentences
from bayeszoo.reports.paper.prior_sentences import PriorSentences
from bayeszoo.reports.paper.sampler_sentences import sampler_sentences
from bayeszoo.reports.sentences.names import Names

CORRELATIONS, MEDIATION = SECTIONS = "Correlations across responses", "Mediation through"

# By section and name, a cell, and the response in whose column it goes.
type Cells = dict[tuple[str, str], tuple[str, str]]


def joint_sentences(joint: JointPosterior, labels: Mapping[str, Labels]) -> Iterator[str]:
    names = shared_names(labels)
    yield f"We fitted one joint model of {spoken(joint, joint.responses, names)}."
    for name, own in labels.items():
        yield from ModelSentences(joint.part(name), own)
        yield from PriorSentences(joint.part(name), own)
    for tie in joint.structure.ties:
        yield (
            f"We let {tied(joint, tie, names)} be correlated, as jointly normal, with an "
            f"LKJ({tie.lkj_eta:g}) prior on the correlation matrix."
        )
    if any(len(own) < len(joint.observations) for own in joint.structure.positions.values()):
        yield "A row that was dropped for one response still counted for the others."
    if not joint.structure.ties:
        yield "The parts shared no parameter, and were independent given their predictors."


def sampling_sentences(joint: JointPosterior, summary: pd.DataFrame, names: Names) -> Iterator[str]:
    runs = list(sampled_together(joint, summary))
    for run in runs:
        text = " ".join(sampler_sentences(run.posterior, run.summary))
        yield about(spoken(joint, run.responses, names), text) if runs[1:] else text


def about(subject: str, text: str) -> str:
    return f"For {subject}, {text[0].lower()}{text[1:]}"


def mediation_sentences(joint: JointPosterior, names: Names, focus: str | None) -> Iterator[str]:
    if not (links := [link for link in links_of(joint, focus, 0.95, names) if link.is_allowed]):
        return
    through = series([f"{link.spoken} through {names.of(link.column)}" for link in links])
    yield (
        f"For the mediation of {through}, we split a total difference into its pure natural direct "
        f"and total natural indirect parts ({references.MEDIATION.short}). In each draw, the "
        "outcome's predictions were averaged over the mediator's distribution, by sums or "
        "quadrature, and over the rows. These are given as posterior medians. A causal reading "
        "assumes that nothing unmeasured confounds the treatment, the mediator and the outcome, "
        "and that the treatment affects no confounder of the last two."
    )


def correlation_cells(joint: JointPosterior, summary: pd.DataFrame, names: Names) -> Cells:
    estimates, last = coefficients(summary), joint.responses[-1]
    return {
        (CORRELATIONS, capitalised(own.what)): (str(estimates[own.label]), last)
        for own in correlated(joint, names)
    }


def mediation_cells(link: Link) -> Cells:
    section = f"{MEDIATION} {link.names.labels.column(link.column)}"
    return {
        (section, f"{mediation_blocks.line_name(link, line)}, {part.lower()}"): (cell, link.outcome)
        for line in link.decomposed.lines
        for part, cell in mediation_blocks.cells(line).items()
    }


def mediation_notes(link: Link) -> Iterator[str]:
    lines, refusal = link.decomposed
    if lines:
        yield (
            f"The lines of a mediation are natural effects ({references.MEDIATION.short}), as "
            f"differences in {lines[0].subject.name}, and are posterior medians with "
            f"{percent(link.prob)} intervals. They assume no unmeasured confounding."
        )
        yield from mediation_blocks.notes(link)
    if refusal:
        yield f"A mediation is left out. {refusal}"
