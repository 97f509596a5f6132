"""Rules that average over a mediator: E f(M) ≈ Σₖ wₖ f(mₖ).

All rows and draws share the nodes mₖ, so the outcome's formula may do anything with them. Only the
weights differ. They come from the mediator's own likelihood, so any family serves.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from bayeszoo._support.arrays import Array
from bayeszoo.data.amounts import Amounts, Shares
from bayeszoo.data.responses import Counts, Response
from bayeszoo.data.rows import Rows
from bayeszoo.formula.expressions import Expression
from bayeszoo.posterior.estimands import Estimand
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.posterior.transforms import Transform

NODE_COUNTS = (13, 19, 29, 45, 71, 111, 175, 275)
# Nodes go so much further from the centre than any simulated mediator.
MARGIN = 1.3


@dataclass(frozen=True, eq=False)
class Rule(ABC):
    """`nodes` are values of the mediator's column."""

    mediator: FormulaPosterior
    nodes: Any

    @abstractmethod
    def weights(self, rows: Rows, draws: int) -> Array:
        """As (draw, row, node). Each row's add up to one."""

    @property
    def factors(self) -> dict[Expression, Array]:
        """Expressions of the mediator whose values at the nodes do not follow from its column."""
        return {}


class OverClasses(Rule):
    """The exact sum."""

    def weights(self, rows: Rows, draws: int) -> Array:
        return self.mediator.predictor_on(draws).estimate(rows)


class ThroughMean(Rule):
    """Two nodes with the mediator's mean, which is exact if f is a straight line."""

    def weights(self, rows: Rows, draws: int) -> Array:
        mean = Estimand(scale="response").predictor(self.mediator, draws).estimate(rows)
        low, high = self.nodes
        upper = (mean * self.mediator.design.response.exposure(rows) - low) / (high - low)
        return np.stack([1 - upper, upper], axis=2)


@dataclass(frozen=True, eq=False)
class OverGrid(Rule):
    """The trapezoidal rule, whose error falls exponentially for a smooth density.

    Attributes:
        responses: The nodes on the scale of the formula's left side.
        widths: The stretch of that scale that each stands for, or one for a point mass.
    """

    responses: Array
    widths: Array

    @np.errstate(all="ignore")
    def weights(self, rows: Rows, draws: int) -> Array:
        each = rows[np.arange(len(rows)).repeat(len(self.nodes))]
        each = each.having(response=np.tile(self.responses, len(rows)))
        logs = self.mediator.predictor_on(draws).log_likelihood(each)
        # A count outside the support may have an undefined density.
        logs = np.fmax(logs.reshape(len(logs), len(rows), -1), -1e300) + np.log(self.widths)
        return special.softmax(logs, axis=2)

    @property
    def factors(self) -> dict[Expression, Array]:
        """A model of a square root allows negative ones, which squaring would fold over."""
        response = self.mediator.design.formula.response
        return {response: self.responses} if response and response.function == "sqrt" else {}


class _Axis(NamedTuple):
    """A scale on which a response has no bounds, the way back, and that way's derivative."""

    onto: Callable[[Array], Array]
    back: Callable[[Array], Array]
    slope: Callable[[Array], Array]

    @classmethod
    def of(cls, response: Response) -> "_Axis":
        if isinstance(response, Shares):
            return cls(special.logit, special.expit, lambda u: 0.25 / np.cosh(u / 2) ** 2)
        if isinstance(response, Amounts):
            return cls(np.log, np.exp, np.exp)
        if isinstance(response, Counts):
            return cls(np.sqrt, lambda u: np.square(u.clip(0)), lambda u: 2 * u)
        return cls(np.asarray, np.asarray, np.ones_like)


def grids(
    mediator: FormulaPosterior, simulated: Array, margin: float = MARGIN
) -> Iterator[OverGrid]:
    """Ever finer ones over simulated responses. Even steps in asinh reach into long tails."""
    response, transform = mediator.design.response, Transform.of(mediator.design)
    axis = _Axis.of(response)
    with np.errstate(all="ignore"):
        values = axis.onto(simulated.ravel().astype(float))
    values = values[np.isfinite(values)]
    centre, scale = np.median(values), 2 * np.ptp(np.quantile(values, [0.1, 0.9])) or 1.0
    low, high = np.arcsinh(margin * (np.array([values.min(), values.max()]) - centre) / scale)
    for count in NODE_COUNTS:
        steps, step = np.linspace(low, high, count, retstep=True)
        on_axis = centre + scale * np.sinh(steps)
        responses = axis.back(on_axis)
        widths = step * scale * np.cosh(steps) * axis.slope(on_axis)
        if isinstance(response, Counts):
            responses, widths = _whole(responses, count)
        elif isinstance(response, Amounts) and response.has_zeros:
            responses, widths = np.r_[0, responses], np.r_[1, widths]
        nodes = transform.undo(responses) if transform else responses.astype(float)
        yield OverGrid(mediator, nodes, responses, widths)


def _whole(grid: Array, count: int) -> tuple[Array, Array]:
    """Every count if they are few. Else each stands for those nearest to it, and zero alone."""
    top = int(np.ceil(grid[-1]))
    nodes = np.arange(top + 1) if top <= count else np.unique(np.r_[0, 1, grid.round()])
    edges = np.r_[-0.5, (nodes[1:] + nodes[:-1]) / 2, nodes[-1] + 0.5]
    return nodes.astype(np.int64), np.diff(edges)
