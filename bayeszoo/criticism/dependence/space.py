"""Residuals that are alike in neighbouring areas or nearby places, by Moran's I.

With a residual z for each of n places, and m pairs of neighbours, I = (Σ zᵢ zⱼ / m) / (Σ z² / n).
The variance of an average is then at least 1 + 2 m I / n times that of independent places.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse, spatial, special

from bayeszoo._support.arrays import Array
from bayeszoo._support.text import counted
from bayeszoo.criticism.case import Case
from bayeszoo.criticism.dependence.advice import formula_with
from bayeszoo.criticism.dependence.noise import alikeness, has_unordered_classes, noise, with_unused
from bayeszoo.criticism.simulation import Simulation
from bayeszoo.data.schema.whereabouts import DEGREES, area_codes
from bayeszoo.errors import listing
from bayeszoo.findings import TOO_NARROW, Finding
from bayeszoo.formula.expressions import quoted
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.terms import Areas, Process
from bayeszoo.terms.areas.term import AreaEffects

# A place's neighbours are so many of the nearest.
NEAREST, MIN_PLACES = 4, 20


class _Map(NamedTuple):
    """Each row's place, as a code or −1, the links between places, and the term for them."""

    places: Array
    links: sparse.csr_array
    words: str
    term: str
    area: str | None = None


def spatial_residuals(simulation: Simulation, false_alarms: float) -> Iterator[Finding]:
    posterior, design = simulation.posterior, simulation.posterior.design
    is_spatial = any(isinstance(term, Areas | Process) for term in design.special)
    if is_spatial or has_unordered_classes(design):
        return
    table = with_unused(design).iloc[simulation.positions].reset_index(drop=True)
    if not (found := _of_areas(posterior, table) or _of_coordinates(posterior, table)):
        return
    has_place = found.places >= 0
    seen, places, sizes = np.unique(
        found.places[has_place], return_inverse=True, return_counts=True
    )
    if len(seen) < MIN_PLACES:
        return
    values = np.bincount(places, noise(simulation, simulation.positions)[has_place]) / sizes**0.5
    values -= values.mean()
    first, second = sparse.triu(found.links[seen][:, seen], 1).nonzero()
    if not (products := values[first] * values[second]).any():
        return
    is_clear = alikeness(simulation, products, values**2) > -special.ndtri(false_alarms)
    if is_clear and 1 + 2 * products.sum() / (values @ values) > TOO_NARROW**2:
        formula = formula_with(posterior, found.term, instead_of=found.area)
        yield Finding(
            "spatial_residuals",
            f"Alike in space: the residuals of {found.words} have a correlation of "
            f"{products.mean() / values.var():.2f} (Moran's I), which the model leaves out. "
            "Intervals are likely too narrow, most of all for what also follows the map. "
            + (f"Fit {formula}." if formula else "Add a predictor that follows the map."),
        )


def empty_areas(case: Case) -> Iterator[Finding]:
    """A misspelling among the pairs makes one more area, which only this would show."""
    effects = (term for terms in case.outcome.latent.values() for term in terms)
    for term in {t.column: t for t in effects if isinstance(t, AreaEffects)}.values():
        if len(empty := term.areas[~term.has_rows(case.design.training.arrays)]):
            yield Finding(
                "empty_areas",
                f"The map of {term.column!r} has {counted(len(empty), 'area')} with no rows: "
                f"{listing(empty, 5)}. Such areas are predicted from their neighbours. If one is "
                "a misspelling, mend the pairs.",
                note=True,
            )


def _of_areas(posterior: FormulaPosterior, table: pd.DataFrame) -> _Map | None:
    for name, neighbours in posterior.model.matrices.get("neighbours", {}).items():
        if name in table:
            words, term = f"neighbouring areas of {name!r}", f"car({quoted(name)})"
            return _Map(area_codes(table[name], neighbours), neighbours.values, words, term, name)
    return None


def _of_coordinates(posterior: FormulaPosterior, table: pd.DataFrame) -> _Map | None:
    names = posterior.design.whereabouts.coordinates
    if not names or set(names) & {*posterior.design.formula.response_columns}:
        return None
    points = table[[*names]].apply(pd.to_numeric, errors="coerce").to_numpy(float, na_value=np.nan)
    is_known, places = np.isfinite(points).all(axis=1), np.full(len(table), -1)
    points, places[is_known] = np.unique(points[is_known], axis=0, return_inverse=True)
    if len(points) < MIN_PLACES:
        return None
    east, north = map(quoted, names)
    if DEGREES[0].fullmatch(names[0]) and np.abs(points[:, 1]).max() <= 90:
        # A degree of longitude is shorter than one of latitude.
        shortening = max(round(float(np.cos(np.radians(points[:, 1].mean()))), 2), 0.01)
        points, east = points * [shortening, 1], f"I({shortening} * {east})"
    nearest = spatial.KDTree(points).query(points, NEAREST + 1)[1][:, 1:]
    pairs = np.indices(nearest.shape)[0].ravel(), nearest.ravel()
    links = sparse.csr_array((np.ones(nearest.size), pairs), (len(points),) * 2)
    words = f"places that are nearest by {names[0]!r} and {names[1]!r}"
    return _Map(places, links + links.T, words, f"gp({east}, {north})")
