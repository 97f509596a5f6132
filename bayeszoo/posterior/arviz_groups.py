"""A posterior with the further groups that ArviZ's own functions look for."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np
import xarray as xr

from bayeszoo._support import limits
from bayeszoo._support.arrays import Array
from bayeszoo.errors import InputError
from bayeszoo.graphs.given_draws import log_densities
from bayeszoo.graphs.problem import ROW
from bayeszoo.posterior.base import Posterior
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.posterior.own.posterior import OwnPosterior
from bayeszoo.properties import Property

PRIOR_DRAWS = 1000


def formula_groups(posterior: FormulaPosterior) -> xr.DataTree:
    model, design, rows = posterior.model, posterior.design, posterior.numbered_rows
    rows = rows[posterior.scored]
    require_room(posterior, len(rows))
    tree, rng = posterior.idata.copy(), np.random.default_rng(posterior.seed_for_simulation())
    like = {"y": xr.DataArray(np.empty(len(rows)), {ROW: rows.arrays["position"]})}
    if "observed_data" in tree:
        observed = tree["observed_data"].to_dataset().isel({ROW: posterior.scored})
        tree["observed_data"] = observed.assign_coords(like["y"].coords)
        if len(replicates := posterior.predictor.replicate(rows, rng)) == posterior.count:
            tree["posterior_predictive"] = group_of(posterior, {"y": replicates}, like)
    if posterior.has(Property.TRUE_LIKELIHOOD):
        terms = np.hstack(posterior.over_observations(lambda values, _: values, "Log likelihood"))
        if len(terms) == posterior.count:
            if terms.shape[1] < len(rows):  # a person's rows are one observation
                like = {"y": xr.DataArray(terms[0], {"person": list(posterior.observations)})}
            tree["log_likelihood"] = group_of(posterior, {"y": terms}, like)
    if posterior.has(Property.CONDITIONAL | Property.PARAMETRIC) and posterior.by_label:
        with suppress(InputError):  # a flat prior has no draws
            tree["prior"] = _prior(posterior, model.prior_draws(design, PRIOR_DRAWS, rng))
        with suppress(InputError):  # and that of trees has no density
            total = {"prior": posterior.log_prior}
            tree["log_prior"] = group_of(posterior, total, {"prior": xr.DataArray(0)})
    return tree


def own_groups(posterior: OwnPosterior) -> xr.DataTree:
    model, observed = posterior.plain_graph_for("to_arviz"), posterior.observed
    require_room(posterior, sum(values.size for values in observed.values()))
    tree = posterior.whole_idata.copy()
    rng = np.random.default_rng(posterior.seed_for_simulation())
    if observed and not posterior.ruled_out:
        terms = posterior.log_likelihood(posterior.count)
        tree["log_likelihood"] = group_of(posterior, terms, posterior.terms)
    replicates = {name: posterior.replicates(name, posterior.count, rng) for name in observed}
    if drawn := {name: values for name, values in replicates.items() if values is not None}:
        tree["posterior_predictive"] = group_of(posterior, drawn, observed)
    if prior := posterior.prior_draws(PRIOR_DRAWS, rng):
        tree["prior"] = _prior(posterior, prior)
    names = posterior.outline.free
    densities = log_densities(model, model.free_RVs, posterior.stacked)
    totals = {k: v.reshape(len(v), -1).sum(axis=1) for k, v in zip(names, densities, strict=True)}
    tree["log_prior"] = group_of(posterior, totals, dict.fromkeys(totals, xr.DataArray(0)))
    return tree


def require_room(posterior: Posterior, observations: int) -> None:
    size = posterior.count * observations
    advice = "Fit with fewer draws, or use fit.loo() and fit.idata, which need no such array."
    limits.require_within(limits.STORED_NUMBERS, size, "Draws × observations", advice)


def _prior(posterior: Posterior, draws: Mapping[str, Array]) -> xr.Dataset:
    like = posterior.idata["posterior"].to_dataset().isel(chain=0, draw=0, drop=True)
    return _labelled({k: v for k, v in draws.items() if k in like.data_vars}, like, 1, PRIOR_DRAWS)


def group_of(posterior: Posterior, draws: Mapping[str, Array], like: xr.Dataset) -> xr.Dataset:
    return _labelled(draws, like, posterior.options.chains, posterior.options.draws)


def _labelled(draws: Mapping[str, Array], like: xr.Dataset, chains: int, length: int) -> xr.Dataset:
    """Draws of each variable, under the dimensions that it has in `like`."""
    positions = {"chain": np.arange(chains), "draw": np.arange(length)}
    return xr.Dataset(
        {
            name: xr.DataArray(
                values.reshape(chains, length, *like[name].shape),
                positions | dict(like[name].coords),
                ("chain", "draw", *like[name].dims),
            )
            for name, values in draws.items()
        }
    )
