"""Running the chains that a model brings with it."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import xarray as xr

from bayeszoo._support.forking import map_forked
from bayeszoo.samplers.base import Run, Sampler
from bayeszoo.samplers.target import Target


@dataclass(frozen=True, kw_only=True)
class ModelSupplied(Sampler):
    name = "own"

    def sample(self, target: Target, run: Run) -> xr.DataTree:
        assert target.problem.supplied_sampler is not None
        sampler, seeds = target.problem.supplied_sampler(), run.rng.integers(2**63, size=run.chains)
        work = partial(sampler.chain, run.draws)
        chains = map_forked(work, seeds.tolist(), target.runtime, sampler.name, run.total)
        draws, extras = (
            {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
            for parts in zip(*chains, strict=True)
        )
        trace = self._trace(
            target, run, draws, {}, sampler=sampler.name, libraries=sampler.libraries
        )
        trace[sampler.name] = xr.Dataset({name: (f"{name}_entry", v) for name, v in extras.items()})
        return trace
