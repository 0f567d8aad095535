"""IDX files, the format of MNIST.

A file is two zero bytes, the code of its type, the number of its axes, the length of each axis in
four bytes, and then the values, all big-endian.
"""

import gzip
import math
import re
import struct
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO

import numpy as np

from lenet.data.readers.formats import format_of
from lenet.data.readers.labels import as_written
from lenet.data.readers.part import (
    SPLIT_WORDS,
    SPLITS,
    Part,
    Request,
    as_pictures,
    check_size,
    is_picture,
    opened,
    split_of,
)
from lenet.errors import LenetError

TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
PIECE = 1 << 22  # bytes read at a time, so that a wrong size in a header allocates nothing
# What differs between the names of a file of pictures and of its labels.
ROLE = re.compile(r"ima?ge?s?|la?be?ls?|targets?|data|idx\d.*|\.gz$|(?<![a-z])[xy](?![a-z])|[\W_]")

Family = tuple[Path, str]  # a data set's files lie in one folder, and their names share the rest
Files = dict[tuple[str, str], Path]  # by the split or "", and by "images" or "labels"


def read(path: Path, request: Request) -> list[Part]:
    """The one split that this file belongs to. Its labels may be absent."""
    family, (split, _) = _identity(path)
    return [_part(family, _files_beside(path), split)]


def read_family(path: Path) -> list[Part]:
    """The whole data set that this file belongs to."""
    return _parts(_identity(path)[0], _files_beside(path))


def read_nearest(folder: Path, paths: Iterable[Path]) -> list[Part]:
    """The data set that is nearest to the top of the folder."""
    found = _families(paths)
    depth = min(len(home.parts) for home, _ in found)
    found = {family: files for family, files in found.items() if len(family[0].parts) == depth}
    notes: tuple[str, ...] = ()
    by_class = [family for family in found if family[1] == "emnistbyclass"]
    if len(found) > 1 and by_class and all(name.startswith("emnist") for _, name in found):
        found = {by_class[0]: found[by_class[0]]}
        notes = ("Reading EMNIST ByClass; for another split, give one of its files",)
    if len(found) > 1:
        examples = " or ".join(str(min(files.values())) for files in list(found.values())[:3])
        raise LenetError(f"{folder} holds {len(found)} data sets; give a file of one: {examples}")
    parts = _parts(*found.popitem())
    return [replace(part, hints=(*part.hints, folder.name), notes=notes) for part in parts]


def _files_beside(path: Path) -> Files:
    family, _ = _identity(path)
    near = [*family[0].glob("[!.]*"), *family[0].glob("*/[!.]*[iI][dD][xX]*")]
    near = [file for file in near if file.is_file() and format_of(file) == "idx"]
    return _families([*near, path])[family]


def _families(paths: Iterable[Path]) -> dict[Family, Files]:
    found: dict[Family, Files] = {}
    # A .gz sorts after its unpacked copy and replaces it, since gzip detects damage.
    for path in sorted(paths, key=lambda path: (-len(path.parts), path)):
        family, key = _identity(path)
        found.setdefault(family, {})[key] = path
    return found


def _identity(path: Path) -> tuple[Family, tuple[str, str]]:
    """The family, split and kind. A folder named like the file or like a split is passed over."""
    name, parent = path.name.lower(), path.parent.name.lower()
    in_split = parent in ("train", "test", "val", "valid", "validation")
    home = path.parent.parent if in_split or re.search(r"idx\d", parent) else path.parent
    split = split_of(path.name) or (split_of(parent) if in_split else "")
    kind = re.search("images|labels", name)
    rest = ROLE.sub("", SPLIT_WORDS[split].sub("-", name) if split else name)
    return (home, rest), (split, kind[0] if kind else _kind(path))


def _kind(path: Path) -> str:
    with _reading(path) as file:
        _, shape = _header(file, path)
    return "images" if len(shape) > 2 or is_picture(math.prod(shape[1:])) else "labels"


def _parts(family: Family, files: Files) -> list[Part]:
    splits = [split for split in SPLITS if any(own == split for own, _ in files)] or [""]
    return [_part(family, files, split) for split in splits]


def _part(family: Family, files: Files, split: str) -> Part:
    picture_file, label_file = files.get((split, "images")), files.get((split, "labels"))
    if picture_file is None:
        raise LenetError(f"{label_file} has no images file beside it; put that there")
    pictures = as_pictures(_values(picture_file), picture_file)
    home = family[0].parent if family[0].name == "raw" else family[0]
    hints, rows = (picture_file.name, home.name), range(1, len(pictures) + 1)
    part = Part(str(picture_file), pictures, None, split, rows=rows, hints=hints)
    if label_file is None:
        return part
    labels = _values(label_file)
    if labels.ndim > 2:
        raise LenetError(f"{label_file} holds pictures; put the labels in its place")
    labels = labels.reshape(len(labels), -1)[:, 0]  # QMNIST adds the writer and more to each
    return part.labelled(as_written(labels), label_file)


@contextmanager
def _reading(path: Path) -> Iterator[IO[bytes]]:
    try:
        with opened(path) as file:
            yield file
    except (EOFError, struct.error):
        raise LenetError(f"{path} is truncated; get a new copy") from None
    except (gzip.BadGzipFile, zlib.error):
        raise LenetError(f"{path} is damaged; get a new copy") from None


def _header(file: IO[bytes], path: Path) -> tuple[np.dtype, tuple[int, ...]]:
    zero, code, axes = struct.unpack(">HBB", file.read(4))
    if zero or code not in TYPES or not 1 <= axes <= 4:
        raise LenetError(f"{path} is not an IDX file; get a new copy")
    return np.dtype(TYPES[code]), struct.unpack(f">{axes}I", file.read(4 * axes))


def _values(path: Path) -> np.ndarray:
    with _reading(path) as file:
        kind, shape = _header(file, path)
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
