"""Whether a PyMC model's densities integrate to one, as an evidence needs."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pymc as pm
from pymc.distributions.custom import CustomDistRV
from pytensor.graph.op import HasInnerGraph
from pytensor.graph.traversal import ancestors

from bayeszoo._support.private_names import HurdleRV
from bayeszoo.errors import InputError, listing
from bayeszoo.graphs.graph import Tensor, random_function
from bayeszoo.graphs.simulation import altered_priors

# A transform that cuts off less than so many draws can show moves the evidence by under 1%.
TRIAL_DRAWS = 300
_FAULTS: dict[Any, str] = {
    pm.CAR.rv_type: "PyMC's CAR leaves a constant out of its density. Write it as an MvNormal",
    pm.ICAR.rv_type: "PyMC's ICAR leaves out a factor that depends on sigma",
    pm.Flat.rv_type: "it is built on a flat distribution. Give it a proper one",
    pm.HalfFlat.rv_type: "it is built on a flat distribution. Give it a proper one",
}
_POINT_MASSES = (pm.Censored.rv_type, HurdleRV)


def require_normalised(model: pm.Model) -> None:
    for variable in model.basic_RVs:
        others = [other for other in model.basic_RVs if other is not variable]
        for op in _operations([variable], others):
            if fault := next((text for k, text in _FAULTS.items() if isinstance(op, k)), None):
                raise _refusal(variable.name, fault)
            is_unknown = variable in model.free_RVs and variable.dtype.startswith("float")
            if is_unknown and isinstance(op, _POINT_MASSES):
                raise _refusal(variable.name, "it has a point mass, which no sampler here visits")
    for name in altered_priors(model):
        if _is_cut(model[name], model.rvs_to_transforms[model[name]]):
            raise _refusal(name, "its transform cuts off part of its prior, and rescales nothing")


def unchecked_densities(model: pm.Model) -> str:
    """A doubt about the terms that the user wrote out, if they may be part of the prior."""
    written = [rv for rv in model.free_RVs if isinstance(rv.owner.op, CustomDistRV)]
    # With nothing observed, the potentials can only be the likelihood.
    written += model.potentials if model.observed_RVs else []
    if not written:
        return ""
    return f"This holds only if {listing(written)} is a whole log density, with all its constants."


def _operations(outputs: Sequence[Tensor], given: Sequence[Tensor] = ()) -> Iterator[Any]:
    """All that make these variables from the given ones, inside loops and composites too."""
    for variable in ancestors(outputs, given):
        if variable.owner and variable not in given:
            yield (op := variable.owner.op)
            if isinstance(op, HasInnerGraph):
                yield from _operations(op.inner_outputs)


@np.errstate(all="ignore")
def _is_cut(variable: Tensor, transform: Any) -> bool:
    """Whether the prior gives values that the transform cannot reach, or cannot be shown not to."""
    inputs, rng = variable.owner.inputs, np.random.default_rng(0)
    back = transform.backward(transform.forward(variable, *inputs), *inputs)
    draw = random_function([], [variable, back])
    try:
        return not all(np.allclose(*draw(rng)) for _ in range(TRIAL_DRAWS))
    except NotImplementedError:
        return True


def _refusal(name: str, cause: str) -> InputError:
    return InputError(
        f"The evidence needs normalised densities, and that of {name!r} is not one: {cause}. "
        "bz.compare_models needs no normalised prior."
    )
