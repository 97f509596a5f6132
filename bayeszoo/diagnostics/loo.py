"""Leave-one-out cross-validation by Pareto-smoothed importance sampling.

Weighting draw s by wᵢₛ ∝ 1 / p(yᵢ | θₛ) removes row i from the posterior. With those weights
smoothed and normalised,

    elpdᵢ = log Σₛ wᵢₛ p(yᵢ | θₛ),    pᵢ = log meanₛ p(yᵢ | θₛ) − elpdᵢ.

See Vehtari and others (2017), Practical Bayesian model evaluation using leave-one-out
cross-validation and WAIC, Statistics and Computing 27(5).
"""

from collections.abc import Iterable
from dataclasses import dataclass
from html import escape
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from bayeszoo._support import display
from bayeszoo._support.arrays import Array
from bayeszoo._support.pareto import MAX_K, rough_shapes, smoothed
from bayeszoo._support.text import counted, series
from bayeszoo.errors import listing

# From fewer draws a Pareto k is mostly noise, so it is given only where the weights are uneven.
FEW_DRAWS = 250
# Among more rows than this, weights are smoothed only if that could matter: if their relative
# variance, or a rough estimate of their k, reaches these.
SMOOTHED_ROWS, UNEVEN, HEAVY_TAILED = 1000, 1.0, 0.45
# Weights with a smaller relative variance are all equal, and have no tail.
ROUNDING = 1e-14
# The work that repairs may take unless a user says otherwise, in refits.
BUDGET = 10
INTEGRATION, MOMENT_MATCHING, REFIT = "integration", "moment matching", "refit"
SHOWN_ROWS = 10


@dataclass(frozen=True, eq=False)
class Loo:
    """How well a model predicts each row from all the others.

    Attributes:
        pointwise: By row or group: its `elpd`; its share `p` of the effective number of parameters;
            the `pareto_k` of its weights before any repair; and its `repair`, which is
            `"integration"`, `"moment matching"`, `"refit"` or empty. With no repair, an estimate is
            too hopeful if k is above 0.7, or above 1 − 1 / log10(draws) where that is lower.
        mcse: The Monte Carlo error of `elpd`.
    """

    pointwise: pd.DataFrame
    mcse: float
    _max_k: float = MAX_K
    _unscored: int = 0
    _caveat: str = ""
    _unit: str = "row"
    _advice: str = ""

    @property
    def elpd(self) -> float:
        """The sum of the rows' log predictive densities. Higher is better."""
        return float(self.elpd_i.sum())

    @property
    def se(self) -> float:
        """The standard error of `elpd` over rows."""
        return float(np.sqrt(len(self.pointwise)) * self.elpd_i.std())

    @property
    def p(self) -> float:
        """The effective number of parameters."""
        return float(self.pointwise["p"].sum())

    @property
    def elpd_i(self) -> pd.Series:
        """By row, its log predictive density given all the others."""
        return self.pointwise["elpd"]

    @property
    def pareto_k(self) -> pd.Series:
        """By row, the shape of its weights' tail. A high one marks an influential row."""
        return self.pointwise["pareto_k"]

    @property
    def repairs(self) -> str:
        """A sentence that says which rows were repaired and how, or an empty string."""
        shapes = self.pareto_k.to_numpy()
        how = self.pointwise["repair"].iloc[np.argsort(-shapes, kind="stable")]
        ways = {INTEGRATION: "integrating out group effects", REFIT: "refitting"}
        parts = [
            f"{counted(len(rows), self._unit)} by {ways.get(way, way)} ({listing(rows, 5)})"
            for way in (INTEGRATION, MOMENT_MATCHING, REFIT)
            if len(rows := how.index[how == way])
        ]
        return f"Repaired {series(parts)}." if parts else ""

    @property
    def ok(self) -> bool:
        """Whether every row's estimate is reliable."""
        return not self.doubts

    @property
    def doubts(self) -> str:
        """A sentence that names the unreliable rows, or an empty string."""
        rows = unreliable_rows(self)
        if rows.empty:
            return ""
        more = "More draws would raise that limit." if self._max_k < MAX_K else ""
        doubt = (
            f"Leave-one-out is unreliable for {counted(len(rows), self._unit)} with a Pareto k "
            f"above {self._max_k:.2g} ({listing(rows, 5)}), and probably too hopeful."
        )
        return " ".join(filter(None, [doubt, more, self._advice]))

    def __repr__(self) -> str:
        return " ".join(self._sentences())

    def _repr_html_(self) -> str:
        table = self.pointwise[(self.pointwise["repair"] != "").to_numpy() | is_unreliable(self)]
        if table.empty:
            return display.notebook_html("".join(f"<p>{escape(s)}</p>" for s in self._sentences()))
        shown = table.sort_values("pareto_k", ascending=False, kind="stable")[:SHOWN_ROWS]
        notes = [f"These have the highest k of {len(table):,}."] if len(table) > len(shown) else []
        return display.table_html(shown.replace({"repair": {"": "none"}}), notes, self._sentences())

    def _sentences(self) -> list[str]:
        figures = f"elpd {self.elpd:.1f} ± {self.se:.1f}; {self.p:.1f} effective parameters."
        if self._unscored:
            figures += (
                f" It scores the {counted(len(self.pointwise), 'complete row')}, and not the "
                f"{self._unscored:,} with imputed values."
            )
        return list(filter(None, [figures, self._caveat, self.repairs, self.doubts]))


def pointwise_table(values: Array, index: pd.Index) -> pd.DataFrame:
    """From a row of (elpd, p, k) for each, with none repaired."""
    return pd.DataFrame(values, index, ["elpd", "p", "pareto_k"]).assign(repair="")


def is_unreliable(loo: Loo) -> Array:
    is_high = loo.pareto_k.to_numpy() > loo._max_k
    is_high[is_high] = loo.pointwise["repair"][is_high] == ""
    return is_high


def unreliable_rows(loo: Loo) -> pd.Index:
    return loo.pointwise.index[is_unreliable(loo)]


class LeftOut(NamedTuple):
    """A row of (elpd, p, k) for each row, and each draw's part in the error of their total."""

    pointwise: Array
    by_draw: Array

    @classmethod
    def joined(cls, parts: Iterable["LeftOut"]) -> Self:
        pointwise, by_draw = [], np.zeros(1)
        for part in parts:
            pointwise.append(part.pointwise)
            by_draw = by_draw + part.by_draw
        return cls(np.concatenate(pointwise), by_draw)


def leave_one_out_weights(log_likelihood: Array, r_eff: float) -> tuple[Array, Array]:
    """From (row, draw) log likelihoods: normalised weights that undo each row, and their k."""
    weights, shapes = smoothed(-log_likelihood, r_eff)
    weights /= weights.sum(axis=1, keepdims=True)
    return weights, shapes


def leave_one_out(
    log_likelihood: Array,
    log_influence: Array | None,
    r_eff: float,
    total_rows: int,
    copies: Array | None = None,
) -> LeftOut:
    """Of one block of rows.

    Args:
        log_likelihood: As (draw, row).
        log_influence: Each row's part in the log posterior, if that is something else.
        r_eff: What each draw is worth in independent ones.
        total_rows: How many there are in all the blocks.
        copies: How often each row counts in the total, if not once.
    """
    copies = np.ones(log_likelihood.shape[1]) if copies is None else copies
    is_small = total_rows <= SMOOTHED_ROWS or len(log_likelihood) < FEW_DRAWS
    if is_small or log_influence is not None:
        return _smoothed(log_likelihood, log_influence, r_eff, copies)
    pointwise, by_draw = unsmoothed(log_likelihood, r_eff, copies, UNEVEN)
    if (left := np.isnan(pointwise[:, 0])).any():
        pointwise[left], more = _smoothed(log_likelihood[:, left], None, r_eff, copies[left])
        by_draw += more
    return LeftOut(pointwise, by_draw)


@np.errstate(all="ignore")
def unsmoothed(log_likelihood: Array, r_eff: float, copies: Array, limit: float) -> LeftOut:
    """From the plain weights, whose mean is 1 / exp(elpdᵢ).

    A row is left empty if they have a heavy tail, or if their relative variance reaches `limit`.
    """
    count, reference = len(log_likelihood), log_likelihood[0]
    weights = np.subtract(reference[:, None], log_likelihood.T, order="C")
    np.exp(weights, out=weights)
    ones = np.ones(count, weights.dtype)
    totals = weights @ ones, (1 / weights) @ ones, np.vecdot(weights, weights)
    mean, likelihood, square = np.array(totals, float) / count
    variance = square / mean**2 - 1
    shapes = np.where(variance < ROUNDING, 0, rough_shapes(weights, r_eff))
    effective = np.log(likelihood * mean).clip(min=0)
    pointwise = np.column_stack([reference - np.log(mean), effective, shapes])
    is_even = (variance < limit) & (shapes < HEAVY_TAILED) & np.isfinite(likelihood)
    pointwise[~is_even], weights[~is_even] = np.nan, 0
    shares = np.where(is_even, copies / mean, 0).astype(weights.dtype)
    return LeftOut(pointwise, (copies @ is_even - shares @ weights) / count)


def _smoothed(
    log_likelihood: Array, log_influence: Array | None, r_eff: float, copies: Array
) -> LeftOut:
    log_likelihood = np.ascontiguousarray(log_likelihood.T, float)
    weights, shapes = leave_one_out_weights(
        log_likelihood if log_influence is None else log_influence.T, r_eff
    )
    if weights.shape[1] < FEW_DRAWS:
        shapes[np.square(weights).sum(axis=1) < 4 / weights.shape[1]] = np.nan
    peak = log_likelihood.max(axis=1)
    likelihood = np.exp(log_likelihood - peak[:, None])
    weighted = weights * likelihood
    # Where a row is so influential that every product underflows, its worst draw decides.
    density = np.maximum(weighted.sum(axis=1), np.finfo(float).tiny)
    elpd = np.where(density > 1e-300, peak + np.log(density), log_likelihood.min(axis=1))
    in_sample = peak + np.log(likelihood.mean(axis=1))
    by_draw = copies @ (weighted / density[:, None] - weights)
    return LeftOut(np.column_stack([elpd, in_sample - elpd, shapes]), by_draw)
