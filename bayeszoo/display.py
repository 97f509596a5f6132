"""Tables as text and as HTML, with digits that follow each interval's width."""

from html import escape

import numpy as np
import pandas as pd

from bayeszoo.findings import Verdict
from bayeszoo.text import rounded

_ESTIMATES = ("mean", "sd", "lower", "upper", "estimate", "pred_lower", "pred_upper")


def readable(table: pd.DataFrame) -> pd.DataFrame:
    """A table of estimates, with every number as text. Columns with no value are left out."""
    table = table.dropna(axis="columns", how="all") if len(table) else table
    has_interval = {"lower", "upper"} <= set(table.columns)
    widths = table["upper"] - table["lower"] if has_interval else np.full(len(table), np.nan)
    cells = {
        name: [_cell(str(name), value, width) for value, width in zip(column, widths, strict=True)]
        for name, column in table.items()
    }
    return pd.DataFrame(cells, index=table.index)


def as_text(table: pd.DataFrame) -> str:
    return readable(table).rename_axis(index=None).to_string()


def fit_html(heading: list[str], table: pd.DataFrame, verdict: Verdict) -> str:
    headline, *findings = repr(verdict).split("\n- ")
    colour = "#1a7f37" if verdict.ok else "#cf222e"
    return (
        # These classes keep Jupyter from typesetting a name that has dollar signs.
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<p><b>{escape(heading[0])}</b><br>{'<br>'.join(map(escape, heading[1:]))}</p>"
        f"{readable(table).rename_axis(index=None).to_html(escape=True, border=0)}"
        f'<p style="color: {colour}"><b>{headline}</b></p>'
        f"<ul>{''.join(f'<li>{escape(finding)}</li>' for finding in findings)}</ul></div>"
    )


def _cell(column: str, value: object, width: float) -> str:
    if not isinstance(value, float):
        return str(value)
    if np.isnan(value):
        return "–"
    if column in _ESTIMATES:
        return rounded(value, width)
    if column == "mcse":
        return f"{value:.2g}"
    if "ess" in column.split("_"):
        return f"{value:,.0f}"
    return f"{value:.3f}" if column.endswith("r_hat") else f"{value:.4g}"
