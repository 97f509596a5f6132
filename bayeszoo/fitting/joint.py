"""The fit of several responses."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, NoReturn

import pandas as pd
import xarray as xr

from bayeszoo._support.process_settings import computation
from bayeszoo._support.text import counted
from bayeszoo.criticism.checks import SHARE
from bayeszoo.criticism.dependence.responses import correlated_responses, omitted_groups
from bayeszoo.errors import InputError
from bayeszoo.findings import Verdict
from bayeszoo.fitting.base import BaseFit, inside
from bayeszoo.fitting.formula import Fit, one_response_needed
from bayeszoo.models.joint.model import Joint
from bayeszoo.posterior.joint import tables
from bayeszoo.posterior.joint.arviz_groups import joint_groups
from bayeszoo.posterior.joint.posterior import JointPosterior, merged


@dataclass(frozen=True, eq=False, repr=False)
class JointFit(BaseFit[JointPosterior]):
    """Draws from the posterior of a `Joint`. Labels end in their response, as in `x | written`.

    `fit["written"]` is that part as an ordinary `Fit`, under the posterior of them all.
    """

    @property
    def model(self) -> Joint:
        """The settings that were fitted."""
        return self._posterior.model

    @property
    def responses(self) -> list[str]:
        """The left side of each part's formula."""
        return self._posterior.responses

    def __getitem__(self, response: str) -> Fit:
        """One part, by its response. Its draws are in the same order as every other part's."""
        return self._parts[self.model.response_named(response)]

    def __iter__(self) -> Iterator[str]:
        return iter(self.responses)

    @cached_property
    @computation
    def verdict(self) -> Verdict:
        """Whether the draws can be trusted, with every part's findings after its response."""
        own = merged({response: part.verdict for response, part in self._parts.items()})
        across = (check(self._posterior, SHARE) for check in (correlated_responses, omitted_groups))
        return Verdict((*own, *chain(*across)))

    @computation
    def summary(self, prob: float = 0.95, kind: str | None = None) -> pd.DataFrame:
        """Each part's summary, as `Fit.summary` gives it, and then the correlations across them."""
        return self._annotated(tables.summarise_jointly(self._posterior, prob, kind))

    def draws(self, groups: bool = False) -> pd.DataFrame:
        """A row for each draw, and a column for each label.

        Args:
            groups: Whether to add each group's effects, as in `Intercept | school[7] | written`.
        """
        own = [part.draws(groups).add_suffix(f" | {k}") for k, part in self._parts.items()]
        return self._annotated(
            pd.concat([*own, pd.DataFrame(self._posterior.correlations)], axis=1)
        )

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
        """Each part's predictions, as `Fit.predict` gives them, under columns (response, figure).

        A response that is another's predictor is taken from the rows.
        """
        own = {}
        for response, part in self._parts.items():
            with tables.naming_part(self._posterior, response, rows):
                own[response] = part.predict(rows, prob, seed, groups=groups, scale=scale)
        return self._annotated(tables.by_response(own), prob=prob)

    @computation
    def predictive_draws(self, rows: pd.DataFrame, seed: int | None = None) -> pd.DataFrame:
        """Simulated responses: a row for each draw, under columns (response, row).

        They keep the correlations of the noise and of new groups' effects. A response that is
        another's predictor is taken from the rows.
        """
        return self._annotated(tables.predictive_draws(self._posterior, rows, seed))

    @computation
    def to_arviz(self) -> xr.DataTree:
        """`idata` with the observed data, the posterior predictive and the log likelihood.

        A response is named as in `y | written`. The log likelihood `y` is of whole rows.
        """
        return joint_groups(self._posterior)

    def map(self) -> NoReturn:
        """Refused: ask it of one part."""
        raise one_response_needed(self._posterior)

    def estimate_draws(self, *arguments: object, **options: object) -> NoReturn:
        """Refused: ask it of each part. Their draws belong together."""
        raise one_response_needed(self._posterior)

    @cached_property
    def _parts(self) -> dict[str, Fit]:
        return {response: Fit(self._posterior.part(response)) for response in self.responses}

    def _subject(self) -> tuple[str, list[str]]:
        count, facts = len(self._posterior.observations), []
        for response, part in self._parts.items():
            rows, *others = part._subject()[1]
            if len(inside(part).design.training) < count:
                facts.append(f"{rows} for {response}")
            facts += others
            if inside(part).interval_kind == "robust":
                facts.append(f"robust by default for {response}")
        return repr(self.model), [counted(count, "row"), *facts]


def joint_of(result: Any) -> JointPosterior:
    """The inside of a fit that must have several responses, for the rest of the package."""
    if not isinstance(posterior := inside(result), JointPosterior):
        raise InputError("This needs the fit of several responses, as bz.Joint(...) gives.")
    return posterior
