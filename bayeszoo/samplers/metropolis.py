"""Metropolis–Hastings, with all chains moved together."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, islice

import numpy as np
import xarray as xr

from bayeszoo.errors import require_choice, require_count
from bayeszoo.samplers.base import Run, Sampler
from bayeszoo.samplers.modes import find_modes
from bayeszoo.samplers.moves import Independence, Move, RandomWalk, State
from bayeszoo.samplers.proposals import Mixture, learn_proposal
from bayeszoo.samplers.target import Target

MAX_THIN = 40


@dataclass(frozen=True, kw_only=True)
class MetropolisHastings(Sampler):
    """Propose a move, and accept it with the probability that keeps the posterior in balance.

    Attributes:
        proposal: `"independence"` draws from a Student-t fitted to the posterior,
            `"random_walk"` takes adapted normal steps, and `"mixture"` does both.
        burn_in: Steps dropped from the start of each chain; adaptation ends with them.
        thin: Steps for each kept draw. By default both suit how well the proposal fits.
    """

    name = "mh"

    proposal: str = "mixture"
    burn_in: int | None = None
    thin: int | None = None

    def __post_init__(self) -> None:
        require_choice("proposal", self.proposal, ("mixture", "independence", "random_walk"))
        if self.burn_in is not None:
            require_count("burn_in", self.burn_in, 0)
        if self.thin is not None:
            require_count("thin", self.thin)

    def sample(self, target: Target, run: Run) -> xr.DataTree:
        target.require_continuous(self.name)
        plan = self._plan(target, run.rng)
        burn_in = plan.burn_in if self.burn_in is None else self.burn_in
        thin = self.thin or plan.thin
        steps = burn_in + thin * run.draws
        chain = _chain(_starting_state(target, run), plan, burn_in, run.rng)
        kept = []
        with target.runtime.bar("Metropolis–Hastings", steps) as bar:
            for step, state in enumerate(islice(chain, steps)):
                if step >= burn_in and (step - burn_in + 1) % thin == 0:
                    kept.append(state)
                bar.update()
        points = np.stack([state.points for state in kept], axis=1).reshape(run.total, -1)
        log_density = np.stack([state.log_density for state in kept], axis=1).ravel()
        return self._trace(
            target,
            run,
            target.named(points),
            {"lp": log_density},
            burn_in=burn_in,
            thin=thin,
            modes=len(find_modes(target)),
            crosses_modes=int(any(isinstance(move, Independence) for move in plan.periods)),
            **{f"acceptance_{move.name}": move.take_acceptance_rate() for move in plan.periods},
        )

    def _plan(self, target: Target, rng: np.random.Generator) -> "_Plan":
        walk = RandomWalk(target.log_density, find_modes(target)[0].root)
        # A random walk needs about three steps per dimension for each independent draw.
        walk_thin = min(2 + target.size, MAX_THIN)
        if self.proposal == "random_walk":
            return _Plan({walk: 1}, 1000 + 50 * walk_thin, walk_thin)
        proposal, efficiency = learn_proposal(target, rng)
        jump = Independence(target.log_density, proposal, batch=256)
        thin = min(math.ceil(1.3 / max(efficiency, 0.01)), MAX_THIN // 2)
        if self.proposal == "independence":
            return _Plan({jump: 1}, 50 * thin, thin)
        # The worse the proposal fits, the more of the work falls to the walk.
        walk_period = max(1, round(12 * efficiency))
        return _Plan({jump: 1, walk: walk_period}, 100 * thin, thin)


@dataclass(frozen=True)
class _Plan:
    periods: dict[Move, int]  # each move is made once in this many steps
    burn_in: int
    thin: int


def _starting_state(target: Target, run: Run) -> State:
    """Points scattered around the modes, so that chains which agree had to find each other."""
    modes = find_modes(target)
    scattered = Mixture.around(modes).draw(run.chains, run.rng)
    possible = np.isfinite(target.log_density(scattered))
    points = np.where(possible[:, None], scattered, modes[0].point)
    return State(points, target.log_density(points))


def _chain(state: State, plan: _Plan, burn_in: int, rng: np.random.Generator) -> Iterator[State]:
    for step in count():
        for move, period in plan.periods.items():
            if step == burn_in:
                move.take_acceptance_rate()
            if step % period:
                continue
            state, accepted = move.advance(state, rng)
            if step < burn_in and isinstance(move, RandomWalk):
                move.tune(state, accepted, reshape=step < 0.8 * burn_in)
        yield state
