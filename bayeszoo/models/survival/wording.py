"""Baselines, ties and causes in words."""

import re
from collections.abc import Callable, Iterator

from bayeszoo._support.text import counted, series
from bayeszoo.data.design import Design
from bayeszoo.data.hazards.baselines import CAUSE, Baseline
from bayeszoo.data.times import Times, cause_in_words, causes_of
from bayeszoo.terms.strata import strata_in


def equations(lines: list[str], design: Design) -> list[str]:
    """From those of a regression, in which a later cause's η only repeats the first's."""
    if strata := strata_in(design):
        lines = [line.replace(strata.by.label, strata.label) for line in lines]
    kept = [line for line in lines if not re.match(r"identity\(eta_\d+\) =", line)]
    return kept + [f"Each {owner} has its own {what}" for owner, what in _own_parts(design)]


def reading(design: Design) -> Iterator[str]:
    response = _times(design)
    if response.causes:
        yield "Each is of the cause after its bar, among rows that have had no event yet."
    if response.on_hazard:
        yield (
            "Intercept and the shapes describe the baseline. Each shape is of one piece of the "
            "follow-up, in order, and the pieces have about equally many events. One above 1 is a "
            "rising hazard."
        )
    if response.tied:
        yield (
            "Many events share a time, so each is taken to have come within the period that ends "
            "then."
        )
    if response.origin:
        yield (
            f"Medians and curves are for those with no event by {response.origin:g}, the first "
            "entry."
        )


def baselines_in_methods(design: Design, named: Callable[[str], str]) -> Iterator[str]:
    if strata := strata_in(design):
        yield (
            f"The model was stratified by {series(list(map(named, strata.columns)))}: each of "
            f"the {len(strata.levels)} strata had its own "
            f"{'baseline hazard' if _times(design).on_hazard else 'intercept and scale'}."
        )
    if events := events_by_cause(design):
        causes = [f"{cause} ({counted(count, 'event')})" for cause, count in events.items()]
        yield (
            f"The competing events were {series(causes)}. Each had its own cause-specific hazard, "
            "with its own baseline and coefficients, and cumulative incidences were computed from "
            "all those hazards together."
        )


def events_by_cause(design: Design) -> dict[str, int]:
    causes, rows = enumerate(map(cause_in_words, causes_of(design.response)), 1), design.training
    return {cause: int((rows.arrays[CAUSE] == code).sum()) for code, cause in causes}


def whose(design: Design, baseline: Baseline) -> str:
    """What follows "events" to say that they are this baseline's."""
    causes, strata = causes_of(design.response), strata_in(design)
    cause = f" of {cause_in_words(causes[baseline.cause])}" if causes else ""
    return cause + (f" with {strata.in_words(baseline.stratum)}" if strata else "")


def _own_parts(design: Design) -> Iterator[tuple[str, str]]:
    response = _times(design)
    baseline = "baseline" if response.on_hazard else "scale"
    if response.causes:
        yield "cause", f"η and {baseline}, and y is the time of the first"
    if strata_in(design):
        yield "stratum", baseline


def _times(design: Design) -> Times:
    assert isinstance(design.response, Times)
    return design.response
