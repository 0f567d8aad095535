"""Folders of pictures, with a subfolder for each class.

Each picture goes through the same steps as in `lenet predict`, so that a network is asked about
the kind of picture that it learned from.
"""

import re
import unicodedata
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from lenet.data.assembly import assemble, in_order, labelled
from lenet.data.dataset import Dataset, Samples
from lenet.errors import LenetError
from lenet.pictures import character, is_visible, open_picture, pictures_in, pixels_of

ENDING = r"[-_ ]?(set|data|images)?"
TRAIN = (r"train(ing)?",)
TEST = (r"test(ing)?", r"val(id|idation)?")  # the first that has classes

Listing = dict[str, list[Path]]  # each class's files


def read_picture_folder(folder: Path, source: str, find_ink: bool = True) -> Dataset:
    while (inner := _wrapped(folder)) is not None:
        folder = inner
    splits = _splits(folder)
    listings = [_classes(path) for path in splits or [folder]]
    if not listings[0]:
        raise LenetError(
            f"{folder} holds no IDX files and no subfolders of pictures; "
            "put each class's pictures in a subfolder with its name"
        )
    classes = in_order(name for listing in listings for name in listing)
    notes, parts = [], []
    if unused := _unused(folder, splits):
        which = f"{unused[0]}{_and_more(len(unused) - 1)}"
        notes.append(f"Left out, as a spare split or for want of pictures that we read: {which}")
    for listing in listings:
        samples, blank = _read(listing, classes, find_ink)
        parts.append(samples)
        if blank:
            notes.append(f"Left out for want of ink: {blank[0]}{_and_more(len(blank) - 1)}")
    if untrained := [name for name in classes if name not in listings[0]]:
        notes.append(f"No training pictures of {untrained[0]!r}{_and_more(len(untrained) - 1)}")
    return replace(assemble(source, classes, parts, notes), characters=find_ink)


def has_classes(folder: Path) -> bool:
    return any(map(pictures_in, _subfolders(folder)))


def _wrapped(folder: Path) -> Path | None:
    """The one subfolder that holds all the classes, as unpacking an archive leaves it."""
    inner = list(filter(pictures_in, _subfolders(folder)))
    return inner[0] if len(inner) == 1 and len(_classes(inner[0])) > 1 else None


def _splits(folder: Path) -> list[Path]:
    """train/ and test/, as far as they exist and hold classes. A class may be called train too."""
    subfolders = list(filter(pictures_in, _subfolders(folder)))
    train, test = (
        [p for name in names for p in subfolders if re.fullmatch(name + ENDING, p.name.lower())]
        for names in (TRAIN, TEST)
    )
    if not (train and test) and all(len(_classes(path)) < 2 for path in train + test):
        return []
    found = (next(filter(has_classes, paths), None) for paths in (train, test))
    return [path for path in found if path]


def _unused(folder: Path, splits: list[Path]) -> list[Path]:
    """Splits that are passed over, and classes whose pictures are all in some other format."""
    spare = [path for path in _subfolders(folder) if splits and path not in splits]
    classes = [path for split in splits or [folder] for path in _subfolders(split)]
    foreign = [path for path in classes if not pictures_in(path) and any(path.glob("[!.]*.*"))]
    return [*filter(pictures_in, spare), *foreign]


def _classes(folder: Path) -> Listing:
    # macOS spells accented names in another way, which would make them other classes elsewhere.
    names = {path: unicodedata.normalize("NFC", path.name) for path in _subfolders(folder)}
    return {name: files for path, name in names.items() if (files := pictures_in(path))}


def _subfolders(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.is_dir() and is_visible(path.name))


def _read(listing: Listing, classes: list[str], find_ink: bool) -> tuple[Samples, list[Path]]:
    """The samples, and the files that show no ink."""
    files = [(name, file) for name, files in listing.items() for file in files]
    pictures, names, blank = [], [], []
    for name, file in tqdm(files, "Reading pictures", leave=False, disable=None):
        if (picture := (character if find_ink else pixels_of)(open_picture(file))) is None:
            blank.append(file)
        else:
            pictures.append(picture)
            names.append(name)
    if not pictures:
        raise LenetError(f"no ink in {blank[0]}{_and_more(len(blank) - 1)}; give other pictures")
    return labelled(torch.from_numpy(np.stack(pictures)), names, classes), blank


def _and_more(count: int) -> str:
    return f" and {count:,} more" if count else ""
