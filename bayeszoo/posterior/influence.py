"""Rows that sway a fit: by lying far from it, or by deciding some part of it alone."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from bayeszoo._support.arrays import Array
from bayeszoo._support.text import counted
from bayeszoo.data.rows import Rows
from bayeszoo.errors import listing
from bayeszoo.findings import Finding
from bayeszoo.models.regression.base import Regression
from bayeszoo.posterior.fitted import FormulaPosterior

SCREENING_DRAWS = 100
MAX_SUSPECTS = 200
# The posterior variance of a row's log likelihood: the square of how far, in posterior standard
# deviations, leaving the row out would move the estimates.
INFLUENTIAL = 1.0
# The leverage at which a row says four times as much about its own fitted value as all the others.
DECISIVE = 0.8


def influential_rows(posterior: FormulaPosterior, overdispersed: bool) -> Iterator[Finding]:
    model, design = posterior.model, posterior.design
    if not model.parametric or model.likelihood_kind != "response":
        return
    # Under overdispersion, or a likelihood not meant to fit, most rows lie far from the fit.
    # In a small group, every row rightly sways that group's effect, and among many
    # shrunk slopes some of those.
    far_rows_expected = (
        overdispersed
        or model.working_likelihood
        or bool(design.formula.all_groupings)
        or (isinstance(model, Regression) and model.shrinks_many(design))
    )
    suspects = _remote_rows(posterior)
    if not design.groups:
        suspects = np.union1d(suspects, _uncertain_rows(posterior))
    if design.gaps:  # an imputed value is no error that the user could check
        suspects = suspects[design.gaps.whole[suspects]]
    rows = design.training[suspects]

    def measure(block: Rows) -> Array:
        log_likelihood = posterior.predictor.log_likelihood(block)
        variances, leverages = log_likelihood.var(axis=0), np.zeros(len(block))
        # A leverage of h alone gives a variance of h² / 2.
        if (possible := variances > DECISIVE**2 / 4).any():
            leverages[possible] = _leverages(
                posterior, block[possible], log_likelihood[:, possible]
            )
        return np.c_[variances, leverages]

    variances, leverages = np.concatenate(posterior.over_blocks(measure, rows, "")).T
    # With few rows to a coefficient, all of them have a high leverage.
    average = (len(design.labels) + 1) / len(design.training)
    alone = leverages > max(DECISIVE, 2 * average)
    swaying = alone if far_rows_expected else alone | (variances > INFLUENTIAL)
    if not swaying.any():
        return
    worst_first = np.lexsort((-variances, ~alone))
    worst_first = worst_first[swaying[worst_first]]
    named, deciding = rows.index[worst_first].unique(), ""
    if alone.any():
        deciding = f" Part of the fit rests on row {listing(rows.index[alone], 5)} alone."
    yield Finding(
        "influential_rows",
        f"Influential: {counted(len(worst_first), 'row')}, with index "
        f"{listing(named, 5)}. Leaving out any one such row could shift the "
        f"estimates by a standard deviation or more.{deciding} Check for errors, and see whether "
        "your conclusion survives without it.",
    )


def _uncertain_rows(posterior: FormulaPosterior) -> Array:
    """The positions of the rows whose log likelihood varies most, judged from a few draws."""
    predictor = posterior.predictor_on(SCREENING_DRAWS)
    variances = np.concatenate(
        posterior.over_blocks(
            lambda block: predictor.log_likelihood(block).var(axis=0),
            posterior.design.training,
            "",
            SCREENING_DRAWS,
        )
    )
    largest = np.argsort(-variances)[:MAX_SUSPECTS]
    return largest[variances[largest] > INFLUENTIAL / 10]


def _remote_rows(posterior: FormulaPosterior) -> Array:
    """The positions of the rows that lie farthest out in some column."""
    predictors = posterior.design.training.predictors
    return np.union1d(predictors.argmin(axis=0), predictors.argmax(axis=0))


def _leverages(posterior: FormulaPosterior, rows: Rows, log_likelihood: Array) -> Array:
    """Each row's share h of the information about its own linear predictor.

    With t that predictor's draws as normal scores, the row's log likelihood is about
    a·t − h·t²/2, so h is a slope in a regression over the draws.
    """
    draws, design = posterior.stacked, posterior.design
    if "coefficients" not in draws:
        return np.zeros(len(rows))
    slopes = draws["coefficients"].reshape(posterior.count, len(design.labels), -1)
    if design.groups or "Intercept" not in draws:
        # Leave out the level, which the row's group or the cutpoints also move.
        eta = (rows.predictors - design.formula.intercept * design.means) @ slopes
    else:
        eta = rows.predictors @ slopes + draws["Intercept"].reshape(posterior.count, 1, -1)
    ranks = eta.argsort(axis=0).argsort(axis=0)
    squares = special.ndtri((ranks + 0.5) / posterior.count) ** 2
    centred = log_likelihood - log_likelihood.mean(axis=0)
    by_class = -2 * (squares * centred[..., None]).mean(axis=0) / squares.var(axis=0)
    return by_class.max(axis=1)
