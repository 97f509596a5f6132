"""Nodes on a line or in a plane, joined into cells, across which a function runs straight."""

from itertools import pairwise

import numpy as np
import scipy
from scipy import sparse

from bayeszoo._support.arrays import Array

# The most that a triangle's circumradius may be, in its shortest sides. No angle is under 24°.
SLENDER = 1.25
# Outside the region of interest, cells widen by this share of their distance from it.
GROWTH = 0.6
# The mesh's edge lies so many of that region's longest sides from its middle, too far to matter.
BORDER = 6
MAX_ROUNDS = 60


class Mesh:
    """`nodes` are as (node, axis), and in order on a line. `cells` are as (cell, corner)."""

    def __init__(self, nodes: Array) -> None:
        self.nodes, self.axes = nodes, nodes.shape[1]
        if self.axes == 1:
            self.cells = np.array([*pairwise(range(len(nodes)))])
        else:
            self._triangles = scipy.spatial.Delaunay(nodes)
            self.cells = self._triangles.simplices
        corners = np.pad(nodes[self.cells], [(0, 0), (0, 0), (0, 1)], constant_values=1)
        self._sizes = np.abs(np.linalg.det(corners)) / self.axes
        # In each cell, from a point and a one to its corners' weights.
        self._to_weights = np.linalg.inv(corners)

    def corners(self, points: Array) -> tuple[Array, Array]:
        """The nodes of each point's cell and their weights, both as (point, corner)."""
        if self.axes == 1:
            own = np.searchsorted(self.nodes[:, 0], points[:, 0]) - 1
        else:
            own = self._triangles.find_simplex(points)
        weights = np.einsum("pa,pac->pc", np.c_[points, np.ones(len(own))], self._to_weights[own])
        return self.cells[own].astype(np.int64), weights

    @property
    def mass(self) -> Array:
        """Each node's share of space."""
        count = self.axes + 1
        return np.bincount(self.cells.ravel(), self._sizes.repeat(count) / count)

    @property
    def stiffness(self) -> sparse.csr_array:
        """G, such that xᵀGx is the integral of the squared slope between the values x."""
        slopes = self._to_weights[:, :-1]
        entries = self._sizes[:, None, None] * slopes.mT @ slopes
        row, column = np.broadcast_arrays(self.cells[:, :, None], self.cells[:, None])
        return sparse.csr_array((entries.ravel(), (row.ravel(), column.ravel())))


def spread_out(places: Array, gap: float, most: int) -> tuple[Array, float]:
    """Some of the places, each the furthest from those before, until all lie within `gap` of one.

    Returns:
        At most so many, and how far from them the others lie at the most.
    """
    points = places @ [1, 1j]
    chosen, distances = [0], np.abs(points - points[0])
    while distances[furthest := int(distances.argmax())] > gap and len(chosen) < most:
        chosen.append(furthest)
        np.minimum(distances, np.abs(points - points[furthest]), out=distances)
    return places[chosen], float(distances[furthest])


def line_around(half: float, cell: float) -> Array:
    """Even nodes from −`half` to `half`, and ever wider cells beyond."""
    nodes = list(cell * np.arange(np.ceil(half / cell) + 1))
    while nodes[-1] < 2 * BORDER * half:
        nodes.append(nodes[-1] + cell + GROWTH * (nodes[-1] - half))
    return np.r_[-np.flip(nodes[1:]), nodes][:, None]


def plane_around(places: Array, halves: Array, cell: float, near: float) -> Array:
    """These nodes and more, so that within ±`halves` no circumradius is over `cell`.

    By Delaunay refinement: a triangle that is large or slender gets a node at its circumcentre.
    So does one whose circumradius is over `near` times the distance to its second nearest place.
    """
    radius = 2 * BORDER * halves.max()
    rim = radius * np.exp(2j * np.pi * np.arange(12) / 12)
    # Places on a grid could be joined in two ways, and another machine might choose the other.
    nudges = cell * 1e-6 * np.random.default_rng(0).normal(size=(len(places) + len(rim), 2))
    nodes = np.r_[places, np.c_[rim.real, rim.imag]] + nudges
    tree = scipy.spatial.KDTree(places)
    for _ in range(MAX_ROUNDS):
        first, *others = (nodes @ [1, 1j])[scipy.spatial.Delaunay(nodes).simplices.T]
        a, b = others - first
        offsets = a * b * np.conj(a - b) / (2j * (np.conj(a) * b).imag)
        centres, radii = np.c_[(first + offsets).real, (first + offsets).imag], np.abs(offsets)
        outside = np.linalg.norm((np.abs(centres) - halves).clip(0), axis=1)
        allowed = np.minimum(SLENDER * np.abs([a, b, a - b]).min(axis=0), cell + GROWTH * outside)
        allowed = np.minimum(allowed, near * tree.query(centres, [2])[0][:, 0])
        is_poor = (radii > allowed) & (np.abs(first + offsets) < 0.8 * radius)
        if not is_poor.any():
            break
        nodes = np.r_[nodes, _apart(centres[is_poor], radii[is_poor])]
    return nodes


def _apart(centres: Array, radii: Array) -> Array:
    """From the largest circle down, the centres whose circles hold none that was taken."""
    inside = scipy.spatial.KDTree(centres).query_ball_point(centres, radii)
    is_taken = np.zeros(len(centres), bool)
    for circle in np.argsort(-radii):
        is_taken[circle] = not is_taken[inside[circle]].any()
    return centres[is_taken]
