"""One question about a fit: which quantity, over which rows, with which columns set."""

import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, lru_cache
from itertools import batched, groupby, product
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from bayeszoo._support import limits
from bayeszoo._support.arrays import Array
from bayeszoo.data.counterfactuals import Counterfactuals, distinct_values, has_levels
from bayeszoo.data.design import Design
from bayeszoo.data.times import Times
from bayeszoo.errors import InputError, listing, require_choice
from bayeszoo.io.columns import as_frame
from bayeszoo.models.survival.follow_up import FollowUp
from bayeszoo.posterior.estimands import Estimand
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.posterior.prediction_tables import warn_of_reach
from bayeszoo.questions.answers import Answer, Gate
from bayeszoo.questions.averaging import Averager, joint_means
from bayeszoo.questions.hierarchy import Parents
from bayeszoo.questions.observed import Sample
from bayeszoo.questions.populations import Population, column_of, pooled_by, with_parents
from bayeszoo.questions.quantities import Quantity, chosen_quantity
from bayeszoo.questions.reach import Reach
from bayeszoo.questions.sums.versions import Setter, Versions

# A number with more values than this has no levels to go through.
MAX_VALUES = 25
# Where many averages are taken unasked, they are over at most so many rows.
MAX_ROWS = 20_000
# Any sample has some rows at its edges. They are a doubt once they make up this part of an average.
OUTLYING_PART = 1 / 3
# The share of the rows that may lack a response, if the rest are to speak for them.
MAX_UNKNOWN = 0.1
# About so many numbers are held for the averages that are taken together.
BATCH_NUMBERS = 2**21
# So many of each fit's latest small batches are kept, as contrasts and sentences repeat them.
KEPT = 16
_averages: WeakKeyDictionary[FormulaPosterior, dict[Hashable, Array]] = WeakKeyDictionary()

type Columns = str | Sequence[str] | None


@dataclass(frozen=True, eq=False)
class Cell:
    """The rows of one subgroup, with columns set.

    Attributes:
        subgroup: The values of `within` that the rows share.
        positions: Their places among the question's rows.
        averager: None if they have no weight.
    """

    subgroup: dict[str, Any]
    positions: Array
    averager: Averager | None
    settings: dict[str, Any]

    def having(self, settings: Mapping[str, Any]) -> "Cell":
        return replace(self, settings=self.settings | dict(settings))


@dataclass(frozen=True, eq=False)
class Average:
    """Draws as (draw, class), with any reasons to doubt them.

    Attributes:
        misfits: By class, the reason if the data's own figure is at odds with it.
    """

    draws: Array
    beyond_data: str = ""
    misfits: Mapping[int, str] = field(default_factory=dict)

    def answer(self, gate: Gate, code: int) -> Answer:
        return gate.answer(self.draws[:, code], self.beyond_data, self.misfits.get(code, ""))

    def against(self, other: "Average", compare: Callable[[Array, Array], Array]) -> "Average":
        with np.errstate(all="ignore"):
            return Average(compare(self.draws, other.draws), self.beyond_data or other.beyond_data)


class Question:
    """Takes its arguments as `means` describes them.

    Args:
        varied: Further columns that the asker will set.
        limit: The most training rows to use.
        draws: The most draws to use.
    """

    def __init__(
        self,
        posterior: FormulaPosterior,
        prob: float,
        *,
        quantity: Quantity | None = None,
        rows: object = None,
        by: Columns = None,
        within: Columns = None,
        at: Mapping[str, Any] | None = None,
        weights: str | None = None,
        groups: str | None = None,
        scale: str = "formula",
        varied: Sequence[str] = (),
        limit: int | None = None,
        draws: int | None = None,
    ) -> None:
        self.posterior, self.design = posterior, posterior.design
        self.design.require_response("A mean or a contrast")
        self.quantity = quantity or chosen_quantity(self.design)
        self.classes = self.quantity.classes(self.design)
        self._draws = min(draws or posterior.count, posterior.count)
        if not isinstance(at, Mapping | None):
            raise InputError(f"at must be like {{'column': value}}, not {at!r}.")
        self.by, self._within, self._at = listed(by), listed(within), dict(at or {})
        self._set = [*self.by, *self._at, *varied]
        self._check_columns()
        for name, value in self._at.items():
            if not isinstance(value, Hashable):
                raise InputError(f"{name!r} cannot be set to {value!r}. Give at= one value for it.")

        source = None if rows is None else as_frame(rows)
        asked = {*self._set, *self._within}
        named = asked | set(() if source is None else source)
        self._parents = Parents.of(self.design, asked)
        inherited = self._parents if named == asked else Parents.of(self.design, named)
        group_columns = self.design.formula.group_columns
        kept = frozenset(() if groups else [*named, *inherited.lookups]) & {*group_columns}
        kept = self.design.formula.with_fellow_members(kept)
        curve = self.quantity.times, self.quantity.by_cause
        self.estimand = Estimand(groups or "population", scale, kept, *curve)
        if not group_columns:  # all choices are then one, and share their averages
            self.estimand = replace(self.estimand, groups="observed")
        self.gate = Gate(posterior, prob, asked | self._parents.lookups.keys())
        self._reach, self._is_training = Reach(self.design), source is None
        self.population = self._chosen_rows(source, weights, limit, inherited)
        # Encoding costs much the same for few rows as for many, so subgroups share theirs.
        everyone = Counterfactuals(self.design, self.population.table)
        self._everyone = everyone
        self._setter = setter = Setter(everyone, self.estimand.unneeded_columns(self.design))
        self._versions = lru_cache(2)(lambda each: setter.versions([dict(s) for s in each]))
        self._typed_value = lru_cache(None, typed=True)(setter.typed)

    def cells(self) -> list[tuple[dict[str, Any], Cell]]:
        """One for each combination of `by` and subgroup of `within`, with the values of those."""
        levels = [levels_of(self.design, name) for name in self.by]
        self.require_few(math.prod(map(len, levels)))
        combinations = (dict(zip(self.by, values, strict=True)) for values in product(*levels))
        return [
            (settings | cell.subgroup, cell.having(settings))
            for settings in combinations
            for cell in self.subgroups
        ]

    def require_few(self, averages_of_each_subgroup: int) -> None:
        count = averages_of_each_subgroup * len(self._positions)
        advice = "Ask about fewer levels or subgroups, or cut a number into bands."
        limits.require_within(limits.AVERAGES, count, "Averages in one question", advice)

    @cached_property
    def subgroups(self) -> list[Cell]:
        predictor_for = cache(lambda estimand, draws: estimand.predictor(self.posterior, draws))
        population, cells = self.population, []
        for values, positions in self._positions.items():
            averager, weights = None, population.weights[positions]
            if weights.sum():
                rows = self._everyone
                if self._within:
                    rows = Counterfactuals(self.design, population.table.iloc[positions])
                shares, uncertainty = weights / weights.sum(), population.uncertainty[positions]
                averager = Averager(
                    self.posterior,
                    self.estimand,
                    self._draws,
                    rows,
                    shares,
                    uncertainty,
                    predictor_for,
                )
            key = values if isinstance(values, tuple) else (values,)
            cells.append(
                Cell(dict(zip(self._within, key, strict=True)), positions, averager, self._at)
            )
        return cells

    def averages(self, cells: Sequence[Cell], *, compared: bool = True) -> Iterator[Average]:
        """Of cells that set the same columns. Unless they are `compared`, each may stand alone."""
        weighted = [cell for cell in cells if cell.averager]
        if not self.posterior.predictor.joint_rows:
            found = self.each_of(weighted, self._remembered)
        else:
            pairs = [(c.averager, self.versions_of([c]).stacked()) for c in cells if c.averager]
            together = batched(pairs, len(cells) if compared else 1)
            found = (draws for some in together for draws in joint_means(some))
        for cell in cells:
            if cell.averager is None:
                shape = self._draws, max(self.classes) + 1
                yield Average(np.full(shape, np.nan), "These rows have no weight.")
            else:
                draws = next(found)
                reason = self.beyond_data(cell) or self.past_follow_up(cell, draws[:, 0])
                yield Average(draws, reason, self._misfits(cell, draws))

    def each_of(
        self, cells: Sequence[Cell], work: Callable[[Averager, Sequence[Cell]], Array]
    ) -> Iterator[Array]:
        """Each cell's draws, from `work` on as many of one subgroup at a time as memory allows."""
        response = self.design.response
        width = 50 if isinstance(response, Times) else max(len(response.names), 1)
        length = max(self._draws, len(self.population.table) * bool(self.population.uncertainty))
        size = max(BATCH_NUMBERS // (width * length), MAX_VALUES)
        # A new group has no parents to set.
        for names, alike in groupby(cells, lambda cell: self._with_parents(cell).keys()):
            most = self._setter.most_at_once(names) * len(self.subgroups)
            for batch in batched(alike, int(min(size, most))):
                by_subgroup: dict[Any, list[Cell]] = {}
                for cell in batch:
                    by_subgroup.setdefault(cell.averager, []).append(cell)
                found = {k: iter(work(k, own)) for k, own in by_subgroup.items()}
                yield from (next(found[cell.averager]) for cell in batch)

    def answers(self, average: Average) -> dict[str | None, Answer]:
        """By reported class, or under None for a number."""
        return {name: average.answer(self.gate, code) for code, name in self.classes.items()}

    def versions_of(self, cells: Sequence[Cell]) -> Versions:
        """The rows of cells of one subgroup, which set the same columns."""
        versions = self._versions(self._settings_of(cells))
        return versions.at(cells[0].positions) if self._within else versions

    def beyond_data(self, cell: Cell) -> str:
        assert cell.averager
        rows, settings = cell.averager.rows, self._with_parents(cell)
        if reason := self._reach.of_settings(settings, cell.subgroup, rows):
            return reason
        for reason, is_outlying in self._reach.of_rows(rows, settings):
            if cell.averager.part_of(self.versions_of([cell]), is_outlying) > OUTLYING_PART:
                return reason
        return ""

    def past_follow_up(self, cell: Cell, draws: Array, quantity: Quantity | None = None) -> str:
        """The reason, if a survival curve is read where the table, or a stratum, has no rows."""
        quantity = quantity or self.quantity
        reason = quantity.beyond_data(self.design, draws, self.gate.prob)
        if reason or not (self._follow_up and cell.averager):
            return reason
        rows, time = self.versions_of([cell]).stacked(), quantity.latest_time(draws)
        return self._follow_up.doubt(rows, cell.averager.shares, time, self.quantity.by_cause)

    @cached_property
    def _follow_up(self) -> FollowUp | None:
        return FollowUp.of(self.design)

    @property
    def class_column(self) -> str:
        """A predictor may be called `class` too."""
        return "response class" if "class" in [*self.by, *self._within] else "class"

    @property
    def label(self) -> str:
        return self.quantity.label(self.design, self.estimand)

    def facts(self) -> dict[str, Any]:
        """What a table of its answers says about itself."""
        own = {"prob": self.gate.prob, "quantity": self.label, "averaged": self._description()}
        return self.posterior.annotations | own | {"rows": len(self.population.table)}

    def _misfits(self, cell: Cell, draws: Array) -> dict[int, str]:
        """Only the training rows, just as they are, have a figure of their own."""
        in_training, averager = self.population.in_training, cell.averager
        if cell.settings or in_training is None or self.estimand.groups == "typical":
            return {}
        positions, misfits = in_training[cell.positions], {}
        assert averager
        if averager.shares @ (positions < 0) > MAX_UNKNOWN:
            return {}
        shares = averager.shares[positions >= 0]
        rows = self.design.training
        if not np.array_equal(positions, np.arange(len(rows))):
            rows = rows[positions[positions >= 0]]
        sample = Sample(self.posterior, self.estimand, rows, shares / shares.sum())
        for code in self.classes:
            estimate = float(np.median(draws[:, code]))
            if own := self.quantity.observed(sample, code, estimate):
                misfits[code] = own.against(draws[:, code], sample.shares)
        return misfits

    def _remembered(self, averager: Averager, cells: Sequence[Cell]) -> Array:
        if not self._is_training or len(cells) > MAX_VALUES:
            return self.quantity.of(averager, self.versions_of(cells))
        rows = self.population.description, *self._within, *cells[0].subgroup.values()
        key = self.quantity, averager.estimand, averager.draws, rows, self._settings_of(cells)
        kept = _averages.setdefault(self.posterior, {})
        if (draws := kept.pop(key, None)) is None:
            draws = self.quantity.of(averager, self.versions_of(cells))
            draws.setflags(write=False)
        kept[key] = draws
        for oldest in list(kept)[:-KEPT]:
            kept.pop(oldest, None)
        return draws

    def _settings_of(self, cells: Sequence[Cell]) -> Hashable:
        return tuple(tuple(self._with_parents(cell).items()) for cell in cells)

    def _description(self) -> str:
        text = f"Each is averaged over {self.population.description}"
        if self._within:
            text += f" that share its {listing(self._within)}"
        held = [f"{name!r} at {value}" for name, value in self._at.items()]
        if varied := [name for name in self._set if name not in self._at]:
            held.insert(0, f"{listing(varied)} set as shown")
        text += f", with {' and '.join(held)} on all of them." if held else "."
        if self._parents.lookups:
            text += f" A group keeps its own {listing(self._parents.lookups)}."
        if replaced := self.estimand.replaced_columns(self.design):
            who = "a typical one" if self.estimand.groups == "typical" else "the whole population"
            text += f" Of {listing(replaced)}, it is for {who}."
        return text

    def _chosen_rows(
        self, source: pd.DataFrame | None, weights: str | None, limit: int | None, parents: Parents
    ) -> Population:
        design, column = self.design, None if weights == "equal" else weights
        unneeded = [k for k in self.estimand.unneeded_columns(design) if k not in self._within]
        carried = [k for k, (key, _) in parents.lookups.items() if set(key) <= set(self._set)]
        ignored = list(dict.fromkeys([*self._set, *unneeded, *carried]))
        exposures = [name for name in pooled_by(self.posterior) if name in self._at]
        if source is None:
            population = Population.of_training(self.posterior, column, limit, exposures)
            first = np.zeros(len(population.table), int)
            table = population.table.assign(**{k: design.used[k].array[first] for k in unneeded})
            population = replace(population, table=table)
        else:
            source = with_parents(design, source, parents, ignored)
            population = Population.of_rows(self.posterior, source, column, ignored, exposures)
            table = population.table
            warn_of_reach(self.posterior, design.encode(table, {}), table)
        if not population.weights.sum():
            raise InputError("The weights add up to zero.")
        if weights != "equal":
            return population
        grid = population.balanced(self._within, [*ignored, *self._parents.lookups])
        table = with_parents(design, grid.table, self._parents, ignored)
        return replace(grid, table=design.as_typed(table, list(table)))

    @cached_property
    def _positions(self) -> dict[Any, Array]:
        """Of each subgroup's rows."""
        table, source = self.population.table, self.population.source
        if not self._within:
            return {(): np.arange(len(table))}
        columns = {
            name: column_of(table if name in table else source, name, self._is_training)
            for name in self._within
        }
        return pd.DataFrame(columns).groupby(self._within, dropna=False).indices

    def _with_parents(self, cell: Cell) -> dict[str, Any]:
        """A cell's settings as typed values, and those that its groups imply."""
        typed = {name: self._typed_value(name, value) for name, value in cell.settings.items()}
        return self._parents.given(typed) | typed

    def _check_columns(self) -> None:
        for name in self._set:
            require_choice("predictor", name, self.design.formula.predictor_columns)
        named = [*self._set, *self._within]
        if twice := {name for name in named if named.count(name) > 1}:
            raise InputError(
                f"{listing(twice)} is named twice. A column is set or split, not both."
            )


def levels_of(design: Design, name: str) -> Sequence[Any]:
    """The values that a column is set to in turn."""
    values = distinct_values(design, name)
    if len(values) > MAX_VALUES and not has_levels(design, name):
        raise InputError(
            f"{name!r} is a number with {len(values):,} values, too many to go through. Choose "
            f"some with at={{{name!r}: value}} or values=(a, b), or use bz.partial_dependence."
        )
    return values


def listed(columns: Columns) -> list[str]:
    return [columns] if isinstance(columns, str) else list(columns or ())


def row_limit(posterior: FormulaPosterior) -> int:
    return posterior.predictor.averaged_rows or MAX_ROWS
