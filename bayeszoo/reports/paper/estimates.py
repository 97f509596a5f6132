"""Each parameter's estimate and interval, as a ratio where it is the log of one."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayeszoo._support.text import capitalised, rounded, rounded_end, width_at
from bayeszoo.data.responses import Successes
from bayeszoo.data.times import Times, causes_of
from bayeszoo.models.regression.outcome import Outcome
from bayeszoo.observation.mixed import MEMBERSHIP
from bayeszoo.observation.zeros import ZERO
from bayeszoo.posterior.base import Posterior
from bayeszoo.reports.labels import Labels
from bayeszoo.reports.parameter_names import Parameter, ratio_name


class Estimate(NamedTuple):
    centre: float
    lower: float
    upper: float
    is_ratio: bool = False

    @property
    def figures(self) -> list[str]:
        """The centre and the ends, with the digits that the interval supports."""
        if self.is_ratio:
            return [self._as_ratio(value) for value in self[:3]]
        band = self.lower, self.upper, self.centre
        centre = rounded(self.centre, width_at(self.centre, *band))
        return [centre, rounded_end(self.lower, *band), rounded_end(self.upper, *band)]

    def __str__(self) -> str:
        return "{} ({} to {})".format(*self.figures)

    def _as_ratio(self, value: float) -> str:
        if not 1e-4 <= value < 1e6:
            return f"{value:.1e}"
        size = math.floor(math.log10(value))
        decimals = max(2 - size, 0) if size >= 0 else 1 - size
        if (width := self.upper - self.lower) > 0:
            decimals = max(decimals, min(-math.floor(math.log10(width / 10)), 12))
        # An end just short of 1 keeps a digit, so that it still shows which side it is on.
        if value != self.centre and round(value, decimals) == 1:
            decimals += 1 if round(value, decimals + 1) != 1 else 2
        return f"{value:,.{decimals}f}"


def coefficients(summary: pd.DataFrame) -> dict[str, Estimate]:
    values = summary[["mean", "lower", "upper"]].to_numpy()
    return {label: Estimate(*row) for label, row in zip(summary.index, values, strict=True)}


def ratios(
    posterior: Posterior, summary: pd.DataFrame, parameters: Mapping[str, Parameter]
) -> dict[str, Estimate]:
    """Medians, since they and the interval's ends pass through exp, and a mean does not."""
    labels = [label for label in summary.index if parameters[label].ratio]
    draws = posterior.reported if labels else {}
    ends = summary.loc[labels, ["lower", "upper"]].to_numpy()
    logs = np.c_[[np.median(draws[label]) for label in labels], ends]
    values = np.exp(logs.clip(-700, 700))
    return {
        k: Estimate(x, low, high, True) for k, (x, low, high) in zip(labels, values, strict=True)
    }


def main_ratio(outcome: Outcome | None, labels: Labels) -> str:
    """What the slopes of η are the logs of, if any of them is a ratio's."""
    name = ratio_name(outcome, None) if outcome else ""
    return name if any(p.ratio == name for p in labels.parameters.values()) else ""


def plural(ratio: str) -> str:
    """As the start of a sentence, such as `Ratios of means`."""
    return capitalised(ratio.replace("ratio", "ratios", 1))


def ratio_readings(outcome: Outcome, labels: Labels) -> Iterator[str]:
    """What the ratios compare, and under what conditions."""
    family, design = outcome.family, outcome.design
    if (name := main_ratio(outcome, labels)) and causes_of(design.response):
        yield (
            f"{plural(name)} are for the cause named beside each, among those who have had no "
            "event yet. They are not ratios of cumulative incidence."
        )
        if "time" in name:
            yield "One above 1 means that the cause's hazard builds up more slowly."
    elif name:
        subject = ", ".join(filter(None, [_subject(outcome, labels), family.ratios[None][0]]))
        yield f"{plural(name)} are {subject}."
        if name == "time ratio":
            yield "One above 1 means a longer time to the event."
            if family.parameter_formulas:
                yield "As the scale varies too, they are of exp(η), and not of every quantile."
    kinds = {parameter.ratio for parameter in labels.parameters.values()} - {""}
    for owner, (_, own) in family.ratios.items():
        if owner == MEMBERSHIP and own in kinds:
            yield f"Each {own} is for that component against the first."
        elif owner == ZERO and own in kinds:
            yield f"In the part for zeros, each is an {own}, so one above 1 means more zeros."
    if not kinds:
        return
    if numeric := [p.term for p in labels.parameters.values() if p.ratio and not p.entry]:
        yield "A numeric term's ratio is for one unit more."
        if any(term.startswith("log(") for term in numeric):
            yield "One unit more of log(x) is an x that is 2.72 times as large."
    if groups := list(dict.fromkeys(map(labels.column, design.formula.group_columns))):
        yield (
            f"Ratios are conditional: they compare rows with the same {' and '.join(groups)} "
            "effects, and are not averages over the population."
        )
    if any(p.ratio and " × " in p.joined for p in labels.parameters.values()):
        yield "An interaction's line is the factor by which a ratio changes."


def _subject(outcome: Outcome, labels: Labels) -> str:
    design = outcome.design
    assert design.formula.response
    response, classes = labels.expression(design.formula.response), design.response.names
    if isinstance(design.response, Times):
        event = dict(design.formula.known).get("event")
        return (
            f"for the event ({labels.expression(event)}{' is 1 or true' * event.is_column})"
            if event and event.columns
            else "for the event"
        )
    if isinstance(design.response, Successes):
        return f"for a success, as {response} counts them"
    if "boundary" in outcome.coords:
        return f"for a higher class of {response}"
    if "class" in outcome.coords:
        return f"for each class of {response} against {classes[0]}"
    return (
        f"for {response} being {classes[1]} and not {classes[0]}" if classes else f"for {response}"
    )
