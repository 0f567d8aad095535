"""Every way of storing a picture gives the same reading, and a bad one gives one clear line."""

import io
import struct
import tempfile
import zlib

import numpy as np
import pytest
import torch
from PIL import Image

import lenet
from lenet.data.picture_files import SUFFIXES, open_picture
from lenet.errors import LenetError
from tests.reading.pages import on_paper, photo, writing

INK = writing("472", (200, 100), 60)
PAGE = photo(on_paper(INK))


def saved(picture, format, **options):
    file = io.BytesIO()
    picture.save(file, format, **options)
    return file.getvalue()


def on_nothing(colour, hidden):
    pixels = np.where(INK[..., None] > 0, colour, hidden).repeat(3, 2)
    return Image.fromarray(np.dstack([pixels, 255 * INK]).astype(np.uint8))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_every_format_is_read(tmp_path, suffix):
    path = tmp_path / f"number{suffix}"
    PAGE.save(path)
    assert lenet.read(path).text == "472"


FORMS = {
    "palette": lambda: saved(PAGE.quantize(16), "PNG"),
    "one bit": lambda: saved(Image.fromarray(INK < 0.5), "TIFF"),
    "CMYK": lambda: saved(PAGE.convert("CMYK"), "JPEG"),
    "16 bits": lambda: saved(Image.fromarray((60000 - 50000 * INK).astype(np.uint16)), "PNG"),
    "black on nothing": lambda: saved(on_nothing(0, hidden=0), "PNG"),
    "white on nothing": lambda: saved(on_nothing(255, hidden=255), "WEBP", lossless=True),
    "PIL image": lambda: PAGE,
    "uint8 array": lambda: np.asarray(PAGE),
    "floats": lambda: INK,
    "booleans": lambda: INK > 0.5,
    "lists": lambda: INK.tolist(),
    "standardised tensor": lambda: (torch.tensor(INK)[None, None] - 0.13) / 0.31,
    "tensor with a gradient": lambda: torch.tensor(INK, dtype=torch.bfloat16, requires_grad=True),
    "open file": lambda: io.BytesIO(saved(PAGE, "PNG")),
    "channels first": lambda: np.asarray(PAGE).transpose(2, 0, 1),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_pixels_is_read(form):
    reading = lenet.read(FORMS[form]())
    assert (reading.text, reading.rejected) == ("472", False)


@pytest.mark.parametrize(("orientation", "degrees"), [(3, 180), (6, 90), (8, 270)])
def test_exif_rotation_is_obeyed(orientation, degrees):
    exif = Image.Exif()
    exif[0x0112] = orientation
    assert lenet.read(saved(PAGE.rotate(degrees, expand=True), "JPEG", exif=exif)).text == "472"


@pytest.mark.parametrize("side", [9000, 60000])
def test_a_huge_picture_is_refused_by_its_header(side):
    """The file has no pixels to match, so decoding it would have called it damaged."""
    file = bytearray(saved(PAGE, "PNG"))
    file[16:24] = struct.pack(">II", side, side)
    file[29:33] = struct.pack(">I", zlib.crc32(file[12:29]))
    with pytest.raises(LenetError, match="more than 80 megapixels"):
        lenet.read(bytes(file))


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (b"", "no picture"),
        (saved(PAGE, "PNG")[:300], "damaged"),
        ("missing.png", "missing.png: No such file"),
        (np.zeros(784), r"shape \(784,\)"),
        (np.zeros((10, 28, 28)), r"shape \(10, 28, 28\)"),
        (np.full((28, 28), np.nan), "not finite"),
    ],
    ids=["empty", "truncated", "missing", "flat", "batch", "NaN"],
)
def test_bad_input_is_explained(source, cause):
    with pytest.raises(LenetError, match=cause):
        lenet.read(source)


def test_a_temporary_file_is_an_open_file():
    with tempfile.NamedTemporaryFile() as file:
        PAGE.save(file, "PNG")
        file.seek(0)
        assert lenet.read(file).text == "472"


def test_several_pages_are_never_read_as_one():
    with pytest.raises(LenetError, match="has 2 pages"):
        lenet.read(saved(PAGE, "TIFF", save_all=True, append_images=[PAGE]))


def test_a_heic_of_several_pictures_gives_its_primary_one(tmp_path):
    first, primary = Image.new("L", (64, 64)), Image.new("L", (80, 64))
    first.save(tmp_path / "a.heic", save_all=True, append_images=[primary], primary_index=1)
    assert open_picture(tmp_path / "a.heic").size == primary.size
