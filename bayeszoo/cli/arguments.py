"""The commands and their options. An option that is not given is not passed on."""

import argparse
from collections.abc import Callable
from importlib.metadata import version
from typing import Any, NoReturn

from bayeszoo.errors import InputError, unknown

DATA_HELP = "a table's path, or a bundled one such as example:carseats"
SAMPLER_HELP = "auto, exact, importance, mh, hmc, nuts or smc"
FIT_HELP = "a file written by 'bayeszoo fit --save'"
HYPOTHESIS_HELP = "such as 'a / b' or '`arm[T.b]` > 0', in single quotes"
SUFFIXES = ".html, .md, .docx, .pdf or .tex"


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(argument_default=argparse.SUPPRESS, allow_abbrev=False, **settings)

    def parse_known_args(self, *args: Any, **kwargs: Any) -> Any:
        options, extra = super().parse_known_args(*args, **kwargs)
        if flags := [word.partition("=")[0] for word in extra if word.startswith("--")]:
            valid = [flag for action in self._actions for flag in action.option_strings]
            raise unknown("option", flags[0], valid)
        if extra:
            lists = ", and commas in a list" * all(word.strip(",").isdecimal() for word in extra)
            self.error(f"unexpected {' '.join(extra)!r}; put the formula in quotes{lists}")
        return options, extra

    def _check_value(self, action: argparse.Action, value: Any) -> None:
        if action.choices is not None and value not in action.choices:
            raise unknown(action.dest, value, action.choices)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See '{self.prog} --help'.")


class _Pairs(argparse.Action):
    """Gathers each `NAME=TEXT` into one dict."""

    def __call__(self, parser: Any, options: Any, value: Any, flag: str | None = None) -> None:
        name, equals, text = value.partition("=")
        if not equals:
            raise InputError(f"{flag} takes {self.metavar}.")
        setattr(options, self.dest, getattr(options, self.dest, {}) | {name: text})


class _NextPart(argparse.Action):
    """Sets the options of one part of a joint model aside, so that later ones are the next's."""

    def __call__(self, parser: Any, options: Any, value: Any, flag: str | None = None) -> None:
        given = vars(options)
        ended = {name: given.pop(name) for name in ("model", "settings") if name in given}
        given["joined"] = [*given.get("joined", ()), (ended, value)]


def parser() -> argparse.ArgumentParser:
    root = _Parser(
        prog="bayeszoo",
        description="Bayesian models from a table and a formula.",
        epilog="Exit status: 0 done; 2 bad input; 3 results written, but not to be trusted.",
    )
    root.add_argument("--version", action="version", version=version("bayeszoo"))
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=purpose, description=purpose)

    fit = command("fit", "fit a model and print its credible intervals")
    _add_model(fit)
    _add_parts(fit)
    fit.add_argument("--sampler", help=SAMPLER_HELP)
    _add_sampling(fit)
    _add_prob(fit)
    _add_report(fit)
    _add_focus(fit)
    fit.add_argument("--save", metavar="FILE", help="also save the fit, with its training data")
    _add_format(fit)

    predict = command("predict", "predict new rows from a saved fit")
    predict.add_argument("saved", metavar="FIT", help=FIT_HELP)
    predict.add_argument("data", metavar="DATA", help=DATA_HELP)
    predict.add_argument("--seed", type=int, help="by default, the fit's own")
    _add_response(predict)
    _add_reading(predict)
    _add_prob(predict)
    _add_format(predict)

    report = command("report", "write the report on a saved fit")
    report.add_argument("saved", metavar="FIT", help=FIT_HELP)
    report.add_argument("file", metavar="FILE", help=f"a name ending in {SUFFIXES}")
    _add_focus(report)
    _add_prob(report)

    table = command("table", "print a paper's table of one or more saved fits")
    table.add_argument("saved", metavar="FIT", nargs="+", help=FIT_HELP)
    table.add_argument("--focus", metavar="COLUMN", help="a treatment whose mediation to add")
    _add_paper(table)
    _add_format(table)

    methods = command("methods", "print a paper's paragraph on a saved fit's methods")
    methods.add_argument("saved", metavar="FIT", help=FIT_HELP)
    _add_paper(methods)

    means = command("means", "average a saved fit's predictions over rows")
    _add_question(means)
    _add_population(means, scales="formula, or response to undo a transform such as log(y)")

    contrasts = command("contrasts", "compare the means at a column's values")
    _add_question(contrasts)
    contrasts.add_argument(
        "columns",
        metavar="COLUMN",
        nargs="+",
        help="the predictor to compare; two give a difference of differences",
    )
    contrasts.add_argument(
        "--values",
        action="append",
        metavar="A,B",
        help="by default, its levels; for several, COLUMN=A,B",
    )
    contrasts.add_argument("--pairs", help="baseline, all or successive")
    _add_population(contrasts, scales="difference, ratio, odds_ratio or standardised")

    _add_question(command("effects", "print each predictor's average effect"))

    mediation = command("mediation", "split a treatment's effect into direct and indirect parts")
    _add_question(mediation, of_one_response=False)
    mediation.add_argument("treatment", metavar="TREATMENT", help="a predictor of both responses")
    mediation.add_argument(
        "--mediator", required=True, metavar="COLUMN", help="the response that predicts the other"
    )
    mediation.add_argument("--outcome", metavar="COLUMN", help="if it predicts several")
    mediation.add_argument("--values", type=_listed, metavar="A,B", help="by default, its levels")
    mediation.add_argument("--at", action=_Pairs, metavar="COLUMN=VALUE", help="a column to set")
    mediation.add_argument(
        "--scale", help="formula, or response to undo a transform of the outcome"
    )
    mediation.add_argument("--quantity", help="of a survival outcome: survival or incidence")
    mediation.add_argument("--time", type=float, help="the time that it is taken to")

    hypothesis = command("hypothesis", "estimate arithmetic on labels, or a claim's probability")
    hypothesis.add_argument("saved", metavar="FIT", help=FIT_HELP)
    hypothesis.add_argument("texts", metavar="TEXT", nargs="+", help=HYPOTHESIS_HELP)
    _add_prob(hypothesis)
    _add_format(hypothesis)

    sensitivity = command("sensitivity", "give one answer under narrower, wider and other priors")
    sensitivity.add_argument("saved", metavar="FIT", help=FIT_HELP)
    sensitivity.add_argument("text", metavar="TEXT", help=HYPOTHESIS_HELP)
    sensitivity.add_argument(
        "--prior",
        dest="priors",
        action="append",
        nargs=2,
        metavar=("NAME", "KEY=VALUE"),
        help="a further line, with a setting as --set takes it",
    )
    _add_prob(sensitivity)
    _add_report(sensitivity, "the fit's report, with this in it")
    _add_format(sensitivity)

    factor = command("bayes-factor", "weigh a saved fit against a rival, or test one of its terms")
    factor.add_argument("saved", metavar="FIT", help=FIT_HELP)
    # With nargs="?", an option between the two fits would lose the second.
    factor.add_argument(
        "rival", metavar="RIVAL", help="a second one, in place of --null"
    ).required = False
    factor.add_argument("--null", action="append", metavar="TERM", help="a term that may be zero")
    factor.add_argument("--width", type=float, help="the scale of that term's prior")
    factor.add_argument("--seed", type=int, help="by default, the fit's own")
    _add_report(factor, "the fit's report, with this in it")
    _add_format(factor)

    models = command("compare-models", "rank saved fits of the same rows by leave-one-out")
    models.add_argument("saved", metavar="FIT", nargs="+", help=FIT_HELP)
    models.add_argument("--groups", metavar="COLUMN", help="leave out each group whole")
    models.add_argument(
        "--budget", type=int, help="the most work for each fit's repairs, in refits; 0 for none"
    )
    _add_report(models)
    _add_format(models)

    samplers = command("compare-samplers", "run several samplers on one model")
    samplers.epilog = "For DATA and FORMULA, give a model with known answers such as target:funnel."
    # With nargs="?", an option between the data and the formula would lose the formula.
    _add_model(samplers).required = False
    samplers.add_argument(
        "--samplers",
        type=_listed,
        metavar="A,B",
        help=f"any of {SAMPLER_HELP}, or PyMC's pymc-nuts, pymc-metropolis or pymc-smc",
    )
    samplers.add_argument(
        "--steps", type=_lengths, metavar="A,B", help="a textbook random walk for each step length"
    )
    samplers.add_argument("--repeats", type=int, help="how many seeds to run each sampler with")
    _add_sampling(samplers)
    _add_report(samplers)
    _add_format(samplers)

    validate = command("cross-validate", "score models and baselines on held-out rows")
    _add_model(validate, action="extend", type=_listed)
    validate.add_argument(
        "--baseline",
        action="extend",
        type=_listed,
        metavar="A,B",
        help="any of tree, bagging, forest, boosting, knn, svm and sgd",
    )
    validate.add_argument(
        "--folds", type=_folds, help="a number, a holdout's share such as 0.25, or loo"
    )
    validate.add_argument("--groups", metavar="COLUMN", help="keep each group within one fold")
    validate.add_argument("--metric", help="mse, mae, error_rate, brier or log_density")
    validate.add_argument("--sampler", help=SAMPLER_HELP)
    _add_sampling(validate)
    _add_format(validate)

    select = command("select", "find the fewest of a saved fit's terms that predict as well")
    select.add_argument("saved", metavar="FIT", help=FIT_HELP)
    select.add_argument("--keep", action="append", metavar="TERM", help="a term that always stays")
    select.add_argument("--max-terms", type=int, help="how many terms to add")
    select.add_argument("--folds", type=int, help="how many times to refit and search anew")
    select.add_argument("--groups", metavar="COLUMN", help="keep each group within one fold")
    select.add_argument("--seed", type=int, help="for the folds; by default, the fit's")
    select.add_argument("--cores", type=int, help="the most processes to use")
    _add_report(select)
    _add_format(select)

    simulate = command("simulate", "print one simulated study's table")
    _add_study(simulate)
    simulate.add_argument("--repeats", type=int, help="how many copies of the rows")
    simulate.add_argument("--seed", type=int, help="makes the result repeatable")
    simulate.add_argument("--format", choices=["csv", "json"], help="by default, csv")

    plan = command("plan", "find how often a study of each size would succeed")
    _add_study(plan)
    plan.add_argument(
        "--success",
        action="append",
        required=True,
        metavar="CLAIM",
        help="such as '`arm[T.b]` > 0', in single quotes; of several, each must hold",
    )
    plan.add_argument("--level", type=float, help="the probability that the claim must have")
    plan.add_argument("--repeats", type=_counts, metavar="A,B", help="the copies in each size")
    plan.add_argument(
        "--null",
        action="extend",
        nargs="+",
        metavar="LABEL=VALUE",
        help="what differs from the truth under no effect, or skip",
    )
    plan.add_argument("--simulations", type=int, help="how many studies of each size")
    plan.add_argument("--sampler", help=SAMPLER_HELP)
    _add_sampling(plan)
    _add_prob(plan)
    _add_report(plan)
    plan.add_argument("--title", help="the report's heading")
    _add_format(plan)

    _add_format(command("models", "list the models and their settings"))
    return root


def _listed(text: str) -> list[str]:
    return text.split(",")


def _lengths(text: str) -> list[float]:
    return _numbers(text, float, "numbers")


def _counts(text: str) -> list[int]:
    return _numbers(text, int, "whole numbers")


def _numbers[T](text: str, kind: Callable[[str], T], name: str) -> list[T]:
    try:
        return [kind(item) for item in _listed(text)]
    except ValueError:
        raise argparse.ArgumentTypeError(f"takes {name} between commas, not {text!r}") from None


def _folds(text: str) -> int | float | str:
    if text == "loo":
        return text
    return int(text) if text.isdecimal() else float(text)


def _add_model(command: argparse.ArgumentParser, **several: Any) -> argparse.Action:
    """Returns the formula's argument."""
    command.add_argument("data", metavar="DATA", help=DATA_HELP)
    formula = command.add_argument(
        "formula", metavar="FORMULA", help='such as "y ~ x + log(z)", in quotes'
    )
    command.add_argument(
        "--model", help="linear, or another name from 'bayeszoo models'", **several
    )
    command.add_argument(
        "--set",
        dest="settings",
        action="append",
        metavar="KEY=VALUE",
        help="a model setting: q=0.9, baseline.region=North, 'sigma=HalfNormal(sigma=2)'",
    )
    _add_reading(command)
    return formula


def _add_parts(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--and",
        dest="joined",
        action=_NextPart,
        metavar="FORMULA",
        help="another response of a joint model; any --model and --set after it are its own",
    )
    command.add_argument(
        "--joint",
        action="append",
        metavar="KEY=VALUE",
        help="a setting of the joint model itself, such as correlate_noise=false",
    )


def _add_study(command: argparse.ArgumentParser) -> None:
    command.epilog = (
        "DATA has the rows of one copy of the design, and needs no response. Give it and FORMULA "
        "before --truth. A number may be written as log(1/2) or logit(0.1)."
    )
    _add_model(command)
    _add_parts(command)
    command.add_argument(
        "--truth",
        action="extend",
        nargs="+",
        metavar="LABEL=VALUE",
        help="each parameter's number or prior: sigma=1 'arm[T.b]=between(Normal, 0, 1)'",
    )
    command.add_argument("--pilot", metavar="FIT", help="a saved fit, in place of --truth")
    command.add_argument(
        "--new", action="append", metavar="COLUMN", help="each copy has its own groups of it"
    )
    command.add_argument("--follow-up", metavar="TIME", help="for survival: a number or a column")


def _add_response(command: argparse.ArgumentParser) -> None:
    command.add_argument("--response", help="which of a joint fit's responses to take")


def _add_question(command: argparse.ArgumentParser, of_one_response: bool = True) -> None:
    command.add_argument("saved", metavar="FIT", help=FIT_HELP)
    if of_one_response:
        _add_response(command)
    command.add_argument(
        "--by", action="extend", type=_listed, metavar="A,B", help="columns to set to each level"
    )
    choices = "observed, typical or population" if of_one_response else "observed or population"
    command.add_argument("--groups", help=choices)
    _add_prob(command)
    _add_format(command)


def _add_population(command: argparse.ArgumentParser, scales: str) -> None:
    command.add_argument(
        "--within", action="extend", type=_listed, metavar="A,B", help="columns that split the rows"
    )
    command.add_argument("--at", action=_Pairs, metavar="COLUMN=VALUE", help="a column to set")
    command.add_argument("--rows", metavar="DATA", help="a table to average over")
    command.add_argument("--weights", metavar="COLUMN", help="a column of those rows, or equal")
    command.add_argument("--scale", help=scales)
    command.add_argument(
        "--quantity", help="of a survival fit: median, survival, rmst or incidence"
    )
    command.add_argument("--time", type=float, help="the time that the last three are taken to")
    command.add_argument(
        "--threshold", type=_threshold, metavar="X[,Y]", help="adds its probability"
    )
    _add_reading(command)


def _threshold(text: str) -> float | tuple[float, ...]:
    return tuple(map(float, text.split(","))) if "," in text else float(text)


def _add_reading(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("reading the table")
    group.add_argument("--sep", help="the character between cells")
    group.add_argument("--decimal", help="the decimal mark, '.' or ','")
    group.add_argument("--encoding", help="the text encoding, such as cp1250")
    group.add_argument("--sheet", help="a sheet or an R table, by name or by position from 0")
    group.add_argument(
        "--codes", action="append", metavar="COLUMN", help="read its codes, and not their labels"
    )


def _add_sampling(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("sampling")
    group.add_argument("--seed", type=int, help="makes the result repeatable")
    group.add_argument("--draws", type=int, help="draws kept from each chain")
    group.add_argument("--chains", type=int, help="the number of chains")
    group.add_argument("--cores", type=int, help="the most threads to use")


def _add_prob(command: argparse.ArgumentParser) -> None:
    command.add_argument("--prob", type=float, help="the probability inside each interval")


def _add_report(command: argparse.ArgumentParser, what: str = "a report") -> None:
    command.add_argument("--report", metavar="FILE", help=f"also write {what}, as {SUFFIXES}")


def _add_focus(command: argparse.ArgumentParser) -> None:
    command.add_argument("--focus", metavar="COLUMN", help="the predictor that a report leads with")
    command.add_argument(
        "--randomised", action="store_true", help="the focus was assigned at random"
    )
    _add_wording(command)


def _add_paper(command: argparse.ArgumentParser) -> None:
    _add_prob(command)
    _add_report(command, "it to a file")
    _add_wording(command)


def _add_wording(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--label", dest="labels", action=_Pairs, metavar="COLUMN=TEXT", help="what to call a column"
    )
    command.add_argument("--title", help="the report's heading")


def _add_format(command: argparse.ArgumentParser) -> None:
    command.add_argument("--format", choices=["table", "csv", "json"], help="how to print it")
