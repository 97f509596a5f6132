"""A study's rows, as so many copies of a few, which may each have groups of their own."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from bayeszoo.data.schema.learning import learn_labels
from bayeszoo.errors import InputError, listing
from bayeszoo.formula.expressions import Expression
from bayeszoo.formula.terms import Formula
from bayeszoo.io.columns import as_frame, level_name, pick
from bayeszoo.models.families.base import Regression
from bayeszoo.models.joint.model import Joint
from bayeszoo.planning.simulation.truths import Stated, truth_from
from bayeszoo.properties import Property

type Key = tuple[str, ...]  # the columns that together name a group


@dataclass(frozen=True, eq=False)
class Copier:
    """Makes the rows of a study of any size.

    Attributes:
        size: How many rows those stand for, under `counts`.
        new: The columns whose groups are each copy's own.
        notes: What became of the groups that the user did not name.
        obstacles: Why there can be no second copy, if there cannot.
    """

    rows: pd.DataFrame
    size: int
    new: tuple[str, ...]
    notes: tuple[str, ...]
    obstacles: tuple[str, ...]

    @classmethod
    def of(cls, model: object, rows: object, new: object, truth: object = None) -> Self:
        table, named = as_frame(rows), _names(new)
        models = model.parts if isinstance(model, Joint) else [model]
        parts = [part for part in models if isinstance(part, Regression)]
        if not len(table):
            raise InputError("There are no rows to copy.")
        formulas = [part.parsed(list(table)) for part in parts]
        keys = [key for pair in zip(parts, formulas, strict=True) for key in _keys(*pair)]
        fixed = _columns_with_coefficients(parts, formulas)
        for name in named:
            _require_renewable(pick(table, name), keys, fixed)
        renewed = set(named).union(*(formula.with_fellow_members(named) for formula in formulas))
        notes = []
        for key in dict.fromkeys(keys):
            if (free := [name for name in key if name not in fixed]) and renewed.isdisjoint(key):
                outer = next((name for name in named if _is_nested(table, key, name)), None)
                renewed.update(free if outer else ())
                notes.append(_note(":".join(key), free[0], outer, named))
        obstacles = [*_single_series(parts, formulas, renewed)]
        if truth is not None and isinstance(truth_from(truth), Stated):
            obstacles += _shrinking_columns(formulas)
        in_order = tuple(name for name in table if name in renewed)
        return cls(table, _size(parts, table), in_order, tuple(notes), tuple(obstacles))

    def copies(self, repeats: int) -> pd.DataFrame:
        """The rows, over and over. The second copy of the group `north` is `north (2)`."""
        if repeats > 1 and self.obstacles:
            raise InputError(self.obstacles[0])
        positions = np.tile(np.arange(len(self.rows)), repeats)
        table = self.rows.iloc[positions].reset_index(drop=True)
        return table.assign(**{name: _renewed(self.rows[name], repeats) for name in self.new})


def _names(new: Any) -> list[str]:
    names = [] if new is None else list(new) if isinstance(new, list | tuple) else [new]
    if not all(isinstance(name, str) for name in names):
        raise InputError(f"new takes a column's name or a list of them, not {new!r}.")
    return names


def _size(parts: Sequence[Regression], table: pd.DataFrame) -> int:
    """What is wrong with the counts is left for the design to say."""
    if not (parts and parts[0].counts in table):
        return len(table)
    counts = pd.to_numeric(pick(table, str(parts[0].counts)), errors="coerce")
    return int(counts[np.isfinite(counts)].sum())


def _keys(part: Regression, formula: Formula) -> Iterator[Key]:
    """Those of group terms, of series, and of a survey's clusters and strata."""
    for grouping in formula.all_groupings:
        yield from map(tuple, grouping.keys)
    for term in formula.all_special:
        if term.call.function and term.by and term.by in term.labels:
            yield tuple(term.by.columns)
    for name, expression in formula.known:
        if (kind := part.auxiliary_kinds[name]).is_label and not kind.is_of_recording:
            yield tuple(expression.columns)


def _columns_with_coefficients(parts: Sequence[Regression], formulas: list[Formula]) -> set[str]:
    """New levels of these would need a truth, or a place in a matrix, of their own."""
    factors = [factor for formula in formulas for factor in formula.factors]
    related = [name for part in parts for own in part.matrices.values() for name in own]
    return {name for factor in factors for name in factor.columns}.union(related)


def _require_renewable(column: pd.Series, keys: list[Key], fixed: set[str]) -> None:
    offered = dict.fromkeys(name for key in keys for name in key if name not in fixed)
    if (name := column.name) in offered:
        return
    advice = f"It can take {listing(offered)}." if offered else f"Add a term such as (1 | {name})."
    if name in fixed:
        raise InputError(
            f"new cannot take {name!r}: the model has a coefficient, or a line of a matrix, for "
            f"each of its values, and so none for new ones. {advice}"
        )
    raise InputError(f"new names {name!r}, but the model has no groups or series of it. {advice}")


def _single_series(
    parts: Sequence[Regression], formulas: list[Formula], renewed: set[str]
) -> Iterator[str]:
    for part, formula in zip(parts, formulas, strict=True):
        for term in formula.all_special if part.has(Property.NORMAL_NOISE) else ():
            is_new = term.by and renewed.intersection(term.by.columns)
            if not (is_new or term.has(Property.INDEPENDENT_ROWS)):
                yield (
                    f"Copies of the rows would repeat each time of {term.label}. For more series, "
                    "name the column of its by= in new. For longer ones, give longer rows."
                )


def _shrinking_columns(formulas: list[Formula]) -> Iterator[str]:
    """The squares of an orthogonal polynomial add up to one, however many rows there are."""
    nodes = (node for own in formulas for x in own.factors for node in ast.walk(x.tree))
    for call in (Expression.of(node) for node in nodes if isinstance(node, ast.Call)):
        if call.function == "poly" and not getattr(call.option("raw", 2), "value", False):
            yield (
                f"The columns of {call.label} shrink as rows are added, so the same truth would be "
                "a smaller effect in a larger study. Write the powers out, as in x + I(x^2), or "
                "take a pilot's fit as the truth."
            )


def _note(title: str, column: str, outer: str | None, named: list[str]) -> str:
    if outer:
        return f"{title!r} lies within {outer!r}, so each copy has its own of both."
    if named:
        return (
            f"All copies share their groups of {title!r}, as the rows do not show them to lie "
            f"within {listing(named)}. If each copy has its own, name {column!r} in new too."
        )
    return (
        f"All copies share their groups of {title!r}. For more groups, and not larger ones, name "
        f"{column!r} in new."
    )


def _labels(column: pd.Series) -> pd.Categorical:
    """As a fit reads them, so that two spellings of one group stay one."""
    return pd.Categorical(learn_labels(column)[0].read(column)).remove_unused_categories()


def _is_nested(table: pd.DataFrame, inner: Key, outer: str) -> bool:
    """Within a single outer group, nested and crossed groups look the same."""
    codes = pd.DataFrame([_labels(pick(table, name)).codes for name in (outer, *inner)]).T
    pairs = codes[(codes >= 0).all(axis="columns")].drop_duplicates()
    return 1 < pairs[0].nunique() < len(pairs) and not pairs.iloc[:, 1:].duplicated().any()


def _renewed(column: pd.Series, repeats: int) -> pd.Categorical:
    labels = _labels(column)
    names = [level_name(level) for level in labels.categories]
    shifted = labels.codes + len(names) * np.arange(repeats)[:, None]
    return pd.Categorical.from_codes(
        np.where(labels.codes < 0, -1, shifted).ravel(),
        [f"{name} ({copy})" for copy in range(1, repeats + 1) for name in names],
    )
