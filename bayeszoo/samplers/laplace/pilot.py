"""Tuning the chains while they warm up."""

from dataclasses import replace

import numpy as np

from bayeszoo._support.arrays import Array
from bayeszoo.samplers.laplace.approximation import Approximation
from bayeszoo.samplers.laplace.chain import Chains, Tuning
from bayeszoo.samplers.smc.mixture import StudentMixture

WINDOWS = (3, 3, 5, 9, 16, 32, 64, 128)  # the sweeps between two tunings
MIN_SWEEPS, MIN_TIMES = 36, 10  # in all, and as a multiple of θ's autocorrelation time
MAX_LEAPS, MAX_SWEEPS = 32, 6
# A trajectory's chance of acceptance. R-hat over thousands of coefficients needs it high.
ACCEPTANCE = 0.85
CORRELATION = 0.55  # of θ, between one draw and the next
BROAD_SHARE = 0.2  # of the proposals, for tails that the pilot has not seen


def warmed_up(
    approximation: Approximation, count: int, effort: int, rng: np.random.Generator
) -> tuple[Tuning, Array, Array]:
    """With the θ and z at which its `count` chains end."""
    mode, covariance = approximation.theta, approximation.covariance
    guess = StudentMixture(np.ones(1), mode[None], np.linalg.cholesky(covariance)[None])
    tuning = Tuning(guess, 0.5)
    z, seen = rng.standard_normal((count, approximation.split.size)), list[Array]()
    chains = Chains(approximation, np.tile(mode, (count, 1)), z, rng)
    chains.scatter(mode + rng.uniform(-1, 1, (count, len(mode))) @ guess.roots[0].T)
    for length in WINDOWS:
        chances = []
        for _ in range(length * effort):
            chances.append(chains.sweep(tuning))
            seen.append(chains.state.theta.copy())
        turned, jumped, walked = np.mean(chances, axis=0)
        lag = _correlation(np.array(seen[-len(chances) :]))
        time = (1 + lag) / (1 - lag)
        recent = np.concatenate(seen[len(seen) // 4 :])
        # The energy's error falls with the square of the step.
        leaps = tuning.leaps * np.sqrt((1 - turned) / (1 - ACCEPTANCE) / max(turned, 0.3))
        tuning = Tuning(
            _proposal(recent, len(recent) / time, mode, covariance),
            min(tuning.stride * np.exp(2 * (walked - 0.35)), 0.9) if walked else tuning.stride,
            int(np.ceil(np.clip(leaps, 1, MAX_LEAPS))),
            0 if jumped > 0.6 else (len(mode) + 1) // 2,
        )
        if len(seen) >= effort * max(MIN_SWEEPS, MIN_TIMES * time):
            break
    sweeps = int(np.clip(np.ceil(np.log(CORRELATION) / np.log(lag)), 1, MAX_SWEEPS))
    return replace(tuning, sweeps=sweeps * effort), chains.state.theta, chains.state.z


def _correlation(thetas: Array) -> float:
    """The greatest from one sweep to the next, given (sweep, chain, element)."""
    changes = np.square(np.diff(thetas, axis=0)).mean(axis=(0, 1))
    return np.nan_to_num(1 - changes / 2 / thetas.var(axis=(0, 1)), nan=1).max().clip(0.01, 0.99)


def _proposal(points: Array, effective: float, mode: Array, covariance: Array) -> StudentMixture:
    """A mixture that follows the points, and one broad part that leans on the first guess."""
    size = len(mode)
    trust = effective / (effective + 15 * size)
    own = np.cov(points.T, bias=True).reshape(size, size)
    centre = trust * points.mean(axis=0) + (1 - trust) * mode
    root = np.linalg.cholesky(trust * own + (1 - trust) * covariance) * (1 + 1.5 * trust / size)
    some = points[np.linspace(0, len(points) - 1, int(effective) + 2).astype(int)]
    fitted = StudentMixture.fitted(some, np.ones(len(some)))
    share = (1 - BROAD_SHARE) * trust
    return StudentMixture(
        np.r_[share * fitted.shares, 1 - share],
        np.r_[fitted.means, [centre]],
        np.r_[fitted.roots, [root]],
    )
