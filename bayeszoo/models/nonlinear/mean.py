"""From a curve, which is a family's mean, to the η that its likelihood takes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.abstract import MeasurableOp
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors
from scipy import special

from bayeszoo._support.arrays import Array
from bayeszoo.errors import InputError
from bayeszoo.graphs.graph import Tensor, evaluate
from bayeszoo.models.nonlinear.curve import TINY
from bayeszoo.models.regression.family import Family
from bayeszoo.observation.base import Parameters

# So far past an end, a sum such as floor + (1 − floor) × 1 has only been rounded.
ROUNDING = 1e-15
NEARLY_ONE = 1 - 2**-53
UNDERFLOW = 750.0  # exp(−this) is zero


@dataclass(frozen=True)
class Range:
    """The values that a mean can have, ends included, and the link that stretches them out.

    Attributes:
        fault: In words, what a curve is if it is not in the range.
        link: It stops just short of an end, so that η is finite for a chance of exactly 0 or 1.
    """

    lower: float
    upper: float
    fault: str
    link: Callable[[Tensor], Tensor]

    def eta(self, curve: Tensor) -> Tensor:
        """NaN outside the range, where the curve is then as undefined as the root of −1."""
        if self.lower == -np.inf:
            return self.link(curve)
        return pt.switch(self.holds(curve), self.link(curve), np.nan)

    def at_its_ends(self, eta: Array) -> Array:
        """Where the link stopped short, an η from which the mean is exactly the end again."""
        if self.lower == -np.inf:
            return eta
        eta = np.where(eta < np.log(TINY) + 1e-6, -UNDERFLOW, eta)
        is_one = (self.upper == 1) & (eta > special.logit(NEARLY_ONE) - 1e-6)
        return np.where(is_one, UNDERFLOW, eta)

    def holds[T: (Tensor, Array)](self, curve: T) -> T:
        slack = ROUNDING if self.upper < np.inf else 0.0
        return (curve >= self.lower - slack) & (curve <= self.upper + slack)


def _log(mean: Tensor) -> Tensor:
    return pt.log(pt.switch(mean < TINY, TINY, mean))


def _logit(chance: Tensor) -> Tensor:
    return _log(chance) - pt.log(1 - pt.switch(chance > NEARLY_ONE, NEARLY_ONE, chance))


_RANGES = {
    "identity": Range(-np.inf, np.inf, "undefined or infinite", lambda mean: mean),
    "log": Range(0.0, np.inf, "undefined, or a mean below 0,", _log),
    "logit": Range(0.0, 1.0, "undefined, or outside 0 to 1,", _logit),
}


@dataclass(frozen=True)
class Mean:
    """How a family's mean follows η.

    Attributes:
        is_shifted: Whether its link is η plus something, as sigma² / 2 is for a log-normal.
    """

    family: Family
    range: Range
    is_shifted: bool

    @staticmethod
    @lru_cache(32)
    def of(family: Family, name: str) -> "Mean":
        """A family is asked at a few values of η, since a user's own may have any mean."""
        if (link := family.link_function.name) not in _RANGES:
            raise InputError(
                f"The curve is the mean itself, so it has no use for a {link} link. Leave the link "
                "out, or use Logistic, and write the shape into the curve."
            )
        eta, own = np.array([-1.0, 0.0, 1.5]), [*family.own_settings, *family.known]
        parameters = dict.fromkeys(own, pt.constant(3.0, dtype="float64"))
        try:
            mean = _mean(family, pt.constant(eta), parameters)
        except NotImplementedError:
            raise InputError(
                f"The curve is the mean, and {name} has no formula for that. Give it a method mean."
            ) from None
        shifts = evaluate([_RANGES[link].eta(mean)])[0] - eta
        if not np.ptp(shifts) < 1e-9:
            raise InputError(
                f"The curve is the mean, and under its {link} link the mean of {name} does not "
                "follow η. Check its link_function and its mean, which for trials is the chance."
            )
        return Mean(family, _RANGES[link], bool(abs(shifts[0]) > 1e-9))

    def eta(self, curve: Tensor, parameters: Parameters) -> Tensor:
        eta = self.range.eta(curve)
        if self.is_shifted:
            eta -= self.range.link(_mean(self.family, pt.zeros_like(eta), parameters))
        return eta


def _mean(family: Family, eta: Tensor, parameters: Parameters) -> Tensor:
    """PyMC's formulas take their shape from the random variable, which must not be drawn."""
    mean = family.mean(eta, parameters)
    given = [eta, *(value for value in parameters.values() if isinstance(value, pt.TensorVariable))]
    made = (v for v in ancestors([mean], given) if v.owner and v not in given)
    drawn = [v for v in made if isinstance(v.owner.op, MeasurableOp)]
    return graph_replace(mean, {v: pt.zeros_like(eta, v.dtype) for v in drawn})
