"""A regression in symbols and words, for its report."""

from bayeszoo.data.design import Design
from bayeszoo.data.terms import Terms
from bayeszoo.formula.terms import term_label
from bayeszoo.models.regression.outcome import Outcome
from bayeszoo.models.regression.predictor import curve_names
from bayeszoo.models.regression.priors import Priors
from bayeszoo.terms.base import Term


def curves(outcome: Outcome) -> dict[str, list[str]]:
    terms = [term for term in outcome.design.terms.special if term.is_curve]
    classes = outcome.coords.get("class", [])
    return {name: term.columns for term in terms for name in curve_names(term.label, classes)}


def equations(outcome: Outcome) -> list[str]:
    family, design = outcome.family, outcome.design
    names = [] if design.response.label == "y" else [f"y = {design.response.label}"]
    names += [
        f"{name} = {known.label}" for name, known in design.formula.known if name != known.label
    ]
    likelihood = [family.equation.replace("link(", f"{family.link_function.name}(")]
    for layer in outcome.observation.layers:
        likelihood = layer.equations(likelihood)
    lines = [*names, *likelihood, f"η = {sum_of(design.terms, 'boundary' in outcome.coords)}"]
    if family.shrinkage and family.shrinkage.equation not in likelihood[0]:
        lines.append(family.shrinkage.equation)
    for name in family.parameter_formulas:
        lines.append(f"{family.link_of(name).name}({name}) = {sum_of(design.all_terms[name])}")
    return lines


def sum_of(terms: Terms, has_cutpoints: bool = False) -> str:
    formula = terms.formula
    parts = ["Intercept"] if formula.intercept and not has_cutpoints else []
    parts += [f"β·{term_label(term)}" for term in formula.terms]
    parts += [t.equation for t in terms.special if isinstance(t, Term) and t.equation]
    parts += [offset.arguments[0].label for offset in formula.offsets]
    return " + ".join(parts) or "0"


def reading(outcome: Outcome) -> str:
    family, design = outcome.family, outcome.design
    text = f"Coefficients are {design.response.coefficient_scale(family.link_function.name)}."
    for name in family.parameter_formulas:
        if name not in family.ratios:
            link = family.link_of(name).name
            text += f" Those marked {link}({name}) are on the {link} of {name}."
    sentences = [interaction_reading(design)]
    sentences += [term.reading for term in design.special_of(Term)]
    sentences += [layer.reading for layer in outcome.observation.layers]
    return " ".join([text, *dict.fromkeys(filter(None, sentences))])


def interaction_reading(design: Design) -> str:
    if all(len(term) < 2 for own in design.formula.linear_predictors for term in own.terms):
        return ""
    return (
        "A term that is also in an interaction has its effect where the other term is at its "
        "reference, or at zero."
    )


def prior_reading(priors: Priors) -> str:
    if all(prior.mixing is None for part in priors.parts for prior in part.of_coefficients):
        return ""
    return "The default slopes have one joint normal prior. The table gives each one's marginal."
