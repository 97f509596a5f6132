"""A Matérn process at the nodes of a mesh, on a line or in a plane.

The process solves τ (κ² − Δ) f = white noise, which gives it the smoothness ν = 3/2 on a line and
ν = 1 in a plane. With the finite elements of Lindgren, Rue and Lindström (2011), its values at the
nodes have the sparse precision

    Q = τ² (κ²C + G) C⁻¹ (κ²C + G),

where the diagonal C holds each node's share of space, and G is the stiffness matrix. Here
κ = √(2ν) / length, and 1 / τ² is 4 κ³ sd² on a line and 4π κ² sd² in a plane.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pytensor.tensor as pt
from scipy import sparse, special

from bayeszoo._support.arrays import Array
from bayeszoo.distributions.fields import Hyperparameters, Precision
from bayeszoo.distributions.mesh import Mesh
from bayeszoo.distributions.sparse_normal import SparseNormal
from bayeszoo.graphs.graph import Tensor

SMOOTHNESS = {1: 1.5, 2: 1.0}
# The gap between the logs of the eigenvalues that stand for a mesh's own.
SPECTRAL_GAP = 0.8


def lost_shares(points: Array, corners: Array, weights: Array, length: float) -> Array:
    """The share of the variance that each point loses, if the process runs straight to it.

    Args:
        corners: The nodes of its cell, as (point, corner, axis), which have these `weights`.
    """
    nu = SMOOTHNESS[points.shape[1]]
    places = np.concatenate([points[:, None], corners], axis=1)
    x = np.linalg.norm(places[:, :, None] - places[:, None], axis=3) * np.sqrt(2 * nu) / length
    correlations = 2 ** (1 - nu) / special.gamma(nu) * (x + 1e-9) ** nu * special.kv(nu, x + 1e-9)
    error = np.c_[-np.ones(len(points)), weights]
    return np.einsum("pi,pij,pj->p", error, correlations, error).clip(0)


class Matern(Precision):
    """Of `sd` and `length`, on a mesh that measures in a `unit` as long as the data's side."""

    def __init__(self, mesh: Mesh, unit: float) -> None:
        self._mass, self._stiffness, self._axes = mesh.mass, mesh.stiffness, mesh.axes
        squared = self._stiffness @ sparse.diags_array(1 / self._mass) @ self._stiffness
        super().__init__(len(self._mass), [self._stiffness, squared])
        self._span = np.ptp(mesh.nodes)
        self._kappa_by_length = np.sqrt(2 * SMOOTHNESS[mesh.axes]) * unit

    def weights(self, theta: Hyperparameters) -> Sequence[Tensor]:
        kappa2, tau2 = self._squares(theta)
        return [2 * kappa2 * tau2, tau2]

    def diagonal(self, theta: Hyperparameters) -> Tensor:
        kappa2, tau2 = self._squares(theta)
        return tau2 * kappa2**2 * self._mass

    def log_det(self, theta: Hyperparameters) -> Tensor:
        (kappa2, tau2), (eigenvalues, counts) = self._squares(theta), self._spectrum
        spectrum = pt.sum(counts * pt.log(kappa2 + eigenvalues))
        return self.size * pt.log(tau2) + np.log(self._mass).sum() + 2 * spectrum

    def _squares(self, theta: Hyperparameters) -> tuple[Tensor, Tensor]:
        """Of κ and τ."""
        kappa = self._kappa_by_length / theta["length"]
        of_unit_sd = 4 * kappa**3 if self._axes == 1 else 4 * np.pi * kappa**2
        return pt.sqr(kappa), 1 / (of_unit_sd * pt.sqr(theta["sd"]))

    @cached_property
    def _spectrum(self) -> tuple[Array, Array]:
        """Some μ and their counts n, such that log |κ² + C⁻¹G| = Σ n log(κ² + μ) at every κ.

        The eigenvalues of C⁻¹G would do, but cost the cube of the nodes. The sum is so smooth in
        log κ that a few dozen μ match it, with counts fitted to as many sparse factorisations.
        """
        low = -2 * np.log(self._span) - 1
        high = np.log(np.max(abs(self._stiffness).sum(axis=1) / self._mass)) + 2
        eigenvalues = np.r_[0, np.exp(np.arange(low, high, SPECTRAL_GAP))]
        squares = np.exp(np.arange(low - 3, high + 3, SPECTRAL_GAP))
        upper = sparse.triu(self._stiffness, format="csc")
        masses = np.zeros(upper.nnz)
        masses[upper.indptr[1:] - 1] = self._mass
        stiffness, upper.data = upper.data, upper.data + masses
        normal, found = SparseNormal(upper, np.empty((self.size, 0))), []
        for kappa2 in squares:
            normal.update(stiffness + kappa2 * masses)
            found.append(normal.log_det - np.log(self._mass).sum())
        return eigenvalues, np.linalg.lstsq(np.log(squares[:, None] + eigenvalues), found)[0]
