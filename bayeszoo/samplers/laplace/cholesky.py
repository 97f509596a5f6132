"""Sparse Cholesky factors of many matrices on one pattern, each in a lane of machine code.

A sparse factorisation spends its time on indices, which all the lanes share. This one looks left:
column j of L is that of P, less L[j:, k] L[j, k] for each earlier k that has an entry in row j
(Davis 2006, Direct Methods for Sparse Linear Systems).
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import sparse

from bayeszoo._support.arrays import Array
from bayeszoo.graphs.native.arithmetic import multiply_add, square_root
from bayeszoo.graphs.native.routine import LANES, Routine, empty_vectors

# Neighbouring columns that have the same rows are taken away together, in panels of these widths.
WIDTHS = (8, 3, 1)


class Pattern:
    """Where L has entries, in an order of the columns that leaves few.

    Rows keep their own numbers, so that no vector is ever permuted.

    Args:
        upper: P's upper triangle, with all of its diagonal.
    """

    def __init__(self, upper: sparse.csc_array) -> None:
        self.size = upper.shape[0]
        lower, order = _symbolic(upper)
        self.filled, rank = lower.nnz, np.argsort(order)
        row, column = upper.tocoo().coords
        is_first = rank[row] <= rank[column]
        own, other = np.where(is_first, row, column), np.where(is_first, column, row)
        sources = np.argsort(rank[own], kind="stable")
        tables = {
            "order": order,
            "starts": lower.indptr,
            "rows": order[lower.indices],
            "given_starts": np.searchsorted(rank[own][sources], np.arange(self.size + 1)),
            "given_rows": other[sources],
            "sources": sources,
            **_panels(lower),
        }
        self.arguments: dict[str, Array | int] = {"size": self.size}
        self.arguments |= {k: np.ascontiguousarray(v, np.int64) for k, v in tables.items()}


class Factors:
    """An L for each of `count` matrices P = L Lᵀ. Vectors are (matrix, element)."""

    def __init__(self, pattern: Pattern, count: int) -> None:
        self._pattern, self._work = pattern, empty_vectors(pattern.size)
        self._groups = [
            _Group(slice(i, i + LANES), empty_vectors(pattern.filled), empty_vectors(pattern.size))
            for i in range(0, count, LANES)
        ]

    def factorise(self, entries: Array) -> Array:
        """From (entry, matrix). Returns each log |P|, not finite unless P is positive definite."""
        for group in self._groups:
            self._work.fill(0)
            self._run(_factorise, group, given=np.ascontiguousarray(entries[:, group.lanes]))
        return np.concatenate([-2 * np.log(group.inverses).sum(axis=0) for group in self._groups])

    def forward(self, vectors: Array) -> Array:
        """L⁻¹ times each."""
        return self._solved(_forward, vectors)

    def backward(self, vectors: Array) -> Array:
        """L⁻ᵀ times each."""
        return self._solved(_backward, vectors)

    def adopt(self, other: "Factors", which: Array) -> None:
        """Take these of the other's."""
        for own, new in zip(self._groups, other._groups, strict=True):
            flags = which[own.lanes].astype(float)
            for old, values in (own.below, new.below), (own.inverses, new.inverses):
                _compiled(_adopt)({"size": len(old), "old": old, "new": values, "flags": flags})

    def _solved(self, write: Callable[[Routine], None], vectors: Array) -> Array:
        solved = np.empty(vectors.shape)
        for group in self._groups:
            self._work[:] = vectors[group.lanes].T
            self._run(write, group)
            solved[group.lanes] = self._work.T
        return solved

    def _run(self, write: Callable[[Routine], None], group: "_Group", **more: Array) -> None:
        own = {"below": group.below, "inverses": group.inverses, "work": self._work}
        _compiled(write)({**self._pattern.arguments, **own, **more})


@dataclass(frozen=True, eq=False)
class _Group:
    """L's entries below the diagonal, and one over those on it, both as (entry, lane)."""

    lanes: slice
    below: Array
    inverses: Array


def _symbolic(upper: sparse.csc_array) -> tuple[sparse.csc_array, Array]:
    """L's pattern below the diagonal, and the order, from a matrix that is surely definite."""
    import qdldl

    like = sparse.csc_matrix(upper, copy=True)
    like.data[:] = -1
    like.data[like.indptr[1:] - 1] = upper.shape[0]
    lower, _, order = qdldl.Solver(like, upper=True).factors()
    lower.sort_indices()
    return sparse.csc_array(lower), np.asarray(order)


def _panels(lower: sparse.csc_array) -> dict[str, Array]:
    """For each width and row j: where its panels' columns have row j, and where the last ends."""
    size, counts = lower.shape[0], np.diff(lower.indptr)
    parents = np.append(lower.indices, -1)[lower.indptr[:-1]]
    # Such a column has the next one's rows, and that next one too.
    joins = (counts[:-1] == counts[1:] + 1) & (parents[:-1] == np.arange(1, size))
    families = np.r_[0, np.cumsum(~joins)]
    places = np.argsort(lower.indices, kind="stable")
    row, column = lower.indices[places], np.repeat(np.arange(size), counts)[places]
    firsts = np.flatnonzero(np.diff(row, prepend=-1) | np.diff(families[column], prepend=-1))
    left, tables = np.diff(firsts, append=len(row)), {}
    for width in WIDTHS:
        whole, left = np.divmod(left, width)
        within = np.arange(whole.sum()) - np.repeat(whole.cumsum() - whole, whole)
        heads = np.repeat(firsts, whole) + width * within
        tables[f"panels_{width}"] = np.searchsorted(row[heads], np.arange(size + 1))
        tables[f"places_{width}"] = places[heads[:, None] + np.arange(width)].ravel()
        tables[f"lengths_{width}"] = lower.indptr[column[heads] + 1] - places[heads]
        firsts = firsts + width * whole
    return tables


@cache
def _compiled(write: Callable[[Routine], None]) -> Callable[[Mapping[str, Array | int]], None]:
    code = Routine()
    with code.function("run"):
        write(code)
    return code.compiled("run")


def _factorise(code: Routine) -> None:
    """`work` holds the column in hand, and is zero between columns."""
    at = code.integer
    given, below, inverses, work = map(code.vectors, ("given", "below", "inverses", "work"))
    for j in code.range(0, at("size")):
        for p in code.range(at("given_starts", j), at("given_starts", j + 1)):
            work[at("given_rows", p)] = given[at("sources", p)]
        for width in WIDTHS:
            for panel in code.range(at(f"panels_{width}", j), at(f"panels_{width}", j + 1)):
                places = [at(f"places_{width}", panel * width + k) for k in range(width)]
                factors = [-below[place] for place in places]
                for i in code.range(0, at(f"lengths_{width}", panel)):
                    row = at("rows", places[0] + i)
                    total = work[row]
                    for place, factor in zip(places, factors, strict=True):
                        total = multiply_add(below[place + i], factor, total)
                    work[row] = total
        own = at("order", j)
        inverses[j] = inverse = 1 / square_root(work[own])
        work[own] = 0.0
        for p in code.range(at("starts", j), at("starts", j + 1)):
            below[p] = work[at("rows", p)] * inverse
            work[at("rows", p)] = 0.0


def _forward(code: Routine) -> None:
    at = code.integer
    below, inverses, work = map(code.vectors, ("below", "inverses", "work"))
    for j in code.range(0, at("size")):
        work[at("order", j)] = value = work[at("order", j)] * inverses[j]
        for p in code.range(at("starts", j), at("starts", j + 1)):
            work[at("rows", p)] = multiply_add(below[p], -value, work[at("rows", p)])


def _backward(code: Routine) -> None:
    """Entries too are taken from the last, so that memory is read in one direction."""
    at = code.integer
    below, inverses, work = map(code.vectors, ("below", "inverses", "work"))
    for done in code.range(1, at("size") + 1):
        j = at("size") + done * -1
        own, start, end = at("order", j), at("starts", j), at("starts", j + 1)
        for i in code.range(start + 1, end + 1):
            p = start + end + i * -1
            work[own] = multiply_add(-below[p], work[at("rows", p)], work[own])
        work[own] = work[own] * inverses[j]


def _adopt(code: Routine) -> None:
    old, new, flags = code.vectors("old"), code.vectors("new"), code.vectors("flags")[0]
    for p in code.range(0, code.integer("size")):
        old[p] = flags.choose("ogt", 0.0, new[p], old[p])
