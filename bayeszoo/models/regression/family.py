"""What a regression family declares: a likelihood, its named parameters, and its mean."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
import pymc as pm
from pymc.distributions.moments.means import mean
from pymc.exceptions import UndefinedMomentException

from bayeszoo._support.arrays import Array
from bayeszoo.data.auxiliary import Auxiliary, Trials
from bayeszoo.data.clusters import ClusterLabels
from bayeszoo.data.design import Design
from bayeszoo.data.frequencies import Frequencies
from bayeszoo.data.responses import Continuous, Response
from bayeszoo.data.rows import Rows
from bayeszoo.data.survey import SamplingWeights, SurveyLabels
from bayeszoo.errors import InputError
from bayeszoo.formula.terms import response_of
from bayeszoo.graphs.graph import Tensor
from bayeszoo.io.covariance import read_covariance
from bayeszoo.io.matrices import LabelledMatrix, Matrices
from bayeszoo.io.neighbours import read_neighbours
from bayeszoo.models.base import Model
from bayeszoo.observation.base import (
    Distribution,
    Observation,
    OwnParameter,
    Parameters,
    Ratios,
    Wrapper,
)
from bayeszoo.observation.censored import Censored
from bayeszoo.observation.links import IDENTITY, LOG, Link
from bayeszoo.observation.truncated import Truncated
from bayeszoo.priors.prior import Prior, check_scale, listed_priors, split_shrinkage
from bayeszoo.priors.resolved import PRIOR_WIDTH, ResolvedPrior
from bayeszoo.priors.row_noise import RowNoise
from bayeszoo.priors.shrinkage import Shrinkage
from bayeszoo.properties import NOTHING, Parts, Property

WEIGHTING: Mapping[str, type[Auxiliary]] = {
    "counts": Frequencies,
    "sampling_weights": SamplingWeights,
    "clusters": ClusterLabels,
    "strata": SurveyLabels,
}
# The settings that give terms a matrix for a column, each with what reads and checks one.
MATRIX_SETTINGS: Mapping[str, Callable[[object, str], LabelledMatrix]] = {
    "neighbours": read_neighbours,
    "covariance": read_covariance,
}


@dataclass(frozen=True, kw_only=True)
class Family(Model):
    """The settings and declarations of a `Regression`, apart from how they become a graph.

    Attributes:
        intercept: A prior on the intercept that `summary` prints.
        coefficients: One prior for all slopes of the main formula, or priors by term or label,
            with `"."` for all the others.
        baseline: The reference level of factors, by column.
        sd: One prior for the scales of all group terms, smooths and walks, or priors by label,
            also for a term's `length`, `share` or `rho`.
        cor: An LKJ prior on the correlations between a group's effects.
        neighbours: For `car(area)`, as `{"area": pairs}`: two columns of areas that touch, or a
            labelled matrix of zeros and ones.
        covariance: For `(1 | species)`, as `{"species": matrix}`: a labelled matrix such as
            kinship. The covariance of the groups' effects is this times `sd` squared.
        counts: The column that says how many rows each row stands for.
        sampling_weights: A survey's weights. Intervals are then design-based.
        clusters: The column whose rows belong together, for cluster-robust intervals. In a survey,
            its primary sampling units.
        strata: The column of a survey's strata.
        censor_below: A number or a column. A response at or below it is only known to be so.
        censor_above: The same from above. In a column of either, an empty cell means no limit.
        truncate_below: A number or a column, likewise. Rows with a response below it were never
            recorded, so 1 gives counts with no zeros.
        truncate_above: The same from above.
    """

    intercept: Prior | None = None
    coefficients: Prior | Mapping[str, Prior] | None = field(default=None, hash=False)
    baseline: Mapping[str, Any] | None = field(default=None, hash=False)
    sd: Prior | Mapping[str, Prior] | None = field(default=None, hash=False)
    cor: Prior | None = None
    neighbours: Mapping[str, Any] | None = field(default=None, hash=False)
    covariance: Mapping[str, Any] | None = field(default=None, hash=False)
    counts: str | None = None
    sampling_weights: str | float | None = None
    clusters: str | None = None
    strata: str | None = None
    censor_below: str | float | None = None
    censor_above: str | float | None = None
    truncate_below: str | float | None = None
    truncate_above: str | float | None = None

    # What settings can wrap around the likelihood, from the innermost.
    wrappers: ClassVar[tuple[type[Wrapper], ...]] = (Truncated, Censored)
    # What to do instead, if the family lacks what a wrapper needs.
    recording_advice: ClassVar[str] = ""
    # Those of `zero_inflation` and `hurdle` that have a meaning for it.
    zero_kinds: ClassVar[tuple[str, ...]] = ()
    # The settings that name a column which comes with the response, or give one number for it.
    known_columns: ClassVar[tuple[str, ...]] = ()
    # The same for settings that may be left out.
    optional_columns: ClassVar[Mapping[str, type[Auxiliary]]] = {}
    # The link under which an own parameter takes a formula, where that is not LOG.
    parameter_links: ClassVar[Mapping[str, Link]] = {}

    @abstractmethod
    def likelihood(self, eta: Tensor, parameters: Parameters) -> Tensor:
        """The response's distribution, as made by `.dist`. It must broadcast over its inputs.

        Args:
            parameters: The family's own parameters and its known columns, by name.
        """

    def mean(self, eta: Tensor, parameters: Parameters) -> Tensor:
        """What `predict` calls the estimate. By default, the mean of the `likelihood`.

        Raises:
            NotImplementedError: If PyMC has no formula for it. It is then found numerically.
        """
        if not self.has(Property.FULL_DISTRIBUTION):
            return self.link_function.inverse(eta)
        try:
            return mean(self.likelihood(eta, parameters))
        except UndefinedMomentException:
            return self.link_function.inverse(eta)

    @property
    def properties(self) -> Property:
        """A family is a model of its response's whole distribution, unless it says otherwise."""
        is_measured = not (self.classifies or "trials" in self.known_columns)
        return (
            Property.REGRESSION
            | Property.LINEAR_PREDICTOR
            | Property.ONE_COMPONENT
            | Property.CONDITIONAL
            | Property.TRUE_LIKELIHOOD
            | Property.FULL_DISTRIBUTION
            | Property.INDEPENDENT_ROWS
            | Property.PARAMETRIC
            | Property.SMOOTH_PREDICTIONS
            | (Property.MEASURED_RESPONSE if is_measured else NOTHING)
        )

    @property
    def base_observation(self) -> Observation:
        return Distribution(self.likelihood, self.mean)

    @property
    def observation(self) -> Observation:
        observation = self.base_observation
        for wrapper in self.wrappers:
            if given := self._given(wrapper.settings):
                observation = wrapper(observation, given)
        return observation

    def noise_cumulant(self, t: float, parameters: Parameters) -> Tensor | None:
        """log E[exp(t ε)] if the response is η + ε, by which `log(y)` is undone. Else None."""
        return None

    @property
    def link_function(self) -> Link:
        return IDENTITY

    @property
    def log_concave(self) -> bool:
        """If so, there is one mode under normal priors, and no others are looked for."""
        return False

    @property
    def non_smooth(self) -> bool:
        """Whether the log likelihood has corners, and so no curvature to take errors from."""
        return False

    @property
    def shrinkage(self) -> Shrinkage | None:
        """A prior that takes the place of the slopes' default one."""
        prior = split_shrinkage(self.coefficients)[0]
        return Shrinkage.named_by(prior) if prior else None

    def response(self, label: str, values: Any) -> Response:
        return Continuous(label)

    def classes_named(self, labels: Collection[str], declared: Sequence[Any]) -> Sequence[Any]:
        """For a response of classes, those of a table that has yet to be observed.

        Args:
            labels: Those of the parameters, which may name the classes.
            declared: The categories of the response's column, if it has any.
        """
        return declared

    def default_scales(self, spread: float) -> dict[str, ResolvedPrior]:
        """The family's own positive parameters, with default priors given the response's spread.

        A setting of the same name gives one a `Prior`, a known value, or a formula such as `"~ x"`.
        """
        return {}

    def own_priors(self, spread: float) -> dict[str, ResolvedPrior]:
        """The `default_scales`, and those of any part that is added to the likelihood."""
        return self.default_scales(spread) | {k: own.prior for k, own in self._added.items()}

    def row_noise(self, rows: Rows) -> RowNoise | None:
        """How closely one of these rows measures η, if the family can say."""
        scale = self.noise_scale if self.link_function is IDENTITY else None
        return RowNoise(parameter=scale) if scale else None

    def measurements(self, rows: Rows) -> tuple[Array, RowNoise] | None:
        """What each row alone says η is, and how closely, if that turns on a dispersion."""
        return None

    @property
    def noise_scale(self) -> str | None:
        """The own parameter that is in the response's units, as its default prior shows."""
        narrow, wide = self.default_scales(1.0), self.default_scales(2.0)
        scaled = (k for k in narrow if np.isclose(wide[k].centre(), 2 * narrow[k].centre()))
        return next(scaled, None)

    def default_intercept(self, design: Design, spread: float) -> ResolvedPrior:
        level = self.link_function.level(design.training)
        return ResolvedPrior(pm.Normal, {"mu": level, "sigma": PRIOR_WIDTH * spread})

    @property
    def own_settings(self) -> dict[str, Any]:
        """How each parameter beside the coefficients was set: None if it was not."""
        own = {name: getattr(self, name, None) for name in self.default_scales(1.0)}
        own |= {name: added.setting for name, added in self._added.items()}
        return own | ({"tau": self.shrinkage.tau} if self.shrinkage else {})

    @property
    def fixed(self) -> dict[str, float]:
        """The own parameters that were given as numbers."""
        settings = self.own_settings.items()
        return {k: float(v) for k, v in settings if not isinstance(v, Prior | str | None)}

    @property
    def parameter_formulas(self) -> dict[str, str]:
        """The own parameters that were given as formulas."""
        return {name: text for name, text in self.own_settings.items() if isinstance(text, str)}

    @property
    def known(self) -> dict[str, str | float]:
        """By setting, the columns that come with the response, or one number for all rows."""
        required = {name: getattr(self, name) for name in self.known_columns}
        return required | self._given(self.auxiliary_kinds)

    @property
    def auxiliary_kinds(self) -> dict[str, type[Auxiliary]]:
        of_wrappers = {k: kind for w in self.wrappers for k, kind in w.settings.items() if kind}
        required = {name: Trials if name == "trials" else Auxiliary for name in self.known_columns}
        return {**self.optional_columns, **WEIGHTING, **of_wrappers, **required}

    @property
    def matrices(self) -> Matrices:
        return self._given(MATRIX_SETTINGS)

    def link_of(self, parameter: str) -> Link:
        added = self._added.get(parameter)
        return added.link if added else self.parameter_links.get(parameter, LOG)

    def spread_of(self, parameter: str) -> float:
        """How far a parameter with a formula may be expected to range, under its link."""
        return 1.0

    def label_ending(self, parameter: str | None) -> str:
        """What follows the labels of a parameter's formula, as in `Wind | log(sigma)`."""
        if added := self._added.get(parameter or ""):
            return added.ending
        return f" | {self.link_of(parameter).name}({parameter})" if parameter else ""

    @property
    def ratio(self) -> str | None:
        return self.link_function.ratio

    @property
    def ratios(self) -> Ratios:
        return reduce(lambda inner, o: o.ratios(inner), self.observation.layers, super().ratios)

    def _given(self, names: Iterable[str]) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

    @property
    def _added(self) -> dict[str, OwnParameter]:
        return {k: own for layer in self.observation.layers for k, own in layer.parameters.items()}

    def without_priors(self) -> Self:
        """The same likelihood under default priors, which put no bounds on it."""
        return replace(super().without_priors(), coefficients=None, sd=None)

    def __new__(cls, *positional: Any, **settings: Any) -> Self:
        if "weights" in settings and "weights" not in cls.__dataclass_fields__:
            raise InputError(
                "weights could mean three things. Use counts= if each row stands for so many, "
                "sampling_weights= for a survey, or on Linear se= for known standard errors, which "
                "are 1 / sqrt(weight). For successes out of trials, use Binomial."
            )
        return super().__new__(cls, *positional, **settings)

    def __post_init__(self) -> None:
        super().__post_init__()
        _ = self.link_function  # an unknown one is refused now, and not at the fit
        self._check_wrappers()
        self._check_own_settings()
        self._check_known()
        for name in ("coefficients", "baseline", "sd"):
            if isinstance(value := getattr(self, name), Mapping):
                object.__setattr__(self, name, {str(key): item for key, item in value.items()})
        if not isinstance(self.baseline, dict | None):
            raise InputError(f"baseline must be like {{'column': 'level'}}, not {self.baseline!r}.")
        self._check_priors()
        self._read_matrices()

    def _read_matrices(self) -> None:
        for name, given in self._given(MATRIX_SETTINGS).items():
            if not isinstance(given, Mapping):
                raise InputError(
                    f"{name} must say which column it is for, as in {name}={{'column': table}}, or "
                    f"on the command line --set {name}.column=FILE."
                )
            read = MATRIX_SETTINGS[name]
            matrices = {str(k): read(table, f"{name}[{k!r}]") for k, table in given.items()}
            object.__setattr__(self, name, matrices)

    def _check_wrappers(self) -> None:
        inherited = (w for kind in type(self).__mro__ for w in vars(kind).get("wrappers", ()))
        for wrapper in inherited:
            if wrapper not in self.wrappers and (given := self._given(wrapper.settings)):
                raise InputError(f"{type(self).__name__} takes no {' or '.join(given)}.")
        for layer in self.observation.layers:
            if isinstance(layer, Wrapper):
                Parts([self]).require(layer.title, layer.needs, self.recording_advice)
                layer.check()

    def _check_own_settings(self) -> None:
        for name, setting in self.own_settings.items():
            if not (isinstance(setting, str) and "~" in setting):
                check_scale(name, setting)
            elif response_of(setting) is not None:
                raise InputError(f"The formula for {name} has nothing on its left: '~ x'.")

    def _check_known(self) -> None:
        for name, setting in self.known.items():
            if setting is None:
                raise InputError(f"{type(self).__name__} needs {name}, as in {name}='column'.")
            takes_number = self.auxiliary_kinds[name].takes_number
            is_number = isinstance(setting, Real) and not isinstance(setting, bool)
            if not (
                isinstance(setting, str) or (takes_number and is_number and np.isfinite(setting))
            ):
                kinds = "a column's name or a number" if takes_number else "a column's name"
                raise InputError(f"{name} must be {kinds}, not {setting!r}.")
        if self.strata is not None and self.sampling_weights is None:
            raise InputError(
                "strata is part of a survey's design, so it needs sampling_weights. If all rows "
                "had the same chance, give sampling_weights=1."
            )

    def _check_priors(self) -> None:
        listed_priors("intercept", self.intercept, several=False)
        if self.intercept and self.intercept.law().centre().ndim:
            raise InputError(f"The intercept's prior must be over one number: {self.intercept}.")
        for prior in listed_priors("coefficients", split_shrinkage(self.coefficients)[1]):
            prior.law()  # which refuses a prior that is not one on numbers
        if self.shrinkage and "tau" in self.own_priors(1.0):
            raise InputError(f"{type(self).__name__} has a tau of its own, so it cannot be shrunk.")
        for prior in listed_priors("sd", self.sd):
            if prior is self.sd:  # those by label are checked by the terms that take them
                check_scale("sd", prior)
        if self.cor is not None and getattr(self.cor, "distribution", None) != "LKJ":
            raise InputError(f"cor must be like bz.Prior('LKJ', eta=2), not {self.cor!r}.")
