"""A zoo model as a scikit-learn estimator."""

from contextlib import suppress
from dataclasses import fields, replace
from itertools import count
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn import metrics
from sklearn.base import BaseEstimator
from sklearn.utils import ClassifierTags, RegressorTags, TransformerTags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
)

from bayeszoo import fitting
from bayeszoo._support.arrays import Array
from bayeszoo.data.responses import Classes
from bayeszoo.data.terms import bare_name
from bayeszoo.errors import InputError
from bayeszoo.formula.terms import response_of
from bayeszoo.inference.sampling import Options
from bayeszoo.io.columns import as_frame
from bayeszoo.models.base import Model
from bayeszoo.posterior.fitted import require_one_response
from bayeszoo.properties import Property
from bayeszoo.samplers.base import Sampler
from bayeszoo.selection.forecasts import design_of, forecast, has_errors
from bayeszoo.selection.scores import all_metrics


def as_estimator(
    model: Model,
    *,
    sampler: str | Sampler = "auto",
    draws: int = 1000,
    chains: int = 4,
    seed: int | None = None,
    cores: int | None = None,
) -> "Estimator":
    """The model for scikit-learn's pipelines and searches, with its settings as parameters.

    `y` becomes the formula's response. An array's columns are named `x0`, `x1` and so on, so
    `"y ~ ."` suits one. A feature with the response's name gains an underscore. After `fit`,
    the whole posterior is in `fit_`. The options are `fit`'s.

    Returns:
        An unfitted estimator: a regressor, a classifier, or with no response a transformer.

    Example:
        ```python
        from sklearn.model_selection import cross_val_score

        cars = bz.dataset("auto")
        estimator = bz.as_estimator(bz.Linear("mpg ~ ."), seed=1)
        print(cross_val_score(estimator, cars[["weight", "year"]], cars["mpg"]))
        ```
    """
    require_one_response(model)
    if not isinstance(model, Model):
        raise InputError(f"Expected a model such as bz.Linear('y ~ .'), not {model!r}.")
    Options.checked(sampler, draws, chains, seed, cores)
    return Estimator(model, sampler, draws, chains, seed, cores)


class Estimator(BaseEstimator):
    def __init__(
        self,
        model: Model,
        sampler: str | Sampler,
        draws: int,
        chains: int,
        seed: int | None,
        cores: int | None,
    ) -> None:
        self.model, self.sampler, self.draws, self.chains = model, sampler, draws, chains
        self.seed, self.cores = seed, cores

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        own = super().get_params(deep=False)
        # scikit-learn expects any value to be accepted until `fit`.
        if not (deep and isinstance(self.model, Model)):
            return own
        return own | {f.name: getattr(self.model, f.name) for f in fields(self.model)}

    def set_params(self, **params: Any) -> Self:
        own = self.get_params(deep=False)
        super().set_params(**{name: value for name, value in params.items() if name in own})
        if settings := {k.removeprefix("model__"): v for k, v in params.items() if k not in own}:
            self.model = replace(self.model, **settings)
        return self

    def fit(self, X: Any, y: Any = None) -> Self:
        for learnt in ("classes_", "feature_names_in_"):
            self.__dict__.pop(learnt, None)
        table = self._table(X, fitting=True)
        self._renamed = {}
        if (response := response_of(self.model.formula)) is not None:
            name = bare_name(response)
            if [name] != response.columns:
                raise InputError("An estimator needs a response that is a plain column or C(y).")
            y = self._target(y, table)
            # A feature may have the response's name. If it is the response itself, it is none.
            if name in table and not np.array_equal(table[name].to_numpy(), y.to_numpy()):
                self._renamed = {
                    name: next(k for n in count(1) if (k := name + "_" * n) not in table)
                }
            table = table.rename(columns=self._renamed).assign(**{name: y.array})
        options = self.get_params(deep=False)
        # A copy, since scikit-learn takes even a value cached on the model for a changed parameter.
        self.fit_ = fitting.fit(replace(options.pop("model")), table, **options)
        classes = design_of(self.fit_).response
        if isinstance(classes, Classes):
            self.classes_ = np.unique(np.asarray(y.dropna()))
            self._columns = [
                f"p_{classes.names[classes.position(c, 'class')]}" for c in self.classes_
            ]
        return self

    @available_if(lambda self: self._has_response)
    def predict(self, X: Any) -> Array:
        if self._classifies:
            likeliest = self.predict_proba(X).argmax(axis=1)
            return self.classes_[likeliest]
        estimates, posterior = self._predicted(X)["estimate"], fitting.posterior_of(self.fit_)
        # scikit-learn compares a prediction with y itself, and not with y per trial.
        exposure = posterior.design.response.exposure(posterior.read(self._table(X))[0])
        return estimates.to_numpy() * exposure

    @available_if(lambda self: self._classifies)
    def predict_proba(self, X: Any) -> Array:
        return self._predicted(X)[self._columns].to_numpy(float)

    @available_if(lambda self: not self._has_response)
    def transform(self, X: Any) -> Array:
        """PCA's scores, or KDE's density."""
        return self._predicted(X).iloc[:, ::3].to_numpy()

    @available_if(lambda self: not self._has_response)
    def fit_transform(self, X: Any, y: Any = None) -> Array:
        return self.fit(X).transform(X)

    def score(self, X: Any, y: Any = None) -> float:
        """Accuracy or R², or else the mean log density. Rows count as they do in `bz.score`."""
        rows, design = self._table(X).reset_index(drop=True), design_of(self.fit_)
        if not has_errors(self.fit_.model, design):
            observed = {design.response.label: np.asarray(y)} if self._has_response else {}
            return float(all_metrics(forecast(self.fit_, rows.assign(**observed)))["log_density"])
        rows = design.auxiliaries.expanded(rows)
        weights = np.nan_to_num(design.sampling.weights_in(rows, design.kinds))
        metric = metrics.accuracy_score if self._classifies else metrics.r2_score
        return metric(y, self.predict(X), sample_weight=np.bincount(rows.index, weights, len(y)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if self._classifies:
            binary = self.model.has(Property.BINARY_RESPONSE)
            tags.estimator_type = "classifier"
            tags.classifier_tags = ClassifierTags(multi_class=not binary)
        elif self._has_response:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        else:
            tags.transformer_tags = TransformerTags()
        tags.target_tags.required = self._has_response
        tags.non_deterministic = self.seed is None
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "fit_")

    @property
    def _has_response(self) -> bool:
        return response_of(self.model.formula) is not None

    @property
    def _classifies(self) -> bool:
        declared = getattr(response_of(self.model.formula), "function", None) == "C"
        return self.model.classifies or declared or hasattr(self, "classes_")

    def _predicted(self, X: Any) -> pd.DataFrame:
        rows = self._table(X)
        table = self.fit_.predict(rows)
        if table.isna().any(axis=None):
            raise InputError("Some rows have gaps. Impute them, or give the model impute=True.")
        return table

    def _table(self, X: Any, *, fitting: bool = False) -> pd.DataFrame:
        """A frame's columns are matched by name, and an array's by position."""
        if not fitting:
            check_is_fitted(self)
        names = getattr(self, "feature_names_in_", None)
        if hasattr(X, "columns"):
            table = as_frame(X)
            if fitting:
                self.feature_names_in_ = table.columns.to_numpy(object)
            by_position = not fitting and names is None and not set(table) & set(self._numbered)
        else:
            least = 2 if fitting else 1
            array = check_array(X, dtype=None, ensure_all_finite=False, ensure_min_samples=least)
            if array.dtype == object:
                with suppress(ValueError):  # text stays, and anything else is a TypeError
                    array = array.astype(float)
            table, by_position = pd.DataFrame(array), True
        if fitting:
            self.n_features_in_ = table.shape[1]
        if by_position:
            if table.shape[1] != self.n_features_in_:
                raise InputError(
                    f"X has {table.shape[1]} features, but {type(self).__name__} is expecting "
                    f"{self.n_features_in_} features as input."
                )
            table = table.set_axis(self._numbered if names is None else names, axis=1)
        return table if fitting else table.rename(columns=self._renamed)

    @property
    def _numbered(self) -> list[str]:
        return [f"x{position}" for position in range(self.n_features_in_)]

    def _target(self, y: Any, table: pd.DataFrame) -> pd.Series:
        # scikit-learn knows these errors by their words.
        if y is None:
            raise InputError("This estimator requires y to be passed, but the target y is None.")
        target = y if isinstance(y, pd.Series) else pd.Series(column_or_1d(y, warn=True))
        check_consistent_length(table, target)
        if self._classifies and target.dtype.kind == "f" and (target.dropna() % 1 != 0).any():
            raise InputError("Unknown label type: y is continuous, and this model takes classes.")
        if self._classifies and self.model.has(Property.BINARY_RESPONSE) and target.nunique() > 2:
            raise InputError("Only binary classification is supported. For more, use Softmax.")
        return target.infer_objects()
