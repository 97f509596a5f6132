"""A mixture's posterior in one numbering of its components, with the peaks to start from.

Each component has a score sₖ, linear in its parameters. With the components listed by their scores
at the highest peak, the posterior is multiplied by K! w, where

    w = Πₖ exp(sₖ) / Σ_{j ≤ k} exp(sⱼ).

This sums to one over the numberings, so the evidence and all that does not depend on numbering stay
exactly as they were, whatever the scores. Good ones leave each mode a single copy.
"""

import math
from functools import reduce
from itertools import accumulate, combinations

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayeszoo._support.arrays import Array
from bayeszoo.data.rows import Rows
from bayeszoo.graphs.graph import Tensor
from bayeszoo.graphs.problem import ROW, Problem, Reparameterisation
from bayeszoo.graphs.simulation import starting_values
from bayeszoo.models.mixture.noise import Bounded
from bayeszoo.models.mixture.numbering import Draws, Numbering, mean_responses
from bayeszoo.models.mixture.outcome import SHARE, MixtureOutcome
from bayeszoo.models.mixture.search import MAX_KEPT, Peak, Search
from bayeszoo.models.regression.linear_predictor import centred_intercept
from bayeszoo.observation.mixed import MEMBERSHIP, name_in
from bayeszoo.observation.zeros import log_sum
from bayeszoo.priors.resolved import ResolvedPrior
from bayeszoo.priors.widths import support

SHARPNESS = 4.0  # the posterior standard deviation of the gap between the two closest scores
RANDOM_KEYS = 100


def in_one_numbering(
    outcome: MixtureOutcome, rows: Rows, search: Search, peaks: list[Peak]
) -> Problem:
    """At the first peak, the components are in the order of their mean responses."""
    model, key = outcome.graph(rows.merged()), _clearest_key(outcome, search, peaks[0])
    by_mean = mean_responses(outcome, _named(outcome, search, peaks[:1]))[0].argsort()
    ranks = (peaks[0].theta[by_mean] @ key).argsort().argsort()
    _weigh_numberings(model, outcome, search, key, ranks.argsort())
    orders = [(peak.theta @ key).argsort()[ranks] for peak in peaks]
    peaks = [
        peak._replace(theta=peak.theta[order], log_odds=peak.log_odds[order])
        for peak, order in zip(peaks, orders, strict=True)
    ]
    all_terms = outcome.design.all_terms.values()
    changes = [r for terms in all_terms for r in centred_intercept(terms, rows, model)]
    changes += [r for part in outcome.priors.parts for r in part.slopes.unmixing(model)]
    values, starts = _stand_ins(model, outcome, changes, _named(outcome, search, peaks)), []
    for i in reversed(range(len(peaks))):  # which leaves the highest as the initial point
        for name, own in values.items():
            model.set_initval(model[name], own[i])
        if i:
            starts.append(np.concatenate(starting_values(model)(np.random.default_rng(0)), None))
    return Problem(
        model,
        model["multiplicity"],
        tuple(changes),
        starts=tuple(starts),
        eliminations=(Numbering(outcome, model),),
        is_renumbered=True,
        is_searched=len(peaks) < MAX_KEPT and not any(peak.is_rare for peak in peaks),
    )


def _clearest_key(outcome: MixtureOutcome, search: Search, peak: Peak) -> Array:
    """The blend of a component's parameters under which two are least often out of order."""
    size = search.basis.size + len(outcome.free_parameters)
    theta, both = peak.theta[:, :size], search.covariance(peak)[:, :size, :, :size]
    pairs = list(combinations(range(len(theta)), 2))
    gaps = np.array([theta[j] - theta[k] for j, k in pairs])
    spreads = np.array(
        [both[j, :, j] + both[k, :, k] - both[j, :, k] - both[k, :, j] for j, k in pairs]
    )
    blends = np.r_[np.eye(size), np.random.default_rng(0).standard_normal((RANDOM_KEYS, size))]
    discriminants = np.linalg.solve(spreads, gaps[..., None])[..., 0]
    keys = np.r_[blends / np.sqrt(np.diag(spreads.mean(axis=0))), discriminants]
    deviations = np.sqrt(np.einsum("ki,pij,kj->kp", keys, spreads, keys)) + 1e-300
    clearness = np.abs(keys @ gaps.T) / deviations
    best = clearness.min(axis=1).argmax()
    key = keys[best] * SHARPNESS / deviations[best, clearness[best].argmin()]
    return np.pad(key, (0, peak.theta.shape[1] - size))


def _weigh_numberings(
    model: pm.Model, outcome: MixtureOutcome, search: Search, key: Array, rising: Array
) -> None:
    """Add log K! w to the model, spread over the rows, since all its terms must run along them."""
    basis, terms = search.basis, outcome.design.terms
    has_intercept = int(terms.formula.intercept)
    of_slopes = key[has_intercept : basis.size] @ basis.whitener
    weights = {
        "Intercept": key[0],
        "coefficients": of_slopes + has_intercept * key[0] * terms.geometry.means,
        **dict(zip(outcome.free_parameters, key[basis.size :], strict=False)),
    }
    with model:
        data = {k: pm.Data(f"_key_{k}", weight) for k, weight in weights.items() if k in model}

        def trait(k: int, name: str) -> Tensor:
            value = model[name_in(k, name)]
            return pt.log(value) if name in outcome.free_parameters else value

        scores = [sum((own * trait(k, name)).sum() for name, own in data.items()) for k in rising]
        pairs = zip(scores, accumulate(scores, log_sum), strict=True)
        log_weight = reduce(pt.add, (score - total for score, total in list(pairs)[1:]))
        count = pm.Data("_rows", model["multiplicity"].get_value().sum())
        each = (math.lgamma(len(scores) + 1) + log_weight) / count
        pm.Potential("one_numbering", each + pt.zeros_like(model["multiplicity"]), dims=ROW)


def _named(outcome: MixtureOutcome, search: Search, peaks: list[Peak]) -> dict[str, Array]:
    """The peaks, as draws of the reported variables."""
    theta, log_odds = (np.array([peak[i] for peak in peaks]) for i in (0, 1))
    size, free = search.basis.size, outcome.free_parameters
    named = {SHARE: np.zeros(theta.shape[:2])}
    for k, own in enumerate(theta.transpose(1, 2, 0)):
        values = search.basis.named(own) | dict(zip(free, np.exp(own[size:]), strict=False))
        named |= {name_in(k, name): value.T for name, value in values.items()}
    each = [search.membership.named((own[1:] - own[0]).T) for own in log_odds]
    named |= {f"{MEMBERSHIP}_{name}": np.array([own[name] for own in each]) for name in each[0]}
    for i, name in enumerate(outcome.single.family.parameter_formulas, size + len(free)):
        named[f"{name}_Intercept"] = theta[..., i].mean(axis=1)
        slopes = outcome.design.all_terms[name].labels
        named[f"{name}_coefficients"] = np.zeros((len(peaks), len(slopes)))
    return named


def _stand_ins(
    model: pm.Model, outcome: MixtureOutcome, changes: list[Reparameterisation], named: Draws
) -> dict[str, Array]:
    """What samplers move for each free variable. A value that its prior rules out is replaced."""
    changed = {
        rv.name for rv in model.free_RVs for c in changes if c.variable is model.rvs_to_values[rv]
    }
    values, priors = {}, outcome.priors
    for name, scale in priors.scales.items():
        if isinstance(scale, ResolvedPrior):
            values[name] = _allowed(scale, named[name])
    for owner, part in [(None, priors), *priors.formulas.items()]:
        slopes, intercept = part.slopes, f"{part.slopes.prefix}Intercept"
        if part.intercept:
            values[intercept] = _allowed(part.intercept, named[intercept])
        if intercept in changed:
            means = outcome.design.all_terms[owner].geometry.means
            values[intercept] = named[intercept] + np.tensordot(named[slopes.name], means, (1, 0))
        for block in slopes.blocks:
            name, own = slopes.variable_at(block.positions.flat[0]), named[slopes.name]
            values[name] = _allowed(block.prior, own.reshape(len(own), -1)[:, block.positions])
            if name in changed and block.prior.mixing is not None:
                values[name] = np.einsum("ij,dj...->di...", block.prior.mixing, values[name])
    return values


def _allowed(prior: ResolvedPrior, values: Array) -> Array:
    lower, upper = (prior.lower, prior.upper) if isinstance(prior, Bounded) else support(prior)
    is_inside = (lower < values) & (values < upper)
    return values if is_inside.all() else np.where(is_inside, values, prior.centre())
