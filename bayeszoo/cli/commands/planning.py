"""Simulating a study, and planning its size."""

from typing import Any

import pandas as pd

import bayeszoo as bz
from bayeszoo.cli import tables
from bayeszoo.cli.commands.inputs import READING, SAMPLING, model_of, only, parts_asked
from bayeszoo.cli.commands.outputs import check_outputs, write_report
from bayeszoo.cli.output import print_table
from bayeszoo.cli.settings import parse_labelled, parse_value
from bayeszoo.cli.streams import note, print_result
from bayeszoo.errors import InputError


def simulate(data: str, formula: str, **options: Any) -> bool:
    model, rows, truth = _study(data, formula, options)
    table = bz.simulate(model, rows, truth, **_layout(options), **only(options, "seed"))
    print_table(table.set_index(table.columns[0]), options.get("format", "csv"))
    return True


def plan(data: str, formula: str, **options: Any) -> bool:
    check_outputs([data, *only(options, "pilot").values()], options)
    chosen = _layout(options) | only(options, "success", "level", "simulations", "prob", *SAMPLING)
    if "null" in options:
        chosen["null"] = options["null"] != ["skip"] and parse_labelled("--null", options["null"])
    result = bz.plan(*_study(data, formula, options), **chosen)
    if options.get("format", "table") == "table":
        print_result(repr(result))
    else:
        print_table(result.whole_table, options["format"])
        note(*result.notes)
    write_report(result, options)
    return result.ok


def _study(data: str, formula: str, options: dict[str, Any]) -> tuple[Any, pd.DataFrame, Any]:
    if ("truth" in options) == ("pilot" in options):
        raise InputError("Give the truth, either as --truth LABEL=VALUE or as --pilot FIT.")
    rows, parts = tables.read(data, **only(options, *READING)), parts_asked(formula, options)
    if "pilot" in options:
        return model_of(parts, options), rows, bz.load(options["pilot"])
    return model_of(parts, options), rows, parse_labelled("--truth", options["truth"])


def _layout(options: dict[str, Any]) -> dict[str, Any]:
    """A follow-up is a number, or a column's name."""
    length = {name: parse_value(text) for name, text in only(options, "follow_up").items()}
    return only(options, "repeats", "new") | length
