"""Rewrites that leave a graph's value as it is, and make it quicker to run as NumPy calls."""

import numpy as np
import pytensor.tensor as pt
from pytensor import scalar
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.rewriting.basic import node_rewriter, out2in


def _is(variable: Variable, kind: type) -> bool:
    return isinstance(getattr(getattr(variable.owner, "op", None), "scalar_op", None), kind)


def _negates(a: Variable, b: Variable) -> bool:
    return _is(a, scalar.Neg) and a.owner.inputs[0] is b


@node_rewriter([pt.switch])
def _one_softplus(graph: FunctionGraph, node: Apply) -> list[Variable] | None:
    """A Bernoulli's density picks −softplus(−η) or −softplus(η). Only the sign need be picked."""
    condition, *branches = node.inputs
    if not all(_is(b, scalar.Neg) and _is(b.owner.inputs[0], scalar.Softplus) for b in branches):
        return None
    yes, no = (branch.owner.inputs[0].owner.inputs[0] for branch in branches)
    if not _negates(yes, no):
        return None
    return [-pt.softplus(pt.switch(condition, -1.0, 1.0).astype(no.dtype) * no)]


@node_rewriter([pt.pow])
def _plain_square(graph: FunctionGraph, node: Apply) -> list[Variable] | None:
    base, exponent = node.inputs
    if isinstance(exponent, Constant) and np.all(exponent.data == 2):
        return [pt.sqr(base)] if base.type == node.outputs[0].type else None
    return None


shortcuts = out2in(_one_softplus, _plain_square)
