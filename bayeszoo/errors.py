"""The error for bad input, and the checks on options that raise it."""

import difflib
import math
import numbers
import warnings
from collections.abc import Collection, Iterable
from pathlib import Path


class InputError(ValueError):
    """A table, formula, prior, option or saved file was refused. The message names the cause."""


class UndefinedError(InputError):
    """A curve has no value where it is asked for one."""


class VerdictWarning(UserWarning):
    """A result was computed, but it failed a check and should not be trusted as it stands."""


def warn(message: str) -> None:
    """Raise a `VerdictWarning` at the user's own line."""
    warnings.warn(message, VerdictWarning, skip_file_prefixes=(str(Path(__file__).parent),))


def listing(items: Iterable[object], limit: int = 12) -> str:
    """Quote items for a message, cutting a long list short."""
    quoted = [repr(str(item)) for item in items]
    more = f" and {len(quoted) - limit} more" if len(quoted) > limit else ""
    return ", ".join(quoted[:limit]) + more


def unknown(kind: str, name: object, valid: Iterable[object]) -> InputError:
    """The error for a name that is not among the valid ones, with the nearest of them."""
    names = [str(item) for item in valid]
    folded = {item.casefold(): item for item in names}
    nearest = [folded[hit] for hit in difflib.get_close_matches(str(name).casefold(), folded)]
    hint = f" Did you mean {listing(nearest)}?" if nearest else ""
    choices = f"Valid: {listing(names, 30)}." if names else "There are none."
    return InputError(f"Unknown {kind} {str(name)!r}.{hint} {choices}")


def require_choice(kind: str, value: object, valid: Collection[str]) -> None:
    if not isinstance(value, str) or value not in valid:
        raise unknown(kind, value, valid)


def require_count(name: str, value: object, minimum: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < minimum:
        raise InputError(f"{name} must be a whole number of at least {minimum}, not {value!r}.")


def require_between(name: str, value: object, low: float = 0, high: float = math.inf) -> None:
    """Refuse anything but a number strictly between the bounds."""
    if (
        not isinstance(value, bool)
        and isinstance(value, numbers.Real)
        and low < float(value) < high
    ):
        return
    bounds = f"above {low:g}" if high == math.inf else f"strictly between {low:g} and {high:g}"
    raise InputError(f"{name} must be a number {bounds}, not {value!r}.")


def require_flag(name: str, value: object) -> None:
    if not isinstance(value, bool):
        raise InputError(f"{name} must be True or False, not {value!r}.")
