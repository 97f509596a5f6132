"""How many are still without the event, as time goes on."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo._support import limits
from bayeszoo._support.arrays import Array
from bayeszoo._support.process_settings import computation
from bayeszoo.data.counterfactuals import Counterfactuals
from bayeszoo.data.times import Times
from bayeszoo.diagnostics.intervals import check_probability
from bayeszoo.errors import InputError, require_choice
from bayeszoo.fitting import Fit, posterior_of
from bayeszoo.io.columns import as_frame
from bayeszoo.models.survival.follow_up import FollowUp
from bayeszoo.posterior.estimands import Estimand
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.posterior.prediction_tables import rows_to_predict
from bayeszoo.questions.answer_tables import answer_table, warned_of
from bayeszoo.questions.answers import Answer, Gate
from bayeszoo.questions.quantities import Incidence, Quantity, SurvivalAt, follow_up, require_causes
from bayeszoo.questions.question import Columns, Question
from bayeszoo.questions.reach import Reach

POINTS = 51
_CURVES = {
    "survival": (SurvivalAt, "share with no event"),
    "incidence": (Incidence, "cumulative incidence"),
}


@computation
def survival_curves(
    fit: Fit,
    rows: pd.DataFrame | None = None,
    times: float | Sequence[float] | None = None,
    prob: float = 0.95,
    *,
    by: Columns = None,
    groups: str | None = None,
    quantity: str = "survival",
) -> pd.DataFrame:
    """The chance of having had no event by each time: on average, or for each of some rows.

    It is counted from time zero, or in a Cox model with late entry from the earliest entry.

    Args:
        fit: Of a `Survival` model.
        rows: A table of the predictors, each row of which gets a curve. One with a gap stays
            missing. Without it, curves are averaged over the training rows.
        times: By default, an even grid over the follow-up.
        prob: The probability inside each interval.
        by: Columns to set to each of their levels in turn, for an averaged curve of each. The
            average is then over `rows`, if those are given.
        groups: As in `Fit.predict` for rows' own curves, and as in `means` for averaged ones.
        quantity: With competing causes, `"incidence"` gives the chance of each by each time.

    Returns:
        The column `row`, or those of `by`; `class` for an incidence's cause; then `time`,
        `estimate`, `lower` and `upper`, and `doubt` if any line has one. `bz.plot` draws them.

    Example:
        ```python
        rats = pd.DataFrame({"days": [9, 13, 18, 23, 28, 31], "diet": list("ababab")})
        fit = bz.fit(bz.Survival("days ~ diet", event=1), rats, seed=1)
        bz.survival_curves(fit, by="diet", times=[10, 20])
        ```
    """
    check_probability(prob)
    posterior = posterior_of(fit)
    if not isinstance(posterior.design.response, Times):
        raise InputError("survival_curves needs a fit of bz.Survival.")
    Estimand.checked(groups or "observed")
    require_choice("quantity", quantity, _CURVES)
    if by_cause := quantity == "incidence":
        require_causes(posterior.design)
    grid, kind = _grid(posterior, times), _CURVES[quantity][0](follow_up(posterior.design))
    if rows is None or by:
        chosen = kind if by_cause else None
        question = Question(posterior, prob, quantity=chosen, rows=rows, by=by, groups=groups)
        return warned_of(averaged_curves(question, grid))
    estimand = Estimand(groups or "observed", times=tuple(grid), by_cause=by_cause)
    table = answer_table(_of_rows(posterior, Gate(posterior, prob), estimand, kind, as_frame(rows)))
    table.attrs |= posterior.annotations | {"prob": prob} | _facts(table, by_cause)
    return warned_of(table)


def averaged_curves(question: Question, grid: Array | None = None) -> pd.DataFrame:
    """Of each cause's incidence if that is the question's quantity, and else of survival."""
    times = _grid(question.posterior, None) if grid is None else grid

    def lines() -> Iterator[tuple[dict[str, Any], Answer]]:
        keys, cells = zip(*question.cells(), strict=True)
        found = question.each_of(cells, lambda a, some: a.means(question.versions_of(some), times))
        for key, cell, curves in zip(keys, cells, found, strict=True):
            # A predictor may be called `time` too.
            clock = "follow-up time" if "time" in key else "time"
            reason = question.beyond_data(cell)
            for cause, time, draws in _along(question.classes, times, curves):
                why = reason or question.past_follow_up(cell, draws, SurvivalAt(time))
                own = {} if cause is None else {question.class_column: cause}
                yield key | own | {clock: time}, question.gate.answer(draws, why)

    table = answer_table(lines())
    table.attrs |= question.facts() | _facts(table, question.quantity.by_cause)
    return table


def _facts(table: pd.DataFrame, by_cause: bool) -> dict[str, Any]:
    words = _CURVES["incidence" if by_cause else "survival"][1]
    return {"curves": table.attrs["keys"][:-1], "quantity": words}


def _of_rows(
    posterior: FormulaPosterior, gate: Gate, estimand: Estimand, kind: Quantity, table: pd.DataFrame
) -> Iterator[tuple[dict[str, Any], Answer]]:
    design, times = posterior.design, np.array(estimand.times)
    classes, advice = kind.classes(design), "Take fewer rows or times, or average with by=."
    width = len(times) * len(classes)
    limits.require_within(limits.ANSWER_LINES, len(table) * width, "Lines of one answer", advice)
    if not len(table):
        raise InputError("There are no rows to give a curve for.")
    reach, strata = Reach(design), FollowUp.of(design)
    encoded, complete = rows_to_predict(posterior, table, estimand)
    predictor = posterior.over_missing(estimand.predictor(posterior))
    typed = design.as_typed(estimand.completed(design, table), design.formula.predictor_columns)

    def answers(position: int) -> Iterator[tuple[str | None, float, Answer]]:
        if not complete[position]:
            missing = Answer(np.empty(0), np.nan, np.nan, np.nan, None)
            yield from ((cause, time, missing) for cause in classes.values() for time in times)
            return
        own = encoded[[complete[:position].sum()]]
        row = Counterfactuals(design, typed.iloc[[position]])
        reason = next((why for why, _ in reach.of_rows(row, {})), "")
        for cause, time, draws in _along(classes, times, predictor.estimate(own)[:, 0]):
            why = reason or SurvivalAt(time).beyond_data(design, draws, gate.prob)
            why = why or (strata.doubt(own, np.ones(1), time, kind.by_cause) if strata else "")
            yield cause, time, gate.answer(draws, why)

    for position, label in enumerate(table.index.to_flat_index()):
        for cause, time, answer in answers(position):
            yield (
                {"row": label, **({} if cause is None else {"class": cause}), "time": time},
                answer,
            )


def _along(
    classes: Mapping[int, str | None], times: Array, curves: Array
) -> Iterator[tuple[str | None, float, Array]]:
    """Each cause's draws at each time. Those of a curve of survival have no cause."""
    for code, cause in classes.items():
        own = curves[:, code :: len(classes)]
        yield from ((cause, time, draws) for time, draws in zip(times, own.T, strict=True))


def _grid(posterior: FormulaPosterior, times: object) -> Array:
    if times is None:
        return np.linspace(0, follow_up(posterior.design), POINTS)
    grid = np.atleast_1d(np.asarray(times))
    is_valid = grid.dtype.kind in "iuf" and grid.ndim == 1 and len(grid)
    if not (is_valid and (np.isfinite(grid) & (grid >= 0)).all()):
        raise InputError(f"times must be numbers from zero up, not {times!r}.")
    return grid.astype(float)
