"""Evaluated factors, expanded by formulaic into a design matrix with labelled columns."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from formulaic import ModelSpec, SimpleFormula
from formulaic.parser.types import Factor, Term

from bayeszoo.arrays import Array
from bayeszoo.data.expressions import Expression
from bayeszoo.data.formula import Formula
from bayeszoo.errors import InputError, listing


@dataclass(frozen=True)
class Layout:
    """The design matrix's columns, the intercept apart."""

    labels: tuple[str, ...]
    term_columns: tuple[range, ...]  # one for each of the formula's terms


def expand(
    formula: Formula, values: Mapping[Expression, Any], rows: int, reserved: Collection[str]
) -> tuple[Array, Layout]:
    """Build the matrix. No label will equal one of the `reserved` names of other parameters."""
    names = _factor_names(formula.factors, reserved)
    terms = [Term([Factor(names[f], eval_method="lookup") for f in term]) for term in formula.terms]
    if formula.intercept:
        terms.insert(0, Term([Factor("1", eval_method="literal")]))
    spec = ModelSpec(SimpleFormula(terms, _ordering="none"), output="numpy", na_action="ignore")
    matrix = spec.get_model_matrix(
        pd.DataFrame(index=range(rows)), context={names[f]: values[f] for f in formula.factors}
    )
    labels: list[str] = []
    term_columns = []
    for term in matrix.model_spec.structure[formula.intercept :]:
        term_columns.append(range(len(labels), len(labels) + len(term.columns)))
        labels += term.columns
    if repeated := [label for label, count in Counter(labels).items() if count > 1]:
        raise InputError(f"Two terms would share the label {listing(repeated)}. Rename a column.")
    predictors = np.ascontiguousarray(np.asarray(matrix)[:, formula.intercept :], dtype=float)
    return predictors, Layout(tuple(labels), tuple(term_columns))


def _factor_names(factors: list[Expression], reserved: Collection[str]) -> dict[Expression, str]:
    def is_ambiguous(name: str) -> bool:
        return name in {*reserved, "1"} or ":" in name or name.startswith("__")

    return {
        factor: f"`{factor.label}`"
        if factor.is_column and is_ambiguous(factor.label)
        else factor.label
        for factor in factors
    }
