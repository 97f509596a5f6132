"""A report's content, apart from any format. All of its text is plain text."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd
from matplotlib.figure import Figure


@dataclass(frozen=True)
class Paragraph:
    text: str
    kind = "paragraph"


@dataclass(frozen=True)
class Banner:
    """The one sentence that says whether to trust what follows."""

    text: str
    mood: str  # "ok", "caution" or "bad"
    kind = "banner"


@dataclass(frozen=True)
class Bullets:
    lines: Sequence[str]
    kind = "bullets"


@dataclass(frozen=True)
class Code:
    text: str
    kind = "code"


@dataclass(frozen=True)
class Table:
    """Cells that are already text. The index is the first column."""

    cells: pd.DataFrame
    numeric: bool = True
    kind = "table"


@dataclass(frozen=True)
class Picture:
    name: str
    figure: Figure
    caption: str
    kind = "picture"


type Block = Paragraph | Banner | Bullets | Code | Table | Picture


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Document:
    title: str
    subtitle: str
    sections: Sequence[Section]
