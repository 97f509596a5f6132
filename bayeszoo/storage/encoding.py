"""Tables, settings and records as the arrays and JSON that a file holds, and back."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayeszoo.models.gp.kernels import KERNELS, Kernel
from bayeszoo.priors.prior import Bounds, Prior


def pack_table(table: pd.DataFrame) -> tuple[xr.Dataset, list[dict[str, Any]]]:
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


def unpack_table(group: xr.DataTree, columns: list[dict[str, Any]]) -> pd.DataFrame:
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


def set_arrays_aside(record: Any, arrays: xr.Dataset) -> Any:
    """A record as JSON. Its arrays, which can be large, are added to `arrays` and named instead."""
    match record:
        case np.ndarray() if record.ndim and record.size:
            name = f"array_{len(arrays)}"
            arrays[name] = ([f"{name}_{axis}" for axis in range(record.ndim)], record)
            return {"stored": name}
        case dict():
            return {key: set_arrays_aside(item, arrays) for key, item in record.items()}
        case list() | tuple():
            return [set_arrays_aside(item, arrays) for item in record]
    return encode(record)


def put_arrays_back(record: Any, arrays: xr.DataTree) -> Any:
    match record:
        case {"stored": str(name)}:
            return arrays[name].values
        case {"array": list() | float()}:
            return decode(record)
        case dict():
            return {key: put_arrays_back(item, arrays) for key, item in record.items()}
        case list():
            return [put_arrays_back(item, arrays) for item in record]
    return record


def encode(value: Any) -> Any:
    """As JSON, in which every object is tagged with what it stands for."""
    match value:
        case Prior():
            bounds = {"bounds": encode(value.bounds)} if value.bounds else {}
            return {"prior": value.distribution, "arguments": encode(value.arguments), **bounds}
        case Kernel():
            return {"kernel": type(value).__name__, "arguments": encode(vars(value))}
        case Mapping():
            return {"pairs": [[encode(key), encode(item)] for key, item in value.items()]}
        case np.ndarray():
            return {"array": value.tolist()}
        case list() | tuple():
            return [encode(item) for item in value]
        case np.generic():
            return value.item()
        case None | bool() | int() | float() | str():
            return value
    return str(value)  # a level such as an interval, which is matched by its text


def decode(value: Any) -> Any:
    match value:
        case {"bounds": [low, high, prob, given], **prior}:
            return decode(prior).stated_by(Bounds(low, high, prob, tuple(given)))
        case {"prior": distribution, "arguments": arguments}:
            return Prior(distribution, **decode(arguments))
        case {"kernel": kind, "arguments": arguments}:
            return KERNELS[kind](**decode(arguments))
        case {"pairs": pairs}:
            return {key: decode(item) for key, item in pairs}
        case {"array": numbers}:
            return np.array(numbers, dtype=float)
        case list():
            return [decode(item) for item in value]
    return value
