"""A `Joint`, bound to a table: each part's own design, the rows that they share, and the ties."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Self

import numpy as np
import pandas as pd

from bayeszoo._support import limits
from bayeszoo._support.arrays import Array
from bayeszoo._support.text import counted
from bayeszoo.data.design import Design
from bayeszoo.data.state import State
from bayeszoo.errors import InputError, listing
from bayeszoo.findings import Finding
from bayeszoo.models.joint.model import Joint
from bayeszoo.models.joint.ties import GroupTie, Tie
from bayeszoo.models.joint.tying import Outcomes, causal_order, connected, inputs_of, ties_of
from bayeszoo.terms.group import levels_key

# Residuals are taken for redundant if some sum of them keeps less than this share of their size.
REDUNDANT = 1e-7


@dataclass(frozen=True, eq=False)
class JointDesign:
    """All the parts, or some of them and the ties among those."""

    outcomes: Outcomes
    ties: list[Tie]

    @classmethod
    def of(cls, joint: Joint, designs: Sequence[Design]) -> Self:
        parts = zip(joint.responses, joint.parts, designs, strict=True)
        outcomes = {response: part.outcome(design) for response, part, design in parts}
        causal_order(inputs_of(outcomes))
        return cls(outcomes, ties_of(joint, outcomes))

    def only(self, responses: Sequence[str]) -> Self:
        ties = [tie for tie in self.ties if set(tie.responses) <= set(responses)]
        return type(self)({response: self.outcomes[response] for response in responses}, ties)

    @cached_property
    def inputs(self) -> dict[str, list[str]]:
        """For each response, the others that it is predicted from."""
        return inputs_of(self.outcomes)

    @property
    def order(self) -> list[str]:
        """The responses, each after those that predict it."""
        return causal_order(self.inputs)

    @property
    def blocks(self) -> list[list[str]]:
        """The sets of responses whose posteriors are independent of each other."""
        return connected(self.outcomes, (tie.responses for tie in self.ties))

    @property
    def group_ties(self) -> list[GroupTie]:
        return [tie for tie in self.ties if isinstance(tie, GroupTie)]

    @property
    def noise_ties(self) -> list[Tie]:
        return [tie for tie in self.ties if not isinstance(tie, GroupTie)]

    def noise_shared_with(self, response: str) -> list[str]:
        """This response and any that its noise is tied to."""
        return next((tie.owners for tie in self.noise_ties if response in tie.owners), [response])

    @cached_property
    def rows(self) -> pd.Index:
        """The labels of the rows that some part uses."""
        table = next(iter(self.outcomes.values())).design.table
        return table.index[self.row_keys // limits.COUNTED_ROWS]

    @cached_property
    def row_keys(self) -> Array:
        """For each of the `rows`, a number that is the same in any parts on this table."""
        return np.unique(np.concatenate(list(self._keys.values())))

    @cached_property
    def positions(self) -> dict[str, Array]:
        """By response, where its training rows are among the `rows`."""
        return {k: np.searchsorted(self.row_keys, keys) for k, keys in self._keys.items()}

    @cached_property
    def places(self) -> dict[str, Array]:
        """The reverse: where each of the `rows` is among its training rows, or −1."""
        return {k: pd.Index(keys).get_indexer(self.row_keys) for k, keys in self._keys.items()}

    def patterns(self, among: Array | slice = slice(None)) -> Iterator[tuple[Array, Array]]:
        """Each set of responses that some rows have, and those rows, both by position."""
        present = np.column_stack([places[among] >= 0 for places in self.places.values()])
        kinds, kind_of_row = np.unique(present, axis=0, return_inverse=True)
        for position, kind in enumerate(kinds):
            yield np.flatnonzero(kind), np.flatnonzero(kind_of_row == position)

    def describe_priors(self) -> dict[str, str]:
        """Those of the correlations across parts."""
        return {label: f"LKJ(eta={tie.lkj_eta:g})" for tie in self.ties for label in tie.labels}

    @cached_property
    def _keys(self) -> dict[str, Array]:
        return {response: _row_keys(outcome.design) for response, outcome in self.outcomes.items()}


def design_jointly(joint: Joint, data: object) -> JointDesign:
    designs = [part.design(data) for part in joint.parts]
    apart = JointDesign.of(joint, designs)
    if joint.cor and not apart.ties:
        raise InputError(
            "cor is a prior for the correlations across parts, but these have none: no two are "
            "Linear with correlated noise, or have terms on the same groups."
        )
    for tie in apart.noise_ties:
        _require_distinct_noise(apart.only(tie.owners))
    for position, response in enumerate(joint.responses):
        if levels := dict(_groups_of_others(apart, response)):
            designs[position] = joint.parts[position].design(data, State(transforms=levels))
        findings = [_with_kept_rows(f, apart, response) for f in designs[position].findings]
        designs[position] = replace(designs[position], findings=findings)
    return JointDesign.of(joint, designs)


def _row_keys(design: Design) -> Array:
    """From each training row's position in the table, and which of its counted copies it is."""
    fitted = design.table.reset_index(drop=True)[design.complete]
    positions = design.auxiliaries.expanded(fitted).index.to_numpy()
    copies = np.arange(len(positions)) - np.searchsorted(positions, positions)
    return positions * limits.COUNTED_ROWS + copies


def _groups_of_others(design: JointDesign, response: str) -> Iterator[tuple[str, list[str]]]:
    """A group that has only other responses still has an effect on this one, through the tie."""
    for tie in design.group_ties:
        levels = [pd.Index(term.units) for _, term in tie.terms]
        if response in tie.owners and not all(own.equals(levels[0]) for own in levels):
            every = reduce(lambda a, b: a.union(b, sort=False), sorted(levels, key=len)[::-1])
            yield levels_key(tie.title), every.tolist()


def _with_kept_rows(finding: Finding, design: JointDesign, response: str) -> Finding:
    """Rows that one part has dropped may still count for others."""
    has = {k: places >= 0 for k, places in design.places.items()}
    if finding.code != "dropped_rows" or has[response].all():
        return finding
    tied = [{tie.owners[i], tie.owners[j]} for tie in design.noise_ties for i, j in tie.pairs]
    if never := [k for k in has if {k, response} in tied and not (has[k] & has[response]).any()]:
        more = (
            f"No row has {response!r} with {listing(never)}, so the data do not show the "
            "correlation of their noise. Its prior decides it."
        )
        return Finding(finding.code, f"{finding.message} {more}")
    own, partners = design.outcomes[response].design, design.noise_shared_with(response)
    informing = ~has[response] & np.any([has[k] for k in partners], axis=0)
    lacking = own.table[~own.complete & ~own.excluded]
    is_only_gap = lacking.drop(columns=list(own.formula.response_columns)).notna().all(axis=None)
    informed = np.unique(design.row_keys[informing] // limits.COUNTED_ROWS)
    if not (is_only_gap and len(informed) == len(lacking)):
        kept = np.unique(design.row_keys[~has[response]] // limits.COUNTED_ROWS)
        more = f"The other responses keep {len(kept):,} of them."
        return replace(finding, message=f"{finding.message} {more}")
    return Finding(
        finding.code,
        f"{response!r} is missing in {counted(len(lacking), 'row')} of {len(own.table):,}. Each "
        "has another response, which informs this one through the correlation of their noise. "
        "That is right if being missing depends only on what was recorded.",
        note=True,
    )


def _require_distinct_noise(design: JointDesign) -> None:
    """A total beside its parts has a correlation matrix with no inverse, and so no density."""
    shared = np.all([places >= 0 for places in design.places.values()], axis=0)
    rows = [o.design.training[design.places[k][shared]] for k, o in design.outcomes.items()]
    columns = np.column_stack([np.ones(shared.sum()), *(own.predictors for own in rows)])
    if len(columns) <= columns.shape[1] + len(rows):
        return
    columns = columns / np.linalg.norm(columns, axis=0).clip(min=np.finfo(float).tiny)
    responses = np.column_stack([own.response - own.offset for own in rows])
    residuals = responses - columns @ np.linalg.lstsq(columns, responses)[0]
    sizes = np.linalg.norm(residuals, axis=0)
    # A response that the predictors give exactly is its own part's to refuse, or is no fault.
    if (sizes <= REDUNDANT * np.linalg.norm(responses, axis=0)).any():
        return
    _, lengths, axes = np.linalg.svd(residuals / sizes, full_matrices=False)
    if lengths[-1] < REDUNDANT:
        involved = [
            k for k, part in zip(design.outcomes, axes[-1], strict=True) if abs(part) > 1e-4
        ]
        raise InputError(
            f"One of {listing(involved)} follows exactly from the rest, as a total does from its "
            "parts, so their noise has no joint density. Leave one out."
        )
