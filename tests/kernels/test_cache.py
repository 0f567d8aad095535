"""A cache is never a reason to fail."""

import ctypes
import errno
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import llvmlite
import numba
import pytest
import torch
from numba.core.registry import cpu_target

from lenet.kernels.native import cache, lanes, launch
from lenet.kernels.native.memory import Pointer
from lenet.kernels.operations import activations
from lenet.kernels.planning import plan
from lenet.kernels.runtime import program


def doubling(real: Pointer):
    real[0] *= 2


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path / "kernels"


@pytest.fixture
def start(capsys):
    """Runs the task as a new process would, and returns what it printed."""

    def run(dtype=torch.float32, number=ctypes.c_float):
        value = number(21)
        launch._announce.cache_clear()
        launch.compiled.__wrapped__(doubling, dtype).call(ctypes.addressof(value), 0)
        assert value.value == 42
        return capsys.readouterr().err

    return run


def test_each_precision_is_compiled_once(start):
    assert "Compiling" in start()
    assert "Compiling" in start(torch.float64, ctypes.c_double)
    assert start() == start(torch.float64, ctypes.c_double) == ""


DAMAGE = {
    "emptied": lambda good: b"",
    "truncated": lambda good: good[:-1],
    "a zeroed block": lambda good: good[:512] + bytes(1024) + good[1536:],
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_replaced(damage, start, folder):
    start()
    (file,) = folder.iterdir()
    file.write_bytes(DAMAGE[damage](file.read_bytes()))
    assert "Compiling" in start()
    assert start() == ""


@pytest.mark.parametrize("fault", [errno.ENOSPC, errno.EROFS])
def test_a_full_or_read_only_disk_is_left_clean(fault, start, folder, monkeypatch):
    def write_bytes(path, _):
        path.touch()
        raise OSError(fault, os.strerror(fault))

    monkeypatch.setattr(Path, "write_bytes", write_bytes)
    assert os.strerror(fault) in start()
    assert not list(folder.iterdir())


def test_a_folder_that_cannot_be_made(start, folder):
    folder.touch()
    assert "NUMBA_CACHE_DIR" in start()


def test_the_key_covers_the_sources_of_every_folder():
    for module in (lanes, activations, plan, program):
        assert Path(module.__file__).read_bytes() in cache._SOURCES


def test_a_reader_sees_one_whole_file_of_those_being_written():
    entry, contents = cache.Entry("task"), [bytes([n]) * 100_000 * n for n in (1, 2, 3)]
    entry.write(contents[0])

    def write_and_read(content):
        entry.write(content)
        return entry.read()

    with ThreadPoolExecutor(3) as pool:
        assert set(pool.map(write_and_read, 20 * contents)) <= set(contents)


@pytest.mark.parametrize(
    ("holder", "name", "other"),
    [
        (cpu_target.target_context.codegen(), "_tm_features", "+sse2"),
        (lanes, "LANES", 2),
        (numba, "__version__", "0"),
        (llvmlite, "__version__", "0"),
        (cache, "_SOURCES", [b"edited"]),
        (cache, "S", 1.0),
    ],
)
def test_code_compiled_otherwise_is_refused_even_under_the_right_name(
    holder, name, other, monkeypatch
):
    ours = cache.Entry("task")
    monkeypatch.setattr(holder, name, other)
    theirs = cache.Entry("task")
    theirs.write(b"code")
    assert theirs.path != ours.path
    theirs.path.rename(ours.path)
    assert ours.read() is None
