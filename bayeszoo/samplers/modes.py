"""Where a posterior is, and its shape there: the start of every sampler."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from bayeszoo._support.arrays import Array
from bayeszoo.errors import InputError
from bayeszoo.graphs.simulation import UNDRAWABLE, improper
from bayeszoo.samplers.climbing import Slopes, axis_scales, climb
from bayeszoo.samplers.target import Target

MAX_ROUNDS = 30
# Distances of the dispersed starts from the first mode, in its standard deviations.
START_RADII = (2, 5, 12, 30, 80, 200)
# A mode whose mass is this far below the largest, on the log scale, is left out.
NEGLIGIBLE = 9.0
# The same for a peak beside the start of its climb, whose mass is known only roughly.
FAR_LIGHTER = 50.0
# A climb that never settles, and whose width on some axis shrinks to this share, is in a funnel.
COLLAPSED = 1e-6
# In standard deviations: how near to a known mode a climb may stop, and the step of a difference.
HOME, DIFFERENCE = 0.5, 1e-4


@dataclass(frozen=True, eq=False)
class Mode:
    """A peak, and the normal approximation around it: `point + root @ z` for standard normal z.

    Attributes:
        root: The lower Cholesky factor of that approximation's covariance.
    """

    point: Array
    root: Array
    log_density: float

    @property
    def log_mass(self) -> float:
        """Laplace's approximation to the mass around the peak, up to a constant."""
        return self.log_density + np.linalg.slogdet(self.root).logabsdet


def find_modes(target: Target) -> list[Mode]:
    """The distinct modes that dispersed starts lead to, the heaviest first."""
    if target.modes is None:
        # The search is the same for every seed, so a model has one set of modes.
        rng = np.random.default_rng(0)
        modes = [_peak_or_start(target, finite_start(target, rng, exact=False))]
        if not target.problem.unimodal:
            first = modes[0]
            starts = np.linalg.solve(first.root, (_dispersed(target, first, rng) - first.point).T).T
            tops = _climbed(target, first.point, first.root, starts, home=HOME)
            peaks = _apart(target, tops, first)
            while len(peaks):
                candidate, peaks = settle(target, peaks[0]), peaks[1:]
                if all(len(_apart(target, candidate.point[None], mode)) for mode in modes):
                    modes.append(candidate)
                    peaks = _apart(target, peaks, candidate)
        modes.sort(key=lambda mode: -mode.log_mass)
        target.modes = [m for m in modes if m.log_mass >= modes[0].log_mass - NEGLIGIBLE]
    return target.modes


def settle(target: Target, point: Array) -> Mode:
    """Climb and measure the curvature by turns, until neither changes much."""
    return _ascent(target, point)[1]


def _peak_or_start(target: Target, point: Array) -> Mode:
    """In a funnel the density rises without end, into a neck that holds no mass.

    Deep in it the posterior looks normal, and a sampler would stay there and pass its checks. So a
    climb that leads into a neck gives its own start, from which samplers must find their way.
    """
    start, end, settled = _ascent(target, point)
    if settled:  # perhaps only because the neck has grown too narrow for the arithmetic
        return start if end.log_mass < start.log_mass - FAR_LIGHTER else end
    return start if (np.diag(end.root) < COLLAPSED * np.diag(start.root)).any() else end


@np.errstate(all="ignore")
def _ascent(target: Target, point: Array) -> tuple[Mode, Mode, bool]:
    """Its start and its end, and whether that is a peak."""
    root, settled = np.diag(axis_scales(target.log_density, point)), False
    start = Mode(point, root, float(target.log_density(point[None])[0]))
    for _ in range(MAX_ROUNDS):
        previous, point = point, _climbed(target, point, root, np.zeros((1, len(point))))[0]
        moved = np.linalg.norm(np.linalg.solve(root, point - previous))
        precisions, axes = np.linalg.eigh(curvature(target, point, root, exact=False))
        precisions = np.clip(np.abs(precisions), 1e-4, 1e12)
        reshaped = root @ axes / np.sqrt(precisions)
        if _is_degenerate(reshaped):
            break
        root = reshaped
        if settled := bool(moved < 0.5 and np.abs(np.log(precisions)).max() < 1):
            break
    end = Mode(point, _triangular(root), float(target.log_density(point[None])[0]))
    return start, end, settled


def _triangular(root: Array) -> Array:
    """The Cholesky root, since the signs of eigenvectors vary with the processor."""
    lower = np.linalg.qr(root.T, mode="r").T
    return lower * np.sign(np.diag(lower))


def _is_degenerate(root: Array) -> bool:
    """Whether a root has run off, as it does where the density rises without bound."""
    if not np.abs(root).max() < 1e120:
        return True
    return not np.linalg.cond(root / np.linalg.norm(root, axis=1, keepdims=True)) < 1e13


@np.errstate(all="ignore")
def curvature(
    target: Target, point: Array, root: Array, reach: float = 1.0, *, exact: bool = True
) -> Array:
    """The negative Hessian in whitened coordinates, from gradients `reach` away on each axis.

    Over a whole standard deviation this also works for a density with kinks, whose curvature at a
    point is zero or infinite. Unless `exact`, the gradients may be differences.
    """
    slopes, size = _slopes(target, point, root, exact=exact), len(point)
    rows, unmeasured = np.zeros((size, size)), np.arange(size)
    for fraction in 10.0 ** -np.arange(0, 24, 2):  # an axis that meets a cliff gets shorter steps
        steps = fraction * reach * np.eye(size)[unmeasured]
        values, gradients = slopes(np.concatenate([-steps, steps]))
        behind, ahead = np.split(gradients, 2)
        falls = behind - ahead
        measured = np.isfinite(values.reshape(2, -1).sum(axis=0) + falls.sum(axis=1))
        measured &= np.abs(np.vecdot(falls, steps)) < 2e3
        measured &= np.abs(falls).max(axis=1) < 1e300 * fraction * reach  # or dividing overflows
        rows[unmeasured[measured]] = falls[measured] / (2 * fraction * reach)
        if not len(unmeasured := unmeasured[~measured]):
            break
    return (rows + rows.T) / 2


def _slopes(target: Target, origin: Array, root: Array, *, exact: bool = False) -> Slopes:
    """The log density and its gradient as functions of z, at the points `origin + root @ z`."""

    def by_gradients(z: Array) -> tuple[Array, Array]:
        values, gradients = target.values_and_gradients(origin + z @ root.T)
        return values, gradients @ root

    def by_differences(z: Array) -> tuple[Array, Array]:
        nearby = (origin + z @ root.T)[:, None] + np.vstack([0 * origin, DIFFERENCE * root.T])
        values = target.log_density(nearby.reshape(-1, len(origin))).reshape(len(z), -1)
        return values[:, 0], (values[:, 1:] - values[:, :1]) / DIFFERENCE

    return by_gradients if _takes_gradients(target, exact) else by_differences


def _takes_gradients(target: Target, exact: bool) -> bool:
    return exact or not (target.is_small or target.missing_gradient)


def _climbed(target: Target, origin: Array, root: Array, starts: Array, home: float = 0) -> Array:
    """The tops above the points `origin + root @ start`."""
    if not len(starts):
        return starts
    return origin + climb(_slopes(target, origin, root), starts, home=home) @ root.T


def finite_start(target: Target, rng: np.random.Generator, *, exact: bool = True) -> Array:
    """A point with a finite density and gradient. Unless `exact`, differences may stand in."""
    for spread in (0, *[1] * 20, *[5] * 20):
        point = target.start + spread * rng.uniform(-1, 1, len(target.start))
        if _takes_gradients(target, exact):
            found = np.append(*target.values_and_gradients(point[None]))
        else:
            found = target.log_density(point[None])
        if np.isfinite(found).all():
            return point
    raise InputError(
        "The model's density is zero or undefined at its initial point and all around it. "
        "Check that the priors allow values under which the data are possible."
    )


def _dispersed(target: Target, mode: Mode, rng: np.random.Generator) -> Array:
    directions = rng.standard_normal((len(START_RADII), len(target.start)))
    directions *= np.c_[list(START_RADII)] / np.sqrt(np.mean(directions**2, axis=1, keepdims=True))
    offsets = directions @ mode.root.T
    known = [start[None, : len(target.start)] for start in target.problem.starts]
    starts = [*known, mode.point + offsets, mode.point - offsets]
    starts.append(target.start + rng.uniform(-2, 2, (4, len(target.start))))
    if not (improper(target.model) or target.problem.reparameterisations):
        with suppress(*UNDRAWABLE):
            starts.append(target.prior_draws(8, rng))
    points = np.concatenate(starts)
    return points[np.isfinite(target.log_density(points))]


def _apart(target: Target, peaks: Array, mode: Mode) -> Array:
    """The peaks that are of some height, with a valley between them and the mode."""
    if not len(peaks):
        return peaks
    paths = np.linspace(mode.point, peaks, 17)
    heights = target.log_density(paths.reshape(-1, len(mode.point))).reshape(17, -1)
    has_valley = heights.min(axis=0) < np.minimum(heights[0], heights[-1]) - 1
    return peaks[has_valley & (heights[-1] > mode.log_density - 50)]
