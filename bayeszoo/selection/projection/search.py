"""Forward search: each step adds the term that brings a submodel nearest to the reference."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from bayeszoo._support.arrays import Array
from bayeszoo._support.runtime import blocks
from bayeszoo.selection.projection.menu import Menu
from bayeszoo.selection.projection.newton import ROUNDING, Projection
from bayeszoo.selection.projection.reference import BLOCK_CELLS, Reference

# One Newton step ranks all the candidates, and so many of the best are then projected in full.
SHORTLIST = 4
# Gains that differ by less than this share are tied, and the formula's order decides.
TIED = 1e-6


def forward(reference: Reference, menu: Menu) -> Iterator[int]:
    """The choices that are not kept, in the order of their entry.

    An interaction competes together with its missing margins, by their gain for each term. If it
    wins, the best margin enters. So it is found even where the margins alone would do nothing.
    """
    chosen = set(menu.kept)
    while steps := menu.steps_to(chosen):
        best = _best(reference, chosen, steps)
        while margins := [step for step in steps if step < best]:
            best = _best(reference, chosen, margins)
        chosen |= best
        yield from sorted(best)


def _best(
    reference: Reference, chosen: set[int], steps: Sequence[frozenset[int]]
) -> frozenset[int]:
    now = reference.submodel(chosen).project(reference.average)
    if len(steps) > SHORTLIST:
        guesses = _first_step_gains(reference, chosen, now, steps) / [*map(len, steps)]
        steps = [steps[i] for i in np.sort(np.argsort(-guesses, kind="stable")[:SHORTLIST])]
    after = [reference.submodel(chosen | step).project(reference.average) for step in steps]
    gains = np.concatenate([now.divergence - own.divergence for own in after]) / [*map(len, steps)]
    slack = TIED * abs(gains.max()) + ROUNDING * abs(now.divergence)
    return steps[int(np.argmax(gains >= gains.max() - slack))]


def _first_step_gains(
    reference: Reference, chosen: set[int], now: Projection, steps: Sequence[frozenset[int]]
) -> Array:
    """½ gᵀ H⁻¹ g for each step's columns, given those that are in, less their penalty at zero."""
    submodel, weights = reference.submodel(chosen), now.loss.curvature
    dense = reference.columns.dense[reference.positions]
    anchor, precision = reference.anchor[: dense.shape[1], 0], reference.precision[: dense.shape[1]]
    weighted = weights * dense
    rest = dense - submodel.matrix @ submodel.solver(weights[:, 0])(submodel.matrix.T @ weighted)
    gradient = now.loss.slope[:, 0] @ rest - precision * anchor
    # The floor keeps rounding from promoting a column that is in already under another name.
    diagonal = precision + 1e-12 * np.einsum("ij,ij->j", weighted, dense)

    columns, by_width = [reference.columns.of(step) for step in steps], defaultdict(list)
    for position, own in enumerate(columns):
        by_width[len(own)].append(position)
    gains = np.empty(len(steps))
    for width, alike in by_width.items():
        for block in blocks(len(alike), BLOCK_CELLS // (max(width, 1) * len(dense))):
            at = np.array([columns[position] for position in alike[block]], int)
            hessians = weighted.T[at] @ rest.T[at].mT + diagonal[at, None] * np.eye(width)
            moves = np.linalg.solve(hessians, gradient[at, None])[..., 0]
            twice = gradient[at] * moves - precision[at] * anchor[at] ** 2
            gains[alike[block]] = twice.sum(axis=1) / 2
    return gains
