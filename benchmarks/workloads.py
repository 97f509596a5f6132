"""The benchmark's tables and models, and the same as standardised arrays for the peers."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

import bayeszoo as bz

QUANTILE = 0.9
EDUCATION = "education ~ age + logwage + jobclass + health"
# By name: the family, its formula and its table.
WORKLOADS = {
    "linear": ("Linear", "Sales ~ .", "carseats"),
    "logistic": ("Logistic", "default ~ balance + income + student", "default"),
    "poisson": (
        "Poisson",
        "bikers ~ C(mnth) + C(hr) + workingday + temp + weathersit",
        "bikeshare",
    ),
    "ordinal": ("Ordinal", EDUCATION, "wage"),
    "softmax": ("Softmax", EDUCATION, "wage"),
    "quantile": ("Quantile", "wage ~ age + education", "wage"),
    "large": ("Logistic", "y ~ .", None),
}


def model_and_table(name):
    family, formula, source = WORKLOADS[name]
    model = getattr(bz, family)(formula, **({"q": QUANTILE} if family == "Quantile" else {}))
    if source:
        return model, bz.dataset(source)
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(100_000, 50))).add_prefix("x")
    return model, table.assign(y=rng.logistic(table @ rng.normal(0, 0.2, 50)) > 0)


@dataclass
class Standardised:
    """What a careful user would hand a peer. Preparing it is not timed."""

    family: str
    x: np.ndarray
    y: np.ndarray
    scales: np.ndarray
    spread: float  # of the response, on the scale of the linear predictor
    level: float

    @classmethod
    def of(cls, name):
        model, table = model_and_table(name)
        design, family = model.design(table), WORKLOADS[name][0]
        x, y = (design.training.predictors - design.means) / design.scales, design.training.response
        spread = y.std() if y.dtype.kind == "f" else 1.0
        return cls(
            family,
            x,
            y,
            design.scales,
            spread,
            model.link_function.level(design.training)
            if family not in ("Ordinal", "Softmax")
            else 0.0,
        )

    @property
    def width(self):
        """Of the normal prior on each slope and the intercept, as in bayeszoo's defaults."""
        return 2.5 * self.spread

    @property
    def others(self):
        """The number of classes beside the first."""
        return int(self.y.max())
