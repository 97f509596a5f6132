"""Which rows each fold holds out."""

import math
import warnings
from typing import Any

import numpy as np
from sklearn import model_selection

from bayeszoo._support.arrays import Array
from bayeszoo.errors import InputError, require_between, require_count

type Folds = int | float | str


def held_out_rows(
    folds: Folds, count: int, strata: Array | None, groups: Array | None, seed: int
) -> list[Array]:
    """Positions, for a number of folds, one holdout of this share, or `"loo"`."""
    splitter = _splitter(folds, strata is not None, groups is not None, seed % 2**32)
    try:
        # A class with fewer rows than folds is spread as well as it can be.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            splits = [np.sort(test) for _, test in splitter.split(np.zeros(count), strata, groups)]
    except ValueError as error:
        raise InputError(f"Cannot split the rows: {error}") from None
    return [test for test in splits if len(test)]


def later_rows(folds: Folds, times: Array) -> list[Array]:
    """As `held_out_rows`, for stretches of time that each follow all the rows trained on.

    So many folds are the last of one more stretches. `"loo"` takes each time of the later half.
    """
    distinct, ranks = np.unique(times, return_inverse=True)
    if folds == "loo":
        count, size = len(distinct) // 2, 1
    elif isinstance(folds, float):
        require_between("A holdout's share", folds, 0, 1)
        count, size = 1, math.ceil(folds * len(distinct))
    else:
        require_count("folds, if not 'loo' or a holdout's share,", folds, 2)
        count, size = int(folds), len(distinct) // (int(folds) + 1)
    if not 0 < count * size < len(distinct):
        raise InputError(f"Cannot split the rows: {len(distinct):,} times are too few.")
    stretches = (ranks - len(distinct)) // size + count
    return [np.flatnonzero(stretches == fold) for fold in range(count)]


def _splitter(folds: Folds, stratified: bool, grouped: bool, seed: int) -> Any:
    if folds == "loo":
        return model_selection.LeaveOneGroupOut() if grouped else model_selection.LeaveOneOut()
    if isinstance(folds, float):
        require_between("A holdout's share", folds, 0, 1)
        if grouped:
            kind = model_selection.GroupShuffleSplit
        elif stratified:
            kind = model_selection.StratifiedShuffleSplit
        else:
            kind = model_selection.ShuffleSplit
        return kind(1, test_size=folds, random_state=seed)
    require_count("folds, if not 'loo' or a holdout's share,", folds, 2)
    if grouped:
        kind = model_selection.StratifiedGroupKFold if stratified else model_selection.GroupKFold
    else:
        kind = model_selection.StratifiedKFold if stratified else model_selection.KFold
    return kind(folds, shuffle=True, random_state=seed)
