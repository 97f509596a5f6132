"""Which of a regression's group terms lie within one another, and so can be integrated out."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayeszoo._support.arrays import Array
from bayeszoo.data.rows import Rows
from bayeszoo.graphs.graph import Tensor
from bayeszoo.graphs.problem import NestedTerm, Nesting
from bayeszoo.models.regression.outcome import Outcome
from bayeszoo.models.shortcuts.quasi_likelihood import Approximation
from bayeszoo.properties import Property
from bayeszoo.terms.group import is_partition
from bayeszoo.terms.latent import Latent


def nesting_of(
    model: pm.Model,
    outcome: Outcome,
    rows: Rows,
    approximation: Approximation,
    precision_ratio: Tensor,
) -> Nesting | None:
    latent = outcome.latent
    nested = _largest_nested(latent[None], rows)
    if not (nested and outcome.has(Property.INDEPENDENT_ROWS | Property.EXACT_PREDICTORS)):
        return None
    sites = {
        "curvature": approximation.curvatures[:, 0, 0],
        "score": approximation.scores_at_zero[:, 0],
    }
    rows = rows.having(**sites).merged()
    others = {**latent, None: latent[None][: -len(nested)]}
    eta, parameters = outcome.arguments(model.named_vars, others)
    # Whatever takes the intercept's place must move η, for the rows' parabolas to stay put.
    level = outcome.level(parameters) - outcome.level(approximation.parameters)
    whole_eta = inner_eta = pt.vector("eta")
    if "Intercept" not in model:
        eta, inner_eta = eta + level, whole_eta - level
    response = model["response"].astype(model["y"].dtype)
    log_likelihood = outcome.observation.logp(response, inner_eta, parameters)
    terms = tuple(
        NestedTerm(
            model[term.name],
            *term.population(model),
            codes=_codes(term, rows),
            values=rows.arrays[f"{term.name}_values"],
            parents=_parents(above, term, rows),
        )
        for above, term in pairwise([nested[0], *nested])
    )
    arrays = {name: array.astype(float, copy=False) for name, array in rows.arrays.items()}
    return Nesting(terms, eta, whole_eta, log_likelihood, precision_ratio, arrays)


def _largest_nested(terms: Sequence[Latent], rows: Rows) -> list[Latent]:
    """As many of the last terms as are nested, from the coarsest to the finest."""
    for first in range(len(terms)):
        chain = sorted(terms[first:], key=lambda term: len(term.units))
        if all(is_partition(term) and not term.classes for term in chain) and all(
            np.array_equal(_parents(above, below, rows)[_codes(below, rows)], _codes(above, rows))
            for above, below in pairwise(chain)
        ):
            return chain
    return []


def _parents(above: Latent, below: Latent, rows: Rows) -> Array:
    """A unit without rows depends on no other, so any parent will do for it."""
    parents = np.arange(len(below.units)) % len(above.units)
    parents[_codes(below, rows)] = _codes(above, rows)
    return parents


def _codes(term: Latent, rows: Rows) -> Array:
    return rows.arrays[f"{term.name}_codes"].astype(np.int64)
