"""For a paper's methods: the priors in numbers, with the user's told apart from the defaults."""

import re
from collections.abc import Iterator, Mapping

import numpy as np

from bayeszoo.data.design import Design
from bayeszoo.data.times import causes_of
from bayeszoo.models.base import Model
from bayeszoo.models.families.ordinal.unequal import WithUnequalEffects
from bayeszoo.models.regression.family import Family
from bayeszoo.models.regression.outcome import Outcome
from bayeszoo.models.regression.resolving import split_by_ending
from bayeszoo.models.survival.outcome import for_cause
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.priors.cutpoints import OWN, STRETCH
from bayeszoo.priors.prior import OTHERS, Prior, split_shrinkage
from bayeszoo.reports.labels import Labels
from bayeszoo.reports.paper.wording import listed
from bayeszoo.reports.plain_priors import PlainTerms

_AT_MEANS = "with the predictors at their means"


def _cutpoints(texts: list[str]) -> str:
    """They share one prior, of which each text gives a centre."""
    centres, widths = zip(*re.findall(r"mu=(.+?), sigma=(.+?)\)", " ".join(texts)), strict=True)
    where = f" ({_AT_MEANS})" * texts[0].endswith(_AT_MEANS)
    gaps = f" and log-normal gaps (log SD {STRETCH:g} shared, {OWN:g} each)" * (len(texts) > 1)
    return (
        f"one prior for the cutpoints, centred on {listed(centres)}{where}, with a normal shift "
        f"(SD {widths[0]}){gaps}"
    )


def _together(names: list[str]) -> str:
    shapes = [name for name in names if re.fullmatch(r"shape_\d+", name)]
    if len(shapes) > 1:
        names = [name for name in names if name not in shapes]
        names.append(f"each of the baseline's {len(shapes)} slopes")
    return listed(names, 6)


class PriorSentences:
    def __init__(self, posterior: FormulaPosterior, labels: Labels) -> None:
        self._posterior, self._labels = posterior, labels
        self._model, self._design, self._outcome = (
            posterior.model,
            posterior.design,
            posterior.outcome,
        )

    def __iter__(self) -> Iterator[str]:
        described = self._model.describe_priors(self._design)
        chosen = given_labels(self._model, self._design, self._outcome)
        fixed = {k: text for k, text in described.items() if text.startswith("fixed at")}
        free = {k: text for k, text in described.items() if k not in fixed}
        if fixed:
            yield f"We {listed(f'held {self._labels.parameter(k)} {t}' for k, t in fixed.items())}."
        shrinkage = self._outcome.family.shrinkage if self._outcome else None
        if shrinkage:
            yield f"The slopes had a shrinkage prior: {shrinkage.equation}."
        if own := {k: text for k, text in free.items() if k in chosen}:
            yield f"We chose these priors, in the data's units: {self._each(own)}."
        if defaults := {k: text for k, text in free.items() if k not in chosen}:
            which = "The other" if own or shrinkage else "All"
            how = ", scaled to the data where units matter" if self._outcome else ""
            yield f"{which} priors were the software's defaults{how}: {self._each(defaults)}."
        if self._outcome and self._model.prior_reading(self._design):
            yield "The default slopes had one joint normal prior, of which these are the marginals."

    def _each(self, priors: Mapping[str, str]) -> str:
        """Parameters with the same prior are named together."""
        by_text: dict[tuple[str, str], list[str]] = {}
        cuts = [text for text in priors.values() if text.startswith("Cutpoints(")]
        of_noise = {x.label: x.together for x in self._outcome.of_noise} if self._outcome else {}
        if isinstance(self._outcome, WithUnequalEffects):
            of_noise |= dict.fromkeys(self._outcome.by_cutpoint, "the effects at each cutpoint")
        plain = PlainTerms(self._model, self._outcome)
        for label, text in priors.items():
            if label in of_noise:
                by_text[text, ""] = [of_noise[label]]
            if text in cuts or label in of_noise:
                continue
            marginal = text.removesuffix(", correlated with other slopes")
            law = marginal.removesuffix(f", {_AT_MEANS}")
            aside = _AT_MEANS if law != marginal else plain.of_prior(label, text)
            by_text.setdefault((law, aside), []).append(self._labels.parameter(label))
        lines = [_cutpoints(cuts)] if cuts else []
        for (law, aside), names in by_text.items():
            lines.append(f"{law} for {_together(names)}" + f" ({aside})" * bool(aside))
        return listed(lines, 20, ";")


def given_labels(model: Model, design: Design, outcome: Outcome | None) -> set[str]:
    """The labels whose priors the user gave."""
    settings = model.settings
    chosen = {name for name, value in settings.items() if isinstance(value, Prior)}
    if outcome is None:
        return chosen
    family, labels = outcome.family, outcome.labels
    chosen |= set(settings.get("parameters", ()))
    chosen |= set(labels.get("scale", ()) if "scale" in chosen else ())
    chosen |= set(labels["cut"] if "expected_shares" in settings else ())
    of_causes = family.parameter_formulas if causes_of(design.response) else ()
    for name in ("Intercept", *(f"{k}_Intercept" for k in of_causes)):
        chosen |= set(labels.get(name, ()) if family.intercept else ())
    if isinstance(family.coefficients, Mapping):  # which may name another formula's intercept
        chosen |= set(family.coefficients)
    if family.shrinkage and family.shrinkage.tau is not None:
        chosen.add("tau")
    for owner, part in [(None, outcome.priors), *outcome.priors.formulas.items()]:
        slopes = np.array(labels.get(part.slopes.name, ()), object)
        chosen |= set(np.delete(slopes, part.slopes.defaulted))
        chosen -= {slopes[i] for i in _default_steps(design, family, owner)}
        for term in part.latent:
            deviations, *correlations = term.labels.values()
            if family.sd:
                chosen |= set(family.sd if isinstance(family.sd, Mapping) else deviations)
            chosen |= {
                label for own in correlations for label in own if family.cor and term.lkj_eta
            }
    return chosen


def _default_steps(design: Design, family: Family, owner: str | None) -> Iterator[int]:
    """The columns of each `mo()` whose prior is not the user's."""
    terms, given = design.all_terms[owner], split_shrinkage(family.coefficients)[1]
    if causes_of(design.response):
        given = for_cause(family, owner)
    for name in () if causes_of(design.response) else family.parameter_formulas:
        own, given = split_by_ending(given, family.label_ending(name))
        if name == owner:
            given = own
            break
    if not isinstance(given, Prior) and OTHERS not in (given or ()):
        named = {
            column
            for name in given or ()
            if name != "Intercept" and not name.startswith("strata(")
            for column in terms.columns_of(name)
        }
        yield from (i for span in terms.monotonic_columns if named.isdisjoint(span) for i in span)
