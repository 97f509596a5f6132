"""The arguments that put a given share of a distribution between two bounds."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, special, stats

from bayeszoo.errors import InputError, require_between, require_choice

type Arguments = dict[str, float]

# Each tail is met to this part of itself, or of the share between the bounds if that is less.
TOLERANCE = 1e-4
# Shapes are sought in this range. Above it, a log density has too few digits left to sample from.
LOG_SHAPES = np.log(1e-3), np.log(1e12)
# The degrees of freedom of a Student-t, unless given.
NU = 4.0


class Interval(NamedTuple):
    """Two bounds, and the shares of a distribution that lie below and above them."""

    low: float
    high: float
    below: float
    above: float

    def placed(self, standard: Any, location: str, scale: str) -> Arguments:
        """The shift and the stretch that move a distribution's quantiles onto the bounds."""
        first, last = standard.ppf(self.below), standard.isf(self.above)
        stretch = (self.high - self.low) / (last - first)
        return {location: (self.low + self.high - stretch * (first + last)) / 2, scale: stretch}

    def widened(self, factor: float) -> Arguments:
        margin = (factor - 1) * (self.high - self.low) / 2
        return {"lower": self.low - margin, "upper": self.high + margin}

    def logs(self) -> "Interval":
        return self._replace(low=np.log(self.low), high=np.log(self.high))

    def is_met_by(self, law: Any) -> bool:
        misses = law.cdf(self.low) - self.below, law.sf(self.high) - self.above
        smallest = min(self.above or 1, 1 - self.below - self.above)
        return bool(np.max(np.abs(misses)) <= TOLERANCE * smallest)


@dataclass(frozen=True)
class Solver:
    """How to fit one of PyMC's distributions to an interval.

    Attributes:
        law: SciPy's distribution, from PyMC's arguments.
        solve: The free arguments, from the interval and the `given` ones.
        given: Those that no interval settles, with their defaults. None means that there is none.
        one_sided: Whether one argument is free, so that only an upper tail can be met.
    """

    law: Callable[..., Any]
    solve: Callable[..., Arguments]
    support: tuple[float, float] = (-np.inf, np.inf)
    given: Mapping[str, float | None] = field(default_factory=dict)
    one_sided: bool = False


class NoSolutionError(Exception):
    pass


def _root(function: Callable[[float], float], start: float, end: float) -> float:
    try:
        return optimize.brentq(function, start, end, xtol=1e-14, maxiter=300)
    except (ValueError, RuntimeError):
        raise NoSolutionError from None


def _located(law: Callable[..., Any], location: str, scale: str, **given: float | None) -> Solver:
    def solve(interval: Interval, **shape: float) -> Arguments:
        return interval.placed(law(**{location: 0, scale: 1}, **shape), location, scale)

    return Solver(law, solve, given=given)


def _scaled(law: Callable[..., Any], scale: str, **given: float | None) -> Solver:
    def solve(interval: Interval, **shape: float) -> Arguments:
        return {scale: interval.high / law(**{scale: 1}, **shape).isf(interval.above)}

    return Solver(law, solve, (0, np.inf), given, one_sided=True)


def _uniform(interval: Interval) -> Arguments:
    return interval.widened(1 / (1 - 2 * interval.below))


def _triangular(interval: Interval) -> Arguments:
    middle = (interval.low + interval.high) / 2
    return interval.widened(1 / (1 - np.sqrt(2 * interval.below))) | {"c": middle}


def _asymmetric_laplace(interval: Interval, kappa: float) -> Arguments:
    mu, scale = interval.placed(stats.laplace_asymmetric(kappa), "mu", "scale").values()
    return {"mu": mu, "b": 1 / scale}


def _log_normal(interval: Interval) -> Arguments:
    return interval.logs().placed(stats.norm, "mu", "sigma")


def _weibull(interval: Interval) -> Arguments:
    """Its log is a Gumbel of minima."""
    shift, stretch = interval.logs().placed(stats.gumbel_l, "shift", "stretch").values()
    return {"alpha": 1 / stretch, "beta": np.exp(shift)}


def _pareto(interval: Interval) -> Arguments:
    """Its log is a shifted exponential."""
    shift, stretch = interval.logs().placed(stats.expon, "shift", "stretch").values()
    return {"alpha": 1 / stretch, "m": np.exp(shift)}


def _gamma(interval: Interval) -> Arguments:
    """The shape alone sets the ratio of two quantiles."""

    def rate(alpha: float) -> float:
        return special.gammainccinv(alpha, interval.above) / interval.high

    def excess(log_alpha: float) -> float:
        alpha = np.exp(log_alpha)
        return special.gammainc(alpha, rate(alpha) * interval.low) - interval.below

    alpha = np.exp(_root(excess, *LOG_SHAPES))
    return {"alpha": alpha, "beta": rate(alpha)}


def _inverse_gamma(interval: Interval) -> Arguments:
    return _gamma(interval._replace(low=1 / interval.high, high=1 / interval.low))


def _chi_squared(interval: Interval) -> Arguments:
    def excess(log_nu: float) -> float:
        return special.chdtrc(np.exp(log_nu), interval.high) - interval.above

    return {"nu": np.exp(_root(excess, *LOG_SHAPES))}


def _by_position_and_width(
    interval: Interval,
    law: Any,
    parameters: Callable[[float, float], tuple[float, ...]],
    positions: tuple[float, float],
    widths: tuple[float, float],
) -> tuple[float, float]:
    """At any width one position meets the lower tail. Only one width then meets the upper."""

    def position(width: float) -> float:
        return _root(
            lambda at: law.cdf(interval.low, *parameters(at, width)) - interval.below, *positions
        )

    def excess(width: float) -> float:
        return 1 - law.cdf(interval.high, *parameters(position(width), width)) - interval.above

    width = _root(excess, *widths)
    return position(width), width


def _beta(interval: Interval) -> Arguments:
    def shapes(log_odds: float, log_least: float) -> tuple[float, float]:
        return np.exp(log_least + max(log_odds, 0)), np.exp(log_least + max(-log_odds, 0))

    alpha, beta = shapes(
        *_by_position_and_width(interval, stats.beta, shapes, (-99, 99), LOG_SHAPES)
    )
    return {"alpha": alpha, "beta": beta}


def _wald(interval: Interval) -> Arguments:
    def parameters(shift: float, log_shape: float) -> tuple[float, float, float]:
        mu = interval.low * np.exp(shift)
        return np.exp(-log_shape), 0, mu * np.exp(log_shape)

    # Its shape is never much above that of a log-normal, and SciPy overflows far past the root.
    shapes = np.log(1e-9), min(np.log(10 / _log_normal(interval)["sigma"] ** 2), LOG_SHAPES[1])
    found = _by_position_and_width(interval, stats.invgauss, parameters, (-30, 60), shapes)
    ratio, _, lam = parameters(*found)
    return {"mu": ratio * lam, "lam": lam}


def _truncated(mu: float, sigma: float, lower: float, upper: float) -> tuple[float, ...]:
    return (lower - mu) / sigma, (upper - mu) / sigma, mu, sigma


def _truncated_normal(interval: Interval, lower: float, upper: float) -> Arguments:
    """In units of the normal that would do with no truncation, which can only be narrower."""
    centre, unit = interval.placed(stats.norm, "mu", "sigma").values()

    def parameters(shift: float, width: float) -> tuple[float, ...]:
        return _truncated(centre + unit * np.sinh(shift), unit * width, lower, upper)

    found = _by_position_and_width(interval, stats.truncnorm, parameters, (-13, 13), (0.9, 20))
    mu, sigma = parameters(*found)[2:]
    return {"mu": mu, "sigma": sigma}


_POSITIVE = (0, np.inf)
SOLVERS = {
    "AsymmetricLaplace": Solver(
        lambda mu, b, kappa: stats.laplace_asymmetric(kappa, mu, 1 / b),
        _asymmetric_laplace,
        given={"kappa": None},
    ),
    "Beta": Solver(lambda alpha, beta: stats.beta(alpha, beta), _beta, (0, 1)),
    "Cauchy": _located(lambda alpha, beta: stats.cauchy(alpha, beta), "alpha", "beta"),
    "ChiSquared": Solver(lambda nu: stats.chi2(nu), _chi_squared, _POSITIVE, one_sided=True),
    "Exponential": _scaled(stats.expon, "scale"),
    "Gamma": Solver(lambda alpha, beta: stats.gamma(alpha, 0, 1 / beta), _gamma, _POSITIVE),
    "Gumbel": _located(lambda mu, beta: stats.gumbel_r(mu, beta), "mu", "beta"),
    "HalfCauchy": _scaled(lambda beta: stats.halfcauchy(0, beta), "beta"),
    "HalfNormal": _scaled(lambda sigma: stats.halfnorm(0, sigma), "sigma"),
    "HalfStudentT": _scaled(lambda nu, sigma: _HalfStudent(nu, sigma), "sigma", nu=NU),
    "InverseGamma": Solver(
        lambda alpha, beta: stats.invgamma(alpha, 0, beta), _inverse_gamma, _POSITIVE
    ),
    "Laplace": _located(lambda mu, b: stats.laplace(mu, b), "mu", "b"),
    "Logistic": _located(lambda mu, s: stats.logistic(mu, s), "mu", "s"),
    "LogNormal": Solver(
        lambda mu, sigma: stats.lognorm(sigma, 0, np.exp(mu)), _log_normal, _POSITIVE
    ),
    "Normal": _located(lambda mu, sigma: stats.norm(mu, sigma), "mu", "sigma"),
    "Pareto": Solver(lambda alpha, m: stats.pareto(alpha, 0, m), _pareto, _POSITIVE),
    "SkewNormal": _located(
        lambda alpha, mu, sigma: stats.skewnorm(alpha, mu, sigma), "mu", "sigma", alpha=None
    ),
    "StudentT": _located(lambda nu, mu, sigma: stats.t(nu, mu, sigma), "mu", "sigma", nu=NU),
    "Triangular": Solver(
        lambda lower, upper, c: stats.triang((c - lower) / (upper - lower), lower, upper - lower),
        _triangular,
    ),
    "TruncatedNormal": Solver(
        lambda **arguments: stats.truncnorm(*_truncated(**arguments)),
        _truncated_normal,
        given={"lower": -np.inf, "upper": np.inf},
    ),
    "Uniform": Solver(lambda lower, upper: stats.uniform(lower, upper - lower), _uniform),
    "Wald": Solver(lambda mu, lam: stats.invgauss(mu / lam, 0, lam), _wald, _POSITIVE),
    "Weibull": Solver(lambda alpha, beta: stats.weibull_min(alpha, 0, beta), _weibull, _POSITIVE),
}
_WHY_NOT = {
    **dict.fromkeys(("Flat", "HalfFlat"), "it is improper, so no interval holds a share of it"),
    **dict.fromkeys(("Horseshoe", "Lasso", "Ridge"), "it is one prior over all the slopes"),
    "LKJ": "what it says of one correlation depends on how many there are",
    "MvNormal": "it is over several numbers. Give each slope a Normal",
}


class _HalfStudent(NamedTuple):
    """SciPy has none."""

    nu: float
    sigma: float

    def cdf(self, value: float) -> float:
        return 1 - self.sf(value)

    def sf(self, value: float) -> float:
        return 2 * stats.t.sf(value / self.sigma, self.nu)

    def isf(self, share: float) -> float:
        return self.sigma * stats.t.isf(share / 2, self.nu)


@np.errstate(all="ignore")
def arguments_between(
    name: str, low: float, high: float, prob: float, given: Mapping[str, float]
) -> Arguments:
    """PyMC's arguments for that distribution, once its two tails have been checked."""
    if isinstance(name, str) and name in _WHY_NOT:
        raise InputError(f"{name} cannot be stated by two bounds: {_WHY_NOT[name]}.")
    require_choice("prior distribution", name, SOLVERS)
    solver = SOLVERS[name]
    shape = _shape(name, solver, given)
    support = shape.get("lower", solver.support[0]), shape.get("upper", solver.support[1])
    interval = _interval(name, solver.one_sided, support, low, high, prob)
    try:
        arguments = solver.solve(interval, **shape) | shape
        if interval.is_met_by(solver.law(**arguments)):
            return {key: float(value) for key, value in arguments.items() if abs(value) < np.inf}
    except NoSolutionError:
        pass
    raise InputError(
        f"No {name} has {100 * prob:.10g}% between {low!r} and {high!r}"
        f"{'' if solver.one_sided else ', with equal tails'}. {_obstacle(name, interval)}"
    )


def _shape(name: str, solver: Solver, given: Mapping[str, float]) -> Arguments:
    """The arguments that the interval does not settle."""
    for key, value in given.items():
        if key not in solver.given:
            takes = f"only {' and '.join(solver.given)}" if solver.given else "no argument"
            raise InputError(f"Beside its bounds and prob, {name} takes {takes}, and not {key}.")
        if key in ("nu", "kappa"):
            require_between(f"{name}'s {key}", value)
        elif value != solver.given[key] or value is None:
            _require_finite(f"{name}'s {key}", value)
    shape = {}
    for key, setting in {**solver.given, **given}.items():
        if setting is None:
            raise InputError(f"Two bounds do not settle {name}'s skew. Give {key}= too.")
        shape[key] = float(setting)
    return shape


def _require_finite(name: str, value: object) -> None:
    if isinstance(value, bool) or not (isinstance(value, Real) and np.isfinite(float(value))):
        raise InputError(f"{name} must be one finite number, not {value!r}.")


def _interval(
    name: str, one_sided: bool, support: tuple[float, float], low: float, high: float, prob: float
) -> Interval:
    _require_finite("The lower bound", low)
    _require_finite("The upper bound", high)
    if not low < high:
        raise InputError(f"The lower bound must be below the upper, but they are {low} and {high}.")
    if not (name in ("Uniform", "Triangular") and isinstance(prob, Real) and prob == 1):
        require_between("prob", prob, 0, 1)
    if one_sided:
        if low != 0:
            raise InputError(
                f"{name} has one free argument and starts at 0, so its lower bound must be 0, not "
                f"{low}. For two bounds use LogNormal or Gamma, or Normal if one is negative."
            )
        return Interval(0.0, float(high), 0.0, 1 - prob)
    least, most = support
    if low <= least or high >= most:
        side = f"below {least:g}" if low <= least else f"above {most:g}"
        hint = " For an upper bound alone, use HalfNormal or Exponential." * int(low == least == 0)
        raise InputError(
            f"This {name} has nothing {side}, so it cannot have a tail on each side of {low} to "
            f"{high}.{hint}"
        )
    return Interval(float(low), float(high), (1 - prob) / 2, (1 - prob) / 2)


def _obstacle(name: str, interval: Interval) -> str:
    low, high = interval[:2]
    if high - low < 1e-4 * max(abs(low), abs(high)):
        advice = "Widen them" + ", or use Normal" * (name != "Normal")
        return f"The bounds are too close for its density to be computed. {advice}."
    if name == "TruncatedNormal":
        return "A bound is too near the truncation for a normal's shape. Try LogNormal or Beta."
    return "It would have to be more skewed than it can be. Try LogNormal, or other bounds."
