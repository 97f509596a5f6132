"""Choosing settings by cross-validation."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from sklearn.model_selection import ParameterGrid, ParameterSampler

from bayeszoo._support.display import Tabular
from bayeszoo._support.process_settings import computation
from bayeszoo.classical.baselines import Baseline
from bayeszoo.errors import InputError, require_choice, require_count
from bayeszoo.figures.validation import flexibility
from bayeszoo.inference.sampling import Options
from bayeszoo.models.base import Model
from bayeszoo.posterior.fitted import require_one_response
from bayeszoo.samplers.base import Sampler
from bayeszoo.selection.candidates import Candidate, Candidates
from bayeszoo.selection.cross_validation import ranking_values
from bayeszoo.selection.folds import CrossValidator
from bayeszoo.selection.forecasts import weights_of
from bayeszoo.selection.scores import GAINS, by_row, standard_errors, weighted_means
from bayeszoo.selection.splits import Folds, Splits


@dataclass(frozen=True, eq=False, repr=False)
class Tuning(Tabular):
    """The result of `tune`.

    Attributes:
        table: For each trial, its settings, the metric on `training` and `validation` rows, the
            latter's `se`, and whether its draws were `ok`.
        best: The model with the best settings, ready to fit. Its validation figure is too hopeful,
            having been chosen for it.
    """

    table: pd.DataFrame
    metric: str
    best: Candidate
    notes: tuple[str, ...]

    def plot(self, setting: str | None = None) -> Figure:
        """Error along one setting, by default the first, in the best trial of each value."""
        settings = list(self.table.columns[:-4])
        setting = setting or settings[0]
        require_choice("setting", setting, settings)
        trials = self.table.sort_values("validation", ascending=self.metric not in GAINS)
        trials = trials[~trials[setting].map(repr).duplicated()].sort_index()
        if trials[setting].dtype.kind in "iuf":
            trials = trials.sort_values(setting)
        return flexibility(trials[setting], trials, self.metric)


@computation
def tune(
    model: Candidate,
    data: pd.DataFrame,
    grid: Mapping[str, Any],
    *,
    trials: int | None = None,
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
) -> Tuning:
    """Try settings of a model or baseline. The other options are those of `cross_validate`.

    Args:
        model: A zoo model or a `Baseline`, which supplies every setting that is not in the grid.
        data: The table. Every trial is scored on the same folds of it.
        grid: A list of values for each setting, as in `{"k": [1, 5, 25]}`. `"formula"` is one too.
        trials: Try so many at random, and not the whole grid. Values may then be SciPy
            distributions.

    Returns:
        A `table` of the trials, and the `best` model, not yet fitted.

    Example:
        ```python
        cars = bz.dataset("auto")
        tuning = bz.tune(bz.KNN("mpg ~ weight"), cars, {"k": [1, 10, 100]}, seed=1)
        fit = bz.fit(tuning.best, cars)
        ```
    """
    options = Options.checked(sampler, draws, chains, seed, cores, progress)
    require_one_response(model)
    if not (isinstance(model, Model | Baseline) and isinstance(grid, Mapping) and grid):
        raise InputError(
            "tune takes a model or baseline, a table, and a dict such as {'k': [1, 5]}."
        )
    combinations = _combinations(grid, trials, options.seed)
    models = {f"trial {i}": _with(model, settings) for i, settings in enumerate(combinations)}
    candidates = Candidates(models, data, groups)
    splits = Splits(candidates, folds, stratify, options.seed)
    validator = CrossValidator(candidates, splits, metric)
    forecasts = validator.run(options, with_training=True)
    held_out = {name: by_row(table) for name, table in forecasts.items()}
    training = {k: weighted_means(by_row(t), weights_of(t)) for k, t in validator.training.items()}
    weights = weights_of(next(iter(forecasts.values())))
    validation = ranking_values(held_out, metric)
    metric = str(validation.columns.name)
    table = pd.DataFrame(combinations, list(models), list(grid)).assign(
        training={name: means[metric] for name, means in training.items()},
        validation=weighted_means(validation, weights),
        se=standard_errors(validation, weights, splits.groups),
        ok=validator.ok,
    )
    best = table["validation"].idxmax() if metric in GAINS else table["validation"].idxmin()
    notes = (f"The best {metric} is that of {best}, with seed {options.seed}.", *validator.notes)
    return Tuning(table.reset_index(drop=True), metric, models[best], notes)


def _combinations(grid: Mapping[str, Any], trials: int | None, seed: int) -> list[dict[str, Any]]:
    try:
        if trials is None:
            return list(ParameterGrid(dict(grid)))
        require_count("trials", trials)
        return list(ParameterSampler(dict(grid), trials, random_state=seed % 2**32))
    except (TypeError, ValueError) as error:
        raise InputError(f"Cannot search this grid: {error}") from None


def _with(model: Candidate, settings: dict[str, Any]) -> Candidate:
    if not isinstance(model, Baseline):
        return replace(model, **settings)
    own = {f.name: settings[f.name] for f in fields(model) if f.name in settings}
    own["settings"] = {**model.settings, **{k: v for k, v in settings.items() if k not in own}}
    return replace(model, **own)
