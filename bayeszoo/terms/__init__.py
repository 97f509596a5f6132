"""The special terms, each in one file. Importing one adds it to formulas."""

from bayeszoo.terms.areas.term import Areas
from bayeszoo.terms.autoregressive import Autoregressive
from bayeszoo.terms.group import Group
from bayeszoo.terms.linked_groups.membership import MultipleMembership
from bayeszoo.terms.linked_groups.related import Related
from bayeszoo.terms.measurement_error import MeasurementError
from bayeszoo.terms.monotonic import Monotonic
from bayeszoo.terms.process import Process
from bayeszoo.terms.random_walk import RandomWalk
from bayeszoo.terms.smooth import Smooth
from bayeszoo.terms.strata import Strata
from bayeszoo.terms.tensor import Tensor
from bayeszoo.terms.unstructured import Unstructured

__all__ = [
    "Areas",
    "Autoregressive",
    "Group",
    "MeasurementError",
    "Monotonic",
    "MultipleMembership",
    "Process",
    "RandomWalk",
    "Related",
    "Smooth",
    "Strata",
    "Tensor",
    "Unstructured",
]
