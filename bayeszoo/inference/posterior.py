"""A model, its Design and its draws: the inside of a `Fit`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import pandas as pd
import pymc as pm
import xarray as xr

from bayeszoo.arrays import Array
from bayeszoo.data.design import Design
from bayeszoo.data.rows import Rows
from bayeszoo.diagnostics.precision import precision
from bayeszoo.errors import InputError
from bayeszoo.findings import Verdict
from bayeszoo.graphs.graph import without_c_compiler
from bayeszoo.graphs.problem import ROW
from bayeszoo.inference.sampling import Options, chosen_seed, solve
from bayeszoo.models.base import Model, Predictor
from bayeszoo.runtime import blocks, serial_blas

BLOCK_ELEMENTS = 2**18


def design_for(model: Model, data: object) -> Design:
    if not isinstance(model, Model):
        raise InputError(f"Expected a model such as bz.Linear('y ~ x'), not {model!r}.")
    with serial_blas():
        return model.design(data)


@dataclass(frozen=True, eq=False)
class Posterior:
    model: Model
    design: Design
    idata: xr.DataTree
    options: Options
    sampling_verdict: Verdict

    @classmethod
    def sample(cls, model: Model, design: Design, rows: Rows, options: Options) -> "Posterior":
        """Fit encoded rows, under the priors that the design's training rows imply."""
        with serial_blas(), without_c_compiler():
            idata, verdict = solve(model.problem(design, rows), options)
        if "response" in rows.arrays:
            idata["observed_data"] = xr.Dataset({"y": (ROW, rows.response)})
        return cls(model, design, idata, options, verdict)

    @cached_property
    def graph(self) -> pm.Model:
        with without_c_compiler():
            return self.model.build(self.design, self.design.training)

    @cached_property
    def stacked(self) -> dict[str, Array]:
        """Each variable's draws, with all chains on one first axis."""
        variables = self.idata["posterior"].data_vars.items()
        return {name: v.values.reshape(-1, *v.shape[2:]) for name, v in variables}

    @cached_property
    def by_label(self) -> dict[str, Array]:
        """Each reported parameter's draws, as (chain, draw)."""
        shape = (self.options.chains, self.options.draws, -1)
        return {
            label: self.stacked[variable].reshape(shape)[..., position]
            for variable, labels in self.model.labels(self.design).items()
            for position, label in enumerate(labels)
        }

    @cached_property
    def precision(self) -> pd.DataFrame:
        return precision(self.by_label, self.idata)

    @cached_property
    def predictor(self) -> Predictor:
        return self.model.predictor(self.design, self.stacked)

    @property
    def count(self) -> int:
        return self.options.chains * self.options.draws

    def seed_for_simulation(self, seed: int | None = None) -> int:
        # Offset, so that simulated noise does not repeat the numbers that made the draws.
        return (self.options.seed if seed is None else chosen_seed(seed)) + 2**64

    def over_blocks[T](self, work: Callable[[Rows], T], rows: Rows, title: str) -> list[T]:
        """Apply `work` to a block of rows at a time, so that draws × rows never fills memory."""
        spans = blocks(len(rows), BLOCK_ELEMENTS // self.count) or [slice(0)]
        with serial_blas(), without_c_compiler():
            # The first block runs alone, because it also builds the graphs that all of them use.
            first = work(rows[spans[0]])
            return [first, *self.options.runtime.map(lambda s: work(rows[s]), spans[1:], title)]
