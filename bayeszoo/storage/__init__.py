"""A fit as one netCDF file, with no pickle. `docs/saved-fits.md` specifies the format."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import overload

import numpy as np
import pymc as pm
import xarray as xr

from bayeszoo._support.files import PathLike, as_path, destination, replacing
from bayeszoo._support.process_settings import computation
from bayeszoo.errors import InputError
from bayeszoo.findings import Finding, Verdict
from bayeszoo.fitting import Fit, JointFit, PyMCFit, inside
from bayeszoo.inference.sampling import Options
from bayeszoo.posterior.base import Posterior
from bayeszoo.posterior.joint.posterior import TiedPosterior
from bayeszoo.storage import formula, integrity, joint, netcdf, own

FORMAT_VERSION, FIRST_SEALED_VERSION = 3, 3
VERSION_KEY, MANIFEST_KEY = "bayeszoo_format", "bayeszoo_manifest"


@computation
def save(fit: Fit | JointFit | PyMCFit, path: PathLike) -> Path:
    """Write a fit to one file, which ArviZ can also open. A failure leaves an earlier file whole.

    The file contains the training data: every column that the formula uses, or a PyMC model's
    observed values. A part of a `Joint` that is tied to others is saved with all of them.
    """
    posterior: Posterior = inside(fit)
    path, options = destination(path), posterior.options
    if isinstance(fit, PyMCFit):
        tree, manifest = own.packed(inside(fit))
    elif isinstance(fit, JointFit):
        tree, manifest = joint.packed(inside(fit))
    elif isinstance(posterior, TiedPosterior):
        tree, manifest = joint.packed(posterior.whole)
        manifest["chosen"], posterior = posterior.response, posterior.whole
    else:
        tree, manifest = formula.packed(inside(fit))
    manifest |= {
        "options": {"draws": options.draws, "chains": options.chains, "seed": options.seed},
        "sampling_findings": [asdict(finding) for finding in posterior.sampling_verdict.findings],
    }
    stamp = {VERSION_KEY: FORMAT_VERSION, MANIFEST_KEY: json.dumps(manifest)}
    tree.attrs = posterior.idata.attrs | stamp
    content = netcdf.to_bytes(tree)
    with replacing(path) as temporary, temporary.open("wb") as file:
        file.write(content)
        file.write(integrity.seal(content))
    return path


@overload
def load(path: PathLike) -> Fit | JointFit | PyMCFit: ...
@overload
def load(path: PathLike, model: pm.Model) -> PyMCFit: ...
@computation
def load(path: PathLike, model: pm.Model | None = None) -> Fit | JointFit | PyMCFit:
    """Open a file that `save` wrote, as the kind of fit that it was. Nothing in it is run as code.

    Args:
        model: The PyMC model that was fitted, built again with the same data. Without it, its fit
            still summarises, compares and reports, but cannot predict.
    """
    fit = _opened(path)
    if model is None:
        return fit
    if not (isinstance(fit, PyMCFit) and isinstance(model, pm.BaseModel)):
        raise InputError("model= takes a pm.Model, and only for a file that holds the fit of one.")
    return PyMCFit(inside(fit).given(model))


def _opened(path: PathLike) -> Fit | JointFit | PyMCFit:
    path = as_path(path)
    try:
        content = _content(path)
        is_sealed = integrity.is_sealed(content)
        tree = netcdf.from_bytes(content)
        _check_version(tree.attrs.get(VERSION_KEY), path)
        if tree.attrs[VERSION_KEY] >= FIRST_SEALED_VERSION and not is_sealed:
            raise ValueError("its checksum is gone, as it also is once another program rewrites it")
        return _restore(tree)
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RuntimeError) as error:
        raise InputError(
            f"{str(path)!r} is not a saved fit, or it is truncated or damaged ({error})."
        ) from None


def _content(path: Path) -> bytes:
    try:
        if not path.is_file():
            raise InputError(f"There is no file {str(path)!r}.")
        with path.open("rb") as file:
            if file.read(len(integrity.HDF5_SIGNATURE)) != integrity.HDF5_SIGNATURE:
                raise ValueError("it does not start as a netCDF-4 file does")
            file.seek(0)
            return file.read()
    except OSError as error:
        raise InputError(f"Cannot read {str(path)!r}: {error.strerror or error}.") from None


def _check_version(version: object, path: Path) -> None:
    if not isinstance(version, int | np.integer):
        raise InputError(f"{str(path)!r} is a netCDF file, but not a fit saved by bayeszoo.")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{str(path)!r} was saved by a newer bayeszoo, in format {version}. This one reads "
            f"formats up to {FORMAT_VERSION}; upgrade it."
        )


def _restore(tree: xr.DataTree) -> Fit | JointFit | PyMCFit:
    version, manifest = tree.attrs.pop(VERSION_KEY), json.loads(tree.attrs.pop(MANIFEST_KEY))
    options = Options.checked(**manifest["options"])
    verdict = Verdict(tuple(Finding(**finding) for finding in manifest["sampling_findings"]))
    if "outline" in manifest:
        return PyMCFit(own.unpacked(tree, manifest, options, verdict))
    if "parts" in manifest:
        whole = JointFit(joint.unpacked(tree, manifest, options, version))
        return whole[manifest["chosen"]] if "chosen" in manifest else whole
    return Fit(formula.unpacked(tree, manifest, options, verdict, version))
