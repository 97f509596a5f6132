"""Markov chains on θ and z, where x = m(θ) + P(θ)^−½ z, which all move in one batch.

Moving θ at a fixed z carries x along with it, so there is no funnel. Moving z is split HMC
(Shahbaba, Lan, Johnson and Neal 2014): the approximation's own motion is a rotation, and only the
remainder needs small steps. Every move is accepted or not by the model's own density.

The part of z that constraints remove is standard normal and has no effect on x. So it is not kept,
but drawn anew for each move of θ.
"""

from dataclasses import dataclass

import numpy as np

from bayeszoo._support.arrays import Array
from bayeszoo.samplers.laplace.approximation import Approximation
from bayeszoo.samplers.smc.mixture import StudentMixture


@dataclass(frozen=True, eq=False)
class Tuning:
    """θ jumps to a draw from the `proposal`, and walks by steps that leave that unchanged.

    Attributes:
        stride: The greatest size of those steps, from 0 to 1.
        leaps: The steps in one trajectory.
        walks: The walk's steps in one sweep.
        sweeps: How many there are to a draw.
    """

    proposal: StudentMixture
    stride: float
    leaps: int = 3
    walks: int = 1
    sweeps: int = 1


class Chains:
    """They start from these θ and z, both as (chain, element)."""

    def __init__(
        self, approximation: Approximation, theta: Array, z: Array, rng: np.random.Generator
    ) -> None:
        self._approximation, self._rng = approximation, rng
        self._given, self._spare = (approximation.conditionals(len(theta)) for _ in range(2))
        approximation.condition(self._given, theta)
        self.state = approximation.state(self._given, theta.copy(), self._given.projected(z))

    def scatter(self, theta: Array) -> None:
        """Put each chain at its θ, if the posterior has any density there."""
        self._move(theta, np.full(len(theta), np.inf))

    def sweep(self, tuning: Tuning) -> tuple[float, float, float]:
        """Returns the mean chances of acceptance: the trajectory's, the jump's and the walk's."""
        count = len(self.state.theta)
        turned, jumped = self._trajectory(tuning.leaps), self._step(tuning.proposal, np.ones(count))
        strides = tuning.stride * self._rng.uniform(0.25, 1, (tuning.walks, count))
        walked = sum(self._step(tuning.proposal, own) for own in strides)
        return turned, jumped, walked / max(tuning.walks, 1)

    def _step(self, proposal: StudentMixture, sizes: Array) -> float:
        rng, here = self._rng, self.state.theta
        height, components = proposal.located(here, rng)
        there = proposal.stepped(here, components, sizes, rng)
        return self._move(there, height - proposal.located(there, rng)[0])

    def _move(self, theta: Array, log_odds: Array) -> float:
        self._approximation.condition(self._spare, theta)
        z = self._spare.projected(self._given.completed(self.state.z, self._rng))
        proposed = self._approximation.state(self._spare, theta, z)
        accepted, chance = self._decided(proposed.log_weight - self.state.log_weight + log_odds)
        self._given.adopt(self._spare, accepted)
        self.state.adopt(proposed, accepted)
        return chance

    def _trajectory(self, leaps: int) -> float:
        """With z as the real part of `phase`, and its velocity as the imaginary."""
        given, state = self._given, self.state
        phase = state.z + 1j * given.projected(self._rng.standard_normal(state.z.shape))
        energy = np.vecdot(phase, phase).real / 2 - state.log_weight
        # A quarter turn would give an independent draw if the approximation were exact.
        step = self._rng.uniform(0.85, 1.15, (len(phase), 1)) * np.pi / 2 / leaps
        for leap in range(leaps + 1):
            kick = given.pulled_back(state.gradient)
            kick += state.z
            kick *= step if 0 < leap < leaps else step / 2
            phase.imag += kick
            if leap < leaps:
                phase *= np.exp(-1j * step)
                state = self._approximation.state(given, state.theta, phase.real.copy())
        energy -= np.vecdot(phase, phase).real / 2 - state.log_weight
        accepted, chance = self._decided(energy)
        self.state.adopt(state, accepted)
        return chance

    def _decided(self, log_ratios: Array) -> tuple[Array, float]:
        chances = np.nan_to_num(np.exp(np.minimum(log_ratios, 0)))
        return self._rng.random(len(chances)) < chances, float(chances.mean())
