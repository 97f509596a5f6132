"""Do the 95% intervals of answers hold the truth?

    uv run python -m benchmarks.coverage_study RESULTS.jsonl [--simulations 200] [--only NAME ...]

Each simulation is appended to the file, and those that it already holds are not run again. The
exit status is 1 if a figure is outside its limits, or anything crashed.
"""

import argparse
import gc
import json
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from tqdm import tqdm

from benchmarks.coverage_study.entries import ENTRIES
from benchmarks.coverage_study.results import markdown
from benchmarks.coverage_study.simulation import simulate


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("results", type=Path)
    parser.add_argument("--simulations", type=int, default=200, help="0 only prints the tables")
    parser.add_argument("--only", nargs="+", choices=ENTRIES, default=list(ENTRIES), metavar="NAME")
    parser.add_argument("--redo", action="store_true", help="first forget these entries' results")
    parser.add_argument("--workers", type=int)
    arguments = parser.parse_args()
    path = arguments.results

    records = [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []
    if arguments.redo:
        records = [record for record in records if record["entry"] not in arguments.only]
        path.write_text("".join(f"{json.dumps(record)}\n" for record in records))
    done = {(record["entry"], record["number"]) for record in records}
    # The entries take turns, so that a run that is cut short is still balanced.
    jobs = [(name, number) for number in range(arguments.simulations) for name in arguments.only]
    jobs = [job for job in jobs if job not in done]
    gc.freeze()  # or each collection in a worker walks all that PyMC has imported
    with ProcessPoolExecutor(arguments.workers) as pool, path.open("a") as file:
        results = pool.map(simulate, [name for name, _ in jobs], [number for _, number in jobs])
        for record in tqdm(results, total=len(jobs), disable=None):
            print(json.dumps(record), file=file, flush=True)
            records.append(record)

    text, passed = markdown([record for record in records if record["entry"] in arguments.only])
    print(text)
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
