"""Dependence that a `Joint` leaves out: between two parts, or within another part's groups."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import special

from bayeszoo._support.arrays import Array, evenly_spaced
from bayeszoo.criticism.simulation import MAX_ROWS, Simulation
from bayeszoo.errors import InputError
from bayeszoo.findings import TOO_NARROW, Finding
from bayeszoo.formula.expressions import quoted
from bayeszoo.posterior.joint.posterior import JointPosterior
from bayeszoo.properties import Property

MIN_ROWS = 20
# At this correlation, the interval of a difference between two parts is off by about a tenth.
NOTABLE = 0.2


def correlated_responses(posterior: JointPosterior, false_alarms: float) -> Iterator[Finding]:
    from scipy import stats  # which is slow to import

    pairs = list(_untied_pairs(posterior))
    for pair in pairs:
        if len((shared := _shared_rows(posterior, pair))[0]) < MIN_ROWS:
            continue
        with suppress(InputError):  # where a fit is too wild to simulate from
            scores = [
                Simulation(posterior.part(k), own).scores
                for k, own in zip(pair, shared, strict=True)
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


def omitted_groups(posterior: JointPosterior, false_alarms: float) -> Iterator[Finding]:
    """A part's own checks read only its columns, and so miss groups that another part names."""
    needs = Property.FULL_DISTRIBUTION | Property.RANDOM_SAMPLE | Property.INDEPENDENT_ROWS
    formulas = {k: part.design.formula for k, part in posterior.fitted.items()}
    omitted = {
        (response, name): other
        for response in _checked(posterior, needs)
        for other, formula in formulas.items()
        for name in formula.group_columns
        if name not in formulas[response].columns
    }
    for (response, name), other in omitted.items():
        own, others = _shared_rows(posterior, (response, other))
        codes, groups = pd.factorize(posterior.fitted[other].design.used[name].iloc[others])
        if len(own) < MIN_ROWS or not 1 < len(groups) < len(own):
            continue
        part = posterior.part(response)
        with suppress(InputError):
            widening, p_value = _clustering(Simulation(part, own).scores, codes)
            if p_value < false_alarms / len(omitted) and widening > TOO_NARROW:
                values = pd.Series(part.design.training.response[own])
                remedy = f"Give it that term too, as (1 | {quoted(name)})."
                if values.groupby(codes).nunique().max() == 1:
                    remedy = "It has one value in each, so fit a table with one row for each."
                yield Finding(
                    "clustered_residuals",
                    f"{response}: Clustered residuals: rows with the same {name!r} are alike, and "
                    f"only the formula of {other!r} has those groups. An average's interval should "
                    f"be about {widening:.1f} times as wide. Doubt any effect of a column that "
                    f"varies between the groups, and its mediation. {remedy}",
                )


@np.errstate(divide="ignore")
def _clustering(scores: Array, groups: Array) -> tuple[float, float]:
    """How much wider the mean's clustered interval is, and the p-value of a one-way F test."""
    scores, sizes = scores - scores.mean(), np.bincount(groups)
    sums = np.bincount(groups, scores)
    between, within = (sums**2 / sizes).sum(), np.square(scores - (sums / sizes)[groups]).sum()
    freedom = len(sizes) - 1, len(scores) - len(sizes)
    p_value = special.fdtrc(*freedom, between / freedom[0] / (within / freedom[1]))
    return float(np.sqrt(sums @ sums / (scores @ scores))), float(p_value)


def _untied_pairs(posterior: JointPosterior) -> Iterator[tuple[str, str]]:
    structure = posterior.structure
    linked = [{k, other} for k, inputs in structure.inputs.items() for other in inputs]
    linked += [{t.owners[i], t.owners[j]} for t in structure.noise_ties for i, j in t.pairs]
    return (pair for pair in combinations(_checked(posterior), 2) if set(pair) not in linked)


def _checked(posterior: JointPosterior, needs: Property = Property.FULL_DISTRIBUTION) -> list[str]:
    return [
        k for k, part in posterior.fitted.items() if part.sampling_verdict.ok and part.has(needs)
    ]


def _shared_rows(posterior: JointPosterior, pair: tuple[str, str]) -> Array:
    """Where some of the rows that have both responses lie among each one's training rows."""
    places = np.array([posterior.structure.places[k] for k in pair])
    shared = places[:, (places >= 0).all(axis=0)]
    return shared[:, evenly_spaced(MAX_ROWS, shared.shape[1])]
