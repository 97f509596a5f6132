"""`strata(g)`: a baseline hazard for each level of g."""

import ast
from typing import Any

from bayeszoo._support import limits
from bayeszoo._support.arrays import Array
from bayeszoo.data.design import Design
from bayeszoo.data.times import Times
from bayeszoo.errors import InputError
from bayeszoo.formula.expressions import Expression
from bayeszoo.formula.functions import Function, as_factor
from bayeszoo.formula.special import Evaluated
from bayeszoo.observation.base import Observation
from bayeszoo.properties import Part, Property
from bayeszoo.terms.base import Term

MAX_STRATA = 100


def _levels(x: Any) -> Any:
    return as_factor(x)


class Strata(Term):
    """It brings a factor, for each baseline's level. Its codes choose each row's shapes."""

    function = stem = "strata"
    evaluation, equation = Function(_levels, numeric=False), ""
    properties = Property.TRUE_LIKELIHOOD | Property.INDEPENDENT_ROWS | Property.PARAMETRIC

    @property
    def by(self) -> Expression:
        if not self.call.arguments:
            raise InputError(f"{self.label} takes one column, as in strata(centre).")
        return Expression.of(ast.Call(ast.Name("C"), [self.call.arguments[0].tree], []))

    @property
    def indices(self) -> list[Expression]:
        return []

    @property
    def labels(self) -> list[Expression]:
        return []

    @property
    def fixed_parts(self) -> list[tuple[Expression, ...]]:
        return [(self.by,)]

    @property
    def relabelled(self) -> dict[Expression, str]:
        return {self.by: self.label}

    @property
    def reading(self) -> str:
        return f"Those of {self.label} only place each stratum's baseline, and are no ratios."

    def learn(self, training: Evaluated) -> None:
        self.levels: list[str] = training.levels[self.by]
        advice = f"For many small sets of rows, write (1 | {self.call.arguments[0].source})."
        limits.require_within(MAX_STRATA, len(self.levels), f"Levels of {self.label}", advice)

    def encode(self, rows: Evaluated) -> dict[str, Array]:
        return {f"{self.name}_codes": rows.factors[self.by].cat.codes.to_numpy("int64")}

    def observed_through(self, inner: Observation, family: Part, design: Design) -> Observation:
        if not isinstance(design.response, Times):
            raise InputError(
                f"{self.label} gives each level a baseline hazard, so it is only for Survival. For "
                f"a factor write {self.by.source}. A survey's strata are the setting strata=."
            )
        if self.name.startswith("scale_"):
            raise InputError(f"{self.label} belongs in the main formula, and not in the scale's.")
        return inner

    def in_words(self, code: int) -> str:
        return f"{self.call.arguments[0].label} at {self.levels[code]}"


def strata_in(design: Design) -> Strata | None:
    return next(iter(design.special_of(Strata)), None)
