"""Normal laws of x, one for each chain, as functions of a standard normal z.

With the precision P = L Lᵀ and the constraints Vᵀx = 0, let Π project away from L⁻¹V. Then

    x = x₀ + L⁻ᵀ Π (L⁻¹ g + z)

meets the constraints, and is normal with the precision P and the gradient g at x₀.
"""

import numpy as np

from bayeszoo._support.arrays import Array
from bayeszoo.samplers.laplace.cholesky import Factors, Pattern

# Whitening L⁻¹V by its Gram matrix loses as many digits as that matrix's inverse has. If they are
# too many, it is done again. The shift keeps the first Cholesky factor from failing.
MAX_INVERSE, PASSES, SHIFT = 1e5, 4, 1e-14


class Conditionals:
    """Vectors are (chain, element).

    Args:
        constraints: V, as (element, constraint).

    Attributes:
        log_det: That of P on the vectors that meet the constraints. It is not finite where P is not
            positive definite.
    """

    def __init__(self, pattern: Pattern, constraints: Array, count: int) -> None:
        self.count, self._factors = count, Factors(pattern, count)
        self._constraints = constraints.T
        self._removed = np.empty((count, *self._constraints.shape))

    def update(self, entries: Array, origin: Array, gradient: Array) -> None:
        self.log_det = self._factors.factorise(entries)
        for k, constraint in enumerate(self._constraints):
            self._removed[:, k] = self._factors.forward(np.broadcast_to(constraint, gradient.shape))
        self._whiten()
        self._origin, self.centre = origin, self.pulled_back(gradient)

    def adopt(self, other: "Conditionals", which: Array) -> None:
        self._factors.adopt(other._factors, which)
        for name in ("log_det", "centre", "_removed", "_whitener"):
            getattr(self, name)[which] = getattr(other, name)[which]

    def projected(self, z: Array) -> Array:
        if not self._constraints.size:
            return z.copy()
        return z - self._along_removed((self._whitener @ (self._removed @ z[..., None])).mT)

    def completed(self, projected: Array, rng: np.random.Generator) -> Array:
        """With standard normal noise where the projection left none."""
        noise = rng.standard_normal((self.count, 1, len(self._constraints)))
        return projected + self._along_removed(noise)

    def x(self, projected: Array | float) -> Array:
        x = self._factors.backward(self.centre + projected)
        x += self._origin
        return x

    def pulled_back(self, gradient: Array) -> Array:
        """A gradient in x, as one in z."""
        return self.projected(self._factors.forward(gradient))

    def _along_removed(self, sizes: Array) -> Array:
        return np.einsum("ck,cke->ce", (sizes @ self._whitener)[:, 0], self._removed)

    def _whiten(self) -> None:
        """Find the `_whitener` that makes the rows of `_removed` orthonormal."""
        unit = np.eye(len(self._constraints))
        for left in reversed(range(PASSES)):
            gram = self._removed @ self._removed.mT
            lengths = np.sqrt(np.einsum("cii->ci", gram))
            gram /= lengths[:, None] * lengths[..., None]
            gram[~np.isfinite(gram).all(axis=(1, 2))] = unit
            root = np.linalg.cholesky(gram + SHIFT * len(unit) * unit)
            self.log_det += 2 * np.log(lengths * np.einsum("cii->ci", root)).sum(axis=1)
            inverse = np.linalg.inv(root)
            self._whitener = inverse / lengths[:, None]
            is_rough = np.square(inverse).max(axis=(1, 2), initial=0) > MAX_INVERSE
            if not (left and is_rough.any()):
                return
            for whitener, removed in zip(self._whitener, self._removed, strict=True):
                removed[:] = whitener @ removed
