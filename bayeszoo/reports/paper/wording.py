"""Phrases that a paper's table and its methods share."""

import re
from collections.abc import Iterable, Iterator

from bayeszoo._support.text import series
from bayeszoo.findings import Finding, Verdict
from bayeszoo.reports.labels import Labels
from bayeszoo.reports.sentences.names import Names

MAX_LISTED, MAX_FINDINGS = 12, 5


def listed(items: Iterable[str], limit: int = MAX_LISTED, comma: str = ",") -> str:
    """As `a, b and c`, with a count for any past the limit."""
    every = list(items)
    if len(every) > limit:
        every = [*every[: limit - 1], f"{len(every) - limit + 1:,} more"]
    return series(every, comma)


def doubts(verdict: Verdict, labels: Labels) -> Iterator[str]:
    """What a reader must be told, without the advice that is meant for the analyst."""
    if failures := [finding for finding in verdict.findings if finding.fatal]:
        seen = _seen(failures, labels)
        yield f"The sampler failed its checks, so no estimate can be trusted. {seen}"
    if concerns := [finding for finding in verdict.concerns if not finding.fatal]:
        count = "concerns" if concerns[1:] else "a concern"
        yield f"Checks of the data and the model raised {count}. {_seen(concerns, labels)}"


def first_sentence(finding: Finding) -> str:
    """A finding starts with what was seen."""
    return re.split(r"(?<=\.) (?=[A-Z])", finding.message, maxsplit=1)[0]


def _seen(findings: list[Finding], labels: Labels) -> str:
    more = len(findings) - MAX_FINDINGS
    text = " ".join(map(first_sentence, findings[:MAX_FINDINGS]))
    return Names(labels).in_message(text) + f" ({more} more.)" * (more > 0)
