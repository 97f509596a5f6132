"""Many short chains, which are laid end to end to make the user's."""

import mmap
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import xarray as xr

from bayeszoo._support import limits
from bayeszoo._support.arrays import Array
from bayeszoo._support.forking import map_forked
from bayeszoo._support.runtime import blocks
from bayeszoo.graphs.native.routine import LANES
from bayeszoo.graphs.native.tape import UnsuitableError
from bayeszoo.samplers.base import BreakdownError, Run, Sampler
from bayeszoo.samplers.laplace.approximation import Approximation
from bayeszoo.samplers.laplace.chain import Chains, Tuning
from bayeszoo.samplers.laplace.pilot import warmed_up
from bayeszoo.samplers.laplace.split import Split
from bayeszoo.samplers.target import Target

# With fewer numbers in a factor and in the rows, a step's cost is mostly Python's, so that twice
# the chains share it. With more, two processes each take one batch.
SMALL_WORK = 4000
BURN_IN = 4  # draws, in which batches that start as copies go their own ways
BLOCK = 2**20  # numbers that are turned into the model's variables at once


@dataclass(frozen=True, kw_only=True)
class LaplaceHMC(Sampler):
    """`effort` multiplies the pilot's length, and the sweeps that it chooses."""

    name = "laplace-hmc"

    effort: int = 1

    @np.errstate(all="ignore")
    def sample(self, target: Target, run: Run) -> xr.DataTree:
        assert target.given.latent_gaussian
        plain = target.in_pymc_coordinates()
        split = Split(plain, target.given.latent_gaussian())
        try:
            approximation = Approximation(split, run.rng)
            is_small = approximation.pattern.filled + split.structure.rows < SMALL_WORK
            count, batches = (2 * LANES, 1) if is_small else (LANES, 2)
            tuning, theta, z = warmed_up(approximation, count, self.effort, is_small, run.rng)
        except (np.linalg.LinAlgError, UnsuitableError) as error:
            cause = str(error) or "no machine code can run here"
            raise BreakdownError.of("The Laplace approximation", target, cause) from None
        length = -(-run.total // (count * batches))
        examples = {"lp": np.zeros(1), **plain.named(plain.start[None])}
        kept = {
            name: _shared((batches, count, length, *own.shape[1:]), _precision(own, run, plain))
            for name, own in examples.items()
        }
        generators = run.rng.spawn(batches)

        def run_batch(batch: int, done: Callable[[int], None]) -> int:
            before = plain.evaluations
            chains = Chains(approximation, theta, z, generators[batch])
            for _ in range(BURN_IN * tuning.sweeps):
                chains.sweep(tuning)
            for block in blocks(length, min(BLOCK // (count * plain.size), 16)):
                for name, values in _drawn(split, chains, tuning, block.stop - block.start).items():
                    kept[name][batch, :, block] = values
                done(min(block.stop * count, run.total // batches))
            return plain.evaluations - before

        before = plain.evaluations
        counts = map_forked(run_batch, range(batches), target.runtime, "Laplace HMC", run.total)
        plain.evaluations = before + sum(counts)
        draws = {k: v.reshape(-1, *v.shape[3:])[: run.total] for k, v in kept.items()}
        stats = {"lp": draws.pop("lp")}
        settings = {"steps": tuning.leaps, "thinning": tuning.sweeps}
        return self._trace(plain, run, draws, stats, inner_chains=count * batches, **settings)


def _drawn(split: Split, chains: Chains, tuning: Tuning, length: int) -> dict[str, Array]:
    """The model's variables and `lp`, as (chain, draw, ...)."""
    points, heights = [], []
    for _ in range(length):
        for _ in range(tuning.sweeps):
            chains.sweep(tuning)
        points.append(split.points(chains.state.theta, chains.state.x))
        heights.append(chains.state.log_density.copy())
    named = {"lp": np.concatenate(heights), **split.target.named(np.concatenate(points))}
    return {k: v.reshape(length, -1, *v.shape[1:]).swapaxes(0, 1) for k, v in named.items()}


def _precision(example: Array, run: Run, target: Target) -> type[np.floating]:
    """Single, for the large variables of a trace that would otherwise be past the limit."""
    is_too_large = run.total * target.size > limits.STORED_NUMBERS
    return np.float32 if is_too_large and example.size > target.size / 10 else np.float64


def _shared(shape: tuple[int, ...], dtype: type[np.floating]) -> Array:
    """An array that forked chains can fill, so that the draws are never held twice."""
    size = int(np.prod(shape))
    memory = mmap.mmap(-1, np.dtype(dtype).itemsize * max(size, 1))
    return np.frombuffer(memory, dtype, size).reshape(shape)
