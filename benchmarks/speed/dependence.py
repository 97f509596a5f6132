"""Each term for dependence, against the same model written by hand and sampled by nutpie.

    BAYESZOO_REFERENCE=FOLDER uv run python benchmarks/speed/dependence.py [--only car gp]

Each fit runs in a fresh process on two cores, with its imports done before the clock starts, and
nutpie's cache of compiled code is warm. The ESS is the least over the parameters of a summary.
`lead` is the ratio of ESS per second, and `if compiled` the same with nutpie's compiling left out
of its time, but ours left in. `means` and `sds` are the furthest apart, in Monte Carlo errors.
"""

import argparse
from functools import partial

import numpy as np
import nutpie
import pandas as pd
import pymc as pm
from arviz_stats.base import array_stats
from clock import timed
from contestants import by_scalar, our_outcome
from dependent import by_hand, tables
from entries import CHAINS, CORES, DRAWS, arrays
from peers import divergences, import_compiler
from scipy.stats import gmean
from standings import FORMAT
from terms import afresh

from bayeszoo import fit

WORKLOADS = {
    "car": (tables.new_york, by_hand.areas),
    "gp": (tables.frogs, by_hand.process),
    "te": (tables.prestige, by_hand.tensor),
    "rw": (tables.vans, by_hand.walk),
    "latent-ar": (tables.seizures, by_hand.hidden_series),
    "ar2": (tables.lynx, by_hand.second_order),
    "unstr": (tables.jaws, by_hand.visits),
    "covariance": (tables.daughters, by_hand.relatives),
    "mm": (tables.goals, by_hand.memberships),
    "me": (tables.schools, by_hand.measurements),
}


def ours(term, seed, names):
    work = partial(fit, *WORKLOADS[term][0](), seed=seed, cores=CORES, progress=False)
    result, seconds = timed(work)
    variables = arrays(result.idata)
    outcome = our_outcome({name: variables[name] for name in names}, result.idata)
    return {"seconds": seconds} | moments(outcome.variables, outcome.ess_limit) | outcome.facts


def peer(term, seed, draws=DRAWS, **settings):
    import_compiler()
    (model, table), declare = WORKLOADS[term][0](), WORKLOADS[term][1]
    columns = by_hand.Columns.of(model, table)

    def build():
        with pm.Model() as written:
            declare(table, columns)
        return nutpie.compile_pymc_model(written)

    compiled, compiling = timed(build)
    settings |= {"chains": CHAINS, "cores": CORES, "progress_bar": False, "save_warmup": False}
    trace, sampling = timed(partial(nutpie.sample, compiled, draws=draws, seed=seed, **settings))
    return (
        {"compiling": compiling, "sampling": sampling} | moments(arrays(trace)) | divergences(trace)
    )


def moments(variables, ess_limit=np.inf):
    """Errors grow by as much as the ESS is limited."""
    draws = np.concatenate([by_scalar(variables[name]) for name in sorted(variables)])
    least = array_stats.ess(draws).min()
    growth = np.sqrt(max(least / ess_limit, 1))
    found = {"names": list(variables), "ess": min(least, ess_limit)}
    for moment, values in {"mean": draws.mean(axis=(1, 2)), "sd": draws.std(axis=(1, 2))}.items():
        found[moment] = values, growth * array_stats.mcse(draws, method=moment)
    return found


def compared(own, its):
    def apart(moment):
        (first, first_error), (second, second_error) = own[moment], its[moment]
        return (np.abs(first - second) / np.hypot(first_error, second_error)).max()

    speed, seconds = own["ess"] / own["seconds"], its["compiling"] + its["sampling"]
    return {
        "picks": own["sampler"],
        "ok": own["ok"],
        "seconds": own["seconds"],
        "ESS/s": speed,
        "its seconds": seconds,
        "compiling": its["compiling"],
        "its ESS/s": its["ess"] / seconds,
        "divergences": its["divergences"],
        "lead": speed * seconds / its["ess"],
        "if compiled": speed * its["sampling"] / its["ess"],
        "means": apart("mean"),
        "sds": apart("sd"),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--warm", action="store_true", help="an earlier run has filled the cache")
    arguments, rows = parser.parse_args(), {}
    for term in arguments.only:
        if not arguments.warm:
            afresh(partial(peer, term, 0, draws=10, tune=10))
        its = afresh(peer, term, arguments.seed)
        rows[term] = compared(afresh(ours, term, arguments.seed, its["names"]), its)
        print(f"{term}: {rows[term]['lead']:.1f}", flush=True)
    table = pd.DataFrame.from_dict(rows, orient="index")
    print(table.to_string(**FORMAT))
    for name, ratios in table[["lead", "if compiled"]].items():
        print(f"{name}: geometric mean {gmean(ratios):.1f}, least {ratios.min():.1f}")


if __name__ == "__main__":
    main()
