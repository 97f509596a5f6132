"""One function for each command. Each returns whether its results can be trusted.

Nothing here imports PyMC, which takes seconds, until the files and options have been accepted.
"""

from bayeszoo.cli.commands.answers import (
    contrasts,
    effects,
    hypothesis,
    means,
    mediation,
    sensitivity,
)
from bayeszoo.cli.commands.comparisons import (
    bayes_factor,
    compare_models,
    compare_samplers,
    cross_validate,
    select,
)
from bayeszoo.cli.commands.fits import fit, models, predict, report
from bayeszoo.cli.commands.paper import methods, table
from bayeszoo.cli.commands.planning import plan, simulate

__all__ = [
    "bayes_factor",
    "compare_models",
    "compare_samplers",
    "contrasts",
    "cross_validate",
    "effects",
    "fit",
    "hypothesis",
    "means",
    "mediation",
    "methods",
    "models",
    "plan",
    "predict",
    "report",
    "select",
    "sensitivity",
    "simulate",
    "table",
]
