"""An entry of the study, and the true values of one simulation. No code of bayeszoo runs here."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import product
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

NODES, WEIGHTS = special.roots_hermitenorm(31)


@dataclass(frozen=True)
class Entry:
    """A true process, and the model that is fitted to it.

    Attributes:
        design: What is awkward or special about it, for the table.
        rows: Makes the predictors from a generator. Averages are over these rows, by their `share`
            if they have one. Those marked `unseen` are kept from the model, to be predicted.
        law: The response's distribution, from the columns as attributes.
        answers: The questions to ask, by their heading in the table.
        effects: Standard normal columns to add, each with the column of groups that share a value.
            One that the rows bring is kept.
        recorded: Turns the rows into the table that the model sees.
        estimate: What the model estimates of a row's distribution.
        few_groups: Whether so few groups explain intervals that always cover.
    """

    design: str
    model: Any
    rows: Callable
    law: Callable
    answers: Mapping[str, Callable]
    effects: Mapping[str, str] = field(default_factory=dict)
    recorded: Callable = lambda rng, rows: rows
    estimate: Callable = lambda law: law.mean()
    few_groups: bool = False

    def simulate(self, rng):
        rows = self.rows(rng)
        for name, groups in self.effects.items():
            codes, levels = pd.factorize(rows[groups])
            rows[name] = rows[name] if name in rows else rng.normal(size=len(levels))[codes]
        law, quantile = self.law(_columns(rows)), special.ndtr(rows["noise"].to_numpy())
        if "entry" in rows:  # only those who lasted until their entry are seen
            quantile = 1 - (1 - quantile) * law.sf(rows["entry"])
        rows["y"] = law.ppf(quantile)
        if "unseen" not in rows:
            return Truth(self, rows), self.recorded(rng, rows)
        seen, unseen = rows[~rows["unseen"]], rows[rows["unseen"]]
        return Truth(self, seen, Truth(self, unseen)), self.recorded(rng, seen)


@dataclass(frozen=True, eq=False)
class Truth:
    entry: Entry
    rows: pd.DataFrame
    unseen: "Truth | None" = None

    def where(self, **values):
        """Of the rows that have these values."""
        return Truth(self.entry, self.rows[self.rows[list(values)].eq(values).all(axis=1)])

    def each(self, quantity=None, *, population=True, **at):
        """A quantity of each row's law, averaged over all possible groups or in the row's own."""
        quantity, columns = quantity or self.entry.estimate, _columns(self.rows, **at)
        if not (population and self.entry.effects):
            return quantity(self.entry.law(columns))
        grid = np.array(list(product(range(len(NODES)), repeat=len(self.entry.effects))))
        for name, positions in zip(self.entry.effects, grid.T, strict=True):
            setattr(columns, name, NODES[positions, None])
        weights = WEIGHTS[grid].prod(axis=1)
        return np.tensordot(weights / weights.sum(), quantity(self.entry.law(columns)), 1)

    def average(self, quantity=None, **options):
        return np.average(self.each(quantity, **options), axis=0, weights=self.rows.get("share"))


def _columns(rows, **at):
    arrays = {name: column.to_numpy() for name, column in rows.items()}
    return SimpleNamespace(**arrays | {k: np.broadcast_to(v, len(rows)) for k, v in at.items()})
