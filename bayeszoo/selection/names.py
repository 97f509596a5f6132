"""Names for fits that were given none."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from bayeszoo._support.text import numbered
from bayeszoo.posterior.base import Posterior
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.posterior.joint.posterior import JointPosterior


class _Described(NamedTuple):
    formula: str
    family: str
    settings: list[str]

    @property
    def key(self) -> tuple[str, str]:
        return self.formula.replace(" ", ""), self.family


def by_formula(posteriors: Sequence[Posterior]) -> list[str]:
    """With its family if those differ, and any settings that set it apart from a like formula."""
    described = [_described(posterior) for posterior in posteriors]
    is_mixed = len({own.family for own in described if own.family}) > 1
    names = []
    for own in described:
        tied = [other.settings for other in described if other.key == own.key]
        apart = [own.family] if is_mixed and own.family else []
        apart += dict.fromkeys(k for k in own.settings if any(k not in other for other in tied))
        names.append(f"{own.formula} [{', '.join(apart)}]" if apart else own.formula)
    return numbered(names)


def _described(posterior: Posterior) -> _Described:
    if not isinstance(posterior, FormulaPosterior | JointPosterior):
        return _Described("PyMC model", "", [])
    settings = [f"{name}={value!r}" for name, value in posterior.model.settings.items()]
    if isinstance(posterior, FormulaPosterior):
        model = posterior.model
        return _Described(" ".join(model.formula.split()), type(model).__name__, settings)
    formulas, families, parts = zip(*map(_described, posterior.fitted.values()), strict=True)
    return _Described(" & ".join(formulas), " & ".join(families), [*chain(*parts), *settings])
