"""NumPy's files: an .npz such as Keras has, or pictures and labels in two files side by side."""

import re
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from lenet.data import limits
from lenet.data.arrays import as_pictures, is_picture
from lenet.data.columns import LABEL
from lenet.data.labels import as_written, class_names
from lenet.data.part import NoSamples, Part, Request, labels_beside, split_of
from lenet.errors import LenetError
from lenet.wording import setting

CLASS_NAMES = re.compile(r"(?i)classes|(class|label|target)_?names")


def read(path: Path, request: Request) -> list[Part]:
    arrays, files = _arrays(path), [path]
    classes = next((class_names(a.ravel()) for n, a in arrays.items() if CLASS_NAMES.match(n)), [])
    arrays = {name: array for name, array in arrays.items() if not CLASS_NAMES.match(name)}
    if len(arrays) == 1 and (partner := labels_beside(path)):
        arrays |= dict(zip(["labels"], _arrays(partner).values(), strict=False))
        files.append(partner)
    parts, splits = [], dict.fromkeys(map(split_of, arrays))
    for split in splits:
        own = {name: array for name, array in arrays.items() if split_of(name) == split}
        if part := _part(own, path, request.label_column, tuple(classes), len(splits) > 1):
            parts.append(replace(part, split=split, hints=(path.name,), files=tuple(files)))
    if not parts:
        held = ", ".join(f"{name} {array.shape}" for name, array in list(arrays.items())[:4])
        raise NoSamples(f"{path} holds no pictures, only {held}; save (samples, rows, columns)")
    return parts


def _arrays(path: Path) -> dict[str, np.ndarray]:
    try:
        if not zipfile.is_zipfile(path):
            limits.check_size(path, path.stat().st_size)
            return {"an array": np.load(path)}
        with np.load(path) as archive:
            limits.check_size(path, sum(member.file_size for member in archive.zip.infolist()))
            return {n: a for n, a in archive.items() if isinstance(a, np.ndarray) and a.ndim}
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        if "Object arrays" in str(error):  # loading them could run any code
            raise LenetError(f"{path} holds Python objects; save numbers and strings") from None
        raise LenetError(f"{path} is damaged or is not NumPy's; get a new copy") from None


def _part(
    arrays: dict[str, np.ndarray],
    path: Path,
    wanted: str | None,
    classes: tuple[str, ...],
    is_one_of_several: bool,
) -> Part | None:
    labels = {name: found for name, array in arrays.items() if (found := _labels(array))}
    stacks = [
        name
        for name, array in arrays.items()
        if name not in labels
        and array.dtype.kind in "buif"
        and (array.ndim > 2 or (array.ndim == 2 and is_picture(array.shape[1])))
    ]
    # scikit-learn has the same pictures twice: flat, and square.
    stacks = [name for name in stacks if arrays[name].ndim > 2] or stacks
    if not stacks:
        return None
    if len(stacks) > 1:
        raise LenetError(
            f"{path} has pictures in both {stacks[0]!r} and {stacks[1]!r}; "
            "name the arrays x_train, y_train, x_test and y_test"
        )
    origin = f"{path}, {stacks[0]}" if is_one_of_several else str(path)
    pictures = as_pictures(arrays[stacks[0]], origin)
    part = Part(origin, pictures, None, rows=range(1, len(pictures) + 1))
    if not labels:
        return part
    name = _label_array(list(labels), wanted, path)
    if len(labels[name]) != len(part):
        raise LenetError(
            f"{origin} has {len(part):,} pictures but {len(labels[name]):,} labels; "
            "save arrays that belong together"
        )
    names = {str(number): name for number, name in enumerate(classes)}
    if set(labels[name]) <= set(names):
        named = [names[label] for label in labels[name]]
        return replace(part, labels=named, classes=classes, label_column=name)
    written = as_written(arrays[name].ravel().tolist())
    return replace(part, labels=labels[name], label_column=name, written=written)


def _labels(array: np.ndarray) -> list[str] | None:
    if array.ndim == 1 or array.shape[1:] == (1,):
        return class_names(array.ravel())
    if array.ndim == 2 and array.dtype.kind in "buif" and array.size:
        is_one_hot = (array.max(1) == 1).all() and (np.count_nonzero(array, axis=1) == 1).all()
        return class_names(array.argmax(1)) if is_one_hot else None
    return None


def _label_array(names: list[str], wanted: str | None, path: Path) -> str:
    def words(name: str) -> list[str]:
        return [word for word in re.findall(r"[a-z0-9]+", name.lower()) if not split_of(word)]

    if wanted is None:
        found = [name for name in names if any(map(LABEL.fullmatch, words(name)))] or names
    else:
        found = [name for name in names if words(name) == words(wanted)]
    if len(found) != 1:
        choice = " or ".join((found or names)[:4])
        raise LenetError(
            f"the labels of {path} could be {choice}; say which with {setting('label_column')}"
        )
    return found[0]
