"""Whether a trace can be trusted."""

from collections.abc import Iterator
from itertools import compress

import numpy as np
import pandas as pd
import xarray as xr

from bayeszoo._support import pareto
from bayeszoo._support.arrays import Array
from bayeszoo._support.runtime import Runtime
from bayeszoo._support.text import counted
from bayeszoo.diagnostics import advice, culprits, pooling, tree_chains
from bayeszoo.diagnostics.monte_carlo_error import (
    assured_size,
    extremes,
    is_nearly_certain,
    monte_carlo_errors,
    posterior_errors,
    scalar_names,
    varies,
)
from bayeszoo.diagnostics.separate_modes import label_switching, mode_findings, swapping
from bayeszoo.errors import InputError, listing
from bayeszoo.findings import Finding, Verdict
from bayeszoo.graphs.on_demand import are_on_demand

MAX_R_HAT = 1.01
MIN_ESS = 400
MIN_BFMI = 0.3
MAX_REPEATS = 30
MAX_LEAK = 4.0  # in standard errors
MAX_TAIL_SHAPE = 0.5  # beyond which weights have no variance
APART = 1.2  # an R-hat that a longer run would hardly mend
NO_ERRORS = pd.DataFrame(columns=["ess", "r_hat"], dtype=float)


def diagnose(idata: xr.DataTree) -> Verdict:
    """Check any trace, with the checks that suit the sampler that made it.

    Chains are checked by R-hat and effective sample size, HMC and NUTS also by their divergences
    and energy, importance sampling by the Pareto k and effective size of its weights, and SMC also
    by its populations' evidences and its tails.
    Draws that pool imputations are judged by each imputation's own checks, and by their number.
    BART's chains are judged by the error that their disagreement leaves in its fitted values.

    Args:
        idata: The result of `sample` or `pm.sample`, or a fit's `idata`.

    Returns:
        A verdict, whose `ok` says whether to trust the draws and whose `findings` say why not.
    """
    if not isinstance(idata, xr.DataTree) or "posterior" not in idata:
        raise InputError("diagnose needs a DataTree with a 'posterior' group, such as fit.idata.")
    if unkept := are_on_demand(idata["posterior"]):  # they follow from what is checked
        idata = idata.copy()
        idata["posterior"] = idata["posterior"].to_dataset().drop_vars(unkept)
    return verdict_on(idata, Runtime())


def verdict_on(idata: xr.DataTree, runtime: Runtime) -> Verdict:
    if pooling.run_of(idata) is not None:
        return Verdict(tuple(pooling.pooled_findings(idata)))
    if tree_chains.are_in(idata):
        return Verdict(tuple(tree_chains.tree_findings(idata)))
    stats = idata["sample_stats"] if "sample_stats" in idata else xr.DataTree()
    name = "HMC" if idata.attrs.get("sampler") in ("hmc", "mh-within-gibbs") else "NUTS"
    least, greatest = ends = extremes(idata["posterior"])
    finite = np.isfinite(ends).all(axis=0)
    errors = _errors(idata, runtime, varies(least, greatest)) if finite.all() else NO_ERRORS
    has_mixed = errors.empty or not (
        errors["r_hat"].max() > MAX_R_HAT or errors["ess"].min() < MIN_ESS
    )
    causes = [
        *_weights(idata),
        *mode_findings(idata, has_mixed),
        *_leak(idata),
        *_trajectories(idata, stats, name),
        *_stuck_chain(idata, stats),
        *_not_finite(idata, finite),
    ]
    if has_mixed:
        return Verdict(tuple(causes))
    is_explained = any(finding.fatal for finding in causes)
    return Verdict((*causes, *_mixing(idata, errors, is_explained)))


def max_pareto_k(idata: xr.DataTree) -> float:
    """The limit on the Pareto k of importance sampling, which is lower for few proposals."""
    if "proposal_weights" not in idata:
        return pareto.MAX_K
    return pareto.max_k(idata["proposal_weights"].sizes["proposal"])


def _not_finite(idata: xr.DataTree, finite: Array) -> Iterator[Finding]:
    if not finite.all():
        broken = list(compress(scalar_names(idata["posterior"]), ~finite))
        message = f"Some draws of {listing(broken, 3)} are not finite. Use narrower priors."
        yield Finding("not_finite", message, fatal=True)


def _errors(idata: xr.DataTree, runtime: Runtime, varying: Array) -> pd.DataFrame:
    """The least effective size and the R-hat of each scalar that might fail on them."""
    posterior = idata["posterior"]
    if idata.attrs.get("independent"):
        if (total := posterior.sizes["chain"] * posterior.sizes["draw"]) >= MIN_ESS:
            return NO_ERRORS
        return pd.DataFrame({"ess": total, "r_hat": 1.0}, scalar_names(posterior))
    if not varying.size or (varying.any() and assured_size(idata) >= MIN_ESS):
        return NO_ERRORS
    table = posterior_errors(idata, runtime, (MIN_ESS, MAX_R_HAT))
    # A constant among varying quantities is a fixed deterministic, not a stuck chain.
    judged = varying & ~is_nearly_certain(posterior)
    table = table[judged if judged.any() else varying] if varying.any() else table
    # Draws that are in a random order of labels would seem to mix whatever the chains did.
    if ordered := culprits.order_statistics(posterior, swapping(idata)):
        table = pd.concat([table, monte_carlo_errors(ordered, idata).dropna(how="all")])
    return table.assign(ess=table[["ess_bulk", "ess_tail"]].min(axis=1).fillna(0))


def _mixing(idata: xr.DataTree, errors: pd.DataFrame, is_explained: bool) -> Iterator[Finding]:
    """Where another finding gives the cause, these add only what they know of a ridge."""
    if disagree := (r_hats := errors["r_hat"]).max() > MAX_R_HAT:
        yield from _disagreement(idata, r_hats, is_explained)
    if (ess := errors["ess"]).min() < MIN_ESS:
        message = (
            f"The draws of {ess.idxmin()!r} are worth only {ess.min():.0f} independent ones, "
            f"fewer than {MIN_ESS}."
        )
        remedy = "" if disagree else _remedy(idata, str(ess.idxmin()), is_explained)
        yield Finding("low_ess", f"{message} {remedy}".strip(), fatal=True)


def _disagreement(idata: xr.DataTree, r_hats: pd.Series, is_explained: bool) -> Iterator[Finding]:
    worst, r_hat = str(r_hats.idxmax()), r_hats.max()
    failing = r_hats[r_hats > MAX_R_HAT].sort_values(ascending=False).index
    name, *others = dict.fromkeys(label.partition("[")[0] for label in failing)
    posterior, remedy = idata["posterior"], ""
    is_apart = r_hat > APART and name in posterior and not swapping(idata)
    if is_apart and culprits.agrees_once_sorted(posterior.to_dataset()[name], r_hat):
        yield label_switching([name], fatal=True)
    else:
        remedy = _remedy(idata, worst, is_explained, is_apart=is_apart)
    also = f", as it is for {listing(others, 4)}" if others else ""
    message = f"The chains disagree: R-hat is {r_hat:.3f} for {worst!r}, above {MAX_R_HAT}{also}."
    yield Finding("r_hat", f"{message} {remedy}".strip(), fatal=True)


def _remedy(idata: xr.DataTree, label: str, is_explained: bool, *, is_apart: bool = False) -> str:
    # After a short run, or a sampler that may not suit the model, the model is not to blame.
    is_the_model = (
        advice.was_auto(idata)
        and idata.attrs.get("sampler") != "exact"
        and idata["posterior"].sizes["draw"] >= MIN_ESS
    )
    if is_the_model and (partner := culprits.ridge_partner(idata["posterior"], label)):
        return (
            f"It grows as {partner!r} shrinks, so the data may determine only a combination of the "
            "two. Fix one of them, or give it a narrow prior."
        )
    if is_explained:
        return ""
    if is_the_model and is_apart:
        return (
            "They stay in different places, so more draws will hardly help. The model may have "
            "several solutions, as mixtures and factor models do, or the data may say too little "
            "of this parameter. Give it priors that choose one solution, or simplify the model."
        )
    return advice.for_slow_mixing(idata)


def _weights(idata: xr.DataTree) -> Iterator[Finding]:
    shape, limit = idata.attrs.get("pareto_k", 0), max_pareto_k(idata)
    if shape > limit:
        yield Finding(
            "pareto_k",
            f"The proposal misses part of the posterior: the weights' Pareto k is {shape:.2f}, "
            f"above {limit:.2g}. "
            + ("Try narrower priors." if advice.was_auto(idata) else "Try sampler='auto'."),
            fatal=True,
        )


def _leak(idata: xr.DataTree) -> Iterator[Finding]:
    if idata.attrs.get("leak", 0) > MAX_LEAK or idata.attrs.get("tail_shape", 0) > MAX_TAIL_SHAPE:
        yield Finding(
            "missed_tail",
            "The draws end where the posterior goes on, as they do in a funnel, and most plainly "
            f"for {idata.attrs['leakiest']!r}. {advice.for_a_funnel(idata, 'proper priors')}",
            fatal=True,
        )


@np.errstate(all="ignore")  # a chain that has run off has infinite energies
def _trajectories(idata: xr.DataTree, stats: xr.DataTree, name: str) -> Iterator[Finding]:
    divergences = int(stats["diverging"].sum()) if "diverging" in stats else 0
    if divergences:
        # A compound step has an axis for its parts.
        flags = stats["diverging"].values.reshape(*stats["diverging"].shape[:2], -1).any(axis=2)
        tails = culprits.tails_with_divergences(idata["posterior"], flags)
        where = f" Most of them came where {', and most where '.join(tails)}." if tails else ""
        remedy = advice.for_a_funnel(idata, f"bz.{name}(target_accept=0.99)")
        yield Finding(
            "divergences",
            f"{name} had {counted(divergences, 'divergence')}, so it may have missed part of the "
            f"posterior.{where} {remedy}",
            fatal=True,
        )
    if "energy" in stats and stats.sizes["draw"] >= 50:
        energy = stats["energy"].values
        bfmi = (np.square(np.diff(energy)).mean(axis=1) / energy.var(axis=1)).min()
        if bfmi < MIN_BFMI:
            yield Finding(
                "energy",
                f"{name} moves too slowly into the tails: its BFMI is {bfmi:.2f}, below "
                f"{MIN_BFMI}." + ("" if divergences else f" {advice.for_a_funnel(idata)}"),
                fatal=True,
            )


def _stuck_chain(idata: xr.DataTree, stats: xr.DataTree) -> Iterator[Finding]:
    """One short chain among many can stand still without moving R-hat."""
    if "inner_chain" not in stats:
        return
    changes = np.flatnonzero(np.diff(stats["lp"].values.ravel(), prepend=np.nan, append=np.nan))
    if (repeats := np.diff(changes).max()) > MAX_REPEATS:
        finer = "bz.HMC(target_accept=0.99)"
        yield Finding(
            "stuck_chain",
            f"One of HMC's inner chains stood still for {repeats} draws, where its steps are too "
            "long for the posterior."
            + ("" if stats["diverging"].any() else f" {advice.for_a_funnel(idata, finer)}"),
            fatal=True,
        )
