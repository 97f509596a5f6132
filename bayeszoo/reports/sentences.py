"""What each predictor does, in sentences. Each figure is an average of what `predict` estimates."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo._support.arrays import Array
from bayeszoo._support.text import interval, percent, rounded
from bayeszoo.data.known import LIMITS
from bayeszoo.data.rows import Rows
from bayeszoo.diagnostics.intervals import equal_tailed
from bayeszoo.errors import listing
from bayeszoo.io.columns import level_name
from bayeszoo.models.regression.zeros import ZERO
from bayeszoo.posterior.estimands import Estimand
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.posterior.transforms import Transform
from bayeszoo.questions.averaging import Averager, idle_columns, population_rows
from bayeszoo.reports.comparisons import Change, Curve, comparisons, exposures, is_in_data, partners
from bayeszoo.reports.document import Block, Bullets, Paragraph

MAX_SENTENCES = 24
# Rows × draws × predictions. Past it, draws are given up first, and then rows.
BUDGET = 1e8
MIN_DRAWS, MIN_ROWS = 1000, 300


@dataclass(frozen=True)
class Sentence:
    text: str
    clarity: float  # the estimate's distance from no effect, in widths of its interval


def effect_blocks(posterior: FormulaPosterior, prob: float) -> list[Block]:
    writer = _Writer(posterior, prob)
    sentences = [sentence for item in writer.comparisons for sentence in writer.sentences(item)]
    others: list[Block] = [Paragraph(text) for text in _other_parameters(posterior)]
    if not sentences:
        is_pooled = "se" in posterior.design.known
        return (
            others
            if others or is_pooled
            else [Paragraph("The model has no predictor that varies.")]
        )
    clearest = sorted(sentences, key=lambda sentence: -sentence.clarity)[:MAX_SENTENCES]
    introduction = writer.introduction()
    if len(clearest) < len(sentences) or len(writer.columns) < len(writer.all_columns):
        introduction += f" Only the {len(clearest)} clearest effects are listed."
    return [Paragraph(introduction), Bullets([s.text for s in sentences if s in clearest]), *others]


def _other_parameters(posterior: FormulaPosterior) -> Iterator[str]:
    for name, formula in posterior.design.formula.parameters:
        if formula.predictor_columns and name not in posterior.model.ratios:
            yield (
                f"The model also lets {name} vary with {listing(formula.predictor_columns)}. "
                "The table below has those coefficients."
            )


class _Writer:
    def __init__(self, posterior: FormulaPosterior, prob: float) -> None:
        self._posterior, self._prob = posterior, prob
        self._design, self._model = design, model = posterior.design, posterior.model
        names = dict.fromkeys(name for factor in design.formula.factors for name in factor.columns)
        idle = idle_columns(posterior)
        self.all_columns = [k for k in names if k not in idle and design.used[k].nunique() > 1]
        self.columns = self._most_telling(self.all_columns)
        is_flexible = model.bends or model.stepwise or not model.parametric
        self.comparisons = [
            c for name in self.columns for c in comparisons(design, name, is_flexible)
        ]
        self._exposures = exposures(design)
        transform = Transform.of(design)
        self._log = transform if transform and transform.log_of_base else None

        estimand, count = Estimand("population"), len(design.training)
        predictions = sum(len(c.values) if isinstance(c, Curve) else 2 for c in self.comparisons)
        cost = max(predictions, 1) * max(len(design.response.names) - 1, 1)
        if design.formula.all_groupings:
            cost *= 10  # for the nodes of the average over them
        if posterior.predictor.is_linear:
            draws, limit = posterior.count, int(BUDGET * 10 / cost / max(len(design.labels), 1))
        else:
            draws = min(max(int(BUDGET / cost / count), MIN_DRAWS), posterior.count)
            limit = posterior.predictor.averaged_rows or int(BUDGET / cost / draws)
        limit = posterior.predictor.averaged_rows or max(limit, MIN_ROWS)
        self._rows, self._shares = population_rows(posterior, limit)
        self._averager = Averager(posterior, estimand, draws)

    def introduction(self) -> str:
        count, design = len(self._shares), self._design
        over = "the rows" if count == len(design.training) else f"{count:,} rows chosen at random"
        text = (
            f"Each figure sets a column on {over}, leaves the other columns as they are, and "
            f"averages the predictions. Its {percent(self._prob)} interval is in brackets."
        )
        if "trials" in design.training.arrays:
            text += " Each row counts once, however many trials it has."
        if design.survey:
            text += " Rows count by their sampling weights."
        if ZERO in self._model.ratios:
            text += " A mean is over both parts of the model, with the zeros included."
        if design.known.keys() & set(LIMITS):
            text += " It is of the response as it would be with no limits."
        if design.formula.all_groupings:
            groups = listing(design.formula.group_columns)
            text += f" It is for the whole population of {groups}, and not only those in the data."
        if self._log:
            text += (
                f" The model is of a logarithm, so the typical {self._logged} is its geometric "
                "mean, and an effect multiplies it."
            )
        return (
            f"{text} These are associations in the data. They do not show that changing a column "
            "would cause the change."
        )

    def sentences(self, item: Change | Curve) -> list[Sentence]:
        if isinstance(item, Curve):
            totals = [self._total(item, value) for value in item.values]
            return [self._of_curve(item, [t[:, k] for t in totals], c) for k, c in self._outcomes]
        earlier, later = (self._set(item, value) for value in (item.earlier, item.later))
        changes = self._averager.total(later + earlier, np.r_[self._shares, -self._shares])
        ratio = self._ratio(item, later, earlier)
        return [self._of_change(item, changes[:, k], c, ratio) for k, c in self._outcomes]

    def _of_change(self, change: Change, draws: Array, outcome: str | None, ratio: str) -> Sentence:
        values = f"{_shown(change.later)} rather than {_shown(change.earlier)}"
        what = f"{change.size} ({values})" if change.size else values
        opening = f"Where {change.column} is {what}{self._conditions(change)}"
        subject, (low, high) = self._subject(outcome), equal_tailed(draws, self._prob)
        if self._log:
            figure = f"it is multiplied by {self._factor(np.exp(self._log_of_base * draws))}"
        elif outcome is None:
            figure = (
                f"the difference is {_signed(draws.mean(), high - low)} ({interval(low, high)})"
            )
        else:
            size, ends = (
                _signed(100 * draws.mean(), 100 * (high - low)),
                interval(100 * low, 100 * high),
            )
            figure = f"the difference is {size} percentage points ({ends})"
        if outcome is not None and max(-low, high) < 1e-5:
            claim = f"{subject} hardly changes."
        elif low <= 0 <= high:
            chance = _chance(float(np.mean(draws > 0)))
            claim = (
                f"the effect on {subject} is unclear: {figure}. "
                f"The probability that it is higher is {chance}."
            )
        else:
            claim = f"{subject} is {'higher' if low > 0 else 'lower'}: {figure}."
        text = f"{opening}, {claim}{ratio}{self._caveats(change, [change.earlier, change.later])}"
        return Sentence(text, abs(draws.mean()) / ((high - low) or 1))

    def _of_curve(self, curve: Curve, draws: list[Array], outcome: str | None) -> Sentence:
        points = []
        for value, own in zip(curve.values, draws, strict=True):
            if self._log:
                figure = self._factor(np.exp(self._log_of_base * own))
            else:
                own = own if outcome is None else 100 * own
                low, high = equal_tailed(own, self._prob)
                unit = "" if outcome is None else "%"
                figure = f"{rounded(own.mean(), high - low)}{unit} ({interval(low, high)})"
            points.append(f"{figure} at {_shown(value)}")
        text = (
            f"Along {curve.column}{self._conditions(curve)}, {self._subject(outcome)} is fitted as "
            f"a curve, so no one slope describes it. It is {'; '.join(points)}."
        )
        return Sentence(text + self._caveats(curve, curve.values), np.inf)

    def _ratio(self, change: Change, later: Rows, earlier: Rows) -> str:
        """Odds or other ratios, where the change moves a linear predictor alike on all rows."""
        formula, text = self._design.formula, ""
        where = ["within a typical group"] if formula.all_groupings else []
        for parameter, (condition, name) in self._model.ratios.items():
            terms = self._design.all_terms[parameter]
            elsewhere = [own.predictor_columns for k, own in formula.parameters if k != ZERO]
            elsewhere += [offset.columns for offset in formula.all_offsets] + [
                formula.group_columns
            ]
            slopes = self._posterior.interval_draws.get(f"{terms.prefix}coefficients")
            if slopes is None or slopes.ndim > 2 or any(change.column in c for c in elsewhere):
                continue
            curves = [terms.prefix + name for own in terms.curves.values() for name in own]
            arrays = [f"{terms.prefix}predictors", *(f"{curve}_basis" for curve in curves)]
            moves = np.hstack([later.arrays[array] - earlier.arrays[array] for array in arrays])
            draws = self._posterior.interval_draws
            slopes = np.hstack([slopes, *(draws[curve][..., 0] for curve in curves)])
            if moves.any() and np.allclose(moves, moves[0], rtol=1e-9, atol=0):
                opening = ", ".join([*where, *filter(None, [condition]), f"the {name}"])
                factor = self._factor(np.exp(np.minimum(slopes @ moves[0], 700)))
                text += f" {opening[0].upper()}{opening[1:]} is {factor}."
        return text

    def _factor(self, draws: Array) -> str:
        """The median, which unlike the mean is the same figure on the log scale."""
        low, high = equal_tailed(draws, self._prob)
        width = min(high - low, 3 * low)
        middle = rounded(float(np.median(draws)), width)
        return f"{middle} ({rounded(low, width)} to {rounded(high, min(high - low, 3 * high))})"

    def _conditions(self, item: Change | Curve) -> str:
        parts = [f"{name} at {_shown(v)}" for name, v in (item.at | self._exposures).items()]
        return f", with {' and '.join(parts)}" if parts else ""

    def _caveats(self, item: Change | Curve, values: Sequence[Any]) -> str:
        text = ""
        if others := [name for name in partners(self._design, item.column) if name not in item.at]:
            text += f" This is an average over {listing(others)}, which it varies with."
        settings = [item.at | {item.column: value} for value in values]
        if item.at and not all(is_in_data(self._design, setting) for setting in settings):
            text += " This goes beyond the combinations in the data, and rests on the model alone."
        return text

    def _subject(self, outcome: str | None) -> str:
        response = self._design.response
        if outcome is not None:
            return response.chance_of(outcome)
        if not self._log:
            return self._model.estimand(response.label)
        is_quantile = self._model.working_likelihood
        return self._model.estimand(self._logged) if is_quantile else f"the typical {self._logged}"

    @property
    def _logged(self) -> str:
        """What the response is the logarithm of."""
        response = self._design.formula.response
        assert response is not None
        inner = response.arguments[0]
        if response.function == "log1p":
            return f"(1 + {inner.label})"
        return inner.label if inner.is_column else f"({inner.label})"

    @property
    def _log_of_base(self) -> float:
        return (self._log and self._log.log_of_base) or 1.0

    @cached_property
    def _outcomes(self) -> list[tuple[int, str | None]]:
        """Of ordered classes, the highest speaks for the direction of them all."""
        response = self._design.response
        outcomes = list(response.reported_classes.items())
        return outcomes[-1:] if getattr(response, "ordered", False) else outcomes

    def _set(self, item: Change | Curve, value: Any) -> Rows:
        return self._rows.with_values(item.at | self._exposures | {item.column: value})

    def _total(self, item: Curve, value: Any) -> Array:
        return self._averager.total(self._set(item, value), self._shares)

    def _most_telling(self, names: list[str]) -> list[str]:
        """Of many columns, those whose slopes are farthest from zero."""
        slopes, terms = self._posterior.stacked.get("coefficients"), self._design.terms
        if len(names) <= MAX_SENTENCES or slopes is None:
            return names[:MAX_SENTENCES]
        scores = np.abs(slopes.mean(axis=0) / slopes.std(axis=0)).reshape(slopes.shape[1], -1)
        best = dict.fromkeys(names, 0.0)
        for term, span in zip(terms.formula.terms, terms.layout.term_columns, strict=True):
            for name in best.keys() & {name for factor in term for name in factor.columns}:
                best[name] = max(best[name], scores[span].max(initial=0))
        chosen = sorted(names, key=lambda name: -best[name])[:MAX_SENTENCES]
        if getattr(self._model, "shrinkage", None):  # most of those are held at zero
            chosen = [name for name in chosen if best[name] > 1] or chosen[:3]
        return [name for name in names if name in chosen]


def _shown(value: Any) -> str:
    if isinstance(value, pd.Timestamp):
        return str(value.tz_localize(None)).removesuffix(" 00:00:00")
    if isinstance(value, float):
        # Without separators below 10,000, where a number may be a year.
        return f"{value:,.12g}" if abs(value) >= 1e4 else f"{value:.12g}"
    return level_name(value)


def _signed(value: float, width: float) -> str:
    text = rounded(value, width)
    return text if text.startswith("-") else f"+{text}"


def _chance(share: float) -> str:
    return f"{100 * share:.{1 if abs(share - 0.5) > 0.45 else 0}f}%"
