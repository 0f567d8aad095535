"""Any table, as blocks of Arrow arrays: which columns hold the pictures, the label and the split.

The pictures are a column of encoded files, of lists of numbers, of numbers in one text or of file
names, or else there is a column for each pixel.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lenet.data.dataset import Picture
from lenet.data.readers.labels import LABEL, as_written, is_one_hot
from lenet.data.readers.listed import Listing
from lenet.data.readers.part import (
    SMALLEST,
    NoSamples,
    Part,
    Request,
    as_pictures,
    check_size,
    is_picture,
    split_of,
)
from lenet.errors import LenetError
from lenet.pictures.values import narrowed
from lenet.wording import setting

ROW_NUMBER = re.compile(r"|(image|img|sample|row)?id|index(level0)?|row|unnamed\d+|no|nr")
SPLIT = re.compile(r"split|set|subset|usage|partition|phase")
COLUMN_FIRST = re.compile(r"[^#]*(x|c|col|column)[\W_]*#[\W_]*(y|r|row)[\W_]*#")  # such as x3_y0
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


@dataclass(frozen=True)
class Columns:
    """All are counted from 0."""

    pictures: Sequence[int]  # one column, or the pixels in reading order
    label: int | None = None
    split: int | None = None
    ends: tuple[int, ...] = ()  # the label is one of these, and the other is a pixel
    shape: tuple[int, ...] = (-1,)  # of a picture, if the names tell it


def read_table(
    origin: str, header: Sequence[str], blocks: Iterator[Block], path: Path, request: Request
) -> list[Part]:
    """A `header` of empty names stands for none."""
    if (first := next(blocks, None)) is None:
        raise NoSamples(f"{origin} has a header but no row of pixels; add the samples")
    names = header if any(header) else [str(n + 1) for n in range(len(header))]
    listing, wanted = Listing(path, request), request.label_column
    column, decode = _picture_column(first, names, origin, listing)
    hot = 0 if any(header) or wanted or column is not None else _one_hot_columns(first, len(names))
    if hot:
        columns = Columns(range(len(names)))
    elif column is None:
        columns = _pixel_columns(names, wanted, origin)
    else:
        columns = _beside(names, [column], wanted, origin)

    texts = (columns.label, columns.split, *columns.ends)
    cells: dict[Any, list[str]] = {column: [] for column in texts if column is not None}
    rows: list[int] = []
    found, size, labels = [], 0, None
    for block in chain([first], blocks):
        found.append(decode(block, columns, origin))
        rows += block.rows
        for c, own in cells.items():
            own += as_written(block.columns[c].to_pylist())
        is_array = isinstance(found[-1], np.ndarray)
        size += found[-1].nbytes if is_array else block.columns[column or 0].nbytes
        check_size(origin, size, len(rows))

    if isinstance(found[0], list):
        pictures: Any = [picture for own in found for picture in own]
    elif len({values.shape[1:] for values in found}) > 1:
        raise LenetError(f"the pictures in {origin} differ in size; save them at one size")
    else:
        pictures = np.concatenate(found)
        found.clear()
        if hot:
            pictures, codes = pictures[:, :-hot], pictures[:, -hot:]
            labels = np.where(is_one_hot(codes), codes.argmax(1).astype(str), "").tolist()
        elif columns.ends:
            columns, pictures = _with_corner(origin, columns, pictures, cells)
        elif column is None and not any(header) and columns.label is None:
            _refuse_a_lost_pixel(origin, pictures)
        shape = pictures.shape[1:] if len(columns.shape) == 1 else columns.shape
        pictures = as_pictures(pictures.reshape(-1, *shape), origin)
    part = Part(origin, pictures, labels, rows=rows)
    if columns.label is not None and any(labels := cells[columns.label]):
        name = names[columns.label]
        is_obvious = not columns.label or LABEL.fullmatch(plain(name))
        notes = () if is_obvious else (f"The labels are column {name} of {origin}",)
        part = replace(part, labels=labels, label_column=name, notes=notes)
    parts = _by_split(part, cells.get(columns.split, []))
    is_named = wanted is not None or LABEL.fullmatch(plain(part.label_column or ""))
    return listing.completed(parts, bool(is_named)) if decode is not _pixels else parts


def plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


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
    narrow = [(c, block.columns[c]) for c in range(len(names)) if len(names) < 4 * SMALLEST**2]
    encoded = [c for c, array in narrow if _is_encoded(array.type)]
    lists = [c for c, array in narrow if _is_list(array.type) or is_packed(array[0].as_py())]
    if len(found := encoded or lists) > 1:
        raise LenetError(
            f"{origin} has pictures in both {names[found[0]]!r} and {names[found[1]]!r}; "
            "save it with only one of them"
        )
    if found:
        return found[0], partial(_files, listing) if encoded else _lists
    firsts = [as_written(array[:200].to_pylist()) for _, array in narrow]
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
    return (width - side**2) * bool(is_one_hot(codes).all())


def _pixel_columns(names: Sequence[str], wanted: str | None, origin: str) -> Columns:
    """The pixels' names differ only in their numbers: pixel0, 1x1 or 0."""
    patterns = [re.sub(r"\d+", "#", name.lower()) for name in names]
    common = {pattern for pattern, n in Counter(patterns).items() if n >= SMALLEST**2} - {""}
    pixels = [column for column, pattern in enumerate(patterns) if pattern in common]
    places = {column: [int(n) for n in re.findall(r"\d{1,9}", names[column])] for column in pixels}
    if any(map(COLUMN_FIRST.fullmatch, common)):
        places = {column: place[::-1] for column, place in places.items()}
    # A repeated name keeps the file's order: pandas may call both the label and a pixel 0.
    if len(common) == 1 and len({names[column] for column in pixels}) == len(pixels):
        pixels.sort(key=places.__getitem__)
    if not common:  # such as A, B, C
        special = (LABEL, ROW_NUMBER, SPLIT)
        pixels = [c for c, n in enumerate(names) if not any(s.fullmatch(plain(n)) for s in special)]
    if is_picture(len(pixels)) and len(pixels) == len(names):
        return Columns(pixels)  # unlabelled, as the test file of a competition is
    columns = _beside(names, pixels, wanted, origin)
    pixels = [column for column in pixels if column != columns.label]
    if len(common) == 1 and all(len(places[column]) == 2 for column in pixels):
        height, width = (len({places[column][axis] for column in pixels}) for axis in (0, 1))
        if height * width == len(pixels):
            return replace(columns, pictures=pixels, shape=(height, width))
    if columns.label is None and is_picture(len(pixels) - 1):
        return replace(columns, pictures=pixels[1:-1], ends=(pixels[0], pixels[-1]))
    if not is_picture(len(pixels)):
        raise NoSamples(
            f"{origin}: {len(pixels):,} columns make no square picture; "
            "give a label and then the pixels, 785 columns for 28x28"
        )
    return replace(columns, pictures=pixels)


def _beside(names: Sequence[str], pictures: list[int], wanted: str | None, origin: str) -> Columns:
    """With the label and the split, from among the other columns."""
    taken = set(pictures)
    others = {c: plain(name) for c, name in enumerate(names) if c not in taken}
    split = next((c for c, name in others.items() if SPLIT.fullmatch(name)), None)
    free = [c for c, name in others.items() if c != split and not ROW_NUMBER.fullmatch(name)]
    if wanted is not None:
        places = {"first": 0, "last": len(names) - 1} | {str(c + 1): c for c in range(len(names))}
        places |= {name.casefold(): column for column, name in enumerate(names)}
        label = names.index(wanted) if wanted in names else places.get(wanted.casefold())
        if label is None and (free or len(taken) == len(names) > 1):
            choices = [names[c][:40] for c in free[:3]] or ["first", "last"]
            raise LenetError(f"{origin} has no column {wanted!r}; give {_one_of(choices)}")
        return Columns(pictures, label, None if split == label else split)
    labels = [c for c in free if LABEL.fullmatch(others[c])] or free
    if len(labels) > 1:
        first, second = (names[column][:40] for column in labels[:2])
        raise LenetError(
            f"{origin}: both {first!r} and {second!r} could be the label; "
            f"say which with {setting('label_column')}"
        )
    return Columns(pictures, labels[0] if labels else None, split)


def _one_of(columns: Iterable[str]) -> str:
    return " or ".join(setting("label_column", column) for column in columns)


def _by_split(part: Part, cells: list[str]) -> list[Part]:
    splits = {cell: split_of(cell) for cell in set(cells)}
    if not any(splits.values()):
        return [part]
    for index, cell in enumerate(cells):
        if not splits[cell]:
            raise LenetError(
                f"{part.place(index)}: {cell[:40]!r} is no split; write train, validation or test"
            )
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
        raise LenetError(
            f"{origin}, row {block.rows[row]}: column {column + 1} holds "
            f"{as_written([block.columns[column][row].as_py()])[0][:20]!r}, not a pixel; "
            "mend or delete the row"
        )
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
            raise LenetError(
                f"{origin}, row {block.rows[odd[0] * shape[0] // len(lengths)]}: its picture "
                "differs in size from the others; mend or delete the row"
            )
        array, shape = array.flatten(), [*shape, lengths[0]]
    return _numbers(array).reshape(shape)


def _files(listing: Listing, block: Block, columns: Columns, origin: str) -> list[Picture]:
    pictures = []
    for row, cell in zip(block.rows, block.columns[columns.pictures[0]].to_pylist(), strict=True):
        place = f"{origin}, row {row}"
        cell = cell["bytes"] or cell.get("path") if isinstance(cell, dict) else cell
        if isinstance(cell, bytes):
            pictures.append(Picture(place, cell))
        else:
            file = listing.file(as_written([cell])[0], place)
            pictures.append(Picture(str(file), file))
    return pictures


def _is_encoded(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return kind.get_field_index("bytes") >= 0
    return pa.types.is_binary(kind) or pa.types.is_large_binary(kind)


def _is_list(kind: pa.DataType) -> bool:
    kind = getattr(kind, "storage_type", kind)
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _with_corner(
    origin: str, columns: Columns, pixels: np.ndarray, cells: dict[Any, list[str]]
) -> tuple[Columns, np.ndarray]:
    """A corner pixel takes much the same values as its neighbour, and a label does not."""
    first, last = (_numbers(pa.array(cells[end])) for end in columns.ends)
    front, back = _unlikeness(first, pixels[:, 0]), _unlikeness(last, pixels[:, -1])
    chance = min(0.5, 3 / math.sqrt(len(pixels))) if min(front, back) else 0
    if back - front > max(chance, front, 0.02) or back - front > 0.5:
        return replace(columns, label=columns.ends[1]), np.column_stack([first, pixels])
    is_clear = front - back > max(chance, back) or front - back > 0.5
    if is_clear or len(pixels) < 20 or len(set(cells[columns.ends[0]])) == 1:
        return replace(columns, label=columns.ends[0]), np.column_stack([pixels, last])
    raise LenetError(
        f"{origin}: the label could be in the first column or in the last; "
        f"give {_one_of(['first', 'last'])}"
    )


def _unlikeness(ours: np.ndarray, theirs: np.ndarray) -> float:
    """The Kolmogorov-Smirnov distance: 0 for the same values, and 1 for two separate ranges."""
    ours, theirs = np.sort(np.nan_to_num(ours, nan=np.inf)), np.sort(theirs)
    steps = np.union1d(ours, theirs)
    gaps = ours.searchsorted(steps, "right") - theirs.searchsorted(steps, "right")
    return float(abs(gaps).max()) / len(ours)


def _refuse_a_lost_pixel(origin: str, pixels: np.ndarray) -> None:
    if np.median(pixels[:, 0]) > 0 and not pixels[:, 1].any():
        raise LenetError(
            f"{origin}: the rows seem to have a label, and to lack a pixel; add that column"
        )
