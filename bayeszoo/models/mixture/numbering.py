"""Which component of each draw is which.

Sorting each draw by mean response would blend two lines that cross, or a narrow and a wide
component with one centre. So draws are first matched to each other by all that a component has: in
turn, a normal is fitted to each place's parameters, and each draw's components are assigned to the
places that suit them best. Only then are the places numbered, once, by their mean response.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pymc as pm
from scipy.optimize import linear_sum_assignment

from bayeszoo._support.arrays import Array, evenly_spaced
from bayeszoo.models.mixture.basis import Basis
from bayeszoo.models.mixture.outcome import SHARE, MixtureOutcome
from bayeszoo.observation.mixed import MEMBERSHIP, formula_of, name_in

type Draws = Mapping[str, Array]

ROUNDS, MEAN_DRAWS = 20, 400


@dataclass(frozen=True, eq=False)
class Numbering:
    """As an `Elimination`, so that a sampler's draws are numbered before anything checks them."""

    outcome: MixtureOutcome
    whole: pm.Model

    @property
    def rest(self) -> pm.Model:
        return self.whole

    def restored(self, draws: Draws, rng: np.random.Generator) -> dict[str, Array]:
        outcome = self.outcome
        traits = _traits(outcome, draws)
        orders = np.tile(np.arange(outcome.mixed.count), (len(traits), 1))
        for _ in range(ROUNDS):
            matched = _matched(traits, np.take_along_axis(traits, orders[..., None], axis=1))
            if np.array_equal(matched, orders):
                break
            orders = matched
        means = mean_responses(outcome, reordered(draws, orders))
        return reordered(draws, orders[:, np.median(means, axis=0).argsort()])


def mean_responses(outcome: MixtureOutcome, draws: Draws) -> Array:
    """As (draw, component), for evenly spaced draws: the mean of its members' responses."""
    some = evenly_spaced(MEAN_DRAWS, len(draws[SHARE]))
    predictor = outcome.mixture_predictor({name: values[some] for name, values in draws.items()})
    with np.errstate(all="ignore"):
        totals, members = predictor.member_sums(outcome.some_rows)
        return totals / members


def numbered_like(outcome: MixtureOutcome, draws: Draws, like: Draws) -> dict[str, Array]:
    return reordered(draws, _matched(_traits(outcome, draws), _traits(outcome, like)))


def reordered(draws: Draws, orders: Array) -> dict[str, Array]:
    """`orders` has, for each draw and place, the component that goes there."""
    result, each, count = dict(draws), np.arange(len(orders)), orders.shape[1]
    for name in _copied(draws):
        copies = np.stack([draws[name_in(k, name)] for k in range(count)], axis=1)
        result |= {name_in(k, name): copies[each, orders[:, k]] for k in range(count)}
    for name, log_odds in _log_odds(draws).items():
        moved = np.moveaxis(log_odds[each[:, None], orders], 1, -1)
        result[name] = moved[..., 1:] - moved[..., :1]
    return result | {SHARE: draws[SHARE][each[:, None], orders]}


def _copied(draws: Draws) -> list[str]:
    """The first component's variables."""
    mark = f"{formula_of(1)}_"
    return sorted(name.replace(mark, "") for name in draws if mark in name)


def _log_odds(draws: Draws) -> dict[str, Array]:
    """The variables of membership, with all the components on their second axis."""
    return {
        name: np.moveaxis(np.insert(draws[name], 0, 0.0, axis=-1), -1, 1)
        for name in sorted(draws)
        if name.startswith(MEMBERSHIP)
    }


def _traits(outcome: MixtureOutcome, draws: Draws) -> Array:
    """As (draw, component, trait). Coefficients are whitened, or collinear ones would hide much."""
    terms, components = outcome.design.all_terms, range(outcome.mixed.count)
    parts = [np.stack([Basis.of(terms[formula_of(k)]).whitened(draws) for k in components], 1)]
    for name in outcome.free_parameters:
        parts.append(np.log([draws[name_in(k, name)] for k in components]).T[..., None])
    log_odds = np.insert(Basis.of(terms[MEMBERSHIP]).whitened(draws).mT, 0, 0.0, axis=1)
    return np.concatenate([*parts, log_odds - log_odds.mean(axis=1, keepdims=True)], axis=2)


def _matched(traits: Array, placed: Array) -> Array:
    """For each draw, the order under which it is likeliest, if places are normal as in `placed`."""
    costs = []
    for own in np.nan_to_num(placed).swapaxes(0, 1):
        centre, scale = own.mean(axis=0), np.maximum(own.std(axis=0), 1e-150)
        z = (own - centre) / scale
        # The ridge lets this work on fewer draws than traits.
        root = np.linalg.cholesky((z.T @ z + np.eye(len(centre))) / len(z))
        costs.append(np.square((traits - centre) / scale @ np.linalg.inv(root).T).sum(axis=2))
    by_draw = np.nan_to_num(np.stack(costs, axis=1), posinf=1e300)
    return np.array([linear_sum_assignment(cost)[1] for cost in by_draw])
