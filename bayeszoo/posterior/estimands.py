"""What a prediction is of: for which groups, and on which scale."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayeszoo.data.design import Design
from bayeszoo.errors import InputError, require_choice
from bayeszoo.models.predictor import Predictor
from bayeszoo.models.regression.base import Regression
from bayeszoo.models.regression.population import OverGroups
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.posterior.transforms import OnResponseScale, Transform


@dataclass(frozen=True)
class Estimand:
    """The quantity that is predicted.

    Attributes:
        groups: `"observed"`, `"typical"` or `"population"`.
        scale: `"formula"`, `"response"`, or `"median"` for the response's without its noise.
        named: Columns whose group terms keep their fitted effects, whatever `groups` is.
    """

    groups: str = "observed"
    scale: str = "formula"
    named: Collection[str] = ()

    @classmethod
    def checked(cls, groups: str, scale: str = "formula") -> "Estimand":
        require_choice("groups", groups, ("observed", "typical", "population"))
        require_choice("scale", scale, ("formula", "response"))
        return cls(groups, scale)

    def predictor(self, posterior: FormulaPosterior, draws: int | None = None) -> Predictor:
        """On at most so many draws, which are those that intervals come from."""
        count = draws or posterior.count
        return self.applied_to(posterior.predictor_on(count), posterior, count)

    def applied_to(
        self, predictor: Predictor, posterior: FormulaPosterior, draws: int
    ) -> Predictor:
        model, design, response = (
            posterior.model,
            posterior.design,
            posterior.design.formula.response,
        )
        if (
            self.scale != "formula"
            and response
            and not (response.is_column or design.response.names)
        ):
            if (transform := Transform.of(design)) is None:
                raise InputError(
                    f"Cannot undo {response.label!r}. Only a logarithm, a square root or a change "
                    "of units of one column can be undone."
                )
            with_noise = self.scale == "response" and not model.working_likelihood
            predictor = OnResponseScale(predictor, transform, with_noise)
        if self.groups == "observed" or not isinstance(model, Regression):
            return predictor
        replaced = [
            [term for columns, term in part if not self._is_observed(columns)]
            for part in model.group_terms(design)
        ]
        if not any(replaced):
            return predictor
        terms, typical = [part for part in replaced if part], self.groups == "typical"
        thinned = posterior.thinned(draws)
        return OverGroups(predictor, terms, thinned, typical, design.training, model.bends)

    def unneeded_columns(self, design: Design) -> list[str]:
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

    def _is_observed(self, columns: Collection[str]) -> bool:
        return self.groups == "observed" or set(columns) <= set(self.named)
