"""What a table says against how its events were divided."""

from collections.abc import Iterator
from dataclasses import replace

from bayeszoo._support.text import counted
from bayeszoo.data.design import Design
from bayeszoo.data.hazards.baselines import EVENTS_PER_PIECE, TimesByBaseline
from bayeszoo.errors import listing
from bayeszoo.findings import Finding
from bayeszoo.io.columns import level_name
from bayeszoo.models.survival.wording import whose
from bayeszoo.terms.strata import strata_in

MOST_NAMED = 5


def thin_baselines(design: Design) -> Iterator[Finding]:
    if not isinstance(response := design.response, TimesByBaseline):
        return
    strata, places = strata_in(design), []
    for own in response.baselines:
        if own.is_borrowed or own.events < EVENTS_PER_PIECE:
            places.append(counted(own.events, "event") + whose(design, own))
    if not places:
        return
    if len(places) > MOST_NAMED + 1:
        places[MOST_NAMED:] = [f"{len(places) - MOST_NAMED} more like these"]
    remedy = "Its curve rests on the prior. Consider merging it with another cause."
    if strata:
        remedy = (
            "Such a stratum has a level of its own, but takes the shape of the one with most "
            f"events. Merge small strata, or write (1 | {strata.call.arguments[0].source})."
        )
    yield Finding(
        "thin_baseline",
        f"Too few events, or times of them, to show a baseline's shape: {'; '.join(places)}. "
        f"{remedy}",
    )


def without_doubt_of_codes(design: Design) -> Design:
    """A word such as `none` is no gap where the model has said what it means."""
    opening = f"In {design.auxiliaries['event'].expression.label!r},"
    found = design.findings
    kept = [f for f in found if not (f.code == "gap_like_level" and f.message.startswith(opening))]
    return replace(design, findings=kept)


def other_events(design: Design) -> Iterator[Finding]:
    """Under `event="status == 2"`, another status may be an event too."""
    event = design.auxiliaries.get("event")
    if not event or event.expression.is_column or len(event.expression.columns) != 1:
        return
    (column,) = event.expression.columns
    others = design.used[column][event.numbers(design.used) == 0].unique()
    if 1 < len(others) <= MOST_NAMED:
        yield Finding(
            "competing_events",
            f"Rows whose {column!r} is any of {listing(sorted(map(level_name, others)))} count as "
            "censored. If one of these is an event that rules this one out, the ratios are "
            "cause-specific, and one minus a curve overstates the share who have the event. For "
            "its cumulative incidence, give causes= and censored=.",
            note=True,
        )
