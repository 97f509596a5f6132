"""For a paper's methods: how the draws were made, and what their checks found."""

import re
from collections.abc import Iterator

import pandas as pd

from bayeszoo._support.text import counted
from bayeszoo.diagnostics import pooling, tree_chains
from bayeszoo.diagnostics.verdict import MAX_R_HAT, MIN_ESS, max_pareto_k
from bayeszoo.posterior.base import Posterior
from bayeszoo.posterior.own.posterior import OwnPosterior
from bayeszoo.reports.paper import references
from bayeszoo.reports.paper.wording import listed

_SAMPLERS = {
    "exact": "exact sampling from its closed form",
    "importance": f"Pareto-smoothed importance sampling ({references.PARETO_SMOOTHING.short})",
    "mh": "Metropolis–Hastings sampling",
    "hmc": "Hamiltonian Monte Carlo",
    "laplace-hmc": (
        "Hamiltonian Monte Carlo for the coefficients and Metropolis–Hastings for the other "
        "parameters, both guided by a sparse Laplace approximation that leaves the posterior exact"
    ),
    "nuts": f"the No-U-Turn sampler ({references.NUTS.short})",
    "smc": f"sequential Monte Carlo ({references.SMC.short})",
    "mh-within-gibbs": "Metropolis-within-Gibbs sampling",
    "backfitting": "Bayesian backfitting, from forests that each chain grew from the root",
    "pgbart": "particle Gibbs sampling of the trees",
    "sketch": "a rough sketch around the ends of an optimiser's runs",
}
# What the account of the sampler's choice says of a posterior that was reduced first.
_REDUCTIONS = {
    "all else integrated out": (
        "Only the scales were sampled; the coefficients and effects were integrated out exactly, "
        "and then drawn given the scales."
    ),
    "groups integrated out": (
        "The groups' effects were integrated out by randomised quadrature, which is unbiased, and "
        "then drawn given the other parameters."
    ),
}
_IN_CHAINS = ("mh", "hmc", "laplace-hmc", "nuts", "mh-within-gibbs", "backfitting", "pgbart")
# These cannot move a discrete unknown.
_CONTINUOUS = ("importance", "hmc", "nuts", "smc")
_ATTEMPT_ENDS = r"(?:passed its checks|failed on [\w, ]+|found no proposal that fits|broke down)\."


def sampler_sentences(posterior: Posterior, summary: pd.DataFrame) -> Iterator[str]:
    if summary.empty:
        yield "Every parameter was fixed, so nothing was sampled."
        return
    attrs, options = posterior.idata.attrs, posterior.options
    name, count = attrs["sampler"], f"{posterior.count:,} draws"
    if pooling.GROUP in posterior.idata:
        count += " over all imputations"
    elif name in _IN_CHAINS:
        count += f" after warm-up, as {counted(options.chains, 'chain')} of {options.draws:,}"
    sampler = _SAMPLERS.get(name, f"the sampler {name!r}")
    yield f"We drew from the posterior by {sampler}, and kept {count} (seed {options.seed})."
    yield from _reductions(posterior)
    yield from _checks(posterior, summary)


def _reductions(posterior: Posterior) -> Iterator[str]:
    attrs = posterior.idata.attrs
    story = attrs["sampler_choice"]
    *attempts, _ = re.split(_ATTEMPT_ENDS, story)
    last = attempts[-1] if attempts else f"{attrs.get('integrated_out')} integrated out"
    yield from (text for sign, text in _REDUCTIONS.items() if sign in last)
    if conjugate := re.match(r"Conjugacy let (.*?) be integrated out", story):
        yield f"By conjugacy, {conjugate[1]} could be integrated out, and drawn back exactly."
    if isinstance(posterior, OwnPosterior) and attrs["sampler"] in _CONTINUOUS:
        draws = posterior.stacked
        free = [name for name in posterior.outline.free if name in draws]
        if discrete := [name for name in free if draws[name].dtype.kind in "iub"]:
            yield f"The discrete unknowns ({listed(discrete)}) were summed out, and drawn back."
    if "surrogate_error" in attrs:
        yield (
            "A polynomial approximation stood in for most of the likelihood. A check against the "
            f"exact one put its effect on any posterior mean at no more than "
            f"{attrs['surrogate_error']:.1g} standard deviations."
        )


def _checks(posterior: Posterior, summary: pd.DataFrame) -> Iterator[str]:
    idata, figures = posterior.idata, []
    if tree_chains.are_in(idata):
        seen = tree_chains.measured(idata)
        yield f"Chains of trees never mix fully, so we checked their predictions: {seen}."
        yield tree_chains.LIMITS
        return
    is_pooled = pooling.GROUP in idata
    is_independent = idata.attrs.get("independent") or idata.attrs["sampler"] == "exact"
    if "pareto_k" in idata.attrs and not is_pooled:
        k, limit = idata.attrs["pareto_k"], max_pareto_k(idata)
        figures.append(f"the weights' Pareto k was {round(k, 2) + 0.0:.2f} (limit {limit:.2g})")
    elif not is_independent and summary["r_hat"].notna().any():
        figures.append(
            f"the largest R-hat{' in any imputation' * is_pooled} was {summary['r_hat'].max():.3f} "
            f"(limit {MAX_R_HAT}; {references.R_HAT.short})"
        )
    if is_independent and not is_pooled:
        yield "The draws were independent."
    elif pd.notna(fewest := summary[["ess_bulk", "ess_tail"]].min(axis=None)):
        need = "after pooling" if is_pooled else f"(at least {MIN_ESS} required)"
        figures.append(f"the smallest effective sample size was {fewest:,.0f} {need}")
    if "sample_stats" in idata and "diverging" in idata["sample_stats"]:
        count = int(idata["sample_stats"]["diverging"].sum())
        figures.append(f"{count or 'no'} transition{'s' * (count > 1)} diverged")
    if figures:
        passed = (
            "The draws passed their checks: "
            if posterior.sampling_verdict.ok
            else "For the reported parameters, "
        )
        yield f"{passed}{listed(figures)}."
