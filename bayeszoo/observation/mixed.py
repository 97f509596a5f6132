"""A finite mixture of one observation model. With πₖ the chance that a row is of component k,

    p(y) = Σₖ πₖ f(y | ηₖ, φₖ),    π = softmax(0, m₂, …, m_K).

Each component has its own linear predictor η, and its own copy φ of the family's parameters.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import pytensor.tensor as pt

from bayeszoo.distributions.tails import Tails
from bayeszoo.graphs.graph import Tensor
from bayeszoo.observation.base import Parameters, Wrapper
from bayeszoo.observation.zeros import log_sum, uniform_like
from bayeszoo.properties import Property

# The parameter that holds m, along its last axis.
MEMBERSHIP = "membership"


def formula_of(component: int) -> str | None:
    """The name of a component's linear predictor. They count from 0, and the first has η."""
    return f"component_{component + 1}" if component else None


def name_in(component: int, name: str) -> str:
    """What a component calls its copy of one of the first one's variables."""
    if not component:
        return name
    return f"{'_' * name.startswith('_')}{formula_of(component)}_{name.removeprefix('_')}"


@dataclass(frozen=True)
class Mixed(Wrapper):
    """So many copies of the `inner` model, which share all its parameters but the `copied` ones."""

    count: int
    copied: Sequence[str]

    properties = Property.TRUE_LIKELIHOOD | Property.INDEPENDENT_ROWS | Property.EXACT_RESPONSE
    title = "Mixture"
    reading = (
        "A label that ends in a number is of that component, and share is the part of the rows "
        "that it is expected to have."
    )
    caveat = "A mean is over all the components, weighted by their shares, and may describe none."

    def components(self, eta: Tensor, parameters: Parameters) -> list[tuple[Tensor, Parameters]]:
        """What the inner model takes for each."""
        return [
            (
                parameters[name] if (name := formula_of(k)) else eta,
                {**parameters, **{own: parameters[name_in(k, own)] for own in self.copied}},
            )
            for k in range(self.count)
        ]

    def log_shares(self, log_odds: Tensor) -> list[Tensor]:
        each = [log_odds[..., k] for k in range(self.count - 1)]
        total = reduce(log_sum, each[1:], pt.softplus(each[0]))
        return [-total, *(own - total for own in each)]

    def log_joint(self, y: Tensor, eta: Tensor, parameters: Parameters) -> list[Tensor]:
        """log πₖ f(y | ηₖ, φₖ) for each component."""
        each = [self.inner.logp(y, *own) for own in self.components(eta, parameters)]
        return self._weighted(each, parameters)

    def logp(self, y: Tensor, eta: Tensor, parameters: Parameters) -> Tensor:
        return reduce(log_sum, self.log_joint(y, eta, parameters))

    def draw(self, eta: Tensor, parameters: Parameters) -> Tensor:
        drawn, *others = (self.inner.draw(*own) for own in self.components(eta, parameters))
        left = uniform_like(eta)
        for log_share, other in zip(self.log_shares(parameters[MEMBERSHIP]), others, strict=False):
            left = left - pt.exp(log_share)
            drawn = pt.switch(left > 0, other, drawn)
        return drawn

    def mean(self, eta: Tensor, parameters: Parameters) -> Tensor:
        means = [self.inner.mean(*own) for own in self.components(eta, parameters)]
        return self.average(means, parameters)

    def average(self, values: Sequence[Tensor], parameters: Parameters) -> Tensor:
        pairs = zip(self.log_shares(parameters[MEMBERSHIP]), values, strict=True)
        return pt.add(*(pt.exp(log_share) * value for log_share, value in pairs))

    def log_tails(self, y: Tensor, eta: Tensor, parameters: Parameters, needed: Tensor) -> Tails:
        each = (self.inner.log_tails(y, *own, needed) for own in self.components(eta, parameters))
        sides = zip(*each, strict=True)
        below, above = (reduce(log_sum, self._weighted(side, parameters)) for side in sides)
        return below, above

    def equations(self, lines: list[str]) -> list[str]:
        own = "".join(f" and {name}" for name in self.copied)
        return [*lines, f"Each row is from one of {self.count} components, with its own η{own}"]

    def _weighted(self, logs: Sequence[Tensor], parameters: Parameters) -> list[Tensor]:
        pairs = zip(self.log_shares(parameters[MEMBERSHIP]), logs, strict=True)
        return [log_share + log for log_share, log in pairs]
