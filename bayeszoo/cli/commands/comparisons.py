"""Comparing models and samplers."""

from typing import Any

import pandas as pd

import bayeszoo as bz
from bayeszoo.cli.commands.inputs import (
    READING,
    SAMPLING,
    by_name,
    caught,
    model_named,
    only,
    table_for,
)
from bayeszoo.cli.commands.outputs import check_outputs, write_report
from bayeszoo.cli.output import print_table
from bayeszoo.cli.settings import parse_settings
from bayeszoo.cli.streams import note, print_result
from bayeszoo.errors import InputError


def compare_models(saved: list[str], **options: Any) -> bool:
    check_outputs(saved, options)
    result = bz.compare_models(by_name(saved), **only(options, "groups", "budget"))
    print_table(result.table, **only(options, "format"))
    note(*result.notes)
    write_report(result, options)
    return result.ok


def bayes_factor(saved: str, **options: Any) -> bool:
    check_outputs([saved, *only(options, "rival").values()], options)
    fit, rival = bz.load(saved), bz.load(options["rival"]) if "rival" in options else None
    result = bz.bayes_factor(fit, rival, **only(options, "null", "width", "seed"))
    if options.get("format", "table") == "table":
        print_result(repr(result))
    else:
        line = {"value": result.value, "log_value": result.log_value, "se": result.se}
        print_table(pd.DataFrame(line, pd.Index([saved], name="fit")), options["format"])
        note(result)
    write_report(fit, options, [result])
    return result.ok


def compare_samplers(data: str, **options: Any) -> bool:
    check_outputs([data], options)
    model, table = _model_and_table(data, options)
    from bayeszoo.checks.sampler_comparison.result import brief, notes

    settings = only(options, "samplers", "repeats", *SAMPLING)
    if walks := [bz.MetropolisHastings(step=step) for step in options.get("steps", ())]:
        settings["samplers"] = [*options.get("samplers", ()), *walks]
    result = bz.compare_samplers(model, table, **settings)
    if options.get("format", "table") == "table":
        print_table(brief(result))
    else:
        print_table(result.runs if "repeats" in options else result.table, options["format"])
    note(*notes(result))
    write_report(result, options)
    return bool((result.table["ok"] & result.table["agrees"]).any())


def _model_and_table(data: str, options: dict[str, Any]) -> tuple[Any, pd.DataFrame | None]:
    if data.startswith("target:"):
        if only(options, "formula", "model", "settings", *READING):
            raise InputError(f"{data} is a whole model, so it takes no formula, table or settings.")
        return bz.target(data.removeprefix("target:")), None
    if "formula" not in options:
        raise InputError("Give a formula after the table, or a model such as target:funnel.")
    table = table_for(options["formula"], [options.get("model", "linear")], data, options)
    return model_named(**only(options, "formula", "model", "settings", "encoding")), table


def cross_validate(data: str, formula: str, **options: Any) -> bool:
    names = options.get("model", [] if "baseline" in options else ["linear"])
    table, settings = table_for(formula, names, data, options), options.get("settings", [])
    candidates: dict[str, Any] = {
        name: model_named(formula, name, settings, options.get("encoding")) for name in names
    }
    repairs = only(parse_settings(settings), "impute", "drop_correlated")
    if not names and len(repairs) < len(settings):
        raise InputError("For baselines, --set takes only impute and drop_correlated.")
    if names and repairs.get("impute"):
        repairs["impute"] = True  # the nearest that a baseline can do
    for name in options.get("baseline", []):
        candidates[f"{name} (baseline)"] = bz.Baseline(formula, name, **repairs)
    chosen = only(options, "folds", "groups", "metric", *SAMPLING)
    result = bz.cross_validate(candidates, table, **chosen)
    print_table(result.table, **only(options, "format"))
    note(*result.notes)
    return result.ok


def select(saved: str, **options: Any) -> bool:
    check_outputs([saved], options)
    fit: Any = bz.load(saved)
    with caught(record=True):  # the notes say it
        result = bz.select(
            fit, **only(options, "keep", "max_terms", "folds", "groups", "seed", "cores")
        )
    print_table(result.table, **only(options, "format"))
    note(*result.notes)
    write_report(result, options)
    return result.ok
