"""A plan: what became of many simulated studies of each size."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bayeszoo._support.display import as_text, table_html
from bayeszoo._support.process_settings import computation
from bayeszoo._support.text import counted, percent, series
from bayeszoo.errors import InputError, require_between, require_choice, require_count
from bayeszoo.figures.canvas import Figure
from bayeszoo.figures.planning.power import Rate, rates_by_size
from bayeszoo.models.base import Model
from bayeszoo.models.joint.model import Joint
from bayeszoo.planning.sizes import Size

TRUTH = "truth"  # the scenario that gives the power. All others are of no effect.
USUAL_POWER = 0.8
REASONS_SHOWN = 3
MANY_FAILED = 0.05
BY_CHANCE = 0.001


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """The result of `plan`.

    Attributes:
        studies: A line for each simulated study: its `scenario`, `repeats`, `number` and `rows`,
            and the `seed` of its fit; the quantity's `truth`, `estimate`, `lower` and `upper`; the
            `margin` by which the claim is true, and its `probability`; whether it was a `success`;
            the codes of any `failure`, with its `reason`; and that of any `doubt` of its interval.
        claims: The hypotheses, each of which must have at least the probability `level`.
        quantity: What `width` and `coverage` are of, or None if the claims are of several.
        truth: What was assumed, in words, by label.
        null: In words, what was changed for each scenario of no effect.
        remarks: On the claim, on how the rows were copied, and on why there is no such scenario.
        uncertain: The labels whose truth was drawn anew for each study.
        arguments: By name, what `plan` was called with, apart from the model.
        versions: Of the software that ran it.
    """

    studies: pd.DataFrame
    model: Model | Joint
    claims: tuple[str, ...]
    level: float
    quantity: str | None
    prob: float
    truth: Mapping[str, str]
    null: tuple[str, ...]
    simulations: int
    seed: int
    remarks: tuple[str, ...]
    uncertain: tuple[str, ...]
    arguments: Mapping[str, Any]
    versions: str
    _table_of: Callable[[str, int, int], pd.DataFrame] = field(repr=False)

    @cached_property
    def table(self) -> pd.DataFrame:
        """By `repeats`: `rows`, `power`, `power_se`, `width`, `coverage` and `failed`.

        A study that failed is no success. The interval's median `width` and its `coverage` are of
        the others.
        """
        studies = self._under_truth
        lower, upper, truth = (
            studies[name].mask(studies["failed"]) for name in ("lower", "upper", "truth")
        )
        covers = ((lower <= truth) & (truth <= upper)).astype(float).mask(truth.isna())
        by_size = studies.assign(width=upper - lower, covers=covers).groupby("repeats", sort=False)
        power = by_size["success"].mean()
        return pd.DataFrame(
            {
                "rows": by_size["rows"].max(),
                "power": power,
                "power_se": self._error(power),
                "width": by_size["width"].median(),
                "coverage": by_size["covers"].mean(),
                "failed": by_size["failed"].sum(),
            }
        )

    @cached_property
    def false_success(self) -> pd.DataFrame | None:
        """By `repeats`, under no effect: the `rate` of success, `rate_se`, `failed` and `null`.

        Here a fit that failed its checks succeeds if its draws say so. Of several scenarios, each
        size has the worst. It is None if none was simulated.
        """
        if not self.null:
            return None
        counts = self._null_counts
        worst = counts.loc[counts.groupby("repeats", sort=False)["claimed"].idxmax()]
        worst = worst.set_index("repeats")
        rate = worst["claimed"] / self.simulations
        columns = {"rate_se": self._error(rate), "failed": worst["failed"]}
        return pd.DataFrame({"rate": rate, **columns, "null": worst["scenario"]})

    @property
    def whole_table(self) -> pd.DataFrame:
        """The `table`, with any `false_success` and `false_success_se` beside it."""
        if (null := self.false_success) is None:
            return self.table
        return self.table.assign(false_success=null["rate"], false_success_se=null["rate_se"])

    @property
    def ok(self) -> bool:
        """Whether at most 5% of the studies failed, at every size."""
        tables = [table for table in (self.table, self.false_success) if table is not None]
        return all(table["failed"].max() <= MANY_FAILED * self.simulations for table in tables)

    @cached_property
    def failures(self) -> pd.DataFrame:
        """By kind of `failure`, the commonest first: how many `studies`, and one's `reason`."""
        reasons = self.studies[self.studies["failure"] != ""].groupby("failure")["reason"]
        table = pd.DataFrame({"studies": reasons.size(), "reason": reasons.first()})
        return table.sort_values("studies", ascending=False, kind="stable")

    def size_for(self, power: float = USUAL_POWER) -> Size:
        """The `repeats` that give this power, with an interval. It never extrapolates."""
        require_between("power", power, 0, 1)
        return Size.of(self.table, self.simulations, power, self.measure)

    @property
    def measure(self) -> str:
        """What the column `power` is: the assurance, if the truth is uncertain."""
        return "assurance" if self.uncertain else "power"

    def plot(self) -> Figure:
        """Power and false success against size, with Monte Carlo error and any failed studies."""
        sizes = self.table.sort_index()
        rates = [Rate(self.measure, sizes["power"], sizes["failed"], USUAL_POWER)]
        if self.false_success is not None:
            null = self.false_success.sort_index()
            rates.append(Rate("false success", null["rate"], null["failed"], 1 - self.level))
        return rates_by_size(sizes["rows"].to_numpy(), rates, self.simulations)

    @computation
    def study(self, repeats: int, number: int = 0, scenario: str = TRUTH) -> pd.DataFrame:
        """One simulated study's table, made again. `bz.fit` with its `seed` gives its line."""
        require_choice("scenario", scenario, [TRUTH, *self.null])
        require_count("repeats", repeats)
        require_count("number", number, 0)
        if repeats not in self.table.index or number >= self.simulations:
            raise InputError(
                f"This plan has the repeats {series([*map(str, self.table.index)])}, each with "
                f"studies numbered from 0 to {self.simulations - 1}."
            )
        return self._table_of(scenario, int(repeats), int(number))

    @property
    def rule(self) -> str:
        """When a study succeeds, in a sentence."""
        claims = series([repr(claim) for claim in self.claims])
        verb = "each have" if len(self.claims) > 1 else "has"
        return f"A study succeeds if {claims} {verb} a probability of at least {self.level:g}."

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """How to read the table, and any reason to doubt it."""
        intervals = (
            f"Width and coverage are of the {percent(self.prob)} interval for {self.quantity}."
            if self.quantity
            else "Success turns on several quantities, so there is no one width or coverage."
        )
        run = f"{counted(self.simulations, 'simulation')} of each size, seed {self.seed}."
        if self.uncertain:
            run = f"The truth is uncertain, so the column power is the assurance. {run}"
        return (f"{run} {intervals}", *self._of_null(), *self.remarks, *self.cautions)

    @cached_property
    def cautions(self) -> tuple[str, ...]:
        """The notes on studies that failed, or whose interval was in doubt."""
        return (*self._of_failures(), *self._of_doubts())

    @cached_property
    def _under_truth(self) -> pd.DataFrame:
        studies = self.studies[self.studies["scenario"] == TRUTH]
        return studies.assign(failed=studies["failure"] != "")

    @cached_property
    def _null_counts(self) -> pd.DataFrame:
        """For each scenario and size, the studies that `claimed` success, `failed`, or `either`."""
        studies = self.studies[self.studies["scenario"] != TRUTH]
        claimed, failed = studies["probability"] >= self.level, studies["failure"] != ""
        marks = pd.DataFrame({"claimed": claimed, "failed": failed, "either": claimed | failed})
        keys = [studies["scenario"], studies["repeats"]]
        return marks.groupby(keys, sort=False).sum().reset_index()

    def _error(self, share: pd.Series) -> pd.Series:
        """The standard deviation of a chance under a uniform prior, which is never zero."""
        centre = (share * self.simulations + 1) / (self.simulations + 2)
        return np.sqrt(centre * (1 - centre) / (self.simulations + 3))

    def _of_null(self) -> Iterator[str]:
        if len(self.null) == 1:
            yield f"False success is under the null hypothesis: {self.null[0]}."
        elif self.null:
            yield f"False success is the highest of the rates under: {'; '.join(self.null)}."
        if (null := self.false_success) is not None:
            count, usual = self.simulations, 1 - self.level
            # The binomial's upper tail, from one below the count of false successes.
            tails = special.bdtrc((null["rate"] * count).round() - 1, count, usual)
            if (is_high := tails < BY_CHANCE).any():
                yield (
                    f"False success is {self._each(null['rate'][is_high])}. That is above the "
                    f"{percent(usual)} that the level suggests, by more than Monte Carlo error."
                )

    def _of_failures(self) -> Iterator[str]:
        if self.failures.empty:
            return
        failed = self.studies["failure"] != ""
        yield (
            f"{failed.sum():,} of the {len(failed):,} studies failed. Power counts each as no "
            "success, and width and coverage leave it out."
        )
        table = self.table
        if (some := table["failed"].gt(0) & table["coverage"].notna()).any():
            least = table["coverage"] * (1 - table["failed"] / self.simulations)
            yield f"Had all those missed the truth, coverage would be {self._each(least[some])}."
        if (counts := self._null_counts)["failed"].any():
            worst = counts.groupby("repeats")[["either", "failed"]].max().query("failed > 0")
            most = worst["either"] / self.simulations
            yield f"Had all those succeeded, false success would be {self._each(most)}."
        for failure, count, reason in self.failures.head(REASONS_SHOWN).itertuples():
            yield f"{count:,} failed as {failure}, such as: {reason}"

    def _of_doubts(self) -> Iterator[str]:
        doubts = self._under_truth["doubt"]
        for code, count in doubts[doubts != ""].value_counts().items():
            yield (
                f"bz.hypothesis doubts the interval of {count:,} of the {len(doubts):,} studies "
                f"under the truth, as {code}. They are counted as they came out."
            )

    def _each(self, shares: pd.Series) -> str:
        """Shares by `repeats`, in words."""
        rows, shares = self.table["rows"], shares.sort_index().round(3)
        return series([f"{percent(shares[k])} with {rows[k]:,} rows" for k in shares.index])

    def _shown(self) -> tuple[pd.DataFrame, Sequence[str]]:
        table = self.whole_table
        size = [self.size_for().sentence] if len(table) > 1 else []
        return table.reset_index().set_axis([""] * len(table)), [*size, *self.notes]

    def __repr__(self) -> str:
        table, notes = self._shown()
        return "\n".join([repr(self.model), self.rule, "", as_text(table), "", *notes])

    def _repr_html_(self) -> str:
        return table_html(*self._shown(), [repr(self.model), self.rule])
