"""What the reader of a plan should know of its question, which its table would not show."""

from collections.abc import Iterator

import pandas as pd

from bayeszoo._support.text import percent, series
from bayeszoo.models.base import Model
from bayeszoo.models.families.base import Regression
from bayeszoo.models.families.survival import Survival
from bayeszoo.models.joint.model import Joint
from bayeszoo.planning.no_effect import ROUNDING
from bayeszoo.planning.studies import Studies
from bayeszoo.planning.success import Success


def slips(success: Success, margins: pd.Series) -> Iterator[str]:
    """Likely mistakes, from the claim's margin under each study's truth. Each may also be meant."""
    if success.level < 0.5:
        yield (
            f"A level of {success.level:g} lets a study succeed with a claim that is probably "
            f"false. To match a one-sided test at {success.level:g}, use {1 - success.level:g}."
        )
    if margins.max() < 0 and not _is_at_edge(margins):
        yield (
            "The claim is false under the truth, so every success is a false one. Check the "
            "effect's sign, and which level is the baseline."
        )


def on_truth(margins: pd.Series) -> Iterator[str]:
    share = (margins > 0).mean()
    if _is_at_edge(margins):
        yield "The truth is at the edge of the claim, so power is here a rate of false success."
    elif 0 < share < 1:
        yield (
            f"The claim is true in {percent(round(share, 3))} of the studies, about where the "
            "assurance tends as they grow."
        )


def _is_at_edge(margins: pd.Series) -> bool:
    return bool(margins.abs().max() <= ROUNDING)


def on_model(model: Model | Joint, follow_up: object) -> Iterator[str]:
    """Where the simulated rows tell more than real ones would."""
    parts = model.parts if isinstance(model, Joint) else [model]
    if follow_up is None and any(isinstance(part, Survival) for part in parts):
        yield "Every row is followed to its event. If some will be censored, give follow_up."
    if any(isinstance(part, Regression) and "clusters" in part.known for part in parts):
        yield (
            "The rows of a cluster are simulated as independent. If they will be alike, plan with "
            "a group term in place of clusters."
        )


def on_rows(success: Success, studies: Studies) -> Iterator[str]:
    simulator = studies.simulator
    if simulator.unusable:
        yield (
            f"Of {studies.rows:,} rows, {simulator.unusable:,} cannot be fitted, as one with a gap "
            "cannot. Every size counts its share of such rows."
        )
    if moved := [repr(label) for label in success.labels if label in simulator.moved]:
        yield (
            f"A fit of these rows measures {series(moved)} otherwise than the pilot does, as it "
            "would from another baseline. The claim is read as that fit means it."
        )
