"""Undoing the funnel between the intercept and the noise.

The intercept at the predictors' means has the standard deviation σ / √n around the mean response,
and far more if the noise carries over. Where the data leave that open, samplers move its distance
in those units. They do if the columns can fit every row, so that σ may be near zero, and if `ar()`
may be near a random walk.
"""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

from bayeszoo.data.rows import Rows
from bayeszoo.graphs.problem import Reparameterisation
from bayeszoo.models.regression.outcome import Outcome
from bayeszoo.priors.resolved import PRIOR_WIDTH, ResolvedPrior


def intercept_given_noise(rows: Rows, model: pm.Model) -> tuple[Reparameterisation, ...]:
    """To follow `centred_intercept`."""
    saturated = rows.predictors.shape[1] + 1 >= len(rows)
    if not saturated or "Intercept" not in model or model.rvs_to_transforms[model["Intercept"]]:
        return ()
    stand_in = model.rvs_to_values[model["Intercept"]]
    (sigma,) = model.replace_rvs_by_values([model["sigma"]])
    error = sigma / pytensor.shared(np.sqrt(len(rows)))
    level = pytensor.shared(np.mean(rows.response - rows.offset))
    return (Reparameterisation(stand_in, level + error * stand_in, pt.log(error)),)


def intercept_given_memory(
    outcome: Outcome, rows: Rows, model: pm.Model
) -> tuple[Reparameterisation, ...]:
    """To follow `centred_intercept`. Latent terms have shortcuts of their own."""
    priors, one = outcome.priors, pt.constant(1.0, dtype="float64")
    ratio = one
    for layer in outcome.observation.layers:
        ratio = layer.scaled_precision(ratio, model, outcome.design.training)
    if (
        ratio is one
        or priors.latent
        or not (priors.intercept and priors.intercept.as_normal())
        or not isinstance(priors.scales.get("sigma"), ResolvedPrior)
    ):
        return ()
    stand_in, y = model.rvs_to_values[model["Intercept"]], rows.response - rows.offset
    (by_row,) = model.replace_rvs_by_values([ratio / model["sigma"] ** 2])
    count, level, width = map(pytensor.shared, (float(len(y)), y.mean(), PRIOR_WIDTH * y.std()))
    error = 1 / pt.sqrt(count * by_row + width**-2)
    return (Reparameterisation(stand_in, level + error * (stand_in - level), pt.log(error)),)
