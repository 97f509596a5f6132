"""A known covariance between groups, such as kinship, read and checked."""

import numpy as np
import pandas as pd

from bayeszoo._support import limits
from bayeszoo._support.arrays import Array
from bayeszoo.errors import InputError
from bayeszoo.io.matrices import LabelledMatrix, frame_of

MAX_LABELS = 2_000
# As correlations: how far two mirrored entries may differ, and the least eigenvalue.
ROUNDING, LEAST_EIGENVALUE = 1e-6, 1e-10


def read_covariance(given: object, what: str) -> LabelledMatrix:
    if isinstance(given, LabelledMatrix):
        return given
    frame = frame_of(given, what)
    advice = "Keep the rows and columns of the groups that are fitted or predicted."
    limits.require_within(MAX_LABELS, len(frame), f"Rows of {what}", advice)
    matrix = LabelledMatrix.of(frame, what)
    labels, values = matrix.labels, matrix.values.toarray()
    if (variances := values.diagonal()).min() <= 0:
        raise InputError(
            f"{what} is not positive definite: it gives {labels[variances.argmin()]!r} the "
            f"variance {variances.min():g}. It must hold covariances, and not distances."
        )
    correlations = values / np.outer(np.sqrt(variances), np.sqrt(variances))
    if len(unlike := np.argwhere(np.abs(correlations - correlations.T) > ROUNDING)):
        i, j = unlike[0]
        raise InputError(
            f"{what} is not symmetric: row {labels[i]!r}, column {labels[j]!r} holds "
            f"{values[i, j]:.8g}, but its mirror image holds {values[j, i]:.8g}."
        )
    _require_positive_definite((correlations + correlations.T) / 2, labels, what)
    return LabelledMatrix(labels, (values + values.T) / 2)


def _require_positive_definite(correlations: Array, labels: pd.Index, what: str) -> None:
    if (least := np.linalg.eigvalsh(correlations)[0]) > LEAST_EIGENVALUE:
        return
    sizes = np.abs(np.triu(correlations, 1))
    i, j = np.unravel_index(sizes.argmax(), sizes.shape)
    cause = f"as correlations, its least eigenvalue is {least:.3g}"
    if sizes[i, j] > 1 - ROUNDING:
        cause = f"{labels[i]!r} and {labels[j]!r} have a correlation of {correlations[i, j]:.3g}"
    raise InputError(
        f"{what} is not positive definite: {cause}. If it is only singular or rounded, as kinship "
        "from markers is, add a little to its diagonal."
    )
