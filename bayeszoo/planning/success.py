"""The rule by which a study succeeds."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from bayeszoo.errors import InputError
from bayeszoo.formula.hypotheses import Hypothesis
from bayeszoo.questions.hypotheses import texts_in

type Values = Mapping[str, float]


@dataclass(frozen=True)
class Success:
    """Each of the claims has at least the probability `level`."""

    claims: tuple[Hypothesis, ...]
    level: float

    @classmethod
    def parse(cls, given: object, labels: Collection[str], level: float) -> Self:
        claims = tuple(Hypothesis.parse(text, labels) for text in texts_in(given))
        for claim in claims:
            if not claim.is_claim:
                raise InputError(
                    f"success must be true or false of a study, and {claim.text!r} is a quantity. "
                    "Compare it with something, as in 'a > 0'."
                )
        return cls(claims, float(level))

    @property
    def labels(self) -> list[str]:
        return list(dict.fromkeys(label for claim in self.claims for label in claim.labels))

    @property
    def quantity(self) -> str | None:
        """What all the claims are about, if that is one thing."""
        first, *others = dict.fromkeys(claim.subject for claim in self.claims)
        return None if others else first

    def true_quantity(self, truth: Values) -> float:
        """NaN if there is no one quantity, or if it names a label with no true value."""
        value = self.claims[0].values(self._known(truth)) if self.quantity else None
        return np.nan if value is None else float(value)

    def margin(self, truth: Values) -> float:
        """Above zero where a success would be no false one."""
        return float(np.min([claim.margin(self._known(truth)) for claim in self.claims]))

    def _known(self, truth: Values) -> dict[str, np.ndarray]:
        return {label: np.asarray(truth.get(label, np.nan)) for label in self.labels}
