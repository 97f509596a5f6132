"""Normal laws of x, one for each chain, as functions of a standard normal z.

With the precision P = L Lᵀ and the constraints Vᵀx = 0, let Π project away from L⁻¹V. Then

    x = x₀ + L⁻ᵀ Π (L⁻¹ g + z)

meets the constraints, and is normal with the precision P and the gradient g at x₀.
"""

import numpy as np

from bayeszoo._support.arrays import Array
from bayeszoo.samplers.laplace.cholesky import Factors, Pattern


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
        self._constraints = np.broadcast_to(
            constraints.T[:, None], (constraints.shape[1], count, pattern.size)
        )

    def update(self, entries: Array, origin: Array, gradient: Array) -> None:
        self.log_det = self._factors.factorise(entries)
        self._removed = self._factors.forward(self._constraints)
        for k, direction in enumerate(self._removed):  # Gram–Schmidt
            _take_away(self._removed[:k], direction)
            squares = np.vecdot(direction, direction)
            direction /= np.sqrt(squares)[:, None]
            self.log_det += np.log(squares)
        self._origin, self.centre = origin, self.pulled_back(gradient)

    def adopt(self, other: "Conditionals", which: Array) -> None:
        self._factors.adopt(other._factors, which)
        self.log_det[which], self.centre[which] = other.log_det[which], other.centre[which]
        self._removed[:, which] = other._removed[:, which]

    def projected(self, z: Array) -> Array:
        return _take_away(self._removed, z.copy())

    def completed(self, projected: Array, rng: np.random.Generator) -> Array:
        """With standard normal noise where the projection left none."""
        noise = rng.standard_normal(self._removed.shape[:2])
        return projected + np.einsum("kc,kce->ce", noise, self._removed)

    def x(self, projected: Array | float) -> Array:
        x = self._factors.backward(self.centre + projected)
        x += self._origin
        return x

    def pulled_back(self, gradient: Array) -> Array:
        """A gradient in x, as one in z."""
        return _take_away(self._removed, self._factors.forward(gradient))


def _take_away(directions: Array, vectors: Array) -> Array:
    """In place."""
    for direction in directions:
        vectors -= np.vecdot(vectors, direction)[:, None] * direction
    return vectors
