"""Times whose hazard has a baseline for each cause and stratum."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import numpy as np

from bayeszoo._support.arrays import Array, evenly_spaced
from bayeszoo.data.rows import Rows
from bayeszoo.data.times import (
    MIN_COX_TIMES,
    PIECES,
    Times,
    baseline_knots,
    recorded_times,
    typical_times,
)
from bayeszoo.errors import InputError
from bayeszoo.formula.functions import Memory

# The rows' arrays. A cause is counted from one, and is zero if the row was censored.
STRATUM, CAUSE = "strata_0_codes", "cause"
# Each shape or scale of a baseline rests on at least so many events.
EVENTS_PER_PIECE = 5
MOST_KNOTS = 40


@dataclass(frozen=True)
class Baseline:
    """That of one cause in one stratum.

    Attributes:
        knots: The log times at which its pieces may meet.
        shapes: For each piece, its position among all the baselines' shapes, or scales.
        is_borrowed: Whether it has too few events for any, and takes those of the one with most.
    """

    cause: int
    stratum: int
    events: int
    knots: list[float]
    shapes: list[int]
    is_borrowed: bool


@dataclass(frozen=True)
class TimesByBaseline(Times):
    """Its `knots` are those of all the baselines, as far as a curve's grid can afford them."""

    baselines: tuple[Baseline, ...] = field(default=(), repr=False, hash=False)

    def check(self, rows: Rows) -> None:
        super().check(self._of_any_cause(rows))

    def prepared(self, rows: Rows) -> Rows:
        ready = super().prepared(self._of_any_cause(rows))
        return ready.having(**{CAUSE: rows.arrays["event"]}) if self.causes else ready

    def learnt_from(self, training: Rows, memory: Memory) -> "TimesByBaseline":
        for code, name in enumerate(self.causes, 1):
            if not (training.arrays[CAUSE] == code).any():
                raise InputError(
                    f"No row has the cause {name!r}, so nothing says when it comes. Check its "
                    f"spelling in {self.event_label!r}, or leave it out of causes."
                )
        learnt = super().learnt_from(training, memory)
        found = [vars(own) for own in self._baselines(training, bool(learnt.tied))]
        baselines = tuple(Baseline(**own) for own in memory.setdefault("baselines", found))
        bends = [np.array(own.knots)[np.diff(own.shapes) > 0] for own in baselines]
        knots = np.unique(np.concatenate(bends))
        knots = knots[evenly_spaced(MOST_KNOTS, len(knots))] if len(knots) else knots
        return replace(learnt, knots=tuple(knots), baselines=baselines)

    def before_any(self, rows: Rows) -> "TimesByBaseline":
        """Each baseline has one shape or scale."""
        pairs = product(range(len(self.causes) or 1), range(strata_of(rows).max() + 1))
        baselines = (
            Baseline(cause, stratum, 0, [0.0] * (PIECES - 1), [place] * PIECES, False)
            for place, (cause, stratum) in enumerate(pairs)
        )
        return replace(self, baselines=tuple(baselines))

    @property
    def constants(self) -> dict[str, Any]:
        """Those of the baselines are as (cause, piece, stratum)."""
        shared = {k: v for k, v in super().constants.items() if not k.startswith("knot_")}
        tables = {
            "baseline_knots": [own.knots for own in self.baselines],
            "baseline_shapes": [own.shapes for own in self.baselines],
        }
        shape = len(self.causes) or 1, self.baselines[-1].stratum + 1, -1
        return shared | {k: np.array(v, float).reshape(shape).mT.copy() for k, v in tables.items()}

    def extremes(self, rows: Rows) -> Iterator[tuple[Array, Array]]:
        for own in self.by_cause(rows):
            yield from super().extremes(own)

    def by_cause(self, rows: Rows) -> list[Rows]:
        """The rows as each cause's hazard sees them: censored by any other."""
        if not self.causes:
            return [rows]
        ends, until = recorded_times(rows)[0], rows.arrays["until"]
        return [
            rows.having(
                response=np.where(is_own, rows.response, ends),
                until=np.where(is_own, until, np.inf),
            )
            for is_own in rows.arrays[CAUSE] == np.arange(1, len(self.causes) + 1)[:, None]
        ]

    def _of_any_cause(self, rows: Rows) -> Rows:
        return rows.having(event=np.sign(rows.arrays["event"])) if self.causes else rows

    def _baselines(self, training: Rows, are_tied: bool) -> list[Baseline]:
        strata, found, taken = strata_of(training), [], 0
        for cause, rows in enumerate(self.by_cause(training)):
            times, is_event = typical_times(rows)
            events = [times[is_event & (strata == code)] for code in range(strata.max() + 1)]
            pieces = [self._pieces(own) for own in events]
            largest = max(range(len(events)), key=lambda k: (pieces[k], len(events[k])))
            pieces[largest] = pieces[largest] or 1
            firsts = taken + np.cumsum([0, *pieces])
            for stratum, own in enumerate(events):
                source = stratum if pieces[stratum] else largest
                shapes = firsts[source] + np.arange(PIECES) * pieces[source] // PIECES
                knots, is_borrowed = baseline_knots(events[source], are_tied), source != stratum
                found.append(
                    Baseline(cause, stratum, len(own), knots.tolist(), shapes.tolist(), is_borrowed)
                )
            taken = firsts[-1]
        return found

    def _pieces(self, events: Array) -> int:
        """How many shapes of its own a baseline with these times of events can bear."""
        if len(np.unique(events)) < MIN_COX_TIMES:
            return 0
        counts = [k for k in range(1, PIECES + 1) if PIECES % k == 0] if self.on_hazard else [1]
        return max((k for k in counts if len(events) >= k * EVENTS_PER_PIECE), default=0)


def strata_of(rows: Rows) -> Array:
    return rows.arrays.get(STRATUM, np.zeros(len(rows))).astype(int)
