"""Where a posterior is: the start of every sampler.

This is multistart optimisation, and one wave of starts serves most posteriors. If it meets a second
local maximum, however low, there may be any number. Waves of twice the size then follow, until one
finds no new mode and the rest can be ruled out: either it found no new maximum at all, or each mode
has been reached so often from the prior that another like it would hardly have been missed.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from bayeszoo._support.arrays import Array
from bayeszoo.graphs.simulation import UNDRAWABLE
from bayeszoo.samplers.earlier import followed_mode, note
from bayeszoo.samplers.labels.record import differences
from bayeszoo.samplers.optimisation.peaks import (
    Mode,
    ascent,
    finite_start,
    is_in_a_neck,
    optimised,
    peak_or_start,
    settle,
    stand_in,
    whitened_density,
)
from bayeszoo.samplers.optimisation.plateaus import with_plateaus
from bayeszoo.samplers.optimisation.spread import laplace_shares, weighty
from bayeszoo.samplers.rowwise.newton import nearly_normal_peak
from bayeszoo.samplers.target import Target

# Distances of the dispersed starts from a mode, in its standard deviations.
START_RADII = (2, 5, 12, 30, 80, 200)
FIRST_PRIOR_DRAWS, SECOND_WAVE = 8, 64
MAX_COORDINATES = 4096  # of all the starts in a wave
# Runs from the prior to one mode: enough to stop at, and too few to trust when they must stop.
OFTEN, SELDOM = 8, 3
NOTABLE = 0.01  # the share of a mode that must have been reached so often
MAX_PEAKS = 200  # that are measured
KEPT_IF_UNFINISHED = 16
HOME = 0.5  # in standard deviations, how near to a known peak the optimiser may stop
MAX_GRADIENT, SAME_LOG_DENSITY = 0.1, 0.01
# Along a path between two maxima. They are uneven, so that not all fall on a lattice of peaks.
PATH = np.r_[0, np.arange(1, 16) * (np.sqrt(5) - 1) / 2 % 1, 1]

type Fold = Callable[[Array], Array]


def find_modes(target: Target) -> list[Mode]:
    """The distinct modes that dispersed starts lead to, the heaviest first."""
    if target.modes is None:
        if not target.problem.needs_mode_search and (
            mode := nearly_normal_peak(target) or followed_mode(target)
        ):
            modes, are_all = [mode], True
            note(target, "mode", mode)
        else:
            modes, are_all = searched_modes(target)
        if are_all and (target.problem.is_plain or target.problem.is_recentred):
            modes, are_all = with_plateaus(target, modes)
        target.modes, target.all_modes_found = modes, are_all
    return target.modes


def searched_modes(target: Target, fold: Fold = np.asarray) -> tuple[list[Mode], bool]:
    """The modes, and whether they seem to be all.

    Args:
        fold: Under a symmetry, takes points to the one of their copies that stands for all.
    """
    # The search is the same for every seed, so a model has one set of modes.
    rng = np.random.default_rng(0)
    start = finite_start(target, rng, exact=False)
    if target.problem.latent_gaussian:  # a field is centred, so every ascent leads into its neck
        return [stand_in(target, start)], True
    first = peak_or_start(target, start)
    search = _Search(target, _folded(target, first, fold) if first.is_peak else first, fold)
    if first.is_peak:
        note(target, "mode", first)
    if target.problem.needs_mode_search:
        search.first_wave(rng)
        if target.problem.is_searched:
            return search.modes, True
        # A funnel has no peak for runs to come back to, so they could never agree.
        if first.is_peak and search.has_met_others and not search.further_waves(rng):
            return search.modes[:KEPT_IF_UNFINISHED], False
    return search.modes, True


def distinct_modes(target: Target, starts: Array) -> list[Mode]:
    """Those of the peaks above these points that matter, the heaviest first."""
    return _distinct(target, [settle(target, start) for start in starts])


def search_record(target: Target) -> dict[str, Any]:
    """What a trace says of the search, for its verdict."""
    modes = find_modes(target)
    counts = {"modes": len(modes), "all_modes_found": int(target.all_modes_found)}
    return counts | differences(target, modes)


class _Search:
    def __init__(self, target: Target, first: Mode, fold: Fold) -> None:
        self.modes = [first]
        self._target, self._fold = target, fold
        self._visits = {first: 0}  # for each peak that was measured, the runs from the prior
        self._other_maxima = list[float]()  # their log densities, by which they are known again

    @property
    def has_met_others(self) -> bool:
        return len(self.modes) > 1 or bool(self._other_maxima)

    def first_wave(self, rng: np.random.Generator) -> None:
        self._measure(self._optimise(*self._first_starts(rng)))

    def further_waves(self, rng: np.random.Generator) -> bool:
        """Whether they came to an end."""
        count, first = SECOND_WAVE, list(self.modes)
        while True:
            known, maxima = set(self.modes), len(self._other_maxima)
            optima = self._optimise(
                self._scattered(count // 4, rng), self._from_prior(count * 3 // 4, rng)
            )
            optima.drop_unfinished()  # among so many, to follow each up would cost too much
            self._measure(optima)
            # Under a wide prior few runs reach any mode, so it is enough that none found a rival.
            stands_alone = len(first) == 1 and self.modes == first
            if len(self._visits) >= MAX_PEAKS:
                return stands_alone
            shares = laplace_shares(self.modes)
            notable = [
                m for m, s in zip(self.modes, shares, strict=True) if s > NOTABLE * shares[0]
            ]
            fewest = min(self._visits[mode] for mode in notable)
            if known.issuperset(self.modes) and (
                fewest >= OFTEN or len(self._other_maxima) == maxima
            ):
                return True
            if (count := 2 * count) * len(self._target.start) > MAX_COORDINATES:
                return stands_alone or (known.issuperset(notable) and fewest >= SELDOM)

    def _first_starts(self, rng: np.random.Generator) -> tuple[Array, Array]:
        target, (mode,), size = self._target, self.modes, len(self._target.start)
        offsets = _offsets(mode, np.array(START_RADII), rng)
        known = [start[None, :size] for start in target.problem.starts]
        jittered = target.start + rng.uniform(-2, 2, (4, size))
        starts = np.concatenate([*known, mode.point + offsets, mode.point - offsets, jittered])
        is_shaped = target.problem.reparameterisations and not target.problem.is_recentred
        return starts, self._from_prior(0 if is_shaped else FIRST_PRIOR_DRAWS, rng)

    def _scattered(self, count: int, rng: np.random.Generator) -> Array:
        nearest, farthest = np.log(START_RADII)[[0, -1]]
        radii = np.exp(rng.uniform(nearest, farthest, (count, 1)))
        around = [self.modes[i] for i in rng.integers(len(self.modes), size=count)]
        pairs = zip(around, radii, strict=True)
        return np.concatenate([mode.point + _offsets(mode, radius, rng) for mode, radius in pairs])

    def _from_prior(self, count: int, rng: np.random.Generator) -> Array:
        """Where the prior has no draws, points around PyMC's start stand in."""
        start = self._target.start
        points = np.tile(start, (count, 1))
        for point in points:
            with suppress(*UNDRAWABLE):
                point[:] = self._target.prior_draws(1, rng)[0, : len(start)]
        if self._target.problem.is_recentred:
            effects = [self._target.model[name] for name in self._target.problem.latent]
            is_effect = self._target.coordinates_of(effects)
            points[:, is_effect] = rng.normal(size=(count, is_effect.sum()))
        spreads = np.exp(rng.uniform(0, 3, (count, 1)))
        return np.where(points == start, start + spreads * rng.normal(size=points.shape), points)

    @np.errstate(all="ignore")
    def _optimise(self, placed: Array, drawn: Array) -> "_Optima":
        """Where the optimiser ends from these starts, unless that is at a known peak."""
        target, frame = self._target, self.modes[0]
        # The mode's own point keeps the wave from ever being empty.
        starts = np.r_[frame.point[None], placed, drawn]
        usable = np.flatnonzero(np.isfinite(starts).all(axis=1))
        usable = usable[np.isfinite(target.log_density(starts[usable]))]
        z = np.linalg.solve(frame.root, (starts[usable] - frame.point).T).T
        ends = self._fold(optimised(target, frame.point, frame.root, z, HOME))
        optima = _Optima(target, ends, usable > len(placed))
        for peak in self._visits:
            self._visits[peak] += optima.take_those_at(peak)
        optima.check_convergence(frame)
        return optima

    @np.errstate(all="ignore")
    def _measure(self, optima: "_Optima") -> None:
        """Add each new peak that is high enough to matter."""
        target, frame = self._target, self.modes[0]
        for mode in self.modes:
            optima.drop_those_below(mode)
        self._note(optima.log_densities_apart_from(frame))
        while len(optima.points) and self._is_worth_measuring(optima.log_densities[0]):
            point, visits = optima.take_highest()
            _, peak, settled = ascent(target, point)
            if is_in_a_neck(target, peak):
                optima.drop_unfinished()  # they are on their way there too
                continue
            peak = _folded(target, peak, self._fold)
            same = next((p for p in self._visits if _is_at(p, peak.point, peak.log_density)), None)
            if same is None and (settled or _is_apart(target, peak, list(self._visits))):
                self._visits[same := peak] = 0
                optima.drop_those_below(peak)
            if same is not None:
                self._visits[same] += visits + optima.take_those_at(same)
        self.modes = _distinct(target, list(self._visits))

    def _is_worth_measuring(self, log_density: float) -> bool:
        """A lower maximum may make up for it in width, and the more so the more axes it has."""
        heaviest = max(self._visits, key=lambda peak: peak.log_mass)
        depth = min(15 + 10 * len(heaviest.point), 50)
        return len(self._visits) < MAX_PEAKS and log_density > heaviest.log_density - depth

    def _note(self, log_densities: Array) -> None:
        for log_density in log_densities:
            if not np.isclose(
                self._other_maxima, log_density, rtol=1e-6, atol=SAME_LOG_DENSITY
            ).any():
                self._other_maxima.append(log_density)


class _Optima:
    """The ends of a wave's runs that are not yet accounted for, the highest first."""

    def __init__(self, target: Target, points: Array, is_drawn: Array) -> None:
        self._target, self.points, self._is_drawn = target, points, is_drawn
        self.log_densities = target.log_density(points)
        self._has_converged = np.zeros(len(points), bool)  # if not, the run was cut short
        self._keep(np.argsort(-self.log_densities))

    def take_those_at(self, peak: Mode) -> int:
        """How many of them came from the prior."""
        there = _is_at(peak, self.points, self.log_densities)
        visits = int(self._is_drawn[there].sum())
        self._keep(~there)
        return visits

    def take_highest(self) -> tuple[Array, int]:
        highest = self.points[0], int(self._is_drawn[0])
        self._keep(np.arange(1, len(self.points)))
        return highest

    def check_convergence(self, frame: Mode) -> None:
        if len(self.points):
            z = np.linalg.solve(frame.root, (self.points - frame.point).T).T
            gradients = whitened_density(self._target, frame.point, frame.root)(z)[1]
            self._has_converged = np.abs(gradients).max(axis=1) < MAX_GRADIENT

    def drop_unfinished(self) -> None:
        self._keep(self._has_converged)

    def drop_those_below(self, mode: Mode) -> None:
        """Those that were still rising, with no valley between them and the mode."""
        kept = self._has_converged.copy()
        kept[~kept] = _valleys(self._target, mode.point, self.points[~kept])
        self._keep(kept)

    def log_densities_apart_from(self, mode: Mode) -> Array:
        ended = self._has_converged
        is_apart = _valleys(self._target, mode.point, self.points[ended])
        return self.log_densities[ended][is_apart]

    def _keep(self, which: Array) -> None:
        self.points, self.log_densities = self.points[which], self.log_densities[which]
        self._is_drawn, self._has_converged = self._is_drawn[which], self._has_converged[which]


def _folded(target: Target, peak: Mode, fold: Fold) -> Mode:
    (point,) = fold(peak.point[None])
    return peak if np.array_equal(point, peak.point) else settle(target, point)


def _distinct(target: Target, peaks: list[Mode]) -> list[Mode]:
    modes = list[Mode]()
    for peak in weighty(peaks):
        if _is_apart(target, peak, modes):
            modes.append(peak)
    return modes


def _is_apart(target: Target, peak: Mode, others: list[Mode]) -> bool:
    return bool(_valleys(target, peak.point, np.array([other.point for other in others])).all())


def _offsets(mode: Mode, radii: Array, rng: np.random.Generator) -> Array:
    directions = rng.standard_normal((len(radii), len(mode.point)))
    directions *= radii[:, None] / np.sqrt(np.mean(directions**2, axis=1, keepdims=True))
    return directions @ mode.root.T


def _is_at(peak: Mode, points: Array, log_densities: Array | float) -> Array:
    return (peak.distances(points) < 2 * HOME) & (log_densities < peak.log_density + HOME)


def _valleys(target: Target, point: Array, others: Array) -> Array:
    """Whether the density dips on the way from the point to each of the others."""
    if not len(others):
        return np.zeros(0, bool)
    paths = point + PATH[:, None, None] * (others - point)
    along = target.log_density(paths.reshape(-1, len(point))).reshape(len(PATH), -1)
    return along.min(axis=0) < np.minimum(along[0], along[-1]) - 1
