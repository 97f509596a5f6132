"""The gate that every answer passes: from draws to an estimate, an interval and any doubt."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayeszoo._support.arrays import Array, evenly_spaced
from bayeszoo.diagnostics import tree_chains
from bayeszoo.diagnostics.intervals import quantiles
from bayeszoo.diagnostics.monte_carlo_error import monte_carlo_errors
from bayeszoo.posterior.base import Posterior
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.properties import Property

# The Monte Carlo error that an estimate or an end may have, as a share of the interval's width.
MAX_ERROR = 0.1
# Draws that passed their checks are worth at least so many independent ones, for any quantity.
ASSURED_SIZE = 100
# So few groups leave their spread to the prior. It then matters if it moves an end of an interval
# by this share of the width.
FEW_GROUPS, MOVED_END = 4, 0.15
# Somewhat more groups are still too few where the width grows this much with their spread, as it
# does in exp(sd² / 2).
SOME_GROUPS, STRETCH = 30, 4


@dataclass(frozen=True)
class Doubt:
    """Why a line should not be read as it stands: a stable code, and a sentence."""

    code: str
    reason: str


@dataclass(frozen=True, eq=False)
class Answer:
    """A posterior median and an equal-tailed interval. A figure that is not known is NaN."""

    draws: Array
    estimate: float
    lower: float
    upper: float
    doubt: Doubt | None

    @property
    def width(self) -> float:
        return self.upper - self.lower

    def chance_between(self, low: float, high: float = np.inf) -> float:
        """NaN if there is no estimate."""
        if np.isnan(self.estimate):
            return np.nan
        return float(np.mean((low < self.draws) & ((self.draws < high) | (high == np.inf))))


class _Window(NamedTuple):
    """Levels below and then above each figure's, and what turns their distance into its error."""

    levels: Array
    factors: Array


@dataclass(frozen=True, eq=False)
class Gate:
    """Summarises the lines of one question, and checks each.

    Attributes:
        named: The columns that the question sets or splits by. An answer about particular groups
            does not rest on their population.
    """

    posterior: Posterior
    prob: float
    named: Collection[str] = ()

    def answer(self, draws: Array, beyond_data: str = "", misfit: str = "") -> Answer:
        """From all the draws of one quantity, or evenly spaced ones.

        Args:
            beyond_data: The reason, if the line reaches past the data.
            misfit: The reason, if the data's own figure is at odds with it.
        """
        found = quantiles(draws, np.concatenate([self._levels, self._assured_window.levels]))
        figures = found[:3]
        doubt = (
            _doubt("beyond_data", beyond_data)
            or self._few_groups(draws, figures)
            or self._few_clusters(draws)
            or _doubt("misfit", misfit)
            or self._unstable(draws, figures, found[3:])
        )
        estimate, lower, upper = np.where(np.isfinite(figures), figures, np.nan).tolist()
        return Answer(draws, estimate, lower, upper, doubt)

    @cached_property
    def _levels(self) -> Array:
        return np.array([1, 1 - self.prob, 1 + self.prob]) / 2

    @np.errstate(all="ignore")
    def _few_groups(self, draws: Array, figures: Array) -> Doubt | None:
        """Compare the intervals of the draws in which groups vary less, and more."""
        for title, groups, vary_more in self._spreads:
            vary_more = vary_more[evenly_spaced(len(draws), len(vary_more))]
            if vary_more.all() or not vary_more.any():
                continue
            narrow, wide = (quantiles(draws[h], self._levels[1:]) for h in (~vary_more, vary_more))
            moves = np.abs(wide - narrow).max() > MOVED_END * (figures[2] - figures[1])
            stretches = np.ptp(wide) > STRETCH * np.ptp(narrow) or np.isinf(wide).any()
            if stretches or (moves and groups <= FEW_GROUPS):
                return Doubt(
                    "few_groups",
                    f"The {groups} groups of {title!r} are too few to show how far groups vary, so "
                    "the prior sets this interval.",
                )
        return None

    def _few_clusters(self, draws: Array) -> Doubt | None:
        if not isinstance(self.posterior, FormulaPosterior):
            return None
        return _doubt("few_clusters", self.posterior.doubt_of(draws))

    @cached_property
    def _spreads(self) -> list[tuple[str, int, Array]]:
        return list(self._group_spreads())

    def _group_spreads(self) -> Iterator[tuple[str, int, Array]]:
        """For each scale of a term with few groups, the draws in which it is above its median."""
        posterior = self.posterior
        if not isinstance(posterior, FormulaPosterior):
            return
        for term in posterior.group_terms:
            if len(term.units) <= SOME_GROUPS and not set(term.by) <= set(self.named):
                for sd in posterior.stacked[f"{term.name}_sd"].reshape(posterior.count, -1).T:
                    yield ":".join(term.by), len(term.units), sd > np.median(sd)

    def _unstable(self, draws: Array, figures: Array, around: Array) -> Doubt | None:
        """`around` has the quantiles of the assured window."""
        if self._is_assured and _is_precise(figures, around, self._assured_window):
            return None
        window = self._window(self._effective_sizes(draws))
        if _is_precise(figures, quantiles(draws, window.levels), window):
            return None
        return Doubt(
            "unstable", "Another seed would give other figures here. Fit again with more draws."
        )

    @cached_property
    def _is_assured(self) -> bool:
        is_ok = self.posterior.sampling_verdict.ok
        return is_ok and self._has(Property.COMPLETE_TABLE) and not self._mixes_slowly

    @property
    def _mixes_slowly(self) -> bool:
        """If so, the posterior's average efficiency says nothing of any one quantity."""
        return tree_chains.are_in(self.posterior.idata)

    def _has(self, needs: Property) -> bool:
        """A PyMC model has parameters, and one set of data, which is all that is asked here."""
        return not isinstance(self.posterior, FormulaPosterior) or self.posterior.has(needs)

    @cached_property
    def _assured_window(self) -> _Window:
        return self._window(ASSURED_SIZE)

    def _window(self, size: Array | float) -> _Window:
        """For draws that are worth `size` independent ones.

        The share of draws below the q quantile has the error e = √(q(1 − q) / size), so the
        quantile's own is about a quarter of the distance between those at q − 2e and q + 2e.
        """
        levels = self._levels
        reach = 2 * np.sqrt(levels * (1 - levels) / size)
        # The most extreme draws say nothing of the density at an end.
        nearest = np.minimum(levels, 1 - levels) / 5
        below, above = (np.clip(levels + s, nearest, 1 - nearest) for s in (-reach, reach))
        return _Window(np.r_[below, above], reach / 2 / (above - below))

    def _effective_sizes(self, draws: Array) -> Array | float:
        """For the median and for each end."""
        posterior, chains = self.posterior, self.posterior.options.chains
        if self._mixes_slowly and len(draws) >= chains:
            draws = draws[evenly_spaced(len(draws) // chains * chains, len(draws))]
        elif len(draws) < posterior.count or not self._has(Property.PARAMETRIC):
            return len(draws) * posterior.r_eff_of(len(draws))
        ranks = draws.argsort().argsort().astype(float).reshape(chains, -1)
        sizes = monte_carlo_errors({"": ranks}, posterior.idata).iloc[0]
        return np.nan_to_num(sizes[["ess_bulk", "ess_tail", "ess_tail"]].to_numpy(), nan=1.0)


@np.errstate(all="ignore")
def _is_precise(figures: Array, around: Array, window: _Window) -> bool:
    errors = (around[3:] - around[:3]) * window.factors
    allowed = MAX_ERROR * (figures[2] - figures[1]) + 1e-12 * abs(figures[0])
    return bool((np.isfinite(figures) & (errors <= allowed)).all())


def _doubt(code: str, reason: str) -> Doubt | None:
    return Doubt(code, reason) if reason else None
