"""Findings about the model. They never change whether the draws can be trusted."""

from collections.abc import Iterator

import numpy as np

from bayeszoo.arrays import Array
from bayeszoo.data.rows import Rows
from bayeszoo.errors import listing
from bayeszoo.findings import Finding
from bayeszoo.graphs.graph import lean_pytensor
from bayeszoo.inference.posterior import Posterior
from bayeszoo.runtime import serial_blas
from bayeszoo.text import counted

SCREENING_DRAWS = 100
# The posterior variance of a row's log likelihood: the square of how far, in posterior standard
# deviations, leaving the row out would move the estimates.
INFLUENTIAL = 1.0
CONFLICT = 3.5


def criticise(posterior: Posterior) -> list[Finding]:
    model, design = posterior.model, posterior.design
    with serial_blas(), lean_pytensor():
        findings = list(model.design_findings(design))
        if posterior.sampling_verdict.ok:
            findings += model.misfit(design, posterior.stacked, lambda: _fitted_moments(posterior))
            findings += _prior_conflict(posterior)
            # Under overdispersion, or a likelihood not meant to fit, most rows look influential.
            # In a small group, every row rightly sways that group's effect.
            expected = model.working_likelihood or design.groups or not model.parametric
            expected = expected or model.likelihood_kind != "response"
            if not (expected or "overdispersion" in {f.code for f in findings}):
                findings += _influential_rows(posterior)
    return findings


def _fitted_moments(posterior: Posterior) -> Array:
    """The posterior mean and variance of the regression function on each training row."""
    predictor = posterior.predictor_on(4 * SCREENING_DRAWS)

    def moments(rows: Rows) -> Array:
        draws = predictor.estimate(rows)
        return np.array([draws.mean(axis=0), draws.var(axis=0)])

    return np.hstack(
        posterior.over_blocks(moments, posterior.design.training, "", 4 * SCREENING_DRAWS)
    )


def _prior_conflict(posterior: Posterior) -> Iterator[Finding]:
    """How far the data lie from the prior, in the standard deviations that the prior expected."""
    scores = posterior.model.prior_scores(posterior.design, posterior.stacked)
    distances = {k: abs(z.mean()) / np.sqrt(max(1 - z.var(), 0.02)) for k, z in scores.items()}
    limit = np.sqrt(CONFLICT**2 + np.log(max(len(distances), 1)))
    if labels := [label for label, distance in distances.items() if distance > limit]:
        yield Finding(
            "prior_conflict",
            f"The prior on {listing(labels, 5)} conflicts with the data, so the result is a "
            "compromise that suits neither. Check that prior's units, or widen it.",
        )


def _influential_rows(posterior: Posterior) -> Iterator[Finding]:
    def variances(rows: Rows, draws: int) -> Array:
        predictor = posterior.predictor_on(draws)
        blocks = posterior.over_blocks(
            lambda b: predictor.log_likelihood(b).var(axis=0), rows, "", draws
        )
        return np.concatenate(blocks)

    rows = posterior.design.training
    rough = variances(rows, SCREENING_DRAWS)
    suspects = np.argsort(-rough)[:200]
    rows = rows[suspects[rough[suspects] > INFLUENTIAL / 5]]
    sizes = variances(rows, posterior.count)
    if count := int((sizes > INFLUENTIAL).sum()):
        names = listing(rows.index[np.argsort(-sizes)[:count]], 5)
        yield Finding(
            "influential_rows",
            f"Influential: {counted(count, 'row')}, with index {names}. Leaving out any one such "
            "row would shift the estimates by a standard deviation or more. Check for errors, and "
            "see whether your conclusion survives without it.",
        )
