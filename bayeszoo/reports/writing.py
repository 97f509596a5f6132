"""A report, rendered through a template and written to disk."""

from base64 import b64encode
from pathlib import Path

import jinja2

from bayeszoo.errors import InputError
from bayeszoo.figures.canvas import png
from bayeszoo.files import PathLike, destination, replacing
from bayeszoo.fitting import Fit
from bayeszoo.reports.fit_report import fit_document


def report(result: Fit, path: PathLike, *, prob: float = 0.95) -> Path:
    """Write a report as one self-contained HTML file, and return its path."""
    path = report_path(path)
    document = fit_document(result, prob)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("bayeszoo.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    text = environment.get_template("report.html").render(
        document=document,
        source=lambda picture: "data:image/png;base64," + b64encode(png(picture.figure)).decode(),
    )
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8")
    return path


def report_path(path: PathLike) -> Path:
    path = destination(path)
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"A report's name must end in .html, not {path.name!r}.")
    return path
