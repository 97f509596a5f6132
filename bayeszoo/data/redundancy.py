"""Columns of the design matrix that the data can hardly tell apart."""

import re
from collections.abc import Iterator
from itertools import combinations

import numpy as np

from bayeszoo._support.arrays import Array
from bayeszoo._support.runtime import blocks
from bayeszoo.data.design import Design
from bayeszoo.errors import listing
from bayeszoo.findings import Finding

# An eigenvalue of the correlation matrix. For a pair of columns it means a correlation of 0.98.
COLLINEAR = 0.02
EXACT = 1e-22
_IDENTIFIER = re.compile(r"(?i:(.*[ _.])?id|index|row|lp\.?|nr\.?)|.*[a-z]I[Dd]")


def redundant(design: Design, among: Array | None = None, *, centred: bool) -> list[str]:
    """The labels of the columns that take part in an exact linear dependence."""
    among = np.arange(len(design.labels)) if among is None else among
    variances, directions = _principal_axes(design, among, centred)
    involved = np.abs(directions[variances < EXACT]).max(axis=0, initial=0) > 1e-6
    return [design.labels[column] for column in among[involved]]


def redundancy_findings(design: Design, shrunk: bool = False) -> Iterator[Finding]:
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
    elif len(labels) < rows and (tangled := _collinear(design, varying)):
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
        (groups, design.training.arrays[f"group_{position}_codes"])
        for position, groups in enumerate(design.groups.values())
    ]
    for (one, codes), (other, other_codes) in combinations(terms, 2):
        crossed = len(np.unique(codes * len(other.levels) + other_codes))
        if crossed == len(one.levels) == len(other.levels) and {*one.effects} & {*other.effects}:
            yield Finding(
                "collinearity",
                f"Collinearity: {one.name!r} and {other.name!r} make the same groups, so the data "
                "cannot tell their effects apart. Remove one of the two terms.",
            )


def _collinear(design: Design, among: Array) -> list[str]:
    sources = [
        {name for factor in term for name in factor.columns}
        for term, span in zip(design.formula.terms, design.terms.layout.term_columns, strict=True)
        for _ in span
    ]
    variances, directions = _principal_axes(design, among, design.formula.intercept)
    found = {column for axis in directions[variances < EXACT] for column in _involved(among, axis)}
    # With few rows to spare, chance alone makes some direction this narrow.
    narrow = min(COLLINEAR, (1 - np.sqrt(len(among) / len(design.training))) ** 2 / 20)
    # How closely x:z follows x depends only on where zero is, so products are centred first.
    _, strengths, directions = np.linalg.svd(design.terms.geometry.centred_root(among))
    for axis in directions[strengths**2 < narrow]:
        involved = _involved(among, axis)
        # x beside log(x), or the columns of one basis, are expected to be correlated.
        together = set.union(*(sources[column] for column in involved))
        if all(together != sources[column] for column in involved):
            found.update(involved)
    return [design.labels[column] for column in sorted(found)]


def _involved(among: Array, axis: Array) -> list[int]:
    return among[np.abs(axis) > 0.15 * np.abs(axis).max()].tolist()


def _principal_axes(design: Design, among: Array, centred: bool) -> tuple[Array, Array]:
    predictors, factor = design.training.predictors, np.empty((0, len(among)))
    for block in blocks(len(predictors), 2**14):
        part = (predictors[block][:, among] - centred * design.means[among]) / design.scales[among]
        factor = np.linalg.qr(np.vstack([factor, part]), mode="r")
    _, strengths, directions = np.linalg.svd(factor / np.sqrt(len(predictors)))
    return np.pad(strengths**2, (0, len(among) - len(strengths))), directions
