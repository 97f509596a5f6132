"""Which variables tell a posterior's modes apart, and which only trade places between them."""

import json
from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from bayeszoo.samplers.labels.elimination import OneLabelling
from bayeszoo.samplers.optimisation.peaks import Mode
from bayeszoo.samplers.target import Target

SAME_HEIGHT, MAX_TWINS = 0.01, 8
SAME, APART = 0.1, 2.0  # in standard deviations


def differences(target: Target, modes: Sequence[Mode]) -> dict[str, Any]:
    """For a trace's attributes. Its draws are `relabelled` if they were reordered afterwards."""
    if target.problem.is_renumbered:
        return {"relabelled": 1}
    record = _as_json("modes_differ_in", _differing(target, modes[0], modes[1:]))
    for elimination in target.problem.eliminations:
        if isinstance(elimination, OneLabelling):
            return record | _as_json("swapping", elimination.symmetry.names) | {"relabelled": 1}
    twins = [m for m in modes[1:] if abs(m.log_density - modes[0].log_density) < SAME_HEIGHT]
    swapped = [twin for twin in twins[:MAX_TWINS] if _has_traded_places(target, modes[0], twin)]
    return record | _as_json("swapping", _differing(target, modes[0], swapped))


def _as_json(key: str, names: list[str]) -> dict[str, Any]:
    return {key: json.dumps(names)} if names else {}


def _differing(target: Target, mode: Mode, others: Sequence[Mode]) -> list[str]:
    if not others:
        return []
    gaps = np.max([np.abs(other.point - mode.point) for other in others], axis=0) / mode.widths
    gaps += np.max([np.abs(np.log(other.widths / mode.widths)) for other in others], axis=0)
    parts = target.unflatten(1.0 * (gaps >= min(APART, gaps.max())))
    return [rv.name for rv, part in zip(target.free, parts, strict=True) if part.any()]


def _has_traded_places(target: Target, mode: Mode, twin: Mode) -> bool:
    """Whether one variable, or two together, hold the same values in other places."""
    spans = [np.arange(len(mode.point))[span] for span, _ in target.layout]
    pairs = (np.r_[a, b] for a, b in combinations(spans, 2) if len(a) == len(b))
    for axes in (*spans, *pairs):
        here, there, widths = mode.point[axes], twin.point[axes], mode.widths[axes]
        is_moved = (np.abs(here - there) > APART * widths).any()
        if is_moved and (np.abs(np.sort(here) - np.sort(there)) < SAME * widths.max()).all():
            return True
    return False
