"""Tests of a regression's terms: which have a meaning, under what prior, and by which route."""

from collections.abc import Sequence

import numpy as np

from bayeszoo._support.arrays import Array
from bayeszoo.data.times import Times
from bayeszoo.errors import InputError, listing
from bayeszoo.inference.sampling import Options
from bayeszoo.models.regression.outcome import Outcome
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.priors.prior import OTHERS, Prior
from bayeszoo.properties import Property
from bayeszoo.selection.nulls import normal
from bayeszoo.selection.nulls.effects import (
    TWO_FITS,
    Effect,
    blocks_of,
    effects_of,
    named,
    whitened,
)
from bayeszoo.selection.nulls.result import IN_USE, NullTest
from bayeszoo.selection.nulls.units import unit_of
from bayeszoo.selection.nulls.weighing import Variants

MAX_ERROR = 0.1
_PLAIN = Property.NORMAL_NOISE | Property.PLAIN_LIKELIHOOD | Property.FIXED_EFFECTS


def regression_test(
    posterior: FormulaPosterior, names: list[str], width: float | None, options: Options
) -> NullTest:
    outcome = _testable(posterior)
    effects = effects_of(posterior.design)
    tested = _tested(outcome, effects, names)
    others = [effect for effect in effects if effect not in tested]
    _require_meaning(outcome, tested, others)
    own = [effect for effect in tested if _has_own_prior(outcome, effect)]
    usual = [effect for effect in tested if effect not in own]
    claim = tested[0].words if len(tested) == 1 else f"an association with {_joined(tested)}"
    kept = f"{_own_priors_words(posterior, own)} {_left_in_null(outcome, tested)}".strip()
    variants = Variants(outcome, posterior.stacked, options)
    if not usual:
        if width is not None:
            raise InputError("width sets the conventional prior, but this test has your own.")
        (value, error), (null, null_error) = variants.as_given(), variants.of_null(tested)
        error = float(np.hypot(error, null_error))
        return NullTest(value - null, error, _doubts(variants, error), effect=claim, prior=kept)

    multiple, unit = (width or usual[0].width) / usual[0].width, unit_of(outcome, posterior.stacked)
    parts = [f"Cauchy({multiple * effect.width:.3g}) on {effect.size_words}" for effect in usual]
    prior = f"The {'conventional ' * (width is None)}prior is {' and '.join(parts)}, {unit.words}."
    if _is_plain(outcome, effects):
        logs, errors = _of_plain_model(outcome, tested, others, multiple, options)
        if any(e.is_numeric for e in tested) and sum(e.is_numeric for e in effects) > 1:
            prior += " All numeric terms share it, as in Zellner and Siow's prior."
    else:
        logs, errors = variants.under_cauchy(blocks_of(usual), multiple, unit)
        null, null_error = variants.of_null(tested)
        logs, errors = logs - null, np.hypot(errors, null_error)
    prior, doubts = f"{prior} {kept}".strip(), _doubts(variants, errors[IN_USE])
    return NullTest.along(multiple * usual[0].width, logs, errors, claim, prior, doubts)


def _testable(posterior: FormulaPosterior) -> Outcome:
    what, instead = "A Bayes factor", "Read the term's interval instead."
    posterior.require(what, Property.TRUE_LIKELIHOOD | Property.RANDOM_SAMPLE, instead)
    posterior.require(what, Property.FULL_DISTRIBUTION | Property.COMPLETE_TABLE, instead)
    posterior.require("null=", Property.REGRESSION | Property.LINEAR_PREDICTOR, TWO_FITS)
    posterior.require("null=", Property.ONE_COMPONENT, TWO_FITS)
    outcome = posterior.outcome
    assert outcome
    if len(outcome.priors.slopes.shape) > 1:
        raise InputError(f"No prior is conventional for a term with a slope per class. {TWO_FITS}")
    if not outcome.acts_through_eta:
        raise InputError(f"No prior is conventional for effects at each cutpoint. {TWO_FITS}")
    if not outcome.design.formula.intercept:
        raise InputError("null= needs a formula with an intercept. Remove '0 +' or '- 1'.")
    return outcome


def _tested(outcome: Outcome, effects: list[Effect], names: list[str]) -> list[Effect]:
    if "Intercept" in names:
        if effects or len(names) > 1:
            raise InputError(
                "Beside other terms, the intercept depends on their baselines and origins. Test "
                "it alone, as in 'y ~ 1', or for pairs 'I(after - before) ~ 1'."
            )
        if isinstance(outcome.design.response, Times) or "Intercept" not in outcome.labels:
            raise InputError("This model has no intercept for which zero would mean no effect.")
        return [Effect(outcome.design, (), range(0))]
    for name in names:
        for term in outcome.design.terms.special:
            is_curve_of = term.is_curve and name in term.columns
            if not term.is_fixed and (name == term.label or is_curve_of):
                raise InputError(f"No prior is conventional for a test of {term.label}. {TWO_FITS}")
    return list(dict.fromkeys(named(effects, name) for name in names))


def _require_meaning(outcome: Outcome, tested: list[Effect], others: list[Effect]) -> None:
    for effect in tested:
        if above := [other.label for other in others if effect.is_part_of(other)]:
            raise InputError(
                f"Under {listing(above)}, {effect.label!r} has no one effect to test: it depends "
                f"on a baseline or an origin. Test null={[effect.label, *above]}, or fit the model "
                f"without {listing(above)}."
            )
        if not effect.has_its_parts:
            raise InputError(
                f"A test of {effect.label!r} needs the terms that it contains. Write '*' for ':'."
            )
    if tested[0].term:
        design = outcome.design
        centred = (design.training.predictors - design.means) * design.terms.geometry.varies
        rest = [column for effect in others for column in effect.span]
        if whitened(centred).shape[1] == whitened(centred[:, rest]).shape[1]:
            raise InputError(
                f"The data cannot test {_joined(tested)}, which is constant or follows from the "
                "other terms."
            )
    numeric = [effect.columns for effect in tested if effect.is_numeric]
    if numeric and whitened(np.hstack(numeric)).shape[1] < sum(c.shape[1] for c in numeric):
        raise InputError(f"Some columns of {_joined(tested)} follow from the others. Drop those.")


def _has_own_prior(outcome: Outcome, effect: Effect) -> bool:
    family, terms = outcome.family, outcome.design.terms
    if not effect.term:
        return family.intercept is not None
    given = family.coefficients or {}
    if family.shrinkage or isinstance(given, Prior) or OTHERS in given:
        return True
    names = [name for name in given if " | " not in name or name in terms.labels]
    covered = {column for name in names for column in terms.columns_of(name)} & set(effect.span)
    if 0 < len(covered) < len(effect.span):
        raise InputError(f"Give a prior for all the coefficients of {effect.label!r}, or for none.")
    if not covered and effect.span in terms.monotonic_columns:
        raise InputError(f"No prior is conventional for {effect.label}. Give it one of your own.")
    return bool(covered)


def _is_plain(outcome: Outcome, effects: Sequence[Effect]) -> bool:
    """Whether it is a linear model in which every prior is left to convention."""
    family, design = outcome.family, outcome.design
    settings = [family.intercept, family.coefficients, *family.own_settings.values()]
    return (
        outcome.has(_PLAIN | Property.INDEPENDENT_ROWS)
        and not (design.auxiliary_arrays or design.terms.monotonic_columns or family.shrinkage)
        and not any(settings)
        and all(effect.has_its_parts for effect in effects)
    )


def _of_plain_model(
    outcome: Outcome, tested: list[Effect], others: list[Effect], multiple: float, options: Options
) -> tuple[Array, Array]:
    rows, rng = outcome.design.training, np.random.default_rng(options.seed)
    y, degrees = rows.response - rows.offset, len(rows)
    if tested[0].term:
        y, degrees = y - y.mean(), degrees - 1
    shares_numbers = any(effect.is_numeric for effect in tested)

    def against_nothing(effects: list[Effect]) -> tuple[Array, Array]:
        blocks = [block for block in blocks_of(effects) if block.columns.size]
        firsts = [block.effects[0] for block in blocks]
        varied = [shares_numbers if first.is_numeric else first in tested for first in firsts]
        return normal.log_factors(blocks, varied, multiple, y, degrees, rng)

    (whole, whole_errors), (null, null_errors) = map(against_nothing, (tested + others, others))
    return whole - null, np.hypot(whole_errors, null_errors)


def _own_priors_words(posterior: FormulaPosterior, own: list[Effect]) -> str:
    if not own:
        return ""
    stated, labels = posterior.model.describe_priors(posterior.design), posterior.design.labels
    parts = []
    for effect in own:
        priors = dict.fromkeys(stated[k] for k in [labels[i] for i in effect.span] or ["Intercept"])
        parts.append(f"{' or '.join(priors)} for {effect.label}")
    return f"The model's own prior was kept: {'; '.join(parts)}."


def _left_in_null(outcome: Outcome, tested: list[Effect]) -> str:
    """Where else the tested columns act, which the null leaves as it is."""
    columns = {name for effect in tested for factor in effect.term for name in factor.columns}
    formula = outcome.design.formula
    places = [f"the formula for {k}" for k, own in formula.parameters if columns & {*own.columns}]
    if any(columns & {*grouping.effects.columns} for grouping in formula.groupings):
        places.append("the slopes that vary by group")
    return f"Both hypotheses keep {' and '.join(places)}." if places else ""


def _joined(effects: Sequence[Effect]) -> str:
    return " or ".join(effect.label for effect in effects)


def _doubts(variants: Variants, error: float) -> str:
    rough = f"The Monte Carlo error of its log is {error:.2f}." if error > MAX_ERROR else ""
    return " ".join(dict.fromkeys(filter(None, [*variants.doubts, rough])))
