"""Folders of pictures, with a subfolder for each class, and perhaps one for each split."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from lenet.data.dataset import Picture
from lenet.data.readers.part import SPLITS, Part, in_brief, split_of
from lenet.errors import LenetError
from lenet.wording import setting

LEVELS = ("folder", "subfolder", "path")  # what label_column takes for nested folders
NO_CLASS = re.compile(
    r"(?i)(writer|author|user|person|subject|student|participant|session|batch|page|hsf)[\W_]*\d+"
)
UNSORTED = re.compile(r"(?i)(test(ing)?|val(id|idation)?|unlabell?ed)[-_ ]?(set|data|images)?")

Tree = dict[tuple[str, ...], list[Path]]  # the pictures, by the names of the folders down to them


def read_class_folders(root: Path, pictures: Sequence[Path], level: str | None) -> list[Part]:
    """Nothing if the pictures are not sorted into classes."""
    tree: Tree = defaultdict(list)
    for picture in pictures:
        if names := picture.parts[len(root.parts) : -1]:
            tree[names].append(picture)
    splits = _splits(root, tree)
    outermost = {names[0] for names in splits.get("", ())}
    doubtful = set() if level else set(filter(UNSORTED.fullmatch, outermost))
    if not splits.get("train") and outermost == doubtful:
        return []
    if doubtful:
        raise LenetError(
            f"in {root}, the folder {min(doubtful)} may be a class or not; if it is, give "
            f"{setting('label_column', 'folder')}, and if not, move the classes into a folder "
            "called train"
        )
    return [_part(root, split, own, level) for split, own in splits.items() if own]


def _splits(root: Path, tree: Tree) -> dict[str, Tree]:
    """Each split's tree, from its classes down. A folder called train may also be a class."""
    tree = _unwrapped(tree)
    if all(split_of(names[0]) for names in tree) and all(len(names) == 1 for names in tree):
        return {}
    # For each split, the folders that are named for it, and the tree under each.
    homes: dict[str, dict[tuple[str, ...], Tree]] = {split: {} for split in SPLITS}
    inside = all(len(names) == 2 and split_of(names[1]) for names in tree)  # cat/train, cat/test
    for names, files in tree.items():
        names = names[::-1] if inside else names
        at = next((n for n, name in enumerate(names[:-1]) if split_of(name)), None)
        if at is not None:
            homes[split_of(names[at])].setdefault(names[: at + 1], {})[names[at + 1 :]] = files
    found = {split: own for split, own in homes.items() if own}
    has_classes = any(len(t) > 1 for own in found.values() for t in own.values())
    if not has_classes and len(found) < 2 and not all(split_of(names[0]) for names in tree):
        return {"": tree}
    outside = {names[0] for names in tree if not any(map(split_of, names))}
    if "train" not in found and len(outside) > 1:  # they are classes, and must not be dropped
        return {"": tree}
    for split, own in found.items():
        if len(own) > 1:
            first, second = ("/".join(names) for names in list(own)[:2])
            raise LenetError(
                f"in {root}, both {first} and {second} could be the {split} split; "
                "move one away, or give the folder that holds only one"
            )
    trees = {split: own.popitem()[1] for split, own in found.items()}
    trees = {split: _unwrapped(own) if len(own) > 1 else own for split, own in trees.items()}
    return trees if "train" in trees else {"": trees.get("test") or trees.get("validation", {})}


def _unwrapped(tree: Tree) -> Tree:
    """Without the folders that only wrap all the classes, as unpacking an archive leaves them."""
    while len({names[0] for names in tree}) == 1 and any(len(names) > 1 for names in tree):
        inner = {names[1:]: files for names, files in tree.items() if len(names) > 1}
        if len(inner) < 2:
            break
        tree = inner
    return tree


def _part(root: Path, split: str, tree: Tree, level: str | None) -> Part:
    depth = LEVELS.index(level) if level else _depth_of_classes(root, tree)
    chosen = slice(None) if level == "path" else slice(depth, depth + 1)
    # macOS spells accented names in another way, which would make them other classes elsewhere.
    samples = sorted(
        (file, unicodedata.normalize("NFC", "/".join(names[chosen])))
        for names, files in tree.items()
        if names[chosen]
        for file in files
    )
    if not samples:
        raise LenetError(
            f"the folders in {root} have no subfolders; give {setting('label_column', 'folder')}"
        )
    files, labels = zip(*samples, strict=True)
    pictures = [Picture(str(file), file) for file in files]
    origin = f"the {split} folder of {root}" if split else str(root)
    return Part(origin, pictures, list(labels), split, label_column=level, files=files)


def _depth_of_classes(root: Path, tree: Tree) -> int:
    nested = {names: len(files) for names, files in tree.items() if len(names) > 1}
    outer, inner = (sorted({names[depth] for names in nested}) for depth in (0, 1))
    is_branching = len({names[:2] for names in nested}) > len(outer)
    if not is_branching or sum(nested.values()) <= sum(map(len, tree.values())) / 2:
        return 0
    match [all(map(NO_CLASS.fullmatch, names)) for names in (outer, inner)]:
        case [True, False]:
            return 1
        case [False, True]:
            return 0
    raise LenetError(
        f"the classes in {root} could be the folders ({in_brief(outer)}), their subfolders "
        f"({in_brief(inner)}) or the paths ({in_brief(sorted(map('/'.join, nested)))}); "
        f"give {' or '.join(setting('label_column', n) for n in LEVELS)}"
    )
