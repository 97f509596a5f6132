"""A class's `help()`, completed with the settings that its bases explain."""

import inspect
import re

HEADING = "Inherited settings, of which a model refuses any that has no meaning for it:"
_SECTION = re.compile(r"^Attributes:\n((?: {4}.*\n?)+)", re.MULTILINE)
_ENTRY = re.compile(r"^ {4}(\w+): .*(?:\n {8}.*)*", re.MULTILINE)


def with_inherited_attributes(kind: type) -> str | None:
    """Its docstring, and then each entry under `Attributes` in a base's that it has none for."""
    if not kind.__doc__:
        return None
    own = _attributes(kind)
    inherited: dict[str, str] = {}
    for base in reversed(kind.__mro__[1:]):
        inherited |= _attributes(base)
    entries = "\n".join(entry for name, entry in inherited.items() if name not in own)
    return f"{inspect.cleandoc(kind.__doc__)}\n\n{HEADING}\n{entries}"


def _attributes(kind: type) -> dict[str, str]:
    section = _SECTION.search(inspect.cleandoc(kind.__doc__ or ""))
    return {entry[1]: entry[0] for entry in _ENTRY.finditer(section[1])} if section else {}
