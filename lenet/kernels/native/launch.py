"""Compiling each kernel when it is first needed, and running a task on torch's own threads."""

import ctypes
import inspect
import pickle
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numba
import numpy as np
import torch
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from lenet import clock
from lenet.kernels.native.cache import Entry
from lenet.kernels.native.memory import Pointer, call, integers, next_ticket

_NUMBERS = {torch.float32: numba.float32, torch.float64: numba.float64}
DTYPES = tuple(_NUMBERS)


class Launch(ctypes.Structure):
    _fields_ = integers("tickets", "threads", "task", "arguments")


def launch(task: Callable[..., None], arguments: ctypes.Structure, threads: int) -> None:
    """Call `task(arguments, thread)` on threads 0 to `threads` − 1, and wait for them all."""
    code, address = compiled(task, torch.float32), ctypes.addressof(arguments)
    if threads == 1:
        code.call(address, 0)
    elif parallel := _torch_openmp():
        # Always torch's whole team: OpenMP ends the threads that a smaller team leaves out, and
        # has to start them again for the next larger one.
        record = Launch(0, threads, code.address, address)
        entry = compiled(_run_if_needed, torch.float32).address
        parallel(entry, ctypes.addressof(record), torch.get_num_threads(), 0)
    else:
        list(_pool(torch.get_num_threads()).map(code.call, [address] * threads, range(threads)))


def _run_if_needed(record: Launch) -> None:
    thread = next_ticket(record)
    if thread < record.threads:
        call(record.task, record.arguments, thread, 0, 0, 0, 0, 0, 0)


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


class Compiled:
    def __init__(self, library: Any, symbol: str) -> None:
        self.library = library  # owns the machine code
        self.address = library.get_pointer_to_function(symbol)
        self.call = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)(self.address)


@cache
def compiled(kernel: Callable[..., None], dtype: torch.dtype) -> Compiled:
    """As a C function. Its annotations give the types: records, pointers to `dtype`, integers."""
    source = getattr(kernel, "py_func", kernel)
    with global_compiler_lock, clock.paused():
        entry = Entry(f"{source.__module__}.{source.__name__}-{_NUMBERS[dtype]}")
        if stored := entry.read():
            code, symbol = pickle.loads(stored)
            return Compiled(cpu_target.target_context.codegen().unserialize_library(code), symbol)
        _announce()
        kinds = [p.annotation for p in inspect.signature(source).parameters.values()]
        known = {Pointer: numba.types.CPointer(_NUMBERS[dtype]), int: numba.int64}
        signature = numba.void(*(known.get(k) or numba.from_dtype(np.dtype(k)) for k in kinds))
        fastmath = getattr(kernel, "targetoptions", {}).get("fastmath", False)
        options = {"error_model": "numpy", "_nrt": False, "fastmath": fastmath}
        function = numba.cfunc(signature, **options)(source)
        library, symbol = function._library, function.native_name
        entry.write(pickle.dumps((library.serialize_using_object_code(), symbol)))
        return Compiled(library, symbol)


@cache
def _announce() -> None:
    sys.stderr.write("Compiling the CPU kernels that this network needs (once only)...\n")
