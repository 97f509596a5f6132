"""Times to an event, which may be censored, and their Kaplan–Meier curves."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from bayeszoo._support.arrays import Array
from bayeszoo.data.auxiliary import Auxiliary
from bayeszoo.data.responses import Continuous, Response, Statistic
from bayeszoo.data.rows import Rows
from bayeszoo.errors import InputError
from bayeszoo.formula.functions import Memory

# The pieces of a Cox model's baseline, which share the events equally.
PIECES = 6
CURVE_POINTS = 200
# With fewer times of events, a Weibull already passes through every one.
MIN_COX_TIMES = 3
# Fewer events than this can share a time by chance, however finely it is kept.
FEWEST_TIED = 5
SEVERAL = "If its values are competing events, list them in causes, and give censored."


class Event(Auxiliary):
    is_of_recording = True

    def _not_numbers(self, cell: object) -> str:
        example = f"event=\"{self.expression.source} == '…'\""
        advice = f"Say which value means the event, as in {example}. {SEVERAL}"
        return f"{super()._not_numbers(cell)} {advice}"


class Entry(Auxiliary):
    is_of_recording = is_in_response_units = is_covariate = True


class IntervalEnd(Auxiliary):
    is_of_recording = may_be_empty = is_in_response_units = True

    def filled(self, table: pd.DataFrame) -> pd.DataFrame:
        """A row with an `until` and no time had its event at any time since it entered."""
        applies, start = self.memory.setdefault("empty_starts", True), self.formula.response
        if not (applies and start and start.label in table):
            return table
        is_open = table[start.label].isna() & np.isfinite(self.numbers(table))
        if not is_open.any():
            return table
        has_entry = "entry" in dict(self.formula.known)
        entry = Entry("entry", self.formula, self.memory).numbers(table) if has_entry else 0.0
        return table.assign(**{start.label: table[start.label].mask(is_open, entry)})


@dataclass(frozen=True)
class Times(Continuous):
    """The event came between the response and the rows' `until`.

    That is the response again if the event was seen, and infinite if it had not yet come.

    Attributes:
        event_label: What the table calls the column of events.
        on_hazard: Whether η is a log hazard, and not a log time.
        has_intervals: Whether the table itself says between which times each event came.
        causes: The kinds of event, if there are several that compete.
        tied: If events are heavily tied, the ends of the periods that they were counted in. One
            that is recorded at an end came after the end before, as in a life table.
        knots: The log times at which a baseline's pieces meet.
        origin: Where curves start: at zero, or for a baseline at the earliest entry, since the
            data say nothing of it before then.
        grid: The times at which curves are compared.
        landmarks: The positions in that grid of the events' quartiles.
    """

    event_label: str = ""
    on_hazard: bool = False
    has_intervals: bool = False
    causes: tuple[str, ...] = ()
    tied: tuple[float, ...] = field(default=(), repr=False)
    knots: tuple[float, ...] = ()
    origin: float = 0.0
    grid: tuple[float, ...] = field(default=(), repr=False)
    landmarks: tuple[int, ...] = ()

    def check(self, rows: Rows) -> None:
        if "response" not in rows.arrays:
            return
        time, until = rows.response, self._until(rows)
        event, entry = rows.arrays.get("event"), entries(rows)
        if event is not None and (row := rows.first((event != 0) & (event != 1))) is not None:
            raise InputError(
                f"event must be 1 or True where the event was seen, and else 0 or False, but row "
                f"{rows.index[row]} has {event[row]:g}. Say which value means the event, as in "
                f'event="{self.event_label} == {event.max():g}".'
                + f" {SEVERAL}"
                * (len(np.unique(event)) > 2)
            )
        given = rows.arrays.get("until", until)
        causes = {
            "a negative time, {time:g}. For any number, use Linear": time < 0,
            "a negative entry, {entry:g}": entry < 0,
            "until at {until:g}, before its time, {time:g}": given < time,
            "until at {until:g}, though its event was not seen": np.isinf(until)
            & (time < given)
            & np.isfinite(given),
            "an event at time 0. If it came within the first unit of time, say so with until": (
                until == 0
            ),
            "its entry at {entry:g}, which is not before its exit, {time:g}": (entry > time)
            | (entry == until),
        }
        for cause, is_bad in causes.items():
            if (row := rows.first(is_bad)) is not None:
                words = cause.format(time=time[row], entry=entry[row], until=given[row])
                raise InputError(f"Row {rows.index[row]} has {words}.")

    def prepared(self, rows: Rows) -> Rows:
        until = self._until(rows) if "response" in rows.arrays else np.full(len(rows), np.nan)
        arrays = {name: array for name, array in rows.arrays.items() if name != "event"}
        if self.tied and "response" in arrays:
            # The margin keeps a time that was rounded in another way from passing its own.
            before = np.r_[0, self.tied][np.searchsorted(self.tied, until * (1 - 1e-9))]
            start = np.maximum(before, entries(rows))
            arrays["response"] = np.where(np.isfinite(until), start, rows.response)
        return Rows(rows.index, arrays | {"until": until})

    def learnt_from(self, training: Rows, memory: Memory) -> Self:
        times, is_event = typical_times(training)
        if not is_event.any():
            raise InputError(
                "No row has an event, so nothing says when one comes. Check that "
                f"{self.event_label or 'until'!r} marks the events, and not the censored rows."
            )
        grid = np.unique(np.quantile(times, np.linspace(0, 1, CURVE_POINTS), method="nearest"))
        landmarks = np.searchsorted(grid, np.quantile(times[is_event], [0.25, 0.5, 0.75]))
        distinct = np.unique(times[is_event])
        ends = [] if self.has_intervals else _period_ends(times[is_event])
        tied = tuple(memory.setdefault("tied_times", ends))
        learnt = replace(self, tied=tied, grid=tuple(grid), landmarks=tuple(np.unique(landmarks)))
        if not self.on_hazard:
            return learnt
        if len(distinct) < MIN_COX_TIMES:
            raise InputError(
                f"A Cox model's baseline needs {MIN_COX_TIMES} different times of events, but "
                f"there are only {len(distinct)}. Use distribution='weibull'."
            )
        knots = baseline_knots(times[is_event], bool(tied))
        kept = memory.setdefault("baseline", {"knots": knots.tolist()})
        return replace(learnt, knots=tuple(kept["knots"]), origin=entries(training).min())

    def before_any(self, rows: Rows) -> Self:
        """With no events to place them, a baseline's pieces all meet at the time 1."""
        return replace(self, knots=(0.0,) * (PIECES - 1) * self.on_hazard)

    @property
    def constants(self) -> dict[str, float]:
        knots = {f"knot_{position}": knot for position, knot in enumerate(self.knots, 1)}
        return knots | {"origin": self.origin} | ({"tied": 1.0} if self.tied else {})

    def bounds(self, rows: Rows) -> tuple[Array, Array]:
        return rows.response, rows.arrays["until"]

    def observing(self, rows: Rows, simulated: Array) -> Rows:
        """A row that was censored is followed for as long again, and any other to its event."""
        if (simulated <= entries(rows)).any():
            raise InputError(
                "The priors reach hazards so high that a simulated event rounds to its row's "
                "entry. Try narrower ones."
            )
        ends = np.where(np.isinf(rows.arrays["until"]), rows.response, np.inf)
        until = np.where(simulated <= ends, simulated, np.inf)
        return rows.having(response=np.minimum(simulated, ends), until=until)

    def compared(
        self, rows: Rows, simulated: Array, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """Kaplan–Meier curves on the `grid`, with simulated tables censored as the data were."""
        times, is_event = _within_intervals(rows, simulated), np.isfinite(rows.arrays["until"])
        entry, grid = entries(rows), np.array(self.grid)
        ends = entry + _follow_up(times - entry, is_event, rng.random(simulated.shape))
        curves = [
            kaplan_meier(np.minimum(table, end), table <= end, entry, grid)
            for table, end in zip(simulated, ends, strict=True)
        ]
        return kaplan_meier(times, is_event, entry, grid), np.array(curves)

    @property
    def statistics(self) -> dict[str, Statistic]:
        return {
            f"share with no event by {self.grid[at]:.4g}": partial(np.take, indices=at, axis=1)
            for at in self.landmarks
        }

    @property
    def estimate_label(self) -> str:
        return f"median {self.label}"

    def coefficient_scale(self, link: str) -> str:
        if self.on_hazard:
            return "log hazard ratios, where positive means an earlier event"
        return f"log ratios of {self.label}, where positive means a later event"

    def extremes(self, rows: Rows) -> Iterator[tuple[Array, Array]]:
        ends = rows.response == 0, np.isinf(rows.arrays["until"])
        yield (ends[1], ends[0]) if self.on_hazard else ends

    def _until(self, rows: Rows) -> Array:
        """From the columns as they were given."""
        given = rows.arrays.get("until", np.full(len(rows), np.nan))
        if "event" not in rows.arrays:
            return np.where(np.isnan(given), np.inf, given)
        seen = np.where(np.isfinite(given), given, rows.response)
        return np.where(rows.arrays["event"] == 1, seen, np.inf)


def causes_of(response: Response) -> tuple[str, ...]:
    return response.causes if isinstance(response, Times) else ()


def cause_in_words(cause: str) -> str:
    """A bare code would be read as an amount, as in "the incidence of 1"."""
    return cause if any(map(str.isalpha, cause)) else f"cause {cause}"


def entries(rows: Rows) -> Array:
    return np.nan_to_num(rows.arrays.get("entry", np.zeros(len(rows))))


def typical_times(rows: Rows) -> tuple[Array, Array]:
    """Each row's time, or the middle of its interval, and whether it is that of an event."""
    is_event = np.isfinite(until := rows.arrays["until"])
    return np.where(is_event, (rows.response + until) / 2, rows.response), is_event


def recorded_times(rows: Rows) -> tuple[Array, Array]:
    """When each row's event was found or its follow-up ended, and whether it was the first."""
    is_event = np.isfinite(until := rows.arrays["until"])
    return np.where(is_event, until, rows.response), is_event


class LifeTable(NamedTuple):
    """At each time of an event, the rows that had it then, and those that were at risk."""

    times: Array
    events: Array
    at_risk: Array

    @classmethod
    def of(
        cls, times: Array, is_event: Array, entry: Array, weights: Array | float = 1.0
    ) -> "LifeTable":
        weights = np.broadcast_to(weights, len(times))
        moments, which = np.unique(times[is_event], return_inverse=True)
        events = np.bincount(which, weights[is_event], len(moments))
        entered, left = (_weight_before(ends, weights, moments) for ends in (entry, times))
        return cls(moments, events, np.maximum(entered - left, np.maximum(events, 1e-300)))

    @property
    def survival(self) -> Array:
        """S = Π (1 − events / rows at risk), at the start and then after each time."""
        return np.r_[1.0, np.cumprod(1 - self.events / self.at_risk)]


def kaplan_meier(times: Array, is_event: Array, entry: Array, at: Array) -> Array:
    table = LifeTable.of(times, is_event, entry)
    return table.survival[np.searchsorted(table.times, at, side="right")]


def _weight_before(values: Array, weights: Array, at: Array) -> Array:
    order = np.argsort(values)
    return np.r_[0, weights[order].cumsum()][np.searchsorted(values[order], at)]


def _period_ends(events: Array) -> list[float]:
    """The ends of the periods that events were counted in, if they are heavily tied.

    A smooth curve through exact times misses the foot of each step by half of its height. That
    matters once it is half of the curve's standard error, which is about 1 / (2 √n).
    """
    distinct, counts = np.unique(events, return_counts=True)
    if counts.max() < FEWEST_TIED or counts.max() - 1 <= np.sqrt(len(events)) / 2:
        return []
    gaps = np.diff(distinct, prepend=0)
    usual = np.quantile(gaps, 0.5, method="lower")
    # A long gap before a few events is periods that had none. Before many, it is one long period.
    follows_empty = (counts < FEWEST_TIED) & (gaps > 1.5 * usual)
    return np.union1d(distinct, distinct[follows_empty] - usual).tolist()


def baseline_knots(events: Array, are_tied: bool) -> Array:
    """The log times that divide these times of events evenly."""
    distinct = np.unique(events)
    if len(distinct) >= MIN_COX_TIMES and (are_tied or len(distinct) < PIECES):
        return _knots_among_ties(events)
    return np.quantile(np.log(distinct), np.arange(1, PIECES) / PIECES)


def _knots_among_ties(events: Array) -> Array:
    """The logs of different times of events, which divide the events as evenly as they can.

    Where there are enough, each piece has a time inside it or at each end. Any that are lacking lie
    past the last event.
    """
    distinct, steps = np.unique(events), np.arange(PIECES - 1)
    distinct = np.r_[distinct, distinct[-1] * 2.0 ** steps[1 : max(PIECES - len(distinct), 0)]]
    spare = len(distinct) - len(steps)
    even = np.searchsorted(distinct, np.quantile(events, (steps + 1) / PIECES, method="lower"))
    skipped = np.maximum.accumulate(even - steps).clip(min(spare, 1), spare - (spare > 1))
    return np.log(distinct[steps + skipped])


def _within_intervals(rows: Rows, simulated: Array) -> Array:
    """Each row's time. For an interval, a simulated one that lies in it, or else its middle."""
    times = typical_times(rows)[0]
    for row in np.flatnonzero(times > rows.response):
        own = simulated[:, row]
        inside = own[(own > rows.response[row]) & (own <= rows.arrays["until"][row])]
        times[row] = inside[row % len(inside)] if len(inside) else times[row]
    return times


def _follow_up(lengths: Array, is_event: Array, uniform: Array) -> Array:
    """How long each row would have been followed. An event hides that, so it is then drawn."""
    moments = np.unique(lengths[~is_event])
    still_followed = kaplan_meier(lengths, ~is_event, np.full(len(lengths), -1.0), moments)
    reached = np.r_[1.0, still_followed][np.searchsorted(moments, lengths)]
    drawn = np.r_[moments, np.inf][np.searchsorted(-still_followed, -uniform * reached)]
    return np.where(is_event, drawn, lengths)
