"""What can be wrong with a mixture's components."""

from collections.abc import Collection, Iterator
from itertools import pairwise

import numpy as np

from bayeszoo._support.text import counted
from bayeszoo.findings import Finding
from bayeszoo.models.mixture.numbering import Draws, mean_responses
from bayeszoo.models.mixture.outcome import SHARE, MixtureOutcome
from bayeszoo.models.mixture.search import Peak, Search
from bayeszoo.observation.mixed import name_in

# A noise whose median is within this factor of its floor is held up by it.
NEAR_FLOOR = 1.25
# A component needs so many rows for each of its parameters.
ROWS_EACH = 2.5
# The probability with which two mean responses must be in order.
IN_ORDER = 0.975


def spare_component(outcome: MixtureOutcome, search: Search, peak: Peak) -> Iterator[Finding]:
    """By BIC, which needs no draws. A spare component is often why the draws fail."""
    count = outcome.mixed.count
    gain = peak.log_likelihood - search.peaks(count - 1)[0].log_likelihood
    size = search.basis.size + len(outcome.free_parameters) + search.membership.size
    if gain < (cost := size / 2 * np.log(len(outcome.design.training))):
        remedy = f"Use components={count - 1}" if count > 2 else "Fit the regression by itself"
        yield Finding(
            "spare_component",
            f"The data do not need {count} components: the last raises the log likelihood by only "
            f"{max(gain, 0):.1f}, where BIC asks for {cost:.1f}. Do not read the components as "
            f"kinds of row, since the priors decide much of how they divide. {remedy}.",
        )


def component_findings(
    outcome: MixtureOutcome, draws: Draws, found: Collection[str]
) -> Iterator[Finding]:
    yield from _collapsed(outcome, draws)
    yield from _thin(outcome, draws)
    if "spare_component" not in found:
        yield from _tied(outcome, draws)


def _collapsed(outcome: MixtureOutcome, draws: Draws) -> Iterator[Finding]:
    if not (noise := outcome.noise):
        return
    for k, number in enumerate(outcome.numbers):
        if np.median(noise.size(draws[name_in(k, noise.parameter)])) < NEAR_FLOOR * noise.floor:
            yield Finding(
                "narrow_component",
                f"Component {number} is as narrow as is allowed, so its {noise.parameter} is a "
                "limit and no estimate. It probably sits on tied values, and is no distribution. "
                "If they are zeros or a limit of measurement, use hurdle, censor_below or "
                "censor_above. If they are a code for a missing value, remove them.",
            )


def _thin(outcome: MixtureOutcome, draws: Draws) -> Iterator[Finding]:
    design = outcome.design
    size = design.formula.intercept + len(design.labels) + len(outcome.free_parameters)
    expected = np.median(draws[SHARE], axis=0) * len(design.training)
    for number, rows in zip(outcome.numbers, expected, strict=True):
        if rows < ROWS_EACH * size:
            yield Finding(
                "thin_component",
                f"Component {number} has only about {counted(max(round(rows), 1), 'row')} for its "
                f"{counted(size, 'parameter')}, so the priors decide much of it. Check whether "
                "they are errors, or use fewer components and a family with heavier tails.",
            )


def _tied(outcome: MixtureOutcome, draws: Draws) -> Iterator[Finding]:
    chances = (np.diff(mean_responses(outcome, draws), axis=1) > 0).mean(axis=0)
    for (first, second), chance in zip(pairwise(outcome.numbers), chances, strict=True):
        if chance < IN_ORDER:
            yield Finding(
                "tied_components",
                f"Components {first} and {second} have much the same mean response, and are told "
                "apart by their other parameters. Another fit may number them the other way round.",
                note=True,
            )
