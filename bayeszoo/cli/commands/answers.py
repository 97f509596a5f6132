"""Questions to a saved fit."""

from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd

import bayeszoo as bz
from bayeszoo._support.text import percent
from bayeszoo.cli.commands.inputs import (
    READING,
    caught,
    only,
    opened,
    rows_for,
)
from bayeszoo.cli.commands.outputs import check_outputs, write_report
from bayeszoo.cli.output import print_table
from bayeszoo.cli.settings import parse_settings
from bayeszoo.cli.streams import note
from bayeszoo.errors import InputError


def _answer(question: str, saved: str, **options: Any) -> bool:
    result, posterior = opened(saved, options.pop("response", None))
    arguments = {k: v for k, v in options.items() if k not in ("format", *READING)}
    if "rows" in options:
        arguments["rows"] = rows_for(posterior, options["rows"], options)
    _print_answers(partial(getattr(bz, question), result, **arguments), options)
    return posterior.sampling_verdict.ok


def _print_answers(ask: Callable[[], pd.DataFrame], options: dict[str, Any]) -> None:
    from bayeszoo.questions.answer_tables import explanation

    with caught(record=True) as doubts:
        table = ask()
    note(explanation(table))
    if table.index.name is None:
        keys = table.attrs["keys"]
        table = table.set_index(keys[0]) if keys else table.set_axis(pd.Index(["all"], name="rows"))
    print_table(table, **only(options, "format"))
    for doubt in doubts:
        note(doubt.message)


means = partial(_answer, "means")
effects = partial(_answer, "effects")


def contrasts(saved: str, columns: list[str], **options: Any) -> bool:
    if "values" in options and len(columns) == 1:
        options["values"] = options["values"][-1].split(",")
    elif "values" in options:
        if not all("=" in given for given in options["values"]):
            raise InputError("With several columns, --values takes COLUMN=A,B.")
        pairs = (given.split("=", 1) for given in options["values"])
        options["values"] = {column: values.split(",") for column, values in pairs}
    return _answer("contrasts", saved, column=columns if columns[1:] else columns[0], **options)


def mediation(saved: str, **options: Any) -> bool:
    check_outputs([saved], options)
    fit: Any = bz.load(saved)
    from bayeszoo.fitting import inside

    arguments = {name: value for name, value in options.items() if name != "format"}
    _print_answers(partial(bz.mediation, fit, **arguments), options)
    return inside(fit).sampling_verdict.ok


def hypothesis(saved: str, texts: list[str], **options: Any) -> bool:
    result = bz.load(saved)
    with caught(record=True) as doubts:
        table = bz.hypothesis(result, texts, **only(options, "prob"))
    note(f"Posterior medians, with {percent(table.attrs['prob'])} intervals")
    print_table(table, **only(options, "format"))
    for name, subject in table.attrs["subjects"].items():
        note(f"The estimate for {name} is of {subject}.")
    for doubt in doubts:
        note(doubt.message)
    return result.verdict.ok


def sensitivity(saved: str, text: str, **options: Any) -> bool:
    check_outputs([saved], options)
    settings: dict[str, list[str]] = {}
    for name, setting in options.get("priors", ()):
        settings.setdefault(name, []).append(setting)
    priors = {name: parse_settings(own) for name, own in settings.items()}
    fit: Any = bz.load(saved)
    result = bz.sensitivity(fit, text, priors=priors, **only(options, "prob"))
    print_table(result.table, **only(options, "format"))
    note(*result.notes, *([] if fit.verdict.ok else [fit.verdict]))
    write_report(fit, options, [result])
    return fit.verdict.ok
