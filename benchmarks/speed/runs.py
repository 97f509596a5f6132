"""Fits in fresh processes, and the long reference runs that they must agree with."""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
from clock import in_process
from entries import DRAWS
from studies import STUDIES
from workloads import FLAT, HELD_OUT_FLAT

REFERENCE_SEED = 99


def run(name, workload, seed, cache, limit=None, draws=DRAWS):
    """The record of one fit, or of why it gave no draws."""
    script = Path(__file__).with_name("contestants.py")
    caches = {"PYTENSOR_FLAGS": f"base_compiledir={cache}", "JAX_COMPILATION_CACHE_DIR": str(cache)}
    with TemporaryDirectory() as folder:
        result, started = Path(folder, "result.json"), perf_counter()
        command = [sys.executable, script, name, workload, str(seed), str(draws), result]
        if problem := in_process(command, caches, limit)[1]:
            return {"problem": problem}
        return json.loads(result.read_text()) | {"process": perf_counter() - started}


def reference_sampler(workload):
    """One that `auto` never picks, and its draws a chain.

    Beyond flat tables and studies it is nutpie on a model written by hand, which shares no code
    with our graphs, reparameterisations or samplers.
    """
    if workload in FLAT | HELD_OUT_FLAT | STUDIES:
        return "mh", 2500 if workload == "large" else 10_000
    if workload in ("VerbAgg", "InstEval", "soup"):  # whose gradients are costly
        return "pm.sample", 2500
    return "careful pm.sample", 5000


def reference(workload, folder, cache):
    """A long run's record, which is kept in `folder`. Delete it if the workload changes."""
    path = Path(folder, f"{workload}.json")
    if not path.exists():
        name, draws = reference_sampler(workload)
        record = run(name, workload, REFERENCE_SEED, cache, draws=draws)
        if "problem" in record or not record.get("ok", True):
            raise RuntimeError(f"No reference for {workload}: {record.get('problem', 'not ok')}")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(record))
    return json.loads(path.read_text())


def gap(record, reference):
    """The largest difference from the reference, as a share of what is allowed.

    Means may be a tenth of a standard deviation off, and spreads a tenth, beyond chance.
    """
    allowed = 0.1 + 4 * np.sqrt(1 / max(record["ess"], 10) + 1 / reference["ess"])
    gaps = []
    for name in record["mean"].keys() & reference["mean"].keys():
        mean, sd = reference["mean"][name], reference["sd"][name]
        gaps.append(np.subtract(record["mean"][name], mean) / sd)
        gaps.append(np.log(np.divide(record["sd"][name], sd)))
    return float(np.abs(np.concatenate(gaps)).max() / allowed)


def judged(record, reference):
    """The record without its moments, and with a `problem` if the run does not count."""
    if "problem" in record:
        return record
    facts = {key: value for key, value in record.items() if key not in ("mean", "sd")}
    facts["gap"] = gap(record, reference)
    if not record.get("ok", True):
        facts["problem"] = "verdict not ok"
    elif record.get("model differs") and facts["gap"] >= 1:
        # Striking out a peer for a model that it cannot write would drop the whole comparison.
        facts["remark"] = "counted, though its model differs and so do its slopes"
    elif not facts["gap"] < 1:
        facts["problem"] = "disagrees"
    return facts
