"""A normal vector with a sparse precision P, given that Vᵀx = 0.

With P = R Rᵀ and z standard normal, P⁻¹ R z has the precision P. Conditioning by kriging then
takes away P⁻¹V (VᵀP⁻¹V)⁻¹ Vᵀx (Rue and Held 2005, Gaussian Markov Random Fields).
"""

import numpy as np
from scipy import sparse

from bayeszoo._support.arrays import Array

# P need be positive definite only where Vᵀx = 0. Raising its diagonal by this share makes it so
# everywhere, and the kriging then removes what was left almost free.
JITTER = 1e-12


class SparseNormal:
    """One factorisation, which can be redone for other entries on the same pattern.

    Args:
        upper: P's upper triangle, with sorted indices and all of its diagonal.
        constraints: V, as (element, constraint), with orthonormal columns.

    Attributes:
        log_det: That of P on the vectors that meet the constraints.
    """

    def __init__(self, upper: sparse.csc_array, constraints: Array) -> None:
        self._upper, self._constraints = sparse.csc_matrix(upper, copy=True), constraints.T.copy()
        self.update(upper.data)

    def update(self, entries: Array) -> None:
        """Raises `LinAlgError` unless they are positive definite."""
        self._upper.data[:] = entries
        if self._constraints.size:
            self._upper.data[self._upper.indptr[1:] - 1] *= 1 + JITTER
        self.log_det = self._factorise()
        if not np.isfinite(self.log_det):
            raise np.linalg.LinAlgError("The precision is not positive definite.")
        if self._constraints.size:
            solved = np.array([self._solver.solve(v) for v in self._constraints])
            variances = solved @ self._constraints.T
            self._gains = np.linalg.inv(variances) @ solved
            self.log_det += np.linalg.slogdet(variances)[1]

    def solve(self, right_side: Array) -> Array:
        """The covariance times a vector."""
        x = self._solver.solve(right_side)
        return x - (self._constraints @ x) @ self._gains if self._constraints.size else x

    def momentum(self, z: Array) -> Array:
        """R z, which `solve` turns into a draw. R is (I + L) √D, with its rows back in order."""
        scaled, found = self._roots * z, np.empty(len(z))
        found[self._order] = scaled + self._lower @ scaled
        return found

    def _factorise(self) -> float:
        import qdldl

        try:
            if hasattr(self, "_solver"):
                self._solver.update(self._upper, upper=True)
            else:
                self._solver: qdldl.Solver = qdldl.Solver(self._upper, upper=True)
        except RuntimeError:  # a pivot of zero
            return np.nan
        self._lower, pivots, self._order = self._solver.factors()
        if not (pivots > 0).all():
            return np.nan
        self._roots = np.sqrt(pivots)
        return np.log(pivots).sum()
