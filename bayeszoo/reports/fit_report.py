"""The report on one fit."""

import numpy as np

from bayeszoo import display
from bayeszoo.figures.forest import forest
from bayeszoo.figures.predictive import predictive_check
from bayeszoo.fitting import Fit, heading, posterior_of
from bayeszoo.reports.document import Banner, Bullets, Document, Paragraph, Picture, Section, Table


def fit_document(result: Fit, prob: float) -> Document:
    posterior = posterior_of(result)
    summary, verdict = result.summary(prob), result.verdict
    rng = np.random.default_rng(posterior.seed_for_simulation())
    rows = posterior.design.training
    rows = rows[np.sort(rng.permutation(len(rows))[:2000])]
    replicated = posterior.predictor.replicate(rows, rng)
    check = predictive_check(posterior.design.response, rows.response, replicated)
    _, facts, sampler = heading(result, summary)
    banner = "The draws passed their checks." if verdict.ok else "Do not use these numbers."
    findings = Bullets([finding.message for finding in verdict.findings])
    intervals = Picture("forest", forest(summary), "Each term is drawn to its own scale.")
    return Document(
        f"{type(result.model).__name__} model",
        result.model.formula,
        [
            Section(
                "Can it be trusted?", [Banner(banner, verdict.ok), findings, Paragraph(sampler)]
            ),
            Section("Intervals", [Paragraph(facts), Table(display.readable(summary)), intervals]),
            Section("Does the model fit?", [Picture("predictive", *check)]),
        ],
    )
