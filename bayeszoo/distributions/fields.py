"""A Gaussian Markov random field: zero-mean normal values with a sparse precision."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import _support_point
from pymc.logprob.abstract import _logprob
from pymc.logprob.transforms import Transform
from pytensor.graph.basic import Apply
from pytensor.tensor.random.op import RandomVariable
from scipy import linalg, sparse

from bayeszoo._support.arrays import Array
from bayeszoo._support.private_names import vectorize_node
from bayeszoo.distributions.sparse_normal import SparseNormal
from bayeszoo.gaussian import LOG_TAU
from bayeszoo.graphs.graph import Tensor
from bayeszoo.graphs.ops import NumPyOp, matrix_product

type Hyperparameters = Mapping[str, Tensor]


class Precision(ABC):
    """Q(θ) = Σₖ wₖ(θ) Mₖ + diag(d(θ)), for values x with A x = 0.

    θ comes as scalars by name, and always has `sd`.

    Args:
        matrices: The symmetric Mₖ.
        constraints: A, as (constraint, value). Q need be positive definite only where A x = 0.
    """

    def __init__(
        self,
        size: int,
        matrices: Sequence[sparse.sparray] = (),
        constraints: sparse.sparray | Array | None = None,
    ) -> None:
        self.size, self.matrices = size, [sparse.csr_array(m, dtype=float) for m in matrices]
        self._given = sparse.csr_array((0, size) if constraints is None else constraints)

    def weights(self, theta: Hyperparameters) -> Sequence[Tensor]:
        return []

    def diagonal(self, theta: Hyperparameters) -> Tensor:
        """A vector, or a scalar for all values."""
        return 0.0

    @abstractmethod
    def log_det(self, theta: Hyperparameters) -> Tensor:
        """log |BᵀQB|, where B is an orthonormal basis of the values that meet the constraints."""

    @cached_property
    def constraints(self) -> Array:
        """As orthonormal columns."""
        return np.linalg.qr(self._given.toarray().T.astype(float))[0]

    def matrix(self, weights: Array, diagonal: Array) -> sparse.csr_array:
        parts = (weight * matrix for weight, matrix in zip(weights, self.matrices, strict=True))
        return sum(parts, start=sparse.diags_array(diagonal)).tocsr()


class _FieldRV(RandomVariable):
    """As (value, copy). The copies' covariance has the Cholesky factor `across`."""

    name = "field"
    signature = "(k),(n),(),(c,c)->(n,c)"
    dtype = "float64"
    __props__ = (*RandomVariable.__props__, "precision")

    def __init__(self, precision: Precision, **others: Any) -> None:
        super().__init__(**others)
        self.precision = precision

    def rng_fn(self, rng: np.random.Generator, *arguments: Any) -> Array:
        weights, diagonal, log_det, across, size = arguments
        batch = np.shape(log_det) if size is None else tuple(size)
        weights, diagonal = (np.broadcast_to(a, (*batch, a.shape[-1])) for a in (weights, diagonal))
        draws = rng.standard_normal((*batch, across.shape[-1], self.precision.size))
        for at in np.ndindex(batch):
            upper = sparse.triu(self.precision.matrix(weights[at], diagonal[at]), format="csc")
            normal = SparseNormal(upper, self.precision.constraints)
            draws[at] = [normal.solve(normal.momentum(z)) for z in draws[at]]
        return (across @ draws).mT


@_support_point.register(_FieldRV)
def _zeros(op: _FieldRV, rv: Tensor, *arguments: Tensor) -> Tensor:
    return pt.zeros(rv.type.shape)


@_logprob.register(_FieldRV)
def _log_density(op: _FieldRV, values: Sequence[Tensor], *arguments: Tensor, **_: Any) -> Tensor:
    precision, (weights, diagonal, log_det, across) = op.precision, arguments[2:]
    factor = across.data
    x = values[0].T if len(factor) == 1 else np.linalg.inv(factor) @ values[0].T
    squares = pt.sum(diagonal * x**2)
    if count := len(precision.matrices):
        stacked = sparse.vstack(precision.matrices, "csr")
        for own in (x[c] for c in range(len(factor))):
            products = matrix_product(stacked, own).reshape((count, precision.size))
            squares += (weights * (products * own).sum(axis=1)).sum()
    freedom = precision.size - precision.constraints.shape[1]
    constant = freedom * (len(factor) * LOG_TAU / 2 + np.log(np.diag(factor)).sum())
    return (len(factor) * log_det - squares) / 2 - constant


class Constrained(Transform):
    """Orthonormal coordinates for the values with Vᵀx = 0.

    V is turned so that its rows at k pivots form a positive definite S. With E the pivots' unit
    vectors and U = V + E, the reflection I − U (I + S)⁻¹ Uᵀ swaps E with −V.
    """

    name = "constrained"
    ndim_supp = 2

    def __init__(self, constraints: Array) -> None:
        size, count = constraints.shape
        pivots = linalg.qr(constraints.T, mode="r", pivoting=True)[1][:count]
        self._normals = constraints @ linalg.polar(constraints[pivots], side="left")[0].T
        self._normals[pivots] += np.eye(count)
        self._scaled = np.linalg.solve(self._normals[pivots], self._normals.T)
        self._free = np.delete(np.arange(size), pivots)
        self.sizes = size, size - count

    def free_of(self, values: Array) -> Array:
        """`forward`, for numbers."""
        return (values - self._normals @ (self._scaled @ values))[..., self._free, :]

    def values_of(self, free: Array) -> Array:
        """`backward`, for numbers."""
        padded = np.zeros((*free.shape[:-2], len(self._normals), free.shape[-1]))
        padded[..., self._free, :] = free
        return padded - self._normals @ (self._scaled @ padded)

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return Embedding(self, inverse=True)(value)

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return Embedding(self, inverse=False)(value)

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return pt.zeros(())


class Embedding(NumPyOp):
    """From a `Constrained`'s coordinates to the values, or back, which is also its transpose."""

    __props__ = ("transform", "inverse")

    def __init__(self, transform: Constrained, inverse: bool) -> None:
        self.transform, self.inverse = transform, inverse

    def make_node(self, x: Tensor) -> Apply:
        x = pt.as_tensor(x)
        size = self.transform.sizes[self.inverse]
        return Apply(self, [x], [pt.tensor(shape=(*x.type.shape[:-2], size, x.type.shape[-1]))])

    def compute(self, x: Array) -> Array:
        return self.transform.free_of(x) if self.inverse else self.transform.values_of(x)

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Tensor]:
        return [Embedding(self.transform, not self.inverse)(cotangents[0])]


@vectorize_node.register(Embedding)
def _batch_as_it_is(op: NumPyOp, node: Apply, *operands: Tensor) -> list[Tensor]:
    return [op(*operands)]


def declare_field(
    name: str, precision: Precision, theta: Hyperparameters, across: Array, dims: tuple[str, ...]
) -> Tensor:
    """Add the values to the current model."""
    weights = pt.as_tensor(list(precision.weights(theta)) or np.zeros(0)).astype("float64")
    diagonal = pt.as_tensor(np.zeros(precision.size)) + precision.diagonal(theta)
    diagonal = pt.specify_shape(diagonal, precision.size)
    arguments = weights, diagonal, precision.log_det(theta), across
    _, values = _FieldRV(precision)(
        *arguments, rng=pt.random.shared_rng(seed=None), return_next_rng=True
    )
    transform = Constrained(precision.constraints) if precision.constraints.size else None
    return pm.modelcontext(None).register_rv(values, name, dims=dims, default_transform=transform)
