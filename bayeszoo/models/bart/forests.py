"""Sums of trees as flat arrays, which predict and are saved without the engine that grew them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayeszoo._support.arrays import Array
from bayeszoo._support.runtime import blocks

LEAF = -1
BLOCK_NUMBERS = 2**19


@dataclass(frozen=True, eq=False)
class Forest:
    """Trees laid end to end. Within one, the children of node i are 2i + 1 and 2i + 2.

    Attributes:
        size: Each tree's number of nodes.
        column: What each node splits on, or `LEAF`.
        value: A split's threshold, which itself goes left, or a leaf's value.
    """

    size: Array
    column: Array
    value: Array

    def split(self, trees: int) -> list["Forest"]:
        """As consecutive forests of this many trees."""
        sizes = self.size.reshape(-1, trees)
        ends = sizes.sum(axis=1).cumsum()[:-1]
        parts = zip(sizes, np.split(self.column, ends), np.split(self.value, ends), strict=True)
        return [Forest(*part) for part in parts]

    @classmethod
    def joined(cls, forests: Sequence["Forest"]) -> "Forest":
        return cls(
            np.concatenate([forest.size for forest in forests]),
            np.concatenate([forest.column for forest in forests]),
            np.concatenate([forest.value for forest in forests]),
        )

    @cached_property
    def roots(self) -> Array:
        return self.size.cumsum() - self.size

    def left_children(self, nodes: Array) -> Array:
        """Each one's right child comes next."""
        return 2 * nodes + 1 - self._root_of[nodes]

    def leftmost_values(self, nodes: Array) -> Array:
        """Of the leaf that is reached from each node by going left."""
        while (splits := self.column[nodes] != LEAF).any():
            nodes = np.where(splits, self.left_children(nodes), nodes)
        return self.value[nodes]

    @cached_property
    def _root_of(self) -> Array:
        return np.repeat(self.roots, self.size)


class _Level(NamedTuple):
    """The splits at one depth, in all the trees.

    Attributes:
        parent: Each one's place among the left, and then the right, children of the level above.
        steps: As (forest, split), what a row gains by going right.
    """

    parent: Array
    column: Array
    threshold: Array
    steps: sparse.csr_array


class Sums:
    """Predicts with many forests of one size at once, a depth at a time.

    A tree's value is its leftmost leaf's, plus a step for each split at which a row goes right.
    """

    def __init__(self, forests: Sequence[Forest]) -> None:
        whole = Forest.joined(forests)
        self._start = whole.leftmost_values(whole.roots).reshape(len(forests), -1).sum(axis=1)
        self._levels = list(_levels(whole, len(forests)))

    def __call__(self, x: Array) -> Array:
        """As (forest, row)."""
        sums = np.repeat(self._start[:, None], len(x), axis=1)
        widest = max((len(level.column) for level in self._levels), default=1)
        for block in blocks(len(x), max(BLOCK_NUMBERS // widest, 16)):
            columns, reached = np.ascontiguousarray(x[block].T), None
            for level in self._levels:
                here = True if reached is None else reached[level.parent]
                right = here & (columns[level.column] > level.threshold[:, None])
                sums[:, block] += level.steps @ right.astype(float)
                reached = np.concatenate([here ^ right, right])
        return sums


def _levels(whole: Forest, forests: int) -> Iterator[_Level]:
    nodes, owner = whole.roots, np.repeat(np.arange(forests), len(whole.size) // forests)
    while len(parent := np.flatnonzero(whole.column[nodes] != LEAF)):
        nodes, owner = nodes[parent], owner[parent]
        left = whole.left_children(nodes)
        gains = whole.leftmost_values(left + 1) - whole.leftmost_values(left)
        steps = sparse.csr_array((gains, (owner, np.arange(len(nodes)))), (forests, len(nodes)))
        yield _Level(parent, whole.column[nodes], whole.value[nodes], steps)
        nodes, owner = np.r_[left, left + 1], np.r_[owner, owner]
