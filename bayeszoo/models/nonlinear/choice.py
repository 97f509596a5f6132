"""The family of a curve, which its class is made from, so that all its settings pass through."""

from inspect import isabstract

from bayeszoo.errors import InputError, unknown
from bayeszoo.models.base import is_ours
from bayeszoo.models.families.base import Regression
from bayeszoo.models.families.survival import Survival
from bayeszoo.models.registry import users_models, zoo
from bayeszoo.models.regression.outcome import Outcome


def family_given(given: object) -> type[Regression]:
    """From its class, or from its name, as on the command line and in a saved fit."""
    kind = _named(given) if isinstance(given, str) else given
    if not (isinstance(kind, type) and issubclass(kind, Regression)) or isabstract(kind):
        raise InputError(
            f"family must be a class of regression, such as bz.Binomial, not {given!r}. Give its "
            "settings to Nonlinear itself."
        )
    has_plain_outcome = kind.outcome_class is Outcome and kind.outcome is Regression.outcome
    if not has_plain_outcome or issubclass(kind, Survival):
        raise InputError(f"The curve is a family's mean, and {kind.__name__} has none to give it.")
    return kind


def name_of(kind: type[Regression]) -> str:
    """A user's own has its module's name too, so that it is never taken for one of ours."""
    return kind.family() if is_ours(kind) else f"{kind.__module__}:{kind.family()}"


def _named(text: str) -> type:
    module, _, name = text.rpartition(":")
    if not module:
        for ours, kind in zoo().items():
            if name.removeprefix("bz.") in (ours, kind.__name__):
                return kind
    if theirs := users_models(name, module):
        return theirs[0]
    if module:
        raise InputError(f"The family {name!r} is its author's own. First define or import it.")
    raise unknown("family", name, zoo())
