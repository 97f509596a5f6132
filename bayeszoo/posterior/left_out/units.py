"""What is left out in turn, and what can be done for a unit whose weights are too uneven."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np
import pymc as pm
from pymc.logprob.transforms import CircularTransform

from bayeszoo._support.arrays import Array
from bayeszoo._support.runtime import blocks
from bayeszoo.diagnostics.loo import LeftOut, leave_one_out
from bayeszoo.posterior.base import Posterior
from bayeszoo.posterior.left_out.density import Density
from bayeszoo.posterior.left_out.estimates import Estimate
from bayeszoo.posterior.left_out.moment_matching import MomentMatcher, can_match
from bayeszoo.posterior.own.posterior import OwnPosterior

BLOCK_ELEMENTS = 2**17
# A low k can be luck. The only row of a level has a true k of 1, yet passes about once in ten, and
# is then several units too hopeful. So a row with both a k and a p above these is doubtful, and
# one with either is rough.
ROUGH_K, ROUGH_P = 0.5, 0.5

type Estimates = Iterator[tuple[int, Estimate]]


def are_doubtful(effective: Array, shapes: Array) -> Array:
    return (shapes > ROUGH_K) & (effective > ROUGH_P)


class Units[P: Posterior](ABC):
    """Each is some of the likelihood's terms. Like units are repaired once.

    Attributes:
        copies: How often each term counts.
        kinds: Which unit each line of the result is.
    """

    def __init__(self, posterior: P, copies: Array, kinds: Array) -> None:
        self.posterior, self.copies, self.kinds = posterior, copies, kinds

    @property
    def obstacle(self) -> str:
        """Why none can be repaired, if none can."""
        return ""

    def worth(self, effective: Array, shapes: Array) -> tuple[Array, Array]:
        """From each one's p and k, if that k passes: whether it is worth a repair, and a refit."""
        return (shapes > ROUGH_K) | (effective > ROUGH_P), are_doubtful(effective, shapes)

    def members(self, unit: int) -> Array:
        """The positions of its terms."""
        return np.array([unit])

    def taken(self, unit: int) -> Array:
        """How many copies of each of its terms it has."""
        return np.ones(1, int)

    def without(self, unit: int) -> Array:
        """How often each term counts once it is left out."""
        copies = self.copies.copy()
        copies[self.members(unit)] -= self.taken(unit)
        return copies

    @abstractmethod
    def log_likelihood(self, units: Array) -> Array:
        """As (draw, unit)."""

    def first_errors(self, units: Array) -> Array:
        """Each draw's part in the error of these units' total, before any repair."""
        posterior, counts = self.posterior, np.bincount(self.kinds)
        r_eff, size = posterior.r_eff_of(posterior.count), BLOCK_ELEMENTS // posterior.count
        return LeftOut.joined(
            leave_one_out(self.log_likelihood(some), None, r_eff, len(counts), counts[some])
            for some in (units[block] for block in blocks(len(units), size))
        ).by_draw

    def integrated(self, is_rough: Array, terms: float) -> Estimates:
        """For units that have group effects nearly to themselves, within so many terms."""
        return iter(())

    @property
    def matcher(self) -> MomentMatcher | None:
        return None

    @property
    def no_refit(self) -> str:
        """Why the model cannot be fitted without a unit, if it cannot."""
        return ""

    @property
    def refit_cost(self) -> int:
        """How much of the budget one takes."""
        return 1

    def refitted(self, units: Array, terms: float = np.inf) -> Estimates:
        """Scoring them may take so many terms."""
        return iter(())

    def _matcher_of(self, model: pm.Model, draws: Mapping[str, Array]) -> MomentMatcher | None:
        """None unless the draws are of this graph, on all of space, and its terms are the units."""
        posterior, transforms = self.posterior, model.rvs_to_transforms.values()
        if (
            model.discrete_value_vars
            or "relabelled" in posterior.idata.attrs
            or any(isinstance(transform, CircularTransform) for transform in transforms)
            or not can_match(sum(draws[rv.name][0].size for rv in model.free_RVs), posterior.count)
        ):
            return None
        density = Density(model, draws, self.copies)
        points = density.points(draws)
        if not (np.isfinite(points).all() and np.ptp(points[: len(points) // 4], axis=0).all()):
            return None
        (terms,), ends = density.observed(points[:1]), self.kinds[[0, -1]]
        if len(terms) != len(self.copies) or not np.allclose(
            [terms[self.members(k)] @ self.taken(k) for k in ends], self.log_likelihood(ends)[0]
        ):
            return None
        return MomentMatcher(density, points, posterior)


class OwnObservations(Units[OwnPosterior]):
    """Those of a user's model, of which only the graph is known."""

    def __init__(self, posterior: OwnPosterior) -> None:
        count = len(posterior.observations)
        super().__init__(posterior, np.ones(count, int), np.arange(count))

    @property
    def obstacle(self) -> str:
        if len(self.posterior.left_out.by_draw) < self.posterior.count:
            return "The model has too many observations to repair any."
        return ""

    @property
    def no_refit(self) -> str:
        return "A PyMC model is not refitted. Fit it without such a row, and predict that."

    def log_likelihood(self, units: Array) -> Array:
        return self._log_likelihood[:, units]

    @cached_property
    def _log_likelihood(self) -> Array:
        parts = self.posterior.log_likelihood(self.posterior.count).values()
        return np.hstack([part.reshape(len(part), -1) for part in parts])

    @cached_property
    def matcher(self) -> MomentMatcher | None:
        return self._matcher_of(self.posterior.graph_for("A repair"), self.posterior.stacked)
