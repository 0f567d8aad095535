import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont, ImageOps

from lenet.pictures.strip import MAX_WIDTH, MIN_WIDTH, strip_of


def field(text="4072", size=(160, 48), at=(20, 4), paper=230, ink=40):
    picture = Image.new("L", size, paper)
    ImageDraw.Draw(picture).text(at, text, ink, ImageFont.load_default(36))
    return picture


def difference(one, other):
    width = min(one.shape[1], other.shape[1])
    return np.abs(one[:, :width].astype(int) - other[:, :width]).mean()


@pytest.mark.parametrize("text", ["4072", "1"])
def test_the_ink_is_light_whichever_way_round_the_picture_is(text):
    picture = field(text, paper=255, ink=0)
    strip = strip_of(picture)
    assert strip.dtype == np.uint8
    assert np.median(strip) == 0 and strip.max() == 255
    assert np.array_equal(strip, strip_of(ImageOps.invert(picture)))


def test_faint_ink_and_a_shadow_make_no_difference():
    shaded = np.asarray(field(ink=180)) * np.where(np.arange(160) < 120, 1, 0.5)
    assert difference(strip_of(Image.fromarray(shaded.astype(np.uint8))), strip_of(field())) < 3


def test_small_writing_fills_the_strip_despite_a_frame():
    picture = field(size=(240, 150), at=(40, 85))
    ImageDraw.Draw(picture).rectangle((3, 3, 236, 146), outline=0, width=2)
    strip = strip_of(picture)
    rows = np.flatnonzero(strip[:, 20:-20].max(1) > 128)
    assert rows[0] > 1 and rows[-1] < 30 and len(rows) > 19


def test_the_grain_of_blank_paper_is_not_taken_for_ink():
    grain = np.random.default_rng(0).normal(200, 1.5, (40, 120))
    assert strip_of(Image.fromarray(grain.astype(np.uint8))).max() < 128


@pytest.mark.parametrize("size", [(1, 1), (1, 900), (2, 3), (50_000, 4), (40, 40)])
def test_any_size_gives_a_strip_of_bounded_width(size):
    rows, columns = strip_of(Image.new("RGB", size, "white")).shape
    assert rows == 32 and MIN_WIDTH <= columns <= MAX_WIDTH
