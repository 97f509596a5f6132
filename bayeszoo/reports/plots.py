"""A fit's figures, each with its caption, for a report or alone."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bayeszoo._support.arrays import Array
from bayeszoo._support.process_settings import computation
from bayeszoo._support.text import percent
from bayeszoo.data.design import Design
from bayeszoo.data.grids import even_grid, last_cycle
from bayeszoo.data.rows import Rows
from bayeszoo.diagnostics.intervals import mean_and_ends
from bayeszoo.diagnostics.loo import leave_one_out_weights
from bayeszoo.diagnostics.ranks import uniformity_p_value, untied_ranks
from bayeszoo.diagnostics.statistics import check_statistics
from bayeszoo.errors import InputError, require_choice
from bayeszoo.figures import columns, curves, parameters, predictive
from bayeszoo.figures.answers import answer_figure
from bayeszoo.figures.canvas import spread_over
from bayeszoo.figures.survival import survival_bands
from bayeszoo.fitting import Fit, PyMCFit, subject
from bayeszoo.graphs.simulation import improper
from bayeszoo.models.kde import KDE
from bayeszoo.models.pca import PCA
from bayeszoo.models.predictor import Predictor
from bayeszoo.posterior.estimands import Estimand
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.questions.averaging import Averager, idle_columns
from bayeszoo.questions.curves import group_effects
from bayeszoo.questions.effects import dependence_tables
from bayeszoo.reports.components import components_picture
from bayeszoo.reports.document import Picture
from bayeszoo.reports.draws import CHECKED_RANGE, DrawPlots, part_shown
from bayeszoo.reports.included import is_answer
from bayeszoo.reports.levels import curves_by_level
from bayeszoo.reports.meta_analysis import MetaAnalysis
from bayeszoo.reports.own_report import OwnPlots
from bayeszoo.reports.series import series_picture
from bayeszoo.reports.survival import survival_picture

CHECKED_ROWS = 2000
CHECKED_DRAWS = 1000
MAX_PANELS = 12
CURVE_POINTS = 31


class Plots(DrawPlots[FormulaPosterior]):
    fit: Fit

    @property
    def design(self) -> Design:
        return self.posterior.design

    @cached_property
    def checked_rows(self) -> Rows:
        limit = self.posterior.predictor.joint_rows or CHECKED_ROWS
        return self.posterior.numbered_rows[self.posterior.rows_like_population(limit)]

    @cached_property
    def compared(self) -> tuple[Array, Array]:
        """The checked rows and tables simulated like them, in the form that suits the response."""
        rng = self._rng()
        simulated = self._checker.replicate(self.checked_rows, rng)
        return self.design.response.compared(self.checked_rows, simulated, rng)

    @property
    def has_plain_priors(self) -> bool:
        """Whether each reported parameter has a prior of its own to be compared with."""
        described = self.fit.model.describe_priors(self.design).keys()
        return (
            self.fit.model.likelihood_kind == "response"
            and described >= self.posterior.by_label.keys()
        )

    def effects(self) -> Picture | None:
        self.design.require_response("This plot")
        every = list(dict.fromkeys(c for f in self.design.formula.factors for c in f.columns))
        idle = idle_columns(self.posterior)
        every = [k for k in every if k not in idle and last_cycle(self.design, k) is None]
        if not (names := every[:MAX_PANELS]):
            return None
        averager = Averager(self.posterior, Estimand("population"), 400)
        budget = 1.5e6 if self.design.formula.all_groupings else 1.5e7
        panels = dependence_tables(averager, [[k] for k in names], self.prob, CURVE_POINTS, budget)
        tables = dict(zip(names, panels, strict=True))
        classes = self.design.response.reported_classes
        series = {
            str(classes[k]): [1 + 3 * k + i for i in range(3)]
            for k in spread_over(list(classes), 8)
        }
        outcome = self.design.response.estimate_label
        caption = (
            "The average prediction when one column is set to each value and the others stay as "
            f"they are in the data, with {percent(self.prob)} bands."
        )
        if self.design.formula.all_groupings:
            caption += " It is for the whole population of groups."
        figure = curves.effect_curves(tables, series, outcome, CURVE_POINTS)
        return Picture("effects", figure, caption + part_shown(len(names), len(every)))

    def density(self) -> Picture | None:
        names = self.design.formula.predictor_columns
        if (
            not isinstance(self.fit.model, KDE)
            or (grid := even_grid(self.design, names, most=2)) is None
        ):
            return None
        seen = self.design.used[names].iloc[self.posterior.some_rows(CHECKED_ROWS)]
        figure = columns.density(grid, self.fit.predict(grid, self.prob), seen)
        band = f", with its {percent(self.prob)} band" * (len(names) == 1)
        return Picture("density", figure, f"The data and their estimated density{band}.")

    def principal_components(self) -> Picture | None:
        if not isinstance(self.fit.model, PCA):
            return None
        draws = self.posterior.stacked
        scores = self.posterior.predictor_on(100).estimate(self.checked_rows)
        explained, loadings, scores = (
            mean_and_ends(values, self.prob)
            for values in (draws["explained"], draws["loading"], scores)
        )
        figure = columns.principal_components(explained, loadings, list(self.design.labels), scores)
        caption = f"Variance and loadings, with {percent(self.prob)} intervals, and the scores."
        return Picture("principal_components", figure, caption)

    def curve(self) -> Picture | None:
        self.design.require_response("This plot")
        names = self.design.formula.predictor_columns
        response, grid = self.design.response, even_grid(self.design, names, most=1)
        # Dots would pass censored rows off as seen, and a survey's rows as all of one weight.
        is_misleading = self.design.survey or self.design.may_be_censored or self.design.series
        if response.names or grid is None or is_misleading:
            return None
        shown = self.posterior.some_rows(CHECKED_ROWS)
        if self.design.gaps:  # an imputed value is no datum
            shown = shown[self.design.gaps.whole[shown]]
        rows = self.design.training[shown]
        observed = pd.Series(rows.response) / response.exposure(rows)
        seen = self.design.used[names[0]].iloc[shown], observed.to_numpy()
        predicted = self.fit.predict(grid, self.prob)
        if self.design.brought:  # a new observation depends on what it brings, such as its trials
            predicted = predicted[response.estimate_columns]
        figure = curves.fitted_curve(grid[names[0]], predicted, seen, response.estimate_label)
        return Picture("curve", figure, f"The data and the fit, with {percent(self.prob)} bands.")

    def components(self) -> Picture | None:
        return components_picture(self.posterior, self.prob)

    def curves_by_level(self) -> Picture | None:
        return next(curves_by_level(self.posterior, self.prob), None)

    def series(self) -> Picture | None:
        return series_picture(self.posterior, self.prob)

    def groups(self) -> Picture | None:
        if not self.design.formula.all_groupings:
            return None
        effects = group_effects(self.fit, self.prob).groupby(["term", "effect"], sort=False)
        tables = {
            f"{effect} | {term}": t.droplevel([0, 1])
            for (term, effect), t in list(effects)[:MAX_PANELS]
        }
        caption = (
            f"Each group's difference from the common effect, with {percent(self.prob)} intervals."
        )
        return Picture(
            "groups", curves.caterpillars(tables), caption + part_shown(len(tables), len(effects))
        )

    def survival(self) -> Picture | None:
        return survival_picture(self.posterior, self.prob)

    def studies(self) -> Picture | None:
        return (
            MetaAnalysis(self.posterior, self.prob).picture() if "se" in self.design.known else None
        )

    def predictive(self) -> Picture:
        self.design.require_response("This plot")
        check = predictive.predictive_check(self.design.response, *self.compared)
        return Picture("predictive", *check)

    @cached_property
    def statistics(self) -> pd.DataFrame:
        """The predictive check's table, with whether each statistic is `reproduced`."""
        table = check_statistics(*self.compared, self.design.response, CHECKED_RANGE)
        inside = table["observed"].between(table["lower"], table["upper"])
        return table.drop(columns="p_value").assign(reproduced=inside)

    @cached_property
    def is_miscalibrated(self) -> bool:
        ranks = self._held_out_ranks
        return ranks is not None and uniformity_p_value(ranks) < 1 - CHECKED_RANGE

    def loo_calibration(self) -> Picture | None:
        if self._held_out_ranks is None:
            return None
        return Picture(
            "loo_calibration",
            predictive.rank_uniformity(self._held_out_ranks),
            "Leave-one-out calibration: where each row falls in its prediction from the other "
            f"rows, as a departure from uniform. A p-value below {1 - CHECKED_RANGE:.2g} means "
            "that the predictions are off centre, or too narrow or wide.",
        )

    @cached_property
    def _held_out_ranks(self) -> Array | None:
        rows = self.checked_rows
        if (
            len(rows) < 5
            or "response" not in rows.arrays
            or self.fit.model.likelihood_kind == "pseudo"
            or self.design.survey
        ):
            return None
        held_out = self._checker.held_out()
        replicates = held_out.replicate(rows, self._rng())
        if (influence := held_out.log_influence(rows)) is None:
            influence = held_out.log_likelihood(rows)
        r_eff = self.posterior.r_eff_of(len(influence))
        weights = leave_one_out_weights(np.ascontiguousarray(influence.T), r_eff)[0].T
        weights = weights[np.arange(len(replicates)) % len(weights)]
        weights /= weights.sum(axis=0)
        low, high = self.design.response.bounds(rows)
        below = (weights * (replicates < low)).sum(axis=0)
        tied = (weights * ((replicates >= low) & (replicates <= high))).sum(axis=0)
        return untied_ranks(below, tied, len(weights), self._rng())

    def prior_posterior(self) -> Picture | None:
        if self.summary.empty or not self.has_plain_priors or improper(self.posterior.graph):
            return None
        model, draws = self.fit.model, self.posterior.by_label
        prior = model.by_label(self.design, model.prior_draws(self.design, 2000, self._rng()))
        shown = {label: draws[label] for label in spread_over(list(draws), MAX_PANELS)}
        caption = (
            "Each prior near its posterior. Where the prior is low and level, the data decide."
        )
        figure = parameters.prior_and_posterior(prior, shown)
        return Picture("prior_posterior", figure, caption + part_shown(len(shown), len(draws)))

    @cached_property
    def _checker(self) -> Predictor:
        return self.posterior.predictor_on(CHECKED_DRAWS)

    def _rng(self) -> np.random.Generator:
        return np.random.default_rng(self.posterior.seed_for_simulation())


KINDS = (
    "forest",
    "effects",
    "curve",
    "components",
    "curves_by_level",
    "series",
    "groups",
    "survival",
    "studies",
    "density",
    "principal_components",
    "predictive",
    "loo_calibration",
    "prior_posterior",
    "sampler",
)


@computation
def plot(fit: Fit | PyMCFit | pd.DataFrame, kind: str = "forest", *, prob: float = 0.95) -> Figure:
    """One of a fit's figures alone, or that of means, contrasts, effects or survival curves.

    Args:
        kind: `"forest"`, `"effects"`, `"curve"`, `"components"`, `"curves_by_level"`,
            `"series"`, `"groups"`, `"survival"`, `"studies"`, `"density"`,
            `"principal_components"`, `"predictive"`, `"loo_calibration"`, `"prior_posterior"` or
            `"sampler"`. The fit of a PyMC model has `"forest"`, `"predictive"`,
            `"prior_posterior"` and `"sampler"`.
    """
    require_choice("plot", kind, KINDS)
    if isinstance(fit, pd.DataFrame) and "curves" in fit.attrs:
        by_row = {f"row {label}": curve for label, curve in fit.groupby("row", sort=False)}
        return survival_bands(by_row, fit.attrs["response"])
    if isinstance(fit, pd.DataFrame):
        if not is_answer(fit) or kind != "forest":
            raise InputError(
                "Of tables, only those of means, contrasts and effects can be plotted."
            )
        return answer_figure(fit)
    plots = OwnPlots(fit, prob) if isinstance(fit, PyMCFit) else Plots(fit, prob)
    make: Callable[[], Picture | None] = getattr(plots, kind, lambda: None)
    if (picture := make()) is None:
        raise InputError(f"The {kind!r} plot does not apply to {subject(fit)}.")
    return picture.figure
