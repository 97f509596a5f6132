"""The marginal likelihood, and Bayes factors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pymc as pm

from bayeszoo._support.process_settings import computation
from bayeszoo.errors import InputError, listing
from bayeszoo.fitting import Fit, PyMCFit, inside, posterior_of
from bayeszoo.graphs.copying import copied
from bayeszoo.graphs.problem import Problem
from bayeszoo.graphs.simulation import require_proper
from bayeszoo.inference.evidence import estimated_evidence
from bayeszoo.inference.sampling import Options
from bayeszoo.posterior.base import Posterior
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.properties import Property
from bayeszoo.samplers.admission import admitted
from bayeszoo.samplers.discrete.elimination import obstacle
from bayeszoo.samplers.target import Target
from bayeszoo.selection.comparable import log_jacobians
from bayeszoo.selection.default_priors import default_priors_part
from bayeszoo.selection.factor import BayesFactor, with_error
from bayeszoo.selection.normalisation import require_normalised, unchecked_densities
from bayeszoo.selection.nulls import against_null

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
        text = f"log evidence {with_error(self.value, self.se)}"
        return f"{text}. NOT OK: {self.doubts}" if self.doubts else text


@computation
def log_evidence(source: Fit | PyMCFit | pm.Model, seed: int | None = None) -> Evidence:
    """The log probability of the data under a model, with its parameters integrated out.

        log p(y) = log ∫ p(y | θ) p(θ) dθ

    It is exact where the posterior has a closed form, and otherwise the mean of fresh importance
    weights. If those are too uneven, a small model's comes from sequential Monte Carlo. It is on
    the scale of the formula's left side, and it depends strongly on the priors. Potentials count
    as likelihood.

    Args:
        source: A fit, or a PyMC model. Its densities must be normalised, and any discrete
            unknowns must be such as can be summed out.
        seed: By default, the fit's own.

    Returns:
        The `value` and its Monte Carlo `se`, with any `doubts` about them.
    """
    cores = progress = None
    if isinstance(source, pm.BaseModel):
        problem = Problem(copied(source))
    elif isinstance(source, PyMCFit):
        problem = Problem(inside(source).graph_for("The evidence"))
        seed = source.seed if seed is None else seed
    else:
        posterior = posterior_of(source)
        _require_evidence(posterior)
        problem = posterior.model.problem(posterior.design, posterior.design.training)
        seed = posterior.options.seed if seed is None else seed
        cores, progress = posterior.options.runtime.cores, posterior.options.runtime.progress
    options = Options.checked(seed=seed, cores=cores, progress=progress)
    require_proper(problem.model, "The evidence")
    doubts = []
    if not isinstance(source, Fit):
        require_normalised(problem.model)
        doubts.append(unchecked_densities(problem.model))
        problem = _without_discrete(admitted(problem.model, options.runtime))
    if problem.closed_form is not None:
        value, error = problem.closed_form().log_evidence()
        return Evidence(value, error + ROUNDING * abs(value), " ".join(doubts))
    value, error, doubt = estimated_evidence(problem, options)
    return Evidence(value, error, " ".join(filter(None, [*doubts, doubt])))


@computation
def bayes_factor(
    fit_a: Fit | PyMCFit | pm.Model,
    fit_b: Fit | PyMCFit | pm.Model | None = None,
    seed: int | None = None,
    *,
    null: str | Sequence[str] | None = None,
    width: float | None = None,
) -> BayesFactor:
    """How much better a model predicted the data than a rival, or than itself without a term.

    Two fits must be of the same rows. A transformed response, such as `log(y)`, is corrected for.

    Args:
        fit_a: A fit or a PyMC model, as for `log_evidence`.
        fit_b: Its rival.
        seed: By default, each fit's own.
        null: In place of a rival, what is zero: a term, a list of terms, `"Intercept"` or
            `"cor(a, b)"`. A term with no prior of yours gets the conventional one for a test.
        width: The scale of that prior, in place of 0.707 for a difference.

    Returns:
        `log_value`, which is log p(y | a) − log p(y | b), with its Monte Carlo `se`. It is not
        `ok` if default priors may have decided its direction. With `null` it is a `NullTest`,
        whose `value` is BF10.

    Example:
        ```python
        cars = bz.dataset("auto")
        with_year = bz.fit(bz.Linear("mpg ~ weight + year"), cars, seed=1)
        without = bz.fit(bz.Linear("mpg ~ weight"), cars, seed=1)
        print(bz.bayes_factor(with_year, without))
        print(bz.bayes_factor(with_year, null="year"))
        ```
    """
    if null is not None and fit_b is None:
        return against_null(fit_a, null, width, seed)
    if fit_b is None or isinstance(fit_b, str) or null is not None:
        raise InputError("Give either a second fit, or the term to test, as in null='treatment'.")
    if width is not None:
        raise InputError("width goes with null=. Two fits are compared under their own priors.")
    sources = {"fit_a": fit_a, "fit_b": fit_b}
    insides = {k: s if isinstance(s, pm.BaseModel) else _inside(s) for k, s in sources.items()}
    formulas = [p if isinstance(p, FormulaPosterior) else None for p in insides.values()]
    for posterior in filter(None, formulas):
        _require_evidence(posterior)
    if _explained(fit_a) != _explained(fit_b):
        raise InputError(
            "These models explain different columns, so their evidences differ in kind."
        )
    jacobians = log_jacobians(insides, by_row=False)
    a, b = log_evidence(fit_a, seed), log_evidence(fit_b, seed)
    log_value = a.value - b.value + float(np.sum(jacobians["fit_a"] - jacobians["fit_b"]))
    winner, loser = formulas if log_value > 0 else formulas[::-1]
    on_priors, may_decide = default_priors_part(winner, loser, abs(log_value))
    doubts = dict.fromkeys([a.doubts, b.doubts, on_priors if may_decide else ""])
    return BayesFactor(
        log_value,
        float(np.hypot(a.se, b.se)),
        doubts=" ".join(filter(None, doubts)),
        note="" if may_decide else on_priors,
        models=(_in_words(fit_a, "first"), _in_words(fit_b, "second")),
    )


def _inside(fit: Fit | PyMCFit) -> Posterior:
    return inside(fit) if isinstance(fit, PyMCFit) else posterior_of(fit)


def _without_discrete(target: Target) -> Problem:
    if (discrete := target.model.discrete_value_vars) and target.problem.closed_form is None:
        raise InputError(
            f"The evidence needs the discrete variable {listing(discrete, 5)} summed out, and that "
            f"could not be done, because {obstacle(target)}."
        )
    return target.problem


def _require_evidence(posterior: FormulaPosterior) -> None:
    posterior.require("The evidence", Property.TRUE_LIKELIHOOD, "Use bz.cross_validate.")
    posterior.require("The evidence", Property.COMPLETE_TABLE, "Use bz.compare_models.")


def _explained(source: Fit | PyMCFit | pm.Model) -> set[str]:
    """The predictors that a model gives a distribution of their own."""
    if not isinstance(source, Fit) or source.model.has(Property.CONDITIONAL):
        return set()
    return set(posterior_of(source).design.labels)


def _in_words(source: Fit | PyMCFit | pm.Model, place: str) -> str:
    return repr(source.model) if isinstance(source, Fit) else f"the {place} model"
