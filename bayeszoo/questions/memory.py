"""The latest averages of each fit, since means, contrasts and sentences ask for the same ones."""

from collections.abc import Callable, Hashable
from weakref import WeakKeyDictionary

from bayeszoo._support.arrays import Array
from bayeszoo.posterior.fitted import FormulaPosterior

KEPT = 32

_averages: WeakKeyDictionary[FormulaPosterior, dict[Hashable, Array]] = WeakKeyDictionary()


def remembered(posterior: FormulaPosterior, key: Hashable, compute: Callable[[], Array]) -> Array:
    kept = _averages.setdefault(posterior, {})
    if (draws := kept.pop(key, None)) is None:
        draws = compute()
        draws.setflags(write=False)
    kept[key] = draws
    for oldest in list(kept)[:-KEPT]:
        kept.pop(oldest, None)
    return draws
