"""One regression's response on some rows, as a function of its true values."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo._support.arrays import Array
from bayeszoo.data.amounts import Amounts, Shares
from bayeszoo.data.design import Design
from bayeszoo.data.hazards.baselines import CAUSE
from bayeszoo.data.responses import LIMITS, Classes
from bayeszoo.data.rows import Rows
from bayeszoo.data.times import causes_of, entries
from bayeszoo.errors import InputError, listing
from bayeszoo.formula.terms import response_of
from bayeszoo.io.columns import pick
from bayeszoo.models.base import Model
from bayeszoo.models.families.base import Regression, outcome_of
from bayeszoo.models.families.survival import Survival
from bayeszoo.models.survival.outcome import BaselinesOutcome
from bayeszoo.models.unobserved import Unobserved, observed_columns
from bayeszoo.planning.simulation.columns import Solved
from bayeszoo.planning.simulation.effects import drawn_anew
from bayeszoo.planning.simulation.follow_up import FollowUp
from bayeszoo.planning.simulation.pilots import read_as_in_pilot, with_levels_of
from bayeszoo.planning.simulation.truths import Pilot, Stated, Values
from bayeszoo.predictor import Predictor


class Responses:
    """Draws the response of each complete row, and writes it into the table.

    Attributes:
        design: What the true values are measured by: a pilot's, or else that of the rows.
        rows: The complete ones, as arrays, each as often as its count says.
        table: The user's rows, likewise.
    """

    def __init__(
        self, model: Model, frame: pd.DataFrame, truth: Stated | Pilot, follow_up: Any
    ) -> None:
        self._model, self._classes = model, None
        if isinstance(truth, Pilot):
            self.design, self.rows, own = read_as_in_pilot(model, truth, frame)
            frame, self._classes = with_levels_of(truth, frame), _classes_of_pilot(truth.design)
        else:
            assert isinstance(model, Regression)
            if model.classifies:
                self._classes = _classes_named(model, frame, truth)
            named = None if self._classes is None else self._classes.categories.tolist()
            self.design = own = model.design(Unobserved(frame, named))
            self.rows = own.training
        _require_no_imputing(model, own)
        if self.design.response.discrete:
            _require_whole_limits(self.rows)
        self.outcome = outcome_of(model, self.design)
        self._predictors: Callable[[Values], Predictor] | None = None

        counted = own.auxiliaries.expanded(own.table.reset_index(drop=True))
        self.table, self.is_complete = own.auxiliaries.expanded(frame), own.complete[counted.index]
        complete, formula = self.table[self.is_complete], self.design.formula
        assert formula.response
        unknown = [k for k in formula.response_columns if k in observed_columns(formula)]
        self._response, self._follow_up = Solved(formula.response, unknown, complete), None
        if isinstance(model, Survival):
            self._follow_up = FollowUp(model, self.design, complete, entries(self.rows), follow_up)
        elif follow_up is not None:
            raise InputError(
                f"follow_up is for the times of a Survival, and {model.title} has none. For other "
                "limits, give the model censor_above or censor_below."
            )

    def columns(
        self,
        draw: Values,
        rng: np.random.Generator,
        given: Mapping[str, Array] | None = None,
        scores: Array | None = None,
    ) -> dict[str, Any]:
        """Those of the table that one study observes, under one draw of the variables.

        Args:
            given: Group effects that are shared with other responses, as the rows' arrays.
            scores: Normal noise that is shared with them, for each complete row.
        """
        draw, rows = self._with_effects(draw, self.rows.having(**given or {}), rng)
        predictor = self._predictor(draw)
        if scores is None:
            drawn = predictor.replicate(rows, rng)[0]
        else:
            deviations = np.sqrt(2 * predictor.noise_cumulant(rows, 1.0))
            drawn = (predictor.estimate(rows) + deviations * scores)[0]
        others: dict[str, Any] = {}
        if self._follow_up:
            drawn, others = self._follow_up.recorded(drawn, self._causes(drawn, draw, rows, rng))
        own = {self._response.column: self._response.values(self._decoded(drawn))}
        return {name: self._with_gaps(values) for name, values in (own | others).items()}

    def _with_effects(
        self, draw: Values, rows: Rows, rng: np.random.Generator
    ) -> tuple[Values, Rows]:
        if not (outcome := self.outcome):
            return draw, rows
        draw = dict(draw)
        for term in (term for part in outcome.latent.values() for term in part):
            draw[term.name], arrays = drawn_anew(term, draw, rows, rng)
            rows = rows.having(**arrays)
        if (measured := outcome.measurement) and measured.truth.variable not in draw:
            draw[measured.truth.variable] = measured.truth.measurements.draw(rng, 1)
        return draw, rows

    def _predictor(self, draw: Values) -> Predictor:
        if not self.outcome:
            return self._model.predictor(self.design, draw)
        self._predictors = self._predictors or self.outcome.predictors(draw)
        return self._predictors(draw)

    def _causes(self, times: Array, draw: Values, rows: Rows, rng: np.random.Generator) -> Array:
        if not causes_of(self.design.response):
            return np.ones(len(times))
        assert isinstance(self.outcome, BaselinesOutcome)
        ended = rows.having(response=times, until=times)
        return self.outcome.with_causes(ended, draw, rng).arrays[CAUSE]

    def _decoded(self, drawn: Array) -> Any:
        response = self.design.response
        if isinstance(response, Amounts):  # a draw can round to an end that a fit would refuse
            least = 0.0 if response.has_zeros else np.finfo(float).tiny
            return drawn.clip(least, np.nextafter(1, 0) if isinstance(response, Shares) else None)
        if not isinstance(response, Classes):
            return drawn
        values = response.decode(drawn.astype(int))
        return values if self._is_plain else pd.Categorical(values, dtype=self._classes)

    @cached_property
    def _is_plain(self) -> bool:
        """Whether the classes are 0 and 1, or False and True, which are better as themselves."""
        assert self._classes is not None
        return self._classes.categories.tolist() == [0, 1] and not self._classes.ordered

    def _with_gaps(self, values: Any) -> Any:
        if self.is_complete.all():
            return values
        column = pd.Series(values, np.flatnonzero(self.is_complete))
        column = column.astype("boolean") if column.dtype == bool else column
        return column.reindex(range(len(self.table))).array


def _classes_named(model: Regression, frame: pd.DataFrame, truth: Stated) -> pd.CategoricalDtype:
    label, declared = getattr(response_of(model.formula), "label", ""), []
    if label in frame and isinstance(dtype := pick(frame, label).dtype, pd.CategoricalDtype):
        declared = dtype.categories.tolist()
    classes = list(model.classes_named(truth.given, declared))
    kind = model.response(label, pd.Categorical(classes, classes, ordered=True))
    return pd.CategoricalDtype(classes, getattr(kind, "ordered", False))


def _classes_of_pilot(design: Design) -> pd.CategoricalDtype | None:
    """In the order in which it encodes them, from which a fit finds the same one again."""
    if not isinstance(response := design.response, Classes):
        return None
    return pd.CategoricalDtype(response.levels, response.ordered)


def _require_whole_limits(rows: Rows) -> None:
    for name in filter(rows.arrays.__contains__, LIMITS):
        limits = np.where(np.isfinite(rows.arrays[name]), rows.arrays[name], 0)
        if (row := rows.first(limits % 1 != 0)) is not None:
            raise InputError(
                f"A limit on counts must be a count, but {name} is {limits[row]:g} in row "
                f"{rows.index[row]}."
            )


def _require_no_imputing(model: Model, design: Design) -> None:
    """Without it, a row with a gap is left with no response, and is dropped as it would be."""
    if model.impute and not (design.complete | design.excluded).all():
        first = design.table.index[~(design.complete | design.excluded)][:1]
        raise InputError(
            f"A response is drawn from its row's predictors, but row {listing(first)} has a gap. "
            "To see what imputing costs, simulate complete rows, and then empty some cells."
        )
