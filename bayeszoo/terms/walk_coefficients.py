"""A random walk's coefficients: rotated changes if it is short, and a field of levels if long."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bayeszoo._support.arrays import Array
from bayeszoo.data.rows import Rows
from bayeszoo.terms.field import Field
from bayeszoo.terms.latent import BasisWeights, Latent


@dataclass(frozen=True, eq=False, kw_only=True)
class Changes(BasisWeights):
    """The rotated changes within the training times. Those beyond are drawn when rows need them."""

    order: int

    @property
    def is_linear(self) -> bool:
        return False

    def select(self, draws: Mapping[str, Array], rows: Rows) -> dict[str, Array]:
        if not rows.arrays[f"{self.name}_beyond"].any():
            return {}
        places, further = _beyond(self, self.order, draws, rows)
        columns = places[:, None] == np.arange(further.shape[1])
        return {
            f"{self.name}_basis": np.hstack([rows.arrays[f"{self.name}_basis"], columns]),
            self.name: np.hstack([draws[self.name], further]),
        }

    def heights(self, draws: Mapping[str, Array], rows: Rows) -> Array:
        """As (draw, row, class)."""
        arrays = {**draws, **rows.arrays, **self.select(draws, rows)}
        return arrays[f"{self.name}_basis"] @ arrays[self.name]


@dataclass(frozen=True, eq=False, kw_only=True)
class Levels(Field):
    """What makes up the level at each step within the training times."""

    order: int

    def select(self, draws: Mapping[str, Array], rows: Rows) -> dict[str, Array]:
        """Only the steps that these rows take, and then those beyond the training times."""
        units, weights = (rows.arrays[f"{self.name}_{part}"] for part in ("units", "weights"))
        used, units = np.unique(units.astype(int), return_inverse=True)
        places, further = _beyond(self, self.order, draws, rows)
        return {
            f"{self.name}_units": np.c_[units, len(used) + places].astype(float),
            f"{self.name}_weights": np.c_[weights, places >= 0],
            self.name: np.hstack([draws[self.name][:, used], further]),
        }

    def heights(self, draws: Mapping[str, Array], rows: Rows) -> Array:
        arrays = self.select(draws, rows)
        units, weights = (arrays[f"{self.name}_{part}"].T for part in ("units", "weights"))
        values, pairs = arrays[self.name], zip(units.astype(int), weights, strict=True)
        return sum((values[:, at] * share[:, None] for at, share in pairs), start=np.zeros(()))


def along(by_step: Array, places: Array) -> Array:
    """A table's rows at these places, on the line through the nearest two."""
    steps, shares = nearest_two(len(by_step), places)
    return shares[:, :1] * by_step[steps[:, 0]] + shares[:, 1:] * by_step[steps[:, 1]]


def nearest_two(size: int | Array, places: Array) -> tuple[Array, Array]:
    """The steps, and the share of each, both as (place, 2)."""
    lower = np.floor(places).clip(0, np.maximum(size - 2, 0)).astype(int)
    share = places - lower
    return np.c_[lower, np.minimum(lower + 1, size - 1)], np.c_[1 - share, share]


def _beyond(
    term: Latent, order: int, draws: Mapping[str, Array], rows: Rows
) -> tuple[Array, Array]:
    """Each row's place beyond its series, or -1, and what the changes on the way there add up to.

    The latter are (draw, place, class).
    """
    series, beyond = (rows.arrays[f"{term.name}_{part}"] for part in ("series", "beyond"))
    sd = draws[f"{term.name}_sd"].reshape(-1, 1, 1)
    places, values = np.full(len(rows), -1), np.empty((len(sd), 0, term.copies))
    for code, side in np.unique(np.c_[series, np.sign(beyond)][beyond != 0], axis=0):
        is_ahead = (series == code) & (side * beyond > 0)
        horizons, own = np.unique(side * beyond[is_ahead], return_inverse=True)
        # Each end has its own random numbers, taken step by step, so that all rows lie on one
        # path, whichever of them are asked for.
        rng = np.random.default_rng([int(code), int(side > 0), *term.name.encode()])
        path = np.zeros((int(np.ceil(horizons[-1])) + 1, len(sd) * term.copies))
        rng.standard_normal(out=path[1:])
        for _ in range(order):
            path.cumsum(axis=0, out=path)
        reached = along(path, horizons).reshape(len(horizons), len(sd), term.copies)
        places[is_ahead] = values.shape[1] + own
        values = np.hstack([values, sd * reached.swapaxes(0, 1) @ term.class_factor.T])
    return places, values
