"""Reading one file: which reader it needs, and which other file has its labels."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from lenet.data.readers.part import SPLIT_WORDS, Part, Request, opened, split_of
from lenet.errors import LenetError

ROW_OF_NUMBERS = rb'(?:.*+\n){0,30}?[^\n\[{(<]{0,40}?(?:"?-?\d[-+\d.eE]*+"?[,;| \t]++){16}'
# The module that reads each format, how its files begin, and their usual names.
FORMATS = {
    "idx": (rb"\0\0[\x08\x09\x0b-\x0e][\x01-\x04]", r".*[-_.]idx\d([-_.]u?byte)?(\.gz)?"),
    "arrays": (rb"\x93NUMPY|MATLAB \d", r".*\.(np[yz]|mat)"),
    "parquet": (rb"PAR1", r".*\.parquet"),
    "workbook": (None, r".*\.xls[xm]"),
    "archive": (rb"PK\x03\x04", r".*\.zip"),  # which `layout` reads as a folder
    "text": (ROW_OF_NUMBERS, r".*\.(csv|tsv|txt)(\.gz)?"),
    "published": (None, r"usps(\.t)?\.bz2|cifar-10-python\.tar\.gz|batches\.meta"),
}
# What the name of a file of labels has, and all that may differ from the name of their pictures.
LABELS = re.compile(r"la?be?ls?|targets?|idx1|(?<![a-z])y|(?<!np)y(?![a-z])")
ROLE = re.compile(
    r"ima?ge?s?|pictures|features|data|la?be?ls?|targets?|idx\d.*|\.gz$"
    r"|(?<![a-z])[xy](?![a-z])|[xy](?=\.)|[\W_]"
)
INNER = re.compile(r"train|test|val(id|idation)?|.*idx\d.*")  # folders within a data set's own


def format_of(path: Path) -> str | None:
    """By the content. If that shows none, the name decides, so a damaged file is called that."""
    start, name = b"", path.name.lower()
    with suppress(OSError, EOFError, zlib.error):
        if path.is_file():
            with opened(path) as file:
                start = file.read(1 << 15)
    by_content = (f for f, (magic, _) in FORMATS.items() if magic and re.match(magic, start))
    by_name = (f for f, (_, names) in FORMATS.items() if re.fullmatch(names, name))
    found = next(by_content, None)
    if found == "archive":
        with suppress(zipfile.BadZipFile), path.open("rb") as file:
            names = zipfile.ZipFile(file).namelist()
            if "xl/workbook.xml" in names:
                return "workbook"
            return "arrays" if all(n.endswith(".npy") for n in names) else "archive"
    is_picture = found == "text" and re.match(rb"P[1-6]\s", start)  # a PGM may be all numbers
    return next(by_name, None) if is_picture or not found else found


def read_file(path: Path, request: Request) -> list[Part]:
    """A reader is imported when it is needed, as some of their libraries take a second to load."""
    if not (kind := format_of(path)):
        raise LenetError(
            f"{path} is in no format that holds a data set; "
            "give a folder, or a CSV, Parquet, .xlsx, .npz, .mat, .zip or IDX file"
        )
    reader, hints = import_module(f"{__package__}.{kind}"), [path.name]
    if kind == "idx":  # MNIST, Fashion-MNIST and KMNIST differ only in the names of their folders
        home = family_of(path)[0]
        hints += [(home.parent if home.name == "raw" else home).name, (request.root or home).name]
    with blaming(path):
        parts = [replace(part, hints=tuple(hints)) for part in reader.read(path, request)]
    may_have_partner = len(parts) == 1 and not parts[0].labels and hasattr(reader, "labels_in")
    if not (partner := may_have_partner and _labels_beside(path)):
        return parts
    with blaming(partner):
        labels = reader.labels_in(partner, len(parts[0]))
    if labels and len(labels) != len(parts[0]):
        raise LenetError(
            f"{path} has {len(parts[0]):,} pictures but {partner.name} has "
            f"{len(labels):,} labels; use files that belong together"
        )
    return [replace(parts[0], labels=labels, files=(partner,))] if labels else parts


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Libraries raise errors of many kinds on a damaged file. Only the system's have an errno."""
    try:
        yield
    except Exception as error:
        if isinstance(error, LenetError | MemoryError) or getattr(error, "errno", None):
            raise
        raise LenetError(f"{path} is truncated or damaged; get a new copy") from error


def family_of(path: Path) -> tuple[Path, str]:
    """What the files of one data set share: a folder, and their names but for split and role."""
    name = path.name.lower()
    for words in SPLIT_WORDS.values():
        name = words.sub("-", name)
    is_inner = INNER.fullmatch(path.parent.name.lower())
    return path.parent.parent if is_inner else path.parent, ROLE.sub("", name)


def relatives(path: Path) -> list[Path]:
    """The files of its family and its format, with itself. Of copies, a .gz comes first."""
    family, kind = family_of(path), format_of(path)
    folders = [family[0], *(f for f in family[0].iterdir() if INNER.fullmatch(f.name.lower()))]
    near = [file for folder in folders if not folder.is_file() for file in folder.iterdir()]
    near = [file for file in near if file.is_file() and not file.name.startswith(".")]
    found = {path, *(f for f in near if family_of(f) == family and format_of(f) == kind)}
    return sorted(found, key=lambda file: (file.suffix != ".gz", file))


def _labels_beside(path: Path) -> Path | None:
    """y_train.csv for X_train.csv, or train-labels.npz for train-imgs.npz."""
    home = family_of(path)[0]

    def fits(file: Path) -> bool:
        is_alike = split_of(file.relative_to(home)) == split_of(path.relative_to(home))
        return is_alike and file != path and bool(LABELS.search(file.name.lower()))

    if found := [file for file in relatives(path) if fits(file)]:
        return found[0]
    if "image" in path.name.lower():  # such as "train images 60k x 784.csv"
        found = [f for f in path.parent.iterdir() if "label" in f.name.lower() and fits(f)]
    # But an IDX file never takes the labels of another data set in its folder.
    return found[0] if len(found) == 1 and format_of(found[0]) == format_of(path) != "idx" else None
