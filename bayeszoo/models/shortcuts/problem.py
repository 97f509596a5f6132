"""The shortcuts in turn. Each leaves a problem as it is, unless the outcome allows it."""

from dataclasses import replace
from functools import partial

import pymc as pm

from bayeszoo.data.rows import Rows
from bayeszoo.graphs.problem import Problem
from bayeszoo.models.regression.linear_predictor import centred_intercept
from bayeszoo.models.regression.outcome import Outcome
from bayeszoo.models.regression.perfect_fit import require_noise
from bayeszoo.models.regression.reuse import graph_for
from bayeszoo.models.shortcuts.conjugate import sufficient_rows, with_closed_form
from bayeszoo.models.shortcuts.dispersion_funnel import given_dispersion
from bayeszoo.models.shortcuts.intercept_funnel import intercept_given_memory
from bayeszoo.models.shortcuts.latent_gaussian import latent_gaussian_of
from bayeszoo.models.shortcuts.non_centring import with_latent_terms
from bayeszoo.models.shortcuts.normal_groups.likelihood import collapse_of
from bayeszoo.models.shortcuts.rowwise import with_rowwise_likelihood
from bayeszoo.models.shortcuts.shrinkage_funnel import with_shrunk_slopes
from bayeszoo.models.shortcuts.visit_regressions import with_visit_regressions
from bayeszoo.priors.monotonic import Monotonic
from bayeszoo.priors.prior import Prior
from bayeszoo.priors.shrinkage import Horseshoe
from bayeszoo.properties import Property


def quickest_problem(outcome: Outcome, rows: Rows) -> Problem:
    family = outcome.family
    outcome.priors.require_identified(outcome.design)
    require_noise(outcome, rows, family.row_noise(rows))
    if outcome.has(Property.INDEPENDENT_ROWS):
        model = graph_for(outcome, sufficient_rows(outcome, rows))
        row_weights = model["multiplicity"]
    else:
        model, row_weights = outcome.graph(rows), None
    multimodal = isinstance(family.shrinkage, Horseshoe)
    unimodal = not multimodal and family.log_concave and not _may_have_second_mode(outcome)
    own = outcome.reparameterisations(rows, model)
    problem = Problem(
        model, row_weights, own, unimodal=unimodal, multimodal=multimodal, is_stated=True
    )
    for shortcut in (
        _with_round_coefficients,
        with_visit_regressions,
        _with_true_values,
        _with_effects,
        with_closed_form,
        with_rowwise_likelihood,
    ):
        problem = shortcut(problem, outcome, rows)
    return problem


def _with_effects(problem: Problem, outcome: Outcome, rows: Rows) -> Problem:
    terms = [term for part in outcome.priors.parts for term in part.latent]
    if not all(term.is_independent for term in terms):
        structure = partial(latent_gaussian_of, problem.model, outcome)
        return replace(problem, latent=tuple(t.name for t in terms), latent_gaussian=structure)
    if (collapse := collapse_of(outcome, rows)) is None:
        return with_latent_terms(problem, outcome, rows)
    latent = tuple(term.name for term in outcome.priors.latent)
    deferred = partial(with_latent_terms, outcome=outcome, rows=rows)
    return replace(problem, latent=latent, collapse=collapse, deferred=deferred)


def _with_true_values(problem: Problem, outcome: Outcome, rows: Rows) -> Problem:
    if not (outcome.measurement and (truth := outcome.measurement.truth).varying):
        return problem
    stand_in = problem.model.rvs_to_values[problem.model[truth.variable]]
    change = truth.measurements.without_funnel(stand_in)
    return replace(problem, reparameterisations=(*problem.reparameterisations, change))


def _with_round_coefficients(problem: Problem, outcome: Outcome, rows: Rows) -> Problem:
    model, earlier = problem.model, problem.reparameterisations
    if found := given_dispersion(outcome, rows, model):
        return replace(problem, reparameterisations=(*earlier, *found))
    all_terms = outcome.design.all_terms.values()
    centred = [r for terms in all_terms for r in centred_intercept(terms, rows, model)]
    centred += intercept_given_memory(outcome, rows, model)
    unmixed = [r for part in outcome.priors.parts for r in part.slopes.unmixing(model)]
    problem = replace(problem, reparameterisations=(*earlier, *centred, *unmixed))
    return with_shrunk_slopes(problem, outcome, rows)


def _may_have_second_mode(outcome: Outcome) -> bool:
    """A prior that pulls against the data can make one, and so can a second formula."""
    family, priors = outcome.family, outcome.priors
    # A formula with ratios of its own, as a competing cause's, is one more regression beside η.
    settings = [own for name, own in family.own_settings.items() if name not in family.ratios]
    heavy_tailed = (pm.Cauchy, pm.StudentT, pm.HalfCauchy, pm.HalfStudentT, pm.LogNormal)
    return (
        any(prior.family in heavy_tailed for prior in priors.of_coefficients)
        or not all(layer.keeps_concavity for layer in outcome.observation.layers)
        or any(isinstance(setting, Prior | str) for setting in settings)
        or any(isinstance(prior, Monotonic) for prior in priors.of_coefficients)
        or bool(priors.scales and (family.intercept or family.coefficients))
    )
