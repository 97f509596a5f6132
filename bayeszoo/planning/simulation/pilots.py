"""New rows as a pilot's fit reads them, and whether its draws mean the same to another model."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo._support.arrays import Array
from bayeszoo.data.design import Design
from bayeszoo.data.rows import Rows
from bayeszoo.data.stages import Specification
from bayeszoo.data.state import State
from bayeszoo.data.terms import Terms
from bayeszoo.errors import InputError
from bayeszoo.formula.terms import Formula, read_tokens
from bayeszoo.models.base import Model
from bayeszoo.models.families.base import Regression
from bayeszoo.models.nonlinear.outcome import CurveOutcome
from bayeszoo.models.unobserved import Unobserved
from bayeszoo.planning.simulation.cox import placed_by_events
from bayeszoo.planning.simulation.parameters import Parameters
from bayeszoo.planning.simulation.truths import Pilot
from bayeszoo.properties import Property
from bayeszoo.terms.random_walk import RandomWalk

# Settings that say how a study is analysed, and leave its labels their meaning.
_OF_ANALYSIS = ("impute", "drop_correlated", "parameters", "censored")


def require_same_meaning(model: Model, pilot: Pilot) -> None:
    """The two may differ in their priors, and in how rows are drawn and recorded."""
    ours, theirs = _meaning(model, pilot.design), _meaning(pilot.model, pilot.design)
    for aspect in {**ours, **theirs}:
        if ours.get(aspect) != theirs.get(aspect):
            raise InputError(
                f"The pilot is a fit of {pilot.model!r}, which differs from this model in its "
                f"{aspect}, so its parameters mean something else. Fit this model to the pilot's "
                "table, or state the truth by label."
            )


def _meaning(model: Model, design: Design) -> dict[str, Any]:
    if not isinstance(model, Regression):
        return {"family": type(model), "formula": read_tokens(model.formula), **model.settings}
    plain, formula = model.without_priors(), object()
    free = {*_OF_ANALYSIS, *plain.auxiliary_kinds}
    settings = {k: v for k, v in plain.settings.items() if k not in free}
    settings = {k: v for k, v in settings.items() if k not in plain.own_settings}
    if model.has(Property.LINEAR_PREDICTOR):
        parsed = Formula.of_model(model.formula, list(design.table), {}, model.known)
        parts = parsed.terms, parsed.offsets, parsed.calls
        groups = [
            (g.effects.intercept, g.effects.terms, g.by, g.correlated) for g in parsed.groupings
        ]
        formula = parsed.response, parsed.intercept, *map(set, (*parts, groups))
    else:
        formula = "".join(model.formula.split())
    own: dict[str, Any] = {k: plain.fixed.get(k) for k in plain.own_settings}
    own |= {k: (read_tokens(v), plain.label_ending(k)) for k, v in plain.parameter_formulas.items()}
    has_errors = "se" in model.known
    return {"family": type(plain), "formula": formula, "se": has_errors} | settings | own


def read_as_in_pilot(
    model: Model, pilot: Pilot, frame: pd.DataFrame
) -> tuple[Design, Rows, Design]:
    """The pilot's design under this model's ways of recording, and the rows as it reads them.

    The last is a design of the rows with no terms, which says which of them are complete.
    """
    design, response = pilot.design, pilot.design.formula.response
    assert response
    typed = design.as_typed(frame, design.formula.predictor_columns)
    is_regression = isinstance(model, Regression)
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
    if is_regression:
        design = _recorded_as(design, bare)
    return design, rows.having(**recording), replace(bare, complete=bare.complete & is_whole)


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


def learnt_by(design: Design) -> State:
    """What a fit of new rows must start from, for `scale(x)` or `s(x)` to be the pilot's."""
    calls = [*design.formula.factors, *design.formula.all_offsets]
    calls += [t.call for t in design.special if t.is_curve and not isinstance(t, RandomWalk)]
    own = {k: v for k, v in design.transforms.items() if any(k in call.label for call in calls)}
    return State(transforms=own)


def moved_labels(parameters: Parameters, rows: Rows) -> set[str]:
    """Those of a pilot that would mean something else in a fit of these rows."""
    outcome, labels, moved = parameters.outcome, parameters.by_variable, set[str]()
    if getattr(outcome.design.response, "on_hazard", False):
        moved.update(placed_by_events(parameters))
    if isinstance(outcome, CurveOutcome):  # a varying parameter is printed at the rows' means
        for name in outcome.varying:
            terms = outcome.design.all_terms[name]
            numeric = (f for term in terms.formula.terms for f in term)
            if any(factor not in outcome.design.levels for factor in numeric):
                moved.add(name)
    for parameter, terms in outcome.design.all_terms.items():
        walks = [term for term in terms.special if isinstance(term, RandomWalk)]
        shifted = {factor for walk in walks for part in walk.fixed_parts for factor in part}
        predictors = rows.arrays[f"{terms.prefix}predictors"]
        shifted |= _without_baseline(terms, predictors, outcome.design)
        if not (walks or shifted):
            continue
        level = (f"{terms.prefix}Intercept", "cut", "by_cutpoint")
        moved.update(label for name in level for label in labels.get(name, ()))
        moved.update([parameter] if isinstance(outcome, CurveOutcome) and parameter else [])
        slopes = np.reshape(
            labels.get(f"{terms.prefix}coefficients", []), (len(terms.labels) or 1, -1)
        )
        affected = [set(term) for term in terms.formula.terms if shifted.intersection(term)]
        for term, span in zip(terms.formula.terms, terms.layout.term_columns, strict=True):
            if any(other.issuperset(term) for other in affected):
                moved.update(slopes[list(span)].ravel().tolist())
    return moved


def _without_baseline(terms: Terms, predictors: Array, design: Design) -> set[Any]:
    """The factors whose reference level none of these rows has."""
    spans = zip(terms.formula.terms, terms.layout.term_columns, strict=True)
    return {
        term[0]
        for term, span in spans
        if len(term) == 1 and len(span) < len(design.levels.get(term[0], ()))
        if predictors[:, list(span)].any(axis=1).all()
    }
