"""The fit of one of the zoo's models to a table."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd
import pymc as pm
import xarray as xr

from bayeszoo._support.process_settings import computation
from bayeszoo._support.text import counted
from bayeszoo.criticism.checks import criticise
from bayeszoo.errors import InputError, listing, require_flag
from bayeszoo.findings import Verdict
from bayeszoo.fitting.base import BaseFit, inside
from bayeszoo.models.base import Model
from bayeszoo.posterior import prediction_tables as predicting
from bayeszoo.posterior.arviz_groups import formula_groups
from bayeszoo.posterior.estimands import Estimand
from bayeszoo.posterior.estimates import posterior_mode
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.posterior.joint.posterior import JointPosterior
from bayeszoo.posterior.labelled_draws import labelled_effects


@dataclass(frozen=True, eq=False, repr=False)
class Fit(BaseFit[FormulaPosterior]):
    """A model, the design of its training table, and draws from its posterior."""

    @property
    def model(self) -> Model:
        """The settings that were fitted."""
        return self._posterior.model

    @property
    @computation
    def pymc_model(self) -> pm.Model:
        """The model's graph on the training rows."""
        return self._posterior.graph

    @cached_property
    @computation
    def verdict(self) -> Verdict:
        """Whether the draws can be trusted, with findings on the draws, the data and the model."""
        posterior = self._posterior
        return Verdict(
            (
                *posterior.sampling_verdict.findings,
                *posterior.design.findings,
                *criticise(posterior),
            )
        )

    def draws(self, groups: bool = False) -> pd.DataFrame:
        """A row for each draw, and a column for each label.

        Args:
            groups: Whether to add each group's effects, under labels such as `Days | Subject[308]`.
        """
        require_flag("groups", groups)
        posterior, parts = self._posterior, [pd.DataFrame(self._posterior.reported)]
        for labels, values in labelled_effects(posterior, posterior.stacked) if groups else ():
            parts.append(pd.DataFrame(values, columns=labels))
        return self._annotated(pd.concat(parts, axis=1) if parts[1:] else parts[0])

    @computation
    def map(self) -> pd.Series:
        """The posterior mode of the reported parameters, by label."""
        return posterior_mode(self._posterior)

    @computation
    def predict(
        self,
        rows: pd.DataFrame,
        prob: float = 0.95,
        seed: int | None = None,
        *,
        groups: str = "observed",
        scale: str = "formula",
    ) -> pd.DataFrame:
        """Predictions under the rows' own index. A row with a gap stays missing.

        For a number, `estimate`, `lower` and `upper` describe the regression function, and
        `pred_lower` and `pred_upper` a new observation, all on the scale of the formula's left
        side. For classes, `label` is the likeliest, and each has `p_<class>` with its interval.
        `KDE` gives the density as `estimate`, and `PCA` the scores `PC1`, `PC2` and so on.

        Args:
            groups: `"observed"` uses the rows' own groups. `"typical"` sets group effects to zero,
                and `"population"` averages over them; these need no column of groups.
            scale: `"response"` undoes a transform such as `log(y)`, and gives the column's own
                mean, or a `Quantile`'s quantile.
        """
        table = predicting.predict(
            self._posterior, rows, prob, seed, Estimand.checked(groups, scale)
        )
        return self._annotated(table, prob=prob)

    @computation
    def estimate_draws(
        self, rows: pd.DataFrame, groups: str = "observed", scale: str = "formula"
    ) -> pd.DataFrame:
        """Draws of what `predict` calls the estimate: a row for each, and a column for each row.

        For two classes it is the event's probability. For more, the columns are (row, class).
        """
        estimand = Estimand.checked(groups, scale)
        table = predicting.estimate_draws(self._posterior, rows, estimand)
        return self._annotated(table, response=estimand.label(self._posterior.design))

    @computation
    def predictive_draws(self, rows: pd.DataFrame, seed: int | None = None) -> pd.DataFrame:
        """Simulated responses: a row for each draw, and a column for each of the given rows."""
        return self._annotated(predicting.predictive_draws(self._posterior, rows, seed))

    @computation
    def to_arviz(self) -> xr.DataTree:
        """`idata` with the log likelihood, log prior, prior and posterior predictive groups.

        A group is left out where the model has no such thing. The response is named `y`.
        """
        return formula_groups(self._posterior)

    def _subject(self) -> tuple[str, list[str]]:
        design, attrs = self._posterior.design, self._posterior.annotations
        facts = [counted(len(design.training), "row")]
        if "event" in attrs:
            facts.append(f"modelling P({attrs['response']} = {attrs['event']})")
        elif reference := self.model.reference_class(design):
            facts.append(f"against the reference class {reference}")
        return repr(self.model), facts


def one_response_needed(posterior: JointPosterior) -> InputError:
    return InputError(
        f"This is about one response, and the fit has {listing(posterior.responses)}. Pick one, "
        f"as in fit[{posterior.responses[0]!r}]."
    )


def posterior_of(result: Any) -> FormulaPosterior:
    """The inside of a fit that must have a formula, for the rest of the package."""
    if isinstance(posterior := inside(result), JointPosterior):
        raise one_response_needed(posterior)
    if not isinstance(posterior, FormulaPosterior):
        raise InputError(
            "This needs a model with a formula and a table. For a PyMC model of your own, work "
            "from fit.draws(), fit.predict(...) or fit.to_arviz()."
        )
    return posterior
