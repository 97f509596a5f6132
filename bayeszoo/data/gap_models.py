"""What the other predictors say of a column with gaps. The response has no part in this.

A number is normal on a power scale, around a linear function of the others. A factor's levels
follow a multinomial logit. Both have an intercept for each group. For an imputation their
parameters are drawn, and not fixed at an estimate, which is what makes it proper.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg, sparse, special, stats
from sklearn.linear_model import LogisticRegression

from bayeszoo._support.arrays import Array
from bayeszoo.data.groups import group_names
from bayeszoo.io.columns import as_numbers

POWERS = (1.0, 1 / 2, 1 / 3, 0.0)
# The log likelihood that a power must gain over the column as it is.
POWER_GAIN = 2.0
# A predictor this skewed also enters by its ranks, since its effect is seldom straight.
SKEWED = 1.0
# The prior precision of a slope on a standard column, in rows.
RIDGE = 0.1
# The prior sd of such a slope on the log odds. That of a group's intercept is one.
LOGIT_WIDTH = 2.5
GIBBS_ROUNDS = 15

# With a generator, parameters are drawn from their posterior. With None, they are estimated.
type Chance = np.random.Generator | None


@dataclass(frozen=True)
class Given:
    """The other columns on some rows.

    Attributes:
        matrix: Numbers and dummies, each centred and of about unit size.
        groups: For each grouping, the rows' codes, which are −1 if new, and the number of groups.
    """

    matrix: Array
    groups: Sequence[tuple[Array, int]]

    def __getitem__(self, rows: Array) -> "Given":
        return Given(self.matrix[rows], [(codes[rows], size) for codes, size in self.groups])


class Features:
    """Turns some columns into a `Given`, by the levels and scales that they have in one table."""

    def __init__(
        self, table: pd.DataFrame, columns: Sequence[str], groupings: Sequence[Sequence[str]]
    ) -> None:
        self._encoders = {name: _Encoder(table[name]) for name in columns}
        self._groups = [(by, group_names([table[k] for k in by])[1]) for by in groupings]

    def of(self, table: pd.DataFrame) -> Given:
        parts = [encoder(table[name]) for name, encoder in self._encoders.items()]
        groups = []
        for by, known in self._groups:
            rows, names = group_names([table[name] for name in by])
            groups.append((known.get_indexer(names)[rows], len(known)))
        return Given(np.column_stack([np.empty((len(table), 0)), *parts]), groups)


class _Encoder:
    def __init__(self, column: pd.Series) -> None:
        self._levels = self._ascending = None
        if column.dtype == "category":
            self._levels = pd.Index(column.unique().tolist())
        elif column.nunique() > 2 and abs(stats.skew(as_numbers(column))) > SKEWED:
            self._ascending = np.sort(as_numbers(column))
        raw = self._raw(column)
        self._centre, self._scale = raw.mean(axis=0), raw.std(axis=0)
        # A rare level is not stretched, or its prior would be far narrower than a common one's.
        self._scale[np.isin(raw, (0, 1)).all(axis=0) | (self._scale == 0)] = 0.5

    def __call__(self, column: pd.Series) -> Array:
        return (self._raw(column) - self._centre) / self._scale

    def _raw(self, column: pd.Series) -> Array:
        if self._levels is not None:
            codes = self._levels.get_indexer(column.cat.categories)[column.cat.codes]
            return (codes[:, None] == np.arange(len(self._levels))).astype(float)
        numbers = as_numbers(column)
        if self._ascending is None:
            return numbers[:, None]
        ranks = np.searchsorted(self._ascending, numbers)
        return np.c_[numbers, special.ndtri((ranks + 0.5) / (len(self._ascending) + 1))]


@dataclass(frozen=True)
class NumberScale:
    """A column of numbers, and the scale on which it is taken to be normal."""

    power: float
    whole: bool

    @classmethod
    def of(cls, seen: Array, given: Given) -> "NumberScale":
        """Box and Cox's choice of power, for a column that is above zero."""
        whole = bool((seen % 1 == 0).all())
        matrix = np.c_[np.ones(len(seen)), given.matrix]
        if seen.min() <= 0 or len(seen) < 2 * matrix.shape[1]:
            return cls(1.0, whole)

        def log_likelihood(power: float) -> float:
            # The geometric mean as the unit makes the Jacobian the same for every power.
            values = special.boxcox(seen / stats.gmean(seen), power)
            residuals = values - matrix @ np.linalg.lstsq(matrix, values)[0]
            return -len(seen) * np.log(residuals.std() + 1e-9) + POWER_GAIN * (power == 1)

        return cls(max(POWERS, key=log_likelihood), whole)

    def coded(self, values: pd.Series) -> Array:
        numbers = values.to_numpy(float)
        return numbers**self.power if self.power else np.log(numbers)

    def decoded(self, codes: Array) -> Array:
        numbers = (
            np.sign(codes) * np.abs(codes) ** (1 / self.power) if self.power else np.exp(codes)
        )
        return numbers.round() if self.whole else numbers

    def law(self, codes: Array, given: Given, rng: Chance = None) -> "Normals":
        return Normals.fitted(codes, given, rng)


@dataclass(frozen=True, eq=False)
class LevelScale:
    """A column that takes only the values that it has been seen to."""

    levels: Any

    def coded(self, values: pd.Series) -> Array:
        return pd.Index(self.levels.tolist()).get_indexer(values.tolist())

    def decoded(self, codes: Array) -> Any:
        return self.levels.take(codes)

    def law(self, codes: Array, given: Given, rng: Chance = None) -> "Chances":
        return Chances.fitted(codes, given, rng)


@dataclass(frozen=True, eq=False)
class Normals:
    """x = level + Zγ + Σ u[group] + σ ε, with u ~ Normal(0, τ) in each grouping."""

    level: float
    slopes: Array
    effects: list[Array]
    spreads: Array
    sigma: float

    @classmethod
    def fitted(cls, values: Array, given: Given, rng: Chance) -> "Normals":
        """A draw is exact without groups, and with them it is by Gibbs sampling.

        With A = ZᵀZ + RIDGE · I and r what the groups leave of x,

            σ² = (rᵀr − rᵀZA⁻¹Zᵀr) / χ²ₙ₋₁,    γ ~ Normal(A⁻¹Zᵀr, σ²A⁻¹).
        """

        def normal(mean: Any, sd: Any) -> Any:
            return rng.normal(mean, sd) if rng else mean

        def deviation(squares: Any, freedom: int) -> float:
            return np.sqrt(squares / (rng.chisquare(freedom) if rng else freedom))

        count, centre = len(values), given.matrix.mean(axis=0)
        matrix, floor = given.matrix - centre, 1e-12 * values.var()
        root = np.linalg.cholesky(matrix.T @ matrix + RIDGE * np.eye(len(centre)))
        effects = [np.zeros(size) for _, size in given.groups]
        spreads, of_groups = np.full(len(effects), values.std()), np.zeros(count)
        for _ in range(GIBBS_ROUNDS if effects else 1):
            rest = values - of_groups
            explained = linalg.solve_triangular(root, matrix.T @ (rest - rest.mean()), lower=True)
            squares = max(count * rest.var() - explained @ explained, floor)
            sigma = deviation(
                squares, count - 1 if rng else max(count - 1 - len(centre), count // 2)
            )
            slopes = linalg.solve_triangular(root.T, normal(explained, sigma))
            level = normal(rest.mean(), sigma / np.sqrt(count))
            unexplained = values - level - matrix @ slopes
            for k, (codes, size) in enumerate(given.groups):
                of_groups -= effects[k][codes]
                weights = np.bincount(codes, minlength=size) + (sigma / spreads[k]) ** 2
                means = np.bincount(codes, unexplained - of_groups, size) / weights
                effects[k] = normal(means, sigma / np.sqrt(weights))
                of_groups += effects[k][codes]
                # The prior counts as one more group, which keeps τ from sticking at zero.
                squares = effects[k] @ effects[k] + sigma**2 / 4
                unsure = 0 if rng else np.sum(sigma**2 / weights)
                spreads[k] = deviation(squares + unsure, size + 1)
        return cls(level - centre @ slopes, slopes, effects, spreads, sigma)

    def moments(self, given: Given) -> tuple[Array, Array]:
        """Each row's mean and standard deviation, as columns."""
        mean = self.level + given.matrix @ self.slopes
        variance = np.full(len(mean), self.sigma**2)
        for (codes, _), effects, tau in zip(given.groups, self.effects, self.spreads, strict=True):
            mean += np.where(codes < 0, 0, effects[codes])
            variance += (codes < 0) * tau**2
        return mean[:, None], np.sqrt(variance)[:, None]

    def quantiles(self, given: Given, shares: Array) -> Array:
        mean, sd = self.moments(given)
        return (mean + sd * special.ndtri(shares[:, None])).ravel()


@dataclass(frozen=True, eq=False)
class Chances:
    """The levels' probabilities, for a column in which each level occurs."""

    classifier: LogisticRegression

    @classmethod
    def fitted(cls, codes: Array, given: Given, rng: Chance) -> "Chances":
        """A draw is a weighted likelihood bootstrap (Newton and Raftery 1994, JRSS B 56(1))."""
        classifier = LogisticRegression(max_iter=2000)
        weights = rng.exponential(size=len(codes)) if rng else None
        return cls(classifier.fit(_with_dummies(given), codes, weights))

    def of(self, given: Given) -> Array:
        return self.classifier.predict_proba(_with_dummies(given))

    def quantiles(self, given: Given, shares: Array) -> Array:
        return (shares[:, None] > self.of(given).cumsum(axis=1)[:, :-1]).sum(axis=1)


def _with_dummies(given: Given) -> Any:
    """Scaled for scikit-learn's standard normal prior. It also needs at least one column."""
    dense = LOGIT_WIDTH * given.matrix if given.matrix.size else np.zeros((len(given.matrix), 1))
    if not given.groups:
        return dense
    parts, rows = [sparse.csr_array(dense)], np.arange(len(dense))
    for codes, size in given.groups:
        entries = 1.0 * (codes >= 0), (rows, codes.clip(0))
        parts.append(sparse.csr_array(entries, shape=(len(rows), size)))
    return sparse.hstack(parts, "csr")
