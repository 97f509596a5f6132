"""A regression in symbols and words, for its report."""

from bayeszoo.data.design import Design
from bayeszoo.data.terms import Terms, bare_name
from bayeszoo.formula.terms import is_cyclic, term_label
from bayeszoo.models.regression.family import Family
from bayeszoo.models.regression.priors import Priors


def equations(family: Family, design: Design) -> list[str]:
    names = [] if design.response.label == "y" else [f"y = {design.response.label}"]
    names += [
        f"{name} = {known.label}" for name, known in design.formula.known if name != known.label
    ]
    has_cutpoints = getattr(design.response, "ordered", False)
    likelihood = family.equation.replace("link(", f"{family.link_function.name}(")
    lines = [*names, likelihood, f"η = {_sum_of(design.terms, has_cutpoints)}"]
    if series := design.series:
        lines[len(names)] = f"y = η + e, with e(t) ~ Normal(rho × e(t − {series.unit}), sigma)"
    if family.shrinkage and family.shrinkage.equation not in likelihood:
        lines.append(family.shrinkage.equation)
    for name in family.parameter_formulas:
        lines.append(f"{family.link_of(name).name}({name}) = {_sum_of(design.all_terms[name])}")
    return lines


def _sum_of(terms: Terms, has_cutpoints: bool = False) -> str:
    formula = terms.formula
    parts = ["Intercept"] if formula.intercept and not has_cutpoints else []
    parts += [f"β·{term_label(term)}" for term in formula.terms]
    parts += [smooth.label for smooth in formula.smooths]
    parts += [f"({' + '.join(g.effects)} | {g.name})" for g in terms.groups.values()]
    parts += [offset.arguments[0].label for offset in formula.offsets]
    return " + ".join(parts) or "0"


def reading(family: Family, design: Design) -> str:
    baselines = [f"{bare_name(factor)} = {levels[0]}" for factor, levels in design.levels.items()]
    text = f"Coefficients are {design.response.coefficient_scale(family.link_function.name)}."
    for name in family.parameter_formulas:
        if name not in family.ratios:
            link = family.link_of(name).name
            text += f" Those marked {link}({name}) are on the {link} of {name}."
    if baselines:
        text += f" A level marked T. is compared with its baseline: {'; '.join(baselines)}."
    if design.groups:
        text += " A label such as sd(x | g) is how much an effect varies between groups."
    if design.terms.monotonic_columns:
        text += " The levels of mo() all rise or all fall, in steps of any size."
    if design.series:
        text += (
            f" rho is the correlation of the noise over {design.series.unit}, and sigma the spread "
            "of what is new at each step."
        )
    if not all(map(is_cyclic, design.formula.smooths)):
        text += (
            " A smooth's column has the slope of its straight part, and sd(s()) is its wiggliness."
        )
    elif design.formula.smooths:
        text += " sd(s()) is the size of a cycle."
    return text


def prior_reading(priors: Priors) -> str:
    if all(prior.mixing is None for part in priors.parts for prior in part.of_coefficients):
        return ""
    return (
        "The default slopes have one joint normal prior, which is independent once their columns "
        "are made uncorrelated. The table gives each one's own part of it, its marginal."
    )
