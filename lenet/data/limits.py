"""How large a data set may be."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from lenet.errors import LenetError

MOST_BYTES = 4_000_000_000  # EMNIST ByClass has 640 MB
MOST_SAMPLES = 10_000_000
MOST_CLASSES = 10_000


def room() -> int:
    """Bytes of pictures. Splitting copies them, so they may take a third of the memory."""
    limits = [3 * MOST_BYTES]
    if sys.platform != "win32":
        import resource

        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
        limits += [resource.getrlimit(cap)[0] for cap in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
        with suppress(OSError, ValueError):  # a container's limit
            limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(limit for limit in limits if limit > 0) // 3


def check_size(origin: object, size: float, samples: int = 0, most: int | None = None) -> None:
    """A small compressed file can unpack to more than any memory holds."""
    most = most or room()
    if size > most:
        raise LenetError(
            f"{origin} unpacks to {size / 1e9:,.1f} GB or more, and the limit here is "
            f"{most / 1e9:.1f} GB; give fewer or smaller pictures"
        )
    if samples > MOST_SAMPLES:
        raise LenetError(f"{origin} has more than {MOST_SAMPLES:,} rows; give fewer")
