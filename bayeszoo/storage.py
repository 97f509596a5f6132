"""A fit as one netCDF file, with no pickle. `docs/saved-fits.md` specifies the format."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayeszoo.errors import InputError
from bayeszoo.files import PathLike, as_path, destination, replacing
from bayeszoo.findings import Finding, Verdict
from bayeszoo.fitting import Fit, posterior_of
from bayeszoo.inference.posterior import Posterior
from bayeszoo.inference.sampling import Options
from bayeszoo.models.base import families
from bayeszoo.models.kernels import KERNELS, Kernel
from bayeszoo.models.prior import Prior
from bayeszoo.runtime import serial_blas

FORMAT_VERSION = 1
VERSION_KEY, MANIFEST_KEY, TABLE_GROUP = "bayeszoo_format", "bayeszoo_manifest", "training_table"


def save(fit: Fit, path: PathLike) -> Path:
    """Write a fit to one file, which ArviZ can also open. A failure leaves an earlier file whole.

    The file contains the training data: every column that the formula uses.
    """
    posterior, path = posterior_of(fit), destination(path)
    design, options = posterior.design, posterior.options
    table, columns = _pack_table(design.table)
    manifest = {
        "family": fit.model.family(),
        "formula": fit.model.formula,
        "settings": {name: _encode(value) for name, value in fit.model.settings.items()},
        "options": {"draws": options.draws, "chains": options.chains, "seed": options.seed},
        "labels": fit.model.labels(design),
        "columns": columns,
        "constants": _encode(design.constants),
        "data_findings": [asdict(finding) for finding in design.findings],
        "sampling_findings": [asdict(finding) for finding in posterior.sampling_verdict.findings],
    }
    tree = fit.idata.copy()
    tree[TABLE_GROUP] = table
    tree.attrs = tree.attrs | {VERSION_KEY: FORMAT_VERSION, MANIFEST_KEY: json.dumps(manifest)}
    # With checksums, a damaged number is an error and not another number.
    encoding = {
        node.path: {
            name: {"fletcher32": True}
            for name, variable in node.data_vars.items()
            if variable.dtype.kind in "fi" and variable.ndim and variable.size
        }
        for node in tree.subtree
    }
    with replacing(path) as temporary:
        tree.to_netcdf(temporary, engine="h5netcdf", encoding=encoding)
    return path


def load(path: PathLike) -> Fit:
    """Open a file that `save` wrote. Nothing in it is run as code."""
    path = as_path(path)
    if not path.is_file():
        raise InputError(f"There is no file {str(path)!r}.")
    try:
        with xr.open_datatree(path, engine="h5netcdf", phony_dims="access") as opened:
            _check_version(opened.attrs.get(VERSION_KEY), path)
            tree = opened.load()
        with serial_blas():
            return _restore(tree)
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RuntimeError) as error:
        raise InputError(
            f"{str(path)!r} is not a saved fit, or it is truncated or damaged ({error})."
        ) from None


def _check_version(version: object, path: Path) -> None:
    if not isinstance(version, int | np.integer):
        raise InputError(f"{str(path)!r} is a netCDF file, but not a fit saved by bayeszoo.")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{str(path)!r} was saved by a newer bayeszoo, in format {version}. This one reads "
            f"formats up to {FORMAT_VERSION}; upgrade it."
        )


def _restore(tree: xr.DataTree) -> Fit:
    manifest = json.loads(tree.attrs[MANIFEST_KEY])
    if manifest["family"] not in families():
        raise InputError(
            f"This fit is of the model {manifest['family']!r}, which is not in this zoo. Upgrade "
            "bayeszoo, or first import the module that defines the model."
        )
    settings = {name: _decode(value) for name, value in manifest["settings"].items()}
    model = families()[manifest["family"]](manifest["formula"], **settings)
    table = _unpack_table(tree[TABLE_GROUP], manifest["columns"])
    design = model.design(table, _decode(manifest["constants"]))
    design.findings = [Finding(**finding) for finding in manifest["data_findings"]]
    idata = tree.drop_nodes(TABLE_GROUP)
    idata.attrs = {k: v for k, v in tree.attrs.items() if k not in (VERSION_KEY, MANIFEST_KEY)}
    verdict = Verdict(tuple(Finding(**finding) for finding in manifest["sampling_findings"]))
    posterior = Posterior(model, design, idata, Options.checked(**manifest["options"]), verdict)
    sizes = {len(draws) for draws in posterior.by_label.values()}
    if model.labels(design) != manifest["labels"] or sizes - {posterior.count}:
        raise ValueError("its draws do not match its formula")
    return Fit(posterior)


def _pack_table(table: pd.DataFrame) -> tuple[xr.Dataset, list[dict[str, Any]]]:
    """Columns as numbers under plain names, and what is needed to turn them back."""
    index = table.index if table.index.dtype.kind in "if" else table.index.to_flat_index().map(str)
    arrays, columns = {"index": index.to_numpy()}, []
    for position, (name, column) in enumerate(table.items()):
        described: dict[str, Any] = {"name": name, "type": str(column.dtype)}
        if described["type"] == "category":
            described |= {"levels": column.cat.categories.tolist(), "ordered": column.cat.ordered}
            values = column.cat.codes.to_numpy(np.int32)
        elif column.dtype.kind == "M":
            values = column.to_numpy().view(np.int64)
        else:
            values = column.to_numpy(float, na_value=np.nan)
        arrays[f"column_{position}"] = values
        columns.append(described)
    return xr.Dataset({name: ("table_row", values) for name, values in arrays.items()}), columns


def _unpack_table(group: xr.DataTree, columns: list[dict[str, Any]]) -> pd.DataFrame:
    table = {}
    for position, column in enumerate(columns):
        values = group[f"column_{position}"].values
        if column["type"] == "category":
            values = pd.Categorical.from_codes(values, column["levels"], column["ordered"])
        elif column["type"].startswith("datetime64"):
            values = values.view(column["type"])
        elif column["type"] == "boolean":
            values = pd.array(values, dtype="boolean")
        table[column["name"]] = values
    return pd.DataFrame(table, index=pd.Index(group["index"].values))


def _encode(value: Any) -> Any:
    """As JSON, in which every object is tagged with what it stands for."""
    match value:
        case Prior():
            return {"prior": value.distribution, "arguments": _encode(value.arguments)}
        case Kernel():
            return {"kernel": type(value).__name__, "arguments": _encode(vars(value))}
        case Mapping():
            return {"pairs": [[_encode(key), _encode(item)] for key, item in value.items()]}
        case np.ndarray():
            return {"array": value.tolist()}
        case list() | tuple():
            return [_encode(item) for item in value]
        case np.generic():
            return value.item()
        case None | bool() | int() | float() | str():
            return value
    return str(value)  # a level such as an interval, which is matched by its text


def _decode(value: Any) -> Any:
    match value:
        case {"prior": distribution, "arguments": arguments}:
            return Prior(distribution, **_decode(arguments))
        case {"kernel": kind, "arguments": arguments}:
            return KERNELS[kind](**_decode(arguments))
        case {"pairs": pairs}:
            return {key: _decode(item) for key, item in pairs}
        case {"array": numbers}:
            return np.array(numbers, dtype=float)
        case list():
            return [_decode(item) for item in value]
    return value
