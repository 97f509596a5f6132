"""One timed fit in this process: `contestants.py CONTESTANT WORKLOAD SEED DRAWS RESULT.json`.

Each contestant imports what it needs and returns the work to time. That work gives a posterior's
variables as (chain, draw, ...) arrays, with the slopes of the standardised columns as `slopes`.
"""

import gc
import json
import resource
import sys
from functools import partial
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd
from workloads import QUANTILE, Standardised, model_and_table

CHAINS, CORES = 4, 2
QUIET = {"progressbar": False, "compute_convergence_checks": False}


def bayeszoo(sampler, workload, seed, draws):
    from bayeszoo import fit

    (model, table), scales = model_and_table(workload), Standardised.of(workload).scales

    def work():
        trace = fit(model, table, sampler=sampler, draws=draws, seed=seed, cores=CORES).idata
        variables = arrays(trace)
        variables["slopes"] = (variables.pop("coefficients").swapaxes(2, -1) * scales).swapaxes(
            2, -1
        )
        return variables, trace.attrs.get("weight_ess")

    return work


def import_compiler():
    """What PyMC would otherwise import after the clock has started."""
    import nutpie  # noqa: F401
    import pytensor.link.numba.dispatch  # noqa: F401


def bambi(workload, seed, draws):
    import bambi as bmb

    import_compiler()
    data = Standardised.of(workload)
    table = pd.DataFrame(data.x).add_prefix("x")
    names = list(table)
    priors = dict.fromkeys(names, bmb.Prior("Normal", mu=0, sigma=data.width))
    priors["Intercept"] = bmb.Prior("Normal", mu=data.level, sigma=data.width)
    table["y"], link = data.y, None
    if data.family in ("Ordinal", "Softmax"):
        table["y"] = pd.Categorical(data.y.astype(str), ordered=data.family == "Ordinal")
    if data.family == "Ordinal":
        link = "probit"
        del priors["Intercept"]
    if data.family == "Quantile":
        priors["kappa"] = (QUANTILE / (1 - QUANTILE)) ** 0.5
    family = {
        "Linear": "gaussian",
        "Logistic": "bernoulli",
        "Poisson": "poisson",
        "Ordinal": "cumulative",
        "Softmax": "categorical",
        "Quantile": "asymmetriclaplace",
    }[data.family]

    def work():
        model = bmb.Model(
            f"y ~ {' + '.join(names)}", table, family=family, link=link, priors=priors
        )
        options = {"chains": CHAINS, "cores": CORES, "random_seed": seed, **QUIET}
        variables = arrays(model.fit(draws, inference_method="nutpie", **options))
        return variables | {"slopes": np.stack([variables.pop(n) for n in names], axis=2)}, None

    return work


def pymc(method, workload, seed, draws):
    import nutpie
    import pymc as pm

    import_compiler()
    data = Standardised.of(workload)
    options = {"chains": CHAINS, "cores": CORES}

    def work():
        with pm.Model() as model:
            declare_in_pymc(pm, data)
            if method == "low-rank":
                compiled = nutpie.compile_pymc_model(model)
                settings = {"adaptation": "low_rank", "progress_bar": False, "save_warmup": False}
                trace = nutpie.sample(compiled, draws=draws, seed=seed, **settings, **options)
            elif method == "metropolis":
                trace = pm.sample(draws, step=pm.Metropolis(), random_seed=seed, **options, **QUIET)
            else:
                trace = pm.sample_smc(draws, random_seed=seed, **options, **QUIET)
        return arrays(trace), None

    return work


def declare_in_pymc(pm, data):
    x, y = pm.Data("x", data.x), pm.Data("y", data.y)
    classes = (data.others,) if data.family == "Softmax" else ()
    eta = x @ pm.Normal("slopes", 0, data.width, shape=(data.x.shape[1], *classes))
    if data.family == "Ordinal":
        ordered, start = pm.distributions.transforms.ordered, np.linspace(-1, 1, data.others)
        cuts = pm.Normal("cuts", 0, 5, shape=data.others, transform=ordered, initval=start)
        pm.OrderedProbit("seen", eta=eta, cutpoints=cuts, compute_p=False, observed=y)
        return
    eta += pm.Normal("intercept", data.level, data.width, shape=classes)
    if data.family == "Linear":
        pm.Normal("seen", eta, pm.Exponential("scale", scale=data.spread), observed=y)
    elif data.family == "Logistic":
        pm.Bernoulli("seen", logit_p=eta, observed=y)
    elif data.family == "Poisson":
        pm.Poisson("seen", pm.math.exp(eta), observed=y)
    elif data.family == "Softmax":
        logits = pm.math.concatenate([np.zeros((len(data.y), 1)), eta], axis=1)
        pm.Categorical("seen", logit_p=logits, observed=y)
    else:
        rate = (QUANTILE * (1 - QUANTILE)) ** 0.5 / pm.Exponential("scale", scale=data.spread)
        pm.AsymmetricLaplace("seen", mu=eta, q=QUANTILE, b=rate, observed=y)


def numpyro(workload, seed, draws):
    import numpyro as npr

    npr.set_host_device_count(CHAINS)
    npr.enable_x64()
    import jax
    from numpyro.infer import MCMC, NUTS, init_to_median

    data = Standardised.of(workload)

    def work():
        kernel = NUTS(
            partial(declare_in_numpyro, npr, jax, data),
            dense_mass=True,
            init_strategy=init_to_median,
        )
        run = MCMC(kernel, num_warmup=500, num_samples=draws, num_chains=CHAINS, progress_bar=False)
        run.run(jax.random.key(seed))
        return {k: np.asarray(v) for k, v in run.get_samples(group_by_chain=True).items()}, None

    return work


def declare_in_numpyro(npr, jax, data):
    dist, jnp = npr.distributions, jax.numpy
    classes = (data.others,) if data.family == "Softmax" else ()
    eta = data.x @ npr.sample(
        "slopes", dist.Normal(0, data.width).expand((data.x.shape[1], *classes))
    )
    if data.family == "Ordinal":
        steps = dist.Normal(0, 2).expand((data.others,))
        cuts = npr.sample(
            "cuts", dist.TransformedDistribution(steps, dist.transforms.OrderedTransform())
        )
        ends, cdf = jnp.r_[-1e3, cuts, 1e3], jax.scipy.special.ndtr
        npr.factor("seen", jnp.log(cdf(ends[data.y + 1] - eta) - cdf(ends[data.y] - eta)))
        return
    eta += npr.sample("intercept", dist.Normal(data.level, data.width).expand(classes))
    if data.family in ("Linear", "Quantile"):
        scale = npr.sample("scale", dist.Exponential(1 / data.spread))
    outcome = {
        "Linear": lambda: dist.Normal(eta, scale),
        "Logistic": lambda: dist.Bernoulli(logits=eta),
        "Poisson": lambda: dist.Poisson(jnp.exp(eta)),
        "Softmax": lambda: dist.Categorical(logits=jnp.pad(eta, ((0, 0), (1, 0)))),
        "Quantile": lambda: dist.AsymmetricLaplaceQuantile(eta, scale, QUANTILE),
    }[data.family]()
    npr.sample("seen", outcome, obs=data.y)


def arrays(trace):
    return {k: v.values for k, v in trace["posterior"].data_vars.items() if not k.endswith("__")}


CONTESTANTS = {
    **{name: partial(bayeszoo, name) for name in ("auto", "nuts", "mh", "importance")},
    "Bambi": bambi,
    "PyMC low-rank": partial(pymc, "low-rank"),
    "NumPyro": numpyro,
    "pm.Metropolis": partial(pymc, "metropolis"),
    "pm.sample_smc": partial(pymc, "smc"),
}


def measure(work):
    from arviz_stats.base import array_stats

    gc.collect()  # what the imports left behind is not the fit's to clear
    started = perf_counter()
    variables, weight_ess = work()
    seconds = perf_counter() - started
    flat = {k: v.reshape(*v.shape[:2], -1).transpose(2, 0, 1) for k, v in variables.items()}
    slopes = flat["slopes"]
    kinds = (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    return {
        "seconds": seconds,
        "ess": weight_ess or min(array_stats.ess(values).min() for values in flat.values()),
        "mean": slopes.mean(axis=(1, 2)).tolist(),
        "sd": slopes.std(axis=(1, 2)).tolist(),
        "megabytes": max(resource.getrusage(kind).ru_maxrss for kind in kinds) / 1024,
    }


if __name__ == "__main__":
    name, workload, seed, draws, result = sys.argv[1:]
    Path(result).write_text(json.dumps(measure(CONTESTANTS[name](workload, int(seed), int(draws)))))
