"""The table of contents of each kind of fit: its sections in reading order, and their topics."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

from bayeszoo.errors import InputError, UndefinedError
from bayeszoo.fitting import Fit, PyMCFit, subject
from bayeszoo.reports.document import Block, Document, Paragraph, Picture, Section
from bayeszoo.reports.focus import Focus
from bayeszoo.reports.labels import Labels
from bayeszoo.reports.painter import Painter
from bayeszoo.reports.topic import Context, FormulaContext, OwnContext, Topic
from bayeszoo.reports.topics import (
    answer,
    columns,
    components,
    effect_curves,
    groups,
    imputation,
    intervals,
    levels,
    measurement_error,
    meta_analysis,
    methods,
    predictive,
    priors,
    provenance,
    sampler,
    shrinkage,
    trust,
    variables,
)
from bayeszoo.reports.topics.fields import areas, process
from bayeszoo.reports.topics.mixtures import components as mixture
from bayeszoo.reports.topics.noise import series, visits
from bayeszoo.reports.topics.survival import baselines
from bayeszoo.reports.topics.survival import curves as survival

type Contents[C] = Mapping[str, Sequence[Topic[C]]]

PRIORS = "The model and its priors"

OF_A_RESPONSE: Contents[FormulaContext] = {
    "The short answer": [answer.SHORT_ANSWER, mixture.WITHIN],
    trust.HEADING: [trust.VERDICT],
    "What the data say": [
        mixture.COMPONENTS,
        answer.DETAILS,
        meta_analysis.POOLED,
        shrinkage.SLOPES,
        measurement_error.CORRECTION,
        effect_curves.SENTENCES,
        areas.RANKING,
        process.PATH,
        series.NOISE,
        visits.NOISE,
        meta_analysis.STUDIES,
        baselines.INCIDENCE,
        survival.CURVES,
        baselines.STRATA,
    ],
    "Credible intervals": [intervals.PARAMETERS, intervals.STUDY],
    "What the gaps cost": [imputation.COST],
    "Effect curves": [effect_curves.CURVES, levels.CURVES, components.CURVES, groups.EFFECTS],
    "Does the model fit?": [
        predictive.ROWS,
        imputation.CAVEAT,
        series.CAVEAT,
        visits.CAVEAT,
        predictive.CHECKS,
    ],
    PRIORS: [priors.MODEL],
    "Do the priors matter?": [priors.SENSITIVITY, priors.PRIOR_PREDICTIVE],
    "Sampler diagnostics": [sampler.DIAGNOSTICS, imputation.DIAGNOSTICS],
    "Methods": [methods.METHODS],
    "Data and reproduction": [variables.TABLE, provenance.RECORD],
}
OF_COLUMNS: Contents[FormulaContext] = {
    **OF_A_RESPONSE,
    "What the data say": [columns.CORRELATIONS, columns.DENSITY, columns.SCORES],
    "Effect curves": [],
    "Does the model fit?": [],
}
OF_AN_OWN_MODEL: Contents[OwnContext] = {
    trust.HEADING: [trust.OWN_VERDICT],
    PRIORS: [priors.OWN_MODEL],
    "Credible intervals": [intervals.OWN_PARAMETERS],
    "Does the model fit?": [predictive.OWN_CHECKS],
    "Sampler diagnostics": [sampler.DIAGNOSTICS],
    "Methods": [methods.METHODS],
    "Data and reproduction": [provenance.OWN_RECORD],
}


def plot_kinds() -> list[str]:
    topics = chain[Topic[Any]](*OF_A_RESPONSE.values(), *OF_COLUMNS.values())
    return sorted({kind for topic in topics for kind in topic.plots})


class Report:
    """What a table of contents says in one context, under a title and a subtitle."""

    def __init__(
        self, context: Context[Any], contents: Contents[Any], titles: tuple[str, str] = ("", "")
    ) -> None:
        self._context, self._contents, self._titles = context, contents, titles

    @property
    def labels(self) -> Labels:
        return self._context.labels

    def document(self, painter: Painter | None = None) -> Document:
        """Each picture is passed to the painter as soon as its numbers are known.

        The last section is worked out first, so that pictures can be drawn while the verdict and
        the sentences, which have none, are still being computed.
        """
        blocks: dict[str, list[Block]] = {heading: [] for heading in self._contents}
        painter = painter or Painter(None)
        is_apart = painter.has(self.priors)
        for heading in reversed(blocks):
            if is_apart and heading == PRIORS:
                continue
            for block in self._blocks(heading):
                blocks[heading].append(block)
                if isinstance(block, Picture):
                    painter.start(block)
        if is_apart:
            blocks[PRIORS] = painter.outcome(self.priors)
        return Document(*self._titles, [Section(*pair) for pair in blocks.items() if pair[1]])

    def priors(self) -> list[Block]:
        """The section that needs no predictions, and so can be worked out in another process."""
        return list(self._blocks(PRIORS))

    def picture(self, kind: str) -> Picture:
        for heading in self._contents:
            for topic in self._topics(heading):
                if kind in topic.plots and (picture := topic.plots[kind](self._context)):
                    return picture
        raise InputError(f"The {kind!r} plot does not apply to {subject(self._context.fit)}.")

    def _topics(self, heading: str) -> list[Topic[Any]]:
        context, topics = self._context, self._contents[heading]
        return [topic for topic in topics if context.has(topic.needs) and topic.applies(context)]

    def _blocks(self, heading: str) -> Iterator[Block]:
        try:
            for topic in self._topics(heading):
                yield from filter(None, topic.blocks(self._context))
        except UndefinedError as error:
            yield Paragraph(f"Effects cannot be averaged over these rows and groups. {error}")


class FitReport(Report):
    def __init__(
        self,
        fit: Fit | PyMCFit,
        prob: float,
        labels: Mapping[str, str] | None = None,
        focus: Focus | None = None,
    ) -> None:
        if isinstance(fit, PyMCFit):
            titles = "Bayesian model", subject(fit)
            super().__init__(Context(fit, prob, labels), OF_AN_OWN_MODEL, titles)
        else:
            context = FormulaContext(fit, prob, labels, focus)
            contents = OF_A_RESPONSE if context.design.formula.response else OF_COLUMNS
            titles = f"{type(fit.model).__name__} model", fit.model.formula
            super().__init__(context, contents, titles)
