"""Whether a pilot's labels mean the same to another model, and to a fit of other rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bayeszoo._support.arrays import Array
from bayeszoo.data.design import Design
from bayeszoo.data.rows import Rows
from bayeszoo.data.state import State
from bayeszoo.data.terms import Terms
from bayeszoo.errors import InputError
from bayeszoo.formula.terms import Formula, read_tokens
from bayeszoo.models.base import Model
from bayeszoo.models.families.base import Regression
from bayeszoo.models.families.ordinal.unequal import EFFECTS
from bayeszoo.models.mixture.outcome import SHARE, MixtureOutcome
from bayeszoo.models.nonlinear.outcome import CurveOutcome
from bayeszoo.planning.simulation.cox import is_cox, placed_by_events
from bayeszoo.planning.simulation.parameters import Parameters
from bayeszoo.planning.simulation.truths import Pilot
from bayeszoo.properties import Property
from bayeszoo.terms.group import Grouped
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


def learnt_by(design: Design) -> State:
    """What a fit of new rows must start from, for `scale(x)` or `s(x)` to be the pilot's."""
    calls = [*design.formula.factors, *design.formula.all_offsets]
    calls += [t.call for t in design.special if t.is_curve and not isinstance(t, RandomWalk)]
    own = {k: v for k, v in design.transforms.items() if any(k in call.label for call in calls)}
    for term in design.special:  # a series' parameters are per step
        if "step" in (state := design.transforms.get(term.label, {})):
            own[term.label] = {k: v for k, v in state.items() if k != "rotations"}
    return State(transforms=own)


def moved_labels(parameters: Parameters, rows: Rows) -> set[str]:
    """Those of a pilot that would mean something else in a fit of these rows."""
    outcome, moved = parameters.outcome, set[str]()
    if is_cox(outcome):
        moved.update(placed_by_events(parameters))
    if isinstance(outcome, MixtureOutcome) and outcome.shares_vary:
        moved.update(parameters.by_variable[SHARE])
    for term in (term for part in outcome.latent.values() for term in part):
        if isinstance(term, Grouped) and _lacks_a_baseline(term, rows):
            for kind in ("sd", "cor"):
                moved.update(parameters.by_variable.get(f"{term.name}_{kind}", ()))
    for name, terms in outcome.design.all_terms.items():
        moved.update(of_level := list(_measured_elsewhere(parameters, terms, rows)))
        # A curve's varying parameter is printed at its baselines, and at the rows' own means.
        if isinstance(outcome, CurveOutcome) and name in outcome.varying:
            factors = {factor for term in terms.formula.terms for factor in term}
            if of_level or not factors.issubset(outcome.design.levels):
                moved.add(str(name))
    return moved


def _lacks_a_baseline(term: Grouped, rows: Rows) -> bool:
    """Whether every row has one of the other levels of a factor whose effects vary by group."""
    factors = np.array([name.partition("[T.")[0] * ("[T." in name) for name in term.effects])
    return any(
        rows.arrays[f"{term.name}_values"][:, factors == factor].any(axis=1).all()
        for factor in set(factors) - {""}
    )


def _measured_elsewhere(parameters: Parameters, terms: Terms, rows: Rows) -> Iterator[str]:
    """From a reference level that the rows lack, or from a walk that is centred on them."""
    walks = [term for term in terms.special if isinstance(term, RandomWalk)]
    predictors, labels = rows.arrays[f"{terms.prefix}predictors"], parameters.by_variable
    shifted = _without_baseline(terms, predictors, parameters.outcome.design)
    shifted.update(factor for walk in walks for part in walk.fixed_parts for factor in part)
    if not (walks or shifted):
        return
    for name in (f"{terms.prefix}Intercept", "cut", EFFECTS):
        yield from labels.get(name, ())
    affected = [set(term) for term in terms.formula.terms if shifted.intersection(term)]
    slopes = labels.get(f"{terms.prefix}coefficients", [])
    for term, span in zip(terms.formula.terms, terms.layout.term_columns, strict=True):
        if any(other.issuperset(term) for other in affected):
            classes = len(slopes) // len(terms.labels)
            yield from slopes[classes * span.start : classes * span.stop]


def _without_baseline(terms: Terms, predictors: Array, design: Design) -> set[Any]:
    """The factors whose reference level none of these rows has."""
    spans = zip(terms.formula.terms, terms.layout.term_columns, strict=True)
    return {
        term[0]
        for term, span in spans
        if len(term) == 1 and len(span) < len(design.levels.get(term[0], ()))
        if predictors[:, list(span)].any(axis=1).all()
    }
