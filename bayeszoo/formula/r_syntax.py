"""The operators inside a formula's calls, read as R reads them."""

import ast
import re
from functools import reduce

# R's `&`, `|` and `!` bind more loosely than comparisons, as Python's words do and its signs don't.
_OPERATORS = {"^": "**", "&": " and ", "&&": " and ", "|": " or ", "||": " or ", "!": " not "}
_STRING_OR_OPERATOR = re.compile(r""""[^"]*"|'[^']*'|\^|&&?|\|\|?|!(?!=)""")


def parse(source: str) -> ast.expr:
    """Python's syntax tree for an expression in which the operators have R's meaning."""
    python = _STRING_OR_OPERATOR.sub(lambda match: _OPERATORS.get(match[0], match[0]), source)
    # `as` is a keyword of Python's, which would hide the function's name from the error.
    python = re.sub(r"\bas\.(?=\w+\()", "as_.", python)
    return _Elementwise().visit(ast.parse(python.strip(), mode="eval").body)


class _Elementwise(ast.NodeTransformer):
    """Logic that works on whole columns, in place of Python's `and`, `or` and `not`."""

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        operator = ast.BitAnd() if isinstance(node.op, ast.And) else ast.BitOr()
        operands: list[ast.expr] = [self.visit(value) for value in node.values]
        return reduce(lambda left, right: ast.BinOp(left, operator, right), operands)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        operator = ast.Invert() if isinstance(node.op, ast.Not) else node.op
        return ast.UnaryOp(operator, self.visit(node.operand))

    def visit_keyword(self, node: ast.keyword) -> ast.keyword:
        match node.value:
            case ast.Name("TRUE" | "FALSE" as word):
                return ast.keyword(node.arg, ast.Constant(word == "TRUE"))
        return ast.keyword(node.arg, self.visit(node.value))
