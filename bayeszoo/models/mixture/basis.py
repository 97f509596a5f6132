"""Coefficients on whitened columns, which are of like size and hardly correlated."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from bayeszoo._support.arrays import Array
from bayeszoo.data.rows import Rows
from bayeszoo.data.terms import Terms


@dataclass(frozen=True, eq=False)
class Basis:
    """A formula's columns, whitened, after a column of ones if it has an intercept."""

    terms: Terms
    whitener: Array  # from slopes to their coefficients here

    @classmethod
    def of(cls, terms: Terms) -> Self:
        if not (size := len(terms.labels)):
            return cls(terms, np.eye(0))
        axes = terms.geometry.whitened(np.arange(size))
        mixing = np.eye(size) if axes.mixing is None else axes.mixing
        return cls(terms, axes.scales[:, None] * mixing)

    @property
    def size(self) -> int:
        return len(self.whitener) + self.terms.formula.intercept

    def columns(self, rows: Rows) -> Array:
        columns, inverse = (
            rows.arrays[f"{self.terms.prefix}predictors"],
            np.linalg.inv(self.whitener),
        )
        if not self.terms.formula.intercept:
            return columns @ inverse
        return np.c_[np.ones(len(rows)), (columns - self.terms.geometry.means) @ inverse]

    def named(self, coefficients: Array) -> dict[str, Array]:
        """The model's variables, from coefficients along the first axis."""
        has_intercept = int(self.terms.formula.intercept)
        slopes = np.linalg.inv(self.whitener) @ coefficients[has_intercept : self.size]
        named = {"coefficients": slopes} if len(slopes) else {}
        if has_intercept:
            named["Intercept"] = coefficients[0] - self.terms.geometry.means @ slopes
        return named

    def whitened(self, draws: Mapping[str, Array]) -> Array:
        """The reverse, for draws of the variables. The coefficients are along the second axis."""
        prefix, parts = self.terms.prefix, []
        level = draws.get(f"{prefix}Intercept")
        if len(self.whitener):
            slopes = draws[f"{prefix}coefficients"]
            parts.append(np.einsum("ij,dj...->di...", self.whitener, slopes))
            if level is not None:
                level = level + np.tensordot(slopes, self.terms.geometry.means, (1, 0))
        return np.concatenate(parts if level is None else [level[:, None], *parts], axis=1)
