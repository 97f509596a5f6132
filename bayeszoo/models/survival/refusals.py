"""Which formulas can have several baselines."""

from functools import lru_cache

from bayeszoo.data.design import Design
from bayeszoo.errors import InputError
from bayeszoo.formula.expressions import Expression
from bayeszoo.formula.terms import read_tokens
from bayeszoo.terms import MeasurementError, Strata


@lru_cache(32)
def has_strata(formula: str) -> bool:
    calls = (token for token in read_tokens(formula) if isinstance(token, Expression))
    return any(call.function == Strata.function for call in calls)


def require_plain_terms(design: Design) -> None:
    if measured := design.special_of(MeasurementError):
        raise InputError(f"{measured[0].label} cannot be combined with strata() or causes.")
    strata = [term for term in design.terms.special if isinstance(term, Strata)]
    if strata[1:]:
        raise InputError("A formula takes one strata(). Make one column that combines these.")
    for term in strata:
        if not design.formula.intercept:
            raise InputError(f"{term.label} is measured from an intercept. Remove '0 +' or '- 1'.")
        column = term.call.arguments[0]
        groups = [own.by for own in design.formula.groupings if own.effects.intercept]
        if (column,) in [*design.formula.terms, *groups]:
            raise InputError(
                f"{term.label} already gives each level of {column.label!r} its own hazard, so "
                "that column can have no effect or group intercept beside it. Remove one."
            )
