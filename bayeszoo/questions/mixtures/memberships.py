"""Which component each row is likely to be of."""

import numpy as np
import pandas as pd

from bayeszoo._support.arrays import Array
from bayeszoo._support.process_settings import computation
from bayeszoo.data.rows import Rows
from bayeszoo.errors import InputError
from bayeszoo.fitting import Fit, posterior_of
from bayeszoo.io.columns import as_frame
from bayeszoo.models.mixture.predictor import MixturePredictor
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.posterior.prediction_tables import under_index


@computation
def memberships(fit: Fit, rows: pd.DataFrame | None = None) -> pd.DataFrame:
    """The probability that each row is of each component of a `Mixture`.

    A row with a response is judged by how well each component explains it. One without gets the
    shares that its predictors imply. Both allow for what is unknown of the parameters.

    Args:
        rows: By default, the table that was fitted.

    Returns:
        The columns `p_1`, `p_2` and so on, under the rows' own index. A row that lacks a predictor
        is left empty.

    Example:
        ```python
        iris = bz.dataset("iris")
        bz.memberships(bz.fit(bz.Mixture(bz.Linear("petal_length ~ 1")), iris, seed=1), iris)
        ```
    """
    posterior = posterior_of(fit)
    if not isinstance(posterior.predictor, MixturePredictor):
        raise InputError(f"memberships needs the fit of a Mixture, not of {posterior.model.title}.")
    design = posterior.design
    table = design.table if rows is None else as_frame(rows)
    unseen, complete = design.read(table)
    found = chances(posterior, unseen, seen=False)
    if all(name in table for name in design.formula.response_columns):
        seen, has_response = design.read(table, with_response=True)
        found[has_response[complete]] = chances(posterior, seen, seen=True)
    columns = [f"p_{k + 1}" for k in range(found.shape[1])]
    return under_index(pd.DataFrame(found, columns=columns), complete, table)


def chances(posterior: FormulaPosterior, rows: Rows, *, seen: bool) -> Array:
    """As (row, component), given the rows' responses if they are `seen`."""
    predictor = posterior.predictor
    assert isinstance(predictor, MixturePredictor)
    by_draw = predictor.memberships if seen else predictor.shares
    parts = posterior.over_blocks(lambda own: by_draw(own).mean(axis=0), rows, "Memberships")
    return np.concatenate(parts)
