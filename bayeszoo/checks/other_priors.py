"""A fit's posterior under other priors: by reweighting its draws, or else by fitting again.

The likelihood cancels, so a draw θ has the weight p′(θ) / p(θ). That needs the same unknowns, a
prior p that rules out nothing that p′ allows, and draws that were not moved after sampling.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from pytensor.graph.traversal import ancestors

from bayeszoo._support import pareto
from bayeszoo._support.arrays import Array, evenly_spaced
from bayeszoo.errors import InputError, listing
from bayeszoo.graphs.copying import copied
from bayeszoo.graphs.given_draws import log_densities
from bayeszoo.models.base import Model
from bayeszoo.models.regression.prior_records import priors_record
from bayeszoo.models.regression.priors import Priors
from bayeszoo.posterior.base import Posterior
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.posterior.own.posterior import OwnPosterior
from bayeszoo.priors.prior import Prior
from bayeszoo.priors.resolved import ResolvedPrior, ScaledBy
from bayeszoo.priors.widths import support, widened

# The end of an interval asks more of weights than a mean does. They must have a finite variance,
# and leave this share of the draws' worth: and either so many effective draws, or most that it had.
MAX_K, MIN_SHARE, MIN_SIZE, MOST = 0.5, 0.5, 400, 0.8
# Weights that stay under this many times their mean change too little for those limits to matter.
EVEN = 1.5


@dataclass(frozen=True, eq=False)
class Alternative[P: Posterior]:
    """A posterior whose draws, with any `weights`, are those under some priors.

    Attributes:
        method: `"fitted"`, `"reweighted"` or `"refitted"`.
        pareto_k: Of the weights, also if they were then given up.
        ess: Their effective number of draws, likewise.
    """

    posterior: P
    method: str = "fitted"
    weights: Array | None = None
    pareto_k: float = np.nan
    ess: float = np.nan

    def resampled(self, values: Array) -> Array:
        """A quantity's draws under these priors, from its values at evenly spaced draws, or all.

        They are taken at even steps through the sorted values, which adds no noise.
        """
        if self.weights is None:
            return values
        order = np.argsort(values)
        below = self.weights[evenly_spaced(len(values), len(self.weights))][order].cumsum()
        steps = (np.arange(len(values)) + 0.5) / len(values) * below[-1]
        return values[order[np.searchsorted(below, steps)]]


def can_vary_priors(posterior: FormulaPosterior) -> bool:
    is_regression = posterior.outcome is not None
    return is_regression and posterior.model.priors_record(posterior.design) is not None


def require_regression(posterior: FormulaPosterior) -> None:
    if not can_vary_priors(posterior):
        raise InputError(
            f"Sensitivity needs a regression with the zoo's own kinds of prior, which rules out "
            f"{posterior.model.title}. Fit it again with other settings, and compare."
        )


def unwidened(posterior: FormulaPosterior) -> list[str]:
    """The labels whose priors have no width of their own to change."""
    before, after = (p.model.describe_priors(p.design) for p in (posterior, at_width(posterior, 2)))
    return [label for label in posterior.by_label if before.get(label) == after.get(label)]


def at_width(posterior: FormulaPosterior, factor: float) -> FormulaPosterior:
    """The same draws, beside priors that are so many times as wide."""
    assert posterior.outcome
    record = priors_record(_widened(posterior.outcome.priors, factor))
    return _with_priors(posterior, posterior.model, record)


def with_settings(posterior: FormulaPosterior, settings: object) -> FormulaPosterior:
    """The same draws, beside the model with these settings in place of its own."""
    if not (isinstance(settings, Mapping) and settings and all(type(k) is str for k in settings)):
        raise InputError(
            "Each of priors must be settings of the model, as in priors={'sceptical': "
            f"{{'coefficients': bz.Prior('Normal', mu=0, sigma=1)}}}}, and not {settings!r}."
        )
    assert posterior.outcome
    before = posterior.outcome.family
    model = replace(before, **settings)
    others = [
        name
        for name, value in settings.items()
        if not (name in before.own_settings or is_prior(value))
        and not is_prior(old := getattr(before, name, None))
        and value != old
    ]
    if others or model.parameter_formulas != before.parameter_formulas:
        raise InputError(
            f"Sensitivity varies priors alone, and {listing(others or settings)} would change the "
            "model itself. Fit that model, and compare the two."
        )
    if model.intercept and not posterior.design.formula.intercept:
        raise InputError(f"There is an intercept prior, but {model.formula!r} has no intercept.")
    other = _with_priors(posterior, model, None)
    model.describe_priors(other.design)  # which refuses a prior for an unknown label
    return other


def under(posterior: FormulaPosterior, other: FormulaPosterior) -> Alternative[FormulaPosterior]:
    """The posterior for the priors that `at_width` or `with_settings` gave."""
    if not _can_reweight(posterior, other):
        return Alternative(other.sampled_anew(), "refitted")
    log_weights = _regrouped(other).log_prior - posterior.log_prior
    return _reweighted(posterior, log_weights, other.sampled_anew)


def top_level(posterior: OwnPosterior) -> list[str]:
    """The continuous unknowns whose priors depend on no other. The rest are part of the model."""
    model = posterior.plain_graph_for("Sensitivity")
    return [
        rv.name
        for rv in model.free_RVs
        if rv.dtype.startswith("float")
        and {*model.basic_RVs}.isdisjoint(ancestors(rv.owner.inputs))
    ]


def to_power(posterior: OwnPosterior, power: float) -> Alternative[OwnPosterior]:
    """With the densities of the `top_level` priors raised to a power."""
    names, plain = top_level(posterior), posterior.plain_graph_for("Sensitivity")

    def refit() -> OwnPosterior:
        model = copied(posterior.graph_for("Sensitivity"))
        log_prior = sum(pm.logp(model[k], model[k], warn_rvs=False).sum() for k in names)
        pm.Potential("_power_scaling", (power - 1) * log_prior, model=model)
        return OwnPosterior.sample(model, posterior.options)

    terms = log_densities(plain, [plain[name] for name in names], posterior.stacked)
    log_prior = np.sum([term.reshape(len(term), -1).sum(axis=1) for term in terms], axis=0)
    return _reweighted(posterior, (power - 1) * log_prior, refit)


def _reweighted[P: Posterior](
    posterior: P, log_weights: Array, refit: Callable[[], P]
) -> Alternative[P]:
    if np.isnan(log_weights).any() or not np.isfinite(log_weights.max()):
        return Alternative(refit(), "refitted")
    r_eff = posterior.r_eff_of(posterior.count)
    (weights,), (k,) = pareto.smoothed(log_weights[None], r_eff)
    weights /= weights.mean()
    share = 1 / np.mean(weights**2)
    size = share * posterior.count * min(r_eff, 1)
    is_enough = share >= (MIN_SHARE if size >= MIN_SIZE else MOST)
    if weights.max() <= EVEN or (k <= MAX_K and is_enough):
        return Alternative(posterior, "reweighted", weights, k, size)
    return Alternative(refit(), "refitted", None, k, size)


def is_prior(setting: object) -> bool:
    values = list(setting.values()) if isinstance(setting, Mapping) else [setting]
    return any(isinstance(value, Prior) for value in values)


def _with_priors(
    posterior: FormulaPosterior, model: Model, record: dict[str, Any] | None
) -> FormulaPosterior:
    design = replace(posterior.design, state=replace(posterior.design.state, priors=record))
    return replace(posterior, model=model, design=design)


def _widened(priors: Priors, factor: float) -> Priors:
    """Group effects and shrunk slopes follow their scales, and so are not widened twice."""

    def of_slopes(prior: ResolvedPrior) -> ResolvedPrior:
        is_shrunk = any(isinstance(value, ScaledBy) for value in prior.arguments.values())
        return prior if is_shrunk else widened(prior, factor)

    blocks = tuple(replace(b, prior=of_slopes(b.prior)) for b in priors.slopes.blocks)
    return replace(
        priors,
        slopes=replace(priors.slopes, blocks=blocks),
        intercept=priors.intercept and widened(priors.intercept, factor),
        latent=[
            term.with_priors([widened(prior, factor) for prior in term.priors])
            for term in priors.latent
        ],
        scales={
            name: widened(scale, factor) if isinstance(scale, ResolvedPrior) else scale
            for name, scale in priors.scales.items()
        },
        formulas={name: _widened(own, factor) for name, own in priors.formulas.items()},
    )


def _can_reweight(posterior: FormulaPosterior, other: FormulaPosterior) -> bool:
    assert posterior.outcome
    assert other.outcome
    if posterior.interval_draws is not posterior.stacked:
        return False
    before, after = posterior.outcome, other.outcome
    if (before.labels, before.family.fixed) != (after.labels, after.family.fixed):
        return False
    if _other_unknowns(posterior) != _other_unknowns(other):
        return False
    parts = list(zip(before.priors.parts, after.priors.parts, strict=True))
    terms = (pair for a, b in parts for pair in zip(a.latent, b.latent, strict=True))
    # Under another centring, the same variable is the scale of other effects.
    return all(np.array_equal(a.centring, b.centring) for a, b in terms) and all(
        np.all(old[0] <= new[0]) and np.all(new[1] <= old[1])
        for a, b in parts
        for old, new in zip(_supports(a), _supports(b), strict=True)
    )


def _slope_blocks(posterior: FormulaPosterior) -> Iterator[tuple[str, Array]]:
    """Draws of the variables among which its priors divide the slopes."""
    assert posterior.outcome
    for slopes in (part.slopes for part in posterior.outcome.priors.parts):
        for block in slopes.blocks:
            flat = posterior.stacked[slopes.name].reshape(posterior.count, -1)
            yield slopes.variable_at(block.positions.flat[0]), flat[:, block.positions]


def _regrouped(posterior: FormulaPosterior) -> FormulaPosterior:
    """With those variables among its draws."""
    chains = posterior.options.chains, posterior.options.draws
    blocks = {
        name: (
            ["chain", "draw", *(f"{name}_axis_{i}" for i in range(1, values.ndim))],
            values.reshape(*chains, *values.shape[1:]),
        )
        for name, values in _slope_blocks(posterior)
    }
    draws = posterior.idata["posterior"].to_dataset().assign(blocks)
    return replace(posterior, idata=xr.DataTree.from_dict({"posterior": draws}))


def _other_unknowns(posterior: FormulaPosterior) -> dict[str, tuple[int, ...] | None]:
    """Those beside the slopes. A horseshoe's local scales belong to particular slopes."""
    assert posterior.outcome
    slopes, parts = dict(_slope_blocks(posterior)), posterior.outcome.priors.parts
    blocks = {
        part.slopes.variable_at(block.positions.flat[0]): tuple(block.positions.flat)
        for part in parts
        for block in part.slopes.blocks
    }
    return {
        rv.name: next((at for name, at in blocks.items() if rv.name.startswith(f"_{name}_")), None)
        for rv in posterior.prior_graph.free_RVs
        if rv.name not in slopes
    }


def _supports(priors: Priors) -> Iterator[tuple[Any, Any]]:
    """Those of the slopes, as two vectors, and then of each other parameter."""
    ends = np.empty((2, int(np.prod(priors.slopes.shape))))
    for block in priors.slopes.blocks:
        ends[0, block.positions], ends[1, block.positions] = support(block.prior)
    yield ends[0], ends[1]
    scales = [priors.scales[name] for name in sorted(priors.scales)]
    for prior in [priors.intercept, *scales, *(p for t in priors.latent for p in t.priors)]:
        if isinstance(prior, ResolvedPrior):
            yield support(prior)
