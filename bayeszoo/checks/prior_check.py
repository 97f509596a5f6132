"""Prior predictive checks: what a model expects before it has been fitted."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from bayeszoo._support.arrays import Array
from bayeszoo._support.display import Tabular
from bayeszoo._support.process_settings import computation
from bayeszoo._support.text import counted
from bayeszoo.checks.before_data import design_before_data, lacking_response
from bayeszoo.criticism.statistics import check_statistics, simulated_statistics
from bayeszoo.data.amounts import Amounts
from bayeszoo.data.design import Design
from bayeszoo.data.responses import Response
from bayeszoo.data.rows import Rows
from bayeszoo.data.times import Times
from bayeszoo.errors import require_count
from bayeszoo.figures.canvas import Figure
from bayeszoo.figures.predictive import prior_alone, prior_spread
from bayeszoo.inference.sampling import chosen_seed
from bayeszoo.io.columns import as_frame
from bayeszoo.models.base import Model
from bayeszoo.posterior.fitted import design_for

MAX_ROWS = 5000
# The plot reaches so many times the data's range to each side of them.
IN_VIEW = 5


@dataclass(frozen=True, eq=False, repr=False)
class PriorCheck(Tabular):
    """The result of `prior_predictive`.

    Attributes:
        draws: Parameters drawn from the prior, with a column for each label.
        responses: For each of those draws, a simulated response for each row.
        notes: What is printed below the table.
    """

    draws: pd.DataFrame
    responses: pd.DataFrame
    _response: Response
    _observed: Array | None
    _simulated: Array
    notes: tuple[str, ...] = ()

    @property
    def table(self) -> pd.DataFrame:
        """Statistics of the observed responses, beside their 95% range under the prior.

        With nothing observed, it has each statistic's `median` under the prior, and that range.
        """
        if self._observed is None:
            return simulated_statistics(self._simulated, self._response)
        return check_statistics(self._observed, self._simulated, self._response)

    def plot(self) -> Figure:
        """The observed responses' distribution among those of the simulated tables."""
        if self._observed is None:
            return prior_alone(self._response, self._simulated)
        figure = prior_spread(self._response, self._observed, self._simulated)
        if not (self._response.discrete or isinstance(self._response, Times)):
            _keep_data_in_view(figure.axes[0], self._observed, self._simulated)
        return figure

    def called(self, response: Response) -> Self:
        """With the response under another label."""
        return replace(self, _response=response)


def _keep_data_in_view(axis: Any, observed: Array, simulated: Array) -> None:
    """The tails of a wide prior would leave the data no more than a line."""
    low, high = observed.min(), observed.max()
    left, right = axis.get_xlim()
    if (reach := IN_VIEW * (high - low)) <= 0 or (low - reach <= left and right <= high + reach):
        return
    if low > 0 and simulated.min() >= 0 and right > 10 * high:
        ends = min(low, max(simulated.min(), low / 1000)), min(right, 1000 * high)
        axis.set(xscale="log", xlim=ends)
    else:
        axis.set_xlim(max(left, low - reach), min(right, high + reach))


@computation
def prior_predictive(
    model: Model, data: pd.DataFrame, *, draws: int = 500, seed: int | None = None
) -> PriorCheck:
    """Simulate responses from the prior alone, at the predictors of up to 5,000 of the rows.

    The table's response sets the scale of default priors, and is otherwise only compared with.
    Before a study there is none: leave its column out, and give each prior that would need it.

    Args:
        model: A zoo model with a response and proper priors.
        data: The table that it would be fitted to, with or without its response.
        draws: How many sets of parameters to draw, each giving one simulated table.
        seed: Makes the result repeatable.

    Returns:
        The draws and simulated responses, with a `table` and a `plot` beside the observed ones.

    Example:
        ```python
        check = bz.prior_predictive(bz.Linear("mpg ~ weight"), bz.dataset("auto"), seed=1)
        print(check.table)
        ```
    """
    require_count("draws", draws, 2)
    if (lack := lacking_response(model, table := as_frame(data))) is None:
        return prior_check(model, design_for(model, data), draws, MAX_ROWS, chosen_seed(seed))
    design = design_before_data(model, table, lack)
    return _unobserved_check(model, design, draws, np.random.default_rng(chosen_seed(seed)), lack)


def prior_check(model: Model, design: Design, draws: int, most_rows: int, seed: int) -> PriorCheck:
    rng = np.random.default_rng(seed)
    rows, simulated, frames = _simulation(model, design, draws, most_rows, rng)
    return PriorCheck(*frames, design.response, *design.response.compared(rows, simulated, rng))


def _unobserved_check(
    model: Model, design: Design, draws: int, rng: np.random.Generator, lack: str
) -> PriorCheck:
    rows, simulated, frames = _simulation(model, design, draws, MAX_ROWS, rng)
    response = design.response
    note = (
        f"{lack} These are the median and the central 95% of each statistic of {response.label}, "
        f"over {draws:,} tables of {counted(len(rows), 'row')} that were simulated from the priors."
    )
    if isinstance(response, Times):  # which is otherwise compared at the observed times
        response, note = Amounts(response.label), f"{note} Every row is followed to its event."
    return PriorCheck(*frames, response, None, simulated, (note,))


def _simulation(
    model: Model, design: Design, draws: int, most_rows: int, rng: np.random.Generator
) -> tuple[Rows, Array, tuple[pd.DataFrame, pd.DataFrame]]:
    """Some rows, their responses as the model codes them, and the two tables that users get."""
    rows = design.training[np.sort(rng.permutation(len(design.training))[:most_rows])]
    parameters = model.prior_draws(design, draws, rng)
    simulated = model.simulate(design, parameters, rows, rng)
    responses = pd.DataFrame(design.response.decode(simulated), columns=rows.index)
    return rows, simulated, (pd.DataFrame(model.by_label(design, parameters)), responses)
