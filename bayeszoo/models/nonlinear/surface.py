"""A curve's posterior as a problem in least squares, optimised from many points at once.

With residuals r, weights W and the curve's Jacobian J, a step of Levenberg and Marquardt is

    θ ← θ + (H + λ diag H)⁻¹ g,    H = JᵀWJ + Q,    g = JᵀWr + ∂ log prior,

where Q is the prior's curvature. Damping by diag H makes it blind to the parameters' units. Nothing
found here changes the posterior: it only says where to start, and what to warn of.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayeszoo._support.arrays import Array
from bayeszoo._support.runtime import blocks
from bayeszoo.graphs.graph import Graph
from bayeszoo.models.nonlinear.curve import DIFFERENTIABLE, EXACT, Curve
from bayeszoo.models.nonlinear.deviance import Deviance
from bayeszoo.models.nonlinear.mean import Range
from bayeszoo.models.nonlinear.parameter import Parameter

BLOCK_ELEMENTS = 2**17  # of the Jacobians that are held at once
LONGEST_STEP = 2.0  # on the scale of a log or a logit
LEAST_DAMPING = 1e-13
SETTLED = 1e-7  # a step that promises less than this to the log density is not worth taking


class Shape(NamedTuple):
    """A log density at each of some points, with its gradient and about its negative Hessian."""

    log_densities: Array
    gradients: Array
    precisions: Array


@dataclass(frozen=True, eq=False)
class Functions:
    """Of the parameters, on the scales of their links.

    Attributes:
        curve: Takes the inputs, and each parameter as (point, row). Gives the curve, and then its
            slope in each parameter.
        exact_curve: The same with no slopes, and infinite where the arithmetic says so.
        log_prior: Takes each parameter as (point,). Gives each one's log density, and then the
            slope of each.
    """

    parameters: Sequence[Parameter]
    curve: Callable[..., list[Array]]
    exact_curve: Callable[..., list[Array]]
    log_prior: Callable[..., list[Array]]

    @classmethod
    def of(cls, curve: Curve, parameters: Sequence[Parameter]) -> "Functions":
        inputs, linked = pt.matrix(), [pt.matrix() for _ in parameters]
        values = {p.name: p.link.inverse(x) for p, x in zip(parameters, linked, strict=True)}
        fitted, exact = (curve.at(inputs, values, kind) for kind in (DIFFERENTIABLE, EXACT))
        # Rows do not depend on each other, so the gradient of their sum holds each one's slope.
        slopes = pt.grad(fitted.sum(), linked, disconnected_inputs="ignore")
        points = [pt.vector() for _ in parameters]
        densities = [
            pm.logp(p.law.family.dist(**p.law.arguments), p.link.inverse(x)) + p.log_stretch(x)
            for p, x in zip(parameters, points, strict=True)
        ]
        scores = pt.grad(sum(density.sum() for density in densities), points)
        return cls(
            parameters,
            Graph.of([inputs, *linked], [fitted, *slopes]).function(),
            Graph.of([inputs, *linked], [exact]).function(),
            Graph.of(points, [*densities, *scores]).function(),
        )


@dataclass(frozen=True, eq=False)
class Surface:
    """A point holds the linked parameters, and then the slopes by which they vary.

    Attributes:
        limits: As (2, row), where a censored row's response may lie. Other rows have it twice.
            Successes are a share of their trials.
        weights: How much each row's squared residual counts.
        count: How many rows these stand for.
        is_noise_known: If not, the weights are only relative, and their scale is integrated out.
        columns: As (row, coordinate), what each coordinate is multiplied by.
        owners: The parameter to which each coordinate adds.
        offsets: As (parameter, row), what else is added, such as the effects of groups.
        penalty: The slopes' prior precision.
        allowed: Where the curve must lie.
        deviance: Unless the noise is normal, what takes the place of the residuals.
    """

    functions: Functions
    inputs: Array
    limits: Array
    weights: Array
    count: float
    is_noise_known: bool
    columns: Array
    owners: Array
    offsets: Array
    penalty: Array
    allowed: Range
    deviance: Deviance | None

    @property
    def parameters(self) -> Sequence[Parameter]:
        return self.functions.parameters

    def on_rows(self, chosen: Array) -> "Surface":
        """Judged from these rows alone."""
        return replace(
            self,
            inputs=self.inputs[chosen],
            limits=self.limits[:, chosen],
            weights=self.weights[chosen] * len(self.weights) / len(chosen),
            columns=self.columns[chosen],
            offsets=self.offsets[:, chosen],
            deviance=self.deviance and self.deviance.on_rows(chosen),
        )

    def without_slopes(self) -> "Surface":
        size = len(self.parameters)
        columns, owners = self.columns[:, :size], self.owners[:size]
        return replace(self, columns=columns, owners=owners, penalty=np.zeros((0, 0)))

    def linked(self, points: Array) -> list[Array]:
        """Each parameter as (point, row)."""
        return [
            points[:, self.owners == k] @ self.columns[:, self.owners == k].T + offset
            for k, offset in enumerate(self.offsets)
        ]

    @np.errstate(all="ignore")
    def curve(self, points: Array) -> Array:
        """As (point, row)."""
        return self.functions.exact_curve(self.inputs, *self.linked(points))[0]

    def is_defined(self, points: Array) -> Array:
        return np.isfinite(curve := self.curve(points)) & self.allowed.holds(curve)

    @np.errstate(all="ignore")
    def residuals(self, points: Array) -> tuple[Array, Array]:
        """As (point, row), and the curve's slopes as (point, parameter, row)."""
        curve, *slopes = self.functions.curve(self.inputs, *self.linked(points))
        if self.deviance:
            residuals, falls = self.deviance.residuals(curve)
            return residuals, np.stack(slopes, axis=1) * falls[:, None]
        residuals = curve.clip(*self.limits) - curve
        is_met = (curve > self.limits[0]) & (curve < self.limits[1])
        return residuals, np.stack(slopes, axis=1) * ~is_met[:, None]

    def noise(self, residuals: Array) -> tuple[Array, Array]:
        """The log likelihood at each point, and the variance of a row whose weight is one."""
        squares = np.square(residuals) @ self.weights
        if self.is_noise_known:
            return -squares / 2, np.ones_like(squares)
        # A curve may pass through every row, up to rounding.
        if not self.deviance:
            squares += 1e-24 * np.square(np.nan_to_num(self.limits[0], neginf=0)) @ self.weights
        return -self.count / 2 * np.log(squares), squares / self.count

    def likelihood(self, points: Array) -> Shape:
        at_once = max(BLOCK_ELEMENTS // self.columns.size, 1)
        parts = [self._likelihood(points[block]) for block in blocks(len(points), at_once)]
        return Shape(*map(np.concatenate, zip(*parts, strict=True)))

    @np.errstate(all="ignore")
    def _likelihood(self, points: Array) -> Shape:
        residuals, slopes = self.residuals(points)
        log_densities, variances = self.noise(residuals)
        jacobians = slopes[:, self.owners] * self.columns.T
        weighted = jacobians * (self.weights / variances[:, None])[:, None]
        return Shape(
            log_densities, np.vecdot(weighted, residuals[:, None]), weighted @ jacobians.mT
        )

    @np.errstate(all="ignore")
    def prior(self, points: Array) -> Shape:
        size = len(self.parameters)
        linked, slopes = points[:, :size].T, points[:, size:]
        steps = 1e-4 * np.array([[parameter.spread] for parameter in self.parameters])
        here, ahead = (np.array(self.functions.log_prior(*x)) for x in (linked, linked + steps))
        # A heavy tail bends upwards, and a Laplace prior not at all.
        bends = np.fmax((here - ahead)[size:] / steps, (1e-6 / steps) ** 2)
        precisions = np.zeros((*points.shape, points.shape[1]))
        precisions[:, range(size), range(size)] = bends.T
        precisions[:, size:, size:] = self.penalty
        scores = -slopes @ self.penalty
        log_densities = here[:size].sum(axis=0) + np.vecdot(scores, slopes) / 2
        return Shape(log_densities, np.c_[here[size:].T, scores], precisions)

    @np.errstate(all="ignore")
    def posterior(self, points: Array) -> Shape:
        return Shape(*map(np.add, self.likelihood(points), self.prior(points)))

    @np.errstate(all="ignore")
    def optimise(
        self,
        shape_at: Callable[[Array], Shape],
        starts: Array,
        rounds: int,
        held: Array | None = None,
    ) -> tuple[Array, Array, Array]:
        """Where each start leads, the log density there, and whether that is a maximum.

        Args:
            held: As (point, coordinate), those that must not move.
        """
        points, shape = starts.copy(), shape_at(starts)
        free = np.ones(points.shape) if held is None else 1.0 * ~held
        is_linked = np.array([self.parameters[k].bounds > 0 for k in self.owners])
        is_linked[len(self.parameters) :] = False
        damping, usable = np.full(len(points), 0.1), _is_finite(shape)
        active = np.flatnonzero(usable)
        for _ in range(rounds):
            if not len(active):
                break
            here = Shape(*(part[active] for part in shape))
            steps = _damped_steps(here, free[active], damping[active])
            steps[:, is_linked] = steps[:, is_linked].clip(-LONGEST_STEP, LONGEST_STEP)
            there = shape_at(points[active] + steps)
            rose = _is_finite(there) & (there.log_densities > here.log_densities)
            points[active[rose]] += steps[rose]
            for part, new in zip(shape, there, strict=True):
                part[active[rose]] = new[rose]
            damping[active] = np.maximum(damping[active] * np.where(rose, 0.2, 4), LEAST_DAMPING)
            # Along a narrow ridge, a damped step promises little even far from the maximum.
            could_do_more = rose & (damping[active] > LEAST_DAMPING)
            active = active[could_do_more | (np.abs(np.vecdot(steps, here.gradients)) > SETTLED)]
        converged = usable & ~np.isin(np.arange(len(points)), active)
        return points, np.where(usable, shape.log_densities, -np.inf), converged


def _is_finite(shape: Shape) -> Array:
    return np.isfinite(shape.log_densities + shape.gradients.sum(1) + shape.precisions.sum((1, 2)))


def _damped_steps(shape: Shape, free: Array, damping: Array) -> Array:
    diagonals = np.diagonal(shape.precisions, axis1=1, axis2=2)
    units = free * np.where(diagonals > 1e-200, diagonals**-0.5, 0)
    scaled = units[:, :, None] * shape.precisions * units[:, None]
    scaled += damping[:, None, None] * np.eye(free.shape[1])
    return units * np.linalg.solve(scaled, (units * shape.gradients)[..., None])[..., 0]


def covariance_of(precision: Array) -> Array:
    """The inverse, in which a direction that rounding leaves undetermined is merely wide."""
    units = np.diag(precision) ** -0.5
    strengths, axes = np.linalg.eigh(units[:, None] * precision * units)
    root = units[:, None] * axes / np.sqrt(strengths.clip(1e-14))
    return root @ root.T
