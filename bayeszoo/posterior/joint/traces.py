"""From one trace of several parts to each part's own, and back."""

from collections.abc import Hashable, Mapping
from hashlib import sha256

import xarray as xr

from bayeszoo.models.joint.names import name_among, own_names
from bayeszoo.samplers.base import SAMPLE_DIMS, with_groups

OF_VARIABLES = ("posterior", "proposals")


def own_trace(response: str, trace: xr.DataTree) -> xr.DataTree:
    """A part's variables, with all that the sampler recorded."""
    groups = {name: node.to_dataset() for name, node in trace.children.items()}
    groups |= {k: own_draws(response, group) for k, group in groups.items() if k in OF_VARIABLES}
    own = with_groups(xr.DataTree(), **groups)
    # What two parts simulate must not share its random numbers.
    stream = sha256(f"{trace.attrs['stream']} {response}".encode()).digest()[:8]
    own.attrs = trace.attrs | {"stream": str(int.from_bytes(stream))}
    return own


def own_draws(response: str, group: xr.Dataset) -> xr.Dataset:
    own = group[list(own_names(response, {str(k): k for k in group.data_vars}).values())]
    names = own_names(response, {str(name): name for name in (*own.variables, *own.dims)})
    return own.rename({old: new for new, old in names.items()})


def side_by_side(groups: Mapping[str, xr.Dataset]) -> xr.Dataset:
    """The parts' draws in one group."""
    variables, coords = dict[Hashable, xr.Variable](), dict[Hashable, xr.DataArray]()
    for response, group in groups.items():
        names = {*group.variables, *group.dims}.difference(SAMPLE_DIMS)
        renamed = group.rename({name: name_among(response, name) for name in names})
        variables |= {name: renamed.variables[name] for name in renamed.data_vars}
        coords |= renamed.coords
    return xr.Dataset(variables, coords)
