"""BART's prior, which follows Chipman, George and McCulloch (2010) and is scaled to the data."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import special

from bayeszoo._support.arrays import Array
from bayeszoo.data.design import Design
from bayeszoo.data.responses import Classes

# A node at depth d splits with chance SPLIT_CHANCE / (1 + d) ** SPLIT_DECAY.
SPLIT_CHANCE, SPLIT_DECAY, MAX_DEPTH = 0.95, 2.0, 10
# Both variances are inverse gamma, with this shape.
SHAPE = 1.5
# The prior chance that sigma is below the residual sd of least squares.
BELOW_LINEAR = 0.9
LEAST_NOISE = 1e-6  # as a share of the response's variance, for a line that fits exactly


@dataclass(frozen=True)
class TreePriors:
    """η = level + unit × the trees' sum. Variances are in that unit.

    Attributes:
        noise_scale: That of the prior on sigma². Classes have none.
        leaf_scale: That of the prior on the variance of a sum of leaves, one from each tree.
            A fit that was saved in format 1 or 2 has none, since its leaves' variance was tuned.
    """

    link: Literal["identity", "probit", "logit"]
    level: float
    unit: float
    noise_scale: float | None
    leaf_scale: float | None = 0.5

    @classmethod
    def of(cls, design: Design) -> "TreePriors":
        if design.state.priors:
            return cls(**design.state.priors)
        y = design.training.response
        if isinstance(design.response, Classes):
            return cls("probit", float(special.ndtri(y.mean())), 1.0, None)
        scale = _unexplained_share(design) * special.gammainccinv(SHAPE, BELOW_LINEAR)
        return cls("identity", float(y.mean()), float(y.std()), float(scale))


def split_chances(design: Design) -> Array:
    """By column. Each term has the same, so a factor's many dummies do not crowd out the rest."""
    chances = np.ones(len(design.labels))
    for span in filter(None, design.terms.layout.term_columns):
        chances[span] = 1 / len(span)
    return chances / chances.sum()


def _unexplained_share(design: Design) -> float:
    """Of the response's variance, by least squares. All of it, if too few rows are left over."""
    x, y = design.training.predictors, design.training.response
    x, y = (x - x.mean(axis=0)) / np.where(np.ptp(x, axis=0), x.std(axis=0), 1), y - y.mean()
    slopes, _, rank, _ = np.linalg.lstsq(x, y)
    if (freedom := len(y) - rank - 1) < 3:
        return 1.0
    return float(np.clip(np.square(y - x @ slopes).sum() / freedom / y.var(), LEAST_NOISE, 1))
