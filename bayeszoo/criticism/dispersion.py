"""Rows that vary more than a likelihood with no scale of its own allows.

The score tests are those of Dean (1992), whose Poisson one is `DeanB` in R's `DCluster`.
"""

from collections.abc import Iterator

import numpy as np
from scipy import special

from bayeszoo.criticism.case import Case
from bayeszoo.data.design import Design
from bayeszoo.findings import Finding, changes_interval
from bayeszoo.properties import Property

# A score's upper tail is heavier than a normal's, hence the wide margin.
MIN_SCORE, MIN_RATIO = 5, 1.1


def extra_poisson_variation(case: Case) -> Iterator[Finding]:
    """The score is Σ [(y − μ)² − y] / √(2 Σ μ²)."""
    rows, (mean, variance) = case.design.training, case.fitted()
    squares = np.square(rows.response - mean) + variance
    score = (squares - rows.response).sum() / np.sqrt(2 * np.square(mean).sum())
    ratio = squares.sum() / mean.sum()
    if score > MIN_SCORE and ratio > MIN_RATIO:
        yield _overdispersion(
            ratio,
            f"Overdispersion: the counts' variance is {ratio:,.1f} times what Poisson allows, so "
            f"the intervals are too narrow. Use {_as_setting(case, 'NegativeBinomial')}.",
        )


def extra_binomial_variation(case: Case) -> Iterator[Finding]:
    """The same for successes y out of n. Under a binomial, each row's term has a mean of zero:

    Σ [(y − np)² + p(y − np) − y(1 − p)] / [p(1 − p)]  /  √(2 Σ n(n − 1))
    """
    rows = case.design.training
    several = rows.arrays["trials"] > 1
    n, y = rows.arrays["trials"][several], rows.response[several]
    p, variance = case.fitted()[:, several]
    expected = n * p * (1 - p)
    # One surprise at a tiny chance would otherwise outweigh all the other rows.
    if not (telling := expected > 0.1).any():
        return
    squares = np.square(y - n * p) + np.square(n) * variance
    excess = (squares + p * (y - n * p) - y * (1 - p))[telling] * n[telling] / expected[telling]
    score = excess.sum() / np.sqrt(2 * (n * (n - 1))[telling].sum())
    ratio = squares.sum() / expected.sum()
    if score > MIN_SCORE and ratio > MIN_RATIO:
        yield _overdispersion(
            ratio,
            f"Overdispersion: the successes' variance is {ratio:,.1f} times what a binomial "
            f"allows, so the intervals are too narrow. Use {_as_setting(case, 'BetaBinomial')}.",
        )


def simulated_overdispersion(case: Case) -> Iterator[Finding]:
    """For counts with zeros or limits, whose variance the score tests do not know."""
    if case.outcome.family.default_scales(1.0):
        return
    simulation = case.simulation
    mean, variance = simulation.replicates.mean(axis=0), simulation.replicates.var(axis=0)
    seen, simulated = (
        (np.square(y - mean) / (variance + variance.mean() / 4 + 1e-9)).sum(axis=-1)
        for y in (simulation.rows.response, simulation.replicates)
    )
    if seen > max(MIN_RATIO * simulated.mean(), simulated.mean() + 4 * simulated.std()):
        ratio = float(seen / simulated.mean())
        yield _overdispersion(
            ratio,
            f"Overdispersion: the counts' variance is {ratio:,.1f} times what the model allows, "
            f"so the intervals are too narrow. Use {overdispersed_family(case.design)}.",
        )


def heterogeneity(case: Case) -> Iterator[Finding]:
    """Cochran's Q, that rows lie farther from the fit than their known errors allow."""
    if case.outcome.family.default_scales(1.0):  # a sigma beside the errors takes up the excess
        return
    rows, (mean, variance) = case.design.training, case.fitted()
    errors = rows.arrays["se"]
    squares = np.square((rows.response - mean) / errors).sum()
    freedom = len(rows) - (variance / errors**2).sum()
    if freedom > 1 and special.chdtrc(freedom, squares) < case.false_alarms:
        yield _overdispersion(
            squares / freedom,
            f"Heterogeneity: the rows' variance is {squares / freedom:,.1f} times what their "
            "standard errors allow, so the intervals are too narrow. Add a group term with a "
            "level for each row, such as (1 | study).",
        )


def overdispersed_family(design: Design) -> str:
    return "BetaBinomial" if "trials" in design.auxiliaries else "NegativeBinomial"


def _as_setting(case: Case, family: str) -> str:
    return family if case.posterior.has(Property.LINEAR_PREDICTOR) else f"family=bz.{family}"


def _overdispersion(ratio: float, message: str) -> Finding:
    """`ratio` is that of the variance to what the model allows."""
    return Finding("overdispersion", message, note=not changes_interval(np.sqrt(ratio)))
