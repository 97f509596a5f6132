"""A report, written to disk in the format that its suffix names."""

import threading
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bayeszoo._support.files import PathLike, destination, replacing
from bayeszoo._support.process_settings import computation
from bayeszoo._support.runtime import Runtime
from bayeszoo.diagnostics.intervals import check_probability
from bayeszoo.errors import InputError
from bayeszoo.fitting import BaseFit, Fit, JointFit, PyMCFit, inside
from bayeszoo.planning.result import Plan
from bayeszoo.reports.contents import FitReport
from bayeszoo.reports.document import Document
from bayeszoo.reports.focus import Focus
from bayeszoo.reports.included import included_sections
from bayeszoo.reports.joint.report import JointReport
from bayeszoo.reports.painter import painting
from bayeszoo.reports.paper.documents import paper_document
from bayeszoo.reports.planning.report import plan_document
from bayeszoo.reports.writers import writer_for

if TYPE_CHECKING:
    import pandas as pd

    from bayeszoo.checks.sampler_comparison import SamplerComparison
    from bayeszoo.reports.paper.methods import Methods
    from bayeszoo.selection.model_comparison import ModelComparison
    from bayeszoo.selection.projection.result import Selection

# The libraries under a report change Python's filters of warnings and put them back. Two threads
# that did so at once could leave the user's warnings silenced.
_ONE_AT_A_TIME = threading.RLock()


@computation
def report(
    result: """BaseFit[Any] | ModelComparison | SamplerComparison | Selection | Plan | pd.DataFrame
    | Methods""",
    path: PathLike,
    *,
    focus: str | None = None,
    randomised: bool = False,
    labels: Mapping[str, str] | None = None,
    prob: float = 0.95,
    title: str | None = None,
    include: Any = (),
) -> Path:
    """Write a report on a fit, a comparison, a selection, a plan or a table, and return its path.

    Args:
        result: What `fit`, `compare_models`, `compare_samplers`, `select`, `plan`, `table` or
            `methods` returned.
        path: Ending in `.html` for one self-contained file, `.docx` for Word or `.pdf`; or in `.md`
            or `.tex`, with the figures in a folder beside it.
        focus: A predictor. The report leads with its effects, and leaves the rest to the table.
            Of a `Joint` in which it has a mediator, it leads with the mediation.
        randomised: Whether the focus was assigned at random, so that its sentences may speak of
            causes.
        labels: What to call columns, as in `{"bdi": "Depression score"}`. They add to the variable
            labels of the file that the table was read from.
        prob: The probability inside a fit's intervals.
        title: Takes the place of the usual heading.
        include: Results of your own, which follow the verdict: means, contrasts, effects,
            comparisons, tables, figures or text. A list, or a dict by their headings.

    Example:
        ```python
        fit = bz.fit(bz.Linear("mpg ~ weight"), bz.dataset("auto"), seed=1)
        bz.report(fit, "mpg.html")
        ```
    """
    writer, path = writer_for(path), destination(path)
    check_probability(prob)
    runtime = inside(result).options.runtime if isinstance(result, BaseFit) else Runtime(cores=1)
    lead = Focus.of(result, focus, randomised)
    of_fit: FitReport | JointReport | None = None
    if isinstance(result, JointFit):
        of_fit = JointReport(result, prob, labels, lead)
    elif isinstance(result, Fit | PyMCFit):
        of_fit = FitReport(result, prob, labels, lead)
    if labels is not None and not of_fit:
        raise InputError(
            "labels are for the report on one fit. bz.table and bz.methods take them too."
        )
    errand = of_fit.priors if isinstance(of_fit, FitReport) else None
    with _ONE_AT_A_TIME, painting(runtime, errand, form=writer.pictures) as painter:
        own = included_sections(include, of_fit.labels if of_fit else None)
        document = of_fit.document(painter) if of_fit else _of_other(result)
        heading = document.title if title is None else str(title)
        start = 2 if lead else 1  # the verdict stays next to the short answer
        sections = [*document.sections[:start], *own, *document.sections[start:]]
        document = replace(document, title=heading, sections=sections)
        contents = writer.write(document, path, painter.image)
    with replacing(path) as temporary:
        temporary.write_bytes(contents)
    return path


def _of_other(result: object) -> Document:
    if document := paper_document(result):
        return document
    if isinstance(result, Plan):
        return plan_document(result)
    from bayeszoo.reports.comparison_reports import comparison_document  # slow to import

    return comparison_document(result)
