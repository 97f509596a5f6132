"""What ten times the areas, steps or places costs, for a fit and for each step after it.

    uv run --directory benchmarks/speed python -m dependent.scaling [NAME ...]

Memory is the peak of the process and its forks together, with shared pages counted once. It is
read from Linux's /proc.
"""

from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from os import getpid
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from clock import in_fork, timed
from scaling import main

import bayeszoo as bz


def areas(count, rng):
    """A grid, with one count in each area."""
    grid = np.arange(count).reshape({2000: 40, 20_000: 125}[count], -1)
    sides = [(grid[:, 1:], grid[:, :-1]), (grid[1:], grid[:-1])]
    pairs = pd.DataFrame(np.vstack([np.c_[a.ravel(), b.ravel()] for a, b in sides]))
    down, across = (place.ravel() / place.max() for place in np.indices(grid.shape))
    effect = 0.4 * np.sin(7 * down) + 0.4 * np.cos(5 * across) + rng.normal(0, 0.2, count)
    return (
        bz.Poisson("y ~ x + car(area)", neighbours={"area": pairs}),
        effect,
        {"area": grid.ravel()},
    )


def walk(order, count, rng):
    path = rng.normal(size=count).cumsum()
    path = path.cumsum() if order == 2 else path
    effect = 0.6 * (path - path.mean()) / path.std()
    return bz.Poisson(f"y ~ x + rw(t, order={order})"), effect, {"t": np.arange(count)}


def places(count, rng):
    east, north = rng.random((2, count))
    effect = np.sin(5 * east) * np.cos(4 * north)
    return bz.Poisson("y ~ x + gp(east, north)"), effect, {"east": east, "north": north}


# By name: what gives the model, the field and its columns; and the smaller number of rows.
CASES = {
    "areas": (areas, 2000),
    "level": (partial(walk, 1), 2000),
    "trend": (partial(walk, 2), 2000),
    "places": (places, 1000),
}


def seconds_of(name, rows, folder):
    """Each step leaves a file of its name as it starts, by which the memory is put down to it."""
    rng, seconds = np.random.default_rng(0), {}
    model, effect, columns = CASES[name][0](rows, rng)
    x = rng.normal(size=rows)
    table = pd.DataFrame({"x": x, "y": rng.poisson(np.exp(2 + 0.2 * x + effect)), **columns})

    def run(step, work):
        (folder / f"{len(seconds)} {step}.step").touch()
        result, seconds[step] = timed(work)
        return result

    fit = run("fit", lambda: bz.fit(model, table, seed=1))
    is_ok = run("verdict", lambda: fit.verdict.ok)
    run("report", lambda: bz.report(fit, folder / "report.html"))
    run("save", lambda: bz.save(fit, folder / "fit.nc"))
    return seconds, is_ok, fit.summary()["ess_bulk"].min()


def gigabytes_below(process):
    total = 0.0
    with suppress(OSError, IndexError):  # it may end meanwhile
        for children in Path(f"/proc/{process}/task").glob("*/children"):
            for child in children.read_text().split():
                lines = Path(f"/proc/{child}/smaps_rollup").read_text()
                total += int(lines.split("Pss:")[1].split()[0]) * 1024 / 1e9
                total += gigabytes_below(child)
    return total


def costs(name, rows):
    peaks = {}
    with TemporaryDirectory() as place, ThreadPoolExecutor(1) as pool:
        work = pool.submit(in_fork, partial(seconds_of, name, rows, Path(place)))
        while wait([work], timeout=0.25).not_done:
            if started := sorted(Path(place).glob("*.step")):
                step = started[-1].stem.split()[1]
                peaks[step] = max(peaks.get(step, 0), gigabytes_below(getpid()))
    seconds, is_ok, effective = work.result()
    print(f"{name}, at {rows:,} rows: {'ok' if is_ok else 'NOT OK'}, least ESS {effective:.0f}")
    return pd.DataFrame([seconds, peaks], ["seconds", "GB"])


def show(name):
    rows = CASES[name][1]
    small, large = (costs(name, size) for size in (rows, 10 * rows))
    growth = (large / small).loc[["seconds"]].add_prefix("growth of ", axis=0)
    table = pd.concat([small.add_prefix("smaller: ", axis=0), large, growth])
    print(table.round(2).to_string(na_rep=""), end="\n\n", flush=True)


if __name__ == "__main__":
    main(CASES, show, __doc__)
