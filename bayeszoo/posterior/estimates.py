"""Point estimates, from the same graph as the posterior: its mode, and maximum likelihood."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayeszoo._support.arrays import Array
from bayeszoo._support.display import table_html
from bayeszoo._support.process_settings import computation
from bayeszoo._support.runtime import Runtime
from bayeszoo.data.design import Design
from bayeszoo.data.redundancy import redundant, separating_labels
from bayeszoo.errors import InputError, listing
from bayeszoo.models.base import Model
from bayeszoo.models.families.base import outcome_of
from bayeszoo.posterior.fitted import FormulaPosterior, require_one_response
from bayeszoo.properties import Property
from bayeszoo.samplers.modes import find_modes
from bayeszoo.samplers.optimisation.optimum import maximise
from bayeszoo.samplers.optimisation.peaks import Mode, curvature, settle
from bayeszoo.samplers.target import Target


@dataclass(frozen=True, eq=False)
class MaximumLikelihood:
    """Estimates and their standard errors by label, and the log likelihood that they reach."""

    params: pd.Series
    std_errors: pd.Series
    loglik: float

    def _shown(self) -> tuple[pd.DataFrame, list[str]]:
        table = pd.DataFrame({"estimate": self.params, "std_error": self.std_errors})
        return table, [f"log likelihood: {self.loglik:.3f}"]

    def __repr__(self) -> str:
        table, notes = self._shown()
        return "\n".join([table.to_string(), *notes])

    def _repr_html_(self) -> str:
        table, notes = self._shown()
        return table_html(table.map("{:.5g}".format), notes)


def posterior_mode(posterior: FormulaPosterior) -> pd.Series:
    needs = Property.CONDITIONAL | Property.SMOOTH_PREDICTIONS | Property.COMPLETE_TABLE
    posterior.require("The posterior mode", needs, "Use the summary's means.")
    if not posterior.by_label:
        raise InputError("Every parameter is fixed, so there is no mode to find.")
    advice = "Its density is greatest where a scale is zero."
    posterior.require("The posterior mode", Property.FIXED_EFFECTS, advice)
    problem = posterior.problem().with_all_shortcuts()
    if problem.latent:  # those of another response, to which this one is tied
        raise InputError(f"The posterior mode needs plain slopes in all the tied parts. {advice}")
    if problem.multimodal:
        raise InputError("Under a horseshoe every slope has a peak at zero. Use the summary.")
    modes = find_modes(Target(problem, posterior.options.runtime))
    target = Target(problem, posterior.options.runtime, density="no_jacobian")
    tops = [top for m in modes if (top := maximise(target, m.point, m.root)) is not None]
    if not tops:
        raise InputError(
            "This posterior has no mode: its density keeps rising as a scale such as tau "
            "shrinks to zero. Fix that scale at a number, or use the posterior mean."
        )
    top = max(tops, key=lambda point: target.value_and_gradient(point)[0])
    at_top = posterior.own_variables(target.named(top[None]))
    mode = pd.DataFrame(posterior.model.by_label(posterior.design, at_top)).iloc[0]
    # What is left of a slope that Lasso sets to zero is the optimiser's rounding.
    spread = np.array([values.std() for values in posterior.by_label.values()])
    return mode.mask(mode.abs() < 1e-8 * spread, 0.0).rename("map")


@computation
def mle(model: Model, data: pd.DataFrame) -> MaximumLikelihood:
    """Maximise a regression's likelihood, ignoring its priors. Fixed scales stay fixed.

    Standard errors come from the curvature at the maximum. `Linear`'s use n − p degrees of freedom,
    as least squares does, and `Quantile`'s and Laplace's are sandwich estimates, as are
    those of a survey.
    """
    require_one_response(model)
    if not (isinstance(model, Model) and model.has(Property.REGRESSION)):
        raise InputError(f"mle takes a regression such as bz.Linear('y ~ x'), not {model!r}.")
    model = model.without_priors()
    design = model.design(data)
    parts = model.parts(design)
    needs = Property.FIXED_EFFECTS | Property.COMPLETE_TABLE
    parts.require("Maximum likelihood", needs, "Use bz.fit.")
    parts.require("Maximum likelihood", Property.ONE_COMPONENT, "Use bz.fit, and its map.")
    _require_maximum(design)
    problem = model.problem(design, design.training)
    modes = find_modes(Target(problem, Runtime()))
    target = Target(problem, Runtime(), density="likelihood")
    if (top := maximise(target, modes[0].point, modes[0].root)) is None:
        raise InputError(
            "The likelihood has no maximum: it keeps rising as a parameter runs to zero or "
            "infinity, as dispersion does for Poisson counts or nu for normal noise. "
            "Use the simpler model, or bz.fit."
        )
    peak = replace(settle(target, top), point=top)
    params = _labelled(model, design, target, top[None]).iloc[0]
    errors = _standard_errors(model, design, target, peak)
    loglik = target.value_and_gradient(top)[0]
    is_least_squares = (
        parts.have(Property.NORMAL_NOISE)
        and design.training.arrays.keys() <= {"predictors", "response", "offset"}
        and model.labels(design).keys() - {"Intercept", "coefficients"} == {"sigma"}
    )
    if is_least_squares:
        rows = len(design.training)
        errors.iloc[:-1] *= np.sqrt(rows / (rows - len(errors) + 1))
    return MaximumLikelihood(params.rename("estimate"), errors.rename("std_error"), loglik)


def distances_from_mode(
    posterior: FormulaPosterior, labels: list[str], notable: float
) -> pd.Series:
    """Of these means, in standard errors from the curvature. Rough, unless one is `notable`."""
    model, design = posterior.model, posterior.design
    means = pd.Series({label: posterior.by_label[label].mean() for label in labels})
    target = Target(model.problem(design, design.training), posterior.options.runtime)
    peak = find_modes(target)[0]
    near = _labelled(model, design, target, peak.point + np.vstack([0 * peak.point, peak.root.T]))
    mode = near.iloc[0]
    rough = ((means - mode).abs() / ((near - mode) ** 2).sum() ** 0.5)[labels]
    if rough.max() < notable:
        return rough
    if (top := maximise(target, peak.point, peak.root)) is not None:
        peak = replace(peak, point=top)
    mode = _labelled(model, design, target, peak.point[None]).iloc[0]
    return ((means - mode).abs() / _standard_errors(model, design, target, peak))[labels]


def _require_maximum(design: Design) -> None:
    if labels := redundant(design, centred=design.formula.intercept):
        cause = f"{listing(labels)} is constant or a combination of other columns"
    elif separating := separating_labels(design):
        cause = f"{listing(separating)} predicts some responses perfectly (separation)"
    elif design.empty_classes:
        cause = f"no row is in the class {listing(design.empty_classes)}"
    else:
        return
    raise InputError(f"There is no unique maximum likelihood: {cause}. bz.fit still works.")


def _standard_errors(model: Model, design: Design, target: Target, peak: Mode) -> pd.Series:
    step = 1e-4
    around = peak.point + step * np.vstack([peak.root.T, -peak.root.T])

    def derivatives(values: Array) -> Array:
        ahead, behind = np.split(values, 2)
        return (ahead - behind) / (2 * step)

    outcome = outcome_of(model, design)
    has_kinks = outcome and outcome.family.non_smooth
    # At a kink, curvature is measured over a window that shrinks as n^(−1/3) in data units.
    reach = 2 * len(design.training) ** (1 / 6) if has_kinks else step
    covariance = np.linalg.inv(curvature(target, peak.point, peak.root, reach))
    if has_kinks or not design.sampling.has(Property.RANDOM_SAMPLE):
        predictor = model.predictor(design, target.named(around))
        scores = derivatives(predictor.log_likelihood(design.training))
        covariance = covariance @ design.sampling.covariance(scores.T) @ covariance
    values = _labelled(model, design, target, around)
    jacobian = derivatives(values.to_numpy())
    return pd.Series(((covariance @ jacobian) * jacobian).sum(axis=0), values.columns) ** 0.5


def _labelled(model: Model, design: Design, target: Target, points: Array) -> pd.DataFrame:
    return pd.DataFrame(model.by_label(design, target.named(points)))
