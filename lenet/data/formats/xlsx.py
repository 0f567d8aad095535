"""Excel workbooks. A sheet is read as the same table in a CSV file would be."""

import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import openpyxl
from tqdm import tqdm

from lenet.data import limits
from lenet.data.cells import Row
from lenet.data.formats.text import read_rows
from lenet.data.part import NoSamples, Part, Request, split_of
from lenet.errors import LenetError

LAST_ROW = 1 << 20  # Excel's own limit


def read(path: Path, request: Request) -> list[Part]:
    try:
        with zipfile.ZipFile(path) as archive:
            limits.check_size(path, sum(member.file_size for member in archive.infolist()))
        with (
            warnings.catch_warnings(action="ignore"),  # about styles and the like
            closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book,
        ):
            return _sheets(book.worksheets, path, request)
    except (LenetError, FileNotFoundError, PermissionError, MemoryError):
        raise
    except Exception as error:  # from the zip, the XML or the workbook's structure
        raise LenetError(f"{path} is damaged or is no workbook; save it again as .xlsx") from error


def _sheets(sheets: list[Any], path: Path, request: Request) -> list[Part]:
    parts: list[Part] = []
    others: dict[str, NoSamples] = {}
    for sheet in sheets:
        origin = f"{path}, sheet {sheet.title}" if len(sheets) > 1 else str(path)
        try:
            found = read_rows(_rows(sheet), origin, path, request)
        except NoSamples as error:
            others[origin] = error
            continue
        parts += [replace(part, split=part.split or split_of(sheet.title)) for part in found]
    if not parts:
        raise next(iter(others.values()))
    splits = [part.split for part in parts]
    if len(set(splits)) < len(splits) or {"", "train"} <= set(splits):
        raise LenetError(f"{path} has several sheets of samples; call them train, valid and test")
    notes = tuple(f"Left out, as it holds no samples: {origin}" for origin in others)
    return [replace(part, hints=(path.name,), notes=part.notes + notes) for part in parts]


def _rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # some programs record the wrong size
    rows = sheet.iter_rows(values_only=True)
    for row, cells in enumerate(tqdm(rows, "Reading rows", leave=False, disable=None, delay=1), 1):
        if row > LAST_ROW:
            raise ValueError("too many rows")
        yield row, ",".join(map(_text, cells))


def _text(cell: object) -> str:
    if isinstance(cell, str):  # a line break becomes a tab, for which a stray label is refused
        return '"' + "\t".join(cell.splitlines()).replace('"', '""') + '"'
    return "" if cell is None else str(cell)
