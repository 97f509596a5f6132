"""Coordinates in which the shapes of a Cox model's baselines are nearly normal.

A shape s that rests on d events has about the likelihood sᵈ exp(−c s), which is a gamma's. Its log
is skewed, and over many shapes no normal proposal fits. A gamma's cube root is close to normal, as
in Wilson and Hilferty's approximation. So samplers move x, where

    ∛s = softplus(k (1 + x / 3)) / k,

which is 1 + x / 3 for all but the least shapes. One that is left to its prior keeps its log.
"""

import numpy as np
import pytensor
import pytensor.tensor as pt

from bayeszoo._support.arrays import Array
from bayeszoo.data.hazards.baselines import TimesByBaseline, strata_of
from bayeszoo.data.rows import Rows
from bayeszoo.data.times import typical_times
from bayeszoo.graphs.graph import Tensor
from bayeszoo.graphs.problem import Reparameterisation

SHARPNESS = 10.0  # k
FEWEST_EVENTS = 3


def as_cube_roots(stand_in: Tensor, response: TimesByBaseline, rows: Rows) -> Reparameterisation:
    """For the value variable of all the shapes, which holds their logs."""
    is_root = pytensor.shared(_telling_events(response, rows) >= FEWEST_EVENTS)
    steep = SHARPNESS * (1 + pt.switch(is_root, stand_in, 0) / 3)
    log_root = pt.log(pt.softplus(steep) / SHARPNESS)
    log_jacobian = -pt.switch(is_root, log_root + pt.softplus(-steep), 0).sum()
    value = pt.specify_shape(pt.switch(is_root, 3 * log_root, stand_in), stand_in.type.shape)
    return Reparameterisation(stand_in, value, log_jacobian)


def _telling_events(response: TimesByBaseline, rows: Rows) -> Array:
    """For each shape. An interval from zero, or one that no row outlasts, leaves a slope open."""
    counts = np.zeros(1 + max(max(own.shapes) for own in response.baselines))
    by_cause, strata = response.by_cause(rows), strata_of(rows)
    for baseline in response.baselines:
        own, is_in = by_cause[baseline.cause], strata == baseline.stratum
        is_outlasted = own.arrays["until"] <= own.response[is_in].max(initial=0)
        times = typical_times(own)[0][is_in & is_outlasted & (own.response > 0)]
        pieces = np.searchsorted(baseline.knots, np.log(times))
        counts += np.bincount(np.take(baseline.shapes, pieces), minlength=len(counts))
    return counts
