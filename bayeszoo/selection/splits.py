"""Which rows each fold holds out."""

import math
import warnings
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn import model_selection

from bayeszoo._support.arrays import Array
from bayeszoo.errors import InputError, require_between, require_count, require_flag
from bayeszoo.selection.candidates import Candidates

type Folds = int | float | str

# Each fold holds out at least so many blocks, as standard errors are taken over them. A holdout
# and "loo" take the blocks of the usual number of folds.
BLOCKS_IN_FOLD, USUAL_FOLDS = 2.5, 5


class Splits:
    """Random folds, unless a model puts the rows in time or in space. All models share them.

    Attributes:
        pairs: For each fold, the positions that it trains on and those that it holds out.
        groups: As codes, the rows whose errors go together.
    """

    def __init__(self, candidates: Candidates, folds: Folds, stratify: bool, seed: int) -> None:
        require_flag("stratify", stratify)
        if isinstance(folds, float):
            require_between("A holdout's share", folds, 0, 1)
        elif folds != "loo":
            require_count("folds, if not 'loo' or a holdout's share,", folds, 2)
        every, groups = np.arange(len(candidates.index)), candidates.groups
        self.groups = every if groups is None else groups
        self.notes: list[str] = []
        if candidates.orderings and groups is None:
            self._go_forward(candidates, folds)
            return
        if any(
            pd.Series(groups).groupby(o.series).nunique().max() > 1 for o in candidates.orderings
        ):
            raise InputError(
                "With a term in time, such as ar(), groups must hold whole series, but these "
                "divide one. Leave groups out, and the folds go forward in time."
            )
        if groups is None and (groups := self._blocks(candidates, folds)) is not None:
            self.groups = groups
        rows = next(iter(candidates.rows.values()))
        strata = rows.response if stratify and candidates.classes else None
        tests = random_rows(folds, len(every), strata, groups, seed)
        self.pairs = [(np.setdiff1d(every, test), test) for test in tests]

    def _blocks(self, candidates: Candidates, folds: Folds) -> Array | None:
        count = max(folds, USUAL_FOLDS) if isinstance(folds, Integral) else USUAL_FOLDS
        if not (blocks := candidates.blocks(len(candidates.index) / (BLOCKS_IN_FOLD * count))):
            return None
        codes, distinct = pd.factorize(blocks.codes)
        what = f"{len(distinct):,} {blocks.description}"
        if isinstance(folds, Integral) and len(distinct) < folds:
            raise InputError(f"Cannot split the rows: there are only {what}. Ask for fewer folds.")
        self.notes.append(
            f"The folds hold out {what}, each whole and for all models alike. So the scores are "
            "of new regions. For new places among the known ones, name their column in groups."
        )
        return codes

    def _go_forward(self, candidates: Candidates, folds: Folds) -> None:
        (series, times), *others = candidates.orderings
        if any((np.diff(o.times[np.lexsort([o.times, times])]) < 0).any() for o in others):
            raise InputError("The models disagree on which rows come first. Give all one time.")
        tests, stretch = _later_rows(folds, times), np.full(len(times), -1)
        self.pairs = [(np.flatnonzero(times < times[test].min()), test) for test in tests]
        for fold, test in enumerate(tests):
            stretch[test] = fold
        note = "The folds go forward in time: each is forecast from the rows before it."
        # Forecasts from one origin err together, so they count as one.
        origins = pd.MultiIndex.from_arrays([stretch, series]).factorize()[0]
        if len(np.unique(origins[stretch >= 0])) > 1:
            self.groups = origins
        else:
            note += " One stretch of one series errs as a whole, so standard errors are too small."
        self.notes.append(note)


def random_rows(
    folds: Folds, count: int, strata: Array | None, groups: Array | None, seed: int
) -> list[Array]:
    """Positions, for a number of folds, one holdout of this share, or `"loo"`."""
    units, noun = (count, "row") if groups is None else (len(np.unique(groups)), "group")
    if isinstance(folds, Integral) and 1 < units < folds:
        raise InputError(f"Cannot split the rows: {units} {noun}s are too few for {folds} folds.")
    splitter = _splitter(folds, strata is not None, groups is not None, seed % 2**32)
    try:
        # A class with fewer rows than folds is spread as well as it can be.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            splits = [np.sort(test) for _, test in splitter.split(np.zeros(count), strata, groups)]
    except ValueError as error:
        raise InputError(f"Cannot split the rows: {error}") from None
    return [test for test in splits if len(test)]


def _later_rows(folds: Folds, times: Array) -> list[Array]:
    """As `random_rows`, for stretches of time that each follow all the rows trained on.

    So many folds are the last of one more stretches. `"loo"` takes each time of the later half.
    """
    distinct, ranks = np.unique(times, return_inverse=True)
    if folds == "loo":
        count, size = len(distinct) // 2, 1
    elif isinstance(folds, float):
        count, size = 1, math.ceil(folds * len(distinct))
    else:
        count, size = int(folds), len(distinct) // (int(folds) + 1)
    if not 0 < count * size < len(distinct):
        raise InputError(f"Cannot split the rows: {len(distinct):,} times are too few.")
    stretches = (ranks - len(distinct)) // size + count
    return [np.flatnonzero(stretches == fold) for fold in range(count)]


def _splitter(folds: Folds, stratified: bool, grouped: bool, seed: int) -> Any:
    if folds == "loo":
        return model_selection.LeaveOneGroupOut() if grouped else model_selection.LeaveOneOut()
    if isinstance(folds, float):
        if grouped:
            kind = model_selection.GroupShuffleSplit
        elif stratified:
            kind = model_selection.StratifiedShuffleSplit
        else:
            kind = model_selection.ShuffleSplit
        return kind(1, test_size=folds, random_state=seed)
    if grouped:
        kind = model_selection.StratifiedGroupKFold if stratified else model_selection.GroupKFold
    else:
        kind = model_selection.StratifiedKFold if stratified else model_selection.KFold
    return kind(folds, shuffle=True, random_state=seed)
