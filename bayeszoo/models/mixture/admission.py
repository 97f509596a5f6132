"""Which regressions and tables a mixture takes."""

from dataclasses import fields, replace
from typing import Any

import numpy as np
import pymc as pm

from bayeszoo._support.text import counted
from bayeszoo.data.times import Times
from bayeszoo.errors import InputError, listing, require_choice, require_count
from bayeszoo.formula.terms import response_of
from bayeszoo.models.base import is_ours
from bayeszoo.models.families.base import Regression
from bayeszoo.models.families.linear import Linear
from bayeszoo.models.mixture.outcome import MixtureOutcome
from bayeszoo.models.registry import users_models, zoo
from bayeszoo.observation.mixed import MEMBERSHIP
from bayeszoo.observation.truncated import Truncated
from bayeszoo.observation.zeros import ZERO
from bayeszoo.priors.resolved import ResolvedPrior
from bayeszoo.properties import Parts, Property

MAX_COMPONENTS, ROWS_EACH = 8, 3


def name_of(regression: Regression) -> str:
    """A user's own family comes with its module, so that it is never taken for one of ours."""
    kind = type(regression)
    return kind.family() if is_ours(kind) else f"{kind.__module__}.{kind.family()}"


def regression_from(given: object, settings: dict[str, Any]) -> Regression:
    if isinstance(given, str):
        family = _family(settings.pop("family", "linear"))
        _require_settings(family, settings)
        given, settings = family(given, **settings), {}
    if not isinstance(given, Regression):
        raise InputError(f"Mixture takes a regression such as bz.Linear('y ~ x'), not {given!r}.")
    _require_settings(given, settings)
    return replace(given, **settings) if settings else given


def _require_settings(family: Any, settings: dict[str, Any]) -> None:
    valid = ["components", MEMBERSHIP, *(field.name for field in fields(family))]
    for name in settings:
        require_choice("setting of Mixture:", name, valid)


def _family(name: object) -> Any:
    module, _, last = str(name).rpartition(".")
    if module and (found := users_models(last, module)):
        return found[0]
    if module:
        raise InputError(f"The family {name!r} is not defined. First import its module.")
    if name == "linear":  # which spares loading the whole zoo
        return Linear
    known = {k: kind for k, kind in zoo().items() if issubclass(kind, Regression)}
    require_choice("family", name, known)
    return known[last]


def require_mixable(regression: Regression, components: int) -> None:
    if components == 1:
        raise InputError(
            "A mixture has two or more components. For one, fit the regression by itself, and "
            "compare the fits with bz.compare_models."
        )
    require_count("components", components, 2)
    if components > MAX_COMPONENTS:
        raise InputError(
            f"A mixture has at most {MAX_COMPONENTS} components, not {components:,}. For a "
            "density of any shape, use KDE."
        )
    if regression.classifies:
        raise InputError(
            f"A mixture of {regression.title} is not identified: with one class on each row, any "
            "mixture is again just a chance of each class. For successes out of several trials, "
            "use Binomial."
        )
    needs = Property.ONE_COMPONENT | Property.LINEAR_PREDICTOR | Property.FULL_DISTRIBUTION
    Parts([regression]).require("Mixture", needs)
    if response_of(regression.formula) is None:
        raise InputError("Mixture needs a response on the left of '~'.")
    formulas = listing(name for name in regression.parameter_formulas if name != ZERO)
    is_truncated = any(isinstance(layer, Truncated) for layer in regression.observation.layers)
    refusals = (
        (formulas, f"formula for {formulas}, under which a component could collapse on a few rows"),
        (regression.shrinkage, "shrinkage prior, since its components would need a scale each"),
        (is_truncated, "truncation, since a component could hide any share beyond the limit"),
        (regression.drop_correlated, "drop_correlated. Leave the columns out of the formula"),
        (
            regression.impute == "multiple",
            "impute='multiple', since each imputation could find other components. Use impute=True",
        ),
    )
    for applies, words in refusals:
        if applies:
            raise InputError(f"Mixture takes no {words}.")


def require_table_for(outcome: MixtureOutcome) -> None:
    design = outcome.design
    if isinstance(design.response, Times):
        raise InputError(
            "Mixture takes no Survival, whose estimates are medians, which do not average over "
            "components. Mix LogNormal or Gamma, with censor_above for the censored times."
        )
    design.parts.require("Mixture", Property.RANDOM_SAMPLE)
    design.parts.require(
        "Mixture",
        Property.FIXED_EFFECTS | Property.INDEPENDENT_ROWS | Property.EXACT_PREDICTORS,
        "Each group or stretch of a curve could swap its components. For a curve, use bs(x, df=4).",
    )
    if any(terms.monotonic_columns for terms in design.all_terms.values()):
        raise InputError("Mixture takes no mo(). Use the column as a factor, or as a number.")
    membership = design.all_terms[MEMBERSHIP].formula
    if membership.offsets or not membership.intercept:
        raise InputError("The formula for membership needs its intercept, and takes no offset.")


def require_posterior(outcome: MixtureOutcome) -> None:
    """What a fit needs, and a simulation does not."""
    _require_enough_rows(outcome)
    priors = outcome.priors
    laws = [*priors.of_coefficients, *priors.scales.values()]
    if any(isinstance(law, ResolvedPrior) and law.family in (pm.Flat, pm.HalfFlat) for law in laws):
        raise InputError(
            "Under a flat prior a mixture has no proper posterior, since a component may be empty."
        )


def _require_enough_rows(outcome: MixtureOutcome) -> None:
    design, count = outcome.design, outcome.mixed.count
    rows = design.training
    size = design.formula.intercept + len(design.labels) + len(outcome.free_parameters)
    if len(rows) < (needed := ROWS_EACH * size * count):
        raise InputError(
            f"{count} components of {counted(size, 'parameter')} each need at least {needed:,} "
            f"rows, and there are {len(rows):,}. Use fewer components or fewer terms."
        )
    # K components have 2K − 1 unknown means and shares, and it takes as many moments to fix them.
    if "trials" in rows.arrays and (trials := int(rows.arrays["trials"].max())) < 2 * count - 1:
        raise InputError(
            f"A mixture of {count} binomials is identified only with at least {2 * count - 1} "
            f"trials on a row, and no row has more than {trials}."
        )
    if (distinct := len(np.unique(rows.response))) < 2 * count:
        raise InputError(
            f"{design.response.label!r} takes only {counted(distinct, 'value')}, and {count} "
            f"components need at least {2 * count}. Use fewer components, or Ordinal."
        )
