"""Whether fits describe the same observations, so that their densities can be compared."""

import copy
import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
import pymc as pm

from bayeszoo._support.arrays import Array
from bayeszoo._support.private_names import HurdleRV
from bayeszoo.data.design import Design
from bayeszoo.data.hazards.baselines import CAUSE
from bayeszoo.data.responses import Response
from bayeszoo.data.rows import Rows
from bayeszoo.data.times import entries
from bayeszoo.errors import InputError, listing
from bayeszoo.graphs.graph import Tensor, evaluate
from bayeszoo.graphs.randomness import is_random
from bayeszoo.posterior.base import Posterior
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.posterior.own.posterior import OwnPosterior

_NUMBER_OR_COUNT = "one gives densities of a number, the other probabilities of counts or classes"
_CHANCE_OR_DENSITY = (
    "on some rows one gives a density, the other the chance of a zero or a censored value"
)


def log_jacobians(
    sources: Mapping[str, Posterior | pm.Model], *, by_row: bool = True
) -> dict[str, Array | float]:
    """For each fit, what to add to each row's log density to put all on one response's scale.

    Args:
        by_row: Whether rows are compared one by one, so that a PyMC model's order matters.
    """
    formulas = {k: p for k, p in sources.items() if isinstance(p, FormulaPosterior)}
    if len(formulas) == len(sources):
        return dict(_between_formulas(formulas))
    # Without a graph, all that can be checked is that the equations name the same point masses.
    kinds = {_point_masses(source) for source in sources.values()}
    are_alike = len(kinds) == 1 and not all(map(_has_graph, sources.values()))
    observed = {name: _observed(source, are_alike) for name, source in sources.items()}
    (first_name, first), *others = ((k, v if by_row else v.sorted()) for k, v in observed.items())
    for name, other in others:
        if len(first.values) != len(other.values) or not np.allclose(
            first.values, other.values, rtol=1e-12, atol=0
        ):
            cause = "they were fitted to different observations"
            cause += ", or to them in another order" if by_row else ""
            cause += (
                ". With a PyMC model, a transformed response such as log(y) counts as different"
            )
        elif np.array_equal(first.has_density, other.has_density):
            continue
        elif first.has_density.any() and other.has_density.any():
            cause = _CHANCE_OR_DENSITY
        else:
            cause = _NUMBER_OR_COUNT
        raise InputError(f"{first_name!r} and {name!r} cannot be compared: {cause}.")
    return dict.fromkeys(sources, 0.0)


class _Observed(NamedTuple):
    values: Array
    has_density: Array

    def sorted(self) -> "_Observed":
        order = np.lexsort((self.has_density, self.values))
        return _Observed(self.values[order], self.has_density[order])


def _observed(source: Posterior | pm.Model, ignore_point_masses: bool) -> _Observed:
    """All that a likelihood is of, end to end."""
    if isinstance(source, FormulaPosterior):
        design = source.design
        design.require_response("A comparison with a PyMC model")
        rows = design.training
        return _Observed(rows.response.astype(float), design.response.has_density(rows))
    if isinstance(source, OwnPosterior) and (
        ignore_point_masses or not _may_have_point_masses(source)
    ):
        arrays = [variable.values for variable in source.observed.values()]
        continuous = [name not in source.outline.discrete for name in source.observed]
        dense = [np.full(a.shape, flag) for a, flag in zip(arrays, continuous, strict=True)]
    else:
        model = source.graph_for("This comparison") if isinstance(source, OwnPosterior) else source
        assert isinstance(model, pm.BaseModel)
        arrays = evaluate([model.rvs_to_values[rv] for rv in model.observed_RVs])
        dense = [_has_density(rv, a) for rv, a in zip(model.observed_RVs, arrays, strict=True)]
    return _Observed(*(np.concatenate([[], *parts], axis=None) for parts in (arrays, dense)))


def _has_graph(source: Posterior | pm.Model) -> bool:
    return not isinstance(source, OwnPosterior) or source.model is not None


def _point_masses(source: Posterior | pm.Model) -> frozenset[str] | None:
    """The kinds of point mass that the equations of a PyMC model's fit name."""
    if not isinstance(source, OwnPosterior):
        return None
    lines = " ".join(source.outline.equations[name] for name in source.observed)
    return frozenset(re.findall("Censored|Hurdle", lines))


def _may_have_point_masses(posterior: OwnPosterior) -> bool:
    """As far as a saved fit can tell, which has the equations but not the graph."""
    return posterior.model is not None or bool(_point_masses(posterior))


def _has_density(variable: Tensor, values: Array) -> Array:
    """Which observed values have a density, and not the chance of a count, a zero or a limit."""
    op, dense = variable.owner.op, np.full(np.shape(values), variable.dtype.startswith("float"))
    if isinstance(op, HurdleRV):
        return dense & (values != 0)
    if isinstance(op, pm.Censored.rv_type):
        limits = [limit for limit in variable.owner.inputs[1:] if not is_random([limit], ())]
        for limit in evaluate(limits):
            dense &= values != limit
    return dense


def _between_formulas(posteriors: Mapping[str, FormulaPosterior]) -> dict[str, Array]:
    designs = {name: posterior.design for name, posterior in posteriors.items()}
    (first_name, first), *_ = designs.items()
    for name, design in designs.items():
        if cause := _difference(first, design):
            raise InputError(f"{first_name!r} and {name!r} cannot be compared: {cause}.")
    if all(np.array_equal(_outcomes(d), _outcomes(first)) for d in designs.values()):
        return {name: np.zeros(len(design.training)) for name, design in designs.items()}

    # A density is of the column that no model conditions on, with the others held still.
    formulas = [terms.formula for design in designs.values() for terms in design.all_terms.values()]
    given = {column for formula in formulas for column in formula.predictor_columns}
    choices = {}
    for column in first.formula.response_columns:
        twins = {name: _twin(design, first.used[column]) for name, design in designs.items()}
        if all(twin and twin not in given for twin in twins.values()):
            choices[column] = {name: _log_jacobian(designs[name], k) for name, k in twins.items()}
    gaps = [np.diff([*jacobians.values()], axis=0) for jacobians in choices.values()]
    if not gaps or not all(np.allclose(gap, gaps[0], atol=1e-6) for gap in gaps):
        cause = (
            f"their responses could be put on the scale of any of {listing(choices)}, with "
            "different results. Make all but one of those a predictor"
            if gaps
            else "every column that their responses share is also a predictor"
        )
        raise InputError(f"{listing(designs)} cannot be compared: {cause}.")
    return next(iter(choices.values()))


def _twin(design: Design, column: pd.Series) -> str:
    """The column of the response that has these values, if one has."""
    return next((k for k in design.formula.response_columns if _equal(design.used[k], column)), "")


def _difference(a: Design, b: Design) -> str | None:
    if len(a.training) != len(b.training):
        return (
            f"they used {len(a.training):,} and {len(b.training):,} rows. Drop the rows that have "
            "gaps before fitting either"
        )
    if (a.formula.response is None) != (b.formula.response is None):
        return "only one has a response"
    if a.formula.response and (
        cause := unlike_records(a.response, a.training, b.response, b.training)
    ):
        return cause
    used_a, used_b = a.used, b.used
    same = np.array_equal(_outcomes(a), _outcomes(b))
    if not same and a.formula.response and not a.response.discrete:
        same = any(_twin(b, used_a[column]) for column in a.formula.response_columns)
    if same and not used_a.index.equals(used_b.index):
        same = all(_equal(used_a[name], used_b[name]) for name in set(used_a) & set(used_b))
    return None if same else "they were fitted to different rows or different responses"


def unlike_records(a: Response, rows_a: Rows, b: Response, rows_b: Rows) -> str | None:
    """Why two likelihoods of the same rows are not of the same events, if they are not."""
    if a.discrete != b.discrete:
        return _NUMBER_OR_COUNT
    if not np.array_equal(a.has_density(rows_a), b.has_density(rows_b)):
        return _CHANCE_OR_DENSITY
    same_widths = np.array_equal(np.subtract(*a.bounds(rows_a)), np.subtract(*b.bounds(rows_b)))
    if not (same_widths and np.array_equal(entries(rows_a), entries(rows_b))):
        return "their rows are censored, or enter, in different ways"
    causes = (pd.factorize(rows.arrays.get(CAUSE, np.empty(0)))[0] for rows in (rows_a, rows_b))
    if not np.array_equal(*causes):
        return "they divide the events into different causes"
    return None


def _equal(a: pd.Series, b: pd.Series) -> bool:
    return np.array_equal(a.to_numpy(), b.to_numpy())


def _outcomes(design: Design) -> Array:
    if design.formula.response is None:
        return design.training.predictors
    return design.response.decode(design.training.response)


def _log_jacobian(design: Design, column: str) -> Array:
    """log |df/dy| of a response f(y), by central differences."""
    expression, used = design.formula.response, design.used
    assert expression is not None
    y = used[column].to_numpy(float)
    step = 1e-6 * np.where(y, np.abs(y), np.abs(y).mean())
    ahead, behind = (
        expression.evaluate(used.assign(**{column: values}), copy.deepcopy(design.transforms))
        for values in (y + step, y - step)
    )
    slope = (ahead - behind) / ((y + step) - (y - step))
    if not ((slope > 0).all() or (slope < 0).all()):
        raise InputError(
            f"{expression.label!r} is not a smooth one-to-one function of {column!r} on these "
            "rows, so its density cannot be put on that scale."
        )
    return np.log(np.abs(slope)) * design.response.has_density(design.training)
