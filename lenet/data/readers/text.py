"""Tables of text, in CSV and its variants or in a workbook: where they begin, and their cells."""

import csv
import gzip
import io
import math
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from tqdm import tqdm

from lenet.data.readers.labels import LABEL
from lenet.data.readers.listed import Listing
from lenet.data.readers.part import (
    SMALLEST,
    NoSamples,
    Part,
    Request,
    check_size,
    opened,
    room,
    split_of,
)
from lenet.data.readers.table import Block, Cells, is_packed, number, plain, read_table
from lenet.errors import LenetError

HEAD = 30  # rows within which the table must begin
BLOCK = 1 << 23  # characters parsed at a time, and the most that a row may have
MOST_COLUMNS = 300_000  # 512x512 in grey, or 256x256 in colour
LAST_ROW = 1 << 20  # Excel's own limit
APART = "\x1f"  # between cells whose quotation marks are gone
QUOTED = re.compile(r'"[^"]*"')
OPEN_QUOTE = re.compile(r'(?:^|[,;\t| ])"(?:[^"]|"")*+$')

Line = tuple[int, str]  # its number, as a spreadsheet shows it, and its text
Row = tuple[int, list[str]]  # the same with its cells


def read(path: Path, request: Request) -> list[Part]:
    lines = _lines(path)
    head = list(islice(lines, HEAD))
    delimiter = _delimiter([text for _, text in head])
    rows = ((row, _cells(text, delimiter)) for row, text in head)
    start, names, header = _beginning(rows, str(path), Listing(path, request))
    repeat = dict(head).get(header)  # files that were joined repeat their header
    body = (line for line in chain(head, lines) if line[0] >= start and line[1] != repeat)
    blocks = (_parsed(block, delimiter, len(names), path) for block in _in_blocks(body))
    return read_table(str(path), names, blocks, path, request)


def labels_in(path: Path, count: int) -> list[str] | None:
    """From a file with one label in each row. pandas may have put its index in front of them."""
    texts = [text for _, text in _lines(path)]
    delimiter = texts[0][0] if texts and texts[0][0] in ",;\t|" else ","
    rows = [_cells(text, delimiter) for text in texts]
    if not rows or len(rows[0]) > 1 + (not rows[0][0]):
        return None
    has_header = len(rows) == count + 1 and (rows[0][-1] == "0" or math.isnan(number(rows[0][-1])))
    return [row[-1] if len(row) == len(rows[0]) else "" for row in rows[has_header:]]


def _lines(path: Path) -> Iterator[Line]:
    """The rows that are not empty. A line break within quotation marks does not end one."""
    done = checked = row = 0
    try:
        with opened(path) as raw, io.TextIOWrapper(raw, "utf-8-sig") as file:
            packed: Any = getattr(raw, "fileobj", raw)
            while text := file.readline(BLOCK):
                row += 1
                while text.count('"') % 2 and OPEN_QUOTE.search(text) and len(text) < BLOCK:
                    closed = _up_to_a_quote(file)
                    if not closed:
                        raise _bad(path, row, "a quotation mark is never closed")
                    text += closed
                if len(text) >= BLOCK:
                    raise _bad(path, row, f"it has more than {BLOCK // 10**6},000,000 characters")
                if (done := done + len(text)) > checked + BLOCK // 8:
                    # The whole size is estimated from the part read, at two characters for a pixel.
                    check_size(path, done * path.stat().st_size / packed.tell(), row, 2 * room())
                    checked = done
                if text.lstrip(',;\t| "\n'):
                    yield row, text
    except UnicodeDecodeError:
        raise NoSamples(f"{path} is not a table in UTF-8 text; save it as CSV UTF-8") from None
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise LenetError(f"{path} is truncated or damaged; get a new copy") from None


def _up_to_a_quote(file: io.TextIOWrapper) -> str:
    """The next lines, up to one with a quotation mark. Nothing if none comes soon."""
    text = ""
    for _ in range(HEAD):
        text += (line := file.readline(BLOCK))
        if '"' in line:
            return text
    return ""


def _delimiter(texts: list[str]) -> str:
    """The commonest mark of those that most of the text has, or else a space."""
    texts = [QUOTED.sub("_", text) for text in texts]
    whole = sum(map(len, texts))
    marks = [m for m in ",;\t|" if 2 * sum(len(text) for text in texts if m in text) > whole]
    # A row of decimal commas has one more of them than of its delimiter, so they count less.
    counts = {m: sum(text.count(m) for text in texts) * (0.4 if m == "," else 1) for m in marks}
    return max(counts, key=counts.__getitem__, default=" ")


def _trimmed(text: str, delimiter: str) -> str:
    """Without the empty cells that spreadsheets leave at the end."""
    text = " ".join(text.split()) if delimiter == " " else text.rstrip(delimiter + " \n")
    while text.endswith(f'{delimiter}""'):
        text = text[:-3]
    return text


def _cells(text: str, delimiter: str) -> list[str]:
    csv.field_size_limit(max(BLOCK, csv.field_size_limit()))
    cells = next(csv.reader([_trimmed(text, delimiter)], delimiter=delimiter), [""])
    return [cell.strip() for cell in cells] or [""]


def _beginning(rows: Iterator[Row], origin: str, listing: Listing) -> tuple[int, list[str], int]:
    """The first row of samples, the columns' names, and the row of the header or 0.

    Titles may stand above the table. Without a header, the names are empty.
    """
    above: list[Row] = []
    for row, cells in rows:
        if len(cells) > MOST_COLUMNS:
            raise _bad(origin, row, f"it has more than {MOST_COLUMNS:,} columns")
        has_pixels = len(cells) >= SMALLEST**2 and not _is_header(cells)
        if has_pixels or any(is_packed(cell) or listing.has(cell) for cell in cells[:HEAD]):
            break
        above.append((row, cells))
    else:
        raise NoSamples(
            f"{origin} has no row of pixels and names no picture files; "
            "give a label and 784 pixels in each row, between commas"
        )
    width = len(cells) if has_pixels else max([len(cells), *(len(other) for _, other in rows)])
    for number_of_row, title in above if has_pixels else ():
        if len(title) > 1 and all(map(str.isdecimal, title)) and len(title) < width / 2:
            raise _bad(origin, number_of_row, "too few columns")
    headers = [other for other in above if len(other[1]) >= (width / 2 if has_pixels else width)]
    headers = [h for h in headers if any(LABEL.fullmatch(plain(c)) for c in h[1])] or headers
    if headers:
        return headers[-1][0] + 1, headers[-1][1], headers[-1][0]
    return row, [""] * width, 0


def _is_header(cells: Sequence[str]) -> bool:
    """Mostly words, or the 0, 1, 2, ... that pandas gives to columns without names."""
    values = [number(cell) for cell in cells]
    words = sum(bool(cell) and math.isnan(v) for cell, v in zip(cells, values, strict=True))
    return words > len(cells) / 2 or sum(b - a != 1 for a, b in pairwise(values)) <= 3


def _in_blocks(rows: Iterable[tuple[int, Any]], most: int | None = None) -> Iterator[list]:
    block, size = [], 0
    for row in rows:
        block.append(row)
        if (size := size + len(row[1])) > (most or BLOCK):
            yield block
            block, size = [], 0
    if block:
        yield block


def _parsed(lines: list[Line], delimiter: str, width: int, path: Path) -> Block:
    """As text, so that 007 stays 007 and a bad cell can be named. Short rows are filled up."""
    texts = []
    for row, text in lines:
        if '"' in text:
            text = APART.join(cell.replace(APART, " ") for cell in _cells(text, delimiter))
        else:
            text = _trimmed(text, delimiter).replace(APART, " ").replace(delimiter, APART)
        if (count := text.count(APART) + 1) > width:
            raise _bad(path, row, f"it ends at column {count:,}, and the first row at {width:,}")
        texts.append(text + APART * (width - count))
    cells = pc.split_pattern(pa.array(texts), APART).flatten()
    return Block([row for row, _ in lines], Cells(cells, width))


def _bad(origin: object, row: int, problem: str) -> LenetError:
    return LenetError(f"{origin}, row {row}: {problem}; mend or delete the row")


def read_workbook(path: Path, request: Request) -> list[Part]:
    import openpyxl  # slow to import

    parts: list[Part] = []
    others: dict[str, NoSamples] = {}
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # about styles
        try:
            check_size(path, sum(member.file_size for member in zipfile.ZipFile(file).infolist()))
            with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book:
                for sheet in book.worksheets:
                    origin = f"{path}, sheet {sheet.title}" if book.worksheets[1:] else str(path)
                    try:
                        parts += _read_sheet(sheet, origin, path, request)
                    except NoSamples as error:
                        others[origin] = error
        except (LenetError, MemoryError):
            raise
        except Exception as error:  # from the zip, the XML or the workbook's structure
            raise LenetError(f"{path} is damaged or is no workbook; save it as .xlsx") from error
    if not parts:
        raise next(iter(others.values()))
    splits = [part.split for part in parts]
    if len(set(splits)) < len(splits) or {"", "train"} <= set(splits):
        raise LenetError(f"{path} has several sheets of samples; call them train, valid and test")
    notes = tuple(f"Left out, as it holds no samples: {origin}" for origin in others)
    return [replace(part, notes=part.notes + notes) for part in parts]


def _read_sheet(sheet: Any, origin: str, path: Path, request: Request) -> list[Part]:
    def rows() -> Iterator[Row]:
        sheet.reset_dimensions()  # some programs record the wrong size
        found = islice(sheet.iter_rows(values_only=True), LAST_ROW)
        for row, values in enumerate(tqdm(found, "Reading", leave=False, disable=None, delay=1), 1):
            cells = ["" if value is None else str(value).strip() for value in values]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield row, cells

    def parsed(block: list[Row]) -> Block:
        for row, cells in block:
            if len(cells) > len(names):
                raise _bad(origin, row, f"it goes on beyond column {len(names):,}")
        filled = [cell for _, cells in block for cell in cells + [""] * (len(names) - len(cells))]
        return Block([row for row, _ in block], Cells(pa.array(filled), len(names)))

    head = list(islice(rest := rows(), HEAD))
    start, names, _ = _beginning(iter(head), origin, Listing(path, request))
    body = (row for row in chain(head, rest) if row[0] >= start and row[1] != names)
    parts = read_table(origin, names, map(parsed, _in_blocks(body, BLOCK // 8)), path, request)
    return [replace(part, split=part.split or split_of(sheet.title)) for part in parts]
