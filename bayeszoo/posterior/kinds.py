"""The kind of posterior that a model and its design call for."""

import xarray as xr

from bayeszoo.data.clusters import Clusters
from bayeszoo.data.design import Design
from bayeszoo.data.missing.multiple import MultipleImputation
from bayeszoo.data.rows import Rows
from bayeszoo.data.survey import Survey
from bayeszoo.graphs.problem import ROW
from bayeszoo.inference.sampling import Options
from bayeszoo.models.base import Model
from bayeszoo.posterior.by_person.posterior import ByPersonPosterior
from bayeszoo.posterior.clustered import ClusteredPosterior
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.posterior.imputed.posterior import ImputedPosterior
from bayeszoo.posterior.robust_draws import RobustPosterior
from bayeszoo.posterior.survey import SurveyPosterior
from bayeszoo.properties import Property
from bayeszoo.samplers.base import with_groups


def posterior_class(model: Model, design: Design) -> type[FormulaPosterior]:
    if isinstance(design.sampling, Survey):  # whose intervals hold under any likelihood
        return SurveyPosterior
    if isinstance(design.sampling, Clusters):
        return ClusteredPosterior
    if isinstance(design.missing, MultipleImputation):
        return ImputedPosterior
    if design.people(design.training) is not None:
        return ByPersonPosterior
    return FormulaPosterior if model.has(Property.FULL_DISTRIBUTION) else RobustPosterior


def sample_posterior(
    model: Model, design: Design, rows: Rows, options: Options
) -> FormulaPosterior:
    """Fit encoded rows, under the priors that the design's training rows imply."""
    posterior = posterior_class(model, design).sample(model, design, rows, options)
    if "response" in rows.arrays:
        with_observed(posterior.idata, rows)
    return posterior


def with_observed(trace: xr.DataTree, rows: Rows) -> xr.DataTree:
    """The same trace, added to."""
    return with_groups(trace, observed_data=xr.Dataset({"y": (ROW, rows.response)}))
