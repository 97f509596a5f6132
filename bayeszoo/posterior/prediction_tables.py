"""Predictions as tables."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from bayeszoo._support import limits
from bayeszoo._support.arrays import Array
from bayeszoo._support.text import counted
from bayeszoo.data.design import Design
from bayeszoo.data.responses import Response
from bayeszoo.data.rows import Rows
from bayeszoo.data.times import Times
from bayeszoo.diagnostics.intervals import check_probability, equal_tailed, has_no_mean
from bayeszoo.errors import listing, warn
from bayeszoo.io.columns import as_frame, level_name
from bayeszoo.models.regression.predictor import RegressionPredictor, with_eta
from bayeszoo.models.survival.follow_up import FollowUp
from bayeszoo.posterior.estimands import Estimand
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.posterior.linear_predictions import linear_predictions
from bayeszoo.posterior.survival_times import within_follow_up
from bayeszoo.predictor import Predictor


def predict(
    posterior: FormulaPosterior, data: object, prob: float, seed: int | None, estimand: Estimand
) -> pd.DataFrame:
    check_probability(prob)
    rows, complete = rows_to_predict(posterior, data, estimand)
    found = prediction_table(posterior, rows, prob, seed, estimand)
    table = under_index(found, complete, data)
    table.attrs = {"response": estimand.label(posterior.design)}
    if medians := table.index[complete][found.attrs["is_median"]].tolist():
        table.attrs["medians"] = medians
        warn(_why_medians(posterior.design.response, medians))
    if (strata := FollowUp.of(posterior.design)) and len(rows):
        _warn_past_strata(table.index[complete][strata.is_past(rows, found["estimate"].to_numpy())])
    return table.rename_axis(columns=table.attrs["response"])


def _warn_past_strata(labels: pd.Index) -> None:
    if len(labels):
        warn(
            f"For {counted(len(labels), 'row')} ({listing(labels.tolist(), 5)}), the median is "
            "beyond the follow-up of the row's own stratum, and rests on the model alone."
        )


def prediction_table(
    posterior: FormulaPosterior, rows: Rows, prob: float, seed: int | None, estimand: Estimand
) -> pd.DataFrame:
    design, response = posterior.design, posterior.design.response
    # New observations come from the draws as they are, even if intervals are robust ones.
    simulator = estimand.applied_to(posterior.predictor, posterior, posterior.count)
    estimator = posterior.over_missing(estimand.predictor(posterior))
    simulator, seed = posterior.over_missing(simulator), posterior.seed_for_simulation(seed)
    work = partial(_predict_block, design, estimator, simulator, prob, seed)
    # A row with gaps to fill brings its completions as an object.
    is_plain = len(rows) > 1 and all(a.dtype != object for a in rows.arrays.values())
    first, kinds = (is_plain and rows.distinct()) or (slice(None), slice(None))
    rows = rows[first]
    values, left = np.zeros((len(rows), len(_columns(response)) + 1)), np.ones(len(rows), bool)
    is_own = estimator is simulator is posterior.predictor and response.has_predictive_interval
    if is_own and (quick := linear_predictions(posterior, rows, prob, seed)) is not None:
        values[:, :-1], left = quick, ~np.isfinite(quick).all(axis=1)
    width = posterior.count * max(len(response.names) - 1, 1)
    rest = rows if left.all() else rows[left]
    values[left] = np.concatenate(posterior.over_blocks(work, rest, "Predicting", width))
    values = values[kinds]
    table = pd.DataFrame(values[:, :-1], columns=_columns(response))
    table.attrs["is_median"] = np.flatnonzero(values[:, -1]).tolist()
    if response.names:
        table.insert(0, "label", response.decode(values[:, :-1:3].argmax(axis=1)))
    return table


def estimate_draws(posterior: FormulaPosterior, data: object, estimand: Estimand) -> pd.DataFrame:
    table, response = as_frame(data), posterior.design.response
    rows, complete = rows_to_predict(posterior, table, estimand)
    parts = dict(enumerate(getattr(response, "parts", ()))) or response.reported_classes
    size = posterior.count * len(table) * len(parts)
    limits.require_within(limits.STORED_NUMBERS, size, "Draws × rows", "Take the rows in parts.")
    predictor = posterior.over_missing(estimand.predictor(posterior))
    if not len(rows):
        found = np.empty((posterior.count, 0, max(parts) + 1))
    elif predictor.joint_rows:
        found = predictor.functions(rows, np.random.default_rng(posterior.seed_for_simulation()))
    else:
        found = np.concatenate(
            posterior.over_blocks(predictor.estimate, rows, "Predicting"), axis=1
        )
    values = np.full((len(found), len(table), len(parts)), np.nan)
    values[:, complete] = np.atleast_3d(_as_known(response, found))[..., list(parts)]
    columns = table.index
    if len(parts) > 1:
        names = [table.index.name or "row", "class" if response.names else "component"]
        columns = pd.MultiIndex.from_product([columns.to_flat_index(), parts.values()], names=names)
    return pd.DataFrame(values.reshape(len(values), -1), columns=columns)


def predictive_draws(posterior: FormulaPosterior, data: object, seed: int | None) -> pd.DataFrame:
    rows, complete = rows_to_predict(posterior, data, Estimand())
    advice = "Take the rows in parts, or use predict."
    limits.require_within(
        limits.STORED_NUMBERS, posterior.count * len(rows), "Draws × rows", advice
    )
    rng = np.random.default_rng(posterior.seed_for_simulation(seed))
    predictor = posterior.over_missing(posterior.predictor)
    return as_drawn_table(posterior, predictor.replicate(rows, rng), complete, data)


def as_drawn_table(
    posterior: FormulaPosterior, replicates: Array, complete: Array, data: object
) -> pd.DataFrame:
    response = posterior.design.response
    values = response.decode(_as_known(response, replicates))
    table = pd.DataFrame(values, columns=np.flatnonzero(complete))
    return table.reindex(columns=range(len(complete))).set_axis(as_frame(data).index, axis=1)


def rows_to_predict(
    posterior: FormulaPosterior, data: object, estimand: Estimand
) -> tuple[Rows, Array]:
    """As `FormulaPosterior.read`, with a warning for rows that the model was not built to reach."""
    table = estimand.completed(posterior.design, as_frame(data))
    rows, complete = posterior.read(table, estimand.unneeded_columns(posterior.design))
    warn_of_reach(posterior, rows, table[complete])
    return rows, complete


def new_rows(posterior: FormulaPosterior, data: object) -> tuple[Rows, Array]:
    """The same, but as `Design.read`."""
    rows, complete = posterior.design.read(data)
    warn_of_reach(posterior, rows, as_frame(data)[complete])
    return rows, complete


def warn_of_reach(posterior: FormulaPosterior, rows: Rows, table: pd.DataFrame) -> None:
    """Give any reason not to trust predictions for the complete rows of a table."""
    doubts = [posterior.predictor.doubts(rows), *_new_groups(posterior.design, rows, table)]
    for doubt in filter(None, doubts):
        warn(doubt)


def _new_groups(design: Design, rows: Rows, table: pd.DataFrame) -> Iterator[str]:
    """A new group may be meant, but it may also be a fitted one under another spelling."""
    group_terms = {
        grouping.by: (f"{terms.prefix}group_{position}_codes", grouping.keys, groups)
        for terms in design.all_terms.values()
        for position, (grouping, groups) in enumerate(terms.groups.items())
    }
    for array, keys, groups in group_terms.values():
        codes, firsts = np.unique(rows.arrays[array], return_index=True)
        if len(new := np.sort(firsts[codes < 0])):
            places = (divmod(first, len(keys)) for first in new)
            cells = ([table[name].iloc[row] for name in keys[k]] for row, k in places)
            names = (":".join(map(level_name, own)) for own in cells)
            yield (
                f"{groups.name!r} has {counted(len(new), 'group')} that training never saw: "
                f"{listing(names, 5)}. A new group is predicted from the population, with wider "
                f"intervals. The fitted ones are {listing(groups.levels, 5)}."
            )


def under_index(table: pd.DataFrame, complete: Array, data: object) -> pd.DataFrame:
    """Results for the complete rows under the user's own index, with the others left missing."""
    if "label" in table and not complete.all():
        table = table.astype({"label": object})  # or the class 1 would turn into 1.0
    table = table.set_axis(np.flatnonzero(complete)).reindex(range(len(complete)))
    return table.set_axis(as_frame(data).index)


def _columns(response: Response) -> list[str]:
    new_observation = ["pred_lower", "pred_upper"] if response.has_predictive_interval else []
    return response.estimate_columns + new_observation


def _predict_block(
    design: Design, estimator: Predictor, simulator: Predictor, prob: float, seed: int, rows: Rows
) -> Array:
    """The `_columns`, and last whether the estimate is a median."""
    response = design.response
    if not len(rows):
        return np.empty((0, len(_columns(response)) + 1))
    if estimator is simulator and isinstance(estimator, RegressionPredictor):
        rows = with_eta(rows, estimator.linear_predictor(rows))  # which both then read
    estimates, is_median = _centre_and_ends(response, estimator.estimate(rows), prob)
    if not response.has_predictive_interval:
        return np.c_[estimates.reshape(len(rows), -1), is_median]
    # A new observation needs whatever the response brings, such as its trials.
    known = np.ones(len(rows), bool)
    for name in design.needed_to_simulate:
        known &= ~np.isnan(rows.arrays[name])
    ends = simulator.predictive_ends(rows, prob, seed) if known.all() else None
    lower, upper = np.full((2, len(rows)), np.nan) if ends is None else ends
    if (known := known & np.isnan(lower + upper)).any():
        replicates = simulator.replicate_each(rows if known.all() else rows[known], seed)
        lower[known], upper[known] = _as_known(response, equal_tailed(replicates, prob))
    if response.discrete:
        lower, upper = np.floor(lower), np.ceil(upper)
    values = np.column_stack([estimates, lower, upper, is_median])
    return np.where(np.isinf(values), np.nan, values)


@np.errstate(invalid="ignore", over="ignore")
def _centre_and_ends(response: Response, draws: Array, prob: float) -> tuple[Array, Array]:
    """The mean, or where there is none the median, and for each row whether it is that."""
    is_median = np.zeros(draws.shape[1], bool)
    is_binary = len(response.names) == 2
    ends = (
        _of_two_classes(draws, prob)
        if is_binary
        else _as_known(response, equal_tailed(draws, prob))
    )
    centre = draws.mean(axis=0)
    if draws.ndim == 2 and not response.estimates_chance:
        is_median = has_no_mean(draws) | np.isinf(ends[1])
        centre[is_median] = np.median(draws[:, is_median], axis=0) if is_median.any() else []
    return np.stack([_as_known(response, centre), *ends], axis=-1), is_median


def _of_two_classes(draws: Array, prob: float) -> Array:
    """The first's ends are one less the second's, except where that would lose their digits."""
    second = equal_tailed(draws[..., 1], prob)
    first = 1 - second[::-1]
    if (is_slight := first[0] < 1e-6).any():
        first[:, is_slight] = equal_tailed(draws[:, is_slight, 0], prob)
    return np.stack([first, second], axis=-1)


def _as_known(response: Response, values: Array) -> Array:
    return within_follow_up(response, values) if isinstance(response, Times) else values


def _why_medians(response: Response, labels: list[object]) -> str:
    opening = f"For {counted(len(labels), 'row')} ({listing(labels, 5)}), the estimate is the"
    if isinstance(response, Times) and response.on_hazard:
        return (
            f"{opening} median of the draws, since many lie past the follow-up, which ends at "
            f"{response.grid[-1]:,.6g}. A time past it is missing. Use bz.survival_curves."
        )
    return f"{opening} median of the draws, whose tail is too heavy for them to have a mean."
