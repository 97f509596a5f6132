"""The search, cross-validated: each fold refits the full model, and then searches for itself."""

from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np
import pandas as pd

from bayeszoo._support.arrays import Array, evenly_spaced
from bayeszoo._support.process_settings import computation
from bayeszoo._support.refits import run_all, spawn_seeds
from bayeszoo._support.runtime import Runtime
from bayeszoo.errors import InputError
from bayeszoo.inference.sampling import Options
from bayeszoo.models.regression.outcome import Outcome
from bayeszoo.posterior.fitted import checked_draws
from bayeszoo.selection.model_comparison import SMALL_DIFFERENCE
from bayeszoo.selection.projection.columns import Columns
from bayeszoo.selection.projection.menu import Menu
from bayeszoo.selection.projection.reference import MOST_DRAWS, Reference
from bayeszoo.selection.projection.search import forward
from bayeszoo.selection.scores import standard_errors


class Fold:
    """Its own `path`, and the held-out rows' `scores` at each size of it."""

    def __init__(self, reference: Reference, menu: Menu, held_out: Array) -> None:
        self._reference, self._kept, self.held_out = reference, menu.kept, held_out
        self._search = forward(reference, menu)
        self.path: list[int] = []
        self.scores: list[Array] = []
        self.full = reference.own_scores(held_out)

    def grow(self) -> None:
        self.path += islice(self._search, 1 if self.scores else 0)
        self.scores.append(self._reference.scores([*self._kept, *self.path], self.held_out))


class Validation:
    """Sizes count the terms that a search has added.

    Args:
        tests: The positions that each fold holds out.
        clusters: As codes, the rows whose errors go together.

    Attributes:
        failures: For each fold whose draws cannot be trusted, why.
    """

    def __init__(
        self,
        outcome: Outcome,
        menu: Menu,
        columns: Columns,
        tests: list[Array],
        clusters: Array,
        options: Options,
    ) -> None:
        trainings = [np.setdiff1d(np.arange(len(clusters)), test) for test in tests]
        seeds = spawn_seeds(options.seed, len(tests))
        runs = [replace(options, runtime=Runtime(1, False), seed=seed) for seed in seeds]
        refit = partial(_refit, replace(outcome))  # a copy has no cache, and so can be pickled
        refits = run_all(refit, [*zip(trainings, runs, strict=True)], options.runtime, "Refitting")
        self.failures = [failures for _, failures in refits if failures]
        self.folds = [
            Fold(Reference(outcome.family, columns, draws, training), menu, test)
            for (draws, _), training, test in zip(refits, trainings, tests, strict=True)
        ]
        self._runtime, self._clusters, self._fewest = options.runtime, clusters, menu.fewest
        self._weights = pd.Series(columns.rows.multiplicity)
        self._positions = np.concatenate(tests)
        self._full = pd.Series(np.concatenate([fold.full for fold in self.folds]), self._positions)
        self._scores = pd.DataFrame(index=self._positions)

    def grow(self) -> None:
        """Score one more size, starting from none."""
        self._runtime.map(Fold.grow, self.folds)
        newest = pd.Series(np.concatenate([f.scores[-1] for f in self.folds]), self._positions)
        self._scores = pd.concat([self._scores, newest], axis=1, ignore_index=True)

    @property
    def full(self) -> tuple[float, float]:
        """The full model's elpd, and its standard error."""
        elpd, error = self._totals(self._full.to_frame())
        return elpd.item(), error.item()

    @property
    def table(self) -> pd.DataFrame:
        columns = (*self._totals(self._scores), *self._differences(self._scores, self._full))
        return pd.concat(columns, axis=1, keys=["elpd", "se", "elpd_diff", "diff_se"])

    @property
    def last(self) -> int:
        """The largest size that has been scored."""
        return self._scores.shape[1] - 1

    @property
    def best(self) -> int:
        """The size with the highest elpd."""
        return int(self._totals(self._eligible)[0].idxmax())

    @property
    def size(self) -> int:
        """The one to suggest."""
        return min(self.sufficient_sizes, default=self.best)

    @property
    def sufficient_sizes(self) -> list[int]:
        """Those that predict about as well as the best of all, the full model included.

        A full model that overfits is beaten by submodels that still lack real effects, so it is no
        standard by itself.
        """
        is_beaten = (self._totals(self._eligible)[0] > self.full[0]).any()
        return self._near(self._scores[self.best] if is_beaten else self._full)

    @property
    def matching_sizes(self) -> list[int]:
        """Those that predict about as well as the full model, or better."""
        return self._near(self._full)

    @property
    def better_sizes(self) -> list[int]:
        """Those that clearly predict better than the full model."""
        differences, errors = self._differences(self._eligible, self._full)
        return differences.index[differences > (2 * errors).clip(lower=SMALL_DIFFERENCE)].tolist()

    def lead_over(self, size: int) -> tuple[float, float]:
        """That of the `best` size, with its standard error."""
        differences, errors = self._differences(self._scores, self._scores[size])
        return differences[self.best], errors[self.best]

    def shares(self, choices: list[int], size: int) -> Array:
        """For each choice, the share of the folds that have it among their first `size`."""
        return np.mean([np.isin(choices, fold.path[:size]) for fold in self.folds], axis=0)

    @property
    def _eligible(self) -> pd.DataFrame:
        return self._scores.iloc[:, self._fewest :]

    def _near(self, standard: pd.Series) -> list[int]:
        """Within a standard error, or too close to matter (McLatchie and others 2023)."""
        differences, errors = self._differences(self._eligible, standard)
        return differences.index[differences >= -errors.clip(lower=SMALL_DIFFERENCE)].tolist()

    def _differences(self, scores: pd.DataFrame, base: pd.Series) -> tuple[pd.Series, pd.Series]:
        return self._totals(scores.sub(base, axis="index"))

    def _totals(self, scores: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
        weights = self._weights.iloc[self._positions]
        errors = weights.sum() * standard_errors(scores, weights, self._clusters)
        return weights @ scores, errors


@computation
def _refit(outcome: Outcome, task: tuple[Array, Options]) -> tuple[dict[str, Array], str]:
    """On the whole table's design and priors, so a level that the fold lacks has its prior."""
    (training, options), model, design = task, outcome.family, outcome.design
    try:
        idata, verdict = checked_draws(model, design, design.training[training], options)
    except InputError as error:
        raise InputError(f"The model cannot be fitted to one of the folds. {error}") from None
    chosen = evenly_spaced(10 * MOST_DRAWS, options.chains * options.draws)
    draws = {k: v[chosen] for k, v in outcome.read_by_rows(model.draws_in(idata)).items()}
    return draws, verdict.failures
