"""The two compressed text files of USPS digits that torchvision keeps."""

from pathlib import Path

from torchvision import datasets

from lenet.data.labels import class_names
from lenet.data.part import Part, Request
from lenet.errors import LenetError
from lenet.models import DIGITS


def read(path: Path, request: Request) -> list[Part]:
    split = "train" if path.name == "usps.bz2" else "test"
    try:
        usps = datasets.USPS(path.parent, train=split == "train")
    except (OSError, EOFError, ValueError, IndexError):
        raise LenetError(f"{path} is missing or damaged; get a new copy") from None
    if not len(usps):
        raise LenetError(f"{path} holds no samples; get a new copy")
    return [Part(str(path), usps.data[:, None], class_names(usps.targets), split, DIGITS)]
