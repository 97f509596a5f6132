"""What to try after a failure, which depends on what has been tried."""

import xarray as xr


def was_auto(idata: xr.DataTree) -> bool:
    """If so, no other sampler and no other setting is worth advising."""
    return idata.attrs.get("requested_sampler") == "'auto'"


def for_slow_mixing(idata: xr.DataTree) -> str:
    sampler = idata.attrs.get("sampler")
    if idata.attrs.get("independent"):
        return "Try more draws."
    if was_auto(idata):
        return "Try more draws, or narrower priors."
    if sampler == "smc":
        return "Try more particles, or sampler='auto'."
    return "Try more draws, narrower priors, or sampler='auto'."


def for_a_funnel(idata: xr.DataTree, setting: str = "") -> str:
    """For a posterior whose width changes from place to place, which `setting` may cope with."""
    if was_auto(idata):
        return (
            "If the model has a scale that can come near zero, give it a prior that keeps it away, "
            "such as a Gamma or a LogNormal. If a potential sets a hard limit, write that as a "
            "truncation or a transform. Otherwise try narrower priors, or a simpler model."
        )
    advice = "Try bayeszoo's sampler='auto', which undoes the funnels of most hierarchies"
    return f"{advice}, or {setting}." if setting else f"{advice}."
