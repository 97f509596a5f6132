"""Signs that a likelihood does not suit the data. Each is rare when the model is right."""

from collections.abc import Iterator

import numpy as np
from scipy import stats

from bayeszoo._support.arrays import Array
from bayeszoo._support.text import counted
from bayeszoo.data.design import Design
from bayeszoo.data.rows import Rows
from bayeszoo.data.times import entries, kaplan_meier, typical_times
from bayeszoo.errors import listing
from bayeszoo.findings import FALSE_ALARM, Finding, changes_interval

# The spread of so few groups is known mostly from its prior.
FEW_GROUPS = 4


def overdispersion(rows: Rows, fitted: Array) -> Iterator[Finding]:
    """Dean's score test, that counts vary more around their means than Poisson allows."""
    mean, variance = fitted
    squares = np.square(rows.response - mean) + variance
    score = (squares - rows.response).sum() / np.sqrt(2 * np.square(mean).sum())
    ratio = squares.sum() / mean.sum()
    # The score's upper tail is heavier than a normal's, hence the wide margin.
    if score > 5 and ratio > 1.1:
        yield Finding(
            "overdispersion",
            f"Overdispersion: the counts' variance is {ratio:,.1f} times what Poisson allows, so "
            "the intervals are too narrow. Use NegativeBinomial.",
            note=not changes_interval(np.sqrt(ratio)),
        )


def extra_binomial_variation(rows: Rows, fitted: Array) -> Iterator[Finding]:
    """The same for successes y out of n. Under a binomial, each row's term has a mean of zero:

    Σ [(y − np)² + p(y − np) − y(1 − p)] / [p(1 − p)]  /  √(2 Σ n(n − 1))
    """
    several = rows.arrays["trials"] > 1
    n, y = rows.arrays["trials"][several], rows.response[several]
    p, variance = fitted[:, several]
    expected = n * p * (1 - p)
    # One surprise at a tiny chance would otherwise outweigh all the other rows.
    if not (telling := expected > 0.1).any():
        return
    squares = np.square(y - n * p) + np.square(n) * variance
    excess = (squares + p * (y - n * p) - y * (1 - p))[telling] * n[telling] / expected[telling]
    score = excess.sum() / np.sqrt(2 * (n * (n - 1))[telling].sum())
    ratio = squares.sum() / expected.sum()
    if score > 5 and ratio > 1.1:
        yield Finding(
            "overdispersion",
            f"Overdispersion: the successes' variance is {ratio:,.1f} times what a binomial "
            "allows, so the intervals are too narrow. Use BetaBinomial.",
            note=not changes_interval(np.sqrt(ratio)),
        )


def outliers(
    rows: Rows, fitted: Array, sigma: float, remedy: str = "use Robust"
) -> Iterator[Finding]:
    """Residuals too large for normal noise, measured against the spread of the other rows."""
    mean, variance = fitted
    leverage = np.minimum(variance / sigma**2, 0.9)
    residuals = (rows.response - mean) / np.sqrt(1 - leverage)
    # Suspects are set aside together, or several outliers would hide each other.
    suspect = np.abs(residuals) > 4 * np.median(np.abs(residuals)) / stats.norm.ppf(0.75)
    suspect[np.abs(residuals).argmax()] = True
    if (freedom := (1 - leverage[~suspect]).sum()) < 3 or suspect.mean() > 0.3:
        return
    spread = np.sqrt(np.square(rows.response - mean)[~suspect].sum() / freedom)
    sizes = np.abs(residuals) / max(spread, 1e-6 * sigma)
    far = np.flatnonzero(sizes > stats.t.isf(FALSE_ALARM / 2 / len(rows), freedom))
    if len(far):
        worst_first = rows.index[far[np.argsort(-sizes[far])]]
        farthest = np.abs(rows.response - mean)[far].max()
        kept = np.delete(np.arange(len(rows)), far)
        without = np.square(rows.response - mean)[kept].sum() / (1 - leverage[kept]).sum()
        # They count by how much they widen every interval. One that moves a slope is influential.
        widening = np.sqrt(np.square(rows.response - mean).sum() / (1 - leverage).sum())
        widening /= max(np.sqrt(without), 1e-6 * sigma)
        yield Finding(
            "outliers",
            f"Outliers: {counted(len(far), 'row')}, with index {listing(worst_first, 5)}, up to "
            f"{farthest:.3g} from the fit, which is {farthest / sigma:.1f} times sigma. They widen "
            f"the intervals by {widening - 1:,.0%}. Check for errors, or {remedy}.",
            note=not changes_interval(max(widening, 1.0)),
        )


def heterogeneity(design: Design, fitted: Array) -> Iterator[Finding]:
    """Cochran's Q, that rows lie farther from the fit than their known errors allow."""
    rows, (mean, variance) = design.training, fitted
    errors = rows.arrays["se"]
    squares = np.square((rows.response - mean) / errors).sum()
    freedom = len(rows) - (variance / errors**2).sum()
    # Far less caution than elsewhere, since a meta-analysis has few rows and much to lose.
    if freedom > 1 and stats.chi2.sf(squares, freedom) < 0.02:
        yield Finding(
            "overdispersion",
            f"Heterogeneity: the rows' variance is {squares / freedom:,.1f} times what their "
            "standard errors allow, so the intervals are too narrow. Add a group term with a "
            "level for each row, such as (1 | study).",
            note=not changes_interval(np.sqrt(squares / freedom)),
        )


def few_groups(design: Design, has_chosen_prior: bool) -> Iterator[Finding]:
    terms = [groups for terms in design.all_terms.values() for groups in terms.groups.values()]
    if few := {
        groups.name: len(groups.levels) for groups in terms if len(groups.levels) <= FEW_GROUPS
    }:
        counts = " and ".join(f"{name!r} has only {count}" for name, count in few.items())
        remedy = " Enter it as an ordinary factor, or choose that prior with sd=."
        yield Finding(
            "few_groups",
            f"Few groups: {counts}, so the prior sets how far groups may vary, and with that the "
            f"interval of any mean over their population.{'' if has_chosen_prior else remedy}",
            note=has_chosen_prior,
        )


def median_not_reached(rows: Rows) -> Iterator[Finding]:
    times, is_event = typical_times(rows)
    if (left := kaplan_meier(times, is_event, entries(rows), times.max())) > 0.5:
        yield Finding(
            "median_not_reached",
            f"By the last time, {times.max():.4g}, about {left:.0%} have had no event. Median "
            "times beyond it rest on the model alone. Read the ratios, and survival_curves within "
            "that time.",
        )
