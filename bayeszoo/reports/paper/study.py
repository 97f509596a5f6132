"""The facts under a table: how many rows, events and groups, R² and intraclass correlations."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayeszoo._support.arrays import Array
from bayeszoo.data.responses import Successes
from bayeszoo.data.times import Times, recorded_times
from bayeszoo.diagnostics.intervals import equal_tailed
from bayeszoo.models.survival.wording import events_by_cause
from bayeszoo.posterior.base import Posterior
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.posterior.own.posterior import OwnPosterior
from bayeszoo.properties import Property
from bayeszoo.reports.labels import Labels
from bayeszoo.reports.paper import references
from bayeszoo.reports.paper.variance_shares import MAX_ROWS, intraclass, r_squared, row_variance
from bayeszoo.reports.parameter_names import groups_in_words


class Fact(NamedTuple):
    name: str
    value: str
    note: str = ""


def facts(posterior: Posterior, labels: Labels, prob: float) -> list[Fact]:
    if isinstance(posterior, OwnPosterior):
        observed = posterior.observed.items()
        return [Fact(f"Values of {labels.column(str(k))}", f"{v.size:,}") for k, v in observed]
    assert isinstance(posterior, FormulaPosterior)
    found = [Fact(name, f"{count:,}") for name, count in counts(posterior, labels).items()]
    # The shares' intervals would know nothing of a survey's design.
    prob_or_none = prob if posterior.interval_kind != "robust" else None
    return [*found, *_explained(posterior, prob_or_none), *_shared(posterior, labels, prob_or_none)]


def counts(posterior: FormulaPosterior, labels: Labels) -> dict[str, int]:
    """As they are in the table, whatever their sampling weights."""
    design, rows = posterior.design, posterior.design.training
    found = {"Rows": len(rows)}
    if isinstance(design.response, Times):
        found["Events"] = int(recorded_times(rows)[1].sum())
        found |= {f"Events: {cause}": count for cause, count in events_by_cause(design).items()}
    elif isinstance(design.response, Successes):
        found |= {"Events": int(rows.response.sum()), "Trials": int(rows.arrays["trials"].sum())}
    elif len(design.response.names) == 2:
        found["Events"] = int(rows.response.sum())
    for term in posterior.group_terms:
        found[f"Groups: {groups_in_words(term, labels.column)}"] = len(term.units)
    if (clusters := design.sampling.named_clusters) is not None:
        found["Clusters"] = len(np.unique(clusters))
    return found


def _explained(posterior: FormulaPosterior, prob: float | None) -> Iterator[Fact]:
    if not (shares := posterior.once(r_squared)):
        return
    design = posterior.design
    note = (
        f"R² is the Bayesian one ({references.R_SQUARED.short}): the variance of the fitted "
        "values, over that plus the variance of the residuals, as a posterior median."
    )
    if isinstance(design.response, Successes):
        note += " It is of each row's share of successes, weighted by its trials."
    if posterior.group_terms:
        note += " The conditional one counts the groups' effects"
        note += ", and the marginal one does not." if len(shares) > 1 else "."
    if not posterior.has(Property.COMPLETE_TABLE):
        note += " Each gap holds one of its imputed values."
    if len(design.training) > MAX_ROWS:
        note, prob = f"{note} It is from {MAX_ROWS:,} rows, drawn at random.", None
    for name, draws in shares.items():
        yield Fact(name, _share(draws, prob), note)


def _shared(posterior: FormulaPosterior, labels: Labels, prob: float | None) -> Iterator[Fact]:
    if not (posterior.group_terms and (noise := row_variance(posterior))):
        return
    note = (
        "An intraclass correlation (ICC) is the groups' share of the variance that the predictors "
        f"leave, {noise.words} ({references.INTRACLASS.short}), as a posterior median."
    )
    if any(term.effects != ("Intercept",) for term in posterior.group_terms):
        note += " Where slopes vary, the groups' variance is averaged over the rows."
    by_groups: dict[str, Array] = {}
    for term, draws in intraclass(posterior, noise.draws):
        name = groups_in_words(term, labels.column)
        by_groups[name] = by_groups.get(name, 0) + draws
    for name, draws in by_groups.items():
        yield Fact(f"ICC: {name}", _share(draws, prob), note)


def _share(draws: Array, prob: float | None) -> str:
    median = np.median(draws)
    decimals = 2 if 0.02 < median < 0.98 else 3
    text = f"{median:.{decimals}f}"
    if prob is None:
        return text
    lower, upper = equal_tailed(draws, prob)
    return f"{text} ({lower:.{decimals}f} to {upper:.{decimals}f})"
