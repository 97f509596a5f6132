"""What a selection says under its table."""

from collections.abc import Iterator

import numpy as np

from bayeszoo._support.arrays import Array
from bayeszoo._support.text import counted, series
from bayeszoo.data.design import Design
from bayeszoo.errors import listing
from bayeszoo.findings import Verdict
from bayeszoo.selection.projection.menu import MAX_TERMS, Menu
from bayeszoo.selection.projection.validation import Validation

# A chosen term is in doubt if no more than this share of the folds chose it too.
SHAKY_SHARE = 0.6


def failures(verdict: Verdict, validation: Validation) -> Iterator[str]:
    if not verdict.ok:
        yield f"The fit's draws cannot be trusted, so nor can this selection. {verdict.failures}"
    if failed := validation.failures:
        yield f"The full model failed its checks in {counted(len(failed), 'fold')}. {failed[0]}"


def reading(validation: Validation, menu: Menu, chosen: list[int]) -> Iterator[str]:
    size, last = len(chosen), validation.last
    gap, error = validation.table.loc[size, ["elpd_diff", "diff_se"]]
    figures = f"(elpd_diff {gap:z,.1f}, standard error {error:,.1f})"
    further = " Raise max_terms." if last < MAX_TERMS else ""
    if not validation.sufficient_sizes:
        yield (
            f"No submodel of up to {counted(last, 'term')} predicts as well as the full model. "
            f"The nearest has {size:,} {figures}.{further or ' Keep the full model.'}"
        )
    elif size == menu.free:
        yield "No smaller model in the search predicts as well as the full one, so all terms stay."
    else:
        verb = "better than" if size in validation.better_sizes else "about as well as"
        searched = counted(menu.free, "other term" if menu.always else "term")
        some = f"With {size or 'none'} of" if menu.free > 1 else "Without"
        yield f"{some} the {searched}, a model predicts {verb} the full one {figures}."
    yield f"Formula: {menu.spelt_with(chosen)}"
    if (fewer := min(validation.matching_sizes, default=size)) < size:
        lead, error = validation.lead_over(fewer)
        yield (
            f"Size {fewer} already keeps up with the full model. It is passed over since size "
            f"{validation.best} does better by {lead:,.1f}, standard error {error:,.1f}."
        )
    if size == last < menu.free and validation.sufficient_sizes:
        yield f"The search ended at this size, and more terms may predict better.{further}"


def scope(
    validation: Validation, design: Design, menu: Menu, clusters: Array | None, seed: int
) -> str:
    rows, (elpd, error) = counted(len(design.training), "row"), validation.full
    rows += "" if clusters is None else f" in {len(np.unique(clusters)):,} whole groups"
    text = (
        f"Each of {len(validation.folds)} folds refitted the model and searched anew (seed {seed})."
        f" On the {rows} held out, the full model's elpd is {elpd:,.1f}, standard error "
        f"{error:,.1f}."
    )
    if design.sampling.weighting:
        text += " Rows count by their sampling weights."
    if menu.always:
        text += f" Every submodel has {series(menu.always)}."
    if design.groups and clusters is None:
        text += " The scores are of new rows in known groups. For new groups, give groups."
    return text


def on_the_full_model(validation: Validation, verdict: Verdict, is_shrunk: bool) -> Iterator[str]:
    if validation.better_sizes and not is_shrunk:
        yield (
            "The full model overfits: a submodel clearly beats it. Under a prior that shrinks "
            "more, such as bz.Prior('Horseshoe'), it may be a better guide to the terms."
        )
    if concerns := [finding.code for finding in verdict.concerns if not finding.fatal]:
        codes = ", ".join(dict.fromkeys(concerns))
        yield f"Submodels imitate the full model, so see its fit.verdict on {codes}."


def on_the_choice(
    validation: Validation, design: Design, menu: Menu, chosen: list[int]
) -> Iterator[str]:
    shares = validation.shares(chosen, len(chosen))
    if shaky := [term for term, share in zip(chosen, shares, strict=True) if share <= SHAKY_SHARE]:
        yield (
            f"The choice is unstable: many folds took other terms in place of "
            f"{listing(menu.labels(shaky))}. Those others may predict as well."
        )
    dropped = design.table[~design.complete & ~design.excluded]
    gaps = [name for name in menu.columns_left_out(chosen) if dropped[name].isna().any()]
    if gaps and dropped.drop(columns=gaps).notna().all(axis=1).any():
        yield (
            f"The full fit dropped rows for gaps in {listing(gaps)}, which this formula leaves "
            "out. A fit of it takes more rows, so compare the two only on the same ones."
        )
    if len(chosen) == menu.free:
        return
    text = "A term that is left out may still have an effect."
    if chosen or menu.kept:
        text += (
            " Report effects from the full fit: a fit of this formula to the same rows ignores the "
            "selection, so its intervals tend to be too narrow, and the chosen slopes too large."
        )
    yield text
