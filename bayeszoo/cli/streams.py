"""Results to standard output, and all else to standard error. Either may be full or absent."""

import os
import sys
from typing import TextIO

from bayeszoo.errors import InputError


def print_result(text: str) -> None:
    try:
        print(text, flush=True)
    except OSError as error:
        _discard(sys.stdout)
        # A reader such as `head` has only had enough, and files are still to be written.
        if not isinstance(error, BrokenPipeError):
            raise InputError(f"Cannot write the output: {error.strerror or error}.") from None


def note(*lines: object) -> None:
    if sys.stderr is None:  # `print` would then put the lines among the results
        return
    try:
        print(*lines, sep="\n", file=sys.stderr, flush=True)
    except OSError:
        _discard(sys.stderr)


def _discard(stream: TextIO) -> None:
    """Or Python would try its unwritten text again on leaving, and fail aloud."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
