"""Several models and baselines, bound to the rows of one table that all of them can use."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np
import pandas as pd

from bayeszoo._support.arrays import Array
from bayeszoo._support.text import counted
from bayeszoo.classical.baselines import Baseline
from bayeszoo.data.design import Design
from bayeszoo.data.schema.learning import learn_labels
from bayeszoo.data.terms import bare_name
from bayeszoo.errors import InputError
from bayeszoo.formula.special import Blocks
from bayeszoo.io.columns import as_frame, pick
from bayeszoo.models.base import Model
from bayeszoo.posterior.fitted import design_for
from bayeszoo.properties import Property
from bayeszoo.selection.comparable import unlike_records
from bayeszoo.selection.forecasts import has_errors

type Candidate = Model | Baseline


class Candidates:
    """Every array and table here is of the common rows, by position.

    Attributes:
        index: Those rows' labels in the user's table.
        classes: The names of the response's classes, if it has any.
        groups: As codes, the rows that must stay together, if any must.
        layouts: By model, what its fit to any fold starts from.
        weights: What each row counts for in a score, unless all count the same.
    """

    def __init__(self, models: Mapping[str, Candidate], data: object, groups: str | None) -> None:
        self.models, table = models, as_frame(data)
        self._bind(table)
        if "counts" in (zoo := self._same_counts()).auxiliaries:
            table = zoo.auxiliaries.expanded(table)  # so that a fold can split a row's copies
            self._bind(table)
        first, weighted = self._same_response(), self._same_population()
        complete = np.all([design.complete for design in self._designs.values()], axis=0)
        self.groups = _group_codes(table, groups, weighted)
        if self.groups is not None:
            complete &= self.groups >= 0
            self.groups = pd.factorize(self.groups[complete])[0]
        dropped = int((~complete & ~weighted.excluded).sum())
        self.notes = [f"Left out {counted(dropped, 'row')} with gaps."] if dropped else []
        self.notes += [f.message for f in first.findings if f.code == "total_rows"]
        self.weights = None
        if weighted.sampling.weighting:
            self.weights = weighted.sampling.weights_in(table, weighted.kinds)[complete]
            self.notes.append("Every model's scores count the rows by their sampling weights.")
        self.index, self.classes = table.index[complete], first.response.names
        self.tables = {name: _typed(table, d, complete) for name, d in self._designs.items()}
        self.rows = {name: d.training[complete[d.complete]] for name, d in self._designs.items()}
        self._keep_people_whole()
        self.orderings = [o for k, d in self._designs.items() if (o := d.ordering(self.rows[k]))]
        for name, design in self._designs.items():
            if self.groups is None and not design.ordering(self.rows[name]):
                design.parts.require("A split by rows", Property.INDEPENDENT_ROWS, "Give groups.")
        self.layouts = {name: design.layout for name, design in self._designs.items()}
        self.has_errors = all(has_errors(models[k], d) for k, d in self._designs.items())

    @property
    def unlike_densities(self) -> str:
        """Why the models' log densities cannot be compared, if they cannot."""
        records = {name: (d.response, self.rows[name]) for name, d in self._zoo.items()}
        for a, b in pairwise(name for name, d in self._zoo.items() if d.formula.response):
            if cause := unlike_records(*records[a], *records[b]):
                return f"{a!r} and {b!r} cannot be compared by log_density: {cause}."
        return ""

    def blocks(self, most: float) -> Blocks | None:
        """Those of the first model that puts the rows in space."""
        found = (design.blocks(self.tables[name], most) for name, design in self._designs.items())
        return next(filter(None, found), None)

    def _bind(self, table: pd.DataFrame) -> None:
        """These designs only type the columns, find the complete rows and name the classes."""
        self._designs = {
            name: model.design(table) if isinstance(model, Baseline) else design_for(model, table)
            for name, model in self.models.items()
        }
        self._zoo = {k: d for k, d in self._designs.items() if isinstance(self.models[k], Model)}

    def _keep_people_whole(self) -> None:
        for name, design in self._designs.items():
            if (people := design.people(self.rows[name])) is None:
                continue
            if self.groups is None:
                self.groups = people.factorize()[0]
                self.notes.append(f"All the rows of one {people.name} are held out together.")
            if pd.Series(self.groups).groupby(people).nunique().max() > 1:
                raise InputError(
                    f"With unstr(), groups must hold all the rows of one {people.name}, but these "
                    "divide some. Leave groups out."
                )

    def _same_counts(self) -> Design:
        """A design that says how often each row counts. A baseline has no say in that."""
        designs = list((self._zoo or self._designs).values())
        if len({dict(design.formula.known).get("counts") for design in designs}) > 1:
            raise InputError(
                "The models count the rows in different ways. Give all the same counts."
            )
        return designs[0]

    def _same_population(self) -> Design:
        """A design whose weights, if any has them, say what population all are scored on."""
        weighted = [design for design in self._designs.values() if design.sampling.weighting]
        if len({design.sampling.weighting for design in weighted}) > 1:
            raise InputError(
                "The models' sampling_weights differ, so they describe different populations. "
                "Give all the same, or some none."
            )
        return next(iter(weighted or self._designs.values()))

    def _same_response(self) -> Design:
        subjects = {name: _subject(self.models[name], d) for name, d in self._designs.items()}
        first = next(iter(subjects))
        for name, subject in subjects.items():
            if subject != subjects[first]:
                raise InputError(
                    f"{first!r} predicts {subjects[first]}, but {name!r} {subject}. "
                    "For classes coded as numbers, write C(y)."
                )
        return self._designs[first]


def _subject(model: Candidate, design: Design) -> str:
    if design.formula.response is None:
        return f"the density of {', '.join(design.labels)}"
    if design.response.names:
        return f"the classes of {bare_name(design.formula.response)}"
    kind = "number" if has_errors(model, design) else "censored or truncated number"
    return f"the {kind} {design.response.label}"


def _group_codes(table: pd.DataFrame, name: str | None, design: Design) -> Array | None:
    """The groups that a fit would see in this column, or else its clusters, and -1 for a gap."""
    if name is not None:
        column = pick(table, name)
        is_number = column.dtype.kind in "biufmM"
        return pd.factorize(column if is_number else learn_labels(column)[0].read(column))[0]
    if (clusters := design.sampling.named_clusters) is None:
        return None
    codes = np.full(len(table), -1)
    codes[design.complete] = clusters
    return codes


def _typed(table: pd.DataFrame, design: Design, complete: Array) -> pd.DataFrame:
    """The columns as the whole table reads, so that no fold reads them in a way of its own."""
    # A formula may name a column only to subtract it.
    subtracted = table[[name for name in design.formula.mentioned if name not in design.table]]
    parts = [part[complete].reset_index(drop=True) for part in (design.table, subtracted)]
    return pd.concat(parts, axis=1)
