"""The questions. Each takes a fit and the truth, and gives the fit's lines with `covered` added."""

import re
from functools import lru_cache, partial

import numpy as np
import pandas as pd
from scipy import integrate, optimize, signal, stats

import bayeszoo as bz
from benchmarks.coverage_study.tables import echoes
from benchmarks.coverage_study.truth import Truth

SCALES = {
    "difference": lambda b, a: b - a,
    "ratio": lambda b, a: b / a,
    "odds_ratio": lambda b, a: b / (1 - b) / (a / (1 - a)),
}
PREDICTED_ROWS = 10


def scored(lines, truths):
    """The truths are in the order of the lines. A missing end holds nothing."""
    truths = np.ravel(truths)
    covered = (lines["lower"] <= truths) & (truths <= lines["upper"])
    return lines.assign(truth=truths, covered=covered, covered_strictly=covered)


def average(truth, **at):
    return truth.average(**at)


def means(fit, truth, value=average, **options):
    lines = bz.means(fit, by="arm", **options)
    return scored(lines, [value(truth, arm=arm) for arm in lines["arm"].unique()])


def subgroups(fit, truth):
    lines = bz.means(fit, within="arm")
    return scored(lines, [truth.where(arm=arm).average() for arm in lines["arm"].unique()])


def each_site(fit, truth):
    lines = bz.means(fit, within="site", groups="observed")
    sites = lines["site"].unique()
    return scored(lines, [truth.where(site=site).average(population=False) for site in sites])


def contrasts(fit, truth, scale, value=average, **options):
    first, *others = (value(truth, arm=arm) for arm in sorted(truth.rows["arm"].unique()))
    lines = bz.contrasts(fit, "arm", scale=scale, **options)
    return scored(lines, [SCALES[scale](other, first) for other in others])


def each_visit(fit, truth):
    """The difference between the arms."""
    lines = bz.contrasts(fit, "arm", by="visit")
    gains = [truth.average(arm="b", visit=v) - truth.average(arm="a", visit=v) for v in lines.visit]
    return scored(lines, gains)


def effects(fit, truth):
    """Of `x` and of `arm`."""
    lines, own = bz.effects(fit), partial(truth.average, population=False)
    lines, x = lines[lines.index.str.contains(r"^x\b|\barm\b")], truth.rows["x"].to_numpy()
    truths = []
    for term in lines.index.str.split(" | ", regex=False).str[0].unique():
        if level := re.search(r"\[T\.(\w+)\]", term):
            truths.append(own(arm=level[1]) - own(arm="a"))
        else:
            truths.append((own(x=x + 1e-5) - own(x=x - 1e-5)) / 2e-5)
    return scored(lines, truths)


def dependence(fit, truth):
    grid = bz.partial_dependence(fit, "x", points=4)
    truths = np.array([truth.average(population=False, x=x) for x in grid["x"]])
    if "estimate" in grid:
        return scored(grid, truths)
    # Classes have their columns side by side. Of two, the second speaks for both.
    truths = {1: truths} if truths.ndim == 1 else dict(enumerate(truths.T))
    ends = {"": "estimate", "_lower": "lower", "_upper": "upper"}
    return pd.concat(
        scored(grid.rename(columns={f"p_{k}{end}": name for end, name in ends.items()}), values)
        for k, values in truths.items()
    )


def predictions(fit, truth, new_groups=False):
    """The true chance that a new observation is in its interval, so none need be drawn."""
    rows = truth.rows[:: len(truth.rows) // PREDICTED_ROWS]
    unseen = dict.fromkeys(truth.entry.effects.values(), "new") if new_groups else {}
    some = Truth(truth.entry, rows)
    lines = fit.predict(rows.drop(columns="y").assign(**unseen))
    return _held(lines, lambda y: some.each(lambda law: law.cdf(y), population=new_groups))


def unseen_means(fit, truth):
    return scored(fit.predict(truth.unseen.rows.drop(columns="y")), truth.unseen.each())


def unseen_rows(fit, truth):
    lines = fit.predict(truth.unseen.rows.drop(columns="y"))
    return _held(lines, lambda y: truth.unseen.each(lambda law: law.cdf(y)))


def each_area(fit, truth):
    """With rows or without."""
    levels = pd.concat([truth.rows, truth.unseen.rows]).groupby("area")["level"].first()
    lines = bz.group_effects(fit)
    return scored(lines, levels[lines.index.get_level_values("group")])


def forecasts(fit, truth, weights):
    """One to five steps past the end of a series with normal noise."""
    steps, recursion = np.arange(1, 6), np.r_[1, -np.array(weights)]
    rows = truth.rows[: len(steps)].assign(t=truth.rows["t"].iloc[-1] + steps)
    state = signal.lfiltic([1], recursion, truth.rows["noise"].to_numpy()[::-1])
    carried = signal.lfilter([1], recursion, np.zeros(len(steps)), zi=state)[0]
    fresh = np.sqrt(np.square(echoes(weights)[: len(steps)]).cumsum())
    ahead = Truth(truth.entry, rows)
    mean, sd = ahead.each(), ahead.each(lambda law: law.std())
    law = stats.norm(mean + sd * carried, sd * fresh)
    return _held(fit.predict(rows.drop(columns="y")), law.cdf)


def _held(lines, cdf):
    """With the interval's ends and without them, which differ where the response is discrete."""
    lower, upper = lines["pred_lower"].to_numpy(), lines["pred_upper"].to_numpy()
    return lines.assign(
        covered=cdf(upper) - cdf(np.nextafter(lower, -np.inf)),
        covered_strictly=np.maximum(cdf(np.nextafter(upper, -np.inf)) - cdf(lower), 0),
    )


def hypothesis(fit, truth, text, value):
    return scored(bz.hypothesis(fit, text), value)


def parameter(fit, truth, label, value):
    return scored(fit.summary().loc[[label]], value)


def lasting(truth, time, **at):
    return truth.average(lambda law: law.sf(time), **at)


@lru_cache(4)
def median_time(truth, **at):
    return optimize.brentq(lambda time: lasting(truth, time, **at) - 0.5, 0, 1e3, rtol=1e-5)


@lru_cache(4)
def restricted_mean(truth, time, **at):
    curve = np.vectorize(lambda t: lasting(truth, t, **at))
    return integrate.fixed_quad(curve, 0, time, n=12)[0]


def curves(fit, truth, times):
    lines = bz.survival_curves(fit, by="arm", times=times)
    cells = zip(lines["time"], lines["arm"], strict=True)
    return scored(lines, [lasting(truth, time, arm=arm) for time, arm in cells])


def of_survival(time):
    """Each quantity pools its two means, their difference and their ratio."""
    quantities = {
        "Median": {"value": median_time},
        "At a time": {"value": partial(lasting, time=time), "quantity": "survival", "time": time},
        "Restricted mean": {
            "value": partial(restricted_mean, time=time),
            "quantity": "rmst",
            "time": time,
        },
    }
    return {
        name: pooled(
            partial(means, **options),
            partial(contrasts, scale="difference", **options),
            partial(contrasts, scale="ratio", **options),
        )
        for name, options in quantities.items()
    } | {"Curves": partial(curves, times=[1, time // 2, time])}


def pooled(*questions):
    return lambda fit, truth: pd.concat([ask(fit, truth) for ask in questions])


def without(answers, *names):
    return {name: ask for name, ask in answers.items() if name not in names}


def _mean_of_exp(truth, **at):
    return truth.average(lambda law: np.exp(law.mean() + law.var() / 2), **at)


NUMBERS = {
    "Means": pooled(means, subgroups),
    "Difference": partial(contrasts, scale="difference"),
    "Effects": effects,
    "Dependence": dependence,
    "Prediction": predictions,
}
AMOUNTS = NUMBERS | {"Ratio": partial(contrasts, scale="ratio")}
CLASSES = without(AMOUNTS, "Prediction")
ODDS = {"Ratio": pooled(AMOUNTS["Ratio"], partial(contrasts, scale="odds_ratio"))}
LOGGED = NUMBERS | {
    "Means": pooled(means, partial(means, value=_mean_of_exp, scale="response")),
    "Ratio": partial(contrasts, scale="ratio", value=_mean_of_exp),
}
UNSEEN = {"Unseen mean": unseen_means, "Unseen row": unseen_rows}
GROUPS = {"Each group": each_site, "New group": partial(predictions, new_groups=True)}
