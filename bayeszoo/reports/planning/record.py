"""The seed, the versions and the call that make a plan again."""

import inspect
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo._support.text import counted
from bayeszoo.fitting import BaseFit
from bayeszoo.planning.plan import plan as planned
from bayeszoo.planning.result import Plan
from bayeszoo.reports.document import Block, Bullets, Code
from bayeszoo.reports.planning.assumptions import Example, used_rows
from bayeszoo.reports.topics.provenance import PRIOR_IMPORT, model_code
from bayeszoo.samplers.base import Sampler

MAX_CELLS = 48


def reproduction(plan: Plan, example: Example | None) -> Iterator[Block]:
    given = plan.arguments
    sampling = f"{counted(given['chains'], 'chain')} of {counted(given['draws'], 'draw')}"
    yield Bullets(
        [
            f"Each fit asked for {sampling}, from the sampler {_code(given['sampler'])}.",
            f"Seed: {plan.seed}.",
            f"Simulated with {plan.versions}.",
        ]
    )
    yield Code(_script(plan, example))


def _script(plan: Plan, example: Example | None) -> str:
    defaults = inspect.signature(planned).parameters
    options = {k: _code(v) for k, v in plan.arguments.items() if k not in ("rows", "truth")}
    always = "level", "simulations"
    arguments = ["model", "rows", "truth"] + [
        f"{k}={v}" for k, v in options.items() if k in always or v != repr(defaults[k].default)
    ]
    truth, model = _truth(plan.arguments["truth"]), model_code(plan.model)
    imports = PRIOR_IMPORT * ("Prior" in truth + str(options) and PRIOR_IMPORT not in model)
    call = "".join(f"    {argument},\n" for argument in arguments)
    rows = "# First set rows to the table of the design."
    if _is_literal(used := used_rows(plan, example), plan.arguments["rows"]):
        imports, rows = f"import pandas as pd\n{imports}", f"rows = pd.DataFrame({_lines(used)})"
    return f"import bayeszoo as bz\n{imports}{model}\n{rows}\n{truth}\nplan = bz.plan(\n{call})"


def _is_literal(used: pd.DataFrame, rows: pd.DataFrame) -> bool:
    """Whether a few short lists say all of the design. They cannot declare a response's classes."""
    if not 0 < used.size <= MAX_CELLS or any(rows.dtypes == "category"):
        return False
    cells = used.astype(object).to_numpy().flat
    return all(isinstance(x, str | int) or (isinstance(x, float) and np.isfinite(x)) for x in cells)


def _truth(truth: Any) -> str:
    if isinstance(truth, BaseFit):
        return "# First set truth to the pilot's fit."
    return f"truth = {_lines(truth)}"


def _lines(values: Any) -> str:
    lines = "".join(f"    {name!r}: {_code(value)},\n" for name, value in values.items())
    return f"{{\n{lines}}}"


def _code(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key!r}: {_code(item)}" for key, item in value.items()) + "}"
    if pd.api.types.is_list_like(value):
        return f"[{', '.join(map(_code, value))}]"
    if isinstance(value, Sampler):
        return f"bz.{value!r}"
    return repr(value.item() if isinstance(value, np.generic) else value)
