"""Any family's likelihood as a sum of squares, so that least squares can search it.

With ℓ a row's log likelihood at the curve's value, and ℓ* the most that any value would give it,

    r = √(2 (ℓ* − ℓ)),    so that    Σ ℓ = constant − Σ r² / 2.

These are the deviance residuals, unsigned. Each falls by ℓ′ / r for a unit more of the curve.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pytensor
import pytensor.tensor as pt
import scipy

from bayeszoo._support.arrays import Array
from bayeszoo.data.rows import Rows
from bayeszoo.graphs.graph import Graph, Tensor
from bayeszoo.models.nonlinear.mean import Mean
from bayeszoo.models.regression.outcome import Outcome
from bayeszoo.models.regression.resolving import own_defaults
from bayeszoo.priors.resolved import ResolvedPrior

HALVINGS = 45
# Added to r², which leaves its slope finite at a perfect fit. A corner, such as Laplace's, is
# rounded off further, so that its curvature is about its information.
FLOOR, FLOOR_AT_A_CORNER = 1e-8, 0.3
REACH = 12.0  # how far the family's own parameters are moved at a time, in logs


class _Likelihood:
    """Each row's log likelihood and its slope, at values of η or of the curve, as (point, row)."""

    def __init__(self, values: Tensor, each: Tensor) -> None:
        self._each = Graph.of([values], [each]).stabilised(checked=False, simplified=False)
        # Rows do not depend on each other, so the gradient of their sum holds each one's slope.
        total = Graph.of([values], [each.sum()]).stabilised(checked=False, simplified=False)
        self._slopes = total.with_gradient()

    def given(self, data: Mapping[str, Array]) -> Callable[[Array], tuple[Array, Array]]:
        each, slopes = self._each.function(data), self._slopes.function(data)
        return lambda values: (each(values)[0], slopes(values)[1])

    def at(self, values: Array, data: Mapping[str, Array]) -> Array:
        return self._each.function(data)(values)[0]


@dataclass(frozen=True, eq=False)
class Deviance:
    """With the family's own parameters held at one value for all rows, even under a formula.

    Attributes:
        arrays: The response, and what is known beside it.
        centres: About the η that suits each row best, which is within `reach` of that.
        own: The own parameters that are not fixed.
        positive: Which of them are, and so are sought by their logs.
        priors: Those of the ones that have no formula.
    """

    in_eta: _Likelihood
    in_curve: _Likelihood
    arrays: Mapping[str, Array]
    centres: Array
    reach: float
    floor: float
    own: Mapping[str, float]
    positive: list[bool]
    priors: Mapping[str, ResolvedPrior]

    @classmethod
    def of(cls, outcome: Outcome, mean: Mean, rows: Rows) -> "Deviance":
        family, design = outcome.family, outcome.design
        arrays = {name: rows.arrays[name] for name in ("response", *design.auxiliary_arrays)}
        priors = {k: v for k, v in own_defaults(family, design).items() if k not in family.fixed}
        chosen = {k: v for k, v in outcome.priors.scales.items() if isinstance(v, ResolvedPrior)}
        own = {name: float(chosen.get(name, prior).centre()) for name, prior in priors.items()}
        numbers = {**family.fixed, **design.response.constants, **own, **arrays}
        data = {name: pytensor.shared(np.asarray(value), name) for name, value in numbers.items()}
        values = pt.dmatrix()
        in_eta, in_curve = (
            _Likelihood(values, family.observation.logp(data["response"], eta, data))
            for eta in (values, mean.eta(values, data))
        )
        centres, reach = np.zeros(len(rows)), 40.0
        if mean.range.lower == -np.inf:
            centres, reach = rows.response * 1.0, 1e3 * (np.ptp(rows.response) or 1.0)
        elif mean.range.upper == np.inf:
            centres = np.log(np.where(rows.response > 0, rows.response, 1.0))
        floor = FLOOR_AT_A_CORNER if family.non_smooth else FLOOR
        positive = [family.link_of(name).name == "log" for name in own]
        return cls(in_eta, in_curve, arrays, centres, reach, floor, own, positive, chosen)

    def on_rows(self, chosen: Array) -> "Deviance":
        arrays = {name: array[chosen] for name, array in self.arrays.items()}
        return replace(self, arrays=arrays, centres=self.centres[chosen])

    def residuals(self, curve: Array) -> tuple[Array, Array]:
        """As (point, row), and how much each falls for a unit more of the curve."""
        each, slopes = self._at_curve(curve)
        residuals = np.sqrt(2 * (self._saturated - each).clip(0) + self.floor)
        return residuals, slopes / residuals

    @np.errstate(all="ignore")
    def refitted(self, curve: Array, weights: Array) -> "Deviance":
        """With the own parameters that best suit this curve."""

        def at(point: Array) -> "Deviance":
            values = np.where(self.positive, np.exp(point), point).tolist()
            return replace(self, own=dict(zip(self.own, values, strict=True)))

        def depth(point: Array) -> float:
            moved = at(point)
            total = self.in_curve.at(curve[None], moved._data)[0] @ weights
            for name, value in moved.own.items():
                if name in self.priors:
                    total += self.priors[name].log_density(np.array([value]))[0] + np.log(value)
            return -total if np.isfinite(total) else 1e100

        held = np.array([*self.own.values()])
        start = np.where(self.positive, np.log(held), held)
        simplex = start + np.r_[[0 * start], np.eye(len(start))]
        best = scipy.optimize.minimize(
            depth,
            start,
            method="Nelder-Mead",
            bounds=np.c_[start - REACH, start + REACH],
            options={"initial_simplex": simplex, "xatol": 0.02, "fatol": 0.02},
        )
        return at(best.x)

    @property
    def _data(self) -> dict[str, Array]:
        return {**self.arrays, **{name: np.asarray(value) for name, value in self.own.items()}}

    @cached_property
    def _at_curve(self) -> Callable[[Array], tuple[Array, Array]]:
        return self.in_curve.given(self._data)

    @cached_property
    @np.errstate(all="ignore")
    def _saturated(self) -> Array:
        """ℓ*, by bisection on the sign of its slope in η."""
        eta, best = self.centres[None], np.full(len(self.centres), -np.inf)
        at_eta = self.in_eta.given(self._data)
        for halving in range(1, HALVINGS):
            each, slopes = at_eta(eta)
            best = np.fmax(best, each[0])
            # So far out that the slope has no value, the way is back.
            way = np.sign(np.where(np.isfinite(slopes + each), slopes, self.centres - eta))
            eta = eta + way * self.reach / 2**halving
        return best
