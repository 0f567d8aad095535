"""IDX files, the format of MNIST.

A file is two zero bytes, the code of its type, the number of its axes, the length of each axis in
four bytes, and then the values, all big-endian.
"""

import math
import struct
from pathlib import Path

import numpy as np

from lenet.data.dataset import check_size
from lenet.data.readers.labels import as_written
from lenet.data.readers.part import NoSamples, Part, Request, as_pictures, opened
from lenet.errors import LenetError

TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
PIECE = 1 << 22  # bytes read at a time, so that a wrong size in a header allocates nothing


def read(path: Path, request: Request) -> list[Part]:
    if (values := _values(path)).ndim == 1:
        raise NoSamples(f"{path} holds labels; give the file of their images")
    return [Part(str(path), as_pictures(values, path), None, rows=range(1, len(values) + 1))]


def labels_in(path: Path, count: int) -> list[str] | None:
    """QMNIST follows each label with the writer and more."""
    values = _values(path)
    return as_written(values.reshape(len(values), -1)[:, 0]) if values.ndim <= 2 else None


def _values(path: Path) -> np.ndarray:
    with opened(path) as file:
        zero, code, axes = struct.unpack(">HBB", file.read(4))
        if zero or code not in TYPES or not 1 <= axes <= 4:
            raise LenetError(f"{path} is not an IDX file; get a new copy")
        kind, shape = np.dtype(TYPES[code]), struct.unpack(f">{axes}I", file.read(4 * axes))
        promised, content = math.prod(shape) * kind.itemsize, bytearray()
        check_size(path, promised, shape[0])
        while len(content) <= promised and (piece := file.read(PIECE)):
            content += piece
    if len(content) != promised:
        held = f"is truncated after {len(content):,}" if len(content) < promised else "holds more"
        raise LenetError(
            f"{path}: the header promises {shape[0]:,} samples in {promised:,} bytes, "
            f"but the file {held}; get a new copy"
        )
    if not promised:
        raise LenetError(f"{path} holds no samples; get a new copy")
    return np.frombuffer(content, kind).reshape(shape)
