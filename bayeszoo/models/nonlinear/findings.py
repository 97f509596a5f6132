"""What the data cannot say about a curve's parameters. Each check leaves the priors out."""

from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np
import scipy
from scipy import special

from bayeszoo._support.arrays import Array
from bayeszoo.errors import listing
from bayeszoo.findings import Finding
from bayeszoo.models.nonlinear.mean import Range
from bayeszoo.models.nonlinear.parameter import Parameter
from bayeszoo.models.nonlinear.search import Peak

ROUNDS = 60
# An eigenvalue of the information, scaled to a unit diagonal, below which it is rounding error.
SINGULAR = 1e-13
# The logs of the factors by which a profile moves a parameter, one after another.
PROFILE = np.array([0.1, 0.3, 0.7, 1.5, 2.5, 3.5, 4.6])
# The deviances that rule out the end of a prior, at 95%, and a value far away, at 99.9%. The second
# is stricter, because a wide prior has much room out there.
AT_AN_END, FAR_AWAY = 3.84, 10.83
MAX_DEVIANCE = 40.0  # a profile will not come back from this deviance
FALSE_ALARM = 0.001
# The share of the posterior from which a peak is worth a word.
NOTABLE = 0.01


def unidentified(peak: Peak, labels: Sequence[str]) -> Iterator[Finding]:
    """`labels` are those of the peak's coordinates."""
    tangled = _is_tangled(peak)
    if tangled.any():
        yield Finding(
            "not_identified",
            f"Not identified: the data cannot determine {listing(compress(labels, tangled), 6)}, "
            "because other values give the very same curve on these rows. What is printed for "
            "them comes from the priors. Merge them, or write a number in the place of one.",
        )
    sides: dict[str, list[str]] = {}
    for k, direction in _open_ends(peak):
        parameter = peak.surface.parameters[k]
        rises = parameter.value(peak.point[k] + direction) > parameter.value(peak.point[k])
        if not tangled[k]:
            sides.setdefault(parameter.name, []).append("upper" if rises else "lower")
    if sides:
        ends = (f"no firm {' or '.join(found)} limit on {name!r}" for name, found in sides.items())
        yield Finding(
            "not_identified",
            f"Not identified: the data put {', and '.join(ends)}, as when they stop short of a "
            "plateau. The prior sets that limit, and so sways the mean, the interval and any "
            "prediction beyond the data. Use a prior that you can defend, a simpler curve, or "
            "data over a wider range.",
        )


def conflict(peak: Peak) -> Iterator[Finding]:
    """For a normal prior and likelihood, their deviances at the peak add up to a χ²."""
    surface = peak.surface
    (best,), (maximum,), _ = surface.optimise(surface.likelihood, peak.point[None], ROUNDS)
    from_data = _deviance(peak, surface.likelihood(peak.point[None]).log_densities, maximum)[0]
    from_priors = _surprises(peak)
    if from_data + from_priors.sum() > scipy.stats.chi2.isf(FALSE_ALARM, len(peak.point)):
        worst = surface.parameters[k := int(from_priors.argmax())]
        yield Finding(
            "prior_conflict",
            f"The prior on {worst.name!r} conflicts with the data, which alone would put it at "
            f"about {worst.value(best[k]):.3g}. Check that prior's units, or widen it.",
        )


def bounded_by_range(peak: Peak, allowed: Range) -> Iterator[Finding]:
    """Whether values that the data would allow take the curve where no mean can be."""
    # Two standard deviations along each axis of the normal approximation.
    units = np.sqrt(np.diag(peak.covariance))
    strengths, axes = np.linalg.eigh(peak.covariance / np.outer(units, units))
    steps = 2 * (units[:, None] * axes * np.sqrt(strengths.clip(0))).T
    curves = peak.surface.curve(peak.point + np.r_[steps, -steps])
    if (np.isfinite(curves) & ~allowed.holds(curves)).any():
        ends = " and ".join(f"{end:g}" for end in (allowed.lower, allowed.upper) if end < np.inf)
        yield Finding(
            "curve_out_of_range",
            f"The curve can leave its range: the mean stops at {ends}, and values near the fit "
            "would take it beyond that on some rows. They were given no probability, so the range "
            "of the rows helps to bound the parameters, and a prediction outside it may be "
            "refused. Prefer a curve, or priors, that cannot leave the range.",
        )


def several_modes(peaks: Sequence[Peak], *, fatal: bool) -> Iterator[Finding]:
    """It is `fatal` where the samplers stay near the first peak."""
    shares = special.softmax([peak.log_mass for peak in peaks])
    if len(peaks) < 2 or shares[1] < NOTABLE:
        return
    one, other = (", ".join(f"{k} = {v:.3g}" for k, v in p.values.items()) for p in peaks[:2])
    effect = "The draws may cover only one." if fatal else "A mean over both describes neither."
    yield Finding(
        "several_modes",
        f"Several modes: the curve fits at ({one}), and also at ({other}), as when two of its "
        f"terms can swap. {effect} Choose priors that allow only one, or write one parameter as "
        "another plus a positive difference.",
        fatal,
    )


def _is_tangled(peak: Peak) -> Array:
    """Which coordinates take part in a change that moves the curve on no row."""
    (information,) = peak.surface.likelihood(peak.point[None]).precisions
    units = np.sqrt(np.where(np.diag(information) > 0, np.diag(information), 1))
    strengths, axes = np.linalg.eigh(information / np.outer(units, units))
    return np.linalg.norm(axes[:, strengths < SINGULAR], axis=1) > 1e-3


def _open_ends(peak: Peak) -> list[tuple[int, int]]:
    """Each parameter and direction in which it can go far, while the others make up for it.

    This is the profile likelihood's test of practical identifiability (Raue and others 2009).
    """
    surface = peak.surface
    ends = [(k, way) for k, p in enumerate(surface.parameters) for way in _directions(p)]
    if not ends:
        return []
    paths = np.array([_path(peak, *end) for end in ends])
    held = np.eye(len(peak.point), dtype=bool)[[k for k, _ in ends]]
    (best,) = surface.optimise(surface.likelihood, peak.point[None], ROUNDS)[1]
    points = np.tile(peak.point, (len(ends), 1))
    alive, trends, log_densities = np.arange(len(ends)), 1.0 * held, np.empty(0)
    for stops in paths.T:
        moves = (stops[alive] - points[held[alive]])[:, None]
        # The others either stay, or go on as they went in the last step.
        starts = np.r_[points + moves * held[alive], points + moves * trends]
        found = surface.optimise(
            surface.likelihood, starts, ROUNDS, np.r_[held[alive], held[alive]]
        )
        better = np.arange(len(alive)) + len(alive) * found[1].reshape(2, -1).argmax(axis=0)
        optima, log_densities = found[0][better], found[1][better]
        best = max(best, log_densities.max())
        going = _deviance(peak, log_densities, best) < MAX_DEVIANCE
        alive, trends = alive[going], ((optima - points) / moves)[going]
        points, log_densities = optima[going], log_densities[going]
        if not len(alive):
            break
    is_finite = [np.isfinite(surface.parameters[k].value(way * np.inf)) for k, way in ends]
    limits = np.where(is_finite, AT_AN_END, FAR_AWAY)[alive]
    return [ends[i] for i in alive[_deviance(peak, log_densities, best) < limits]]


def _directions(parameter: Parameter) -> list[int]:
    """On the scale of its link. Zero is a limit by nature, and so is one for a share."""
    if parameter.bounds == 0:
        return [-1, 1]
    if parameter.bounds == 1:
        return [1] if 0 in (parameter.lower, parameter.upper) else [-1, 1]
    if (parameter.lower, parameter.upper) == (0, 1):
        return []
    return [way for way, end in ((-1, parameter.lower), (1, parameter.upper)) if end]


def _path(peak: Peak, k: int, direction: int) -> Array:
    """Out to a hundred times the parameter's size, or nearly to the end of its prior."""
    start, parameter = peak.point[k], peak.surface.parameters[k]
    if parameter.bounds == 0:
        distances = max(abs(start), np.sqrt(peak.covariance[k, k])) * np.expm1(PROFILE)
    elif parameter.bounds == 1:
        distances = PROFILE
    else:
        distances = PROFILE * max(1, 1 - direction * start / PROFILE[-1])
    return start + direction * distances


def _deviance(peak: Peak, log_densities: Array, best: float) -> Array:
    surface = peak.surface
    return (
        2 * (best - log_densities) * (1 if surface.is_noise_known else peak.freedom / surface.count)
    )


@np.errstate(all="ignore")
def _surprises(peak: Peak) -> Array:
    """Twice the fall of each prior's log density, from its median to the peak.

    It is on the kinder of the plain and linked scales, since a vague prior is flat on only one.
    """
    parameters = peak.surface.parameters
    pairs = [np.array([np.median(p.draws), peak.values[p.name]]) for p in parameters]
    plain = [p.law.log_density(pair) for p, pair in zip(parameters, pairs, strict=True)]
    linked = peak.surface.functions.log_prior(
        *(p.link.function(pair) for p, pair in zip(parameters, pairs, strict=True))
    )
    falls = np.min(-2 * np.diff([plain, linked[: len(plain)]])[..., 0], axis=0)
    return np.nan_to_num(falls, posinf=0).clip(0)
