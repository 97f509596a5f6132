"""A save that fails harms nothing, and a damaged file is never taken for a fit."""

import os
import signal
import sys
import weakref
from pathlib import Path

import h5netcdf
import numpy as np
import pytest

import bayeszoo as bz
from bayeszoo.storage import integrity, netcdf
from tests.helpers import run_python

UNSEALED = Path(__file__).with_name("fixtures") / "format-1.nc"
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs pipes and resource limits")


@pytest.fixture(scope="module")
def content(cars_fit, tmp_path_factory):
    return bz.save(cars_fit, tmp_path_factory.mktemp("saved") / "cars.nc").read_bytes()


@pytest.fixture
def without_hdf5(monkeypatch):
    monkeypatch.setattr(netcdf, "from_bytes", lambda _: pytest.fail("HDF5 was given the file"))


def assert_refused(content, folder):
    (folder / "damaged.nc").write_bytes(content)
    with pytest.raises(bz.InputError, match="truncated or damaged"):
        bz.load(folder / "damaged.nc")


def flipped(content, position):
    changed = bytearray(content)
    changed[position] ^= 1
    return changed


def zeroed(content, start):
    return content[:start] + bytes(512) + content[start + 512 :]


def test_any_flipped_bit_is_found_before_hdf5_reads_it(content, without_hdf5, tmp_path):
    evenly = np.linspace(0, len(content) - integrity.SEAL_SIZE - 1, 40, dtype=int)
    for position in [*evenly, content.index(b"Price"), -1]:
        assert_refused(flipped(content, position), tmp_path)
    assert_refused(zeroed(content, 4096), tmp_path)


@pytest.mark.parametrize("lost", [1, 64, integrity.SEAL_SIZE])
def test_a_file_that_lost_its_seal_does_not_pass_for_an_old_one(lost, content, tmp_path):
    assert_refused(content[:-lost], tmp_path)


def test_nor_does_one_whose_seal_is_damaged_or_followed_by_more(content, tmp_path):
    assert_refused(flipped(content, -integrity.SEAL_SIZE + 3), tmp_path)
    assert_refused(content + b"\n", tmp_path)


def test_an_old_file_that_would_hang_hdf5_is_refused(without_hdf5, tmp_path):
    old = UNSEALED.read_bytes()
    assert_refused(zeroed(old, old.index(b"GCOL") + 16), tmp_path)


@posix_only
@pytest.mark.slow
def test_a_full_disk_leaves_the_fit_and_the_earlier_file(content, tmp_path):
    (tmp_path / "cars.nc").write_bytes(content)
    source = """
import resource
import bayeszoo as bz

fit = bz.load("cars.nc")
for size in (0, 3000, 30_000):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
    try:
        bz.save(fit, "cars.nc")
    except bz.InputError as error:
        print(error)
resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
assert bz.load(bz.save(fit, "later.nc")).draws().equals(fit.draws())
"""
    run = run_python(source, tmp_path)
    assert (run.returncode, run.stdout) == (0, "Cannot write 'cars.nc': File too large.\n" * 3)
    assert (tmp_path / "cars.nc").read_bytes() == content
    assert not list(tmp_path.glob("*.partial"))


def test_ctrl_c_stops_a_save_even_while_a_finaliser_runs(cars_fit, tmp_path, monkeypatch, request):
    create = h5netcdf.Group.create_variable

    def interrupted(group, name, *arguments, **options):
        if name == "sigma":
            weakref.finalize(set(), signal.raise_signal, signal.SIGINT)
        return create(group, name, *arguments, **options)

    monkeypatch.setattr(h5netcdf.Group, "create_variable", interrupted)
    # A process that a script started in the background ignores the signal.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    with pytest.raises(KeyboardInterrupt):
        bz.save(cars_fit, tmp_path / "cars.nc")
    assert not list(tmp_path.iterdir())


@posix_only
@pytest.mark.parametrize("write", [bz.save, bz.report])
def test_a_pipe_is_left_as_it_is(write, cars_fit, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe.html")
    with pytest.raises(bz.InputError, match="a device, pipe or socket"):
        write(cars_fit, pipe)
    assert pipe.is_fifo()


def test_a_place_that_takes_no_file_is_named_plainly(cars_fit, tmp_path, monkeypatch):
    with pytest.raises(bz.InputError, match="Cannot write"):
        bz.save(cars_fit, tmp_path / ("long" * 100))
    monkeypatch.setattr(os, "access", lambda *_: False)  # root may write anywhere
    with pytest.raises(bz.InputError, match=r"the folder .* is read-only\.$"):
        bz.save(cars_fit, tmp_path / "cars.nc")


@pytest.mark.parametrize("progress", [None, True])
def test_a_program_with_no_standard_error_can_fit(progress, table, monkeypatch):
    model = bz.Logistic("event ~ x")
    expected = bz.fit(model, table, seed=1).draws()
    monkeypatch.setattr(sys, "stderr", None)
    assert bz.fit(model, table, seed=1, progress=progress).draws().equals(expected)
