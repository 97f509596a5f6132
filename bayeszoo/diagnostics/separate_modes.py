"""What the verdict says of a posterior with several modes."""

import json
from collections.abc import Iterator, Sequence

import numpy as np
import xarray as xr

from bayeszoo.diagnostics.advice import was_auto
from bayeszoo.errors import listing
from bayeszoo.findings import Finding

# Of the log evidences of SMC's populations. Beyond the second, they did not meet the same peaks.
MAX_SPREAD, MAX_SPREAD_UNSEARCHED = 1.0, 0.3


def mode_findings(idata: xr.DataTree, has_mixed: bool) -> list[Finding]:
    findings = list(_coverage(idata, has_mixed))
    if names := swapping(idata):
        is_uneven = "relabelled" not in idata.attrs and any(f.fatal for f in findings)
        findings.insert(0, label_switching(names, fatal=is_uneven))
    return findings


def swapping(idata: xr.DataTree) -> list[str]:
    """The variables whose elements are known to trade places."""
    return json.loads(idata.attrs.get("swapping", "[]"))


def label_switching(names: Sequence[str], *, fatal: bool) -> Finding:
    effect = (
        "The draws do not visit every order equally."
        if fatal
        else "The draws take every order. That does no harm to predictions, but the summary of "
        "one element blends all the components."
    )
    return Finding(
        "label_switching",
        f"There is label switching: the components of {listing(names, 5)} can trade places and fit "
        f"as well. {effect} Order the parameter that best tells them apart, by "
        "transform=pm.distributions.transforms.ordered and a rising initval, or give each "
        "component a prior of its own.",
        fatal,
    )


def _coverage(idata: xr.DataTree, has_mixed: bool) -> Iterator[Finding]:
    # A step inside pm.sample has only its statistics to say this with.
    stats = idata["sample_stats"].variables if "sample_stats" in idata else {}
    modes = int(np.max(idata.attrs.get("modes", stats.get("modes", 1))))
    covered = bool(np.min(idata.attrs.get("crosses_modes", stats.get("crosses_modes", 1))))
    are_all = np.min(idata.attrs.get("all_modes_found", stats.get("all_modes_found", 1)))
    names = listing(json.loads(idata.attrs.get("modes_differ_in", "[]")), 5)
    where = f", which differ in {names}" if names else ""
    where += ", and not only by their labels" * ("relabelled" in idata.attrs)
    is_mixture = swapping(idata) or "relabelled" in idata.attrs
    fewer = ", or give the mixture fewer components" if is_mixture else ""
    # Tempering needs no search, if its populations agree and have found the peaks that are known.
    spread = idata.attrs.get("log_evidence_spread", np.inf)
    if not are_all and not (has_mixed and covered and spread < MAX_SPREAD_UNSEARCHED):
        yield Finding(
            "unfinished_search",
            f"The posterior has many separate peaks{where}, and the search was still finding new "
            "ones when it stopped, so the draws may miss the highest. Narrow the priors to the "
            f"peak that you mean{fewer or ', as for the frequency of a wave'}."
            + ("" if was_auto(idata) or spread < np.inf else " Or try sampler='smc'."),
            fatal=True,
        )
        return
    if MAX_SPREAD < spread < np.inf:
        yield Finding(
            "populations_disagree",
            f"SMC's populations found different parts of the posterior: their log evidences have a "
            f"standard deviation of {spread:.1f}, above {MAX_SPREAD:g}. Try narrower priors, or "
            "bz.SMC(particles=5000).",
            fatal=True,
        )
    is_weighed = "pareto_k" in idata.attrs or spread < np.inf
    if covered and modes > 1 and not idata.attrs.get("keeps_spread", 1):
        yield Finding(
            "rare_mode",
            "A distant mode has too little mass for so few draws to weigh, yet enough to decide a "
            f"standard deviation. Rule it out by a narrower prior{fewer}, or take many more draws.",
            fatal=True,
        )
    if is_weighed and not covered:
        message = (
            "The proposal misses a mode of the posterior. Widen it, or use the adapted one."
            if "pareto_k" in idata.attrs
            else f"The posterior has separate peaks{where}, and too few particles found one. "
            "Try narrower priors" + ("." if was_auto(idata) else ", or more particles.")
        )
        yield Finding("missed_mode", message, fatal=True)
    elif modes > 1:
        if covered:
            advice = "The draws cover them all, but a mean or an interval may describe none well."
        elif idata.attrs.get("sampler") == "sketch":
            advice = (
                "Mixtures, topic models and networks have such modes, by label switching and by "
                "local optima. No sampler can weigh them in so large a model, and these draws only "
                "mark them. Give each component a prior that tells it from the others, or use "
                "sampler='hmc' to explore them, which will be slow."
            )
        elif was_auto(idata):
            advice = f"No sampler could weigh them. Narrow the priors to the one you mean{fewer}."
        else:
            advice = "This sampler cannot weigh them against each other. Try sampler='auto'."
        message = f"The posterior has at least {modes} separate modes{where}. {advice}"
        yield Finding("several_modes", message, fatal=not covered)
