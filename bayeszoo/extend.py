"""What a regression family of your own is built from."""

from bayeszoo.data.responses import Classes, Continuous, Counts
from bayeszoo.models.links import IDENTITY, LOG, LOGIT, PROBIT
from bayeszoo.models.regression import Regression

__all__ = ["IDENTITY", "LOG", "LOGIT", "PROBIT", "Classes", "Continuous", "Counts", "Regression"]
