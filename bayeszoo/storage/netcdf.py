"""A tree as the bytes of a netCDF file, and back. HDF5 never touches the disk.

It crashes the process when a write fails, where Python only raises an error.
"""

import io
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import xarray as xr


def to_bytes(tree: xr.DataTree) -> memoryview:
    # For other readers, which know nothing of our seal.
    checksums = {
        node.path: {
            name: {"fletcher32": True}
            for name, variable in node.data_vars.items()
            if variable.dtype.kind in "fi" and variable.ndim and variable.size
        }
        for node in tree.subtree
    }
    with _interrupt_deferred():
        return tree.to_netcdf(engine="h5netcdf", encoding=checksums)


def from_bytes(content: bytes) -> xr.DataTree:
    with (
        _interrupt_deferred(),
        xr.open_datatree(io.BytesIO(content), engine="h5netcdf", phony_dims="access") as tree,
    ):
        return tree.load()


@contextmanager
def _interrupt_deferred() -> Iterator[None]:
    """Hold Ctrl-C back to the end. h5py is often in a finaliser, where Python would drop it."""
    handler, received = signal.getsignal(signal.SIGINT), []
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    signal.signal(signal.SIGINT, lambda *arguments: received.append(arguments))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if received:
            handler(*received[0])
