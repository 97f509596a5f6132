"""What a fit with known standard errors says: the pooled effect, and that of a new study."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import ndtri

from bayeszoo._support.text import interval, percent, rounded
from bayeszoo.data.design import Design
from bayeszoo.data.rows import Rows
from bayeszoo.diagnostics.intervals import equal_tailed
from bayeszoo.figures.canvas import spread_over
from bayeszoo.figures.forest import studies
from bayeszoo.io.columns import level_name
from bayeszoo.posterior.estimands import Estimand
from bayeszoo.questions.answers import Gate
from bayeszoo.reports.document import Paragraph, Picture
from bayeszoo.reports.sentences import phrases
from bayeszoo.reports.topic import FormulaContext, Topic, picture_topic
from bayeszoo.terms import Group, MeasurementError

MAX_STUDIES = 60


class MetaAnalysis:
    """Both figures are for a study whose predictors are at their means."""

    def __init__(self, context: FormulaContext) -> None:
        posterior, self._design, self._prob = context.posterior, context.design, context.prob
        self._names = context.names
        predictor, row = Estimand("population").predictor(posterior), _average_row(self._design)
        self._pooled = Gate(posterior, self._prob).answer(predictor.estimate(row)[:, 0])
        rng = np.random.default_rng(posterior.seed_for_simulation())
        # Several for each draw, so that the interval's ends have little noise of their own.
        new = predictor.replicate(row[[0] * 25], rng)
        has_own_noise = np.median(new.std(axis=1)) > 1000 * row.arrays["se"].item()
        self._new = new.ravel() if self._design.groups or has_own_noise else None

    def paragraph(self) -> Paragraph:
        pooled = self._pooled
        where = ", with the predictors at their means," if self._design.labels else ""
        text = (
            f"The pooled estimate of {self._names.spoken(self._design).label}{where} is "
            f"{rounded(pooled.estimate, pooled.width)} (the posterior median), with a "
            f"{percent(self._prob)} credible interval of {interval(pooled.lower, pooled.upper)}, "
            f"and {phrases.direction(pooled)}."
            f"{self._names.in_message(phrases.doubts([pooled]))}"
        )
        if self._new is None:
            return Paragraph(f"{text} The model takes the true values to vary no further.")
        return Paragraph(
            f"{text} The model lets the studies' true values vary around it. That of a new study "
            f"has a {percent(self._prob)} prediction interval of "
            f"{interval(*equal_tailed(self._new, self._prob))}."
        )

    def picture(self) -> Picture:
        rows = self._design.training
        margins = ndtri((1 + self._prob) / 2) * rows.arrays["se"]
        y = rows.response
        ends = {"mean": y, "lower": y - margins, "upper": y + margins}
        each = pd.DataFrame(ends, _names(self._design))
        shown = each.iloc[spread_over(range(len(each)), MAX_STUDIES)]
        totals = {"pooled": self._pooled.draws}
        if self._new is not None:
            totals["a new study"] = self._new
        overall = pd.DataFrame(
            [[np.median(draws), *equal_tailed(draws, self._prob)] for draws in totals.values()],
            list(totals),
            list(ends),
        )
        caption = (
            f"Each study with the {percent(self._prob)} interval that its own standard error "
            "gives, and below them the model's posterior medians and intervals."
        )
        if len(shown) < len(each):
            caption += f" {len(shown)} of {len(each):,} rows are shown."
        label = self._names.drawn(self._design).label
        return Picture("studies", partial(studies, shown, overall, label), caption)


def _average_row(design: Design) -> Rows:
    """With errors so small that its predictors and a simulated response are the true values."""
    rows = design.training
    means = {
        k: a.mean(axis=0, keepdims=True) for k, a in rows.arrays.items() if a.dtype.kind == "f"
    }
    unlimited = {name: np.full(1, np.nan) for name in design.auxiliary_arrays}
    exact = {f"{term.name}_se": np.zeros(1) for term in design.special_of(MeasurementError)}
    return rows[:1].having(**(means | unlimited | exact | {"se": 1e-9 * means["se"]}))


def _names(design: Design) -> list[str]:
    used = design.used
    named = (used[name] for name in design.formula.group_columns)
    if (column := max(named, key=pd.Series.nunique, default=None)) is None:
        return [f"row {label}" for label in used.index]
    return [level_name(value) for value in column]


def _has_known_errors(context: FormulaContext) -> bool:
    """Estimates for areas, places or times are mapped, and have no average row to be pooled at."""
    design = context.design
    is_mapped = any(term.is_local and not isinstance(term, Group) for term in design.special)
    return "se" in design.auxiliaries and not is_mapped


POOLED = Topic(lambda c: [MetaAnalysis(c).paragraph()], applies=_has_known_errors)
STUDIES = picture_topic("studies", lambda c: MetaAnalysis(c).picture(), applies=_has_known_errors)
