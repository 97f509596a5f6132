"""Checks of times to an event: that hazards fit and are proportional, and that the median came."""

import re
from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy import special

from bayeszoo._support.arrays import Array
from bayeszoo.criticism.case import Case
from bayeszoo.data.counterfactuals import has_levels
from bayeszoo.data.hazards.baselines import CAUSE, TimesByBaseline, strata_of
from bayeszoo.data.rows import Rows
from bayeszoo.data.times import PIECES, entries, kaplan_meier, recorded_times, typical_times
from bayeszoo.errors import listing
from bayeszoo.findings import Finding
from bayeszoo.formula.functions import FACTOR_FUNCTIONS
from bayeszoo.formula.operators import Term
from bayeszoo.formula.terms import term_label
from bayeszoo.models.survival.predictor import BaselinesPredictor
from bayeszoo.models.survival.wording import whose
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.properties import Property
from bayeszoo.terms.strata import MAX_STRATA, strata_in

DRAWS = 100
# A log hazard ratio per standard deviation that drifts by less over the follow-up does no harm,
# and one that drifts by less than the second changes no answer.
MIN_DRIFT, HARMFUL_DRIFT = 0.2, 0.4
# A baseline with so many events is doubted if this share of them come too early or late for it.
FEWEST_TESTED, MISPLACED_EVENTS = 30, 0.1


def median_not_reached(case: Case) -> Iterator[Finding]:
    rows = case.design.training
    times, is_event = typical_times(rows)
    if (left := kaplan_meier(times, is_event, entries(rows), times.max())) > 0.5:
        yield Finding(
            "median_not_reached",
            f"By the last time, {times.max():.4g}, about {left:.0%} have had no event. Median "
            "times beyond it rest on the model alone. Read the ratios, and survival_curves within "
            "that time.",
        )


def missed_baselines(case: Case) -> Iterator[Finding]:
    """A curve of any event on all rows can fit, though that of one cause or stratum does not.

    Each baseline's events are cut into periods. A period expects the sum of the hazards that its
    rows ran in it, and the Poisson deviance of k periods is at most χ² on k − 1 degrees of freedom.
    """
    design, response = case.design, case.design.response
    assert isinstance(response, TimesByBaseline)
    if response.on_hazard or response.has_intervals:  # Cox's baselines bend with their events
        return
    tested = [own for own in response.baselines if own.events >= FEWEST_TESTED]
    missed = []
    for own in tested:
        rows = design.training[strata_of(design.training) == own.stratum]
        ends, seen, expected = _by_period(case.posterior, rows, own.cause)
        deviance = 2 * special.kl_div(seen, expected).sum()
        gaps = np.abs(np.cumsum(seen - expected))
        is_clear = special.chdtrc(len(ends) - 1, deviance) < case.false_alarms / len(tested)
        if is_clear and gaps[at := gaps.argmax()] > MISPLACED_EVENTS * own.events:
            came, due = seen.cumsum()[at], expected.cumsum()[at]
            events = f"{came:,} events{whose(design, own)}"
            missed.append(f"by {ends[at]:,.6g} there were {events}, where it expects {due:,.0f}")
    if missed:
        yield Finding(
            "not_reproduced",
            f"The distribution misses when the events came: {'; '.join(missed[:3])}. So its curves "
            "are wrong early or late. Try distribution='cox'.",
        )


def _by_period(posterior: FormulaPosterior, rows: Rows, cause: int) -> tuple[Array, Array, Array]:
    """The ends of periods with about equally many events, and those seen and expected in each."""
    times, is_event = recorded_times(rows)
    events = times[rows.arrays.get(CAUSE, is_event) == cause + 1]
    ends = np.union1d(
        np.quantile(events, np.arange(1, PIECES) / PIECES, method="lower"), times.max()
    )
    seen = np.bincount(np.searchsorted(ends, events), minlength=len(ends))
    hazards = partial(_hazards, posterior, cause, rows)
    at_exit = hazards(rows.response)
    if (times > rows.response).any():
        # A tied event came, on average, after 1/Δ − 1/(exp Δ − 1) of the hazard Δ of its period.
        every = [
            partial(_hazards, posterior, k, rows) for k in range(len(posterior.design.all_terms))
        ]
        steps = np.array([own(times) - own(rows.response) for own in every])
        total = steps.sum(axis=0).clip(1e-6, 700)
        at_exit += steps[cause] * (1 / total - 1 / np.expm1(total))
    reached = (hazards(np.clip(end, entries(rows), times)) for end in [0, *ends])
    return ends, seen, np.diff([np.minimum(own, at_exit).sum() for own in reached])


def non_proportional_hazards(case: Case) -> Iterator[Finding]:
    """Each cause's hazard is tested, within each stratum."""
    design, family = case.design, case.outcome.family
    if "scale" in family.parameter_formulas:  # which bends the hazards
        return
    strata = strata_in(design)
    spans = dict(zip(design.formula.terms, design.terms.layout.term_columns, strict=True))
    if strata:
        del spans[(strata.by,)]
    if not any(spans.values()):
        return
    x = (design.training.predictors - design.means) / design.scales
    endings = [family.label_ending(name) for name in design.all_terms]
    # A stratum's own columns are constant among those at risk, and would add only rounding.
    x *= np.isin(np.arange(x.shape[1]), np.concatenate([*spans.values()]))
    drifting, worst = {}, dict[Term, float]()
    for cause, ending in enumerate(endings):
        score, information = _score(np.sum([*_sums_by_stratum(case.posterior, x, cause)], axis=0))
        for term, span in spans.items():
            drift = np.linalg.pinv(information[np.ix_(span, span)], hermitian=True) @ score[span]
            p_value = special.chdtrc(len(span), max(drift @ score[span], 0))
            is_clear = p_value < case.false_alarms / len(spans) / len(endings)
            if is_clear and (size := np.abs(drift).max()) > MIN_DRIFT:
                drifting[term_label(term) + ending] = size
                worst[term] = max(size, worst.get(term, 0))
    if drifting:
        yield Finding(
            "non_proportional_hazards",
            f"Hazards are not proportional: the effect of {listing(drifting, 5)} changes over "
            "time. One ratio is then only an average over this follow-up, and the curves are "
            f"wrong early or late. {_remedy(case, sorted(worst, key=lambda term: -worst[term]))}",
            note=max(drifting.values()) < HARMFUL_DRIFT,
        )


def _remedy(case: Case, terms: list[Term]) -> str:
    design = case.design
    if formula := next(filter(None, (_stratified(case, term) for term in terms)), None):
        return (
            f"Give each level a baseline of its own, with the formula {formula!r}, and compare "
            "their curves. Or try distribution='lognormal'."
        )
    if isinstance(design.response, TimesByBaseline):
        return "Try distribution='lognormal', or cut the column into bands within strata()."
    return (
        "Try distribution='lognormal', a Weibull with scale='~ x', or cut the column into bands "
        "for strata()."
    )


def _stratified(case: Case, term: Term) -> str | None:
    """The formula with this term as its strata, if it is a factor that can be."""
    design, (factor, *others) = case.design, term
    column = factor.arguments[0] if factor.function in FACTOR_FUNCTIONS else factor
    if others or strata_in(design) or not (column.is_column and has_levels(design, column.label)):
        return None
    if not (design.formula.intercept and case.posterior.has(Property.EXACT_PREDICTORS)):
        return None
    if design.used[column.label].nunique() > MAX_STRATA:
        return None
    text, strata = case.posterior.model.formula, f"strata({column.source})"
    alone = rf"(?<=[~+])(\s*){re.escape(factor.source)}(?=\s*(\+|$))(?![^(]*\))"
    swapped, count = re.subn(alone, lambda match: match[1] + strata, text)
    if count == 1 and not set("*./^") & set(text):
        return swapped
    return f"{text} - {factor.source} + {strata}"  # where it is not simply one of a sum


def _sums_by_stratum(posterior: FormulaPosterior, x: Array, cause: int) -> Iterator[Array]:
    rows = posterior.design.training
    for code in range(strata_of(rows).max() + 1):
        own = rows[is_inside := strata_of(rows) == code]
        is_own = own.arrays.get(CAUSE, np.isfinite(own.arrays["until"])) == cause + 1
        if is_own.any():
            risks, exits, _, entry = drift_test_inputs(posterior, own, cause)
            yield _sums(x[is_inside], risks, exits, is_own, entry)


def drift_test_inputs(
    posterior: FormulaPosterior, rows: Rows | None = None, cause: int = 0
) -> tuple[Array, Array, Array, Array]:
    """Each row's relative hazard, its exit, whether that is an event, and its entry.

    Intervals and heavy ties leave the order of events unknown, so it is drawn under the model. On
    the scale of the baseline's cumulative hazard, a row's wait is exponential at its own rate.
    """
    rows = posterior.design.training if rows is None else rows
    (times, is_event), entry = recorded_times(rows), entries(rows)
    hazards = partial(_hazards, posterior, cause)
    risks = hazards(rows, np.full(len(rows), np.median(times[is_event])))
    if (times == rows.response).all():
        return risks, times, is_event, entry
    usual = np.argsort(risks)[len(rows) // 2]
    moments, which = np.unique([entry, rows.response, times], return_inverse=True)
    entry, start, end = hazards(rows[np.full(len(moments), usual)], moments)[which]
    risks = risks / risks[usual]
    uniform = np.random.default_rng(posterior.seed_for_simulation()).random(len(rows))
    waits = -np.log1p(uniform * np.expm1(-risks * (end - start))) / risks
    # A vast risk must not round an event back to before its own interval.
    exits = np.maximum(start + waits, np.nextafter(start, end))
    return risks, exits, is_event, entry


def _hazards(posterior: FormulaPosterior, cause: int, rows: Rows, at: Array) -> Array:
    """The posterior mean of each row's cumulative hazard, at a time of its own."""
    predictor = posterior.predictor_on(DRAWS)

    def of_block(block: Rows) -> Array:
        if isinstance(predictor, BaselinesPredictor):
            return predictor.cumulative_hazards(block, block.response)[cause].mean(axis=0)
        return -predictor.log_likelihood(block).clip(max=0).mean(axis=0)

    censored = rows.having(
        response=at, until=np.full(len(at), np.inf), entry=np.full(len(at), np.nan)
    )
    return np.concatenate(posterior.over_blocks(of_block, censored, "", DRAWS))


def drift_score(
    x: Array, risks: Array, times: Array, is_event: Array, entry: Array
) -> tuple[Array, Array]:
    """The score and information for θ in β(t) = β + θ g(t), at θ = 0, with β estimated.

    This is the test of Grambsch and Therneau (1994), as in R's `survival::cox.zph`, with g the
    share of events before t. At each event, the rows at risk have a mean x̄ and a covariance V,
    weighted by their risks. With Uₖ = Σ gᵏ (x − x̄) and Iₖ = Σ gᵏ V, the two are U₁ − I₁ I₀⁻¹ U₀
    and I₂ − I₁ I₀⁻¹ I₁. Strata add up their own Uₖ and Iₖ.
    """
    return _score(_sums(x, risks, times, is_event, entry))


def _score(sums: Array) -> tuple[Array, Array]:
    (u_0, u_1, _), (i_0, i_1, i_2) = sums[:, 0], sums[:, 1:]
    explained = i_1 @ np.linalg.pinv(i_0, hermitian=True)
    return u_1 - explained @ u_0, i_2 - explained @ i_1


def _sums(x: Array, risks: Array, times: Array, is_event: Array, entry: Array) -> Array:
    """For k from 0 to 2, Uₖ above Iₖ."""
    moments, which, events = np.unique(times[is_event], return_inverse=True, return_counts=True)
    g = (np.cumsum(events) - events / 2) / events.sum() - 0.5
    # A row is at risk from the first of these moments up to, but not at, the second.
    first, last = (np.searchsorted(moments, ends, side="right") for ends in (entry, times))
    changes, weighted = (
        np.zeros((len(moments) + 1, x.shape[1] + 1)),
        np.c_[risks, risks[:, None] * x],
    )
    np.add.at(changes, last, weighted)
    np.add.at(changes, first, -weighted)
    totals = changes[::-1].cumsum(axis=0)[::-1][1:]
    means = totals[:, 1:] / totals[:, :1]

    def information(factors: Array) -> Array:
        exposure = np.r_[0, np.cumsum(factors * events / totals[:, 0])]
        squares = x.T * (risks * (exposure[last] - exposure[first])) @ x
        return squares - means.T * (factors * events) @ means

    residuals = x[is_event] - means[which]
    return np.array([np.vstack([g[which] ** k @ residuals, information(g**k)]) for k in range(3)])
