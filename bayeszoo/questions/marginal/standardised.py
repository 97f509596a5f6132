"""The denominator of a standardised difference: how far single responses lie from their mean.

Draw by draw, it is √(s² + z'Σz), with both parts averaged over the rows that are compared. Here s
is the noise's standard deviation, and z'Σz the variance that a group term adds to a row.
"""

from collections.abc import Sequence

import numpy as np
from scipy import special

from bayeszoo._support.arrays import Array
from bayeszoo.data.rows import Rows
from bayeszoo.errors import InputError
from bayeszoo.models.families.noise import WithNoise
from bayeszoo.models.families.robust import Robust
from bayeszoo.models.regression.predictor import RegressionPredictor
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.properties import Property
from bayeszoo.questions.question import Cell, Question
from bayeszoo.terms.group import Grouped

# A normal has this share below one standard deviation above its mean.
ONE_DEVIATION = special.ndtr(1.0)


def can_standardise(posterior: FormulaPosterior) -> bool:
    return not _obstacle(posterior)


def require_standard(posterior: FormulaPosterior) -> None:
    if reason := _obstacle(posterior):
        raise InputError(f"A standardised difference {reason}")


def variances(question: Question, cells: Sequence[Cell]) -> list[Array]:
    """For each cell, draws of the square of that denominator, as (draw, 1)."""
    return [_variance(question, cell)[:, None] for cell in cells]


def denominator(posterior: FormulaPosterior) -> str:
    """A sentence on what it is for this fit."""
    assert posterior.outcome
    text = "The unit is the standard deviation of single responses with the same predictors"
    if posterior.group_terms:
        text += ", from any groups"
    if posterior.outcome.family.parameter_formulas:
        text += ", as the root of the mean variance of the levels that are compared"
    if isinstance(posterior.model, Robust):
        text += ". The noise counts as the normal that has the same central 68%"
    return f"{text}."


def _obstacle(posterior: FormulaPosterior) -> str:
    model, outcome = posterior.model, posterior.outcome
    is_normal = outcome and posterior.has(Property.NORMAL_NOISE)
    if not (isinstance(model, WithNoise) and (is_normal or isinstance(model, Robust))):
        return (
            "needs noise that is added to the mean, as in Linear and Robust. Use scale='ratio' or "
            "'odds_ratio', or fit Linear to a transformed response."
        )
    if model.has_known_errors:
        return "needs single responses, and rows with a known se are estimates."
    if not posterior.has(Property.INDEPENDENT_ROWS):
        return "needs independent noise, and that of a series or of repeated visits is not."
    assert outcome
    if any(outcome.group_terms[1:]):
        return "needs all group terms to be added to the mean, and to no other parameter."
    return ""


def _variance(question: Question, cell: Cell) -> Array:
    posterior = question.posterior
    if cell.averager is None:
        return np.full(posterior.count, np.nan)
    rows = question.versions_of([cell]).stacked().having(multiplicity=cell.averager.shares).merged()
    assert posterior.outcome
    if posterior.outcome.family.parameter_formulas:
        parts = posterior.over_blocks(
            lambda block: _noise(posterior, block) ** 2 @ block.multiplicity, rows, "Standardising"
        )
        noise = np.sum(parts, axis=0)
    else:
        noise = _noise(posterior, rows[:1])[:, 0] ** 2
    return noise + sum(_of_groups(posterior, term, rows) for term in posterior.group_terms)


def _noise(posterior: FormulaPosterior, rows: Rows) -> Array:
    """As (draw, row). A heavy tail may have no variance, so a quantile stands in for it."""
    model, predictor = posterior.model, posterior.interval_predictor
    assert isinstance(predictor, RegressionPredictor)
    if not isinstance(model, Robust):
        return predictor.parameter("sigma", rows)
    if model.errors == "laplace":
        return predictor.parameter("scale", rows) * -np.log(2 * (1 - ONE_DEVIATION))
    nu = predictor.parameter("nu", rows if "nu" in model.parameter_formulas else rows[:1])
    return predictor.parameter("scale", rows) * special.stdtrit(nu, ONE_DEVIATION)


def _of_groups(posterior: FormulaPosterior, term: Grouped, rows: Rows) -> Array:
    draws, z = posterior.interval_draws, rows.arrays[f"{term.name}_values"]
    moments = z.T * rows.multiplicity @ z
    factor = term.population_factor(draws)
    return np.einsum("dik,ij,djk->d", factor, moments, factor)
