"""Projecting many draws onto one submodel at once.

For each draw θ* of the full model, the submodel's coefficients θ minimise

    Σᵢ KL(p(yᵢ | θ*) ‖ q(yᵢ | θ)) + ½ Σⱼ λⱼ (θⱼ − θ*ⱼ)².

For a plain slope λ is next to nothing: a column of which the rows say nothing keeps the draw's own
value. For a group's effect or a curve's weight it is the precision of their population, so that
they take over only as much of a missing term as they would in a fit. Under normal noise, that is
the projection with those effects integrated out and their scales held fixed.

Newton's steps come from conjugate gradients, so that all the draws share one factorisation.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import splu

from bayeszoo._support.arrays import Array
from bayeszoo.data.rows import Rows
from bayeszoo.selection.projection.likelihoods import Likelihood, Loss

NEWTON_STEPS, GRADIENT_STEPS, HALVINGS = 60, 30, 40
# In units of log likelihood, and as a share of the divergence, which rounding blurs.
TOLERANCE, ROUNDING = 1e-7, 1e-13


@dataclass(frozen=True, eq=False)
class Predictions:
    """What the full model says of some rows, as (row, draw)."""

    likelihood: Likelihood
    rows: Rows
    eta: Array
    mean: Array
    dispersion: Array

    def loss(self, eta: Array) -> Loss:
        loss = self.likelihood.loss(self.rows, eta, self.mean, self.dispersion)
        return loss.times(self.rows.multiplicity[:, None])

    @cached_property
    def information(self) -> Array:
        """What each row says of its η, on average over the draws."""
        return self.loss(self.eta).curvature.mean(axis=1)


class Projection(NamedTuple):
    """`divergence` is what was minimised, and `loss` is its part on each row."""

    coefficients: Array
    eta: Array
    divergence: Array
    loss: Loss


@dataclass(frozen=True, eq=False)
class Submodel:
    """Its columns, dense or sparse, with the full model's draws θ* for them, and their λ."""

    matrix: Any
    anchor: Array
    precision: Array

    @np.errstate(over="ignore", invalid="ignore", divide="ignore")
    def project(self, full: Predictions) -> Projection:
        missed = full.eta - full.rows.offset[:, None] - self.matrix @ self.anchor
        pull = self.matrix.T @ (full.information[:, None] * missed)
        now = self._at(self.anchor + self.solver(full.information)(pull), full)
        for _ in range(NEWTON_STEPS):
            gradient = self.matrix.T @ now.loss.slope + self._pull(now.coefficients)
            step = self._newton_step(gradient, now.loss.curvature)
            slack = TOLERANCE + ROUNDING * np.abs(now.divergence)
            if not ((gradient * step).sum(axis=0) > slack).any():
                break
            for _ in range(HALVINGS):
                after = self._at(now.coefficients - step, full)
                if not (worse := ~(after.divergence <= now.divergence + slack)).any():
                    break
                step[:, worse] /= 2
            else:
                after = self._at(now.coefficients - np.where(worse, 0, step), full)
            now = after
        return now

    def solver(self, curvature: Array) -> Callable[[Array], Array]:
        """Multiplies by the inverse Hessian, for one curvature on each row."""
        hessian = self.matrix.T @ (self.matrix * curvature[:, None])
        added = self.precision + ROUNDING * hessian.diagonal()
        if not sparse.issparse(hessian):
            factor = linalg.lu_factor(hessian + np.diag(added), check_finite=False)
            return partial(linalg.lu_solve, factor, check_finite=False)
        hessian = sparse.csc_array(hessian + sparse.diags_array(added))
        return splu(hessian, "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True}).solve

    def _at(self, coefficients: Array, full: Predictions) -> Projection:
        eta = self.matrix @ coefficients + full.rows.offset[:, None]
        loss, penalty = full.loss(eta), self._pull(coefficients) * (coefficients - self.anchor) / 2
        return Projection(coefficients, eta, loss.value.sum(axis=0) + penalty.sum(axis=0), loss)

    def _pull(self, coefficients: Array) -> Array:
        return self.precision[:, None] * (coefficients - self.anchor)

    def _newton_step(self, gradient: Array, curvature: Array) -> Array:
        """Each draw's H⁻¹ g, by conjugate gradients that the draws' mean H preconditions."""
        solve = self.solver(curvature.mean(axis=1))
        direction = solve(gradient)
        if gradient.shape[1] == 1:
            return direction
        step, residual = np.zeros_like(gradient), gradient
        size = (residual * direction).sum(axis=0)
        enough = 1e-4 * (size + TOLERANCE)
        for _ in range(GRADIENT_STEPS):
            if not (is_open := size > enough).any():
                break
            bent = self.matrix.T @ (curvature * (self.matrix @ direction))
            bent += self.precision[:, None] * direction
            length = np.where(is_open, size / (direction * bent).sum(axis=0), 0)
            step, residual = step + length * direction, residual - length * bent
            solved = solve(residual)
            size, before = (residual * solved).sum(axis=0), size
            direction = solved + np.where(is_open, size / before, 0) * direction
        return step
