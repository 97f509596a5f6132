"""Bayes factors for one fit, against the hypothesis that some of its terms are zero."""

from collections.abc import Sequence
from dataclasses import replace

from bayeszoo.errors import InputError, listing, require_between
from bayeszoo.fitting import Fit, JointFit, posterior_of
from bayeszoo.inference.sampling import chosen_seed
from bayeszoo.models.correlation import Correlation
from bayeszoo.selection.nulls.correlations import correlation_test
from bayeszoo.selection.nulls.regressions import regression_test
from bayeszoo.selection.nulls.result import NullTest

MIN_WIDTH, MAX_WIDTH = 0.001, 100
# Findings on the fit's own priors, which a test replaces, or on what it allows for.
IRRELEVANT = {"prior_conflict", "collinearity"}


def against_null(
    fit: object, null: str | Sequence[str], width: float | None, seed: int | None
) -> NullTest:
    if not isinstance(fit, Fit | JointFit):
        raise InputError(
            "null= needs the fit of one of the zoo's models. For a PyMC model, write the null "
            "model too, and give both."
        )
    given = list(null) if isinstance(null, list | tuple) else [null]
    if not (given and all(isinstance(name, str) for name in given)):
        raise InputError(f"null must be a term's name, or a list of them, not {null!r}.")
    if width is not None:
        require_between("width", width, MIN_WIDTH, MAX_WIDTH)
    posterior, names = posterior_of(fit), [str(name).strip() for name in given]
    if isinstance(fit.model, Correlation):
        test = correlation_test(fit.model, posterior.design, names, width)
    else:
        options = replace(posterior.options, sampler=None, draws=1000, chains=4)
        options = options if seed is None else replace(options, seed=chosen_seed(seed))
        test = regression_test(posterior, names, width, options)
    codes = [f.code for f in fit.verdict.concerns if not f.fatal and f.code not in IRRELEVANT]
    if codes:
        caveat = f"This assumes that the model is right. Its verdict doubts that: {listing(codes)}."
        test = replace(test, note=f"{test.note} {caveat}".strip())
    return test
