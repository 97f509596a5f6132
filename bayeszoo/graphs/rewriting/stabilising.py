"""Rewrites that make a graph safe in the tails, and quicker to run as NumPy calls."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.utils import local_check_parameter_to_ninf_switch, local_remove_check_parameter
from pymc.pytensorf import pregrad_inner_graphs
from pytensor import scalar
from pytensor.compile.rewriting import rewrite_inner_graph
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.rewriting.basic import in2out, node_rewriter, out2in
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.scan.op import Scan
from pytensor.tensor.elemwise import DimShuffle

from bayeszoo.graphs.rewriting.hazards import constant_of, may_lose_digits

# These infer the structure of every matrix in a product or a solve, which takes a quarter of all
# rewriting, and more in a deep graph.
SELDOM_REPAID = (
    *("dot_diag_to_elemwise", "selection_dot_to_indexing"),
    *("diagonal_solve_to_division", "orthogonal_solve_to_transpose_matmul"),
)


def stabilised(outputs: list[Variable], checked: bool, simplified: bool = True) -> list[Variable]:
    """After PyMC's rewrites and ours, which change the variables given."""
    graph = FunctionGraph(outputs=outputs, clone=False)
    # Left as assertions, one bad point would fail a whole batch.
    checks = local_check_parameter_to_ninf_switch if checked else local_remove_check_parameter
    _throughout(graph, in2out(checks))
    if not simplified:
        in2out(_log_of_exponential, _log_of_complement).rewrite(graph)
    if simplified or may_lose_digits(graph.toposort()):
        rewrite_graph(  # as PyMC's `rewrite_pregrad`
            graph,
            include=("canonicalize", "stabilize"),
            exclude=("local_view_op", *SELDOM_REPAID),
            custom_rewrite=pregrad_inner_graphs,
        )
    _throughout(graph, out2in(_one_softplus, _plain_square, _counts_as_floats))
    return graph.outputs


def _throughout(graph: FunctionGraph, rewriter: Any) -> None:
    """Rewrite a graph, and the bodies of its loops."""
    rewriter.rewrite(graph)
    rewrite_inner_graph(
        graph,
        lambda op: isinstance(op, Scan),
        lambda linker, op, node, body, mode: _throughout(body, rewriter),
    )


def _is(variable: Variable, kind: Any) -> bool:
    return isinstance(getattr(getattr(variable.owner, "op", None), "scalar_op", None), kind)


def _negates(a: Variable, b: Variable) -> bool:
    return _is(a, scalar.Neg) and a.owner.inputs[0] is b


@node_rewriter([pt.log])
def _log_of_exponential(graph: FunctionGraph, node: Apply) -> list[Variable] | None:
    """log exp(x) = x, and log logistic(x) = −softplus(−x)."""
    inner = outer = node.inputs[0]
    if is_shuffled := isinstance(getattr(outer.owner, "op", None), DimShuffle):
        inner = outer.owner.inputs[0]
    if (
        not _is(inner, scalar.Exp | scalar.Sigmoid)
        or (x := inner.owner.inputs[0]).dtype != inner.dtype
    ):
        return None
    result = x if _is(inner, scalar.Exp) else -pt.softplus(-x)
    return [outer.owner.op(result) if is_shuffled else result]


@node_rewriter([pt.log])
def _log_of_complement(graph: FunctionGraph, node: Apply) -> list[Variable] | None:
    """log(1 − logistic(x)) = −softplus(x)."""
    if not _is(node.inputs[0], scalar.Sub):
        return None
    one, p = node.inputs[0].owner.inputs
    if constant_of(one) == 1 and _is(p, scalar.Sigmoid) and p.type == node.outputs[0].type:
        return [-pt.softplus(p.owner.inputs[0])]
    return None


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


@node_rewriter([pt.mul])
def _counts_as_floats(graph: FunctionGraph, node: Apply) -> list[Variable] | None:
    """Data are then converted once, where NumPy would do it again for every point."""
    if node.outputs[0].dtype != "float64" or all(x.dtype != "int64" for x in node.inputs):
        return None
    return [pt.mul(*(x.astype("float64") for x in node.inputs))]


@node_rewriter([pt.pow])
def _plain_square(graph: FunctionGraph, node: Apply) -> list[Variable] | None:
    base, exponent = node.inputs
    if isinstance(exponent, Constant) and np.all(exponent.data == 2):
        return [pt.sqr(base)] if base.type == node.outputs[0].type else None
    return None
