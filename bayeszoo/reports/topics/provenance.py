"""What was fitted, and the code that fits it again."""

from typing import Any

from bayeszoo._support.text import counted
from bayeszoo.models.base import Model, is_ours
from bayeszoo.models.joint.model import Joint
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.posterior.joint.posterior import JointPosterior
from bayeszoo.reports.document import Bullets, Code
from bayeszoo.reports.topic import Blocks, Context, FormulaContext, OwnContext, Topic

PRIOR_IMPORT = "from bayeszoo import Prior\n"


def _record(context: FormulaContext) -> Blocks:
    data = [_rows(context.posterior)]
    return _reproduction(context, data, model_code(context.model), "model, data")


def _joint_record(context: Context[JointPosterior]) -> Blocks:
    joint = context.posterior
    data = [f"{name}. {_rows(joint.part(name))}" for name in joint.responses]
    return _reproduction(context, data, model_code(joint.model), "model, data")


def model_code(model: Model | Joint) -> str:
    """The lines after `import bayeszoo as bz` that set `model`."""
    if not isinstance(model, Joint):
        return "{}\nmodel = {}".format(*_definition(model))
    preambles, calls = zip(*map(_definition, model.parts), strict=True)
    settings = ", ".join(f"{name}={value!r}" for name, value in model.settings.items())
    preamble = "".join(dict.fromkeys([*preambles, PRIOR_IMPORT * ("Prior" in settings)]))
    arguments = "".join(f"    {argument},\n" for argument in filter(None, [*calls, settings]))
    return f"{preamble}\nmodel = bz.Joint(\n{arguments})"


def _rows(posterior: FormulaPosterior) -> str:
    design = posterior.design
    dropped, used = (~design.complete & ~design.excluded).sum(), f"{design.complete.sum():,}"
    if "counts" in design.auxiliaries:
        used += f", which stand for {len(design.training):,}"
    if design.excluded.any():
        used += f". With no weight: {design.excluded.sum():,}"
    if posterior.unscored:
        used += f". With imputed values: {posterior.unscored:,}"
    return f"Rows used: {used}. Dropped for missing values: {dropped:,}."


def _own_record(context: OwnContext) -> Blocks:
    observed = context.posterior.observed
    sizes = [f"{name}: {counted(values.size, 'value')}" for name, values in observed.items()]
    data = [f"Observed {'; '.join(sizes)}."] if sizes else []
    return _reproduction(context, data, "\n# First build your PyMC model.", "model")


def _reproduction(context: Context[Any], data: list[str], setup: str, arguments: str) -> Blocks:
    whole = context.posterior
    sampled = whole.blocks[0] if isinstance(whole, JointPosterior) else whole
    options, attrs = sampled.options, sampled.idata.attrs
    yield Bullets([*data, f"Seed: {options.seed}.", f"Fitted with {attrs['versions']}."])
    yield Code(
        f"import bayeszoo as bz\n{setup}\n"
        f"fit = bz.fit({arguments}, sampler={attrs['requested_sampler']}, draws={options.draws}, "
        f"chains={options.chains}, seed={options.seed})"
    )


def _definition(model: Model) -> tuple[str, str]:
    """The lines that must come first, and the call that makes it."""
    kind, imports = type(model), PRIOR_IMPORT * ("Prior" in repr(model))
    if "kernel" in model.settings:
        imports += "from bayeszoo.kernels import *\n"
    call = repr(model)
    for setting, by_column in model.matrices.items():
        imports += f"\n# First set {setting} to your tables, by column: {[*by_column]!r}."
        call = call.replace(f"{setting}={by_column!r}", f"{setting}={setting}")
    if is_ours(kind):
        return imports, f"bz.{call}"
    if kind.__module__ == "__main__":
        return f"{imports}\n# First define your own class {kind.__name__}.", call
    return f"{imports}from {kind.__module__} import {kind.__name__}\n", call


RECORD = Topic(_record)
JOINT_RECORD: Topic[Any] = Topic(_joint_record)
OWN_RECORD = Topic(_own_record)
