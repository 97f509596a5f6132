"""A part of its own for zeros. With z their chance, and f the family's likelihood:

    zero inflation:  P(0) = z + (1 − z) f(0),    p(y) = (1 − z) f(y)
    hurdle:          P(0) = z,                   p(y) = (1 − z) f(y) / (1 − f(0))

An amount is never zero by itself, so f(0) = 0 for it, and the two are the same.
"""

from dataclasses import replace
from typing import ClassVar

import pymc as pm
import pytensor.tensor as pt

from bayeszoo.distributions.tails import Tails
from bayeszoo.errors import InputError
from bayeszoo.graphs.graph import Tensor
from bayeszoo.observation.base import Distribution, OwnParameter, Parameters, Ratios, Wrapper
from bayeszoo.observation.links import IDENTITY, LOGIT
from bayeszoo.priors.resolved import ResolvedPrior
from bayeszoo.properties import Property

ZERO = "zero"
# That parameter is kept as a logit, from which both z and 1 − z are exact.
_AS_LOGIT = replace(IDENTITY, name="logit")


class ZeroPart(Wrapper):
    inner: Distribution

    properties = Property.TRUE_LIKELIHOOD | Property.INDEPENDENT_ROWS | Property.EXACT_RESPONSE
    # In words: where the family's likelihood applies, what z is the chance of, and the other case.
    words: ClassVar[tuple[str, str, str]]

    @property
    def parameters(self) -> dict[str, OwnParameter]:
        (formula,) = self.given.values()
        if not (isinstance(formula, str) and "~" in formula):
            raise InputError(
                f"{self.title} takes a formula such as '~ 1' or '~ x', not {formula!r}."
            )
        even = ResolvedPrior(pm.Logistic, {"mu": 0.0, "s": 1.0})
        return {ZERO: OwnParameter(even, formula, _AS_LOGIT, f" | {ZERO}")}

    def equations(self, lines: list[str]) -> list[str]:
        return [*lines, f"y = 0 with the chance zero, and otherwise {self.words[2]}"]

    def ratios(self, inner: Ratios) -> Ratios:
        own = {key: (self.words[0], name) for key, (_, name) in inner.items()}
        return own | {ZERO: ("", f"odds ratio of {self.words[1]}")}

    @property
    def reading(self) -> str:
        part, zero, _ = self.words
        return f"Those marked zero are on the log odds of {zero}, and the others apply {part}."


class ZeroInflated(ZeroPart):
    settings: ClassVar = {"zero_inflation": None}
    words = "apart from the extra zeros", "an extra zero", "as above"

    def logp(self, y: Tensor, eta: Tensor, parameters: Parameters) -> Tensor:
        log_z, log_rest = LOGIT.log_chances(parameters[ZERO])
        own = log_rest + self.inner.logp(y, eta, parameters)
        return pt.switch(pt.eq(y, 0), log_sum(log_z, own), own)

    def draw(self, eta: Tensor, parameters: Parameters) -> Tensor:
        is_zero = uniform_like(eta) < pt.sigmoid(parameters[ZERO])
        return pt.switch(is_zero, 0, self.inner.draw(eta, parameters))

    def mean(self, eta: Tensor, parameters: Parameters) -> Tensor:
        return pt.sigmoid(-parameters[ZERO]) * self.inner.mean(eta, parameters)

    def log_tails(self, y: Tensor, eta: Tensor, parameters: Parameters, needed: Tensor) -> Tails:
        log_z, log_rest = LOGIT.log_chances(parameters[ZERO])
        below, above = self.inner.log_tails(y, eta, parameters, needed)
        return log_sum(log_z, log_rest + below), pt.switch(y > 0, log_rest + above, 0)


class Hurdle(ZeroPart):
    settings: ClassVar = {"hurdle": None}
    words = "in the part above zero", "a zero", "as above, given y > 0"

    def logp(self, y: Tensor, eta: Tensor, parameters: Parameters) -> Tensor:
        log_z, log_rest = LOGIT.log_chances(parameters[ZERO])
        own = self.inner.logp(_off_zero(y), eta, parameters)
        return pt.switch(pt.eq(y, 0), log_z, log_rest + own - self._log_nonzero(eta, parameters))

    def draw(self, eta: Tensor, parameters: Parameters) -> Tensor:
        is_zero = uniform_like(eta) < pt.sigmoid(parameters[ZERO])
        return pt.switch(is_zero, 0, (self.inner.above_zero or self.inner.draw)(eta, parameters))

    def mean(self, eta: Tensor, parameters: Parameters) -> Tensor:
        mean = self.inner.mean(eta, parameters) / pt.exp(self._log_nonzero(eta, parameters))
        return pt.sigmoid(-parameters[ZERO]) * mean

    def log_tails(self, y: Tensor, eta: Tensor, parameters: Parameters, needed: Tensor) -> Tails:
        log_z, log_rest = LOGIT.log_chances(parameters[ZERO])
        below, above = self.inner.log_tails(_off_zero(y), eta, parameters, needed)
        if self.inner.above_zero:  # f(0) is no part of the lower tail
            below += pt.log1mexp(pt.minimum(self.inner.logp(0, eta, parameters) - below, -1e-300))
        log_rest -= self._log_nonzero(eta, parameters)
        below = pt.switch(y > 0, log_sum(log_z, log_rest + below), log_z)
        return below, pt.switch(y > 0, log_rest + above, 0)

    def _log_nonzero(self, eta: Tensor, parameters: Parameters) -> Tensor:
        """log(1 − f(0))."""
        if not self.inner.draw(eta, parameters).dtype.startswith("int"):
            return pt.zeros_like(eta)
        return pt.log1mexp(self.inner.logp(0, eta, parameters))


def uniform_like(eta: Tensor) -> Tensor:
    return pm.Uniform.dist(pt.zeros_like(eta), 1.0)


def _off_zero(y: Tensor) -> Tensor:
    """The branch that is not taken must be finite too, or its gradient spoils the other's."""
    return pt.switch(pt.eq(y, 0), 1 if y.dtype.startswith("int") else 0.5, y)


def log_sum(a: Tensor, b: Tensor) -> Tensor:
    """The larger term is taken out, so that neither is lost to rounding."""
    return pt.maximum(a, b) + pt.log1p(pt.exp(-pt.abs(a - b)))
