"""Survival curves at several times, and the median time that a curve implies."""

from collections.abc import Sequence

import numpy as np

from bayeszoo._support.arrays import Array
from bayeszoo.data.rows import Rows
from bayeszoo.data.times import Times
from bayeszoo.models.regression.predictor import RegressionPredictor
from bayeszoo.models.survival.grids import crossings, curve_grid
from bayeszoo.models.survival.predictor import BaselinesPredictor
from bayeszoo.predictor import Predictor


class SurvivalFunction(Predictor):
    """The chance of no event by each of some times, which lie along a third axis."""

    def __init__(self, inner: Predictor, times: Sequence[float]) -> None:
        assert isinstance(inner, RegressionPredictor)
        self._inner, self._times = inner, times

    def estimate(self, rows: Rows) -> Array:
        return self._inner.survival(rows, self._times)

    def log_likelihood(self, rows: Rows) -> Array:
        raise NotImplementedError


class IncidenceFunction(SurvivalFunction):
    """The chance of each cause by the first time, then by the second, and so on."""

    def estimate(self, rows: Rows) -> Array:
        assert isinstance(self._inner, BaselinesPredictor)
        return self._inner.incidence(rows, self._times)


class MedianOfCurves(Predictor):
    """Each row's median time, from a predictor of its curve on the `curve_grid`."""

    def __init__(self, curves: Predictor, response: Times) -> None:
        self._curves, self._response = curves, response

    def estimate(self, rows: Rows) -> Array:
        grid, curves = curve_grid(self._response), self._curves.estimate(rows)
        medians = time_at_half(self._response, grid, curves.reshape(-1, len(grid)))
        return medians.reshape(curves.shape[:2])

    def log_likelihood(self, rows: Rows) -> Array:
        raise NotImplementedError


def time_at_half(response: Times, times: Array, curves: Array) -> Array:
    """Where each of the (curve, time) rows crosses a half. Under Cox, past the follow-up is ∞."""
    return within_follow_up(response, crossings(times, curves))


def within_follow_up(response: Times, times: Array) -> Array:
    """Cox's baseline is known only as far as rows were followed, so a later time is just later."""
    return np.where(times > response.grid[-1], np.inf, times) if response.on_hazard else times
