"""Which files of a folder make up a data set, and which split each belongs to."""

import os
import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from lenet.data.formats import format_of, idx, read_file
from lenet.data.part import NoSamples, Part, Request, some, split_of
from lenet.errors import LenetError

LITTER = re.compile(
    r"(?i)(readme|licen[cs]e|citation)(\.\w+)?|~\$.*|thumbs\.db|desktop\.ini|.*\.md"
)
SHARD = re.compile(r"\d+-of-(\d+)(-\w+)?|^(part[-_.]?)?\d+(-[-\w]+)?(?=\.)")
MOST_TEXTS = 10  # more .txt files than that are notes on single pictures


def read_path(path: Path, request: Request) -> list[Part]:
    """A folder or a file. One IDX file stands for its whole data set."""
    if path.is_dir():
        return read_folder(path, request)
    if format_of(path) is None:
        raise LenetError(
            f"{path} is in no format that holds a data set; "
            "give a folder, or a CSV, Parquet, .xlsx, .npz, .zip or IDX file"
        )
    if format_of(path) == "idx":
        return idx.read_family(*idx.family_of(path))
    return read_file(path, request)


def read_folder(folder: Path, request: Request) -> list[Part]:
    files, request = _files_in(folder), replace(request, root=folder)
    by_format = defaultdict(list)
    for file in files:
        by_format[format_of(file)].append(file)
    if by_format["idx"]:
        return idx.choose(folder, by_format["idx"])

    from lenet.data.formats.folders import LEVELS, read_class_folders  # SciPy is slow to import
    from lenet.pictures import SUFFIXES

    pictures = [file for file in by_format.pop(None, []) if file.suffix.lower() in SUFFIXES]
    archives = by_format.pop("archive", [])
    tables = sorted(file for found in by_format.values() for file in found)
    if sum(file.suffix == ".txt" for file in tables) > MOST_TEXTS:
        tables = [file for file in tables if file.suffix != ".txt"]
    level = request.label_column if request.label_column in LEVELS else None
    problems: dict[Path, NoSamples] = {}
    parts = [] if level and pictures else _read_files(folder, tables, request, problems)
    if not _can_train(parts):
        parts = [part for part in parts if part.labels or not pictures]
        listed = {file for part in parts for file in part.files}
        in_classes = read_class_folders(folder, [p for p in pictures if p not in listed], level)
        parts += [part for part in in_classes if part.split not in {own.split for own in parts}]
    if not parts:
        parts = _read_files(folder, archives, request, problems)
    lost = [problem for file, problem in problems.items() if split_of(file.name) == "train"]
    if lost and not any(part.split in ("train", "") for part in parts):
        raise lost[0]
    if not parts:
        raise next(iter(problems.values())) if len(problems) == 1 else _nothing(folder, pictures)
    used = {file for part in parts for file in part.files}
    if unused := [file for file in files if file not in used]:
        note = f"Left out, for want of a label, a split or a known format: {some(unused)}"
        parts[0] = replace(parts[0], notes=(*parts[0].notes, note))
    return parts


def _files_in(folder: Path) -> list[Path]:
    """At any depth, without hidden files, litter and the folders of runs."""
    files: list[Path] = []
    visited = set()
    for parent, subfolders, names in os.walk(folder, followlinks=True):
        real = os.path.realpath(parent)
        if real in visited or any(name.startswith("events.out.tfevents") for name in names):
            subfolders.clear()
            continue
        visited.add(real)
        subfolders[:] = sorted(n for n in subfolders if not n.startswith((".", "__MACOSX")))
        files += [Path(parent, n) for n in sorted(names) if n[0] != "." and not LITTER.fullmatch(n)]
    return files


def _can_train(parts: list[Part]) -> bool:
    return any(part.labels and part.split in ("train", "") for part in parts)


def _read_files(
    folder: Path, files: list[Path], request: Request, problems: dict[Path, NoSamples]
) -> list[Part]:
    """Those that are named for a split, and the others only if that leaves none to train on."""
    splits = {f: split_of(f.relative_to(folder)) for f in files if "submission" not in f.name}
    parts: list[Part] = []
    owners: dict[str, Path] = {}
    for is_named in (True, False):
        for file in [] if _can_train(parts) else [f for f in splits if bool(splits[f]) == is_named]:
            try:
                found = read_file(file, request)
            except NoSamples as problem:
                problems[file] = problem
                continue
            for part in found:
                part = replace(part, split=part.split or splits[file], files=(*part.files, file))
                parts.append(replace(part, notes=part.notes + _missing_shards(file, files)))
                owner = owners.setdefault(part.split or "train", file) if part.labels else file
                if _series(owner) != _series(file):
                    raise LenetError(
                        f"{folder} holds both {owner.relative_to(folder)} and "
                        f"{file.relative_to(folder)}; give one of the files, or keep one for each "
                        "of train, valid and test, with that word in its name"
                    )
    return parts


def _series(file: Path) -> Path:
    """Equal for the shards of one split, such as train-00001-of-00003.parquet."""
    return file.with_name(SHARD.sub("#", file.name)) if file.suffix == ".parquet" else file


def _missing_shards(file: Path, files: list[Path]) -> tuple[str, ...]:
    shard = SHARD.search(file.name)
    present = [other for other in files if _series(other) == _series(file)]
    if shard and shard[1] and file == present[0] and len(present) < int(shard[1]):
        return (f"Only {len(present)} of the {int(shard[1])} shards of {file} are there",)
    return ()


def _nothing(folder: Path, pictures: list[Path]) -> LenetError:
    if pictures:
        return LenetError(
            f"nothing says which class each picture in {folder} has; put each class's pictures "
            "in a subfolder with its name, or add a CSV file of file names and labels"
        )
    return LenetError(
        f"{folder} holds no IDX files, tables, arrays or subfolders of pictures; "
        "give the folder that has the data set"
    )
