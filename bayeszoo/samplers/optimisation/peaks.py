"""The peak above a point, and the posterior's shape there."""

from dataclasses import dataclass

import numpy as np

from bayeszoo._support.arrays import Array
from bayeszoo.errors import InputError
from bayeszoo.samplers.optimisation.lbfgs import ValueAndGradient, axis_scales, optimise
from bayeszoo.samplers.target import Target

MAX_ROUNDS = 30
FIRST_LOG_SCALES, TURNS = (9, 0, -9), 3  # a large precision pools as a small deviation does
# A peak whose log mass is this far below that where the optimiser started is in a funnel.
FAR_LIGHTER = 50.0
LIGHTER = 5.0  # the same where the start is itself a maximum, and its mass better known
# A run that never settles, and whose width on some axis shrinks to this share, is in a funnel.
COLLAPSED = 1e-6
ROUNDING = 1e-9  # of a width, beside the value
MAX_LOG_SCALE = 50.0
DIFFERENCE = 1e-4  # the step of one, in standard deviations


@dataclass(frozen=True, eq=False)
class Mode:
    """A peak, and the normal approximation around it: `point + root @ z` for standard normal z.

    Attributes:
        root: The lower Cholesky factor of that approximation's covariance.
        is_peak: If not, it only stands in for one as a start, and says nothing of the posterior.
    """

    point: Array
    root: Array
    log_density: float
    is_peak: bool = True

    @property
    def log_mass(self) -> float:
        """Laplace's approximation to the mass around the peak, up to a constant."""
        return self.log_density + np.linalg.slogdet(self.root).logabsdet

    @property
    def widths(self) -> Array:
        """The standard deviation of each coordinate."""
        return np.hypot.reduce(self.root, axis=1)

    def distances(self, points: Array) -> Array:
        """In standard deviations."""
        return np.linalg.norm(np.linalg.solve(self.root, (points - self.point).T), axis=0)


def settle(target: Target, point: Array) -> Mode:
    """Optimise and measure the curvature by turns, until neither changes much."""
    return ascent(target, point)[1]


def peak_or_start(target: Target, point: Array) -> Mode:
    """The peak above a point, or a start that stands in for it.

    In a funnel the density rises without end, into a neck that holds no mass. Deep in it the
    posterior looks normal, and a sampler would stay there and pass its checks. So a run that
    leads into a neck gives its own start, from which samplers must find their way.
    """
    if mouth := _mouth(target):
        _, end, settled = ascent(target, mouth.point)
        if settled and end.log_mass > mouth.log_mass - LIGHTER and not is_in_a_neck(target, end):
            return end
        return mouth
    start, end, settled = ascent(target, point)
    if settled:  # perhaps only because the neck has grown too narrow for the arithmetic
        is_neck = end.log_mass < start.log_mass - FAR_LIGHTER
    else:
        is_neck = bool((np.diag(end.root) < COLLAPSED * np.diag(start.root)).any())
    return start if is_neck else end


def is_in_a_neck(target: Target, peak: Mode) -> bool:
    """Whether centred effects have closed in until only rounding keeps them apart."""
    log_scales = peak.point[target.is_scale_of_effects]
    is_pinched = (np.diag(peak.root) < ROUNDING * np.abs(peak.point)).any()
    return bool(log_scales.size and (is_pinched or np.abs(log_scales).max() > MAX_LOG_SCALE))


@np.errstate(all="ignore")
def _mouth(target: Target) -> Mode | None:
    """With centred effects, the heaviest point met by optimising them and their scales by turns.

    PyMC starts all effects at their mean, and from there a free scale only shrinks.
    """
    is_scale, met = target.is_scale_of_effects, list[Mode]()
    for level in FIRST_LOG_SCALES if is_scale.any() else ():
        point = np.where(is_scale, level, target.start)
        if not np.isfinite(target.log_density(point[None])[0]):
            continue
        for turn in range(TURNS):
            if turn:
                point = _optimised_along(target, point, is_scale)
            point = _optimised_along(target, point, ~is_scale)
            widths = axis_scales(target.log_density, point)
            root = np.diag(np.where(is_scale, np.minimum(widths, 1), widths))
            height = float(target.log_density(point[None])[0])
            met.append(Mode(point, root, height, is_peak=False))
    met = [mode for mode in met if np.isfinite(mode.log_mass) and not is_in_a_neck(target, mode)]
    return max(met, key=lambda mode: mode.log_mass, default=None)


def _optimised_along(target: Target, point: Array, axes: Array) -> Array:
    root = np.diag(axis_scales(target.log_density, point))[:, axes]
    return optimised(target, point, root, np.zeros((1, root.shape[1])))[0]


@np.errstate(all="ignore")
def stand_in(target: Target, point: Array) -> Mode:
    """A point as it is, with the density's width along each axis."""
    root = np.diag(axis_scales(target.log_density, point))
    return Mode(point, root, float(target.log_density(point[None])[0]), is_peak=False)


@np.errstate(all="ignore")
def ascent(target: Target, point: Array) -> tuple[Mode, Mode, bool]:
    """Its start and its end, and whether that is a peak."""
    start = stand_in(target, point)
    root, settled = start.root, False
    for _ in range(MAX_ROUNDS):
        previous, point = point, optimised(target, point, root, np.zeros((1, len(point))))[0]
        moved = np.linalg.norm(np.linalg.solve(root, point - previous))
        precisions, axes = np.linalg.eigh(curvature(target, point, root, exact=False))
        precisions = np.clip(np.abs(precisions), 1e-4, 1e12)
        reshaped = root @ axes / np.sqrt(precisions)
        if _is_degenerate(reshaped):
            break
        root = reshaped
        if settled := bool(moved < 0.5 and np.abs(np.log(precisions)).max() < 1):
            break
    end = Mode(point, triangular(root), float(target.log_density(point[None])[0]))
    return start, end, settled


def triangular(root: Array) -> Array:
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
    density, size = whitened_density(target, point, root, exact=exact), root.shape[1]
    rows, unmeasured = np.zeros((size, size)), np.arange(size)
    for fraction in 10.0 ** -np.arange(0, 24, 2):  # an axis that meets a cliff gets shorter steps
        steps = fraction * reach * np.eye(size)[unmeasured]
        values, gradients = density(np.concatenate([-steps, steps]))
        behind, ahead = np.split(gradients, 2)
        falls = behind - ahead
        measured = np.isfinite(values.reshape(2, -1).sum(axis=0) + falls.sum(axis=1))
        measured &= np.abs(np.vecdot(falls, steps)) < 2e3
        measured &= np.abs(falls).max(axis=1) < 1e300 * fraction * reach  # or dividing overflows
        rows[unmeasured[measured]] = falls[measured] / (2 * fraction * reach)
        if not len(unmeasured := unmeasured[~measured]):
            break
    return ((rows + rows.T) / 2).clip(-1e100, 1e100)  # or its squares overflow


def whitened_density(
    target: Target, origin: Array, root: Array, *, exact: bool = False
) -> ValueAndGradient:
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


def optimised(target: Target, origin: Array, root: Array, starts: Array, home: float = 0) -> Array:
    """The local maxima above the points `origin + root @ start`."""
    if not len(starts):
        return starts
    return origin + optimise(whitened_density(target, origin, root), starts, home=home) @ root.T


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
