"""A joint posterior with the further groups that ArviZ's own functions look for."""

from contextlib import suppress

import numpy as np
import xarray as xr

from bayeszoo.errors import InputError
from bayeszoo.graphs.problem import ROW
from bayeszoo.models.joint.names import name_among
from bayeszoo.posterior.arviz_groups import group_of, require_room
from bayeszoo.posterior.joint.posterior import JointPosterior
from bayeszoo.posterior.joint.tables import replicate


def joint_groups(posterior: JointPosterior) -> xr.DataTree:
    structure, tree = posterior.structure, posterior.idata.copy()
    require_room(posterior, sum(map(len, structure.positions.values())))
    rows = {response: part.design.training for response, part in posterior.fitted.items()}
    observed = {
        name_among(k, "y"): xr.DataArray(own.response, {name_among(k, ROW): structure.positions[k]})
        for k, own in rows.items()
    }
    tree["observed_data"] = xr.Dataset(observed)
    rng = np.random.default_rng(posterior.seed_for_simulation())
    drawn = replicate(posterior, rows, {k: at >= 0 for k, at in structure.places.items()}, rng)
    drawn = {name_among(response, "y"): values for response, values in drawn.items()}
    tree["posterior_predictive"] = group_of(posterior, drawn, observed)
    with suppress(InputError):
        terms = posterior.pointwise_log_likelihood()
        like = xr.DataArray(terms[0], {ROW: np.arange(terms.shape[1])})
        tree["log_likelihood"] = group_of(posterior, {"y": terms}, {"y": like})
    return tree
