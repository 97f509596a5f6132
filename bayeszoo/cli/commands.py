"""One function for each command. Each returns whether its results can be trusted."""

from collections.abc import Iterable
from dataclasses import fields
from typing import Any

import pandas as pd

import bayeszoo as bz
from bayeszoo.cli.output import note, print_result, print_table
from bayeszoo.cli.settings import parse_settings
from bayeszoo.diagnostics.intervals import check_probability
from bayeszoo.errors import InputError, require_choice
from bayeszoo.evaluation import sampler_comparison
from bayeszoo.fitting import heading
from bayeszoo.models.base import Model, families

READING = ("sep", "decimal", "encoding")
SAMPLING = ("sampler", "seed", "draws", "chains", "cores")


def fit(data: str, formula: str, report: str | None = None, **options: Any) -> bool:
    model = _model(formula, **_only(options, "model", "settings"))
    level = _only(options, "prob")
    _check_outputs(report=report, **level)
    result = bz.fit(model, _table(data, options), **_only(options, *SAMPLING))
    summary = result.summary(**level)
    note(*heading(result, summary))
    print_table(summary, **_only(options, "format"))
    note(result.verdict)
    if report is not None:
        note(f"Wrote {bz.report(result, report, **level)}")
    return result.verdict.ok


def compare_samplers(data: str, formula: str, **options: Any) -> bool:
    model = _model(formula, **_only(options, "model", "settings"))
    result = bz.compare_samplers(
        model, _table(data, options), **_only(options, "samplers", *SAMPLING)
    )
    plain = options.get("format", "table") == "table"
    print_table(
        sampler_comparison.brief(result) if plain else result.table, **_only(options, "format")
    )
    note(*sampler_comparison.notes(result))
    return result.reference is not None


def models(**options: Any) -> bool:
    rows = {
        name: {
            "purpose": (family.__doc__ or "").partition("\n")[0],
            "settings": " ".join(field.name for field in fields(family)[1:]),
        }
        for name, family in families().items()
    }
    if options.get("format", "table") == "table":
        for name, row in rows.items():
            print_result(f"{name:<19}{row['purpose']}\n{'':<19}Settings: {row['settings']}")
    else:
        print_table(pd.DataFrame(rows).T.rename_axis("model"), **options)
    return True


def _only(options: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: options[name] for name in names if name in options}


def _check_outputs(report: str | None = None, prob: float | None = None) -> None:
    """Refuse now what would otherwise be refused only after a long fit."""
    if prob is not None:
        check_probability(prob)
    if report is not None:
        from bayeszoo.reports.writing import report_path  # plotting is slow to import

        report_path(report)


def _model(formula: str, model: str = "linear", settings: Iterable[str] = ()) -> Model:
    by_letters = {name.replace("-", ""): name for name in families()}
    name = by_letters.get(model.lower().replace("-", "").replace("_", ""), model)
    require_choice("model", name, families())
    return families()[name](formula, **parse_settings(settings))


def _table(source: str, options: dict[str, Any]) -> pd.DataFrame:
    reading = _only(options, *READING)
    if not source.startswith("example:"):
        return bz.read_table(source, **reading)
    if reading:
        raise InputError(f"--{next(iter(reading))} applies to files, not to {source}.")
    return bz.dataset(source.removeprefix("example:"))
