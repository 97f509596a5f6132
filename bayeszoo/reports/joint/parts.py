"""The parts of a joint fit: their labels, and which of them belong together."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from bayeszoo.fitting import JointFit, inside
from bayeszoo.posterior.joint.posterior import JointPosterior
from bayeszoo.reports.labels import Labels
from bayeszoo.reports.sentences.names import Names


class Sampled(NamedTuple):
    """Parts that one run of a sampler drew, with that run's trace and their lines of a summary."""

    responses: list[str]
    posterior: JointPosterior
    summary: pd.DataFrame


def sampled_together(joint: JointPosterior, summary: pd.DataFrame) -> Iterator[Sampled]:
    for block in joint.blocks:
        own = [k for k in summary.index if joint.responses_in([k])[0] in block.fitted]
        run = replace(joint, idata=block.idata, sampling_verdict=block.sampling_verdict)
        yield Sampled(list(block.fitted), run, summary.loc[own])


def labels_by_part(fit: JointFit, given: Mapping[str, str] | None) -> dict[str, Labels]:
    each = Labels.of_each([fit[response] for response in fit.responses], given)
    return dict(zip(fit.responses, each, strict=True))


def shared_names(labels: Mapping[str, Labels]) -> Names:
    """For sentences about several parts, which call columns alike."""
    return Names(Labels(next(iter(labels.values())).by_name))


def follows_from(fit: JointFit, response: str, column: str) -> bool:
    """Whether another response predicts this one, and may itself follow from the column."""
    joint = inside(fit)
    return any(
        column in joint.part(other).design.formula.predictor_columns
        or follows_from(fit, other, column)
        for other in joint.structure.inputs[response]
    )
