"""The reports on comparisons of samplers and of models."""

from functools import partial

import pandas as pd

from bayeszoo._support import display
from bayeszoo.checks.sampler_comparison.reference import MAX_DISAGREEMENT
from bayeszoo.checks.sampler_comparison.result import (
    SamplerComparison,
    cells,
    extremes,
    faults,
    notes,
    repeats,
)
from bayeszoo.errors import InputError
from bayeszoo.fitting import subject
from bayeszoo.reports.document import (
    Banner,
    Block,
    Bullets,
    Document,
    Paragraph,
    Picture,
    Section,
    Table,
)
from bayeszoo.selection.model_comparison import ModelComparison
from bayeszoo.selection.projection.result import Selection

_CAPTIONS = {
    "efficiency": "The fewest effective draws of any parameter, per second, set-up included.",
    "error": "Each mark is a whole run, set-up and warm-up included, of all the draws (the large "
    "mark), a fifth or a twenty-fifth of them. A line that levels off above the shading shows a "
    "bias, or a chain that barely moves. Dashed samplers are not trusted. A gradient counts as one "
    "evaluation, and a sampler with no count is left off the right.",
    "faults": "Each untrusted sampler's draws over the reference, in the parameters where it errs "
    "most. If the two match, its checks failed for want of effective draws, or out of caution.",
    "posteriors": "Each sampler's posterior. The curves should coincide.",
    "traces": "Draws in the order that they were made, with a colour for each chain.",
    "autocorrelation": "The sooner this reaches zero, the more each draw is worth. Resampled "
    "importance draws are shuffled, so it says nothing about them.",
}


def comparison_document(result: object) -> Document:
    if isinstance(result, ModelComparison):
        return _of_models(result)
    if isinstance(result, SamplerComparison):
        return _of_samplers(result)
    if isinstance(result, Selection):
        return _of_selection(result)
    raise InputError(
        "A report is of a fit, a comparison, a selection, a plan, or what bz.table or bz.methods "
        f"gave, not of {type(result).__name__}."
    )


def _of_samplers(comparison: SamplerComparison) -> Document:
    def pictures(*kinds: str) -> list[Picture]:
        shown = kinds if comparison.traces else ()
        return [Picture(kind, partial(comparison.plot, kind), _CAPTIONS[kind]) for kind in shown]

    *reasons, recommendation = notes(comparison)
    banner = Banner(recommendation, "ok" if recommendation.startswith("Use ") else "error")
    explanation = (
        "ok is the verdict of a sampler's own checks. mean_error and interval_error are its "
        "largest differences from the reference, in Monte Carlo errors; below "
        f"{MAX_DISAGREEMENT:g}, it agrees. A sampler that mixes badly has large Monte Carlo "
        "errors, so read ok first. probability_error is the most by which its draws miss a "
        "probability such as P(θ ≤ t), whatever the cause."
    )
    measures = Table.of(cells(comparison).T.rename_axis("measure"))
    costs = pictures("efficiency", "error") if comparison.reference else pictures("efficiency")
    sections = [
        Section("Which to use", [banner, Bullets(reasons)]),
        Section("Measures", [Paragraph(explanation), measures]),
        Section("Spread over seeds", _spread(comparison)),
        Section("What accuracy costs", costs),
        Section("Where they went wrong", pictures("faults") if faults(comparison) else []),
        Section("Draws", pictures("posteriors", "traces", "autocorrelation")),
    ]
    return Document("Comparison of samplers", comparison.subject, [s for s in sections if s.blocks])


def _spread(comparison: SamplerComparison) -> list[Block]:
    if (count := repeats(comparison)) == 1:
        return []
    low, high = extremes(comparison)
    ends = ("least", low), ("most", high)
    rows = pd.DataFrame({f"{figure}, {word}": end[figure] for figure in low for word, end in ends})
    text = f"The figures above are medians of {count} runs. These are their extremes."
    return [Paragraph(text), Table.of(rows.T.rename_axis("measure"))]


def _of_models(comparison: ModelComparison) -> Document:
    conclusion, *doubts = comparison.notes
    unit = f"whole {comparison.groups}" if comparison.groups else "row"
    explanation = (
        f"elpd is how well a model predicts each {unit} from all the others; higher is better. "
        "Judge elpd_diff against diff_se. weight is a model's share in the best blend of them all, "
        "p its effective number of parameters, and high_k its count of estimates that are still "
        "unreliable after any repairs."
    )
    fits = comparison.fits
    settings = pd.DataFrame({"settings": {name: subject(fit) for name, fit in fits.items()}})
    models: list[Block] = [Table.of(settings.rename_axis("model"), "left")]
    for name, fit in fits.items():
        if findings := [finding.message for finding in fit.verdict.findings]:
            models += [Paragraph(f"Findings on {name}:"), Bullets(findings)]
    picture = Picture("differences", comparison.plot, "A bar that crosses zero is no clear loss.")
    return Document(
        "Comparison of models",
        "; ".join(map(str, comparison.table.index)),
        [
            Section(
                "Which predicts best",
                [Banner(conclusion, "ok" if comparison.ok else "warning"), Bullets(doubts)],
            ),
            Section(
                "Leave-one-out cross-validation",
                [Paragraph(explanation), Table.of(display.readable(comparison.table)), picture],
            ),
            Section("The models", models),
        ],
    )


def _of_selection(selection: Selection) -> Document:
    table, (first, *others) = selection._shown()
    lead = Paragraph(first) if selection.ok else Banner(first, "error")
    explanation = (
        "Terms enter one by one, each time the one that best reproduces the full model's "
        "predictions. elpd is how well a search that stops there predicts held-out rows; higher is "
        "better. Judge elpd_diff, the difference from the full model, against diff_se. agreement "
        "is the share of the folds that also have the term by then."
    )
    picture = Picture("path", selection.plot, "A bar that reaches zero is no clear loss.")
    search: list[Block] = [Paragraph(explanation), Table.of(display.readable(table)), picture]
    sections = [Section("Which terms", [lead, Bullets(others)]), Section("The search", search)]
    return Document("Selection of terms", selection.subject, sections)
