"""The list of checks on a fit. What they find never changes whether the draws can be trusted."""

from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from types import UnionType

from bayeszoo.criticism import dispersion, hazards, identifiability, point_masses
from bayeszoo.criticism.case import Case
from bayeszoo.criticism.dependence import dependent_rows
from bayeszoo.criticism.dependence.space import empty_areas
from bayeszoo.criticism.influence import influential_rows
from bayeszoo.criticism.local_fit import local_fit
from bayeszoo.criticism.outliers import outliers
from bayeszoo.criticism.predictive_checks import PredictiveChecks
from bayeszoo.criticism.prior_conflict import prior_conflict
from bayeszoo.criticism.spread import unequal_spread
from bayeszoo.criticism.statistics import CHECKED_RANGE
from bayeszoo.data.hazards.baselines import TimesByBaseline
from bayeszoo.data.responses import Classes, Counts, Response
from bayeszoo.data.times import Times
from bayeszoo.errors import InputError
from bayeszoo.findings import Finding
from bayeszoo.models.mixture.findings import component_findings
from bayeszoo.models.mixture.outcome import MixtureOutcome
from bayeszoo.models.regression.measured_predictor import MeasuredPredictor
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.properties import NOTHING
from bayeszoo.properties import Property as P
from bayeszoo.terms.process import Process

# How often all the checks together may speak against a right model, and one test's usual share.
# No fit meets them all, and a finding must also be large to count, so far fewer do.
BUDGET, SHARE = 0.06, 0.003
CHECKED_DRAWS = 20


@dataclass(frozen=True)
class Check:
    """A function that finds fault with a fit, and the fits that it applies to.

    Attributes:
        codes: Those that it raises, with spaces between. None if they are a model's own.
        needs: What must be true of the fit.
        false_alarms: Its share of the `BUDGET`. It is zero if it goes by a size, and not by a test.
        unless: It is skipped if this is true of the fit.
        response: The kind of response that it is for.
        auxiliary: A setting that the model must have been given, such as `"se"`.
        needs_draws: Whether it reads the draws, which must then have passed their own checks.
        simulates: If so, it is skipped where the fit is too wild to simulate from.
    """

    run: Callable[[Case], Iterable[Finding]]
    codes: str | None
    needs: P = NOTHING
    false_alarms: float = 0.0
    _: KW_ONLY
    unless: P = NOTHING
    response: type[Response] | UnionType = Response
    auxiliary: str | None = None
    min_rows: int = 0
    needs_draws: bool = True
    simulates: bool = False

    def applies_to(self, posterior: FormulaPosterior) -> bool:
        design = posterior.design
        return (
            posterior.has(self.needs)
            and not (self.unless and posterior.has(self.unless))
            and isinstance(design.response, self.response)
            and (self.auxiliary is None or self.auxiliary in design.auxiliaries)
            and len(design.training) >= self.min_rows
            and (posterior.sampling_verdict.ok or not self.needs_draws)
        )


def criticise(posterior: FormulaPosterior, only: Check | None = None) -> list[Finding]:
    findings, predictive = list[Finding](), posterior.once(PredictiveChecks)
    for check in [only] if only else CHECKS:
        if check.applies_to(posterior):
            found = frozenset(finding.code for finding in findings)
            try:
                findings += check.run(Case(posterior, predictive, check.false_alarms, found))
            except InputError:
                if not check.simulates:
                    raise
    return findings


def _design_findings(case: Case) -> Iterable[Finding]:
    return case.posterior.model.design_findings(case.design)


def _misfit(case: Case) -> Iterable[Finding]:
    return case.posterior.model.misfit(case.design, case.posterior.stacked, case.fitted)


def _of_components(case: Case) -> Iterable[Finding]:
    outcome, draws = case.posterior.outcome, case.posterior.stacked
    return (
        component_findings(outcome, draws, case.found)
        if isinstance(outcome, MixtureOutcome)
        else ()
    )


def _coarse_integral(case: Case) -> Iterable[Finding]:
    predictor = case.posterior.predictor_on(CHECKED_DRAWS)
    return predictor.coarse_integral() if isinstance(predictor, MeasuredPredictor) else ()


def _coarse_lattices(case: Case) -> Iterable[Finding]:
    for term in case.design.special_of(Process):
        yield from term.findings(case.design.training, case.posterior.stacked)


def _not_reproduced(case: Case) -> Iterable[Finding]:
    return case.predictive.check.findings() if case.design.formula.response else ()


def _miscalibrated(case: Case) -> Iterable[Finding]:
    ranks = case.design.formula.response and case.predictive.held_out_ranks
    return ranks.findings(case.false_alarms) if ranks else ()


_of_table = partial(Check, needs_draws=False)
_of_replicates = partial(Check, simulates=True)
_of_residuals = partial(Check, simulates=True, min_rows=20)

_LINEAR = P.REGRESSION | P.LINEAR_PREDICTOR
# Rows that are no random sample have intervals that already allow for their spread and clusters.
_SAMPLED = P.REGRESSION | P.RANDOM_SAMPLE
_PLAIN = P.PLAIN_LIKELIHOOD | P.RANDOM_SAMPLE
_WHOLE = P.FULL_DISTRIBUTION | P.RANDOM_SAMPLE

DEPENDENCE = _of_residuals(
    dependent_rows, "autocorrelation spatial_residuals clustered_residuals", _SAMPLED, 3 * SHARE
)

# In the order of the verdict. A check may keep silent on what an earlier one has found.
CHECKS = [
    _of_table(_design_findings, None),
    _of_table(
        identifiability.redundancy,
        "constant_column identifier more_columns_than_rows collinearity",
        _LINEAR,
    ),
    _of_table(identifiability.separation, "empty_class separation", _LINEAR),
    _of_table(hazards.median_not_reached, "median_not_reached", response=Times),
    _of_table(identifiability.few_groups, "few_groups", P.REGRESSION),
    _of_table(empty_areas, "empty_areas", _LINEAR),
    Check(_coarse_integral, None, unless=P.EXACT_PREDICTORS),
    # Also where the draws have failed, since a coarse lattice may be why.
    Check(_coarse_lattices, None, P.REGRESSION, needs_draws=False),
    Check(_of_components, None, needs_draws=False),
    Check(_misfit, None, _PLAIN),
    Check(dispersion.extra_poisson_variation, "overdispersion", _PLAIN | P.POISSON_VARIANCE),
    Check(dispersion.extra_binomial_variation, "overdispersion", _PLAIN | P.BINOMIAL_VARIANCE),
    # A large share, since a meta-analysis has few rows and much to lose.
    Check(
        dispersion.heterogeneity,
        "overdispersion",
        _PLAIN | _LINEAR | P.NORMAL_NOISE,
        0.02,
        auxiliary="se",
    ),
    Check(outliers, "outliers", _PLAIN | P.NORMAL_NOISE, SHARE),
    Check(prior_conflict, "prior_conflict"),
    # Its mode must be that of the table whose mean it is set beside, and of plain slopes.
    Check(
        identifiability.near_separation,
        "separation",
        _SAMPLED | P.COMPLETE_TABLE | P.FIXED_EFFECTS,
        response=Counts | Classes,
    ),
    DEPENDENCE,
    _of_residuals(
        local_fit, "missed_curve local_misfit missed_interaction", P.REGRESSION, 3 * SHARE
    ),
    _of_residuals(unequal_spread, "unequal_spread", _SAMPLED | _WHOLE, SHARE),
    _of_residuals(point_masses.excess_zeros, "excess_zeros", _SAMPLED, SHARE, response=Counts),
    _of_residuals(
        dispersion.simulated_overdispersion,
        "overdispersion",
        _SAMPLED,
        response=Counts,
        unless=P.PLAIN_LIKELIHOOD,
    ),
    _of_residuals(point_masses.at_limits, "pile_at_limit", _SAMPLED | _WHOLE | P.MEASURED_RESPONSE),
    _of_replicates(_not_reproduced, "not_reproduced", _WHOLE, 1 - CHECKED_RANGE),
    _of_replicates(_miscalibrated, "miscalibrated", _WHOLE, SHARE),
    Check(
        hazards.non_proportional_hazards,
        "non_proportional_hazards",
        _SAMPLED | P.PROPORTIONAL_HAZARDS,
        SHARE,
    ),
    Check(
        hazards.missed_baselines, "not_reproduced", _SAMPLED, SHARE / 2, response=TimesByBaseline
    ),
    Check(influential_rows, "influential_rows", P.PARAMETRIC | P.CONDITIONAL | P.RANDOM_SAMPLE),
]
