"""A PyTensor graph, run as a list of NumPy calls.

Batched densities spend their time in NumPy's vectorised loops, which release the GIL. Machine code
would be little faster there, and would cost seconds to compile or to load.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.fg import FrozenFunctionGraph

from bayeszoo.graphs.kernels import Kernel, kernel


@dataclass(frozen=True)
class _Step:
    function: Kernel
    inputs: tuple[int, ...]
    output: int


class Program:
    """The steps of a graph whose first `arguments` inputs vary and whose other inputs are data.

    Steps that depend on the data alone run once, in `bind`.
    """

    def __init__(self, graph: FrozenFunctionGraph, arguments: int) -> None:
        self._arguments = arguments
        self._memory: list[Any] = [None] * len(graph.inputs)
        self._slots: dict[Variable, int] = {v: slot for slot, v in enumerate(graph.inputs)}
        self._setup: list[_Step] = []
        self._steps: list[_Step] = []
        varying = set(graph.inputs[:arguments])
        for node in dict.fromkeys(graph.toposort()):
            steps = self._setup
            if varying.intersection(node.inputs):
                varying.update(node.outputs)
                steps = self._steps
            inputs = tuple(map(self._slot, node.inputs))
            result = self._slot(node.outputs[0] if len(node.outputs) == 1 else node)
            steps.append(_Step(kernel(node.op, node), inputs, result))
            if len(node.outputs) > 1:
                steps += [
                    _Step(itemgetter(position), (result,), self._slot(output))
                    for position, output in enumerate(node.outputs)
                ]
        self._outputs = [self._slot(output) for output in graph.outputs]
        self._code = _prepared(self._steps, keep=self._outputs)

    def bind(self, data: Sequence[Any]) -> Callable[..., list[Any]]:
        """The function of the arguments, for these data. Threads may call it at once."""
        bound = self._loaded(data)
        code, outputs, count = self._code, self._outputs, self._arguments

        @np.errstate(all="ignore")
        def run(*arguments: Any) -> list[Any]:
            memory = [*arguments, *bound[count:]]
            for function, fetch, output, finished in code:
                memory[output] = function(*fetch(memory))
                for slot in finished:
                    memory[slot] = None
            return [memory[slot] for slot in outputs]

        return run

    def footprint(self, data: Sequence[Any], arguments: Sequence[Any]) -> int:
        """The size of the largest array made on the way from these arguments."""
        memory = [*arguments, *self._loaded(data)[self._arguments :]]
        _execute(self._steps, memory)
        return max((getattr(memory[step.output], "size", 1) for step in self._steps), default=1)

    def _loaded(self, data: Sequence[Any]) -> list[Any]:
        memory = list(self._memory)
        memory[self._arguments : self._arguments + len(data)] = data
        _execute(self._setup, memory)
        return memory

    def _slot(self, variable: Any) -> int:
        if variable not in self._slots:
            self._slots[variable] = len(self._memory)
            self._memory.append(variable.data if isinstance(variable, Constant) else None)
        return self._slots[variable]


@np.errstate(all="ignore")
def _execute(steps: Iterable[_Step], memory: list[Any]) -> None:
    for step in steps:
        memory[step.output] = step.function(*(memory[slot] for slot in step.inputs))


def _prepared(steps: list[_Step], keep: list[int]) -> list[tuple[Kernel, Any, int, list[int]]]:
    """Each step, with a getter of its inputs and the results that it is the last to need."""
    temporary = {step.output for step in steps}.difference(keep)
    last_use = {slot: step for step in steps for slot in step.inputs if slot in temporary}
    code = []
    for step in steps:
        first, *others = step.inputs
        fetch = itemgetter(*step.inputs) if others else itemgetter(slice(first, first + 1))
        finished = [slot for slot in set(step.inputs) if last_use.get(slot) is step]
        code.append((step.function, fetch, step.output, finished))
    return code
