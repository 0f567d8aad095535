"""From the value of `--data` to a data set."""

import difflib
import os
from pathlib import Path

import torch

from lenet.data import idx
from lenet.data.assembly import assemble, in_order, labelled
from lenet.data.dataset import Dataset
from lenet.data.relatives import recognise
from lenet.data.table import is_table, read_table
from lenet.errors import LenetError

MNIST = Path(__file__).parent / "mnist"
NAMES = ("mnist", "fashion-mnist", "kmnist", "emnist", "qmnist", "usps")


def open_dataset(
    source: str | os.PathLike[str] | torch.utils.data.Dataset,
    *,
    label_column: str | None = None,
    find_ink: bool | None = None,
    keep_size: bool = False,
) -> Dataset:
    """One of `NAMES`, a path or a torch Dataset. A name wins: a folder called usps is ./usps."""
    if not isinstance(source, str | os.PathLike):
        from lenet.data.torch_dataset import read_torch_dataset

        return read_torch_dataset(source)
    source = os.fspath(source)
    if find_ink is False and Path(source).is_dir() and not idx.find_families(Path(source)):
        from lenet.data.folders import has_classes, read_picture_folder

        if has_classes(folder := Path(source).resolve()):
            return read_picture_folder(folder, str(folder), False)
    if source in NAMES:
        return _open_name(source)
    path = Path(source).expanduser().resolve()
    if not source or not path.exists():
        if source.lower() in NAMES:
            return _open_name(source.lower())
        close = difflib.get_close_matches(source.lower(), NAMES, n=1)
        remedy = f"did you mean {close[0]}?" if close else f"the names are {', '.join(NAMES)}"
        raise LenetError(f"there is no data set, file or folder called {source!r}; {remedy}")
    if path.is_dir():
        return _open_folder(path)
    if idx.NAME.fullmatch(path.name):
        return idx.read_idx_folder(path, str(path))
    if is_table(path) or path.suffix.lower() == ".txt":
        return _open_tables([path], str(path))
    raise LenetError(f"{source} is neither a CSV nor an IDX file; save it as CSV, or give a folder")


def _open_name(name: str) -> Dataset:
    if name == "mnist":
        return idx.read_idx_folder(MNIST, name)
    from lenet.data.downloads import open_cached  # torchvision takes a second to import

    return open_cached(name)


def _open_folder(folder: Path) -> Dataset:
    source = str(folder)
    if idx.find_families(folder):
        return idx.read_idx_folder(folder, source)
    if (folder / "usps.bz2").is_file():
        from lenet.data.downloads import read_usps

        return read_usps(folder, source)
    from lenet.data.folders import has_classes, read_picture_folder  # SciPy is slow to import

    files = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    tables = list(filter(is_table, files))
    if tables and not has_classes(folder):
        train, test = ([t for t in tables if word in t.name.lower()] for word in ("train", "test"))
        if len(tables) > 1 and (len(train) != 1 or len(test) > 1):
            raise LenetError(f"{folder} holds several CSV files; give one, such as {tables[0]}")
        return _open_tables(train + test if len(tables) > 1 else tables, source)
    return read_picture_folder(folder, source)


def _open_tables(paths: list[Path], source: str) -> Dataset:
    """One file, or a training and a test file. Kaggle's test file has no labels, and is left."""
    tables = [read_table(path) for path in paths]
    if tables[0].labels is None:
        raise LenetError(
            f"{paths[0]} has no label column; add one, or read its pictures with lenet predict"
        )
    parts = [(table.pictures, table.labels) for table in tables if table.labels]
    if len({pictures.shape[1] for pictures, _ in parts}) > 1:
        raise LenetError(f"the pictures of {paths[0]} and {paths[1]} differ in size; give one file")
    classes = in_order(name for _, names in parts for name in names)
    if all(name.isdecimal() and len(name) <= 2 for name in classes):
        labels = [torch.tensor([int(name) for name in names]) for _, names in parts]
        if relative := recognise(labels[0], paths[0].name):
            samples = [
                relative.upright(pictures, numbers, source)
                for (pictures, _), numbers in zip(parts, labels, strict=True)
            ]
            return assemble(source, relative.classes, samples)
    return assemble(source, classes, [labelled(*part, classes) for part in parts])
