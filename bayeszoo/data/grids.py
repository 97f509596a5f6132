"""The values at which to show a predictor's effect."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo.data.counterfactuals import distinct_values, has_levels
from bayeszoo.data.design import Design
from bayeszoo.data.terms import bare_name
from bayeszoo.errors import InputError, require_choice


def chosen_columns(design: Design, columns: str | Sequence[str]) -> list[str]:
    names = [columns] if isinstance(columns, str) else list(columns)
    if len(set(names)) != len(names) or len(names) not in (1, 2):
        raise InputError("partial_dependence takes one column, or two different ones.")
    for name in names:
        require_choice("predictor", name, design.formula.predictor_columns)
    return names


def grid_of(design: Design, name: str, points: int) -> Sequence[Any]:
    column = design.used[name]
    if any(factor.function == "mo" and bare_name(factor) == name for factor in design.levels):
        return distinct_values(design, name)
    if has_levels(design, name):
        return column.drop_duplicates().sort_values().tolist()
    if column.dtype.kind == "M":
        return pd.date_range(column.min(), column.max(), points).tolist()
    return np.linspace(column.min(), column.max(), points).tolist()
