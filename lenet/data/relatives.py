"""MNIST's relatives. They share its file names, and nothing in the files names their classes."""

import re
from dataclasses import dataclass
from string import ascii_lowercase, ascii_uppercase, digits

from torch import Tensor

from lenet.data.dataset import Samples
from lenet.errors import LenetError


@dataclass(frozen=True)
class Relative:
    name: str
    pattern: str  # found in the name of its files or of their folder
    classes: tuple[str, ...]
    openings: tuple[str, ...] = ()  # the first labels of its training set and of its test set
    transposed: bool = False
    first_label: int = 0

    def upright(self, pictures: Tensor, labels: Tensor, where: object) -> Samples:
        labels = labels - self.first_label
        if labels.min() < 0 or labels.max() >= len(self.classes):
            raise LenetError(
                f"{where} is named like {self.name} but has labels outside {self.first_label} to "
                f"{self.first_label + len(self.classes) - 1}; rename it if it is other data"
            )
        return Samples(pictures.mT.contiguous() if self.transposed else pictures, labels)


def _emnist(split: str, characters: str, first_label: int = 0) -> Relative:
    return Relative(f"EMNIST {split}", f"emnist.{split}", tuple(characters), (), True, first_label)


CLOTHES = (
    *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
    *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
)
HIRAGANA = ("o", "ki", "su", "tsu", "na", "ha", "ma", "ya", "re", "wo")
MERGED = digits + ascii_uppercase + "abdefghnqrt"  # the other small letters look like capitals

MNIST = Relative("MNIST", "mnist", tuple(digits), ("5041921314353617", "7210414959069015"))
RELATIVES = (
    _emnist("byclass", digits + ascii_uppercase + ascii_lowercase),
    _emnist("bymerge", MERGED),
    _emnist("balanced", MERGED),
    _emnist("letters", ascii_lowercase, first_label=1),
    _emnist("digits", digits),
    _emnist("mnist", digits),
    Relative(
        "Fashion-MNIST",
        r"fashion.?mnist|\bfmnist|^fashion$",
        CLOTHES,
        ("9003027255095579", "9211614657457341"),
    ),
    Relative("KMNIST", r"\bkmnist|kuzushiji.?mnist", HIRAGANA),
)


def recognise(labels: Tensor, *names: str) -> Relative | None:
    """By the first labels, which outlast renaming; or else by the names, the nearest first."""
    opening = "".join(map(str, labels[:16].tolist()))
    by_labels = [relative for relative in (MNIST, *RELATIVES) if opening in relative.openings]
    by_name = [r for name in names for r in RELATIVES if re.search(r.pattern, name.lower())]
    # EMNIST's names also say that the pictures lie on their side, whatever the labels.
    return next(iter([r for r in by_name if r.transposed] + by_labels + by_name), None)
