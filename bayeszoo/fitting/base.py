"""What every fit offers, whether its model is from the zoo or the user's own."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import pandas as pd
import xarray as xr

from bayeszoo._support import display
from bayeszoo._support.process_settings import computation
from bayeszoo._support.text import percent
from bayeszoo.diagnostics.intervals import KINDS
from bayeszoo.diagnostics.loo import BUDGET, Loo
from bayeszoo.errors import InputError, warn
from bayeszoo.findings import Verdict
from bayeszoo.posterior.base import Posterior
from bayeszoo.posterior.left_out.results import group_labels, loo_of
from bayeszoo.posterior.summary import medians_note, summarise


@dataclass(frozen=True, eq=False, repr=False)
class BaseFit[P: Posterior](ABC):
    _posterior: P

    @property
    def idata(self) -> xr.DataTree:
        """The draws, as ArviZ takes them."""
        return self._posterior.idata

    @property
    def sampler(self) -> str:
        """The name of the sampler that made the draws."""
        return self.idata.attrs["sampler"]

    @property
    def seed(self) -> int:
        """The seed that reproduces this fit."""
        return self._posterior.options.seed

    @property
    @abstractmethod
    def verdict(self) -> Verdict: ...

    @computation
    def summary(self, prob: float = 0.95, kind: str | None = None) -> pd.DataFrame:
        """Each parameter's mean, standard deviation and interval, and their Monte Carlo precision.

        Where a tail is too heavy for a mean, the median takes its place, and `attrs["medians"]`
        has the label.

        Args:
            prob: The probability inside each interval.
            kind: `"eti"` (equal-tailed), `"hdi"` (highest-density), or `"robust"`, which stays
                calibrated under a wrong likelihood and makes `sd` robust too. The default is
                `"eti"`, but `"robust"` for `Quantile` and under `sampling_weights`.
        """
        return self._annotated(summarise(self._posterior, prob, kind))

    @computation
    def loo(self, groups: str | pd.Series | None = None, *, budget: int = BUDGET) -> Loo:
        """How well each observation is predicted from all the others.

        The draws are reweighted. Rows with a high Pareto k are then repaired: by integrating out
        their group's effects, by moment matching, or by refitting a few.

        Args:
            groups: Leave out whole groups, and predict each as a new one. It is a column's name,
                or a Series under the table's index for a column that the model does not use.
            budget: The most work that repairs may take, in refits. Zero turns them off.

        Warns:
            VerdictWarning: If the estimate is still unreliable for some observation.
        """
        labels = None if groups is None else group_labels(self._posterior, groups)
        result = loo_of(self._posterior, labels, budget)
        if not result.ok:
            warn(result.doubts)
        return result

    def __repr__(self) -> str:
        summary = self.summary()
        parts = ["\n".join(heading(self, summary)), display.as_text(summary), repr(self.verdict)]
        return "\n\n".join(parts)

    def _repr_html_(self) -> str:
        summary = self.summary()
        return display.table_html(summary, repr(self.verdict).split("\n"), heading(self, summary))

    @abstractmethod
    def _subject(self) -> tuple[str, list[str]]:
        """The model in a line, and facts about its data."""

    def _annotated(self, table: pd.DataFrame, **facts: object) -> pd.DataFrame:
        table.attrs = self._posterior.annotations | table.attrs | facts
        return table


def inside[P: Posterior](result: BaseFit[P]) -> P:
    """The posterior of a fit of either kind, for the rest of the package."""
    if not isinstance(result, BaseFit):
        raise InputError(
            f"Expected the result of bz.fit(model, data), not {type(result).__name__}."
        )
    return result._posterior


def subject[P: Posterior](result: BaseFit[P]) -> str:
    return result._subject()[0]


def heading[P: Posterior](result: BaseFit[P], summary: pd.DataFrame) -> list[str]:
    """The lines that say what a summary is of."""
    (model, facts), options, attrs = result._subject(), inside(result).options, summary.attrs
    return [
        model,
        "; ".join([*facts, f"{percent(attrs['prob'])} {KINDS[attrs['kind']]} intervals"]),
        f"Sampler: {result.sampler}, {options.chains} × {options.draws:,} "
        f"draws, seed {result.seed}. {result.idata.attrs['sampler_choice']}",
        *medians_note(summary),
    ]
