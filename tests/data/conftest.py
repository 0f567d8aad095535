import gzip
import struct

import numpy as np
import pytest
from PIL import Image, ImageDraw

from lenet.data.dataset import joined
from lenet.data.sources import open_dataset
from lenet.errors import LenetError

SHAPES = {
    "ring": lambda pen, x: pen.ellipse((x, 10, x + 30, 42), outline=0, width=4),
    "peak": lambda pen, x: pen.line((x, 42, x + 15, 10, x + 30, 42), fill=0, width=4),
    "cup": lambda pen, x: pen.line((x, 10, x + 15, 42, x + 30, 10), fill=0, width=4),
}


@pytest.fixture
def write_idx():
    def write(path, values, dtype="u1"):
        values = np.asarray(values).astype(dtype)
        values = values[:, 0] if values.ndim == 4 and values.shape[1] == 1 else values
        code = {"u1": 0x08, ">i4": 0x0C, ">f4": 0x0D, ">f8": 0x0E}[dtype]
        content = struct.pack(f">HBB{values.ndim}I", 0, code, values.ndim, *values.shape)
        content += values.tobytes()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(gzip.compress(content, 1) if path.suffix == ".gz" else content)
        return path

    return write


@pytest.fixture
def write_pair(write_idx):
    def write(folder, stem, pictures, labels, joint="-", suffix=""):
        write_idx(folder / f"{stem}-labels{joint}idx1-ubyte{suffix}", labels)
        return write_idx(folder / f"{stem}-images{joint}idx3-ubyte{suffix}", pictures)

    return write


@pytest.fixture
def write_csv():
    def write(path, samples):
        rows = np.column_stack([samples.labels, samples.pictures.flatten(1)])
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(",".join(map(str, row)) + "\n" for row in rows.tolist()))
        return path

    return write


@pytest.fixture
def draw_class():
    def draw(folder, shape, count):
        folder.mkdir(parents=True)
        for number in range(count):
            picture = Image.new("L", (72, 56), 240)
            SHAPES[shape](ImageDraw.Draw(picture), 8 + 2 * number)
            picture.save(folder / f"{number}.{'JPG' if number % 2 else 'png'}")

    return draw


@pytest.fixture
def refusal():
    """The one line with which a source is refused."""

    def refuse(source, **settings):
        with pytest.raises(LenetError) as error:
            open_dataset(source, **settings)
        assert str(error.value).isprintable()
        return str(error.value)

    return refuse


@pytest.fixture
def digits(mnist):
    """Forty samples, with every class among the first thirty."""
    return mnist.train[20:60]


@pytest.fixture
def write_pictures():
    """Saves each sample under a name such as "{label}/{number}.png", and returns the names."""

    def write(folder, samples, pattern="{label}/{number}.png"):
        names = []
        for number, sample in enumerate(samples):
            names.append(pattern.format(label=int(sample.labels), number=number))
            (folder / names[-1]).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(sample.pictures[0].numpy()).save(folder / names[-1])
        return names

    return write


@pytest.fixture
def holds():
    """Whether a data set has exactly these digits under their right names, split by split.

    One argument stands for all the splits together, and three for train, validation and test.
    """

    def content(samples, classes):
        names = [classes[label] for label in samples.labels.tolist()]
        return sorted(zip(names, samples.pictures.tolist(), strict=True))

    def check(dataset, *expected):
        found = {
            1: [joined(dataset.train, dataset.test)],
            2: [dataset.train, dataset.test],
            3: [dataset.train, dataset.validation, dataset.test],
        }[len(expected)]
        same = [content(s, dataset.classes) for s in found] == [
            content(s, "0123456789") for s in expected
        ]
        return same and dataset.held_out == (len(expected) == 1)

    return check
