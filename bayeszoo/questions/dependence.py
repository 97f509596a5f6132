"""The average prediction along one or two columns."""

from collections.abc import Sequence
from itertools import product

import pandas as pd

from bayeszoo._support.process_settings import computation
from bayeszoo.data.grids import chosen_columns, grid_of
from bayeszoo.diagnostics.intervals import check_probability
from bayeszoo.errors import require_count
from bayeszoo.fitting import Fit, posterior_of
from bayeszoo.posterior.estimands import Estimand
from bayeszoo.questions.answer_tables import warned_of, with_doubts
from bayeszoo.questions.quantities import chosen_quantity
from bayeszoo.questions.question import Question, row_limit


@computation
def partial_dependence(
    fit: Fit,
    columns: str | Sequence[str],
    prob: float = 0.95,
    *,
    points: int = 25,
    groups: str = "observed",
    quantity: str | None = None,
    time: float | None = None,
) -> pd.DataFrame:
    """The mean prediction over the training rows, with one or two columns set to each of a grid.

    The result has those columns, then `estimate`, `lower` and `upper`, or for classes `p_<class>`
    with its interval, and `doubt` if any line has one.

    Args:
        points: The size of a number's grid, from its smallest to its largest training value.
        groups: As in `Fit.predict`.
        quantity: As in `means`.
        time: As in `means`.
    """
    check_probability(prob)
    require_count("points", points, 2)
    posterior = posterior_of(fit)
    posterior.design.require_response("Partial dependence")
    names = chosen_columns(posterior.design, columns)
    question = Question(
        posterior,
        prob,
        quantity=chosen_quantity(posterior.design, quantity, time),
        groups=Estimand.checked(groups).groups,
        varied=names,
        limit=row_limit(posterior),
    )
    question.require_few(points)
    return warned_of(dependence_table(question, names, points))


def dependence_table(question: Question, names: Sequence[str], points: int) -> pd.DataFrame:
    axes = [grid_of(question.design, name, points) for name in names]
    question.require_few(len(axes[0]) * (len(axes[-1]) if len(axes) > 1 else 1))
    grid, (everyone,) = pd.DataFrame(product(*axes), columns=names), question.subgroups
    figures, doubts = [], []
    cells = [everyone.having(values) for values in grid.to_dict("records")]
    # Points of a curve are not compared, so a process need not draw them all together.
    for average in question.averages(cells, compared=False):
        answers = [question.gate.answer(own, average.beyond_data) for own in average.draws.T]
        figures.append([x for a in answers for x in (a.estimate, a.lower, a.upper)])
        doubts.append(next((a.doubt for a in answers if a.doubt), None))
    bands = pd.DataFrame(figures, columns=question.quantity.columns(question.design))
    table = with_doubts(pd.concat([grid, bands], axis=1), doubts)
    classes = question.classes
    table.attrs |= question.facts() | {"along": list(names), "points": points, "classes": classes}
    return table
