"""Tables as text and as HTML, with digits that follow each interval's width."""

from collections.abc import Sequence
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo._support.text import rounded, rounded_end, width_at

_CENTRES = ("estimate", "mean", "median")
_ESTIMATES = (*_CENTRES, "sd", "lower", "upper", "pred_lower", "pred_upper", "observed")
_CHANCES = ("p_positive", "p_above", "p_within", "probability")


class Tabular:
    """A result that shows itself as its `table`, with any `notes` below."""

    def _shown(self: Any) -> tuple[pd.DataFrame, Sequence[str]]:
        return self.table, getattr(self, "notes", ())

    def __repr__(self) -> str:
        table, notes = self._shown()
        return "\n".join([as_text(table), "", *notes] if notes else [as_text(table)])

    def _repr_html_(self) -> str:
        return table_html(*self._shown())


def readable(table: pd.DataFrame) -> pd.DataFrame:
    """A table of estimates, with every number as text. Columns with no value are left out."""
    table = table.dropna(axis="columns", how="all") if len(table) else table
    centre = next((name for name in _CENTRES if name in table), "mean")
    has_interval = {"lower", "upper"} <= set(table.columns)
    bands = (
        table.reindex(columns=["lower", "upper", centre]).to_numpy()
        if has_interval
        else [None] * len(table)
    )
    # Beside an elpd, standard errors have its digits.
    alias = {"se": "elpd_se", "diff_se": "elpd_diff_se"} if "elpd" in table else {}
    cells = {
        name: [
            _cell(alias.get(name, str(name)), value, band)
            for value, band in zip(column, bands, strict=True)
        ]
        for name, column in table.items()
    }
    return pd.DataFrame(cells, index=table.index)


def _cells(table: pd.DataFrame) -> pd.DataFrame:
    return readable(table).rename_axis(index=[None] * table.index.nlevels)


def as_text(table: pd.DataFrame) -> str:
    return _cells(table).to_string()


def table_html(table: pd.DataFrame, notes: Sequence[str], heading: Sequence[str] = ()) -> str:
    """For a notebook: lines of text above and below a table."""
    above, below = ("".join(f"<p>{escape(line)}</p>" for line in part) for part in (heading, notes))
    cells = _cells(table).to_html(escape=True, border=0)
    return notebook_html(above + cells + below)


def notebook_html(markup: str) -> str:
    """Within classes that keep Jupyter from typesetting a name that has dollar signs."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{markup}</div>'


def _cell(column: str, value: object, band: Any) -> str:
    if not isinstance(value, float):
        return str(value)
    if np.isnan(value):
        return "–"
    if column in _CHANCES:  # which draws never show to be certain
        return "<0.001" if value < 0.001 else ">0.999" if value > 0.999 else f"{value:.3f}"
    if column in _ESTIMATES and band is None:
        return rounded(value, np.nan)
    if column in ("lower", "upper"):
        return rounded_end(value, *band)
    if column in _ESTIMATES:
        return rounded(value, width_at(value, *band))
    if column in ("elpd", "elpd_se", "elpd_diff", "elpd_diff_se", "p"):
        return f"{value:z,.1f}"
    if column in ("mcse", "se") or column.endswith("_se"):
        return f"{value:.2g}" if value < 99 else f"{value:,.0f}"
    if {"ess", "evaluations", "divergences"} & set(column.split("_")):
        return f"{value:,.0f}"
    if column.endswith(("seconds", "_error", "acceptance", "pareto_k", "weight")):
        return f"{value:.2f}"
    return f"{value:.3f}" if column.endswith("r_hat") else f"{value:.4g}"
