"""A mixture's components: their shares, how clearly rows belong to them, and how they differ."""

from collections.abc import Iterator

import numpy as np
from scipy.special import entr

from bayeszoo._support.arrays import Array
from bayeszoo._support.text import capitalised, counted, percent
from bayeszoo.data.counterfactuals import Counterfactuals
from bayeszoo.diagnostics.intervals import equal_tailed
from bayeszoo.models.mixture.outcome import SHARE, MixtureOutcome
from bayeszoo.questions.mixtures.memberships import chances
from bayeszoo.reports.document import Paragraph, Table
from bayeszoo.reports.paper.estimates import Estimate
from bayeszoo.reports.sentences import basis
from bayeszoo.reports.sentences.comparisons import Change
from bayeszoo.reports.sentences.phrases import joined, shown
from bayeszoo.reports.sentences.short_answer import MAX_SPOKEN
from bayeszoo.reports.topic import Blocks, FormulaContext, Topic
from bayeszoo.reports.topics.mixtures.pictures import Pictures, mixture_of

# A row is clearly assigned from this probability.
CLEAR = 0.9
ROWS = 500


def _components(context: FormulaContext) -> Blocks:
    outcome, pictures = mixture_of(context), Pictures(context)
    held = chances(context.posterior, context.design.training, seen=True)
    separation = 1 - entr(held).sum(axis=1).mean() / np.log(held.shape[1])
    yield Paragraph(
        f"The model takes each row to be of one of {outcome.mixed.count} unseen components, which "
        f"are numbered by their mean response. Of the {counted(len(held), 'row')}, "
        f"{int((held.max(axis=1) >= CLEAR).sum()):,} belong to one of them with a probability of "
        f"{percent(CLEAR)} or more. The relative entropy is {separation:.2f}, where 1 would mean "
        "that every row's component is certain, and 0 that all are equally likely. Components "
        "need not be real kinds: a skewed response or a missing predictor gives them too."
    )
    yield _table(context, outcome, held)
    yield pictures.histogram()
    yield pictures.lines()
    if context.design.formula.predictor_columns:
        yield Paragraph(
            "The means and effects in the rest of this report are averages over the components, "
            "weighted by their shares, and may describe none of them. Each component's own slopes "
            "are under “Credible intervals”."
        )


def _table(context: FormulaContext, outcome: MixtureOutcome, held: Array) -> Table:
    posterior, likeliest = context.posterior, held.argmax(axis=1)
    predictor = outcome.mixture_predictor(posterior.stacked)
    sums = posterior.over_blocks(predictor.member_sums, context.design.training.merged(), "")
    totals, members = np.sum(sums, axis=0)
    shares = _figures(100 * posterior.stacked[SHARE], context.prob)
    rows = []
    for k, figures in enumerate(zip(shares, _figures(totals / members, context.prob), strict=True)):
        own = held[likeliest == k, k]
        rows.append([*figures, f"{len(own):,}", f"{own.mean():.2f}" if len(own) else ""])
    return Table(
        "Component",
        [str(number) for number in outcome.numbers],
        [
            "Share, %",
            capitalised(_subject(context).removeprefix("the ")),
            "Rows likeliest in it",
            "Their mean probability",
        ],
        ["right"] * 4,
        rows,
        caption=f"The components, as medians with {percent(context.prob)} intervals",
    )


def _within_components(context: FormulaContext) -> Blocks:
    """After the short answer, which is of the average."""
    assert context.focus
    outcome, focused, column = mixture_of(context), context.focused, context.focus.column
    formula, name = context.design.formula, context.names.of(column)
    shares = [f"{share:.0%}" for share in np.median(context.posterior.stacked[SHARE], axis=0)]
    sentences = [
        f"This is an average over {outcome.mixed.count} components, with about {joined(shares)} of "
        "the rows, and may describe none of them."
    ]
    if not any(column in factor.columns for term in formula.terms for factor in term):
        sentences.append(f"In this model {name} changes only their shares.")
    elif len(focused.changes) <= MAX_SPOKEN:
        sentences += _differences(context, outcome, focused.changes)
    yield Paragraph(" ".join(sentences))


def _differences(
    context: FormulaContext, outcome: MixtureOutcome, changes: list[Change]
) -> Iterator[str]:
    """Each is over the rows as far as they are of that component, which is held as it is."""
    posterior, design, exposures = (
        context.posterior,
        context.design,
        context.focused.estimates.exposures,
    )
    predictor, chosen = outcome.mixture_predictor(posterior.stacked), posterior.some_rows(ROWS)
    versions = Counterfactuals(design, design.used.iloc[chosen])
    weights = chances(posterior, design.training[chosen], seen=True)
    weights /= weights.sum(axis=0)
    held = basis.conditions(exposures, context.names)
    for change in changes:
        later, earlier = (
            predictor.component_means(versions.with_values({**exposures, change.column: value}))
            for value in (change.later, change.earlier)
        )
        figures = _figures(((later - earlier) * weights).sum(axis=1), context.prob)
        each = [f"{own} in component {n}" for own, n in zip(figures, outcome.numbers, strict=True)]
        yield (
            f"For {shown(change.later)} against {shown(change.earlier)}{f', {held}' * bool(held)}, "
            f"{_subject(context)} differs by {joined(each)}."
        )


def _subject(context: FormulaContext) -> str:
    response = context.names.spoken(context.design)
    return f"the mean of {response.label}{' per trial' * response.estimates_chance}"


def _figures(draws: Array, prob: float) -> list[str]:
    ends = equal_tailed(draws, prob)
    return [str(Estimate(*own)) for own in zip(np.median(draws, axis=0), *ends, strict=True)]


def _is_mixture(context: FormulaContext) -> bool:
    return isinstance(context.posterior.outcome, MixtureOutcome)


COMPONENTS = Topic(
    _components,
    plots={
        "mixture": lambda context: Pictures(context).histogram(),
        "mixture_lines": lambda context: Pictures(context).lines(),
    },
    applies=_is_mixture,
)
WITHIN = Topic(_within_components, applies=lambda context: context.focus and _is_mixture(context))
