"""What a report's sentences are about, and how a level of it or a change in it is put."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from bayeszoo.data.design import Design
from bayeszoo.data.responses import Classes
from bayeszoo.data.rows import Rows
from bayeszoo.data.times import Times, cause_in_words, recorded_times
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.posterior.transforms import Transform
from bayeszoo.properties import Property
from bayeszoo.questions.answers import Answer, Gate
from bayeszoo.questions.quantities import Incidence, Quantity, RestrictedMean, SurvivalAt
from bayeszoo.questions.question import Average
from bayeszoo.reports.sentences import phrases
from bayeszoo.reports.sentences.names import Names


@dataclass(frozen=True)
class Subject:
    """A number, such as the mean of the response.

    Attributes:
        code: Its class among those of an `Average`.
        cause: Which of several competing ones it is of.
    """

    name: str
    quantity: Quantity
    code: int = 0
    cause: str = ""

    # What a change in it is called, the word between its two values, and its value for none.
    measure: ClassVar[str] = "difference"
    operator: ClassVar[str] = "minus"
    no_change: ClassVar[float] = 0.0
    # What its figures are multiplied by to be shown.
    times: ClassVar[float] = 1

    def answer(self, gate: Gate, average: Average) -> Answer:
        return average.answer(gate, self.code)

    def level(self, answer: Answer) -> str:
        return phrases.figure(answer)

    def gap(self, change: Answer) -> str:
        """The figure of a change in it."""
        return phrases.figure(change, signed=True)

    def span(self, earlier: Answer, later: Answer) -> str:
        """The two levels, where a difference alone would say little."""
        return ""

    def side(self, change: Answer) -> str:
        """`higher` or `lower`, or nothing if the interval allows both."""
        if change.lower > self.no_change:
            return "higher"
        return "lower" if change.upper < self.no_change else ""

    def odds(self, change: Answer) -> str:
        return phrases.direction(change, self.no_change)

    def claim(self, change: Answer, span: str) -> str:
        stated = f"the {self.measure} is {self.gap(change)}"
        if side := self.side(change):
            return f"{self.name} is {side}{span}: {stated}."
        return (
            f"it is unclear whether {self.name} is higher or lower{span}: {stated}, with "
            f"{self.odds(change)}."
        )

    def clarity(self, change: Answer) -> float:
        """The estimate's distance from no effect, in widths of its interval."""
        return float(np.nan_to_num(abs(change.estimate - self.no_change) / (change.width or 1)))


class Chance(Subject):
    times = 100

    def level(self, answer: Answer) -> str:
        return phrases.figure(answer, "%", times=100)

    def gap(self, change: Answer) -> str:
        return phrases.figure(change, " percentage points", signed=True, times=100)

    def span(self, earlier: Answer, later: Answer) -> str:
        first, second = (phrases.point(answer, "%", 100) for answer in (earlier, later))
        return f" (estimated at {second} against {first})"

    def claim(self, change: Answer, span: str) -> str:
        if max(-change.lower, change.upper) < 1e-5:
            return f"{self.name} differs by under 0.001 percentage points."
        return super().claim(change, span)


class Duration(Subject):
    def span(self, earlier: Answer, later: Answer) -> str:
        return f" (estimated at {phrases.point(later)} against {phrases.point(earlier)})"


@dataclass(frozen=True)
class Typical(Subject):
    """Of a response that is a logarithm: a geometric mean, which a change multiplies."""

    log_of_base: float = 1.0

    measure, operator, no_change = "ratio", "divided by", 1.0

    def answer(self, gate: Gate, average: Average) -> Answer:
        with np.errstate(over="ignore"):
            return gate.answer(np.exp(self.log_of_base * average.draws[:, 0]), average.beyond_data)

    def level(self, answer: Answer) -> str:
        return phrases.positive(answer)

    def gap(self, change: Answer) -> str:
        return phrases.ratio(change)

    def clarity(self, change: Answer) -> float:
        ends = np.log([change.estimate, change.lower, change.upper])
        return float(np.nan_to_num(abs(ends[0]) / ((ends[2] - ends[1]) or 1)))


def subjects(posterior: FormulaPosterior, names: Names) -> list[Sequence[Subject]]:
    """For each sentence on a change, what it speaks of."""
    design, model, response = posterior.design, posterior.model, names.spoken(posterior.design)
    if isinstance(response, Times):
        when = phrases.shown(time := round_time(design.training, response))
        scale = f" ({response.label})" * (response.label.lower() != "time")
        chance = Chance(f"the chance of no event by time {when}{scale}", SurvivalAt(time))
        mean = Duration(f"the mean time with no event (up to {when})", RestrictedMean(time))
        incidences = [
            Chance(
                f"the cumulative incidence of {cause_in_words(k)} by time {when}{scale}",
                Incidence(time),
                code,
                k,
            )
            for code, k in enumerate(response.causes)
        ]
        return [*([own] for own in incidences), [chance, mean]]
    if (transform := Transform.of(design)) and transform.log_of_base:
        inner = _logged(posterior, names)
        is_full = model.has(Property.FULL_DISTRIBUTION)
        name = f"the geometric mean of {inner}" if is_full else model.estimand(inner)
        return [[Typical(name, Quantity(), log_of_base=transform.log_of_base)]]
    return [
        [
            Subject(model.estimand(response.label), Quantity())
            if outcome is None
            else Chance(response.chance_of(outcome), Quantity(), code)
        ]
        for code, outcome in response.reported_classes.items()
    ]


def leading_subjects(posterior: FormulaPosterior, names: Names) -> list[Sequence[Subject]]:
    """The same, but of ordered classes only the highest that some row has."""
    every, design = subjects(posterior, names), posterior.design
    if is_ordered(design) and len(every) > 1:
        return [every[int(design.training.response.max())]]
    return every


def is_ordered(design: Design) -> bool:
    return isinstance(design.response, Classes) and design.response.ordered


def _logged(posterior: FormulaPosterior, names: Names) -> str:
    """What the response is the logarithm of."""
    response = posterior.design.formula.response
    assert response is not None
    inner = response.arguments[0]
    label = names.in_sentence(inner.label, inner.columns)
    if response.function == "log1p":
        return f"(1 + {label})"
    return label if inner.is_column else f"({label})"


def round_time(rows: Rows, response: Times) -> float:
    """The latest round time by which some have had the event, and a fifth are still followed."""
    times, is_event = recorded_times(rows)
    late, first = np.quantile(times, 0.8, method="lower"), np.quantile(times[is_event], 0.25)
    if ends := [end for end in response.tied if end <= late]:  # where the data fix the curve
        return ends[-1]
    for digits in (1, 2, 3, 4):
        unit = 10.0 ** (np.floor(np.log10(late or times.max())) + 1 - digits)
        if (time := float(f"{np.floor(late / unit + 1e-9) * unit:.12g}")) >= max(first, 0.7 * late):
            return time
    return float(max(late, first))
