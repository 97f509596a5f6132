"""Draws from a normal approximation, for checks that need only a posterior's place and width."""

from collections.abc import Iterator

import numpy as np

from bayeszoo._support.arrays import Array
from bayeszoo.graphs.native.routine import LANES
from bayeszoo.graphs.native.tape import UnsuitableError
from bayeszoo.samplers.laplace.approximation import Approximation
from bayeszoo.samplers.laplace.split import Split
from bayeszoo.samplers.modes import find_modes
from bayeszoo.samplers.target import Target

DRAWS = 1000
FIELD_BATCHES = 16  # each costs a factorisation


def rough_draws(target: Target, rng: np.random.Generator) -> Iterator[dict[str, Array]]:
    """In batches, since a field's are large. There are none if there is no approximation."""
    if structure := target.given.latent_gaussian:
        plain = target.in_pymc_coordinates()
        try:
            approximation = Approximation(Split(plain, structure()), rng)
        except (np.linalg.LinAlgError, UnsuitableError):
            return
        given = approximation.conditionals(LANES)
        for _ in range(FIELD_BATCHES):
            yield plain.named(approximation.points(given, rng))
    elif (mode := find_modes(target)[0]).is_peak:
        steps = rng.standard_normal((DRAWS, len(mode.point))) @ mode.root.T
        yield target.named(mode.point + steps)
