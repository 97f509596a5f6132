"""`sampler="auto"`: samplers by rising cost, until the draws of one pass their checks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import chain

import xarray as xr

from bayeszoo.diagnostics.verdict import verdict_on
from bayeszoo.errors import listing
from bayeszoo.findings import Verdict
from bayeszoo.inference.discrete_rungs import discrete_rungs, unsummed_rungs
from bayeszoo.inference.forked_rung import forked_rung
from bayeszoo.inference.gradient_rungs import gradient_rungs
from bayeszoo.inference.rung import FEW_DRAWS, Rung
from bayeszoo.samplers.base import BreakdownError, Run
from bayeszoo.samplers.centring.recentring import recentred
from bayeszoo.samplers.exact import Exact
from bayeszoo.samplers.importance import MIN_EFFECTIVE, ImportanceSampling
from bayeszoo.samplers.labels.search import in_one_labelling
from bayeszoo.samplers.laplace.sampler import LaplaceHMC
from bayeszoo.samplers.marginal.collapsed import collapsed
from bayeszoo.samplers.marginal.tuning import integrated
from bayeszoo.samplers.metropolis import MetropolisHastings
from bayeszoo.samplers.model_supplied import ModelSupplied
from bayeszoo.samplers.modes import find_modes
from bayeszoo.samplers.smc import SMC
from bayeszoo.samplers.smc.populations import Populations
from bayeszoo.samplers.target import Target

# Beyond this many parameters an independent proposal almost never fits.
MAX_IMPORTANCE_SIZE = 150
MAX_LATENT_SIZE = 100  # the same for group effects and smooths, which are further from normal
MAX_CENTRED_SIZE = 300  # with more, no general sampler gets through the funnel of a field
MAX_RECENTRED_SIZE = 20  # with more, proposals fall short in the long tail of a log scale
# A draw by HMC costs about as much as this many proposals.
PROPOSALS_PER_DRAW = 12
HOPELESS = 200  # proposals for each effective one, at which too few would be made
# Beyond these, tempering takes minutes: parameters, and numbers in the density's largest array.
MAX_TEMPERED_SIZE, MAX_TEMPERED_WORK = 30, 2**11
TEMPERING_BUDGET = 2**29  # of that work times the points evaluated: about half a minute
OVERHEAD = 200  # a move's own cost, in those units
# No sampler that moves by gradients would mend these.
OF_MODES = {"several_modes", "missed_mode", "unfinished_search", "label_switching"}


class _PoorProposalError(Exception):
    pass


@dataclass(frozen=True, kw_only=True)
class _WhileCheapest(ImportanceSampling):
    def _consider(self, target: Target, efficiency: float) -> None:
        # Only tempering can also weigh several modes, and it costs far more than HMC does.
        if efficiency < 1 / (PROPOSALS_PER_DRAW if len(find_modes(target)) == 1 else HOPELESS):
            raise _PoorProposalError


@dataclass(frozen=True, kw_only=True)
class _OfScales(_WhileCheapest):
    """Proposals are cheap beside the effects that are then drawn, so it makes more of them."""

    surplus = 1.4


@dataclass(frozen=True, kw_only=True)
class _WithinBudget(SMC):
    def _moves(self, target: Target, populations: Populations) -> int:
        """Past the budget it hurries to its end, and passes its checks only if it still mixed."""
        is_spent = populations.evaluations * (target.work + OVERHEAD) > TEMPERING_BUDGET
        return 1 if is_spent else super()._moves(target, populations)


def cheapest_that_passes(target: Target, new_run: Callable[[], Run]) -> tuple[xr.DataTree, Verdict]:
    """The trace says in its `sampler_choice` what was tried."""
    story, failures = [], set[str]()
    situation = target, new_run().total, failures
    for sampler, own_target, title in chain(_ladder(*situation), unsummed_rungs(*situation)):
        if own_target.problem.is_recentred:
            title = f"{title.rstrip(',')}, with {listing(own_target.problem.latent, 5)} recentred,"
        trace = None  # or two sets of draws would be held at once
        try:
            trace = sampler.sample(own_target, new_run())
        except _PoorProposalError:
            story.append(f"{title} found no proposal that fits.")
            continue
        except BreakdownError as error:
            breakdown = error
            story.append(f"{title} broke down.")
            continue
        trace.attrs["requested_sampler"] = "'auto'"  # which the verdict's advice depends on
        verdict = verdict_on(trace, target.runtime)
        failures.clear()
        failures.update(finding.code for finding in verdict.findings if finding.fatal)
        if verdict.ok:
            story.append(f"{title} passed its checks.")
            break
        story.append(f"{title} failed on {', '.join(sorted(failures))}.")
        if "rare_mode" in failures:  # which no sampler could weigh with so few draws
            break
    if trace is None:
        raise breakdown
    trace.attrs["sampler_choice"] = " ".join(story)
    return trace, verdict


def _ladder(target: Target, draws: int, failures: set[str]) -> Iterator[Rung]:
    """The caller keeps `failures` up to date with those of the last rung."""
    if target.given.latent_gaussian:
        title = "HMC, guided by a sparse Laplace approximation,"
        yield Rung(LaplaceHMC(), target, title)
        if failures and draws >= FEW_DRAWS:
            yield Rung(LaplaceHMC(effort=3), target, f"A longer run of {title}")
        if failures and (draws < FEW_DRAWS or target.size > MAX_CENTRED_SIZE):
            return
    if target.given.collapse:
        if scales := collapsed(target):
            what = "of the scales, with all else integrated out exactly,"
            generous = _OfScales(max_proposals=2 * PROPOSALS_PER_DRAW * max(draws, MIN_EFFECTIVE))
            yield Rung(generous, scales, f"Importance sampling {what}")
            if failures == {"low_ess"} and draws < FEW_DRAWS:  # no other sampler would do better
                return
            if suits_tempering(scales):
                yield Rung(_WithinBudget(), scales, f"Sequential Monte Carlo {what}")
        target = target.with_problem(replace(target.problem, collapse=None))
    if target.problem.closed_form is not None:
        yield Rung(Exact(), target, "Exact sampling, from the posterior's closed form,")
        return
    if target.problem.supplied_sampler is not None:
        yield Rung(ModelSupplied(), target, "The model's own sampler, the only one that applies,")
        return
    if target.model.discrete_value_vars:
        yield from discrete_rungs(target, draws)
        return
    target.require_continuous("auto")
    target = recentred(in_one_labelling(target))
    importance = _WhileCheapest(max_proposals=PROPOSALS_PER_DRAW * max(draws, MIN_EFFECTIVE))
    if _is_all_nested(target) and (marginal := integrated(target)):
        yield Rung(importance, marginal, "Importance sampling, with the groups integrated out,")
    elif _suits_proposals(target):
        if target.problem.nesting:
            target = target.with_problem(replace(target.problem, nesting=None))
        yield Rung(importance, target, "Importance sampling, the cheapest method,")
    if forked := forked_rung(target):
        yield forked
        return
    has_modes = len(target.modes or ()) > 1 or not target.all_modes_found
    # Chains would fail on them, and so are run only if there is no other way to any draws.
    if not (has_modes and (failures or suits_tempering(target))):
        for rung in _chain_rungs(target, draws, failures):
            yield rung
            if has_modes := bool(failures & OF_MODES):
                break
    if has_modes and suits_tempering(target):
        yield Rung(_WithinBudget(), target, "Sequential Monte Carlo, which weighs separate modes,")


def _chain_rungs(target: Target, draws: int, failures: set[str]) -> Iterator[Rung]:
    if target.missing_gradient:
        yield Rung(MetropolisHastings(), target, "Metropolis–Hastings, which needs no gradient,")
    else:
        yield from gradient_rungs(target, draws, failures)


def suits_tempering(target: Target) -> bool:
    return target.size <= MAX_TEMPERED_SIZE and target.work <= MAX_TEMPERED_WORK


def _is_all_nested(target: Target) -> bool:
    """If other terms are left to propose, HMC is quicker."""
    nesting = None if target.problem.multimodal else target.problem.nesting
    return nesting is not None and len(nesting.terms) == len(target.problem.latent)


def _suits_proposals(target: Target) -> bool:
    problem = target.problem
    if problem.multimodal:
        return False
    if problem.is_recentred:
        return target.size <= MAX_RECENTRED_SIZE
    if not problem.latent:
        return target.size <= MAX_IMPORTANCE_SIZE
    return (len(target.start) if problem.integrated else target.size) <= MAX_LATENT_SIZE
