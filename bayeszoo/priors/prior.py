"""A prior, named after its PyMC distribution."""

import inspect
from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
import pymc as pm

from bayeszoo.errors import InputError, require_between, require_choice
from bayeszoo.priors.resolved import DISTRIBUTIONS, ResolvedPrior

# Priors that are no single distribution of PyMC's, with the arguments that each takes.
SHRINKAGE = {"Horseshoe": ["expected", "slab"], "Ridge": ["tau"], "Lasso": ["tau"]}
# Among priors by term, this stands for all the others, as it does for columns in a formula.
OTHERS = "."


class Bounds(NamedTuple):
    """What `Prior.between` was told. `given` is the names of any further arguments."""

    low: float
    high: float
    prob: float
    given: tuple[str, ...]


@dataclass(frozen=True, init=False, repr=False)
class Prior:
    """A PyMC distribution and its arguments, in the data's own units.

    Example:
        `Prior("Normal", mu=0, sigma=1)`, `Prior("HalfFlat")`, or over several slopes
        `Prior("MvNormal", mu=[0, 0], cov=[[1, 0.5], [0.5, 1]])`. The correlations of group
        effects take `Prior("LKJ", eta=1)`. Slopes are shrunk together by `Prior("Ridge")`,
        `Prior("Lasso")` or `Prior("Horseshoe", expected=5)`. `Prior.between` finds the arguments
        from a range of plausible values, which are then its `bounds`.
    """

    distribution: str
    _arguments: tuple[tuple[str, Any], ...]
    bounds: Bounds | None = field(default=None, compare=False)

    def __init__(self, distribution: str, /, **arguments: Any) -> None:
        require_choice("prior distribution", distribution, (*DISTRIBUTIONS, "LKJ", *SHRINKAGE))
        for name in arguments:
            require_choice(f"argument of {distribution}:", name, _argument_names(distribution))
        frozen = tuple((name, _frozen(name, value)) for name, value in arguments.items())
        object.__setattr__(self, "distribution", distribution)
        object.__setattr__(self, "_arguments", frozen)
        if distribution == "LKJ":
            require_between("LKJ's eta", self.arguments.get("eta"))
            return
        if self.shrinks:
            for name, value in frozen:
                require_between(f"{distribution}'s {name}", value)
            return
        try:
            density = self.law().log_density_at_centre()
        except (TypeError, ValueError, AssertionError, NotImplementedError) as error:
            raise InputError(f"{self} is not a valid distribution: {error}") from None
        if not np.isfinite(density).all():
            raise InputError(f"{self} is not a valid distribution: an argument is out of range.")

    @classmethod
    def between(
        cls, distribution: str, low: float, high: float, /, prob: float = 0.95, **given: float
    ) -> Self:
        """The prior of that distribution which has the share `prob` between two bounds.

        The rest is split equally between the tails. `HalfNormal`, `HalfStudentT`, `HalfCauchy`,
        `Exponential` and `ChiSquared` have one free argument, so their lower bound must be 0.
        Bounds that the distribution cannot meet are refused.

        Args:
            low: The lower bound, on the scale on which `summary` prints the parameter. So for a
                slope of `Logistic` it is the log of an odds ratio.
            high: The upper bound.
            prob: The probability that the parameter lies between them.
            given: What the bounds do not settle: `nu` for `StudentT` and `HalfStudentT`, which is
                otherwise 4; `alpha` for `SkewNormal`; `kappa` for `AsymmetricLaplace`; and `lower`
                or `upper` for `TruncatedNormal`.

        Example:
            ```python
            noise = bz.Prior.between("LogNormal", 2, 8, prob=0.9)
            model = bz.Linear("y ~ x", sigma=noise)
            ```
        """
        from bayeszoo.priors.between import arguments_between  # SciPy's statistics are slow to load

        prior = cls(distribution, **arguments_between(distribution, low, high, prob, given))
        names = tuple(name for name in given if name in prior.arguments)
        return prior.stated_by(Bounds(float(low), float(high), float(prob), names))

    def stated_by(self, bounds: Bounds) -> Self:
        """This prior, shown by the bounds that it was found from."""
        object.__setattr__(stated := copy(self), "bounds", bounds)
        return stated

    @property
    def arguments(self) -> dict[str, Any]:
        return dict(self._arguments)

    @property
    def shrinks(self) -> bool:
        """Whether this is one prior over many slopes, which share a scale."""
        return self.distribution in SHRINKAGE

    def law(self) -> ResolvedPrior:
        """This prior in the form that a family's `default_scales` returns."""
        if self.distribution == "LKJ":
            raise InputError("LKJ is a prior for the correlations of group effects: use cor=.")
        if self.shrinks:
            raise InputError(
                f"{self.distribution} is one prior over all the slopes. Give it as coefficients=, "
                f"or to spare some terms as coefficients={{'x': prior, {OTHERS!r}: {self}}}."
            )
        arrays = {name: np.array(value, dtype=float) for name, value in self._arguments}
        return ResolvedPrior(getattr(pm, self.distribution), arrays)

    def __repr__(self) -> str:
        if self.bounds is None:
            return f"Prior({self.distribution!r}{_keywords(self.arguments)})"
        low, high, prob, given = self.bounds
        named = ({} if prob == 0.95 else {"prob": prob}) | {k: self.arguments[k] for k in given}
        return f"Prior.between({self.distribution!r}, {low!r}, {high!r}{_keywords(named)})"


def split_shrinkage(coefficients: Any) -> tuple[Prior | None, Any]:
    """The shrinkage prior in that setting, if there is one, and what is left of the setting."""
    by_term = isinstance(coefficients, Mapping)
    prior = coefficients.get(OTHERS) if by_term else coefficients
    if not (isinstance(prior, Prior) and prior.shrinks):
        return None, coefficients
    return prior, {k: v for k, v in coefficients.items() if k != OTHERS} if by_term else None


def listed_priors(name: str, setting: object, *, several: bool = True) -> list[Prior]:
    """The priors in a setting, which is one of them, a dict of `several`, or None."""
    if several and isinstance(setting, Mapping):
        given = {repr(key): item for key, item in setting.items()}
    else:
        given = {} if setting is None else {name: setting}
    for key, prior in given.items():
        if not isinstance(prior, Prior):
            raise InputError(f"The prior for {key} must be a bz.Prior, not {prior!r}.")
    return list(given.values())


def check_scale(name: str, setting: object) -> None:
    """A scale is left to its default, fixed at a positive number, or given a positive prior."""
    if isinstance(setting, Prior):
        law = setting.law()
        if np.ndim(centre := law.centre()):
            raise InputError(f"The prior on {name} must be over one number, not {setting}.")
        if centre <= 0 or np.isfinite(law.log_density(np.array([-1e-100]))[0]):
            raise InputError(
                f"{name} is positive, but {setting} allows negative values. "
                "Use HalfNormal, Exponential, LogNormal or TruncatedNormal with lower=0."
            )
    elif setting is not None:
        require_between(f"{name}, if not a bz.Prior,", setting)


def _keywords(arguments: Mapping[str, Any]) -> str:
    return "".join(f", {name}={value!r}" for name, value in arguments.items())


def _argument_names(distribution: str) -> list[str]:
    if distribution == "LKJ":
        return ["eta"]
    if distribution in SHRINKAGE:
        return SHRINKAGE[distribution]
    accepted = inspect.signature(getattr(pm, distribution).dist).parameters
    hidden = {"args", "kwargs", "size", "shape", "lower" if distribution == "MvNormal" else ""}
    return [name for name in accepted if name not in hidden]


def _frozen(name: str, value: Any) -> Any:
    """Numbers as floats and nested tuples, so that a Prior is immutable and comparable."""
    try:
        array = np.array(value, dtype=float)
    except (TypeError, ValueError):
        array = np.array(np.nan)
    if np.isnan(array).any():
        raise InputError(f"The prior's argument {name} must be numbers, not {value!r}.")
    return tuple(_frozen(name, item) for item in array) if array.ndim else float(array)
