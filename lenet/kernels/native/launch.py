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
from lenet.kernels.native.memory import Pointer, Record
from lenet.kernels.native.stage import Stage

Task = Callable[[Any], None]  # a function of one pointer, to its job

_NUMBERS = {torch.float32: numba.float32, torch.float64: numba.float64}
DTYPES = tuple(_NUMBERS)


def launch(task: Task, dtype: torch.dtype, job: ctypes.Structure, threads: int) -> None:
    """Call `task` with a pointer to `job` on up to `threads` threads, and wait for them all.

    The pointer is typed as one to `dtype`, which is how a task learns its precision.
    """
    code, address = compiled(task, dtype), ctypes.addressof(job)
    if threads == 1:
        code.call(address)
    elif parallel := _torch_openmp():
        parallel(code.address, address, threads, 0)
    else:
        list(_pool(threads).map(code.call, [address] * threads))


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
        self.call = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(self.address)


@cache
def compiled(kernel: Callable[..., None], dtype: torch.dtype) -> Compiled:
    """As a C function. Its annotations give the types: a Stage, pointers to `dtype`, integers."""
    source = getattr(kernel, "py_func", kernel)
    with global_compiler_lock, clock.paused():
        entry = Entry(f"{source.__module__}.{source.__name__}-{_NUMBERS[dtype]}")
        if stored := entry.read():
            code, symbol = pickle.loads(stored)
            return Compiled(cpu_target.target_context.codegen().unserialize_library(code), symbol)
        _announce()
        stage, pointer = numba.from_dtype(np.dtype(Stage)), numba.types.CPointer(_NUMBERS[dtype])
        types = {Record: stage, Pointer: pointer, int: numba.int64}
        parameters = inspect.signature(source).parameters.values()
        signature = numba.void(*(types[parameter.annotation] for parameter in parameters))
        fastmath = getattr(kernel, "targetoptions", {}).get("fastmath", False)
        options = {"error_model": "numpy", "_nrt": False, "fastmath": fastmath}
        function = numba.cfunc(signature, **options)(source)
        library, symbol = function._library, function.native_name
        entry.write(pickle.dumps((library.serialize_using_object_code(), symbol)))
        return Compiled(library, symbol)


@cache
def _announce() -> None:
    sys.stderr.write("Compiling the CPU kernels that this network needs (once only)...\n")
