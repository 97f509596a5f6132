"""A command's options, tables, models and saved fits."""

import warnings
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

import bayeszoo as bz
from bayeszoo._support.files import as_path
from bayeszoo.cli import catalogue, tables
from bayeszoo.cli.settings import parse_settings
from bayeszoo.io.labels import twins
from bayeszoo.io.reading import PARQUET, WORKBOOKS, read_file

if TYPE_CHECKING:
    from bayeszoo.models.base import Model
    from bayeszoo.posterior.fitted import FormulaPosterior

READING = ("sep", "decimal", "encoding", "sheet", "codes")
SAMPLING = ("sampler", "seed", "draws", "chains", "cores")
caught: Any = partial(warnings.catch_warnings, action="always", category=bz.VerdictWarning)


def only(options: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: options[name] for name in names if name in options}


def model_named(
    formula: str, model: str = "linear", settings: Iterable[str] = (), encoding: str | None = None
) -> "Model":
    family, given = catalogue.family_named(model), parse_settings(settings)
    from bayeszoo.models.regression.family import MATRIX_SETTINGS

    for name in MATRIX_SETTINGS:
        if isinstance(files := given.get(name), dict):
            given[name] = {column: _matrix(str(path), encoding) for column, path in files.items()}
    return family(formula, **given)


def _matrix(path: str, encoding: str | None) -> pd.DataFrame:
    has_own = Path(path).suffix.lower() in WORKBOOKS + PARQUET
    return read_file(as_path(path), (), encoding=None if has_own else encoding)


def opened(saved: str) -> "tuple[Any, FormulaPosterior]":
    from bayeszoo.fitting import posterior_of

    result = bz.load(saved)
    return result, posterior_of(result)


def by_name(saved: list[str]) -> dict[str, Any]:
    """Saved fits under their files' stems, or their paths if two share one."""
    stems = [Path(path).stem for path in saved]
    names = stems if len(set(stems)) == len(stems) else saved
    return dict(zip(names, map(bz.load, saved), strict=True))


def table_for(formula: str, names: list[str], source: str, options: dict[str, Any]) -> pd.DataFrame:
    table = tables.read(source, **only(options, *READING))
    # A curve names its parameters among its columns, and a user's model may do anything.
    if not {None, "Nonlinear"} & set(map(catalogue.class_name, names)):
        tables.check_formula(formula, table)
    return table


def rows_for(posterior: "FormulaPosterior", source: str, options: dict[str, Any]) -> pd.DataFrame:
    return tables.read(source, _told_apart_by_spelling(posterior), **only(options, *READING))


def _told_apart_by_spelling(posterior: "FormulaPosterior") -> list[str]:
    """The columns with levels such as 1.1 and 1.10, which a file's numbers could not name."""
    from bayeszoo.data.schema.kinds import Levels

    kinds = posterior.design.kinds
    return [name for name, kind in kinds.items() if isinstance(kind, Levels) and twins(kind.names)]
