"""Gaussian process regression."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

from bayeszoo._support.arrays import Array
from bayeszoo.data.design import Design
from bayeszoo.data.responses import Continuous
from bayeszoo.data.rows import Rows
from bayeszoo.data.state import State
from bayeszoo.errors import InputError, require_choice
from bayeszoo.findings import Finding
from bayeszoo.gaussian import LOG_TAU
from bayeszoo.graphs.graph import Tensor
from bayeszoo.graphs.problem import Problem
from bayeszoo.graphs.simulation import AllFixed
from bayeszoo.graphs.stationary import StationaryLogDensity
from bayeszoo.models.base import DRAW, Model
from bayeszoo.models.gp import kernels
from bayeszoo.models.gp.covariance import Covariance, Hyperparameter
from bayeszoo.models.gp.inducing_grid import EXACT_ROWS, InducingPoints
from bayeszoo.models.gp.predictor import ProcessPredictor
from bayeszoo.priors.prior import Prior, check_scale
from bayeszoo.priors.resolved import PRIOR_WIDTH, ResolvedPrior, declared
from bayeszoo.properties import Property

# The most variance that a grid may miss, as a share of the noise's.
MAX_INTERPOLATION_ERROR = 0.1


@dataclass(frozen=True, kw_only=True)
class GaussianProcess(Model):
    """A number that is a smooth function of the columns, plus normal noise.

        y ~ Normal(f(x), sigma),    f ~ GaussianProcess(mean, kernel)

    The function is integrated out, so only the kernel's settings, the mean and `sigma` are sampled.
    Above 1,000 rows, f is approximated on a grid, which allows one or two columns.

    Attributes:
        kernel: From `bz.kernels`.
        sigma: The noise's standard deviation: a prior, or a known number. Zero interpolates, and
            is the default if the kernel has `WhiteNoise`.
        mean: `"constant"`, `"zero"` or `"linear"`.

    Example:
        ```python
        model = bz.GaussianProcess("mpg ~ weight", kernel=bz.kernels.Matern(nu=1.5))
        fit = bz.fit(model, bz.dataset("auto"), seed=1)
        ```
    """

    kernel: kernels.Kernel = field(default=kernels.Gaussian())
    sigma: Prior | float | None = None
    mean: str = "constant"

    equation = "y ~ Normal(f(x), sigma)"
    properties = (
        Property.TRUE_LIKELIHOOD
        | Property.CONDITIONAL
        | Property.FULL_DISTRIBUTION
        | Property.SMOOTH_PREDICTIONS
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("mean", self.mean, ("constant", "zero", "linear"))
        if not isinstance(self.kernel, kernels.Kernel):
            raise InputError(f"kernel must be like bz.kernels.Matern(nu=1.5), not {self.kernel!r}.")
        if self.sigma != 0:
            check_scale("sigma", self.sigma)

    def design(self, data: object, saved: State | None = None) -> Design:
        design = self._design(
            data,
            saved,
            response=_continuous,
            reserved=("sigma", "amplitude", "length", "period", "value"),
        )
        design.require_columns_alone("GaussianProcess", response=True)
        rows = design.training
        if not (np.ptp(rows.response) or self.sigma is not None):
            raise InputError(f"The response {design.response.label!r} does not vary.")
        if self.sigma == 0 and not self._has_white_noise:
            distinct_inputs = np.unique(rows.predictors, axis=0)
            distinct_rows = np.unique(np.c_[rows.predictors, rows.response], axis=0)
            if len(rows) > EXACT_ROWS or len(distinct_inputs) < len(distinct_rows):
                raise InputError(
                    f"sigma=0 needs at most {EXACT_ROWS:,} rows, and one response for each input. "
                    "Allow some noise."
                )
        return design

    def build(self, design: Design, rows: Rows) -> pm.Model:
        return self._graph(design, rows, quick=False)

    def problem(self, design: Design, rows: Rows) -> Problem:
        model = self._graph(design, rows, quick=True)
        return Problem(model, closed_form=None if model.free_RVs else partial(AllFixed, model))

    def labels(self, design: Design) -> dict[str, list[str]]:
        labels = {"Intercept": ["Intercept"]} if self.mean != "zero" else {}
        if self.mean == "linear":
            labels["coefficients"] = list(design.labels)
        inferred = [
            h for h in self._hyperparameters(design) if isinstance(h.setting, ResolvedPrior)
        ]
        return labels | {h.name: [h.label] for h in inferred}

    def predictor(self, design: Design, draws: Mapping[str, Array]) -> ProcessPredictor:
        rows = design.training
        return self._process(design, draws, InducingPoints.of(rows.predictors, rows.response))

    def prior_predictor(self, design: Design, draws: Mapping[str, Array]) -> ProcessPredictor:
        return self._process(design, draws, None)

    def curves(self, design: Design) -> dict[str, list[str]]:
        return dict.fromkeys(
            self._covariance(design).summand_titles, design.formula.predictor_columns
        )

    def equations(self, design: Design) -> list[str]:
        inputs = ", ".join(design.labels)
        prior = f"f ~ GaussianProcess({self.mean} mean, {self.kernel!r})"
        return [f"y = {design.response.label}; x = {inputs}", self.equation, prior]

    def reading(self, design: Design) -> str:
        return (
            f"An amplitude is how far the curve strays from its mean, in the units of "
            f"{design.response.label}. A length is the distance over which it changes."
        )

    def describe_priors(self, design: Design) -> dict[str, str]:
        level, slopes = self._mean_priors(design)
        described = {} if self.mean == "zero" else {"Intercept": level.describe()}
        if self.mean == "linear":
            described["Intercept"] += ", with the predictors at their means"
            described |= {label: slopes.describe(i) for i, label in enumerate(design.labels)}
        for h in self._hyperparameters(design):
            described[h.label] = (
                h.setting.describe()
                if isinstance(h.setting, ResolvedPrior)
                else f"fixed at {h.setting:g}"
            )
        return described

    def prior_scores(self, design: Design, draws: Mapping[str, Array]) -> dict[str, Array]:
        scores = {
            h.label: h.setting.scale_scores(draws[h.name])
            for h in self._hyperparameters(design)
            if isinstance(h.setting, ResolvedPrior)
        }
        return {label: z for label, z in scores.items() if z is not None}

    def without_priors(self) -> "GaussianProcess":
        sigma = None if isinstance(self.sigma, Prior) else self.sigma
        return replace(self, sigma=sigma, kernel=self.kernel.without_priors())

    def design_findings(self, design: Design) -> Iterable[Finding]:
        if len(design.training) > EXACT_ROWS:
            yield Finding(
                "basis_approximation",
                f"With over {EXACT_ROWS:,} rows, the function is approximated by a spline basis on "
                "the box that the data span. It misses changes finer than its grid.",
            )

    def fatal_findings(self, design: Design, draws: Mapping[str, Array]) -> Iterable[Finding]:
        x, y = design.training.predictors, design.training.response
        if len(y) <= EXACT_ROWS:
            return
        inducing = InducingPoints.of(x, y)
        few = {name: v[:: len(v) // 5 + 1] for name, v in draws.items()}
        error = self._process(design, few, inducing).interpolation_error(x[:: len(x) // 200])
        if error > MAX_INTERPOLATION_ERROR or inducing.misses_structure(x, y):
            yield Finding(
                "basis_too_coarse",
                "The function changes too quickly for the basis approximation. Fit a narrower "
                f"range, at most {EXACT_ROWS:,} of the rows, or a smoother kernel.",
                fatal=True,
            )

    @property
    def _has_white_noise(self) -> bool:
        return any(isinstance(leaf, kernels.WhiteNoise) for leaf in self.kernel.leaves)

    def _spread(self, design: Design) -> float:
        y = design.training.response
        return float(np.sqrt(np.mean(y**2)) if self.mean == "zero" else y.std()) or 1.0

    def _covariance(self, design: Design) -> Covariance:
        rows = design.training
        return Covariance(
            self.kernel, rows.predictors, design.labels, rows.response, self._spread(design)
        )

    def _hyperparameters(self, design: Design) -> list[Hyperparameter]:
        typical = (design.training.response.std() or 1.0) / 4
        sigma: ResolvedPrior | float = ResolvedPrior(
            pm.LogNormal, {"mu": np.log(typical), "sigma": 1.5}
        )
        if isinstance(self.sigma, Prior):
            sigma = self.sigma.law()
        elif self.sigma is not None or self._has_white_noise:
            sigma = self.sigma or 0.0
        return [*self._covariance(design).hyperparameters, Hyperparameter("sigma", "sigma", sigma)]

    def _mean_priors(self, design: Design) -> tuple[ResolvedPrior, ResolvedPrior]:
        width = PRIOR_WIDTH * self._spread(design)
        level = ResolvedPrior(pm.Normal, {"mu": design.training.response.mean(), "sigma": width})
        return level, ResolvedPrior(pm.Normal, {"mu": 0.0, "sigma": width / design.scales})

    def _process(
        self, design: Design, draws: Mapping[str, Array], inducing: InducingPoints | None
    ) -> ProcessPredictor:
        fixed = {
            h.name: h.setting
            for h in self._hyperparameters(design)
            if not isinstance(h.setting, ResolvedPrior)
        }
        inferred = {name: draws[name] for name in self.labels(design)}
        return ProcessPredictor(
            self._covariance(design), inducing, {**fixed, **inferred}, len(draws[DRAW])
        )

    def _graph(self, design: Design, rows: Rows, quick: bool) -> pm.Model:
        """With `quick`, the same density through one operation that works on distinct lags."""
        inducing, covariance = (
            InducingPoints.of(rows.predictors, rows.response),
            self._covariance(design),
        )
        centred = inducing.inputs - design.means
        with pm.Model(
            model=None, coords={"term": list(design.labels)}, check_bounds=False
        ) as model:
            values = {}
            for item in self._hyperparameters(design):
                values[item.name] = declared(item.name, item.setting)
                if item.start:
                    model.set_initval(values[item.name], item.start)
            x, y = pm.Data("inputs", centred), pm.Data("response", inducing.values)
            mean, noise = self._declare_mean(design), covariance.noise(values)
            pattern = pm.Data("noise_pattern", inducing.pattern)
            if quick:
                lags, index = map(pytensor.shared, inducing.lags)
                kernel = sum(covariance.at_lags(values, lags))
                pm.Potential(
                    "y", StationaryLogDensity()(kernel, noise, y - mean(x), index, pattern)
                )
            else:
                process = pm.gp.Marginal(mean_func=mean, cov_func=covariance.of_function(values))
                errors = pm.gp.cov.Covariance(covariance.columns)
                errors.full = lambda *_: noise * pattern
                process.marginal_likelihood("y", x, y, sigma=errors, jitter=0.0)
            if inducing.axes:
                facts = (inducing.surplus, inducing.squares, inducing.log_volume)
                surplus, squares, volume = (pytensor.shared(np.float64(fact)) for fact in facts)
                pm.Potential(
                    "off_grid", volume - (surplus * (pt.log(noise) + LOG_TAU) + squares / noise) / 2
                )
        return model

    def _declare_mean(self, design: Design) -> pm.gp.mean.Mean:
        level, slopes = self._mean_priors(design)
        if self.mean == "zero":
            return pm.gp.mean.Zero()
        if self.mean == "constant":
            return pm.gp.mean.Constant(level.declare("Intercept"))
        at_means: Tensor = level.declare("_level")
        coefficients = slopes.declare("coefficients", dims="term")
        pm.Deterministic("Intercept", at_means - pm.Data("means", design.means) @ coefficients)
        return pm.gp.mean.Linear(coefficients, at_means)


def _continuous(label: str, values: object) -> Continuous:
    return Continuous(label)
