"""Tables of text, in CSV and its variants: their cells, and where the samples begin."""

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from lenet.data.dataset import check_size, room
from lenet.data.readers.columns import plain
from lenet.data.readers.labels import LABEL
from lenet.data.readers.listed import Listing
from lenet.data.readers.part import SMALLEST, NoSamples, Part, Request, bad_row, bytes_in, opened
from lenet.data.readers.table import Block, Cells, is_packed, number, read_table

HEAD = 30  # rows within which the table must begin
BLOCK = 1 << 23  # characters parsed at a time, and the most that a row may have
MOST_COLUMNS = 300_000  # 512x512 in grey, or 256x256 in colour
APART = "\x1f"  # ASCII's own separator, which no cell contains

Record = tuple[int, str]  # its number, as a spreadsheet shows it, and its cells with APART between


def read(path: Path, request: Request) -> list[Part]:
    return read_rows(_rows(path, " "), str(path), Listing(path, request))


def read_rows(rows: Iterable[Record], origin: str, listing: Listing) -> list[Part]:
    rows = _filled(rows)
    head = list(islice(rows, HEAD))
    start, names, header = _beginning(iter(head), origin, listing)
    # Files that were joined repeat their header.
    body = ((row, text) for row, text in chain(head, rows) if row >= start and text != header)
    return read_table(origin, names, _blocks(body, len(names), origin), listing)


def labels_in(path: Path, count: int) -> list[str] | None:
    """From a file with one label in each row. pandas may have put its index in front of them."""
    rows = [_cells(text) for _, text in _filled(_rows(path, ","))]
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
                    check_size(path, done / share, row, 2 * room())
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


def _filled(rows: Iterable[Record]) -> Iterator[Record]:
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
    for after, title, _ in above if has_pixels else ():
        if 1 < len(title) < width / 2 and all(map(str.isdecimal, title)):
            raise bad_row(origin, after - 1, "too few columns")
    headers = [other for other in above if len(other[1]) >= (width / 2 if has_pixels else width)]
    headers = [h for h in headers if any(LABEL.fullmatch(plain(c)) for c in h[1])] or headers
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
