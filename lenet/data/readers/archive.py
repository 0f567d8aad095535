"""The files of a .zip, in memory, behind paths that the readers can use as they use real ones.

Unpacked by their names, the folders A and a would become one on macOS and Windows.
"""

import io
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, ClassVar, Self, cast

from lenet.data.dataset import check_size
from lenet.data.readers.formats import blaming
from lenet.errors import LenetError

METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)  # others can outgrow their stated size
HAS_PASSWORD = 1  # among a member's flags


class Packed(PurePosixPath):
    """A path such as digits.zip/7/a.png. Each archive has a subclass, with its own two tables."""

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


@contextmanager
def as_folder(path: Path) -> Iterator[tuple[Path, list[str]]]:
    """The archive as a folder of the same name, and what to tell the user."""

    class Member(Packed):
        contents, names = {}, defaultdict(set)

    root = Member(path.as_posix())
    try:
        notes = _load(path, root)
        for inner in _archives(root):  # Kaggle packs archives into one more
            notes += _load(cast(Path, inner), inner.with_suffix(""))
            del root.contents[inner]
        if deeper := _archives(root):
            raise LenetError(f"{deeper[0]} is packed three times over; unpack the archive")
        yield cast(Path, root), notes
    finally:
        root.contents.clear()


def _archives(root: Packed) -> list[Packed]:
    return sorted(file for file in root.contents if file.suffix == ".zip" and file.name[0] != ".")


def _load(path: Path, folder: Packed) -> list[str]:
    with blaming(path), path.open("rb") as file:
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
