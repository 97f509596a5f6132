"""Which group each row is in, where whole groups are left out."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo._support.arrays import Array
from bayeszoo._support.text import counted
from bayeszoo.data.design import Design
from bayeszoo.data.terms import bare_name
from bayeszoo.errors import InputError, unknown
from bayeszoo.formula.groups import group_names
from bayeszoo.io.columns import plain
from bayeszoo.properties import Property


def labels_of(groups: Any, designs: Sequence[Design]) -> pd.Series:
    """By position, the group of each row of the table that these designs share."""
    if isinstance(groups, pd.Series):
        name = "group" if groups.name is None else str(groups.name)
        return plain(_aligned(groups, designs[0].table.index).rename(name)).reset_index(drop=True)
    if not isinstance(groups, str):
        raise InputError(
            f"groups must be a column's name or a Series, not {type(groups).__name__}."
        )
    tables = [table for d in designs for table in (d.table, d.whereabouts.unused)]
    for table in tables:
        if groups in table:
            return table[groups].reset_index(drop=True)
    if (columns := designs[0].source_columns) and groups not in columns:
        raise unknown("column", groups, columns)
    raise InputError(
        f"The fit did not keep the column {groups!r}, which its model does not use. Give the "
        f"column itself, as in groups=table[{groups!r}]."
    )


def _aligned(groups: pd.Series, index: pd.Index) -> pd.Series:
    # A saved fit keeps as text any index that is not of numbers.
    if pd.api.types.is_string_dtype(index) and not groups.index.equals(index):
        groups = groups.set_axis(groups.index.to_flat_index().map(str))
    if groups.index.equals(index):
        return groups
    if not (groups.index.is_unique and index.is_unique and index.isin(groups.index).any()):
        raise InputError("A Series of groups needs the index of the table that was fitted.")
    return groups.reindex(index)


def codes_of(labels: pd.Series, design: Design) -> tuple[Array, pd.Index]:
    """Each training row's group, and the groups' names."""
    name, fitted = str(labels.name), design.table.reset_index(drop=True)[design.complete]
    fitted = design.auxiliaries.expanded(fitted)
    labels = labels.iloc[fitted.index].reset_index(drop=True)
    if gaps := int(labels.isna().sum()):
        raise InputError(f"{name!r} has no value in {counted(gaps, 'row')} that the fit used.")
    codes, names = group_names([labels])
    if len(names) < 2:
        raise InputError(f"Leaving out a group needs two or more, and {name!r} has one.")
    for factor in design.levels:
        if _lie_within(design.values(factor, fitted), codes):
            own = bare_name(factor)
            raise InputError(
                f"Each level of {own!r} has a coefficient of its own, and is left out whole, so "
                f"the others say nothing of it. Make it a group term, as in (1 | {own})."
            )
    if (tied := _tied_together(design)) is not None and not _lie_within(tied, codes):
        raise InputError(
            f"The groups of {name!r} split rows whose noise the model ties together. Leave out "
            "whole series or people, or use bz.cross_validate."
        )
    return codes, names.rename(name)


def _lie_within(parts: Any, codes: Array) -> bool:
    """Whether each part's rows are all in one group."""
    return pd.Series(codes).groupby(np.asarray(parts)).nunique().max() == 1


def _tied_together(design: Design) -> Array | None:
    rows = design.training
    if design.parts.have(Property.INDEPENDENT_ROWS):
        return None
    if (people := design.people(rows)) is not None:
        return people.factorize()[0]
    ordering = design.ordering(rows)
    return ordering.series if ordering else np.zeros(len(rows))
