"""Columns as a report's sentences and axes name them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import chain

import pandas as pd

from bayeszoo._support.text import series
from bayeszoo.data.design import Design
from bayeszoo.data.responses import Response
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.questions.question import Question
from bayeszoo.reports.labels import Labels

MAX_LISTED = 8
# By what follows a latent term's name in those of its variables.
_VARIABLES = {
    r"_sd[^']*": "a standard deviation",
    r"_(cor|partial)[^']*": "a correlation",
    r"(\[[^']*)?": "an effect",
}


@dataclass(frozen=True)
class Names:
    """In a sentence, a label of several words is quoted: it may be a whole question itself."""

    labels: Labels = field(default_factory=Labels)

    def of(self, column: str) -> str:
        label = self.labels.column(column)
        return label if label == column or re.fullmatch(r"\w+", label) else f"“{label}”"

    def listed(self, columns: Iterable[str]) -> str:
        """If one needs quotation marks, all have them."""
        names = [self.of(column) for column in columns]
        if any(name.startswith("“") for name in names[: MAX_LISTED + 1]):
            names = [name if name.startswith("“") else f"“{name}”" for name in names]
        if len(names) > MAX_LISTED + 1:
            names[MAX_LISTED:] = [f"{len(names) - MAX_LISTED:,} other columns"]
        return series(names)

    def in_sentence(self, expression: str, columns: Iterable[str]) -> str:
        """Such as `log(y)`, with the labels of these columns."""
        return _substituted(expression, {name: self.of(name) for name in [expression, *columns]})

    def on_axis(self, expression: str, columns: Iterable[str]) -> str:
        """The same, without quotation marks."""
        return _substituted(expression, {k: self.labels.column(k) for k in [expression, *columns]})

    def in_message(self, message: str) -> str:
        """A finding or a doubt, which quotes its columns. Any code that it advises stays code."""
        message, shown = self._without_variables(message), dict(self.labels.by_name)
        if shown:
            shown = {k: own.name for k, own in self.labels.parameters.items()} | shown
        names = {repr(k): f"“{label}”" for k, label in shown.items() if label != k}
        if not names:
            return message
        quoted = "|".join(map(re.escape, names))
        return re.sub(rf"(?<!\S)(?:{quoted})", lambda m: names[m[0]], message)

    def _without_variables(self, message: str) -> str:
        """A sampler's findings name the graph's variables, which no table of a report has."""
        posterior = self.labels.posterior
        if not (isinstance(posterior, FormulaPosterior) and posterior.outcome):
            return message
        for term in chain(*posterior.outcome.latent.values()):
            for ending, kind in _VARIABLES.items():
                words = f"{kind} for {term.title!r}".replace("\\", r"\\")
                message = re.sub(rf"'_?{re.escape(term.name)}{ending}'", words, message)
        return re.sub(r"'coefficients\[([^']+)\]'", r"'\1'", message)

    def in_answers(self, table: pd.DataFrame) -> pd.DataFrame:
        """A table of answers, with the labels that its figure shows among its `attrs`."""
        table = table.copy(deep=False)
        response = table.attrs.get("response", "")
        label = self.on_axis(response, self.labels.by_name)
        quantity = _substituted(table.attrs.get("quantity", ""), {response: label})
        table.attrs |= {
            "response": label,
            "quantity": quantity,
            "labels": dict(self.labels.by_name),
        }
        return table

    def quantity(self, question: Question) -> str:
        """What an axis of its answers is called."""
        design = question.design
        return _substituted(question.label, {design.response.label: self.drawn(design).label})

    def spoken(self, design: Design) -> Response:
        """The response, under the label that sentences give it."""
        label = self.in_sentence(design.response.label, design.formula.response_columns)
        if label.startswith("I(") and label not in design.formula.response_columns:
            label = label.removeprefix("I")  # which only guards arithmetic in a formula
        return replace(design.response, label=label)

    def drawn(self, design: Design) -> Response:
        """The response, under the label that axes give it."""
        label = self.on_axis(design.response.label, design.formula.response_columns)
        return replace(design.response, label=label)


def _substituted(text: str, names: dict[str, str]) -> str:
    """In one pass, since a label may hold another column's name."""
    if not (names := {name: label for name, label in names.items() if label != name}):
        return text
    any_name = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    return re.sub(rf"(?<![\w.'\"])`?({any_name})`?(?![\w.('\"])", lambda m: names[m[1]], text)
