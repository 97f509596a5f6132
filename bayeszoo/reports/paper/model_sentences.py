"""For a paper's methods: the likelihood, the terms and the rows of a fit."""

import re
from collections.abc import Iterator

import numpy as np

from bayeszoo._support.text import counted
from bayeszoo.data.missing.base import SingleImputation
from bayeszoo.data.times import Times, causes_of
from bayeszoo.diagnostics import pooling
from bayeszoo.formula.terms import Formula
from bayeszoo.io.columns import level_name
from bayeszoo.models.bart import BART
from bayeszoo.models.correlation import Correlation
from bayeszoo.models.mixture.outcome import MixtureOutcome
from bayeszoo.models.regression.outcome import Outcome
from bayeszoo.models.survival.wording import baselines_in_methods
from bayeszoo.observation.measurement.response import GivenMeasurement
from bayeszoo.observation.mixed import MEMBERSHIP
from bayeszoo.observation.zeros import ZERO, ZeroPart
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.posterior.imputed.posterior import ImputedPosterior
from bayeszoo.posterior.own.posterior import OwnPosterior
from bayeszoo.priors.prior import Prior
from bayeszoo.priors.resolved import PRIOR_WIDTH
from bayeszoo.properties import Property
from bayeszoo.reports.labels import Labels
from bayeszoo.reports.paper import references
from bayeszoo.reports.paper.likelihoods import model_kind
from bayeszoo.reports.paper.study import counts
from bayeszoo.reports.paper.wording import listed
from bayeszoo.reports.parameter_names import groups_in_words, in_words, term_in_words
from bayeszoo.terms import Areas
from bayeszoo.terms.autoregressive import Autoregressive
from bayeszoo.terms.group import Grouped
from bayeszoo.terms.latent_series import LatentSeries
from bayeszoo.terms.measurement_error import MeasurementError
from bayeszoo.terms.strata import Strata

_SPECIAL = {
    "s": "a penalised spline in {}",
    "te": "a tensor-product spline in {}",
    "gp": "a Matérn Gaussian process over {}, approximated on a mesh",
    "rw": "a random walk over {}",
    "ar": "first-order autoregressive noise over {}",
    "unstr": "noise with an unstructured covariance over {}",
}
_LIMITS = {
    "censor_below": "Responses at or below {} were treated as left-censored.",
    "censor_above": "Responses at or above {} were treated as right-censored.",
    "truncate_below": "The likelihood was truncated below {}.",
    "truncate_above": "The likelihood was truncated above {}.",
    "se": "Each response's standard error was taken as known ({}).",
    "entry": "Rows were at risk only from their entry ({}), which allows for left truncation.",
    "until": "Events known only to lie between two times (the later is {}) were interval-censored.",
    "counts": "Each line of the table counted as often as {} says.",
}


class ModelSentences:
    def __init__(self, posterior: FormulaPosterior, labels: Labels) -> None:
        self._posterior, self._labels = posterior, labels
        self._model, self._design, self._outcome = (
            posterior.model,
            posterior.design,
            posterior.outcome,
        )

    def __iter__(self) -> Iterator[str]:
        yield from self._regression(self._outcome) if self._outcome else self._other_model()
        yield from self._rows()
        yield from self._gaps()

    def _regression(self, outcome: Outcome) -> Iterator[str]:
        family, formula, labels = outcome.family, self._design.formula, self._labels
        assert formula.response
        response = labels.expression(formula.response)
        kind = model_kind(outcome)
        if "se" in self._design.auxiliaries and self._design.groups:
            kind = (
                f"random-effects meta-{'regression' if formula.terms else 'analysis'}, as a {kind}"
            )
        yield f"We modelled {response} with a Bayesian {kind}."
        if family.has(Property.LINEAR_PREDICTOR):
            yield f"The linear predictor had {self._terms(outcome, None)}."
        else:
            is_chance = self._design.response.names or "trials" in self._design.auxiliaries
            mean = "The probability" if is_chance else "Its mean"
            yield f"{mean} followed the curve {family.formula.partition('~')[2].strip()}."
        if outcome.measurement:
            yield self._measurement(outcome.measurement)
        zeros = [layer for layer in outcome.observation.layers if isinstance(layer, ZeroPart)]
        yield from baselines_in_methods(outcome.design, labels.column)
        if isinstance(outcome, MixtureOutcome):
            yield from self._mixture(outcome)
            family = outcome.single.family
        for name in () if causes_of(outcome.design.response) else family.parameter_formulas:
            terms, link = self._terms(outcome, name), family.link_of(name).name
            if name == ZERO and zeros:
                kind = zeros[0].title.replace("_", "-")
                yield f"In a {kind} part, the log odds of {zeros[0].words[1]} had {terms}."
            else:
                subject = name if link == "identity" else f"{link}({name})"
                yield f"A formula for {subject} had {terms}."
        if family.has(Property.LINEAR_PREDICTOR) or family.parameter_formulas:
            pairs = {(p.term, p.reference): 0 for p in labels.parameters.values() if p.reference}
            if levels := [f"{level} for {term}" for term, level in pairs]:
                yield f"The reference level{'s were' if levels[1:] else ' was'} {listed(levels)}."

    def _mixture(self, outcome: MixtureOutcome) -> Iterator[str]:
        own = listed(["coefficients", *outcome.free_parameters])
        yield f"Each component had its own {own}, under priors that treated all components alike."
        if outcome.shares_vary:
            terms = self._terms(outcome, MEMBERSHIP)
            yield f"A multinomial logit for a row's component had {terms}."
        yield (
            "To undo label switching, the draws' components were matched by their parameters, and "
            "then numbered by their mean response."
        )

    def _measurement(self, measurement: GivenMeasurement) -> str:
        (term,) = self._design.special_of(MeasurementError)
        name = self._labels.column(measurement.column)
        others = measurement.mean_in_words
        mean = f"linear in {others}" if others else "constant"
        scales = "each" if measurement.truth.varying else "the"
        return (
            f"We took {name} to be measured with independent normal errors, of a known standard "
            f"error ({in_words(term.error, self._labels.column)}), and estimated the slope of its "
            f"true value. That was normal, with a mean that was {mean}, and was integrated out. "
            f"On the standardised measurements, its priors were Normal(0, {PRIOR_WIDTH:g}) for "
            f"whitened coefficients and Exponential(1) for {scales} standard deviation."
        )

    def _terms(self, outcome: Outcome, owner: str | None) -> str:
        terms, column = self._design.all_terms[owner], self._labels.column
        formula, parts = terms.formula, []
        if owner is None and "boundary" in outcome.coords:
            parts.append(counted(len(outcome.coords["boundary"]), "cutpoint"))
        elif formula.intercept:
            parts.append("an intercept")
        of_curves = [set(p) for t in terms.special if t.is_curve for p in t.fixed_parts]
        plain = [t for t in formula.terms if set(t) not in of_curves or set(t) <= _bys(formula)]
        plain = [
            t for t in plain if t not in [(own.by,) for own in self._design.special_of(Strata)]
        ]
        names = [term_in_words(t, column) + " (monotonic)" * (t[0].function == "mo") for t in plain]
        if names:
            parts.append(f"{'terms' if names[1:] else 'a term'} for {listed(names, 20)}")
        for term in terms.special:
            if isinstance(term, Areas):
                parts.append(
                    f"BYM2 effects of {in_words(term.area, column)} ({term.description}; "
                    f"{references.AREAS.short})"
                )
            elif term.call.function and not (term.is_fixed or term.relabelled):
                inputs = listed(in_words(x, column) for x in term.call.arguments)
                text = _SPECIAL.get(term.function, "").format(inputs) or f"the term {term.label}"
                text = f"a cyclic{text[1:]}" if term.period else text
                if isinstance(term, Autoregressive) and term.p > 1:
                    text = f"autoregressive noise of order {term.p} over {inputs}"
                if isinstance(term, LatentSeries):
                    text = f"a latent first-order autoregressive process over {inputs}"
                text += " of second order" * (getattr(term, "order", 1) == 2)
                parts.append(f"{text}, by {in_words(term.by, column)}" if term.by else text)
        groups = [term for term in outcome.latent[owner] if isinstance(term, Grouped)]
        for group in sorted(groups, key=lambda group: group.position):
            effects = formula.groupings[group.position].effects
            kinds = ["intercepts"] * effects.intercept
            if slopes := listed(term_in_words(term, column) for term in effects.terms):
                kinds.append(f"slopes of {slopes}")
            tie = ("correlated " if group.lkj_eta else "uncorrelated ") * (len(group.effects) > 1)
            about = ", ".join(filter(None, [counted(len(group.units), "group"), group.remark]))
            by = f"{groups_in_words(group, column)} ({about})"
            parts.append(f"{tie}normal random {' and '.join(kinds)} by {by}")
        parts += [f"an offset of {in_words(x.arguments[0], column)}" for x in formula.offsets]
        has_lists = len(parts) > 2 and any(", " in part or " and " in part for part in parts)
        return listed(parts, 20, ";" if has_lists else ",").replace(
            " and terms for", ", and terms for"
        )

    def _other_model(self) -> Iterator[str]:
        formula, labels = self._design.formula, self._labels
        inputs = listed((term_in_words(term, labels.column) for term in formula.terms), 20)
        subject = (
            f"{labels.expression(formula.response)} from {inputs}" if formula.response else inputs
        )
        if isinstance(self._model, Correlation):
            yield f"We estimated Pearson's correlations of {inputs}, taken as jointly normal."
            return
        if isinstance(self._model, BART):
            kind = f"Bayesian additive regression trees ({references.TREES.short})"
            equations = ", where ".join(self._model.equations(self._design))
            yield f"We modelled {subject} with {kind}: {equations}."
            return
        settings = {k: v for k, v in self._model.settings.items() if not isinstance(v, Prior)}
        given = ", ".join(f"{name} = {value}" for name, value in settings.items())
        yield (
            f"We modelled {subject} with a Bayesian {type(self._model).__name__} model"
            f"{f' ({given})' * bool(given)}: {self._model.equation}."
        )

    def _rows(self) -> Iterator[str]:
        design, found = self._design, counts(self._posterior, self._labels)
        known = {name: self._labels.expression(given) for name, given in design.formula.known}
        text = f"The analysis used {counted(found['Rows'], 'observation')}"
        if "Trials" in found:
            text += f", with {found['Events']:,} events in {counted(found['Trials'], 'trial')}"
        elif "Events" in found:
            text += f", with {counted(found['Events'], 'event')}"
            if isinstance(design.response, Times) and (rest := found["Rows"] - found["Events"]):
                text += f" and {counted(rest, 'right-censored time')}"
        yield f"{text}."
        yield from (text.format(known[name]) for name, text in _LIMITS.items() if name in known)
        if "tied" in design.response.constants:
            yield "Tied events were taken to lie within the period that ends at their time."
        if (weight := known.get("sampling_weights")) and np.ptp(design.training.multiplicity):
            yield (
                f"Each log likelihood was weighted by its sampling weight ({weight}), scaled to a "
                "mean of one, which gives a pseudo-posterior."
            )
        if excluded := int(design.excluded.sum()):
            yield f"We left out {counted(excluded, 'row')} with no weight."
        if dropped := design.state.dropped_terms:
            names = listed(map(self._labels.column, dropped))
            yield f"We left out {names}, for a high correlation with another term."

    def _gaps(self) -> Iterator[str]:
        design, posterior = self._design, self._posterior
        dropped = int((~design.complete & ~design.excluded).sum())
        gaps = design.table[design.complete].isna()
        filled = design.missing.fills if isinstance(design.missing, SingleImputation) else {}
        filled = {name: value for name, value in filled.items() if gaps[name].any()}
        if isinstance(posterior, ImputedPosterior) and pooling.GROUP in posterior.idata:
            names = listed(map(self._labels.column, posterior.missing_shares))
            times = posterior.idata[pooling.GROUP].sizes["imputation"]
            yield (
                f"Missing values of {names}, in {counted(posterior.unscored, 'row')}, were assumed "
                f"missing at random and imputed {times} times, compatibly with the model itself "
                f"({references.IMPUTATION.short}), and the draws were pooled."
            )
        elif filled:
            each = (
                f"{self._labels.column(name)} ({gaps[name].sum():,}, by {_value(value)})"
                for name, value in filled.items()
            )
            yield (
                f"Missing values of {listed(each)} were replaced by the median or the commonest "
                "value, and the intervals do not allow for that."
            )
        elif not dropped:
            yield "No row was dropped for missing values."
        if dropped:
            share = dropped / (dropped + design.complete.sum())
            yield f"We dropped {counted(dropped, 'row')} ({share:.1%}) for missing values."


def own_model_sentences(posterior: OwnPosterior, labels: Labels) -> Iterator[str]:
    outline = posterior.outline
    sizes = [
        f"{labels.column(str(k))} ({counted(v.size, 'value')})"
        for k, v in posterior.observed.items()
    ]
    yield f"We wrote a Bayesian model{f' of {listed(sizes)}' * bool(sizes)} in PyMC."
    kinds: dict[str, list[str]] = {"likelihood was": [], "other terms were": [], "priors were": []}
    for name, line in outline.equations.items():
        kind = "priors were" if name in outline.free else "other terms were"
        kinds["likelihood was" if name in outline.observed else kind].append(
            line.removesuffix(", observed")
        )
    yield from (f"Its {kind} {listed(lines, 20, ';')}." for kind, lines in kinds.items() if lines)
    yield "Each distribution is given by the parameters that PyMC keeps for it."
    if any(re.search(r"\bf\(", line) for line in outline.equations.values()):
        yield "Here f stands for an expression that is too long to show."
    if partial := outline.partly_observed:
        names = listed(map(labels.column, partial))
        yield f"Missing values of {names} were unknowns of the model."


def _bys(formula: Formula) -> set[object]:
    return {term.by for term in formula.special_terms()}


def _value(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else level_name(value)
