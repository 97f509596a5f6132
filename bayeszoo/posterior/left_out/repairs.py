"""Repairs by rising cost, within a budget that is counted and never timed."""

from dataclasses import replace

import numpy as np

from bayeszoo._support.arrays import Array
from bayeszoo._support.text import counted
from bayeszoo.diagnostics.loo import INTEGRATION, MOMENT_MATCHING, REFIT, Loo
from bayeszoo.posterior.base import Posterior
from bayeszoo.posterior.left_out.moment_matching import PASSES
from bayeszoo.posterior.left_out.units import Estimates, Units, are_doubtful

# A budget of one allows a refit, and so many terms of the likelihood to each other remedy.
TERMS = 50_000_000
FEWEST_DRAWS = 400
# With more terms than these, a refit costs less than moment matching.
MANY_TERMS = 2000
# Matching is given up once its failures lead its successes by more.
PATIENCE = 3


def needs_repair(loo: Loo) -> bool:
    """Of one whose lines are single observations."""
    is_doubtful = are_doubtful(loo.pointwise["p"].to_numpy(), loo.pareto_k.to_numpy())
    return not loo.ok or bool(is_doubtful.any())


def repaired[P: Posterior](loo: Loo, by_draw: Array, units: Units[P], budget: int) -> Loo:
    """`by_draw` is each draw's part in the error of `loo`."""
    if obstacle := units.obstacle:
        return replace(loo, _advice=obstacle)
    if units.posterior.count < FEWEST_DRAWS:
        return replace(loo, _advice=f"A repair needs at least {FEWEST_DRAWS} draws.")
    if not budget:
        return replace(loo, _advice="Repairs were turned off.")
    repairs = _Repairs(loo, units, budget)
    repairs.accept(INTEGRATION, units.integrated(repairs.is_rough, budget * TERMS))
    if len(units.copies) <= MANY_TERMS or repairs.no_refit:
        repairs.accept(MOMENT_MATCHING, repairs.matched())
    if not (advice := repairs.no_refit) and len(chosen := repairs.to_refit):
        repairs.accept(REFIT, units.refitted(chosen, budget * TERMS))
        advice = (
            "Refitting did not mend that: a refit failed its checks, or was too unlike this fit "
            "to be scored. Look for a mistake in the data, or use bz.cross_validate."
        )
    return replace(repairs.result(by_draw), _advice=advice)


class _Repairs[P: Posterior]:
    """Those made so far. Its arrays are by unit."""

    def __init__(self, loo: Loo, units: Units[P], budget: int) -> None:
        self._loo, self._units, self._budget = loo, units, budget
        _, lines, self._counts = np.unique(units.kinds, return_index=True, return_counts=True)
        first = loo.pointwise[["elpd", "p", "pareto_k"]].to_numpy()[lines]
        self._elpd, effective, self._shapes = first.T
        self._is_high = self._shapes > loo._max_k
        self.is_rough, self._merits_refit = self._is_high | units.worth(effective, self._shapes)
        self._how = np.full(len(lines), "", object)
        self._by_draw, self._variance = np.zeros(units.posterior.count), 0.0

    @property
    def failed(self) -> Array:
        return np.flatnonzero(self._is_high & (self._how == ""))

    @property
    def to_refit(self) -> Array:
        """Those that failed, and then doubtful ones as far as the budget goes."""
        left = np.flatnonzero(self._merits_refit & (self._how == ""))
        return left[np.argsort(-self._shapes[left])][: self._budget // self._units.refit_cost]

    @property
    def no_refit(self) -> str:
        """Why those that are left are not refitted. Only all of them would mend the total."""
        units, count = self._units, len(self.failed)
        if units.no_refit:
            return units.no_refit
        if not units.posterior.sampling_verdict.ok:
            return "Nothing was refitted, since the fit's own draws failed their checks."
        if (cost := count * units.refit_cost) > self._budget:
            return (
                f"A repair needs {counted(count, 'refit')}, which is over the budget. Give "
                f"budget={cost}, or use bz.cross_validate."
            )
        return ""

    def accept(self, how: str, estimates: Estimates) -> None:
        for unit, estimate in estimates:
            if estimate.is_reliable:
                self._how[unit], self._elpd[unit] = how, estimate.elpd
                self._by_draw += self._counts[unit] * estimate.by_draw
                self._variance += self._counts[unit] ** 2 * estimate.variance

    def matched(self) -> Estimates:
        """Those that failed come first, and the mildest of them first."""
        units, lead = self._units, 0
        spare = self._budget * TERMS - PASSES * units.posterior.count * len(units.copies)
        wanted = np.flatnonzero(self.is_rough & (self._how == ""))
        if spare < 0 or not len(wanted) or not (matcher := units.matcher):
            return
        for unit in wanted[np.lexsort((self._shapes[wanted], ~self._is_high[wanted]))]:
            if matcher.terms > spare or lead > PATIENCE:
                return
            estimate = matcher.matched(units.without(unit))
            lead += -1 if estimate.is_reliable else 1
            yield unit, estimate

    def result(self, by_draw: Array) -> Loo:
        if not len(done := np.flatnonzero(self._how != "")):
            return self._loo
        units, table = self._units, self._loo.pointwise
        error = units.posterior.error_of(by_draw - units.first_errors(done) + self._by_draw)
        elpd = self._elpd[units.kinds]
        effective = table["p"].to_numpy() + table["elpd"].to_numpy() - elpd
        table = table.assign(elpd=elpd, p=effective, repair=self._how[units.kinds].astype(str))
        return replace(self._loo, pointwise=table, mcse=float(np.sqrt(error**2 + self._variance)))
