"""How a model puts itself into words, for its report."""

from abc import ABC, abstractmethod
from typing import ClassVar

from bayeszoo.data.design import Design


class Wording(ABC):
    """The part of a `Model` that reports call. Nothing here changes a number."""

    # Whether predictions may bend along a number that the formula names plainly.
    bends: ClassVar[bool] = False
    # Why reweighting its draws may mislead leave-one-out, if it may. Nothing is then repaired.
    loo_caveat: ClassVar[str] = ""

    @property
    @abstractmethod
    def equation(self) -> str:
        """The likelihood, as a report prints it."""

    @abstractmethod
    def describe_priors(self, design: Design) -> dict[str, str]:
        """Each parameter's prior as text, in the data's units."""

    def equations(self, design: Design) -> list[str]:
        return [self.equation]

    def reading(self, design: Design) -> str:
        """How to read the parameters, in a sentence or two."""
        return ""

    def prior_reading(self, design: Design) -> str:
        """What a reader of `describe_priors` must also know, in a sentence or two."""
        return ""

    def estimand(self, response: str) -> str:
        """What the regression function is, in words."""
        return f"the mean of {response}"

    @property
    def ratio(self) -> str | None:
        """What exp(coefficient) multiplies, such as the odds."""
        return None

    @property
    def ratios(self) -> dict[str | None, tuple[str, str]]:
        """By linear predictor, with None for η: any condition on its ratio, and its name."""
        return {None: ("", f"{self.ratio} ratio")} if self.ratio else {}

    def reference_class(self, design: Design) -> str:
        """The class that all the others are compared with, if there are several."""
        return ""

    def curves(self, design: Design) -> dict[str, list[str]]:
        """The columns that each of the predictor's `components` depends on."""
        return {}
