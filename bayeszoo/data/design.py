"""The Design: everything learnt from the training table that turns rows into arrays."""

from collections.abc import Callable, Collection, Mapping
from copy import copy, deepcopy
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo._support.arrays import Array
from bayeszoo._support.text import counted
from bayeszoo.data import censoring, plausibility, preparation, weighting, zones
from bayeszoo.data.gaps import Gaps
from bayeszoo.data.groups import Groups
from bayeszoo.data.kinds import Dates, Numbers
from bayeszoo.data.known import (
    LABELS,
    MAY_BE_EMPTY,
    OF_THE_RECORD,
    WEIGHTING,
    check_errors,
    known_numbers,
    require_clear_units,
    with_empty_starts,
)
from bayeszoo.data.learning import learn_kinds
from bayeszoo.data.levels import learn_levels
from bayeszoo.data.marked_limits import MarkedLimits, users_columns
from bayeszoo.data.responses import Classes, Derived, Response, classes_or_number
from bayeszoo.data.rows import Rows
from bayeszoo.data.series import Series, outside_series
from bayeszoo.data.terms import Terms, bare_name
from bayeszoo.data.totals import totals_findings
from bayeszoo.errors import InputError, listing
from bayeszoo.formula import surprises
from bayeszoo.formula.expressions import Expression
from bayeszoo.formula.functions import Constants
from bayeszoo.formula.records import formula_from, formula_record
from bayeszoo.formula.terms import Formula, Grouping, by_of
from bayeszoo.io import columns
from bayeszoo.io.parsing import GAP_WORDS

NORMAL_NOISE_ONLY = "it needs the normal noise of Linear. For an amount, model log(y)"


class Design:
    """A formula bound to a training table.

    Levels, transform constants and scales are frozen here, so a new row is encoded the same way
    in any company. All validation of rows happens here too.

    Args:
        formula: The formula's text.
        data: The training table, which is not modified.
        response: Chooses the kind of response, given its label and values.
        baseline: The reference level of factors, by column.
        reserved: Labels that belong to the model's other parameters.
        constants: What was learnt earlier from this same table, the formula's terms included.
        impute: Whether to fill the gaps in predictors, or `"multiple"`.
        drop_correlated: The correlation above which a term is left out.
        parameters: The formulas of a family's own parameters, by name.
        known: By name, the columns that come with the response, or one number for all rows.
        why_no_series: The reason, if the model takes no `ar()`.

    Attributes:
        table: The used columns, typed, with incomplete rows still in place.
        weightless: Which of its rows have a sampling weight of zero. Only the `survey` knows them.
        complete: Which of the others have no gap left after any imputation.
        used: Those rows, each as often as its count says, with times back in their own zones.
        training: Those rows, as arrays.
        gaps: Under multiple imputation, where they are. `used` then has one set of values in them.
        survey: How they were drawn, if they have sampling weights.
        series: What `ar()` has learnt of their times, if the formula has it.
        all_terms: Each linear predictor's terms, by its parameter, with None for η's.
    """

    def __init__(
        self,
        formula: str,
        data: object,
        *,
        response: Callable[[str, Any], Response] = classes_or_number,
        baseline: Mapping[str, Any] | None = None,
        reserved: Collection[str] = (),
        constants: Constants | None = None,
        impute: bool | str = False,
        drop_correlated: float | None = None,
        parameters: Mapping[str, str] | None = None,
        known: Mapping[str, str | float] | None = None,
        why_no_series: str = NORMAL_NOISE_ONLY,
    ) -> None:
        source = columns.as_frame(data)
        self.constants: Constants = deepcopy(constants or {})
        self._marked_limits = MarkedLimits(known or {}, response)
        if "terms" in self.constants:
            self.formula = formula_from(self.constants["terms"])
        else:
            parsed = Formula.of_model(formula, users_columns(source), parameters or {}, known or {})
            plausibility.require_plausible_table(parsed, source)
            self.formula, source = self._marked_limits.in_training(parsed, source)
            self.constants["terms"] = formula_record(self.formula)
        if self.formula.series and why_no_series:
            raise InputError(f"{self.formula.series.label} does not apply: {why_no_series}.")
        self.known = dict(self.formula.known)
        require_clear_units(self.formula)
        for name in self.formula.mentioned:
            columns.pick(source, name)
        self.kinds, self.findings = learn_kinds(self.formula, source)
        plausibility.require_plausible_factors(self.formula, self.kinds)
        # In the table's own order, so that '.' means the same when a saved fit is opened.
        self.table = self._typed(
            source, [name for name in source.columns if name in self.kinds], copy=True
        )
        if constants is None:  # a saved table's times are in UTC already
            self._learn_zones(source)
        time_zones = self.constants.get("time_zones", {})
        self.kinds |= {name: Dates(zone) for name, zone in time_zones.items()}
        self.weightless = self._weightless()
        weighty = self.table[~self.weightless] if self.weightless.any() else self.table
        self.gaps: Gaps | None = None
        if impute and "impute" not in self.constants:
            self.constants["impute"] = preparation.learn_fills(
                self.formula, self.expanded(weighty), impute == "multiple"
            )
        if impute and impute != "multiple":
            self.findings += preparation.imputation_finding(weighty, self.constants["impute"])
        filled = self._filled(self.table)
        required = filled.drop(columns=self.formula.columns_giving(MAY_BE_EMPTY))
        self.complete: Array = required.notna().all(axis=1).to_numpy() & ~self.weightless
        self.findings += preparation.dropped_rows_finding(
            required[~self.weightless],
            self.complete[~self.weightless],
            source.attrs.get(GAP_WORDS, {}),
        )
        self.findings += totals_findings(self.table, self.complete, source)

        used = self._with_starts(self.table) if impute == "multiple" else filled
        used = used if self.complete.all() else used[self.complete]
        self.used = used = self.expanded(zones.restored(used, time_zones))
        self.survey = self._survey(used) if "sampling_weights" in self.known else None
        if self.survey and constants is None:
            self.survey.require_spread()
        if impute == "multiple":
            self.gaps = Gaps(self.formula, used, self.constants["impute"])
            self.findings += self.gaps.findings()
            if "first_guess" not in self.constants:
                self.constants["first_guess"] = self.gaps.first_guess()
            self.used = used = self.gaps.holding(self.constants["first_guess"])
        values = {factor: self.values(factor, used) for factor in self.formula.factors}
        if drop_correlated:
            found = preparation.correlated_terms(self.formula, values, drop_correlated)
            dropped = self.constants.setdefault("drop_correlated", found)
            self.formula, findings = preparation.without_terms(self.formula, dropped)
            self.findings += findings
        self.levels = learn_levels(values, baseline or {})
        if self.formula.response is not None:
            outcome = self.values(self.formula.response, used, single=True)
            self.response = response(self.formula.response.label, outcome)
            plausibility.require_plausible_classes(self.response.label, self.kinds, self.table)
        else:
            self.response = Derived("")
        evaluated, reserved = _Evaluated(self, used, values), {"Intercept", *reserved}
        self.series: Series | None = None
        if call := self.formula.series:
            state = self.constants.setdefault(call.label, {})
            self.series = Series.learnt(call, *self._times_and_series(used), used, state)
            reserved.add("rho")
        self.all_terms: dict[str | None, Terms] = {
            name: Terms(own, f"{name}_" if name else "", evaluated, self.levels, reserved)
            for name, own in [(None, self.formula), *self.formula.parameters]
        }
        arrays = {k: v for terms in self.all_terms.values() for k, v in terms.training.items()}
        arrays |= self._places_in_series(used)
        self.training = self._with_response(encoded := Rows(used.index, arrays), used)
        # The arrays that come with the response, under the names that a likelihood knows.
        self.brought = [name for name in self.training.arrays if name not in {*arrays, "response"}]
        if self.formula.response is not None:
            learnt = self.response.learnt_from(self.training, self.constants)
            if learnt is not self.response:  # what it has learnt may change how it reads a row
                self.response = learnt
                self.training = self._with_response(encoded, used)
        if self.survey:
            self.training = self.training.having(multiplicity=self.survey.weights)
            factors = {bare_name(factor): values[factor] for factor in self.levels}
            self.findings += self.survey.findings(factors, bool(self.formula.all_groupings))
        for text in (formula, *(parameters or {}).values()):
            self.findings += surprises.ignored_powers(text, self.levels)
        self.findings += surprises.assumed_periods(self.formula, self.constants)

    @property
    def terms(self) -> Terms:
        """Those of η. The next few properties are theirs."""
        return self.all_terms[None]

    @property
    def labels(self) -> tuple[str, ...]:
        return self.terms.labels

    @property
    def means(self) -> Array:
        return self.terms.geometry.means

    @property
    def scales(self) -> Array:
        return self.terms.geometry.scales

    @property
    def groups(self) -> Mapping[Grouping, Groups]:
        return self.terms.groups

    @property
    def classes(self) -> Classes:
        """The response, for a model that has made it one of classes."""
        assert isinstance(self.response, Classes)
        return self.response

    @property
    def may_be_censored(self) -> bool:
        return not self.known.keys().isdisjoint(OF_THE_RECORD)

    @property
    def empty_classes(self) -> list[str]:
        present = set(np.unique(self.training.response)) if self.response.names else set()
        return [name for code, name in enumerate(self.response.names) if code not in present]

    def require_response(self, what: str) -> None:
        if self.formula.response is None:
            raise InputError(f"{what} needs a model with a response.")

    def require_no_survey(self, what: str) -> None:
        if self.survey:
            raise InputError(
                f"{what} needs a true likelihood, and sampling_weights give only a "
                "pseudo-likelihood. Use bz.cross_validate."
            )

    @property
    def is_imputed(self) -> bool:
        """Whether a fit pools several imputations."""
        return bool(self.gaps and self.gaps.positions)

    def require_not_imputed(self, what: str, advice: str) -> None:
        if self.is_imputed:
            raise InputError(
                f"{what} needs one complete table, and impute='multiple' makes many. {advice}"
            )

    def require_plain(self, what: str, advice: str) -> None:
        if self.formula.has_latent_terms:
            raise InputError(f"{what} takes no group terms or smooths. {advice}")
        for factor in self.levels:
            if factor.function == "mo":
                raise InputError(f"{what} takes no {factor.label}. For free levels, write C().")

    def require_columns_alone(self, model: str, *, response: bool) -> None:
        """For a model that takes columns as inputs, and not as terms of a linear predictor."""
        formula = self.formula
        self.require_plain(model, "Name the columns alone.")
        if (formula.response is not None) != response:
            example = (
                "a response, as in 'y ~ a + b'" if response else "no response: write '~ a + b'"
            )
            raise InputError(f"{model} takes {example}.")
        if formula.offsets or not (formula.intercept and self.labels):
            raise InputError(f"{model} needs one or more columns, with no offset, '0 +' or '- 1'.")

    def require_numbers_alone(self, model: str) -> None:
        """For a model of the columns themselves, with no response."""
        self.require_columns_alone(model, response=False)
        constant = np.array(self.labels)[np.ptp(self.training.predictors, axis=0) == 0]
        if unfit := [*map(bare_name, self.levels), *constant]:
            raise InputError(f"{model} takes numbers that vary. Leave out {listing(unfit)}.")

    def read(self, data: object, *, with_response: bool = False) -> tuple[Rows, Array]:
        """Encode new rows: those that have no gap, and a mask of which these are.

        Without the response, the columns that it brings may be left out, and are then NaN.
        """
        source = columns.as_frame(data)
        if with_response:
            source = self._marked_limits.in_new_rows(self.formula, source)
        needed = self.formula.columns if with_response else self.formula.predictor_columns
        unused = self.formula.columns_giving(WEIGHTING + (() if with_response else OF_THE_RECORD))
        needed = [name for name in needed if name not in unused]
        optional = [k for k in self.formula.known_columns if k in source and k not in unused]
        table = self.typed(source, [*needed, *optional])
        required = [k for k in needed if k not in self.formula.columns_giving(MAY_BE_EMPTY)]
        complete = table[required].notna().all(axis=1).to_numpy()
        if not complete.any():
            return self.training[:0], complete
        table = table if complete.all() else table[complete]
        rows = self.encode(table, {}).having(**self._places_in_series(table))
        return self._with_response(rows, table) if with_response else rows, complete

    def expanded(self, table: pd.DataFrame) -> pd.DataFrame:
        """With each row as often as its count says, if the model has counts."""
        if "counts" not in self.known:
            return table
        name = self.known["counts"].label
        if name not in self.formula.columns_giving(["counts"]):
            raise InputError(f"{name!r} holds the counts, so it cannot also be in the model.")
        return weighting.expanded(table, name, Numbers().read(columns.pick(table, name)))

    def sampling_weights(self, source: pd.DataFrame) -> Array:
        """Those of any table's rows, as they were given."""
        weights = self.known["sampling_weights"]
        if absent := [name for name in weights.columns if name not in source]:
            raise InputError(
                f"These rows need their sampling_weights, {absent[0]!r}. If all had the same "
                "chance, fill that column with ones."
            )
        table = self.with_gaps(source, list(weights.columns))
        return weighting.checked_weights(
            known_numbers("sampling_weights", weights, table), source.index
        )

    def shares(self, positions: Array) -> Array:
        """What each of these training rows counts for in an average over them."""
        weights = self.training.multiplicity[positions]
        return weights / weights.sum()

    def typed(self, source: pd.DataFrame, names: list[str]) -> pd.DataFrame:
        """These columns of new rows, read as in training, with any gaps that are to be filled."""
        table = self.with_gaps(source, names)
        return self._with_starts(table) if self.gaps else self._filled(table)

    def with_gaps(self, source: pd.DataFrame, names: list[str]) -> pd.DataFrame:
        return self._typed(source, names, copy=False)

    def training_as(self, table: pd.DataFrame, positions: Array) -> Rows:
        """The training rows at these positions, if their predictors had been the table's."""
        return self.training[positions].having(**self._of_terms(table, {}))

    def completed_by(self, fills: Mapping[str, Array]) -> "Design":
        """With these values in the gaps. All that was learnt, and so every prior, stays."""
        assert self.gaps
        other = copy(self)
        other.constants = self.constants | {"imputed": dict(fills)}
        other.used = self.gaps.holding(fills)
        other.training = self.training_as(other.used, np.arange(len(self.used)))
        return other

    def encode(self, table: pd.DataFrame, fixed: Mapping[Expression, Any]) -> Rows:
        """Encode typed, complete rows, with some factors' values given and not computed.

        Such rows may never have been, so unlike those of `read` they have no place in a series.
        """
        arrays = self._of_terms(table, fixed) | self._known(table, OF_THE_RECORD)
        arrays |= outside_series(len(table)) if self.series else {}
        return self._checked(Rows(table.index, arrays))

    def _places_in_series(self, table: pd.DataFrame) -> dict[str, Array]:
        return self.series.arrays(*self._times_and_series(table)) if self.series else {}

    def _times_and_series(self, table: pd.DataFrame) -> tuple[Array, Any]:
        call = self.formula.series
        assert call
        by = by_of(call)
        return self.values(call, table), by and self.values(by, table, single=True)

    def _of_terms(self, table: pd.DataFrame, fixed: Mapping[Expression, Any]) -> dict[str, Array]:
        values = {
            f: fixed[f] if f in fixed else self.values(f, table) for f in self.formula.factors
        }
        evaluated = _Evaluated(self, table, values)
        return {k: v for t in self.all_terms.values() for k, v in t.encode(evaluated).items()}

    def _with_response(self, rows: Rows, table: pd.DataFrame) -> Rows:
        if self.formula.response is None:
            return rows
        outcome = self.values(self.formula.response, table, single=True)
        rows = rows.having(**self._known(table), response=self.response.encode(outcome))
        return self._checked(censoring.at_limits(rows))

    def _checked(self, rows: Rows) -> Rows:
        check_errors(rows)
        self.response.check(rows)
        return self.response.prepared(rows)

    def _known(self, table: pd.DataFrame, ignored: Collection[str] = ()) -> dict[str, Array]:
        absent = np.full(len(table), np.nan)
        return {
            name: absent if name in ignored else known_numbers(name, expression, table)
            for name, expression in self.known.items()
            if name not in WEIGHTING
        }

    def _weightless(self) -> Array:
        if "sampling_weights" in self.known and self.constants.setdefault("needs_weight", True):
            return self.sampling_weights(self.table) == 0
        return np.zeros(len(self.table), bool)

    def _survey(self, used: pd.DataFrame) -> weighting.Survey:
        names = {name: self.known[name].label for name in LABELS if name in self.known}
        parts = self.expanded(self.table[self.complete]), self.table[~self.complete]
        labels = pd.concat(parts)[list(names.values())].set_axis(list(names), axis=1)
        return weighting.Survey.of(self.sampling_weights(used), labels)

    def _typed(self, source: pd.DataFrame, names: list[str], *, copy: bool) -> pd.DataFrame:
        typed = {name: self.kinds[name].read(columns.pick(source, name)) for name in names}
        return pd.DataFrame(typed, index=source.index, copy=copy)

    def _learn_zones(self, source: pd.DataFrame) -> None:
        if names := [name for name, kind in self.kinds.items() if isinstance(kind, Dates)]:
            found = {name: zones.zone_of(columns.plain(source[name])) for name in names}
            self.constants["time_zones"] = found

    def _with_starts(self, table: pd.DataFrame) -> pd.DataFrame:
        applies = "until" in self.known and self.constants.setdefault("empty_starts", True)
        return with_empty_starts(self.formula, table) if applies else table

    def _filled(self, table: pd.DataFrame) -> pd.DataFrame:
        table = self._with_starts(table)
        return table.fillna(self.constants["impute"]) if "impute" in self.constants else table

    def values(self, expression: Expression, table: pd.DataFrame, single: bool = False) -> Any:
        """An expression's values: a factor, a vector of numbers, or a basis of several."""
        values = expression.evaluate(table, self.constants)
        if isinstance(values, pd.Categorical):
            return values
        try:
            numbers = np.asarray(
                list(values.values()) if isinstance(values, dict) else values, float
            )
        except (TypeError, ValueError):
            numbers = np.empty(0)
        numbers = numbers.T if isinstance(values, dict) else numbers
        if numbers.shape[:1] != (len(table),) or (single and numbers.ndim > 1):
            raise InputError(f"{expression.label!r} does not give one value for each row.")
        bad = np.flatnonzero(~np.isfinite(numbers.reshape(len(table), -1)).all(axis=1))
        if len(bad):
            inputs = ", ".join(
                f"{name} = {table[name].iloc[bad[0]]}" for name in expression.columns
            )
            raise InputError(
                f"{expression.label!r} is not a finite number on {counted(len(bad), 'row')}, "
                f"such as row {table.index[bad[0]]}, where {inputs}."
            )
        return values if numbers.ndim > 1 or (single and values.dtype == bool) else numbers


class _Evaluated:
    """A design's expressions on some rows, with factors coded by the training levels."""

    def __init__(self, design: Design, table: pd.DataFrame, values: Mapping[Expression, Any]):
        self._design, self._table = design, table
        self.factors = dict(values) | {
            factor: pd.Series(columns.recode(values[factor], levels, bare_name(factor)))
            for factor, levels in design.levels.items()
        }

    def __len__(self) -> int:
        return len(self._table)

    def basis(self, expression: Expression) -> Array:
        return self._design.values(expression, self._table)

    def vector(self, expression: Expression) -> Any:
        return self._design.values(expression, self._table, single=True)
