"""The size at which a wanted power is reached, between the sizes that were simulated."""

from dataclasses import dataclass
from html import escape
from typing import Self

import numpy as np
import pandas as pd
from scipy import special

from bayeszoo._support.arrays import Array
from bayeszoo._support.display import notebook_html
from bayeszoo._support.text import percent

CURVES = 4000


@dataclass(frozen=True, repr=False)
class Size:
    """The result of `Plan.size_for`. A size that lies outside the simulated ones is None.

    Attributes:
        repeats: The fewest with which the power is reached, and kept at every larger size.
        rows: Of such a study.
        lower: With `upper`, a 95% interval for `repeats`, from the powers' Monte Carlo errors.
        sentence: All of that in words.
    """

    power: float
    repeats: int | None
    rows: int | None
    lower: int | None
    upper: int | None
    sentence: str

    @classmethod
    def of(
        cls, table: pd.DataFrame, simulations: int, power: float, measure: str = "power"
    ) -> Self:
        table = table.sort_index()
        sizes, hits = table.index.to_numpy(), table["power"].to_numpy() * simulations
        # Under Jeffreys' prior, each power has a beta distribution.
        shapes = hits + 0.5, simulations - hits + 0.5
        curves = np.random.default_rng(0).beta(*shapes, (CURVES, len(sizes)))
        ends = np.quantile(_crossings(sizes, curves, power), [0.025, 0.975], method="nearest")
        # A power of exactly 0 or 1 has no probit, and is not known to be so.
        seen = np.clip(hits, 0.5, simulations - 0.5) / simulations
        (found,) = _crossings(sizes, seen[None], power)
        repeats, lower, upper = (int(x) if np.isfinite(x) else None for x in (found, *ends))
        rows = repeats and round(repeats * table["rows"].iloc[-1] / sizes[-1])
        opening = f"{'A' if measure == 'power' else 'An'} {measure} of {percent(power)}"
        return cls(power, repeats, rows, lower, upper, _sentence(opening, sizes, found, rows, ends))

    def __repr__(self) -> str:
        return self.sentence

    def _repr_html_(self) -> str:
        return notebook_html(f"<p>{escape(self.sentence)}</p>")


def _crossings(sizes: Array, curves: Array, power: float) -> Array:
    """Where each curve last rises to the power: −∞ if before the sizes, and ∞ if after them.

    For an estimate that is nearly normal, Φ⁻¹(power) is linear in √size.
    """
    scores, roots = special.ndtri(curves) - special.ndtri(power), np.sqrt(sizes)
    found = np.where(scores[:, -1] < 0, np.inf, -np.inf)
    for k in reversed(range(len(sizes) - 1)):
        rises = np.isneginf(found) & (scores[:, k] < 0)
        share = scores[rises, k] / (scores[rises, k] - scores[rises, k + 1])
        found[rises] = np.ceil((roots[k] + share * (roots[k + 1] - roots[k])) ** 2 - 1e-9)
    return found


def _sentence(opening: str, sizes: Array, found: float, rows: int | None, ends: Array) -> str:
    def worded(size: float) -> str:
        if np.isfinite(size):
            return f"{size:,.0f}"
        return f"more than {sizes[-1]:,}" if size > 0 else f"{sizes[0]:,} or fewer"

    spread = f"Monte Carlo error allows {worded(ends[0])} to {worded(ends[1])}"
    if np.isfinite(found):
        above = np.searchsorted(sizes, found)
        return (
            f"{opening} takes about {found:,.0f} repeats, or {rows:,} rows, by interpolation "
            f"between {sizes[above - 1]:,} and {sizes[above]:,} repeats. {spread}."
        )
    doubt = "" if ends[0] == ends[1] else f" {spread}."
    if found > 0:
        return f"{opening} is not reached with {sizes[-1]:,} repeats, the most tried.{doubt}"
    return f"{opening} is reached already with {sizes[0]:,} repeats, the fewest tried.{doubt}"
