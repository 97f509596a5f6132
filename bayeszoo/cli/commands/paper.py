"""A paper's table and methods, from saved fits."""

from typing import Any

import pandas as pd

import bayeszoo as bz
from bayeszoo.cli.commands.inputs import (
    by_name,
    only,
)
from bayeszoo.cli.commands.outputs import check_outputs, write_report
from bayeszoo.cli.output import print_table
from bayeszoo.cli.streams import note, print_result


def table(saved: list[str], **options: Any) -> bool:
    check_outputs(saved, options)
    fits = by_name(saved)
    shown = fits if len(fits) > 1 else next(iter(fits.values()))
    result = bz.table(shown, **only(options, "prob", "labels", "focus"))
    if options.get("format", "table") == "table":
        print_result(repr(result))
    else:
        print_table(pd.DataFrame(result), options["format"])
        note(*result.notes)
    write_report(result, only(options, "report", "title"))
    return all(fit.verdict.ok for fit in fits.values())


def methods(saved: str, **options: Any) -> bool:
    check_outputs([saved], options)
    fit = bz.load(saved)
    result = bz.methods(fit, **only(options, "prob", "labels"))
    print_result(result)
    write_report(result, only(options, "report", "title"))
    return fit.verdict.ok
