"""A file's bytes and its format, whether it lies on the disk, is gzipped or is within a .zip."""

import gzip
import io
import os
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import IO, ClassVar, Self, cast

from lenet.data.dataset import check_size
from lenet.data.picture_files import explained
from lenet.errors import LenetError

ROW_OF_NUMBERS = rb'(?:.*+\n){0,30}?[^\n\[{(<]{0,40}?(?:"?-?\d[-+\d.eE]*+"?[,;| \t]++){16}'
# How the files of each format begin, and their usual names.
FORMATS = {
    "idx": (rb"\0\0[\x08\x09\x0b-\x0e][\x01-\x04]", r".*[-_.]idx\d([-_.]u?byte)?(\.gz)?"),
    "numpy": (rb"\x93NUMPY", r".*\.np[yz]"),
    "matlab": (rb"MATLAB \d", r".*\.mat"),  # version 4 is known by its name alone
    "parquet": (rb"PAR1", r".*\.parquet"),
    "workbook": (None, r".*\.xls[xm]"),
    "archive": (rb"PK\x03\x04", r".*\.zip"),
    "text": (ROW_OF_NUMBERS, r".*\.(csv|tsv|txt)(\.gz)?"),
    "published": (None, r"usps(\.t)?\.bz2|cifar-10-python\.tar\.gz|batches\.meta"),
}
DAMAGED = "is truncated or damaged; get a new copy"
METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)  # others can outgrow their stated size
HAS_PASSWORD = 1  # among a member's flags


def format_of(path: Path) -> str | None:
    """By the content. If that shows none, the name decides, so a damaged file is called that."""
    start, name = b"", path.name.lower()
    with suppress(OSError, EOFError, zlib.error):
        if path.is_file():
            with opened(path) as file:
                start = file.read(1 << 15)
    by_content = (f for f, (magic, _) in FORMATS.items() if magic and re.match(magic, start))
    by_name = (f for f, (_, names) in FORMATS.items() if re.fullmatch(names, name))
    found = next(by_content, None)
    if found == "archive":
        with suppress(zipfile.BadZipFile), path.open("rb") as file:
            names = zipfile.ZipFile(file).namelist()
            if "xl/workbook.xml" in names:
                return "workbook"
            return "numpy" if all(n.endswith(".npy") for n in names) else "archive"
    is_picture = found == "text" and re.match(rb"P[1-6]\s", start)  # a PGM may be all numbers
    return next(by_name, None) if is_picture or not found else found


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    """Unpacked if it is gzipped. Browsers unpack a download and keep its name."""
    with path.open("rb") as file, gzip.open(file) as unpacked:
        yield unpacked if file.peek(2)[:2] == b"\x1f\x8b" else file  # type: ignore[misc]


def bytes_in(path: Path) -> int:
    """The size of a file, which may be in an archive."""
    with path.open("rb") as file:
        return file.seek(0, os.SEEK_END)


class Packed(PurePosixPath):
    """A path such as digits.zip/7/a.png. Each archive has a subclass, with its own two tables.

    Unpacked by their names, the folders A and a would become one on macOS and Windows.
    """

    contents: ClassVar[dict["Packed", bytes]]  # of each file
    names: ClassVar[dict["Packed", set[str]]]  # in each folder

    def is_file(self) -> bool:
        return self in self.contents

    def read_bytes(self) -> bytes:
        if not self.is_file():
            raise LenetError(f"{self} is missing; add it to the archive")
        return self.contents[self]

    def open(self, mode: str) -> IO[bytes]:
        return io.BufferedReader(io.BytesIO(self.read_bytes()))  # type: ignore[type-var]

    def iterdir(self) -> list[Self]:
        return [self / name for name in self.names.get(self, ())]

    def walk(self) -> Iterator[tuple[Self, list[str], list[str]]]:
        """As `os.walk`."""
        waiting = [self]
        while waiting:
            paths = (parent := waiting.pop()).iterdir()
            folders = [path.name for path in paths if path in self.names]
            yield parent, folders, [path.name for path in paths if path.is_file()]
            waiting += [parent / name for name in reversed(folders)]


def as_folder(path: Path) -> tuple[Packed, list[str]]:
    """The archive as a folder of the same name, in memory, and what to tell the user."""

    class Member(Packed):
        contents, names = {}, defaultdict(set)

    root = Member(path.as_posix())
    notes = _load(path, root)
    # Kaggle packs archives into one more.
    for inner in sorted(f for f in root.contents if f.suffix == ".zip" and f.name[0] != "."):
        notes += _load(cast(Path, inner), inner.with_suffix(""))
        del root.contents[inner]
    return root, notes


def _load(path: Path, folder: Packed) -> list[str]:
    with explained(path, DAMAGED), path.open("rb") as file:
        try:  # zip and macOS write UTF-8 without saying so
            archive, is_legacy = zipfile.ZipFile(file, metadata_encoding="utf-8"), False
        except UnicodeDecodeError:
            archive, is_legacy = zipfile.ZipFile(file), True
        members, held = archive.infolist(), sum(map(len, folder.contents.values()))
        check_size(path, held + sum(member.file_size for member in members), len(members))
        if any(m.flag_bits & HAS_PASSWORD or m.compress_type not in METHODS for m in members):
            raise LenetError(f"{path} has a password or an unusual compression; unpack it")
        for member in members:
            # Windows may write backslashes, but in Asian code pages one may be half a character.
            separators = "/" if is_legacy and "/" in member.filename else r"[/\\]"
            *folders, name = re.split(separators, member.filename)
            if name not in ("", ".", ".."):
                inside = folder.joinpath(*(part for part in folders if part != ".."), name)
                folder.contents[inside] = archive.read(member)
                while inside.name not in folder.names[inside.parent] and inside.name:
                    folder.names[inside.parent].add(inside.name)
                    inside = inside.parent
    if not is_legacy:
        return []
    example = next(member.filename for member in members if not member.filename.isascii())
    return [
        f"The names in {path} are in an old code page, and were read as US DOS has them: "
        f"{example!r}. If that is wrong, unpack it where it was made, or pack it with UTF-8 names"
    ]
