"""Rows that lie too far from the fit for normal noise."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from bayeszoo._support.arrays import Array
from bayeszoo._support.text import counted
from bayeszoo.criticism.case import Case
from bayeszoo.errors import listing
from bayeszoo.findings import Finding, changes_interval
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.properties import Property


def outliers(case: Case) -> Iterator[Finding]:
    """Residuals are measured against the spread of the other rows."""
    posterior, rows = case.posterior, case.design.training
    if "sigma" in case.outcome.family.parameter_formulas or "se" in case.design.auxiliaries:
        return
    sigma = case.outcome.family.fixed.get("sigma") or float(posterior.stacked["sigma"].mean())
    mean, variance = case.fitted()
    errors = rows.response - mean
    if not posterior.has(Property.INDEPENDENT_ROWS):  # other rows then say more of some than others
        errors *= sigma / _noise_sd(posterior)
    leverage = np.minimum(variance / sigma**2, 0.9)
    if leverage.mean() > 0.6:  # the fit follows each row, and leaves too little to judge it by
        return
    residuals = errors / np.sqrt(1 - leverage)
    # Suspects are set aside together, or several outliers would hide each other.
    suspect = np.abs(residuals) > 4 * np.median(np.abs(residuals)) / special.ndtri(0.75)
    suspect[np.abs(residuals).argmax()] = True
    if (freedom := (1 - leverage[~suspect]).sum()) < 3 or suspect.mean() > 0.3:
        return
    spread = np.sqrt(np.square(errors)[~suspect].sum() / freedom)
    sizes = np.abs(residuals) / max(spread, 1e-6 * sigma)
    far = np.flatnonzero(sizes > -special.stdtrit(freedom, case.false_alarms / 2 / len(rows)))
    if len(far):
        worst_first = rows.index[far[np.argsort(-sizes[far])]]
        farthest = np.abs(errors)[far].max()
        kept = np.delete(np.arange(len(rows)), far)
        without = np.square(errors)[kept].sum() / (1 - leverage[kept]).sum()
        # They count by how much they widen every interval. One that moves a slope is influential.
        widening = np.sqrt(np.square(errors).sum() / (1 - leverage).sum())
        widening /= max(np.sqrt(without), 1e-6 * sigma)
        remedy = (
            "use Robust" if posterior.has(Property.LINEAR_PREDICTOR) else "use family=bz.Robust"
        )
        if not posterior.has(Property.INDEPENDENT_ROWS):  # Robust takes no such noise
            remedy = "transform the response"
        yield Finding(
            "outliers",
            f"Outliers: {counted(len(far), 'row')}, with index {listing(worst_first, 5)}, up to "
            f"{farthest:.3g} from the fit, which is {farthest / sigma:.1f} times sigma. They widen "
            f"the intervals by {widening - 1:,.0%}. Check for errors, or {remedy}.",
            note=not changes_interval(max(widening, 1.0)),
        )


def _noise_sd(posterior: FormulaPosterior) -> Array:
    """Each row's, at the posterior mean. Normal noise has the cumulant (t sd)² / 2."""
    middle = {name: draws.mean(axis=0, keepdims=True) for name, draws in posterior.stacked.items()}
    predictor = posterior.model.predictor(posterior.design, middle)
    return np.sqrt(2 * predictor.noise_cumulant(posterior.design.training, 1)[0])
