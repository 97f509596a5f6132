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
# Shares of the proposals for what the pilot has not seen: anywhere, and far along one axis.
BROAD_SHARE, ARMS_SHARE = 0.12, 0.12
MAX_ARMS, ARM_LENGTH = 6, 3.0  # in standard deviations


def warmed_up(
    approximation: Approximation, count: int, effort: int, is_cheap: bool, rng: np.random.Generator
) -> tuple[Tuning, Array, Array]:
    """With the θ and z at which its `count` chains end.

    If steps are cheap, θ always walks too, which gets it out of tails where jumps fail.
    """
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
            min(tuning.stride * np.exp(2 * (walked - 0.4)), 0.99) if walked else tuning.stride,
            int(np.ceil(np.clip(leaps, 1, MAX_LEAPS))),
            (len(mode) + 1) // 2 if jumped < 0.55 else int(is_cheap),
        )
        if len(seen) >= effort * max(MIN_SWEEPS, MIN_TIMES * time):
            break
    sweeps = int(np.clip(np.ceil(np.log(CORRELATION) / np.log(lag)), 1, MAX_SWEEPS))
    return replace(tuning, sweeps=sweeps * effort), chains.state.theta, chains.state.z


def _correlation(thetas: Array) -> float:
    """The greatest from one sweep to the next, given (sweep, chain, element)."""
    changes = np.square(np.diff(thetas, axis=0)).mean(axis=(0, 1))
    each = np.nan_to_num(1 - changes / 2 / thetas.var(axis=(0, 1)), nan=1)
    return float(np.clip(each.max(), 0.01, 0.99))


def _proposal(points: Array, effective: float, mode: Array, covariance: Array) -> StudentMixture:
    """Parts that follow the points, a broad one that leans on the first guess, and some arms.

    The log of a scale that may be zero has a long tail, along which little else changes.
    """
    size = len(mode)
    trust = effective / (effective + 15 * size)
    own = np.cov(points.T, bias=True).reshape(size, size)
    centre = trust * points.mean(axis=0) + (1 - trust) * mode
    broad = trust * own + (1 - trust) * covariance
    some = points[np.linspace(0, len(points) - 1, int(effective) + 2).astype(int)]
    fitted = StudentMixture.fitted(some, np.ones(len(some)))

    sds = np.sqrt(broad.diagonal())
    skews = np.mean(((points - points.mean(axis=0)) / sds) ** 3, axis=0)
    arms = np.diag(ARM_LENGTH * sds * np.sign(skews))[np.argsort(-np.abs(skews))[:MAX_ARMS]]
    shapes = np.r_[[broad * (1 + 2 * trust / size)], broad + arms[:, None] * arms[..., None]]
    shares = (
        trust
        * np.r_[
            (1 - BROAD_SHARE - ARMS_SHARE) * fitted.shares, 0, [ARMS_SHARE / len(arms)] * len(arms)
        ]
    )
    shares[len(fitted.shares)] = 1 - shares.sum()
    return StudentMixture(
        shares,
        np.r_[fitted.means, [centre], centre + arms / 2],
        np.r_[fitted.roots, np.linalg.cholesky(shapes)],
    )
