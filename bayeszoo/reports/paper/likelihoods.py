"""What a journal calls each family of regression."""

from bayeszoo.models.base import is_ours
from bayeszoo.models.mixture.outcome import MixtureOutcome
from bayeszoo.models.nonlinear.model import Curved
from bayeszoo.models.regression.outcome import Outcome

# By family. The braces take its settings, its `link`, and its `classes`.
_KINDS = {
    "linear": "linear regression (normal likelihood, identity link)",
    "ridge": "ridge regression (normal likelihood, identity link)",
    "lasso": "lasso regression (normal likelihood, identity link)",
    "nonlinear": "nonlinear regression ({likelihood} likelihood)",
    "robust": "robust regression ({errors} likelihood, identity link)",
    "quantile": "regression for the {q:g} quantile (asymmetric Laplace working likelihood)",
    "logistic": "logistic regression (Bernoulli likelihood, logit link) for {event} vs {first}",
    "probit": "probit regression (Bernoulli likelihood, probit link) for {event} vs {first}",
    "binomial": "binomial regression ({link} link)",
    "beta-binomial": "beta-binomial regression ({link} link)",
    "poisson": "Poisson regression (log link)",
    "negative-binomial": "negative binomial regression (log link, variance μ + μ² / dispersion)",
    "gamma": "gamma regression (log link)",
    "log-normal": "log-normal regression (a normal likelihood for its log)",
    "beta": "beta regression (logit link)",
    "softmax": "multinomial logistic regression, with {first} as the reference class",
    "ordinal": "cumulative ordinal regression ({link} link) over the classes {order}",
    "survival": "accelerated failure time model ({distribution} likelihood, log link)",
}
# Those under a curve whose names are not simply their families'.
_LIKELIHOODS = {
    "linear": "normal",
    "logistic": "Bernoulli",
    "poisson": "Poisson",
    "negative-binomial": "negative binomial",
}
_COX = (
    "proportional hazards model, whose log cumulative baseline hazard was a linear spline in log "
    "time (a full likelihood, and not Cox's partial one)"
)
_NAMES = {
    "laplace": "Laplace",
    "student": "Student-t",
    "weibull": "Weibull",
    "lognormal": "log-normal",
    "loglogistic": "log-logistic",
    "cloglog": "complementary log-log",
}


def model_kind(outcome: Outcome) -> str:
    """A family of the user's own is given by its equation."""
    if isinstance(outcome, MixtureOutcome):
        each = model_kind(outcome.single)
        return f"finite mixture of {outcome.mixed.count} components, each a {each}"
    family, classes = outcome.family, outcome.design.response.names
    link = family.link_function.name
    if not (is_ours(type(family)) and family.family() in _KINDS):
        equation = family.equation.replace("link(", f"{link}(")
        return f"regression of the family {type(family).__name__}, in which {equation}"
    if getattr(family, "is_cox", False):
        return _COX
    words = {k: getattr(family, k, None) for k in ("errors", "q", "distribution")} | {"link": link}
    if classes:
        words |= {"first": classes[0], "event": classes[-1], "order": " < ".join(classes)}
    names = {k: _NAMES.get(str(words[k]), words[k]) for k in ("errors", "distribution", "link")}
    if isinstance(family, Curved):
        base = family.base.family() if is_ours(family.base) else family.base.__name__
        words["likelihood"] = names["errors"] or _LIKELIHOODS.get(base, base)
    kind = _KINDS[family.family()].format(**words | names)
    if isinstance(family, Curved) and classes:
        return f"{kind} for {classes[-1]} vs {classes[0]}"
    if unequal := getattr(family, "unequal", None):
        kind += f", in which {unequal.partition('~')[2].strip()} had an effect at each cutpoint"
        return kind + " (partial proportional odds)" * (link == "logit")
    return kind
