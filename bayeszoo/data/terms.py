"""The terms of one linear predictor, bound to the training rows."""

from collections.abc import Collection, Mapping
from typing import Any, Protocol

import numpy as np

from bayeszoo._support.arrays import Array
from bayeszoo.data.geometry import Geometry
from bayeszoo.data.groups import Groups, group_names
from bayeszoo.errors import InputError, listing, unknown
from bayeszoo.formula.expressions import Expression
from bayeszoo.formula.functions import FACTOR_FUNCTIONS
from bayeszoo.formula.matrix import Layout, expand
from bayeszoo.formula.splines import levels_in
from bayeszoo.formula.terms import Formula, Grouping, by_of, term_label


class Evaluated(Protocol):
    """Some rows, on which a formula's expressions can be evaluated."""

    @property
    def factors(self) -> Mapping[Expression, Any]: ...

    def __len__(self) -> int: ...

    def basis(self, expression: Expression) -> Array: ...

    def vector(self, expression: Expression) -> Any: ...


class Terms:
    """The right side of a formula, with the columns and groups that the training rows gave it.

    Args:
        prefix: Starts the names of its arrays and variables: nothing for η, and such as `sigma_`
            for the formula of a family's own parameter.
        factors: The expressions that have levels.
        reserved: Labels that belong to the model's other parameters.

    Attributes:
        training: The training rows' arrays.
        geometry: How the training columns lie to each other.
        group_geometry: The same for the slopes of each group term.
        curves: For each smooth, the title of its curve by name, or those of each level's.
    """

    def __init__(
        self,
        formula: Formula,
        prefix: str,
        training: Evaluated,
        factors: Collection[Expression],
        reserved: Collection[str],
    ) -> None:
        self.formula, self.prefix, self._reserved = formula, prefix, reserved
        self.groups: dict[Grouping, Groups] = {}
        self.group_geometry: dict[Grouping, Geometry] = {}
        for grouping in formula.groupings:
            slopes, layout = _group_slopes(grouping, training)
            names = group_names([training.vector(factor) for factor in grouping.by])[1]
            effects = ("Intercept", *layout.labels) if grouping.effects.intercept else layout.labels
            self.groups[grouping] = Groups(term_label(grouping.by), names, effects)
            self.group_geometry[grouping] = Geometry(
                grouping.effects, slopes, layout.term_columns, factors
            )
        self.curves = {
            smooth: _curves(smooth, position, training)
            for position, smooth in enumerate(formula.smooths)
        }
        predictors, self.layout = self._predictors(training)
        self.training = self._with_other_terms(predictors, training)
        self.geometry = Geometry(formula, predictors, self.layout.term_columns, factors)
        if len(tiny := np.flatnonzero(self.geometry.varies & (self.geometry.scales < 1e-100))):
            raise InputError(
                f"{self.labels[tiny[0]]!r} has values too small to compute with. Rescale it."
            )

    @property
    def labels(self) -> tuple[str, ...]:
        return self.layout.labels

    @property
    def monotonic_columns(self) -> list[range]:
        """Those of each `mo()` with three or more levels. Two are monotonic under any prior."""
        spans = zip(self.formula.terms, self.layout.term_columns, strict=True)
        return [span for (first, *_), span in spans if first.function == "mo" and len(span) > 1]

    def encode(self, rows: Evaluated) -> dict[str, Array]:
        return self._with_other_terms(self._predictors(rows)[0], rows)

    def columns_of(self, name: str) -> range:
        """The matrix columns that a label, a term, or the column inside `C(...)` refers to."""
        spans = {label: range(i, i + 1) for i, label in enumerate(self.labels)}
        aliases = {}
        for term, span in zip(self.formula.terms, self.layout.term_columns, strict=True):
            spans.setdefault(term_label(term), span)
            aliases[":".join(map(bare_name, term))] = span
        if name not in spans and name not in aliases:
            raise unknown("term", name, spans)
        return (aliases | spans)[name]

    def _predictors(self, rows: Evaluated) -> tuple[Array, Layout]:
        predictors, layout = expand(self.formula, rows.factors, len(rows), self._reserved)
        largest = np.maximum(predictors.max(axis=0), -predictors.min(axis=0))
        if len(overflowed := np.flatnonzero(~(largest < 1e100))):
            too_large = listing(layout.labels[column] for column in overflowed)
            raise InputError(f"{too_large} has values too large to compute with. Rescale it.")
        return predictors, layout

    def _with_other_terms(self, predictors: Array, rows: Evaluated) -> dict[str, Array]:
        arrays = {"predictors": predictors}
        for smooth, curves in self.curves.items():
            bases = np.hsplit(rows.basis(smooth), len(curves))
            arrays |= {f"{name}_basis": basis for name, basis in zip(curves, bases, strict=True)}
        for position, (grouping, groups) in enumerate(self.groups.items()):
            ones = np.ones((len(rows), 1 if grouping.effects.intercept else 0))
            arrays[f"group_{position}_codes"] = groups.codes([*map(rows.vector, grouping.by)])
            arrays[f"group_{position}_values"] = np.c_[ones, _group_slopes(grouping, rows)[0]]
        if self.formula.offsets:
            arrays["offset"] = np.sum([*map(rows.vector, self.formula.offsets)], axis=0)
        return {self.prefix + name: array for name, array in arrays.items()}


def _curves(smooth: Expression, position: int, training: Evaluated) -> dict[str, str]:
    if (by := by_of(smooth)) is None:
        return {f"smooth_{position}": smooth.label}
    training.basis(smooth)  # which checks the levels
    levels = enumerate(levels_in(training.vector(by)))
    return {f"smooth_{position}_{i}": f"{smooth.label}[{level}]" for i, level in levels}


def _group_slopes(grouping: Grouping, rows: Evaluated) -> tuple[Array, Layout]:
    return expand(grouping.effects, rows.factors, len(rows), ["Intercept"])


def bare_name(factor: Expression) -> str:
    """A factor's label, without any C(...) or mo(...) around it."""
    is_wrapped = factor.function in FACTOR_FUNCTIONS and factor.arguments
    return factor.arguments[0].label if is_wrapped else factor.label
