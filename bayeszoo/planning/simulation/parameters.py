"""From the labels of a summary back to the variables that a predictor takes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import softmax

from bayeszoo._support.arrays import Array
from bayeszoo.models.families.ordinal.unequal import EFFECTS, WithUnequalEffects
from bayeszoo.models.mixture.outcome import LOG_ODDS, SHARE, MixtureOutcome
from bayeszoo.models.regression.outcome import Outcome
from bayeszoo.models.survival.outcome import BaselinesOutcome
from bayeszoo.observation import higher_order, unstructured
from bayeszoo.observation.mixed import MEMBERSHIP
from bayeszoo.planning.simulation.truths import Values


@dataclass(frozen=True, eq=False)
class Parameters:
    """Those of one outcome."""

    outcome: Outcome

    @cached_property
    def by_variable(self) -> dict[str, list[str]]:
        return self.outcome.labels

    @cached_property
    def labels(self) -> list[str]:
        return [label for own in self.by_variable.values() for label in own]

    @cached_property
    def idle(self) -> list[str]:
        """The scale of a shrinkage prior, which has no say once the slopes are known."""
        return self.by_variable.get("tau", []) if self.outcome.family.shrinkage else []

    @cached_property
    def implied(self) -> list[str]:
        """Those that follow from the others."""
        return list(self.implied_by({label: np.ones(1) for label in self.labels}))

    def implied_by(self, values: Values) -> Values:
        return self.sums_of(values) | dict(self._averages_of(values))

    def sums_of(self, values: Values) -> Values:
        """Those of them that are linear in the others, and so hold of a summary's means too."""
        outcome = self.outcome
        if isinstance(outcome, WithUnequalEffects):
            names = (outcome.design.labels[column] for column in outcome.columns)
            return dict(zip(names, self._shaped(EFFECTS, values).mean(axis=2).T, strict=True))
        if isinstance(outcome, MixtureOutcome) and not outcome.shares_vary:
            *others, last = self.by_variable[SHARE]
            return {last: 1 - np.sum([values[label] for label in others], axis=0)}
        return {}

    def variables(self, values: Values) -> Values:
        """From a value for every label. The coefficients of latent terms are not among them."""
        found = {name: self._shaped(name, values) for name in self.by_variable}
        if SHARE in found and LOG_ODDS not in found:
            found[LOG_ODDS] = np.log(found[SHARE][:, 1:] / found[SHARE][:, :1])
        if higher_order.PARTIAL in self._of_noise:
            found[higher_order.PARTIAL] = partial_autocorrelations(found["rho"])
        return found

    def _averages_of(self, values: Values) -> Iterator[tuple[str, Array]]:
        outcome, labels = self.outcome, self.by_variable
        if unstructured.SD in labels and "sigma" in labels:
            yield "sigma", np.exp(np.log(self._shaped(unstructured.SD, values)).mean(axis=1))
        if isinstance(outcome, MixtureOutcome) and outcome.shares_vary:
            yield from zip(labels[SHARE], self._mean_shares(values).T, strict=True)

    def _mean_shares(self, values: Values) -> Array:
        """As (study, component), over the rows."""
        columns, counts = self._membership_columns
        slopes, level = (self._shaped(k, values) for k in (f"{MEMBERSHIP}_coefficients", LOG_ODDS))
        log_odds = (columns @ own + first for own, first in zip(slopes, level, strict=True))
        shares = (softmax(np.pad(own, [(0, 0), (1, 0)]), axis=1) for own in log_odds)
        return np.array([np.average(own, axis=0, weights=counts) for own in shares])

    @cached_property
    def _membership_columns(self) -> tuple[Array, Array]:
        columns = self.outcome.design.training.arrays[f"{MEMBERSHIP}_predictors"]
        return np.unique(columns, axis=0, return_counts=True)

    def _shaped(self, name: str, values: Mapping[str, Array]) -> Array:
        stacked = np.column_stack([values[label] for label in self.by_variable[name]])
        return stacked.reshape(len(stacked), *self._shapes[name])

    @cached_property
    def _of_noise(self) -> list[str]:
        return [name for layer in self.outcome.observation.layers for name in layer.variables]

    @cached_property
    def _shapes(self) -> dict[str, tuple[int, ...]]:
        """One label is a number, and several are a vector, but for these."""
        outcome, labels = self.outcome, self.by_variable
        vectors = ["cut", LOG_ODDS, *self._of_noise]
        vectors += [name for name in labels if name.endswith(("coefficients", "_cor"))]
        vectors += ["scale", "shape"] if isinstance(outcome, BaselinesOutcome) else []
        shapes: dict[str, tuple[int, ...]] = {
            name: (-1,) if name in vectors or len(own) > 1 else () for name, own in labels.items()
        }
        if classes := outcome.coords.get("class"):
            shapes |= {"Intercept": (-1,), "coefficients": (-1, len(classes))}
        if EFFECTS in labels:
            shapes[EFFECTS] = -1, len(labels["cut"])
        if isinstance(outcome, MixtureOutcome):
            shapes[f"{MEMBERSHIP}_coefficients"] = -1, outcome.mixed.count - 1
        return shapes


@np.errstate(all="ignore")
def partial_autocorrelations(weights: Array) -> Array:
    """The Durbin–Levinson recursion run backwards, from an AR(p)'s weights as (study, lag)."""
    partials = []
    while weights.shape[1]:
        last, earlier = weights[:, -1:], weights[:, :-1]
        partials.append(last)
        weights = (earlier + last * earlier[:, ::-1]) / (1 - last**2)
    return np.hstack(partials[::-1])
