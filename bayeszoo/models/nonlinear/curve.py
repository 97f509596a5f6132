"""The right side of a nonlinear formula, parsed and then interpreted as a graph."""

import ast
import operator
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pytensor.tensor as pt

from bayeszoo.errors import InputError, listing
from bayeszoo.formula.expressions import Expression, function_name, operands
from bayeszoo.formula.terms import response_of
from bayeszoo.graphs.graph import Tensor

# By the class of an operator, or the name of a function.
type Operations = Mapping[object, Callable[..., Tensor]]

_ELEMENTWISE = (
    *("exp", "log", "log2", "log10", "log1p", "sqrt", "abs", "sin", "cos", "tanh"),
    *("minimum", "maximum"),
)
_STATISTICS = ("mean", "median", "std", "min", "max")
_COMPARISONS = {ast.Lt: pt.lt, ast.LtE: pt.le, ast.Gt: pt.gt, ast.GtE: pt.ge}
# Their squares can still be computed with.
TINY, LARGEST_EXPONENT = 1e-140, 320.0


def _as_number(compare: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda left, right: pt.switch(compare(left, right), np.float64(1), np.float64(0))


def _off_zero(x: Tensor) -> Tensor:
    return pt.switch(pt.eq(x, 0), TINY, x)


def _exp(x: Tensor) -> Tensor:
    return pt.exp(pt.switch(x > LARGEST_EXPONENT, LARGEST_EXPONENT, x))


def _power(base: Tensor, exponent: Tensor) -> Tensor:
    if isinstance(exponent, pt.TensorConstant) and exponent.data % 1 == 0:
        return base**exponent  # which allows a negative base
    return _exp(exponent * pt.log(_off_zero(base)))


EXACT: Operations = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: lambda x: x,
    "I": lambda x: x,
    **{name: getattr(pt, name) for name in _ELEMENTWISE},
    **{kind: _as_number(compare) for kind, compare in _COMPARISONS.items()},
}
# A curve such as 1 / (1 + (half / dose)^hill) passes through infinity on its way to a finite value
# at a dose of zero. These stop just short, which gives the same value, and also a gradient.
DIFFERENTIABLE: Operations = {
    **EXACT,
    ast.Div: lambda top, bottom: top / _off_zero(bottom),
    ast.Pow: _power,
    "exp": _exp,
    **{
        name: lambda x, function=EXACT[name]: function(_off_zero(x))
        for name in ("log", "log2", "log10", "sqrt")
    },
}


@dataclass(frozen=True)
class Curve:
    """A function of named `parameters`. Every other name in its expression is a column."""

    response: Expression
    expression: Expression
    parameters: tuple[str, ...]

    @classmethod
    def parse(cls, formula: str, parameters: Collection[str]) -> "Curve":
        if (response := response_of(formula)) is None:
            raise InputError("Nonlinear needs a response on the left of '~'.")
        curve = cls(response, Expression.parse(_right_side(formula)), tuple(parameters))
        if unused := [name for name in parameters if name not in curve.expression.columns]:
            raise InputError(
                f"parameters has {listing(unused)}, which the curve {curve.expression.label!r} "
                "does not use."
            )
        if response in curve.inputs:
            raise InputError(f"The response is also a predictor in {formula!r}.")
        for item in curve.inputs:
            if item.function in ("s", "offset") or _is_group_term(item.tree):
                raise InputError(
                    f"{item.label!r} is a term, and a curve is arithmetic. Give it to a parameter, "
                    f"as in varying={{{curve.parameters[0]!r}: '~ (1 | g)'}}."
                )
        if not curve.inputs:
            raise InputError(f"The curve {curve.expression.label!r} uses no column.")
        return curve

    @property
    def columns(self) -> list[str]:
        return [name for name in self.expression.columns if name not in self.parameters]

    @cached_property
    def inputs(self) -> list[Expression]:
        """What the table supplies: columns, and such parts as `scale(x)` or `sex == 'F'`."""
        return list(dict.fromkeys(map(_as_input, self._input_nodes(self.expression.tree))))

    @property
    def formula_of_inputs(self) -> str:
        """A linear formula, whose design matrix has a column for each input."""
        return f"{self.response.source} ~ 0 + {' + '.join(item.source for item in self.inputs)}"

    def at(self, inputs: Tensor, values: Mapping[str, Tensor], operations: Operations) -> Tensor:
        """The curve on each row of that matrix, given the parameters' values."""

        def of(node: ast.expr) -> Tensor:
            if self._is_input(node):
                return inputs[:, self.inputs.index(_as_input(node))]
            match node:
                case ast.Name(name):
                    return values[name]
                case ast.Constant(int(number) | float(number)):
                    return pt.constant(np.float64(number))
                case ast.UnaryOp(ast.USub(), ast.Constant(int(number) | float(number))):
                    return pt.constant(np.float64(-number))
            return operations[_operation(node)](*map(of, operands(node) or []))

        return of(self.expression.tree)

    def _is_input(self, node: ast.expr) -> bool:
        names = Expression.of(node).columns
        is_arithmetic = _operation(node) in EXACT and not isinstance(node, ast.Compare)
        return bool(names) and not is_arithmetic and set(names).isdisjoint(self.parameters)

    def _input_nodes(self, node: ast.expr) -> Iterator[ast.expr]:
        if self._is_input(node):
            yield node
        elif _operation(node) in EXACT:
            for operand in operands(node) or []:
                yield from self._input_nodes(operand)
        elif not (isinstance(node, ast.Name) or _is_number(node)):
            raise InputError(
                f"The curve cannot have {Expression.of(node).label!r}. Its parameters and numbers "
                f"may be joined by + - * / ^ < > and the functions {', '.join(_ELEMENTWISE)}."
            )


def _right_side(formula: str) -> str:
    """What follows the '~' that is outside backticks, on one line."""
    splits = (i for i, character in enumerate(formula) if character == "~")
    split = next(i for i in splits if formula.count("`", 0, i) % 2 == 0)
    return formula[split + 1 :].replace("\n", " ").strip()


def _operation(node: ast.expr) -> object:
    match node:
        case ast.BinOp(op=op) | ast.UnaryOp(op=op) | ast.Compare(ops=[op]):
            return type(op)
        case ast.Call(function, keywords=[]):
            return function_name(function)
    return None


def _is_number(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, int | float)


def _is_group_term(node: ast.expr) -> bool:
    match node:
        case ast.BinOp(left, ast.BitOr()):
            return not any(isinstance(part, ast.Compare) for part in ast.walk(left))
    return False


def _as_input(node: ast.expr) -> Expression:
    expression = Expression.of(node)
    if expression.function in _STATISTICS:
        # A statistic such as mean(x) is one number, and a matrix needs it on every row.
        zeros = ast.BinOp(ast.Constant(0), ast.Mult(), ast.Name(expression.columns[0]))
        return Expression.of(ast.BinOp(node, ast.Add(), zeros))
    return expression
