"""What a family's likelihood is like as a function of η, for changes of coordinates to go by."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

from bayeszoo._support.arrays import Array
from bayeszoo.data.rows import Rows
from bayeszoo.graphs.graph import Tensor
from bayeszoo.graphs.problem import ROW
from bayeszoo.models.regression.family import Family
from bayeszoo.models.regression.outcome import Outcome
from bayeszoo.models.regression.resolving import own_defaults
from bayeszoo.models.regression.spreads import spreads
from bayeszoo.models.shortcuts.quasi_likelihood import WorkingLikelihood
from bayeszoo.observation.links import IDENTITY
from bayeszoo.priors.resolved import ResolvedPrior


def has_even_noise(family: Family) -> bool:
    """Whether the response is η plus noise of one size, censored or not."""
    return family.link_function is IDENTITY and "se" not in family.known


def working_likelihood(outcome: Outcome, rows: Rows) -> WorkingLikelihood:
    priors, spread = outcome.priors, spreads(outcome.family, outcome.design).scales
    # Here a parameter with a formula is the same on all rows.
    defaults = own_defaults(outcome.family, outcome.design)
    scales: dict[str, ResolvedPrior | float] = {name: defaults[name] for name in priors.formulas}
    with pm.Model(model=None, coords=outcome.coords, check_bounds=False) as model:
        parameters = replace(priors, scales={**priors.scales, **scales}).declare_scales()
        if "boundary" in model.coords and priors.intercept:
            parameters |= outcome.declare_intercept(priors.intercept, None)
        for name in ("response", *outcome.observed_arrays):
            parameters[name] = pm.Data(name, rows.arrays[name].astype(float), dims=ROW)
        parameters |= outcome.declare_constants()
        eta = pm.Flat("eta", dims=(ROW, "class") if "class" in model.coords else ROW)
        outcome.observe(outcome.family.observation, eta, parameters)  # with rows independent
    step = (spread if outcome.family.link_function is IDENTITY else min(spread, 1)) / 2
    return WorkingLikelihood(model, rows, has_even_noise(outcome.family), step)


def starting_level(outcome: Outcome, rows: Rows) -> float:
    has_level = "Intercept" in outcome.labels
    has_classes = "class" in outcome.coords
    return outcome.family.link_function.level(rows) if has_level and not has_classes else 0.0


def precision_ratio(outcome: Outcome, model: pm.Model, parameters: Mapping[str, Array]) -> Tensor:
    """The likelihood's curvature in η, as a multiple of what it is at these own parameters."""
    noise = outcome.family.noise_scale if has_even_noise(outcome.family) else None
    ratio = pt.constant(1.0, dtype="float64")
    if noise and noise in parameters and noise in model:
        ratio = (pytensor.shared(parameters[noise]) / model[noise]) ** 2
    for layer in outcome.observation.layers:
        ratio = layer.scaled_precision(ratio, model, outcome.design.training)
    return ratio


def row_information(outcome: Outcome, rows: Rows, model: pm.Model) -> Tensor:
    """The mean curvature of a row's log likelihood, where η is the same on all rows."""
    likelihood = working_likelihood(outcome, rows)
    width = len(model.coords.get("class", [None]))
    eta = np.tile(starting_level(outcome, rows) + rows.offset[:, None], width)
    likelihood.refit(eta, fitted=1)
    curvature = np.average(likelihood.weights(eta)[:, 0, 0], weights=rows.multiplicity)
    ratio = precision_ratio(outcome, model, likelihood.parameters)
    return pytensor.shared(curvature) * ratio
