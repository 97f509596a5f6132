"""Bayesian additive regression trees."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, NoReturn

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr

from bayeszoo._support import limits
from bayeszoo._support.arrays import Array
from bayeszoo.data.design import Design
from bayeszoo.data.rows import Rows
from bayeszoo.data.state import State
from bayeszoo.errors import InputError, require_count
from bayeszoo.findings import Finding
from bayeszoo.graphs.problem import Problem
from bayeszoo.models.bart.forests import Forest
from bayeszoo.models.bart.predictor import TreePredictor, likelihood
from bayeszoo.models.bart.priors import SHAPE, SPLIT_CHANCE, TreePriors, split_chances
from bayeszoo.models.bart.tree_sampler import TreeSampler
from bayeszoo.models.base import DRAW, Model
from bayeszoo.predictor import Predictor
from bayeszoo.properties import Property

MIN_ROWS = 3
_LIKELIHOODS = {
    "identity": "y ~ Normal(η, sigma)",
    "probit": "y ~ Bernoulli(Φ(η))",
    "logit": "y ~ Bernoulli(logistic(η))",
}


@dataclass(frozen=True, kw_only=True)
class BART(Model):
    """A number or one of two classes, from a sum of small trees. Needs `bayeszoo[bart]`.

        η = Σⱼ treeⱼ(x);    y ~ Normal(η, sigma), or for classes Bernoulli(Φ(η))

    These are Bayesian additive regression trees (Chipman and others, doi:10.1214/09-AOAS285),
    sampled by stochtree. They find curves and interactions unaided. The summary gives each
    column's `importance`, which is its share of the splits.

    Attributes:
        trees: How many are summed. More take longer, and their chains agree better.

    Example:
        ```python
        fit = bz.fit(bz.BART("mpg ~ weight + year"), bz.dataset("auto"), seed=1)
        ```
    """

    trees: int = 50

    equation = "η = a sum of trees; y ~ Normal(η, sigma), or for classes Bernoulli(Φ(η))"
    loo_caveat = (
        "Trees adapt to single rows in ways that reweighting their draws cannot undo, so this may "
        "be too hopeful. Confirm it with bz.cross_validate."
    )
    properties = (
        Property.TRUE_LIKELIHOOD
        | Property.INDEPENDENT_ROWS
        | Property.PARAMETRIC
        | Property.FULL_DISTRIBUTION
        | Property.CONDITIONAL
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        require_count("trees", self.trees, 5)

    def design(self, data: object, saved: State | None = None) -> Design:
        design = self._design(data, saved)
        design.require_columns_alone("BART", response=True)
        if len(getattr(design.response, "levels", ())) > 2 or not np.ptp(design.training.response):
            raise InputError("BART's response must be a number that varies, or two classes.")
        return design

    def design_findings(self, design: Design) -> Iterable[Finding]:
        response = design.formula.response
        if response and not design.response.names and len(np.unique(design.training.response)) == 2:
            yield Finding(
                "classes_as_numbers",
                f"{response.label!r} has only two values, but was fitted as a number with normal "
                f"noise. For the chance of each, write C({response.source}) on the left of '~'.",
            )

    def build(self, design: Design, rows: Rows) -> pm.Model:
        """The likelihood, given a sum of trees that PyMC can neither draw nor weigh."""
        priors = TreePriors.of(design)
        with pm.Model(model=None) as model:
            x, sigma = pm.Data("predictors", rows.predictors), None
            eta = pm.CustomDist("eta", x, logp=_no_prior, random=_no_prior, signature="(n,p)->(n)")
            if priors.noise_scale is not None:
                scale = priors.noise_scale * priors.unit**2
                sigma = pt.sqrt(pm.InverseGamma("variance", SHAPE, scale))
            elif priors.link == "probit":
                eta = pm.logcdf(pm.Normal.dist(), eta) - pm.logcdf(pm.Normal.dist(), -eta)
            y = pm.Data("response", rows.response.astype(float))
            model.register_rv(likelihood(eta, sigma), "y", observed=y)
        return model

    def problem(self, design: Design, rows: Rows) -> Problem:
        if len(rows) < MIN_ROWS:
            raise InputError(f"BART needs at least {MIN_ROWS} rows.")
        size, advice = len(rows) * self.trees, "Take fewer trees, or a sample of the rows."
        limits.require_within(limits.STORED_NUMBERS, size, "Rows × trees", advice)
        settings = split_chances(design), self.trees, TreePriors.of(design)
        sampler = partial(TreeSampler, rows.predictors, rows.response, *settings)
        return Problem(self.build(design, rows), supplied_sampler=sampler)

    def draws_in(self, idata: xr.DataTree) -> dict[str, Array]:
        """A chain keeps only some of its forests, and each stands for a run of its draws."""
        draws, length = super().draws_in(idata), idata["posterior"].sizes["draw"]
        group = idata[idata.attrs["sampler"]]
        stored = Forest(*(group[name].values for name in ("size", "column", "value")))
        forests = np.array(stored.split(self.trees)).reshape(len(draws[DRAW]) // length, -1)
        return draws | {
            "forest": forests[:, np.arange(length) * forests.shape[1] // length].ravel()
        }

    def labels(self, design: Design) -> dict[str, list[str]]:
        labels = {"importance": [f"importance[{label}]" for label in design.labels]}
        return labels if design.response.names else labels | {"sigma": ["sigma"]}

    def priors_record(self, design: Design) -> dict[str, Any]:
        return asdict(TreePriors.of(design))

    def equations(self, design: Design) -> list[str]:
        return [_LIKELIHOODS[TreePriors.of(design).link], f"η = a sum of {self.trees} trees"]

    def describe_priors(self, design: Design) -> dict[str, str]:
        priors = TreePriors.of(design)
        splitting = f"a node at depth d splits with chance {SPLIT_CHANCE} / (1 + d)²"
        if priors.leaf_scale is None:
            described = {"trees": f"{self.trees}; {splitting}"}
        else:
            described = {
                "each tree": f"a shape in which {splitting}",
                "each leaf": f"Normal(mu={priors.level / self.trees:.4g}, sigma=tau)",
                "tau²": _inverse_gamma(priors.leaf_scale * priors.unit**2 / self.trees),
            }
        if priors.noise_scale is not None:
            described["sigma²"] = _inverse_gamma(priors.noise_scale * priors.unit**2)
        return described

    def reading(self, design: Design) -> str:
        return "A column's importance is its share of all the trees' splits. It has no direction."

    def prior_draws(self, design: Design, count: int, rng: np.random.Generator) -> dict[str, Array]:
        _no_prior()

    def predictor(self, design: Design, draws: Mapping[str, Array]) -> Predictor:
        return TreePredictor(TreePriors.of(design), draws)


def _no_prior(*arguments: object, **options: object) -> NoReturn:
    raise InputError("BART's trees can be neither drawn from their prior nor weighed by it.")


def _inverse_gamma(scale: float) -> str:
    return f"InverseGamma(alpha={SHAPE:g}, beta={scale:.4g})"
