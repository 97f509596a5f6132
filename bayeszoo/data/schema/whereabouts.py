"""Columns that plainly say where, when or whose a row is, whether or not a formula uses them."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

import pandas as pd

from bayeszoo._support.arrays import Array
from bayeszoo._support.text import counted
from bayeszoo.data.schema.learning import learn_labels
from bayeszoo.errors import InputError, listing
from bayeszoo.findings import Finding
from bayeszoo.formula.expressions import quoted
from bayeszoo.formula.groups import group_names
from bayeszoo.io.columns import pick, plain
from bayeszoo.io.matrices import LabelledMatrix

TIME = re.compile(r"(?i)t|(time|date|year|quarter|month|week|day|period|visit|wave|occasion)s?")
PERSON = re.compile(r"(?i)id|(subject|patient|person|participant|individual)([ ._]?id)?")
DEGREES = re.compile(r"(?i)lon|lng|long(itude)?"), re.compile(r"(?i)lat(itude)?")
# Pairs of coordinates, the plainest first.
AXES = [
    (re.compile(r"(?i)east(ings?)?"), re.compile(r"(?i)north(ings?)?")),
    *(
        (re.compile(f"(?i){form.format('x')}"), re.compile(f"(?i){form.format('y')}"))
        for form in ("{}[ ._]?coord(inate)?", "(utm|coord)[ ._]?{}")
    ),
    DEGREES,
]


@dataclass(frozen=True, eq=False)
class Whereabouts:
    """What a table says of its rows beside the formula's columns. Only checks read it.

    Attributes:
        unused: Such columns, for all the table's rows. They are never saved.
        coordinates: The names of two columns that place the rows, used or not.
        findings: In a saved fit, what the checks made of the unused columns.
    """

    unused: pd.DataFrame = field(default_factory=pd.DataFrame)
    coordinates: tuple[str, ...] = ()
    findings: list[Finding] | None = None

    @classmethod
    def of(
        cls, frame: pd.DataFrame, used: Collection[str], areas: Collection[str]
    ) -> "Whereabouts":
        """`areas` are the columns whose neighbours are given, but used by no term."""
        counts = Counter(given := frame.columns.tolist())
        dtypes = zip(given, frame.dtypes.tolist(), strict=True)
        kinds = {name: dtype.kind for name, dtype in dtypes if counts[name] == 1}
        numbers = [str(name) for name, kind in kinds.items() if kind in "iuf"]
        pairs = [tuple(_named(axis, numbers)[:1] for axis in axes) for axes in AXES]
        found = [(x[0], y[0]) for x, y in pairs if x and y]
        if {"x", "y"} <= set(numbers).difference(used):  # in a formula, they may be anything
            found.append(("x", "y"))
        coordinates = found[0] if found else ()
        names = [str(name) for name, kind in kinds.items() if kind == "M" or name in areas]
        names += [*coordinates, *_named(TIME, kinds), *_named(PERSON, kinds)]
        unused = [given.index(name) for name in dict.fromkeys(names) if name not in used]
        return cls(frame.take(unused, axis=1).reset_index(drop=True), coordinates)


def area_codes(column: pd.Series, neighbours: LabelledMatrix) -> Array:
    """Each row's area among the neighbours' labels, or −1 if it has none."""
    labels = pd.Series(learn_labels(column)[0].read(column))
    positions, names = group_names([labels.dropna()])
    found = neighbours.positions(names)
    if len(missing := names[found < 0]):
        raise InputError(
            f"{column.name!r} has {counted(len(missing), 'area')} that its neighbours do not "
            f"name: {listing(missing, 5)}. They name {listing(neighbours.labels, 5)}."
        )
    codes = pd.Series(found[positions], labels.dropna().index)
    return codes.reindex(labels.index, fill_value=-1).to_numpy()


def unused_neighbours(frame: pd.DataFrame, name: str, neighbours: LabelledMatrix) -> Finding:
    """Neighbours without `car()` serve to check the residuals, and so must still fit the table."""
    area_codes(plain(pick(frame, name)).reset_index(drop=True), neighbours)
    return Finding(
        "unused_neighbours",
        f"The neighbours of {name!r} are no part of this model, and serve only to check its "
        f"residuals. To let neighbours share information, add car({quoted(name)}).",
        note=True,
    )


def _named(pattern: re.Pattern[str], names: Iterable[str]) -> list[str]:
    return [name for name in names if pattern.fullmatch(name)]
