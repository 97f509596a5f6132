"""A new study's own groups, areas, series and curves, drawn from their scales."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayeszoo._support.arrays import Array
from bayeszoo.data.rows import Rows
from bayeszoo.errors import InputError
from bayeszoo.graphs.graph import random_function
from bayeszoo.planning.simulation.truths import Values
from bayeszoo.terms.areas.term import AreaEffects
from bayeszoo.terms.field import Field
from bayeszoo.terms.group import Grouped
from bayeszoo.terms.latent import Latent
from bayeszoo.terms.latent_series import Process
from bayeszoo.terms.linked_groups.related import Relatives


def drawn_anew(
    term: Latent, draw: Values, rows: Rows, rng: np.random.Generator
) -> tuple[Array, dict[str, Array]]:
    """A term's coefficients under one draw of its scales, and arrays to replace the rows' own.

    A curve whose coefficients are in the draw, as a pilot's are, keeps them.
    """
    name = term.name
    if isinstance(term, Grouped):
        given = {} if term.given in rows.arrays else {term.given: _of_groups(term, draw, rows, rng)}
        return np.zeros((1, len(term.units), term.width)), given
    if isinstance(term, Process):
        return _of_series(term, draw, rows, rng)
    if name in draw and not isinstance(term, AreaEffects):
        # Beyond its times a walk goes on by random numbers that its series' codes fix.
        series = rows.arrays.get(f"{name}_series")
        return draw[name], {} if series is None else {
            f"{name}_series": series + rng.integers(2**40)
        }
    if isinstance(term, Field) and draw[f"{name}_sd"].any():
        return _of_field(term, draw, rng), {}
    factor = np.kron(np.diag(draw[f"{name}_sd"].ravel()), term.class_factor)
    return rng.standard_normal((1, len(term.units), term.width)) @ factor.T, {}


def covariance_root(term: Grouped, draw: Values) -> Array:
    """L, such that LLᵀ is the covariance of one group's effects, or of one weight's."""
    return np.kron(Grouped.population_factor(term, draw)[0], term.class_factor)


def _of_groups(term: Grouped, draw: Values, rows: Rows, rng: np.random.Generator) -> Array:
    """As (row, draw, effect). No group keeps an effect that a pilot found for its name."""
    codes, groups = np.unique(rows.arrays[f"{term.name}_codes"], return_inverse=True)
    scores = rng.standard_normal((len(codes), term.width))
    if isinstance(term, Relatives):
        related = term.root @ rng.standard_normal((len(term.root), term.width))
        scores = np.where(codes[:, None] < 0, term.typical * scores, related[codes.clip(0)])
    effects = (scores @ covariance_root(term, draw).T)[groups.reshape(len(rows), -1)]
    shares = term.shares(rows.arrays).reshape(len(rows), -1, 1)
    return (shares * effects).sum(axis=1, keepdims=True)


def _of_series(
    term: Process, draw: Values, rows: Rows, rng: np.random.Generator
) -> tuple[Array, dict[str, Array]]:
    """With a unit for each series and time. Two that are d steps apart correlate by ρᵈ."""
    name, (sd, rho) = term.name, (own[0] for own in term.theta(draw).values())
    steps = rows.arrays[f"{name}_units"][:, 0] + rows.arrays[f"{name}_beyond"]
    places = np.c_[rows.arrays[f"{name}_series"], steps]
    distinct, units = np.unique(places, axis=0, return_inverse=True)
    is_other_series, lags = np.diff(distinct, axis=0).T
    values = sd * rng.standard_normal((len(distinct), term.copies)) @ term.class_factor.T
    for unit in np.flatnonzero(is_other_series == 0):
        carried = rho ** lags[unit]
        values[unit + 1] = carried * values[unit] + np.sqrt(1 - carried**2) * values[unit + 1]
    zeros = np.zeros(len(rows), int)
    arrays = {"units": units.reshape(-1, 1), "series": zeros, "beyond": zeros}
    return values[None], {f"{name}_{part}": array for part, array in arrays.items()}


def _of_field(term: Field, draw: Values, rng: np.random.Generator) -> Array:
    theta = {key: float(own[0]) for key, own in term.theta(draw).items()}
    try:
        return _field_sampler(term)(rng, *theta.values())[0][None]
    except np.linalg.LinAlgError:
        values = " and ".join(f"{key} = {value:.4g}" for key, value in theta.items())
        raise InputError(
            f"{term.title} cannot be drawn at so extreme a truth as {values}."
        ) from None


@lru_cache(8)
def _field_sampler(term: Field) -> Callable[..., list[Array]]:
    """A function of a generator and the hyperparameters."""
    with pm.Model(model=None) as model:
        theta = [pm.Deterministic(name, pt.dscalar()) for name in term.labels]
        term.declare_values(tuple(theta))
    return random_function(theta, [model[term.name]])
