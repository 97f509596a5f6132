"""Tables from files."""

import os

import pandas as pd

from bayeszoo.errors import InputError


def read_table(
    path: str | os.PathLike[str],
    *,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read a CSV file."""
    try:
        with open(path, "rb") as file:
            return pd.read_csv(file, sep=sep or ",", decimal=decimal or ".", encoding=encoding)
    except (OSError, ValueError, LookupError) as error:
        raise InputError(f"Cannot read {os.fspath(path)!r}: {error}") from None
