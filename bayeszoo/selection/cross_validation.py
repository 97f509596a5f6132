"""Which of several models and baselines predicts held-out rows best."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import pandas as pd
from matplotlib.figure import Figure

from bayeszoo._support.display import Tabular
from bayeszoo._support.process_settings import computation
from bayeszoo._support.text import counted, numbered
from bayeszoo.classical.baselines import Baseline
from bayeszoo.errors import InputError, require_choice
from bayeszoo.figures.forest import differences
from bayeszoo.inference.sampling import Options
from bayeszoo.models.base import Model
from bayeszoo.posterior.fitted import require_one_response
from bayeszoo.samplers.base import Sampler
from bayeszoo.selection.candidates import Candidate, Candidates
from bayeszoo.selection.folds import CrossValidator
from bayeszoo.selection.forecasts import weights_of
from bayeszoo.selection.scores import GAINS, all_metrics, by_row, standard_errors, weighted_means
from bayeszoo.selection.splits import Folds, Splits


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation(Tabular):
    """The result of `cross_validate`.

    Attributes:
        table: By name, the best first: each metric with its `_se`; `diff` from the best in the
            ranking `metric`, with `diff_se`; and whether every fold's draws were `ok`.
        scores: Every metric of `score`, over all the held-out rows together.
        predictions: By model and row, with the `fold` that held it out.
        notes: What the table says, and any reason to doubt it.
    """

    table: pd.DataFrame
    metric: str
    scores: pd.DataFrame
    predictions: pd.DataFrame
    notes: tuple[str, ...]

    @property
    def ok(self) -> bool:
        """Whether the draws of every model passed their checks in every fold."""
        return bool(self.table["ok"].all())

    def plot(self) -> Figure:
        """Each model's difference from the best, with two standard errors either side."""
        label = f"difference in {self.metric} from the best, ± 2 standard errors"
        return differences(self.table["diff"], self.table["diff_se"], label)


@computation
def cross_validate(
    models: Candidate | Sequence[Candidate] | Mapping[str, Candidate],
    data: pd.DataFrame,
    *,
    folds: Folds = 5,
    stratify: bool = True,
    groups: str | None = None,
    metric: str | None = None,
    sampler: str | Sampler = "auto",
    draws: int = 1000,
    chains: int = 4,
    seed: int | None = None,
    cores: int | None = None,
    progress: bool | None = None,
) -> CrossValidation:
    """Refit models and baselines on the same folds, and score them on the rows held out.

    Standard errors are over rows, or groups. They leave out the variation between training sets.
    If any model has `sampling_weights`, the scores of all count the rows by them.
    Each fit takes `sampler`, `draws` and `chains` as `fit` does, and `seed` also fixes the folds.

    Args:
        models: One, a list, or a dict by name. All must have the same response.
        data: The table. Only rows that are complete for every model are used.
        folds: A number of folds, a share such as 0.25 for one holdout, or `"loo"` to leave out
            each row or group in turn. With `ar()` or `rw()` in any model they go forward in time,
            and with `gp()` or `car()` they hold out blocks of space.
        stratify: Whether folds keep the classes' shares. A holdout of groups cannot.
        groups: A column whose groups are never split between training and testing. By default, a
            survey's clusters. They take the place of any blocks.
        metric: To rank by: `"mse"` (the default) or `"mae"`; for classes `"error_rate"` (the
            default) or `"brier"`; or `"log_density"`.
        cores: Processes to use. By default, what `joblib.parallel_config` says, or else one.

    Returns:
        A `table` of the models, the best first, with all their held-out `predictions`.

    Example:
        ```python
        models = [bz.Linear("mpg ~ weight"), bz.Baseline("mpg ~ weight", "knn")]
        print(bz.cross_validate(models, bz.dataset("auto"), seed=1))
        ```
    """
    options = Options.checked(sampler, draws, chains, seed, cores, progress)
    candidates = Candidates(_named(models), data, groups)
    splits = Splits(candidates, folds, stratify, options.seed)
    validator = CrossValidator(candidates, splits, metric)
    if cause := candidates.unlike_densities:
        validator.notes.append(cause)
    forecasts = validator.run(options)
    rows = {name: by_row(table) for name, table in forecasts.items()}
    ranked = ranking_values(rows, metric)
    metric = str(ranked.columns.name)
    weights = weights_of(next(iter(forecasts.values())))
    mean_of = partial(weighted_means, weights=weights)
    error_of = partial(standard_errors, weights=weights, groups=splits.groups)
    order = mean_of(ranked).sort_values(ascending=metric not in GAINS, kind="stable").index
    gaps = ranked.sub(ranked[order[0]], axis="index")

    means = pd.DataFrame({name: mean_of(values) for name, values in rows.items()}).T
    errors = pd.DataFrame({name: error_of(values) for name, values in rows.items()}).T
    table = means.join(errors.add_suffix("_se"))[[k + end for k in means for end in ("", "_se")]]
    table = table.assign(diff=mean_of(gaps), diff_se=error_of(gaps), ok=validator.ok)
    table = table.loc[order].rename_axis("model")
    scope = f"{counted(len(ranked), 'row')} held out in {counted(len(splits.pairs), 'fold')}"
    labelled = {name: t.set_axis(candidates.index[t.index]) for name, t in forecasts.items()}
    return CrossValidation(
        table,
        metric,
        pd.DataFrame({name: all_metrics(forecasts[name]) for name in order}).T,
        pd.concat(labelled, names=["model"]),
        (f"{scope}, seed {options.seed}.{_conclusion(table, metric)}", *validator.notes),
    )


def ranking_values(rows: Mapping[str, pd.DataFrame], metric: str | None) -> pd.DataFrame:
    """Each row's value of the metric, with a column for each model."""
    offered = [name for name in next(iter(rows.values())) if name != "coverage"]
    metric = metric or offered[0]
    require_choice("metric for this response:", metric, offered)
    values = pd.DataFrame({name: table[metric] for name, table in rows.items()})
    if lacking := values.columns[values.isna().any()].tolist():
        raise InputError(f"{lacking[0]!r} gives no {metric}. Rank by {offered[0]}.")
    return values.rename_axis(columns=metric)


def _conclusion(table: pd.DataFrame, metric: str) -> str:
    best, others = table.index[0], table.iloc[1:]
    if others.empty:
        return ""
    clearly_worse = others["diff"].abs() > 2 * others["diff_se"]
    if close := others.index[~clearly_worse].tolist():
        return f" {best} has the best {metric}, but not clearly better than {', '.join(close)}."
    return f" {best} has the best {metric}, by more than two standard errors."


def _named(models: object) -> dict[str, Candidate]:
    require_one_response(models)
    models = [models] if isinstance(models, Model | Baseline) else models
    if isinstance(models, Mapping) and models:
        return {str(name): model for name, model in models.items()}
    if not (isinstance(models, list | tuple) and models):
        raise InputError("cross_validate takes a model, a list of them, or a dict of them by name.")
    kinds = [m.estimator if isinstance(m, Baseline) else m for m in models]
    names = [kind if isinstance(kind, str) else type(kind).__name__ for kind in kinds]
    return dict(zip(numbered(names), models, strict=True))
