"""The column whose effects a report leads with."""

from dataclasses import dataclass
from typing import Self

from bayeszoo.data.counterfactuals import has_levels
from bayeszoo.errors import InputError, require_choice, require_flag
from bayeszoo.fitting import Fit, JointFit, inside
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.properties import Parts, Property
from bayeszoo.questions.averaging import idle_columns

MAX_LEVELS = 100


@dataclass(frozen=True)
class Focus:
    """A predictor, and whether its values were assigned at random."""

    column: str
    randomised: bool = False

    @classmethod
    def of(cls, result: object, column: str | None, randomised: bool = False) -> Self | None:
        require_flag("randomised", randomised)
        if column is None:
            if randomised:
                raise InputError(
                    "randomised=True needs a focus, to say which column was assigned at random."
                )
            return None
        if not isinstance(column, str):
            raise InputError(f"focus is the name of one column, not {column!r}.")
        if isinstance(result, JointFit):
            _require_of_some_part([inside(result[name]) for name in result.responses], column)
            return cls(column, randomised)
        if not isinstance(result, Fit):
            raise InputError(
                "A focus is a predictor in a formula, so it needs the fit of one model such as "
                "bz.Linear('y ~ x')."
            )
        _require_predictor(inside(result), column)
        return cls(column, randomised)


def _require_of_some_part(parts: list[FormulaPosterior], column: str) -> None:
    columns = [part.design.formula.predictor_columns for part in parts]
    require_choice("focus", column, dict.fromkeys(name for own in columns for name in own))
    for part, own in zip(parts, columns, strict=True):
        if column in own:
            _require_predictor(part, column)


def _require_predictor(posterior: FormulaPosterior, column: str) -> None:
    design, formula = posterior.design, posterior.design.formula
    design.require_response("A focus")
    # Only the model is asked, since a design can make intervals right without a true likelihood.
    Parts([posterior.model]).require("A focus", Property.TRUE_LIKELIHOOD)
    predictors = list(dict.fromkeys(name for factor in formula.factors for name in factor.columns))
    if column in formula.response_columns:
        raise InputError(f"{column!r} is the response. The focus is one of its predictors.")
    if column in formula.group_columns and column not in predictors:
        raise InputError(
            f"{column!r} names groups that are drawn from a population, so it cannot be the focus. "
            f"To compare some of them, use bz.contrasts(fit, {column!r})."
        )
    if column in formula.columns and column not in predictors:
        raise InputError(f"{column!r} cannot be the focus, since it has no slope or curve.")
    require_choice("focus", column, predictors)
    if column in idle_columns(posterior):
        raise InputError(f"{column!r} cannot be the focus, since the mean does not depend on it.")
    if (count := design.used[column].nunique()) < 2:
        raise InputError(f"{column!r} cannot be the focus, since it has only one value.")
    if count > MAX_LEVELS and has_levels(design, column):
        raise InputError(
            f"{column!r} has {count:,} levels, and a focus may have at most {MAX_LEVELS}. To "
            f"compare some of them, use bz.contrasts(fit, {column!r}, values=[...])."
        )
