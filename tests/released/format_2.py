"""Small fits of every model, term and study setting, as the release of format 2 saved them.

Run from that commit's checkout, this saves the fits and its answers in the folder given:

    python -m tests.released.format_2 tests/released/format-2
"""

import hashlib
import json
import sys
import warnings
from pathlib import Path

import numpy as np
import pymc as pm
from scipy import special

import bayeszoo as bz
from tests.released import recording

NEW_INPUTS = {"x": [1.0, 2.5]}


def training_table():
    table, rng = recording.training_table(), np.random.default_rng(1)
    rows, eta = len(table), 0.7 * (table["x"] - 2) + 0.5 * (table["g"] == "b")
    trials, is_zero = rng.integers(1, 12, rows), rng.random(rows) < 0.3
    amount = np.exp(eta) * rng.gamma(4, 1 / 4, rows)
    share = rng.beta(12 * special.expit(eta), 12 * special.expit(-eta))
    entry, lifetime = rng.uniform(0, 1, rows), np.exp(2 + eta / 2) * rng.weibull(1.5, rows)
    end = entry + rng.uniform(4, 20, rows)
    time, died = np.minimum(entry + lifetime, end), entry + lifetime < end
    return table.assign(
        n=trials,
        hits=rng.binomial(trials, special.expit(eta)),
        amount=amount,
        spent=amount * ~is_zero,
        share=share,
        part=share * ~is_zero,
        visits=table["count"] * ~is_zero,
        limit=np.where(rng.random(rows) < 0.5, 4.0, np.nan),
        se=rng.uniform(0.2, 1, rows),
        entry=entry,
        time=time,
        died=died,
        months=np.ceil(time),
        after=np.floor(time),
        by=np.where(died, np.floor(time) + 1, np.nan),
        step=np.arange(rows),
        study=[f"study {i}" for i in range(rows)],
        copies=rng.integers(0, 4, rows),
        weight=rng.uniform(0.5, 4, rows),
        patchy_level=table["h"].mask(rng.random(rows) < 0.1),
    )


def models():
    wide, half = bz.Prior("LogNormal", mu=0, sigma=2), bz.Prior("HalfNormal", sigma=1)
    survey = {"sampling_weights": "weight", "clusters": "site", "strata": "h"}
    curve = {"formula": "y ~ start * exp(x / span)", "parameters": {"start": wide, "span": wide}}
    first = recording.models()
    kept = [name for name in list(first)[: list(first).index("caret")] if name != "linear-repairs"]
    return {name: first[name] for name in [*kept, "cyclic", "natural", "coded-groups"]} | {
        # Families.
        "binomial": bz.Binomial("hits ~ x + g", trials="n"),
        "binomial-cloglog": bz.Binomial("hits ~ x", trials=12, link="cloglog"),
        "beta-binomial": bz.BetaBinomial("hits ~ x + g", trials="n"),
        "gamma": bz.Gamma("amount ~ x + g"),
        "log-normal": bz.LogNormal("amount ~ x + g"),
        "beta": bz.Beta("share ~ x + g"),
        "ordinal-probit": bz.Ordinal("grade ~ x + (1 | site)"),
        "nonlinear": bz.Nonlinear(**curve),
        "nonlinear-varying": bz.Nonlinear(**curve, varying={"start": "~ g + (1 | site)"}),
        "weibull": bz.Survival("time ~ x + g", event="died", entry="entry"),
        "lognormal-times": bz.Survival("time ~ x", event="died", distribution="lognormal"),
        "loglogistic": bz.Survival("time ~ x", event="died", distribution="loglogistic"),
        "intervals": bz.Survival("after ~ x", until="by"),
        "cox": bz.Survival("time ~ x + g", event="died", distribution="cox"),
        "cox-entry": bz.Survival("time ~ x", event="died", entry="entry", distribution="cox"),
        "cox-ties": bz.Survival("months ~ x", event="died", distribution="cox"),
        "cox-frailty": bz.Survival("time ~ x + (1 | site)", event="died", distribution="cox"),
        # Terms and priors.
        "log-response": bz.Linear("log(amount) ~ x + g"),
        "nested-groups": bz.Poisson("count ~ x + (1 | g/site)"),
        "crossed-groups": bz.Logistic("event ~ x + (1 + x || site) + (1 | code)"),
        "softmax-groups": bz.Softmax("grade ~ x + (1 | site)"),
        "surface": bz.Linear("y ~ s(x, z, k=8)"),
        "smooth-by-level": bz.Linear("y ~ s(x, by=h, k=5)"),
        "cycle": bz.Poisson("count ~ s(month, period=12, k=4)"),
        "monotonic": bz.Linear("y ~ mo(grade) + x"),
        "series": bz.Linear("y ~ x + ar(step)"),
        "several-series": bz.Linear("y ~ x + ar(when, by=h)"),
        "horseshoe": bz.Poisson("count ~ x + z + g", coefficients=bz.Prior("Horseshoe")),
        "ridge-prior": bz.Logistic("event ~ x + z", coefficients={".": bz.Prior("Ridge")}),
        "lasso-prior": bz.Gamma("amount ~ x + z", coefficients=bz.Prior("Lasso")),
        "sigma-formula": bz.Linear("y ~ x", sigma="~ g + (1 | site)"),
        "dispersion-formula": bz.NegativeBinomial("count ~ x", dispersion="~ h"),
        "precision-formula": bz.BetaBinomial("hits ~ x", trials="n", precision="~ h"),
        # A study's settings.
        "zero-inflated": bz.Poisson("visits ~ x", zero_inflation="~ x"),
        "zero-inflated-trials": bz.Binomial("hits ~ x", trials="n", zero_inflation="~ 1"),
        "hurdle": bz.NegativeBinomial("visits ~ x", hurdle="~ x"),
        "hurdle-gamma": bz.Gamma("spent ~ x", hurdle="~ g"),
        "hurdle-beta": bz.Beta("part ~ x", hurdle="~ 1"),
        "censored": bz.Linear("y ~ x", censor_below=2.5, censor_above="limit"),
        "censored-counts": bz.Poisson("count ~ x", censor_above=6),
        "known-errors": bz.Linear("y ~ x", se="se"),
        "known-errors-and-noise": bz.Robust("y ~ x", se="se", errors="student", scale=half),
        "meta-analysis": bz.Linear("y ~ 1 + (1 | study)", se="se"),
        "counts": bz.Logistic("event ~ x + g", counts="copies"),
        "survey": bz.Linear("y ~ x + g", **survey),
        "survey-weights": bz.Logistic("event ~ x", sampling_weights="weight"),
        "repairs": first["linear-repairs"],
        "multiple-imputation": bz.Linear("y ~ x + patchy + patchy_level", impute="multiple"),
    }


def own_model():
    table = training_table()
    with pm.Model(coords={"g": ["a", "b", "c"]}) as model:
        x, level = pm.Data("x", table["x"]), pm.Normal("level", 3, 2, dims="g")
        middle = pm.Deterministic("middle", level.mean())
        mean = middle + pm.Normal("slope", 0, 2) * x
        pm.Normal("y", mean, pm.HalfNormal("sigma", 2), observed=table["y"])
    return model


def digests(fit):
    """Of each variable's draws."""
    variables = fit.idata["posterior"].data_vars.items()
    return {name: hashlib.sha256(v.values.tobytes()).hexdigest()[:16] for name, v in variables}


def answers(fit):
    """Everything that a saved fit must go on saying, as plain numbers and text."""
    predicted = fit.predict(training_table()[:4]).select_dtypes("number")
    found = {
        "draws": digests(fit),
        "means": fit.summary()["mean"].to_dict(),
        # Those of a new observation are simulated.
        "predictions": predicted.filter(regex="^(?!pred_)").to_dict("list"),
        "priors": fit.model.describe_priors(fit._posterior.design),
    }
    if hasattr(fit.model, "coefficients"):
        found["log_density"] = recording.log_density_at_first_draw(fit)
    return found


def own_answers(fit):
    return {
        "draws": digests(fit),
        "means": fit.summary()["mean"].to_dict(),
        "predictions": fit.predict(NEW_INPUTS)[["estimate", "lower", "upper"]].to_dict("list"),
        "elpd": fit.loo().elpd,
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore", bz.VerdictWarning)  # so few draws never pass the checks
    folder, options = Path(sys.argv[1]), {"draws": 20, "chains": 2, "seed": 1}
    saved = bz.save(bz.fit(own_model(), **options), folder / "pymc-model.nc")
    recorded = {"pymc-model": own_answers(bz.load(saved, model=own_model()))}
    for name, model in models().items():
        fit = bz.fit(model, training_table(), **options)
        recorded[name] = answers(bz.load(bz.save(fit, folder / f"{name}.nc")))
    lines = [f"{json.dumps(k)}: {json.dumps(v, ensure_ascii=False)}" for k, v in recorded.items()]
    (folder / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
