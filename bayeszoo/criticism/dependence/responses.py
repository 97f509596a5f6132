"""Parts of a `Joint` whose residuals are correlated, though the model has no place for that."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import combinations

import numpy as np
from scipy import stats

from bayeszoo._support.arrays import evenly_spaced
from bayeszoo.criticism.simulation import MAX_ROWS, Simulation
from bayeszoo.errors import InputError
from bayeszoo.findings import Finding
from bayeszoo.posterior.joint.posterior import JointPosterior
from bayeszoo.properties import Property

MIN_ROWS = 20
# At this correlation, the interval of a difference between two parts is off by about a tenth.
NOTABLE = 0.2


def correlated_responses(posterior: JointPosterior, false_alarms: float) -> Iterator[Finding]:
    structure, pairs = posterior.structure, list(_untied_pairs(posterior))
    for pair in pairs:
        shared = np.flatnonzero(np.all([structure.places[k] >= 0 for k in pair], axis=0))
        if len(shared) < MIN_ROWS:
            continue
        shared = shared[evenly_spaced(MAX_ROWS, len(shared))]
        with suppress(InputError):  # where a fit is too wild to simulate from
            scores = [
                Simulation(posterior.part(k), structure.places[k][shared]).scores for k in pair
            ]
            correlation, p_value = stats.pearsonr(*scores)
            if p_value < false_alarms / len(pairs) and abs(correlation) > NOTABLE:
                yield Finding(
                    "correlated_responses",
                    f"The residuals of {pair[0]!r} and {pair[1]!r} have a correlation of "
                    f"{correlation:.2f}, which the model leaves out. Doubt any answer that "
                    "combines the two, and their simulated rows. If one affects the other, put it "
                    "in that one's formula. Otherwise give both a term on the groups that they "
                    "share, or fit both by Linear with correlated noise.",
                )


def _untied_pairs(posterior: JointPosterior) -> Iterator[tuple[str, str]]:
    structure = posterior.structure
    linked = [{k, other} for k, inputs in structure.inputs.items() for other in inputs]
    linked += [{t.owners[i], t.owners[j]} for t in structure.noise_ties for i, j in t.pairs]
    checked = [
        response
        for response, part in posterior.fitted.items()
        if part.sampling_verdict.ok and part.has(Property.FULL_DISTRIBUTION)
    ]
    return (pair for pair in combinations(checked, 2) if set(pair) not in linked)
