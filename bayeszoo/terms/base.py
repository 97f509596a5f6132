"""A special term, as a regression sees it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bayeszoo._support.arrays import Array
from bayeszoo.data.design import Design
from bayeszoo.data.rows import Rows
from bayeszoo.data.terms import Terms
from bayeszoo.errors import InputError
from bayeszoo.formula.special import SpecialTerm
from bayeszoo.observation.base import Observation
from bayeszoo.priors.prior import Prior, check_scale
from bayeszoo.priors.resolved import ResolvedPrior
from bayeszoo.priors.widths import support
from bayeszoo.properties import Part, Parts, Property
from bayeszoo.terms.latent import Latent


@dataclass(frozen=True)
class Context:
    """What a term's priors and labels depend on, in one linear predictor.

    Attributes:
        spread: How far that predictor may be expected to range.
        ending: What follows its labels, as in ` | log(sigma)`.
        classes: Under Softmax, those that each have effects of their own.
        sd: The model's setting, as is `cor`.
    """

    spread: float
    ending: str
    classes: Sequence[str]
    sd: Prior | Mapping[str, Prior] | None
    cor: Prior | None

    def chosen_sd(self, label: str) -> ResolvedPrior | None:
        prior = self.sd.get(label) if isinstance(self.sd, Mapping) else self.sd
        if prior and prior is not self.sd:  # one for all was checked with the model's settings
            check_scale(label, prior)
        return prior.law() if prior else None

    def chosen_within(self, label: str, low: float, high: float) -> ResolvedPrior | None:
        """The user's prior on a parameter that is no scale, and so takes one only by its label."""
        if not isinstance(self.sd, Mapping) or label not in self.sd:
            return None
        law = self.sd[label].law()
        lowest, highest = support(law)
        if np.ndim(law.centre()) or not low <= lowest < highest <= high:
            raise InputError(
                f"{label} is one number between {low:g} and {high:g}, which {self.sd[label]} does "
                "not keep to. Use Beta, or Uniform or TruncatedNormal with lower= and upper=."
            )
        return law


class Term(SpecialTerm):
    @property
    def reading(self) -> str:
        """How to read its parameters, in a sentence for the report."""
        return ""

    @property
    def equation(self) -> str:
        """Its part in the sum that a report prints for η, if it has one."""
        return self.label

    def effects(self, context: Context) -> list[Latent]:
        """The coefficients that it adds to η, with their priors."""
        return []

    def observed_through(self, inner: Observation, family: Part, design: Design) -> Observation:
        """For a term that changes the noise."""
        return inner

    def curve(self, rows: Rows, draws: Mapping[str, Array]) -> Array:
        """If it `is_curve`, its part of η without its `fixed_parts`, as (draw, row, class)."""
        raise NotImplementedError

    def doubts(self, rows: Rows, terms: Terms) -> str:
        """Any reason not to trust predictions at these rows."""
        return ""


def require_plain_noise(term: Term, inner: Observation, family: Part, design: Design) -> None:
    """For a term that ties the rows' noise together, which must be normal and nothing more."""
    Parts([family]).require(term.label, Property.NORMAL_NOISE, "For an amount, model log(y).")
    if term not in design.terms.special:
        raise InputError(
            f"{term.function}() belongs in the main formula, and not in another parameter's."
        )
    if not inner.has(Property.INDEPENDENT_ROWS):
        raise InputError("The noise can follow only one ar() or unstr().")
    formulas = [f"a formula for {name}" for name, _ in design.formula.parameters]
    if others := [*design.auxiliaries, *formulas]:
        raise InputError(f"{term.label} cannot be combined with {others[0]}.")
