"""A few made-up rows that stand in for many in an average of predictions.

A regression's estimate is a smooth function g of a row's linear predictor η. Rows are put in bins
by their η, and in each draw a bin's η has a mean m and a covariance LLᵀ over its rows. With C
linear predictors, and to second order in how far η ranges within the bin,

    the bin's average of g(η) ≈ Σⱼ [g(m + √C Lⱼ) + g(m − √C Lⱼ)] / 2C,  over the columns Lⱼ of L.

The moments are exact. Since η is linear in a row's p columns, p + 1 rows with the bin's means and
cross-products give them, however many rows the bin has.
"""

import heapq
import math
from collections.abc import Callable
from functools import cached_property, lru_cache
from itertools import count as counter

import numpy as np
from scipy.linalg import helmert

from bayeszoo._support.arrays import Array, empty_stack, evenly_spaced
from bayeszoo._support.runtime import Runtime, blocks
from bayeszoo.data.hazards.baselines import STRATUM
from bayeszoo.questions.sums.versions import OfRows, Versions

# How the names end of the arrays that η is linear in.
LINEAR = ("predictors", "offset", "_basis", "_values")
# The most versions with rows of their own whose η places a row.
PLACING_VERSIONS = 6
BLOCK_ROWS = 2048
APART = 1e3
# What a row whose estimate is certain counts for in a bin's width, where the average row's is one.
LEAST_IMPORTANCE = 0.02


class Bins:
    """Ever finer bins of the rows of some versions. Each row has one bin in all of them.

    Args:
        spreads: How unsure each row's estimate is, as (..., row). Bins are finest where it is.
        eta_on: The linear predictor on so many draws.
        draws: How many of them place a row.
    """

    def __init__(
        self,
        versions: Versions,
        spreads: Array,
        eta_on: Callable[[int], OfRows],
        draws: int,
        runtime: Runtime,
    ) -> None:
        self._versions, self._eta_on, self._runtime = versions, eta_on, runtime
        weights = versions.weights
        spreads = np.nan_to_num(spreads.reshape(-1, len(weights)), posinf=0)
        spreads /= np.maximum(spreads @ weights / weights.sum(), 1e-300)[:, None]
        self._importance = weights * (LEAST_IMPORTANCE + spreads.mean(axis=0))
        self._places = self._places_on(draws)
        self._order = counter()
        self._heap: list[tuple[float, int, Array, Array]] = []
        self._add(np.flatnonzero(weights))

    def refined(self, count: int) -> "Binned":
        """Halve the widest bin until there are so many, or the rows of each are alike."""
        while len(self._heap) < count and self._heap[0][0]:
            *_, members, is_above = heapq.heappop(self._heap)
            self._add(members[is_above])
            self._add(members[~is_above])
        bins = [members for *_, members, _ in self._heap]
        return Binned(self._versions, bins, self._eta_on, self._runtime)

    def _add(self, members: Array) -> None:
        places, weights = self._places.take(members, axis=1), self._importance[members]
        places -= (places @ weights / weights.sum())[:, None]
        squares = np.square(places)
        is_above = places[(squares @ weights).argmax()] > 0
        # The error grows as the fourth power of the distances, so outlying rows soon get a bin.
        width = np.square(squares.sum(axis=0)) @ weights if 0 < is_above.sum() < len(members) else 0
        heapq.heappush(self._heap, (-float(width), next(self._order), members, is_above))

    def _places_on(self, draws: int) -> Array:
        """As (coordinate, row): each η, how unsure it is, and what a group's effects multiply."""
        shared = self._versions.unmoved()
        some = shared.only(evenly_spaced(PLACING_VERSIONS, len(shared)))
        means, deviations = some.by_row(self._eta_on(draws), draws, self._runtime, np.mean, np.std)
        places = [means.reshape(-1, means.shape[-1]) / np.sqrt(len(some))]
        places.append(deviations.mean(axis=(0, 1)))
        for values in (a[0].T for name, a in some.arrays.items() if name.endswith("_values")):
            places += [column / column.std() for column in values if np.ptp(column)]
        if STRATUM in some.arrays:  # a bin has one baseline, so strata are parted first
            places.append(APART * some.arrays[STRATUM][0])
        return np.vstack(places)


class Binned:
    """Some versions, and the positions of each bin's rows."""

    def __init__(
        self,
        versions: Versions,
        members: list[Array],
        eta_on: Callable[[int], OfRows],
        runtime: Runtime,
    ) -> None:
        self._versions, self._members = versions, members
        self._eta_on, self._runtime = eta_on, runtime
        self._totals = np.array([versions.weights[own].sum() for own in members])
        self._linear = [name for name in versions.arrays if name.endswith(LINEAR)]

    def sums(self, function: OfRows, draws: int) -> Array:
        """As `Versions.sums`, of a function of η on so many draws."""
        if self._versions.moves:
            return self._points(slice(None), draws).sums(function, draws, self._runtime)
        size = 2**16 // (draws * len(self._members))  # which bounds the memory
        parts = blocks(len(self._versions), size)
        return np.vstack(
            [self._points(s, draws).sums(function, draws, self._runtime) for s in parts]
        )

    def _points(self, which: slice, draws: int) -> Versions:
        """Each bin's mean row 2C times, with the η of one of the points."""
        (centres, rows, bins), eta = self._condensed, self._eta_on(draws)
        moments = rows.only(which).sums(lambda some: _powers(eta(some)), draws, self._runtime, bins)
        size = math.isqrt(2 * moments.shape[2] + 1) - 1  # of C (C + 3) / 2 moments
        # As (moment, version, bin, draw).
        means, products = np.split(moments.transpose(2, 0, 3, 1) / self._totals[:, None], [size])
        steps = np.sqrt(size) * _cholesky(means, products)
        etas = np.empty((len(moments), 2, size, len(self._members), size, draws))
        np.add(means, steps, out=etas[:, 0].transpose(1, 3, 0, 2, 4))
        np.subtract(means, steps, out=etas[:, 1].transpose(1, 3, 0, 2, 4))
        points = centres.only(which).at(np.tile(np.arange(len(self._members)), 2 * size))
        points = points.weighted(points.weights / (2 * size))
        return points.given_eta(eta, etas.reshape(len(etas), -1, size, draws))

    @cached_property
    def _condensed(self) -> tuple[Versions, Versions, Array]:
        """Each bin's mean row; rows with the moments of the bins' η, in order; and their bins."""
        versions, can_condense = self._versions, condenses(self._versions)
        parts = [np.atleast_3d(versions.arrays[name]) for name in self._linear]
        size = 1 + sum(part.shape[2] for part in parts)
        means, matrices, positions, weights = [], [], [], []
        for members, total in zip(self._members, self._totals, strict=True):
            own = versions.weights[members]
            if can_condense and len(members) > size:
                mean, root = _mean_and_root(parts, members, own / total)
                matrix = mean + _simplex(size) @ root
                members, own = members[:size], np.full(size, total / size)
            else:
                matrix = _matrix(parts, members)
                mean = (own / total @ matrix)[:, None]
            means.append(mean)
            matrices.append(matrix)
            positions.append(members)
            weights.append(own)
        centres = self._with_columns([members[:1] for members in self._members], means)
        rows = self._with_columns(positions, matrices).unmoved().weighted(np.concatenate(weights))
        bins = np.arange(len(positions)).repeat([len(own) for own in positions])
        return centres.weighted(self._totals), rows, bins

    def _with_columns(self, positions: list[Array], matrices: list[Array]) -> Versions:
        """Those rows, with these columns in their linear arrays."""
        rows, matrix = self._versions.at(np.concatenate(positions)), np.hstack(matrices)
        arrays, start = dict(rows.arrays), 0
        for name in self._linear:
            end = start + np.atleast_3d(arrays[name]).shape[2]
            arrays[name], start = matrix[..., start:end].reshape(arrays[name].shape), end
        return Versions(arrays, rows.weights, rows.moves)


def condenses(versions: Versions) -> bool:
    """Whether the rows differ in no group's own effects, so that few can give their moments."""
    codes = (a for name, a in versions.arrays.items() if name.endswith("_codes"))
    return not any(np.ptp(own, axis=1).any() for own in codes)


def _matrix(parts: list[Array], positions: Array) -> Array:
    return np.concatenate([part[:, positions] for part in parts], axis=2)


def _mean_and_root(parts: list[Array], positions: Array, shares: Array) -> tuple[Array, Array]:
    """In each version, the mean of some rows' columns, and an R whose RᵀR is their covariance."""
    origin = _matrix(parts, positions[[shares.argmax()]])
    mean = products = np.zeros(1)
    for span in blocks(len(positions), BLOCK_ROWS):
        matrix = _matrix(parts, positions[span]) - origin
        mean = mean + shares[None, span] @ matrix
        products = products + matrix.mT @ (matrix * shares[span, None])
    # Columns may differ in size by any factor.
    scales = np.sqrt(products.diagonal(axis1=1, axis2=2))[:, None]
    divisors = np.where(scales, scales, 1)
    variances, axes = np.linalg.eigh((products - mean.mT * mean) / divisors / divisors.mT)
    return origin + mean, np.sqrt(variances.clip(0))[..., None] * axes.mT * scales


@lru_cache(4)
def _simplex(size: int) -> Array:
    """So many points, with a mean of zero and the identity for a covariance."""
    return np.sqrt(size) * helmert(size).T


def _powers(eta: Array) -> Array:
    """Each η, and then the products in the lower triangle of ηηᵀ, along the last axis."""
    each = np.atleast_3d(eta).transpose(2, 0, 1)
    pairs = [(i, j) for i in range(len(each)) for j in range(i + 1)]
    powers = empty_stack(len(each) + len(pairs), each[0])
    powers[: len(each)] = each
    for (i, j), product in zip(pairs, powers[len(each) :], strict=True):
        np.multiply(each[i], each[j], out=product)
    return powers.transpose(1, 2, 0)


def _cholesky(means: Array, products: Array) -> Array:
    """The covariance's factor as (column, row, ...), from the means of the `_powers`.

    LAPACK would take these small matrices one at a time, and refuse the singular ones.
    """
    factor, entries = np.zeros((len(means), *means.shape)), iter(products)
    for i in range(len(means)):
        for j in range(i + 1):
            product = next(entries)
            left = product - means[i] * means[j] - (factor[:j, i] * factor[:j, j]).sum(axis=0)
            if i == j:  # what rounding leaves of a variance of zero must not be divided by
                factor[j, i] = np.sqrt(np.where(left > 1e-12 * product, left, 0))
            else:
                np.divide(left, factor[j, j], out=factor[j, i], where=factor[j, j] > 0)
    return factor
