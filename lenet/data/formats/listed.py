"""Picture files, with a table that gives the name and the label of each."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path, PurePath

from lenet.data.columns import LABEL, beside, labelled_parts, plain
from lenet.data.part import Encoded, Part, Request, by_split, split_of
from lenet.errors import LenetError
from lenet.pictures import SUFFIXES, pictures_in
from lenet.wording import setting


class Pictures:
    """Those that a table can mean: by a path, or by a name with or without its suffix."""

    def __init__(self, table: Path, request: Request) -> None:
        self.table, self.root = table, request.root or table.parent

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        index = defaultdict(list)
        for path in pictures_in(self.root):
            index[path.name.lower()].append(path)
            index[path.stem.lower()].append(path)
        # A spreadsheet turns the id 007 into 7.
        return {name.lstrip("0") or "0": index[name] for name in index if name.isdecimal()} | index

    def is_named(self, cell: str) -> bool:
        return cell.lower().endswith(SUFFIXES) or len(self.find(cell)) == 1

    def find(self, cell: str) -> list[Path]:
        """The best matches: in the folders that the cell gives, then in the table's split."""
        name = PurePath(cell.replace("\\", "/"))
        if name.suffix.lower() in SUFFIXES and os.path.isfile(path := self.table.parent / name):  # noqa: PTH113
            return [path]

        def fit(path: Path) -> tuple[int, bool]:
            pairs = zip(path.parent.parts[::-1], name.parent.parts[::-1], strict=False)
            shared = sum(ours == theirs for ours, theirs in pairs)
            return shared, self.split(path) == (self.split(self.table) or "train")

        found = self._by_name.get(name.name.lower(), [])
        best = max(map(fit, found)) if len(found) > 1 else None
        return [path for path in found if best is None or fit(path) == best]

    def split(self, path: Path) -> str:
        return split_of(path.relative_to(self.root)) if path.is_relative_to(self.root) else ""


def listed_parts(
    origin: str,
    names: Sequence[str],
    cells: Mapping[int, list],
    rows: Sequence[int],
    pictures: Pictures,
    wanted: str | None,
) -> list[Part]:
    """Nothing if no column names pictures."""

    def named(column: int) -> tuple[bool, int]:
        """Labels such as 5 may match files such as 5.png, but fewer of them."""
        first = {str(cell) for cell in cells[column][:200]}
        has_suffix = any(cell.lower().endswith(SUFFIXES) for cell in first)
        return has_suffix, sum(map(pictures.is_named, first))

    column = max(cells, key=named)
    if named(column) < (False, min(len(rows), 200) / 2):
        return []
    files = [
        _file(pictures, str(cell), f"{origin}, row {row}")
        for row, cell in zip(rows, cells[column], strict=True)
    ]
    columns = beside(names, [column], wanted, origin)
    if wanted is None and columns.label is not None:
        _check_against_folders(origin, names[columns.label], cells[columns.label], files)
    encoded = [Encoded(str(file), file) for file in files]
    parts = labelled_parts(
        Part(origin, encoded, None, rows=rows, files=tuple(files)), columns, cells
    )
    if parts[0].split or pictures.split(pictures.table):
        return parts
    splits = [pictures.split(file.parent) for file in files]  # one table for train/ and test/
    return list(by_split(parts[0], splits)) if all(splits) else parts


def _file(pictures: Pictures, cell: str, place: str) -> Path:
    match pictures.find(cell):
        case [file]:
            return file
        case [first, second, *_]:
            raise LenetError(f"{place}: {cell!r} could be {first} or {second}; write its path")
    raise LenetError(
        f"{place}: there is no picture {cell[:200]!r} in {pictures.root}; mend or delete the row"
    )


def _check_against_folders(origin: str, name: str, labels: list, files: list[Path]) -> None:
    """A table beside a folder for each class may only say who wrote each picture, or when."""
    pairs = {
        (file.parent.name, label)
        for file, label in zip(files, labels, strict=True)
        if not split_of(file.parent.name)
    }
    folders = {folder for folder, _ in pairs}
    if 1 < len(folders) < len(pairs) and not LABEL.fullmatch(plain(name)):
        raise LenetError(
            f"the classes could be column {name} of {origin}, or the pictures' folders; "
            f"give {setting('label_column', name)} or {setting('label_column', 'folder')}"
        )
