"""Predictions under several baselines, and each cause's cumulative incidence."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt

from bayeszoo._support.arrays import Array, empty_stack
from bayeszoo.data.hazards.baselines import TimesByBaseline
from bayeszoo.data.rows import Rows
from bayeszoo.graphs.graph import Tensor
from bayeszoo.models.regression.predictor import RegressionPredictor
from bayeszoo.models.survival.grids import crossings, curve_grid, with_long_steps_halved
from bayeszoo.observation.baselines import ByBaseline

# Keeps the difference of two vast hazards finite.
MOST_HAZARD = 1e300


class BaselinesPredictor(RegressionPredictor):
    """Its estimate is the median time to an event of any cause."""

    _observation: ByBaseline

    def estimate(self, rows: Rows) -> Array:
        if not self._observation.later_causes:
            return super().estimate(rows)
        curves = self.survival(rows, list(self._grid))
        return crossings(self._grid, curves.reshape(-1, len(self._grid))).reshape(curves.shape[:2])

    def shared_noise(self, rows: Rows, seed: int) -> None:
        """Each stratum has its own."""

    def survival(self, rows: Rows, times: Sequence[float]) -> Array:
        etas = self._etas(rows)
        chances = empty_stack(len(times), etas[0])
        for hazards, own in zip(self._along(etas, rows, times), chances, strict=True):
            np.exp(-sum(hazards), out=own)
        return chances.transpose(1, 2, 0)

    def incidence(self, rows: Rows, times: Sequence[float]) -> Array:
        """F꜀(t) = ∫ S dH꜀, along a third axis that has the first time's causes, and so on.

        Each short step's fall in S is divided among the causes as their rises in H are. So the
        incidences and S add up to one, whatever the steps.
        """
        etas, asked, grid = self._etas(rows), np.asarray(times), with_long_steps_halved(self._grid)
        steps = np.union1d(grid[grid < asked.max()], asked)
        found = empty_stack(len(times) * len(etas), etas[0])
        totals = [np.zeros_like(etas[0]) for _ in etas]
        before, lasted = [np.zeros(1)] * len(etas), np.ones(1)
        for time, hazards in zip(steps, self._along(etas, rows, list(steps)), strict=True):
            rises = [now - then for now, then in zip(hazards, before, strict=True)]
            lasting = np.exp(-sum(hazards))
            rate = (lasted - lasting) / np.maximum(sum(rises), 1 / MOST_HAZARD)
            for total, rise in zip(totals, rises, strict=True):
                total += rate * rise
            before, lasted = hazards, lasting
            for position in np.flatnonzero(asked == time):
                found[position * len(etas) :][: len(etas)] = totals
        return found.transpose(1, 2, 0)

    def cumulative_hazards(self, rows: Rows, times: Array) -> list[Array]:
        """Each cause's, at a time for each row."""
        pairs = zip(self._at_own_times, self._etas(rows), strict=True)
        return [-log_survival(eta, rows, times)[0] for log_survival, eta in pairs]

    def _etas(self, rows: Rows) -> list[Array]:
        later = (self.parameter(name, rows) for name in self._observation.later_causes)
        return [self.linear_predictor(rows), *later]

    def _along(
        self, etas: list[Array], rows: Rows, times: Sequence[float]
    ) -> Iterator[list[Array]]:
        """At each time, each cause's cumulative hazard."""
        for time in times:
            pairs = zip(self._at_one_time, etas, strict=True)
            logs = (
                log_survival(eta, rows, np.array(time, float))[0] for log_survival, eta in pairs
            )
            yield [np.minimum(-own, MOST_HAZARD) for own in logs]

    @cached_property
    def _grid(self) -> Array:
        assert isinstance(self._design.response, TimesByBaseline)
        return curve_grid(self._design.response)

    @cached_property
    def _at_one_time(self) -> list[Callable[..., list[Any]]]:
        return self._log_survivals(pt.dscalar())

    @cached_property
    def _at_own_times(self) -> list[Callable[..., list[Any]]]:
        return self._log_survivals(pt.dvector())

    def _log_survivals(self, time: Tensor) -> list[Callable[..., list[Any]]]:
        observation, arguments = self._observation, (time, self._any_eta, self._parameters)
        causes = range(1 + len(observation.later_causes))
        return [self._of_eta([observation.log_survival(c, *arguments)], time) for c in causes]
