"""Sampling the `sigma` of `unstr()` as that of each visit's regression on the visits before it.

Strong correlations tie σ and the partial correlations tanh z into a curved ridge. The geometric
mean τ of those regressions' residual standard deviations is nearly independent of them, and over p
visits,

    log σ = log τ + Σ log cosh z / p.
"""

from dataclasses import replace

import pymc as pm
import pytensor.tensor as pt

from bayeszoo.data.rows import Rows
from bayeszoo.graphs.problem import Problem, Reparameterisation
from bayeszoo.models.regression.outcome import Outcome
from bayeszoo.observation.unstructured import PARTIAL, UnstructuredNoise


def with_visit_regressions(problem: Problem, outcome: Outcome, rows: Rows) -> Problem:
    noise, model = outcome.observation, problem.model
    if not isinstance(noise, UnstructuredNoise):
        return problem
    if model.rvs_to_transforms.get(model["sigma"]) is not pm.distributions.transforms.log:
        return problem
    level, partial = (model.rvs_to_values[model[name]] for name in ("sigma", PARTIAL))
    change = Reparameterisation(level, level + pt.log(pt.cosh(partial)).sum() / len(noise.visits))
    return replace(problem, reparameterisations=(*problem.reparameterisations, change))
