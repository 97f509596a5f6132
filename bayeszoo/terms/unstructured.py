"""`unstr(visit, by=id)`: whose each row is, and from which visit."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from bayeszoo._support.arrays import Array
from bayeszoo._support.text import counted
from bayeszoo.data.design import Design
from bayeszoo.errors import InputError, listing
from bayeszoo.formula.expressions import Expression
from bayeszoo.formula.functions import Function
from bayeszoo.formula.groups import codes_among, group_names
from bayeszoo.formula.special import Evaluated
from bayeszoo.observation.base import Observation
from bayeszoo.observation.unstructured import PERSON, VISIT, UnstructuredNoise
from bayeszoo.properties import Part, Property
from bayeszoo.terms.base import Term, require_plain_noise

# With this many, there are 105 correlations.
MAX_VISITS = 15
MIN_ROWS = 3  # at each visit
ROUNDING = 1e-9  # as a share of the response's spread


class Unstructured(Term):
    """Noise with any covariance between the visits of one person.

    Attributes:
        visits: Their names, in the order of the column's levels or values.
        names: Those of the people.
    """

    function, stem, equation = "unstr", "visits", ""
    evaluation = Function(lambda visit, /, *, by=None: visit, numeric=False)
    properties = Property.TRUE_LIKELIHOOD | Property.PARAMETRIC | Property.FIXED_EFFECTS

    @property
    def visit(self) -> Expression:
        return self.call.arguments[0]

    @property
    def person(self) -> Expression:
        if self.by is None:
            raise InputError(
                f"{self.label} must be told whose each row is: unstr({self.visit.source}, by=id)."
            )
        return self.by

    @property
    def indices(self) -> list[Expression]:
        return []

    @property
    def labels(self) -> list[Expression]:
        return [self.visit, self.person]

    def learn(self, training: Evaluated) -> None:
        self.visits = _in_order(group_names([training.vector(self.visit)])[1])
        visits = self.encode(training)[VISIT]
        people, self.names = group_names([training.vector(self.person)])
        self._require_shared_visits(visits)
        pairs = pd.Series(people * len(self.visits) + visits)
        if (repeated := pairs.duplicated()).any():
            first, second = np.flatnonzero(pairs == pairs[repeated].iloc[0])[:2]
            index = training.table.index
            raise InputError(
                f"{self.label} needs at most one row for each visit of a person, but rows "
                f"{index[first]} and {index[second]} both have {self.person.label} = "
                f"{self.names[people[first]]} and {self.visit.label} = "
                f"{self.visits[visits[first]]}. Average such rows, or give each person a name that "
                "no other has."
            )
        if (returned := int((np.bincount(people) > 1).sum())) <= len(self.visits):
            raise InputError(
                f"{self.label} needs more people with several rows than it has visits, but has "
                f"{returned:,} for {len(self.visits)}. {self._simpler}"
            )

    def encode(self, rows: Evaluated) -> dict[str, Array]:
        visits = codes_among(self.visits, [rows.vector(self.visit)]).clip(-1)
        return {PERSON: np.full(len(rows), np.nan), VISIT: visits}

    def observed(self, rows: Evaluated) -> dict[str, Array]:
        if len(new := group_names([rows.vector(self.visit)])[1].difference(self.visits)):
            raise InputError(
                f"{self.label} has no noise for {self.visit.label} = {listing(new)}. Its visits "
                f"are {listing(self.visits, MAX_VISITS)}."
            )
        return {PERSON: codes_among(self.names, [rows.vector(self.person)]).astype(float)}

    def people(self, arrays: Mapping[str, Array]) -> pd.Series:
        return pd.Series(self.names[arrays[PERSON].astype(int)], name=self.person.label)

    def observed_through(self, inner: Observation, family: Part, design: Design) -> Observation:
        require_plain_noise(self, inner, family, design)
        if any(grouping.by == (self.person,) for grouping in design.formula.groupings):
            raise InputError(
                f"{self.label} already allows for all that one person's visits share, so the data "
                f"cannot tell it from a group term by {self.person.label}. Keep one of them."
            )
        self._require_noise_at_each_visit(design)
        return UnstructuredNoise(inner, {self.label: None}, self.visit.label, list(self.visits))

    def _require_noise_at_each_visit(self, design: Design) -> None:
        """A change from baseline has none at the baseline, whose sd would sink to zero."""
        rows = design.training
        ones = np.ones((len(rows), int(design.formula.intercept)))
        columns, target = np.c_[ones, rows.predictors], rows.response - rows.offset
        columns = columns / np.linalg.norm(columns, axis=0).clip(np.finfo(float).tiny)
        for code, visit in enumerate(self.visits):
            at = rows.arrays[VISIT] == code
            slopes, _, rank, _ = np.linalg.lstsq(columns[at], target[at])
            left = np.abs(target[at] - columns[at] @ slopes).max()
            if rank < at.sum() and left < ROUNDING * target.std():
                raise InputError(
                    f"{self.label} has no noise to estimate at {self.visit.label} = {visit}, where "
                    f"{design.response.label!r} is constant or the predictors give it exactly. If "
                    "that is the baseline, leave its rows out, and keep it as a predictor."
                )

    def _require_shared_visits(self, visits: Array) -> None:
        count, column = len(self.visits), self.visit.label
        if count < 2:
            raise InputError(f"{self.label} needs two or more visits, but {column} has one value.")
        if count > MAX_VISITS:
            raise InputError(
                f"{self.label} takes at most {MAX_VISITS} visits, but {column} has {count:,} "
                f"values. Name the planned visits, and not their actual times. {self._simpler}"
            )
        if (sizes := np.bincount(visits)).min() < MIN_ROWS:
            raise InputError(
                f"{self.label} needs {MIN_ROWS} or more rows at each visit, but {column} = "
                f"{self.visits[sizes.argmin()]} has {counted(int(sizes.min()), 'row')}. Leave that "
                "visit out, or join it to another."
            )

    @property
    def _simpler(self) -> str:
        visit, person = self.visit.source, self.person.source
        return f"ar({visit}, by={person}) and (1 | {person}) have far fewer parameters."


def _in_order(names: pd.Index) -> pd.Index:
    """Levels that are only in alphabetical order go by their numbers: week 2 before week 12."""
    is_text = pd.to_numeric(names, errors="coerce").isna().any()
    if not (is_text and names.is_monotonic_increasing):
        return names
    padded = names.map(lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))
    return names[padded.argsort()]
