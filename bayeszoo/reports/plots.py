"""One figure alone."""

from collections.abc import Mapping
from typing import Protocol, runtime_checkable

import pandas as pd
from matplotlib.figure import Figure

from bayeszoo._support.process_settings import computation
from bayeszoo.errors import InputError, require_choice
from bayeszoo.figures.answers import answer_figure
from bayeszoo.figures.curves import dependence_curves
from bayeszoo.figures.survival import survival_bands
from bayeszoo.fitting import Fit, JointFit, PyMCFit
from bayeszoo.reports.contents import FitReport, plot_kinds
from bayeszoo.reports.focus import Focus
from bayeszoo.reports.included import is_answer
from bayeszoo.reports.joint.report import JointReport
from bayeszoo.reports.labels import Labels
from bayeszoo.reports.sentences.names import Names


@runtime_checkable
class Plotted(Protocol):
    """A result that has one figure of its own."""

    def plot(self) -> Figure: ...


@computation
def plot(
    fit: Fit | JointFit | PyMCFit | pd.DataFrame | Plotted,
    kind: str = "forest",
    *,
    focus: str | None = None,
    labels: Mapping[str, str] | None = None,
    prob: float = 0.95,
) -> Figure:
    """One of a fit's figures alone, or that of a table of answers, such as means or curves.

    It also draws what `plan`, `select`, `sensitivity`, `prior_predictive` or
    `bayes_factor(fit, null=...)` returned.

    Args:
        kind: `"forest"`, `"effects"`, `"curve"`, `"components"`, `"curves_by_level"`,
            `"series"`, `"groups"`, `"areas"`, `"survival"`, `"incidence"`, `"strata"`,
            `"mixture"`, `"mixture_lines"`, `"studies"`, `"density"`,
            `"visits"`, `"correction"`, `"principal_components"`, `"correlations"`, `"scatter"`,
            `"predictive"`, `"loo_calibration"`, `"prior_posterior"` or `"sampler"`; and with a
            focus, `"focus"` or `"prior_predictive"`. The fit of a PyMC model has `"forest"`,
            `"predictive"`, `"prior_posterior"` and `"sampler"`. That of a `Joint` has its
            mediation as `"focus"`; the rest are those of `fit["response"]`.
        focus: As in `report`.
        labels: As in `report`.
    """
    require_choice("plot", kind, plot_kinds())
    lead = Focus.of(fit, focus)
    if isinstance(fit, Fit | PyMCFit):
        return FitReport(fit, prob, labels, lead).picture(kind).draw()
    if isinstance(fit, JointFit):
        return JointReport(fit, prob, labels, lead).picture(kind).draw()
    if isinstance(fit, pd.DataFrame):
        return _of_table(fit, kind, labels)
    if not isinstance(fit, Plotted):
        raise InputError(
            f"A {type(fit).__name__} has no figure. bz.plot takes a fit, a table of answers, or "
            "what plan, select, sensitivity, prior_predictive or bayes_factor(fit, null=...) "
            "returned."
        )
    if labels is not None:
        raise InputError("labels are for the figures of a fit, or of a table of answers.")
    return fit.plot()


def _of_table(table: pd.DataFrame, kind: str, labels: Mapping[str, str] | None) -> Figure:
    labels = {} if labels is None else labels
    if not (isinstance(labels, Mapping) and all(isinstance(v, str) for v in labels.values())):
        raise InputError(f"labels must be like {{'bdi': 'Depression score'}}, not {labels!r}.")
    table = Names(Labels(dict(labels))).in_answers(table)
    if "curves" in table.attrs:
        return survival_bands(table)
    if "along" in table.attrs:
        return dependence_curves(table)
    if not is_answer(table) or kind != "forest":
        raise InputError("Of tables, only answers can be plotted, such as those of bz.means.")
    return answer_figure(table)
