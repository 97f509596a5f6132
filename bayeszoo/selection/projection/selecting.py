"""Which few of a fit's terms predict as well as all of them."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import islice

import numpy as np
import pandas as pd

from bayeszoo._support import limits
from bayeszoo._support.arrays import Array
from bayeszoo._support.process_settings import computation
from bayeszoo._support.runtime import Runtime
from bayeszoo.data.design import Design
from bayeszoo.errors import InputError, listing, require_count, unknown, warn
from bayeszoo.fitting import Fit, subject
from bayeszoo.fitting.formula import posterior_of
from bayeszoo.inference.sampling import chosen_seed
from bayeszoo.models.regression.outcome import Outcome
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.properties import Property
from bayeszoo.selection.projection import notes
from bayeszoo.selection.projection.columns import Columns
from bayeszoo.selection.projection.likelihoods import INSTEAD, likelihood_of
from bayeszoo.selection.projection.menu import MAX_TERMS, Menu
from bayeszoo.selection.projection.reference import Reference
from bayeszoo.selection.projection.result import Selection
from bayeszoo.selection.projection.search import forward
from bayeszoo.selection.projection.validation import Validation
from bayeszoo.selection.splits import random_rows
from bayeszoo.terms import Group, Monotonic, Smooth

MAX_ROWS, MAX_CELLS, MAX_FOLDS = 200_000, 20_000_000, 50
# With no `max_terms`, a search takes at least so many terms, and so many more than it suggests.
USUAL_TERMS, LOOK_AHEAD = 10, 5
NEEDS = (
    Property.REGRESSION
    | Property.LINEAR_PREDICTOR
    | Property.ONE_COMPONENT
    | Property.INDEPENDENT_ROWS
    | Property.PLAIN_LIKELIHOOD
    | Property.COMPLETE_TABLE
)


@computation
def select(
    fit: Fit,
    *,
    keep: str | Iterable[str] = (),
    max_terms: int | None = None,
    folds: int = 5,
    groups: str | None = None,
    seed: int | None = None,
    cores: int | None = None,
    progress: bool | None = None,
) -> Selection:
    """The fewest of a fit's terms that predict about as well as any more, by projection.

    Terms enter one by one, each time the one that best reproduces the fit's predictions. Every fold
    refits the model and searches anew, so the scores allow for the search. A factor or a spline is
    one term, and an interaction enters after its margins. Group terms and offsets always stay.

    Args:
        fit: The full model. With many columns, give it `bz.Prior("Horseshoe")`.
        keep: Terms for every submodel to have, with their margins.
        max_terms: How many terms to add, up to 100. By default at least 10, and 5 more than are
            suggested.
        folds: How many, up to 50. Each is fitted under the priors of `fit`.
        groups: One of the model's columns, whose groups are held out whole, to choose terms for
            predicting new groups. By default, any clusters.
        seed: For the folds and their fits. By default, the fit's.
        cores: Processes for those fits. By default, what `joblib.parallel_config` says, or one.

    Returns:
        The path as a `table`, and the suggested `formula`.

    Warns:
        VerdictWarning: If the draws of the fit, or of a fold, cannot be trusted.

    Example:
        ```python
        fit = bz.fit(bz.Linear("Sales ~ ."), bz.dataset("carseats"), seed=1)
        print(bz.select(fit, keep="Price").formula)
        ```
    """
    posterior = posterior_of(fit)
    outcome, design = _projectable(posterior), posterior.design
    menu = Menu(design.terms, keep)
    _check_sizes(design, menu, max_terms, folds)
    seed = posterior.options.seed if seed is None else chosen_seed(seed)
    options = replace(posterior.options, seed=seed, runtime=Runtime(cores, progress))
    clusters, every = _clusters(design, groups), np.arange(len(design.training))
    strata = design.training.response if design.response.names else None
    tests = random_rows(folds, len(every), strata, clusters, seed)

    columns = Columns(outcome, menu)
    units = every if clusters is None else clusters
    validation = Validation(outcome, menu, columns, tests, units, options)
    _search(validation, menu, max_terms, options.runtime)
    table = validation.table.rename_axis("size")
    reference = Reference(outcome.family, columns, outcome.read_by_rows(posterior.stacked), every)
    path = list(islice(forward(reference, menu), validation.last))
    table.insert(0, "term", ["(kept)" if menu.always else "(none)", *menu.labels(path)])
    shares = (validation.shares([choice], size).item() for size, choice in enumerate(path, 1))
    table["agreement"] = [1.0, *shares]

    chosen = path[: validation.size]
    failures = [*notes.failures(posterior.sampling_verdict, validation)]
    if failures:
        warn(" ".join(failures))
    said = (
        *failures,
        *notes.reading(validation, menu, chosen),
        notes.scope(validation, design, menu, clusters, seed),
        *notes.on_the_full_model(validation, fit.verdict, bool(outcome.family.shrinkage)),
        *notes.on_the_choice(validation, design, menu, chosen),
    )
    formulas = tuple(menu.spelt_with(path[:size]) for size in table.index)
    return Selection(table, len(chosen), formulas, not failures, said, subject(fit))


def _projectable(posterior: FormulaPosterior) -> Outcome:
    posterior.require("select", Property.EXACT_PREDICTORS, INSTEAD)
    posterior.require("select", NEEDS, INSTEAD)
    outcome = posterior.outcome
    assert outcome
    likelihood_of(outcome.family)
    for name in outcome.family.parameter_formulas:
        raise InputError(f"select takes one formula, which rules out one for {name}. {INSTEAD}")
    for term in posterior.design.special:
        if not isinstance(term, Group | Smooth | Monotonic):
            raise InputError(
                "select holds out rows at random, and projects only slopes, smooths and group "
                f"terms, which rules out {term.title}. {INSTEAD}"
            )
    return outcome


def _check_sizes(design: Design, menu: Menu, max_terms: int | None, folds: int) -> None:
    require_count("folds", folds, 2)
    limits.require_within(MAX_FOLDS, folds, "Folds", "Each is a fit of its own.")
    if max_terms is not None:
        require_count("max_terms", max_terms)
        limits.require_within(MAX_TERMS, min(max_terms, menu.free), "max_terms", "Ask for fewer.")
    rows, advice = len(design.training), "Select on a fit to a sample of the rows."
    limits.require_within(MAX_ROWS, rows, "Rows for select", advice)
    limits.require_within(MAX_CELLS, rows * len(design.labels), "Rows × columns for select", advice)
    if menu.free <= menu.fewest:
        staying = menu.always or [choice.label for choice in menu.choices]
        reason = f": {listing(staying)} must stay" if staying else ""
        raise InputError(f"The formula has no term to select{reason}.")


def _clusters(design: Design, name: str | None) -> Array | None:
    """As codes, the rows that are held out together, if any are."""
    if name is None:
        return design.sampling.named_clusters
    if not isinstance(name, str):
        raise InputError(f"groups must be a column's name, not {type(name).__name__}.")
    known = [column for column in design.used if column not in design.formula.response_columns]
    if name not in known:
        raise unknown("column of the model, for groups,", name, known)
    return pd.factorize(design.used[name], use_na_sentinel=False)[0]


def _search(validation: Validation, menu: Menu, max_terms: int | None, runtime: Runtime) -> None:
    most = min(max_terms or MAX_TERMS, menu.free)
    with runtime.bar("Searching", min(max_terms or USUAL_TERMS, most) + 1) as bar:
        for size in range(most + 1):
            bar.total = max(bar.total, size + 1)
            validation.grow()
            bar.update()
            suggested = min(validation.sufficient_sizes, default=size)
            if max_terms is None and size >= max(USUAL_TERMS, suggested + LOOK_AHEAD):
                return
