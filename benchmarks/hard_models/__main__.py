"""Is each hard model right and ok, and how soon?

    uv run python -m benchmarks.hard_models [NAME ...] [--pymc]

Each fit has a fresh process and an empty compile cache. Its error is the worst among the means and
the 5% and 95% quantiles that its answer lists, in Monte Carlo errors. The exit status is 1 unless
every fit is right and ok.
"""

import argparse
import json
import sys
from tempfile import TemporaryDirectory

from benchmarks.hard_models.catalogue import MODELS, answer
from benchmarks.speed.clock import in_process

MAX_ERROR = 4


def run(name, sampler, seed, cores, limit):
    """The record of one fit, or of why it gave no draws."""
    command = [sys.executable, "-m", "benchmarks.hard_models.one_fit", name, sampler, str(seed)]
    command += [str(cores)] if cores else []
    with TemporaryDirectory() as cache:
        caches = {"PYTENSOR_FLAGS": f"base_compiledir={cache}"}
        output, problem = in_process(command, caches, limit)
    return {"problem": problem} if problem else json.loads(output.splitlines()[-1])


def described(record):
    if "problem" in record:
        return record["problem"]
    line = "{seconds:6.1f} s {cpu:6.1f} CPU s  ESS {ess:5.0f}  error {error:4.1f} in {worst:15}"
    if "ok" not in record:
        return line.format(**record)
    verdict = "not ok" if not record["ok"] else "ok" if is_right(record) else "WRONG BUT OK"
    return (
        f"{line.format(**record)} {verdict}, by {record['sampler']} {' '.join(record['findings'])}"
    )


def is_right(record):
    return record.get("ok", False) and record["error"] < MAX_ERROR


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", choices=MODELS, metavar="NAME", help=", ".join(MODELS))
    parser.add_argument("--sampler", default="auto")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--cores", type=int)
    parser.add_argument("--limit", type=float, default=120, help="seconds for each fit")
    parser.add_argument("--pymc", action="store_true", help="also run pm.sample")
    arguments = parser.parse_args()
    settings = arguments.seed, arguments.cores, arguments.limit

    passed = True
    for name in arguments.names or MODELS:
        answer(name)  # if it must be computed, then outside the time limit
        ours = run(name, arguments.sampler, *settings)
        passed &= is_right(ours)
        print(f"{name:18}{described(ours)}", flush=True)
        if arguments.pymc:
            theirs = run(name, "pm.sample", *settings)
            line = f"{'  pm.sample':18}{described(theirs)}"
            if "ess" in ours and "ess" in theirs:
                ratio = ours["ess"] / ours["seconds"] / (theirs["ess"] / theirs["seconds"])
                line += f" ours yields {ratio:.1f}× its least ESS a second"
            print(line, flush=True)
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
