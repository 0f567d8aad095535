"""From the value of `--data` to a data set."""

from pathlib import Path

from lenet.data.dataset import Dataset
from lenet.data.idx import read_idx_folder
from lenet.errors import LenetError

MNIST = Path(__file__).parent / "mnist"


def open_dataset(source: str) -> Dataset:
    if source == "mnist":
        return read_idx_folder(MNIST, source)
    path = Path(source).resolve()
    if not path.is_dir():
        raise LenetError(f"{source} is not a folder; give mnist or a folder of IDX files")
    return read_idx_folder(path, str(path))
