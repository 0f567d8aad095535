"""From the cells of a label column to the names of classes."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from statistics import median

import numpy as np

from lenet.data.dataset import MOST_CLASSES
from lenet.data.readers.part import Part
from lenet.errors import LenetError, printable
from lenet.wording import setting

LABEL = re.compile(r"(label|class|target|category|digit)(s|es|id|name)?|y")
MISSING = re.compile(r"|NA|<NA>|NULL|null|[Nn]a[Nn]|NAN|NaT|\\N|(?i:n/a|#n/a|#[a-z/0]+[!?]|-?inf)")
# These are classes among words or signs, but among numbers they mark a gap.
PLACEHOLDER = re.compile(r"(?i)\?+|--+|na|n\.a\.|none|null|nil|missing|tbd")
SUMMARY = re.compile(r"(?i)(grand )?totals?|sum|mean|average")  # the last row of a spreadsheet
MARKUP = re.compile(r"\x1b\[[\d;]*m|</?\w+>|&\w+;")  # of a terminal or a web page


def as_written(values: Iterable[object]) -> list[str]:
    """Texts as they are, and numbers without a needless fraction."""
    cells = values.tolist() if isinstance(values, np.ndarray) else values
    if isinstance(values, np.ndarray) and values.dtype.kind in "iu":
        return list(map(str, cells))
    return list(map(_written, cells))


def _written(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    text = cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)
    return "" if cell is None else text.strip()


def is_one_hot(codes: np.ndarray) -> np.ndarray:
    """For each row."""
    return (codes.max(1) == 1) & (np.count_nonzero(codes, axis=1) == 1)


def class_names(labels: Sequence[str]) -> list[str]:
    """7.0 and 7.000e+00, from a table that was all floats, name the class 7."""
    names = {label: _name(label) for label in set(labels)}
    return list(map(names.__getitem__, labels))


def _name(label: str) -> str:
    text = unicodedata.normalize("NFC", label.strip("\u200b\ufeff").strip())
    if re.fullmatch(r"-?\d+([.,]\d+|([.,]\d*)?[eE][+-]\d+)", text):
        number = float(text.replace(",", "."))
        return str(int(number)) if number.is_integer() else text
    return unicodedata.normalize("NFKC", text) if text.isdecimal() else text  # full-width digits


def with_class_names(part: Part, classes: Sequence[str]) -> Part:
    """With the classes that its file lists, if the labels are their numbers or their names."""
    names, labels = {str(n): name for n, name in enumerate(classes)}, set(part.labels or ()) - {""}
    if not labels or len(set(classes)) < len(classes):
        return part
    if labels <= set(names):
        part = replace(part, labels=[names.get(label, "") for label in part.labels or ()])
    return replace(part, classes=tuple(classes)) if labels <= {*names, *classes} else part


def in_order(names: Iterable[str]) -> list[str]:
    """The distinct names, with 2 before 10."""

    def key(name: str) -> tuple[list[str], str]:
        return [part.zfill(20) if part.isdecimal() else part for part in words(name)], name

    words = re.compile(r"(\d+)").split
    return sorted(set(names), key=key)


def check_labels(source: str, parts: Sequence[Part], count: int) -> None:
    """Refuses a gap, a slip of the keyboard or row numbers, which would become classes."""
    problems = _problems(Counter(name for part in parts for name in part.labels or ()))
    for part in parts:
        # Names of folders, and classes that the file lists, are never refused.
        if problems and part.labels and part.rows is not None:
            for index, name in enumerate(part.labels):
                if name in problems and name not in part.classes:
                    raise part.refusal(index, f"the label {problems[name]}")
    if count > MOST_CLASSES:
        raise LenetError(
            f"{source} has {count:,} classes, and the limit is {MOST_CLASSES:,}; "
            f"if the labels are row numbers, give {setting('label_column')}"
        )
    known = {name for part in parts if part.split == parts[0].split for name in part.labels or ()}
    if len(parts) == 1 and parts[0].label_column and len(known) > max(20, 0.9 * len(parts[0])):
        raise LenetError(
            f"nearly every sample of {source} has a label of its own, as if those were row numbers "
            f"or names; add a column of classes, or say which it is with {setting('label_column')}"
        )
    for part in parts:
        strange = [name for name in part.labels or () if name not in known]
        if len(strange) > len(part) / 2:
            raise LenetError(
                f"most labels of {part.origin}, such as {strange[0][:40]!r}, are not among those "
                f"of {parts[0].origin}; name the classes alike, or move it away if it has no labels"
            )


def _problems(counts: Counter[str]) -> dict[str, str]:
    numbers = {name: n for name, n in counts.items() if re.fullmatch(r"\d{1,18}", name)}
    is_numbered = sum(numbers.values()) >= 0.75 * counts.total()
    typical = median(counts.values())
    rare = max(1, typical / 50)
    highest = max((int(name) for name, n in numbers.items() if n > rare), default=None)
    usual = {_canonical(name): name for name, _ in reversed(counts.most_common())}
    problems, has_one_word = {}, len(counts) == len(numbers) + 1
    if has_one_word and len(numbers) > 2 and "-1" in counts:  # -1, 0 and 1 are three classes
        problems["-1"] = "is missing ('-1')"
    for name, count in counts.items():
        is_only_word = has_one_word and len(numbers) > 1 and name not in numbers
        if MISSING.fullmatch(name) or (is_only_word and PLACEHOLDER.fullmatch(name)):
            problems[name] = f"is missing ({name!r})" if name else "is missing"
        elif 3 * count < counts[other := usual[_canonical(name)]]:
            problems[name] = f"{name[:40]!r} is {other[:40]!r} in other rows"
        elif count <= rare < typical / 3 and printable(name) != name:
            problems[name] = f"{name[:40]!r} holds a control character"
        elif count <= rare < typical / 3 and SUMMARY.fullmatch(name):
            problems[name] = f"{name!r} is that of a summary, and no class"
        elif is_numbered and count <= rare:
            is_far = name in numbers and highest is not None and int(name) > 10 * highest + 10
            if name not in numbers or (is_far and len(numbers) < counts.total() / 2):
                problems[name] = f"{name[:40]!r} is unlike the numbers in the other rows"
    return problems


def _canonical(name: str) -> str:
    """Equal for two spellings of one label. But a is not A, and -100 is not 100."""
    if name.isdecimal():
        return name.lstrip("0")
    words = re.findall(r"[^\W_]+", MARKUP.sub("", unicodedata.normalize("NFKC", name)).casefold())
    letters = "".join(words)
    return " ".join(words) if len(letters) > 2 and not letters.isdecimal() else name
