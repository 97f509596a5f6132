"""Rows that stand for more than themselves: by a count, or by a survey's design."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from bayeszoo._support import limits
from bayeszoo._support.arrays import Array
from bayeszoo._support.text import counted
from bayeszoo.errors import InputError, listing
from bayeszoo.findings import Finding
from bayeszoo.io.columns import level_name

# With fewer degrees of freedom than this, a design-based standard error is itself unsure.
FEW_CLUSTERS = 15


def expanded(table: pd.DataFrame, column: str, counts: Array) -> pd.DataFrame:
    """Each row as often as its count says, and then with a count of one. A gap stays a gap."""
    is_gap = np.isnan(counts)
    if len(bad := np.flatnonzero(~is_gap & ~((counts >= 0) & (counts == np.round(counts))))):
        raise InputError(
            f"counts must be whole numbers from zero up, but {column!r} is {counts[bad[0]]:g} in "
            f"row {table.index[bad[0]]}. For a survey's weights, use sampling_weights."
        )
    if not counts[~is_gap].any():
        raise InputError(f"The counts in {column!r} are all zero, so there is no row.")
    advice = "For successes out of trials, use Binomial. For the counts themselves, use Poisson."
    limits.require_within(limits.COUNTED_ROWS, counts[~is_gap].sum(), "Rows counted", advice)
    repeats = np.where(is_gap, 1, counts).astype(np.int64)
    ones = table.assign(**{column: np.where(is_gap, np.nan, 1.0)})
    return ones.iloc[np.repeat(np.arange(len(table)), repeats)]


@dataclass(frozen=True, eq=False)
class Survey:
    """Clusters drawn with replacement within strata. A row that has no cluster is its own.

    Attributes:
        weights: Each row's, scaled to a mean of one.
        clusters: Each row's, as a code. One label in two strata names two clusters.
        strata: Each cluster's.
    """

    weights: Array
    clusters: Array
    strata: pd.Series

    @classmethod
    def of(
        cls, weights: pd.Series, clusters: pd.Series | None, strata: pd.Series | None
    ) -> "Survey":
        values = weights.to_numpy()
        if len(bad := np.flatnonzero(~(np.isfinite(values) & (values >= 0)))):
            raise InputError(
                f"sampling_weights must be zero or more, but row {weights.index[bad[0]]} has "
                f"{values[bad[0]]:g}."
            )
        if not values.any():
            raise InputError("The sampling_weights are all zero, so there is no row.")
        table = pd.DataFrame(
            {
                "stratum": 0 if strata is None else strata.array,
                "cluster": np.arange(len(values)) if clusters is None else clusters.array,
            }
        )
        codes = table.groupby(["stratum", "cluster"]).ngroup()
        of_cluster = table["stratum"].groupby(codes).first()
        survey = cls(values / values[values > 0].mean(), codes.to_numpy(), of_cluster)
        if not survey._spare_clusters:
            raise InputError(
                "No stratum has two clusters, so the design gives no standard error. Merge strata, "
                "or leave out strata or clusters."
            )
        return survey

    @property
    def degrees_of_freedom(self) -> float:
        """The clusters less the strata, and fewer where a few clusters hold much of the weight.

        A variance is a sum of squares that scale with the clusters' weights W², so by
        Satterthwaite's approximation it is worth (Σ W²)² / Σ W⁴ equal ones.
        """
        squares = np.bincount(self.clusters, self.weights) ** 2
        evenness = squares.sum() ** 2 / (squares @ squares) / len(squares)
        return max(float(evenness) * self._spare_clusters, 1.0)

    def covariance(self, influences: Array) -> Array:
        """Of an estimate, from (row, parameter) influences for a weight of one."""
        deviations = self.deviations(influences * self.weights[:, None])
        return deviations.T @ deviations

    def deviations(self, contributions: Array) -> Array:
        """By cluster, the terms whose cross-products are the covariance of a sum over the rows:

            √(nₕ / (nₕ − 1)) (zₕⱼ − z̄ₕ),

        where zₕⱼ is the total of cluster j in stratum h. A stratum's only cluster is measured from
        the mean of all clusters, which errs wide.
        """
        totals = _sums(contributions, self.clusters, len(self.strata))
        strata, sizes = pd.factorize(self.strata)[0], self._stratum_sizes[:, None]
        means = _sums(totals, strata, strata.max() + 1)[strata] / sizes
        centred = totals - np.where(sizes > 1, means, totals.mean(axis=0))
        return centred * np.sqrt(sizes / np.maximum(sizes - 1, 1))

    def jackknife_deviations(self, contributions: Array) -> Array:
        """The same, allowing for a heavy cluster's pull on the estimate, which hides its deviation.

        Leaving out a cluster with the share s of the weight moves a mean by z / (1 − s), not z. So
        each counts for (1 − 1/n) / (1 − s) times as much, which is once if all n weigh the same.
        """
        shares = np.bincount(self.clusters, self.weights) / self.weights.sum()
        factors = (1 - 1 / len(shares)) / (1 - np.minimum(shares, 0.5))
        return self.deviations(contributions * factors[self.clusters, None])

    def findings(self, has_groups: bool) -> Iterator[Finding]:
        if len(lone := self.strata[self._stratum_sizes == 1]):
            yield Finding(
                "lone_cluster",
                f"Only one cluster is in the stratum {listing(map(level_name, lone), 5)}, so its "
                "part of each interval is a cautious guess. Merge it with a similar stratum.",
            )
        if self._spare_clusters < FEW_CLUSTERS:
            yield Finding(
                "few_clusters",
                f"The survey has only {counted(len(self.strata), 'cluster')}, so its standard "
                "errors are themselves unsure, and the intervals may be too narrow.",
            )
        if has_groups:
            yield Finding(
                "weighted_groups",
                "Sampling weights count rows, and not the groups of a group term. If groups were "
                "drawn with unequal chances, the estimates are then not the population's. Leave "
                "out the term, and name those groups in clusters=.",
            )

    @property
    def _spare_clusters(self) -> int:
        return len(self.strata) - self.strata.nunique()

    @cached_property
    def _stratum_sizes(self) -> Array:
        return self.strata.groupby(self.strata).transform("size").to_numpy()


def _sums(values: Array, codes: Array, count: int) -> Array:
    """Of the rows that have each code."""
    places = codes, np.arange(len(codes))
    return sparse.coo_array((np.ones(len(codes)), places), (count, len(codes))) @ values
