"""Finding picture files, and decoding one whatever its format, depth and orientation."""

import io
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple, TypeAlias

import numpy as np
import pillow_heif
import torch
from numpy.typing import ArrayLike
from PIL import Image, ImageOps
from PIL.ImageSequence import Iterator as Frames

from lenet.errors import LenetError, printable

pillow_heif.register_heif_opener()

FORMATS = ("PNG", "JPEG", "HEIF", "WEBP", "TIFF", "BMP", "GIF", "PPM")
SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jfif", ".heic", ".heif"),
    *(".webp", ".tif", ".tiff", ".bmp", ".gif", ".pgm", ".ppm", ".pbm", ".pnm"),
)
MAX_PIXELS = 80_000_000
MAX_PAGES = 10_000
ORIENTATION = 0x0112  # the EXIF tag; values above 4 swap width and height
SUBFILE_TYPE = 254  # the TIFF tag whose lowest bit marks a thumbnail
DAMAGED = "is damaged or is no picture; give a PNG, JPEG, HEIC, WebP, TIFF, BMP, GIF, PGM or PPM"

Source: TypeAlias = str | os.PathLike[str] | bytes | IO[bytes] | Image.Image | ArrayLike


class Page(NamedTuple):
    number: int  # counted from 0
    shape: tuple[int, int, int]  # channels, rows and columns, upright


def files_in(folder: Path) -> list[Path]:
    """At any depth, in order, without hidden files and the folders of runs. A file has none."""
    files, visited = [], set()
    # A folder in an archive is no Path, and walks itself.
    walk = os.walk(folder, followlinks=True) if isinstance(folder, Path) else folder.walk()
    for parent, subfolders, names in walk:
        real = os.path.realpath(parent)
        if real in visited or any(name.startswith("events.out.tfevents") for name in names):
            subfolders.clear()
            continue
        visited.add(real)
        subfolders[:] = sorted(n for n in subfolders if not n.startswith((".", "__MACOSX")))
        files += [type(folder)(parent, name) for name in sorted(names) if not name.startswith(".")]
    return files


def pictures_in(folder: Path) -> list[Path]:
    return sorted(file for file in files_in(folder) if file.suffix.lower() in SUFFIXES)


def open_picture(source: Source) -> Image.Image:
    """To search for ink in: upright and opaque, in mode L or RGB."""
    values = values_of(source)
    values = values if values.dtype == np.uint8 else _eight_bits(values)
    return Image.fromarray(values[0] if len(values) == 1 else values.transpose(1, 2, 0))


def values_of(source: Source, page: int | None = None, name: str | None = None) -> np.ndarray:
    """(1 or 3 channels, rows, columns), upright and opaque, with the numbers that `source` holds.

    That is a path, a file, its bytes or pixels. A file of several pages needs the number of one.
    `name` stands for the file in messages.
    """
    if hasattr(source, "read"):
        source = source.read()
    name = name or (os.fspath(source) if isinstance(source, str | os.PathLike) else "the picture")
    with explained(name, DAMAGED):
        if isinstance(source, Image.Image):
            return _plain(source, name)
        if not isinstance(source, str | os.PathLike | bytes):
            return _from_array(source, name)
        with _open(source) as picture:
            if page is None and len(pages := _pages(picture, name)) > 1:
                raise LenetError(
                    f"{name} has {len(pages)} pages; give one page at a time, "
                    "or read them all with lenet predict"
                )
            if picture.format == "TIFF":  # a HEIC opens at its primary picture, wherever that is
                picture.seek(page or 0)
            return _plain(picture, name)


def pages_of(source: os.PathLike[str] | bytes, name: str) -> list[Page]:
    """From the headers alone."""
    with explained(name, DAMAGED), _open(source) as picture:
        return _pages(picture, name)


def _pages(picture: Image.Image, name: str) -> list[Page]:
    """Only a TIFF has several. The other formats' further frames are animation or depth."""
    pages: list[Page] = []
    for number, frame in enumerate(Frames(picture) if picture.format == "TIFF" else [picture]):
        if number == MAX_PAGES:
            raise LenetError(f"{name} has more than {MAX_PAGES:,} pages; divide it")
        if pages and frame.tag_v2.get(SUBFILE_TYPE, 0) & 1:  # type: ignore[attr-defined]
            continue
        is_turned = frame.format in ("JPEG", "MPO") and frame.getexif().get(ORIENTATION, 1) > 4
        rows, columns = frame.size if is_turned else (frame.height, frame.width)
        pages.append(
            Page(number, (1 if Image.getmodebase(frame.mode) == "L" else 3, rows, columns))
        )
    return pages


@contextmanager
def explained(name: object, damage: str = "") -> Iterator[None]:
    """What goes wrong while `name` is read becomes one printable line.

    A decoder may raise almost anything on a damaged file, so `damage` is said of any other error.
    """
    try:
        yield
    except LenetError as error:
        raise type(error)(printable(str(error))) from error.__cause__
    except Exception as error:
        if isinstance(error, MemoryError):
            problem = f"{name} does not fit in memory; give fewer or smaller pictures"
        elif isinstance(error, OSError) and (error.filename or not damage):
            problem = f"{error.filename or name}: {error.strerror or error}; check the path"
        elif isinstance(error, Image.DecompressionBombError):
            problem = str(_too_large(name))
        elif damage:
            problem = f"{name} {damage}"
        else:
            raise
        raise LenetError(printable(problem)) from error


def _open(source: str | os.PathLike[str] | bytes) -> Image.Image:
    file = io.BytesIO(source) if isinstance(source, bytes) else os.fspath(source)
    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        return Image.open(file, formats=FORMATS)  # reads the header only


def _too_large(name: object) -> LenetError:
    return LenetError(f"{name} has more than {MAX_PIXELS // 10**6} megapixels; crop or shrink it")


def _plain(picture: Image.Image, name: str) -> np.ndarray:
    if picture.width * picture.height > MAX_PIXELS:
        raise _too_large(name)
    if 0 in picture.size:
        raise LenetError(f"{name} has no pixels; give one that shows some writing")
    picture = ImageOps.exif_transpose(picture)
    if picture.mode.startswith(("I", "F")):  # Pillow's own conversion would clip at 255
        values = np.array(picture, np.float32 if picture.mode == "F" else np.int32)
        return _finite(values[None], name)
    mode = "L" if Image.getmodebase(picture.mode) == "L" else "RGB"
    picture = _opaque(picture.convert("RGBA")) if picture.has_transparency_data else picture
    return np.atleast_3d(np.array(picture.convert(mode))).transpose(2, 0, 1)


def as_array(source: object) -> np.ndarray:
    if isinstance(source, torch.Tensor):  # NumPy takes no gradient, GPU or bfloat16
        return (source.float() if source.dtype == torch.bfloat16 else source).numpy(force=True)
    return np.asarray(source)


def narrowed(values: np.ndarray) -> np.ndarray:
    """The same numbers as uint8, int32, float32 or float64. Only integers become integers."""
    if values.dtype.kind in "bf":
        return values.astype(np.float64 if values.itemsize > 4 else np.float32, copy=False)
    if values.dtype == np.uint8 or (values.min() >= 0 and values.max() <= 255):
        return values.astype(np.uint8, copy=False)
    fits = values.min() > -(2**31) and values.max() < 2**31
    return values.astype(np.int32 if fits else np.float64, copy=False)


def _from_array(source: object, name: str) -> np.ndarray:
    pixels = as_array(source)
    while pixels.ndim > 2 and len(pixels) == 1:
        pixels = pixels[0]
    depth = len(pixels) if pixels.ndim == 3 else 0
    if depth and (depth <= 4 < pixels.shape[2] or depth == 3 != pixels.shape[2]):
        pixels = pixels.transpose(1, 2, 0)  # torch puts the channels first
    is_picture = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] <= 4)
    if not (is_picture and pixels.size and pixels.dtype.kind in "buif"):
        raise LenetError(
            f"an array of shape {pixels.shape} is no picture; give (height, width), "
            "with up to 4 channels first or last"
        )
    if pixels.shape[0] * pixels.shape[1] > MAX_PIXELS:
        raise _too_large("the array")
    pixels = narrowed(_finite(pixels, name))
    if pixels.ndim == 3 and pixels.shape[2] in (2, 4):  # the last channel is the opacity
        pixels = pixels if pixels.dtype == np.uint8 else _eight_bits(pixels)
        return _plain(Image.fromarray(pixels), name)
    return np.array(np.atleast_3d(pixels)).transpose(2, 0, 1)


def _finite(values: np.ndarray, name: str) -> np.ndarray:
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        raise LenetError(f"{name} holds values that are not finite; replace them with numbers")
    return values


def _eight_bits(pixels: np.ndarray) -> np.ndarray:
    """Nothing says whether white is 1, 255, 4095 or 65535, so the brightest pixel is white."""
    values = pixels.astype(np.float32)
    values -= min(0, values.min())
    return (values * (255 / (values.max() or 1))).round().astype(np.uint8)


def _opaque(picture: Image.Image) -> Image.Image:
    """What is transparent is paper, whichever colour the file hides there."""
    alpha = picture.getchannel("A")
    opacity = np.asarray(alpha)
    shown = np.asarray(picture.convert("L"))[opacity > opacity.max() // 2]
    level = int(np.median(shown)) if shown.size else 0
    if shown.size < 0.7 * opacity.size or np.ptp(shown) < 8:  # what shows is the ink itself
        level = 255 if level < 160 else 0
    paper = Image.new("RGB", picture.size, (level,) * 3)
    paper.paste(picture, mask=alpha)
    return paper
