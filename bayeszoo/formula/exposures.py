"""Exposures, such as the t of `offset(log(t))`, which turn a mean into a rate.

With t set to one value on all rows, the average of their predictions is that of their rates, in
which a row with next to no exposure has as much say as any. So rows then count by their own t,
which gives the overall rate: Σ tᵢ rateᵢ / Σ tᵢ, or the expected total over the total exposure.
"""

import ast

from bayeszoo.formula.terms import Formula


def exposure_columns(formula: Formula) -> list[str]:
    """Those of offsets such as log(t) or log(t / 1000), unless they are also predictors."""
    predictors = {name for factor in formula.factors for name in factor.columns}
    logs = [offset.arguments[0] for offset in formula.offsets]
    inner = [log.arguments[0] for log in logs if log.function == "log"]
    return [k for x in inner if _is_product(x.tree) for k in x.columns if k not in predictors]


def _is_product(node: ast.expr) -> bool:
    """Of columns and numbers, with no column as a divisor."""
    match node:
        case ast.BinOp(left, ast.Mult(), right):
            return _is_product(left) and _is_product(right)
        case ast.BinOp(left, ast.Div(), ast.Constant()):
            return _is_product(left)
    return isinstance(node, ast.Name | ast.Constant)
