"""CSV and its variants, Excel's workbooks and Parquet: their cells, and where the samples begin."""

import csv
import io
import json
import math
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet
from tqdm import tqdm

from lenet.data.dataset import byte_limit, check_size
from lenet.data.readers.columns import Listing, bare_name
from lenet.data.readers.files import bytes_in, format_of, opened
from lenet.data.readers.labels import LABEL, with_class_names
from lenet.data.readers.part import SMALLEST, NoSamples, Part, Request, bad_row, split_of
from lenet.data.readers.table import Block, Cells, is_packed, number, read_table
from lenet.errors import LenetError

HEAD = 30  # rows within which the table must begin
BLOCK = 1 << 23  # characters parsed at a time, and the most that a row may have
MOST_COLUMNS = 300_000  # 512x512 in grey, or 256x256 in colour
APART = "\x1f"  # ASCII's own separator, which no cell contains
LAST_ROW = 1 << 20  # Excel's own limit
BATCH = 1 << 22  # values of a Parquet file that are decoded at a time

Record = tuple[int, str]  # its number, as a spreadsheet shows it, and its cells with APART between


def read(path: Path, request: Request) -> list[Part]:
    match format_of(path):
        case "parquet":
            return _read_parquet(path, request)
        case "workbook":
            return _read_workbook(path, request)
    return _read_rows(_rows(path, " "), str(path), Listing(path, request))


def _read_rows(rows: Iterable[Record], origin: str, listing: Listing) -> list[Part]:
    rows = _non_empty(rows)
    head = list(islice(rows, HEAD))
    start, names, header = _beginning(iter(head), origin, listing)
    # Files that were joined repeat their header.
    body = ((row, text) for row, text in chain(head, rows) if row >= start and text != header)
    return read_table(origin, names, _blocks(body, len(names), origin), listing)


def labels_in(path: Path, count: int) -> list[str] | None:
    """From a file with one label in each row. pandas may have put its index in front of them."""
    if format_of(path) != "text":
        return None
    rows = [_cells(text) for _, text in _non_empty(_rows(path, ","))]
    if not rows or len(rows[0]) > (1 if rows[0][0] else 2):
        return None
    has_header = len(rows) == count + 1 and (rows[0][-1] == "0" or math.isnan(number(rows[0][-1])))
    body = rows[1:] if has_header else rows
    return [row[-1] if len(row) == len(rows[0]) else "" for row in body]


def _rows(path: Path, otherwise: str) -> Iterator[Record]:
    """`otherwise` is the separator of a file that shows none."""
    csv.field_size_limit(max(BLOCK, csv.field_size_limit()))
    head = list(islice(lines := _lines(path), HEAD))
    mark, lines = _separator("".join(head)) or otherwise, chain(head, lines)
    for row, text in enumerate(lines, 1):
        if '"' in text:  # the reader takes further lines if a cell has a line break
            rest = chain([text], lines)
            try:
                cells = next(csv.reader(rest, delimiter=mark, skipinitialspace=True, strict=True))
            except csv.Error:
                raise bad_row(path, row, "a quotation mark is unclosed or misplaced") from None
            yield row, APART.join(cells)
        else:
            yield row, APART.join(text.split()) if mark == " " else text.replace(mark, APART)


def _lines(path: Path) -> Iterator[str]:
    done = checked = 0
    try:
        with opened(path) as raw, io.TextIOWrapper(raw, "utf-8-sig") as file:
            for row, text in enumerate(iter(lambda: file.readline(BLOCK), ""), 1):
                if len(text) >= BLOCK:
                    raise bad_row(path, row, f"it has over {BLOCK // 10**6},000,000 characters")
                if (done := done + len(text)) > checked + BLOCK // 8:
                    # The whole size is estimated from the part read, at two characters for a pixel.
                    share = getattr(raw, "fileobj", raw).tell() / bytes_in(path)
                    check_size(path, done / share, row, 2 * byte_limit())
                    checked = done
                yield text
    except UnicodeDecodeError:
        raise NoSamples(f"{path} is not a table in UTF-8 text; save it as CSV UTF-8") from None


def _separator(head: str) -> str | None:
    """The commonest mark of those that most of the text has."""
    head = re.sub(r'"[^"]*"', "_", head)
    lines = head.splitlines(keepends=True)
    marks = [m for m in ",;\t|" if 2 * sum(len(line) for line in lines if m in line) > len(head)]
    # A row of decimal commas has one more of them than of its separator, so they count less.
    return max(marks, key=lambda m: head.count(m) * (0.4 if m == "," else 1), default=None)


def _non_empty(rows: Iterable[Record]) -> Iterator[Record]:
    """Without empty rows, or the empty cells that spreadsheets leave at the end of one."""
    return ((row, text) for row, whole in rows if (text := whole.rstrip()))  # APART is white space


def _cells(text: str) -> list[str]:
    return [cell.strip() for cell in text.split(APART)]


def _beginning(rows: Iterator[Record], origin: str, listing: Listing) -> tuple[int, list[str], str]:
    """The first row of samples, the columns' names, and the text of the header.

    Titles may stand above the table. Without a header, the names are empty.
    """
    above: list[tuple[int, list[str], str]] = []
    for row, text in rows:
        if len(cells := _cells(text)) > MOST_COLUMNS:
            raise bad_row(origin, row, f"it has more than {MOST_COLUMNS:,} columns")
        has_pixels = len(cells) >= SMALLEST**2 and not _is_header(cells)
        if has_pixels or any(is_packed(cell) or listing.has(cell) for cell in cells[:HEAD]):
            break
        above.append((row + 1, cells, text))
    else:
        raise NoSamples(
            f"{origin} has no row of pixels and names no picture files; "
            "give a label and 784 pixels in each row, between commas"
        )
    width = len(cells) if has_pixels else max([len(cells), *(len(_cells(t)) for _, t in rows)])
    for after, title, _ in above:
        if has_pixels and 1 < len(title) < width / 2 and all(map(str.isdecimal, title)):
            raise bad_row(origin, after - 1, "too few columns")
    headers = [other for other in above if len(other[1]) >= (width / 2 if has_pixels else width)]
    headers = [h for h in headers if any(LABEL.fullmatch(bare_name(c)) for c in h[1])] or headers
    return headers[-1] if headers else (row, [""] * width, "")


def _is_header(cells: Sequence[str]) -> bool:
    """Mostly words, or the 0, 1, 2, ... that pandas gives to columns without names."""
    values = [number(cell) for cell in cells]
    words = sum(bool(cell) and math.isnan(v) for cell, v in zip(cells, values, strict=True))
    return words > len(cells) / 2 or sum(b - a != 1 for a, b in pairwise(values)) <= 3


def _blocks(rows: Iterator[Record], width: int, origin: str) -> Iterator[Block]:
    """As text, so that 007 stays 007 and a bad cell can be named. Short rows are filled up."""
    while True:
        numbers, texts, size = [], [], 0
        while size < BLOCK and (found := next(rows, None)):
            row, text = found
            if (count := text.count(APART) + 1) > width:
                raise bad_row(origin, row, f"it ends at column {count:,}, and not at {width:,}")
            numbers.append(row)
            texts.append(text + APART * (width - count))
            size += len(texts[-1])
        if not texts:
            return
        yield Block(numbers, Cells(pc.split_pattern(pa.array(texts), APART).flatten(), width))


def _read_workbook(path: Path, request: Request) -> list[Part]:
    """It has one sheet of samples, or one for each split."""
    import openpyxl  # which is slow to import

    parts: list[Part] = []
    others: dict[str, NoSamples] = {}
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # about styles
        check_size(path, sum(member.file_size for member in zipfile.ZipFile(file).infolist()))
        sheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
        for sheet in sheets:
            origin = f"{path}, sheet {sheet.title}" if sheets[1:] else str(path)
            try:
                found = _read_rows(_sheet_rows(sheet), origin, Listing(path, request))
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


def _sheet_rows(sheet: Any) -> Iterator[Record]:
    sheet.reset_dimensions()  # some programs record the wrong size
    found = islice(sheet.iter_rows(values_only=True), LAST_ROW)
    for row, values in enumerate(tqdm(found, "Reading", leave=False, disable=None, delay=1), 1):
        yield row, APART.join("" if value is None else str(value) for value in values)


def _read_parquet(path: Path, request: Request) -> list[Part]:
    with path.open("rb") as raw:
        file = parquet.ParquetFile(raw)
        schema = file.schema_arrow
        parts = read_table(str(path), schema.names, _batches(file, path), Listing(path, request))
    return [_with_names(part, schema) for part in parts]


def _batches(file: parquet.ParquetFile, path: Path) -> Iterator[Block]:
    """Few enough rows at a time that even a repeated giant value stays within the limit."""
    metadata = file.metadata
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = [group.column(c) for group in groups for c in range(metadata.num_columns)]
    values = sum(chunk.num_values for chunk in chunks)
    check_size(path, max(values, sum(c.total_uncompressed_size for c in chunks)), metadata.num_rows)
    texts = [c.total_uncompressed_size for c in chunks if c.physical_type == "BYTE_ARRAY"]
    size = min(BATCH * metadata.num_rows // max(values, 1), byte_limit() // 8 // max([1, *texts]))
    row = 1
    for batch in file.iter_batches(max(1, size), use_threads=False):
        yield Block(range(row, row := row + len(batch)), batch.columns)


def _with_names(part: Part, schema: pa.Schema) -> Part:
    """Hugging Face keeps the names of the classes in the metadata, and writes -1 for no label."""
    try:
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        classes = list(map(str, features[part.label_column]["names"]))
    except (TypeError, KeyError, ValueError):
        return part
    labels = ["" if label == "-1" else label for label in part.labels or ()]
    return with_class_names(replace(part, labels=labels if any(labels) else None), classes)
