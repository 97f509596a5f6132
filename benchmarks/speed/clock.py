"""Timing a fit and the steps after it, each apart from the others."""

import gc
import os
import resource
import signal
import subprocess
from importlib import import_module
from multiprocessing import get_context
from time import perf_counter

import bayeszoo as bz

START_SECONDS = 10  # allowed beside a time limit, for imports and scoring


def import_calls():
    """Code loads on first use. `file_to_report.py` times that, and a step is not charged for it."""
    import_module("matplotlib.figure")
    import_module("matplotlib.backends.backend_agg")
    return bz.fit, bz.diagnose, bz.means, bz.contrasts, bz.effects, bz.report


def timed(work):
    gc.collect()  # in a fork, this also copies the pages that any process would already own
    started = perf_counter()
    return work(), perf_counter() - started


def peak_gigabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def in_fork(work):
    """What it caches or allocates ends with it."""
    context = get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=lambda: sender.send(work()))
    process.start()
    sender.close()  # or a crash would leave the receiver waiting
    try:
        return receiver.recv()
    finally:
        process.join()


def in_process(command, environment, limit=None):
    """What it prints, and what went wrong, if anything did."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | environment, process_group=0, **pipes) as child:
        try:
            output, errors = child.communicate(timeout=limit and limit + START_SECONDS)
        except subprocess.TimeoutExpired:
            return "", f"over {limit:g} s"
        finally:  # in a group of its own, it would outlive even a Ctrl-C
            if child.poll() is None:
                os.killpg(child.pid, signal.SIGKILL)
    reason = errors.strip().rpartition("\n")[2] or f"status {child.returncode}"
    return output, f"failed: {reason}" if child.returncode else None


def steps_after(fit, table, column, folder):
    """Answers are about one column, at its least and greatest values."""
    ends = table[column].dropna().sort_values().iloc[[0, -1]].tolist()
    return {
        "verdict": lambda: fit.verdict,
        "loo": fit.loo,
        "predict": lambda: fit.predict(table),
        "means": lambda: bz.means(fit, at={column: ends[1]}),
        "contrasts": lambda: bz.contrasts(fit, column, values=ends),
        "effects": lambda: bz.effects(fit),
        "report": lambda: bz.report(fit, f"{folder}/report.html"),
    }
