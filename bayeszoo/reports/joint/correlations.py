"""The correlations across the parts of a joint fit, in words."""

from collections.abc import Iterator
from itertools import combinations, product
from typing import NamedTuple

from bayeszoo._support.text import series
from bayeszoo.models.joint.ties import Tie
from bayeszoo.posterior.joint.posterior import JointPosterior
from bayeszoo.reports.sentences.names import Names


class Correlated(NamedTuple):
    """`what` is such as `the noise of written and course`."""

    label: str
    what: str
    is_of_noise: bool


def correlated(joint: JointPosterior, names: Names) -> Iterator[Correlated]:
    for tie in joint.structure.ties:
        described = dict(_described(joint, tie, names))
        for label in tie.labels:
            yield Correlated(label, described.get(label, label), not tie.title)


def tied(joint: JointPosterior, tie: Tie, names: Names) -> str:
    """Such as `the effects of school on written and course`."""
    responses = spoken(joint, tie.responses, names)
    if not tie.title:
        return f"the noise of {responses}"
    return f"the effects of {names.of(tie.title)} on {responses}"


def _described(joint: JointPosterior, tie: Tie, names: Names) -> Iterator[tuple[str, str]]:
    for pair in combinations(tie.responses, 2):
        first, second = (spoken(joint, [name], names) for name in pair)
        if not tie.title:
            yield f"cor({pair[0]}, {pair[1]})", f"the noise of {first} and {second}"
            continue
        terms = (joint.part(name).group_terms for name in pair)
        effects = ([e for t in own if t.title == tie.title for e in t.effects] for own in terms)
        for one, other in product(*effects):
            label = f"cor({one} | {pair[0]}, {other} | {pair[1]} | {tie.title})"
            kinds = [
                "intercepts" if effect == "Intercept" else f"slopes of {names.of(effect)}"
                for effect in (one, other)
            ]
            where = f"(by {names.of(tie.title)})"
            again = f"the {kinds[1]} for " * (one != other)
            yield (
                label,
                f"the {kinds[0]} for {first} and {again}{second} {where}",
            )


def spoken(joint: JointPosterior, responses: list[str], names: Names) -> str:
    return series([names.spoken(joint.part(name).design).label for name in responses])
