"""Whether the data look like those that the model simulates."""

from dataclasses import replace
from functools import partial

import numpy as np

from bayeszoo._support import display
from bayeszoo._support.text import counted, percent
from bayeszoo.criticism.own import own_checks
from bayeszoo.criticism.ranks import p_values_in_order, uniformity_p_value
from bayeszoo.criticism.statistics import CHECKED_RANGE, PredictiveCheck
from bayeszoo.errors import InputError
from bayeszoo.figures.predictive import predictive_check, rank_uniformity
from bayeszoo.posterior.left_out.results import loo_of
from bayeszoo.properties import Property
from bayeszoo.reports.document import Paragraph, Picture, Table
from bayeszoo.reports.topic import Blocks, FormulaContext, OwnContext, Topic


def _rows(context: FormulaContext) -> Blocks:
    used, total = len(context.checks.simulation.rows), len(context.design.training)
    if used < total:
        yield Paragraph(f"These checks use {used:,} of the {total:,} rows, chosen at random.")


def _checks(context: FormulaContext) -> Blocks:
    if not context.has(Property.FULL_DISTRIBUTION):
        rows = context.checks.simulation.rows
        fitted = context.posterior.predictor_on(200).estimate(rows).mean(axis=0)
        yield Paragraph(
            f"{(rows.response < fitted).mean():.1%} of the rows lie below the fit, which is the "
            "check that matters here. The working likelihood is not meant to describe the whole "
            "distribution, so no tables are simulated from it."
        )
        return
    yield _formula_picture(context)
    if not context.has(Property.RANDOM_SAMPLE):
        drawn = "Rows are drawn here in proportion to their weights. "
        yield Paragraph(
            f"{drawn * bool(context.design.sampling.weighting)}The rows are not an independent "
            "sample, so the fit is tested only within the levels and ranges of its predictors."
        )
        return
    yield from _statistics(context.checks.check, "the data")
    yield _calibration(context)


def _own_checks(context: OwnContext) -> Blocks:
    posterior = context.posterior
    for name in posterior.simulated:
        used, total = len(posterior.checked_places(name)), len(posterior.by_unit(name))
        if used < total:
            yield Paragraph(f"The check of {name} uses {used:,} of {total:,}, chosen at random.")
    for i, check in enumerate(own_checks(posterior)):
        label = check.response.label
        yield from _statistics(check, context.names.of(label))
        yield _own_picture(_labelled(check, context.labels.column(label)), f"predictive_{i}")
    try:
        loo = loo_of(posterior)
    except InputError as refusal:
        yield Paragraph(str(refusal))
    else:
        over = counted(len(loo.pointwise), "observation")
        yield Paragraph(f"Leave-one-out, over {over}: {loo!r}")


def _statistics(check: PredictiveCheck, of: str) -> Blocks:
    table, missed = check.statistics, ", ".join(check.missed)
    outcome = f"does not reproduce the {missed}" if missed else "reproduces them all"
    yield Paragraph(
        f"Statistics of {of}, and their {percent(CHECKED_RANGE)} range in simulation. "
        f"The model {outcome}."
    )
    answers = table["reproduced"].map({True: "yes", False: "no"})
    yield Table.of(display.readable(table.assign(reproduced=answers)))


def _picture(check: PredictiveCheck, name: str = "predictive") -> Picture:
    return Picture(name, *predictive_check(check.response, check.observed, check.simulated))


def _formula_picture(context: FormulaContext) -> Picture:
    return _picture(_labelled(context.checks.check, context.names.drawn(context.design).label))


def _labelled(check: PredictiveCheck, label: str) -> PredictiveCheck:
    return replace(check, response=replace(check.response, label=label))


def _own_picture(check: PredictiveCheck, name: str = "predictive") -> Picture | None:
    is_drawable = len(check.observed) > 2 and np.ptp(check.observed.astype(float))
    return _picture(check, name) if is_drawable else None


def _first_own_picture(context: OwnContext) -> Picture | None:
    checks = own_checks(context.posterior)
    if not checks:
        return None
    return _own_picture(_labelled(checks[0], context.labels.column(checks[0].response.label)))


def _calibration(context: FormulaContext) -> Picture | None:
    if (held_out := context.checks.held_out_ranks) is None:
        return None
    reading = (
        f"A p-value below {1 - CHECKED_RANGE:.2g} means that the predictions are off centre, "
        "or too narrow or wide."
        if held_out.is_reliable
        else "Here many rows sway the fit too much to be held out by reweighting, so the curve is "
        "rough and its p-value counts for nothing. It has none of the repairs that fit.loo() makes."
    )
    return Picture(
        "loo_calibration",
        partial(
            rank_uniformity,
            held_out.ranks,
            p_values_in_order(held_out.ranks),
            uniformity_p_value(held_out.ranks),
            1 - CHECKED_RANGE,
        ),
        "Leave-one-out calibration: where each row falls in its prediction from the other "
        f"rows, as a departure from uniform. {reading}",
    )


ROWS = Topic(_rows)
CHECKS = Topic(
    _checks,
    plots={"predictive": _formula_picture, "loo_calibration": _calibration},
)
OWN_CHECKS = Topic(_own_checks, plots={"predictive": _first_own_picture})
