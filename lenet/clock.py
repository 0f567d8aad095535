"""A clock that stands still while a kernel compiles, so that a first run's times are like any."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

_pauses: list[float] = []


def now() -> float:
    return time.perf_counter() - sum(_pauses)


@contextmanager
def paused() -> Iterator[None]:
    started = time.perf_counter()
    yield
    _pauses.append(time.perf_counter() - started)
