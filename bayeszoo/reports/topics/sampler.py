"""The figures behind the verdict on the draws."""

from functools import partial
from typing import Any

import pandas as pd

from bayeszoo._support.arrays import Array
from bayeszoo.diagnostics import tree_chains
from bayeszoo.diagnostics.verdict import MAX_R_HAT, MIN_ESS, max_pareto_k
from bayeszoo.figures.parameters import chain_traces, weight_histogram
from bayeszoo.properties import Property
from bayeszoo.reports.document import Bullets, Paragraph, Picture
from bayeszoo.reports.topic import Blocks, Context, Topic


def sampler_blocks(context: Context[Any], convergence: list[str]) -> Blocks:
    """Which sampler ran and how it moved, with the given lines on its convergence."""
    idata, options = context.posterior.idata, context.posterior.options
    yield Paragraph(
        f"Sampler: {idata.attrs['sampler']}, with {options.chains} × {options.draws:,} draws. "
        f"{idata.attrs['sampler_choice']}"
    )
    facts = list(convergence)
    if "sample_stats" in idata and "diverging" in idata["sample_stats"]:
        divergences = int(idata["sample_stats"]["diverging"].sum())
        facts.append(f"Divergences: {divergences} (none allowed).")
    facts += [
        f"Accepted {key.removeprefix('acceptance_').replace('_', ' ')} moves: {rate:.0%}."
        for key, rate in idata.attrs.items()
        if key.startswith("acceptance_")
    ]
    yield Bullets(facts)


def fewest_effective(summary: pd.DataFrame) -> str:
    return f"{summary[['ess_bulk', 'ess_tail']].min(axis=None):,.0f}"


def least_precise(context: Context[Any], chains: int) -> dict[str, Array]:
    """The draws of a few parameters, as (chain, draw)."""
    summary = context.summary
    varying = summary[summary["sd"] > 0]
    labels = (varying if len(varying) else summary)["ess_bulk"].fillna(0).nsmallest(4).index
    draws = context.posterior.by_label
    return {context.labels.parameter(k): draws[k].reshape(chains, -1) for k in labels}


def _blocks(context: Context[Any]) -> Blocks:
    idata, summary = context.posterior.idata, context.summary
    if summary.empty:
        yield Paragraph("Every parameter is fixed, so nothing was sampled.")
        return
    fewest = fewest_effective(summary)
    facts = [f"Fewest effective draws: {fewest} (at least {MIN_ESS} are needed)."]
    if tree_chains.are_in(idata):
        facts = [f"Checked on the predictions: {tree_chains.measured(idata)}."]
        if summary["r_hat"].notna().any():
            facts.append(
                "The parameters are held to no limit. Their fewest effective draws are "
                f"{fewest}, and their largest R-hat is {summary['r_hat'].max():.3f}."
            )
    elif "pareto_k" in idata.attrs:
        k, limit = idata.attrs["pareto_k"], max_pareto_k(idata)
        facts.append(f"Pareto k of the weights: {k:.2f} (at most {limit:.2g}).")
    elif not idata.attrs.get("independent"):
        facts.append(f"Largest R-hat: {summary['r_hat'].max():.3f} (at most {MAX_R_HAT}).")
    yield from sampler_blocks(context, facts)
    yield _picture(context)


def _picture(context: Context[Any]) -> Picture | None:
    if context.summary.empty:
        return None
    if "proposal_weights" in (idata := context.posterior.idata):
        weights = idata["proposal_weights"]["smoothed_weight"].values
        caption = "The proposals' weights. A few very large ones would mean a poor proposal."
        return Picture("sampler", partial(weight_histogram, weights), caption)
    chains = least_precise(context, context.posterior.options.chains)
    caption = "The chains of the least precise parameters. They should overlap, and not drift."
    if tree_chains.are_in(idata):
        caption = "The chains of the least precise parameters. Those of trees wander slowly."
    return Picture("sampler", partial(chain_traces, chains), caption)


DIAGNOSTICS: Topic[Any] = Topic(_blocks, Property.COMPLETE_TABLE, {"sampler": _picture})
