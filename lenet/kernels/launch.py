"""Compiling a task once, and running it on torch's own threads."""

import ctypes
import hashlib
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import numba
import platformdirs
import torch
from numba.core import event

from lenet.functional.squash import A, S
from lenet.kernels import clock

Task = Callable[[Any], None]  # a function of one pointer, to its job

_NUMBERS = {torch.float32: numba.float32, torch.float64: numba.float64}
DTYPES = tuple(_NUMBERS)
_compiling = threading.Lock()


def launch(task: Task, dtype: torch.dtype, job: ctypes.Structure, threads: int) -> None:
    """Call `task` with a pointer to `job` on up to `threads` threads, and wait for them all.

    The pointer is typed as one to `dtype`, which is how a task learns its precision.
    """
    compiled = _compile(task, dtype)
    address = ctypes.addressof(job)
    if threads == 1:
        compiled.call(address)
    elif parallel := _torch_openmp():
        parallel(compiled.address, address, threads, 0)
    else:
        list(_pool(threads).map(compiled.call, [address] * threads))


def threads_for(pieces: int) -> int:
    return max(1, min(torch.get_num_threads(), pieces))


@cache
def _torch_openmp() -> Any:
    """The entry to the OpenMP runtime that torch has loaded, if it has one with this interface.

    Numba's `parallel=True` would bring threads of its own, which fight torch's for the cores, and
    on macOS a second OpenMP runtime, which crashes.
    """
    parallel = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
    if parallel:
        parallel.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint]
        parallel.restype = None
    return parallel


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads)


@cache
def _compile(task: Task, dtype: torch.dtype) -> Any:
    signature = numba.void(numba.types.CPointer(_NUMBERS[dtype]))
    with _compiling, clock.paused(), event.install_listener("numba:run_pass", _Announcement(task)):
        usual_folder = numba.config.CACHE_DIR
        # Apart, since Numba can mix up two signatures that two processes save at the same moment.
        numba.config.CACHE_DIR = str(_cache_folder(usual_folder) / str(_NUMBERS[dtype]))
        try:
            options = {"cache": True, "error_model": "numpy", "_nrt": False}
            compiled = numba.cfunc(signature, **options)(task)
        finally:
            numba.config.CACHE_DIR = usual_folder
    compiled.call = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(compiled.address)
    return compiled


def _cache_folder(chosen: str) -> Path:
    """A folder for this version of the kernels: Numba notices changes only in a task's own file."""
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    sources += repr((A, S)).encode()  # the only constants that are compiled in from elsewhere
    root = Path(chosen or platformdirs.user_cache_dir("lenet"))
    return root / "kernels" / hashlib.sha256(sources).hexdigest()[:16]


class _Announcement(event.Listener):
    """Explains the wait, when a task is not in the cache."""

    def __init__(self, task: Task) -> None:
        self.pending = task.__name__.replace("_", " ")

    def on_start(self, _: Any) -> None:
        if self.pending:
            sys.stderr.write(f"Compiling the CPU kernel for {self.pending} (once only)...\n")
            self.pending = ""

    def on_end(self, _: Any) -> None:
        pass
