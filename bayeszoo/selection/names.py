"""Names for fits that were given none."""

from collections import Counter
from collections.abc import Sequence

from bayeszoo._support.text import numbered
from bayeszoo.posterior.base import Posterior
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.posterior.joint.posterior import JointPosterior


def by_formula(posteriors: Sequence[Posterior]) -> list[str]:
    """Where formulas tie, each is followed by what sets it apart: its family, or its settings."""
    described = [_described(posterior) for posterior in posteriors]
    names = []
    for formula, facts in described:
        tied = [set(other) for own, other in described if own == formula]
        counts = Counter(fact for other in tied for fact in other)
        apart = ", ".join(dict.fromkeys(fact for fact in facts if counts[fact] < len(tied)))
        names.append(f"{formula} [{apart}]" if apart else formula)
    return numbered(names)


def _described(posterior: Posterior) -> tuple[str, list[str]]:
    if isinstance(posterior, JointPosterior):
        formulas, facts = zip(*map(_described, posterior.fitted.values()), strict=True)
        own = [f"{name}={value!r}" for name, value in posterior.model.settings.items()]
        return " & ".join(formulas), [*(fact for part in facts for fact in part), *own]
    if not isinstance(posterior, FormulaPosterior):
        return "PyMC model", []
    model = posterior.model
    settings = [f"{name}={value!r}" for name, value in model.settings.items()]
    return " ".join(model.formula.split()), [type(model).__name__, *settings]
