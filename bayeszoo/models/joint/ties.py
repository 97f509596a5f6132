"""Correlations between parts: of their noise, or of their effects on the same groups.

Each part keeps its own variables and priors, which make its residuals or its effects standard
normal scores. A tie gives the scores of all its parts one correlation matrix R, with zeros where
two must stay independent. So a part alone is exactly the model that it would be without the tie.

R is built row by row from partial correlations with Beta priors: the C-vine of Lewandowski,
Kurowicka and Joe (2009), with each row first conditioned on those that it is independent of. With
no zeros that is the LKJ distribution. With the zeros within each part, it is LKJ given them.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayeszoo._support.arrays import Array
from bayeszoo.graphs.graph import Tensor
from bayeszoo.models.joint.names import own_names
from bayeszoo.terms.group import Grouped


@dataclass(frozen=True, eq=False)
class Tie:
    """One of noise, with a score for each response.

    Attributes:
        name: What its variables' names are made from.
        owners: The response that each score belongs to.
        pairs: The entries of R that are not zero, as (later, earlier) and row by row.
    """

    name: str
    owners: list[str]
    pairs: list[tuple[int, int]]
    lkj_eta: float

    @property
    def title(self) -> str:
        """The groups that it is about, if any."""
        return ""

    @property
    def responses(self) -> list[str]:
        return list(dict.fromkeys(self.owners))

    @property
    def labels(self) -> list[str]:
        return [f"cor({self.owners[j]}, {self.owners[i]})" for i, j in self.pairs]

    @property
    def variable(self) -> str:
        """The partial correlations, moved to lie between 0 and 1."""
        return f"_{self.name}_partial"

    @cached_property
    def shapes(self) -> Array:
        """Of their Beta priors. Each loses ½ for every score that it is conditioned on."""
        later = [i for i, _ in self.pairs]
        given = [i - later[k:].count(i) for k, i in enumerate(later)]
        return self.lkj_eta + (len(self.owners) - 2 - np.array(given)) / 2

    def declare(self) -> Tensor:
        """Add the `variable` to the current model. Returns the Cholesky factor of R."""
        return pt.stack(self._rows(pm.Beta(self.variable, self.shapes, self.shapes)))

    def factor(self, draws: Mapping[str, Array]) -> Array:
        """The Cholesky factor of R, as (draw, row, column)."""
        return np.stack(np.broadcast_arrays(*self._rows(draws[self.variable])), axis=1)

    def correlations(self, draws: Mapping[str, Array]) -> Array:
        """As (draw, label)."""
        root = self.root(draws)
        unit = root / np.linalg.norm(root, axis=2, keepdims=True)
        return (unit @ unit.mT)[:, *np.transpose(self.pairs)]

    def root(self, draws: Mapping[str, Array]) -> Array:
        """For each draw, a matrix L such that LLᵀ is the covariance of what is tied."""
        return self.factor(draws)

    def _rows(self, shares: Any) -> list[Any]:
        """For arrays or tensors, with the pairs on the last axis."""
        axes, rows = np.eye(len(self.owners)), list[Any]()
        for i, own_axis in enumerate(axes):
            tied = {j: k for k, (later, j) in enumerate(self.pairs) if later == i}
            apart = [rows[j] for j in range(i) if j not in tied]
            directions = list(axes[:i])
            if apart:
                directions = _orthonormal([*apart, *(rows[j] for j in tied)])[len(apart) :]
            row, left = np.zeros(len(axes)), 1.0
            for k, direction in zip(tied.values(), directions, strict=True):
                partial = 2 * shares[..., k, None] - 1
                row, left = row + left * partial * direction, left * (1 - partial**2) ** 0.5
            rows.append(row + left * own_axis)
        return rows


@dataclass(frozen=True, eq=False)
class GroupTie(Tie):
    """One of group terms, each with its response. There is a score for each of their effects."""

    terms: list[tuple[str, Grouped]]

    @property
    def title(self) -> str:
        return self.terms[0][1].title

    @property
    def labels(self) -> list[str]:
        names = [f"{effect} | {owner}" for owner, term in self.terms for effect in term.columns]
        return [f"cor({names[j]}, {names[i]} | {self.title})" for i, j in self.pairs]

    @property
    def spans(self) -> list[slice]:
        """Each term's scores."""
        ends = np.cumsum([term.width for _, term in self.terms]).tolist()
        return [slice(end - t.width, end) for end, (_, t) in zip(ends, self.terms, strict=True)]

    def root(self, draws: Mapping[str, Array]) -> Array:
        root = self.factor(draws)
        for (response, term), span in zip(self.terms, self.spans, strict=True):
            root[:, span] = own_root(term, own_names(response, draws)) @ root[:, span]
        return root


def own_root(term: Grouped, draws: Mapping[str, Array]) -> Array:
    """For each draw, what turns a group's scores into its effects: the inverse of its whitener."""
    root = np.linalg.inv(term.centring) @ np.moveaxis(term.centred_root(draws), -1, 0)
    return np.kron(root, term.class_factor)


def _orthonormal(vectors: list[Any]) -> list[Any]:
    """By Gram–Schmidt, along the last axis."""
    found = list[Any]()
    for vector in vectors:
        for earlier in found:
            vector = vector - (vector * earlier).sum(axis=-1, keepdims=True) * earlier
        found.append(vector / (vector**2).sum(axis=-1, keepdims=True) ** 0.5)
    return found
