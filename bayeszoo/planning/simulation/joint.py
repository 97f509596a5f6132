"""Several responses, each drawn after those that predict it, with their noise and groups tied."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from bayeszoo._support.arrays import Array
from bayeszoo.errors import InputError, unknown
from bayeszoo.models.families.survival import Survival
from bayeszoo.models.joint.model import Joint
from bayeszoo.models.joint.names import labels_among
from bayeszoo.models.joint.ties import GroupTie, Tie
from bayeszoo.models.joint.tying import causal_order, ties_of
from bayeszoo.models.unobserved import observed_columns
from bayeszoo.planning.simulation.effects import covariance_root
from bayeszoo.planning.simulation.generators import OneResponse, with_columns
from bayeszoo.planning.simulation.meanings import learnt_by
from bayeszoo.planning.simulation.possibility import CORRELATION, are_correlations, require_all
from bayeszoo.planning.simulation.responses import Responses
from bayeszoo.planning.simulation.truths import JointPilot, Pilot, Stated, Values


class SeveralResponses:
    """A `Generator`. A part that another predicts reads its rows again in each study."""

    def __init__(
        self, model: Joint, frame: pd.DataFrame, truth: Stated | JointPilot, follow_up: Any
    ) -> None:
        self._model, self._inputs = model, _inputs(model, frame)
        self._truths = {response: _truth_of(response, truth) for response in model.responses}
        timed = [k for k in model.responses if isinstance(model[k], Survival)] or model.responses
        self._follow_ups = {k: follow_up if k in timed else None for k in model.responses}
        self._parts: dict[str, OneResponse] = {}
        rng = np.random.default_rng(0)
        for k in causal_order(self._inputs):  # a first study gives later parts their predictors
            part = OneResponse(model[k], frame, self._truths[k], self._follow_ups[k])
            self._parts[k], frame = part, part.table(part.draw(0, rng), 0, rng)
        self._frame = frame
        outcomes = {k: own for k in model.responses if (own := self._parts[k].responses.outcome)}
        self._ties = ties_of(model, outcomes)
        self._across = [label for tie in self._ties for label in tie.labels]
        self.labels = [f"{x} | {k}" for k in model.responses for x in self._parts[k].labels]
        self.labels += self._across
        self.moved = frozenset(f"{x} | {k}" for k in self._parts for x in self._moved(k))
        self.unusable = max(part.unusable for part in self._parts.values())
        self._groups = {
            tie: self._groups_of(tie) for tie in self._ties if isinstance(tie, GroupTie)
        }
        self._correlations = self._checked(truth)
        self.table(self.draw(0, rng), 0, rng)

    def draw(self, position: int, rng: np.random.Generator) -> Values:
        own = [labels_among(k, part.draw(position, rng)) for k, part in self._parts.items()]
        if isinstance(truth := self._correlations, Stated):
            own.append(truth.draw(self._across, 1, rng))
        else:
            own.append({label: truth[label][[position]] for label in self._across})
        return {label: value for values in own for label, value in values.items()}

    def changed(self, values: Values, instead: Mapping[str, float]) -> Values:
        values = dict(values)
        for k, part in self._parts.items():
            if own := _own(k, instead):
                values |= labels_among(k, part.changed(_own(k, values), own))
        for label in filter(instead.__contains__, self._across):
            CORRELATION.require(label, instead[label], instead[label])
            values[label] = np.array([instead[label]], float)
        return values

    def table(self, values: Values, position: int, rng: np.random.Generator) -> pd.DataFrame:
        draws = {k: p.source.variables(_own(k, values), position) for k, p in self._parts.items()}
        given: dict[str, dict[str, Array]] = {response: {} for response in self._parts}
        table, scores = self._frame, dict[str, Array]()
        for tie in self._ties:
            if not isinstance(tie, GroupTie):
                drawn = _correlated(tie, np.eye(len(tie.owners)), values, len(table), rng)
                scores |= zip(tie.owners, drawn.T, strict=True)
                continue
            count, groups = self._groups[tie]
            drawn = _correlated(tie, _within_parts(tie, draws), values, count, rng)
            for (k, term), span, own in zip(tie.terms, tie.spans, groups, strict=True):
                deviations = np.repeat(draws[k][f"{term.name}_sd"], term.copies)
                given[k][term.given] = (drawn[own, span] * deviations)[:, None]
        for k in self._parts:
            responses = self._responses(k, table)
            noise = scores[k][responses.is_complete] if k in scores else None
            table = with_columns(table, responses.columns(draws[k], rng, given[k], noise))
        return table

    def _moved(self, response: str) -> Collection[str]:
        """A fit of a Joint learns its transforms again, and so may measure every label anew."""
        part, truth = self._parts[response], self._truths[response]
        is_measured_anew = isinstance(truth, Pilot) and learnt_by(truth.design).transforms
        return part.labels if is_measured_anew else part.moved

    def _responses(self, response: str, table: pd.DataFrame) -> Responses:
        first = self._parts[response].responses
        if not self._inputs[response]:
            return first
        model, truth = self._model[response], self._truths[response]
        own = Responses(model, table, truth, self._follow_ups[response])
        if own.design.levels != first.design.levels:
            raise InputError(
                f"A class that predicts {response!r} does not occur in every study of these few "
                "rows, so its labels would change their meaning. Use more rows."
            )
        return own

    def _groups_of(self, tie: GroupTie) -> tuple[int, list[Array]]:
        """How many there are in all, and for each term the group of each of its rows."""
        names = []
        for response, term in tie.terms:
            codes = self._parts[response].responses.rows.arrays[f"{term.name}_codes"]
            names.append(np.where(codes < 0, codes, np.array(term.units, object)[codes.clip(0)]))
        groups, distinct = pd.factorize(np.concatenate(names))
        return len(distinct), np.split(groups, np.cumsum([*map(len, names)])[:-1])

    def _checked(self, truth: Stated | JointPilot) -> Stated | Values:
        """Where the correlations across the parts come from."""
        if isinstance(truth, JointPilot):
            if [*truth.correlations] != self._across:
                raise InputError(
                    f"The pilot is a fit of {truth.model!r}, whose parts are not correlated as "
                    "this model's are. Fit this model to the pilot's table."
                )
            return truth.correlations
        endings = tuple(f" | {response}" for response in self._parts)
        across = Stated({k: v for k, v in truth.given.items() if not k.endswith(endings)})
        across.require_labels(self.labels, self.labels[: len(self.labels) - len(self._across)])
        for label in self._across:
            CORRELATION.require(label, *across.reach(label))
        return across


def _own[T](response: str, by_label: Mapping[str, T]) -> dict[str, T]:
    ending = f" | {response}"
    return {k.removesuffix(ending): v for k, v in by_label.items() if k.endswith(ending)}


def _truth_of(response: str, truth: Stated | JointPilot) -> Stated | Pilot:
    if isinstance(truth, Stated):
        return Stated(_own(response, truth.given), f" | {response}")
    if response not in truth.parts:
        raise unknown("response of the pilot:", response, truth.parts)
    return truth.parts[response]


def _inputs(model: Joint, frame: pd.DataFrame) -> dict[str, list[str]]:
    """For each response, the others that it is predicted from."""
    formulas = {response: model[response].parsed(list(frame)) for response in model.responses}
    observed = {response: set(observed_columns(own)) for response, own in formulas.items()}
    return {
        response: [k for k in formulas if k != response and observed[k].intersection(own.columns)]
        for response, own in formulas.items()
    }


def _within_parts(tie: GroupTie, draws: Mapping[str, Values]) -> Array:
    """The correlations of a group's effects, with zeros across the parts."""
    roots = (
        covariance_root(term, draws[k] | {f"{term.name}_sd": np.ones((1, len(term.effects)))})
        for k, term in tie.terms
    )
    return block_diag(*(root @ root.T for root in roots))


def _correlated(
    tie: Tie, within: Array, values: Values, count: int, rng: np.random.Generator
) -> Array:
    """Standard normal scores, as (row or group, score)."""
    matrix, (later, earlier) = within.copy(), np.transpose(tie.pairs)
    matrix[later, earlier] = matrix[earlier, later] = [values[k][0] for k in tie.labels]
    rule = "no variables can have all these correlations at once"
    require_all(tie.labels, are_correlations(matrix[None]), rule)
    return rng.multivariate_normal(np.zeros(len(matrix)), matrix, count, method="eigh")
