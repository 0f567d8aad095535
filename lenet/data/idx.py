"""IDX files, the format of MNIST, and folders of them.

A file is two zero bytes, the code of its type, the number of its axes, the length of each axis in
four bytes, and then the values, all big-endian.
"""

import gzip
import io
import math
import re
import struct
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lenet.data.assembly import assemble
from lenet.data.dataset import Dataset, Samples
from lenet.data.relatives import recognise
from lenet.errors import LenetError

TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4"}
PIECE = 1 << 22  # bytes read at a time: a header's promise alone never reserves memory
NAME = re.compile(
    r"(?P<family>.*?)(?P<split>train|test|t10k|)(?:ing)?[-_. ]?(?P<kind>images|labels)"
    r"[-_.]idx\d(?:[-_.](?:ubyte|int))?(?:\.gz)?",
    re.IGNORECASE,
)
DEPTHS = ("*", "*/*", "*/*/*")  # torchvision keeps its files in ROOT/MNIST/raw


class Family(NamedTuple):
    """The files of one data set lie in one folder, and their names begin alike."""

    folder: Path
    prefix: str


Files = dict[tuple[str, str], Path]  # by ("train", "test" or "", "images" or "labels")


def read_idx(path: Path) -> np.ndarray:
    try:
        with path.open("rb") as file:
            # Browsers unpack a download and keep its name, so the suffix cannot be trusted.
            return _read(gzip.open(file) if file.peek(2)[:2] == b"\x1f\x8b" else file, path)
    except (EOFError, struct.error):
        raise LenetError(f"{path} is truncated; get a new copy") from None
    except (gzip.BadGzipFile, zlib.error):
        raise LenetError(f"{path} is damaged; get a new copy") from None


def _read(file: io.BufferedIOBase, path: Path) -> np.ndarray:
    zero, code, axes = struct.unpack(">HBB", file.read(4))
    if zero or code not in TYPES or not 1 <= axes <= 3:
        raise LenetError(f"{path} is not an IDX file of whole numbers; get a new copy")
    shape = struct.unpack(f">{axes}I", file.read(4 * axes))
    promised = math.prod(shape) * np.dtype(TYPES[code]).itemsize
    content = bytearray()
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
    return np.frombuffer(content, TYPES[code]).reshape(shape)


def find_families(folder: Path) -> dict[Family, Files]:
    """The data sets at the least depth that has any."""
    families: dict[Family, Files] = {}
    for depth in DEPTHS:
        # An archive comes last, and so replaces its unpacked twin: only it has a checksum.
        for path in sorted(folder.glob(depth)):
            name = NAME.fullmatch(path.name)
            if name and path.is_file() and not path.name.startswith("."):
                files = families.setdefault(_family(path, name), {})
                files[name["split"].lower().replace("t10k", "test"), name["kind"].lower()] = path
        if families:
            break
    return families


def _family(path: Path, name: re.Match[str]) -> Family:
    apart = path.parent.name in ("train", "test")
    return Family(path.parent.parent if apart else path.parent, name["family"])


def read_idx_folder(path: Path, source: str) -> Dataset:
    """`path` is the folder, or any one file of the data set."""
    family, files, notes = _choose(path)
    splits = sorted({split for split, _ in files}, key=["train", "test", ""].index)
    parts = [_read_pair(files, split) for split in [s for s in splits if s] or splits]
    if len({pictures.shape[1] for pictures, _ in parts}) > 1:
        raise LenetError(
            f"the training and test pictures in {family.folder} differ in size; "
            "keep one data set in a folder"
        )
    home = family.folder.parent if family.folder.name == "raw" else family.folder
    if relative := recognise(parts[0][1], family.prefix, home.name, path.name):
        samples = [relative.upright(pictures, labels, family.folder) for pictures, labels in parts]
        return assemble(source, relative.classes, samples, notes)

    used = torch.cat([labels for _, labels in parts]).unique()
    samples = [Samples(pictures, torch.searchsorted(used, labels)) for pictures, labels in parts]
    if not family.prefix and [len(part) for part in samples] == [60_000, 10_000]:
        notes.append(
            f"{family.folder} has MNIST's file names but other labels, so its classes are only "
            "numbered; if it is KMNIST, name the folder kmnist"
        )
    return assemble(source, [str(label) for label in used.tolist()], samples, notes)


def _choose(path: Path) -> tuple[Family, Files, list[str]]:
    families = find_families(path if path.is_dir() else path.parent)
    if name := path.is_file() and NAME.fullmatch(path.name):
        family = _family(path, name)
        return family, families[family], []
    if not families:
        raise LenetError(f"{path} holds no IDX files, such as train-images-idx3-ubyte")
    if len(families) == 1:
        return *families.popitem(), []
    for family, files in families.items():
        if family.prefix == "emnist-byclass-" and all("emnist" in f.prefix for f in families):
            return (
                family,
                files,
                ["Reading EMNIST ByClass; for another split, give one of its files"],
            )
    examples = " or ".join(str(min(files.values())) for files in list(families.values())[:3])
    raise LenetError(f"{path} holds {len(families)} data sets; give a file of one: {examples}")


def _read_pair(files: Files, split: str) -> tuple[Tensor, Tensor]:
    for kind, other in (("images", "labels"), ("labels", "images")):
        if (split, kind) not in files:
            raise LenetError(f"{files[split, other]} has no {kind} file beside it; put that there")
    picture_file, label_file = files[split, "images"], files[split, "labels"]
    pictures, labels = read_idx(picture_file), read_idx(label_file)
    if pictures.dtype != np.uint8 or pictures.ndim != 3 or pictures.shape[1] != pictures.shape[2]:
        raise LenetError(
            f"{picture_file} holds {pictures.dtype.name} of shape {pictures.shape}; "
            "give square pictures of bytes"
        )
    if labels.ndim == 3:
        raise LenetError(f"{label_file} holds pictures; put the labels in its place")
    if len(pictures) != len(labels):
        raise LenetError(
            f"{picture_file} has {len(pictures):,} pictures but {label_file.name} has "
            f"{len(labels):,} labels; use files that belong together"
        )
    labels = labels.reshape(len(labels), -1)[:, 0]  # QMNIST adds the writer and more to each
    return torch.from_numpy(pictures), torch.from_numpy(labels.astype(np.int64))
