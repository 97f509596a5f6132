"""The parts of a flexible fit: its curves, whole functions, and its groups' effects."""

import numpy as np
import pandas as pd

from bayeszoo._support.arrays import Array
from bayeszoo._support.process_settings import computation
from bayeszoo._support.runtime import blocks
from bayeszoo.data.rows import Rows
from bayeszoo.diagnostics.intervals import check_probability, mean_and_ends
from bayeszoo.errors import InputError, require_count, require_flag
from bayeszoo.fitting import Fit, posterior_of
from bayeszoo.gaussian import Gaussian, covariance_root
from bayeszoo.io.columns import as_frame
from bayeszoo.models.gp.predictor import ProcessPredictor
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.posterior.labelled_draws import effects_by_unit
from bayeszoo.posterior.prediction_tables import new_rows, under_index
from bayeszoo.questions.answer_tables import BAND
from bayeszoo.terms import Areas

AT_ONCE = 500  # effects whose draws are copied to be sorted


@computation
def components(fit: Fit, rows: pd.DataFrame, prob: float = 0.95) -> pd.DataFrame:
    """Each smooth or walk, or each summand of a Gaussian process's kernel, at these rows.

    The columns are (component, `estimate` | `lower` | `upper`). Smooths are centred, and on the
    scale of η. A process's summands add up to its prediction, and all but the first are centred.

    Args:
        fit: Of a formula with `s()` or `rw()`, or of a `GaussianProcess`.
        rows: A table of the predictors, whose index the result keeps.
        prob: The probability inside each interval.

    Example:
        ```python
        cars = bz.dataset("auto")
        fit = bz.fit(bz.Linear("mpg ~ s(weight) + year"), cars, seed=1)
        print(bz.components(fit, cars.head()))
        ```
    """
    check_probability(prob)
    posterior = posterior_of(fit)
    if not fit.model.curves(posterior.design):
        raise InputError("components needs a formula with s() or rw(), or a GaussianProcess.")
    encoded, complete = new_rows(posterior, rows)
    return under_index(component_table(posterior, encoded, prob, posterior.count), complete, rows)


def component_table(
    posterior: FormulaPosterior, rows: Rows, prob: float, draws: int
) -> pd.DataFrame:
    predictor, names = posterior.predictor_on(draws), list(posterior.model.curves(posterior.design))

    def of_block(block: Rows) -> Array:
        curves = predictor.components(block)
        return np.hstack([mean_and_ends(curves[name], prob) for name in names])

    values = np.concatenate(posterior.over_blocks(of_block, rows, "Components", draws))
    return pd.DataFrame(values, columns=pd.MultiIndex.from_product([names, BAND]))


@computation
def function_draws(
    fit: Fit, rows: pd.DataFrame, *, draws: int = 100, prior: bool = False, seed: int | None = None
) -> pd.DataFrame:
    """Whole regression functions without noise: a row for each draw, a column for each given row.

    Args:
        fit: Of a numeric response.
        rows: A table of the predictors, with no gaps.
        draws: How many functions. From the posterior, at most the fit's number of draws.
        prior: Whether to draw them from the prior, and not from the posterior.
        seed: Makes the result repeatable. By default it follows from the fit's own.
    """
    require_count("draws", draws)
    require_flag("prior", prior)
    posterior = posterior_of(fit)
    model, design, encoded = fit.model, posterior.design, _complete(posterior, rows)
    rng = np.random.default_rng(posterior.seed_for_simulation(seed))
    if prior:
        predictor = model.prior_predictor(design, model.prior_draws(design, draws, rng))
    elif draws > posterior.count:
        raise InputError(f"The fit has only {posterior.count:,} draws.")
    else:
        predictor = posterior.predictor_on(draws)
    values = predictor.functions(encoded, rng)
    if values.ndim > 2:
        raise InputError("function_draws needs a numeric response. Use predict for classes.")
    return pd.DataFrame(values, columns=as_frame(rows).index)


@computation
def function_moments(fit: Fit, rows: pd.DataFrame) -> Gaussian:
    """A Gaussian process's posterior mean and covariance at these rows, without noise.

    With fixed hyperparameters it is the exact posterior, and otherwise has a mixture's moments.

    Args:
        fit: Of a `GaussianProcess`.
        rows: A table of the predictors, with no gaps and at most 5,000 rows.

    Returns:
        A `Gaussian` with one coordinate for each row, in order.
    """
    posterior = posterior_of(fit)
    process = posterior.predictor
    if not isinstance(process, ProcessPredictor):
        raise InputError("function_moments needs a GaussianProcess.")
    means, total = [], np.zeros(1)
    for mean, covariance in process.joint(_complete(posterior, rows)):
        means.append(mean)
        total = total + covariance
    centred = means - np.mean(means, axis=0)
    root = covariance_root((total + centred.T @ centred) / len(means))
    return Gaussian(np.mean(means, axis=0), root @ root.T)


def group_effects(fit: Fit, prob: float = 0.95) -> pd.DataFrame:
    """By term, effect and group: how far it lies from the common effect, with an interval.

    Args:
        fit: Of a formula with a group term, such as `(1 | g)`, or with `car(area)`.
        prob: The probability inside each interval.

    Returns:
        The columns `estimate`, `lower` and `upper`, on the scale of η. With `car()`, every area
        of the neighbours has a row, and `p_excess` is the chance that an effect is above zero.

    Example:
        ```python
        fit = bz.fit(bz.Linear("mpg ~ weight + (1 | year)"), bz.dataset("auto"), seed=1)
        print(bz.group_effects(fit))
        ```
    """
    check_probability(prob)
    posterior = posterior_of(fit)
    tables = []
    for title, effects, units, draws in effects_by_unit(posterior, posterior.stacked):
        index = pd.MultiIndex.from_product([[title], effects, units])
        values = draws.swapaxes(1, 2).reshape(len(draws), -1)
        parts = [mean_and_ends(values[:, block], prob) for block in blocks(len(index), AT_ONCE)]
        table = pd.DataFrame(np.vstack(parts), index, BAND)
        if posterior.design.special_of(Areas):
            table["p_excess"] = (values > 0).mean(axis=0)
        tables.append(table)
    if not tables:
        raise InputError("group_effects needs a formula with a group term, such as (1 | g).")
    return pd.concat(tables).rename_axis(["term", "effect", "group"])


def _complete(posterior: FormulaPosterior, rows: object) -> Rows:
    encoded, complete = new_rows(posterior, rows)
    if not (len(complete) and complete.all()):
        raise InputError("A function is drawn jointly over rows, which must all be complete.")
    return encoded
