"""Which areas touch, from a list of pairs or a labelled matrix of zeros and ones."""

import re

import numpy as np
import pandas as pd
from scipy import sparse

from bayeszoo._support.text import counted
from bayeszoo.errors import InputError, listing
from bayeszoo.io import cells
from bayeszoo.io.columns import level_name
from bayeszoo.io.labels import loosely
from bayeszoo.io.matrices import LabelledMatrix, frame_of

# With more pairs than this, a map's list has some area in both of its columns.
FEW_PAIRS = 3


def read_neighbours(given: object, what: str) -> LabelledMatrix:
    """A symmetric matrix with a one for each pair. No area is its own neighbour."""
    if isinstance(given, LabelledMatrix):
        return given
    frame = frame_of(given, what)
    is_list = frame.shape[1] == 2 and not _is_matrix_of_two(frame)
    if not is_list and frame.shape[1] - len(frame) not in (0, 1):
        raise InputError(
            f"{what} must be two columns of areas that touch, with no weights, or a square matrix "
            f"with labels. It has {counted(len(frame), 'row')} and "
            f"{counted(frame.shape[1], 'column')}."
        )
    matrix = _of_pairs(frame, what) if is_list else LabelledMatrix.of(frame, what)
    labels, links = matrix.labels, matrix.values
    if len(weights := links.data[links.data != 1]):
        raise InputError(
            f"{what} must hold only 0 and 1, but has {weights[0]:g}. If any weight means that two "
            "areas touch, give matrix > 0."
        )
    links = links - sparse.diags_array(links.diagonal())
    one_way = sparse.coo_array(links > links.T)
    gives_each_once = is_list and one_way.nnz == links.nnz
    if one_way.nnz and not gives_each_once:
        first, second = (labels[at[0]] for at in one_way.coords)
        raise InputError(
            f"In {what}, {first!r} has the neighbour {second!r}, but {second!r} does not have "
            f"{first!r}. That is so of {counted(one_way.nnz, 'pair')}. Give every pair both ways, "
            "or list every pair just once."
        )
    if not links.nnz:
        raise InputError(f"In {what}, no area has a neighbour. Use a group term, as in (1 | area).")
    return LabelledMatrix(labels, links + links.T > 0)


def _is_matrix_of_two(frame: pd.DataFrame) -> bool:
    rows, columns = ({*map(level_name, axis)} for axis in frame.axes)
    return len(frame) == 2 and rows == columns and bool(frame.isin([0, 1]).all(axis=None))


def _of_pairs(frame: pd.DataFrame, what: str) -> LabelledMatrix:
    """An area beside an empty cell is only named, as an island must be."""
    pairs = pd.DataFrame({"area": _text(frame.iloc[:, 0]), "neighbour": _text(frame.iloc[:, 1])})
    pairs = _without_marks_of_islands(_one_to_a_row(pairs)).replace("", None)
    codes, distinct = pd.Series(pairs.to_numpy(object).ravel()).factorize()
    ends = codes.reshape(-1, 2)
    ends = np.unique(ends[(ends >= 0).all(axis=1)], axis=0)
    _require_areas(distinct, frame.columns, what)
    if len(ends) > FEW_PAIRS and not np.isin(ends[:, 0], ends[:, 1]).any():
        first, second = (listing(pairs[side].dropna().unique(), 3) for side in pairs)
        raise InputError(
            f"In {what}, no area is in both columns: one has {first}, and the other {second}. Both "
            "must name areas, and in the same way. If they do, give every pair both ways."
        )
    links = sparse.coo_array((np.ones(len(ends)), tuple(ends.T)), (len(distinct),) * 2).tocsr()
    # In an order of their own, so that the order of the list changes no draw.
    numbers = pd.to_numeric(distinct, errors="coerce")
    order = np.lexsort((np.asarray(distinct, str), np.asarray(numbers, float)))
    return LabelledMatrix(distinct[order], links[order][:, order])


def _text(column: pd.Series) -> list[str]:
    """As objects, because long codes beside a gap would otherwise be rounded to floats."""
    values = zip(column.astype(object), column.isna(), strict=True)
    return cells.tidy_list(["" if is_gap else level_name(value) for value, is_gap in values])


def _one_to_a_row(pairs: pd.DataFrame) -> pd.DataFrame:
    """Where each area has one row, its cell may list all its neighbours, as `a, b` or `2 3`."""
    known = {*pairs["area"]}
    if not pairs["area"].is_unique:
        return pairs

    def listed(cell: str) -> list[str]:
        if cell in known:
            return [cell]
        inner = cell.removeprefix("[").removesuffix("]")
        parts = [part.strip(" '\"") for part in re.split("[,;|]", inner)]
        words = parts[0].split()
        return words if len(parts) == 1 and words and known.issuperset(words) else parts

    lists = pairs["neighbour"].map(listed)
    # A name may have a comma in it, but its parts are not then areas.
    if not any(len(parts) > 1 and known.issuperset(parts) for parts in lists):
        return pairs
    return pairs.assign(neighbour=lists).explode("neighbour", ignore_index=True)


def _without_marks_of_islands(pairs: pd.DataFrame) -> pd.DataFrame:
    """`none`, `NA` or 0 is no area if it stands only beside those that have no other neighbour."""
    areas, neighbours = pairs["area"], pairs["neighbour"]
    is_mark = (cells.is_gap(neighbours.tolist()) | (neighbours == "0")) & ~neighbours.isin(areas)
    is_alone = ~areas.isin(pairs[~is_mark].to_numpy().ravel())
    is_empty = (is_mark & is_alone).groupby(neighbours).transform("all")
    return pairs.assign(neighbour=neighbours.mask(is_empty, ""))


def _require_areas(labels: pd.Index, header: pd.Index, what: str) -> None:
    """A slip in a list would otherwise give another map, with an area or a pair more or less."""
    if any(isinstance(name, str) and name in labels for name in header):
        raise InputError(
            f"The columns of {what} are called {listing(header)}, which looks like its first pair. "
            "Add a header, such as area,neighbour."
        )
    loose = labels.map(loosely)
    if loose.has_duplicates:
        alike = labels[loose == loose[loose.duplicated()][0]]
        raise InputError(f"{what} has both {alike[0]!r} and {alike[1]!r}. Spell each area one way.")
