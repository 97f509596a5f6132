"""`simulate`: one study's table, before there is any study."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from bayeszoo._support import limits
from bayeszoo._support.process_settings import computation
from bayeszoo.errors import require_count
from bayeszoo.fitting.formula import Fit
from bayeszoo.fitting.joint import JointFit
from bayeszoo.inference.sampling import chosen_seed
from bayeszoo.models.base import Model
from bayeszoo.models.joint.model import Joint
from bayeszoo.planning.copies import Copier
from bayeszoo.planning.simulation.simulator import Simulator
from bayeszoo.priors.prior import Prior


@computation
def simulate(
    model: Model | Joint,
    rows: pd.DataFrame,
    truth: Mapping[str, float | Prior] | pd.Series | Fit | JointFit,
    *,
    repeats: int = 1,
    new: str | Sequence[str] | None = None,
    follow_up: float | str | Sequence[float] | None = None,
    seed: int | None = None,
) -> pd.DataFrame:
    """Draw a response for each row, from a model whose parameters are taken to be known.

    Group effects, fields and series are drawn anew from their scales. The model's priors play no
    part, and nor does any response that the rows already have.

    Args:
        model: A regression or a `Joint`. With a pilot, also `BART` or `GaussianProcess`.
        rows: The predictors, and any columns of trials, errors, limits or entry times.
        truth: A number or a `Prior` for each label of the model's `summary`. A prior is drawn from
            once. Or the fit of a pilot, which gives one draw from its posterior.
        repeats: How many copies of the rows to make. They are numbered anew.
        new: The column, or columns, whose groups are each copy's own.
        follow_up: For `Survival`, the time at which rows are censored: a number or a column. With
            `until`, the times of the visits. By default every row is followed to its event.
        seed: Makes the result repeatable.

    Returns:
        The rows with their response, and any column of events, as `bz.fit` reads them.

    Example:
        ```python
        arms = pd.DataFrame({"arm": ["a", "b"] * 50})
        truth = {"Intercept": 0, "arm[T.b]": 0.5, "sigma": 1}
        trial = bz.simulate(bz.Linear("y ~ arm"), arms, truth, seed=1)
        ```
    """
    require_count("repeats", repeats)
    if repeats > 1 or new is not None:
        copier, advice = Copier.of(model, rows, new, truth), "Take fewer repeats."
        limits.require_within(
            limits.COUNTED_ROWS, len(copier.rows) * int(repeats), "Rows to simulate", advice
        )
        rows = copier.copies(repeats)
    rng = np.random.default_rng(chosen_seed(seed))
    return Simulator(model, rows, truth, follow_up).study(rng).table
