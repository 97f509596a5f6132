"""Rows of a table, as the arrays that a graph takes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo.arrays import Array


@dataclass(frozen=True, eq=False)
class Rows:
    """Arrays whose first axis runs over rows.

    Attributes:
        index: The rows' labels in the user's table.
        arrays: `predictors`, the design matrix without an intercept column, and where they apply
            `response`, `offset` and `weights` (how many rows of the table each one stands for).
    """

    index: pd.Index
    arrays: dict[str, Array]

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, which: Any) -> "Rows":
        return Rows(self.index[which], {name: a[which] for name, a in self.arrays.items()})

    @property
    def predictors(self) -> Array:
        return self.arrays["predictors"]

    @property
    def response(self) -> Array:
        return self.arrays["response"]

    @property
    def offset(self) -> Array:
        return self.arrays.get("offset", np.zeros(len(self)))

    def having(self, **arrays: Array) -> "Rows":
        return replace(self, arrays=self.arrays | arrays)
