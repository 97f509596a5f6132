"""Marginal means."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from bayeszoo._support.process_settings import computation
from bayeszoo.fitting import Fit
from bayeszoo.posterior.estimands import Estimand
from bayeszoo.questions.answer_tables import (
    Threshold,
)
from bayeszoo.questions.marginal.lines import checked_posterior, table_of_lines
from bayeszoo.questions.quantities import chosen_quantity
from bayeszoo.questions.question import Columns, Question


@computation
def means(
    fit: Fit,
    by: Columns = None,
    *,
    within: Columns = None,
    at: Mapping[str, Any] | None = None,
    rows: pd.DataFrame | None = None,
    weights: str | None = None,
    groups: str | None = None,
    scale: str = "formula",
    quantity: str | None = None,
    time: float | None = None,
    threshold: Threshold = None,
    prob: float = 0.95,
    draws: bool = False,
) -> pd.DataFrame:
    """What `predict` estimates, averaged over rows.

    Args:
        by: Columns to set, on all the rows, to each of their levels in turn.
        within: Columns that split the rows, so that each subgroup is averaged over its own.
        at: Columns to set to one value on all the rows. If one is the exposure of an
            `offset(log(t))`, rows count by their own, which gives the overall rate.
        rows: The rows to average over, such as a census's cells. By default, the training rows.
            Each counts by the model's trials, counts or sampling weights, if it has them.
        weights: A column of the rows in place of those, or `"equal"` for every combination of
            levels once, with numbers at their means.
        groups: `"observed"` for the fitted groups, `"typical"` for effects of zero, or
            `"population"` to average over their distribution. The default is the population,
            but for groups that `rows`, `by`, `within` or `at` name, and those that contain them.
        scale: `"response"` undoes a transform such as `log(y)`.
        quantity: Of a `Survival` fit's averaged curve: its `"median"`, which is the default, the
            `"survival"` at a time, or the restricted mean up to it (`"rmst"`). With competing
            causes those are of any event, and `"incidence"` is each cause's chance by a time.
        time: That time.
        threshold: A number adds `p_above`, the probability of exceeding it. Two add `p_within`.
        draws: Whether to return the draws, with a column for each line of the usual result.

    Returns:
        A column for each of `by` and `within`, `class` for causes or over two classes, then
        the posterior median as `estimate`, `lower` and `upper`, and `doubt` if any line has one.
        `bz.plot` draws it.

    Warns:
        VerdictWarning: If a line has a doubt.

    Example:
        ```python
        fit = bz.fit(bz.Linear("Sales ~ Price + ShelveLoc * US"), bz.dataset("carseats"), seed=1)
        bz.means(fit, by="ShelveLoc", at={"Price": 100})
        ```
    """
    posterior = checked_posterior(fit, prob, threshold, draws)
    Estimand.checked(groups or "population", scale)
    question = Question(
        posterior,
        prob,
        quantity=chosen_quantity(posterior.design, quantity, time),
        rows=rows,
        by=by,
        within=within,
        at=at,
        weights=weights,
        groups=groups,
        scale=scale,
    )
    keys, cells = zip(*question.cells(), strict=True)
    lines = zip(keys, question.averages(cells), strict=True)
    table = table_of_lines(question, lines, len(cells), draws, None, threshold)
    table.attrs["question"] = "means"
    return table
