"""The bundled tables. `tables/README.md` credits each one."""

from importlib.resources import files

import pandas as pd

from bayeszoo.errors import require_choice

_MONTHS = [
    "Jan",
    "Feb",
    "March",
    "April",
    "May",
    "June",
    "July",
    "Aug",
    "Sept",
    "Oct",
    "Nov",
    "Dec",
]
# A CSV file cannot record the order of levels, or that text is a date.
_COLUMN_TYPES: dict[str, dict[str, object]] = {
    "auto": {},
    "bikeshare": {"mnth": pd.CategoricalDtype(_MONTHS)},
    "carseats": {},
    "co2": {"date": "datetime64[s]"},
    "default": {},
    "engel": {},
    "iris": {},
    "sids": {},
    "sids_neighbours": {},
    "stackloss": {},
    "wage": {"education": pd.CategoricalDtype(ordered=True)},  # its levels are numbered
}


def dataset(name: str) -> pd.DataFrame:
    """Load a bundled public table.

    Args:
        name: `auto`, `bikeshare`, `carseats`, `co2`, `default`, `engel`, `iris`, `sids`,
            `sids_neighbours`, `stackloss` or `wage`.

    Returns:
        A fresh pandas table. `bayeszoo/io/tables/README.md` gives its source and licence.
    """
    require_choice("dataset", name, _COLUMN_TYPES)
    with files("bayeszoo.io").joinpath("tables", f"{name}.csv").open("rb") as file:
        return pd.read_csv(file).astype(_COLUMN_TYPES[name])
