"""Bayesian backfitting: the trees in turn, and then the noise or the classes' latent scores."""

from collections.abc import Callable

import numpy as np
from scipy import special

from bayeszoo._support.arrays import Array, evenly_spaced
from bayeszoo.models.bart.engine import Chain, Positions, stochtree
from bayeszoo.models.bart.forests import Forest
from bayeszoo.models.bart.priors import SHAPE, TreePriors

SWEEPS_FROM_ROOT, WARM_UP_DRAWS = 10, 100
# More rows make a split harder to undo, so a draw takes another sweep for each so many.
ROWS_PER_SWEEP, MOST_SWEEPS = 150, 3
FORESTS_PER_CHAIN = 250
WATCHED_ROWS = 1000


class TreeSampler:
    """Each chain grows a forest of its own, so that the chains are independent.

    Attributes:
        chances: That a split is on each column.
    """

    name = "backfitting"
    libraries: tuple[str, ...] = ("stochtree",)

    def __init__(self, x: Array, y: Array, chances: Array, trees: int, priors: TreePriors) -> None:
        stochtree()  # once, and not in each fork
        self._x, self._y, self._chances = Positions(x), y, chances
        self._trees, self._priors = trees, priors

    def chain(
        self, draws: int, seed: int, done: Callable[[int], None]
    ) -> tuple[dict[str, Array], dict[str, Array]]:
        rng, priors, rows = np.random.default_rng(seed), self._priors, len(self._y)
        assert priors.leaf_scale
        own_seed = int(rng.integers(2**31))
        chain = Chain(self._x, self._chances, self._trees, priors.leaf_scale, own_seed)
        sweeps, variance = min(1 + rows // ROWS_PER_SWEEP, MOST_SWEEPS), 1.0
        for step in range(SWEEPS_FROM_ROOT + WARM_UP_DRAWS * sweeps):
            variance = self._sweep(chain, variance, rng, from_root=step < SWEEPS_FROM_ROOT)

        kept = set(evenly_spaced(FORESTS_PER_CHAIN, draws).tolist())
        watched = evenly_spaced(WATCHED_ROWS, rows)
        variances, splits, forests, fitted = [], [], [], []
        for draw in range(draws):
            for _ in range(sweeps):
                variance = self._sweep(chain, variance, rng)
            variances.append(variance)
            splits.append(chain.split_counts())
            if draw in kept:
                forests.append(chain.forest())
                fitted.append(chain.sums[watched])
            done(draw + 1)

        named = {"importance": splits / np.sum(splits, axis=1, keepdims=True).clip(1)}
        if priors.noise_scale is not None:
            named["sigma"] = priors.unit * np.sqrt(variances)
        moments = {"mean": np.mean(fitted, axis=0), "variance": np.var(fitted, axis=0)}
        return named, vars(Forest.joined(forests)) | moments

    def _sweep(
        self, chain: Chain, variance: float, rng: np.random.Generator, *, from_root: bool = False
    ) -> float:
        """Returns the next variance, which is InverseGamma(a + n / 2, b + Σ residual² / 2)."""
        priors = self._priors
        if priors.noise_scale is None:
            scores = latent_scores(priors.level + chain.sums, self._y, rng)
            chain.sweep(scores - priors.level, 1.0, from_root=from_root)
            return 1.0
        target = (self._y - priors.level) / priors.unit
        chain.sweep(target, variance, from_root=from_root)
        scale = priors.noise_scale + np.square(target - chain.sums).sum() / 2
        return float(scale / rng.gamma(SHAPE + len(target) / 2))


def latent_scores(eta: Array, events: Array, rng: np.random.Generator) -> Array:
    """Normal(η, 1), cut to above zero for an event and below for none (Albert and Chib 1993)."""
    sign = 2 * events - 1
    log_shares = special.log_ndtr(sign * eta) - rng.standard_exponential(len(eta))
    return eta - sign * special.ndtri_exp(log_shares)
