"""The zoo's models by name, listed in a file because their classes cannot load without PyMC.

After a change to a model's name, summary or settings: `python -m bayeszoo.cli.catalogue`.
"""

import json
from dataclasses import fields
from pathlib import Path
from typing import Any

import bayeszoo as bz
from bayeszoo.errors import require_choice

FILE = Path(__file__).with_suffix(".json")

type Catalogue = dict[str, dict[str, str]]


def listed() -> Catalogue:
    """Each model's purpose and settings."""
    return json.loads(FILE.read_text("utf-8"))


def from_classes() -> Catalogue:
    from bayeszoo.models.registry import zoo

    return {
        name: {
            "purpose": (family.__doc__ or "").partition("\n")[0],
            "settings": " ".join(
                [
                    *getattr(family, "class_settings", ()),
                    *(field.name for field in fields(family)[1:]),
                ]
            ),
        }
        for name, family in sorted(zoo().items())
    }


def class_name(model: str) -> str | None:
    """That of the zoo's model with this name, whatever its case and hyphens."""
    ours = set(map(_letters, listed()))
    return {name.lower(): name for name in dir(bz) if name.lower() in ours}.get(_letters(model))


def family_named(model: str) -> Any:
    """One of the zoo's loads alone. Any other must be a class that this program has defined."""
    if name := class_name(model):
        return getattr(bz, name)
    from bayeszoo.models.registry import families

    known = families()
    name = {_letters(name): name for name in known}.get(_letters(model), model)
    require_choice("model", name, known)
    return known[name]


def _letters(name: str) -> str:
    return name.lower().replace("-", "").replace("_", "")


if __name__ == "__main__":
    FILE.write_text(json.dumps(from_classes(), indent=1, ensure_ascii=False) + "\n", "utf-8")
