"""The fit of a formula in a file: the model's settings, and the table that it was fitted to."""

from dataclasses import asdict, replace
from typing import Any

import xarray as xr

from bayeszoo.criticism.checks import DEPENDENCE, criticise
from bayeszoo.data.schema.whereabouts import Whereabouts
from bayeszoo.errors import InputError
from bayeszoo.findings import Finding, Verdict
from bayeszoo.formula.records import formula_from, formula_record
from bayeszoo.inference.sampling import Options
from bayeszoo.io.matrices import LabelledMatrix
from bayeszoo.models.base import Model, is_ours
from bayeszoo.models.registry import users_models, zoo
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.posterior.kinds import posterior_class
from bayeszoo.storage import format_1, format_2
from bayeszoo.storage.encoding import (
    decode,
    encode,
    pack_table,
    put_arrays_back,
    set_arrays_aside,
    unpack_table,
)
from bayeszoo.storage.state import constants_of, state_from

TABLE_GROUP, PRIORS_GROUP = "training_table", "prior_arguments"


def packed(posterior: FormulaPosterior) -> tuple[xr.DataTree, dict[str, Any]]:
    """The groups of the file, and its part of the manifest."""
    model, design = posterior.model, posterior.design
    table, columns = pack_table(design.table)
    prior_arrays = xr.Dataset()
    settings = {name: value for name, value in model.settings.items() if name not in model.matrices}
    matrices = [
        {"setting": setting, "column": column, **matrix.record}
        for setting, by_column in model.matrices.items()
        for column, matrix in by_column.items()
    ]
    manifest = {
        "family": model.family(),
        "module": None if is_ours(type(model)) else type(model).__module__,
        "formula": model.formula,
        "terms": formula_record(design.state.formula or design.formula),
        "settings": {name: encode(value) for name, value in settings.items()},
        "matrices": set_arrays_aside(matrices, prior_arrays),
        "priors": set_arrays_aside(model.priors_record(design), prior_arrays),
        "labels": model.labels(design),
        "columns": columns,
        "constants": encode(constants_of(design.state)),
        "data_findings": [asdict(finding) for finding in design.findings],
    }
    # The columns that these rest on are not saved.
    if not design.whereabouts.unused.empty or design.whereabouts.findings is not None:
        manifest["dependence_findings"] = [asdict(f) for f in criticise(posterior, DEPENDENCE)]
    tree = posterior.idata.copy()
    tree[TABLE_GROUP], tree[PRIORS_GROUP] = table, prior_arrays
    return tree, manifest


def unpacked(
    tree: xr.DataTree, manifest: dict[str, Any], options: Options, verdict: Verdict, version: int
) -> FormulaPosterior:
    settings = {name: decode(value) for name, value in manifest["settings"].items()}
    for stored in manifest.get("matrices", []):
        matrix = LabelledMatrix.from_record(put_arrays_back(stored, tree[PRIORS_GROUP]))
        settings.setdefault(stored["setting"], {})[stored["column"]] = matrix
    if version == 1:
        kinds = format_1.classes_for(manifest["family"], settings)
    else:
        kinds = _classes_for(manifest["family"], manifest["module"])
    if not kinds:
        raise InputError(
            f"This fit is of the model {manifest['family']!r}, which is not in this zoo or was its "
            "author's own. Upgrade bayeszoo, or first import the module that defines the model."
        )
    model = kinds[0](manifest["formula"], **settings)
    table = unpack_table(tree[TABLE_GROUP], manifest["columns"])
    constants = decode(manifest["constants"])
    if version <= 2:
        constants = format_2.upgraded(constants)
    state = state_from(constants)
    if version == 1:
        design = format_1.design_of(model, table, state)
    else:
        if manifest["priors"] is not None:
            state = replace(state, priors=put_arrays_back(manifest["priors"], tree[PRIORS_GROUP]))
        formula = formula_from(format_2.upgraded_terms(manifest["terms"]))
        design = model.design(table, replace(state, formula=formula))
    if version <= 2 and tree.attrs["sampler"] == "pgbart":
        design = format_2.with_tree_priors(design)
    design = replace(design, findings=[Finding(**finding) for finding in manifest["data_findings"]])
    if (stored := manifest.get("dependence_findings")) is not None:
        design = replace(design, whereabouts=Whereabouts(findings=[Finding(**f) for f in stored]))
    idata = tree.drop_nodes([TABLE_GROUP, PRIORS_GROUP], errors="ignore")
    posterior = posterior_class(model, design)(idata, options, verdict, model, design).restored()
    sizes = {len(draws) for draws in posterior.by_label.values()}
    if model.labels(design) != manifest["labels"] or sizes - {posterior.count}:
        raise ValueError("its draws do not match its formula")
    return posterior


def _classes_for(family: str, module: str | None) -> list[type[Model]]:
    """The classes that a fit may be of, the likeliest first. No module is imported to find one."""
    if module is not None:
        return users_models(family, module)
    return [zoo()[family]] if family in zoo() else []
