"""Checks on a file's bytes, made before HDF5 sees them: on damaged ones it can hang or crash."""

import hashlib
import re
import struct

HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
SEAL_MARK = b"\nbayeszoo sha256 "
SEAL_SIZE = len(SEAL_MARK) + 64


def seal(content: bytes | memoryview) -> bytes:
    """What follows the content in a file. HDF5 ignores it; in front, it would hide the format."""
    return SEAL_MARK + hashlib.sha256(content).hexdigest().encode()


def is_sealed(file: bytes) -> bool:
    """Whether these bytes end in their seal. If not, they have none, or ValueError is raised."""
    if file[-SEAL_SIZE:].startswith(SEAL_MARK):
        if file[-SEAL_SIZE:] != seal(memoryview(file)[:-SEAL_SIZE]):
            raise ValueError("its checksum does not match")
        return True
    _check_global_heaps(file)
    return False


def _check_global_heaps(file: bytes) -> None:
    """HDF5 keeps text in heaps with no checksum, and never leaves one with an object of size 0.

    A heap and each object in it start with 16 bytes, of which the last 8 are a size. An object's
    first 2 are its index. Index 0 is the free space, whose size counts those 16 bytes.
    """
    for heap in re.finditer(rb"GCOL\x01...(.{8})", file, re.DOTALL):
        position, end = heap.end(), heap.start() + int.from_bytes(heap[1], "little")
        while position + 16 <= min(end, len(file)):
            index, size = struct.unpack_from("<H6xQ", file, position)
            position += 16 + -(-size // 8) * 8 if index else size
            if not (index or size) or position > end:
                raise ValueError("the text in it is broken")
