"""`methods`: a paragraph for a paper, with its references, from the fit itself."""

from collections.abc import Iterator, Mapping
from html import escape
from typing import Any, Self

import pandas as pd

from bayeszoo._support.display import notebook_html
from bayeszoo._support.process_settings import computation
from bayeszoo._support.text import percent
from bayeszoo.data.clusters import Clusters
from bayeszoo.diagnostics.intervals import KINDS, check_probability
from bayeszoo.fitting import BaseFit, JointFit, inside
from bayeszoo.posterior.base import Posterior
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.posterior.own.posterior import OwnPosterior
from bayeszoo.reports.joint import paper
from bayeszoo.reports.joint.parts import labels_by_part, shared_names
from bayeszoo.reports.labels import Labels
from bayeszoo.reports.paper import references
from bayeszoo.reports.paper.model_sentences import ModelSentences, own_model_sentences
from bayeszoo.reports.paper.prior_sentences import PriorSentences
from bayeszoo.reports.paper.sampler_sentences import sampler_sentences
from bayeszoo.reports.paper.wording import doubts, first_sentence, listed


class Methods(str):
    """The paragraph and then its references, as text.

    Attributes:
        paragraph: The paragraph alone.
        references: Each work that it cites.
    """

    paragraph: str
    references: list[str]

    def __new__(cls, paragraph: str) -> Self:
        cited = references.cited_in(paragraph)
        methods = super().__new__(cls, "\n".join([paragraph, "", "References", *cited]))
        methods.paragraph, methods.references = paragraph, cited
        return methods

    def __getnewargs__(self) -> tuple[str]:
        return (self.paragraph,)

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        cited = "".join(f"<li>{escape(reference)}</li>" for reference in self.references)
        body = f"<p>{escape(self.paragraph)}</p><p><b>References</b></p><ul>{cited}</ul>"
        return notebook_html(body)


@computation
def methods(
    fit: BaseFit[Any], *, prob: float = 0.95, labels: Mapping[str, str] | None = None
) -> Methods:
    """A paragraph for a paper's methods, with its references.

    It gives the likelihood, the terms, the rows and their gaps, the priors, the sampler and its
    checks, the intervals and the software. `bz.report(that, "methods.docx")` writes it.

    Args:
        prob: The probability inside the intervals that the paper reports.
        labels: What to call columns, or parameters, by their names.

    Example:
        ```python
        print(bz.methods(bz.fit(bz.Linear("mpg ~ weight"), bz.dataset("auto"), seed=1)))
        ```
    """
    check_probability(prob)
    if isinstance(fit, JointFit):
        return joint_methods(fit, labels_by_part(fit, labels), fit.summary(prob))
    return methods_of(fit, Labels.of(fit, labels), fit.summary(prob))


def methods_of(fit: BaseFit[Any], labels: Labels, summary: pd.DataFrame) -> Methods:
    posterior = inside(fit)
    if isinstance(posterior, OwnPosterior):
        sentences = list(own_model_sentences(posterior, labels))
    else:
        sentences = [*ModelSentences(posterior, labels), *PriorSentences(posterior, labels)]
    sentences += [first_sentence(f) for f in fit.verdict.notes if f.code == "basis_approximation"]
    sentences += [*sampler_sentences(posterior, summary), *doubts(fit.verdict, labels)]
    sentences += [*_intervals(posterior, labels, summary), _software(posterior)]
    return Methods(" ".join(sentences))


def joint_methods(
    fit: JointFit, labels: Mapping[str, Labels], summary: pd.DataFrame, focus: str | None = None
) -> Methods:
    joint, names = inside(fit), shared_names(labels)
    sentences = [
        *paper.joint_sentences(joint, labels),
        *paper.sampling_sentences(joint, summary, names),
        *doubts(fit.verdict, names.labels),
    ]
    by_part = {
        name: " ".join(_intervals(joint.part(name), own, fit[name].summary(summary.attrs["prob"])))
        for name, own in labels.items()
    }
    if len(set(by_part.values())) > 1:
        sentences += [paper.about(names.of(name), text) for name, text in by_part.items()]
    else:
        sentences.append(by_part[fit.responses[0]])
    sentences += [*paper.mediation_sentences(joint, names, focus), _software(joint)]
    return Methods(" ".join(sentences))


def _intervals(posterior: Posterior, labels: Labels, summary: pd.DataFrame) -> Iterator[str]:
    kind, prob = summary.attrs["kind"], percent(summary.attrs["prob"])
    centres = "Parameters are given as posterior means"
    if summary.attrs.get("medians"):
        centres += " (medians where a tail is too heavy for a mean)"
    if any(parameter.ratio for parameter in labels.parameters.values()):
        centres += ", and ratios as medians"
    if not (kind == "robust" and isinstance(posterior, FormulaPosterior)):
        yield f"{centres}, with {prob} {KINDS[kind]} intervals."
        return
    design = posterior.design
    yield f"{centres}, with {prob} robust intervals from the infinitesimal jackknife."
    known = {name: labels.expression(given) for name, given in design.formula.known}
    units = [f"the {name} ({known[name]})" for name in ("clusters", "strata") if name in known]
    if isinstance(design.sampling, Clusters):
        yield (
            f"These are cluster-robust over the {design.sampling.count:,} clusters of "
            f"{known['clusters']}, with the CR2 correction ({references.CLUSTERS.short}) and "
            "Student's t."
        )
    elif "sampling_weights" in known:
        allowed = listed(["the weights", *units])
        yield f"These are design-based, and allow for {allowed} (cf. {references.SURVEYS.short})."


def _software(posterior: Posterior) -> str:
    """That which made the fit, which may not be what has loaded it."""
    versions = dict(item.rsplit(" ", 1) for item in posterior.idata.attrs["versions"].split(", "))
    names = {"bayeszoo": "bayeszoo", "pymc": "PyMC", "Python": "Python"}
    if "nuts" in posterior.idata.attrs["sampler"].split(" and "):
        names["nutpie"] = "nutpie"
    if "stochtree" in versions:
        names["stochtree"] = "stochtree"
    own, pymc, python, *others = (f"{names[k]} {versions.get(k, '')}".strip() for k in names)
    libraries = listed([f"{pymc} ({references.PYMC.short})", *others])
    return f"The analysis was run with {own}, which builds on {libraries}, in {python}."
