"""Calls from R, brms, INLA and Bambi that are not ours, each with advice on the model meant.

Where a call has two meanings, or we lack its model, the advice says so.
"""

import ast
from collections.abc import Callable

_SEVERAL = "fit each response on its own, or give each a formula in bz.Joint(…)"
_TALLIES = (
    "write the setting counts={0!r} if each row stands for so many, or sampling_weights={0!r} for "
    "a survey"
)
_TRIALS = "write bz.Binomial('{0} ~ …', trials={1})"
_LEFT_CENSORED = (
    "For rows that are censored on the left, give censor_below a column that holds the response on "
    "those rows and is empty on the others; censor_above does the same on the right"
)
_INTERVALS = (
    "write bz.Survival('{0} ~ …', until={1!r}), where {1} equals {0} for an exact time, and is "
    "empty if the event was never seen. For an event before the first look, {0} is 0"
)
_TRUNCATED = (
    "give the limits as the settings truncate_below and truncate_above, each a number or a column. "
    "For a late entry in Survival, use entry="
)
_AREAS = (
    "write car(area), with the setting neighbours={{'area': pairs}}. That is the model BYM2, and "
    "there is no other for areas"
)

# By function and number of arguments, with None for any other number.
_ADVICE: dict[tuple[str, int | None], str] = {
    **{(name, None): "write C({0})" for name in ("factor", "as.factor", "as.character", "ordered")},
    ("relevel", None): "write C({0}), with the setting baseline={{'{0}': level}}",
    ("as.numeric", None): "write I({0} + 0)",
    ("interaction", 2): "write {0}:{1}",
    ("ifelse", 3): "write I(({0}) * {1} + (1 - ({0})) * {2})",
    ("log", 2): "write I(log({0}) / log({1})); there are also log10({0}) and log2({0})",
    ("ln", 1): "write log({0})",
    **{(name, 2): "write maximum({0}, {1})" for name in ("max", "pmax")},
    **{(name, 2): "write minimum({0}, {1})" for name in ("min", "pmin")},
    ("ceiling", 1): "write ceil({0})",
    ("sd", 1): "write std({0})",
    ("standardize", 1): "write scale({0})",
    ("ns", None): "write cr({0}, df=4), or s({0}) to infer how wiggly the curve is",
    ("t2", 2): "write te({0}, {1})",
    ("ti", 2): "write te({0}, {1}), which includes each column's own curve",
    ("f", None): "write (1 | {0}) for INLA's iid, rw({0}) for rw1, rw({0}, order=2) for rw2, "
    "ar({0}) for ar1, gp() for spde, or car({0}) with neighbours={{'{0}': pairs}} for bym2",
    **{(name, None): _AREAS for name in ("bym", "bym2", "besag", "icar", "sar")},
    ("rw1", None): "write rw({0})",
    ("rw2", None): "write rw({0}, order=2)",
    **{(name, None): "write ar(time, by=g)" for name in ("ar1", "corAR1")},
    **{
        (name, None): "there are no moving averages. A higher order, as in ar(time, p=3, by=g), "
        "can come close"
        for name in ("arma", "ma", "corARMA")
    },
    **{
        (name, None): "write (1 | g), which gives a group's rows one positive correlation"
        for name in ("cosy", "corCompSymm")
    },
    **{
        (name, None): "write unstr(visit, by=id) for repeated visits, or (1 + x | g) for effects "
        "that are correlated"
        for name in ("us", "corSymm")
    },
    ("gr", None): "write (1 | {0}), and give any known covariance as the setting "
    "covariance={{'{0}': matrix}}",
    ("mmc", None): "write one column, as in (1 + x | mm(a, b)). A row's groups all share its x",
    ("c", None): "write a list in square brackets, such as [1, 2]. If these are responses, "
    + _SEVERAL,
    (
        "cbind",
        2,
    ): "write bz.Binomial('{0} ~ …', trials='n'), with a column n of {0} + {1}, if these "
    "count successes and failures. If they are two responses, " + _SEVERAL,
    **{(name, None): _SEVERAL for name in ("cbind", "mvbind")},
    ("rate", 1): "write + offset(log({0})) on the right",
    ("se", 1): "write bz.Linear(formula, se={0!r})",
    ("se", 2): "write bz.Linear(formula, se={0!r}). For further noise, as sigma=TRUE adds, give "
    "sigma a prior too",
    ("weights", None): _TALLIES,
    ("weighted", 2): _TALLIES.replace("{0", "{1") + ", with {0} as the response",
    ("cens", 1): "write bz.Survival(formula, event='{0} == 0') if it holds only 0 and 1, since "
    "there 1 means censored. If it holds 'none' and 'right', write event=\"{0} == 'none'\". "
    + _LEFT_CENSORED,
    ("cens", 2): _INTERVALS.replace("{0}", "time"),
    ("censored", 2): "write bz.Survival('{0} ~ …', event=\"{1} == 'none'\") if it holds only "
    "'none' and 'right'. " + _LEFT_CENSORED,
    ("censored", 3): _INTERVALS,
    **{(name, None): _TRUNCATED for name in ("trunc", "truncated")},
    **{("strata", n): "write strata(g), with g one column that combines these" for n in (2, 3, 4)},
    ("cluster", 1): "write the setting clusters={0!r}, for intervals that allow for the clusters",
    ("frailty", None): "write (1 | {0}), which is a log-normal frailty",
}


def advice_on(call: ast.Call, spelt: Callable[[ast.expr], str]) -> str | None:
    """What to do about a call that is another package's, and None for any other."""
    name = ast.unparse(call.func).replace("as_.", "as.").removeprefix("np.")
    nodes = [*call.args, *(option.value for option in call.keywords)]
    arguments = [spelt(node) for node in nodes]
    match name, nodes:
        case _, []:
            return None
        case "Surv", _:
            named = {str(option.arg): spelt(option.value) for option in call.keywords}
            return _on_survival(arguments[: len(call.args)], named)
        case "car", [_, _, *_]:
            return _AREAS.format()
        case "ar" | "unstr", _ if any(option.arg == "gr" for option in call.keywords):
            return f"write {name}({_in_series(call, spelt)})"
        case "trials", [trials]:
            return f"write bz.Binomial(formula, trials={_as_setting(trials)})"
        case "p" | "prop" | "proportion", [_, trials]:
            return _TRIALS.format(arguments[0], _as_setting(trials))
        case "cbind", [first, ast.BinOp(trials, ast.Sub(), second)] if spelt(second) == spelt(
            first
        ):
            return _TRIALS.format(arguments[0], _as_setting(trials))
        case "trunc", [ast.Name() | ast.BinOp()] if (
            call.args
        ):  # R's function of that name, and not brms's
            return f"write floor({arguments[0]}) to round a positive number. Otherwise {_TRUNCATED}"
    advice = _ADVICE.get((name, len(arguments))) or _ADVICE.get((name, None))
    return advice and advice.format(*arguments)


def _in_series(call: ast.Call, spelt: Callable[[ast.expr], str]) -> str:
    """brms's `time=t, gr=g, p=2` as `t, by=g, p=2`."""
    named = {str(option.arg): spelt(option.value) for option in call.keywords}
    time = spelt(call.args[0]) if call.args else named.get("time", "time")
    return f"{time}, by={named['gr']}" + (f", p={named['p']}" if "p" in named else "")


def _as_setting(node: ast.expr) -> str:
    """A column's name in quotes, or a number as it is."""
    return repr(node.id) if isinstance(node, ast.Name) else ast.unparse(node)


def _on_survival(positional: list[str], named: dict[str, str]) -> str:
    """R's `Surv(time, time2, event, type)`, in which a second of two arguments is the event."""
    places = [name for name in ("time", "time2", "event", "type") if name not in named]
    given = dict(zip(places, positional, strict=False)) | named
    times = [given[name] for name in ("time", "time2", "event") if name in given]
    match given.get("type", "").strip("'"), times:
        case "" | "right", [time]:
            return f"write bz.Survival('{time} ~ …', event=1)"
        case "" | "right", [time, event]:
            return f"write bz.Survival('{time} ~ …', event={event!r})"
        case "" | "counting", [entry, time, event]:
            return f"write bz.Survival('{time} ~ …', event={event!r}, entry={entry!r})"
        case "interval" | "interval2", [start, end, *_]:
            return _INTERVALS.format(start, end)
        case "left", _:
            return _INTERVALS.format("start", "end")
    return (
        "write bz.Survival, which has the settings entry and until, and causes for competing events"
    )
