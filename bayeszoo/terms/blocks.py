"""Cutting space into blocks, which cross-validation holds out whole."""

from collections.abc import Callable, Iterable

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from bayeszoo._support.arrays import Array


def compact_blocks(points: Array, most: float) -> Array:
    """Each point's block, as a code. Each cut is across the longest side, at the median row."""
    places, place_of, rows = np.unique(points, axis=0, return_inverse=True, return_counts=True)

    def first_half(members: Array) -> Array:
        along = places[members, np.ptp(places[members], axis=0).argmax()]
        values, ranks = np.unique(along, return_inverse=True)
        before = np.bincount(ranks, rows[members]).cumsum()
        return along <= values[np.abs(before[:-1] - before[-1] / 2).argmin()]

    return _halved([np.arange(len(places))], rows, most, first_half)[place_of]


def connected_blocks(links: sparse.csr_array, areas: Array, most: float) -> Array:
    """The block of each of the rows' areas. A cut gives each area to the nearer of two far ends."""
    rows = np.bincount(areas, minlength=links.shape[0])

    def first_half(members: Array) -> Array:
        inside, has_rows = links[members][:, members], rows[members] > 0
        ends = [0]
        for _ in range(2):
            steps = csgraph.dijkstra(inside, indices=ends[-1], unweighted=True)
            ends.append(int((steps * has_rows).argmax()))
        # An area is reached through one that has the same end, so both halves are connected.
        *_, nearer = csgraph.dijkstra(
            inside, indices=ends[1:], return_predecessors=True, unweighted=True, min_only=True
        )
        return nearer == ends[1]

    count, parts = csgraph.connected_components(links, directed=False)
    whole = (np.flatnonzero(parts == part) for part in range(count))
    return _halved(whole, rows, most, first_half)[areas]


def _halved(
    whole: Iterable[Array], rows: Array, most: float, first_half: Callable[[Array], Array]
) -> Array:
    """Each place's block, once none has over `most` rows unless they are at one place."""
    blocks, waiting = np.empty(len(rows), int), list(whole)
    while waiting:
        members = waiting.pop()
        if rows[members].sum() > most and np.count_nonzero(rows[members]) > 1:
            is_first = first_half(members)
            waiting += [members[is_first], members[~is_first]]
        else:
            blocks[members] = members[0]
    return blocks
