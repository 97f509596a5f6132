"""Formulas to offer in a finding. Each is tried on the table, so that none is refused."""

import re
from dataclasses import replace

from bayeszoo.errors import InputError
from bayeszoo.formula.expressions import quoted
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.properties import Property


def formula_with(posterior: FormulaPosterior, term: str, *, instead_of: str | None = None) -> str:
    """The fit's formula with one more term, in quotes, or nothing if the model cannot take it.

    Args:
        instead_of: A column whose `(1 | column)` the term includes, and so replaces.
    """
    model, design = posterior.model, posterior.design
    if not posterior.has(Property.LINEAR_PREDICTOR):
        return ""
    formula = f"{' '.join(model.formula.splitlines())} + {term}"
    if instead_of:
        intercepts = rf"\(\s*1\s*\|\s*{re.escape(quoted(instead_of))}\s*\)\s*\+\s*"
        formula = re.sub(intercepts, "", formula)
    table = design.table.reset_index(drop=True).join(design.whereabouts.unused)
    try:
        larger = replace(model, formula=formula)
        larger.labels(larger.design(table))
    except InputError:
        return ""
    return f'"{formula}"'
