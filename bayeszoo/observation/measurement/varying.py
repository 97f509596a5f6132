"""How the true values may vary with a group term or a smooth: by effects that share one scale."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pytensor
import pytensor.tensor as pt

from bayeszoo._support.arrays import Array
from bayeszoo.graphs.graph import Tensor


@dataclass(frozen=True)
class Varying(ABC):
    """So many effects, for the term whose arrays start with this name."""

    name: str
    size: int

    plural: ClassVar[str]

    @abstractmethod
    def columns(self, arrays: Mapping[str, Array]) -> Array:
        """Those of the training rows, whose squares add up to one in a typical row."""

    @abstractmethod
    def moments(self, values: Mapping[str, Tensor], effects: Tensor, sd: Tensor) -> tuple[Any, Any]:
        """What it adds to each row's mean and variance. `effects` run along their last axis."""

    def own_arrays(self, arrays: Mapping[str, Any]) -> dict[str, Any]:
        """What `moments` reads beside these arrays of the rows."""
        return {}


class AlongBasis(Varying):
    plural = "the smooths"

    def columns(self, arrays: Mapping[str, Array]) -> Array:
        return arrays[f"{self.name}_basis"]

    def moments(self, values: Mapping[str, Tensor], effects: Tensor, sd: Tensor) -> tuple[Any, Any]:
        return effects @ values[f"{self.name}_basis"].T, 0.0


@dataclass(frozen=True)
class ByGroup(Varying):
    """One of a group term's effects, on its column less `centre`, in units of `scale`."""

    effect: int
    centre: float
    scale: float

    plural = "the groups"

    def columns(self, arrays: Mapping[str, Array]) -> Array:
        is_own = arrays[f"{self.name}_codes"][:, None] == np.arange(self.size)
        column = (arrays[f"{self.name}_values"][:, self.effect] - self.centre) / self.scale
        return is_own * column[:, None]

    def moments(self, values: Mapping[str, Tensor], effects: Tensor, sd: Tensor) -> tuple[Any, Any]:
        """A new group's effect is unknown, and so adds to the variance."""
        codes = values[f"{self.name}_fitted"].astype("int64")
        centre, scale = map(pytensor.shared, (self.centre, self.scale))
        column = (values[f"{self.name}_values"][:, self.effect] - centre) / scale
        known = effects[..., pt.maximum(codes, 0)] * column * (codes >= 0)
        return known, (sd * column) ** 2 * (codes < 0)

    def own_arrays(self, arrays: Mapping[str, Any]) -> dict[str, Any]:
        """A predictor renumbers the codes. Rows that bring effects of their own are in no group."""
        codes = arrays[f"{self.name}_codes"]
        return {f"{self.name}_fitted": 0 * codes - 1 if f"{self.name}_given" in arrays else codes}
