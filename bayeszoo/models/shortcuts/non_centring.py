"""Sampling latent terms as standardised distances from their conditional posteriors.

Let one unit's effects u have the prior precision Q, and let the likelihood be about normal in them,
with precision H and right-hand side b given all earlier coefficients. Samplers then move z, where

    u = L⁻ᵀ (L⁻¹ b + z),    L Lᵀ = H + Q.

With no data this is the non-centred form, and with much data the centred one, so the funnel is
undone in both cases: the partial non-centring of Papaspiliopoulos, Roberts and Sköld (2007). For
the largest term under normal noise z is exactly standard normal, which amounts to integrating u
out. H and b come from a quick approximate fit, whose errors cost speed but change no posterior.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from scipy import sparse

from bayeszoo._support.arrays import Array
from bayeszoo.data.design import Design
from bayeszoo.data.rows import Rows
from bayeszoo.graphs import triangles
from bayeszoo.graphs.graph import Tensor
from bayeszoo.graphs.ops import matrix_product
from bayeszoo.graphs.problem import Problem, Reparameterisation
from bayeszoo.models.regression.outcome import Outcome
from bayeszoo.models.regression.spreads import spreads
from bayeszoo.models.shortcuts import working
from bayeszoo.models.shortcuts.nesting import nesting_of
from bayeszoo.models.shortcuts.quasi_likelihood import (
    Approximation,
    block_diagonal,
    diagonal_blocks,
    fit_quasi_likelihood,
)
from bayeszoo.observation.links import IDENTITY
from bayeszoo.priors.resolved import PRIOR_WIDTH
from bayeszoo.properties import Property
from bayeszoo.terms.latent import Latent

# So many coefficients are few enough for samplers to learn all their correlations.
MAX_LEARNT = 200


@dataclass(frozen=True, kw_only=True)
class NonCentring(Reparameterisation):
    """One term's, with the H and the b that it was made from."""

    information: triangles.Triangle
    right_sides: list[Tensor]


def with_latent_terms(problem: Problem, outcome: Outcome, rows: Rows) -> Problem:
    """A regression's problem, with a reparameterisation for each of its latent terms."""
    priors = outcome.priors
    secondary = [term for formula in priors.formulas.values() for term in formula.latent]
    changes = [of_secondary_term(problem.model, term, rows) for term in secondary]
    if priors.latent:
        problem = _with_main_terms(problem, outcome, rows)
    return replace(
        problem,
        reparameterisations=(*changes, *problem.reparameterisations),
        latent=tuple(term.name for term in (*priors.latent, *secondary)),
    )


def _with_main_terms(problem: Problem, outcome: Outcome, rows: Rows) -> Problem:
    model, terms = problem.model, outcome.priors.latent
    additive = working.has_even_noise(outcome.family)
    approximation = _approximate(outcome, rows)
    # The approximation's intercept is free even where cutpoints take its place.
    level = outcome.level(model.named_vars) - outcome.level(approximation.parameters)
    fixed = pt.zeros(terms[0].copies, "float64") + level
    if "coefficients" in model:
        fixed = pt.concatenate([fixed, model["coefficients"].ravel()])
    precision_ratio = working.precision_ratio(outcome, model, approximation.parameters)

    # A dense basis is orthogonal only if all rows weigh the same.
    alike = Property.PLAIN_LIKELIHOOD | Property.RANDOM_SAMPLE | Property.INDEPENDENT_ROWS
    even_rows = additive and outcome.has(alike) and not outcome.family.parameter_formulas
    last_is_standard = even_rows or not terms[-1].is_dense
    learnt = int((np.cumsum([term.size for term in terms]) <= MAX_LEARNT).sum())
    standard = terms[min(len(terms) - 1, learnt) if last_is_standard else learnt :]
    changes = of_main_terms(model, terms, approximation, fixed, precision_ratio)
    return replace(
        problem,
        reparameterisations=(*changes, *problem.reparameterisations),
        standard=sum(term.size for term in standard),
        integrated=even_rows and isinstance(model["y"].owner.op, pm.Normal) and len(standard) == 1,
        nesting=nesting_of(model, outcome, rows, approximation, precision_ratio),
    )


def _approximate(outcome: Outcome, rows: Rows) -> Approximation:
    return fit_quasi_likelihood(
        working.working_likelihood(outcome, rows),
        rows,
        outcome.priors.latent,
        level=working.starting_level(outcome, rows),
        whitener=_fixed_whitener(outcome.design)
        / (PRIOR_WIDTH * spreads(outcome.family, outcome.design).coefficients),
        reach=np.inf if outcome.family.link_function is IDENTITY else 2.0,
    )


def _fixed_whitener(design: Design) -> Array:
    """The default prior of the slopes, with an intercept that is free, or else held at zero."""
    whitener = np.eye(1 + len(design.labels))
    whitener[0] = 1e-3 * np.r_[1, design.means] if design.formula.intercept else 1e6 * whitener[0]
    if design.labels:
        axes = design.terms.geometry.whitened(np.arange(len(design.labels)))
        mixing = whitener[1:, 1:] if axes.mixing is None else axes.mixing
        whitener[1:, 1:] = axes.scales[:, None] * mixing
    return whitener


def of_main_terms(
    model: pm.Model,
    terms: Sequence[Latent],
    approximation: Approximation,
    fixed: Tensor,
    precision_ratio: Tensor,
) -> tuple[Reparameterisation, ...]:
    """One for each term, given the terms before it.

    Args:
        fixed: The intercept and slopes, flat, in the model's random variables.
        precision_ratio: The likelihood's curvature, as a multiple of the approximation's.
    """
    last, full, point = approximation.spans[-1], approximation.information, approximation.point
    # The earlier terms see what is left once the last is integrated out: a Schur complement.
    cross = full[last, : last.start]
    own = diagonal_blocks(full[last, last], terms[-1].width) + approximation.priors[-1]
    inverse = block_diagonal(np.linalg.inv(own))
    reduced = (full[: last.start, : last.start] - cross.T @ (inverse @ cross)).tocsr()

    changes, earlier = [], fixed
    for term, span, prior in zip(terms, approximation.spans, approximation.priors, strict=True):
        is_last = span is last
        blocks = diagonal_blocks((full if is_last else reduced)[span, span], term.width)
        coupling = cross if is_last else reduced[span, : span.start]
        at_point = np.einsum("uij,uj->ui", blocks + prior, point[span].reshape(-1, term.width))
        at_zero = at_point.ravel() + coupling @ point[: span.start]
        before, ratio = model.replace_rvs_by_values([earlier, precision_ratio])
        right_sides = [
            ratio
            * (
                _shared(at_zero[i :: term.width])
                - matrix_product(coupling[i :: term.width], before)
            )
            for i in range(term.width)
        ]
        if not is_last and span.stop - approximation.spans[0].start > MAX_LEARNT:
            moved = matrix_product(coupling, before - _shared(point[: span.start]))
            changes.append(_of_mean(model, term, blocks, reduced[span, span], prior, moved))
        changes.append(_of_one_term(model, term, blocks, right_sides, ratio))
        earlier = pt.concatenate([earlier, model[term.name].ravel()])
    return tuple(reversed(changes))


def of_secondary_term(model: pm.Model, term: Latent, rows: Rows) -> Reparameterisation:
    """On a log or logit scale, each row has a precision of the order of one."""
    columns = term.matrix(rows)
    blocks = diagonal_blocks((columns.T @ columns).tocsr(), term.width)
    return _of_one_term(model, term, blocks, [pt.zeros(len(blocks))] * term.width, 1.0)


def _of_one_term(
    model: pm.Model, term: Latent, blocks: Array, right_sides: list[Tensor], precision_ratio: Tensor
) -> Reparameterisation:
    """For all units at once. H is `precision_ratio` times their `blocks`, and b is by effect."""
    variable, (whitener, _) = model[term.name], term.population(model)
    (prior,) = model.replace_rvs_by_values([whitener.T @ whitener])
    information = [
        [precision_ratio * _shared(blocks[:, i, j]) for j in range(i + 1)]
        for i in range(term.width)
    ]
    stand_in = model.rvs_to_values[variable]
    standard = [stand_in[:, i] for i in range(term.width)]
    values, log_scales = from_standard(information, prior, right_sides, standard)
    value = pt.specify_shape(pt.stack(values, axis=1), stand_in.type.shape)
    return NonCentring(
        stand_in, value, sum(log_scales), information=information, right_sides=right_sides
    )


def from_standard(
    information: triangles.Triangle, prior: Tensor, right_sides: list[Tensor], z: list[Tensor]
) -> tuple[list[Tensor], list[Tensor]]:
    """From H, Q, b and z: each effect's u, and its part of the log Jacobian."""
    factor = triangles.cholesky(
        [[entry + prior[i, j] for j, entry in enumerate(row)] for i, row in enumerate(information)]
    )
    shifted = [a + b for a, b in zip(triangles.solve(factor, right_sides), z, strict=True)]
    return triangles.solve_transposed(factor, shifted), [-pt.log(row[-1]).sum() for row in factor]


def _of_mean(
    model: pm.Model,
    term: Latent,
    blocks: Array,
    whole: sparse.csr_array,
    prior: Array,
    moved: Tensor,
) -> Reparameterisation:
    """Lets all of a term's units move together as freely as they really can.

    The last term can take up a shift that they share, which their own `blocks` of the `whole`
    information do not show. Along such shifts V, z has a precision Λ far below the identity, so
    Vᵀz is stretched by Λ^−½, and follows the earlier coefficients Λ⁻¹ times as far.

    Args:
        moved: How far those have lowered the right-hand side from the approximation's.
    """
    each = blocks + prior
    # Shifts of all units alike, scaled so that V = Lᵀ × shifts is orthonormal.
    alike = np.linalg.inv(np.linalg.cholesky(each.sum(axis=0))).T
    shifts = np.tile(alike, (len(each), 1))
    basis = (np.linalg.cholesky(each).mT @ alike).reshape(shifts.shape)
    precision = shifts.T @ (whole @ shifts) + len(each) * alike.T @ prior @ alike
    stretch = np.linalg.cholesky(np.linalg.inv(precision))
    stand_in, identity = model.rvs_to_values[model[term.name]], np.eye(term.width)
    further = _shared((stretch - identity) @ basis.T) @ stand_in.ravel()
    further -= _shared((stretch @ stretch.T - identity) @ shifts.T) @ moved
    value = stand_in + (_shared(basis) @ further).reshape(stand_in.shape)
    log_jacobian = pytensor.shared(np.log(np.diag(stretch)).sum())
    return Reparameterisation(stand_in, pt.specify_shape(value, stand_in.type.shape), log_jacobian)


def _shared(array: Array) -> Tensor:
    return pytensor.shared(np.ascontiguousarray(array))
