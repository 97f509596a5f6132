"""`me(x, se)`: a slope on the true value of a predictor that was measured with a known error.

The design matrix holds x as it would without the term. A real row also carries its error. A row
that a question has made up carries none, and so its x is a true value.
"""

from typing import NoReturn

import numpy as np
import pandas as pd

from bayeszoo._support import limits
from bayeszoo._support.arrays import Array
from bayeszoo.data.design import Design
from bayeszoo.data.schema.kinds import Numbers
from bayeszoo.errors import InputError
from bayeszoo.formula.expressions import Expression
from bayeszoo.formula.functions import Function
from bayeszoo.formula.special import Evaluated
from bayeszoo.io.columns import holds_text, pick, plain
from bayeszoo.observation.base import Distribution, Observation
from bayeszoo.observation.measurement.quadrature import STEPS, STEPS_OF_CLASSES
from bayeszoo.observation.measurement.response import GivenMeasurement
from bayeszoo.observation.measurement.true_values import TrueValues
from bayeszoo.observation.measurement.varying import AlongBasis, ByGroup, Varying
from bayeszoo.properties import Part, Parts, Property
from bayeszoo.terms.base import Term
from bayeszoo.terms.group import Group
from bayeszoo.terms.smooth import Smooth

# Each keeps rows by their response, and so changes the population of the true values.
SELECTIONS = ("truncate_below", "truncate_above", "entry")
MAX_EFFECTS, MAX_CELLS = 1_000, 20_000_000


def _has_no_value(x: Array, se: Array, /) -> NoReturn:
    raise ValueError(
        "me() is a term of its own, on the right of '~' and inside no function. For a response "
        "with known errors, give Linear se="
    )


class MeasurementError(Term):
    function, stem, equation = "me", "error", ""
    evaluation = Function(_has_no_value)
    has_say_in = Term.has_say_in | Property.EXACT_PREDICTORS
    properties = Property.TRUE_LIKELIHOOD | Property.INDEPENDENT_ROWS | Property.PARAMETRIC

    @property
    def title(self) -> str:
        return f"{self.label}, whose true values are unknowns"

    @property
    def measured(self) -> Expression:
        return self.call.arguments[0]

    @property
    def error(self) -> Expression:
        return self.call.arguments[1]

    @property
    def predictors(self) -> list[Expression]:
        return [self.measured]

    @property
    def indices(self) -> list[Expression]:
        return [self.error]

    @property
    def fixed_parts(self) -> list[tuple[Expression, ...]]:
        return [(self.measured,)]

    @property
    def relabelled(self) -> dict[Expression, str]:
        return {self.measured: self.label}

    @property
    def reading(self) -> str:
        return f"{self.label} is the slope of the true {self.measured.label}."

    def check_table(self, predictors: list[Expression], table: pd.DataFrame) -> None:
        if not self.measured.is_column:
            raise InputError(
                f"{self.label} takes a column, and then its standard error. Compute "
                f"{self.measured.label} in the table, with its error on the same scale."
            )
        is_measured = pick(table, self.measured.label).notna()
        for name in self.error.columns:
            if (gaps := is_measured & pd.isna(Numbers().read(plain(pick(table, name))))).any():
                raise InputError(
                    f"{self.label} needs the error of every measurement, but {name!r} is missing "
                    f"in row {gaps.idxmax()}. Give 0 for an exact value, or leave the row out."
                )

    def learn(self, training: Evaluated) -> None:
        name = self.measured.label
        if self.measured in training.levels or training.table[name].dtype.kind != "f":
            raise InputError(f"{self.label} needs numbers in {name!r}.")
        if training.table[name].nunique() < 3:
            raise InputError(
                f"{self.label} is for a measured amount, but {name!r} has fewer than three values."
            )

    def encode(self, rows: Evaluated) -> dict[str, Array]:
        return {f"{self.name}_se": np.zeros(len(rows))}

    def observed(self, rows: Evaluated) -> dict[str, Array]:
        given = self.error.evaluate(rows.table, rows.transforms)
        if holds_text(given) or np.asarray(given).dtype.kind not in "iuf":
            raise InputError(f"In {self.label}, the errors must be numbers.")
        if np.shape(given) not in ((), (len(rows),)):
            raise InputError(f"In {self.label}, there must be one error, or one for each row.")
        errors = np.full(len(rows), given, float)
        if len(bad := np.flatnonzero(~np.isfinite(errors) | (errors < 0))):
            raise InputError(
                f"In {self.label}, a standard error must be finite and cannot be negative, but it "
                f"is {errors[bad[0]]:g} in row {rows.table.index[bad[0]]}."
            )
        return {f"{self.name}_se": errors}

    def observed_through(self, inner: Observation, family: Part, design: Design) -> Observation:
        needs = Property.LINEAR_PREDICTOR | Property.TRUE_LIKELIHOOD | Property.FULL_DISTRIBUTION
        needs |= Property.RANDOM_SAMPLE | Property.COMPLETE_TABLE
        Parts([family, design.sampling, design.missing]).require(self.label, needs)
        if getattr(family, "non_smooth", False):
            raise InputError(
                f"{self.label} averages the likelihood over each true value, which is not accurate "
                "where that has a corner, as Laplace noise does. Use errors='student'."
            )
        self._require_one_plain_slope(design)
        self._require_suitable_rows(design)
        position, varying = design.terms.columns_of(self.label)[0], self._varying(design)
        truth = TrueValues.of(self.name, position, design.training, varying)
        self._require_signal(truth)
        is_normal = isinstance(inner, Distribution) and family.has(Property.NORMAL_NOISE)
        steps, name = STEPS_OF_CLASSES if design.response.names else STEPS, self.measured.label
        return GivenMeasurement(inner, {self.label: None}, truth, name, is_normal, steps)

    def _varying(self, design: Design) -> list[Varying]:
        """The true values may go with every other term. Leaving one out would bias the slopes."""
        found, arrays = list[Varying](), design.training.arrays
        for other in design.special:
            if isinstance(other, Smooth):
                found += [AlongBasis(k, arrays[f"{k}_basis"].shape[1]) for k in other.titles]
            elif type(other) is Group:
                self._require_own_measurements(design, other)
                found += _by_group(other, arrays[f"{other.name}_values"])
            elif other is not self and not other.is_fixed:
                written = other.equation if isinstance(other, Group) else other.label
                raise InputError(
                    f"{self.label} cannot be combined with {written}. The true "
                    f"{self.measured.label} is regressed on plain terms, independent groups and "
                    "smooths alone, and leaving a term out would bias the slopes."
                )
        size, what = sum(own.size for own in found), f"roups and weights beside {self.label}"
        advice = f"The true {self.measured.label} has an effect of its own for each."
        limits.require_within(MAX_EFFECTS, size, f"G{what}", advice)
        limits.require_within(MAX_CELLS, size * len(design.training), f"Rows × g{what}", advice)
        return found

    def _require_own_measurements(self, design: Design, term: Group) -> None:
        rows, position = design.training, design.terms.columns_of(self.label)[0]
        inexact = rows.arrays[f"{self.name}_se"] > 0
        codes = rows.arrays[f"{term.name}_codes"][inexact]
        pairs = np.unique(np.c_[codes, rows.predictors[inexact, position]], axis=0)
        if len(pairs) == len(np.unique(codes)) < len(codes):
            raise InputError(
                f"{self.label} takes each row's error to be its own, but {self.measured.label!r} "
                f"is one measurement for all the rows of a group of {term.groups.name!r}. Fit a "
                "table with one row for each group."
            )

    def _require_one_plain_slope(self, design: Design) -> None:
        name, formula = self.measured.label, design.formula
        if self not in design.terms.special:
            raise InputError("me() belongs in the main formula, and not in another parameter's.")
        uses = [f for own in formula.linear_predictors for term in own.terms for f in term]
        uses += [*formula.all_offsets, self.error, *(known for _, known in formula.known)]
        uses += [term.call for term in design.special if term is not self and not term.is_fixed]
        if sum(name in use.columns for use in uses) > 1:
            raise InputError(
                f"{self.label} corrects one straight slope, so {name!r} can be nowhere else in "
                "the model: in no interaction, function, group term or other formula, nor in its "
                "own error."
            )
        if (self.measured,) not in formula.terms:
            raise InputError(f"drop_correlated has left out {name!r}, which {self.label} needs.")
        if set(self.error.columns) & set(formula.response_columns):
            raise InputError(f"In {self.label}, the error cannot depend on the response.")

    def _require_suitable_rows(self, design: Design) -> None:
        name = self.measured.label
        if given := [setting for setting in SELECTIONS if setting in design.auxiliaries]:
            raise InputError(
                f"{self.label} cannot be combined with {given[0]}, since the true {name} of the "
                "rows that were recorded is then no fair sample."
            )
        if design.table[name][design.complete].isna().any():
            raise InputError(
                f"{self.label} cannot take an imputed {name!r} for a measurement. Leave those "
                "rows out."
            )

    def _require_signal(self, truth: TrueValues) -> None:
        """Cochran's Q must exceed its degrees of freedom, which errors alone would give."""
        others, measured, errors = truth.standardised
        if not errors.all():
            return
        beside = ", once the other predictors are allowed for"
        for columns, where in ((others[:, :1], ""), (others, beside)):
            weighted, scores = columns / errors[:, None], measured / errors
            fitted, _, rank, _ = np.linalg.lstsq(weighted, scores)
            if np.sum((scores - weighted @ fitted) ** 2) <= max(len(scores) - int(rank), 1):
                raise InputError(
                    f"In {self.label}, the errors are as large as the whole spread of "
                    f"{self.measured.label!r}{where}, so nothing shows that its true values "
                    "differ. Are they standard errors, in the column's own units?"
                )


def _by_group(term: Group, values: Array) -> list[ByGroup]:
    """Beside an intercept, slopes are of centred columns, so that the effects may be unrelated."""
    centres = values.mean(axis=0) * term.grouping.effects.intercept
    centres[0] = 0
    scales = np.sqrt(np.square(values - centres).mean(axis=0))
    return [
        ByGroup(term.name, len(term.groups.levels), effect, centre, scale or 1.0)
        for effect, (centre, scale) in enumerate(zip(centres, scales, strict=True))
    ]
