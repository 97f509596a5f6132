"""Entries in which the arm moves a normal mediator `m`, and both move the response."""

from functools import partial
from types import SimpleNamespace

import numpy as np
from scipy import special, stats

import bayeszoo as bz
from benchmarks.coverage_study.answers import scored
from benchmarks.coverage_study.tables import plain
from benchmarks.coverage_study.truth import NODES, WEIGHTS, Entry

PARTS = ["Direct", "Indirect", "Total", "Share"]


def mediator_mean(x, arm):
    return 0.4 * x + 0.9 * (arm == "b")


def with_mediator(rng, rows):
    return rows.assign(m=rng.normal(mediator_mean(rows["x"], rows["arm"])))


def natural_effects(truth):
    def mean(arm, as_under):
        x = truth.rows["x"].to_numpy()
        rows = SimpleNamespace(x=x, arm=arm, m=mediator_mean(x, as_under) + NODES[:, None])
        return np.average(truth.entry.law(rows).mean().mean(axis=1), weights=WEIGHTS)

    base, crossed, treated = mean("a", "a"), mean("b", "a"), mean("b", "b")
    direct, indirect = crossed - base, treated - crossed
    return [direct, indirect, direct + indirect, indirect / (direct + indirect)]


_latest = {}


def part(fit, truth, name):
    if fit not in _latest:  # the four questions share one call
        _latest.clear()
        _latest[fit] = scored(bz.mediation(fit, "arm", mediator="m"), natural_effects(truth))
    return _latest[fit].loc[[name.lower()]]


def eta(r):
    return 0.3 * r.x + 0.5 * (r.arm == "b") + 0.7 * r.m


ANSWERS = {name: partial(part, name=name) for name in PARTS}
ENTRIES = {
    "mediation": Entry(
        "The arm and the mediator interact, 60 rows",
        bz.Joint(bz.Linear("m ~ x + arm"), bz.Linear("y ~ x + arm * m")),
        lambda rng: with_mediator(rng, plain(rng, 60)),
        lambda r: stats.norm(eta(r) + 0.4 * r.m * (r.arm == "b")),
        ANSWERS,
    ),
    "mediated-events": Entry(
        "A normal mediator of a binary outcome, 100 rows",
        bz.Joint(bz.Linear("m ~ x + arm"), bz.Logistic("y ~ x + arm + m")),
        lambda rng: with_mediator(rng, plain(rng, 100)),
        lambda r: stats.bernoulli(special.expit(eta(r) - 0.5)),
        ANSWERS,
    ),
}
