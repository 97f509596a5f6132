"""Priors that pull against the data, ours or the user's.

A default prior is meant to have no say, so it conflicts as soon as it moves an estimate, or sets
the width of its interval. A chosen one is meant to have a say, and conflicts only where it and the
data are far apart.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from bayeszoo._support.arrays import Array
from bayeszoo.criticism.case import Case
from bayeszoo.data.design import Design
from bayeszoo.data.redundancy import redundant
from bayeszoo.errors import InputError, listing
from bayeszoo.findings import Finding
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.samplers.rough import rough_draws
from bayeszoo.samplers.target import Target

# Posterior standard deviations by which a default prior may move an estimate.
MAX_PULL = 0.5
# A default on a scale also keeps it finite, which is no conflict short of this normal score.
MAX_SCALE_SCORE = 3.0
# Standard deviations of their difference by which a chosen prior and the data may lie apart.
MAX_DISTANCE = 3.5
# A posterior this narrow beside its prior is the data's, and needs no second opinion from them.
NARROW = 0.15
# At this rate a normal prior holds 30% of the precision, and an interval is 1.2 times too narrow.
MAX_NARROWING = 0.15
# Widening comes from a prior on a scale, whose whole effect is several times its rate.
MAX_WIDENING = 0.1
REFERENCE_DRAWS = 1000
DRAWS_PER_EFFECTIVE = 2
REDUNDANT = ("collinearity", "constant_column", "more_columns_than_rows")


def prior_conflict(case: Case) -> Iterator[Finding]:
    posterior, separated = case.posterior, "separation" in case.found
    model, design = posterior.model, posterior.design
    scores, chosen = model.prior_scores(design, posterior.stacked), chosen_labels(posterior)
    defaults = {label: z for label, z in scores.items() if label not in chosen}
    # The finding of separation has already said that the prior alone limits a slope.
    if not separated and (labels := _moved_by_defaults(posterior, defaults)):
        yield Finding(
            "prior_conflict",
            f"The default prior pulls {listing(labels, 5)} away from where the data alone would "
            "put it, by a good part of its uncertainty. Choose a prior for it, and see whether "
            "your conclusion depends on that choice.",
        )
    elif not separated and (labels := _width_set_by_defaults(case, defaults)):
        yield Finding(
            "prior_conflict",
            f"The data say so little that default priors set the width of the interval for "
            f"{listing(labels, 5)}. Choose priors for the coefficients and the noise, and see "
            "whether your conclusion depends on that choice.",
        )

    # For a normal prior and likelihood, the distance between the two is the hypotenuse of the
    # posterior mean's distances from each.
    from_prior = {label: scores[label].mean() for label in chosen if label in scores}
    swayed = [label for label in chosen if label not in scores or scores[label].std() > NARROW]
    reference = _draws_under_defaults(posterior) if swayed else {}
    from_data = {
        label: _distance(posterior.by_label[label], reference[label])
        for label in swayed
        if label in reference
    }
    limit = np.sqrt(MAX_DISTANCE**2 + np.log(max(len(chosen), 1)))
    if labels := [k for k in chosen if np.hypot(from_prior.get(k, 0), from_data.get(k, 0)) > limit]:
        worst = max(labels, key=lambda label: from_data.get(label, 0))
        instead = ""
        if worst in from_data:
            instead = (
                f" Under default priors, {worst!r} is about {np.median(reference[worst]):.3g}."
            )
        yield Finding(
            "prior_conflict",
            f"The prior on {listing(labels, 5)} conflicts with the data, so the result is a "
            f"compromise that suits neither.{instead} Check that prior's units, or widen it.",
        )


def chosen_labels(posterior: FormulaPosterior) -> list[str]:
    """The parameters whose priors are not today's defaults."""
    model, design = posterior.model, posterior.design
    if model.without_priors() == model and not design.state.priors:
        return []
    stated = model.describe_priors(design)
    usual = model.without_priors().describe_priors(_without_saved_priors(design))
    return [label for label in posterior.by_label if stated.get(label) != usual.get(label)]


def _without_saved_priors(design: Design) -> Design:
    return replace(design, state=replace(design.state, priors=None))


def _moved_by_defaults(posterior: FormulaPosterior, scores: Mapping[str, Array]) -> list[str]:
    """The labels that would move if the default priors were taken away.

    Raising a prior p to the power α moves a mean at the rate Cov(θ, log p) (Kallioinen and others
    2023, as in R's `priorsense`). In normal scores z, log p = −z²/2, which near the posterior is
    −z·E[z] and a constant. That form has less Monte Carlo error.
    """
    variables = posterior.model.labels(posterior.design)
    located = [name for name in variables if name.endswith(("Intercept", "coefficients"))]
    locations = {label for name in located for label in variables[name]}
    slope = sum((z * z.mean() for label, z in scores.items() if label in locations), np.zeros(1))

    def is_moved(label: str) -> bool:
        z = scores[label]
        if label not in locations:
            score = abs(float(z.mean()))
            return score > MAX_SCALE_SCORE and score * float(z.std()) > MAX_PULL
        return any(
            abs(np.mean((draws - draws.mean()) * slope)) > MAX_PULL * draws.std()
            for draws in (posterior.by_label[label], z)
        )

    return [label for label in scores if is_moved(label)]


def _width_set_by_defaults(case: Case, scores: Mapping[str, Array]) -> list[str]:
    """The coefficients of η whose intervals would be of another width without the default priors.

    By the same rule, the log of a mean absolute deviation D moves at the rate Cov(D, log p) / E[D].
    Under a normal prior and likelihood that is −r / 2, where r is the prior's share of the
    precision, and the interval would be 1 / √(1 − r) times as wide. The scales of group terms,
    smooths and shrinkage are meant to have a say, and are left out.
    """
    posterior = case.posterior
    if not posterior.outcome or (family := posterior.outcome.family).shrinkage:
        return []
    variables = case.outcome.labels
    watched = [*variables.get("Intercept", []), *variables.get("coefficients", [])]
    acting = [scores[k] for k in (*watched, *family.default_scales(1.0)) if k in scores]
    if not acting:
        return []
    log_prior = -sum(z**2 for z in acting) / 2
    log_prior -= np.mean(log_prior)

    def is_set(draws: Array) -> bool:
        deviations = np.abs(draws - np.median(draws))
        products = (deviations / deviations.mean() - 1) * log_prior
        rate, error = products.mean(), products.std() / np.sqrt(len(draws) / DRAWS_PER_EFFECTIVE)
        return bool(rate + 2 * error < -MAX_NARROWING or rate - 2 * error > MAX_WIDENING)

    labels = [label for label in watched if is_set(posterior.by_label[label])]
    return labels if labels and not _has_redundant_columns(case) else []


def _has_redundant_columns(case: Case) -> bool:
    """Those have a finding with a better remedy, or are a spline's, and change no prediction."""
    design = case.design
    if design.labels and redundant(design, centred=design.formula.intercept):
        return True
    return not case.found.isdisjoint(REDUNDANT)


@np.errstate(all="ignore")
def _draws_under_defaults(like: FormulaPosterior) -> dict[str, Array]:
    """Draws by label: exact if that is cheap, else from an approximation, if there is one."""
    model, design = like.model.without_priors(), _without_saved_priors(like.design)
    rng = np.random.default_rng(0)
    try:
        problem = model.problem(design, design.training)
        if problem.closed_form:
            return model.by_label(design, problem.closed_form().draw(REFERENCE_DRAWS, rng))
        target = Target(problem, like.options.runtime)
        batches = [model.by_label(design, draws) for draws in rough_draws(target, rng)]
    except InputError:
        return {}
    labels = batches[0] if batches else ()
    return {label: np.concatenate([batch[label] for batch in batches]) for label in labels}


def _distance(draws: Array, reference: Array) -> float:
    """In the reference's standard deviations, on the kinder of the plain and log scales."""
    pairs = [(draws, reference)]
    if draws.min() > 0 and reference.min() > 0:
        pairs.append((np.log(draws), np.log(reference)))
    return min(abs(own.mean() - other.mean()) / other.std() for own, other in pairs)
