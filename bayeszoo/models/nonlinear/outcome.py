"""An outcome whose η is a curve: its priors, its graph and its predictions."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor

from bayeszoo._support.arrays import Array
from bayeszoo.data.counterfactuals import Counterfactuals, distinct_values, has_levels
from bayeszoo.data.design import Design
from bayeszoo.data.rows import Rows
from bayeszoo.errors import UndefinedError, unknown
from bayeszoo.graphs.graph import Tensor
from bayeszoo.models.nonlinear.curve import DIFFERENTIABLE, EXACT, Curve, Operations
from bayeszoo.models.nonlinear.mean import Mean, Range
from bayeszoo.models.nonlinear.parameter import Parameter
from bayeszoo.models.regression.outcome import Outcome
from bayeszoo.models.regression.predictor import RegressionPredictor
from bayeszoo.models.regression.priors import Priors
from bayeszoo.models.regression.resolving import LatentTerms, split_by_ending
from bayeszoo.models.regression.slopes import Block, Slopes
from bayeszoo.observation.base import Parameters
from bayeszoo.priors.resolved import PRIOR_WIDTH, ResolvedPrior
from bayeszoo.terms.latent import Latent


@dataclass(frozen=True, eq=False)
class CurveOutcome(Outcome):
    """The design matrix holds the curve's inputs. The `varying` parameters have formulas."""

    curve: Curve
    mean: Mean
    unknowns: Mapping[str, Parameter]
    varying: list[str]

    @property
    def owners(self) -> dict[Latent, int]:
        """The position of each latent term's parameter, from the smallest term to the largest."""
        varying = [(k, self.priors.formulas.get(name)) for k, name in enumerate(self.unknowns)]
        pairs = [(term, k) for k, formula in varying if formula for term in formula.latent]
        return dict(sorted(pairs, key=lambda pair: pair[0].size))

    @property
    def labels(self) -> dict[str, list[str]]:
        usual, labels = super().labels, {}
        replaced = {"coefficients", *(f"{name}_Intercept" for name in self.unknowns)}
        for name, parameter in self.unknowns.items():
            labels[parameter.variable] = [name]
            if slopes := usual.get(f"{name}_coefficients"):
                labels[f"{name}_coefficients"] = slopes
        return labels | {name: part for name, part in usual.items() if name not in replaced}

    def arguments(
        self,
        values: Parameters,
        latent: LatentTerms | None = None,
        operations: Operations = DIFFERENTIABLE,
    ) -> tuple[Tensor, Parameters]:
        intercepts = {}
        for name in self.varying:
            intercept = self.unknowns[name].link.function(values[self.unknowns[name].variable])
            if (centre := self.priors.formulas[name].centre).any():
                intercept -= pytensor.shared(centre) @ values[f"{name}_coefficients"]
            intercepts[f"{name}_Intercept"] = intercept
        _, parameters = super().arguments({**values, **intercepts}, latent)
        by_row = {
            name: parameters[name if name in self.varying else parameter.variable]
            for name, parameter in self.unknowns.items()
        }
        curve = self.curve.at(values["predictors"], by_row, operations)
        return self.mean.eta(curve, parameters), parameters

    def _rowwise_predictor(self, draws: Mapping[str, Array]) -> "CurvePredictor":
        arguments = partial(self.arguments, operations=EXACT)
        return CurvePredictor(
            self.mean.range, self.family, self.design, draws, self.latent, arguments
        )

    def _declare_terms(self) -> dict[str, Tensor]:
        values: dict[str, Tensor] = {}
        for name, formula in self.priors.formulas.items():
            values |= (
                replace(formula, latent=[]) if name in self.varying else formula
            ).declare_terms()
        # The curve's effects come last, where samplers expect the standard coordinates.
        return values | replace(self.priors, latent=list(self.owners)).declare_terms()

    def _resolved_priors(self) -> Priors:
        priors = super()._resolved_priors()
        formulas = {
            name: Priors(self._slopes_of(name), None, _centre(self.design, name), self.latent[name])
            for name in self.varying
        }
        own = {parameter.variable: parameter.law for parameter in self.unknowns.values()}
        return replace(
            priors, scales={**own, **priors.scales}, formulas={**formulas, **priors.formulas}
        )

    def _slopes(self, spread: float, given: Any) -> Slopes:
        """The inputs have none."""
        endings = tuple(map(self.family.label_ending, self.varying))
        for label in given or {}:
            if not label.endswith(endings):
                parts = (v for k, v in self.labels.items() if k.endswith("coefficients"))
                raise unknown("label in coefficients:", label, [k for part in parts for k in part])
        return Slopes((0,), (), np.zeros(0, int))

    def _slopes_of(self, name: str) -> Slopes:
        terms, spread = self.design.all_terms[name], self.unknowns[name].spread
        own, _ = split_by_ending(self.family.coefficients, self.family.label_ending(name))

        def default(columns: Array) -> Block:
            axes = terms.geometry.whitened(columns)
            arguments = {"mu": 0.0, "sigma": spread / axes.scales}
            return Block(ResolvedPrior(pm.Normal, arguments, axes.mixing), columns)

        return Slopes.of_terms(terms, own, default, spread / PRIOR_WIDTH)


class CurvePredictor(RegressionPredictor):
    """Predictions are refused where the curve has no value, or one that no mean can have."""

    is_linear, _noise_link = False, None

    def __init__(self, allowed: Range, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._allowed = allowed

    def linear_predictor(self, rows: Rows) -> Array:
        return self._allowed.at_its_ends(self._defined(super().linear_predictor(rows), rows))

    def replicate(self, rows: Rows, rng: np.random.Generator) -> Array:
        self.linear_predictor(rows)  # a count would not show that it was drawn from no number
        return super().replicate(rows, rng)

    def _defined(self, draws: Array, rows: Rows) -> Array:
        """Averaging the other draws alone would hide that the question has no answer."""
        if (first := rows.first(~np.isfinite(draws).all(axis=0))) is None:
            return draws
        values = zip(self._design.labels, rows.predictors[first], strict=True)
        inputs = ", ".join(f"{label} = {value:g}" for label, value in values)
        share = 1 - np.isfinite(draws[:, first]).mean()
        raise UndefinedError(
            f"The curve is {self._allowed.fault} where {inputs}, for {100 * share:.3g}% of the "
            "draws. If it should have a value there, choose priors whose ranges ensure that."
        )


def _centre(design: Design, name: str) -> Array:
    """Where a varying parameter has its printed value: at the baselines, and at the means."""
    terms = design.all_terms[name]
    columns = [
        column for term in terms.formula.terms for factor in term for column in factor.columns
    ]
    baselines = {k: distinct_values(design, k)[0] for k in columns if has_levels(design, k)}
    if not baselines:
        return terms.geometry.means
    rows = Counterfactuals(design, design.used).with_values(baselines)
    return rows.arrays[f"{name}_predictors"].mean(axis=0)
