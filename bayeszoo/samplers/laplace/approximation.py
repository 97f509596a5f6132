"""A normal approximation to x given θ, which costs one factorisation for each θ.

With A the columns, W the rows' curvatures and g the log posterior's gradient at a fixed x₀,

    P(θ) = Q(θ) + r(θ) AᵀWA,    m(θ) = x₀ + P(θ)⁻¹ (g(θ, x₀) + c),

where r follows a noise or a dispersion. Each row's curvature and score are measured at one
posterior standard deviation either side of its η, so that kinks count, and c moves m from the
mode towards the mean. Errors here cost speed, but change no posterior.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bayeszoo._support.arrays import Array
from bayeszoo._support.runtime import blocks
from bayeszoo.graphs.native.routine import LANES
from bayeszoo.graphs.problem import SparseForm
from bayeszoo.samplers.laplace.assembly import Assembly
from bayeszoo.samplers.laplace.cholesky import Pattern
from bayeszoo.samplers.laplace.conditional import Conditionals
from bayeszoo.samplers.laplace.peak import climbed, covariance_at
from bayeszoo.samplers.laplace.split import Split

ROUNDS, NEWTON_STEPS, HALVINGS = 40, 30, 30
SPREAD_BATCHES = 4  # of draws, which estimate each row's standard deviation


@dataclass(frozen=True, eq=False)
class State:
    """Each chain's point, with the log posterior there and its gradient in x.

    Attributes:
        log_weight: The posterior over the approximation, up to a constant.
    """

    theta: Array
    z: Array
    x: Array
    log_density: Array
    gradient: Array
    log_weight: Array

    def adopt(self, other: "State", which: Array) -> None:
        for name, values in vars(self).items():
            values[which] = getattr(other, name)[which]


class Approximation:
    """Raises `LinAlgError` if there is none even at the start.

    Attributes:
        theta, covariance: The mode of its marginal, and a first guess at its spread.
    """

    def __init__(self, split: Split, rng: np.random.Generator) -> None:
        self.split, self._assembly = split, Assembly(split)
        self.pattern, self._constraints = Pattern(self._assembly.pattern), split.constraints
        self.theta, self._x = split.start
        forms, rows = split.structure.forms, split.structure.rows
        self._steps = [np.full((rows, form.copies), form.reach) for form in forms]
        given, z = self.conditionals(LANES), rng.standard_normal(split.size)

        def marginal(thetas: Array) -> Array:
            parts = [self._marginal(given, thetas[b], z) for b in blocks(len(thetas), LANES)]
            return np.concatenate(parts)

        self._settle(given, rng)
        for _ in range(ROUNDS):
            self.theta, gain = climbed(marginal, self.theta)
            self._settle(given, rng)
            if gain < 0.1:
                break
        self.covariance = covariance_at(marginal, self.theta)

    def conditionals(self, count: int) -> Conditionals:
        """Room for so many, which `condition` fills."""
        return Conditionals(self.pattern, self._constraints, count)

    def condition(self, given: Conditionals, theta: Array) -> None:
        """On one θ for each of them, or on one for all."""
        gradient = self.split.density(theta, self._x)[1] + self._correction
        entries = self._entries(theta)
        given.update(
            np.broadcast_to(entries, (len(entries), given.count)),
            self._x,
            np.broadcast_to(gradient, (given.count, self.split.size)),
        )

    def state(self, given: Conditionals, theta: Array, z: Array) -> State:
        """From a z that is already projected."""
        x = given.x(z)
        log_density, gradient = self.split.density(theta, x)
        weight = log_density + (np.vecdot(z, z) - given.log_det) / 2
        weight[~np.isfinite(weight)] = -np.inf
        return State(theta, z, x, log_density, gradient, weight)

    def points(self, given: Conditionals, rng: np.random.Generator) -> Array:
        """One batch of its own draws, uncorrected, in the target's coordinates."""
        theta = rng.multivariate_normal(self.theta, self.covariance, given.count)
        self.condition(given, theta)
        x = given.x(given.projected(rng.standard_normal((given.count, self.split.size))))
        return self.split.points(theta, x)[np.isfinite(x).all(axis=1)]

    def _marginal(self, given: Conditionals, thetas: Array, z: Array) -> Array:
        """θ's log density, up to a constant. It is exact if the approximation is."""
        filled = np.resize(thetas, (given.count, thetas.shape[1]))
        self.condition(given, filled)
        z = given.projected(np.tile(z, (given.count, 1)))
        both = self.state(given, filled, z).log_weight + self.state(given, filled, -z).log_weight
        return both[: len(thetas)] / 2

    def _settle(self, given: Conditionals, rng: np.random.Generator) -> None:
        """Move x₀ to the mean given θ, with steps that match the spread there."""
        self._newton(given)
        mean, shape = given.x(0.0), (given.count, self.split.size)
        draws = (
            given.x(given.projected(rng.standard_normal(shape))) for _ in range(SPREAD_BATCHES)
        )
        offsets = np.concatenate([x - mean for x in draws]).T
        for k, (form, columns) in enumerate(self._forms):
            spread = np.sqrt(np.square(columns @ offsets).mean(axis=1)).reshape(-1, form.copies)
            self._steps[k] = spread.clip(1e-6 * form.reach, form.reach)
        self._newton(given)

    def _newton(self, given: Conditionals) -> None:
        theta = self.theta[None]

        def height(step: Array) -> float:
            return self.split.density(theta, self._x + step)[0][0] + step @ self._correction

        for _ in range(NEWTON_STEPS):
            self._measure()
            self.condition(given, theta)
            if not np.isfinite(given.log_det[0]):
                raise np.linalg.LinAlgError("The precision is not positive definite.")
            if given.centre[0] @ given.centre[0] < 0.05:
                return
            step = given.x(0.0)[0] - self._x
            here, shorter = height(0 * step), (step / 2**k for k in range(HALVINGS))
            if (found := next((s for s in shorter if height(s) > here), None)) is None:
                return
            self._x = self._x + found

    def _measure(self) -> None:
        """W and c, at the present x₀ and θ."""
        split, assembly, theta = self.split, self._assembly, self.theta[None]
        information, self._totals, self._correction = [], [], np.zeros(split.size)
        for k, (_, columns) in enumerate(self._forms):
            (bends,), (scores,) = self._secants(theta, k)
            information.append(assembly.of_rows(k, _convex(bends)))
            self._totals.append(_total(bends))
            centre = split.scores(theta, self._x, k, np.zeros_like(scores))[0]
            self._correction += (scores - centre).ravel() @ columns
        known = assembly.diagonal(np.sum(information, axis=0))[: split.fixed_size]
        steps = np.where(known > 0, known, 1) ** -0.5
        fixed = assembly.of_fixed(split.fixed_precision(self.theta, self._x, steps))
        self._parts = assembly.beside_latent_terms([fixed, *information])

    def _secants(self, theta: Array, form: int) -> tuple[Array, Array]:
        """Curvatures as (θ, row, class, class), and mean scores as (θ, row, class)."""
        steps = self._steps[form]
        shifts = [steps * unit for unit in np.eye(steps.shape[1])]
        below, above = (
            np.stack([self.split.scores(theta, self._x, form, side * s) for s in shifts], axis=2)
            for side in (-1, 1)
        )
        bends = (below - above) / (2 * steps[..., None])
        return _finite(bends), _finite(np.einsum("trii->tri", below + above) / 2)

    def _entries(self, theta: Array) -> Array:
        """As (entry, θ)."""
        scales = np.ones((len(theta), 1 + len(self._totals)))
        for k, total in enumerate(self._totals):
            if self.split.has_own_parameters and total > 0:
                scales[:, 1 + k] = _total(self._secants(theta, k)[0]) / total
        return self._parts @ np.hstack([self.split.prior_weights(theta, self._x), scales]).T

    @property
    def _forms(self) -> "zip[tuple[SparseForm, sparse.csr_array]]":
        return zip(self.split.structure.forms, self.split.columns, strict=True)


def _convex(bends: Array) -> Array:
    """A heavy tail bends upwards, which a normal cannot."""
    if bends.shape[-1] == 1:
        return bends.clip(0)
    sizes, axes = np.linalg.eigh((bends + bends.mT) / 2)
    return axes * sizes.clip(0)[:, None] @ axes.mT


def _total(bends: Array) -> Array:
    return np.einsum("...ii->...i", bends).clip(0).sum(axis=(-2, -1))


def _finite(values: Array) -> Array:
    return np.where(np.isfinite(values), values, 0)
