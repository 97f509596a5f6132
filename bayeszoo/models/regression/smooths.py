"""A fit's smooths as whole curves, each with its straight part."""

from collections.abc import Mapping, Sequence

import numpy as np

from bayeszoo._support.arrays import Array
from bayeszoo.data.design import Design
from bayeszoo.data.rows import Rows
from bayeszoo.errors import listing
from bayeszoo.formula.expressions import Expression
from bayeszoo.formula.terms import is_cyclic, straight_parts


def curve_names(smooth: Expression, classes: Sequence[str]) -> list[str]:
    return [f"{smooth.label} | {name}" for name in classes] or [smooth.label]


def curves_at(
    rows: Rows, design: Design, draws: Mapping[str, Array], classes: Sequence[str]
) -> dict[str, Array]:
    """Each smooth, centred, as (draw, row). One by level takes each row's own level."""
    terms, taken = design.terms, set[int]()
    spans = dict(zip(map(frozenset, terms.formula.terms), terms.layout.term_columns, strict=True))
    curves: dict[str, Array] = {}
    for smooth, names in terms.curves.items():
        values = np.sum([rows.arrays[f"{name}_basis"] @ draws[name] for name in names], axis=0)
        # A straight part that two smooths share goes to the first.
        own = {column for part in straight_parts(smooth) for column in spans[frozenset(part)]}
        if columns := sorted(own - taken):
            slopes = draws["coefficients"].reshape(len(values), -1, values.shape[2])[:, columns]
            values += (rows.predictors - design.means)[:, columns] @ slopes
        taken |= own
        curves |= zip(curve_names(smooth, classes), values.transpose(2, 0, 1), strict=True)
    return curves


def beyond_range(rows: Rows, design: Design) -> str:
    """A warning, if these rows take a smooth that is no cycle past its training rows."""

    def goes_beyond(column: int) -> bool:
        seen, new = design.training.predictors[:, column], rows.predictors[:, column]
        return bool(np.any((new < seen.min()) | (new > seen.max())))

    smooths = [smooth for smooth in design.formula.smooths if not is_cyclic(smooth)]
    inputs = dict.fromkeys(argument.label for smooth in smooths for argument in smooth.arguments)
    beyond = [name for name in inputs if any(map(goes_beyond, design.terms.columns_of(name)))]
    advice = "goes beyond its training range, where a smooth only continues its last trend."
    return f"{listing(beyond)} {advice}" if beyond else ""
