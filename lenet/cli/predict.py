"""Read the handwriting in pictures, or the rows of a CSV file."""

from __future__ import annotations

import argparse
import csv
import io
import json
import os
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lenet.cli._flags import add_run
from lenet.errors import LenetError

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
        help="a picture, a folder of them or a CSV file",
    )
    add_run(parser, "--run")
    add("--single", action="store_true", help="take all of a picture's ink as one character")
    add("--json", action="store_true", help="print a JSON object for each picture or row")
    add("--show", type=Path, metavar="DIR", help="save pictures of what the network saw there")
    add(
        "--kaggle",
        type=Path,
        metavar="FILE",
        help=f"write a CSV file's readings as {KAGGLE_HEADER}",
    )


def run(arguments: argparse.Namespace) -> int:
    from lenet.data.table import is_table
    from lenet.models import checkpoint
    from lenet.pictures import pictures_in

    tables = [path for path in arguments.files if is_table(path)]
    if arguments.kaggle:
        _check_submission(arguments.kaggle, len(tables))
    if arguments.show and len(tables) == len(arguments.files):
        raise LenetError("--show draws pictures, not the rows of a CSV file; leave it out")
    model, failed = checkpoint.read(arguments.run, arguments.model)[0], False
    if arguments.show:
        arguments.show.mkdir(parents=True, exist_ok=True)
    taken: set[Path] = set()
    for given in arguments.files:
        found = [path for path in pictures_in(given) if not path.name.endswith(ANNOTATED)]
        for path in found or [given]:
            try:
                if is_table(path):
                    _table(path, model, arguments)
                else:
                    _picture(path, model, arguments, taken)
            except LenetError as error:
                print(f"lenet: {error}", file=sys.stderr)
                failed = True
    return int(failed)


def _picture(path: Path, model: Network, arguments: argparse.Namespace, taken: set[Path]) -> None:
    from lenet.pictures import SUFFIXES, open_picture
    from lenet.reading import read
    from lenet.reading.annotation import annotated

    if path.is_dir():
        raise LenetError(
            f"{path} holds no pictures; give a folder with {', '.join(SUFFIXES)} files"
        )
    picture = open_picture(path)
    reading = read(picture, model, arguments.single)
    _print(reading, arguments.json, file=str(path))
    if arguments.show:
        names = (path.stem + (f"-{n}" if n > 1 else "") for n in range(1, len(taken) + 2))
        target = next(
            t for name in names if (t := arguments.show / (name + ANNOTATED)) not in taken
        )
        taken.add(target)
        annotated(picture, reading).save(target)
        print(f"Saved {target}", file=sys.stderr)


def _table(path: Path, model: Network, arguments: argparse.Namespace) -> None:
    from lenet.data.table import read_table
    from lenet.files import write_atomically
    from lenet.reading.reader import read_samples

    try:
        table = read_table(path)
    except OSError as error:
        raise LenetError(f"{path}: {error.strerror}; check the path") from error
    readings = read_samples(table.pictures.numpy(), model)
    if arguments.kaggle:
        content = io.StringIO()
        rows = [(number, _inert(r.text)) for number, r in enumerate(readings, 1)]
        csv.writer(content, lineterminator="\n").writerows([KAGGLE_HEADER.split(","), *rows])
        write_atomically(arguments.kaggle, content.getvalue().encode())
        print(f"Saved {len(rows):,} readings in {arguments.kaggle}", file=sys.stderr)
    if arguments.json or not arguments.kaggle:
        for index, reading in enumerate(readings):
            label = {"label": table.labels[index]} if table.labels else {}
            _print(reading, arguments.json, file=str(path), row=index + 1, **label)
    if table.labels:
        right = sum(r.text == label for r, label in zip(readings, table.labels, strict=True))
        print(f"{path}: {right:,} of {len(readings):,} match their labels", file=sys.stderr)


def _print(reading: Reading, as_json: bool, **where: Any) -> None:
    if as_json:
        print(json.dumps(where | reading.as_dict()), flush=True)
        return
    others = ", ".join(reading.runners_up)
    if reading.rejected:
        line = f"rejected, {reading.reason}" + (
            f"  (best: {reading.text}; then {others})" if others else ""
        )
    else:
        line = reading.text + ("" if "\n" in reading.text else f"  (runners-up: {others})")
    name = os.fsencode(where["file"]).decode(errors="replace")  # a name need not be UTF-8
    name += f", row {where['row']}" if "row" in where else ""
    print(f"{name}: " + line.replace("\n", " / "), flush=True)


def _check_submission(target: Path, tables: int) -> None:
    if tables != 1:
        raise LenetError("--kaggle numbers the rows of a CSV file; give exactly one to read")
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
