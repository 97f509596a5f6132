"""A PyMC model as equations. PyMC's own printout hides expressions and parameters' names."""

import inspect
from collections.abc import Collection, Iterator
from functools import cache
from typing import Any

import numpy as np
import pymc as pm
from pymc.distributions.distribution import SymbolicRandomVariable
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.op import RandomVariable

from bayeszoo.graphs.graph import Tensor, evaluate
from bayeszoo.graphs.randomness import is_generator

MAX_LENGTH, MAX_DEPTH, MAX_NUMBERS = 120, 12, 4

# By the name of an operation: its sign, and how tightly that binds.
COMPARISON, SUM, PRODUCT, SIGN, POWER, ATOM = range(6)
INFIX = {
    "LT": ("<", COMPARISON),
    "LE": ("≤", COMPARISON),
    "EQ": ("==", COMPARISON),
    "GT": (">", COMPARISON),
    "GE": ("≥", COMPARISON),
    "Add": ("+", SUM),
    "Sub": ("−", SUM),
    "Mul": ("×", PRODUCT),
    "TrueDiv": ("/", PRODUCT),
    "Pow": ("^", POWER),
    "Dot": ("@", PRODUCT),
    "Matmul": ("@", PRODUCT),
}
FUNCTIONS = {"Exp", "Log", "Log1p", "Sqrt", "Sqr", "Abs", "Sigmoid", "Softplus", "Switch", "Clip"}
FUNCTIONS |= {"Sin", "Cos", "Tanh", "Maximum", "Minimum", "Reciprocal", "Sum", "Softmax"}
# These change an array's type or shape, and none of its values.
SILENT = {"Cast", "Identity", "ViewOp", "SpecifyShape", "Alloc", "ScalarFromTensor"}
SILENT |= {"TensorFromScalar", "TensorFromXTensor", "XTensorFromTensor"}


def equations(model: pm.Model) -> dict[str, str]:
    """By name and in the order written, the line that defines each variable."""
    named, lines = set(model.named_vars.values()), {}
    for name, variable in model.named_vars.items():
        if variable in model.data_vars:
            continue
        dims = [dim for dim in model.named_vars_to_dims.get(name, ()) if dim]
        left = f"{name}[{', '.join(dims)}]" if dims else name
        right = _Printer(named - {variable}).definition(variable)
        if variable in model.potentials:
            lines[name] = f"log density += {right}  ({name})"
        elif variable in model.deterministics:
            lines[name] = f"{left} = {right}"
        elif variable in model.observed_RVs:
            lines[name] = f"{left} ~ {right}, observed"
        else:
            is_ordered = "ordered" in str(getattr(model.rvs_to_transforms[variable], "name", ""))
            lines[name] = f"{left} ~ {right}" + ", in rising order" * is_ordered
    return lines


class _TooLongError(Exception):
    pass


class _Printer:
    def __init__(self, named: Collection[Tensor]) -> None:
        self._named = named

    def definition(self, variable: Tensor) -> str:
        """The expression, or where that cannot be read, `f` of what it depends on."""
        if isinstance(_op(variable), RandomVariable | SymbolicRandomVariable):
            return self._distribution(variable)
        try:
            return self._expression(variable, 0)[0]
        except _TooLongError:
            return self._opaque(variable)

    def _distribution(self, variable: Tensor) -> str:
        op = variable.owner.op
        kind: Any = type(op)
        printed = getattr(op, "_print_name", [op.name or kind.__name__])[0]
        title, names = _title_and_parameters(kind) or (_title(printed), [])
        try:
            parameters = op.dist_params(variable.owner)
        except (AttributeError, ValueError):
            parameters = [v for v in variable.owner.inputs if not is_generator(v)]
        parts = [v.name if v in self._named else self.definition(v) for v in parameters]
        if len(names) == len(parts):
            parts = [f"{name}={part}" for name, part in zip(names, parts, strict=True)]
        return f"{title}({', '.join(parts)})"

    def _expression(self, variable: Tensor, depth: int) -> tuple[str, int]:
        if variable in self._named:
            return variable.name, ATOM
        if depth > MAX_DEPTH:
            raise _TooLongError
        text, binding = self._unnamed(variable, depth + 1)
        if len(text) > MAX_LENGTH:
            raise _TooLongError
        return text, binding

    def _unnamed(self, variable: Tensor, depth: int) -> tuple[str, int]:
        def within(operand: Tensor, binding: int) -> str:
            text, own = self._expression(operand, depth)
            return text if own >= binding else f"({text})"

        if self._is_fixed(variable):
            text = _numbers(evaluate([variable])[0])
            return text, SIGN if text.startswith("-") else ATOM
        op = _op(variable)
        if isinstance(op, RandomVariable | SymbolicRandomVariable):
            return self._distribution(variable), ATOM
        kind, inputs = type(op).__name__, variable.owner.inputs if variable.owner else []
        if kind in SILENT or (kind == "DimShuffle" and not op.is_transpose):
            return self._expression(inputs[0], depth)
        if kind == "Second":
            return self._expression(inputs[1], depth)
        if kind == "Neg":
            return f"−{within(inputs[0], POWER)}", SIGN
        if kind in INFIX:
            sign, binding = INFIX[kind]
            first = within(inputs[0], binding + (kind == "Pow"))
            return f" {sign} ".join([first, *(within(v, binding + 1) for v in inputs[1:])]), binding
        if kind in FUNCTIONS:
            return f"{kind.lower()}({', '.join(within(v, 0) for v in inputs)})", ATOM
        if "Subtensor" in kind and "Inc" not in kind:
            whole = within(inputs[0], ATOM)
            if any(v.name == whole and not v.ndim for v in self._named):  # it was only broadcast
                return whole, ATOM
            return f"{whole}[{self._indices(op, inputs[1:], depth)}]", ATOM
        return self._opaque(variable), ATOM

    def _indices(self, op: Any, indices: list[Tensor], depth: int) -> str:
        def place(entry: Any) -> str:
            if isinstance(entry, slice):
                ends = (entry.start, entry.stop, *([] if entry.step is None else [entry.step]))
                return ":".join(map(place, ends))
            return "" if entry is None else self._expression(indices[entry], depth)[0]

        return ", ".join(map(place, getattr(op, "idx_list", range(len(indices)))))

    def _opaque(self, variable: Tensor) -> str:
        used = {v.name for v in self._sources(variable) if v in self._named}
        return f"f({', '.join(sorted(used))})"

    def _is_fixed(self, variable: Tensor) -> bool:
        leaves = (v for v in self._sources(variable) if v.owner is None or v in self._named)
        return all(
            isinstance(v, Constant | SharedVariable)
            and v not in self._named
            and not is_generator(v)
            for v in leaves
        )

    def _sources(self, variable: Tensor) -> Iterator[Tensor]:
        return ancestors([variable], blockers=self._named)


def _op(variable: Tensor) -> Any:
    op: Any = getattr(variable.owner, "op", None)
    while inner := getattr(op, "core_op", None):
        op = inner
    return op.scalar_op if type(op).__name__ in ("Elemwise", "XElemwise") else op


def _numbers(value: Any) -> str:
    if not isinstance(value, np.ndarray | np.generic | float | int):
        return "data"
    values = np.asarray(value, dtype=float).ravel()
    if len(np.unique(values)) == 1:
        return f"{values[0]:.4g}"
    return f"[{', '.join(f'{v:.4g}' for v in values)}]" if len(values) <= MAX_NUMBERS else "data"


def _title(name: str) -> str:
    titles = {title.casefold(): title for title in pm.distributions.__all__}
    return titles.get(name.strip("_").casefold(), name)


@cache
def _title_and_parameters(op_type: type) -> tuple[str, list[str]] | None:
    """As its density names them: a graph holds an Exponential's mean, not its rate."""
    for title in pm.distributions.__all__:
        kind = getattr(pm.distributions, title)
        if getattr(kind, "rv_type", None) is op_type and "logp" in vars(kind):
            return title, list(inspect.signature(kind.logp).parameters)[1:]
    return None
