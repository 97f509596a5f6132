"""A table as text, CSV or JSON."""

import json
import re

import pandas as pd

from bayeszoo._support import display
from bayeszoo.cli.streams import print_result


def print_table(table: pd.DataFrame, format: str = "table") -> None:
    """Print a table with its index as the first column."""
    writers = {"table": display.as_text, "csv": _as_csv, "json": _as_json}
    print_result(writers[format](table))


def _as_csv(table: pd.DataFrame) -> str:
    safe = table.map(_inert).rename(index=_inert, columns=_inert)
    return safe.to_csv(index_label=_inert(table.index.name), lineterminator="\n").removesuffix("\n")


def _inert(value: object) -> object:
    """Text that a spreadsheet would run as a formula, behind the quote that marks it as text."""
    if isinstance(value, str) and re.match(r"\s*[=+@-]|[\t\r]", value):
        return "'" + value
    return value


def _as_json(table: pd.DataFrame) -> str:
    # JSON has no NaN or infinity, and pandas' own writer would round the numbers.
    flat = table.reset_index()
    present = flat.notna() & ~flat.isin([float("inf"), float("-inf")])
    records = flat.astype(object).where(present, None).to_dict("records")
    return json.dumps(records, indent=1, default=str)
