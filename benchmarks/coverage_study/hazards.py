"""Two competing causes: their true distribution, their record, and their incidences."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from benchmarks.coverage_study.answers import contrasts, means, pooled
from benchmarks.coverage_study.tables import followed


@dataclass(frozen=True)
class Competing:
    """Cumulative hazards of `early` × t and `late` × t²."""

    early: np.ndarray
    late: np.ndarray

    @classmethod
    def of(cls, r):
        is_b = r.arm == "b"
        return cls(0.12 * np.exp(0.4 * r.x - 0.5 * is_b), 0.02 * np.exp(0.5 * is_b - 0.3 * r.x))

    def sf(self, time):
        return np.exp(-self.early * time - self.late * time**2)

    def ppf(self, p):
        return (np.sqrt(self.early**2 - 4 * self.late * np.log1p(-p)) - self.early) / self.late / 2

    def incidences(self, time):
        """As (row, cause)."""
        nodes, weights = np.polynomial.legendre.leggauss(20)
        first = self.early * (weights @ self.sf(time * (nodes[:, None] + 1) / 2)) * time / 2
        return np.c_[first, 1 - first - self.sf(time)]


def with_causes(rng, rows, until):
    """Each event's cause is in proportion to the hazards at its time."""
    rows, law = followed(rng, rows, until), Competing.of(rows)
    is_early = rng.random(len(rows)) < law.early / (law.early + 2 * law.late * rows["y"])
    return rows.assign(cause=np.where(is_early, 1, 2) * rows["event"])


def incidences(time):
    """Each cause's two means, their difference and their ratio."""

    def value(truth, **at):
        return truth.average(lambda law: law.incidences(time), **at)

    options = {"value": value, "quantity": "incidence", "time": time}
    scales = (partial(contrasts, scale=scale, **options) for scale in ("difference", "ratio"))
    return pooled(partial(means, **options), *scales)
