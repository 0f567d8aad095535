import gzip
import struct

import numpy as np
import pytest
from PIL import Image, ImageDraw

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
        code = {"u1": 0x08, ">i4": 0x0C}[dtype]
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

    def refuse(source):
        with pytest.raises(LenetError) as error:
            open_dataset(str(source))
        assert "\n" not in str(error.value)
        return str(error.value)

    return refuse
