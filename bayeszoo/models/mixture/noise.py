"""What keeps a component's noise off zero.

On m tied responses, or on as many rows as it has coefficients, a component's likelihood grows
without bound as its noise shrinks. So the default prior is log-normal, and any prior is cut off at
half the step in which the responses were recorded. A normal of that width has a density below
1 / step, and so gains nothing from ties that rounding made.
"""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pymc as pm

from bayeszoo._support.arrays import Array
from bayeszoo.data.design import Design
from bayeszoo.graphs.graph import Tensor
from bayeszoo.models.regression.family import Family
from bayeszoo.models.regression.spreads import spreads
from bayeszoo.observation.links import IDENTITY
from bayeszoo.priors.resolved import ResolvedPrior
from bayeszoo.priors.widths import support

# As shares of the response's spread: the prior's median noise, and the least that is ever allowed.
TYPICAL, LEAST = 1 / 3, 1e-3
# The step is this quantile of the gaps between distinct responses, so a few odd ones do not set it.
STEP_QUANTILE = 0.1


@dataclass(frozen=True, eq=False)
class Bounded(ResolvedPrior):
    """A prior that is cut off at `lower` and `upper`."""

    lower: float = field(kw_only=True)
    upper: float = field(kw_only=True)

    def declare(self, name: str, *, shift: Tensor | None = None, **shape: Any) -> Tensor:
        ends = {"lower": self.lower, "upper": self.upper}
        data = {k: pm.Data(f"_{name}_{k}", end) for k, end in ends.items() if np.isfinite(end)}

        def truncated(name: str, **arguments: Tensor) -> Tensor:
            return pm.Truncated(name, self.family.dist(**arguments), **data)

        return ResolvedPrior(truncated, self.arguments).declare(name)

    def describe(self, position: int | None = None) -> str:
        least, most = support(self)
        above = f", above {self.lower:.3g}" * bool(self.lower > least)
        return (
            super().describe(position) + above + f", below {self.upper:.3g}" * (self.upper < most)
        )


@dataclass(frozen=True)
class Noise:
    """On the scale of η, a component's noise is √(weight × parameter ** power)."""

    parameter: str
    weight: float
    power: float
    spread: float
    floor: float

    @classmethod
    def of(cls, family: Family, design: Design) -> Self | None:
        """None if no parameter can take the noise to zero, as for counts or known errors."""
        rows, noise = design.training, family.row_noise(design.training)
        name = noise.parameter if noise else family.noise_scale
        if design.response.discrete or name is None or name in family.fixed:
            return None
        if noise and np.any(noise.known):
            return None
        values, link = rows.response[design.response.has_density(rows)], family.link_function
        distinct = np.unique(values if link is IDENTITY else link.function(values))
        is_tied = 1 < len(distinct) < len(values)
        step = float(np.quantile(np.diff(distinct), STEP_QUANTILE)) if is_tied else 0.0
        spread = spreads(family, design).scales
        weight, power = (float(np.mean(noise.weight)), noise.power) if noise else (1.0, 2.0)
        # In this order, the floor is NaN while no response is observed, and so cuts nothing.
        return cls(name, weight, power, spread, max(LEAST * spread, step / 2))

    def size(self, parameter: Array) -> Array:
        return np.sqrt(self.weight * parameter**self.power)

    def parameter_at(self, size: Any) -> Any:
        return (size**2 / self.weight) ** (1 / self.power)

    @property
    def default_prior(self) -> ResolvedPrior:
        median = self.parameter_at(TYPICAL * self.spread)
        return ResolvedPrior(pm.LogNormal, {"mu": np.log(median), "sigma": 2 / abs(self.power)})

    def bounded(self, prior: ResolvedPrior) -> Bounded:
        (lower, upper), end = map(float, support(prior)), self.parameter_at(self.floor)
        if lower < end < upper:
            lower, upper = (end, upper) if self.power > 0 else (lower, end)
        return Bounded(prior.family, prior.arguments, lower=lower, upper=upper)
