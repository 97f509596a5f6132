"""The stages by which a formula and a training table become a `Design`."""

from collections.abc import Callable, Collection, Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import pandas as pd

from bayeszoo._support.arrays import Array
from bayeszoo.data import preparation
from bayeszoo.data.auxiliary import Auxiliaries, Auxiliary
from bayeszoo.data.design import Design
from bayeszoo.data.encoder import Encoder, Evaluated, evaluate
from bayeszoo.data.missing.base import MissingValues, dropped_rows_finding
from bayeszoo.data.responses import Derived, Response, classes_or_number
from bayeszoo.data.rows import Rows
from bayeszoo.data.sampling import Sampling
from bayeszoo.data.schema import plausibility, zones
from bayeszoo.data.schema.codings import codings_of
from bayeszoo.data.schema.kinds import Dates, Kind, read_columns
from bayeszoo.data.schema.learning import learn_kinds
from bayeszoo.data.schema.levels import learn_levels
from bayeszoo.data.schema.marked_limits import MarkedLimits, users_columns
from bayeszoo.data.schema.totals import totals_findings
from bayeszoo.data.schema.value_labels import label_findings, offering_codes
from bayeszoo.data.schema.whereabouts import Whereabouts, unused_neighbours
from bayeszoo.data.state import State
from bayeszoo.data.terms import Terms, bare_name
from bayeszoo.errors import InputError
from bayeszoo.findings import Finding
from bayeszoo.formula import surprises
from bayeszoo.formula.expressions import Expression
from bayeszoo.formula.functions import Memory
from bayeszoo.formula.special import SpecialTerm
from bayeszoo.formula.terms import Formula
from bayeszoo.io import columns
from bayeszoo.io.matrices import LabelledMatrix, Matrices
from bayeszoo.io.parsing import GAP_WORDS


@dataclass(frozen=True)
class Specification:
    """What a model asks of a table.

    Attributes:
        response: Chooses the kind of response, given its label and values.
        baseline: The reference level of factors, by column.
        reserved: Labels that belong to the model's other parameters.
        drop_correlated: The correlation above which a term is left out.
        parameters: The formulas of a family's own parameters, by name.
        known: By setting, a column that comes with the response, or one number for all rows.
        auxiliaries: By setting, what kind of column that is.
        matrices: By setting and column, what terms are told of how its levels are related.
        stand_ins: Kinds of term that replace the usual ones for their functions.
    """

    formula: str
    response: Callable[[str, Any], Response] = classes_or_number
    baseline: Mapping[str, Any] = field(default_factory=dict)
    reserved: Collection[str] = ()
    missing: type[MissingValues] = MissingValues
    drop_correlated: float | None = None
    parameters: Mapping[str, str] = field(default_factory=dict)
    known: Mapping[str, str | float] = field(default_factory=dict)
    auxiliaries: Mapping[str, type[Auxiliary]] = field(default_factory=dict)
    matrices: Matrices = field(default_factory=dict)
    stand_ins: Collection[type[SpecialTerm]] = ()


class _Typed(NamedTuple):
    kinds: dict[str, Kind]
    table: pd.DataFrame
    time_zones: dict[str, str]
    findings: list[Finding]


class _Sample(NamedTuple):
    excluded: Array
    complete: Array
    used: pd.DataFrame
    missing: MissingValues
    sampling: Sampling
    findings: list[Finding]


def design_of(specification: Specification, data: object, saved: State | None = None) -> Design:
    """Neither the table nor the state that was `saved` from it is modified."""
    frame = columns.as_frame(data)
    with offering_codes(frame):
        return _design(specification, frame, saved)


def _design(specification: Specification, frame: pd.DataFrame, saved: State | None) -> Design:
    state = deepcopy(saved or State())
    is_new = state.formula is None
    marked_limits = MarkedLimits(specification.known, specification.response)
    parsed, source = _parsed(specification, frame, state, marked_limits)
    auxiliaries = Auxiliaries(parsed, specification.auxiliaries, state.auxiliary)
    typed = _typed(parsed, auxiliaries, source, None if is_new else state.time_zones)
    sample = _sample(parsed, auxiliaries, specification.missing(state.missing), typed, source)
    if is_new:
        sample.sampling.require_spread()
        plausibility.require_plausible_comparisons(parsed, typed.table)
        state = replace(
            state,
            source_columns=tuple(frame.columns),
            column_labels=columns.described(frame, typed.kinds),
            codings=codings_of(frame, typed.kinds),
        )

    values = {f: evaluate(f, sample.used, state.transforms) for f in parsed.factors}
    dropped = state.dropped_terms
    if specification.drop_correlated and dropped is None:
        dropped = preparation.correlated_terms(parsed, values, specification.drop_correlated)
    formula, of_terms = preparation.without_terms(parsed, dropped or {})
    encoder = _encoder(specification, formula, auxiliaries, sample.used, values, state.transforms)
    plausibility.require_plausible_classes(encoder.response.label, typed.kinds, typed.table)
    encoder, training, auxiliary_arrays = _training(encoder, sample.used, state.response)

    factors = {bare_name(factor): values[factor] for factor in encoder.levels}
    findings = [*typed.findings, *sample.findings, *of_terms]
    findings += label_findings(formula, frame, sample.used, factors)
    has_groups = bool(formula.all_groupings)
    findings += sample.sampling.findings(factors, encoder.all_terms[None], has_groups)
    for text in (specification.formula, *specification.parameters.values()):
        findings += surprises.ignored_powers(text, encoder.levels)
    findings += surprises.assumed_periods(formula, state.transforms)
    areas = _idle_neighbours(specification.matrices, encoder.all_terms.values())
    if saved is None:  # a saved table or a fold has only the formula's columns
        findings += [unused_neighbours(frame, *idle) for idle in areas.items()]
    return Design(
        **vars(encoder),
        kinds=typed.kinds,
        read_response=marked_limits.in_new_rows,
        table=typed.table,
        excluded=sample.excluded,
        complete=sample.complete,
        used=sample.used,
        missing=sample.missing,
        sampling=sample.sampling,
        training=sample.sampling.weighted(training),
        auxiliary_arrays=auxiliary_arrays,
        findings=findings,
        whereabouts=Whereabouts.of(frame, typed.kinds, areas),
        state=replace(
            state,
            formula=parsed,
            time_zones=typed.time_zones,
            missing=sample.missing.memory,
            dropped_terms=dropped,
        ),
    )


def _parsed(
    specification: Specification, source: pd.DataFrame, state: State, marked_limits: MarkedLimits
) -> tuple[Formula, pd.DataFrame]:
    if (formula := state.formula) is None:
        formula = Formula.of_model(
            specification.formula,
            users_columns(source),
            specification.parameters,
            specification.known,
        )
        plausibility.require_plausible_table(formula, source)
        formula, source = marked_limits.in_training(formula, source)
        for name in formula.mentioned:
            columns.pick(source, name)
    return formula, source


def _typed(
    formula: Formula,
    auxiliaries: Auxiliaries,
    source: pd.DataFrame,
    time_zones: dict[str, str] | None,
) -> _Typed:
    """A saved table's times are in UTC already, so its zones must be given."""
    labels = [name for name, auxiliary in auxiliaries.items() if auxiliary.is_label]
    kinds, findings = learn_kinds(formula, source, labels)
    plausibility.require_plausible_factors(formula, kinds)
    # In the table's own order, so that '.' means the same when a saved fit is opened.
    table = read_columns(kinds, source, [name for name in source if name in kinds], copy=True)
    if time_zones is None:
        dates = [name for name, kind in kinds.items() if isinstance(kind, Dates)]
        time_zones = {name: zones.zone_of(columns.plain(source[name])) for name in dates}
    kinds |= {name: Dates(zone) for name, zone in time_zones.items()}
    return _Typed(kinds, table, time_zones, findings)


def _sample(
    formula: Formula,
    auxiliaries: Auxiliaries,
    missing: MissingValues,
    typed: _Typed,
    source: pd.DataFrame,
) -> _Sample:
    """Which rows are fitted, and how often."""
    excluded = auxiliaries.excluded(typed.table)
    included = typed.table[~excluded] if excluded.any() else typed.table
    missing = missing.learnt_from(formula, auxiliaries.expanded(included))
    table = auxiliaries.filled(typed.table)
    optional = auxiliaries.columns_only_for(lambda auxiliary: auxiliary.may_be_empty)
    required = missing.with_stand_ins(table)
    required = required.drop(columns=optional) if optional else required
    complete = required.notna().to_numpy(bool).all(axis=1) & ~excluded
    words = source.attrs.get(GAP_WORDS, {})
    required = required[~excluded] if excluded.any() else required
    findings = dropped_rows_finding(required, complete[~excluded], words)
    findings += totals_findings(typed.table, complete, source)

    used = missing.prepared(table if complete.all() else table[complete])
    used = auxiliaries.expanded(zones.restored(used, typed.time_zones))
    sampling = auxiliaries.sampling(used, typed.table[~complete])
    missing, used = missing.completed(formula, auxiliaries, used)
    return _Sample(
        excluded, complete, used, missing, sampling, missing.findings(included) + findings
    )


def _encoder(
    specification: Specification,
    formula: Formula,
    auxiliaries: Auxiliaries,
    used: pd.DataFrame,
    values: Mapping[Expression, Any],
    transforms: Memory,
) -> Encoder:
    levels = learn_levels(values, specification.baseline)
    response: Response = Derived("")
    if formula.response is not None:
        outcome = evaluate(formula.response, used, transforms, single=True)
        response = specification.response(formula.response.label, outcome)
    evaluated = Evaluated(used, transforms, levels, values, specification.matrices)
    reserved = {"Intercept", *specification.reserved}
    reserved.update(label for term in formula.all_special for label in term.reserved)
    all_terms: dict[str | None, Terms] = {
        name: Terms(own, f"{name}_" if name else "", evaluated, reserved, specification.stand_ins)
        for name, own in [(None, formula), *formula.parameters]
    }
    return Encoder(formula, transforms, levels, all_terms, auxiliaries, response)


def _idle_neighbours(matrices: Matrices, all_terms: Collection[Terms]) -> dict[str, LabelledMatrix]:
    """By column, those that no term uses. Any other such matrix has no use at all."""
    used = {key for terms in all_terms for term in terms.special for key in term.matrices_used}
    idle = [
        (setting, k) for setting in matrices for k in matrices[setting] if (setting, k) not in used
    ]
    for setting, name in idle:
        if setting != "neighbours":
            raise InputError(f"{setting} is given for {name!r}, but no term uses it.")
    return {name: matrices[setting][name] for setting, name in idle}


def _training(
    encoder: Encoder, used: pd.DataFrame, memory: Memory
) -> tuple[Encoder, Rows, list[str]]:
    """The encoder once its response has seen the rows, those rows, and their auxiliary arrays."""
    arrays = {k: v for terms in encoder.all_terms.values() for k, v in terms.training.items()}
    predictors = Rows(used.index, arrays)
    training = encoder.with_response(predictors, used)
    auxiliary_arrays = [
        name for name in training.arrays if name not in {*predictors.arrays, "response"}
    ]
    if encoder.formula.response is not None:
        learnt = encoder.response.learnt_from(training, memory)
        if learnt is not encoder.response:  # what it has learnt may change how it reads a row
            encoder = replace(encoder, response=learnt)
            training = encoder.with_response(predictors, used)
    return encoder, training, auxiliary_arrays
