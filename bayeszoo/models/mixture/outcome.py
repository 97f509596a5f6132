"""An outcome with several components: its labels, its priors and its graph.

The prior treats all components alike, so this graph's posterior has a copy for each way to number
them. `problem.py` keeps one.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayeszoo._support.arrays import Array, evenly_spaced
from bayeszoo.data.rows import Rows
from bayeszoo.distributions.general import Contrasts
from bayeszoo.graphs.graph import Tensor
from bayeszoo.models.mixture.noise import Noise
from bayeszoo.models.mixture.predictor import MixturePredictor
from bayeszoo.models.regression.outcome import Outcome
from bayeszoo.models.regression.priors import Priors
from bayeszoo.models.regression.resolving import LatentTerms
from bayeszoo.models.regression.slopes import Block, Slopes
from bayeszoo.observation.base import Parameters, Reported
from bayeszoo.observation.mixed import MEMBERSHIP, Mixed, formula_of, name_in
from bayeszoo.priors.resolved import PRIOR_WIDTH, ResolvedPrior

SHARE, LOG_ODDS = "share", f"{MEMBERSHIP}_Intercept"
# The prior sd of the log odds of two components, under which two shares are about uniform.
EVEN_WIDTH = 1.5
# Shares that vary are averaged over at most so many rows, and mean responses over so many.
SHARE_ROWS, MEAN_ROWS = 8192, 500


@dataclass(frozen=True, eq=False)
class MixtureOutcome(Outcome):
    """`single` is the regression that each component is a copy of, on the same design."""

    single: Outcome
    mixed: Mixed

    @property
    def numbers(self) -> range:
        return range(1, self.mixed.count + 1)

    @property
    def shares_vary(self) -> bool:
        return bool(self.design.all_terms[MEMBERSHIP].labels)

    @property
    def free_parameters(self) -> list[str]:
        """Those of the family that each component has an unknown copy of."""
        return [name for name in self.mixed.copied if name not in self.family.fixed]

    @cached_property
    def noise(self) -> Noise | None:
        return Noise.of(self.single.family, self.design)

    @cached_property
    def labels(self) -> dict[str, list[str]]:
        usual, labels = super().labels, {}
        for k, number in enumerate(self.numbers):
            for name in ("Intercept", "coefficients"):
                labels[name_in(k, name)] = usual.get(name_in(k, name), [])
            labels |= {name_in(k, name): [f"{name} | {number}"] for name in self.free_parameters}
        labels[SHARE] = [f"{SHARE} | {number}" for number in self.numbers]
        terms, endings = self.design.all_terms[MEMBERSHIP], self.endings(MEMBERSHIP)
        labels[LOG_ODDS] = [f"Intercept{end}" for end in endings] * self.shares_vary
        labels[f"{MEMBERSHIP}_coefficients"] = [x + end for x in terms.labels for end in endings]
        shared = {name: own for name, own in usual.items() if name not in labels}
        return {name: own for name, own in (labels | shared).items() if own}

    @property
    def labels_of_priors(self) -> dict[str, list[str]]:
        """Where the shares alone are reported, they stand for their log odds."""
        return {LOG_ODDS: self.labels[SHARE][1:]} | self.labels

    def endings(self, parameter: str | None) -> dict[str, str]:
        if parameter == MEMBERSHIP:
            return {f" | {MEMBERSHIP}({n})": f"membership of {n} vs 1" for n in self.numbers[1:]}
        names = {formula_of(n - 1): {f" | {n}": f"component {n}"} for n in self.numbers}
        return names.get(parameter) or super().endings(parameter)

    @property
    def own_parameters(self) -> list[str]:
        return []

    @property
    def of_noise(self) -> list[Reported]:
        found = []
        for name in self.free_parameters:
            prior = self.priors.scales[name]
            assert isinstance(prior, ResolvedPrior)
            words = prior.describe(), f"each component's {name}", name
            found += [
                Reported(f"{name} | {n}", *words, f"component {n}", (0, np.inf))
                for n in self.numbers
            ]
        log_odds = self.priors.formulas[MEMBERSHIP].intercept
        assert log_odds
        text = f"Normal(mu=0, sigma={log_odds.arguments['sigma']:.4g}) on the log odds of any two"
        words = "what the log odds imply" if self.shares_vary else text, "the shares", SHARE
        return found + [
            Reported(f"{SHARE} | {n}", *words, f"component {n}", (0, 1)) for n in self.numbers
        ]

    @cached_property
    def priors(self) -> Priors:
        priors = super().priors
        if (noise := self.noise) and isinstance(
            own := priors.scales[noise.parameter], ResolvedPrior
        ):
            copies = (name_in(k, noise.parameter) for k in range(self.mixed.count))
            return replace(
                priors, scales={**priors.scales, **dict.fromkeys(copies, noise.bounded(own))}
            )
        return priors

    @cached_property
    def some_rows(self) -> Rows:
        """Those that a component's mean response is over."""
        training = self.design.training
        return training[evenly_spaced(MEAN_ROWS, len(training))]

    def arguments(
        self, values: Parameters, latent: LatentTerms | None = None
    ) -> tuple[Tensor, Parameters]:
        eta, parameters = super().arguments(values, latent)
        if self.shares_vary:
            return eta, parameters
        return eta, {**parameters, MEMBERSHIP: values[LOG_ODDS][None]}

    def read_by_rows(self, draws: Mapping[str, Array]) -> dict[str, Array]:
        return {name: draws[name] for name in self.labels_of_priors if name != SHARE}

    def _rowwise_predictor(self, draws: Mapping[str, Array]) -> MixturePredictor:
        return MixturePredictor(self.family, self.design, draws, self.latent, self.arguments)

    def mixture_predictor(self, draws: Mapping[str, Array]) -> MixturePredictor:
        return self._rowwise_predictor(self.read_by_rows(draws))

    def _declare_terms(self) -> dict[str, Tensor]:
        def declare_log_odds(prior: ResolvedPrior, shift: Tensor | None) -> dict[str, Tensor]:
            return {LOG_ODDS: prior.declare(LOG_ODDS, shift=shift, dims="class")}

        numbers = list(self.numbers)
        pm.modelcontext(None).add_coords({"component": numbers, "class": numbers[1:]})
        values = self.priors.declare_terms()
        for name, formula in self.priors.formulas.items():
            values |= formula.declare_terms(declare_log_odds if name == MEMBERSHIP else None)
        pm.Deterministic(SHARE, self._average_shares(values), dims="component")
        return values

    def _average_shares(self, values: Parameters) -> Tensor:
        if not self.shares_vary:
            return pt.exp(pt.stack(self.mixed.log_shares(values[LOG_ODDS])))
        columns = self.design.training.arrays[f"{MEMBERSHIP}_predictors"]
        # Even steps through sorted rows stand for them all far better than a random few would.
        chosen = np.lexsort(columns.T)[evenly_spaced(SHARE_ROWS, len(columns))]
        distinct, counts = np.unique(columns[chosen], axis=0, return_counts=True)
        log_odds = pm.Data("_share_columns", distinct) @ values[f"{MEMBERSHIP}_coefficients"]
        weights = pm.Data("_share_weights", counts / counts.sum())
        each = self.mixed.log_shares(log_odds + values[LOG_ODDS])
        return pt.stack([pt.exp(own) @ weights for own in each])

    def _resolved_priors(self) -> Priors:
        single, count = self.single._resolved_priors(), self.mixed.count
        scales = dict(single.scales)
        if self.noise and self.family.own_settings[self.noise.parameter] is None:
            scales[self.noise.parameter] = self.noise.default_prior
        copies = {
            str(name): Priors(
                replace(single.slopes, prefix=f"{name}_"), single.intercept, single.centre, []
            )
            for name in map(formula_of, range(1, count))
        }
        return replace(
            single,
            scales={name_in(k, name): own for k in range(count) for name, own in scales.items()},
            formulas={**copies, MEMBERSHIP: self._membership_priors(), **single.formulas},
        )

    def _membership_priors(self) -> Priors:
        terms, others = self.design.all_terms[MEMBERSHIP], self.mixed.count - 1
        grid = np.arange(len(terms.labels) * others).reshape(-1, others)
        blocks = []
        if terms.labels:
            axes = terms.geometry.whitened(np.arange(len(grid)))
            arguments = {"mu": np.zeros(grid.shape), "sigma": PRIOR_WIDTH / axes.scales}
            blocks.append(Block(ResolvedPrior(Contrasts, arguments, axes.mixing), grid))
        width = PRIOR_WIDTH if terms.labels else EVEN_WIDTH
        return Priors(
            Slopes(grid.shape, tuple(blocks), grid.ravel(), terms.prefix),
            ResolvedPrior(Contrasts, {"mu": np.zeros(others), "sigma": width}),
            terms.geometry.means,
            [],
        )
