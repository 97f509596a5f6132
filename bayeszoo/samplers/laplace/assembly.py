"""The entries of x's precision, on one fixed pattern."""

import numpy as np
from scipy import sparse

from bayeszoo._support.arrays import Array
from bayeszoo.samplers.laplace.split import Split

DENSE_SHARE = 0.2  # a column with more of its entries filled is multiplied as a dense one
# The precision need be positive definite only where x meets the constraints. Raising its diagonal
# by this share makes it so everywhere.
JITTER = 1e-14


class Assembly:
    """Each part of the precision, as entries of `pattern`, an upper triangle by columns."""

    def __init__(self, split: Split) -> None:
        self._split, size = split, split.size
        self._grams = [_Gram(columns) for columns in split.columns]
        fixed = np.indices((split.fixed_size,) * 2).reshape(2, -1)
        parts, count = [], 0
        for rv, block in split.structure.priors.items():
            start = split.spans[rv].start
            parts.append(
                (block.row + start, block.column + start, block.values, block.source + count)
            )
            count += block.source.max() + 1
        row, column, values, source = map(np.concatenate, zip(*parts, strict=True))
        places = [(row, column), (fixed[0], fixed[1]), (np.arange(size), np.arange(size))]
        for form, columns in zip(split.structure.forms, split.columns, strict=True):
            ones = np.ones((columns.shape[0] // form.copies, form.copies, form.copies))
            places.append(_Gram(abs(columns.sign())).of(ones).coords)
        self._keys = np.unique(np.concatenate([self._key(i, j)[i <= j] for i, j in places]))
        coords = self._keys % size, self._keys // size
        self.pattern = sparse.csc_array((np.ones(len(self._keys)), coords), (size, size))
        is_upper = row <= column
        coords = self._positions(row[is_upper], column[is_upper]), source[is_upper]
        self._of_weights = sparse.csr_array((values[is_upper], coords), (len(self._keys), count))

    def beside_latent_terms(self, parts: list[Array]) -> sparse.csr_array:
        """What turns the latent terms' weights, and then one for each part, into entries."""
        scales = np.ones(len(self._keys))
        scales[self.pattern.indptr[1:] - 1] += JITTER
        whole = sparse.hstack([self._of_weights, sparse.csr_array(np.transpose(parts))], "csr")
        whole.data *= np.repeat(scales, np.diff(whole.indptr))
        return whole

    def of_fixed(self, precision: Array) -> Array:
        return self._entries(sparse.coo_array(precision))

    def of_rows(self, form: int, curvatures: Array) -> Array:
        return self._entries(self._grams[form].of(curvatures))

    def diagonal(self, entries: Array) -> Array:
        return entries[self.pattern.indptr[1:] - 1]

    def _entries(self, matrix: sparse.coo_array) -> Array:
        is_upper = matrix.row <= matrix.col
        positions = self._positions(matrix.row[is_upper], matrix.col[is_upper])
        return np.bincount(positions, matrix.data[is_upper], len(self._keys)).astype(float)

    def _positions(self, row: Array, column: Array) -> Array:
        return np.searchsorted(self._keys, self._key(row, column))

    def _key(self, row: Array, column: Array) -> Array:
        return column.astype(np.int64) * self._split.size + row


class _Gram:
    """AᵀWA, where W has a block for each row."""

    def __init__(self, columns: sparse.csr_array) -> None:
        is_dense = columns.count_nonzero(axis=0) > DENSE_SHARE * columns.shape[0]
        self._order = np.r_[np.flatnonzero(is_dense), np.flatnonzero(~is_dense)]
        self._dense, self._sparse = columns[:, is_dense].toarray(), columns[:, ~is_dense]

    def of(self, blocks: Array) -> sparse.coo_array:
        count = len(blocks)
        weights = sparse.bsr_array((blocks, np.arange(count), np.arange(count + 1))).tocsr()
        weighted = weights @ self._dense
        cross = self._sparse.T @ weighted
        parts = [
            [self._dense.T @ weighted, cross.T],
            [cross, self._sparse.T @ weights @ self._sparse],
        ]
        whole = sparse.block_array([[*map(sparse.coo_array, line)] for line in parts], format="coo")
        coords = self._order[whole.row], self._order[whole.col]
        return sparse.coo_array((whole.data, coords), whole.shape)
