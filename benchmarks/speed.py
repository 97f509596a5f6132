"""Effective draws per second, side by side: `uv run --group peers python benchmarks/speed.py`."""

import argparse
import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
import pandas as pd
from workloads import WORKLOADS

SEEDS, DRAWS = (1, 2, 3), 1000
PEERS = ["Bambi", "PyMC low-rank", "NumPyro"]
EXTRA = {"logistic": ["mh", "importance", "pm.Metropolis", "pm.sample_smc"]}
# Allowed beside the time limit, for imports, and for compiling from an empty cache.
START_SECONDS, COLD_SECONDS = 10, 30


def run(name, workload, seed, cache, limit=None, draws=DRAWS):
    """One fit in a fresh process, or None if it runs out of time."""
    result = Path(cache, "result.json")
    command = [sys.executable, Path(__file__).with_name("contestants.py"), name, workload]
    caches = {"PYTENSOR_FLAGS": f"base_compiledir={cache}", "JAX_COMPILATION_CACHE_DIR": cache}
    started = perf_counter()
    with subprocess.Popen(
        [*command, str(seed), str(draws), result],
        env=os.environ | caches,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            errors = process.communicate(timeout=limit and limit + START_SECONDS)[1]
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            return None
    if process.returncode:
        raise RuntimeError(errors.strip().splitlines()[-1])
    return json.loads(result.read_text()) | {"process": perf_counter() - started}


def agrees(result, reference):
    """Means within a tenth of a standard deviation, and spreads within a tenth, beyond chance."""
    allowed = 0.1 + 4 * np.sqrt(1 / max(result["ess"], 10) + 1 / reference["ess"])
    shift = np.subtract(result["mean"], reference["mean"]) / reference["sd"]
    stretch = np.log(np.divide(result["sd"], reference["sd"]))
    return bool(np.abs([shift, stretch]).max() < allowed)


def contest(name, workload, reference, limit):
    with TemporaryDirectory() as cache:
        cold, warm = run(name, workload, 0, cache, limit and limit + COLD_SECONDS), []
        for seed in SEEDS if cold else ():
            warm.append(run(name, workload, seed, cache, limit))
            if warm.count(None) > len(SEEDS) / 2:
                break
    if not (finished := [result for result in warm if result]):
        return {"note": f"over {limit} s"}
    if not (counted := [result for result in finished if agrees(result, reference)]):
        return {"note": "disagrees"}
    table = pd.DataFrame(counted)
    return {
        "ESS/s": (table["ess"] / table["seconds"]).median(),
        "seconds": table["seconds"].median(),
        "cold seconds": cold["seconds"],
        "process seconds": table["process"].median(),
        "peak MB": table["megabytes"].median(),
        "note": f"{len(counted)} of {len(SEEDS)} runs" * (len(counted) < len(SEEDS)),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--limit", type=int, default=60, help="seconds for one run of a peer")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--contestants", nargs="+", help="names from contestants.py")
    options, rows = parser.parse_args(), {}
    for workload in options.workloads:
        with TemporaryDirectory() as cache:
            reference = run(
                "mh", workload, 99, cache, draws=2500 if workload == "large" else 10_000
            )
        ours = ["auto"] if workload == "large" else ["auto", "nuts"]
        for name in options.contestants or [*ours, *PEERS, *EXTRA.get(workload, [])]:
            try:
                row = contest(name, workload, reference, None if name in ours else options.limit)
            except RuntimeError as error:
                row = {"note": f"failed: {error}"}
            rows[workload, name] = row
            print(workload, name, row, file=sys.stderr, flush=True)
    print(pd.DataFrame(rows.values(), pd.MultiIndex.from_tuples(rows)).round(2).to_string())


if __name__ == "__main__":
    main()
