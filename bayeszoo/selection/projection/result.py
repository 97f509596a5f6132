"""What `select` returns."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayeszoo._support.display import Tabular
from bayeszoo.figures.canvas import BLUE, GREY, INK, ORANGE, Figure, legend, panels, plain

# The first sizes can be so far behind that the differences which decide would not show. So an axis
# may be linear only up to this, or to the power of ten that holds the suggested size's error.
LINEAR_UP_TO = 10


@dataclass(frozen=True, eq=False, repr=False)
class Selection(Tabular):
    """The result of `select`.

    Attributes:
        table: By `size`, from none: the `term` that enters; the held-out `elpd` of a search that
            stops there, and its `se`; `elpd_diff` from the full model, with `diff_se`; and as
            `agreement`, the share of the folds that also have that term by then.
        size: The suggested number of terms, beside those that are always kept.
        formulas: The formula of each size.
        ok: Whether the full model's draws passed their checks, on all the rows and in every fold.
        notes: What the table says, and any reason to doubt it.
        subject: The full model.
    """

    table: pd.DataFrame
    size: int
    formulas: tuple[str, ...]
    ok: bool
    notes: tuple[str, ...]
    subject: str

    @property
    def formula(self) -> str:
        """That of the suggested size, as a model takes it."""
        return self.formulas[self.size]

    @property
    def terms(self) -> list[str]:
        """The terms that the suggested size adds, in the order of their entry."""
        return self.table["term"].iloc[1 : self.size + 1].tolist()

    def plot(self) -> Figure:
        """Each size's difference from the full model, with one standard error either side."""
        table = self.table
        figure, (axis,) = panels(height=1.5 + 0.24 * len(table))
        sizes, gaps, errors = table.index, table["elpd_diff"], table["diff_se"]
        full = axis.axvline(0, color=INK, linewidth=0.8)
        axis.plot(gaps, sizes, color=GREY, linewidth=0.8)
        axis.hlines(sizes, gaps - errors, gaps + errors, BLUE, linewidth=1.5)
        axis.scatter(gaps, sizes, c=BLUE, s=18, zorder=3)
        chosen = axis.scatter(gaps[self.size], self.size, c=ORANGE, s=60, zorder=4)
        names = [f"+ {plain(term, 30)}" for term in table["term"][1:]]
        names = [f"{name}  {size:2}" for size, name in enumerate([table["term"][0], *names])]
        axis.set_yticks(sizes, names)
        axis.set_ylim(len(table) - 0.5, -0.5)
        label = "held-out elpd less the full model's, ± 1 standard error"
        linear = 10 ** np.ceil(np.log10(max(LINEAR_UP_TO, errors[self.size])))
        if gaps.abs().max() > 10 * linear:
            axis.set_xscale("symlog", linthresh=linear)
            axis.xaxis.set_major_formatter("{x:,.0f}")
            label += f"\n(on a log scale beyond ±{linear:,.0f})"
        axis.set_xlabel(label)
        legend(figure, {"suggested size": chosen, "full model": full})
        return figure

    def _shown(self) -> tuple[pd.DataFrame, tuple[str, ...]]:
        shares = self.table["agreement"].map("{:.0%}".format)
        return self.table.assign(agreement=["", *shares[1:]]), self.notes
