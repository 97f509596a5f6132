"""Odds, rate and hazard ratios, where a change moves a linear predictor alike on all rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayeszoo._support.arrays import Array
from bayeszoo.data.rows import Rows
from bayeszoo.data.times import causes_of
from bayeszoo.models.families.ordinal.unequal import WithUnequalEffects
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.properties import Property
from bayeszoo.terms.base import Term
from bayeszoo.terms.strata import Strata

# These are the same between like rows as between averages over rows. An odds ratio is not.
_COLLAPSIBLE = ("rate ratio", "ratio of means", "time ratio")
_PLAINER = {"mean ratio": "ratio of means", "cumulative odds ratio": "odds ratio of a higher class"}


class Conditional(NamedTuple):
    """A ratio between two rows that differ in one column alone.

    Attributes:
        part: The part of the model that it holds in, if there are two.
        held: What the rows share, where that makes it differ from the ratio of averages.
        cause: Which of several competing ones it is of.
    """

    name: str
    part: str
    held: str
    draws: Array
    cause: str = ""


def ratio_name(name: str) -> str:
    return _PLAINER.get(name, name)


def ratios(
    posterior: FormulaPosterior, column: str, later: Rows, earlier: Rows
) -> Iterator[Conditional]:
    design, draws, formula = posterior.design, posterior.interval_draws, posterior.design.formula
    model, causes = posterior.model, causes_of(design.response)
    elsewhere = [
        own.predictor_columns for name, own in formula.parameters if name not in model.ratios
    ]
    elsewhere += [term.columns for term in design.special_of(Strata)]
    elsewhere += [*(offset.columns for offset in formula.all_offsets), formula.group_columns]
    if any(column in columns for columns in elsewhere):
        return
    for position, (parameter, (part, name)) in enumerate(model.ratios.items()):
        terms = design.all_terms[parameter]
        slopes = draws.get(f"{terms.prefix}coefficients")
        if slopes is None or slopes.ndim > 2:
            continue
        matrix = f"{terms.prefix}predictors"
        moves = later.arrays[matrix] - earlier.arrays[matrix]
        curves = [t for t in design.special_of(Term) if t.is_curve and t in terms.special]
        # One draw shows whether a curve moves all rows alike.
        first = {key: values[:1] for key, values in draws.items()}
        rises = [(t.curve(later, first) - t.curve(earlier, first))[0] for t in curves]
        every = np.hstack([moves, *rises])
        if every.any() and np.allclose(every, every[0], rtol=1e-9, atol=0):
            shift = slopes @ moves[0]
            for term in curves:
                shift += (term.curve(later[:1], draws) - term.curve(earlier[:1], draws))[:, 0, 0]
            held = _held_alike(posterior, column, name := ratio_name(name))
            if not causes:
                for title, more in (_by_cutpoint(posterior, moves[0]) or {name: 0.0}).items():
                    yield Conditional(title, part, held, np.exp(np.minimum(shift + more, 700)))
                continue
            if (scale := _weibull_scale(posterior, position)) is not None:
                name, shift = "cause-specific hazard ratio", -shift / scale
                held = _held_alike(posterior, column, name)
            own = np.exp(np.minimum(shift, 700))
            yield Conditional(f"{name} {part}", "", held, own, causes[position])


def _by_cutpoint(posterior: FormulaPosterior, move: Array) -> dict[str, Array | float]:
    if not isinstance(posterior.outcome, WithUnequalEffects):
        return {}
    departures = posterior.outcome.departures(posterior.interval_draws, move)
    return {f"odds ratio of a class above {low}": draws for low, draws in departures.items()}


def _weibull_scale(posterior: FormulaPosterior, cause: int) -> Array | float | None:
    """If a cause has just one, it turns a time ratio into a hazard ratio, which is plainer."""
    assert posterior.outcome
    family = posterior.outcome.family
    is_weibull = family.ratio == "time" and family.has(Property.PROPORTIONAL_HAZARDS)
    if not is_weibull or ("scale" not in family.fixed and posterior.design.special_of(Strata)):
        return None
    return family.fixed.get("scale") or posterior.interval_draws["scale"][:, cause]


def _held_alike(posterior: FormulaPosterior, column: str, name: str) -> str:
    formula = posterior.design.formula
    if any(column in grouping.effects.predictor_columns for grouping in formula.all_groupings):
        return "within a typical group"
    if formula.all_groupings:
        return "within a group"
    has_others = len(formula.predictor_columns) > 1
    return "between rows that are otherwise alike" * (has_others and name not in _COLLAPSIBLE)
