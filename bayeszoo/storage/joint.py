"""The fit of several responses in a file: all the draws together, and each part's own record."""

from dataclasses import asdict
from typing import Any

import xarray as xr

from bayeszoo.findings import Finding, Verdict
from bayeszoo.inference.sampling import Options
from bayeszoo.models.joint.design import JointDesign
from bayeszoo.models.joint.model import Joint
from bayeszoo.posterior.joint.posterior import JointPosterior, partials_in
from bayeszoo.posterior.joint.traces import own_draws
from bayeszoo.storage import formula
from bayeszoo.storage.encoding import decode, encode


def packed(posterior: JointPosterior) -> tuple[xr.DataTree, dict[str, Any]]:
    """The groups of the file, and its part of the manifest."""
    tree, parts = posterior.idata.copy(), []
    for position, (response, part) in enumerate(posterior.fitted.items()):
        own, manifest = formula.packed(part)
        tree[f"part_{position}"] = own.drop_nodes("posterior")
        findings = [asdict(finding) for finding in part.sampling_verdict.findings]
        parts.append(manifest | {"response": response, "sampling_findings": findings})
    settings = {name: encode(value) for name, value in posterior.model.settings.items()}
    labels = [label for tie in posterior.structure.ties for label in tie.labels]
    return tree, {"parts": parts, "settings": settings, "labels": labels}


def unpacked(
    tree: xr.DataTree, manifest: dict[str, Any], options: Options, version: int
) -> JointPosterior:
    fitted, draws = {}, tree["posterior"].to_dataset()
    for position, part in enumerate(manifest["parts"]):
        own = tree.children[f"part_{position}"].copy()
        own.name, own["posterior"] = None, own_draws(part["response"], draws)
        verdict = Verdict(tuple(Finding(**finding) for finding in part["sampling_findings"]))
        fitted[part["response"]] = formula.unpacked(own, part, options, verdict, version)
    models: list[Any] = [part.model for part in fitted.values()]
    model = Joint(*models, **{name: decode(value) for name, value in manifest["settings"].items()})
    structure = JointDesign.of(model, [part.design for part in fitted.values()])
    if [label for tie in structure.ties for label in tie.labels] != manifest["labels"]:
        raise ValueError("its draws do not match its formulas")
    return JointPosterior.of(model, structure, fitted, partials_in(tree, structure))
