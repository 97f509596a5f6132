"""The same models in plain PyMC, non-centred, under bayeszoo's default priors and names.

Variables whose names start with an underscore are not reported.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from dependent.tables import kinship, new_york_table

WIDTH = 2.5
NEW_YORK_SCALING = 0.7137  # the geometric mean of the intrinsic field's variances
FREQUENCIES = 40  # along the longest side of the box that holds a process


@dataclass
class Columns:
    """What a careful user would prepare, with a formula library. That is not timed."""

    arrays: dict
    y: np.ndarray
    level: float
    spread: float

    @classmethod
    def of(cls, model, table):
        rows = model.design(table).training
        spread = rows.response.std() if type(model).__name__ == "Linear" else 1.0
        return cls(rows.arrays, rows.response, model.link_function.level(rows), spread)

    def fixed_part(self):
        """Returns η and the slopes, which are sampled on whitened columns."""
        x, width = self.arrays["predictors"], WIDTH * self.spread
        middle = pm.Normal("_middle", self.level, width)
        if not x.size:
            return pm.Deterministic("Intercept", middle), None
        white, unmixing = whitened(x)
        weights = pm.Normal("_weights", 0, width, shape=x.shape[1])
        slopes = pm.Deterministic("coefficients", unmixing @ weights)
        pm.Deterministic("Intercept", middle - x.mean(axis=0) @ slopes)
        return middle + white @ weights, slopes

    def scale(self, name):
        return pm.Exponential(name, scale=self.spread)


def whitened(x):
    centred = x - x.mean(axis=0)
    unmixing = np.linalg.inv(np.linalg.cholesky(centred.T @ centred / len(x))).T
    return centred @ unmixing, unmixing


def areas(table, columns):
    """BYM2 as Stan's case study has it, with a soft sum to zero. posteriordb's port is another."""
    first, second = (new_york_table("neighbours").to_numpy() - 1).T
    sd, share = columns.scale("areas_0_sd"), pm.Beta("areas_0_share", 1, 1)
    own, shared = pm.Normal("_own", shape=len(table)), pm.Flat("_shared", shape=len(table))
    pm.Potential("neighbours", -((shared[first] - shared[second]) ** 2).sum() / 2)
    pm.Potential("sum", pm.logp(pm.Normal.dist(0, 0.001 * len(table)), shared.sum()))
    effects = sd * (pt.sqrt(1 - share) * own + pt.sqrt(share / NEW_YORK_SCALING) * shared)
    eta = columns.fixed_part()[0] + columns.arrays["offset"] + effects
    pm.Poisson("y", pt.exp(eta), observed=columns.y)


def process(table, columns):
    """An HSGP, written out because PyMC has no Matérn covariance with a smoothness of one."""
    points = table[["easting", "northing"]].to_numpy(float)
    low, sides = points.min(axis=0), np.ptp(points, axis=0)
    box = sides + sides.max()
    counts = np.ceil(FREQUENCIES * box / box.max()).astype(int)
    frequencies = np.pi * (np.indices(counts).reshape(2, -1).T + 1) / box
    waves = np.sin((points - low + sides.max() / 2)[:, None] * frequencies) * np.sqrt(2 / box)
    sd = columns.scale("process_0_sd")
    kappa2 = 2 / pm.LogNormal("process_0_length", np.log(sides.max() / 5), 1) ** 2
    roots = sd * pt.sqrt(4 * np.pi * kappa2) / (kappa2 + (frequencies**2).sum(axis=1))
    surface = waves.prod(axis=2) @ (roots * pm.Normal("_z", shape=len(frequencies)))
    pm.Bernoulli("y", logit_p=columns.fixed_part()[0] + surface, observed=columns.y)


def tensor(table, columns):
    eta = columns.fixed_part()[0]
    for block in range(3):
        basis = columns.arrays[f"tensor_0_{block}_basis"]
        sd = pm.HalfStudentT(f"tensor_0_{block}_sd", nu=3, sigma=WIDTH * columns.spread)
        eta += basis @ (sd * pm.Normal(f"_z_{block}", shape=basis.shape[1]))
    pm.Normal("y", eta, columns.scale("sigma"), observed=columns.y)


def walk(table, columns):
    """The first change loosens the centring, by sd / √rows."""
    count = len(table)
    height = np.sqrt((count**2 + 5) / (6 * count))
    sd = pm.HalfStudentT("walk_0_sd", nu=3, sigma=WIDTH / height)
    changes = pm.Normal("_z", shape=count)
    path = changes.cumsum()
    eta = columns.fixed_part()[0] + sd * (path - path.mean() + changes[0] / np.sqrt(count))
    pm.Poisson("y", pt.exp(eta), observed=columns.y)


def hidden_series(table, columns):
    people, times = (pd.factorize(table[name], sort=True)[0] for name in ("subject", "period"))
    sd, rho = columns.scale("process_0_sd"), pm.Uniform("process_0_rho", -1, 1)
    shocks = pm.Normal("_z", shape=(times.max() + 1, people.max() + 1))
    values = [shocks[0]]
    for time in range(1, times.max() + 1):
        values.append(rho * values[-1] + pt.sqrt(1 - rho**2) * shocks[time])
    eta = columns.fixed_part()[0] + sd * pt.stack(values)[times, people]
    pm.Poisson("y", pt.exp(eta), observed=columns.y)


def second_order(table, columns):
    """The exact likelihood, whose first two rows are stationary."""
    sigma, partial = columns.scale("sigma"), pm.Uniform("_partial", -1, 1, shape=2)
    rho = pm.Deterministic("rho", pt.stack([partial[0] * (1 - partial[1]), partial[1]]))
    y, mean = columns.y, columns.fixed_part()[0]
    noise, second_sd = y - mean, sigma / pt.sqrt(1 - partial[1] ** 2)
    pm.Normal("first", mean, second_sd / pt.sqrt(1 - partial[0] ** 2), observed=y[0])
    pm.Normal("second", mean + partial[0] * noise[0], second_sd, observed=y[1])
    pm.Normal("rest", mean + rho[0] * noise[1:-1] + rho[1] * noise[:-2], sigma, observed=y[2:])


def visits(table, columns):
    """Nobody missed one."""
    rows = table.assign(row=range(len(table))).pivot(index="Subject", columns="age", values="row")
    rows = rows.to_numpy()
    covariance = visit_covariance(rows.shape[1], columns.scale("sigma"))
    pm.MvNormal("y", columns.fixed_part()[0][rows], covariance, observed=columns.y[rows])


def visit_covariance(size, sigma):
    """Each correlation follows from its partial one, and from those at shorter lags."""
    growth, neighbours, lasting = pm.Normal("_pattern", 0, np.array([1, 1, 0.6]))
    widening = np.r_[3, np.ones(size - 2)]
    steps = pm.StudentT("_steps", 3, mu=growth / (size - 1), sigma=0.1 * widening)
    logs = pt.concatenate([[0], steps.cumsum()])
    sd = pm.Deterministic("visits_sd", sigma * pt.exp(logs - logs.mean()))
    cor = pt.eye(size)
    for lag in range(1, size):
        usual, scale = (neighbours, 0.3) if lag == 1 else (lasting / lag, 0.5 / lag)
        z = pm.StudentT(f"_lag_{lag}", 3, mu=usual, sigma=scale * widening[: size - lag])
        for i in range(size - lag):
            j, value = i + lag, pt.tanh(z[i])
            if lag > 1:
                across = cor[i + 1 : j][:, [i, j]]
                known = across.T @ pt.linalg.solve(cor[i + 1 : j, i + 1 : j], across)
                value = known[0, 1] + value * pt.sqrt((1 - known[0, 0]) * (1 - known[1, 1]))
            cor = cor[[i, j], [j, i]].set(value)
    pm.Deterministic("visits_cor", cor[np.triu_indices(size, 1)])
    return cor * sd * sd[:, None]


def relatives(table, columns):
    """The effects are integrated out, along the matrix's axes. Non-centred, the ESS is under 10."""
    values, axes = np.linalg.eigh(kinship(table))
    sd = pt.sqrt(columns.scale("group_0_sd") ** 2 * values + columns.scale("sigma") ** 2)
    pm.Normal("y", columns.fixed_part()[0] * axes.sum(axis=0), sd, observed=columns.y @ axes)


def memberships(table, columns):
    codes, teams = pd.factorize(pd.concat([table["HomeTeam"], table["AwayTeam"]]))
    home, away = codes.reshape(2, -1)
    effects = columns.scale("group_0_sd") * pm.Normal("_z", shape=len(teams))
    eta = columns.fixed_part()[0] + (effects[home] + effects[away]) / 2
    pm.Poisson("y", pt.exp(eta), observed=columns.y)


def measurements(table, columns):
    """The errors are small, so it is they that are sampled, and not the true values."""
    measured, se = table["status"].to_numpy(), table["se"].to_numpy()
    true = measured + se * pm.Normal("_z", shape=len(table))
    others = np.c_[np.ones(len(table)), whitened(table[["minority"]].to_numpy())[0]]
    expected = measured.mean() + measured.std() * others @ pm.Normal("_gamma", 0, WIDTH, shape=2)
    population = pm.Normal.dist(expected, pm.Exponential("_tau", scale=measured.std()))
    pm.Potential("true", pm.logp(population, true))
    eta, slopes = columns.fixed_part()
    pm.Normal("y", eta + slopes[1] * (true - measured), columns.scale("sigma"), observed=columns.y)
