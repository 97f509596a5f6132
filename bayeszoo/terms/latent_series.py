"""`ar(time)` where the noise is not normal: a stationary process that is added to η.

    f[t] = rho × f[t − 1] + Normal(0, sd × √(1 − rho²))

Each series has a value at every step from its first time to its last. With W marking neighbouring
steps and D counting them, the precision is (I + rho² (D − I) − rho W) / (sd² (1 − rho²)).
"""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import sparse

from bayeszoo._support import limits
from bayeszoo._support.arrays import Array
from bayeszoo.data.design import Design
from bayeszoo.data.rows import Rows
from bayeszoo.data.schema.calendar_codes import as_days, code_of
from bayeszoo.data.terms import Terms
from bayeszoo.distributions.fields import Hyperparameters, Precision
from bayeszoo.errors import InputError
from bayeszoo.formula.expressions import Expression
from bayeszoo.formula.groups import codes_among, group_names
from bayeszoo.formula.special import Evaluated, Ordering
from bayeszoo.graphs.graph import Tensor
from bayeszoo.observation.base import Observation
from bayeszoo.priors.resolved import ResolvedPrior
from bayeszoo.properties import Part, Property
from bayeszoo.terms.autoregressive import MIN_GAPS, step_of_dates, step_of_numbers
from bayeszoo.terms.base import Context, Term
from bayeszoo.terms.field import Field
from bayeszoo.terms.latent import Hyperparameter, Latent

MAX_STEPS = 20_000  # in the training rows, over all the series
MAX_HORIZON = 5_000


class LatentSeries(Term, stands_in=True):
    """One process, or one for each level of `by`, all with the same sd and rho.

    Attributes:
        names, step, slack, unit: As those of `Autoregressive`.
        lengths: How many steps each series has.
        is_date: Whether the times are dates, or numbers such as 201401 that stand for them.
    """

    function, stem, is_local = "ar", "process", True
    properties = Property.TRUE_LIKELIHOOD | Property.INDEPENDENT_ROWS | Property.PARAMETRIC

    @property
    def time(self) -> Expression:
        return self.call.arguments[0]

    @property
    def reading(self) -> str:
        return (
            f"sd({self.label}) is how far a hidden process typically strays from zero, and rho is "
            f"its correlation from one step to the next. A step is {self.unit}."
        )

    def learn(self, training: Evaluated) -> None:
        if (order := self.option("p")) and order.source != "1":
            raise InputError(f"{self.label} needs normal noise. In other models, p must be 1.")
        time, state = self.time, training.transforms.setdefault(self.label, {})
        is_date = time.is_column and training.table[time.label].dtype.kind == "M"
        if not state and time.is_column and not is_date:
            state["calendar"] = code_of(training.basis(self.call), time.label)
        self._calendar: str | None = state.get("calendar")
        times, (codes, self.names) = self._times(training), group_names([self._by(training)])
        self._seen = [np.unique(times[own]) for own in _by_code(codes).values()]
        gaps = np.concatenate([np.diff(own) for own in self._seen])
        if len(gaps) < MIN_GAPS:
            raise InputError(f"{self.label} needs {MIN_GAPS} or more times that follow another.")
        self.is_date = is_date or bool(self._calendar)
        if "step" not in state:
            state.update(self._grid(gaps))
        self.step, self.slack, self.unit = state["step"], state["slack"], state["unit"]
        self._steps = [np.r_[0, np.round(np.diff(own) / self.step).cumsum()] for own in self._seen]
        lengths = np.array([own[-1] + 1 for own in self._steps])
        advice = f"A step is {self.unit}. Round the times to a longer one."
        limits.require_within(MAX_STEPS, lengths.sum(), f"Steps in {self.label}", advice)
        self.lengths = lengths.astype(int)
        self._origin = times.min()

    def encode(self, rows: Evaluated) -> dict[str, Array]:
        """`beyond` is how many steps a row lies after its series, or if negative before it.

        A new series has a negative code, and counts its steps from the first time of any.
        """
        times, codes = self._times(rows), codes_among(self.names, [self._by(rows)])
        places, is_known = (times - self._origin) / self.step, codes >= 0
        for code, own in _by_code(codes).items():
            if code >= 0:  # counted from the nearest times, so that no rounding adds up
                seen = self._seen[code]
                inside = times[own].clip(seen[0], seen[-1])
                outside = (times[own] - inside) / self.step
                places[own] = np.interp(inside, seen, self._steps[code]) + outside
        steps, known = places.round(), codes.clip(0)
        within = steps.clip(0, self.lengths[known] - 1) * is_known
        what, advice = f"Steps beyond the data in {self.label}", f"A step is {self.unit}."
        most = MAX_HORIZON + self.lengths.max() * (not is_known.all())
        limits.require_within(most, np.abs(steps - within).max(initial=0), what, advice)
        arrays = {
            "units": ((self.lengths.cumsum() - self.lengths)[known] + within).astype(int)[:, None],
            "weights": np.ones((len(rows), 1)),
            "series": codes,
            "beyond": (steps - within).astype(int),
            "time": times,
            "is_between": (np.abs(places - steps) > self.slack).astype(int),
        }
        return {f"{self.name}_{part}": array for part, array in arrays.items()}

    def times_at(self, code: int, steps: Array) -> Array:
        """Those of a series' steps, which may run past its end. Dates are in days."""
        own = self._steps[code]
        return np.interp(steps, own, self._seen[code]) + self.step * (steps - own[-1]).clip(0)

    def ordering(self, arrays: Mapping[str, Array]) -> Ordering:
        return Ordering(arrays[f"{self.name}_series"], arrays[f"{self.name}_time"] / self.step)

    def effects(self, context: Context) -> list[Latent]:
        title = self.label + context.ending
        usual = ResolvedPrior(pm.Exponential, {"scale": context.spread})
        sd = context.chosen_sd(f"sd({title})") or usual
        label = f"rho{context.ending}"
        even = ResolvedPrior(pm.Uniform, {"lower": -1.0, "upper": 1.0})
        prior = context.chosen_within(label, -1, 1) or even
        rho = Hyperparameter("rho", label, prior, (-1.0, 1.0), "Autocorrelation")
        return [Process.of(self.name, title, Stationary(self.lengths), context.classes, sd, [rho])]

    def observed_through(self, inner: Observation, family: Part, design: Design) -> Observation:
        """The noise is as it was. Only here does a term see the rest of the model."""
        advice = "Use either the process or robust intervals."
        design.parts.require(self.label, Property.RANDOM_SAMPLE, advice)
        terms = next(terms for terms in design.all_terms.values() if self in terms.special)
        if sum(isinstance(term, LatentSeries) for term in terms.special) > 1:
            raise InputError("A formula can have only one ar().")
        return inner

    def doubts(self, rows: Rows, terms: Terms) -> str:
        doubts = []
        if rows.arrays[f"{self.name}_is_between"].any():
            doubts.append(
                f"Some times lie between the steps of {self.label}, where a step is {self.unit}. "
                "Each takes the nearest."
            )
        if (rows.arrays[f"{self.name}_series"] < 0).any():
            doubts.append(
                f"{self.label} was not fitted to some of these series. Their processes are drawn "
                "afresh, with wider intervals."
            )
        return " ".join(doubts)

    def _times(self, rows: Evaluated) -> Array:
        times = rows.basis(self.call)
        return as_days(times, self._calendar, self.time.label) if self._calendar else times

    def _by(self, rows: Evaluated) -> Any:
        return rows.vector(self.by) if self.by else np.full(len(rows), "")

    def _grid(self, gaps: Array) -> dict[str, Any]:
        """The commonest gap, or else the shortest, if all are multiples of it."""
        name = self.time.label
        for some in (gaps, gaps.min(keepdims=True)):
            grid = step_of_dates(some) if self.is_date else step_of_numbers(some, name)
            steps = gaps / grid["step"]
            if (np.abs(steps - steps.round().clip(min=1)) <= grid["slack"]).all():
                return grid
        raise InputError(
            f"Outside Linear, {self.label} moves in equal steps, but the gaps are not all "
            f"multiples of the shortest, {grid['unit']}. Round them, or use s({self.time.source})."
        )


class Stationary(Precision):
    def __init__(self, lengths: Array) -> None:
        size, self._series = int(lengths.sum()), len(lengths)
        follows = np.ones(size)
        follows[lengths.cumsum() - 1] = 0
        later = sparse.diags_array(follows[:-1], offsets=1)
        links = later + later.T
        super().__init__(size, [sparse.diags_array(links.sum(axis=0) - 1), links])

    def diagonal(self, theta: Hyperparameters) -> Tensor:
        return 1 / (theta["sd"] ** 2 * (1 - theta["rho"] ** 2))

    def weights(self, theta: Hyperparameters) -> Sequence[Tensor]:
        return [theta["rho"] ** 2 * self.diagonal(theta), -theta["rho"] * self.diagonal(theta)]

    def log_det(self, theta: Hyperparameters) -> Tensor:
        of_changes = (self.size - self._series) * pt.log1p(-(theta["rho"] ** 2))
        return -2 * self.size * pt.log(theta["sd"]) - of_changes


@dataclass(frozen=True, eq=False, kw_only=True)
class Process(Field):
    """The values within the training times. Those beyond are drawn when rows need them."""

    def select(self, draws: Mapping[str, Array], rows: Rows) -> dict[str, Array]:
        units, series, beyond = (
            rows.arrays[f"{self.name}_{k}"] for k in ("units", "series", "beyond")
        )
        is_new = (beyond != 0) | (series < 0)
        if not is_new.any():
            return {}
        values = draws[self.name][:, units[:, 0]]
        for code, side in np.unique(np.c_[series, np.where(beyond < 0, -1, 1)][is_new], axis=0):
            own = np.flatnonzero(is_new & (series == code) & ((beyond < 0) == (side < 0)))
            start = values[:, own[0]] if code >= 0 else None
            values[:, own] = self.continued(draws, start, np.abs(beyond[own]), code, side)
        return {self.name: values, f"{self.name}_units": np.arange(len(rows))[:, None]}

    def continued(
        self, draws: Mapping[str, Array], start: Array | None, ahead: Array, code: int, side: int
    ) -> Array:
        """As (draw, horizon, class), from the value at one end of a series, or else from none.

        Each end has its own random numbers, taken step by step, so that all rows lie on one path,
        whichever of them are asked for. A stationary process is the same in either direction.
        """
        sd, rho = (values.reshape(-1, 1) for values in self.theta(draws).values())

        def generator(side: int) -> np.random.Generator:
            return np.random.default_rng(zlib.crc32(f"{self.name} {code} {side}".encode()))

        def noise(rng: np.random.Generator) -> Array:
            return sd * rng.standard_normal((len(sd), self.copies)) @ self.class_factor.T

        value, rng = noise(generator(0)) if start is None else start, generator(side)
        found, fresh = np.empty((len(sd), len(ahead), self.copies)), np.sqrt(1 - rho**2)
        for step in range(ahead.max() + 1):
            found[:, ahead == step] = value[:, None]
            value = rho * value + fresh * noise(rng)
        return found


def _by_code(codes: Array) -> dict[int, Array]:
    """Each code's positions, from the lowest code up."""
    order = np.argsort(codes, kind="stable")
    distinct, starts = np.unique(codes[order], return_index=True)
    return dict(zip(distinct.tolist(), np.split(order, starts)[1:], strict=True))
