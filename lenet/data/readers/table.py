"""Any table, as blocks of Arrow arrays → its pictures and labels.

The pictures are a column of encoded files, of lists of numbers, of numbers in one text or of file
names, or else there is a column for each pixel.
"""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lenet.data.dataset import Picture, check_size
from lenet.data.picture_files import narrowed
from lenet.data.readers.columns import (
    Columns,
    Listing,
    bare_name,
    find_label,
    find_pixels,
    label_is_last,
)
from lenet.data.readers.labels import LABEL, as_written, is_one_hot
from lenet.data.readers.part import (
    SMALLEST,
    NoSamples,
    Part,
    as_pictures,
    bad_row,
    is_picture,
    split_of,
)
from lenet.errors import LenetError

PACKED = re.compile(rf"[\s\[]*+(?:[-+.\deE]++[\s,;\[\]]*+){{{SMALLEST**2},}}")


@dataclass(frozen=True)
class Cells:
    """The columns of a table of text, in one array row by row: Arrow is slow with many columns."""

    cells: pa.Array
    width: int

    def __getitem__(self, column: int) -> pa.Array:
        return self.cells.take(np.arange(column, len(self.cells), self.width))

    def numbers(self, columns: Sequence[int]) -> np.ndarray:
        wanted = np.isin(np.arange(self.width), columns)
        rows = len(self.cells) // self.width
        values = _numbers(self.cells.filter(np.tile(wanted, rows))).reshape(rows, -1)
        in_order = (np.diff(columns) > 0).all()
        return values if in_order else values.take(np.argsort(np.argsort(columns)), 1)


class Block(NamedTuple):
    rows: Sequence[int]  # their numbers, as a spreadsheet shows them
    columns: Sequence[pa.Array] | Cells


def read_table(
    origin: str, header: Sequence[str], blocks: Iterator[Block], listing: Listing
) -> list[Part]:
    """A `header` of empty names stands for none."""
    if (first := next(blocks, None)) is None:
        raise NoSamples(f"{origin} has a header but no row of pixels; add the samples")
    names = header if any(header) else [str(n + 1) for n in range(len(header))]
    wanted, (column, decode) = listing.wanted, _picture_column(first, names, origin, listing)
    if column is not None:
        columns = find_label(names, [column], wanted, origin)
    elif not (any(header) or wanted) and (hot := _one_hot_columns(first, len(names))):
        columns = Columns(range(len(names)), one_hot=hot)
    else:
        columns = find_pixels(names, wanted, origin)

    texts = (columns.label, columns.split, *columns.ends)
    cells: dict[Any, list[str]] = {column: [] for column in texts if column is not None}
    rows: list[int] = []
    found, size = [], 0
    for block in chain([first], blocks):
        found.append(decode(block, columns, origin))
        rows += block.rows
        for c, own in cells.items():
            own += as_written(block.columns[c].to_pylist())
        is_array = isinstance(found[-1], np.ndarray)
        size += found[-1].nbytes if is_array else block.columns[column or 0].nbytes
        check_size(origin, size, len(rows))

    label, pictures = columns.label, _joined(found, origin)
    labels = cells.get(label, [])
    if hot := columns.one_hot:
        pictures, codes = pictures[:, :-hot], pictures[:, -hot:]
        labels = np.where(is_one_hot(codes), codes.argmax(1).astype(str), "").tolist()
    elif columns.ends:
        front, back = (_numbers(pa.array(cells[end])) for end in columns.ends)
        is_last = label_is_last(front, pictures, back, origin)
        label = columns.ends[-1] if is_last else columns.ends[0]
        labels = cells[label]
        pictures = np.column_stack([front, pictures] if is_last else [pictures, back])
    if isinstance(pictures, np.ndarray):
        pictures = as_pictures(pictures.reshape(-1, *columns.shape or pictures.shape[1:]), origin)
    part = Part(origin, pictures, labels if any(labels) else None, rows=rows)
    is_named = label is not None and bool(LABEL.fullmatch(bare_name(names[label])))
    if label is not None and part.labels:
        part = replace(part, label_column=names[label])
        if label and not is_named:
            part = part.noting(f"The labels are column {names[label]} of {origin}")
    parts = _by_split(part, cells.get(columns.split, []))
    return listing.completed(parts, is_named or wanted is not None)


def _joined(blocks: list[Any], origin: str) -> Any:
    """Empties the list, since its blocks take as much memory as the result."""
    if len({getattr(block, "shape", ())[1:] for block in blocks}) > 1:
        raise LenetError(f"the pictures in {origin} differ in size; save them at one size")
    whole = [*chain(*blocks)] if isinstance(blocks[0], list) else np.concatenate(blocks)
    blocks.clear()
    return whole


def number(cell: object) -> float:
    """NaN if the cell holds none. A comma is taken as a decimal comma."""
    try:
        return float(str(cell).replace(",", ".").removesuffix("%"))
    except ValueError:
        return math.nan


def is_packed(cell: object) -> bool:
    """Whether the cell is a text with all the pixels of a picture."""
    return isinstance(cell, str) and bool(PACKED.match(cell))


def _picture_column(
    block: Block, names: Sequence[str], origin: str, listing: Listing
) -> tuple[int | None, Callable[[Block, Columns, str], Any]]:
    """The one column of whole pictures, if there is one, and what decodes a block."""
    if len(names) >= 4 * SMALLEST**2:  # so many columns are pixels, and are slow to look at
        return None, _pixels
    arrays = [block.columns[c] for c in range(len(names))]
    encoded = [c for c, array in enumerate(arrays) if _is_encoded(array.type)]
    lists = [c for c, a in enumerate(arrays) if _is_list(a.type) or is_packed(a[0].as_py())]
    if len(found := encoded or lists) > 1:
        raise LenetError(
            f"{origin} has pictures in both {names[found[0]]!r} and {names[found[1]]!r}; "
            "save it with only one of them"
        )
    if found:
        return found[0], partial(_files, listing) if encoded else _lists
    firsts = [as_written(array[:200].to_pylist()) for array in arrays]
    if (column := listing.column_among(firsts, by_id=len(names) < SMALLEST**2)) is not None:
        return column, partial(_files, listing)
    if len(names) < SMALLEST**2:
        raise NoSamples(f"{origin} has no column of pictures, pixels or file names; add one")
    return None, _pixels


def _one_hot_columns(block: Block, width: int) -> int:
    """How many columns after a square of pixels hold the label as a single 1, if any do."""
    side = math.isqrt(width)
    if is_picture(width) or is_picture(width - 1):
        return 0
    codes = np.stack([_numbers(block.columns[column]) for column in range(side**2, width)], 1)
    return width - side**2 if is_one_hot(codes).all() else 0


def _by_split(part: Part, cells: list[str]) -> list[Part]:
    splits = {cell: split_of(cell) for cell in set(cells)}
    if not any(splits.values()):
        return [part]
    if odd := [index for index, cell in enumerate(cells) if not splits[cell]]:
        raise part.refusal(odd[0], f"{cells[odd[0]][:40]!r} is not train, validation or test")
    return part.by_split([splits[cell] for cell in cells])


def _numbers(cells: pa.Array) -> np.ndarray:
    """NaN for a cell that holds none. Text has no type, so its whole numbers are integers."""
    if pa.types.is_primitive(cells.type):
        return narrowed(cells.to_numpy(zero_copy_only=False))
    with suppress(pa.ArrowInvalid):
        return cells.cast(pa.uint8()).to_numpy()
    try:
        values = cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:  # spaces, decimal commas, or cells that are no numbers
        coded = cells.dictionary_encode(null_encoding="encode")
        values = np.array(list(map(number, coded.dictionary.to_pylist())))[coded.indices.to_numpy()]
    is_whole = (abs(values) < 2**31).all() and (values == values.round()).all()
    return narrowed(values.astype(np.int32)) if is_whole else values


def _pixels(block: Block, columns: Columns, origin: str) -> np.ndarray:
    if isinstance(block.columns, Cells):
        values = block.columns.numbers(columns.pictures)
    else:
        values = np.stack([_numbers(block.columns[column]) for column in columns.pictures], 1)
    if values.dtype.kind == "f" and len(bad := np.argwhere(~np.isfinite(values))):
        row, column = int(bad[0, 0]), columns.pictures[bad[0, 1]]
        (cell,) = as_written([block.columns[column][row].as_py()])
        problem = f"column {column + 1} holds {cell[:20]!r}, not a pixel"
        raise bad_row(origin, block.rows[row], problem)
    return values


def _lists(block: Block, columns: Columns, origin: str) -> np.ndarray:
    array = block.columns[columns.pictures[0]]
    array, shape = getattr(array, "storage", array), [len(array)]
    if not _is_list(array.type):
        spaced = pc.replace_substring_regex(array, r"[,;\[\]]", " ")
        array = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(spaced))
    while _is_list(array.type):
        lengths = array.value_lengths().fill_null(0).to_numpy()
        if len(odd := np.flatnonzero((lengths != np.median(lengths)) | (lengths == 0))):
            row = block.rows[odd[0] * shape[0] // len(lengths)]
            raise bad_row(origin, row, "its picture differs in size from the others")
        array, shape = array.flatten(), [*shape, lengths[0]]
    return _numbers(array).reshape(shape)


def _files(listing: Listing, block: Block, columns: Columns, origin: str) -> list[Picture]:
    cells = block.columns[columns.pictures[0]].to_pylist()
    cells = [(c["bytes"] or c.get("path")) if isinstance(c, dict) else c for c in cells]
    return [listing.picture(cell, origin, row) for row, cell in zip(block.rows, cells, strict=True)]


def _is_encoded(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return kind.get_field_index("bytes") >= 0
    return pa.types.is_binary(kind) or pa.types.is_large_binary(kind)


def _is_list(kind: pa.DataType) -> bool:
    kind = getattr(kind, "storage_type", kind)
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
