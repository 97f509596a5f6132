"""The peaks of a curve's posterior, found with no starting values from the user."""

from dataclasses import dataclass, replace

import numpy as np

from bayeszoo._support.arrays import Array
from bayeszoo.models.nonlinear.parameter import Parameter
from bayeszoo.models.nonlinear.surface import Surface, covariance_of
from bayeszoo.models.shortcuts.quasi_likelihood import Approximation

STARTS_PER_PARAMETER, MAX_STARTS = 80, 480
MAX_WAVES, KEPT = 6, 0.6
SCOUTED_ROWS, SCOUTING_ROUNDS = 150, 40
FINALISTS, FINAL_ROUNDS = 24, 300
REFITS = 2  # of the family's own parameters, between steps of the curve's
# How far below the largest a peak's log mass may be.
NEGLIGIBLE = 9.0
# Peaks are one unless they are this many standard deviations apart.
APART = 3.0


@dataclass(frozen=True, eq=False)
class Peak:
    """A maximum of the `surface`, and the normal approximation around it.

    Attributes:
        sigma: The noise's standard deviation on a row whose weight is one.
        freedom: The rows' number, less that of the coefficients fitted to them.
        approximation: That of all the coefficients, if there are group effects or smooths.
    """

    surface: Surface
    point: Array
    covariance: Array
    log_mass: float
    sigma: float
    freedom: float
    approximation: Approximation | None = None

    @classmethod
    def at(cls, surface: Surface, point: Array) -> "Peak":
        (log_density,), _, (precision,) = surface.posterior(point[None])
        covariance, freedom = covariance_of(precision), max(surface.count - len(point), 1)
        (variance,) = surface.noise(surface.residuals(point[None])[0])[1]
        log_mass = log_density + np.linalg.slogdet(covariance).logabsdet / 2
        sigma = np.sqrt(variance * surface.count / freedom)
        return cls(surface, point, covariance, log_mass, sigma, freedom)

    @property
    def values(self) -> dict[str, float]:
        pairs = zip(self.surface.parameters, self.point, strict=False)
        return {parameter.name: float(parameter.value(linked)) for parameter, linked in pairs}

    def is_near(self, point: Array) -> bool:
        units = np.sqrt(np.diag(self.covariance))
        gap, correlations = (point - self.point) / units, self.covariance / np.outer(units, units)
        return bool(gap @ np.linalg.lstsq(correlations, gap, rcond=1e-15)[0] < APART**2)


def find_peaks(surface: Surface) -> list[Peak]:
    """The heaviest first. There is none if the curve is undefined wherever it was tried."""
    rng = np.random.default_rng(0)
    scouted = surface.on_rows(chosen := scouted_rows(surface, rng))
    points = _scout(scouted.without_slopes(), rng)
    points = np.pad(points, [(0, 0), (0, len(surface.penalty))])
    if not len(points):
        return []
    if surface.deviance and surface.deviance.own:
        for _ in range(REFITS):
            heights = np.nan_to_num(surface.posterior(points).log_densities, nan=-np.inf)
            surface = with_noise_fitted(surface, points[heights.argmax()])
            points = surface.optimise(surface.posterior, points, SCOUTING_ROUNDS)[0]
        scouted = surface.on_rows(chosen)
    if len(surface.weights) > 10 * SCOUTED_ROWS:  # most finalists can be merged cheaply
        points = _finalists(scouted, scouted.optimise(scouted.posterior, points, FINAL_ROUNDS)[0])
    points, log_densities, converged = surface.optimise(surface.posterior, points, FINAL_ROUNDS)
    peaks: list[Peak] = []
    for i in np.argsort(-log_densities):
        is_peak = np.isfinite(log_densities[i]) and (converged[i] or not peaks)
        if is_peak and all(_is_apart(peak, points[i]) for peak in peaks):
            peaks.append(Peak.at(surface, points[i]))
    return heaviest([peak for peak in peaks if surface.is_defined(peak.point[None]).all()])


def with_noise_fitted(surface: Surface, point: Array) -> Surface:
    """Until then, a deviance is only known up to a factor, as a sum of squares is."""
    assert surface.deviance
    deviance = surface.deviance.refitted(surface.curve(point[None])[0], surface.weights)
    return replace(surface, deviance=deviance, is_noise_known=True)


def _scout(surface: Surface, rng: np.random.Generator) -> Array:
    """The best points that starts lead to, in waves until one brings nothing better.

    With many parameters, no start has all of them near their place. So a later wave keeps some of a
    good point's values, and draws the others again.
    """
    best, record = np.empty((0, len(surface.parameters))), -np.inf
    for _ in range(MAX_WAVES):
        points = starts(surface, rng)
        if len(best):
            parents = best[(rng.geometric(0.4, len(points)) - 1) % len(best)]
            points = np.where(rng.random(points.shape) < KEPT, parents, points)
        if not len(points := points[surface.is_defined(points).all(axis=1)]):
            continue
        points, log_densities, _ = surface.optimise(surface.posterior, points, SCOUTING_ROUNDS)
        best = _finalists(surface, np.r_[best, points[np.isfinite(log_densities)]])
        if log_densities.max() < record + 1:
            break
        record = log_densities.max()
    return best


def heaviest(peaks: list[Peak]) -> list[Peak]:
    peaks = sorted(peaks, key=lambda peak: -peak.log_mass)
    return [peak for peak in peaks if peak.log_mass >= peaks[0].log_mass - NEGLIGIBLE]


def scouted_rows(surface: Surface, rng: np.random.Generator) -> Array:
    """A sample, with the extremes of each input, where a curve is likeliest to be undefined."""
    sample = rng.permutation(len(surface.inputs))[:SCOUTED_ROWS]
    return np.unique(np.r_[sample, surface.inputs.argmin(axis=0), surface.inputs.argmax(axis=0)])


def starts(surface: Surface, rng: np.random.Generator) -> Array:
    """As (point, parameter). A quarter are draws from the prior, and the rest mix in guesses."""
    count = min(STARTS_PER_PARAMETER * len(surface.parameters), MAX_STARTS)
    return np.column_stack([_starts_of(p, surface, count, rng) for p in surface.parameters])


@np.errstate(all="ignore")
def _starts_of(
    parameter: Parameter, surface: Surface, count: int, rng: np.random.Generator
) -> Array:
    """Under a wide prior, nearly all draws make the curve flat or infinite, and lead nowhere.

    But a parameter is mostly in the units of the response or an input, or their ratio, or has none.
    """
    drawn = rng.choice(parameter.draws, count)
    rows, column = rng.integers(len(surface.inputs), size=(2, count)), rng.random(count)
    x, other_x = surface.inputs[rows, (column * surface.inputs.shape[1]).astype(int)]
    y = np.where(np.isfinite(surface.limits[0]), *surface.limits)[rows[0]]
    gap, sign = x - other_x, rng.choice([1, 1, -1], count)
    unitless = sign * np.exp(rng.normal(size=count))
    guesses = [
        *(drawn, drawn * 10 ** rng.uniform(-6, 0, count), unitless, sign * y, y / gap),
        *(x, x + gap, gap / 2, unitless / gap, np.log(np.abs(gap)) * sign, np.log(x)),
    ]
    chosen = rng.integers(len(guesses), size=count) * (np.arange(count) >= count // 4)
    linked = parameter.link.function(np.choose(chosen, guesses))
    # A guess may lie outside the prior, and a draw so near to its edge that it rounds to it.
    return np.where(np.isfinite(linked), linked, parameter.link.function(drawn).clip(-1e300, 1e300))


def _finalists(surface: Surface, points: Array) -> Array:
    """The highest points, without those that are on their way to the same mode as a higher one."""
    if not len(points):
        return points
    log_densities, _, precisions = surface.posterior(points)
    left, kept = np.argsort(-log_densities), list[int]()
    while len(left) and len(kept) < FINALISTS:
        kept.append(best := left[0])
        gaps = points[left[1:]] - points[best]
        with np.errstate(all="ignore"):
            left = left[1:][np.vecdot(gaps @ precisions[best], gaps) > 1]
    return points[kept]


def _is_apart(peak: Peak, point: Array) -> bool:
    """Whether the point is far from the peak, with a valley between them."""
    if peak.is_near(point):
        return False
    along = peak.surface.posterior(np.linspace(peak.point, point, 9)).log_densities
    return not along.min() > along[-1] - 1
