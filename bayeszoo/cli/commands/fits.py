"""Making a fit, and its predictions and report."""

from typing import Any

import pandas as pd

import bayeszoo as bz
from bayeszoo._support.text import percent
from bayeszoo.cli import catalogue
from bayeszoo.cli.commands.inputs import (
    SAMPLING,
    caught,
    check_formula,
    model_of,
    only,
    opened,
    parts_asked,
    rows_for,
    table_for,
)
from bayeszoo.cli.commands.outputs import (
    WORDING,
    check_outputs,
    painter_for_report,
    reported,
    write_report,
)
from bayeszoo.cli.output import print_table
from bayeszoo.cli.streams import note, print_result
from bayeszoo.errors import InputError, require_choice


def fit(data: str, formula: str, **options: Any) -> bool:
    check_outputs([data], options)
    if "report" not in options and only(options, *WORDING):
        raise InputError("--focus, --randomised, --label and --title go with --report.")
    first, *others = parts = parts_asked(formula, options)
    table = table_for(formula, [first.get("model", "linear")], data, options)
    for part in others:
        check_formula(part["formula"], [part.get("model", "linear")], table)
    if "focus" in options:
        require_choice("focus", options["focus"], list(table.columns))
    with painter_for_report(options):
        from bayeszoo.fitting import heading

        result = bz.fit(model_of(parts, options), table, **only(options, *SAMPLING))
        summary = result.summary(**only(options, "prob"))
        note(*heading(result, summary))
        print_table(summary, **only(options, "format"))
        written = []
        try:
            if "save" in options:
                written.append(f"Saved {bz.save(result, options['save'])}")
            if "report" in options:
                written.append(reported(result, options))
        except InputError:
            note(result.verdict, *written)
            raise
    note(result.verdict, *written)  # last, since a report reaches it while its pictures are drawn
    return result.verdict.ok


def predict(saved: str, data: str, **options: Any) -> bool:
    result, posterior = opened(saved, options.get("response"))
    rows = rows_for(posterior, data, options)
    with caught(record=True) as doubts:
        table = result.predict(rows, **only(options, "prob", "seed"))
    note(f"Predictions of {table.attrs['response']}, with {percent(table.attrs['prob'])} intervals")
    print_table(table.rename_axis(index=table.index.name or "row"), **only(options, "format"))
    for doubt in doubts:
        note(doubt.message)
    verdict = posterior.sampling_verdict
    if not verdict.ok:
        note(verdict)
    return verdict.ok


def report(saved: str, file: str, **options: Any) -> bool:
    options["report"] = file
    check_outputs([saved], options)
    with painter_for_report(options):
        result = bz.load(saved)
        note(result.verdict)
        write_report(result, options)
    return result.verdict.ok


def models(**options: Any) -> bool:
    rows = catalogue.listed()
    if options.get("format", "table") == "table":
        for name, row in rows.items():
            print_result(f"{name:<19}{row['purpose']}\n{'':<19}Settings: {row['settings']}")
    else:
        print_table(pd.DataFrame(rows).T.rename_axis("model"), **options)
    return True
