"""A table whose response has not been observed yet, and its Design."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo.data.auxiliary import Auxiliaries
from bayeszoo.data.design import Design
from bayeszoo.data.missing.base import MissingValues
from bayeszoo.data.stages import Specification, design_of
from bayeszoo.data.state import State
from bayeszoo.errors import InputError
from bayeszoo.formula.terms import Formula, response_of, right_side
from bayeszoo.io.columns import as_frame, pick

# The settings whose columns are observed with the response, and are unknown until it is.
OBSERVED_WITH_IT = ("event", "until")


@dataclass(frozen=True, eq=False)
class Unobserved:
    """Takes the place of a table, as in `model.design(Unobserved(rows))`.

    Any response that the rows have is never read. The training response is NaN, and so is the
    spread that default priors are scaled to: a number that would have been learnt from the
    response is NaN too, and cannot pass for a real one. Rows with a gap are dropped.

    Attributes:
        classes: Those of the response, if it is one of classes. By default the categories of its
            column, or else 0 and 1.
    """

    rows: object
    classes: Sequence[Any] | None = None

    def design(self, specification: Specification, saved: State | None) -> Design:
        frame = as_frame(self.rows)
        if (response := response_of(specification.formula)) is None:
            return design_of(specification, frame, saved)
        text, settings = specification.formula, specification.known
        whole = Formula.of_model(text, list(frame), specification.parameters, settings)
        known = {name: given for name, given in settings.items() if name not in OBSERVED_WITH_IT}
        without = replace(
            specification, formula=right_side(text), known=known, missing=MissingValues
        )
        unread = frame.drop(columns=observed_columns(whole), errors="ignore")
        design = design_of(without, unread, saved)

        formula = replace(design.formula, response=response, known=whole.known)
        auxiliaries = Auxiliaries(formula, specification.auxiliaries, design.state.auxiliary)
        kind = specification.response(response.label, self._values(frame, response.label))
        arrays = auxiliaries.arrays(design.used, as_recorded=True)
        kind.check(rows := design.training.having(**arrays))
        rows = kind.prepared(rows)
        return replace(
            design,
            formula=formula,
            auxiliaries=auxiliaries,
            response=kind.before_any(rows),
            training=auxiliaries.checked(rows.having(response=np.full(len(rows), np.nan))),
            auxiliary_arrays=[name for name in rows.arrays if name not in design.training.arrays],
            state=replace(design.state, spread=np.nan),
        )

    def _values(self, frame: pd.DataFrame, label: str) -> Any:
        """Each class once. A response of any other kind takes no notice of them."""
        if self.classes is not None:
            return pd.Categorical(self.classes, self.classes, ordered=True)
        if label in frame and pick(frame, label).dtype == "category":
            return pd.Categorical(frame[label].cat.categories, dtype=frame[label].dtype)
        return np.array([0.0, 1.0])


def table_of(data: object) -> pd.DataFrame:
    return as_frame(data.rows if isinstance(data, Unobserved) else data)


def observed_columns(formula: Formula) -> list[str]:
    """Those that a study gives: the response's and its event's, unless they are also inputs."""
    known = dict(formula.known)
    of_outcome = [name for k in OBSERVED_WITH_IT if k in known for name in known[k].columns]
    inputs = [name for k in known if k not in OBSERVED_WITH_IT for name in known[k].columns]
    inputs += formula.predictor_columns
    if not (own := [name for name in formula.response_columns if name not in inputs]):
        raise InputError("Every column of the response is also an input of the model.")
    return list(dict.fromkeys(own + [name for name in of_outcome if name not in inputs]))
