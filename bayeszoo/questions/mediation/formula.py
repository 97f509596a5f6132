"""The mediation formula, averaged over rows. With the treatment at a, and the mediator as under b,

    μ(a, b) = Σₖ P(mₖ | b, row) E[y | a, mₖ, row]
    direct = μ(later, earlier) − μ(earlier, earlier)
    indirect = μ(later, later) − μ(later, earlier)

These are the pure direct effect and the total indirect effect, which add up to the total.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from bayeszoo._support.arrays import Array, evenly_spaced, spread_evenly
from bayeszoo._support.runtime import blocks
from bayeszoo.data.responses import Classes
from bayeszoo.errors import InputError
from bayeszoo.posterior.estimands import Estimand
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.predictor import Predictor
from bayeszoo.questions.answers import Doubt
from bayeszoo.questions.mediation.paths import Paths, column_of
from bayeszoo.questions.mediation.rules import OverClasses, OverGrid, Rule, ThroughMean, grids
from bayeszoo.questions.mediation.units import Units
from bayeszoo.questions.sums.subsampling import weighted_subsample

# The draws on which all units are predicted, to choose a rule and to check a subsample.
ANCHORS = 24
MIN_SUBSAMPLE = 64
# How far a rule, and a subsample, may miss there, as shares of the posterior's central 80%.
RULE_TOLERANCE, SUBSAMPLE_TOLERANCE = 0.02, 0.1
SIMULATED_UNITS = 4000
# Draws × units × nodes that are predicted at a time.
BLOCK_ELEMENTS = 2**20


@dataclass(frozen=True, eq=False)
class MediationFormula:
    """For one change in the treatment.

    Attributes:
        earlier: The columns that are set, with the treatment at its first value.
        later: The same with its second.
    """

    paths: Paths
    units: Units
    estimand: Estimand
    earlier: Mapping[str, Any]
    later: Mapping[str, Any]

    @cached_property
    @np.errstate(all="ignore")
    def effects(self) -> Array:
        """The direct and the indirect one, as (effect, draw, class)."""
        units, rule, count = self.units, self._choice[0], self.paths.outcome.count
        size = MIN_SUBSAMPLE
        if 3 * size < len(units):
            each = np.concatenate(list(self._by_unit(units, rule, ANCHORS)), axis=2)
            exact = np.einsum("eduk,u->edk", each, units.shares)
            totals, spreads = each.sum(axis=0)[..., -1].mean(axis=0), each.std(axis=1).sum((0, 2))
        while 3 * size < len(units):
            chosen, weights = weighted_subsample(units.shares, totals, spreads, units.columns, size)
            missed = exact - np.einsum("eduk,u->edk", each[:, :, chosen], weights)
            shift = np.median(missed, axis=1, keepdims=True)
            if _are_small(_spread(missed), exact, SUBSAMPLE_TOLERANCE):
                return self._averaged(units.only(chosen, weights), rule, count) + shift
            size *= 3
        return self._averaged(units, rule, count)

    @property
    def doubt(self) -> Doubt | None:
        return self._choice[1]

    def _averaged(self, units: Units, rule: Rule, draws: int) -> Array:
        spans = self._spans(units, rule, draws)
        each = zip(spans, self._by_unit(units, rule, draws), strict=True)
        return np.sum([own.mT @ units.shares[span] for span, own in each], axis=0)

    def _spans(self, units: Units, rule: Rule, draws: int) -> list[slice]:
        classes = max(len(self.paths.outcome.design.response.names), 1)
        return blocks(len(units), BLOCK_ELEMENTS // (draws * len(rule.nodes) * classes))

    def _by_unit(self, units: Units, rule: Rule, draws: int) -> Iterator[Array]:
        """For each block of units, (effect, draw, unit, class)."""
        for span in self._spans(units, rule, draws):
            some = units.only(span)
            before, after = (self._outcomes(some, own, rule, draws) for own in self._both)
            natural, moved = (self._weights(some, own, rule, draws) for own in self._both)
            direct, indirect = natural @ (after - before), (moved - natural) @ after
            for other in self._parallel_rules:
                direct += self._through(some, self.later, other, draws)
                direct -= self._through(some, self.earlier, other, draws)
            yield np.stack([direct, indirect])[:, :, :, 0]

    def _through(self, units: Units, settings: Mapping[str, Any], rule: Rule, draws: int) -> Array:
        """What a parallel mediator adds to the outcome, beyond its observed value."""
        observed = self._predictor(draws).estimate(units.rows(self.paths.outcome, settings, draws))
        outcomes = self._outcomes(units, settings, rule, draws)
        return self._weights(units, settings, rule, draws) @ outcomes - observed[..., None, None]

    def _weights(self, units: Units, settings: Mapping[str, Any], rule: Rule, draws: int) -> Array:
        """As (draw, unit, 1, node)."""
        return rule.weights(units.rows(rule.mediator, settings, draws), draws)[:, :, None]

    def _outcomes(self, units: Units, settings: Mapping[str, Any], rule: Rule, draws: int) -> Array:
        """As (draw, unit, node, class)."""
        outcome, name = self.paths.outcome, column_of(rule.mediator)
        try:
            rows = units.rows_at(outcome, settings, draws, name, rule.nodes, rule.factors)
        except InputError as error:
            units.rows(outcome, settings, draws)  # which raises if the nodes are not the cause
            raise InputError(
                f"The model of {name!r} allows values that the formula of "
                f"{outcome.design.response.label!r} cannot take. {error} Give {name!r} a family "
                "that keeps to its possible values, or let it enter as a plain number or in s()."
            ) from None
        estimates = self._predictor(draws).estimate(rows)
        return estimates.reshape(len(estimates), len(units), len(rule.nodes), -1)

    @property
    def _both(self) -> tuple[Mapping[str, Any], ...]:
        return self.earlier, self.later

    def _predictor(self, draws: int) -> Predictor:
        return self.estimand.predictor(self.paths.outcome, draws)

    @cached_property
    def _parallel_rules(self) -> list[Rule]:
        return [self._choice_for(part)[0] for part in self.paths.parallel]

    @cached_property
    def _choice(self) -> tuple[Rule, Doubt | None]:
        return self._choice_for(self.paths.mediator)

    @np.errstate(all="ignore")
    def _choice_for(self, mediator: FormulaPosterior) -> tuple[Rule, Doubt | None]:
        """An exact rule, or else the first grid that the next one bears out."""
        response, name = mediator.design.response, column_of(mediator)
        if isinstance(response, Classes):
            return OverClasses(mediator, response.levels), None
        some = self.units.only(evenly_spaced(MIN_SUBSAMPLE, len(self.units)))
        seen = np.unique(self.paths.outcome.design.used[name])
        probes = np.union1d(seen[evenly_spaced(8, len(seen))], seen[-1:])
        if self._is_straight(some, ThroughMean(mediator, probes)):
            return ThroughMean(mediator, seen[[0, -1]]), None
        if mediator is not self.paths.mediator:
            raise InputError(
                f"{name!r} is a second mediator, which the outcome must follow in a straight line."
            )
        return self._grid(some)

    def _grid(self, some: Units) -> tuple[OverGrid, Doubt | None]:
        mediator, name = self.paths.mediator, column_of(self.paths.mediator)
        simulated = self._simulated(mediator)
        found = ((own, self._averaged(some, own, ANCHORS)) for own in grids(mediator, simulated))
        doubt: Doubt | None = None
        narrower = grids(mediator, simulated, margin=1.0)
        for (grid, rough), (_, finer) in pairwise(found):
            narrow = next(narrower)
            if _are_small(_distance(rough, finer), finer, RULE_TOLERANCE):
                chosen = grid
                break
        else:
            chosen = grid
            doubt = Doubt("imprecise", f"The average over the values of {name!r} did not settle.")
        tail = _distance(self._averaged(some, narrow, ANCHORS), rough)
        if not _are_small(tail, rough, SUBSAMPLE_TOLERANCE):
            doubt = Doubt(
                "beyond_data",
                f"This rests on values of {name!r} that its model allows, far beyond any in the "
                "data.",
            )
        return chosen, doubt

    def _simulated(self, mediator: FormulaPosterior) -> Array:
        """They only say where the nodes must reach, so they add no noise to any draw."""
        units = self.units.only(spread_evenly(SIMULATED_UNITS, len(self.units)))
        predictor, rng = mediator.predictor_on(ANCHORS), np.random.default_rng(0)
        each = (units.rows(mediator, own, ANCHORS) for own in self._both)
        return np.hstack([predictor.replicate(rows, rng) for rows in each])

    def _is_straight(self, some: Units, at: Rule) -> bool:
        for settings in self._both:
            outcomes = self._outcomes(some, settings, at, ANCHORS)
            slopes = np.diff(outcomes, axis=2) / np.diff(at.nodes)[:, None]
            if not np.ptp(slopes, axis=2).max() <= 1e-7 * np.abs(slopes).max():
                return False
        return True


def _spread(effects: Array) -> Array:
    """A width that one wild draw does not decide."""
    return np.ptp(np.quantile(effects, [0.1, 0.9], axis=1), axis=0)


def _distance(one: Array, other: Array) -> Array:
    return np.quantile(np.abs(one - other), 0.9, axis=1)


def _are_small(errors: Array, effects: Array, tolerance: float) -> bool:
    return bool((errors <= tolerance * _spread(effects) + 1e-12 * np.abs(effects).max()).all())
