"""One simulation of one entry, as a record that JSON can hold."""

import time
import warnings
import zlib

import numpy as np

import bayeszoo as bz
from benchmarks.coverage_study.entries import ENTRIES

DRAWS = 500  # half the default, for time


def simulated(name, number):
    """The truth and the table, which depend on no other entry."""
    return ENTRIES[name].simulate(np.random.default_rng([zlib.crc32(name.encode()), number]))


def simulate(name, number):
    start, entry = time.process_time(), ENTRIES[name]
    record = {"entry": name, "number": number, "ok": False, "answers": {}, "errors": {}}
    truth, table = simulated(name, number)
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            fit = bz.fit(entry.model, table, draws=DRAWS, seed=number, cores=1, progress=False)
            record["ok"] = not any(warning.category is bz.VerdictWarning for warning in caught)
        except Exception as error:  # one crash must not end a long run; the table lists them
            record["errors"]["Fit"] = _described(error)
        for answer, ask in entry.answers.items() if record["ok"] else ():
            try:
                record["answers"][answer] = _tally(ask(fit, truth))
            except Exception as error:
                record["errors"][answer] = _described(error)
    return record | {"seconds": time.process_time() - start}


def _tally(lines):
    trusted = lines[lines["doubt"] == ""] if "doubt" in lines else lines
    return {
        "lines": len(lines),
        "trusted": len(trusted),
        "covered": float(trusted["covered"].sum()),
        "covered_strictly": float(trusted["covered_strictly"].sum()),
        "covered_of_all": float(lines["covered"].sum()),
    }


def _described(error):
    return f"{type(error).__name__}: {error}"
