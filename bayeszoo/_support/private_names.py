"""Every private name of a dependency that the package relies on.

Any release may change these, so `pyproject.toml` holds PyMC and PyTensor to one minor version
each. Check this file before raising a bound.
"""

from typing import Any

from pymc.distributions.mixture import _HurdleRV
from pymc.distributions.transforms import _default_transform
from pymc.logprob.abstract import _logprob
from pytensor.graph.replace import _vectorize_node

# Both dispatch on the type of an operation, and `register` adds a rule for one of ours.
default_transform = _default_transform
vectorize_node = _vectorize_node
# A distribution's log density, from its operation, its values and its inputs.
logprob = _logprob
# The operation behind HurdleGamma and the other hurdles.
HurdleRV = _HurdleRV


def attach_unaligned(tree: Any, name: str, node: Any) -> None:
    """Add a new child to a DataTree with no data of its own, and so nothing to align it with.

    xarray would align all the children again. Its version is not held, so this has a way out.
    """
    is_known = all(hasattr(node, private) for private in ("_name", "_parent", "_children"))
    if is_known and not tree.has_data and name not in tree.children:
        node._name, node._parent, tree._children[name] = name, tree, node
    else:
        tree[name] = node


def compiled_system(equation: Any) -> Any:
    """A `DifferentialEquation`'s PyTensor function, from y, t, (y₀, θ) and S to y′ and S′."""
    return equation._augmented_func
