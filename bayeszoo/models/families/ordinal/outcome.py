"""An outcome whose cutpoints take the place of an intercept."""

from itertools import pairwise

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

from bayeszoo.data.rows import Rows
from bayeszoo.graphs.graph import Tensor
from bayeszoo.graphs.problem import Reparameterisation
from bayeszoo.models.families.base import Parameters
from bayeszoo.models.regression.linear_predictor import eta_at_means
from bayeszoo.models.regression.outcome import Outcome
from bayeszoo.priors.resolved import ResolvedPrior


class WithCutpoints(Outcome):
    intercept_name = "cut"

    @property
    def coords(self) -> dict[str, list[str]]:
        boundaries = [f"{low}|{high}" for low, high in pairwise(self.design.classes.names)]
        return super().coords | {"boundary": boundaries}

    @property
    def labels(self) -> dict[str, list[str]]:
        labels = super().labels
        del labels["Intercept"]
        return labels | {"cut": [f"cut[{name}]" for name in self.coords["boundary"]]}

    def declare_intercept(self, prior: ResolvedPrior, shift: Tensor | None) -> dict[str, Tensor]:
        cut = prior.declare(
            self.intercept_name, shift=None if shift is None else -shift, dims="boundary"
        )
        # With their number known, the rows are matched to cutpoints once and not at every draw.
        return {"cut": pt.specify_shape(cut, np.shape(prior.arguments["mu"]))}

    def level(self, parameters: Parameters) -> Tensor:
        return -parameters[self.intercept_name].mean()

    def reparameterisations(self, rows: Rows, model: pm.Model) -> tuple[Reparameterisation, ...]:
        # The ordered transform has the first cutpoint and the log gaps. In place of the first,
        # samplers move an average of those that the rows pin down, at the predictors' means.
        cuts = model.rvs_to_values[model[self.intercept_name]]
        count = len(self.design.classes.levels) - 1
        below = np.bincount(rows.response.astype(int), minlength=count + 1).cumsum()[:-1]
        weights = np.minimum(below, len(rows) - below) + 1e-3
        above_gap = 1 - weights.cumsum()[:-1] / weights.sum()
        shift = -pytensor.shared(above_gap) @ pt.exp(cuts[1:]) if count > 1 else 0.0
        if self.design.labels:
            shift += eta_at_means(self.design.terms, rows, model)
        return (Reparameterisation(cuts, cuts + pt.constant(np.eye(count)[0]) * shift),)
