"""The file formats: a module for each, whose `read(path, request)` returns a list of parts.

Three more modules read what is not one file: `folders` has a folder of pictures for each class,
`listed` has pictures that a table names, and `torch_dataset` has a Dataset in memory.
"""

import os
import re
from importlib import import_module
from pathlib import Path

from lenet.data.part import Part, Request

# Arrow's own allocator reserves a gigabyte at once, which counts against a limit on memory.
os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")

FORMATS = {  # the module, and the names of its files
    "idx": r".*(images|labels)[-_.]idx\d([-_.](ubyte|byte|short|int|float|double)\d*)?(\.gz)?",
    "text": r".*\.(csv|tsv|txt)(\.gz)?",
    "xlsx": r".*\.xls[xm]",
    "parquet": r".*\.parquet",
    "npz": r".*\.np[yz]",
    "archive": r".*\.zip",
    "usps": r"usps(\.t)?\.bz2",
    "cifar": r"cifar-10-python\.tar\.gz|batches\.meta",
    "svhn": r"(train|test)_32x32\.mat",
}


def format_of(path: Path) -> str | None:
    name = path.name.lower()
    return next((module for module, names in FORMATS.items() if re.fullmatch(names, name)), None)


def read_file(path: Path, request: Request) -> list[Part]:
    """A module is imported when it is needed, as some of their libraries take a second to load."""
    return import_module(f"{__name__}.{format_of(path)}").read(path, request)
