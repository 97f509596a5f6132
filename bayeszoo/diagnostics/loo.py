"""Leave-one-out cross-validation by Pareto-smoothed importance sampling."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from scipy.special import logsumexp, softmax

from bayeszoo.arrays import Array
from bayeszoo.diagnostics.verdict import MAX_PARETO_K
from bayeszoo.errors import listing
from bayeszoo.text import counted


@dataclass(frozen=True, eq=False)
class Loo:
    """How well a model predicts each row from all the others.

    Attributes:
        pointwise: By row, its `elpd`, its share `p` of the effective number of parameters, and the
            `pareto_k` of its weights. Above 0.7, that row's estimate is too hopeful.
        mcse: The Monte Carlo error of `elpd`.
    """

    pointwise: pd.DataFrame
    mcse: float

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
        return self.pointwise["elpd"]

    @property
    def pareto_k(self) -> pd.Series:
        return self.pointwise["pareto_k"]

    @property
    def ok(self) -> bool:
        """Whether every row's estimate is reliable."""
        return not self.doubts

    @property
    def doubts(self) -> str:
        if not len(rows := self.pareto_k.index[self.pareto_k > MAX_PARETO_K]):
            return ""
        return (
            f"Leave-one-out is unreliable for {counted(len(rows), 'row')} with a Pareto k above "
            f"{MAX_PARETO_K} ({listing(rows, 5)}), and probably too hopeful."
        )

    def __repr__(self) -> str:
        figures = f"elpd {self.elpd:.1f} ± {self.se:.1f}; {self.p:.1f} effective parameters."
        return f"{figures} {self.doubts}".strip()


def leave_one_out_weights(log_likelihood: Array) -> tuple[Array, Array]:
    """From (row, draw) log likelihoods: log weights that undo each row, and their Pareto k."""
    log_weights, shapes = np.empty_like(log_likelihood), np.empty(len(log_likelihood))
    for row, values in enumerate(log_likelihood):
        try:
            with np.errstate(all="ignore"):
                log_weights[row], shapes[row] = array_stats.psislw(values)
        except ValueError:  # too few draws, or a tail of equal values
            shapes[row] = np.nan
        if not np.isfinite(shapes[row]):
            log_weights[row] = -values - logsumexp(-values)
            shapes[row] = 0.0 if np.ptp(values) < 1e-3 else np.inf
    return log_weights, shapes


def leave_one_out(log_likelihood: Array) -> tuple[Array, Array]:
    """A row of (elpd, p, k) for each row, and each draw's part in the error of their total."""
    log_weights, shapes = leave_one_out_weights(log_likelihood)
    elpd = logsumexp(log_weights + log_likelihood, axis=1)
    in_sample = logsumexp(log_likelihood, axis=1) - np.log(log_likelihood.shape[1])
    influence = softmax(log_weights + log_likelihood, axis=1) - np.exp(log_weights)
    return np.column_stack([elpd, in_sample - elpd, shapes]), influence.sum(axis=0)
