"""The kinds of response. Each checks and encodes its values, and says how they are to be shown."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from bayeszoo._support.arrays import Array
from bayeszoo.data.rows import Rows
from bayeszoo.errors import InputError, listing, unknown
from bayeszoo.formula.functions import Memory
from bayeszoo.io.columns import (
    holds_text,
    level_codes,
    level_name,
    limit_advice,
    occurring,
    odd_cell,
)
from bayeszoo.io.labels import by_number

MAX_CLASSES = 100
LIMITS = ("censor_below", "censor_above")
_EVENT_WORDS = {"true", "1", "yes"}
_INTERVAL_ENDINGS = ("", "_lower", "_upper")

# From tables as (table, row), one number for each table.
type Statistic = Callable[[Array], Any]


@dataclass(frozen=True)
class Response(ABC):
    """What is on the left of a formula, under the label that it has there."""

    label: str

    # Whether a likelihood gives it probabilities, and not densities.
    discrete: ClassVar[bool] = False
    # Whether a prediction also has an interval for a new observation.
    has_predictive_interval: ClassVar[bool] = True

    @abstractmethod
    def encode(self, values: Any) -> Array:
        """The values as numbers, or an error that names one that does not belong."""

    def decode(self, encoded: Array) -> Array:
        return encoded

    def check(self, rows: Rows) -> None:  # noqa: B027
        """Refuse rows whose response is out of range, or at odds with the columns it brings."""

    def prepared(self, rows: Rows) -> Rows:
        """Checked rows, with the columns that it brings in the form that a likelihood takes."""
        return rows

    def learnt_from(self, training: Rows, memory: Memory) -> "Response":
        """With whatever it must know of the training rows, which may be refused as a whole."""
        low, high = self.bounds(training)
        if (low < high).all():
            raise InputError(
                f"Every value of {self.label!r} is at or past its limit, so none is known. Check "
                "that censor_below and censor_above are the right way round."
            )
        return self

    def before_any(self, rows: Rows) -> "Response":
        """In place of `learnt_from`, for rows whose response has not been observed."""
        return self

    @property
    def constants(self) -> dict[str, float]:
        """Numbers that it has learnt, and that a likelihood finds among its parameters."""
        return {}

    def bounds(self, rows: Rows) -> tuple[Array, Array]:
        """What each response is known to lie between: itself twice, unless it is censored."""
        y, (lower, upper) = rows.response, limits_of(rows)
        return np.where(y <= lower, -np.inf, y), np.where(y >= upper, np.inf, y)

    def has_density(self, rows: Rows) -> Array:
        """Which rows' likelihoods are densities, and not probabilities."""
        return np.equal(*self.bounds(rows)) & (not self.discrete)

    def observing(self, rows: Rows, simulated: Array) -> Rows:
        """The rows as they would be if these had been their responses."""
        return rows.having(response=simulated)

    def compared(
        self, rows: Rows, simulated: Array, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """The data and the simulated tables, in the form that a predictive check compares."""
        return rows.response, simulated

    @property
    def names(self) -> list[str]:
        """The names of its classes, if it has any."""
        return []

    @property
    def reported_classes(self) -> dict[int, str | None]:
        """By code, the classes whose probabilities are worth showing. A number is just itself."""
        return {0: None}

    @property
    def estimates_chance(self) -> bool:
        return self.reported_classes != {0: None}

    @property
    def estimate_columns(self) -> list[str]:
        return ["estimate", "lower", "upper"]

    @property
    def estimate_label(self) -> str:
        """What an axis of estimates is called."""
        return self.label

    def coefficient_scale(self, link: str) -> str:
        """The end of the sentence 'Coefficients are …'."""
        if link == "identity":
            return f"in the units of {self.label}"
        return f"on the {link} of the mean of {self.label}"

    def chance_of(self, outcome: str) -> str:
        """The probability of one of the `reported_classes`, in words."""
        return f"the chance that {self.label} is {outcome}"

    def exposure(self, rows: Rows) -> Array:
        """What each row's estimate is multiplied by to give its expected response."""
        return np.ones(len(rows))

    @property
    def statistics(self) -> dict[str, Statistic]:
        """What a predictive check compares between the data and simulated tables."""
        return {
            "mean": partial(np.mean, axis=1),
            "standard deviation": partial(np.std, axis=1),
            "median": partial(np.median, axis=1),
            "minimum": partial(np.min, axis=1),
            "maximum": partial(np.max, axis=1),
        }

    def extremes(self, rows: Rows) -> Iterator[tuple[Array, Array]]:
        """For each η, the rows that it would fit best at −∞, and those at +∞."""
        low, high = self.bounds(rows)
        yield np.isinf(low), np.isinf(high)


@dataclass(frozen=True)
class Continuous(Response):
    """Any number."""

    def encode(self, values: Any) -> Array:
        if holds_text(values):
            cell = odd_cell(values)
            advice = limit_advice(cell) or "For classes, use Logistic, Softmax or Ordinal."
            raise InputError(
                f"The response {self.label!r} must hold numbers, but has {cell!r}. {advice}"
            )
        return np.asarray(values, dtype=float)


@dataclass(frozen=True)
class Counts(Continuous):
    """Whole numbers from zero up."""

    discrete = True

    def encode(self, values: Any) -> Array:
        numbers = super().encode(values)
        if len(bad := numbers[_is_no_count(numbers)]):
            raise InputError(
                f"The response {self.label!r} must hold counts (0, 1, 2, ...), but has {bad[0]:g}."
            )
        return numbers.astype(np.int64)

    @property
    def statistics(self) -> dict[str, Statistic]:
        usual = {name: f for name, f in super().statistics.items() if name != "minimum"}
        return usual | {"share of zeros": partial(share_equal_to, 0)}

    def extremes(self, rows: Rows) -> Iterator[tuple[Array, Array]]:
        low, high = self.bounds(rows)
        yield low <= 0, np.isinf(high)


@dataclass(frozen=True)
class Successes(Counts):
    """Counts out of the rows' `trials`. An estimate is the chance of a success."""

    def check(self, rows: Rows) -> None:
        trials = rows.arrays["trials"]
        if len(bad := np.flatnonzero(_is_no_count(trials) & ~np.isnan(trials))):
            raise InputError(
                f"Trials must be counts (0, 1, 2, ...), but row {rows.index[bad[0]]} has "
                f"{trials[bad[0]]:g}."
            )
        if "response" in rows.arrays and len(bad := np.flatnonzero(rows.response > trials)):
            raise InputError(
                f"Row {rows.index[bad[0]]} has more successes than trials: {self.label} is "
                f"{rows.response[bad[0]]}, out of {trials[bad[0]]:g}. Trials count the failures "
                "too. For counts with no upper limit, use Poisson."
            )

    @property
    def reported_classes(self) -> dict[int, str | None]:
        return {0: "a success"}

    @property
    def estimate_label(self) -> str:
        return f"{self.label} per trial"

    def coefficient_scale(self, link: str) -> str:
        return f"on the {scale_name(link)} of a success, as {self.label} counts them"

    def chance_of(self, outcome: str) -> str:
        return f"the chance of {outcome} ({self.estimate_label})"

    def exposure(self, rows: Rows) -> Array:
        return rows.arrays["trials"]

    def extremes(self, rows: Rows) -> Iterator[tuple[Array, Array]]:
        yield rows.response == 0, rows.response == rows.arrays["trials"]


@dataclass(frozen=True)
class Derived(Continuous):
    """What a model with no response gives for a row: one number, or several `parts`."""

    parts: tuple[str, ...] = ()

    has_predictive_interval = False

    @property
    def estimate_columns(self) -> list[str]:
        named = [f"{part}{ending}" for part in self.parts for ending in _INTERVAL_ENDINGS]
        return named or super().estimate_columns


@dataclass(frozen=True)
class Classes(Response):
    """Classes, encoded by their position in `levels`."""

    levels: tuple[Any, ...]
    ordered: bool = False

    discrete = True
    has_predictive_interval = False

    def __post_init__(self) -> None:
        if len(self.levels) > MAX_CLASSES:
            raise InputError(
                f"The response {self.label!r} has {len(self.levels):,} classes, more than the "
                f"limit of {MAX_CLASSES}. For a number, use Linear."
            )

    @classmethod
    def in_order(cls, label: str, values: Any, order: Sequence[Any] | None) -> "Classes":
        """Every declared class, even one that never occurs, from lowest to highest."""
        seen, factor = cls.observed(label, values), pd.Categorical(values)
        if order is None and factor.ordered:
            order = factor.categories.tolist()
        elif order is None and factor.categories.dtype.kind in "biuf":
            order = sorted(map(_whole, factor.categories.tolist()))
        elif order is None and len(numbered := by_number(seen.names)) == len(seen.names):
            order = [name for number in sorted(numbered) for name in numbered[number]]
        elif order is None:
            raise InputError(
                f"The classes of {label!r} have no known order. List them from lowest to highest "
                f"in order=[...], or use an ordered categorical. They are {listing(seen.names)}."
            )
        classes = cls(label, tuple(order), ordered=True)
        if len(set(classes.names)) < len(order) or set(seen.names) - set(classes.names):
            raise InputError(
                f"order must list each class of {label!r} once: {listing(seen.names, 30)}. "
                f"It has {listing(classes.names, 30)}."
            )
        return classes

    @classmethod
    def observed(cls, label: str, values: Any) -> "Classes":
        """The classes that occur, in declared order or else sorted."""
        factor = pd.Categorical(values)
        levels = tuple(map(_whole, compress(factor.categories.tolist(), occurring(factor))))
        if len(levels) < 2:
            raise InputError(f"The response {label!r} has only one class, {listing(levels)}.")
        return cls(label, levels)

    @classmethod
    def binary(cls, label: str, values: Any, event: object) -> "Classes":
        """Two classes, with the event second."""
        classes = cls.observed(label, values)
        if len(classes.levels) != 2:
            raise InputError(
                f"The response {label!r} must have two classes, but has {listing(classes.names)}. "
                "For more, use Softmax or Ordinal."
            )
        if event is None:
            first, last = classes.names
            event = first if first.casefold() in _EVENT_WORDS else last
        return cls(label, classes.starting_with(event, "event").levels[::-1])

    @classmethod
    def any(cls, label: str, values: Any) -> "Classes":
        """The classes that occur; of two, the event second."""
        classes = cls.observed(label, values)
        return cls.binary(label, values, None) if len(classes.levels) == 2 else classes

    @property
    def names(self) -> list[str]:
        return [level_name(level) for level in self.levels]

    def position(self, level: object, role: str) -> int:
        if level_name(level) in self.names:
            return self.names.index(level_name(level))
        if level in self.levels:  # True for 1
            return self.levels.index(level)
        raise unknown(f"{role} of {self.label!r}:", level, self.names)

    def counts(self, rows: Rows, weights: Array | None = None) -> Array:
        """How many rows each class has, which is NaN until they are observed."""
        if np.isnan(rows.response).any():
            return np.full(len(self.levels), np.nan)
        return np.bincount(rows.response, weights, len(self.levels))

    def starting_with(self, level: object, role: str) -> "Classes":
        first = self.position(level, role)
        others = self.levels[:first] + self.levels[first + 1 :]
        return Classes(self.label, (self.levels[first], *others))

    def encode(self, values: Any) -> Array:
        return level_codes(values, list(self.levels), self.label)

    def decode(self, encoded: Array) -> Array:
        return pd.Index(self.levels).to_numpy()[encoded]

    @property
    def reported_classes(self) -> dict[int, str | None]:
        return {1: self.names[1]} if len(self.levels) == 2 else dict(enumerate(self.names))

    @property
    def estimate_columns(self) -> list[str]:
        return [f"p_{name}{ending}" for name in self.names for ending in _INTERVAL_ENDINGS]

    @property
    def estimate_label(self) -> str:
        return f"P({self.label} = {self.names[1]})" if len(self.levels) == 2 else "probability"

    def coefficient_scale(self, link: str) -> str:
        if self.ordered:
            return f"on the {link} scale, where positive means a higher class of {self.label}"
        event = self.names[1] if len(self.levels) == 2 else "each class"
        return (
            f"on the {scale_name(link)} of {self.label} being {event} rather than {self.names[0]}"
        )

    @property
    def statistics(self) -> dict[str, Statistic]:
        return {
            f"share of {name}": partial(share_equal_to, code)
            for code, name in enumerate(self.names)
        }

    def extremes(self, rows: Rows) -> Iterator[tuple[Array, Array]]:
        for code in self.reported_classes:
            yield rows.response != code, rows.response == code


def limits_of(rows: Rows) -> tuple[Array, Array]:
    """Each row's lower and upper limit, which is infinite where it has none."""
    lower, upper = (rows.arrays.get(name, np.full(len(rows), np.nan)) for name in LIMITS)
    return np.where(np.isnan(lower), -np.inf, lower), np.where(np.isnan(upper), np.inf, upper)


def classes_or_number(label: str, values: Any) -> Response:
    """Classes for text, booleans and `C(y)`, and otherwise a number."""
    if isinstance(values, pd.Categorical) or values.dtype == bool:
        return Classes.any(label, values)
    return Continuous(label)


def _whole(level: Any) -> Any:
    return int(level) if isinstance(level, float) and level.is_integer() else level


def _is_no_count(numbers: Array) -> Array:
    return (numbers < 0) | (numbers % 1 != 0) | (numbers > 2**53)


def share_equal_to(value: int, tables: Array) -> Array:
    return (tables == value).mean(axis=1)


def scale_name(link: str) -> str:
    return "log odds" if link == "logit" else link
