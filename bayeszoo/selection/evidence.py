"""The marginal likelihood, and Bayes factors."""

from dataclasses import dataclass

import numpy as np
import pymc as pm

from bayeszoo._support.process_settings import computation
from bayeszoo._support.text import rounded
from bayeszoo.errors import InputError, listing
from bayeszoo.fitting import Fit, PyMCFit, inside, posterior_of
from bayeszoo.graphs.problem import Problem
from bayeszoo.graphs.simulation import altered_priors, require_proper
from bayeszoo.posterior.sampling import Options, solve
from bayeszoo.samplers.importance import HEAVY_TAIL, ImportanceSampling, log_mean_weight
from bayeszoo.selection.comparable import log_jacobians

EFFECTIVE_PROPOSALS = 10_000
MAX_ERROR = 0.05
# Rounding in the sum of log densities, relative to its size.
ROUNDING = 1e-9


@dataclass(frozen=True)
class Evidence:
    """A log marginal likelihood, its standard error, and any reason to doubt them."""

    value: float
    se: float
    doubts: str = ""

    @property
    def ok(self) -> bool:
        return not self.doubts

    def __repr__(self) -> str:
        return _described("log evidence", self.value, self.se, self.doubts)


@dataclass(frozen=True)
class BayesFactor:
    """The log of the first model's evidence over the second's. Above zero favours the first."""

    log_value: float
    se: float
    doubts: str = ""

    @property
    def ok(self) -> bool:
        return not self.doubts

    def __repr__(self) -> str:
        return _described("log Bayes factor", self.log_value, self.se, self.doubts)


@computation
def log_evidence(source: Fit | PyMCFit | pm.Model, seed: int | None = None) -> Evidence:
    """The log probability of the data under a model, with its parameters integrated out.

        log p(y) = log ∫ p(y | θ) p(θ) dθ

    It is exact where the posterior has a closed form, and otherwise the mean of fresh importance
    weights. It is on the scale of the formula's left side, and it depends strongly on the priors.
    Potentials count as likelihood.

    Args:
        source: A fit, or a PyMC model of continuous variables. Its priors must be proper.
        seed: By default, the fit's own.

    Returns:
        The `value` and its Monte Carlo `se`, with any `doubts` about them.
    """
    cores = progress = None
    if isinstance(source, pm.Model):
        problem = Problem(source)
    elif isinstance(source, PyMCFit):
        problem = Problem(inside(source).graph_for("The evidence"))
        seed = source.seed if seed is None else seed
    else:
        posterior = posterior_of(source)
        posterior.model.require_likelihood("The evidence")
        posterior.design.require_no_survey("The evidence")
        posterior.design.require_not_imputed("The evidence", "Use bz.compare_models.")
        problem = posterior.model.problem(posterior.design, posterior.design.training)
        seed = posterior.options.seed if seed is None else seed
        cores, progress = posterior.options.runtime.cores, posterior.options.runtime.progress
    options = Options.checked(ImportanceSampling(), EFFECTIVE_PROPOSALS, 1, seed, cores, progress)
    require_proper(problem.model, "The evidence")
    if problem.closed_form is not None:
        value, error = problem.closed_form().log_evidence()
        return Evidence(value, error + ROUNDING * abs(value))
    if discrete := problem.model.discrete_value_vars:
        raise InputError(
            f"The evidence needs the discrete variable {listing(discrete)} summed out."
        )
    trace, _ = solve(problem, options)
    value, error = log_mean_weight(trace["proposal_weights"]["raw_log_weight"].values)
    doubts = []
    shape = trace.attrs["pareto_k"]
    if shape > HEAVY_TAIL or error > MAX_ERROR:
        doubts.append(f"The importance weights are too uneven (Pareto k {shape:.2f}).")
    if altered := altered_priors(problem.model):
        doubts.append(f"The transform on {listing(altered)} may leave its prior unnormalised.")
    return Evidence(value, error, " ".join(doubts))


def bayes_factor(
    fit_a: Fit | PyMCFit | pm.Model, fit_b: Fit | PyMCFit | pm.Model, seed: int | None = None
) -> BayesFactor:
    """How much better the first model predicted the data than the second did.

    Fits must be of the same rows. A transformed response, such as `log(y)`, is corrected for.

    Args:
        fit_a: A fit or a PyMC model, as for `log_evidence`.
        fit_b: Its rival.
        seed: By default, each fit's own.

    Returns:
        `log_value`, which is log p(y | a) − log p(y | b), with its Monte Carlo `se`.

    Example:
        ```python
        cars = bz.dataset("auto")
        with_year = bz.fit(bz.Linear("mpg ~ weight + year"), cars, seed=1)
        without = bz.fit(bz.Linear("mpg ~ weight"), cars, seed=1)
        print(bz.bayes_factor(with_year, without))
        ```
    """
    correction = 0.0
    if not (isinstance(fit_a, pm.Model) or isinstance(fit_b, pm.Model)):
        if _explained(fit_a) != _explained(fit_b):
            raise InputError(
                "These models explain different columns, so their evidences differ in kind."
            )
        jacobians = log_jacobians({"fit_a": inside(fit_a), "fit_b": inside(fit_b)})
        correction = float(np.sum(jacobians["fit_a"] - jacobians["fit_b"]))
    a, b = log_evidence(fit_a, seed), log_evidence(fit_b, seed)
    doubts = " ".join(filter(None, [a.doubts, b.doubts]))
    return BayesFactor(a.value - b.value + correction, float(np.hypot(a.se, b.se)), doubts)


def _explained(fit: Fit | PyMCFit) -> set[str]:
    """The predictors that a model gives a distribution of their own."""
    if isinstance(fit, PyMCFit):
        return set()
    return set(posterior_of(fit).design.labels if fit.model.likelihood_kind == "joint" else ())


def _described(name: str, value: float, se: float, doubts: str) -> str:
    text = f"{name} {rounded(value, max(4 * se, 0.04))} ± {se:.2g}"
    return f"{text}. NOT OK: {doubts}" if doubts else text
