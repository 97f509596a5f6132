"""What "no effect" means for a claim: the nearest truths at which it is only just false.

That is where a false success is likeliest. For `b > -0.2` it is b = −0.2, and not b = 0. One label
of each comparison is moved until its two sides are equal, and the others keep their truth.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice, product
from numbers import Real
from typing import Any

import numpy as np
from scipy import optimize

from bayeszoo._support.arrays import Array
from bayeszoo._support.text import series
from bayeszoo.errors import InputError
from bayeszoo.formula.hypotheses import Hypothesis
from bayeszoo.planning.success import Success, Values

MOST_SCENARIOS = 4
ROUNDING, NUDGE = 1e-9, 1e-6
# Such a label is moved only if no other will do, since it is seldom what a treatment changes.
BACKGROUND = re.compile(r"Intercept|\bsigma\b|^(sd|cor)\(")
STEPS = np.geomspace(1e-9, 1e12, 211)


class NoBoundaryError(InputError):
    """No truth was found at which the claim is only just false."""


@dataclass(frozen=True)
class Scenario:
    """A change to the truth: labels that are `held`, or else `solved` for in each study.

    Attributes:
        solved: Each label, with the quantity that it is to make zero.
    """

    held: Values = field(default_factory=dict)
    solved: tuple[tuple[str, Hypothesis], ...] = ()

    def solution(self, truth: Values) -> dict[str, float]:
        found: dict[str, float] = {}
        for label, quantity in self.solved:
            if (root := _nearest_root(quantity, label, {**truth, **found})) is None:
                raise NoBoundaryError(f"No value of {label!r} gives {quantity.text}.")
            found[label] = root
        return found

    def __str__(self) -> str:
        held = [f"{label} = {value + 0.0:.6g}" for label, value in self.held.items()]
        solved = [f"{k} set in each study so that {quantity.text}" for k, quantity in self.solved]
        return series(held + solved)


def stated(null: Any) -> list[Scenario]:
    changes = list(null) if isinstance(null, list | tuple) else [null]
    if not (changes and all(isinstance(change, Mapping) and change for change in changes)):
        raise InputError(
            "null takes the labels that differ from the truth under no effect, as in "
            f"{{'arm[T.b]': 0}}, or a list of such, or False to skip it. It cannot take {null!r}."
        )
    if len(changes) > MOST_SCENARIOS:
        raise InputError(f"null takes at most {MOST_SCENARIOS} scenarios, not {len(changes)}.")
    for label, value in chain(*(change.items() for change in changes)):
        if isinstance(value, bool) or not (isinstance(value, Real) and np.isfinite(float(value))):
            raise InputError(f"In null, {label!r} must be a finite number, not {value!r}.")
    return [Scenario({label: float(value) for label, value in c.items()}) for c in changes]


def derived(success: Success, truths: Sequence[Values]) -> list[Scenario]:
    """A scenario for each way in which success can be only just false, given some true values."""
    ways = [way for claim in success.claims for way in claim.boundaries(MOST_SCENARIOS + 1)]
    if len(ways) > MOST_SCENARIOS:
        raise NoBoundaryError(f"The claim can be false in more than {MOST_SCENARIOS} ways.")
    scenarios = (_scenario(success, way, truths) for way in ways)
    return list({str(scenario): scenario for scenario in scenarios}.values())


def require_refutable(success: Success, truth: Values) -> None:
    """A claim that is false at one point alone, as `abs(b) > 0` is, is certain in every study."""
    try:
        edges = [scenario.held for scenario in derived(success, [truth])]
    except NoBoundaryError:
        return
    if all(success.margin(near) > 0 for edge in edges for near in _around(edge, truth)):
        raise InputError(
            "success is true on both sides of no effect, so every study would succeed. For a "
            "two-sided test at 0.05, claim the side that you expect, with level=0.975."
        )


def _around(edge: Values, truth: Values) -> Iterator[Values]:
    """A little to either side of each label's edge."""
    steps = {k: NUDGE * (max(abs(at), abs(truth[k])) or NUDGE) for k, at in edge.items()}
    for signs in islice(product((-1, 1), repeat=len(edge)), 2**10):
        yield {**truth} | {
            k: edge[k] + sign * steps[k] for k, sign in zip(edge, signs, strict=True)
        }


def _scenario(success: Success, way: Sequence[Hypothesis], truths: Sequence[Values]) -> Scenario:
    scenario = Scenario()
    for quantity in way:
        scenario = _extended(scenario, quantity, truths)
    solutions = [scenario.solution(truth) for truth in truths]
    for truth, solution in zip(truths, solutions, strict=True):
        size = max(1, *map(abs, solution.values()))
        if not success.margin({**truth, **solution}) <= ROUNDING * size:
            raise NoBoundaryError("Its comparisons could not all be made false together.")
    return Scenario(solutions[0]) if all(s == solutions[0] for s in solutions) else scenario


def _extended(scenario: Scenario, quantity: Hypothesis, truths: Sequence[Values]) -> Scenario:
    """With the first label that can make this quantity zero under all the truths."""
    for label in quantity.labels:
        if np.isnan(truths[0].get(label, np.nan)):
            raise NoBoundaryError(f"The truth has no value for {label!r}.")
    settled = {label for _, earlier in scenario.solved for label in earlier.labels}

    def reluctance(label: str) -> tuple[bool, ...]:
        is_background = bool(BACKGROUND.search(label))
        return label in settled, is_background, not _is_effect(quantity, label, truths[0])

    for label in sorted(quantity.labels, key=reluctance):
        longer = Scenario(solved=(*scenario.solved, (label, quantity)))
        try:
            for truth in truths:
                longer.solution(truth)
        except NoBoundaryError:
            continue
        return longer
    raise NoBoundaryError(f"No one label could be moved so that {quantity.text}.")


def _is_effect(quantity: Hypothesis, label: str, truth: Values) -> bool:
    """Whether the comparison turns as this label goes to zero, which a covariate's seldom does."""
    both = {name: np.full(2, truth[name]) for name in quantity.labels}
    both[label][1] = 0
    return bool(np.prod(np.asarray(quantity.values(both))) <= 0)


def _nearest_root(quantity: Hypothesis, label: str, truth: Values) -> float | None:
    known = {name: np.asarray(truth[name]) for name in quantity.labels}

    def at(values: Array | float) -> Array:
        return np.asarray(quantity.values(known | {label: np.asarray(values)}))

    start, steps = truth[label], np.r_[0, -STEPS, STEPS]
    grid = np.union1d(steps, start + steps * (abs(start) or 1))
    signs = np.sign(heights := at(grid))
    # A run of zeros is an underflow, as of exp(b), and a change of sign may be a pole.
    is_zero = (signs[1:-1] == 0) & (signs[:-2] != 0) & (signs[2:] != 0)
    roots = grid[1:-1][is_zero].tolist()
    for k in np.flatnonzero((signs[:-1] * signs[1:] < 0) & np.isfinite(heights[:-1] + heights[1:])):
        root = optimize.brentq(at, grid[k], grid[k + 1], xtol=1e-300, disp=False)
        if abs(at(root)) <= np.abs(heights[k : k + 2]).min():
            roots.append(float(f"{root:.12g}"))
    return min(roots, key=lambda root: abs(root - start), default=None)
