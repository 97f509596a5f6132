"""The Design: a formula bound to a training table."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayeszoo._support.arrays import Array
from bayeszoo.data.auxiliary import Auxiliary
from bayeszoo.data.encoder import Encoder, Evaluated
from bayeszoo.data.missing.base import MissingValues
from bayeszoo.data.responses import Classes
from bayeszoo.data.rows import Rows
from bayeszoo.data.sampling import Sampling
from bayeszoo.data.schema.codings import as_in_training
from bayeszoo.data.schema.kinds import Kind, read_columns
from bayeszoo.data.schema.value_labels import codes_advice, offering_codes
from bayeszoo.data.schema.whereabouts import Whereabouts
from bayeszoo.data.state import State
from bayeszoo.data.terms import Terms, bare_name
from bayeszoo.errors import InputError, listing
from bayeszoo.findings import Finding
from bayeszoo.formula.groups import Groups
from bayeszoo.formula.special import Blocks, Ordering, SpecialTerm
from bayeszoo.formula.terms import Formula, Grouping
from bayeszoo.io import columns
from bayeszoo.properties import Parts, Property


@dataclass(frozen=True, eq=False)
class Design(Encoder):
    """The training rows, and all that is needed to read others like them.

    Attributes:
        read_response: Puts numbers in new rows' responses, where cells say more than a number.
        table: The used columns, typed, with incomplete rows still in place.
        excluded: Which of its rows have no say, as with a weight of zero.
        complete: Which of the others have no missing value that cannot be filled.
        used: Those rows, each as often as its count says, with times back in their own zones.
        training: Those rows, as arrays.
        auxiliary_arrays: Those that come with the response, under the names a likelihood knows.
    """

    kinds: Mapping[str, Kind]
    read_response: Callable[[Formula, pd.DataFrame], pd.DataFrame]
    table: pd.DataFrame
    excluded: Array
    complete: Array
    used: pd.DataFrame
    missing: MissingValues
    sampling: Sampling
    training: Rows
    auxiliary_arrays: list[str]
    findings: list[Finding]
    state: State
    whereabouts: Whereabouts

    @property
    def parts(self) -> Parts:
        return Parts([self.sampling, self.missing, *self.special])

    @property
    def source_columns(self) -> tuple[str, ...]:
        """The names of all the columns of the user's table. Older saved fits have none."""
        return self.state.source_columns

    @property
    def column_labels(self) -> Mapping[str, str]:
        """By name, the descriptions that came with the table, for the used columns that had one."""
        return self.state.column_labels

    @property
    def special(self) -> list[SpecialTerm]:
        """The special terms of all the linear predictors."""
        return [term for terms in self.all_terms.values() for term in terms.special]

    def special_of[T: SpecialTerm](self, kind: type[T]) -> list[T]:
        return [term for term in self.special if isinstance(term, kind)]

    def ordering(self, rows: Rows) -> Ordering | None:
        """Where encoded rows lie in time, if some term says."""
        return next(filter(None, (term.ordering(rows.arrays) for term in self.special)), None)

    def blocks(self, table: pd.DataFrame, most: float) -> Blocks | None:
        """Typed rows in blocks of space, if some term says where they lie."""
        rows = Evaluated(table, self.transforms, {}, {})
        return next(filter(None, (term.blocks(rows, most) for term in self.special)), None)

    @property
    def layout(self) -> State:
        """What a fit to some of the rows starts from. It holds nothing of the response."""
        kept = (term.layout(self.transforms) for term in self.special)
        return State(transforms={call: learnt for own in kept for call, learnt in own.items()})

    def people(self, rows: Rows) -> pd.Series | None:
        """Whose each of these training rows is, if some term makes theirs one observation."""
        found = (term.people(rows.arrays) for term in self.special)
        return next((people for people in found if people is not None), None)

    @property
    def needed_to_simulate(self) -> list[str]:
        """The auxiliary arrays that a new response depends on, such as its trials."""
        return [
            k
            for k, a in self.auxiliaries.items()
            if k in self.auxiliary_arrays and not a.is_of_recording
        ]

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
    def empty_classes(self) -> list[str]:
        present = set(np.unique(self.training.response)) if self.response.names else set()
        return [name for code, name in enumerate(self.response.names) if code not in present]

    def require_response(self, what: str) -> None:
        if self.formula.response is None:
            raise InputError(f"{what} needs a model with a response.")

    def require_columns_alone(self, model: str, *, response: bool) -> None:
        """For a model that takes columns as inputs, and not as terms of a linear predictor."""
        formula = self.formula
        needs = Property.INDEPENDENT_ROWS | Property.FIXED_EFFECTS
        self.parts.require(model, needs, "Name the columns alone.")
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
            message = f"{model} takes numbers that vary. Leave out {listing(unfit)}."
            labelled = [k for k in map(bare_name, self.levels) if k in self.state.codings]
            raise InputError(f"{message} {codes_advice(labelled[0])}" if labelled else message)

    def read(self, data: object, *, with_response: bool = False) -> tuple[Rows, Array]:
        """Encode new rows: those that have no gap, and a mask of which these are.

        Without the response, the columns that it brings may be left out, and are then NaN.
        """
        source, formula = columns.as_frame(data), self.formula
        if with_response:
            source = self.read_response(formula, source)

        def is_unused(auxiliary: Auxiliary) -> bool:
            is_ignored = auxiliary.is_of_recording and not with_response
            return is_ignored or not auxiliary.reaches_likelihood

        unused = self.auxiliaries.columns_only_for(is_unused)
        needed = formula.columns if with_response else formula.predictor_columns
        needed = [name for name in needed if name not in unused]
        optional = [k for k in formula.known_columns if k in source and k not in unused]
        table = self.typed(source, [*needed, *optional])
        may_be_empty = self.auxiliaries.columns_only_for(lambda auxiliary: auxiliary.may_be_empty)
        complete = (
            table[[k for k in needed if k not in may_be_empty]].notna().all(axis=1).to_numpy()
        )
        if not complete.any():
            return self.training[:0], complete
        table = table if complete.all() else table[complete]
        rows = self.encode_observed(table)
        return self.with_response(rows, table) if with_response else rows, complete

    def shares(self, positions: Array) -> Array:
        """What each of these training rows counts for in an average over them."""
        weights = self.training.multiplicity[positions]
        return weights / weights.sum()

    def typed(self, source: pd.DataFrame, names: list[str]) -> pd.DataFrame:
        """These columns of new rows, read as in training, with any gaps that are to be filled."""
        return self.missing.prepared(self.auxiliaries.filled(self.as_typed(source, names)))

    def as_typed(self, source: pd.DataFrame, names: list[str]) -> pd.DataFrame:
        source = as_in_training(self.state.codings, source, names)
        with offering_codes(source):
            return read_columns(self.kinds, source, names)

    def training_as(self, table: pd.DataFrame, positions: Array) -> Rows:
        """The training rows at these positions, if their predictors had been the table's."""
        return self.training[positions].having(**self._of_terms(table, {}))
