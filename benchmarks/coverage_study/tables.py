"""The rows of a study, and the ways in which it records less than all of them.

Every table has a number `x`, a factor `arm`, and a standard normal `noise`. That sets a response's
quantile in its own distribution, so correlated noise leaves each row's distribution as it is.
"""

import numpy as np
import pandas as pd
from scipy import signal, special

from benchmarks.coverage_study import fields


def plain(rng, count, arms="ab"):
    arm = rng.permutation(np.resize(list(arms), count))
    x = rng.uniform(-1.5, 1.5, count) + 0.3 * (arm == "b")
    return pd.DataFrame({"x": x, "arm": arm, "noise": rng.normal(size=count)})


def grouped(rng, count, sites, wards=1):
    """Sites of uneven sizes, each of so many wards."""
    sizes = np.linspace(1, 3, sites * wards)
    others = rng.choice(len(sizes), count - len(sizes), p=sizes / sizes.sum())
    ward = np.r_[np.arange(len(sizes)), others]
    return plain(rng, count).assign(
        site=[f"s{code // wards}" for code in ward], ward=[f"w{code}" for code in ward]
    )


def coarse(rows):
    """With about four values of `x`. Rows that are alike are tallied, or averaged over, as one."""
    return rows.assign(x=rows["x"].round() + 0.0)


def exposed(rng, rows):
    return rows.assign(years=rng.lognormal(0, 0.7, len(rows)))


def with_trials(rng, rows):
    """From 1 to about 40. There are more where `x` is high, so it matters how rows count."""
    trials = 1 + rng.poisson(rng.gamma(2, 3 * np.exp(0.6 * rows["x"])))
    return rows.assign(trials=trials, share=trials)


def wide(rng, count, slopes):
    """Further columns z0, z1, ..., whose joint effect is `rest`."""
    columns = rng.normal(size=(count, len(slopes))) + 0.5 * rng.normal(size=(count, 1))
    others = pd.DataFrame(columns).add_prefix("z")
    return plain(rng, count).join(others).assign(rest=columns @ slopes)


def series(rng, count, rho):
    shocks = rng.normal(size=count) * np.r_[1, np.full(count - 1, np.sqrt(1 - rho**2))]
    noise = signal.lfilter([1], [1, -rho], shocks)
    return plain(rng, count).assign(t=np.arange(count), noise=noise)


def echoes(weights, steps=200):
    """What a shock adds to each later step of an autoregression whose variance is one."""
    response = signal.lfilter([1], np.r_[1, -np.array(weights)], signal.unit_impulse(steps))
    return response / np.linalg.norm(response)


def swinging(rng, count, weights):
    response = echoes(weights)
    noise = np.convolve(rng.normal(size=count + len(response) - 1), response, "valid")
    return plain(rng, count).assign(t=np.arange(count), noise=noise)


def wandering(rng, times, each, sd, ahead=5):
    t = np.repeat(np.arange(times + ahead), each)
    level = rng.normal(0, sd, times + ahead).cumsum()[t]
    return plain(rng, len(t)).assign(t=t, level=level, unseen=t >= times)


def straying(rng, times, sd, rho, ahead=5):
    t = np.arange(times + ahead)
    level = sd * fields.drawn(rng, fields.stationary(t, rho))
    return plain(rng, len(t)).assign(t=t, level=level, unseen=t >= times)


def mapped(rng, touching, sd, share, unseen):
    """A row for each area."""
    level = sd * fields.drawn(rng, fields.bym2(touching.to_numpy(), share))
    rows = plain(rng, len(level)).assign(area=touching.index, level=level)
    return exposed(rng, rows).assign(unseen=rng.permutation(len(rows)) < unseen)


def scattered(rng, count, length, unseen=10):
    """Places in a unit square. The unseen ones keep clear of its edge."""
    places = np.r_[rng.random((count, 2)), rng.uniform(0.1, 0.9, (unseen, 2))]
    level = fields.drawn(rng, fields.matern(places, length))
    rows = plain(rng, len(places)).assign(east=places[:, 0], north=places[:, 1], level=level)
    return rows.assign(unseen=rows.index >= count)


def aged(rng, count, unseen=10):
    rows = plain(rng, count + unseen).assign(age=rng.uniform(20, 80, count + unseen))
    return rows.assign(unseen=rows.index >= count)


def visits(rng, people, count):
    """Noise that is alike within a person, of whom a third miss the last visit."""
    person, visit = np.divmod(np.arange(people * count), count)
    rows = plain(rng, len(person)).assign(person=person, visit=visit)
    rows["arm"] = np.where(person % 2, "b", "a")
    rows["noise"] = 0.8 * rng.normal(size=people)[person] + 0.6 * rng.normal(size=len(rows))
    return rows[(person % 3 > 0) | (visit < count - 1)].reset_index(drop=True)


def two_classes(rng, count):
    """Rows for which naive Bayes is true, and logit P(y = 1) is x + 2 log(1.5) (b − ½)."""
    is_second = rng.random(count) < 0.5
    arm = np.where(rng.random(count) < np.where(is_second, 0.6, 0.4), "b", "a")
    return plain(rng, count).assign(x=rng.normal(is_second - 0.5), arm=arm)


def population(rng, clusters=2000, size=4):
    """In clusters that are alike in `x`, and share 30% of their noise's variance."""
    cluster = np.arange(clusters).repeat(size)
    rows, (place, shared) = plain(rng, len(cluster)), rng.normal(size=(2, clusters))[:, cluster]
    return rows.assign(
        cluster=cluster,
        stratum=cluster % 3,
        x=0.7 * (rows["x"] + place),
        noise=np.sqrt(0.3) * shared + np.sqrt(0.7) * rows["noise"],
    )


def surveyed(rng, rows, clusters=60):
    """Clusters are drawn with replacement in strata, and more often where the response is high."""
    level = rows.groupby("cluster")[["y", "stratum"]].mean()
    size = 0.25 + special.expit(1.5 * (level["y"] - level["y"].mean()) / level["y"].std())
    drawn = []
    for stratum, own in size.groupby(level["stratum"]):
        count, chance = round(clusters * (stratum + 2) / 9), own / own.sum()
        drawn.append(1 / (count * chance[rng.choice(own.index, count, p=chance)]))
    chosen = pd.concat(drawn).rename("weight").rename_axis("cluster").reset_index()
    return chosen.reset_index(names="unit").merge(rows, on="cluster")


def uneven_clusters(rng, clusters=600):
    """Of log-normal sizes, each all in one arm, which share 40% of their noise's variance."""
    cluster = np.arange(clusters).repeat(np.ceil(rng.lognormal(1.7, 0.9, clusters)).astype(int))
    rows, (place, shared) = plain(rng, len(cluster)), rng.normal(size=(2, clusters))[:, cluster]
    return rows.assign(
        cluster=cluster,
        arm=np.where(cluster % 2, "b", "a"),
        x=0.7 * (rows["x"] + place),
        noise=np.sqrt(0.4) * shared + np.sqrt(0.6) * rows["noise"],
    )


def panel(rng, clusters=600, years=6):
    """Each cluster has a level, and noise that persists. A third are in arm b from halfway on."""
    cluster, year = np.divmod(np.arange(clusters * years), years)
    shocks = rng.normal(size=(clusters, years)) * np.r_[1, np.full(years - 1, 0.6)]
    return plain(rng, len(cluster)).assign(
        cluster=cluster,
        arm=np.where((cluster % 3 == 0) & (year >= years / 2), "b", "a"),
        late=1.0 * (year >= years / 2),
        level=rng.normal(size=clusters)[cluster],
        noise=signal.lfilter([1], [1, -0.8], shocks).ravel(),
    )


def some_clusters(rng, rows, clusters=30):
    return rows[rows["cluster"].isin(rng.choice(rows["cluster"].unique(), clusters, replace=False))]


def normal_x(rng, count):
    return plain(rng, count).assign(x=rng.normal(size=count))


def tallied(rng, rows):
    return rows.groupby(["x", "arm", "y"]).size().reset_index(name="n")


def with_gaps(rng, rows):
    """A third of `x` is missing, mostly where the response is high."""
    high = (rows["y"] - rows["y"].mean()) / rows["y"].std()
    return rows.assign(x=rows["x"].mask(rng.random(len(rows)) < special.expit(high - 0.9)))


def followed(rng, rows, until):
    """Half of the rows are followed to the end, and the others leave at some time before it."""
    start = rows.get("entry", 0)
    end = start + (until - start) * np.minimum(rng.uniform(0, 2, len(rows)), 1)
    return rows.assign(y=np.minimum(rows["y"], end), event=rows["y"] <= end)


def in_whole_units(rng, rows, until):
    """An event is recorded at the end of the unit of time that it fell in."""
    end = np.minimum(rng.integers(1, 2 * until, len(rows)), until)
    return rows.assign(y=np.minimum(np.ceil(rows["y"]), end), event=rows["y"] <= end)


def visited(rng, rows, visits):
    """An event is only known to lie between two visits, whose spacing differs by row."""
    gap = rng.uniform(1.5, 3, len(rows))
    passed = np.minimum(rows["y"] // gap, visits)
    return rows.assign(y=passed * gap, next=((passed + 1) * gap).where(passed < visits))
