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
from bayeszoo.errors import InputError, listing, require_choice
from bayeszoo.io.labels import twins
from bayeszoo.io.reading import PARQUET, WORKBOOKS, read_file

if TYPE_CHECKING:
    from bayeszoo.models.base import Model
    from bayeszoo.posterior.fitted import FormulaPosterior

READING = ("sep", "decimal", "encoding", "sheet", "codes")
SAMPLING = ("sampler", "seed", "draws", "chains", "cores")
JOINT_SETTINGS = ("correlate_noise", "correlate_groups", "cor")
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


def parts_asked(formula: str, options: dict[str, Any]) -> list[dict[str, Any]]:
    """The arguments of `model_named` for each formula. There are several under `--and`."""
    joined = options.get("joined", [])
    if "joint" in options and not joined:
        raise InputError("--joint goes with --and, which gives the second response.")
    formulas = [formula, *(following for _, following in joined)]
    given = [*(ended for ended, _ in joined), only(options, "model", "settings")]
    return [{"formula": text} | own for text, own in zip(formulas, given, strict=True)]


def model_of(parts: list[dict[str, Any]], options: dict[str, Any]) -> Any:
    models: list[Any] = [model_named(**part, **only(options, "encoding")) for part in parts]
    if len(models) == 1:
        return models[0]
    settings = parse_settings(options.get("joint", ()))
    for name in settings:
        require_choice("setting of a joint model:", name, JOINT_SETTINGS)
    return bz.Joint(*models, **settings)


def opened(saved: str, response: str | None = None) -> "tuple[Any, FormulaPosterior]":
    """A saved fit of one response, or one part of a joint fit."""
    result: Any = bz.load(saved)
    from bayeszoo.fitting import JointFit, posterior_of

    if isinstance(result, JointFit):
        if response is None:
            raise InputError(f"Choose one of {listing(result.responses)} with --response.")
        result = result[response]
    elif response is not None:
        raise InputError("--response is for a joint fit, and this is of one response.")
    return result, posterior_of(result)


def by_name(saved: list[str]) -> dict[str, Any]:
    """Saved fits under their files' stems, or their paths if two share one."""
    stems = [Path(path).stem for path in saved]
    names = stems if len(set(stems)) == len(stems) else saved
    return dict(zip(names, map(bz.load, saved), strict=True))


def table_for(formula: str, names: list[str], source: str, options: dict[str, Any]) -> pd.DataFrame:
    table = tables.read(source, **only(options, *READING))
    check_formula(formula, names, table)
    return table


def check_formula(formula: str, names: list[str], table: pd.DataFrame) -> None:
    # A curve names its parameters among its columns, and a user's model may do anything.
    if not {None, "Nonlinear"} & set(map(catalogue.class_name, names)):
        tables.check_formula(formula, table)


def rows_for(posterior: "FormulaPosterior", source: str, options: dict[str, Any]) -> pd.DataFrame:
    return tables.read(source, _told_apart_by_spelling(posterior), **only(options, *READING))


def _told_apart_by_spelling(posterior: "FormulaPosterior") -> list[str]:
    """The columns with levels such as 1.1 and 1.10, which a file's numbers could not name."""
    from bayeszoo.data.schema.kinds import Levels

    kinds = posterior.design.kinds
    return [name for name, kind in kinds.items() if isinstance(kind, Levels) and twins(kind.names)]
