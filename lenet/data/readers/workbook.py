"""Excel's workbooks, with one sheet of samples or with one for each split."""

import warnings
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import openpyxl
from tqdm import tqdm

from lenet.data.dataset import check_size
from lenet.data.readers.listed import Listing
from lenet.data.readers.part import NoSamples, Part, Request, split_of
from lenet.data.readers.text import APART, Record, read_rows
from lenet.errors import LenetError

LAST_ROW = 1 << 20  # Excel's own limit


def read(path: Path, request: Request) -> list[Part]:
    parts: list[Part] = []
    others: dict[str, NoSamples] = {}
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # about styles
        check_size(path, sum(member.file_size for member in zipfile.ZipFile(file).infolist()))
        sheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
        for sheet in sheets:
            origin = f"{path}, sheet {sheet.title}" if sheets[1:] else str(path)
            try:
                found = read_rows(_rows(sheet), origin, Listing(path, request))
                parts += [replace(p, split=p.split or split_of(sheet.title)) for p in found]
            except NoSamples as error:
                others[origin] = error
    if not parts:
        raise next(iter(others.values()))
    splits = [part.split for part in parts]
    if len(set(splits)) < len(splits) or {"", "train"} <= set(splits):
        raise LenetError(f"{path} has several sheets of samples; call them train, valid and test")
    notes = [f"Left out, as it holds no samples: {origin}" for origin in others]
    return [part.noting(*notes) for part in parts]


def _rows(sheet: Any) -> Iterator[Record]:
    sheet.reset_dimensions()  # some programs record the wrong size
    found = islice(sheet.iter_rows(values_only=True), LAST_ROW)
    for row, values in enumerate(tqdm(found, "Reading", leave=False, disable=None, delay=1), 1):
        yield row, APART.join("" if value is None else str(value) for value in values)
