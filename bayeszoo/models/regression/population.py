"""Predictions for a typical group, or averaged over the population of groups.

A row's group effects add zᵀu to η, which over the population is Normal(0, v) with v = Σ zᵀSz, over
terms whose effects have the covariance S. So the average of any function of η needs one
Gauss–Hermite rule, however many effects vary. At its node x, the effects are u = x Sz / √v.
Under a log, probit or logit link it needs none, since one η has the same estimate.
Several classes, or several formulas, need as many dimensions, and take quasi-random nodes.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np
import scipy
from scipy import special

from bayeszoo._support.arrays import Array
from bayeszoo.data.rows import Rows
from bayeszoo.models.regression.averaged_links import LOG, LOGIT, PROBIT, AveragedLink
from bayeszoo.models.regression.predictor import with_eta
from bayeszoo.predictor import Predictor
from bayeszoo.terms.group import Grouped

MIN_NODES, MAX_NODES = 9, 121
SOBOL_NODES = 128
# The error allowed in an average over groups, as a share of its spread between draws.
TOLERANCE = 0.02

# Nodes of a standard normal as (node, dimension), and their weights.
type Rule = tuple[Array, Array]


class OverGroups(Predictor):
    """Another predictor, with the effects of some group terms replaced.

    Args:
        terms: Those terms, listed by linear predictor.
        typical: Whether their effects are zero, and not averaged over.
        training: Rows from which to judge how many nodes are needed.
        bends: Whether the effects enter a curve, whose steepness their spread says nothing of.
        eta: The linear predictor, if all the terms are added to it.
    """

    def __init__(
        self,
        inner: Predictor,
        terms: Sequence[Sequence[Grouped]],
        draws: Mapping[str, Array],
        typical: bool,
        training: Rows,
        bends: bool = False,
        eta: Callable[[Rows], Array] | None = None,
    ) -> None:
        self._inner, self._terms, self._typical, self._bends = inner, terms, typical, bends
        self._factors = {t: t.population_factor(draws) for part in terms for t in part}
        self._count = len(next(iter(self._factors.values())))
        self.is_linear, self._eta = inner.is_linear, eta
        self._some_rows = training[:: len(training) // 30 + 1]

    def estimate(self, rows: Rows) -> Array:
        if self._typical or self.is_linear:
            return self._inner.estimate(self._at_zero(rows))
        if self._eta and self._link:
            typical = self._at_zero(rows)
            equivalent = self._link.equivalent(self._eta(typical), self._variances(rows))
            return self._inner.estimate(with_eta(typical, equivalent))
        if self._averages_out:
            return self._inner.estimate(self._at_zero(rows))
        return self._average(rows, self._rule)

    def _average(self, rows: Rows, rule: Rule) -> Array:
        nodes, (first, *others) = rule
        estimates = self._at_nodes(rows, nodes)
        total = first * next(estimates)
        for weight, own in zip(others, estimates, strict=True):
            total += weight * own
        return total

    def _at_nodes(self, rows: Rows, nodes: Array) -> Iterator[Array]:
        if self._eta is None:
            directions = self._directions(rows)
            return (self._inner.estimate(self._at_node(rows, directions, x)) for x in nodes)
        typical = self._at_zero(rows)
        eta, spread = np.atleast_3d(self._eta(typical)), np.sqrt(self._variances(rows))
        steps = (np.multiply.outer(x, spread) for x in nodes @ self._terms[0][0].class_factor.T)
        return (self._inner.estimate(with_eta(typical, eta + s.transpose(1, 2, 0))) for s in steps)

    def replicate(self, rows: Rows, rng: np.random.Generator) -> Array:
        """Unless it is typical, each row is in a new group of its own."""
        if self._typical:
            return self._inner.replicate(self._at_zero(rows), rng)
        effects = {}
        for term, factor in self._factors.items():
            normal = rng.standard_normal((len(rows), self._count, term.width, 1))
            effects[term.given] = (np.kron(factor, term.class_factor) @ normal)[..., 0]
        return self._inner.replicate(rows.having(**effects), rng)

    def replicate_each(self, rows: Rows, seed: int) -> Array:
        if self._typical:
            return self._inner.replicate_each(self._at_zero(rows), seed)
        return super().replicate_each(rows, seed)

    def log_likelihood(self, rows: Rows) -> Array:
        return self._inner.log_likelihood(self._at_zero(rows))

    def _at_zero(self, rows: Rows) -> Rows:
        shape = (len(rows), self._count)
        zeros = {t.given: np.broadcast_to(0.0, (*shape, t.width)) for t in self._factors}
        return rows.having(**zeros)

    def _variances(self, rows: Rows) -> Array:
        """v as (draw, row), or with one row if it is the same for all."""
        total = np.zeros((1, 1))
        for term, covariances in self._covariances.items():
            z = rows.arrays[f"{term.name}_values"]
            z = z[:1] if (z == z[:1]).all() else z
            products = np.einsum("ri,rj->rij", z, z).reshape(-1, z.shape[1] ** 2)
            total = total + (products @ covariances.T).T
        return total.clip(min=0)

    @cached_property
    def _covariances(self) -> dict[Grouped, Array]:
        return {t: (f @ f.mT).reshape(self._count, -1) for t, f in self._factors.items()}

    @cached_property
    @np.errstate(all="ignore")
    def _link(self) -> AveragedLink | None:
        """The one whose inverse the estimate is in proportion to, if any. The estimate is asked."""
        if not self._eta or self._dimensions > 1:
            return None
        rows = self._at_zero(self._some_rows[:: len(self._some_rows) // 3 + 1])
        etas, zeros = np.array([-3.0, 0.0, 2.0]), np.zeros((self._count, len(rows)))
        found = np.array([self._inner.estimate(with_eta(rows, zeros + eta)) for eta in etas])
        # Of two classes, the second's chance decides both.
        is_binary = found.shape[3:] == (2,) and np.allclose(found.sum(axis=3), 1)
        chosen = found[..., 1] if is_binary else found
        for link in (LOG, LOGIT, PROBIT):
            ratios = chosen.T / link.inverse(etas)
            if np.allclose(ratios, ratios[..., :1], rtol=1e-9, atol=0):
                return link
        return None

    def _loadings(self, rows: Rows, part: Sequence[Grouped]) -> tuple[list[Array], Array]:
        """For each term Lᵀz as (row, draw, effect), where LLᵀ = S; and √v as (row, draw)."""
        loadings = [
            np.einsum("ri,dij->rdj", rows.arrays[f"{term.name}_values"], self._factors[term])
            for term in part
        ]
        return loadings, np.sqrt(np.sum([np.square(x).sum(axis=2) for x in loadings], axis=0))

    def _directions(self, rows: Rows) -> dict[Grouped, Array]:
        """Sz / √v for each term, as (row, draw, effect)."""
        directions = {}
        for part in self._terms:
            loadings, spread = self._loadings(rows, part)
            for term, loading in zip(part, loadings, strict=True):
                pulled = np.einsum("dij,rdj->rdi", self._factors[term], loading)
                directions[term] = pulled / np.where(spread, spread, 1)[..., None]
        return directions

    def _at_node(self, rows: Rows, directions: Mapping[Grouped, Array], node: Array) -> Rows:
        effects, start = {}, 0
        for part in self._terms:
            by_class = part[0].class_factor @ node[start : start + part[0].copies]
            start += part[0].copies
            for term in part:
                each = directions[term][..., None] * by_class
                effects[term.given] = each.reshape(len(rows), self._count, term.width)
        return rows.having(**effects)

    @property
    def _dimensions(self) -> int:
        return sum(part[0].copies for part in self._terms)

    @cached_property
    def _rule(self) -> Rule:
        if self._bends:
            return self._coarsest_that_agrees()
        if self._dimensions > 1:
            return quasi_random(self._dimensions, SOBOL_NODES)
        # The wider the groups' spread, the more a link bends between two nodes.
        spread = np.quantile(self._loadings(self._some_rows, self._terms[0])[1], 0.95)
        return _gauss_hermite(1, min(MIN_NODES + 3 * int(spread**2), MAX_NODES))

    def _coarsest_that_agrees(self) -> Rule:
        """The first of ever finer rules that the next one bears out."""
        size = self._dimensions
        rules = [_gauss_hermite(size, n) for n in (3, 5, 9, 17, 33, 65) if n**size <= 300]
        rules += [quasi_random(size, n) for n in (SOBOL_NODES, 8 * SOBOL_NODES)]
        averages = (self._average(self._some_rows, rule) for rule in rules)
        for rule, (rough, finer) in zip(rules, pairwise(averages), strict=False):
            errors, spreads = (np.abs(finer - x).mean(axis=0) for x in (rough, finer.mean(axis=0)))
            if (errors <= TOLERANCE * spreads + 1e-9 * spreads.max()).all():
                return rule
        return rules[-1]

    @cached_property
    def _averages_out(self) -> bool:
        """Whether the effects do, so that the population is like a typical group."""
        nodes = np.outer([-2, 0, 2], np.ones(self._dimensions))
        below, middle, above = self._at_nodes(self._some_rows, nodes)
        return bool(np.abs(above + below - 2 * middle).max() <= 1e-9 * np.abs(above - below).max())


def usual_nodes(terms: Sequence[Sequence[Grouped]]) -> int:
    """About how many an average over these terms takes."""
    dimensions = sum(part[0].copies for part in terms)
    return {0: 1, 1: MIN_NODES}.get(dimensions, SOBOL_NODES)


def _gauss_hermite(dimensions: int, count: int) -> Rule:
    """With `count` nodes along each dimension."""
    nodes, weights = special.roots_hermitenorm(count)
    grid = np.indices([count] * dimensions).reshape(dimensions, -1).T
    return nodes[grid], (weights / weights.sum())[grid].prod(axis=1)


def quasi_random(dimensions: int, count: int) -> Rule:
    """Moved to have exactly the right mean and covariance."""
    shares = scipy.stats.qmc.Sobol(dimensions, rng=0).random(count // 2)
    nodes = np.vstack([special.ndtri(shares), -special.ndtri(shares)])
    nodes = nodes @ np.linalg.inv(np.linalg.cholesky(nodes.T @ nodes / count)).T
    return nodes, np.full(count, 1 / count)
