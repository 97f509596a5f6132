"""What a fit with `car()` says of its areas: which stand out, and how surely."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayeszoo._support.arrays import Array
from bayeszoo._support.runtime import blocks
from bayeszoo._support.text import counted, interval, percent, rounded, width_at
from bayeszoo.diagnostics.intervals import equal_tailed
from bayeszoo.figures.forest import Line, forest_by_term, ratio_forest
from bayeszoo.reports.document import Paragraph, Picture
from bayeszoo.reports.parameter_names import ratio_name
from bayeszoo.reports.sentences import phrases
from bayeszoo.reports.topic import MAX_PANELS, Blocks, FormulaContext, Topic
from bayeszoo.terms import Areas
from bayeszoo.terms.areas.term import AreaEffects

HIGHEST, LOWEST = 15, 5
SURE = 0.95
AT_ONCE = 500  # areas whose draws are copied to be sorted


class Ranking(NamedTuple):
    """The areas of one term, in one parameter's formula and for one class.

    Attributes:
        table: By area, from the likeliest excess down: `centre`, `lower`, `upper` and `chance`.
        part: Such as ` for sigma`, or nothing.
        ratio: What the table holds, or nothing if it holds differences in η.
    """

    table: pd.DataFrame
    column: str
    part: str
    ratio: str


def _rankings(context: FormulaContext) -> Iterator[Ranking]:
    posterior, outcome = context.posterior, context.posterior.outcome
    assert outcome
    for owner, terms in outcome.latent.items():
        for term in (term for term in terms if isinstance(term, AreaEffects)):
            effects, ratio = term.by_area(posterior.stacked), ratio_name(outcome, owner)
            has_rows = term.has_rows(context.design.training.arrays)
            names = np.where(has_rows, term.areas, term.areas + " (no rows)")
            for position, name in enumerate(term.classes or [owner]):
                table = _ranked(effects[..., position], context.prob, bool(ratio), names)
                part = f" for {name}" if name else ""
                yield Ranking(table, context.labels.column(term.column), part, ratio)


def _ranked(draws: Array, prob: float, as_ratio: bool, names: Array) -> pd.DataFrame:
    parts = (draws[:, block] for block in blocks(draws.shape[1], AT_ONCE))
    values = np.vstack([np.c_[np.median(p, axis=0), *equal_tailed(p, prob)] for p in parts])
    table = pd.DataFrame(np.exp(values) if as_ratio else values, names)
    table = table.set_axis(["centre", "lower", "upper"], axis=1)
    table["chance"] = (draws > 0).mean(axis=0)
    return table.sort_values(["chance", "centre"], ascending=False)


def _paragraph(ranking: Ranking) -> Paragraph:
    chances = ranking.table["chance"]
    high, low = int((chances >= SURE).sum()), int((chances <= 1 - SURE).sum())
    scale = f"its {ranking.ratio} is above 1" if ranking.ratio else "its effect is above 0"
    return Paragraph(
        f"An area has an excess{ranking.part} if {scale}, against a typical area with the same "
        f"predictors. Of the {counted(len(chances), 'area')} of {ranking.column}, the chance of "
        f"that is at least {percent(SURE)} in {high or 'none'}, and at most {percent(1 - SURE)} in "
        f"{low or 'none'}. Each estimate draws on the area's neighbours as well as its own rows."
    )


def _picture(context: FormulaContext, ranking: Ranking) -> Picture:
    table, which = ranking.table, "The areas"
    if len(table) > HIGHEST + LOWEST:
        table = pd.concat([table.head(HIGHEST), table.tail(LOWEST)])
        which = f"The first {HIGHEST} and the last {LOWEST} areas"
    lines = []
    for name, centre, lower, upper, chance in table.itertuples():
        figure = rounded(centre, width_at(centre, lower, upper, centre))
        excess = phrases.chance(chance, context.posterior.count)
        text = f"{figure} ({interval(lower, upper, centre)}); {excess}"
        lines.append(Line(name, centre, lower, upper, text))
    draw = partial(forest_by_term, lines)
    if ranking.ratio:
        draw = partial(ratio_forest, lines, ranking.ratio)
    caption = (
        f"{which} of {ranking.column}, by their chance of an excess{ranking.part}. Each has its "
        f"{ranking.ratio or 'effect on the scale of the coefficients'} as a posterior median, its "
        f"{percent(context.prob)} interval, and that chance. bz.group_effects gives every area."
    )
    return Picture("areas", draw, caption)


def _blocks(context: FormulaContext) -> Blocks:
    for _, ranking in zip(range(MAX_PANELS), _rankings(context), strict=False):
        yield _paragraph(ranking)
        yield _picture(context, ranking)


RANKING = Topic(
    _blocks,
    plots={"areas": lambda context: _picture(context, next(_rankings(context)))},
    applies=lambda context: context.design.special_of(Areas),
)
