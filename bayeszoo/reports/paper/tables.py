"""`table`: the estimates of one fit or several, as a journal prints them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayeszoo._support.process_settings import computation
from bayeszoo._support.text import capitalised, percent
from bayeszoo.data.rows import Rows
from bayeszoo.data.times import causes_of
from bayeszoo.diagnostics.intervals import KINDS, check_probability
from bayeszoo.errors import InputError
from bayeszoo.findings import Verdict
from bayeszoo.fitting import BaseFit, JointFit, inside
from bayeszoo.models.families.ordinal.unequal import WithUnequalEffects
from bayeszoo.models.regression.wording import interaction_reading
from bayeszoo.observation.zeros import ZeroPart
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.posterior.summary import medians_note
from bayeszoo.properties import Property
from bayeszoo.reports.focus import Focus
from bayeszoo.reports.joint import paper
from bayeszoo.reports.joint.mediations import links_of
from bayeszoo.reports.labels import Labels
from bayeszoo.reports.paper.estimates import coefficients, main_ratio, ratio_readings, ratios
from bayeszoo.reports.paper.frame import INDENT, PaperTable
from bayeszoo.reports.paper.study import facts
from bayeszoo.reports.paper.wording import doubts
from bayeszoo.reports.parameter_names import Parameter
from bayeszoo.reports.sentences.names import Names

MAX_LINES = 500
REFERENCE, OTHERS, NOT_RATIOS = "Reference", "Other parameters", "Other parameters (not ratios)"
_FOOT = ("Rows", "Values", "Events", "Trials", "Groups", "Clusters", "R²", "Marg", "Cond", "ICC")


class _Place(NamedTuple):
    section: str
    term: str
    entry: str


@computation
def table(
    fits: BaseFit[Any] | Mapping[str, BaseFit[Any]] | Sequence[BaseFit[Any]],
    *,
    prob: float = 0.95,
    labels: Mapping[str, str] | None = None,
    focus: str | None = None,
) -> pd.DataFrame:
    """A table for a paper: a frame of formatted cells, with a column for each fit.

    Slopes are given as odds, rate, hazard or time ratios where the link makes them so. The foot has
    the rows, events, groups, R² and intraclass correlations, and `.notes` says how to read it all.
    `bz.report(that, "table.docx")` writes it, also after rows or columns are dropped or renamed.

    Args:
        fits: A fit, a list of them, or a dict of them by name. A `Joint` has a column for each
            response, and lines for the correlations across them.
        prob: The probability inside each interval.
        labels: What to call columns, or parameters, by their names.
        focus: A treatment in a `Joint`, whose mediation is added.

    Example:
        ```python
        fit = bz.fit(bz.Logistic("default ~ balance + student"), bz.dataset("default"), seed=1)
        print(bz.table(fit, labels={"student": "Is a student"}))
        ```
    """
    check_probability(prob)
    given = _named(fits)
    named = {
        column: part for name, fit in given.items() for column, part in _columns(name, fit).items()
    }
    each = zip(named.items(), Labels.of_each(list(named.values()), labels), strict=True)
    models = [_Model(name, fit, own, prob) for (name, fit), own in each]
    _add_what_joins(given, {model.name: model for model in models}, focus)
    has_ratios = any(model.ratios for model in models)
    rows = [*_body([model.cells(has_ratios) for model in models]), *_foot(models)]
    index = pd.Index([name for name, _, _ in rows], name="Term")
    result = PaperTable([cells for _, _, cells in rows], index, [model.header for model in models])
    result.attrs = {
        "rows": rows,
        "notes": list(_differences(models)) if len(given) > 1 else [],
        "models": [
            {
                "name": model.name,
                "header": model.header,
                "cells": [cells[position] for _, _, cells in rows],
                "notes": list(dict.fromkeys(model.notes())),
            }
            for position, model in enumerate(models)
        ],
    }
    return result


class _Model:
    """One column."""

    def __init__(self, name: str, fit: BaseFit[Any], labels: Labels, prob: float) -> None:
        self.name, self.fit, self.labels, self.prob = name, fit, labels, prob
        posterior = inside(fit)
        if len(posterior.by_label) > MAX_LINES:
            raise InputError(
                f"A table has at most {MAX_LINES} parameters, not {len(posterior.by_label):,}. "
                "Choose some from fit.summary()."
            )
        self.posterior = posterior if isinstance(posterior, FormulaPosterior) else None
        self.outcome = self.posterior.outcome if self.posterior else None
        self.summary = fit.summary(prob)
        self.ratios = ratios(posterior, self.summary, labels.parameters)
        self.ratio = main_ratio(self.outcome, labels)
        self.facts = facts(posterior, labels, prob)
        # What a joint fit adds to the column of one of its parts.
        self.joint_cells: dict[_Place, str] = {}
        self.joint_notes: list[str] = []

    @property
    def header(self) -> str:
        kind = "robust interval" if self.summary.attrs["kind"] == "robust" else "CrI"
        text = f"{self.ratio or 'estimate'} ({percent(self.prob)} {kind})"
        return f"{self.name}: {text}" if self.name else capitalised(text)

    @property
    def scale(self) -> tuple[object, ...]:
        if not self.outcome:
            return ()
        family, response = self.outcome.family, self.outcome.design.response
        link = family.link_function.name, family.ratio, getattr(family, "q", None)
        return response.label, tuple(response.names), *link

    def cells(self, beside_ratios: bool) -> dict[_Place, str]:
        cells = {}
        for label, estimate in (coefficients(self.summary) | self.ratios).items():
            parameter = self.labels.parameters[label]
            section, term = self._section(parameter, beside_ratios), parameter.term
            if section in (OTHERS, NOT_RATIOS):
                cells[_Place(section, parameter.name, "")] = str(estimate)
                continue
            if parameter.reference:
                cells[_Place(section, term, parameter.reference)] = REFERENCE
            cells[_Place(section, term, parameter.entry)] = str(estimate)
        return cells | self.joint_cells

    def _section(self, parameter: Parameter, beside_ratios: bool) -> str:
        if not self.outcome:
            return ""
        if not parameter.is_coefficient:
            return NOT_RATIOS if beside_ratios else OTHERS
        if parameter.ratio not in ("", self.ratio):
            return capitalised(parameter.ratio)
        # A column of plain coefficients keeps them in the lines that another has ratios in.
        is_intercept = parameter.term == self.labels.column("Intercept")
        is_apart = self.ratio or parameter.part or (is_intercept and not self.ratios)
        if beside_ratios and is_apart and not parameter.ratio:
            return NOT_RATIOS
        if parameter.part and isinstance(self.outcome, WithUnequalEffects):
            return capitalised(parameter.part)
        if parameter.part and not self._has_classes:
            return f"Formula for {parameter.part}"
        return parameter.part

    @property
    def _has_classes(self) -> bool:
        """Or causes: several linear predictors of equal standing."""
        assert self.outcome
        return "class" in self.outcome.coords or bool(causes_of(self.outcome.design.response))

    def notes(self) -> Iterator[str]:
        yield from doubts(self.fit.verdict, self.labels)
        kind, prob = self.summary.attrs["kind"], percent(self.prob)
        centres = "Estimates are posterior means"
        if self.ratios:
            centres = "Ratios are posterior medians, and other estimates posterior means"
        intervals = "intervals" if kind == "robust" else "intervals (CrI)"
        remark = self.posterior.interval_note if self.posterior else ""
        text = f"{centres}, with {prob} {KINDS[kind]} {intervals}. {remark}".strip()
        yield " ".join([text, *medians_note(self.summary)])
        if self.outcome:
            yield from self._readings()
        yield from (fact.note for fact in self.facts if fact.note)
        yield from self.joint_notes

    def _readings(self) -> Iterator[str]:
        assert self.outcome
        family, design = self.outcome.family, self.outcome.design
        assert design.formula.response
        response, link = self.labels.expression(design.formula.response), family.link_function.name
        yield from ratio_readings(self.outcome, self.labels)
        if self.ratio:
            yield from self._scale_of_others(link)
        elif family.has(Property.LINEAR_PREDICTOR):
            scale = replace(design.response, label=response).coefficient_scale(link)
            aim = "" if family.estimates_mean else f", for {family.estimand(response)}"
            yield f"Coefficients are {scale}{aim}."
        for layer in self.outcome.observation.layers:
            if isinstance(layer, ZeroPart):
                yield f"Those marked zero are on the log odds of {layer.words[1]}."
        if caveat := interaction_reading(design):
            yield caveat
        if np.ptp(design.training.multiplicity):
            yield "The numbers of rows and events are unweighted."

    def _scale_of_others(self, link: str) -> Iterator[str]:
        """Of the coefficients of η that are no ratios."""
        assert self.outcome
        others = [p for p in self.labels.parameters.values() if p.is_coefficient and not p.ratio]
        own = [p for p in others if self._has_classes or not p.part]
        if [p.name for p in own] == ["Intercept"]:
            yield f"The intercept is on the {link} scale."
        elif own:
            unmarked = " and have no mark in brackets" * (own != others)
            yield f"Coefficients that are not ratios{unmarked} are on the {link} scale."


def _named(fits: Any) -> dict[str, BaseFit[Any]]:
    if isinstance(fits, list | tuple):
        fits = {f"Model {number}": fit for number, fit in enumerate(fits, 1)}
    named = {str(k): fit for k, fit in fits.items()} if isinstance(fits, Mapping) else {"": fits}
    if not named:
        raise InputError("A table needs at least one fit.")
    for fit in named.values():
        inside(fit)  # which refuses anything else
    return named


def _columns(name: str, fit: BaseFit[Any]) -> dict[str, BaseFit[Any]]:
    if not isinstance(fit, JointFit):
        return {name: fit}
    return {f"{name}, {own}" if name else own: fit[own] for own in fit.responses}


def _add_what_joins(
    fits: Mapping[str, BaseFit[Any]], models: Mapping[str, _Model], focus: str | None
) -> None:
    joints = {name: fit for name, fit in fits.items() if isinstance(fit, JointFit)}
    is_mediated = False
    for name, fit in joints.items():
        parts = dict(zip(fit.responses, map(models.__getitem__, _columns(name, fit)), strict=True))
        first, joint = parts[fit.responses[0]], inside(fit)
        names = Names(Labels(first.labels.by_name))
        of_parts = {f.code for part in parts.values() for f in part.fit.verdict.findings}
        own = Verdict(tuple(f for f in fit.verdict.findings if f.code not in of_parts))
        for part in parts.values():
            part.joint_notes += doubts(own, names.labels)
        cells = paper.correlation_cells(joint, fit.summary(first.prob), names)
        for link in links_of(joint, focus, first.prob, names) if Focus.of(fit, focus) else ():
            cells |= paper.mediation_cells(link)
            parts[link.outcome].joint_notes += paper.mediation_notes(link)
            is_mediated = True
        for (section, term), (cell, response) in cells.items():
            parts[response].joint_cells[_Place(section, term, "")] = cell
    if focus is not None and not is_mediated:
        raise InputError(
            "A table's focus adds a mediation, so it needs a Joint in which that column predicts "
            "both a mediator and the outcome."
        )


def _body(columns: list[dict[_Place, str]]) -> Iterator[tuple[str, str, list[str]]]:
    """Each row's name, place and cells. Terms come in the order that the fits first have them."""
    layout: dict[str, dict[str, dict[str, None]]] = {"": {}}
    for section, term, entry in (place for column in columns for place in column):
        layout.setdefault(section, {}).setdefault(term, {})[entry] = None
    empty = [""] * len(columns)
    for section in sorted(layout, key=_rank):
        if section:
            yield section, "line", empty
        place = "level" if _rank(section) else "line"
        for term, entries in layout[section].items():
            if "" not in entries:
                yield term, "line", empty
            for entry in sorted(entries, key=bool):
                cells = [column.get(_Place(section, term, entry), "") for column in columns]
                yield (INDENT + entry, "level", cells) if entry else (term, place, cells)


def _rank(section: str) -> int:
    """Coefficients come first, and what joins several responses last."""
    return (section in (OTHERS, NOT_RATIOS)) + 2 * section.startswith(paper.SECTIONS)


def _foot(models: list[_Model]) -> Iterator[tuple[str, str, list[str]]]:
    values = [{fact.name: fact.value for fact in model.facts} for model in models]
    names = dict.fromkeys(name for own in values for name in own)
    for name in sorted(names, key=lambda name: [*map(name.startswith, _FOOT)].index(True)):
        yield name, "foot", [own.get(name, "") for own in values]


def _differences(models: list[_Model]) -> Iterator[str]:
    rows = [model.posterior.design.training for model in models if model.posterior]
    is_one_scale = len({model.scale for model in models if model.scale}) < 2
    is_one_response = len({model.scale[:2] for model in models}) < 2
    if any(
        len(own) != len(rows[0])
        or len(own.index.symmetric_difference(rows[0].index))
        or (is_one_response and _responses_differ(own, rows[0]))
        for own in rows[1:]
    ):
        yield (
            "The models were not all fitted to the same rows, so a difference between them may "
            "come from the rows and not from the terms."
        )
    if not is_one_scale:
        yield "The models differ in their response or its scale, so their estimates do not compare."


def _responses_differ(one: Rows, other: Rows) -> bool:
    if not ("response" in one.arrays and "response" in other.arrays):
        return False
    return not np.array_equal(np.sort(one.response), np.sort(other.response))
