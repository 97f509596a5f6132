"""New rows as a pilot's fit reads them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayeszoo.data.design import Design
from bayeszoo.data.rows import Rows
from bayeszoo.data.schema.kinds import Levels
from bayeszoo.data.stages import Specification
from bayeszoo.data.state import State
from bayeszoo.errors import InputError, warn
from bayeszoo.models.base import Model
from bayeszoo.models.families.base import Regression
from bayeszoo.models.unobserved import Unobserved
from bayeszoo.planning.simulation.truths import Pilot
from bayeszoo.terms.base import Term


def read_as_in_pilot(
    model: Model, pilot: Pilot, frame: pd.DataFrame
) -> tuple[Design, Rows, Design]:
    """The pilot's design under this model's ways of recording, and the rows as it reads them.

    The last is a design of the rows with no terms, which says which of them are complete.
    """
    design, response = pilot.design, pilot.design.formula.response
    assert response
    typed = design.as_typed(frame, design.formula.predictor_columns)
    specification = Specification(
        f"{response.source} ~ 1",
        response=lambda label, values: design.response,
        known=model.known if isinstance(model, Regression) else {},
        auxiliaries=model.auxiliary_kinds if isinstance(model, Regression) else {},
    )
    bare = Unobserved(frame).design(specification, State(auxiliary=design.state.auxiliary))
    counted = bare.auxiliaries.expanded(bare.table.reset_index(drop=True)[bare.complete]).index
    is_whole = typed.notna().all(axis=1).to_numpy()
    if not (kept := is_whole[counted]).any():
        raise InputError("Every row has a gap in its predictors.")
    recording = {name: bare.training.arrays[name][kept] for name in bare.auxiliary_arrays}
    rows = design.encode_observed(design.missing.prepared(typed.iloc[counted[kept]]))
    for terms in design.all_terms.values():
        for curve in (term for term in terms.special if isinstance(term, Term) and term.is_curve):
            if doubt := curve.doubts(rows, terms):
                warn(f"These rows ask more than the pilot shows: {doubt}")
    if isinstance(model, Regression):
        design = _recorded_as(design, bare)
    return design, rows.having(**recording), replace(bare, complete=bare.complete & is_whole)


def with_levels_of(pilot: Pilot, frame: pd.DataFrame) -> pd.DataFrame:
    """With factors in the pilot's order and spelling, so that a fit of them has its baselines."""
    design, frame = pilot.design, frame.copy(deep=False)
    for name, typed in design.as_typed(frame, design.formula.predictor_columns).items():
        if isinstance(kind := design.kinds[str(name)], Levels):
            if not kind.open:
                frame[name] = typed.cat.remove_unused_categories().array
        elif isinstance(frame[name].dtype, pd.CategoricalDtype):
            frame[name] = typed.array
    return frame


def _recorded_as(design: Design, bare: Design) -> Design:
    """The training rows stay the pilot's, since some parameters are measured from their means."""
    training = design.training
    arrays = {k: v for k, v in training.arrays.items() if k not in design.auxiliary_arrays}
    arrays |= {name: np.full(len(training), np.nan) for name in bare.auxiliary_arrays}
    return replace(
        design,
        formula=replace(design.formula, known=bare.formula.known),
        auxiliaries=bare.auxiliaries,
        auxiliary_arrays=bare.auxiliary_arrays,
        training=Rows(training.index, arrays),
    )
