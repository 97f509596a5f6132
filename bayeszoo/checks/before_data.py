"""A model bound to rows that have no response yet, if none of its priors needs one."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from bayeszoo.data.design import Design
from bayeszoo.errors import InputError, listing
from bayeszoo.formula.terms import response_of
from bayeszoo.models.base import Model
from bayeszoo.models.families.base import Regression
from bayeszoo.models.families.survival import Survival
from bayeszoo.models.unobserved import Unobserved
from bayeszoo.observation.links import LOG, ChanceLink
from bayeszoo.priors.shrinkage import Horseshoe


def lacking_response(model: object, table: pd.DataFrame) -> str | None:
    """If a column of the response is absent or empty, a sentence that says so."""
    response = response_of(model.formula) if isinstance(model, Model) else None
    for name in response.columns if response else ():
        if name not in table:
            nearest = difflib.get_close_matches(name, list(map(str, table)), 1)
            return (
                f"The table has no column {name!r}"
                + f", though it has {listing(nearest)}" * len(nearest)
                + "."
            )
        if len(table) and table[name].isna().all():
            return f"The column {name!r} is empty."
    return None


def design_before_data(model: Model, table: pd.DataFrame, lack: str) -> Design:
    """`lack` opens any refusal."""
    if not isinstance(model, Regression):
        raise InputError(f"{lack} Only a regression can be simulated with no response.")
    if isinstance(model, Survival) and model.is_cox:
        raise InputError(
            f"{lack} A Cox model's baseline bends at the observed times, so it has no prior "
            "without them. Use distribution='weibull'."
        )
    design = model.design(Unobserved(table, _classes(model, table, lack)))
    if model.link_function is LOG or isinstance(model.link_function, ChanceLink):
        # Here η has no units, so the widths of the defaults owe nothing to the response.
        spread = model.link_function.spread(design.training)
        design = replace(design, state=replace(design.state, spread=spread))
    if wanted := _by_setting(model, design):
        remedies = "; ".join(f"{how} for {listing(labels, 6)}" for how, labels in wanted.items())
        raise InputError(
            f"{lack} Some priors are defaults, which take their centre or scale from the response. "
            f"To do without it, give {remedies}."
        )
    return design


def _classes(model: Regression, table: pd.DataFrame, lack: str) -> Sequence[Any] | None:
    if not model.classifies:
        return None
    label = getattr(response_of(model.formula), "label", None)
    is_declared = label in table and table[label].dtype == "category"
    try:
        return model.classes_named((), list(table[label].cat.categories) if is_declared else [])
    except InputError:  # which asks for labels, and there are none here
        raise InputError(
            f"{lack} {model.title} must know its classes. Give the response an empty column, as "
            "in pd.Categorical([None] * len(rows), ['low', 'mid', 'top'], ordered=True)."
        ) from None


def _by_setting(model: Regression, design: Design) -> dict[str, list[str]]:
    """The labels whose priors need the response, under the setting that would replace them."""
    # Whatever is worked out from an unobserved response is NaN.
    priors, found = model.describe_priors(design), dict[str, list[str]]()
    for variable, labels in model.labels(design).items():
        for label in labels:
            if re.search(r"\bnan\b", priors.get(label, "")):
                found.setdefault(_setting(model, variable, label), []).append(label)
    return found


def _setting(model: Regression, variable: str, label: str) -> str:
    own = getattr(model, "regression", model)  # a Mixture's components share their priors
    if variable == "cut":
        return "expected_shares=[...]"
    if variable.endswith("Intercept"):
        is_apart = getattr(own, variable.removesuffix("_Intercept"), None) is not None
        return f"coefficients={{{label!r}: prior}}" if is_apart else "intercept="
    is_horseshoe = isinstance(own.shrinkage, Horseshoe)
    if variable.endswith("coefficients"):
        return (
            "the Horseshoe's slab="
            if is_horseshoe and variable == "coefficients"
            else "coefficients="
        )
    if variable == "tau" and is_horseshoe:
        return "another prior than the Horseshoe"
    name = label.partition(" | ")[0]
    return f"{name}=" if name in own.own_settings else "sd="
