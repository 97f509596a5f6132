"""`fit` and its results: the main job, as users see it."""

from typing import TypedDict, Unpack, overload

import pandas as pd
import pymc as pm

from bayeszoo._support.process_settings import computation
from bayeszoo.data.state import State
from bayeszoo.errors import InputError
from bayeszoo.fitting.base import BaseFit, heading, inside, subject
from bayeszoo.fitting.formula import Fit, posterior_of
from bayeszoo.fitting.joint import JointFit, joint_of
from bayeszoo.fitting.own import PyMCFit
from bayeszoo.inference.sampling import Options, warn_unless_ok
from bayeszoo.models.base import Model
from bayeszoo.models.joint.design import design_jointly
from bayeszoo.models.joint.model import Joint
from bayeszoo.posterior.fitted import design_for
from bayeszoo.posterior.joint.posterior import JointPosterior
from bayeszoo.posterior.kinds import sample_posterior
from bayeszoo.posterior.own.posterior import OwnPosterior
from bayeszoo.samplers.base import Sampler

__all__ = [
    "BaseFit",
    "Fit",
    "JointFit",
    "PyMCFit",
    "fit",
    "fit_to_table",
    "heading",
    "inside",
    "joint_of",
    "posterior_of",
    "subject",
]


class _Options(TypedDict, total=False):
    sampler: str | Sampler
    draws: int
    chains: int
    seed: int | None
    cores: int | None
    progress: bool | None


# To a checker that takes PyMC for Any, only the table tells these apart.
@overload
def fit(model: Model, data: pd.DataFrame, **options: Unpack[_Options]) -> Fit: ...
@overload
def fit(model: Joint, data: pd.DataFrame, **options: Unpack[_Options]) -> JointFit: ...
@overload
def fit(model: pm.Model, **options: Unpack[_Options]) -> PyMCFit: ...
@computation
def fit(
    model: Model | Joint | pm.Model,
    data: pd.DataFrame | None = None,
    *,
    sampler: str | Sampler = "auto",
    draws: int = 1000,
    chains: int = 4,
    seed: int | None = None,
    cores: int | None = None,
    progress: bool | None = None,
) -> Fit | JointFit | PyMCFit:
    """Draw from a model's posterior, and check the draws.

    Args:
        model: A model from the zoo, such as `bz.Linear("y ~ x")`, or a `pm.Model`.
        data: The table, which is never modified. A `pm.Model` holds its own data.
        sampler: `"exact"`, `"importance"`, `"mh"`, `"hmc"`, `"nuts"` or their settings. `"auto"`
            takes the cheapest that passes its checks.
        draws: Draws kept from each chain.
        chains: The number of chains.
        seed: Fixes the draws and predictions. If none is given, one is chosen and recorded.
        cores: The most threads to use. It never changes the result.
        progress: Whether to show progress bars. By default, in a terminal or notebook.

    Returns:
        A `Fit`, for a `Joint` a `JointFit`, or for a `pm.Model` a `PyMCFit`.

    Warns:
        VerdictWarning: If the draws cannot be trusted.
    """
    options = Options.checked(sampler, draws, chains, seed, cores, progress)
    result: Fit | JointFit | PyMCFit
    if isinstance(model, pm.BaseModel):
        if data is not None:
            raise InputError("A PyMC model holds its own data, so give no table: bz.fit(model).")
        result = PyMCFit(OwnPosterior.sample(model, options))
    else:
        result = fit_to_table(model, data, options)
    warn_unless_ok(result._posterior.sampling_verdict)
    return result


def fit_to_table(
    model: Model | Joint, data: object, options: Options, learnt: State | None = None
) -> Fit | JointFit:
    """As `fit`, with no warning. What was `learnt` from another table fixes the transforms."""
    if isinstance(model, Joint):
        return JointFit(JointPosterior.sample(model, design_jointly(model, data), options))
    design = design_for(model, data) if learnt is None else model.design(data, learnt)
    return Fit(sample_posterior(model, design, design.training, options))
