"""Moving the draws to where the posterior would be without one unit.

If T is an affine map and π is the unnormalised posterior, the weights

    w = π₋ᵢ(Tθ) |det T| / π(θ)

have the mean 1 / p(yᵢ | y₋ᵢ) over the draws, whatever T is. It is found in steps, each of which
gives the moved draws the mean, the scales or the covariance that their weights imply (Paananen and
others 2021, Implicitly adaptive importance sampling, Statistics and Computing 31).

ArviZ's `loo_moment_match` is not used. It learns T from the draws that it then scores, stops once k
is under the limit, and reports that k for an estimate from other weights, with no Monte Carlo
error. On the roaches of benchmarks/speed/leave_one_out.py it passed a row that was 0.56 off, where
the worst here was 0.02, and took several times as long. It also needs every row's log
likelihood at once. Here a quarter of the draws learn T, and the others judge it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayeszoo._support.arrays import Array
from bayeszoo.posterior.base import Posterior
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.posterior.left_out.density import Density
from bayeszoo.posterior.left_out.estimates import EVEN, Estimate, effective_share

# A map's own noise grows with its size, and so many learning draws go to each parameter at least.
MOST_PARAMETERS, DRAWS_PER_PARAMETER = 100, 5
MOST_TRIALS = 30
# A step's weights are flattened until they keep the first share. The search ends at the second.
STEP_SHARE, ENOUGH_SHARE = 0.3, 0.8
LEAST_GAIN = 1.02
# About how many times a unit has the density computed, for each draw.
PASSES = 4


class _Map(NamedTuple):
    matrix: Array
    shift: Array

    @property
    def log_size(self) -> float:
        return float(np.linalg.slogdet(self.matrix)[1])

    def undone(self, points: Array) -> Array:
        return (points - self.shift) @ np.linalg.inv(self.matrix)


class MomentMatcher:
    """It works on the draws made standard, by the mean and covariance of those that learn.

    Attributes:
        terms: How many terms of the likelihood it has computed.
    """

    def __init__(self, density: Density, points: Array, posterior: Posterior) -> None:
        self._density, self._posterior, self.terms = density, posterior, 0
        draws = posterior.options.draws
        learns = np.arange(len(points)) % draws < draws / 4
        self._learning, self._judging = np.flatnonzero(learns), np.flatnonzero(~learns)
        self._mean, self._root = points[learns].mean(axis=0), _root(points[learns])
        self._points = self._standard(points)
        self._log_density = density.at(points, density.copies)

    def matched(self, rest: Array) -> Estimate:
        """`rest` is how often each observation counts without the unit."""
        size = len(self._mean)
        best, trials = _Map(np.eye(size), np.zeros(size)), 0
        weights, merit = _flattened(self._log_weights(best, rest, self._learning))
        while merit < 1 + ENOUGH_SHARE and trials < MOST_TRIALS:
            for step in self._steps(best, weights):
                trials += 1
                new_weights, new_merit = _flattened(self._log_weights(step, rest, self._learning))
                if new_merit > LEAST_GAIN * merit:
                    best, weights, merit = step, new_weights, new_merit
                    break
            else:
                break
        return self._judged(best, rest)

    def bridged(self, refit: FormulaPosterior, rest: Array) -> Estimate:
        """To a refit too far off for a plain bridge, by the map that gives its moments."""
        points = self._standard(self._density.points(refit.stacked))
        learning, judging = points[self._learning], points[self._judging]
        chosen = _Map(_root(learning), learning.mean(axis=0))
        whole = self._at(chosen.undone(judging), self._density.copies)
        unseen = whole - chosen.log_size - self._at(judging, rest)
        seen = -self._log_weights(chosen, rest, self._judging)
        return Estimate.bridged(seen, unseen, self._judging, refit)

    def _steps(self, current: _Map, weights: Array) -> Iterator[_Map]:
        points = self._points[self._learning]
        mean = weights @ points
        covariance = (points - mean).T * weights @ (points - mean)
        shift = current.shift + mean @ current.matrix
        yield _Map(current.matrix, shift)
        yield _Map(np.sqrt(np.diag(covariance))[:, None] * current.matrix, shift)
        if np.linalg.eigvalsh(covariance)[0] > 1e-9:
            yield _Map(np.linalg.cholesky(covariance).T @ current.matrix, shift)

    def _judged(self, chosen: _Map, rest: Array) -> Estimate:
        log_weights = self._log_weights(chosen, rest, self._judging)
        with np.errstate(all="ignore"):
            estimate = Estimate.weighted(log_weights, self._judging, self._posterior)
        # No affine map follows a funnel. With less even weights than these, rows of smooths were up
        # to a whole unit too hopeful under a good k.
        if not estimate.share >= EVEN:
            return estimate._replace(is_reliable=False)
        # Past a bound that no transform removed, moved draws would miss part of the posterior.
        back = chosen.undone(self._points[self._learning])
        return estimate._replace(is_reliable=bool(np.isfinite(self._at(back, rest)).all()))

    def _log_weights(self, chosen: _Map, rest: Array, drawn: Array) -> Array:
        moved = self._at(self._points[drawn] @ chosen.matrix + chosen.shift, rest)
        return moved + chosen.log_size - self._log_density[drawn]

    def _at(self, standard: Array, copies: Array) -> Array:
        self.terms += len(standard) * len(copies)
        return self._density.at(standard @ self._root + self._mean, copies)

    def _standard(self, points: Array) -> Array:
        return np.linalg.solve(self._root.T, (points - self._mean).T).T


def can_match(parameters: int, draws: int) -> bool:
    return 0 < parameters <= min(MOST_PARAMETERS, draws / 4 / DRAWS_PER_PARAMETER)


def _root(points: Array) -> Array:
    """The upper Cholesky factor of their covariance."""
    root = np.linalg.qr(points - points.mean(axis=0), mode="r") / np.sqrt(len(points))
    return root * np.sign(np.diag(root))[:, None]


def _flattened(log_weights: Array) -> tuple[Array, float]:
    """Normalised weights under the highest power that keeps enough draws, and how good they are.

    The merit is that power, and once it reaches one, the share that they keep is added.
    """
    if np.isfinite(log_weights).mean() <= STEP_SHARE:
        return np.full(len(log_weights), 1 / len(log_weights)), 0.0
    log_weights = log_weights - log_weights.max()
    if (share := effective_share(weights := np.exp(log_weights))) >= STEP_SHARE:
        return weights / weights.sum(), 1 + share
    low, high = -30.0, 0.0  # logs of the power
    while high - low > 0.005:
        weights = np.exp(np.exp(middle := (low + high) / 2) * log_weights)
        low, high = (middle, high) if effective_share(weights) >= STEP_SHARE else (low, middle)
    return weights / weights.sum(), float(np.exp(low))
