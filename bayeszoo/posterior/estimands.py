"""What a prediction is of: for which groups, and on which scale."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import pandas as pd

from bayeszoo.data.design import Design
from bayeszoo.data.times import Times, causes_of
from bayeszoo.errors import InputError, require_choice
from bayeszoo.models.regression.population import OverGroups, usual_nodes
from bayeszoo.models.regression.predictor import LinearPredictor, RegressionPredictor
from bayeszoo.models.survival.grids import curve_grid
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.posterior.survival_times import IncidenceFunction, MedianOfCurves, SurvivalFunction
from bayeszoo.posterior.transforms import OnResponseScale, Transform
from bayeszoo.predictor import Predictor
from bayeszoo.properties import Property
from bayeszoo.terms.group import Group, Grouped


@dataclass(frozen=True)
class Estimand:
    """The quantity that is predicted.

    Attributes:
        groups: `"observed"`, `"typical"` or `"population"`.
        scale: `"formula"`, `"response"`, `"median"` for the response's without its noise, or
            `"link"` for η.
        named: Columns whose group terms keep their fitted effects, whatever `groups` is.
        times: If there are any, the chance of no event by each takes the place of the estimate.
        by_cause: Whether that is instead the chance of each cause by each of them.
    """

    groups: str = "observed"
    scale: str = "formula"
    named: frozenset[str] = frozenset()
    times: tuple[float, ...] = ()
    by_cause: bool = False

    @classmethod
    def checked(cls, groups: str, scale: str = "formula") -> "Estimand":
        require_choice("groups", groups, ("observed", "typical", "population"))
        require_choice("scale", scale, ("formula", "response"))
        return cls(groups, scale)

    def predictor(self, posterior: FormulaPosterior, draws: int | None = None) -> Predictor:
        """On at most so many draws, which are those that intervals come from."""
        count, response = draws or posterior.count, posterior.design.response
        inner = posterior.predictor_on(count)
        if self.scale == "link":
            assert isinstance(inner, RegressionPredictor)
            return self._over_groups(LinearPredictor(inner), posterior, count)
        if self.times:
            inner = (IncidenceFunction if self.by_cause else SurvivalFunction)(inner, self.times)
        elif isinstance(response, Times) and self._averaged_terms(posterior):
            # A population's median is that of its curve, and not the average of its groups'.
            curves = replace(self, times=tuple(curve_grid(response)))
            return MedianOfCurves(curves.predictor(posterior, count), response)
        return self.applied_to(inner, posterior, count)

    def on_linear_predictor(self, posterior: FormulaPosterior) -> "Estimand | None":
        """That of η without the effects that this one replaces, if all of them are added to it."""
        if posterior.model.bends or not isinstance(posterior.predictor, RegressionPredictor):
            return None
        assert posterior.outcome
        if not posterior.outcome.acts_through_eta:
            return None
        if not {*chain(*self._replaced_terms(posterior))} <= {*posterior.outcome.latent[None]}:
            return None
        return Estimand("observed" if self.groups == "observed" else "typical", "link", self.named)

    def cost(self, posterior: FormulaPosterior) -> int:
        """Roughly, how many plain predictions one of these takes."""
        classes = max(len(posterior.design.response.names) - 1, 1)
        curve = 30 if self.by_cause else 10 if len(self.times) > 1 else 1
        return classes * curve * usual_nodes(self._averaged_terms(posterior))

    def applied_to(
        self, predictor: Predictor, posterior: FormulaPosterior, draws: int
    ) -> Predictor:
        design = posterior.design
        response = design.formula.response
        is_number = not design.response.names
        if self.scale != "formula" and response and is_number and not response.is_column:
            if (transform := Transform.of(design)) is None:
                raise InputError(
                    f"Cannot undo {response.label!r}. Only a logarithm, a square root or a change "
                    "of units of one column can be undone."
                )
            with_noise = self.scale == "response" and posterior.has(Property.FULL_DISTRIBUTION)
            predictor = OnResponseScale(predictor, transform, with_noise)
        return self._over_groups(predictor, posterior, draws)

    def unneeded_columns(self, design: Design) -> list[str]:
        """Those of the `replaced_columns` that no prediction depends on."""
        terms = design.special_of(Group) if self.groups == "population" else []
        read = {k for t in terms if t.reads_labels_in_population for k in t.columns}
        return [name for name in self.replaced_columns(design) if name not in read]

    def replaced_columns(self, design: Design) -> list[str]:
        """The columns that only name groups whose effects are replaced."""
        formula = design.formula
        needed = {name for e in [*formula.factors, *formula.all_offsets] for name in e.columns}
        for grouping in formula.all_groupings:
            columns = [name for factor in grouping.by for name in factor.columns]
            if self._is_observed(columns):
                needed.update(columns)
        return [name for name in formula.group_columns if name not in needed]

    def completed(self, design: Design, table: pd.DataFrame) -> pd.DataFrame:
        """The table with one training group, which is then ignored, in each unneeded column."""
        first = np.zeros(len(table), int)
        ignored = {name: design.used[name].array[first] for name in self.unneeded_columns(design)}
        return table.assign(**ignored) if ignored else table

    def label(self, design: Design) -> str:
        """What the estimates are of."""
        transform = Transform.of(design) if self.scale != "formula" else None
        return transform.column if transform else design.response.label

    def _over_groups(self, inner: Predictor, posterior: FormulaPosterior, draws: int) -> Predictor:
        if not (terms := self._replaced_terms(posterior)):
            return inner
        thinned, typical = posterior.thinned(draws), self.groups == "typical"
        # Competing causes are costly at each node, so they too take the fewest that will do.
        training = posterior.design.training
        bends = posterior.model.bends or bool(causes_of(posterior.design.response))
        regression, eta = posterior.predictor_on(draws), None
        if isinstance(regression, RegressionPredictor) and self.on_linear_predictor(posterior):
            eta = regression.linear_predictor
        return OverGroups(inner, terms, thinned, typical, training, bends, eta)

    def _replaced_terms(self, posterior: FormulaPosterior) -> list[list[Grouped]]:
        """By linear predictor, the group terms that do not keep their fitted effects."""
        if self.groups == "observed" or not posterior.outcome:
            return []
        replaced = (
            [term for columns, term in part if not self._is_observed(columns)]
            for part in posterior.outcome.group_terms
        )
        return [part for part in replaced if part]

    def _averaged_terms(self, posterior: FormulaPosterior) -> list[list[Grouped]]:
        return self._replaced_terms(posterior) if self.groups == "population" else []

    def _is_observed(self, columns: Collection[str]) -> bool:
        return self.groups == "observed" or set(columns) <= set(self.named)
