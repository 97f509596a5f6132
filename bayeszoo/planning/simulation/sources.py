"""Where one response's true values come from, and the variables that they make."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

import numpy as np

from bayeszoo.errors import InputError
from bayeszoo.models.regression.outcome import Outcome
from bayeszoo.planning.simulation.cox import StatedBaselines, is_cox
from bayeszoo.planning.simulation.meanings import moved_labels
from bayeszoo.planning.simulation.parameters import Parameters
from bayeszoo.planning.simulation.possibility import POSITIVE, Bounds, bounds_of, require_possible
from bayeszoo.planning.simulation.responses import Responses
from bayeszoo.planning.simulation.truths import Pilot, Stated, Values

# Priors are tried on so many studies at the start, so that what they may give is refused then.
TRIED = 200
# A stated value may be this far from what the others imply, as a rounded one is.
AGREEMENT = 0.011


class Source(ABC):
    """A study's values are those of `draw`, as vectors of one, and `position` is its pilot's draw.

    Attributes:
        labels: Those that have a true value.
        moved: Those of them that a fit of these rows would not estimate.
    """

    labels: list[str]
    moved: frozenset[str] = frozenset()

    @abstractmethod
    def draw(self, position: int, rng: np.random.Generator) -> Values: ...

    @abstractmethod
    def changed(self, values: Values, instead: Mapping[str, float]) -> Values:
        """With these labels at these values, and any others that follow from them."""

    @abstractmethod
    def variables(self, values: Values, position: int) -> Values: ...


def source_of(truth: Stated | Pilot, responses: Responses) -> Source:
    if isinstance(truth, Stated):
        assert responses.outcome
        return _Stated(truth, responses.outcome)
    return _Piloted(truth, responses) if responses.outcome else _Unlabelled(truth)


class _OfRegression(Source):
    def __init__(self, outcome: Outcome) -> None:
        self._parameters = parameters = Parameters(outcome)
        self._bounds: dict[str, Bounds] = bounds_of(parameters)
        self.labels = [label for label in parameters.labels if label not in parameters.idle]

    def changed(self, values: Values, instead: Mapping[str, float]) -> Values:
        for label, value in instead.items():
            if label in self._parameters.implied:
                raise InputError(f"{label!r} follows from other parameters, so it cannot be set.")
            self._bounds.get(label, Bounds(-np.inf, np.inf)).require(label, value, value)
        values = values | {label: np.array([value], float) for label, value in instead.items()}
        values |= self._parameters.implied_by(values)
        require_possible(self._parameters, self._variables(values))
        return values

    def _variables(self, values: Values) -> Values:
        count = len(next(iter(values.values()), [0]))
        idle = dict.fromkeys(self._parameters.idle, np.ones(count))
        return self._parameters.variables(idle | values)


class _Stated(_OfRegression):
    def __init__(self, truth: Stated, outcome: Outcome) -> None:
        super().__init__(outcome)
        parameters, self._baselines = self._parameters, None
        defaults: dict[str, float] = {}
        if is_cox(outcome):
            self._baselines = baselines = StatedBaselines(parameters)
            baselines.require_stated(truth)
            own, defaults = (
                baselines.medians + baselines.shapes,
                dict.fromkeys(baselines.shapes, 1.0),
            )
            self.labels = [label for label in self.labels if label not in baselines.replaced] + own
            self._bounds |= dict.fromkeys(own, POSITIVE)
        self._truth = truth = Stated(defaults | dict(truth.given), truth.ending)
        truth.require_labels(self.labels + parameters.idle, parameters.implied + parameters.idle)
        for label in filter(self._bounds.__contains__, truth.given):
            self._bounds[label].require(label, *truth.reach(label))
        self._is_fixed = all(isinstance(value, float) for value in truth.given.values())
        self._checked_draws(1 if self._is_fixed else TRIED, np.random.default_rng(0))

    def draw(self, position: int, rng: np.random.Generator) -> Values:
        if not self._is_fixed:
            return self._checked_draws(1, rng)
        values = self._truth.draw(self.labels, 1, rng)
        return values | self._parameters.implied_by(values)

    def variables(self, values: Values, position: int) -> Values:
        return self._variables(values)

    def _variables(self, values: Values) -> Values:
        own = self._baselines.own_values(values) if self._baselines else {}
        return super()._variables(values | own)

    @np.errstate(invalid="ignore", divide="ignore")
    def _checked_draws(self, count: int, rng: np.random.Generator) -> Values:
        values = self._truth.draw(self.labels, count, rng)
        for label, total in self._parameters.sums_of(values).items():
            stated = values.get(label, total)
            if (apart := ~np.isclose(stated, total, AGREEMENT, AGREEMENT)).any():
                raise InputError(
                    f"The other values in truth make {label!r} {total[apart][0]:.4g}, and not "
                    f"{stated[apart][0]:.4g}. Correct them, or leave it out."
                )
        values |= self._parameters.implied_by(values)
        require_possible(self._parameters, self._variables(values))
        return values


class _Piloted(_OfRegression):
    def __init__(self, pilot: Pilot, responses: Responses) -> None:
        assert responses.outcome
        super().__init__(responses.outcome)
        self._draws, self._by_label = pilot.draws, pilot.by_label
        self.moved = frozenset(moved_labels(self._parameters, responses.rows))

    def draw(self, position: int, rng: np.random.Generator) -> Values:
        return {label: self._by_label[label][[position]] for label in self.labels}

    def variables(self, values: Values, position: int) -> Values:
        return _one_of(self._draws, position) | self._variables(values)


class _Unlabelled(Source):
    """A pilot whose regression function no labels state, such as trees."""

    def __init__(self, pilot: Pilot) -> None:
        self._pilot, self._by_label = pilot, pilot.by_label
        self.labels = list(self._by_label)

    def draw(self, position: int, rng: np.random.Generator) -> Values:
        return _one_of(self._by_label, position)

    def changed(self, values: Values, instead: Mapping[str, float]) -> Values:
        raise InputError(f"A pilot's {self._pilot.model.title} has no parameter that can be set.")

    def variables(self, values: Values, position: int) -> Values:
        return _one_of(self._pilot.draws, position)


def _one_of(draws: Mapping[str, np.ndarray], position: int) -> Values:
    return {name: values[[position]] for name, values in draws.items()}
