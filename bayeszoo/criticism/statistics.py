"""Test statistics of the observed responses, against those of simulated tables."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bayeszoo._support.arrays import Array
from bayeszoo.data.responses import Response
from bayeszoo.findings import Finding, changes_interval

# Wide, because several statistics are checked, and a right model should seldom miss one.
CHECKED_RANGE = 0.995
# How far outside that range a share must be to matter, and a mean in the data's standard deviation.
MIN_SHARE_GAP, MIN_MEAN_GAP = 0.02, 0.05
# No mean, contrast or effect rests on these.
OF_SHAPE = ("median", "minimum", "maximum")


def check_statistics(
    observed: Array, simulated: Array, response: Response, prob: float = 0.95
) -> pd.DataFrame:
    """Each statistic's `observed` value, its range over the simulated tables, and `p_value`.

    The p-value is the share of simulated tables as extreme as the data, on either side.
    """
    records = {}
    for name, statistic in response.statistics.items():
        seen, values = float(statistic(observed[None])[0]), statistic(simulated).astype(float)
        tail = min(np.mean(values <= seen), np.mean(values >= seen))
        records[name] = (
            seen,
            *np.quantile(values, [(1 - prob) / 2, (1 + prob) / 2]),
            min(2 * tail, 1.0),
        )
    columns = ["observed", "lower", "upper", "p_value"]
    return pd.DataFrame.from_dict(records, "index", columns=columns).rename_axis("statistic")


def simulated_statistics(simulated: Array, response: Response) -> pd.DataFrame:
    """Each statistic's `median` over the simulated tables, and its central 95%."""
    records = {
        name: np.quantile(statistic(simulated).astype(float), [0.5, 0.025, 0.975])
        for name, statistic in response.statistics.items()
    }
    columns = ["median", "lower", "upper"]
    return pd.DataFrame.from_dict(records, "index", columns=columns).rename_axis("statistic")


@dataclass(frozen=True, eq=False)
class PredictiveCheck:
    """Observed values beside those that a model simulates, which are (draw, value)."""

    response: Response
    observed: Array
    simulated: Array

    @cached_property
    def statistics(self) -> pd.DataFrame:
        """Each statistic, its `CHECKED_RANGE` in simulation, and whether it is `reproduced`."""
        table = check_statistics(self.observed, self.simulated, self.response, CHECKED_RANGE)
        # A rounded value can lie on a limit of the response, which no simulation quite reaches.
        slack = 0.005 * np.nan_to_num(table["upper"] - table["lower"], posinf=0)
        ends = table["lower"] - slack, table["upper"] + slack
        table["reproduced"] = table["observed"].between(*ends)
        table = table.drop(columns="p_value")
        return table if len(self.observed) > 1 else table.head(1)

    @property
    def missed(self) -> list[str]:
        return list(self.statistics.index[~self.statistics["reproduced"]])

    def findings(self) -> Iterator[Finding]:
        if not self.missed:
            return
        matters = any(_is_far_outside(self.statistics, name) for name in self.missed)
        consequence = (
            "Estimates and intervals that rest on that are off. Try another family or distribution."
            if matters
            else "By itself, that bears only on predictions of single rows."
        )
        yield Finding(
            "not_reproduced",
            f"Data simulated by the model do not reproduce the {', '.join(self.missed)} of "
            f"{self.response.label!r}. {consequence}",
            note=not matters,
        )


def _is_far_outside(statistics: pd.DataFrame, name: str) -> bool:
    seen, lower, upper = statistics.loc[name, ["observed", "lower", "upper"]]
    nearest = min(max(seen, lower), upper)
    if name == "standard deviation":
        return not nearest or changes_interval(seen / nearest)
    if name == "mean":
        spread = statistics["observed"].get("standard deviation", 0.0)
        return bool(abs(seen - nearest) > MIN_MEAN_GAP * spread)
    if name.startswith("share"):
        return bool(abs(seen - nearest) > MIN_SHARE_GAP)
    return name not in OF_SHAPE
