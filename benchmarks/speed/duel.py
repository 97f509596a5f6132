"""Our fit against the same model written by hand and sampled by nutpie.

Each fit runs in a fresh process on two cores, with its imports done before the clock starts, and
nutpie's cache of compiled code is warm. The ESS is the least over the parameters that are paired.
`lead` is the ratio of ESS per second, and `if compiled` the same with nutpie's compiling left out
of its time, but ours left in. `means` and `sds` are the furthest apart, in Monte Carlo errors.
"""

import argparse
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import nutpie
import pandas as pd
import pymc as pm
from arviz_stats.base import array_stats
from clock import timed
from contestants import by_scalar, our_outcome
from entries import CHAINS, CORES, DRAWS, arrays
from peers import divergences, import_compiler
from scipy.stats import gmean
from standings import FORMAT
from terms import afresh

from bayeszoo import fit
from bayeszoo.fitting.base import inside


@dataclass(frozen=True)
class Workload:
    """Its functions go to other processes, so none may be a lambda.

    Attributes:
        ours: Gives our model and its table.
        by_hand: Declares the same model in the current `pm.Model`, from the table and whatever was
            prepared. Its variables whose names start with an underscore are not compared.
        labels: For each of its other variables, our summary's label for every element, in C's
            order. One that is left out is paired with our variable of the same name.
        prepare: From our model and the table, what a user would have ready. It is not timed.
        answers: From our fit, the draws of further variables by name. It is timed with the fit.
    """

    ours: Callable
    by_hand: Callable
    labels: Mapping[str, list[str]] | None = None
    prepare: Callable | None = None
    answers: Callable | None = None


def ours(workload, seed, names):
    work = partial(fit, *workload.ours(), seed=seed, cores=CORES, progress=False)
    result, seconds = timed(work)
    variables, chains = arrays(result.idata), result.idata["posterior"].sizes["chain"]
    if workload.answers:
        answers, more = timed(partial(workload.answers, result))
        variables |= {name: draws.reshape(chains, -1) for name, draws in answers.items()}
        seconds += more
    for name, labels in (workload.labels or {}).items():
        draws = [inside(result).by_label[label].reshape(chains, -1) for label in labels]
        variables[name] = np.stack(draws, axis=-1)
    outcome = our_outcome({name: variables[name] for name in names}, result.idata)
    return {"seconds": seconds} | moments(outcome.variables, outcome.ess_limit) | outcome.facts


def peer(workload, seed, draws=DRAWS, **settings):
    import_compiler()
    model, table = workload.ours()
    prepared = [workload.prepare(model, table)] if workload.prepare else []

    def build():
        with pm.Model() as written:
            workload.by_hand(table, *prepared)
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


def main(workloads, description):
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("--only", nargs="+", choices=workloads, default=list(workloads))
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--warm", action="store_true", help="an earlier run has filled the cache")
    arguments, rows = parser.parse_args(), {}
    for name in arguments.only:
        if not arguments.warm:
            afresh(partial(peer, workloads[name], 0, draws=10, tune=10))
        its = afresh(peer, workloads[name], arguments.seed)
        rows[name] = compared(afresh(ours, workloads[name], arguments.seed, its["names"]), its)
        print(f"{name}: {rows[name]['lead']:.1f}", flush=True)
    table = pd.DataFrame.from_dict(rows, orient="index")
    print(table.to_string(**FORMAT))
    for name, ratios in table[["lead", "if compiled"]].items():
        print(f"{name}: geometric mean {gmean(ratios):.1f}, least {ratios.min():.1f}")
