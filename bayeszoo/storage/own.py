"""The fit of a user's PyMC model in a file. Its graph is code, so its results stand in for it."""

from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayeszoo.criticism.own import prior_findings
from bayeszoo.diagnostics.loo import Loo
from bayeszoo.diagnostics.monte_carlo_error import coordinate_labels
from bayeszoo.errors import InputError
from bayeszoo.findings import Finding, Verdict
from bayeszoo.inference.sampling import Options
from bayeszoo.posterior.left_out.results import loo_of
from bayeszoo.posterior.own.outline import Outline
from bayeszoo.posterior.own.posterior import OwnPosterior

LOO_GROUP, SIMULATED_GROUP, PRIOR_GROUP = "leave_one_out", "simulated_data", "prior_sample"


def packed(posterior: OwnPosterior) -> tuple[xr.DataTree, dict[str, Any]]:
    """The groups of the file, and its part of the manifest."""
    tree = posterior.idata.map_over_datasets(_with_plain_coordinates)
    loo: str | dict[str, float | str]
    try:
        result = loo_of(posterior)
    except InputError as refusal:
        loo = str(refusal)
    else:
        tree[LOO_GROUP] = xr.Dataset.from_dataframe(result.pointwise.astype({"repair": object}))
        loo = {"mcse": result.mcse, "max_k": result._max_k, "advice": result._advice}
    tree[SIMULATED_GROUP] = _numbered(list(posterior.simulated.values()))
    tree[PRIOR_GROUP] = _numbered(list(posterior.prior.values()))
    return tree, {
        "outline": asdict(posterior.outline),
        "fingerprint": posterior.fingerprint,
        "loo": loo,
        "simulated": list(posterior.simulated),
        "prior": list(posterior.prior),
        "model_findings": [asdict(finding) for finding in prior_findings(posterior)],
    }


def unpacked(
    tree: xr.DataTree, manifest: dict[str, Any], options: Options, verdict: Verdict
) -> OwnPosterior:
    if not isinstance(loo := manifest["loo"], str):
        table = tree[LOO_GROUP].to_dataset().to_dataframe()
        table["repair"] = table.get("repair", "")  # earlier formats repaired nothing
        loo = Loo(table, loo["mcse"], loo["max_k"], _advice=loo.get("advice", ""))
    kept = {
        "fingerprint": manifest["fingerprint"],
        "findings": [Finding(**finding) for finding in manifest["model_findings"]],
        "loo": loo,
    }
    for key, group in (("simulated", SIMULATED_GROUP), ("prior", PRIOR_GROUP)):
        kept[key] = {name: tree[group][f"array_{i}"].values for i, name in enumerate(manifest[key])}
    idata = tree.drop_nodes([LOO_GROUP, SIMULATED_GROUP, PRIOR_GROUP], errors="ignore")
    return OwnPosterior(idata, options, verdict, Outline(**manifest["outline"]), None, kept)


def _numbered(arrays: list[Any]) -> xr.Dataset:
    return xr.Dataset(
        {
            f"array_{i}": ([f"axis_{i}_{axis}" for axis in range(values.ndim)], values)
            for i, values in enumerate(arrays)
        }
    )


def _with_plain_coordinates(group: xr.Dataset) -> xr.Dataset:
    """netCDF has no tuples, periods or time zones, so those are kept as their labels."""
    odd = {
        dim: pd.Index(coordinate_labels(group, dim), dtype=object)
        for dim, index in group.indexes.items()
        if not (isinstance(index.dtype, np.dtype) and index.dtype.kind in "iufM")
    }
    return group.assign_coords(odd)
