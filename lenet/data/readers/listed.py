"""Picture files that a table names."""

import unicodedata
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path, PurePath

from lenet.data.dataset import Picture
from lenet.data.picture_files import SUFFIXES, pictures_in
from lenet.data.readers.labels import as_written
from lenet.data.readers.part import Part, Request, bad_row, split_of
from lenet.errors import LenetError
from lenet.wording import setting


class Listing:
    """The pictures that a table can mean: by a path, or by a name with or without its suffix."""

    def __init__(self, table: Path, request: Request) -> None:
        self.table, self.root = table, request.root or table.parent
        self.wanted = request.label_column
        self.files: list[Path] = []  # that it has named, in its order

    def has(self, cell: str) -> bool:
        return cell.lower().endswith(SUFFIXES) or len(self._find(cell)) == 1

    def column_among(self, columns: list[list[str]], by_id: bool) -> int | None:
        """The one that names pictures. Labels such as 5 may match 5.png too, but fewer of them."""
        with_suffix = [sum(c.lower().endswith(SUFFIXES) for c in set(own)) for own in columns]
        if any(with_suffix):
            return with_suffix.index(max(with_suffix))
        found = [sum(map(self.has, set(own))) for own in columns if by_id]
        return found.index(max(found)) if found and 2 * max(found) >= len(columns[0]) else None

    def picture(self, cell: object, origin: str, row: int) -> Picture:
        """The cell holds the bytes of a file, or names one."""
        if isinstance(cell, bytes):
            return Picture(f"{origin}, row {row}", cell)
        match self._find(name := as_written([cell])[0]):
            case [file]:
                self.files.append(file)
                return Picture(str(file), file)
            case [first, second, *_]:
                raise bad_row(origin, row, f"{name!r} could be {first} or {second}")
        raise bad_row(origin, row, f"there is no picture {name[:200]!r} in {self.root}")

    def completed(self, parts: list[Part], is_label_named: bool) -> list[Part]:
        """The table's parts, with what the folders of its files add."""
        if not self.files:
            return parts
        parts = [replace(part, files=tuple(self.files)) for part in parts]
        if parts[0].split:
            return parts
        if parts[0].labels and not is_label_named:
            self._check_against_folders(parts[0])
        splits = [self._split(file.parent) for file in self.files]  # one table for train/ and test/
        return parts[0].by_split(splits) if all(splits) and not self._split(self.table) else parts

    def _check_against_folders(self, part: Part) -> None:
        """A table beside a folder for each class may only say who wrote each picture, or when."""
        folders = [file.parent.name for file in self.files]
        pairs = {p for p in zip(folders, part.labels or (), strict=True) if not split_of(p[0])}
        if 1 < len({folder for folder, _ in pairs}) < len(pairs):
            raise LenetError(
                f"the classes could be column {part.label_column} of {part.origin}, or the "
                f"pictures' folders; give {setting('label_column', part.label_column)} or "
                f"{setting('label_column', 'folder')}"
            )

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        index = defaultdict(list)
        for path in pictures_in(self.root):
            index[_key(path.name)].append(path)
            index[_key(path.stem)].append(path)
        # A spreadsheet turns the id 007 into 7.
        return {name.lstrip("0") or "0": index[name] for name in index if name.isdecimal()} | index

    def _find(self, cell: str) -> list[Path]:
        """The best matches: in the folders that the cell gives, then in the table's split."""
        name = PurePath(cell.replace("\\", "/"))
        with suppress(OSError):  # a cell may be longer than any name
            if name.suffix.lower() in SUFFIXES and (path := self.table.parent / name).is_file():
                return [path]

        def fit(path: Path) -> tuple[int, bool]:
            pairs = zip(path.parent.parts[::-1], name.parent.parts[::-1], strict=False)
            shared = sum(_key(ours) == _key(theirs) for ours, theirs in pairs)
            return shared, self._split(path) == (self._split(self.table) or "train")

        found = self._by_name.get(_key(name.name), [])
        best = max(map(fit, found)) if len(found) > 1 else None
        return [path for path in found if best is None or fit(path) == best]

    def _split(self, path: Path) -> str:
        return split_of(path.relative_to(self.root)) if path.is_relative_to(self.root) else ""


def _key(name: str) -> str:
    """macOS spells an accented name in another way than a table does."""
    return unicodedata.normalize("NFC", name).lower()
