"""What a predictor does to the response, in the response's own units."""

import ast
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo._support.arrays import Array
from bayeszoo._support.process_settings import computation
from bayeszoo.data.counterfactuals import Counterfactuals, distinct_values
from bayeszoo.data.design import Design
from bayeszoo.data.rows import Rows
from bayeszoo.data.terms import bare_name
from bayeszoo.diagnostics.intervals import check_probability
from bayeszoo.fitting import Fit, posterior_of
from bayeszoo.formula.expressions import Expression
from bayeszoo.io.columns import as_numbers, level_name
from bayeszoo.posterior.estimands import Estimand
from bayeszoo.properties import Parts, Property
from bayeszoo.questions.answer_tables import BAND, AnswerTable, answer_table, warned_of
from bayeszoo.questions.answers import Answer
from bayeszoo.questions.averaging import Averager, idle_columns, joint_means
from bayeszoo.questions.quantities import chosen_quantity
from bayeszoo.questions.question import Average, Cell, Columns, Question, row_limit
from bayeszoo.questions.sums.versions import Versions

# In standard deviations of a column, to each side.
SMALL_STEP = 1e-5
_ROUNDINGS = {"floor", "ceil"}


@computation
def effects(
    fit: Fit,
    prob: float = 0.95,
    *,
    by: Columns = None,
    groups: str = "observed",
    quantity: str | None = None,
    time: float | None = None,
) -> pd.DataFrame:
    """Average marginal effects by label: `estimate`, `lower`, `upper`, `p_positive`, any `doubt`.

    A number's effect is the slope of the regression function, and a level's (or a 0/1 column's) its
    difference from the baseline, each averaged over the training rows. For two classes it is on the
    event's probability; for more there is one for each, labelled `x | class`. On a large table the
    average is over a sample of rows, whose size is in `attrs["rows"]`, and the interval allows
    for that.

    Args:
        by: Columns to set to each of their levels in turn. Each adds a column to the result.
        groups: As in `Fit.predict`.
        quantity: As in `means`.
        time: As in `means`.

    Example:
        ```python
        fit = bz.fit(bz.Linear("Sales ~ Price * US"), bz.dataset("carseats"), seed=1)
        bz.effects(fit, by="US")
        ```
    """
    check_probability(prob)
    posterior = posterior_of(fit)
    posterior.design.require_response("An effect")
    # A posterior mends its own intervals for how the rows were drawn.
    parts = Parts(part for part in posterior.parts if part is not posterior.design.sampling)
    parts.require("An effect's interval", Property.TRUE_LIKELIHOOD, "Use bz.cross_validate.")
    question = Question(
        posterior,
        prob,
        quantity=chosen_quantity(posterior.design, quantity, time),
        by=by,
        groups=Estimand.checked(groups).groups,
        limit=row_limit(posterior),
    )
    if lines := list(_lines(question)):
        table = warned_of(answer_table(lines, null=0))
    else:
        table = pd.DataFrame(columns=["label", *question.by, *BAND, "p_positive"])
    table = table.set_index("label")
    facts = question.facts() | {"question": "effects", "keys": question.by, "threshold": None}
    del facts["averaged"]
    return AnswerTable.of(table, facts)


def _lines(question: Question) -> Iterator[tuple[dict[str, Any], Answer]]:
    idle = idle_columns(question.posterior)
    for key, cell in question.cells():
        for label, effect in _Effects(question, cell).each(skipped={*key, *idle}):
            answers = question.answers(effect)
            for outcome, answer in answers.items():
                name = {"label": f"{label} | {outcome}" if len(answers) > 1 else label}
                yield name | key | dict.fromkeys(_of_cause(question), outcome), answer


def _of_cause(question: Question) -> list[str]:
    return [question.class_column] * question.quantity.by_cause


class _Effects:
    """Those on one cell's rows."""

    def __init__(self, question: Question, cell: Cell) -> None:
        assert cell.averager
        self._question, self._cell, self._averager = question, cell, cell.averager
        self._design, rows = question.design, cell.averager.rows
        self._rows = Counterfactuals(self._design, rows.table.assign(**rows.typed(cell.settings)))
        self._beyond_data = question.beyond_data(cell)

    def each(self, skipped: set[str]) -> Iterator[tuple[str, Average]]:
        """In the formula's order: steps for factors, and slopes for the columns inside the rest."""
        design, table = self._design, self._rows.table
        steps = {f: found for f in design.formula.factors if (found := _steps(design, f))}
        # A step such as I(x > 0) has an effect of its own, and is held while x has its slope taken.
        held = {f: design.values(f, table) for f in steps if bare_name(f) not in design.kinds}
        done = {*skipped, *map(bare_name, steps)}
        for factor in design.formula.factors:
            if factor in steps and not skipped >= set(factor.columns):
                baseline, *others = self._at_steps(factor, steps[factor])
                for step, average in zip(steps[factor][1:], others, strict=True):
                    label = f"{factor.label}[T.{step}]" if factor in design.levels else factor.label
                    yield label, average.against(baseline, np.subtract)
            elif factor not in steps:
                for name in factor.columns:
                    if name not in done and design.used[name].dtype.kind in "fM":
                        done.add(name)
                        if design.used[name].min() < design.used[name].max():
                            yield name, self._slope(name, held)

    def _at_steps(self, factor: Expression, steps: list[Any]) -> list[Average]:
        design, question, name = self._design, self._question, bare_name(factor)
        if name not in design.kinds:
            table = self._rows.table
            versions = [design.encode(table, {factor: np.full(len(table), s)}) for s in steps]
            return self._averages(self._averager, versions)
        # The column itself is set, so that it counts in every term that it enters.
        if factor in design.levels:
            values = {level_name(value): value for value in distinct_values(design, name)}
            steps = [values[step] for step in steps]
        elif design.used[name].dtype.kind == "b":
            steps = list(map(bool, steps))
        return list(question.averages([self._cell.having({name: step}) for step in steps]))

    def _slope(self, name: str, held: Mapping[Expression, Any]) -> Average:
        design, quantity = self._design, self._question.quantity
        if name in self._lone_slopes:
            draws = self._lone_slopes[name]
            return Average(draws, self._beyond_data or self._past_follow_up(draws))
        averager, rows = self._averager, self._rows
        everywhere, here = as_numbers(design.used[name]), as_numbers(rows.table[name])
        held = {factor: values for factor, values in held.items() if name in factor.columns}
        uses = [f for f in design.formula.factors if name in f.columns and f not in held]
        # Where predictions jump, a slope is taken over enough of the range to span some jumps.
        is_smooth = self._question.posterior.has(Property.SMOOTH_PREDICTIONS)
        is_rough = not (is_smooth and quantity.is_average)
        reach = 0.5 if any(map(_jumps, uses)) else 0.25 if is_rough else SMALL_STEP
        up, down = here + reach * everywhere.std(), here - reach * everywhere.std()
        # A basis such as bs() ends with the training range. A staircase goes on, and must: its
        # range has one rise fewer than it has treads.
        if not all(_jumps(factor) and _calls(factor) <= {"I", *_ROUNDINGS} for factor in uses):
            up, down = np.clip([up, down], everywhere.min(), everywhere.max())
        ahead, behind = (
            design.encode(rows.table.assign(**{name: v}), held)
            if held
            else rows.with_columns({name: v})
            for v in (up, down)
        )
        if quantity.is_average:
            (draws,) = averager.slopes(Versions.of([behind, ahead]), up - down)
            return Average(draws, self._beyond_data or self._past_follow_up(draws))
        later, earlier = self._averages(averager, [ahead, behind])
        return later.against(earlier, lambda a, b: (a - b) / (averager.shares @ (up - down)))

    def _averages(self, averager: Averager, versions: list[Rows]) -> list[Average]:
        if self._question.posterior.predictor.joint_rows:
            found = joint_means((averager, rows) for rows in versions)
        else:
            found = list(self._question.quantity.of(averager, Versions.of(versions)))
        return [Average(draws, self._beyond_data or self._past_follow_up(draws)) for draws in found]

    @cached_property
    def _lone_slopes(self) -> dict[str, Array]:
        """Of the numbers that are terms by themselves, and so move all rows alike."""
        design, question, rows = self._design, self._question, self._rows
        is_smooth = (
            question.posterior.has(Property.SMOOTH_PREDICTIONS) and question.quantity.is_average
        )
        if not (is_smooth and question.estimand.on_linear_predictor(question.posterior)):
            return {}
        columns = {
            name: design.terms.layout.term_columns[position][0]
            for name, position in rows.lone_columns.items()
            if design.used[name].dtype.kind == "f" and name not in self._cell.settings
        }
        columns = {name: own for name, own in columns.items() if design.terms.geometry.varies[own]}
        if not (chosen := list(columns.values())):
            return {}
        steps = SMALL_STEP * np.diag(design.scales)[chosen]
        moves = np.stack([-steps, steps], axis=1).reshape(2 * len(steps), 1, -1)
        versions = replace(Versions.of([rows.with_values({})]), moves={"predictors": moves})
        slopes = self._averager.slopes(versions, np.full(len(rows.table), 2 * SMALL_STEP))
        return dict(zip(columns, slopes / design.scales[chosen, None, None], strict=True))

    def _past_follow_up(self, draws: Array) -> str:
        return self._question.past_follow_up(self._cell, draws[:, 0])


def _jumps(factor: Expression) -> bool:
    signs = (
        isinstance(node, ast.FloorDiv | ast.Mod | ast.Compare) for node in ast.walk(factor.tree)
    )
    return any(signs) or bool(_calls(factor) & _ROUNDINGS)


def _calls(factor: Expression) -> set[str | None]:
    calls = [node for node in ast.walk(factor.tree) if isinstance(node, ast.Call)]
    return {Expression.of(call).function for call in calls}


def _steps(design: Design, factor: Expression) -> list[Any]:
    """The values of a factor that has no slope, its baseline first."""
    if factor in design.levels:
        return design.levels[factor]
    values = design.values(factor, design.used)
    is_plain = type(values) is np.ndarray and values.ndim == 1
    is_binary = is_plain and ((values == 0) | (values == 1)).all() and values.min() < values.max()
    return [0.0, 1.0] if is_binary else []
