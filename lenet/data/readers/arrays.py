"""Arrays, in the files of NumPy, MATLAB and MNIST."""

import math
import re
import struct
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from lenet.data.dataset import check_size
from lenet.data.readers.files import bytes_in, format_of, opened
from lenet.data.readers.labels import LABEL, as_written, is_one_hot, with_class_names
from lenet.data.readers.part import (
    BY_ROWS,
    NoSamples,
    Part,
    Request,
    as_pictures,
    is_picture,
    picture_list,
    split_of,
)
from lenet.errors import LenetError
from lenet.wording import setting

CLASS_NAMES = re.compile(r"(?i)classes|(class|label|target)_?names")
IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
PIECE = 1 << 22  # bytes read at a time, so that a wrong size in a header allocates nothing

Arrays = dict[str, np.ndarray]


def read(path: Path, request: Request) -> list[Part]:
    arrays = _arrays(path)
    classes = next((as_written(a.ravel()) for n, a in arrays.items() if CLASS_NAMES.match(n)), [])
    arrays = {name: array for name, array in arrays.items() if not CLASS_NAMES.match(name)}
    parts, splits = [], dict.fromkeys(map(split_of, arrays))
    for split in splits:
        own = {name: array for name, array in arrays.items() if split_of(name) == split}
        if part := _part(own, path, request.label_column, len(splits) > 1):
            parts.append(replace(with_class_names(part, classes), split=split))
    if not parts:
        if [array.ndim for array in arrays.values()] == [1]:
            raise NoSamples(f"{path} holds labels; give the file of their images")
        held = ", ".join(f"{name} {array.shape}" for name, array in list(arrays.items())[:4])
        raise NoSamples(f"{path} holds no pictures, only {held}; save (samples, rows, columns)")
    return parts


def labels_in(path: Path, count: int) -> list[str] | None:
    return next(filter(None, map(_labels, _arrays(path).values())), None)


def _arrays(path: Path) -> Arrays:
    check_size(path, bytes_in(path))
    readers = {"idx": _from_idx, "numpy": _from_numpy, "matlab": _from_matlab}
    return readers[str(format_of(path))](path)


def _from_idx(path: Path) -> Arrays:
    """MNIST's format, big-endian: two zero bytes, the type, the number of axes, their lengths."""
    with opened(path) as file:
        zero, code, axes = struct.unpack(">HBB", file.read(4))
        if zero or code not in IDX_TYPES or not 1 <= axes <= 4:
            raise LenetError(f"{path} is not an IDX file; get a new copy")
        kind, shape = np.dtype(IDX_TYPES[code]), struct.unpack(f">{axes}I", file.read(4 * axes))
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
    values = np.frombuffer(content, kind).reshape(shape)
    is_qmnist = shape[1:] == (8,) and kind == ">i4"  # each label, and then its writer and more
    return {"an array": values[:, 0] if is_qmnist else values}


def _from_numpy(path: Path) -> Arrays:
    with path.open("rb") as file:
        try:
            if isinstance(found := np.load(file), np.ndarray):
                return {"an array": found}
            check_size(path, sum(member.file_size for member in found.zip.infolist()))
            return {n: a for n, a in found.items() if isinstance(a, np.ndarray) and a.ndim}
        except ValueError as error:
            if "Object arrays" in str(error):  # loading them could run any code
                raise LenetError(f"{path} holds Python objects; save numbers and strings") from None
            raise


def _from_matlab(path: Path) -> Arrays:
    """SciPy raises an OSError or zlib's error for a damaged file, and others for what it lacks."""
    from scipy.io import loadmat, whosmat  # SciPy is slow to import

    with path.open("rb") as file:
        try:
            if file.read(1) == b"#":
                raise NotImplementedError("Octave's text format")
            check_size(path, sum(np.prod(shape, dtype=float) for _, shape, _ in whosmat(file)))
            return dict(_fields(loadmat(file, simplify_cells=True)))
        except (NotImplementedError, TypeError, ValueError) as error:
            raise LenetError(
                f"{path} cannot be read. If it is whole, it has a format such as 7.3 or text, or "
                "objects such as a categorical or a table; save plain arrays, with -v7"
            ) from error


def _fields(found: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
    """MATLAB's arrays, with those within a struct as dataset.train.images."""
    for name, value in found.items():
        if isinstance(value, dict):
            yield from _fields(value, f"{prefix}{name}.")
        elif isinstance(value, np.ndarray) and value.dtype.names:
            raise TypeError(f"{prefix}{name} is an object of one of MATLAB's classes")
        elif isinstance(value, np.ndarray) and value.ndim and not name.startswith("__"):
            yield prefix + name, value


def _part(arrays: Arrays, path: Path, wanted: str | None, is_one_of_several: bool) -> Part | None:
    # MATLAB keeps pictures of several sizes in a cell array.
    cells = [name for name, a in arrays.items() if a.size and np.ndim(a.flat[0]) > 1]
    labels = {
        n: found for n, array in arrays.items() if n not in cells and (found := _labels(array))
    }
    counts = set(map(len, labels.values()))
    stacks = {
        # MATLAB counts the samples along the last axis.
        name: np.moveaxis(a, -1, 0) if len(a) not in counts and a.shape[-1] in counts else a
        for name, a in arrays.items()
        if name not in labels and a.dtype.kind in "buif" and a.ndim > 1
    }
    # scikit-learn has the same pictures twice: square, and flat.
    names = [name for name, a in stacks.items() if a.ndim > 2] or cells
    names = names or [name for name, a in stacks.items() if is_picture(a.shape[1])]
    if not names:
        return None
    if len(names) > 1:
        raise LenetError(
            f"{path} has pictures in both {names[0]!r} and {names[1]!r}; "
            "name the arrays x_train, y_train, x_test and y_test"
        )
    name = names[0]
    origin = f"{path}, {name}" if is_one_of_several else str(path)
    pictures = (
        as_pictures(stacks[name], origin)
        if name in stacks
        else picture_list(arrays[name].flat, origin)
    )
    part = Part(origin, pictures, None, rows=range(1, len(pictures) + 1))
    if name in stacks and stacks[name].ndim == 2 and format_of(path) == "matlab":
        flat = f"{name}'" if stacks[name] is arrays[name] else name
        channels, side = np.asarray(pictures).shape[1:3]
        shape = f"{side}, {side}" if channels == 1 else f"{side}, {side}, {channels}"
        part = part.noting(
            f"{BY_ROWS}: the flat pictures of {origin}. If they are stored column by column, as "
            f"MATLAB flattens them, save {name} = reshape({flat}, {shape}, [])"
        )
    if not labels:
        return part
    name = _label_array(
        [n for n in labels if len(labels[n]) == len(part)] or [*labels], wanted, path
    )
    if len(labels[name]) != len(part):
        raise LenetError(
            f"{origin} has {len(part):,} pictures but {len(labels[name]):,} labels; "
            "save arrays that belong together"
        )
    return replace(part, labels=labels[name], label_column=name)


def _labels(array: np.ndarray) -> list[str] | None:
    if array.ndim == 1 or (array.ndim == 2 and array.shape[1] == 1):
        return as_written(array.ravel())
    if array.ndim == 2 and array.dtype.kind in "buif" and array.size:
        return as_written(array.argmax(1)) if is_one_hot(array).all() else None
    return None


def _label_array(names: list[str], wanted: str | None, path: Path) -> str:
    def words(name: str) -> list[str]:
        return [word for word in re.findall(r"[a-z0-9]+", name.lower()) if not split_of(word)]

    if wanted is None:
        found = [name for name in names if any(map(LABEL.fullmatch, words(name)))] or names
    else:
        found = [name for name in names if words(name) == words(wanted)]
    if len(found) != 1:
        choice = " or ".join((found or names)[:4])
        raise LenetError(
            f"the labels of {path} could be {choice}; say which with {setting('label_column')}"
        )
    return found[0]
