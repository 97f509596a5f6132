"""The rows of a zoo model's table as units: one by one, or by whole groups."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from bayeszoo._support.arrays import Array, evenly_spaced
from bayeszoo._support.pareto import max_k
from bayeszoo._support.process_settings import computation
from bayeszoo._support.refits import run_all, spawn_seeds
from bayeszoo._support.refitter import Refitter
from bayeszoo._support.runtime import Runtime, blocks
from bayeszoo.data.rows import Rows
from bayeszoo.diagnostics.loo import LeftOut
from bayeszoo.errors import InputError
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.posterior.joint.posterior import TiedPosterior
from bayeszoo.posterior.left_out.estimates import Estimate
from bayeszoo.posterior.left_out.integration import PARTICLES, Drawn, OwnEffects
from bayeszoo.posterior.left_out.moment_matching import PASSES, MomentMatcher
from bayeszoo.posterior.left_out.units import BLOCK_ELEMENTS, Estimates, Units
from bayeszoo.predictor import Predictor
from bayeszoo.properties import Property
from bayeszoo.terms.group import Grouped, is_partition

# Integration takes fewer draws than all, down to so many, to keep within so many terms.
FEWEST_DRAWS, INTEGRATED_TERMS = 500, 30_000_000
DRAWS_PER_EFFECT = 10
# A group whose weights keep fewer of the draws is worth a repair, whatever its k.
ROUGH_SHARE = 0.3
# In a group of up to the first size, plain weights are too hopeful even if k is low. In one beyond
# the second, no row has the effects nearly to itself.
TINY_GROUP, SMALL_GROUP = 5, 50
# A refit counts once for each such number of terms that its sampler computes. Without latent
# terms, more rows than these are condensed, and cost little.
REFIT_TERMS, CONDENSED_ROWS = 200_000_000, 2000
# So many refits, or integrals, are held at once.
REFITS_AT_ONCE, INTEGRALS_AT_ONCE = 8, 256

TIED = "needs responses that are not tied. Fit each by itself."


def require_separable(posterior: FormulaPosterior, what: str) -> None:
    """Refuse, unless the posterior without some rows is this one over their likelihood."""
    if isinstance(posterior, TiedPosterior):
        raise InputError(f"{what} {TIED}")
    advice = "Use bz.cross_validate."
    needs = Property.TRUE_LIKELIHOOD | Property.PARAMETRIC | Property.COMPLETE_TABLE
    posterior.require(what, needs, advice)
    if posterior.model.loo_caveat:
        needed = "draws that can be reweighted"
    elif posterior.predictor.log_influence(posterior.design.training[:1]) is not None:
        needed = "a likelihood of the response alone"
    else:
        return
    raise InputError(f"{what} needs {needed}, which rules out {posterior.model.title}. {advice}")


class TableUnits(Units[FormulaPosterior]):
    """Its terms are the `rows`."""

    def __init__(self, posterior: FormulaPosterior, rows: Rows, copies: Array, kinds: Array):
        super().__init__(posterior, copies, kinds)
        self.rows = rows

    @property
    def obstacle(self) -> str:
        try:
            require_separable(self.posterior, "A repair")
        except InputError as refusal:
            return str(refusal)
        return ""

    def log_likelihood(self, units: Array) -> Array:
        return self.posterior.predictor.log_likelihood(self.rows[units])

    @cached_property
    def matcher(self) -> MomentMatcher | None:
        posterior = self.posterior
        # A mixture's draws are of one numbering of its components, and its graph is of them all.
        if posterior.outcome and not posterior.has(Property.ONE_COMPONENT):
            return None
        graph = posterior.model.build(posterior.design, self.rows)
        return self._matcher_of(graph, posterior.stacked)

    @property
    def refit_cost(self) -> int:
        outcome, rows = self.posterior.outcome, len(self.rows)
        rows = rows if outcome and any(outcome.latent.values()) else min(rows, CONDENSED_ROWS)
        evaluations = int(self.posterior.idata.attrs.get("evaluations", 0))
        return max(math.ceil(evaluations * rows / REFIT_TERMS), 1)

    def refitted(self, units: Array, terms: float = np.inf) -> Estimates:
        posterior, refitter = self.posterior, Refitter()
        may_match = PASSES * posterior.count * len(self.rows) * len(units) <= terms
        seeds = spawn_seeds(posterior.seed_for_simulation(), units.max() + 1)
        for wave in (units[block] for block in blocks(len(units), REFITS_AT_ONCE)):
            tasks = [(self.without(unit), seeds[unit]) for unit in wave]
            work, runtime = partial(_refit, posterior, self.rows), posterior.options.runtime
            refits = run_all(work, tasks, runtime, "Refitting", refitter)
            for unit, refit in zip(wave, refits, strict=True):
                if refit:
                    yield unit, self._given_refit(unit, refit, may_match)

    def _given_refit(self, unit: int, refit: FormulaPosterior, may_match: bool) -> Estimate:
        around = self._around(unit)
        both = self._every_draw, Drawn(refit.stacked, refit.predictor, self._terms)
        if effects := self._own_effects(around, both[0]):
            rest, rng = [self._rest(around, unit)], self._rng(unit)
            seen, unseen = (effects.log_likelihood(rest, at, rng)[0] for at in both)
        else:
            seen, unseen = (self._summed(unit, at.predictor) for at in both)
        estimate = Estimate.bridged(seen, unseen, np.arange(refit.count), refit)
        if estimate.is_reliable or not (may_match and self.matcher):
            return estimate
        return self.matcher.bridged(refit, self.without(unit))

    def _around(self, unit: int) -> Array:
        """The rows whose own effects are integrated out for its sake."""
        return self.members(unit)

    def _rest(self, around: Array, unit: int) -> Array:
        """As `without`, for these rows alone."""
        copies = self.copies[around]
        copies[np.searchsorted(around, self.members(unit))] -= self.taken(unit)
        return copies

    def _summed(self, unit: int, predictor: Predictor) -> Array:
        rows, taken, count = self.rows[self.members(unit)], self.taken(unit), self.posterior.count
        spans = blocks(len(rows), BLOCK_ELEMENTS // count)
        return sum((predictor.log_likelihood(rows[k]) @ taken[k] for k in spans), np.zeros(count))

    def _integrals(
        self, tasks: Sequence[tuple[Array, Sequence[int]]], drawn: Array, title: str
    ) -> Estimates:
        """For each set of rows, some units within it, on the draws at these positions."""
        posterior, at = self.posterior, self._every_draw
        if len(drawn) < posterior.count and self._terms:
            draws = {name: values[drawn] for name, values in posterior.stacked.items()}
            at = Drawn(draws, posterior.model.predictor(posterior.design, draws), self._terms)

        def of_task(task: tuple[Array, Sequence[int]]) -> list[tuple[int, Estimate]]:
            around, units = task
            if effects := self._own_effects(around, at):
                rests = [self._rest(around, unit) for unit in units]
                values, used = effects.log_likelihood(rests, at, self._rng(units[0])), drawn
            else:
                values = np.array([self._summed(unit, posterior.predictor) for unit in units])
                used = np.arange(posterior.count)
            estimates = (Estimate.weighted(-own, used, posterior) for own in values)
            return list(zip(units, estimates, strict=True))

        # The first runs alone, because it also builds the graphs that all of them use.
        first, others = tasks[:1], tasks[1:]
        for wave in [first, *(others[span] for span in blocks(len(others), INTEGRALS_AT_ONCE))]:
            for estimates in posterior.options.runtime.map(of_task, wave, title):
                yield from estimates

    def _draws_for(self, rows: int) -> Array:
        """The positions of the draws on which to integrate so many rows."""
        count = max(INTEGRATED_TERMS // (PARTICLES * rows), FEWEST_DRAWS)
        return evenly_spaced(count, self.posterior.count)

    def _own_effects(self, around: Array, guide: Drawn) -> OwnEffects | None:
        groups = {}
        for term, (codes, sizes) in self._memberships.items():
            present, counts = np.unique(codes[around], return_counts=True)
            if len(whole := present[counts == sizes[present]]):
                groups[term] = whole
        effects = OwnEffects(self.rows[around], self.copies[around], groups, guide)
        draws = len(next(iter(guide.draws.values())))
        return effects if 0 < effects.size * DRAWS_PER_EFFECT <= draws else None

    @cached_property
    def _terms(self) -> list[Grouped]:
        """Those whose effects can be integrated out, a group at a time."""
        if not self.posterior.has(Property.INDEPENDENT_ROWS):
            return []
        return [term for term in self.posterior.group_terms if is_partition(term)]

    @cached_property
    def _memberships(self) -> dict[Grouped, tuple[Array, Array]]:
        """By term, each row's group and each group's number of rows."""
        codes = {term: self.rows.arrays[f"{term.name}_codes"] for term in self._terms}
        return {term: (own, np.bincount(own)) for term, own in codes.items()}

    @cached_property
    def _every_draw(self) -> Drawn:
        return Drawn(self.posterior.stacked, self.posterior.predictor, self._terms)

    def _rng(self, unit: int) -> np.random.Generator:
        return np.random.default_rng([self.posterior.seed_for_simulation(), unit])


class SingleRows(TableUnits):
    def __init__(self, posterior: FormulaPosterior) -> None:
        rows, kinds = posterior.distinct_rows
        super().__init__(posterior, rows, np.bincount(kinds), kinds)

    def integrated(self, is_rough: Array, terms: float) -> Estimates:
        """Within each row's smallest group, and for any that this does not mend, its next."""
        if not self._terms:
            return
        sizes = np.array([size[codes] for codes, size in self._memberships.values()])
        totals = [np.bincount(own, self.copies)[own] for own, _ in self._memberships.values()]
        is_open = is_rough | (np.min(totals, axis=0) <= TINY_GROUP)
        for ranked in np.argsort(sizes, axis=0, kind="stable"):
            by_group: dict[tuple[int, int], list[int]] = {}
            for row in np.flatnonzero(is_open & (np.choose(ranked, sizes) <= SMALL_GROUP)).tolist():
                code = self._memberships[self._terms[ranked[row]]][0][row]
                by_group.setdefault((ranked[row], code), []).append(row)
            tasks = [(self._rows_of[t][code], rows) for (t, code), rows in by_group.items()]
            if not (count := sum(len(around) for around, _ in tasks)):
                return
            drawn = self._draws_for(count)
            if (terms := terms - count * len(drawn) * PARTICLES) < 0:
                return
            for row, estimate in self._integrals(tasks, drawn, "Integrating"):
                is_open[row] = not estimate.is_reliable
                yield row, estimate

    @property
    def no_refit(self) -> str:
        if self.posterior.has(Property.INDEPENDENT_ROWS):
            return ""
        return "A series cannot be refitted without one step. Use bz.cross_validate."

    def _around(self, unit: int) -> Array:
        codes = (own[unit] for own, _ in self._memberships.values())
        groups = [rows[code] for rows, code in zip(self._rows_of, codes, strict=True)]
        small = [rows for rows in groups if len(rows) <= SMALL_GROUP]
        return min(small, key=len, default=self.members(unit))

    @cached_property
    def _rows_of(self) -> list[list[Array]]:
        """By term and group."""
        return [_positions(codes) for codes, _ in self._memberships.values()]


class WholeGroups(TableUnits):
    """`codes` has each training row's group. A group's like rows are one term."""

    def __init__(self, posterior: FormulaPosterior, codes: Array) -> None:
        rows, kinds = posterior.design.training, np.arange(len(codes))
        if posterior.has(Property.INDEPENDENT_ROWS):
            kinds = posterior.distinct_rows[1]
        keys = kinds * len(codes) + codes
        _, first, copies = np.unique(keys, return_index=True, return_counts=True)
        self._members = _positions(codes[first])
        super().__init__(posterior, rows[first], copies, np.arange(len(self._members)))

    def members(self, unit: int) -> Array:
        return self._members[unit]

    def taken(self, unit: int) -> Array:
        return self.copies[self.members(unit)]

    def log_likelihood(self, units: Array) -> Array:
        return np.column_stack([self._summed(k, self.posterior.predictor) for k in units])

    @property
    def max_k(self) -> float:
        return max_k(len(self._draws_for(len(self.rows))) if self._terms else self.posterior.count)

    def worth(self, effective: Array, shapes: Array) -> tuple[Array, Array]:
        """A group's p is high if only because it has effects of its own, so its weights decide."""
        is_rough = self._first[1] < ROUGH_SHARE
        return is_rough, is_rough  # groups are few, and each is a large part of the total

    @property
    def reweighted(self) -> LeftOut:
        """With each group's own effects integrated out, so that it is predicted as a new one."""
        return self._first[0]

    def first_errors(self, units: Array) -> Array:
        return self._reweighted(units)[0].by_draw

    @cached_property
    def _first(self) -> tuple[LeftOut, Array]:
        return self._reweighted(self.kinds)

    def _reweighted(self, units: Array) -> tuple[LeftOut, Array]:
        """Also the share of the draws that each one's weights keep."""
        tasks, lines, by_draw = [(self.members(k), [k]) for k in units], [], np.zeros(1)
        for unit, own in self._integrals(tasks, self._draws_for(len(self.rows)), "Leaving out"):
            seen = self._summed(unit, self.posterior.predictor)
            in_sample = seen.max() + np.log(np.exp(seen - seen.max()).mean())
            lines.append([own.elpd, in_sample - own.elpd, own.pareto_k, own.share])
            by_draw = by_draw + own.by_draw
        values = np.array(lines)
        return LeftOut(values[:, :3], by_draw), values[:, 3]


def _positions(codes: Array) -> list[Array]:
    """Those of each code, in order."""
    return np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])


@computation
def _refit(
    posterior: FormulaPosterior, rows: Rows, task: tuple[Array, int]
) -> FormulaPosterior | None:
    """Under the whole table's design and priors. None if it is refused, or fails its checks."""
    copies, seed = task
    kept = np.arange(len(rows)).repeat(copies)
    # A saved fit does not keep its sampler's settings, and must give the same figures.
    options = replace(posterior.options, sampler=None, seed=seed, runtime=Runtime(1, False))
    try:
        refit = posterior.sample(posterior.model, posterior.design, rows[kept], options)
    except InputError:
        return None
    return refit if refit.sampling_verdict.ok else None
