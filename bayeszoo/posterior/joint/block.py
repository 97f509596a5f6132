"""Parts whose draws belong together, with a row of all their responses as one observation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bayeszoo._support.arrays import Array
from bayeszoo._support.runtime import blocks
from bayeszoo.data.rows import Rows
from bayeszoo.errors import InputError
from bayeszoo.models.joint.design import JointDesign
from bayeszoo.models.joint.names import name_among
from bayeszoo.models.regression.predictor import RegressionPredictor
from bayeszoo.posterior.base import Pointwise, Posterior
from bayeszoo.posterior.fitted import BLOCK_ELEMENTS, FormulaPosterior
from bayeszoo.properties import Property


@dataclass(frozen=True, eq=False)
class Block(Posterior):
    """Its own labels are only the correlations across parts.

    Attributes:
        fitted: By response, each part's draws. These know nothing of the ties.
        partials: Draws of the ties' variables.
    """

    structure: JointDesign
    fitted: Mapping[str, FormulaPosterior]
    partials: Mapping[str, Array]

    def only(self, responses: Sequence[str]) -> "Block":
        """Some parts that were sampled together."""
        first, fitted = self.fitted[responses[0]], {k: self.fitted[k] for k in responses}
        sampled = first.idata, self.options, first.sampling_verdict
        return Block(*sampled, self.structure.only(responses), fitted, self.partials)

    @cached_property
    def stacked(self) -> dict[str, Array]:
        """The variables of all the parts and ties."""
        own = ((k, part.stacked) for k, part in self.fitted.items())
        named = {name_among(k, name): v for k, draws in own for name, v in draws.items()}
        return named | dict(self.partials)

    @cached_property
    def correlations(self) -> dict[str, Array]:
        return {
            label: draws
            for tie in self.structure.ties
            for label, draws in zip(tie.labels, tie.correlations(self.stacked).T, strict=True)
        }

    @cached_property
    def by_label(self) -> dict[str, Array]:
        return self.correlations

    @property
    def ranges(self) -> dict[str, tuple[float, float]]:
        return dict.fromkeys(self.correlations, (-1.0, 1.0))

    @property
    def robust_deviations(self) -> Array:
        """Resampling rows cannot show what other groups would have given."""
        deviations = super().robust_deviations
        plain = [draws.std(ddof=1) for draws in self.by_label.values()]
        return np.maximum(deviations, plain) if self.structure.group_ties else deviations

    @property
    def observations(self) -> pd.Index:
        return self.structure.rows

    def over_observations[T](self, work: Pointwise[T], title: str) -> list[T]:
        every = np.arange(len(self.observations))
        first, *spans = blocks(len(every), BLOCK_ELEMENTS // self.count)

        def of_block(span: slice) -> T:
            return work(self.log_likelihood(every[span]), None)

        # The first block runs alone, because it also builds the graphs that all of them use.
        return [of_block(first), *self.options.runtime.map(of_block, spans, title)]

    def pointwise_log_likelihood(self) -> Array:
        self.require_true_likelihood()
        return np.hstack(self.over_observations(lambda values, _: values, "Log likelihood"))

    def log_likelihood(self, positions: Array) -> Array:
        """As (draw, row), of all the responses that these of the `observations` have."""
        total = np.zeros((self.count, len(positions)))
        for response, part in self.fitted.items():
            if (has := self.structure.places[response][positions] >= 0).any():
                total[:, has] += part.predictor.log_likelihood(self._rows(response, positions[has]))
        for tied, correlation in self._noises:
            keys = self.structure.row_keys[positions]
            inside = np.flatnonzero(np.isin(keys, tied.row_keys))
            for present, rows in tied.patterns(np.searchsorted(tied.row_keys, keys[inside])):
                if len(present) > 1:
                    own = [list(tied.outcomes)[i] for i in present]
                    scores = [self._scores(k, positions[inside[rows]]) for k in own]
                    total[:, inside[rows]] += _log_copula(
                        np.stack(scores, axis=1), correlation[:, present[:, None], present]
                    )
        return total

    def noise_of(self, response: str, rows: Rows) -> tuple[Array, Array]:
        """For a part with tied noise, its mean and standard deviation, as (draw, row)."""
        predictor = self.fitted[response].predictor
        assert isinstance(predictor, RegressionPredictor)
        return predictor.linear_predictor(rows), predictor.parameter("sigma", rows)

    @cached_property
    def _noises(self) -> list[tuple[JointDesign, Array]]:
        factors = {tie: tie.factor(self.partials) for tie in self.structure.noise_ties}
        return [(self.structure.only(tie.owners), f @ f.mT) for tie, f in factors.items()]

    def _rows(self, response: str, positions: Array) -> Rows:
        return self.fitted[response].design.training[self.structure.places[response][positions]]

    def _scores(self, response: str, positions: Array) -> Array:
        rows = self._rows(response, positions)
        mean, deviation = self.noise_of(response, rows)
        return (rows.response - mean) / deviation

    def _require_independent_observations(self) -> None:
        for part in self.fitted.values():
            part.require("A robust interval", Property.COMPLETE_TABLE | Property.INDEPENDENT_ROWS)

    def require_true_likelihood(self) -> None:
        for response, part in self.fitted.items():
            part.require("Leave-one-out", Property.TRUE_LIKELIHOOD, "Use bz.cross_validate.")
            if len(part.observations) < len(part.design.training):
                raise InputError(
                    f"Leave-one-out of all the responses needs a score for every row, which "
                    f"{response!r} does not have. Pick one, as in fit[{response!r}].loo()."
                )


def _log_copula(scores: Array, correlation: Array) -> Array:
    """The joint log density of (draw, response, row) normal scores, less their own ones."""
    root = np.linalg.cholesky(correlation)
    squares = np.square(scores).sum(axis=1) - np.square(np.linalg.inv(root) @ scores).sum(axis=1)
    return squares / 2 - np.log(np.einsum("dii->di", root)).sum(axis=1, keepdims=True)
