"""What a study records of times to an event, which depends on how long it follows its rows."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo._support.arrays import Array
from bayeszoo.data.design import Design
from bayeszoo.data.schema.kinds import Numbers
from bayeszoo.errors import InputError, require_between
from bayeszoo.io.columns import as_levels, pick
from bayeszoo.models.families.survival import Survival
from bayeszoo.models.unobserved import observed_columns
from bayeszoo.planning.simulation.columns import Solved


class FollowUp:
    """A row is followed to an end of its own, or under `until` examined at some visits.

    Args:
        design: Has the model's own `known` settings.
        rows: Those to be simulated, each with its `entry`.
    """

    def __init__(
        self, model: Survival, design: Design, rows: pd.DataFrame, entry: Array, given: Any
    ) -> None:
        self._model, self._entry, self._visits = model, entry, None
        known, observed = dict(design.formula.known), observed_columns(design.formula)
        if isinstance(given, str) and given in observed:
            raise InputError(
                f"{given!r} is simulated, so follow_up needs a column of another name."
            )
        if model.until is not None:
            self._visits = _visits(given)
            given = self._visits[-1]
        self._ends = _ends(given, rows)
        if (negative := np.flatnonzero(entry < 0)).size:
            raise InputError(f"Row {rows.index[negative[0]]} has a negative entry.")
        if (early := np.flatnonzero(self._ends <= entry)).size:
            raise InputError(
                f"follow_up ends at {self._ends[early[0]]:g} in row {rows.index[early[0]]}, which "
                f"is not after its {'entry' if model.entry else 'start'}, {entry[early[0]]:g}."
            )
        self._event = None
        if "event" in known and (event := known["event"]).columns:
            self._event = Solved(event, [k for k in event.columns if k in observed], rows)
        elif "event" in known and given is not None:
            raise InputError(
                "With follow_up some rows are censored, so event must name a column to say which, "
                "as in event='died'."
            )
        if model.causes and given is not None and not model.censored:
            raise InputError("With follow_up, causes need a code for the rest, as in censored=0.")

    def recorded(self, times: Array, causes: Array) -> tuple[Array, dict[str, Any]]:
        """The response, and the other columns by name. Causes are counted from one."""
        if not (times > self._entry).all():
            raise InputError(
                "This truth gives a hazard so high that an event rounds to its row's start. Are "
                "the true values on the scale of the model's summary?"
            )
        is_seen, model = times <= self._ends, self._model
        columns: dict[str, Any] = {}
        if self._event:
            codes = (causes * is_seen).astype(int)
            if model.causes:
                names = as_levels([*(model.censored or model.causes)[:1], *model.causes])
                codes = np.array(names)[codes]
            columns[self._event.column] = self._event.values(codes)
        if self._visits is None:
            return np.minimum(times, self._ends), columns
        passed = np.searchsorted(self._visits, times)
        columns[str(model.until)] = np.r_[self._visits, np.nan][passed]
        return np.maximum(np.r_[0, self._visits][passed], self._entry), columns


def _ends(given: Any, rows: pd.DataFrame) -> Array:
    if isinstance(given, str):
        ends = Numbers().read(pick(rows, given))
        return np.where(np.isnan(ends), np.inf, ends)
    if given is not None and not isinstance(given, Real):
        raise InputError(
            f"follow_up must be a time or the name of a column of times, not {given!r}. Only a "
            "model with until takes a list of visits."
        )
    if given is not None:
        require_between("follow_up", given)
    return np.full(len(rows), np.inf if given is None else float(given))


def _visits(given: Any) -> Array:
    if np.ndim(given) != 1 or not len(given):
        raise InputError(
            "With until, an event is only known to lie between two visits. List their times, as "
            "in follow_up=[6, 12, 18]."
        )
    for time in given:
        require_between("Each time in follow_up", time)
    return np.unique(np.array(given, float))
