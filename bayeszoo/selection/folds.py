"""Refitting several models to each fold of one table. No held-out response is learnt from."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import pandas as pd

from bayeszoo._support.arrays import Array
from bayeszoo._support.process_settings import computation
from bayeszoo._support.refits import run_all, spawn_seeds
from bayeszoo._support.runtime import Runtime
from bayeszoo._support.text import counted
from bayeszoo.classical.baselines import Baseline, BaselineFit
from bayeszoo.data.state import State
from bayeszoo.errors import InputError, require_choice
from bayeszoo.fitting import Fit
from bayeszoo.inference.sampling import Options
from bayeszoo.posterior.kinds import sample_posterior
from bayeszoo.selection.candidates import Candidate, Candidates
from bayeszoo.selection.forecasts import forecast
from bayeszoo.selection.splits import Splits

TRAINING_ROWS_SCORED = 1000


class _Refit(NamedTuple):
    held_out: pd.DataFrame
    training: pd.DataFrame
    refusal: str  # why some held-out rows could not be predicted
    failures: str  # why the draws cannot be trusted


class CrossValidator:
    """Forecasts are by position. A run leaves `notes` on them, and by model the next two.

    Attributes:
        ok: Whether the draws passed their checks in every fold.
        training: Forecasts of the rows that were trained on, if they were asked for.
    """

    def __init__(self, candidates: Candidates, splits: Splits, metric: str | None) -> None:
        if metric is not None:
            require_choice("metric", metric, ("mse", "mae", "error_rate", "brier", "log_density"))
        is_by_density = metric == "log_density" or not candidates.has_errors
        if is_by_density and (cause := candidates.unlike_densities):
            raise InputError(f"{cause} Rank by mse or mae." if candidates.has_errors else cause)
        self._candidates, self._splits = candidates, splits
        self.notes = [*candidates.notes, *splits.notes]
        self.ok: dict[str, bool] = {}
        self.training: dict[str, pd.DataFrame] = {}

    def run(self, options: Options, *, with_training: bool = False) -> dict[str, pd.DataFrame]:
        """By model, forecasts of the held-out rows that all could predict."""
        models, tables, pairs = self._candidates.models, self._candidates.tables, self._splits.pairs
        seeds = spawn_seeds(options.seed, len(pairs))
        runs = [replace(options, runtime=Runtime(1, False), seed=seed) for seed in seeds]
        tasks = [
            (name, model, self._candidates.layouts[name], tables[name], *pair, run)
            for name, model in models.items()
            for pair, run in zip(pairs, runs, strict=True)
        ]
        # No fold leads the others, since it has seen the rows that they hold out.
        done = iter(run_all(partial(_refit, with_training), tasks, options.runtime, "Refitting"))
        refits = {name: [next(done) for _ in pairs] for name in models}
        held_out = {k: self._pooled([r.held_out for r in each]) for k, each in refits.items()}
        self.training = {k: self._pooled([r.training for r in each]) for k, each in refits.items()}
        common = sorted(set.intersection(*(set(table.index) for table in held_out.values())))
        self._note_troubles(refits, len(common))
        return {name: table.loc[common] for name, table in held_out.items()}

    def _pooled(self, tables: list[pd.DataFrame]) -> pd.DataFrame:
        chances = [f"p_{name}" for name in self._candidates.classes]
        # A class that a fold never saw has no chance in it.
        whole = [
            t.assign(fold=fold, **{name: 0.0 for name in chances if name not in t})
            for fold, t in enumerate(tables)
            if len(t)
        ]
        pooled = pd.concat(whole) if whole else pd.DataFrame(columns=chances)
        if self._candidates.weights is not None:
            pooled["weight"] = self._candidates.weights[pooled.index.to_numpy(int)]
        return pooled[[*chances, *(name for name in pooled if not name.startswith("p_"))]]

    def _note_troubles(self, refits: Mapping[str, list[_Refit]], scored: int) -> None:
        if refusals := [r.refusal for each in refits.values() for r in each if r.refusal]:
            if not scored:
                raise InputError(f"No held-out row could be predicted. {refusals[0]}")
            lost = counted(sum(len(t) for _, t in self._splits.pairs) - scored, "held-out row")
            self.notes.append(
                f"Could not score {lost}, so the figures may be too hopeful. {refusals[0]}"
            )
        for name, each in refits.items():
            failures = [refit.failures for refit in each if refit.failures]
            self.ok[name] = not failures
            if failures:
                self.notes.append(
                    f"{name} failed its checks in {counted(len(failures), 'fold')}. {failures[0]}"
                )


@computation
def _refit(
    with_training: bool, task: tuple[str, Candidate, State, pd.DataFrame, Array, Array, Options]
) -> _Refit:
    name, model, layout, table, train, test, options = task
    training, failures = table.loc[train], ""
    fit: Fit | BaselineFit
    try:
        if isinstance(model, Baseline):
            fit = model.fit(training, seed=options.seed)
        else:
            design = model.design(training, layout)
            posterior = sample_posterior(model, design, design.training, options)
            fit, failures = Fit(posterior), posterior.sampling_verdict.failures
    except InputError as error:
        raise InputError(f"{name!r} cannot be fitted to one of the folds. {error}") from None
    held_out, refusal = _forecast_what_can_be(fit, table.loc[test])
    seen = training.sample(min(len(training), TRAINING_ROWS_SCORED), random_state=0)
    return _Refit(held_out, forecast(fit, seen) if with_training else seen[:0], refusal, failures)


def _forecast_what_can_be(fit: Fit | BaselineFit, rows: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """A row may have a level that the fold never saw. Halving finds such rows."""
    try:
        return forecast(fit, rows), ""
    except InputError as error:
        if len(rows) == 1:
            return pd.DataFrame(), str(error)
        halves = rows[: len(rows) // 2], rows[len(rows) // 2 :]
        tables = [table for half in halves if len(table := _forecast_what_can_be(fit, half)[0])]
        return pd.concat(tables or [pd.DataFrame()]), str(error)
