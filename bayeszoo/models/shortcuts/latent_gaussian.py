"""A regression with a field, as normal coefficients that reach the rows through sparse columns."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import sparse

from bayeszoo._support.arrays import Array
from bayeszoo.data.rows import Rows
from bayeszoo.graphs.graph import Tensor
from bayeszoo.graphs.problem import LatentGaussian, PriorBlock, SparseForm
from bayeszoo.models.regression.linear_predictor import linear_predictor
from bayeszoo.models.regression.outcome import Outcome
from bayeszoo.models.regression.priors import Priors
from bayeszoo.models.regression.spreads import spreads
from bayeszoo.observation.autoregressive import CODE, TIME, Timeline
from bayeszoo.observation.links import IDENTITY
from bayeszoo.terms.autoregressive import Autoregressive
from bayeszoo.terms.field import Field
from bayeszoo.terms.latent import Latent


def latent_gaussian_of(model: pm.Model, outcome: Outcome) -> LatentGaussian:
    family, priors = outcome.family, outcome.priors
    rows = _rows_of(model, outcome)
    eta, given = outcome.arguments(model.named_vars)
    parameters, forms = dict(given), []
    for name, part in [(None, priors), *priors.formulas.items()]:
        copies = 1 if name else max(len(outcome.coords.get("class", ())), 1)
        shift, reach = pt.dmatrix(), 1.0
        if name:
            own = linear_predictor(part.slopes.prefix, part.latent, model.named_vars)
            parameters[name] = family.link_of(name).inverse(own + shift[:, 0])
        else:
            eta += shift if eta.ndim > 1 else shift[:, 0]
            reach = spreads(family, outcome.design).scales
            reach = reach if family.link_function is IDENTITY else min(reach, 1.0)
        forms.append(SparseForm(dict(_columns(model, part, rows, copies)), shift, copies, reach))
    if series := outcome.design.special_of(Autoregressive):
        forms, likelihood = _in_series(model, outcome, rows, forms[0], series[0])
    else:  # as if the rows were independent, which is near enough for an approximation
        response = model["response"].astype(model["y"].dtype)
        likelihood = family.observation.logp(response, eta, parameters) @ rows.multiplicity
    blocks = {model[t.name]: _prior(model, t) for part in priors.parts for t in part.latent}
    return LatentGaussian(tuple(forms), blocks, likelihood, len(rows))


def _in_series(
    model: pm.Model, outcome: Outcome, rows: Rows, levels: SparseForm, term: Autoregressive
) -> tuple[list[SparseForm], Tensor]:
    """η and its changes from row to row, and a likelihood with the curvature of ar() noise.

    Away from gaps and ends, sigma² times the precision of a first order is (1 − rho)² I + rho DᵀD,
    where D takes those changes. A higher order gets the same sum and the same diagonal.
    """
    before = Timeline(term.slack, rows.arrays[CODE], rows.arrays[TIME]).own()[0]
    earlier = np.where(before < 0, np.arange(len(rows)), before)
    columns = {rv: matrix - matrix[earlier] for rv, matrix in levels.columns.items()}
    changes = replace(levels, columns=columns, shift=pt.dmatrix())
    of_levels = outcome.observation.scaled_precision(pt.ones(()), model, rows)
    of_changes = (1 + pt.sum(model["rho"] ** 2) - of_levels) / 2
    squares = of_levels * pt.sum(levels.shift**2) + of_changes * pt.sum(changes.shift**2)
    return [levels, changes], -squares / model["sigma"] ** 2 / 2


def _rows_of(model: pm.Model, outcome: Outcome) -> Rows:
    """Those that the graph has, which may be merged."""
    arrays = {k: model[k].get_value(borrow=True) for k in outcome.design.training.arrays}
    return Rows(np.arange(len(arrays["response"])), arrays)


def _columns(
    model: pm.Model, priors: Priors, rows: Rows, copies: int
) -> Iterator[tuple[Tensor, sparse.csr_array]]:
    """A coefficient that has bounds, or that is made of others, counts as a hyperparameter."""

    def by_class(columns: Array | sparse.sparray) -> sparse.csr_array:
        return sparse.kron(sparse.csr_array(columns), sparse.eye_array(copies), "csr")

    slopes = priors.slopes
    fixed = {f"{slopes.prefix}Intercept": by_class(np.ones((len(rows), 1)))}
    predictors = by_class(rows.arrays[f"{slopes.prefix}predictors"])
    for block in slopes.blocks:
        fixed[slopes.variable_at(block.positions.flat[0])] = predictors[:, block.positions.ravel()]
    for rv in model.free_RVs:
        if rv.name in fixed and model.rvs_to_transforms[rv] is None:
            yield rv, fixed[rv.name]
    for term in priors.latent:
        yield model[term.name], by_class(term.matrix(rows))


def _prior(model: pm.Model, term: Latent) -> PriorBlock:
    if isinstance(term, Field):
        return _of_field(model, term)
    whitener, units = term.population(model)[0], sparse.eye_array(len(term.units))
    cells = np.eye(term.width**2).reshape(-1, term.width, term.width)
    matrices = [sparse.kron(units, sparse.coo_array(cell), "coo") for cell in cells]
    weights = (whitener.T @ whitener).ravel()
    return PriorBlock(*_stacked(matrices), weights, np.empty((term.size, 0)))


def _of_field(model: pm.Model, term: Field) -> PriorBlock:
    node, precision = model[term.name].owner, term.precision
    weights, diagonal = node.op.dist_params(node)[:2]
    across = sparse.coo_array(np.linalg.inv(term.class_factor @ term.class_factor.T))
    matrices = [sparse.eye_array(precision.size), *precision.matrices]
    row, column, values, source = _stacked([sparse.kron(m, across, "coo") for m in matrices])
    # Each unit has its own entry of the diagonal, and those come before the weights.
    source = np.where(source == 0, row // term.copies, precision.size + source - 1)
    constraints = np.kron(precision.constraints, np.eye(term.copies))
    return PriorBlock(row, column, values, source, pt.concatenate([diagonal, weights]), constraints)


def _stacked(matrices: list[sparse.coo_array]) -> tuple[Array, Array, Array, Array]:
    """The rows, columns and values of all their entries, and which matrix each is of."""
    parts = [(m.row, m.col, m.data, np.full(m.nnz, k)) for k, m in enumerate(matrices)]
    row, column, values, source = map(np.concatenate, zip(*parts, strict=True))
    return row, column, values, source
