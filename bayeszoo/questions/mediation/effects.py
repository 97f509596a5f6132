"""`mediation`: how much of a treatment's effect passes through another response."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayeszoo._support import limits
from bayeszoo._support.arrays import Array
from bayeszoo._support.process_settings import computation
from bayeszoo.data.counterfactuals import Counterfactuals, has_levels, typed_cell
from bayeszoo.data.times import Times
from bayeszoo.diagnostics.intervals import check_probability
from bayeszoo.errors import InputError, listing, require_choice, require_flag
from bayeszoo.fitting import JointFit, joint_of
from bayeszoo.inference.sampling import warn_unless_ok
from bayeszoo.io.columns import level_name
from bayeszoo.posterior.estimands import Estimand
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.questions.answer_tables import AnswerTable, answer_table, warned_of
from bayeszoo.questions.answers import Answer, Doubt, Gate
from bayeszoo.questions.mediation.formula import MediationFormula
from bayeszoo.questions.mediation.paths import Paths, column_of, treatment_values
from bayeszoo.questions.mediation.units import Units, shared_positions
from bayeszoo.questions.quantities import Quantity, chosen_quantity
from bayeszoo.questions.question import MAX_VALUES, OUTLYING_PART, Columns, levels_of, listed
from bayeszoo.questions.reach import Reach

MAX_CHANGES = 100


class Decomposition(NamedTuple):
    direct: Answer
    indirect: Answer
    total: Answer
    share: Answer


@computation
def mediation(
    fit: JointFit,
    treatment: str,
    *,
    mediator: str,
    outcome: str | None = None,
    values: Sequence[Any] | None = None,
    by: Columns = None,
    at: Mapping[str, Any] | None = None,
    groups: str = "population",
    scale: str = "formula",
    quantity: str | None = None,
    time: float | None = None,
    prob: float = 0.95,
    draws: bool = False,
) -> pd.DataFrame:
    """A treatment's effect on an outcome, split into what passes through a mediator and the rest.

    These are natural effects, as differences in the outcome's mean. `direct` changes the treatment,
    and leaves the mediator distributed as under the first value. `indirect` then moves the
    mediator to its distribution under the second. They add up to `total`, and `share` is
    `indirect / total`. They are causal only if nothing unmeasured confounds any of the three links.

    Args:
        fit: Of a `Joint`, with the treatment in both formulas and the mediator in the outcome's.
        outcome: Needed only if the mediator predicts several responses.
        values: The treatment's values, each against the first. By default, its levels.
        by: Covariates to set, on all the rows, to each of their levels in turn.
        at: Covariates to set to one value on all the rows.
        groups: `"population"` averages over the groups' distribution, and `"observed"` keeps each
            row in its fitted groups.
        scale: `"response"` undoes a transform of the outcome, such as `log(y)`.
        quantity: Of a `Survival` outcome: `"survival"`, the default, for the chance of no event
            by a time, or `"incidence"` for that of each competing cause.
        time: That time.
        draws: Whether to return the draws, with a column for each line of the usual result.

    Returns:
        The lines `direct`, `indirect`, `total` and `share` for each `contrast`, with the columns
        of `contrasts`. `bz.plot` draws it.

    Warns:
        VerdictWarning: If a line has a doubt, as the share does when the total may be zero.

    Example:
        ```python
        model = bz.Joint(bz.Linear("weight ~ year"), bz.Linear("mpg ~ year + weight"))
        fit = bz.fit(model, bz.dataset("auto"), seed=1)
        bz.mediation(fit, "year", mediator="weight", values=(72, 80))
        ```
    """
    check_probability(prob)
    require_flag("draws", draws)
    require_choice("groups", groups, ("observed", "population"))
    paths = Paths.of(joint_of(fit), treatment, mediator, outcome)
    warn_unless_ok(paths.joint.sampling_verdict)
    question = Mediation(paths, prob, _quantity(paths, quantity, time), groups, scale)
    lines = list(question.lines(values, listed(by), at))
    table = warned_of(answer_table(lines, null=0.0))
    keys = table.attrs["keys"]
    if draws:
        index = table.set_index([key for key in keys if table[key].nunique() > 1]).index
        table = pd.DataFrame(np.transpose([answer.draws for _, answer in lines]), columns=index)
    else:
        table = AnswerTable.of(table.set_index("effect"), {"keys": keys[1:]})
    table.attrs |= question.facts(listed(by), at or {})
    return table


class Mediation:
    """Takes its arguments as `mediation` describes them."""

    def __init__(
        self,
        paths: Paths,
        prob: float,
        quantity: Quantity,
        groups: str = "population",
        scale: str = "formula",
    ) -> None:
        self.paths, self.prob, self._groups = paths, prob, groups
        self._design = paths.outcome.design
        self.quantity = quantity
        self.estimand = replace(
            Estimand.checked("observed", scale), times=quantity.times, by_cause=quantity.by_cause
        )
        self._units = Units.of(paths, over_population=groups == "population")
        if paths.companions and not self.estimand.predictor(paths.outcome).is_linear:
            raise InputError(
                f"{listing(paths.companions)} is another response that predicts the outcome. "
                "Mediation then needs an outcome whose mean is its linear predictor, on the "
                "formula's own scale."
            )
        self._gates = [Gate(part, prob) for part in paths.parts]

    def lines(
        self, values: Sequence[Any] | None, by: list[str], at: Mapping[str, Any] | None
    ) -> Iterator[tuple[dict[str, Any], Answer]]:
        first, *others = self._values(values)
        cells, classes = self._cells(by, at), self.quantity.classes(self._design)
        advice = "Compare fewer values, at fewer levels."
        limits.require_within(MAX_CHANGES, len(cells) * len(others), "Mediations at once", advice)
        for cell, later in product(cells, others):
            key = {k: cell[k] for k in by} | {
                "contrast": f"{level_name(later)} - {level_name(first)}"
            }
            by_class = self.decomposed(first, later, cell)
            for code, decomposition in by_class.items():
                heading = "response class" if "class" in key else "class"
                own = {heading: classes[code]} if len(classes) > 1 else {}
                for effect, answer in decomposition._asdict().items():
                    yield {"effect": effect} | key | own, answer

    def decomposed(
        self, earlier: Any, later: Any, at: Mapping[str, Any]
    ) -> dict[int, Decomposition]:
        """By the code of each class that is reported, or under zero for a number."""
        ends = [{**at, self.paths.treatment: value} for value in (earlier, later)]
        formula = MediationFormula(self.paths, self._units, self.estimand, *ends)
        beyond = self._beyond_data(*ends)

        def answer(draws: Array) -> Answer:
            found = [gate.answer(draws, beyond) for gate in self._gates]
            doubts = (own.doubt for own in found)
            return replace(found[0], doubt=formula.doubt or next(filter(None, doubts), None))

        found = {}
        for code in self.quantity.classes(self._design):
            direct, indirect = map(answer, formula.effects[:, :, code])
            total = answer(direct.draws + indirect.draws)
            with np.errstate(all="ignore"):
                share = answer(indirect.draws / total.draws)
            share = replace(share, doubt=_of_share(direct, indirect, total) or share.doubt)
            found[code] = Decomposition(direct, indirect, total, share)
        return found

    def facts(self, by: Sequence[str], at: Mapping[str, Any]) -> dict[str, Any]:
        """What a table of its answers says about itself."""
        paths = self.paths
        treatment, mediator = paths.treatment, column_of(paths.mediator)
        reading = (
            f"The direct effect changes {treatment!r} and leaves {mediator!r} as it would be at "
            f"the baseline. The indirect effect then lets {mediator!r} follow. They add up to the "
            "total in each draw, and the share is the indirect effect over the total."
        )
        if paths.parallel:
            reading += f" What passes through {listing(map(column_of, paths.parallel))} is direct."
        rows = len(shared_positions(paths)[paths.outcome])
        averaged = f"Each is averaged over the {rows:,} rows with both responses"
        if held := [f"{k!r} set as shown" for k in by] + [f"{k!r} at {v}" for k, v in at.items()]:
            averaged += f", with {' and '.join(held)}"
        columns = (name for part in paths.parts for name in part.design.formula.group_columns)
        if groups := listing(dict.fromkeys(columns)):
            who = "the whole population" if self._groups == "population" else "those in the data"
            averaged += f". Of {groups}, it is for {who}"
        return paths.outcome.annotations | {
            "question": "mediation",
            "column": treatment,
            "mediator": mediator,
            "prob": self.prob,
            "quantity": self.quantity.label(self._design, self.estimand),
            "reading": reading,
            "averaged": f"{averaged}.",
            "rows": rows,
        }

    def _values(self, values: Sequence[Any] | None) -> Sequence[Any]:
        name = self.paths.treatment
        if values is None:
            values = treatment_values(name, self.paths.mediator, self.paths.outcome)
            if len(values) > MAX_VALUES and not has_levels(self._design, name):
                raise InputError(
                    f"{name!r} is a number. Choose two of its values, as values=(a, b)."
                )
        if np.ndim(values) != 1 or len(set(map(level_name, values))) < max(len(values), 2):
            raise InputError(
                f"Mediation needs two or more different values of {name!r}: {values!r}."
            )
        return values

    def _cells(self, by: list[str], at: Mapping[str, Any] | None) -> list[dict[str, Any]]:
        if not isinstance(at, Mapping | None):
            raise InputError(f"at must be like {{'column': value}}, not {at!r}.")
        named = [*by, *(at or {})]
        for name in named:
            require_choice("covariate", name, self.paths.covariates)
            if named.count(name) > 1:
                raise InputError(f"{name!r} is named twice.")
        designs = {k: part.design for part in self.paths.parts for k in part.design.kinds}
        levels = product(*(levels_of(designs[name], name) for name in by))
        return [dict(zip(by, values, strict=True)) | dict(at or {}) for values in levels]

    def _beyond_data(self, earlier: Mapping[str, Any], later: Mapping[str, Any]) -> str:
        reasons = (r for part in self.paths.parts for r in _out_of_reach(part, earlier, later))
        past = self.quantity.beyond_data(self._design, np.empty(0), self.prob)
        return next(filter(None, reasons), past)


def _out_of_reach(
    part: FormulaPosterior, earlier: Mapping[str, Any], later: Mapping[str, Any]
) -> Iterator[str]:
    """The rows keep their own mediators, so this also finds arms that do not overlap in those."""
    design = part.design
    reach, rows = Reach(design), Counterfactuals(design, design.used)
    for settings in (earlier, later):
        own = design.formula.predictor_columns
        typed = {k: typed_cell(design, k, v).iloc[0] for k, v in settings.items() if k in own}
        yield reach.of_settings(typed, {}, rows)
        yield from (
            reason for reason, out in reach.of_rows(rows, typed) if out.mean() > OUTLYING_PART
        )


def _quantity(paths: Paths, name: str | None, time: float | None) -> Quantity:
    design = paths.outcome.design
    if isinstance(design.response, Times) == (time is None):
        raise InputError(
            "time is for a Survival outcome, which needs it: the effects are on the chance of no "
            "event by then."
        )
    if time is not None:
        require_choice("quantity", name := name or "survival", ("survival", "incidence"))
    return chosen_quantity(design, name, time)


def _of_share(direct: Answer, indirect: Answer, total: Answer) -> Doubt | None:
    if not (total.lower > 0 or total.upper < 0):
        return Doubt(
            "unbounded", "The total effect may be zero, so a share of it could be anything."
        )
    if direct.estimate * indirect.estimate < 0:
        return Doubt(
            "opposite_signs",
            "The direct and indirect effects have opposite signs, so the share is no proportion.",
        )
    return None
