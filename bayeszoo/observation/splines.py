"""Rising linear splines that are zero at the middle knot, and take the next slope at each."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pytensor.tensor as pt

from bayeszoo.data.times import PIECES
from bayeszoo.graphs.graph import Tensor

type Spline = Pieces | Lines

MIDDLE = (PIECES - 1) // 2  # that knot's position, and that of the piece which it ends


@dataclass(frozen=True)
class Pieces:
    """A sum over the pieces, so each knot and slope may be anything that broadcasts."""

    knots: Sequence[Tensor]
    slopes: Sequence[Tensor]

    def at(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The height, and the log of the slope."""
        knots, height, slope = self.knots, 0, 0
        for start, end, own in zip([-np.inf, *knots], [*knots, np.inf], self.slopes, strict=True):
            height += own * (pt.clip(x, start, end) - pt.clip(knots[MIDDLE], start, end))
            slope += own * ((x > start) & (x <= end))
        return height, pt.log(slope)

    def inverse(self, height: Tensor) -> Tensor:
        knots, slopes = self.knots, self.slopes
        tops = {MIDDLE: 0.0}
        for k in range(MIDDLE + 1, len(knots)):
            tops[k] = tops[k - 1] + slopes[k] * (knots[k] - knots[k - 1])
        for k in reversed(range(MIDDLE)):
            tops[k] = tops[k + 1] - slopes[k + 1] * (knots[k + 1] - knots[k])
        x = knots[0] + (height - tops[0]) / slopes[0]
        for k, knot in enumerate(knots):
            x = pt.switch(height > tops[k], knot + (height - tops[k]) / slopes[k + 1], x)
        return x


@dataclass(frozen=True)
class Lines:
    """The same at one draw, where each slope has its place in one vector of `shapes`.

    Each row looks up the line of its own piece. Which that is depends on the data alone.

    Attributes:
        knots: As (knot, stratum).
        places: As (piece, stratum).
    """

    knots: Tensor
    shapes: Tensor
    places: Tensor
    strata: Tensor | int

    def at(self, x: Tensor) -> tuple[Tensor, Tensor]:
        piece = (x[..., None] > self.knots.T[self.strata]).sum(axis=-1)
        cell = piece * self.knots.shape[1] + self.strata
        place = self.places.ravel()[cell]
        return self._levels[cell] + self.shapes[place] * x, pt.log(self.shapes)[place]

    def inverse(self, height: Tensor) -> Tensor:
        knots, slopes = self.knots[:, self.strata], self.shapes[self.places[:, self.strata]]
        pieces = Pieces([knots[k] for k in range(PIECES - 1)], [slopes[k] for k in range(PIECES)])
        return pieces.inverse(height)

    @cached_property
    def _levels(self) -> Tensor:
        """Lines meet at a knot, so there the level changes by the knot times the slope's fall."""
        knots, slopes, passed = self.knots, self.shapes[self.places], np.tri(PIECES, PIECES - 1, -1)
        changes = pt.as_tensor(passed - passed[MIDDLE]) @ ((slopes[:-1] - slopes[1:]) * knots)
        return (changes - slopes[MIDDLE] * knots[MIDDLE]).ravel()
