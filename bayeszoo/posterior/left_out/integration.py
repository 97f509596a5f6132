"""Integrating out the group effects that only a few rows have, under any likelihood.

Such effects u move far when one of their rows is left out, and the other parameters θ barely do.
With M(θ) = ∫ p(rows | u, θ) p(u | θ) du, and M₋ᵢ the same without unit i, its likelihood M / M₋ᵢ
gives nearly even weights.

Both integrals are importance sums over a few particles, half from the population and half from a
t fitted to the draws. One particle is the draw's own u. That makes draw and particles together a
sample of the posterior that has the sum in place of M (Andrieu and Roberts 2009, The
pseudo-marginal approach, Annals of Statistics 37(2)). So the weights keep their exact mean however
few the particles are, and a poor proposal shows in k and the Monte Carlo error. The quadrature of
`samplers/marginal/` has no such guarantee, and serves only nested terms of η.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations

import numpy as np
from scipy import special

from bayeszoo._support.arrays import Array, evenly_spaced
from bayeszoo._support.runtime import blocks
from bayeszoo.data.rows import Rows
from bayeszoo.models.regression.predictor import RegressionPredictor
from bayeszoo.predictor import Predictor
from bayeszoo.terms.group import Grouped

PARTICLES, NU = 12, 5  # the t's degrees of freedom
# The proposal's centre follows what the other parameters add to η in so many of the rows.
FOLLOWED_ROWS = 12
BLOCK_ELEMENTS = 2**18
IMPOSSIBLE = -1e200  # a log likelihood that zero can still multiply


@dataclass(frozen=True, eq=False)
class Drawn:
    """Some draws of a posterior, with their predictor."""

    draws: Mapping[str, Array]
    predictor: Predictor
    terms: Sequence[Grouped]

    @cached_property
    def populations(self) -> dict[Grouped, tuple[Array, Array, Array]]:
        """By term and draw: a root of one group's covariance, its inverse, and its log size."""
        roots = {t: np.kron(t.population_factor(self.draws), t.class_factor) for t in self.terms}
        return {t: (r, np.linalg.pinv(r), np.linalg.slogdet(r)[1]) for t, r in roots.items()}


@dataclass(frozen=True, eq=False)
class OwnEffects:
    """The effects of the groups that have no rows but these.

    Attributes:
        copies: How often each row counts.
        groups: By term, the sorted codes of those groups.
        guide: The draws that the proposal is fitted to.
    """

    rows: Rows
    copies: Array
    groups: Mapping[Grouped, Array]
    guide: Drawn

    @property
    def size(self) -> int:
        return sum(len(codes) * term.width for term, codes in self.groups.items())

    @np.errstate(all="ignore")
    def log_likelihood(self, rests: Sequence[Array], at: Drawn, rng: np.random.Generator) -> Array:
        """log M / M₋ᵢ as (unit, draw), from how often each row counts without each unit."""
        particles, log_weights = self._particles(at, rng)
        counts = np.column_stack([self.copies, *rests]).astype(float)
        totals = log_weights.T[..., None]
        for block in blocks(len(self.rows), BLOCK_ELEMENTS // log_weights.size):
            values = at.predictor.log_likelihood(self._given(block, particles, at))
            values = np.fmax(values, IMPOSSIBLE).reshape(log_weights.size, -1) @ counts[block]
            totals = totals + values.reshape(-1, PARTICLES, 1 + len(rests))
        totals = np.ascontiguousarray(totals.transpose(1, 2, 0))
        peak = totals.max(axis=0)
        sums = peak + np.log(np.exp(totals - peak).sum(axis=0))
        return sums[0] - sums[1:]

    def _particles(self, at: Drawn, rng: np.random.Generator) -> tuple[Array, Array]:
        """As (particle, draw, effect), and the log of their population's density over their own."""
        own, followed, half = self._own(at), self._followed(at), PARTICLES // 2
        particles = rng.standard_normal((PARTICLES, *own.shape))
        for term, part in self._by_term(particles[:half]):
            part[:] = np.einsum("dij,pdgj->pdgi", at.populations[term][0], part)
        particles[half:] /= np.sqrt(rng.chisquare(NU, (half, len(own), 1)) / NU)
        fitted = [(span, followed[span] @ slopes, root) for span, slopes, root in self._proposals]
        for span, centre, root in fitted:
            particles[half:, span] = centre + particles[half:, span] @ root

        def log_odds(values: Array) -> Array:
            log_t = [_log_t(values[:, span] - centre, root) for span, centre, root in fitted]
            return self._log_population(values, at) - np.hstack(log_t)

        # The draw's own takes the place of one from either half, as likely as it is under each.
        is_first = rng.random(len(own)) < special.expit(log_odds(own[None])[0])
        particles[np.where(is_first, 0, half), np.arange(len(own))] = own
        return particles, special.log_expit(log_odds(particles))

    @cached_property
    def _proposals(self) -> list[tuple[slice, Array, Array]]:
        """For each half of the draws: slopes on `_followed`, and a root of what they leave.

        They are fitted to the other half, since a draw is too likely under a fit to itself.
        """
        own, followed, proposals = self._own(self.guide), self._followed(self.guide), []
        for span, other in permutations([slice(len(own) // 2), slice(len(own) // 2, None)]):
            slopes = np.linalg.lstsq(followed[other], own[other], rcond=1e-8)[0]
            left = own[other] - followed[other] @ slopes
            proposals.append((span, slopes, np.linalg.qr(left, mode="r") / np.sqrt(len(left))))
        return proposals

    def _followed(self, at: Drawn) -> Array:
        assert isinstance(at.predictor, RegressionPredictor)
        some, own = evenly_spaced(FOLLOWED_ROWS, len(self.rows)), self._own(at)
        eta = at.predictor.linear_predictor(self._given(some, 0 * own[None], at))
        sizes = [at.populations[term][2] for term in self.groups]
        columns = np.column_stack([np.ones(len(own)), eta.reshape(len(own), -1), *sizes])
        return np.nan_to_num(columns, posinf=0, neginf=0)

    def _log_population(self, particles: Array, at: Drawn) -> Array:
        total = -self.size / 2 * np.log(2 * np.pi)
        for term, part in self._by_term(particles):
            _, whitener, log_size = at.populations[term]
            standard = np.einsum("dij,pdgj->pdgi", whitener, part)
            total = total - np.square(standard).sum(axis=(2, 3)) / 2 - part.shape[2] * log_size
        return total

    def _own(self, at: Drawn) -> Array:
        parts = [term.effects_of(at.draws, codes) for term, codes in self.groups.items()]
        return np.hstack([part.reshape(len(part), -1) for part in parts], dtype=float)

    def _by_term(self, particles: Array) -> Iterator[tuple[Grouped, Array]]:
        """Views, as (particle, draw, group, effect)."""
        ends = np.cumsum([len(codes) * term.width for term, codes in self.groups.items()])
        for term, part in zip(self.groups, np.split(particles, ends[:-1], axis=2), strict=True):
            yield term, part.reshape(*part.shape[:2], -1, term.width)

    def _given(self, which: Array | slice, particles: Array, at: Drawn) -> Rows:
        """Those rows once for each particle, with its effects."""
        rows, given = self.rows[which], {}
        for term, part in self._by_term(particles):
            codes, groups = rows.arrays[f"{term.name}_codes"], self.groups[term]
            effects = part[:, :, np.searchsorted(groups, codes).clip(max=len(groups) - 1)]
            if (is_shared := ~np.isin(codes, groups)).any():
                effects[:, :, is_shared] = term.effects_of(at.draws, codes[is_shared])
            given[term.given] = effects.swapaxes(1, 2).reshape(-1, part.shape[1], term.width)
        return rows[np.tile(np.arange(len(rows)), len(particles))].having(**given)


def _log_t(deviations: Array, root: Array) -> Array:
    size, squares = len(root), np.square(deviations @ np.linalg.inv(root)).sum(axis=-1)
    constant = special.gammaln((NU + size) / 2) - special.gammaln(NU / 2)
    constant -= size / 2 * np.log(NU * np.pi) + np.log(np.abs(np.diag(root))).sum()
    return constant - (NU + size) / 2 * np.log1p(squares / NU)
