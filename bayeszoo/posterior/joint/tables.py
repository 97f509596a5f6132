"""The parts' summaries and predictions, side by side."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import pandas as pd

from bayeszoo._support import limits
from bayeszoo._support.arrays import Array
from bayeszoo.data.rows import Rows
from bayeszoo.errors import InputError, listing
from bayeszoo.io.columns import as_frame
from bayeszoo.models.joint.ties import GroupTie
from bayeszoo.posterior import prediction_tables as predicting
from bayeszoo.posterior.estimands import Estimand
from bayeszoo.posterior.joint.posterior import JointPosterior
from bayeszoo.posterior.summary import summarise
from bayeszoo.terms.group import Grouped


def summarise_jointly(posterior: JointPosterior, prob: float, kind: str | None) -> pd.DataFrame:
    """Each part has its own default kind of interval. `attrs["robust"]` has any that differ."""
    own = {k: summarise(posterior.part(k), prob, kind) for k in posterior.responses}
    across = [summarise(block, prob, kind) for block in posterior.blocks if block.by_label]
    table = pd.concat([*(t.add_suffix(f" | {k}", axis=0) for k, t in own.items()), *across])
    robust = [response for response, part in own.items() if part.attrs["kind"] == "robust"]
    medians = [f"{label} | {k}" for k, t in own.items() for label in t.attrs.get("medians", ())]
    table.attrs, names = {"prob": prob, "kind": kind or "eti"}, []
    if len(robust) == len(own):
        table.attrs["kind"], names = "robust", ["robust"]
    elif robust:
        table.attrs["robust"], names = robust, [f"robust for {listing(robust, 2)}"]
    if medians:
        table.attrs["medians"], names = medians, [*names, f"median for {listing(medians, 2)}"]
    return table.rename_axis(index="label", columns="; ".join(names) or None)


def by_response(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Under columns whose first level is the response."""
    flat = {k: t.set_axis(t.columns.to_flat_index(), axis=1) for k, t in tables.items()}
    index = next(iter(tables.values())).index  # which may have a label twice
    table = pd.concat({k: t.reset_index(drop=True) for k, t in flat.items()}, axis=1)
    return table.set_axis(index).rename_axis(columns=["response", None])


@contextmanager
def naming_part(posterior: JointPosterior, response: str, rows: object) -> Iterator[None]:
    """Says which part refused the rows, and why it needs another's response."""
    try:
        yield
    except InputError as error:
        inputs = (posterior.fitted[k].design for k in posterior.structure.inputs[response])
        columns = (name for design in inputs for name in design.formula.response_columns)
        if absent := [name for name in columns if name not in as_frame(rows)]:
            raise InputError(
                f"{response!r} is predicted from the rows' own {listing(absent)}, which they lack. "
                "Add it, or pick a response that does not need it."
            ) from None
        raise InputError(f"For {response!r}: {error}") from None


def predictive_draws(posterior: JointPosterior, data: object, seed: int | None) -> pd.DataFrame:
    rows, complete = {}, {}
    for response in posterior.responses:
        with naming_part(posterior, response, data):
            found = predicting.rows_to_predict(posterior.part(response), data, Estimand())
        rows[response], complete[response] = found
    size = posterior.count * sum(map(len, rows.values()))
    advice = "Take the rows in parts, or use predict."
    limits.require_within(limits.STORED_NUMBERS, size, "Draws × rows × responses", advice)
    rng = np.random.default_rng(posterior.seed_for_simulation(seed))
    tables = {
        k: predicting.as_drawn_table(posterior.part(k), values, complete[k], data)
        for k, values in replicate(posterior, rows, complete, rng).items()
    }
    return by_response(tables)


def replicate(
    posterior: JointPosterior,
    rows: Mapping[str, Rows],
    complete: Mapping[str, Array],
    rng: np.random.Generator,
) -> dict[str, Array]:
    """By response, as (draw, row). `complete` says which rows of one table each part has."""
    rows, values = _with_new_groups(posterior, rows, rng), {}
    for tie in posterior.structure.noise_ties:
        shape = posterior.count, len(tie.owners), len(complete[tie.owners[0]])
        scores = tie.factor(posterior.partials) @ rng.standard_normal(shape)
        for response, own in zip(tie.owners, scores.swapaxes(0, 1), strict=True):
            mean, deviation = posterior.noise_of(response, rows[response])
            values[response] = mean + deviation * own[:, complete[response]]
    for response, part in posterior.fitted.items():
        if response not in values:
            values[response] = part.over_missing(part.predictor).replicate(rows[response], rng)
    return {response: values[response] for response in posterior.responses}


def _with_new_groups(
    posterior: JointPosterior, rows: Mapping[str, Rows], rng: np.random.Generator
) -> dict[str, Rows]:
    """Rows that bring their effects. Left to itself, each part would draw the same new ones."""
    rows = dict(rows)
    for terms, tie in _populations(posterior):
        codes = [rows[response].arrays[f"{term.name}_codes"] for response, term in terms]
        if not len(new := np.unique(np.concatenate([own[own < 0] for own in codes]))):
            continue
        (response, first), *_ = terms
        if tie:
            root, spans = tie.root(posterior.stacked), tie.spans
        else:
            factor = first.population_factor(posterior.fitted[response].stacked)
            root, spans = np.kron(factor, first.class_factor), [slice(None)]
        effects = rng.standard_normal((len(root), len(new), root.shape[1])) @ root.mT
        for (response, term), own, span in zip(terms, codes, spans, strict=True):
            given = term.effects_of(posterior.fitted[response].stacked, own.clip(0))
            given[:, own < 0] = effects[:, np.searchsorted(new, own[own < 0]), span]
            rows[response] = rows[response].having(**{term.given: given.swapaxes(0, 1)})
    return rows


def _populations(
    posterior: JointPosterior,
) -> Iterator[tuple[list[tuple[str, Grouped]], GroupTie | None]]:
    ties = posterior.structure.group_ties
    yield from ((tie.terms, tie) for tie in ties)
    tied = {(response, term.name) for tie in ties for response, term in tie.terms}
    for response, part in posterior.fitted.items():
        for term in part.group_terms:
            if (response, term.name) not in tied and not term.is_dense:
                yield [(response, term)], None
