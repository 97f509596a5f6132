"""The posterior expectation of any function."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from bayeszoo._support.arrays import Array
from bayeszoo.diagnostics.monte_carlo_error import monte_carlo_errors
from bayeszoo.diagnostics.verdict import diagnose, max_pareto_k
from bayeszoo.errors import InputError
from bayeszoo.fitting import Fit, JointFit, inside, posterior_of
from bayeszoo.graphs.on_demand import are_on_demand
from bayeszoo.samplers.importance import smoothed


class Expectation(NamedTuple):
    value: float
    se: float
    ok: bool


class _Stacked(dict[str, Array]):
    """Each variable's draws on one axis. Those computed on demand join when they are asked for."""

    def __init__(self, group: xr.DataTree, leading: int) -> None:
        self._group, self._leading, unkept = group, leading, are_on_demand(group)
        super().__init__({k: self.__missing__(k) for k in group.data_vars if k not in unkept})

    def __missing__(self, name: str) -> Array:
        values = self._group.data_vars[name].values
        self[name] = values.reshape(-1, *values.shape[self._leading :])
        return self[name]


def expectation(
    result: Fit | JointFit | xr.DataTree, function: Callable[[dict[str, Array]], Any]
) -> Expectation:
    """The posterior mean of a function, with its Monte Carlo standard error.

    After importance sampling it uses every proposal with its weight, and is `ok` only if the
    weights have a light enough tail for this function in particular.

    Args:
        result: A fit, or the result of `sample`.
        function: Takes a dict of draws, by a fit's labels or a model's variables, stacked on their
            first axis. Returns one number for each draw.

    Returns:
        The `value`, its Monte Carlo `se`, and whether they are `ok` to use.

    Example:
        The probability that a slope is positive:

        ```python
        fit = bz.fit(bz.Linear("mpg ~ weight + acceleration"), bz.dataset("auto"), seed=1)
        print(bz.expectation(fit, lambda draws: draws["acceleration"] > 0))
        ```
    """
    trace = result if isinstance(result, xr.DataTree) else inside(result).idata
    ok, weighted = diagnose(trace).ok, "proposals" in trace
    if weighted:
        # Proposals may lack what was integrated out. A fit's labels name no group effects.
        needed = set(trace["posterior"].data_vars)
        if isinstance(result, Fit):
            needed &= set(result.model.labels(posterior_of(result).design))
        weighted = needed <= set(trace["proposals"].data_vars)
    group = trace["proposals" if weighted else "posterior"]
    draws: dict[str, Array] = _Stacked(group, leading=1 if weighted else 2)
    if isinstance(result, Fit):
        draws = result.model.by_label(posterior_of(result).design, draws)
    elif isinstance(result, JointFit):
        draws, ok = dict(inside(result).by_label), inside(result).sampling_verdict.ok
    values = np.asarray(function(draws), dtype=float)
    count = len(next(iter(draws.values())))
    if values.shape != (count,):
        raise InputError(f"The function must return {count} numbers, one for each draw.")
    if not weighted:
        chains = {"function": values.reshape(group.sizes["chain"], -1)}
        error = monte_carlo_errors(chains, trace)["mcse"].fillna(0).item()
        return Expectation(float(values.mean()), error, ok and bool(np.isfinite(values).all()))
    weights = trace["proposal_weights"]["smoothed_weight"].values
    raw = trace["proposal_weights"]["raw_log_weight"].values[weights > 0]
    weights, values = weights[weights > 0], values[weights > 0]
    mean = weights @ values
    deviations = values - mean
    spread = np.sqrt(weights @ deviations**2)
    shape = smoothed(raw + np.log(np.hypot(spread or 1, deviations)))[1]
    error = float(np.linalg.norm(weights * deviations))
    return Expectation(float(mean), error, ok and shape <= max_pareto_k(trace))
