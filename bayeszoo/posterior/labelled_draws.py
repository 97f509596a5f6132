"""All the draws that a hypothesis may name."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

from bayeszoo._support.arrays import Array
from bayeszoo.models.joint.names import labels_among
from bayeszoo.posterior.base import Posterior
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.posterior.joint.posterior import JointPosterior
from bayeszoo.terms.areas.term import AreaEffects


def labelled_draws(posterior: Posterior) -> dict[str, Array]:
    """The parameters and each group's effects, from the draws that intervals come from."""
    if isinstance(posterior, JointPosterior):
        own = (labels_among(k, labelled_draws(posterior.part(k))) for k in posterior.responses)
        return {label: v for draws in own for label, v in draws.items()} | posterior.correlations
    if not isinstance(posterior, FormulaPosterior):
        return posterior.reported
    draws = posterior.model.by_label(posterior.design, posterior.interval_draws)
    for labels, values in labelled_effects(posterior, posterior.interval_draws):
        draws = draws | dict(zip(labels, values.T, strict=True))
    return draws


def labelled_effects(
    posterior: FormulaPosterior, draws: Mapping[str, Array]
) -> Iterator[tuple[list[str], Array]]:
    """For each term, labels such as `Days | Subject[308]`, and draws as (draw, label)."""
    for title, effects, units, values in effects_by_unit(posterior, draws):
        labels = [f"{effect} | {title}[{unit}]" for unit in units for effect in effects]
        yield labels, values.reshape(len(values), -1)


def effects_by_unit(
    posterior: FormulaPosterior, draws: Mapping[str, Array]
) -> Iterator[tuple[str, list[str], Sequence[object], Array]]:
    """Each term of groups or areas: its title, effects and units, and (draw, unit, effect)."""
    for term in posterior.group_terms:
        yield term.title, term.columns, *term.by_group(draws)
    for field in chain(*posterior.outcome.latent.values()) if posterior.outcome else ():
        if isinstance(field, AreaEffects):
            effects = [f"Intercept | {name}" for name in field.classes] or ["Intercept"]
            yield field.title, effects, [*field.areas], field.by_area(draws)
