"""Telling a file's format, and calling its reader."""

import gzip
import re
import zipfile
import zlib
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from lenet.data.readers.part import Part, Request, opened, split_of
from lenet.errors import LenetError

ROW_OF_NUMBERS = rb'(?:.*+\n){0,30}?[^\n\[{(<]{0,40}?(?:"?-?\d[-+\d.eE]*+"?[,;| \t]++){16}'
# Each format's reader, as module:function, how its files begin, and their usual names.
FORMATS = {
    "idx": (
        "idx:read",
        rb"\0\0[\x08\x09\x0b-\x0e][\x01-\x04]",
        r".*[-_.]idx\d([-_.]u?byte)?(\.gz)?",
    ),
    "numpy": ("arrays:read", rb"\x93NUMPY", r".*\.np[yz]"),
    "matlab": ("arrays:read", rb"MATLAB \d", r".*\.mat"),
    "parquet": ("parquet:read", rb"PAR1", r".*\.parquet"),
    "workbook": ("text:read_workbook", None, r".*\.xls[xm]"),
    "archive": ("layout:read_archive", rb"PK\x03\x04", r".*\.zip"),
    "text": ("text:read", ROW_OF_NUMBERS, r".*\.(csv|tsv|txt)(\.gz)?"),
    "usps": ("published:read_usps", None, r"usps(\.t)?\.bz2"),
    "cifar": ("published:read_cifar", None, r"cifar-10-python\.tar\.gz|batches\.meta"),
}
PARTNERS = {  # a word in the name of a file of pictures, and what its labels have in that place
    r"ima?ge?s?|pictures|data|features": ("labels", "label", "targets", "Labels"),
    r"(?<![a-z])x|x(?![a-z])": ("y", "Y"),
    r"(?=\.)": ("_labels", "-labels", "Labels"),
}


def format_of(path: Path) -> str | None:
    """By the content. If that shows none, the name decides, so a damaged file is called that."""
    start, name = b"", path.name.lower()
    with suppress(OSError, EOFError, zlib.error, gzip.BadGzipFile):
        if path.is_file():
            with opened(path) as file:
                start = file.read(1 << 15)
    by_content = (f for f, (_, magic, _) in FORMATS.items() if magic and re.match(magic, start))
    by_name = (f for f, (_, _, names) in FORMATS.items() if re.fullmatch(names, name))
    found = next(by_content, None)
    if found == "archive":
        with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
            if "xl/workbook.xml" in archive.namelist():
                return "workbook"
            return "numpy" if all(n.endswith(".npy") for n in archive.namelist()) else "archive"
    is_picture = found == "text" and re.match(rb"P[1-6]\s", start)  # a PGM may be all numbers
    return next(by_name, None) if is_picture or not found else found


def read_file(path: Path, request: Request) -> list[Part]:
    """A reader is imported when it is needed, as some of their libraries take a second to load."""
    if not (kind := format_of(path)):
        raise LenetError(
            f"{path} is in no format that holds a data set; "
            "give a folder, or a CSV, Parquet, .xlsx, .npz, .mat, .zip or IDX file"
        )
    name, function = FORMATS[kind][0].split(":")
    module = import_module(f"{__package__}.{name}")
    parts = getattr(module, function)(path, request)
    is_unlabelled = len(parts) == 1 and not parts[0].labels and kind in ("text", "numpy", "matlab")
    if is_unlabelled and (partner := _labels_beside(path)) and format_of(partner) == kind:
        parts = [parts[0].labelled(module.labels_in(partner, len(parts[0])), partner)]
    return [replace(part, hints=part.hints or (path.name,)) for part in parts]


def _labels_beside(path: Path) -> Path | None:
    """y_train.csv for X_train.csv, or train-labels.npz for train-imgs.npz."""
    names = (
        path.name[: found.start()] + word + path.name[found.end() :]
        for pattern, words in PARTNERS.items()
        for found in re.finditer(pattern, path.name, re.IGNORECASE)
        for word in words
    )
    found = [other for name in names if (other := path.with_name(name)).is_file()]
    if not found and re.search("(?i)image", path.name):  # "train images 60k x 784.csv" and the like
        near = (file for file in path.parent.iterdir() if re.search("(?i)label", file.name))
        found = [file for file in near if split_of(file.name) == split_of(path.name)]
        return found[0] if len(found) == 1 else None
    return next(iter(found), None)
