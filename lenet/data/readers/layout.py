"""Which files of a folder or an archive make up a data set: their splits, and their labels."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import cast

from lenet.data.picture_files import SUFFIXES, explained, files_in
from lenet.data.readers import arrays, published
from lenet.data.readers.files import DAMAGED, Packed, as_folder, format_of
from lenet.data.readers.folders import LEVELS, read_class_folders
from lenet.data.readers.part import SPLIT_WORDS, NoSamples, Part, Request, in_brief, split_of
from lenet.errors import LenetError

LITTER = re.compile(
    r"(?i)(readme|licen[cs]e|citation)(\.\w+)?|~\$.*|thumbs\.db|desktop\.ini|.*\.md"
)
SHARD = re.compile(r"\d+-of-(\d+)(-\w+)?|^(part[-_.]?)?\d+(-[-\w]+)?(?=\.)")
MOST_ALIKE = 10  # more files than that with one suffix are notes on single pictures, or the like
# What the name of a file of labels has, and all that may differ from the name of their pictures.
LABELS = re.compile(r"la?be?ls?|targets?|idx1|(?<![a-z])y|(?<!np)y(?![a-z])")
ROLE = re.compile(
    r"ima?ge?s?|pictures|features|data|la?be?ls?|targets?|idx\d.*|\.gz$"
    r"|(?<![a-z])[xy](?![a-z])|[xy](?=\.)|[\W_]"
)
INNER = re.compile(r"train|test|val(id|idation)?|.*idx\d.*")  # folders within a data set's own


def read_path(path: Path, request: Request) -> list[Part]:
    """A folder or a file. One IDX file stands for its whole data set."""
    if path.is_dir():
        return read_folder(path, request)
    if format_of(path) == "idx":
        return _read_idx(_family_of(path)[0], [path], request)
    return read_file(path, request)


def read_file(path: Path, request: Request) -> list[Part]:
    """With the labels of the file beside it, if it has none itself."""
    if not (kind := format_of(path)):
        raise LenetError(
            f"{path} is in no format that holds a data set; "
            "give a folder, or a CSV, Parquet, .xlsx, .npz, .mat, .zip or IDX file"
        )
    if kind == "archive":
        return _read_archive(path, request)
    reader, hints = _reader_of(kind), [path.name]
    if kind == "idx":  # MNIST, Fashion-MNIST and KMNIST differ only in the names of their folders
        home = _family_of(path)[0]
        hints += [(home.parent if home.name == "raw" else home).name, (request.root or home).name]
    with explained(path, DAMAGED):
        parts = [replace(part, hints=tuple(hints)) for part in reader.read(path, request)]
    if len(parts) > 1 or parts[0].labels or not (partner := _labels_beside(path)):
        return parts
    with explained(partner, DAMAGED):
        labels = reader.labels_in(partner, len(parts[0]))
    if labels and len(labels) != len(parts[0]):
        raise LenetError(
            f"{path} has {len(parts[0]):,} pictures but {partner.name} has "
            f"{len(labels):,} labels; use files that belong together"
        )
    return [replace(parts[0], labels=labels, files=(partner,))] if labels else parts


def _reader_of(kind: str) -> ModuleType:
    if kind in ("text", "workbook", "parquet"):
        from lenet.data.readers import table_files  # Arrow is slow to import

        return table_files
    return published if kind == "published" else arrays


def _read_archive(path: Path, request: Request) -> list[Part]:
    """Its pictures stay in memory, encoded, and all else is freed."""
    if isinstance(path, Packed):
        raise LenetError(f"{path} is an archive within an archive; unpack the outer one")
    folder, notes = as_folder(path)
    parts = read_folder(cast(Path, folder), request)
    for part in parts:
        for n, picture in enumerate(part.pictures if isinstance(part.pictures, list) else ()):
            if isinstance(picture.content, Packed):
                part.pictures[n] = picture._replace(content=picture.content.read_bytes())
    folder.contents.clear()
    return [replace(part.noting(*notes), files=()) for part in parts]


def read_folder(folder: Path, request: Request) -> list[Part]:
    files = [file for file in files_in(folder) if not LITTER.fullmatch(file.name)]
    request = request._replace(root=folder)
    pictures = [file for file in files if file.suffix.lower() in SUFFIXES]
    formats = {file: format_of(file) for file in files if file.suffix.lower() not in SUFFIXES}
    if "idx" in formats.values():
        return _read_idx(folder, [file for file in formats if formats[file] == "idx"], request)
    archives = [file for file in formats if formats[file] == "archive"]
    tables = sorted(file for file in formats if formats[file] not in (None, "archive"))
    alike = Counter(f.suffix for f in tables if formats[f] == "text" and f.suffix != ".csv")
    tables = [file for file in tables if alike[file.suffix] <= MOST_ALIKE]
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
        if len(problems) == 1:
            raise problems.popitem()[1]
        if pictures:
            raise LenetError(
                f"nothing says which class each picture in {folder} has; put each class's pictures "
                "in a subfolder with its name, or add a CSV file of file names and labels"
            )
        raise LenetError(
            f"{folder} holds no IDX files, tables, arrays or subfolders of pictures; "
            "give the folder that has the data set"
        )
    used = {file for part in parts for file in part.files}
    if unused := [file for file in files if file not in used]:
        note = f"Left out, for want of a label, a split or a known format: {in_brief(unused)}"
        parts[0] = parts[0].noting(note)
    return parts


def _read_idx(folder: Path, files: list[Path], request: Request) -> list[Part]:
    """The data set that is nearest to the top of the folder. Two are never mixed."""
    families = {_family_of(file): file for file in reversed(files)}
    depth = min(len(home.parts) for home, _ in families)
    names = {file: name for (home, name), file in families.items() if len(home.parts) == depth}
    found, notes = sorted(names), []
    by_class = [file for file in found if names[file] == "emnistbyclass"]
    if len(found) > 1 and by_class and all(name.startswith("emnist") for name in names.values()):
        found, notes = by_class, ["Reading EMNIST ByClass; for another split, give a file of it"]
    if len(found) > 1:
        examples = " or ".join(map(str, found[:3]))
        raise LenetError(f"{folder} holds {len(found)} data sets; give a file of one: {examples}")
    home, parts, problems = _family_of(found[0])[0], {}, dict[str, NoSamples]()
    for file in _relatives(found[0]):  # one for each split, since some may be copies
        if (split := split_of(file.relative_to(home))) not in parts:
            try:
                parts[split] = replace(read_file(file, request)[0].noting(*notes), split=split)
            except NoSamples as problem:
                problems.setdefault(split, problem)
    if lost := [problem for split, problem in problems.items() if split not in parts]:
        raise lost[0]
    return list(parts.values())


def _can_train(parts: list[Part]) -> bool:
    return any(part.labels and part.split in ("train", "") for part in parts)


def _read_files(
    folder: Path, files: list[Path], request: Request, problems: dict[Path, NoSamples]
) -> list[Part]:
    """Those that are named for a split, and the others only if that leaves none to train on."""
    splits = {f: split_of(f.relative_to(folder)) for f in files if "submission" not in f.name}
    parts: list[Part] = []
    owners: dict[str, Path] = {}  # the first file with labels for each split
    for group in ([f for f in splits if splits[f]], [f for f in splits if not splits[f]]):
        for file in group:
            try:
                found = read_file(file, request)
            except NoSamples as problem:
                problems[file] = problem
                continue
            for part in found:
                part = replace(part, split=part.split or splits[file], files=(*part.files, file))
                parts.append(part.noting(*_missing_shards(file, files)))
                owner = owners.setdefault(part.split or "train", file) if part.labels else file
                if _series(owner) != _series(file):
                    raise LenetError(
                        f"{folder} holds both {owner.relative_to(folder)} and "
                        f"{file.relative_to(folder)}; give one of the files, or keep one for each "
                        "of train, valid and test, with that word in its name"
                    )
        if _can_train(parts):
            break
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


def _family_of(path: Path) -> tuple[Path, str]:
    """What the files of one data set share: a folder, and their names but for split and role."""
    name = path.name.lower()
    for words in SPLIT_WORDS.values():
        name = words.sub("-", name)
    is_inner = INNER.fullmatch(path.parent.name.lower())
    return path.parent.parent if is_inner else path.parent, ROLE.sub("", name)


def _relatives(path: Path) -> list[Path]:
    """The files of its family and its format, with itself. Of copies, a .gz comes first."""
    family, kind = _family_of(path), format_of(path)
    folders = [family[0], *(f for f in family[0].iterdir() if INNER.fullmatch(f.name.lower()))]
    near = [file for folder in folders if not folder.is_file() for file in folder.iterdir()]
    near = [file for file in near if file.is_file() and not file.name.startswith(".")]
    found = {path, *(f for f in near if _family_of(f) == family and format_of(f) == kind)}
    return sorted(found, key=lambda file: (file.suffix != ".gz", file))


def _labels_beside(path: Path) -> Path | None:
    """y_train.csv for X_train.csv, or train-labels.npz for train-imgs.npz."""
    home = _family_of(path)[0]

    def fits(file: Path) -> bool:
        is_alike = split_of(file.relative_to(home)) == split_of(path.relative_to(home))
        return is_alike and file != path and bool(LABELS.search(file.name.lower()))

    if found := [file for file in _relatives(path) if fits(file)]:
        return found[0]
    if "image" in path.name.lower():  # such as "train images 60k x 784.csv"
        found = [f for f in path.parent.iterdir() if "label" in f.name.lower() and fits(f)]
    # But an IDX file never takes the labels of another data set in its folder.
    return found[0] if len(found) == 1 and format_of(found[0]) == format_of(path) != "idx" else None
