"""Running a sampler: where samplers meet their diagnostics."""

import platform
import secrets
import sys
from dataclasses import dataclass
from functools import cache, partial
from importlib.metadata import version

import numpy as np
import pymc as pm
import xarray as xr

from bayeszoo._support import limits
from bayeszoo._support.process_settings import computation
from bayeszoo._support.runtime import Runtime
from bayeszoo.diagnostics.verdict import verdict_on
from bayeszoo.errors import InputError, require_choice, require_count, warn
from bayeszoo.findings import Verdict
from bayeszoo.graphs.digest import digest
from bayeszoo.graphs.graph import evaluate
from bayeszoo.graphs.problem import Problem
from bayeszoo.graphs.simulation import improper
from bayeszoo.inference.auto import cheapest_that_passes
from bayeszoo.samplers.admission import admitted
from bayeszoo.samplers.base import Run, Sampler, labelled, with_large_deterministics
from bayeszoo.samplers.conjugate.elimination import integrated_out
from bayeszoo.samplers.exact import Exact
from bayeszoo.samplers.hmc import HMC
from bayeszoo.samplers.importance import ImportanceSampling
from bayeszoo.samplers.laplace.sampler import LaplaceHMC
from bayeszoo.samplers.metropolis import MetropolisHastings
from bayeszoo.samplers.nuts import NUTS
from bayeszoo.samplers.optimisation.propriety import require_proper_posterior
from bayeszoo.samplers.smc import SMC
from bayeszoo.samplers.target import Target

SAMPLERS: dict[str, type[Sampler]] = {
    kind.name: kind for kind in (Exact, ImportanceSampling, MetropolisHastings, HMC, NUTS, SMC)
}


@dataclass(frozen=True)
class Options:
    """The checked options of one run, with a seed even if the user gave none."""

    sampler: Sampler | None  # None for "auto"
    draws: int
    chains: int
    seed: int
    runtime: Runtime

    @classmethod
    def checked(
        cls,
        sampler: str | Sampler = "auto",
        draws: int = 1000,
        chains: int = 4,
        seed: int | None = None,
        cores: int | None = None,
        progress: bool | None = None,
    ) -> "Options":
        require_count("draws", draws)
        require_count("chains", chains)
        runtime = Runtime(cores, progress)
        return cls(as_sampler(sampler), int(draws), int(chains), chosen_seed(seed), runtime)

    def new_run(self, stream: int = 0) -> Run:
        """Runs of one seed are independent if their streams differ."""
        return Run(self.draws, self.chains, np.random.default_rng([self.seed, stream]))


def as_sampler(sampler: str | Sampler) -> Sampler | None:
    if isinstance(sampler, Sampler):
        return sampler
    require_choice("sampler", sampler, ["auto", *SAMPLERS])
    return None if sampler == "auto" else SAMPLERS[sampler]()


def chosen_seed(seed: int | None) -> int:
    if seed is None:
        return secrets.randbelow(2**31)
    require_count("seed", seed, 0)
    return int(seed)


@computation
def sample(
    pymc_model: pm.Model,
    *,
    sampler: str | Sampler = "auto",
    draws: int = 1000,
    chains: int = 4,
    seed: int | None = None,
    cores: int | None = None,
    progress: bool | None = None,
) -> xr.DataTree:
    """Draw from any PyMC model's posterior. The options are those of `fit`.

    Draws are on the constrained scale, under the model's own names, dimensions and coordinates.
    `diagnose` gives their verdict.

    Warns:
        VerdictWarning: If the draws cannot be trusted.
    """
    options = Options.checked(sampler, draws, chains, seed, cores, progress)
    if not isinstance(pymc_model, pm.BaseModel):
        raise InputError(f"Expected a pm.Model, not {pymc_model!r}. For the zoo's, use bz.fit.")
    trace, verdict = draw_from_graph(pymc_model, options)
    warn_unless_ok(verdict)
    return with_large_deterministics(trace, pymc_model)


def draw_from_graph(model: pm.Model, options: Options) -> tuple[xr.DataTree, Verdict]:
    """Sample a user's model. The trace has its observed data too."""
    target = admitted(model, options.runtime)
    # Data that a Python function holds are not in the graph, and show only in its density.
    stream = digest(model, target.log_density(target.start[None]))
    trace, verdict = draw_from_own(target, options, stream)
    if model.observed_RVs:
        values = evaluate([model.rvs_to_values[rv] for rv in model.observed_RVs])
        observed = {rv.name: v[None] for rv, v in zip(model.observed_RVs, values, strict=True)}
        trace["observed_data"] = labelled(model, observed, {})
    return trace, verdict


def draw_from_own(target: Target, options: Options, stream: int) -> tuple[xr.DataTree, Verdict]:
    """As `draw_from`, for a user's model, whose conjugate levels `auto` integrates out."""
    _require_room(target, options)
    if options.sampler is not None or (elimination := integrated_out(target.problem)) is None:
        return _drawn(target, options, stream)
    rest = target.with_problem(target.problem.after(elimination))
    if improper(rest.problem.eliminations[0].whole):
        require_proper_posterior(rest)  # a funnel may have hidden the way out
    trace, verdict = _drawn(rest, options, stream)
    trace.attrs["sampler_choice"] = f"{elimination.story} {trace.attrs['sampler_choice']}"
    return trace, verdict


def solve(problem: Problem, options: Options) -> tuple[xr.DataTree, Verdict]:
    """Sample a posterior and check the draws."""
    return draw_from(Target(problem, options.runtime), options, digest(problem.model))


def draw_from(target: Target, options: Options, stream: int = 0) -> tuple[xr.DataTree, Verdict]:
    """Each posterior needs its own `stream`, or the draws of two would rise and fall together."""
    _require_room(target, options)
    return _drawn(target, options, stream)


def _drawn(target: Target, options: Options, stream: int) -> tuple[xr.DataTree, Verdict]:
    if options.sampler is None:
        trace, verdict = cheapest_that_passes(target, partial(options.new_run, stream))
    else:
        trace = options.sampler.sample(target, options.new_run(stream))
        trace.attrs["sampler_choice"] = "It was asked for."
        verdict = verdict_on(trace, options.runtime)
    if "relabelled" in trace.attrs:
        trace = trace.drop_nodes("proposals", errors="ignore")  # they have another labelling
    if approximation := trace.attrs.pop("approximation", None):
        trace.attrs["sampler_choice"] += f" {approximation}"
    trace.attrs |= {
        "evaluations": target.evaluations,
        "seed": str(options.seed),
        "stream": str(stream),
        "requested_sampler": f"bz.{options.sampler!r}" if options.sampler else "'auto'",
        "versions": versions(*trace.attrs.pop("libraries", ())),
    }
    return trace, verdict


def warn_unless_ok(verdict: Verdict) -> None:
    if not verdict.ok:
        warn(f"These draws cannot be trusted. {verdict.failures}")


def _require_room(target: Target, options: Options) -> None:
    if eliminations := target.given.eliminations:  # what they took out comes back in the trace
        target = target.with_problem(Problem(eliminations[0].whole))
    stored = options.chains * options.draws * (0 if target.given.supplied_sampler else target.size)
    # A field's own sampler keeps a trace that is past the limit in single precision.
    halves = target.given.latent_gaussian and isinstance(options.sampler, LaplaceHMC | None)
    most = limits.STORED_NUMBERS * (2 if halves else 1)
    limits.require_within(most, stored, "Draws × parameters", "Take fewer draws.")


@cache
def versions(*others: str) -> str:
    packages = ("bayeszoo", "pymc", "pytensor", "arviz-stats", "nutpie", "numpy", "formulaic")
    python = f"Python {platform.python_version()}"
    return ", ".join([*(f"{name} {_version(name)}" for name in packages + others), python])


def _version(package: str) -> str:
    """Reading a package's metadata is slow, and one that is loaded knows its own."""
    return getattr(sys.modules.get(package), "__version__", None) or version(package)
