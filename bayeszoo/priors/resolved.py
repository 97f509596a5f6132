"""A prior in the form that a graph takes, with its arguments worked out."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import support_point
from scipy import special

from bayeszoo._support.arrays import Array
from bayeszoo._support.process_settings import computation
from bayeszoo.data.rows import Rows
from bayeszoo.distributions.general import MIXED, Contrasts, Correlation
from bayeszoo.graphs.execution.program import Function
from bayeszoo.graphs.graph import Graph, Tensor, evaluate

# A default prior lets one standard deviation of a predictor move η by this many of the response's.
PRIOR_WIDTH = 2.5
DISTRIBUTIONS = (
    *("AsymmetricLaplace", "Beta", "Cauchy", "ChiSquared", "Exponential", "Flat", "Gamma"),
    *("Gumbel", "HalfCauchy", "HalfFlat", "HalfNormal", "HalfStudentT", "InverseGamma"),
    *("Laplace", "Logistic", "LogNormal", "MvNormal", "Normal", "Pareto", "SkewNormal"),
    *("StudentT", "Triangular", "TruncatedNormal", "Uniform", "Wald", "Weibull"),
)


@dataclass(frozen=True, eq=False)
class ScaledBy:
    """An argument that is another parameter times a constant, such as τ ÷ a column's spread."""

    parameter: str
    factor: Array

    def declare(self, name: str) -> Tensor:
        """What multiplies the factor, in the current model's variable of this name."""
        return pm.modelcontext(None)[self.parameter]

    def numbers(self, name: str) -> dict[str, float]:
        """The data that `declare` adds."""
        return {}

    def __str__(self) -> str:
        return self.parameter


@dataclass(frozen=True, eq=False)
class ScaledByNoise(ScaledBy):
    """The constant times a row's noise, which is √(known + weight × parameter ** power)."""

    known: float
    weight: float
    power: float

    def declare(self, name: str) -> Tensor:
        known, weight = (pm.Data(*pair) for pair in self.numbers(name).items())
        return pt.sqrt(known + weight * super().declare(name) ** self.power)

    def numbers(self, name: str) -> dict[str, float]:
        return {f"{name}_known": self.known, f"{name}_weight": self.weight}

    def __str__(self) -> str:
        own = f"/ {self.parameter}" if self.power < 0 else f"× {self.parameter}²"
        return f"√({f'{self.known:.4g} + ' if self.known else ''}{self.weight:.4g} {own})"


@dataclass(frozen=True, eq=False)
class LocallyScaled(ScaledBy):
    """The regularised horseshoe's scales. With τ the parameter, element j has the precision

        1 / (τ λⱼ)² + 1 / c²,    λⱼ ~ HalfCauchy(1),    c² ~ InverseGamma(2, 2 slab²).

    So most stay near τ, and those that escape it follow a Student-t with 4 degrees of freedom.
    """

    slab: float

    def declare(self, name: str) -> Tensor:
        pm.HalfCauchy(f"_{name}_local", 1.0, shape=len(self.factor))
        (beta,) = (pm.Data(*pair) for pair in self.numbers(name).items())
        pm.InverseGamma(f"_{name}_slab", 2.0, beta)
        return 1 / pt.sqrt(self.precision(name, pm.modelcontext(None)))

    def numbers(self, name: str) -> dict[str, float]:
        return {f"{name}_slab_beta": 2 * self.slab**2}

    def precision(self, name: str, model: pm.Model) -> Tensor:
        unbounded = model[self.parameter] * model[f"_{name}_local"]
        return 1 / pt.sqr(unbounded) + 1 / model[f"_{name}_slab"]

    def __str__(self) -> str:
        return f"{self.parameter} × its local scale, within a slab of {self.slab:.4g}"


@dataclass(frozen=True, eq=False)
class ResolvedPrior:
    """A prior as the zoo uses it: a user's `Prior`, or a default worked out from the data.

    Attributes:
        mixing: If given, the distribution is that of `mixing @ x`, and not of x itself.
    """

    family: Any
    arguments: Mapping[str, Any]
    mixing: Array | None = None

    @cached_property
    def unmixing(self) -> Array:
        assert self.mixing is not None
        return np.linalg.inv(self.mixing)

    def declare(self, name: str, *, shift: Tensor | None = None, **shape: Any) -> Tensor:
        """Add the variable to the current model. `shift` is added to its `mu`."""
        arguments = {}
        for key, value in self.arguments.items():
            # As data, not constants, so that fits on other rows have an equal graph.
            data = pm.Data(f"{name}_{key}", number := self._number(value))
            data = pt.specify_broadcastable(data, *np.flatnonzero(np.equal(number.shape, 1)))
            arguments[key] = value.declare(name) * data if isinstance(value, ScaledBy) else data
        if shift is not None:
            arguments["mu"] = arguments["mu"] + shift
        if self.mixing is None:
            return self.family(name, **arguments, **shape)
        mixing = pm.Data(f"{name}_mixing", self.mixing)
        return MIXED[self.family](name, *arguments.values(), mixing, **shape)

    def numbers(self, name: str) -> dict[str, Any]:
        """The data that `declare` adds."""
        numbers: dict[str, Any] = {} if self.mixing is None else {f"{name}_mixing": self.mixing}
        for key, value in self.arguments.items():
            numbers[f"{name}_{key}"] = self._number(value)
            numbers |= value.numbers(name) if isinstance(value, ScaledBy) else {}
        return numbers

    def _number(self, argument: Any) -> Array:
        number = np.array(argument.factor if isinstance(argument, ScaledBy) else argument, float)
        return number if self.mixing is None or number.ndim else np.full(len(self.mixing), number)

    def log_density(self, values: Array) -> Array:
        numbers = {name: np.asarray(value, float) for name, value in self.arguments.items()}
        function = _log_density(self.family, tuple((k, v.shape) for k, v in numbers.items()))
        return function(values, *numbers.values())[0]

    def log_density_at_centre(self) -> Array:
        variable = self._unnamed()
        return self._checked([], pm.logp(variable, support_point(variable)))()[0]

    def centre(self) -> Array:
        """A typical value."""
        if self.arguments and all(isinstance(v, float) for v in self.arguments.values()):
            numbers = map(np.asarray, self.arguments.values())
            return np.asarray(_centre(self.family, tuple(self.arguments))(*numbers)[0])
        return evaluate([support_point(self._unnamed())])[0]

    def suited_to(self, rows: Rows) -> Self:
        """This default for these training rows, if it depends on more than their spread."""
        return self

    def as_intercept(self, link: Callable[[float], float]) -> tuple[float, float]:
        """The mean and sd of the normal that stands for this default, if there is a formula."""
        return link(float(self.centre())), PRIOR_WIDTH

    def as_normal(self) -> tuple[Array, Array] | None:
        """The mean and standard deviation, if this is a normal with constant arguments."""
        given = self.arguments
        if self.family is not pm.Normal or any(isinstance(v, ScaledBy) for v in given.values()):
            return None
        deviation = given["tau"] ** -0.5 if "tau" in given else given.get("sigma", 1.0)
        return given.get("mu", 0.0), deviation

    def normal_scores(self, values: Array) -> Array | None:
        """Φ⁻¹ of each value's distribution function, or None where that is not at hand."""
        given = self.arguments
        if any(isinstance(argument, ScaledBy) for argument in given.values()):
            return None
        if self.mixing is not None:
            values = np.moveaxis(np.tensordot(self.mixing, values, (1, 1)), 0, 1)
        if moments := self.as_normal():
            return (values - moments[0]) / moments[1]
        if self.family is Contrasts:
            return (values - given["mu"]) / np.asarray(given["sigma"])[..., None]
        if "cov" in given:
            return (values - given["mu"]) / np.sqrt(np.diag(given["cov"]))
        if self.family.__name__ not in (*DISTRIBUTIONS, "SoftLogUniform"):
            return None
        points = pt.tensor(shape=(None,) * values.ndim)
        try:
            log_cdf = self._checked([points], pm.logcdf(self._unnamed(), points))(values)[0]
        except NotImplementedError:
            return None
        return np.clip(special.ndtri_exp(log_cdf), -8, 8)

    def scale_scores(self, values: Array) -> Array | None:
        """The same for a scale. If the prior is highest at zero, only large values surprise it."""
        scores = self.normal_scores(values)
        if scores is None:
            return None
        near_zero, typical = self.log_density(self.centre() * np.array([1e-9, 1]))
        return -special.ndtri(special.ndtr(-scores) / 2) if near_zero >= typical else scores

    def describe(self, position: int | None = None) -> str:
        """As text. `position` picks one element of arguments that differ by coefficient."""
        if self.family is Correlation:
            return "LKJ(eta=2)" + (", above zero" if self.arguments["lower"] == 0 else "")
        if self.mixing is not None and position is not None:
            return self._describe_mixed(self.mixing, position)

        def shown(value: Any) -> str:
            if isinstance(value, ScaledBy):
                return f"{shown(value.factor)} × {value}"
            flat = np.ravel(value)
            if position is not None and self.family is not pm.MvNormal:
                flat = flat[[position % len(flat)]]
            return f"{flat[0]:.4g}" if len(flat) == 1 else "…"

        arguments = ", ".join(f"{name}={shown(value)}" for name, value in self.arguments.items())
        return f"{self.family.__name__}({arguments})"

    def _describe_mixed(self, mixing: Array, position: int) -> str:
        plain = replace(self, mixing=None)
        in_row, in_column = (np.count_nonzero(line[position]) > 1 for line in (mixing, mixing.T))
        sigma = self.arguments.get("sigma")
        if not isinstance(sigma, np.ndarray):
            where = ", averaged over its higher-order terms" if in_row else ""
            return plain.describe(position) + where
        marginal = np.linalg.norm(self.unmixing[position] * sigma)
        plain = replace(plain, arguments={**self.arguments, "sigma": marginal})
        company = ", correlated with other slopes" if in_row or in_column else ""
        return plain.describe(position) + company

    def _unnamed(self) -> Tensor:
        return self.family.dist(**self.arguments)

    @staticmethod
    def _checked(arguments: list[Tensor], output: Tensor) -> Any:
        return Graph.of(arguments, [output]).stabilised(simplified=False).function()


@lru_cache(64)
@computation
def _log_density(family: Any, shapes: tuple[tuple[str, tuple[int, ...]], ...]) -> Function:
    """Of values and then the arguments, so that the priors of all tables share one graph."""
    points, arguments = pt.vector(), {name: pt.tensor(shape=shape) for name, shape in shapes}
    density = pm.logp(family.dist(**arguments), points)
    return ResolvedPrior._checked([points, *arguments.values()], density)


@lru_cache(64)
@computation
def _centre(family: Any, names: tuple[str, ...]) -> Function:
    """Of arguments that are single numbers, likewise."""
    arguments = {name: pt.dscalar() for name in names}
    return Graph.of([*arguments.values()], [support_point(family.dist(**arguments))]).function()


def declared(name: str, setting: ResolvedPrior | float) -> Tensor:
    """Add a parameter to the current model: a variable, or data if it is fixed."""
    return (
        setting.declare(name)
        if isinstance(setting, ResolvedPrior)
        else pm.Data(name, float(setting))
    )
