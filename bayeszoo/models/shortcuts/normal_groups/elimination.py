"""Block elimination of a linear mixed model, at many values of its scales at once.

With the noise σ and the priors' precision Q, all effects and coefficients have the conditional
precision MᵀM / σ² + Q = UᵀU. Taking the response as one more column, U gains a last column (b, r):

    log ∫ exp(−½ squares) = −log |U| − r² / 2 + a constant,    a draw = U⁻¹ (b + z).

Finer terms come first, so U stays as sparse as the nesting allows. Arrays end in an axis of points.
"""

from collections.abc import Mapping, Sequence
from itertools import accumulate, combinations_with_replacement

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from bayeszoo._support.arrays import Array
from bayeszoo._support.runtime import blocks
from bayeszoo.models.shortcuts.normal_groups.cross_products import (
    SPARSE_COST,
    Columns,
    CrossProducts,
)

CACHED_NUMBERS = 2**14  # in each of the arrays that are worked on together


class MixedModel:
    """Terms whose units have normal effects, and `fixed` columns of which the response is the last.

    Methods take σ and, for each term, the lower Cholesky factor of a unit's covariance.

    Args:
        terms: From the largest. The first one's units must have orthogonal columns.
        prior: More rows of `fixed`, whose noise is 1.
    """

    def __init__(self, terms: Sequence[Columns], fixed: Array, prior: Array) -> None:
        self._terms, chain = terms, nested_chain(terms)
        self._nested = chain[1:]
        others = [i for i in range(len(terms)) if i not in chain]
        crossed = [i for i in others if sparse.issparse(terms[i].matrix)]
        bases = [i for i in others if i not in crossed]
        self._others = crossed + bases
        dense = np.hstack([*(terms[i].matrix for i in bases), fixed])
        prior = np.pad(prior, [(0, 0), (dense.shape[1] - fixed.shape[1], 0)])
        nested = [terms[i] for i in self._nested]
        self._products = CrossProducts(terms[0], nested, [terms[i] for i in crossed], dense, prior)
        # For each nested term, its units' ancestors in the later ones.
        self._ancestors = [
            [term.parents_in(above) for above in nested[i + 1 :]] for i, term in enumerate(nested)
        ]

    @property
    def table_size(self) -> float:
        return self._products.table_size()

    @property
    def multiplications(self) -> float:
        """About how many one point takes in matrix products."""
        updates = sum(width * span**2 * units for width, span, units in self._products.shapes[:-1])
        return self._products.table_size(SPARSE_COST) + updates

    @property
    def footprint(self) -> int:
        """About how many numbers `log_integral` holds for one point."""
        products = self._products
        return products.blocks.size + sum(int(np.prod(shape)) for shape in products.shapes)

    def log_integral(self, noise: Array, roots: Sequence[Array]) -> Array:
        """Of exp(−½ the squared standardised residuals), under the effects' distributions.

        It lacks a factor of √(2π) for each coefficient.
        """
        log_det, levels, last = self._factorised(noise, roots)
        for level in levels:
            log_det += np.log(np.einsum("iiup->iup", level[:, : len(level)])).sum(axis=(0, 1))
        for term, root in zip(self._terms[1:], roots[1:], strict=True):
            log_det += term.units * np.log(np.einsum("iip->ip", root)).sum(axis=0)
        pivots = np.einsum("pii->ip", last)
        return -log_det - np.log(pivots[:-1]).sum(axis=0) - (pivots[-1] ** 2 - 1) / 2

    def draw(
        self, noise: Array, roots: Sequence[Array], rng: np.random.Generator
    ) -> tuple[Array, list[Array]]:
        """The coefficients as (column, point), and each term's effects as (effect, unit, point)."""
        _, levels, last = self._factorised(noise, roots)
        count, shared = len(noise), draw_dense(last, rng)
        effects = dict[int, Array]()
        *parts, fixed = np.split(shared, [*accumulate(self._terms[i].size for i in self._others)])
        for i, part in zip(self._others, parts, strict=True):
            effects[i] = part.reshape(-1, self._terms[i].width, count).swapaxes(0, 1)
        for depth, level in reversed([*enumerate(levels)]):
            above = zip(self._nested[depth + 1 :], self._ancestors[depth], strict=True)
            known = [*(row for i, parents in above for row in effects[i][:, parents]), *shared]
            values = rng.standard_normal(level[:, 0].shape)
            for column, value in enumerate(known, len(level)):
                values -= level[:, column] * value
            effects[self._nested[depth]] = substituted(level, values)
        rest = [effects[i].swapaxes(0, 1).reshape(-1, count) for i in self._nested]
        effects[0] = self._draw_largest(noise, roots[0], np.vstack([*rest, shared]), rng)
        return fixed[:-1], [effects[i] for i in range(len(effects))]

    def _draw_largest(
        self, noise: Array, root: Array, rest: Array, rng: np.random.Generator
    ) -> Array:
        products, width = self._products, len(root)
        upper = np.moveaxis(products.blocks, 0, -1)[..., None] / noise**2
        upper += precision_of(root)[:, :, None]
        eliminate(upper)
        entries = {pair: upper[pair][products.kinds] for pair in products.pairs}
        right_side = (products.coupling @ (rest / -(noise**2))).reshape(-1, width, len(noise))
        solved = right_side.swapaxes(0, 1).copy()
        for i, j in products.pairs:  # U⁻ᵀ times the right side
            if i == j:
                solved[i] /= entries[i, i]
            else:
                solved[j] -= entries[i, j] * solved[i]
        solved += rng.standard_normal(solved.shape)
        return substituted(entries, solved)

    def _factorised(self, noise: Array, roots: Sequence[Array]) -> tuple[Array, list[Array], Array]:
        """½ Σ log |K|, the nested terms' rows of U, and the rest of U as (point, row, column)."""
        log_det, inverses = self._largest_out(roots[0] / noise)
        levels, square = self._products.levels(inverses, noise**-2)
        for depth, level in enumerate(levels):
            width = len(level)
            level[:, :width] += precision_of(roots[self._nested[depth]])[:, :, None]
            eliminate(level)
            left = level[:, width:]
            for above, parents in zip(levels[depth + 1 :], self._ancestors[depth], strict=True):
                above -= _summed(
                    np.einsum("eiup,ejup->uijp", left[:, : len(above)], left),
                    parents,
                    above.shape[2],
                )
                left = left[:, len(above) :]
            columns = np.ascontiguousarray(left.transpose(3, 1, 0, 2))
            columns = columns.reshape(*square.shape[:2], -1)
            square -= columns @ columns.mT
        start = 0
        for i in self._others:
            term = self._terms[i]
            places = start + np.arange(term.size).reshape(-1, term.width)
            square[:, places[:, :, None], places[:, None]] += precision_of(roots[i]).T[:, None]
            start += term.size
        factorise_dense(square)
        return log_det, levels, square

    def _largest_out(self, root: Array) -> tuple[Array, Array]:
        """½ Σ log |K| and the entries of K⁻¹, given the root of Σ / σ²."""
        products, count = self._products, root.shape[-1]
        covariance = np.einsum("iep,jep->ijp", root, root).reshape(-1, count)
        inverses, log_det = products.spreading @ covariance, np.zeros(count)
        for block in blocks(len(products.counts), CACHED_NUMBERS // count):
            entries = dict(zip(products.pairs, inverses[:, block], strict=True))
            for i in range(len(root)):
                entries[i, i] += 1
            log_det += products.counts[block] @ np.log(_invert(entries, len(root))) / 2
        return log_det, inverses


def nested_chain(terms: Sequence[Columns]) -> list[int]:
    """The first term, and in turn each that the one before lies within."""
    chain = [0]
    for i in range(1, len(terms)):
        if terms[chain[-1]].lies_within(terms[i]):
            chain.append(i)
    return chain


def factorise_dense(square: Array) -> None:
    """Turn (point, row, column) matrices into U, in place, with 1 added to the last entry."""
    square[:, -1, -1] += 1  # so that it has a factor even if nothing of the response is left
    # NumPy's would copy each matrix twice, and fail them all if one had no factor.
    for matrix in square.mT:
        if lapack.dpotrf(matrix, lower=True, clean=False, overwrite_a=True)[1]:
            matrix[:] = np.nan


def draw_dense(upper: Array, rng: np.random.Generator) -> Array:
    """From those, the columns' coefficients as (column, point), with −1 for the response."""
    count, size = upper.shape[:2]
    # With that −1, a row of U times the draws leaves only that row's z.
    values = np.vstack([rng.standard_normal((size - 1, count)), -np.ones(count)])
    for i in reversed(range(size - 1)):
        values[i] -= np.einsum("pj,jp->p", upper[:, i, i + 1 :], values[i + 1 :])
        values[i] /= upper[:, i, i]
    return values


def _summed(by_unit: Array, parents: Array, count: int) -> Array:
    """From (unit, row, column, point) to (row, column, parent, point)."""
    units = np.arange(len(parents))
    members = sparse.csr_array((np.ones(len(units)), (parents, units)), (count, len(units)))
    sums = members @ by_unit.reshape(len(units), -1)
    return np.moveaxis(sums.reshape(count, *by_unit.shape[1:]), 0, 2)


def eliminate(level: Array) -> None:
    """Turn the first rows of many tiny symmetric matrices into those of U, in place."""
    for i in range(len(level)):
        np.sqrt(level[i, i], out=level[i, i])
        level[i, i + 1 :] /= level[i, i]
        for j in range(i + 1, len(level)):
            level[j, j:] -= level[i, j] * level[i, j:]


def _invert(upper: Mapping[tuple[int, int], Array], size: int) -> Array:
    """Invert many tiny symmetric matrices in place, by sweeping. Returns their determinants."""
    determinant = np.ones_like(upper[0, 0])
    for k in range(size):
        determinant *= upper[k, k]
        reciprocal = np.reciprocal(upper[k, k], out=upper[k, k])
        column = {i: upper[min(i, k), max(i, k)] for i in range(size) if i != k}
        scaled = {i: entry * reciprocal for i, entry in column.items()}
        for i, j in combinations_with_replacement(column, 2):
            upper[i, j][:] -= scaled[i] * column[j]
        for i, entry in column.items():
            entry[:] = scaled[i]
        reciprocal *= -1
    for entry in upper.values():
        entry *= -1
    return determinant


def substituted(upper: Array | Mapping[tuple[int, int], Array], values: Array) -> Array:
    """U⁻¹ times the values, in their place."""
    for i in reversed(range(len(values))):
        for j in range(i + 1, len(values)):
            values[i] -= upper[i, j] * values[j]
        values[i] /= upper[i, i]
    return values


def precision_of(root: Array) -> Array:
    identity = np.repeat(np.eye(len(root))[..., None], root.shape[-1], axis=-1)
    inverse = substituted(root.swapaxes(0, 1), identity)
    return np.einsum("iep,jep->ijp", inverse, inverse)
