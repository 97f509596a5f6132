"""Effects that the table says little of, so that their priors decide."""

import re
from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pandas as pd

from bayeszoo._support.arrays import Array
from bayeszoo.criticism.case import Case
from bayeszoo.data.design import Design
from bayeszoo.data.redundancy import collinear, redundant, separating_labels
from bayeszoo.errors import listing
from bayeszoo.findings import Finding
from bayeszoo.posterior.estimates import distances_from_mode
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.terms.group import Group

# The spread of so few groups is known mostly from its prior.
FEW_GROUPS = 4
# The skewness at which a slope's mode is worth finding.
SKEWED = 0.25
# Standard errors between a slope's mean and its mode. They are measured ever more exactly, as long
# as the draws' moments suggest the first, and a rough peak the second.
EXPECTED, NEARLY_LOPSIDED, LOPSIDED = 0.25, 0.65, 0.8
_IDENTIFIER = re.compile(r"(?i:(.*[ _.])?id|index|row|lp\.?|nr\.?)|.*[a-z]I[Dd]")


def shrinks_many(posterior: FormulaPosterior) -> bool:
    """Whether the slopes are shrunk, and too many for the rows alone to pin down."""
    design, outcome = posterior.design, posterior.outcome
    is_shrunk = bool(outcome and outcome.family.shrinkage)
    return is_shrunk and 2 * len(design.labels) >= len(design.training)


def redundancy(case: Case) -> Iterator[Finding]:
    design, shrunk = case.design, bool(case.outcome.family.shrinkage)
    rows, labels = len(design.training), np.array(design.labels, dtype=object)
    flat = np.ptp(design.training.predictors, axis=0) == 0
    flat &= design.formula.intercept | (design.means == 0)
    lone = [factor.label for factor, levels in design.levels.items() if len(levels) == 1]
    if constant := [*lone, *labels[flat]]:
        yield Finding(
            "constant_column",
            f"{listing(constant)} has the same value on every row, so the data say nothing about "
            "its effect. Remove it from the formula.",
        )
    for name in filter(_IDENTIFIER.fullmatch, labels):
        if name in design.table and design.used[name].is_unique:
            message = f"{name!r} looks like an identifier, but is used as a number. Leave it out."
            yield Finding("identifier", message)
    varying = np.flatnonzero(~flat & ~_spare_basis_columns(design))
    if len(labels) >= rows and not shrunk:
        yield Finding(
            "more_columns_than_rows",
            f"There are {len(labels):,} slopes but only {rows:,} rows, so the prior decides much "
            "of the answer. Consider coefficients=bz.Prior('Horseshoe'), Ridge or Lasso.",
        )
    elif len(labels) < rows and (tangled := collinear(design, varying)):
        # Short of an exact dependence, the wide intervals already tell the truth.
        is_exact = bool(redundant(design, varying, centred=design.formula.intercept))
        remedy = "To read the coefficients, drop or combine some of these columns."
        if shrunk:
            remedy = "The shrinkage prior shares their effect out, so read their slopes together."
        yield Finding(
            "collinearity",
            f"Collinearity: {listing(tangled)} move together so closely that the data can hardly "
            f"separate their effects. Predictions are still sound. {remedy}",
            note=shrunk or not is_exact,
        )
    yield from _twin_groups(design)


def _spare_basis_columns(design: Design) -> Array:
    """The first column of each basis that sums to one. The rest, with an intercept, span it."""
    firsts = [f"{f.label}[1]" for f in design.formula.factors if f.function in ("cr", "cc")]
    return np.array([any(first in label for first in firsts) for label in design.labels], bool)


def _twin_groups(design: Design) -> Iterator[Finding]:
    """Group terms that divide the rows in the same way, under different names."""
    terms = [
        (term.groups, design.training.arrays[f"{term.name}_codes"])
        for term in design.terms.special
        if type(term) is Group  # linked groups can be told from independent ones
    ]
    for (one, codes), (other, other_codes) in combinations(terms, 2):
        crossed = len(np.unique(codes * len(other.levels) + other_codes))
        if crossed == len(one.levels) == len(other.levels) and {*one.effects} & {*other.effects}:
            yield Finding(
                "collinearity",
                f"Collinearity: {one.name!r} and {other.name!r} make the same groups, so the data "
                "cannot tell their effects apart. Remove one of the two terms.",
            )


def separation(case: Case) -> Iterator[Finding]:
    if shrinks_many(case.posterior):  # so many columns always separate, and shrinking is the remedy
        return
    if empty := case.design.empty_classes:
        yield Finding(
            "empty_class",
            f"No row is in the class {listing(empty)}. It keeps its cutpoint and its probability, "
            "which rest partly on the prior.",
        )
    if labels := separating_labels(case.design):
        yield Finding(
            "separation",
            f"Separation: {listing(labels)} predicts the response perfectly on some rows, so the "
            "data give the direction of that effect and only the prior limits its size. Choose "
            "that prior with care, merge levels, or collect more rows.",
        )


def near_separation(case: Case) -> Iterator[Finding]:
    """A likelihood that a few rows bound on one side only, so its peak is not its middle."""
    posterior, family = case.posterior, case.outcome.family
    if "separation" in case.found or family.coefficients:
        return
    slopes = case.outcome.labels.get("coefficients", [])
    if not any(abs(pd.Series(posterior.by_label[label]).skew()) > SKEWED for label in slopes):
        return
    if _expected_distances(posterior)[slopes].max() < EXPECTED:
        return
    distances = distances_from_mode(posterior, slopes, NEARLY_LOPSIDED)
    if labels := list(distances.index[distances > LOPSIDED]):
        yield Finding(
            "separation",
            f"Near separation: the data bound {listing(labels, 5)} much more firmly on one side "
            "than on the other, as happens with rare events or a few extreme rows. Its mean is far "
            "from its likeliest value, so read its interval. Check for extreme values.",
        )


def _expected_distances(posterior: FormulaPosterior) -> pd.Series:
    """From each mean to the mode, in standard deviations, as the draws' third moments suggest.

    To first order in them it is E[z r²] / 2, where r is a draw's Mahalanobis distance.
    """
    draws = np.column_stack(list(posterior.by_label.values()))
    scores = (draws - draws.mean(axis=0)) / np.maximum(draws.std(axis=0), np.finfo(float).tiny)
    precision = np.linalg.pinv(scores.T @ scores / len(scores), hermitian=True)
    moments = np.vecdot(scores @ precision, scores) @ scores / len(scores)
    return pd.Series(np.abs(moments) / 2, list(posterior.by_label))


def few_groups(case: Case) -> Iterator[Finding]:
    design, has_chosen_prior = case.design, case.outcome.family.sd is not None
    terms = [groups for terms in design.all_terms.values() for groups in terms.groups.values()]
    if few := {
        groups.name: len(groups.levels) for groups in terms if len(groups.levels) <= FEW_GROUPS
    }:
        counts = " and ".join(f"{name!r} has only {count}" for name, count in few.items())
        remedy = " Enter it as an ordinary factor, or choose that prior with sd=."
        yield Finding(
            "few_groups",
            f"Few groups: {counts}, so the prior sets how far groups may vary, and with that the "
            f"interval of any mean over their population.{'' if has_chosen_prior else remedy}",
            note=has_chosen_prior,
        )
