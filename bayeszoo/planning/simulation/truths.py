"""What is taken to be true in a simulated study: stated numbers and priors, or a pilot's draws."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from bayeszoo._support.arrays import Array
from bayeszoo.data.design import Design
from bayeszoo.errors import InputError, listing, unknown
from bayeszoo.fitting.formula import Fit
from bayeszoo.fitting.joint import JointFit
from bayeszoo.graphs.execution.program import Function
from bayeszoo.graphs.graph import random_function
from bayeszoo.models.base import Model
from bayeszoo.models.joint.model import Joint
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.priors.prior import Prior
from bayeszoo.priors.widths import support

# By label or by variable, with a first axis over studies.
type Values = dict[str, Array]
type Truth = Stated | Pilot | JointPilot


@dataclass(frozen=True, eq=False)
class Stated:
    """A number or a prior for each label, which the user wrote with this `ending`."""

    given: Mapping[str, float | Prior]
    ending: str = ""

    @classmethod
    def of(cls, truth: Mapping[Any, Any] | pd.Series) -> Self:
        if isinstance(truth, pd.Series) and truth.index.has_duplicates:
            twice = truth.index[truth.index.duplicated()]
            raise InputError(f"truth has more than one value for {listing(twice)}.")
        return cls({str(label): _checked(label, value) for label, value in truth.items()})

    def require_labels(self, labels: Collection[str], optional: Collection[str] = ()) -> None:
        known, covered = set(labels), {*self.given, *optional}
        for label in self.given:
            if label not in known:
                valid = (k + self.ending for k in labels)
                error = unknown("label in truth:", label + self.ending, valid)
                raise InputError(f"{error}{_on_baselines(label, labels)}")
        if missing := [k + self.ending for k in labels if k not in covered]:
            raise InputError(
                f"truth has no value for {listing(missing, 30)}. It needs one for each label of "
                "the model's summary."
            )

    def reach(self, label: str) -> tuple[float, float]:
        """The least and the greatest value that a study may have."""
        value = self.given[label]
        return support(value.law()) if isinstance(value, Prior) else (value, value)

    def draw(self, labels: Collection[str], count: int, rng: np.random.Generator) -> Values:
        """In the order of the `labels`, so that the order of a dict changes nothing."""
        given = {label: self.given[label] for label in labels if label in self.given}
        return {
            label: _sampler(own, count)(rng)[0] if isinstance(own, Prior) else np.full(count, own)
            for label, own in given.items()
        }


@dataclass(frozen=True, eq=False)
class Pilot:
    """An earlier fit, and the draws that its intervals come from."""

    model: Model
    design: Design
    draws: Mapping[str, Array]

    @classmethod
    def of(cls, posterior: FormulaPosterior) -> Self:
        return cls(posterior.model, posterior.design, posterior.interval_draws)

    @property
    def by_label(self) -> Values:
        return self.model.by_label(self.design, self.draws)

    @property
    def count(self) -> int:
        return len(next(iter(self.draws.values())))


@dataclass(frozen=True, eq=False)
class JointPilot:
    """The parts' draws, by response, and those of the correlations across them, all in step."""

    model: Joint
    parts: Mapping[str, Pilot]
    correlations: Values

    @property
    def count(self) -> int:
        return next(iter(self.parts.values())).count


def truth_from(truth: object) -> Truth:
    match truth:
        case Stated() | Pilot() | JointPilot():
            return truth
        case Mapping() | pd.Series():
            return Stated.of(truth)
        case Fit():
            return Pilot.of(truth._posterior)
        case JointFit():
            parts = {response: Pilot.of(truth[response]._posterior) for response in truth}
            return JointPilot(truth.model, parts, dict(truth._posterior.correlations))
    advice = " Of a summary, give one column, such as ['mean']." * isinstance(truth, pd.DataFrame)
    raise InputError(
        "truth must give a number or a bz.Prior for each label, as in {'Intercept': 0, ...}, or be "
        f"the fit of a pilot with a formula, and not {type(truth).__name__}.{advice}"
    )


def _on_baselines(label: str, labels: Collection[str]) -> str:
    factor, mark, _ = label.partition("[T.")
    if not (mark and any(other.startswith(factor + mark) for other in labels)):
        return ""
    return f" The baseline of {factor!r} has no label. The model's baseline= can choose another."


def _checked(label: object, value: object) -> float | Prior:
    if not isinstance(value, Prior):
        if isinstance(value, Real) and not isinstance(value, bool) and np.isfinite(float(value)):
            return float(value)
        raise InputError(
            f"The truth of {label!r} must be a finite number or a bz.Prior, not {value!r}."
        )
    is_of_several = value.shrinks or value.distribution == "LKJ" or value.law().centre().ndim
    if is_of_several or value.distribution in ("Flat", "HalfFlat"):
        raise InputError(
            f"The truth of {label!r} is drawn from its prior, so that must be a proper "
            f"distribution of one number, which {value} is not."
        )
    return value


@lru_cache(256)
def _sampler(prior: Prior, count: int) -> Function:
    law = prior.law()
    return random_function([], [law.family.dist(**law.arguments, shape=count)])
