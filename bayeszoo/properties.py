"""What is true of each part of a model, and what its consumers require.

A property holds only if every part that has a say in it declares it. So a new term, or a
new feature of a study, is refused wherever its author has not said that it is safe.
"""

from collections.abc import Iterable
from enum import Flag, auto
from typing import ClassVar

from bayeszoo.errors import InputError


class Property(Flag):
    """`_NEEDS` says what each means."""

    TRUE_LIKELIHOOD = auto()
    INDEPENDENT_ROWS = auto()
    PARAMETRIC = auto()
    FIXED_EFFECTS = auto()
    PLAIN_LIKELIHOOD = auto()
    EXACT_RESPONSE = auto()
    EXACT_PREDICTORS = auto()
    RANDOM_SAMPLE = auto()
    COMPLETE_TABLE = auto()
    CONDITIONAL = auto()
    REGRESSION = auto()
    LINEAR_PREDICTOR = auto()
    ONE_COMPONENT = auto()
    FULL_DISTRIBUTION = auto()
    SMOOTH_PREDICTIONS = auto()
    MEASURED_RESPONSE = auto()
    BINARY_RESPONSE = auto()
    NORMAL_NOISE = auto()
    POISSON_VARIANCE = auto()
    BINOMIAL_VARIANCE = auto()
    PROPORTIONAL_HAZARDS = auto()


NOTHING = Property(0)

_NEEDS = {
    Property.TRUE_LIKELIHOOD: "a true likelihood, and not a pseudo-likelihood",
    Property.INDEPENDENT_ROWS: "rows that are independent, given the parameters",
    Property.PARAMETRIC: "parameters that fix the regression function",
    Property.FIXED_EFFECTS: "plain slopes, and takes no group terms or smooths",
    Property.PLAIN_LIKELIHOOD: "responses that are simply draws from the family's distribution",
    Property.EXACT_RESPONSE: "responses that are known exactly",
    Property.EXACT_PREDICTORS: "predictors that are known exactly",
    Property.RANDOM_SAMPLE: "rows that were drawn one by one, all with the same chance",
    Property.COMPLETE_TABLE: "one complete table",
    Property.CONDITIONAL: "a model of a response, given its predictors",
    Property.REGRESSION: "a regression",
    Property.LINEAR_PREDICTOR: "a linear predictor, and not a curve",
    Property.ONE_COMPONENT: "one regression for all the rows",
    Property.FULL_DISTRIBUTION: "a likelihood that is meant to describe the data, tails and all",
    Property.SMOOTH_PREDICTIONS: "predictions that do not move in steps",
    Property.MEASURED_RESPONSE: "a response that is measured against a limit",
    Property.BINARY_RESPONSE: "a response with just two classes",
    Property.NORMAL_NOISE: "the normal noise of Linear",
    Property.POISSON_VARIANCE: "counts whose variance is their mean",
    Property.BINOMIAL_VARIANCE: "successes whose variance is a binomial's",
    Property.PROPORTIONAL_HAZARDS: "proportional hazards",
}


class Part:
    """A model, a term, an observation model, or a feature of the table."""

    # What a part of this kind could make false. The base class of each kind sets it.
    has_say_in: ClassVar[Property]

    @property
    def properties(self) -> Property:
        """Those of them that it leaves true."""
        return NOTHING

    @property
    def title(self) -> str:
        """What a refusal calls it."""
        return type(self).__name__

    def has(self, needs: Property) -> bool:
        return not (asked := needs & self.has_say_in) or asked in self.properties


class Parts(tuple[Part, ...]):
    def __or__(self, others: Iterable[Part]) -> "Parts":
        return Parts((*self, *others))

    def have(self, needs: Property) -> bool:
        return all(part.has(needs) for part in self)

    def require(self, what: str, needs: Property, advice: str = "") -> None:
        for need in needs:
            for part in self:
                if not part.has(need):
                    refusal = f"{what} needs {_NEEDS[need]}, which rules out {part.title}."
                    raise InputError(f"{refusal} {advice}".strip())
