"""The cropped digits of Street View House Numbers, in their MATLAB files."""

from pathlib import Path

from scipy.io import loadmat

from lenet.data.labels import class_names
from lenet.data.part import Part, Request, split_of
from lenet.errors import LenetError
from lenet.models import DIGITS


def read(path: Path, request: Request) -> list[Part]:
    with path.open("rb") as file:
        try:
            arrays = loadmat(file, variable_names=["X", "y"])
            pictures = arrays["X"].transpose(3, 2, 0, 1)
            labels = arrays["y"].reshape(len(pictures)) % 10  # the digit 0 has the label 10
        except Exception as error:  # SciPy raises many kinds on a damaged file
            raise LenetError(f"{path} is damaged or is not SVHN; get a new copy") from error
    return [Part(str(path), pictures, class_names(labels), split_of(path.name), DIGITS)]
