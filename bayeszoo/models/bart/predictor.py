"""Predictions from the forests that a fit kept."""

from collections.abc import Mapping

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import special

from bayeszoo._support.arrays import Array
from bayeszoo.data.rows import Rows
from bayeszoo.graphs.graph import Graph, Tensor, random_function
from bayeszoo.models.bart.forests import Sums
from bayeszoo.models.bart.priors import TreePriors
from bayeszoo.predictor import Predictor


def likelihood(centre: Tensor, sigma: Tensor | None) -> Tensor:
    """Around a mean, or with no `sigma` at some log odds."""
    return pm.Bernoulli.dist(logit_p=centre) if sigma is None else pm.Normal.dist(centre, sigma)


class TreePredictor(Predictor):
    averaged_rows = 200

    def __init__(self, priors: TreePriors, draws: Mapping[str, Array]) -> None:
        self._priors, self._classifies = priors, priors.link != "identity"
        distinct = {forest: i for i, forest in enumerate(dict.fromkeys(draws["forest"]))}
        self._sums = Sums(list(distinct))
        self._which = np.array([distinct[forest] for forest in draws["forest"]])
        self._sigma = draws.get("sigma", np.ones(1))[:, None]
        centre, sigma, y = pt.dmatrix(), pt.dcol(), pt.dvector()
        outcome = likelihood(centre, None if self._classifies else sigma)
        density = Graph.of([centre, sigma, y], [pm.logp(outcome, y)])
        self._log_density = density.stabilised(checked=False).function()
        self._draw = random_function([centre, sigma], [outcome])

    def estimate(self, rows: Rows) -> Array:
        centres = self._centres(rows)
        if self._classifies:
            centres = special.expit(np.stack([-centres, centres], axis=-1))
        return centres[self._which]

    def replicate(self, rows: Rows, rng: np.random.Generator) -> Array:
        return self._draw(rng, self._centres(rows)[self._which], self._sigma)[0]

    def replicate_each(self, rows: Rows, seed: int) -> Array:
        """The trees are walked once for all the rows."""
        centres = self._centres(rows)[self._which]
        columns = np.array_split(centres, max(len(rows), 1), axis=1)
        return np.hstack(
            [self._draw(np.random.default_rng(seed), c, self._sigma)[0] for c in columns]
        )

    def log_likelihood(self, rows: Rows) -> Array:
        centres = self._centres(rows)[self._which]
        return self._log_density(centres, self._sigma, rows.response.astype(float))[0]

    def _centres(self, rows: Rows) -> Array:
        """As (forest, row), the mean, or the log odds, which keep their digits in both tails."""
        eta = self._priors.level + self._priors.unit * self._sums(rows.predictors)
        if self._priors.link == "probit":
            return special.log_ndtr(eta) - special.log_ndtr(-eta)
        return eta
