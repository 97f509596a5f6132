"""Chains of trees, which never mix fully, judged by the error that this leaves in predictions.

At one row, let W be the mean variance of the fitted value within M independent chains, and B the
variance between their means. Their overall mean then has the variance B / M, against the
posterior's W + B. One row's B is rough, and its ratio too low on average, so both are first
summed over the rows:

    error = √(Σ B / Σ (W + B) / M),

in posterior standard deviations. So many independent draws, 1 / error², would leave the same.
"""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from bayeszoo.diagnostics.pooling import MIN_SIZE
from bayeszoo.findings import Finding

SAMPLER = "backfitting"
MAX_ERROR = MIN_SIZE**-0.5  # as for imputations
LIMITS = (
    "That check does not show that the chains explored the whole posterior, nor that they agree "
    "on the parameters or on rows unlike the table's."
)


def are_in(trace: xr.DataTree) -> bool:
    return bool(trace.attrs.get("sampler") == SAMPLER)


def prediction_error(trace: xr.DataTree) -> float:
    """Of a typical fitted value, in its posterior standard deviations. NaN for one chain."""
    if (chains := trace["posterior"].sizes["chain"]) == 1:
        return np.nan
    means, variances = (trace[SAMPLER][k].values.reshape(chains, -1) for k in ("mean", "variance"))
    between, within = means.var(axis=0, ddof=1).sum(), variances.mean(axis=0).sum()
    return float(np.sqrt(between / (between + within) / chains))


def measured(trace: xr.DataTree) -> str:
    """What the check found, as a clause."""
    if np.isnan(error := prediction_error(trace)):
        return "one chain of trees cannot be checked, since it has no other to disagree with"
    return (
        f"the chains' disagreement leaves a typical fitted value with a Monte Carlo error of "
        f"{error:.2f} of its posterior sd (limit {MAX_ERROR:.2f})"
    )


def tree_findings(trace: xr.DataTree) -> Iterator[Finding]:
    seen = measured(trace)
    seen = f"{seen[0].upper()}{seen[1:]}."
    if prediction_error(trace) <= MAX_ERROR:
        meaning = "So another seed would predict much the same, though trees never mix fully."
        yield Finding("tree_chains", f"{seen} {meaning} {LIMITS}", note=True)
    else:
        advice = "Take more chains, such as chains=8, or more trees, such as trees=200."
        yield Finding("tree_chains", f"{seen} {advice}", fatal=True)
