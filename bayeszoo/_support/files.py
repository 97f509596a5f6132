"""Writing a file so that a failure leaves any earlier one whole."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bayeszoo.errors import InputError

type PathLike = str | os.PathLike[str]


def as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Expected a file's path, not {type(path).__name__}.")
    return Path(path).expanduser()


def destination(path: PathLike) -> Path:
    """The path, once it is known to be a place for a file."""
    path = as_path(path)
    with _writing(path):
        if not path.parent.is_dir():
            raise OSError(f"there is no folder {str(path.parent)!r}")
        _require_replaceable(path)
    return path


@contextmanager
def replacing(path: Path, *, make_folder: bool = False) -> Iterator[Path]:
    """A temporary file that takes the place and the permissions of `path` once it is written."""
    with _writing(path):
        if make_folder:
            path.parent.mkdir(exist_ok=True)
        _require_replaceable(path)
        target = path.resolve()
        temporary = target.with_name(f".{secrets.token_hex(8)}.partial")
        try:
            if is_replacement := target.exists():
                temporary.touch(0o600)  # or others could read a private file while it is written
            yield temporary
            with temporary.open("r+b") as file:
                os.fsync(file.fileno())
            if is_replacement:
                shutil.copymode(target, temporary)
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)


def _require_replaceable(path: Path) -> None:
    if path.is_dir():
        raise OSError("it is a folder")
    if path.exists() and not path.is_file():
        raise OSError("it is a device, pipe or socket, and not a file")
    if not os.access(folder := path.resolve().parent, os.W_OK) and folder.exists():
        raise OSError(f"the folder {str(folder)!r} is read-only")


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {str(path)!r}: {error.strerror or error}.") from None
