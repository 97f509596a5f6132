"""What a report's figures rest on, and how they are to be read."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from bayeszoo._support.text import counted, percent
from bayeszoo.data.design import Design
from bayeszoo.data.responses import Classes, Successes
from bayeszoo.data.times import Times, recorded_times
from bayeszoo.models.survival.wording import events_by_cause
from bayeszoo.observation.zeros import ZERO
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.properties import Property
from bayeszoo.questions.averaging import idle_columns
from bayeszoo.questions.populations import pooled_by
from bayeszoo.reports.sentences.comparisons import has_at_most
from bayeszoo.reports.sentences.names import Names
from bayeszoo.reports.sentences.phrases import joined, shown


def predictors(posterior: FormulaPosterior) -> list[str]:
    """The columns that vary, and that the estimate depends on."""
    design, idle = posterior.design, idle_columns(posterior)
    names = dict.fromkeys(name for factor in design.formula.factors for name in factor.columns)
    return [name for name in names if name not in idle and not has_at_most(design.used[name], 1)]


def conditions(settings: Mapping[str, Any], names: Names) -> str:
    """Such as `with dose at 2`, or nothing."""
    parts = [f"{names.of(name)} at {shown(value)}" for name, value in settings.items()]
    return f"with {' and '.join(parts)}" if parts else ""


def reading(posterior: FormulaPosterior, prob: float, names: Names) -> str:
    design = posterior.design
    text = f"A figure is a posterior median, with its {percent(prob)} credible interval."
    if "trials" in design.auxiliaries and design.auxiliaries["trials"].expression.columns:
        text += " Rows count by their trials."
    if design.sampling.weighting:
        text += " Rows count by their sampling weights."
    if exposures := pooled_by(posterior):
        text += (
            f" Rows count by their own {names.listed(exposures)}, so a figure is the rate of all "
            "of them together."
        )
    if ZERO in posterior.model.ratios:
        text += " A mean is over both parts of the model, with the zeros included."
    if outcome := posterior.outcome:
        text = " ".join([text, *outcome.observation.caveats])
    if isinstance(response := names.spoken(design), Times):
        text += f" Times are in the units of {response.label}."
        if response.origin:
            text += f" Figures are for those with no event by {response.origin:g}, the first entry."
    if design.formula.all_groupings:
        text += (
            " An average is for the whole population of groups of "
            f"{names.listed(design.formula.group_columns)}, and not only those in the data."
        )
    return text


def sample(posterior: FormulaPosterior, names: Names) -> str:
    """Such as `97 rows in 12 groups of site, with 45 events`."""
    design = posterior.design
    text = counted(len(design.training), "observation" if "counts" in design.auxiliaries else "row")
    if units := list(dict.fromkeys(_units(posterior, names))):
        text += f" in {joined(units)}"
    if events := _events(design, names):
        text += f", {events}"
    if dropped := dropped_rows(design):
        text += f", after dropping {counted(dropped, 'row')} with missing values"
    if filled := _filled_rows(design):
        text += f", with missing values imputed in {counted(filled, 'row')}"
    return text


def causal_footing(posterior: FormulaPosterior, column: str, names: Names) -> str:
    """What must be true, beside the model, for a difference to be the effect of assignment."""
    design = posterior.design
    text = (
        f"Reading this as a cause rests on {names.of(column)} having been assigned at random, "
        "which the data cannot show."
    )
    if others := [name for name in predictors(posterior) if name != column]:
        text += f" Assignment must not have affected what is adjusted for: {names.listed(others)}."
    if dropped := dropped_rows(design):
        text += (
            f" Dropping {dropped:,} of {counted(dropped + int(design.complete.sum()), 'row')} may "
            "bias the effect, if they differ from the rest in ways that the model leaves out."
        )
    else:
        text += " No row was dropped for missing values."
    text += " Everyone who was assigned must be in the table."
    if _filled_rows(design):
        text += " The imputed values must be like the missing ones."
    if isinstance(design.response, Times):
        text += " Those who were censored must have been at the same risk as the rest."
    is_independent = design.parts.have(Property.INDEPENDENT_ROWS)
    if is_independent and not design.groups and design.sampling.named_clusters is None:
        text += " The intervals take the rows to be independent, and assigned singly."
    return f"{text} No other term in this report is to be read as a cause."


def dropped_rows(design: Design) -> int:
    return int((~design.complete & ~design.excluded).sum())


def _filled_rows(design: Design) -> int:
    columns = list(dict.fromkeys(k for factor in design.formula.factors for k in factor.columns))
    return int(design.table[columns].isna().any(axis=1)[design.complete].sum())


def _units(posterior: FormulaPosterior, names: Names) -> Iterator[str]:
    for term in posterior.group_terms:
        columns = term.in_words(names.of, crossing=" by ")
        yield f"{counted(len(term.units), 'group')} of {columns}"
    if (clusters := posterior.design.sampling.named_clusters) is not None:
        yield counted(len(np.unique(clusters)), "cluster")


def _events(design: Design, names: Names) -> str:
    rows, response = design.training, design.response
    if isinstance(response, Times):
        event = design.auxiliaries["event"].expression if "event" in design.auxiliaries else None
        text = f"with {counted(int(recorded_times(rows)[1].sum()), 'event')}"
        if response.causes:
            each = (f"{count:,} of {cause}" for cause, count in events_by_cause(design).items())
            text += f" ({joined(list(each))})"
        elif event and event.columns:
            text += f" ({names.on_axis(event.label, event.columns)})"
        return text
    if isinstance(response, Successes):
        trials = counted(int(rows.arrays["trials"].sum()), "trial")
        return f"with a success in {int(rows.response.sum()):,} of {trials}"
    if isinstance(response, Classes) and len(response.levels) == 2:
        return f"with {counted(int(rows.response.sum()), 'event')}"
    return ""
