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
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import splu

from bayeszoo._support.arrays import Array
from bayeszoo.data.rows import Rows
from bayeszoo.selection.projection.likelihoods import Likelihood, Loss

TRIALS, GRADIENT_STEPS = 200, 30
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

    def of(self, draws: Array) -> "Predictions":
        eta, mean = self.eta[:, draws], self.mean[:, draws]
        return replace(self, eta=eta, mean=mean, dispersion=self.dispersion[draws])

    def loss(self, eta: Array) -> Loss:
        loss = self.likelihood.loss(self.rows, eta, self.mean, self.dispersion)
        return loss.times(self.rows.multiplicity[:, None])

    @cached_property
    def information(self) -> Array:
        """What each row says of its η, on average over the draws."""
        return self.loss(self.eta).curvature.mean(axis=1)


@dataclass(frozen=True, eq=False)
class Submodel:
    """Its columns, dense or sparse, with the full model's draws θ* for them, and their λ."""

    matrix: Any
    anchor: Array
    precision: Array

    @np.errstate(over="ignore", invalid="ignore", divide="ignore")
    def project(self, full: Predictions) -> "Projection":
        """A draw is worked on until its step promises next to nothing. One that fails is halved."""
        missed = full.eta - full.rows.offset[:, None] - self.matrix @ self.anchor
        pull = self.matrix.T @ (full.information[:, None] * missed)
        best = self.anchor + self.solver(full.information)(pull)
        step, lowest = np.zeros_like(best), np.full(best.shape[1], np.inf)
        promise, at = np.zeros_like(lowest), np.arange(len(lowest))
        trial = Projection(self, full, best)
        for _ in range(TRIALS):
            is_lower = trial.divergence <= lowest[at] + _slack(lowest[at])
            moved, failed = at[is_lower], at[~is_lower]
            step[:, failed] /= 2
            promise[failed] /= 2
            if len(moved):
                best[:, moved] -= step[:, moved]
                lowest[moved], gradient = trial.divergence[is_lower], trial.gradient[:, is_lower]
                step[:, moved] = self._newton_step(gradient, trial.loss.curvature[:, is_lower])
                promise[moved] = (gradient * step[:, moved]).sum(axis=0)
            if not len(at := np.flatnonzero(promise > _slack(lowest))):
                break
            own = replace(self, anchor=self.anchor[:, at])
            trial = Projection(own, full.of(at), best[:, at] - step[:, at])
        return Projection(self, full, best)

    def solver(self, curvature: Array) -> Callable[[Array], Array]:
        """Multiplies by the inverse Hessian, for one curvature on each row."""
        hessian = self.matrix.T @ (self.matrix * curvature[:, None])
        added = self.precision + ROUNDING * hessian.diagonal()
        if not sparse.issparse(hessian):
            factor = linalg.lu_factor(hessian + np.diag(added), check_finite=False)
            return partial(linalg.lu_solve, factor, check_finite=False)
        hessian = sparse.csc_array(hessian + sparse.diags_array(added))
        return splu(hessian, "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True}).solve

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


@dataclass(frozen=True, eq=False)
class Projection:
    """A submodel at some `coefficients`, as (column, draw)."""

    submodel: Submodel
    full: Predictions
    coefficients: Array

    @cached_property
    def eta(self) -> Array:
        return self.submodel.matrix @ self.coefficients + self.full.rows.offset[:, None]

    @cached_property
    def loss(self) -> Loss:
        """The divergence on each row."""
        return self.full.loss(self.eta)

    @cached_property
    def divergence(self) -> Array:
        """What is minimised."""
        moves = self.coefficients - self.submodel.anchor
        return self.loss.value.sum(axis=0) + self.submodel.precision @ moves**2 / 2

    @property
    def gradient(self) -> Array:
        matrix, moves = self.submodel.matrix, self.coefficients - self.submodel.anchor
        return matrix.T @ self.loss.slope + self.submodel.precision[:, None] * moves


def _slack(divergence: Array) -> Array:
    return TOLERANCE + ROUNDING * np.abs(divergence)
