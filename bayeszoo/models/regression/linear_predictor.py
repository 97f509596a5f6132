"""η = intercept + Xβ + smooths + group effects + offset, for the mean or any other parameter."""

from collections.abc import Mapping, Sequence

import pymc as pm
import pytensor
from pytensor.compile.sharedvalue import SharedVariable

from bayeszoo._support.refitter import kept_with
from bayeszoo.data.rows import Rows
from bayeszoo.data.terms import Terms
from bayeszoo.graphs.graph import Tensor
from bayeszoo.graphs.problem import Reparameterisation
from bayeszoo.terms.latent import Latent


def linear_predictor(prefix: str, latent: Sequence[Latent], values: Mapping[str, Tensor]) -> Tensor:
    """From the rows' arrays and the variables whose names start with `prefix`."""
    predictors, intercept = values[f"{prefix}predictors"], values.get(f"{prefix}Intercept")
    if f"{prefix}coefficients" in values:
        eta = predictors @ values[f"{prefix}coefficients"]
    else:
        eta = predictors.sum(axis=1)  # a zero for each row
        if getattr(intercept, "ndim", 0) or any(term.classes for term in latent):
            eta = eta[:, None]
    if intercept is not None:
        eta += intercept
    for term in latent:
        eta += term.eta(values, values[term.name])
    return eta + values[f"{prefix}offset"] if f"{prefix}offset" in values else eta


def centred_intercept(terms: Terms, rows: Rows, model: pm.Model) -> tuple[Reparameterisation, ...]:
    """Sample the intercept at the predictors' means, where the slopes hardly affect it."""
    name = f"{terms.prefix}Intercept"
    if name not in model or not terms.labels or model.rvs_to_transforms[model[name]] is not None:
        return ()
    intercept = model.rvs_to_values[model[name]]
    return (Reparameterisation(intercept, intercept - eta_at_means(terms, rows, model)),)


def eta_at_means(terms: Terms, rows: Rows, model: pm.Model) -> Tensor:
    """The slopes' part of η at the predictors' means, in terms of the model's value variables.

    They are the means of these rows, which may be only some of the design's. If the columns can fit
    every row, an intercept at any other point makes a funnel with the noise.
    """
    name = f"{terms.prefix}coefficients"
    centre = rows.arrays[f"{terms.prefix}predictors"].mean(axis=0)

    def build() -> tuple[SharedVariable, Tensor]:
        means = pytensor.shared(centre)
        return means, means @ model.replace_rvs_by_values([model[name]])[0]

    means, eta = kept_with(model, ("eta at means", name), build)
    means.set_value(centre)
    return eta
