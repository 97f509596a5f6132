"""Linear algebra on very many tiny matrices, spelt out entry by entry.

Each entry is a vector over the matrices, which is far quicker than calling LAPACK on each.
"""

import pytensor.tensor as pt

from bayeszoo.graphs.graph import Tensor

type Triangle = list[list[Tensor]]  # the rows of a lower triangle, each ending at the diagonal


def cholesky(matrix: Triangle) -> Triangle:
    root: Triangle = []
    for *left, diagonal in matrix:
        row = solve(root, left)
        root.append([*row, pt.sqrt(_less(diagonal, row, row))])
    return root


def solve(root: Triangle, values: list[Tensor]) -> list[Tensor]:
    found: list[Tensor] = []
    for (*left, diagonal), value in zip(root, values, strict=True):
        found.append(_less(value, left, found) / diagonal)
    return found


def solve_transposed(root: Triangle, values: list[Tensor]) -> list[Tensor]:
    found: list[Tensor] = []
    for i in reversed(range(len(root))):
        found.insert(0, _less(values[i], [row[i] for row in root[i + 1 :]], found) / root[i][i])
    return found


def _less(value: Tensor, first: list[Tensor], second: list[Tensor]) -> Tensor:
    for a, b in zip(first, second, strict=True):
        value = value - a * b
    return value
