"""Simulation-based calibration: does a model's posterior find parameters drawn from its prior?

If θ* is drawn from the prior and y from p(y | θ*), then θ* is itself a draw from p(θ | y). So among
S independent draws from a correct posterior, with U uniform to break ties,

    rank = (#{θₛ < θ*} + U × (#{θₛ = θ*} + 1)) / (S + 1)

is uniform on (0, 1). See Talts and others, Validating Bayesian inference algorithms with
simulation-based calibration, arXiv:1804.06788.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
import scipy
from matplotlib.figure import Figure

from bayeszoo._support.arrays import Array
from bayeszoo._support.display import table_html
from bayeszoo._support.process_settings import computation
from bayeszoo._support.refits import run_all, spawn_seeds
from bayeszoo._support.runtime import Runtime, blocks
from bayeszoo.criticism.ranks import rank_bounds
from bayeszoo.data.design import Design
from bayeszoo.data.rows import Rows
from bayeszoo.diagnostics.monte_carlo_error import scalars
from bayeszoo.errors import InputError, listing, require_count
from bayeszoo.figures.ranks import rank_histograms
from bayeszoo.graphs.problem import Problem
from bayeszoo.graphs.simulation import forward_draws
from bayeszoo.inference.sampling import Options, solve
from bayeszoo.models.base import Model
from bayeszoo.posterior.fitted import design_for
from bayeszoo.posterior.kinds import sample_posterior
from bayeszoo.properties import Property
from bayeszoo.samplers.base import Sampler

# The chance that a correct model and sampler fail, over all their quantities together.
FALSE_ALARM = 0.001
LIKELIHOOD = "log likelihood"

type Ranks = tuple[dict[str, Array], bool]


@dataclass(frozen=True, eq=False)
class Calibration:
    """The result of `calibrate`.

    Attributes:
        ranks: For each simulation and quantity, the share of draws below the true value.
        flagged: How many of the fits had a verdict that was not ok. They are counted all the same.
    """

    ranks: pd.DataFrame
    flagged: int

    @property
    def table(self) -> pd.DataFrame:
        """By quantity: the p-value of uniform ranks, and the coverage of 90% intervals."""
        outwards = (2 * self.ranks - 1).abs()
        # One test sees a posterior that is shifted, the other one that is too wide or narrow.
        shifted, spread = (
            scipy.stats.cramervonmises(u, "uniform").pvalue for u in (self.ranks, outwards)
        )
        p_value = np.minimum(2 * np.minimum(shifted, spread), 1)
        return pd.DataFrame({"p_value": p_value, "coverage": (outwards < 0.9).mean()})

    @property
    def ok(self) -> bool:
        """Whether all ranks are as uniform as a correct posterior's would be."""
        return not self._failing

    def plot(self) -> Figure:
        """A histogram of each quantity's ranks, the least uniform first."""
        return rank_histograms(self.ranks[self.table.sort_values("p_value").index[:12]])

    @property
    def _failing(self) -> list[str]:
        p_values = self.table["p_value"]
        return list(p_values.index[p_values < FALSE_ALARM / len(p_values)])

    @property
    def _outcome(self) -> str:
        outcome = "Calibrated" if self.ok else f"NOT calibrated for {listing(self._failing)}"
        counts = f"{len(self.ranks)} simulations, {self.flagged} of them flagged by their verdict"
        return f"{outcome} ({counts})."

    def __repr__(self) -> str:
        return f"{self.table.round(3).to_string()}\n{self._outcome}"

    def _repr_html_(self) -> str:
        return table_html(self.table, [self._outcome])


@computation
def calibrate(
    model: Model | pm.Model,
    data: pd.DataFrame | None = None,
    *,
    simulations: int = 200,
    sampler: str | Sampler = "auto",
    draws: int = 250,
    chains: int = 4,
    seed: int | None = None,
    cores: int | None = None,
    progress: bool | None = None,
) -> Calibration:
    """Draw parameters from the prior, simulate responses, refit, and rank the true values.

    This tests the model's code and its sampler, not how well the model suits the data. Each fit
    takes `sampler`, `draws` and `chains` as `fit` does.

    Args:
        model: A zoo model, or a PyMC model with observed variables.
        data: For a zoo model, the table whose predictors are kept and whose scale fixes the priors.
        simulations: How many tables to simulate and fit.
        cores: Processes to use. By default, what `joblib.parallel_config` says, or else one.

    Returns:
        The ranks, with `ok` for whether they are uniform, a `table` of tests and a `plot`.

    Example:
        ```python
        result = bz.calibrate(bz.Linear("mpg ~ weight"), bz.dataset("auto"), simulations=50)
        print(result.ok, result.table)
        ```
    """
    require_count("simulations", simulations, 10)
    options = Options.checked(sampler, draws, chains, seed, cores, progress)
    single = replace(options, runtime=Runtime(1, False))
    runs = [replace(single, seed=seed) for seed in spawn_seeds(options.seed, simulations)]
    if isinstance(model, pm.BaseModel):
        if data is not None or not model.observed_RVs or model.potentials:
            raise InputError("A PyMC model needs observed variables, no potentials and no data.")
        results = run_all(partial(_ranks_in_graph, model), runs, options.runtime, "Calibrating")
    else:
        design = design_for(model, data)
        parts = model.parts(design)
        parts.require("Calibration", Property.TRUE_LIKELIHOOD, "Use bz.cross_validate.")
        parts.require("Calibration", Property.COMPLETE_TABLE, "Leave out impute.")
        work, tasks = partial(_ranks_in_zoo, model, design), _simulations(model, design, runs)
        results = run_all(work, list(tasks), options.runtime, "Calibrating")
    ranks, trusted = zip(*results, strict=True)
    return Calibration(pd.DataFrame(ranks), trusted.count(False))


class _Simulation(NamedTuple):
    options: Options
    truth: dict[str, Array]  # the variables, as one draw
    log_likelihood: Array | None
    rows: Rows


def _simulations(model: Model, design: Design, runs: list[Options]) -> Iterator[_Simulation]:
    """All are drawn together, since building the graphs costs far more than running them."""
    rng = np.random.default_rng([runs[0].seed, 2])
    draws = model.prior_draws(design, len(runs), rng)
    predictor = model.predictor(design, draws) if model.has(Property.PARAMETRIC) else None
    for position, rows in enumerate(model.simulated_rows(design, draws, rng)):
        truth, total = {name: values[[position]] for name, values in draws.items()}, None
        if predictor:
            # A fit that ignored the data would rank every parameter uniformly, but not this.
            parts = (predictor.log_likelihood(rows[block]) for block in blocks(len(rows), 1000))
            total = np.sum([part[position].sum() for part in parts])
        yield _Simulation(runs[position], truth, total, rows)


@computation
def _ranks_in_zoo(model: Model, design: Design, simulation: _Simulation) -> Ranks:
    options, variables, log_likelihood, rows = simulation
    try:
        posterior = sample_posterior(model, design, rows, options)
    except InputError as error:
        raise InputError(
            "A table simulated from the priors could not be fitted. Wide priors can give responses "
            f"that round to impossible values, such as a share of 0: try narrower ones. {error}"
        ) from None
    draws, rng = dict(posterior.by_label), np.random.default_rng([options.seed, 1])
    by_label = model.by_label(design, model.numbered_like(design, variables, posterior.stacked))
    truth = {label: values[0] for label, values in by_label.items()}
    if log_likelihood is not None:
        truth[LIKELIHOOD] = log_likelihood
        parts = posterior.over_blocks(
            lambda r: posterior.predictor.log_likelihood(r).sum(1), rows, ""
        )
        draws[LIKELIHOOD] = np.sum(parts, axis=0)
    return {
        k: rng.uniform(*rank_bounds(draws[k], t, t)) for k, t in truth.items()
    }, posterior.sampling_verdict.ok


@computation
def _ranks_in_graph(model: pm.Model, options: Options) -> Ranks:
    rng = np.random.default_rng([options.seed, 1])
    truth = forward_draws(model, model.basic_RVs, 1, rng)
    simulated = pm.observe(model, {rv.name: truth[rv.name][0] for rv in model.observed_RVs})
    trace, verdict = solve(Problem(simulated), options)
    names = [rv.name for rv in model.free_RVs]
    draws = scalars(trace["posterior"].to_dataset()[names])
    true_values = np.concatenate([truth[name] for name in names], axis=None)
    pairs = zip(draws.items(), true_values, strict=True)
    return {k: rng.uniform(*rank_bounds(v.ravel(), t, t)) for (k, v), t in pairs}, verdict.ok
