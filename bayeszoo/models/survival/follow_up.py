"""How far each stratum's own rows bear out its curve."""

from collections.abc import Iterator
from typing import Self

import numpy as np

from bayeszoo._support.arrays import Array
from bayeszoo.data.design import Design
from bayeszoo.data.hazards.baselines import CAUSE, strata_of
from bayeszoo.data.rows import Rows
from bayeszoo.data.times import causes_of, entries, recorded_times
from bayeszoo.terms.strata import Strata, strata_in

# Strata are a doubt about an average once they make up this part of it.
DOUBTFUL_PART = 1 / 3
# A stratum is late if this share of all the events came before its first row entered.
MISSED_EVENTS = 0.05


class FollowUp:
    """Of each stratum."""

    def __init__(self, design: Design, strata: Strata) -> None:
        rows, self._strata = design.training, strata
        (times, is_event), codes = recorded_times(rows), strata_of(rows)
        self._ends, self._starts = np.outer([0, 1], np.full(len(strata.levels), times.max()))
        np.maximum.at(self._ends, codes, times)
        np.minimum.at(self._starts, codes, entries(rows))
        self._is_empty = np.bincount(codes, is_event) == 0
        each = range(1, len(causes_of(design.response)) + 1)
        counts = [np.bincount(codes, rows.arrays[CAUSE] == cause) for cause in each]
        self._lacks_cause = ~np.all([~self._is_empty, *counts], axis=0)
        early = max(np.quantile(times[is_event], MISSED_EVENTS), self._starts.min())
        self._is_late = self._starts > early

    @classmethod
    def of(cls, design: Design) -> Self | None:
        """If there are strata."""
        return cls(design, strata) if (strata := strata_in(design)) else None

    def doubt(self, rows: Rows, shares: Array, time: float, by_cause: bool) -> str:
        """Any reason not to trust these rows' averaged curve at a time."""
        parts = np.bincount(strata_of(rows), shares, len(self._ends))
        for is_doubtful, reason in self._reasons(time, by_cause):
            if parts @ is_doubtful > DOUBTFUL_PART:
                code = int((parts * is_doubtful).argmax())
                words = self._strata.in_words(code)
                return reason.format(words, start=self._starts[code], end=self._ends[code])
        return ""

    def is_past(self, rows: Rows, times: Array) -> Array:
        """Whether each row's time is after its stratum's last."""
        return times > self._ends[strata_of(rows)]

    def _reasons(self, time: float, by_cause: bool) -> Iterator[tuple[Array, str]]:
        yield self._is_empty, "No row with {} has had an event, so its curve rests on the prior."
        yield (
            self._lacks_cause & by_cause,
            "One of the causes never came with {}, so its incidence there rests on the prior.",
        )
        yield (
            self._is_late,
            "No row with {} entered before {start:,.6g}, so its curve up to then is a guess.",
        )
        yield (
            time > self._ends,
            "The follow-up of the rows with {} ends at {end:,.6g}, and later times are a guess.",
        )
