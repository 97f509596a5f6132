"""The terms with an effect at each cutpoint, and the extreme rows between which all others lie."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np
import pandas as pd

from bayeszoo._support.arrays import Array
from bayeszoo.data.design import Design
from bayeszoo.data.terms import bare_name
from bayeszoo.errors import InputError, listing
from bayeszoo.formula.operators import Term
from bayeszoo.formula.terms import Formula, term_label

# A number's corners lie this share of its range beyond it, so that its ends still have a slope.
MARGIN = 0.001


@dataclass(frozen=True, eq=False)
class Corners:
    """Those of one factor, of factors that are crossed, or of one number.

    Attributes:
        columns: Their positions in the design matrix.
        points: As (corner, column). There is one more than there are columns.
    """

    columns: Array
    points: Array


def terms_named(text: str, design: Design) -> list[Term]:
    """Those of the main formula, where `g` also stands for `C(g)`."""
    formula = Formula.parse(text, design.formula.predictor_columns)
    if formula.groupings or formula.calls or formula.offsets or not formula.terms:
        raise InputError(f"unequal takes plain terms, as in '~ g + x', and not {text!r}.")
    main = {frozenset(map(bare_name, term)): term for term in design.formula.terms}
    chosen = []
    for term in formula.terms:
        if (found := main.get(frozenset(map(bare_name, term)))) is None:
            raise InputError(
                f"unequal has {term_label(term)!r}, which is no term of the main formula. "
                "Add it there too."
            )
        chosen.append(found)
    return chosen


def corners_of(terms: Sequence[Term], design: Design) -> list[Corners]:
    """Terms that share a column of the table have their corners together."""
    blocks: list[list[Term]] = []
    for term in (term for term in design.formula.terms if term in terms):
        joined = [block for block in blocks if _names(block) & _names([term])]
        blocks = [block for block in blocks if block not in joined]
        blocks.append([*(other for block in joined for other in block), term])
    return [_of_block(block, design) for block in blocks]


def _of_block(terms: list[Term], design: Design) -> Corners:
    spans = dict(zip(design.formula.terms, design.terms.layout.term_columns, strict=True))
    columns = np.array(sorted(column for term in terms for column in spans[term]), int)
    factors, named = [f for term in terms for f in term], listing(map(term_label, terms))
    if any(factor.function == "mo" for factor in factors):
        raise InputError(f"{named} could not stay monotonic at each cutpoint. Use C() for it.")
    points = pd.DataFrame(design.training.predictors[:, columns]).drop_duplicates().to_numpy()
    points = np.unique(points, axis=0)  # in an order that is not that of the rows
    if len(points) < 2:
        raise InputError(f"unequal has {named}, which is the same on every row.")
    if all(factor in design.levels for factor in factors):
        # A combination with no rows could lie outside the corners.
        cells = len(design.used[sorted(_names(terms))].drop_duplicates())
        is_full = cells >= prod(len(design.levels[f]) for f in set(factors))
        rank = np.linalg.matrix_rank(points - points[0])
        if is_full and len(points) - 1 == len(columns) == rank:
            return Corners(columns, points)
        raise InputError(
            f"unequal needs an effect of its own for each combination of levels in {named}, and "
            "rows in each. Cross the factors in full, as in '~ g * h', or not at all."
        )
    if len(columns) > 1:
        raise InputError(
            f"Under {named}, the cutpoints could not be kept in order. unequal takes factors, "
            "their interactions, and numbers that each have one slope."
        )
    return Corners(columns, points[[0, -1]] + MARGIN * np.ptp(points) * np.array([[-1], [1]]))


def _names(terms: Sequence[Term]) -> set[str]:
    return {name for term in terms for factor in term for name in factor.columns}
