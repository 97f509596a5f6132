"""The numbers behind the pictures of a mixture's components."""

from functools import partial

import numpy as np

from bayeszoo._support.arrays import Array, evenly_spaced
from bayeszoo.data.counterfactuals import Counterfactuals, has_levels
from bayeszoo.figures.mixtures.components import Curves, along_predictors, over_the_data
from bayeszoo.models.mixture.outcome import MixtureOutcome
from bayeszoo.reports.document import Picture
from bayeszoo.reports.topic import MAX_DOTS, FormulaContext, part_shown

DRAWS, AVERAGED_ROWS, MAX_BINS, MAX_PANELS = 100, 100, 40, 4
DENSITY_POINTS, LINE_POINTS = 150, 20


def mixture_of(context: FormulaContext) -> MixtureOutcome:
    outcome = context.posterior.outcome
    assert isinstance(outcome, MixtureOutcome)
    return outcome


class Pictures:
    def __init__(self, context: FormulaContext) -> None:
        self._context, self._design, posterior = context, context.design, context.posterior
        self._predictor = mixture_of(context).mixture_predictor(posterior.thinned(DRAWS))
        self._positions = posterior.some_rows(MAX_DOTS)
        self._rows = self._design.training[self._positions]
        self._averaged = posterior.some_rows(AVERAGED_ROWS)
        self._chances = self._predictor.memberships(self._rows).mean(axis=0)
        self._label = context.names.drawn(self._design).label

    def histogram(self) -> Picture:
        rows, design = self._rows, self._design
        edges, places = self._bins()
        some = design.auxiliaries.unrecorded(design.training[self._averaged])
        some = some if design.formula.predictor_columns or design.auxiliary_arrays else some[:1]
        densities = [
            self._predictor.joint_densities(some.having(response=np.full(len(some), place)))
            for place in places
        ]
        # Nothing is expected where a response is impossible, as above a row's trials.
        expected = np.nan_to_num(densities).mean(axis=(1, 2)) * len(rows) * (edges[1] - edges[0])
        curves = Curves(self._label, places, expected)
        return Picture(
            "mixture",
            partial(over_the_data, rows.response, self._chances, edges, curves),
            "Left: the response, with each bar divided by the chances that its rows are of each "
            "component, and the counts that the components expect. Right: how sure each row's "
            f"likeliest component is.{part_shown(len(rows), len(design.training))}",
        )

    def lines(self) -> Picture | None:
        design = self._design
        used = dict.fromkeys(k for factor in design.formula.factors for k in factor.columns)
        names = [k for k in used if design.used[k].dtype.kind == "f" and not has_levels(design, k)]
        if not (names := [k for k in names if self._context.shows([k])][:MAX_PANELS]):
            return None
        seen = [design.used[name].to_numpy()[self._positions] for name in names]
        lines = [self._along(name, values) for name, values in zip(names, seen, strict=True)]
        response = self._rows.response / design.response.exposure(self._rows)
        others = ", averaged over the other columns" * (len(design.formula.predictor_columns) > 1)
        return Picture(
            "mixture_lines",
            partial(along_predictors, self._label, response, self._chances, seen, lines),
            f"Each component's mean{others}. A row has the colour of its likeliest component, and "
            "is the paler the less sure that is.",
        )

    def _bins(self) -> tuple[Array, Array]:
        """The histogram's edges, and the responses at which to draw the densities."""
        y = self._rows.response
        count = int(np.clip(2 * np.sqrt(len(y)), 10, MAX_BINS))
        # A bin holds a whole number of the steps of a rounded response, or bars would alternate.
        step = 1 if self._design.response.discrete else np.diff(np.unique(y)).min()
        width = step * np.ceil(np.ptp(y) / count / step)
        edges = y.min() - step / 2 + width * np.arange(np.ptp(y) // width + 2)
        if self._design.response.discrete:
            return edges, y.min() + evenly_spaced(DENSITY_POINTS, np.ptp(y) + 1)
        inside = y[self._design.response.has_density(self._rows)]
        return edges, np.linspace(inside.min(), inside.max(), DENSITY_POINTS)

    def _along(self, name: str, seen: Array) -> Curves:
        versions = Counterfactuals(self._design, self._design.used.iloc[self._averaged])
        places = np.linspace(seen.min(), seen.max(), LINE_POINTS)
        means = [self._predictor.component_means(versions.with_values({name: x})) for x in places]
        return Curves(self._context.labels.column(name), places, np.mean(means, axis=(1, 2)))
