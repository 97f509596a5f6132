"""From a model's rows to the peaks of its posterior, and from those to a problem for samplers."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from scipy import sparse

from bayeszoo._support.arrays import Array
from bayeszoo._support.text import counted
from bayeszoo.data.rows import Rows
from bayeszoo.errors import InputError
from bayeszoo.graphs.problem import Problem
from bayeszoo.graphs.simulation import starting_values
from bayeszoo.models.nonlinear import search
from bayeszoo.models.nonlinear.curve import Curve
from bayeszoo.models.nonlinear.deviance import Deviance
from bayeszoo.models.nonlinear.linearised import with_effects
from bayeszoo.models.nonlinear.outcome import CurveOutcome
from bayeszoo.models.nonlinear.search import Peak
from bayeszoo.models.nonlinear.surface import Functions, Surface, covariance_of
from bayeszoo.models.regression.priors import Priors
from bayeszoo.models.shortcuts.non_centring import of_main_terms, of_secondary_term
from bayeszoo.observation.zeros import ZERO
from bayeszoo.priors.resolved import ResolvedPrior
from bayeszoo.priors.row_noise import RowNoise
from bayeszoo.properties import Property

MAX_REFINED = 6  # peaks that are followed further, once group effects are added
REWEIGHTINGS = 3
# Residuals of this size, beside the response, are rounding error. A deviance has half the digits.
EXACT_FIT, EXACT_DEVIANCE = 1e-10, 1e-6


def peaks_of(outcome: CurveOutcome, rows: Rows) -> list[Peak]:
    """The heaviest first."""
    curve, priors = outcome.curve, outcome.priors
    if fields := [t.title for part in priors.parts for t in part.latent if not t.is_independent]:
        raise InputError(
            f"Nonlinear can take groups and smooths, but not {fields[0]}, whose values depend on "
            "each other. Use s() or a group term in its place."
        )
    surface = _surface(outcome, rows)
    if not (pooled := search.find_peaks(surface)):
        raise _undefined(surface, curve, rows)
    owners, peaks = outcome.owners, list[Peak]()

    def completed(peak: Peak) -> Peak:
        return with_effects(peak, owners, rows) if owners else peak

    deviance = surface.deviance
    if deviance and deviance.own and owners:  # the pooled curve's noise has the effects in it
        first = pooled[0]
        for _ in range(search.REFITS):
            whole = completed(first)
            refitted = search.with_noise_fitted(whole.surface, whole.point).deviance
            first = replace(first, surface=replace(first.surface, deviance=refitted))
        pooled = [replace(peak, surface=first.surface) for peak in pooled]
    for start in pooled[: MAX_REFINED if owners else None]:
        peak = completed(start)
        for _ in range(REWEIGHTINGS if "sigma" in priors.formulas and not deviance else 0):
            weighted = replace(surface, weights=_weights_for(peak, rows))
            (mode,), _, _ = weighted.optimise(
                weighted.posterior, start.point[None], search.FINAL_ROUNDS
            )
            peak = completed(Peak.at(weighted, mode))
        if not any(other.is_near(peak.point) for other in peaks):
            peaks.append(peak)
    _require_inside(peaks[0], curve, rows)
    _require_possible_rows(peaks[0], outcome, rows)
    _require_noise(peaks[0], outcome, rows)
    return search.heaviest(peaks)


def _require_inside(peak: Peak, curve: Curve, rows: Rows) -> None:
    """A peak that only the range holds back has a cliff beside it, which samplers cannot climb."""
    surface = peak.surface
    _, (gradient,), (precision,) = surface.posterior(peak.point[None])
    (ahead,) = surface.curve((peak.point + covariance_of(precision) @ gradient)[None])
    if (first := rows.first(np.isfinite(ahead) & ~surface.allowed.holds(ahead))) is not None:
        way = "below 0" if ahead[first] < 0 else "above 1"
        raise InputError(
            f"The data pull the curve {way} on {_row(curve, rows, first)}, and no mean can be "
            "there. Write a curve that stays in range, as exp(…) and 1 / (1 + exp(…)) do, or give "
            "its parameters priors that keep it there, such as LogNormal or Beta."
        )


def _require_possible_rows(peak: Peak, outcome: CurveOutcome, rows: Rows) -> None:
    """η stops short of the ends of the range, so a row that they rule out would pass as rare."""
    (curve,), (low, high) = peak.surface.curve(peak.point[None]), peak.surface.limits
    allowed = outcome.mean.range
    is_impossible = (curve <= allowed.lower) & (low > allowed.lower)
    is_explained = (high == 0) & (ZERO in outcome.family.own_settings)
    is_impossible |= (curve >= allowed.upper) & (high < allowed.upper) & ~is_explained
    if (first := rows.first(is_impossible)) is not None:
        raise InputError(
            f"The curve is exactly {curve[first]:.0f} on {_row(outcome.curve, rows, first)}, so "
            f"the response there could not be {rows.response[first]:g}. Give the curve a floor or "
            "a ceiling, as natural + (1 - natural) * … does for deaths with no dose."
        )


def _require_noise(peak: Peak, outcome: CurveOutcome, rows: Rows) -> None:
    noise = outcome.family.row_noise(rows)
    if outcome.design.response.discrete or not (noise and noise.parameter) or np.any(noise.known):
        return
    misses, tolerance = peak.sigma, EXACT_FIT
    if peak.surface.deviance:
        misses = np.abs(peak.surface.curve(peak.point[None]) - rows.response).max()
        tolerance = EXACT_DEVIANCE
    is_exact = misses < tolerance * np.abs(rows.response).mean()
    if is_exact and noise.parameter not in outcome.family.fixed:
        raise InputError(
            "The curve can pass through every row exactly, which leaves no noise to estimate "
            f"{noise.parameter} from. Give {noise.parameter} as a number, or use more rows."
        )


def started_at(
    problem: Problem, peaks: Sequence[Peak], outcome: CurveOutcome, rows: Rows
) -> Problem:
    """With the first peak as its initial point, and the others as places to look for modes."""
    model, starts = problem.model, []
    for peak in reversed(peaks[:1] if peaks[0].approximation else peaks):
        for name, value in _initial_values(peak, outcome.priors).items():
            model.set_initval(model[name], value)
        if peak is not peaks[0]:
            values = starting_values(model)(np.random.default_rng(0))
            starts.append(np.concatenate(values, axis=None))
    return _with_latent_terms(replace(problem, starts=tuple(starts)), peaks[0], outcome, rows)


def _surface(outcome: CurveOutcome, rows: Rows) -> Surface:
    parameters, priors, design = [*outcome.unknowns.values()], outcome.priors, outcome.design
    columns, owners = [np.ones((len(rows), len(parameters)))], list(range(len(parameters)))
    roots = [np.zeros((0, 0))]
    for k, parameter in enumerate(parameters):
        if (formula := priors.formulas.get(parameter.name)) and formula.slopes.blocks:
            columns.append(rows.arrays[f"{parameter.name}_predictors"] - formula.centre)
            owners += [k] * len(formula.centre)
            # The default prior stands in for any other.
            axes = design.all_terms[parameter.name].geometry.whitened(
                np.arange(len(formula.centre))
            )
            mixing = np.eye(len(axes.scales)) if axes.mixing is None else axes.mixing
            roots.append(axes.scales[:, None] * mixing / parameter.spread)
    root = sparse.block_diag([*map(sparse.coo_array, roots)]).toarray()
    limits = np.array(design.response.bounds(rows)) / design.response.exposure(rows).clip(1)
    sigma = priors.scales.get("sigma", 0.0)
    is_known, known, deviance = False, np.ones(len(rows)), None
    if not outcome.has(Property.NORMAL_NOISE):
        deviance = Deviance.of(outcome, outcome.mean, rows)
        is_known = not deviance.own
    elif not (isinstance(sigma, ResolvedPrior) or "sigma" in priors.formulas):
        is_known, known = True, np.hypot(rows.arrays.get("se", 0 * known), sigma)
    return Surface(
        Functions.of(outcome.curve, parameters),
        rows.predictors,
        limits,
        rows.multiplicity / known**2,
        rows.multiplicity.sum(),
        is_known,
        np.hstack(columns),
        np.array(owners),
        np.zeros((len(parameters), len(rows))),
        root.T @ root,
        outcome.mean.range,
        deviance,
    )


def _weights_for(peak: Peak, rows: Rows) -> Array:
    """Under sigma's formula, as far as a regression of the log squared residuals can tell.

    Their geometric mean is one, so that peaks' log densities can still be compared.
    """
    squares = np.square(peak.surface.residuals(peak.point[None])[0][0])
    logs = np.log(squares + 1e-3 * np.median(squares) + 1e-12 * squares.mean() + 1e-300)
    columns = rows.arrays["sigma_predictors"] - rows.arrays["sigma_predictors"].mean(axis=0)
    return rows.multiplicity * np.exp(-columns @ np.linalg.lstsq(columns, logs)[0])


def _undefined(surface: Surface, curve: Curve, rows: Rows) -> InputError:
    pooled = surface.without_slopes()
    points = search.starts(pooled, np.random.default_rng(0))[::4]
    gaps = min((~pooled.is_defined(point[None])[0] for point in points), key=np.sum)
    where = ""
    if (first := rows.first(gaps)) is not None:
        failures = counted(int(gaps.sum()), "row")
        where = f" At best it fails on {failures}, such as {_row(curve, rows, first)}."
    return InputError(
        f"The curve {curve.expression.label!r} is {surface.allowed.fault} for every value of its "
        f"parameters that was tried.{where} Check its logs, roots and divisions, and the priors."
    )


def _row(curve: Curve, rows: Rows, position: int) -> str:
    values = zip(curve.inputs, rows.predictors[position], strict=True)
    inputs = ", ".join(f"{item.label} = {value:g}" for item, value in values)
    return f"row {rows.index[position]}, where {inputs}"


def _own_values(peak: Peak) -> Mapping[str, float]:
    return peak.surface.deviance.own if peak.surface.deviance else {"sigma": peak.sigma}


def _initial_values(peak: Peak, priors: Priors) -> Mapping[str, Array | float]:
    surface = peak.surface
    values: dict[str, Array | float] = {p.variable: peak.values[p.name] for p in surface.parameters}
    for name, value in _own_values(peak).items():
        prior = priors.scales.get(name)
        if isinstance(prior, ResolvedPrior) and np.isfinite(prior.log_density(np.array([value]))):
            values[name] = value
    for k, parameter in enumerate(surface.parameters):
        if formula := priors.formulas.get(parameter.name):
            fitted = peak.point[surface.owners == k][1:]
            for block in formula.slopes.blocks:
                if block.prior.as_normal():  # another prior may not allow these values
                    values[formula.slopes.variable_at(block.positions[0])] = fitted[block.positions]
    return values


def _with_latent_terms(problem: Problem, peak: Peak, outcome: CurveOutcome, rows: Rows) -> Problem:
    """Effects are sampled as distances from their conditional posterior in the linearised model."""
    model, parameters = problem.model, peak.surface.parameters
    terms, formulas = list(outcome.owners), outcome.priors.formulas
    of_noise = [
        t for name in formulas if name not in outcome.varying for t in formulas[name].latent
    ]
    changes = [of_secondary_term(model, term, rows) for term in of_noise]
    if peak.approximation:
        fixed = pt.concatenate(
            [
                pt.stack([p.link.function(model[p.variable]) for p in parameters]),
                *(model[name] for p in parameters if (name := f"{p.name}_coefficients") in model),
            ]
        )
        ratio = _ratio(model, peak, outcome.family.row_noise(rows))
        changes += of_main_terms(model, terms, peak.approximation, fixed, ratio)
    return replace(
        problem,
        reparameterisations=(*changes, *problem.reparameterisations),
        standard=terms[-1].size if terms and not terms[-1].is_dense else 0,
        latent=tuple(term.name for term in (*of_noise, *terms)),
    )


def _ratio(model: pm.Model, peak: Peak, noise: RowNoise | None) -> pt.TensorVariable:
    """The likelihood's curvature, as a multiple of that at the peak."""
    if not (noise and noise.parameter and noise.parameter in model) or np.any(noise.known):
        return pt.constant(1.0, dtype="float64")
    at_peak = pytensor.shared(_own_values(peak)[noise.parameter])
    return (at_peak / model[noise.parameter]) ** noise.power
