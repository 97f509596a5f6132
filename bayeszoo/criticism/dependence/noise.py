"""Residuals that are independent under a right model, and the columns to set them beside."""

import numpy as np
import pandas as pd

from bayeszoo._support.arrays import Array
from bayeszoo.criticism.residuals import of_location
from bayeszoo.criticism.simulation import Simulation
from bayeszoo.data.design import Design
from bayeszoo.data.responses import Counts
from bayeszoo.properties import Property

MOST_SDS = 3


def noise(simulation: Simulation, order: Array) -> Array:
    """The standardised residuals of the training rows at these positions."""
    posterior = simulation.posterior
    if len(simulation.positions) < len(posterior.design.training):  # a sample has no neighbours
        simulation, order = Simulation(posterior, order), np.arange(len(order))
    if posterior.has(Property.FULL_DISTRIBUTION) and not posterior.design.response.discrete:
        return simulation.scores[order]
    (residuals,) = of_location(simulation)
    values = (residuals.values / residuals.unit)[order]
    if isinstance(posterior.design.response, Counts):  # one huge count would hide all the rest
        return values.clip(max=values.mean() + MOST_SDS * values.std())
    return values


def has_unordered_classes(design: Design) -> bool:
    return len(design.response.names) > 2 and not design.classes.ordered


def with_unused(design: Design) -> pd.DataFrame:
    """The training rows, with any unused columns that say where, when or whose they are."""
    used, unused = design.used.reset_index(drop=True), design.whereabouts.unused
    return used if unused.empty else used.join(unused[design.complete].reset_index(drop=True))


def alikeness(simulation: Simulation, products: Array, squares: Array) -> float:
    """From the products of neighbours' residuals, a score that is standard normal if independent.

    Args:
        squares: Those of all the residuals.
    """
    score = products.sum() / (squares.mean() * np.sqrt(len(products)))
    if simulation.posterior.design.response.discrete:  # or one pair of rare events would suffice
        score = min(score, products.sum() / np.linalg.norm(products))
    return float(score)
