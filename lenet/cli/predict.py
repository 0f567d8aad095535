"""Read the handwriting in pictures, or the samples of a table or an array."""

from __future__ import annotations

import argparse
import csv
import io
import json
import os
import re
import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lenet.cli._flags import add_run
from lenet.errors import LenetError, printable

if TYPE_CHECKING:
    from lenet.models import Network
    from lenet.reading import Reading

ANNOTATED = ".reading.png"
KAGGLE_HEADER = "ImageId,Label"


def declare(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "files",
        nargs="+",
        type=Path,
        metavar="FILE",
        help="a picture, a folder of them, or a CSV, Parquet, .xlsx, .npz, .mat or IDX file",
    )
    add_run(parser, "--run")
    add("--single", action="store_true", help="take all of a picture's ink as one character")
    add("--pattern", metavar="REGEX", help=r"reject a line that does not match, such as '\d{5}'")
    add("--label-column", metavar="NAME", help="the column of a table that holds the labels")
    add("--json", action="store_true", help="print a JSON object for each picture or row")
    add("--show", type=Path, metavar="DIR", help="save pictures of what the network saw there")
    add(
        "--kaggle",
        type=Path,
        metavar="FILE",
        help=f"write a table's readings as {KAGGLE_HEADER}",
    )


def run(arguments: argparse.Namespace) -> int:
    from lenet.data.picture_files import pictures_in
    from lenet.models import checkpoint
    from lenet.reading.grammar import Grammar

    tables = [path for path in arguments.files if _has_rows(path)]
    if arguments.kaggle:
        _check_submission(arguments.kaggle, len(tables))
    if arguments.show and len(tables) == len(arguments.files):
        raise LenetError("--show draws pictures, not the rows of a table; leave it out")
    if arguments.label_column and not tables:
        raise LenetError("--label-column is for tables, and these are pictures; leave it out")
    if arguments.pattern is not None:
        Grammar(arguments.pattern)  # a bad one is refused once, and not for every file
    model, failed = None, False
    if arguments.run or arguments.model:
        table = tables[0] if tables else None
        model, _ = checkpoint.read(arguments.run, arguments.model, table, arguments.label_column)
    if arguments.show:
        arguments.show.mkdir(parents=True, exist_ok=True)
    taken: set[Path] = set()
    for given in arguments.files:
        found = [path for path in pictures_in(given) if not path.name.endswith(ANNOTATED)]
        for path in found or [given]:
            try:
                if _has_rows(path):
                    _table(path, model, arguments)
                else:
                    _picture(path, model, arguments, taken)
            except LenetError as error:
                print(f"lenet: {printable(str(error))}", file=sys.stderr)
                failed = True
    return int(failed)


def _has_rows(path: Path) -> bool:
    from lenet.data.readers.files import format_of

    return not path.is_dir() and format_of(path) is not None


def _picture(
    path: Path, model: Network | None, arguments: argparse.Namespace, taken: set[Path]
) -> None:
    from lenet.data.picture_files import SUFFIXES, open_picture, pages_of, values_of
    from lenet.reading import read
    from lenet.reading.annotation import annotated

    if path.is_dir():
        raise LenetError(
            f"{path} holds no pictures; give a folder with {', '.join(SUFFIXES)} files"
        )
    pages = pages_of(path, str(path))
    for count, page in enumerate(pages, 1):
        values, where = values_of(path, page.number), {"page": count} if pages[1:] else {}
        reading = read(values, model, arguments.single, arguments.pattern)
        _print(reading, arguments.json, file=str(path), **where)
        _say_adapted([reading], {"file": str(path)} | where)
        if arguments.show:
            names = (path.stem + (f"-{n}" if n > 1 else "") for n in range(1, len(taken) + 2))
            targets = (arguments.show / (name + ANNOTATED) for name in names)
            taken.add(target := next(target for target in targets if target not in taken))
            annotated(open_picture(values), reading).save(target)
            print(f"Saved {_shown(target)}", file=sys.stderr)


def _table(path: Path, model: Network | None, arguments: argparse.Namespace) -> None:
    from lenet.reading.tables import read_table

    parts = read_table(path, arguments.label_column, model, arguments.single, arguments.pattern)
    splits = list(dict.fromkeys(part.split for part in parts))
    if arguments.kaggle and len(splits) > 1 and "test" not in splits:
        raise LenetError(f"{path} has several splits, and none is for testing; give only one")
    for split in ["test"] if arguments.kaggle and len(splits) > 1 else splits:
        own = [part for part in parts if part.split == split]
        pairs = [pair for part in own for pair in part.readings]
        readings = [reading for reading, _ in pairs]
        where = {"file": str(path)} | ({"split": split} if len(own) < len(parts) else {})
        if arguments.kaggle:
            _submit(readings, arguments.kaggle)
        if arguments.json or not arguments.kaggle:
            for row, (reading, label) in enumerate(pairs, 1):
                known = {"label": label} if label else {}
                _print(reading, arguments.json, **where, row=row, **known)
        _say_adapted(readings, where)
        if count := sum(bool(label) for _, label in pairs):
            right = sum(reading.text == printable(label) for reading, label in pairs if label)
            print(f"{_place(where)}: {right:,} of {count:,} match their labels", file=sys.stderr)


def _say_adapted(readings: list[Reading], where: dict[str, Any]) -> None:
    for change, count in Counter(c for reading in readings for c in reading.adapted).items():
        among = f"in {count:,} of {len(readings):,} rows, " if len(readings) > 1 else ""
        print(f"{_place(where)}: {among}{change}", file=sys.stderr)


def _submit(readings: list[Reading], target: Path) -> None:
    from lenet.files import write_atomically

    content = io.StringIO()
    rows = [(number, _inert(reading.text)) for number, reading in enumerate(readings, 1)]
    csv.writer(content, lineterminator="\n").writerows([KAGGLE_HEADER.split(","), *rows])
    write_atomically(target, content.getvalue().encode())
    print(f"Saved {len(rows):,} readings in {_shown(target)}", file=sys.stderr)


def _print(reading: Reading, as_json: bool, **where: Any) -> None:
    if as_json:
        print(json.dumps(where | reading.as_dict()), flush=True)
        return
    others = ", ".join(reading.runners_up) if len(reading.lines) == 1 else ""
    if not reading.rejected:
        line = reading.text + (f"  (runners-up: {others})" if others else "")
    elif reading.lines[1:]:
        bad = [f"{one.reason} in line {n}" for n, one in enumerate(reading.lines, 1) if one.reason]
        line = f"rejected, {', '.join(bad)}  (best: {reading.text})"
    else:
        best = f"  (best: {reading.text}; then {others})" if others else ""
        line = f"rejected, {reading.reason}{best}"
    print(f"{_place(where)}: " + printable(line.replace("\n", " / ")), flush=True)


def _place(where: dict[str, Any]) -> str:
    within = [f"{key} {where[key]}" for key in ("split", "row", "page") if key in where]
    return ", ".join([_shown(where["file"]), *within])


def _shown(path: str | Path) -> str:
    return printable(os.fsencode(path).decode(errors="replace"))  # a name need not be UTF-8


def _check_submission(target: Path, tables: int) -> None:
    if tables != 1:
        raise LenetError("--kaggle numbers the rows of a table; give exactly one to read")
    if not target.parent.is_dir():
        raise LenetError(
            f"there is no folder {target.parent}; make it, or give --kaggle another path"
        )
    if target.exists():
        with target.open("rb") as file:
            if file.read(len(KAGGLE_HEADER)) not in (KAGGLE_HEADER.encode(), b""):
                raise LenetError(f"{target} holds something else; give --kaggle a new file name")


def _inert(label: str) -> str:
    """A spreadsheet would run a class name such as =A1 as a formula."""
    return "'" + label if re.match(r"[=+\-@\t\r](?![\d.]*$)", label) else label
