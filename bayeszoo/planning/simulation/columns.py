"""The column that gives an expression its values, as y does for `log(y)`."""

import ast
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo._support.arrays import Array
from bayeszoo.data.schema.kinds import Numbers
from bayeszoo.errors import InputError, listing
from bayeszoo.formula.expressions import Expression
from bayeszoo.io.columns import pick

type Step = Callable[[Any], Any]

_INVERSES: dict[str | None, Step] = {
    "I": lambda v: v,
    "C": lambda v: v,
    "log": np.exp,
    "log2": np.exp2,
    "log10": lambda v: 10.0**v,
    "log1p": np.expm1,
    "exp": np.log,
    "sqrt": lambda v: _unsigned(v) ** 2,
    "tanh": np.arctanh,
}
# From a result v and the other operand k: the unknown on the left, and on the right.
_OPERANDS: dict[type[ast.AST], tuple[Callable[[Any, Any], Any], ...]] = {
    ast.Add: (lambda v, k: v - k, lambda v, k: v - k),
    ast.Sub: (lambda v, k: v + k, lambda v, k: k - v),
    ast.Mult: (lambda v, k: v / k, lambda v, k: v / k),
    ast.Div: (lambda v, k: v * k, lambda v, k: k / v),
    ast.Pow: (lambda v, k: _unsigned(v) ** (1 / k), lambda v, k: np.log(v) / np.log(k)),
}


class Solved:
    """An expression, undone step by step from the outside.

    Args:
        candidates: Its columns that are no inputs of the model.
        rows: Those to be simulated, which hold its other columns.

    Attributes:
        column: The one that is simulated.
    """

    def __init__(self, expression: Expression, candidates: list[str], rows: pd.DataFrame) -> None:
        absent = [name for name in candidates if name not in rows]
        if len(candidates) != 1 and len(absent) != 1:
            raise InputError(
                f"Only one column of {expression.label} can be simulated. Give rows that have all "
                f"but one of {listing(candidates or expression.columns)}."
            )
        self._label, self.column = expression.label, (absent or candidates)[0]
        others = [name for name in expression.columns if name != self.column]
        numbers = {name: Numbers().read(pick(rows, name)) for name in others}
        self._known, self._steps = pd.DataFrame(numbers, rows.index), list[Step]()
        while not expression.is_column:
            step, expression = self._outermost(expression)
            self._steps.append(step)

    def values(self, results: Any) -> Any:
        """The column, from the expression's values."""
        values = results
        with np.errstate(all="ignore"):
            for step in self._steps:
                values = step(values)
        if values.dtype.kind == "f" and not (is_finite := np.isfinite(values)).all():
            row = is_finite.argmin()
            raise InputError(
                f"In row {self._known.index[row]}, this truth gives {self._label} the value "
                f"{results[row]:g}, which no finite {self.column!r} has. Are the true values on "
                "the scale of the model's summary?"
            )
        return values

    def _outermost(self, expression: Expression) -> tuple[Step, Expression]:
        match expression.tree:
            case ast.Call(args=[inner], keywords=[]) if expression.function in _INVERSES:
                return _INVERSES[expression.function], Expression.of(inner)
            case ast.UnaryOp(ast.USub(), inner):
                return np.negative, Expression.of(inner)
            case ast.Compare(inner, [ast.Eq()], [ast.Constant(str() | int() | float() as value)]):
                return lambda v: _where_equal(v, value), Expression.of(inner)
            case ast.BinOp(left, operator, right) if type(operator) in _OPERANDS:
                sides = [*map(Expression.of, (left, right))]
                has_it = [self.column in side.columns for side in sides]
                if not all(has_it):
                    undo = _OPERANDS[type(operator)][has_it[1]]
                    other = sides[has_it[0]].evaluate(self._known, {})
                    return lambda v: undo(v, other), sides[has_it[1]]
        raise InputError(
            f"A simulated {self._label} does not say what {self.column!r} is. Write the formula "
            "with a column that holds that value itself."
        )


def _unsigned(values: Array) -> Array:
    """NaN for a negative number, which no root gives."""
    return np.where(values < 0, np.nan, values)


def _where_equal(is_equal: Array, value: str | float) -> Array:
    other = f"not {value}" if isinstance(value, str) else type(value)(not value)
    return np.where(np.asarray(is_equal, bool), value, other)
