"""Which of several fits predicts best, by leave-one-out."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import arviz_stats as azs
import numpy as np
import pandas as pd
import scipy
import xarray as xr
from matplotlib.figure import Figure

from bayeszoo._support.arrays import Array
from bayeszoo._support.display import Tabular
from bayeszoo._support.pareto import MAX_K
from bayeszoo._support.process_settings import computation
from bayeszoo._support.text import counted
from bayeszoo.diagnostics.loo import BUDGET, Loo, unreliable_rows
from bayeszoo.errors import InputError, listing, require_count
from bayeszoo.figures.forest import differences
from bayeszoo.fitting import Fit, JointFit, PyMCFit, inside
from bayeszoo.posterior.base import Posterior
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.posterior.joint.posterior import JointPosterior
from bayeszoo.posterior.left_out.results import group_labels, group_of_each_row, loo_of
from bayeszoo.properties import Property
from bayeszoo.selection.comparable import log_jacobians
from bayeszoo.selection.names import by_formula

# Below this, a difference in elpd is too small for its standard error to be relied on.
SMALL_DIFFERENCE = 4.0
# With fewer groups than these, a clear lead takes more than two standard errors.
FEW_GROUPS = 20
LONG_NAME = 50

type AnyFit = Fit | JointFit | PyMCFit


@dataclass(frozen=True, eq=False, repr=False)
class ModelComparison(Tabular):
    """The result of `compare_models`.

    Attributes:
        table: By name, the best first: `elpd` and its `se`; `elpd_diff` from the best, with
            `diff_se`; the stacking `weight`; `p`, the effective parameters; `high_k`, the rows
            whose estimate is still unreliable after any repairs; and `ok`.
        fits: The fits, by name.
        notes: What the table says, what was repaired, and any reason to doubt it.
        groups: The column whose groups were left out whole, if any.
    """

    table: pd.DataFrame
    fits: Mapping[str, AnyFit]
    notes: tuple[str, ...]
    groups: str | None = None

    @property
    def ok(self) -> bool:
        """Whether every fit's draws and leave-one-out estimates can be trusted."""
        return bool(self.table["ok"].all())

    def _shown(self) -> tuple[pd.DataFrame, Sequence[str]]:
        """Long names would push the figures out of sight, so they go in a key."""
        if max(len(str(name)) for name in self.table.index) <= LONG_NAME:
            return self.table, self.notes
        key = [f"({rank}) {name}" for rank, name in enumerate(self.table.index, 1)]
        return self.table.set_axis([line.split()[0] for line in key]), [*key, "", *self.notes]

    def plot(self) -> Figure:
        """Each model's difference from the best, with two standard errors either side."""
        label = "elpd less the best, ± 2 standard errors"
        return differences(self.table["elpd_diff"], self.table["diff_se"], label)


@computation
def compare_models(
    fits: Mapping[str, AnyFit] | Sequence[AnyFit],
    *,
    groups: str | pd.Series | None = None,
    budget: int = BUDGET,
) -> ModelComparison:
    """Rank fits of the same rows by their expected log predictive density (elpd).

    Fits of a transformed response, such as `log(y)` beside `y`, are put on the column's own scale.

    Each elpd is that of `fit.loo()`, with its repairs. The weights are those of stacking,
    which maximises Σᵢ log Σₖ weightₖ exp(elpdᵢₖ) over rows i and models k (Yao and others 2018,
    Bayesian Analysis 13(3)).

    Args:
        fits: Two or more, in a dict by name, or in a list to be named by their formulas. A PyMC
            model must observe the same values in the same order, and fits of a `Joint` must all be
            of the same responses.
        groups: Leave out whole groups, as `fit.loo` does. One fit's having the column is enough.
        budget: The most work that each fit's repairs may take, in refits.

    Returns:
        A `table` of the fits, the best first, with `notes` on whether the lead is clear.

    Example:
        ```python
        cars = bz.dataset("auto")
        line = bz.fit(bz.Linear("mpg ~ weight"), cars, seed=1)
        parabola = bz.fit(bz.Linear("mpg ~ poly(weight, 2)"), cars, seed=1)
        print(bz.compare_models([line, parabola]))
        ```
    """
    require_count("budget", budget, 0)
    fits = _named(fits)
    posteriors: dict[str, Posterior] = {name: inside(fit) for name, fit in fits.items()}
    formulas = [p for p in posteriors.values() if isinstance(p, FormulaPosterior)]
    for formula in formulas:
        formula.require("compare_models", Property.TRUE_LIKELIHOOD, "Use bz.cross_validate.")
    joints = {k: p for k, p in posteriors.items() if isinstance(p, JointPosterior)}
    jacobians = _of_whole_rows(joints, fits) if joints else log_jacobians(posteriors)
    if groups is None:
        loos, by_row, jacobians = _by_observation(posteriors, jacobians, budget)
    else:
        loos, by_row, jacobians = _by_group(posteriors, jacobians, groups, budget)
    if len({len(values) for values in by_row.values()}) > 1:
        counts = ", ".join(f"{name}: {len(values):,}" for name, values in by_row.items())
        raise InputError(
            f"These models split the same data into different numbers of observations ({counts}), "
            "so leaving one out means something else in each."
        )
    scored = np.all([values["elpd"].notna() for values in by_row.values()], axis=0)
    if not scored.any():
        raise InputError("No row is complete for all these models. Use bz.cross_validate.")
    pointwise = pd.DataFrame({k: by_row[k]["elpd"] + jacobians[k] for k in fits})[scored]
    gaps = pointwise.sub(pointwise[pointwise.sum().idxmax()], axis="index")
    root_n = np.sqrt(len(pointwise))
    table = pd.DataFrame(
        {
            "elpd": pointwise.sum(),
            "se": root_n * pointwise.std(),
            "elpd_diff": gaps.sum(),
            "diff_se": root_n * gaps.std(),
            "weight": _stacking_weights(pointwise),
            "p": {name: values["p"][scored].sum() for name, values in by_row.items()},
            "high_k": {name: len(unreliable_rows(loo)) for name, loo in loos.items()},
            "ok": {name: loos[name].ok and posteriors[name].sampling_verdict.ok for name in fits},
        }
    )
    table = table.sort_values("elpd", ascending=False).rename_axis("model")
    notes = _conclusion(table, np.inf if groups is None else len(pointwise))
    if not scored.all():
        notes.append(
            f"All are scored on the {counted(int(scored.sum()), 'row')} in which none imputed a "
            "value. bz.cross_validate scores the others too."
        )
    notes += dict.fromkeys(loo._caveat for loo in loos.values() if loo._caveat)
    if any(np.any(jacobian) for jacobian in jacobians.values()):
        notes.append("Transformed responses are compared on the scale of the column itself.")
    for name, fit in fits.items():
        omissions = inside(fit).outline.omissions if isinstance(fit, PyMCFit) else ()
        loo, failures = loos[name], posteriors[name].sampling_verdict.failures
        remarks = (failures, loo.repairs, loo.doubts, *omissions)
        notes += [f"{name}: {remark}" for remark in remarks if remark]
    column = None if groups is None else str(pointwise.index.name)
    return ModelComparison(table, fits, tuple(notes), column)


def _named(fits: Mapping[str, AnyFit] | Sequence[AnyFit]) -> dict[str, AnyFit]:
    if not isinstance(fits, Mapping | list | tuple) or len(fits) < 2:
        raise InputError(
            "compare_models takes two or more fits, as [fit_a, fit_b], or by name: "
            "{'a': fit_a, 'b': fit_b}."
        )
    if isinstance(fits, Mapping):
        return {str(k) if isinstance(k, tuple) else k: fit for k, fit in fits.items()}
    return dict(zip(by_formula([inside(fit) for fit in fits]), fits, strict=True))


# By name: leave-one-out, its `elpd` and `p` on lines that all fits share, and their Jacobians.
type _Scores = tuple[dict[str, Loo], dict[str, pd.DataFrame], dict[str, Array | float]]


def _by_observation(
    posteriors: Mapping[str, Posterior], jacobians: dict[str, Array | float], budget: int
) -> _Scores:
    if formulas := [p for p in posteriors.values() if isinstance(p, FormulaPosterior)]:
        parts = _same_observations(formulas)
        jacobians = {k: np.bincount(parts, j) if np.ndim(j) else j for k, j in jacobians.items()}
    loos = {name: loo_of(posterior, None, budget) for name, posterior in posteriors.items()}
    return loos, {k: _on_every_row(loo, posteriors[k]) for k, loo in loos.items()}, jacobians


def _by_group(
    posteriors: Mapping[str, Posterior],
    jacobians: dict[str, Array | float],
    groups: str | pd.Series,
    budget: int,
) -> _Scores:
    labels = {name: group_labels(p, groups, posteriors.values()) for name, p in posteriors.items()}
    (first, names), *others = ((k, group_of_each_row(p, labels[k])) for k, p in posteriors.items())
    if odd := [name for name, own in others if not np.array_equal(own, names)]:
        raise InputError(
            f"{first!r} and {odd[0]!r} have different values of {labels[first].name!r}. Give "
            "groups= a Series, which then serves for all."
        )
    loos = {name: loo_of(posterior, labels[name], budget) for name, posterior in posteriors.items()}
    index = loos[first].pointwise.index
    by_group = {name: loo.pointwise.loc[index, ["elpd", "p"]] for name, loo in loos.items()}
    return loos, by_group, {k: np.bincount(index.get_indexer(names), jacobians[k]) for k in loos}


def _of_whole_rows(
    joints: Mapping[str, JointPosterior], names: Collection[str]
) -> dict[str, Array | float]:
    """As `log_jacobians`, summed over each row's responses."""
    parts = {
        name: {frozenset(p.design.formula.response_columns): k for k, p in joint.fitted.items()}
        for name, joint in joints.items()
    }
    (first, columns), *_ = parts.items()
    if odd := [name for name in names if parts.get(name, {}).keys() != columns.keys()]:
        responses = joints[first].responses
        raise InputError(
            f"{first!r} is of {listing(responses)}, and {odd[0]!r} is not, so they cannot be "
            f"compared. Pick a response that they share, as in fit[{responses[0]!r}]."
        )
    totals = {name: np.zeros(len(joint.observations)) for name, joint in joints.items()}
    for key in columns:
        own = {name: joint.fitted[parts[name][key]] for name, joint in joints.items()}
        for name, jacobian in log_jacobians(own).items():
            totals[name][joints[name].structure.positions[parts[name][key]]] += jacobian
    return dict(totals)


def _same_observations(posteriors: list[FormulaPosterior]) -> Array:
    first, *others = (posterior.observation_of_row for posterior in posteriors)
    if not all(np.array_equal(first, other) for other in others):
        raise InputError(
            "With unstr(), leave-one-out leaves out whole people, but these models do not all "
            "leave out the same rows together. Give groups= the column of the people."
        )
    return first


def _on_every_row(loo: Loo, posterior: Posterior) -> pd.DataFrame:
    """By position, `elpd` and `p`, which are missing for a row with an imputed value."""
    table = loo.pointwise[["elpd", "p"]].reset_index(drop=True)
    if not isinstance(posterior, FormulaPosterior):
        return table
    every = np.unique(posterior.observation_of_row)
    return table.set_axis(every[posterior.scored]).reindex(every)


def _stacking_weights(pointwise: pd.DataFrame) -> pd.Series:
    # Weights ignore a constant on any row, and without one the densities could underflow.
    shifted = pointwise.sub(pointwise.max(axis=1), axis="index").clip(lower=-300)
    unused = {"se": 0.0, "p": 0.0, "n_samples": 0, "warning": False, "good_k": MAX_K}
    results = {
        place: azs.ELPDDataLOO(
            elpd=values.sum(),
            elpd_i=xr.DataArray(values.to_numpy(), dims="row"),
            n_data_points=len(values),
            scale="log",
            **unused,
        )
        for place, (_, values) in enumerate(shifted.items())
    }
    with np.errstate(all="ignore"):
        weights = azs.compare(results, method="stacking", round_to="none")["weight"]
    return weights.sort_index().set_axis(pointwise.columns)


def _conclusion(table: pd.DataFrame, groups: float) -> list[str]:
    """A standard error from few groups is itself uncertain, so Student's t stands in for two."""
    best, others = table.index[0], table.iloc[1:]
    errors = scipy.special.stdtrit(groups - 1, scipy.special.ndtr(2)) if groups < FEW_GROUPS else 2
    is_close = -others["elpd_diff"] < np.maximum(errors * others["diff_se"], SMALL_DIFFERENCE)
    close = [str(name) for name in others.index[is_close]]
    mark = "; " if any("," in name for name in close) else ", "
    lead = "by more than two standard errors"
    lead = f"but not clearly better than {mark.join(close)}" if close else lead
    few = f"With only {groups} groups, a clear lead takes {errors:.1f} standard errors."
    return [f"{best} predicts best, {lead}.", *[few] * (groups < FEW_GROUPS)]
