"""A curve in symbols and words, for its report."""

from bayeszoo.data.design import Design
from bayeszoo.data.terms import bare_name
from bayeszoo.models.nonlinear.outcome import CurveOutcome
from bayeszoo.models.nonlinear.parameter import Parameter


def equations(linear: list[str], outcome: CurveOutcome) -> list[str]:
    """`linear` has the equations of a regression on the curve's inputs."""
    first, curve = len(linear) - len(outcome.design.all_terms), outcome.curve.expression.label
    link = outcome.family.link_function.name
    if outcome.mean.is_shifted:
        lines = [*linear[:first], f"mean of y = {curve}"]
    else:
        lines = [*linear[:first], f"η = {curve}" if link == "identity" else f"η = {link}({curve})"]
    varied = [outcome.unknowns[name] for name in outcome.varying]
    for parameter, line in zip(varied, linear[first + 1 :], strict=False):
        terms = line.partition(" = Intercept")[2]
        lines.append(f"{parameter.linked_name} on a row = {parameter.linked_name}{terms}")
    return lines + linear[len(lines) :]


def reading(outcome: CurveOutcome) -> str:
    family, design = outcome.family, outcome.design
    text = "Each parameter is in the units that the curve gives it."
    for name in family.parameter_formulas:
        if name in outcome.varying:
            text += _of_varied(outcome.unknowns[name], design)
        elif name not in family.ratios:
            link = family.link_of(name).name
            text += f" Those marked {link}({name}) are on the {link} of {name}."
    text += "".join(f" {layer.reading}" for layer in outcome.observation.layers if layer.reading)
    if any(design.all_terms[name].groups for name in outcome.varying):
        text += " A label such as sd(Intercept | g) is how much it varies between groups."
    return text


def _of_varied(parameter: Parameter, design: Design) -> str:
    name, terms = parameter.name, design.all_terms[parameter.name]
    factors = dict.fromkeys(factor for term in terms.formula.terms for factor in term)
    places = [f"at {bare_name(f)} = {design.levels[f][0]}" for f in factors if f in design.levels]
    for factor in factors:
        if factor not in design.levels:
            values = design.used[factor.columns[0]]
            is_flag = len(factor.columns) == 1 and values.nunique() <= 2
            at = (
                f"{factor.columns[0]} = {values.min()}"
                if is_flag
                else f"the mean of {factor.label}"
            )
            places.append(f"at {at}")
    places += ["in a typical group"] * bool(terms.groups)
    text = f" {name} and its prior are for its value {', '.join(places)}." if places else ""
    marked = f" Effects marked {parameter.linked_name}"
    if parameter.bounds == 2:
        ends = f"{parameter.lower:g} and {parameter.upper:g}"
        return f"{text}{marked} are on the logit of its place between {ends}."
    if parameter.linked_name == f"log({name})":
        return f"{text}{marked} multiply it, so that 0.1 is about 10% more."
    return f"{text}{marked} add to {parameter.linked_name if parameter.bounds else 'it'}."
