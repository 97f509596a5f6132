"""A posterior: draws, their labels, and a pointwise likelihood. It needs no table or formula."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property
from threading import Lock
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayeszoo._support.arrays import Array
from bayeszoo._support.pareto import max_k
from bayeszoo.diagnostics.intervals import jackknife_covariance
from bayeszoo.diagnostics.loo import LeftOut, Loo, leave_one_out, pointwise_table
from bayeszoo.diagnostics.monte_carlo_error import monte_carlo_errors, relative_efficiency, scalars
from bayeszoo.findings import Verdict
from bayeszoo.inference.sampling import Options, chosen_seed

# Takes some observations' log likelihoods as (draw, observation), and their part in the log
# posterior if that is something else.
type Pointwise[T] = Callable[[Array, Array | None], T]


@dataclass(frozen=True, eq=False)
class Posterior(ABC):
    """Here the labels are those of the trace. A subclass supplies the likelihood."""

    idata: xr.DataTree
    options: Options
    sampling_verdict: Verdict

    interval_kind = "eti"

    def __getstate__(self) -> dict[str, Any]:
        # What is cached may hold functions, which cannot be pickled, and can all be made again.
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def by_label(self) -> dict[str, Array]:
        """Each reported parameter's draws."""
        return {label: draws.ravel() for label, draws in scalars(self.idata["posterior"]).items()}

    @property
    @abstractmethod
    def observations(self) -> pd.Index:
        """The labels of the units that leave-one-out leaves out."""

    @property
    def unscored(self) -> int:
        """How many more were fitted, which have imputed values."""
        return 0

    @property
    def loo_caveat(self) -> str:
        """What leave-one-out does not measure here, if anything."""
        return ""

    @abstractmethod
    def over_observations[T](self, work: Pointwise[T], title: str) -> list[T]:
        """Apply `work` to all the observations, in as many blocks as memory calls for."""

    @property
    def reported(self) -> dict[str, Array]:
        """By label, the draws that users are given."""
        return self.by_label

    @property
    def degrees_of_freedom(self) -> float | Array:
        """Those of the robust standard deviations: one for all, or one for each label."""
        return np.inf

    @property
    def ranges(self) -> dict[str, tuple[float, float]]:
        """By label, the limits that a symmetric interval must not pass."""
        return {}

    @property
    def annotations(self) -> dict[str, Any]:
        """What every table of results says about itself, in its `attrs`."""
        return {}

    @property
    def count(self) -> int:
        return self.options.chains * self.options.draws

    @cached_property
    def monte_carlo_errors(self) -> pd.DataFrame:
        chains = {label: v.reshape(self.options.chains, -1) for label, v in self.by_label.items()}
        return monte_carlo_errors(chains, self.idata)

    @cached_property
    def robust_covariance(self) -> Array:
        """The covariance of the reported parameters that holds even if the likelihood is wrong."""
        return self.robust_covariance_of(np.column_stack(list(self.by_label.values())))

    def robust_covariance_of(self, draws: Array) -> Array:
        """The same for any (draw, quantity) array."""
        self._require_independent_observations()
        return jackknife_covariance(self.influences_on(draws))

    def influences_on(self, draws: Array) -> Array:
        """As (observation, quantity), how each one's weight moves the mean of such draws."""
        centred = (draws - draws.mean(axis=0)) / max(len(draws) - 1, 1)
        influences = self.over_observations(
            lambda log_likelihood, _: log_likelihood.T @ centred, "Robust intervals"
        )
        return np.concatenate(influences)

    @property
    def robust_deviations(self) -> Array:
        return np.sqrt(np.diag(self.robust_covariance))

    @cached_property
    def loo(self) -> Loo:
        """By reweighting the draws alone. `left_out/` repairs it for users."""
        values, by_draw = self.left_out
        table, error = pointwise_table(values, self.observations), self.error_of(by_draw)
        return Loo(table, error, max_k(len(by_draw)), self.unscored, self.loo_caveat)

    @cached_property
    def left_out(self) -> LeftOut:
        self.require_true_likelihood()
        return self._left_out()

    def error_of(self, by_draw: Array) -> float:
        """The Monte Carlo error of a figure, from each draw's part in it."""
        by_draw = len(by_draw) * by_draw
        if len(by_draw) != self.count:
            return float(by_draw.std() / np.sqrt(len(by_draw)))
        by_chain = {"elpd": by_draw.reshape(self.options.chains, -1)}
        return float(monte_carlo_errors(by_chain, self.idata)["mcse"].fillna(0).item())

    def _left_out(self) -> LeftOut:
        # Each draw's part in the Monte Carlo error, which blocks on several threads add to.
        total, lock, rows = np.zeros(1), Lock(), len(self.observations)

        def of_block(log_likelihood: Array, log_influence: Array | None) -> Array:
            nonlocal total
            r_eff = self.r_eff_of(len(log_likelihood))
            pointwise, by_draw = leave_one_out(log_likelihood, log_influence, r_eff, rows)
            with lock:
                total = total + by_draw
            return pointwise

        pointwise = np.concatenate(self.over_observations(of_block, "Leave-one-out"))
        return LeftOut(pointwise, total)

    def r_eff_of(self, count: int) -> float:
        """What each of `count` evenly spaced draws is worth in independent ones."""
        return self._r_eff if count >= self.count else min(self._r_eff * self.count / count, 1.0)

    def once[T](self, make: Callable[[Self], T]) -> T:
        """What a higher layer makes of this posterior, kept for all who ask for the same."""
        if make not in self._made:
            self._made[make] = make(self)
        made: T = self._made[make]
        return made

    @cached_property
    def _made(self) -> dict[object, Any]:
        return {}

    def seed_for_simulation(self, seed: int | None = None) -> int:
        """One that repeats neither the numbers that made the draws, nor another fit's."""
        stream = int(self.idata.attrs.get("stream", 0))  # files of formats 1 and 2 have none
        return (self.options.seed if seed is None else chosen_seed(seed)) + 2**64 + (stream << 96)

    @abstractmethod
    def _require_independent_observations(self) -> None:
        """Refuse robust intervals, if they have no meaning for this posterior."""

    @abstractmethod
    def require_true_likelihood(self) -> None:
        """Refuse leave-one-out, if it has no meaning for this posterior."""

    @cached_property
    def _r_eff(self) -> float:
        return relative_efficiency(self.idata)
