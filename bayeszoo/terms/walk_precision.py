"""The sparse precision of a long random walk.

With D the differences of its order, a walk's levels have the precision DᵀD / sd². For a trend of n
steps its eigenvalues span a factor of n⁴, which rounding would spoil. So the levels are T u: a
cubic spline with a knot every √n steps, and a remainder that is zero at those knots. For u the
factor is about n².
"""

from collections.abc import Sequence

import numpy as np
import pytensor.tensor as pt
from scipy import sparse

from bayeszoo._support.arrays import Array
from bayeszoo.distributions.fields import Hyperparameters, Precision
from bayeszoo.graphs.graph import Tensor

MAX_PLAIN_TREND = 25  # steps, up to which T is the identity


class Steps(Precision):
    """Over its rows, each series has a mean of zero, and under order 2 no slope.

    Args:
        counts: For each series, how many rows each of its steps has.

    Attributes:
        units, shares: T's columns and entries, as (step, entry).
        squares: The walk's variance at unit changes, summed over the rows.
    """

    def __init__(self, counts: Sequence[Array], order: int = 1) -> None:
        roots, constraints, bases, self._constant, self.squares = [], [], [], 0.0, 0.0
        for own in counts:
            (basis, log_det), free = _basis(len(own), order), level_and_line(own, order)
            root, sums = basis, (basis.T @ (own[:, None] * free)).T
            for _ in range(order):
                root = root[1:] - root[:-1]
            # The changes and the sums together are a square map of u, whose determinant is |T|
            # times that of the level and line at the first steps, inverted.
            log_det -= np.linalg.slogdet(free[:order])[1]
            self._constant += 2 * log_det - np.linalg.slogdet(sums @ sums.T)[1]
            self.squares += _squares(own, free, order)
            roots.append(root)
            constraints.append(sparse.coo_array(sums))
            bases.append(basis)
        root = sparse.block_diag(roots, "csr")
        super().__init__(root.shape[1], [root.T @ root], sparse.block_diag(constraints))
        self._changes = root.shape[0]
        self.units, self.shares = _by_row(sparse.block_diag(bases, "csr"))

    def weights(self, theta: Hyperparameters) -> list[Tensor]:
        return [theta["sd"] ** -2]

    def log_det(self, theta: Hyperparameters) -> Tensor:
        return self._constant - 2 * self._changes * pt.log(theta["sd"])


def level_and_line(counts: Array, order: int) -> Array:
    """What the changes say nothing of, as columns that are orthonormal over the rows."""
    size = len(counts)
    line = np.arange(size) - np.average(np.arange(size), weights=counts)
    free = np.c_[np.ones(size), line][:, : min(order, size)]
    return free / np.sqrt(counts @ np.square(free))


def _basis(size: int, order: int) -> tuple[sparse.csr_array, float]:
    """T and log |T|. The spline's two outer weights take the place of two more steps."""
    from scipy.interpolate import BSpline

    plain = sparse.eye_array(size, format="csr")
    if order == 1 or size <= MAX_PLAIN_TREND:
        return plain, 0.0
    inner = np.linspace(0, size - 1, round(np.sqrt(size))).round()
    knots = np.r_[[0] * 3, inner, [size - 1] * 3]
    spline = BSpline.design_matrix(np.arange(size), knots, 3)
    pinned = np.r_[inner, inner[1] // 2, (inner[-2] + size) // 2].astype(int)
    rest = plain[:, np.delete(np.arange(size), pinned)]
    return sparse.hstack([spline, rest], "csr"), np.linalg.slogdet(spline[pinned].toarray())[1]


def _squares(counts: Array, free: Array, order: int) -> float:
    """Those of a walk from zero, less those of its level and line."""
    effects = np.arange(1.0, len(counts) - order + 1) ** (order - 1)  # of one change, step by step
    along = (counts[:, None] * free)[::-1]
    for _ in range(order):
        along = along.cumsum(axis=0)
    return counts[order:] @ np.square(effects).cumsum() - np.square(along[:-order]).sum()


def _by_row(matrix: sparse.csr_array) -> tuple[Array, Array]:
    """Each row's columns and entries, filled up with zeros."""
    lengths = np.diff(matrix.indptr)
    is_filled = np.arange(lengths.max()) < lengths[:, None]
    columns, entries = np.zeros(is_filled.shape, int), np.zeros(is_filled.shape)
    columns[is_filled], entries[is_filled] = matrix.indices, matrix.data
    return columns, entries
