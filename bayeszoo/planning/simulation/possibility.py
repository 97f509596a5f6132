"""Refusing true values that the model cannot have."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bayeszoo._support.arrays import Array
from bayeszoo.errors import InputError, listing
from bayeszoo.models.families.ordinal.unequal import EFFECTS, WithUnequalEffects
from bayeszoo.models.mixture.numbering import mean_responses
from bayeszoo.models.mixture.outcome import SHARE, MixtureOutcome
from bayeszoo.models.nonlinear.outcome import CurveOutcome
from bayeszoo.observation import higher_order, unstructured
from bayeszoo.planning.simulation.parameters import Parameters
from bayeszoo.planning.simulation.truths import Values
from bayeszoo.priors.widths import support
from bayeszoo.terms.group import Grouped

ROUNDING = 1e-9


class Bounds(NamedTuple):
    """The values that one label can have, which include the ends if it `is_closed`."""

    low: float
    high: float
    is_closed: bool = False

    def require(self, label: str, least: float, most: float) -> None:
        """Of a number, which is both of these, or of a prior, which never gives its ends."""
        if least < most or self.is_closed:
            is_within = self.low <= least and most <= self.high
        else:
            is_within = self.low < least < self.high
        if is_within:
            return
        ends = zip(("at least", "at most"), ("above", "below"), self[:2], strict=True)
        rule = " and ".join(
            f"{closed if self.is_closed else strict} {end:g}"
            for closed, strict, end in ends
            if np.isfinite(end)
        )
        fault = f"its truth is {least:g}."
        if least < most:
            fault = (
                f"its prior in truth runs from {least:g} to {most:g}. Use one that keeps to that, "
                "such as LogNormal, Beta or TruncatedNormal."
            )
        raise InputError(f"{label!r} must be {rule}, but {fault}")


POSITIVE, SPREAD, CORRELATION = Bounds(0, np.inf), Bounds(0, np.inf, True), Bounds(-1, 1, True)


def bounds_of(parameters: Parameters) -> dict[str, Bounds]:
    """By label, for those that have any."""
    outcome, labels = parameters.outcome, parameters.by_variable
    family = outcome.family
    by_variable = dict.fromkeys(family.own_settings, POSITIVE) | {SHARE: Bounds(0, 1)}
    if "se" in family.known and family.noise_scale:  # there may be no noise beside the known one
        by_variable[family.noise_scale] = SPREAD
    for term in (term for part in outcome.latent.values() for term in part):
        by_variable |= {f"{term.name}_sd": SPREAD, f"{term.name}_cor": CORRELATION}
        by_variable |= {f"{term.name}_{x.key}": Bounds(*x.bounds) for x in term.hyperparameters}
    for layer in outcome.observation.layers:
        by_variable |= {k: Bounds(*support(own.prior)) for k, own in layer.parameters.items()}
        by_variable |= {k: Bounds(*own[0].limits) for k, own in layer.variables.items() if own}
    if isinstance(outcome, CurveOutcome):
        for name, own in outcome.unknowns.items():
            by_variable[own.variable] = Bounds(own.lower, own.upper, name not in outcome.varying)
    return {label: own for name, own in by_variable.items() for label in labels.get(name, ())}


def require_possible(parameters: Parameters, variables: Values) -> None:
    """What labels must be together, in every one of some studies."""
    for labels, holds, rule in _rules(parameters, variables):
        require_all(labels, holds, rule)


def require_all(labels: Sequence[str], holds: Array, rule: str) -> None:
    if not holds.all():
        when = " in some of the studies that their priors give" * bool(holds.any())
        raise InputError(f"The truths of {listing(labels)} are impossible{when}: {rule}.")


def are_correlations(matrices: Array, least: float = -ROUNDING) -> Array:
    """From the lower triangles."""
    return np.linalg.eigvalsh(matrices)[:, 0] > least


def _rules(parameters: Parameters, variables: Values) -> Iterator[tuple[list[str], Array, str]]:
    outcome, labels = parameters.outcome, parameters.by_variable
    if isinstance(outcome, WithUnequalEffects):
        ends = np.cumsum([len(own.columns) for own in outcome.corners])[:-1]
        sets = zip(
            outcome.corners, np.split(np.diff(variables[EFFECTS]), ends, axis=1), strict=True
        )
        narrowing = sum((own.points @ changes).max(axis=1) for own, changes in sets)
        holds = (np.diff(variables["cut"]) > narrowing).all(axis=1)
        yield labels["cut"] + labels[EFFECTS], holds, "on some rows the cutpoints are out of order"
    elif "cut" in labels:
        holds = (np.diff(variables["cut"]) > 0).all(axis=1)
        yield labels["cut"], holds, "each cutpoint must be above the one before"
    for terms in outcome.design.all_terms.values():
        for span in terms.monotonic_columns:
            name = f"{terms.prefix}coefficients"
            steps = np.diff(variables[name][:, span], prepend=0)
            holds = (steps >= 0).all(axis=1) | (steps <= 0).all(axis=1)
            rule = "under mo(), effects must all rise or all fall from the lowest level's zero"
            yield labels[name][span.start : span.stop], holds, rule
    no_matrix = "no variables can have all these correlations at once"
    for term in (term for part in outcome.latent.values() for term in part):
        if isinstance(term, Grouped) and (name := f"{term.name}_cor") in labels:
            matrices = np.tile(np.eye(len(term.effects)), (len(variables[name]), 1, 1))
            matrices[:, *np.tril_indices(len(term.effects), -1)] = variables[name]
            yield labels[name], are_correlations(matrices), no_matrix
    if unstructured.COR in labels:
        size = len(labels[unstructured.SD])
        matrices = unstructured.correlation_matrices(variables[unstructured.COR], size)
        yield labels[unstructured.COR], are_correlations(matrices, ROUNDING), no_matrix
    if higher_order.PARTIAL in variables:
        holds = (np.abs(variables[higher_order.PARTIAL]) < 1).all(axis=1)
        yield labels["rho"], holds, "with these weights the noise would not be stationary"
    if isinstance(outcome, MixtureOutcome):
        yield labels[SHARE], (variables[SHARE] > 0).all(axis=1), "the shares must add up to one"
        means = mean_responses(outcome, variables)
        holds = (np.diff(means) >= -ROUNDING * np.abs(means).max()).all(axis=1)
        rule = "components are numbered by their mean response, from the lowest up"
        yield labels.get("Intercept") or labels["coefficients"], holds, rule
