"""`rw(time)`: a level, or with `order=2` a slope, that changes by a normal amount at each step.

A walk is the running sum of those changes, taken `order` times, less the level or the line that
its fixed parts supply. The changes are independent and alike, and so is any rotation of them. The
one that is sampled makes the walk's columns orthogonal on the training rows. That basis is
dense, so a long walk is a field of its levels instead.
"""

import ast
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm

from bayeszoo._support import limits
from bayeszoo._support.arrays import Array
from bayeszoo.data.rows import Rows
from bayeszoo.data.schema.calendar_codes import code_of
from bayeszoo.data.terms import Terms
from bayeszoo.errors import InputError, listing
from bayeszoo.formula.expressions import Expression
from bayeszoo.formula.functions import Function
from bayeszoo.formula.groups import codes_among, group_names
from bayeszoo.formula.special import Evaluated, Ordering
from bayeszoo.priors.resolved import PRIOR_WIDTH, ResolvedPrior
from bayeszoo.properties import Property
from bayeszoo.terms.autoregressive import step_of_dates, step_of_numbers
from bayeszoo.terms.base import Context, Term
from bayeszoo.terms.latent import Latent
from bayeszoo.terms.walk_coefficients import Changes, Levels, along, nearest_two
from bayeszoo.terms.walk_precision import Steps, level_and_line

# In the training rows, over all the series.
MAX_STEPS, MAX_DENSE_STEPS = 20_000, 1_000
MAX_LONG_SERIES = 100  # each costs a field one more solve, or two
MAX_HORIZON = 5_000
# The commonest gap is cut into at most so many steps, which lets a month's be cut into days.
MAX_CUTS = 31


class RandomWalk(Term):
    """One walk, or one for each level of `by`, all with the same standard deviation.

    Attributes:
        step, slack, unit: As those of `Autoregressive`.
    """

    function, stem, is_curve, is_local = "rw", "walk", True, True
    evaluation = Function(lambda time, /, *, order=1, by=None: time)
    properties = Property.TRUE_LIKELIHOOD | Property.INDEPENDENT_ROWS | Property.PARAMETRIC

    @property
    def time(self) -> Expression:
        return self.call.arguments[0]

    @property
    def order(self) -> int:
        match given.tree if (given := self.option("order")) else ast.Constant(1):
            case ast.Constant(1):
                return 1
            case ast.Constant(2):
                return 2
        raise InputError(f"In {self.label}, order must be 1, for a level, or 2, for a trend.")

    @property
    def predictors(self) -> list[Expression]:
        return [self.time]

    @property
    def fixed_parts(self) -> list[tuple[Expression, ...]]:
        """What the changes say nothing of: each series' level, and under order 2 its line."""
        lines = [(self.time,)] if self.order == 2 else []
        if self.by is None:
            return [*lines]
        return [*lines, (self.by,), *((*line, self.by) for line in lines)]

    @property
    def reading(self) -> str:
        what = "the level" if self.order == 1 else "the slope per step"
        text = f"sd({self.label}) is how much {what} changes in one step, which is {self.unit}."
        if self.order == 2:
            text += f" The coefficient of {self.time.label} is the slope of the straight part."
        return text

    def learn(self, training: Evaluated) -> None:
        times, by = training.vector(self.call), self._by(training)
        codes, self._names = group_names([by])
        if self.by and not isinstance(by, pd.Categorical) and len(self._names) > 2:
            raise InputError(
                f"In {self.label}, by= takes levels. If these numbers name series, write "
                f"by=C({self.by.source})."
            )
        seen = [np.unique(times[codes == k], return_counts=True) for k in range(len(self._names))]
        if sum(max(len(own) - self.order, 0) for own, _ in seen) < 2:
            raise InputError(f"{self.label} needs a series with {self.order + 2} or more times.")
        state = training.transforms.setdefault(self.label, {})
        if not state:
            state.update(self._grid(training, np.concatenate([np.diff(own) for own, _ in seen])))
        self.step, self.slack, self.unit = state["step"], state["slack"], state["unit"]

        steps = [np.r_[0, np.round(np.diff(own) / self.step).cumsum()] for own, _ in seen]
        advice = f"A step is {self.unit}. Round the times to a longer one, or use s()."
        count = sum(own[-1] + 1 for own in steps)
        self._is_long = count > MAX_DENSE_STEPS or count * len(training) > limits.DESIGN_CELLS
        limits.require_within(MAX_STEPS, count, f"Steps in {self.label}", advice)
        counts = [np.bincount(at.astype(int), n) for at, (_, n) in zip(steps, seen, strict=True)]
        self._series = [_Series(own, at) for (own, _), at in zip(seen, steps, strict=True)]
        squares = self._learn_levels(counts) if self._is_long else self._learn_basis(counts, state)
        self._height = float(np.sqrt(squares / len(training)))

    def _learn_basis(self, counts: list[Array], state: dict[str, Any]) -> float:
        """Returns the walk's variance at unit changes, summed over the rows."""
        walks = [_centred_walk(own, self.order) for own in counts]
        # Saved, because another machine may choose other eigenvectors, and so misread the draws.
        if "rotations" not in state:
            pairs = zip(walks, counts, strict=True)
            state["rotations"] = [np.linalg.eigh(w.T * n @ w)[1].ravel().tolist() for w, n in pairs]
        turned = zip(walks, state["rotations"], strict=True)
        self._bases = [walk @ np.reshape(rotation, walk.shape) for walk, rotation in turned]
        return sum(n @ np.square(w).sum(axis=1) for w, n in zip(walks, counts, strict=True))

    def _learn_levels(self, counts: list[Array]) -> float:
        """The same."""
        advice = "Fit fewer at once, or round the times to a longer step."
        limits.require_within(
            MAX_LONG_SERIES, len(counts), f"Series in a long {self.label}", advice
        )
        self._precision = Steps(counts, self.order)
        return self._precision.squares

    def encode(self, rows: Evaluated) -> dict[str, Array]:
        # A slope is found by nudging the time, which rounding would undo.
        return self._arrays(rows, slack=0)

    def observed(self, rows: Evaluated) -> dict[str, Array]:
        return self._arrays(rows, self.slack)

    def ordering(self, arrays: Mapping[str, Array]) -> Ordering:
        return Ordering(arrays[f"{self.name}_series"], arrays[f"{self.name}_time"] / self.step)

    def effects(self, context: Context) -> list[Latent]:
        # The prior is on the height of the whole walk, so it means the same for any step or order,
        # as with `scale.model` in R-INLA (novica.github.io/rinla/articles/scale-model.html).
        # A walk that keeps turning back needs far larger changes, hence the heavy tail.
        scale = PRIOR_WIDTH * context.spread / self._height
        usual = ResolvedPrior(pm.HalfStudentT, {"nu": 3.0, "sigma": scale})
        title = self.label + context.ending
        sd = context.chosen_sd(f"sd({title})") or usual
        self._coefficients: Changes | Levels
        if self._is_long:
            field = self.name, title, self._precision, context.classes
            self._coefficients = Levels.of(*field, sd, order=self.order)
        else:
            shape = range(self._size), ["weight"], context.classes
            self._coefficients = Changes(
                self.name, title, *shape, [sd], np.eye(1), order=self.order
            )
        return [self._coefficients]

    def curve(self, rows: Rows, draws: Mapping[str, Array]) -> Array:
        return self._coefficients.heights(draws, rows)

    def doubts(self, rows: Rows, terms: Terms) -> str:
        places = rows.arrays[f"{self.name}_place"]
        if (np.abs(places - places.round()) <= self.slack).all():
            return ""
        return (
            f"Some times lie between the steps of {self.label}, where a step is {self.unit}. It "
            "is taken to run straight between steps, so those intervals may be too narrow."
        )

    @property
    def _size(self) -> int:
        return sum(series.size for series in self._series)

    def _arrays(self, rows: Evaluated, slack: float) -> dict[str, Array]:
        """`beyond` is how many steps a row lies after its series, or if negative before it."""
        times, codes = rows.vector(self.call), codes_among(self._names, [self._by(rows)])
        if (codes < 0).any():
            raise InputError(
                f"{self.label} knows only the series that it was fitted to, "
                f"{listing(self._names)}. Nothing says what level another has."
            )
        places = np.zeros(len(rows))
        for code, series in enumerate(self._series):
            places[codes == code] = series.places(times[codes == code], self.step, slack)
        inside = places.clip(0, np.array([series.size - 1 for series in self._series])[codes])
        beyond = places - inside
        what, advice = f"Steps beyond the data in {self.label}", f"A step is {self.unit}."
        limits.require_within(MAX_HORIZON, np.abs(beyond).max(initial=0), what, advice)
        # With no more changes, a level stays where it is, and a trend goes straight on.
        arrays = self._columns(codes, inside if self.order == 1 else places)
        arrays |= {"series": codes, "time": times, "place": places, "beyond": beyond}
        return {f"{self.name}_{part}": array for part, array in arrays.items()}

    def _columns(self, codes: Array, places: Array) -> dict[str, Array]:
        starts = np.cumsum([0, *(series.size for series in self._series)])
        if self._is_long:
            steps, shares = nearest_two(np.diff(starts)[codes], places)
            steps, field = steps + starts[codes, None], self._precision
            units, weights = field.units[steps], shares[..., None] * field.shares[steps]
            shape = len(codes), 2 * units.shape[2]
            return {"units": units.reshape(shape).astype(float), "weights": weights.reshape(shape)}
        basis = np.zeros((len(codes), self._size))
        for code, own in enumerate(self._bases):
            span = slice(*starts[code : code + 2])
            basis[codes == code, span] = along(own, places[codes == code])
        return {"basis": basis}

    def _by(self, rows: Evaluated) -> Any:
        return rows.vector(self.by) if self.by else np.full(len(rows), "")

    def _grid(self, training: Evaluated, gaps: Array) -> dict[str, Any]:
        """The commonest gap, or else its longest whole part that all the gaps are multiples of."""
        name = self.time.label
        is_date = self.time.is_column and training.table[name].dtype.kind == "M"
        is_number = self.time.is_column and not is_date
        if is_number and (code := code_of(training.vector(self.call), name)):
            raise InputError(
                f"{name!r} holds dates in the form {code}, which jump at each new year. Give "
                "dates, or count the periods 1, 2, 3 and so on. If they are plain numbers, write "
                f"rw(I({self.time.source}))."
            )

        def grid_of(gaps: Array) -> dict[str, Any]:
            return step_of_dates(gaps) if is_date else step_of_numbers(gaps, name)

        commonest = grid_of(gaps)
        for cuts in range(1, MAX_CUTS + 1):
            grid = grid_of(np.array([commonest["step"] / cuts])) if cuts > 1 else commonest
            steps = gaps / grid["step"]
            if (np.abs(steps - steps.round().clip(min=1)) <= grid["slack"]).all():
                return grid
        raise InputError(
            f"{self.label} moves in equal steps, but the times lie on no grid: their gaps are not "
            f"all multiples of the commonest, {commonest['unit']}, or of a whole part of it. Round "
            f"the times, or use s({self.time.source})."
        )


@dataclass(frozen=True, eq=False)
class _Series:
    """One walk's distinct training times, and the step that each is at."""

    times: Array
    steps: Array

    @property
    def size(self) -> int:
        return int(self.steps[-1]) + 1

    def places(self, times: Array, step: float, slack: float) -> Array:
        """In steps from the first time. Counting from the nearest ones lets no rounding add up."""
        inside = times.clip(self.times[0], self.times[-1])
        places = np.interp(inside, self.times, self.steps) + (times - inside) / step
        return np.where(np.abs(places - places.round()) <= slack, places.round(), places)


def _centred_walk(counts: Array, order: int) -> Array:
    """As (step, change), with almost no level or line left over the rows that the steps have.

    With none at all, the fixed parts would be known ever better as the noise neared zero: a funnel
    that stalls samplers. So each keeps the part that noise as large as one change would give it.
    """
    walk = np.eye(len(counts))[:, order:]
    for _ in range(order):
        walk = walk.cumsum(axis=0)
    free = level_and_line(counts, order)
    return np.c_[free, walk - free @ (free.T * counts @ walk)]
