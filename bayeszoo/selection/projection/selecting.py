"""Which few of a fit's terms predict as well as all of them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
import pandas as pd

from bayeszoo._support import limits
from bayeszoo._support.arrays import Array
from bayeszoo._support.process_settings import computation
from bayeszoo._support.runtime import Runtime
from bayeszoo._support.text import counted, series
from bayeszoo.data.design import Design
from bayeszoo.errors import InputError, listing, require_count, unknown, warn
from bayeszoo.findings import Verdict
from bayeszoo.fitting import Fit
from bayeszoo.fitting.formula import posterior_of
from bayeszoo.inference.sampling import chosen_seed
from bayeszoo.models.regression.outcome import Outcome
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.properties import Property
from bayeszoo.selection.projection.columns import Columns
from bayeszoo.selection.projection.likelihoods import likelihood_of
from bayeszoo.selection.projection.menu import Menu
from bayeszoo.selection.projection.reference import Reference
from bayeszoo.selection.projection.result import Selection
from bayeszoo.selection.projection.search import forward
from bayeszoo.selection.projection.validation import Validation
from bayeszoo.selection.splits import random_rows
from bayeszoo.terms import Group, Monotonic, Smooth

MAX_ROWS, MAX_CELLS, MAX_TERMS, MAX_FOLDS = 200_000, 20_000_000, 100, 50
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
INSTEAD = "Compare a few formulas with bz.compare_models or bz.cross_validate."


@computation
def select(
    fit: Fit,
    *,
    keep: str | Sequence[str] = (),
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
        folds: How many, up to 50. Each is fitted as `fit` was.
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
    path = list(islice(forward(reference, menu), len(table) - 1))
    table.insert(0, "term", ["(kept)" if menu.always else "(none)", *menu.labels(path)])
    shares = (validation.shares([choice], size).item() for size, choice in enumerate(path, 1))
    table["agreement"] = [1.0, *shares]

    size = min(validation.sufficient_sizes(), default=int(table["elpd"].idxmax()))
    if not (design.formula.intercept or menu.always):
        size = max(size, 1)  # a model must have something to estimate
    failures = [*_failures(posterior.sampling_verdict, validation)]
    if failures:
        warn(" ".join(failures))
    notes = [
        *failures,
        *_reading(validation, menu, path[:size]),
        _scope(validation, design, menu, clusters, seed),
        *_caveats(validation, menu, path[:size], fit.verdict),
    ]
    formulas = tuple(menu.spelt_with(path[:each]) for each in table.index)
    return Selection(table, size, formulas, not failures, tuple(notes))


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
    if not menu.free:
        kept = f": {listing(menu.always)} must stay" if menu.always else ""
        raise InputError(f"The formula has no term to select{kept}.")


def _clusters(design: Design, name: str | None) -> Array | None:
    """As codes, the rows that are held out together, if any are."""
    if name is None:
        return design.sampling.named_clusters
    if not isinstance(name, str) or name not in design.used:
        raise unknown("column of the model, for groups,", name, design.used)
    return pd.factorize(design.used[name], use_na_sentinel=False)[0]


def _search(validation: Validation, menu: Menu, max_terms: int | None, runtime: Runtime) -> None:
    most = min(max_terms or MAX_TERMS, menu.free)
    with runtime.bar("Searching", min(max_terms or USUAL_TERMS, most) + 1) as bar:
        for size in range(most + 1):
            bar.total = max(bar.total, size + 1)
            validation.grow()
            bar.update()
            suggested = min(validation.sufficient_sizes(), default=size)
            if max_terms is None and size >= max(USUAL_TERMS, suggested + LOOK_AHEAD):
                return


def _failures(verdict: Verdict, validation: Validation) -> Iterator[str]:
    if not verdict.ok:
        yield f"The fit's draws cannot be trusted, so nor can this selection. {verdict.failures}"
    if failures := validation.failures:
        yield f"The full model failed its checks in {counted(len(failures), 'fold')}. {failures[0]}"


def _reading(validation: Validation, menu: Menu, chosen: list[int]) -> Iterator[str]:
    table, size = validation.table, len(chosen)
    gap, error = table.loc[size, ["elpd_diff", "diff_se"]]
    figures = f"(elpd_diff {gap:,.1f}, standard error {error:,.1f})"
    some = f"{size:,} of the {counted(menu.free, 'term')}"
    if not validation.sufficient_sizes():
        yield (
            f"No submodel of up to {counted(len(table) - 1, 'term')} predicts as well as the full "
            f"model. The nearest has {size:,} {figures}. Keep the full model, or search further."
        )
    elif size == menu.free:
        yield "No term can be left out without worse predictions."
    elif not size:
        yield f"No term that was searched clearly improves predictions {figures}."
    else:
        verb = "better than" if size in validation.better_sizes() else "about as well as"
        yield f"With {some}, a model predicts {verb} the full one {figures}."
    yield f"Formula: {menu.spelt_with(chosen)}"


def _scope(
    validation: Validation, design: Design, menu: Menu, clusters: Array | None, seed: int
) -> str:
    rows = counted(len(design.training), "row")
    rows += "" if clusters is None else f" in {len(np.unique(clusters)):,} whole groups"
    text = (
        f"Each of {len(validation.folds)} folds refitted the model and searched anew (seed {seed})."
        " On the {} held out, the full model's elpd is {:,.1f}, standard error {:,.1f}."
    ).format(rows, *validation.full)
    if design.sampling.weighting:
        text += " Rows count by their sampling weights."
    if menu.always:
        text += f" Every submodel has {series(menu.always)}."
    if design.groups and clusters is None:
        text += " The scores are of new rows in known groups. For new groups, give groups."
    return text


def _caveats(
    validation: Validation, menu: Menu, chosen: list[int], verdict: Verdict
) -> Iterator[str]:
    size, last = len(chosen), len(validation.table) - 1
    if size == last < menu.free and validation.sufficient_sizes():
        yield "The search ended at this size, and more terms may predict better. Raise max_terms."
    shares = validation.shares(chosen, size)
    if shaky := [choice for choice, share in zip(chosen, shares, strict=True) if share <= 0.6]:
        yield (
            f"The choice is unstable: many folds took other terms in place of "
            f"{listing(menu.labels(shaky))}. Those others may predict as well."
        )
    if validation.better_sizes():
        yield (
            "The full model overfits, so the size is judged against the best submodel. Under a "
            "prior that shrinks more, such as bz.Prior('Horseshoe'), it is a better guide."
        )
    if concerns := [finding.code for finding in verdict.concerns if not finding.fatal]:
        codes = ", ".join(dict.fromkeys(concerns))
        yield f"Submodels inherit the full model's faults. See fit.verdict on {codes}."
    if size < menu.free:
        yield (
            "A fit of this formula to the same rows ignores the selection, so its slopes tend to "
            "be too large and its intervals too narrow. Report effects from the full fit. A term "
            "that is left out may still have an effect."
        )
