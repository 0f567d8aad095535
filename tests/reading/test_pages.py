"""The bundled weights, on clear writing as people really photograph and draw it.

Only the text is asked for: how sure the reader is of it changes whenever the weights do.
"""

import io
from itertools import cycle, pairwise

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image, ImageDraw
from scipy import ndimage

import lenet
from lenet.pictures.ink import find_ink
from lenet.pictures.marks import cropped
from lenet.pictures.paper import resized
from lenet.reading.layout import lines_of
from tests.reading.pages import BLUE, CONDITIONS, CREAM, on_paper, photo, writing

scan = CONDITIONS["scan"]


def text_of(picture):
    return lenet.read(picture).text


@pytest.mark.parametrize("condition", CONDITIONS)
def test_a_number_is_read_under_every_condition(condition):
    assert text_of(CONDITIONS[condition](writing("3052", (320, 240), 74))) == "3052"


@pytest.mark.parametrize("condition", CONDITIONS)
def test_an_empty_page_is_rejected_under_every_condition(condition):
    assert lenet.read(CONDITIONS[condition](np.zeros((180, 240), np.float32))).rejected


@pytest.mark.parametrize("shape", [(1, 1), (1, 300), (300, 1), (28, 28), (200, 300)])
@pytest.mark.parametrize("level", [0, 255])
def test_a_blank_has_no_ink(shape, level):
    reading = lenet.read(np.full(shape, level, np.uint8))
    assert (reading.text, reading.reason) == ("", "no ink")


@pytest.mark.parametrize("shape", [(28, 28), (200, 300), (3, 200), (200, 3), (3000, 40)])
def test_noise_is_rejected(shape):
    assert lenet.read(np.random.default_rng(0).random(shape)).rejected


def test_things_that_are_no_digits_are_rejected():
    for text in ("X", "=", "WAX"):
        assert lenet.read(scan(writing(text))).rejected


SYMBOLS = ["$45", "(120)", "2^3", "&8", "7*2", "12?", "6%", "[30]", "5\\4"]
FONTS = cycle(["DejaVuSans", "DejaVuSerif", "STIXGeneral"])


@pytest.mark.parametrize(("text", "font"), list(zip(SYMBOLS, FONTS, strict=False)))
def test_a_printed_symbol_is_not_accepted_as_a_digit(text, font):
    assert lenet.read(scan(writing(text, (200, 70), 44, font))).rejected


@pytest.mark.parametrize(
    ("lights", "text"), [("acdefg acdfg abcdfg abcdef", "6590"), ("abc bc", "71")]
)
def test_a_seven_segment_display(lights, text):
    ends = [(0, 0), (1, 0), (1, 1), (1, 2), (0, 2), (0, 1), (0, 0)]
    bars = dict(zip("abcdefg", [*pairwise(ends), ((0, 1), (1, 1))], strict=True))
    display = Image.new("L", (230, 90))
    for place, lit in enumerate(lights.split()):
        for bar in lit:
            start, end = np.array(bars[bar]) * 30 + (20 + 52 * place, 15)
            inset = (end - start) / 9
            ImageDraw.Draw(display).line([*start + inset, *end - inset], 255, 6)
    assert text_of(scan(np.asarray(display) / 255)) == text


@pytest.mark.parametrize(("dark", "faint"), [(" 205", "-   "), ("20 5", "  . ")])
def test_a_faint_sign_is_read_or_rejects_the_number(dark, faint):
    inks = [writing(text, (200, 60), 44, "DejaVuSansMono") for text in (dark, faint)]
    reading = lenet.read(scan(inks[0] + 0.25 * inks[1]))
    assert reading.rejected or faint.strip() in reading.text


def test_a_solid_disc_is_rejected():
    disc = 1.0 * (np.hypot(*(np.indices((200, 200)) - 100)) < 50)
    assert lenet.read(scan(disc)).rejected


@pytest.mark.parametrize("side", [28, 200])
def test_a_textured_patch_is_not_sliced_into_1s(side):
    for seed in range(2):
        texture = np.random.default_rng(seed).uniform(0.4, 1, (22, 18))
        assert lenet.read(resized(np.pad(texture, ((3, 3), (5, 5))), side, side)).rejected


@pytest.mark.parametrize("font", ["DejaVuSans", "DejaVuSans-Bold", "DejaVuSans-Oblique"])
def test_thin_and_thick_pens(font):
    assert text_of(scan(writing("0123456789", (600, 120), 70, font))) == "0123456789"


@pytest.mark.parametrize("text", ["0", "7", "8", "1520"])
@pytest.mark.parametrize("condition", ["scan", "white on black"])
def test_writing_that_is_cropped_to_its_ink(text, condition):
    assert text_of(CONDITIONS[condition](cropped(writing(text, height=150)))) == text


@pytest.mark.parametrize("margins", [(3, 90, 90, 90), (90, 90, 3, 90), (90, 90, 90, 0), (3,) * 4])
def test_digits_at_the_edge_are_not_taken_for_clutter(margins):
    ink = np.pad(cropped(writing("2345\n6789")), np.reshape(margins, (2, 2)))
    assert text_of(scan(ink)) == "2345\n6789"


@pytest.mark.parametrize("size", [(480, 360), (400, 128)], ids=["page", "field"])
@pytest.mark.parametrize(
    ("shade", "scale", "at"),
    [(0.14, 1, 0.2), (1, 0.26, 0.2), (1, 1, 0)],
    ids=["pale", "small", "cut"],
)
def test_a_line_that_is_passed_over_rejects_the_reading_and_has_its_box(size, shade, scale, at):
    other = writing("918", size, round(50 * scale), at=(0.5, at))
    reading = lenet.read(scan(writing("2047", size, 50, at=(0.5, 0.7)) + shade * other))
    first, second = reading.lines
    assert (reading.rejected, first.reason, second.text) == (True, "passed over", "2047")
    assert first.box == pytest.approx(Image.fromarray(other > 0.5).getbbox(), abs=2)


@pytest.mark.parametrize(
    ("inked", "pale"),
    [
        (writing("20 75", font="DejaVuSansMono"), writing("4", font="DejaVuSansMono")),
        (writing("2047", height=30, at=(0.5, 0.8)), writing("918", at=(0.5, 0.3))),
        (writing("20", (400, 70), 50, at=(0.2, 0.5)), writing("93", (400, 70), 50, at=(0.8, 0.5))),
        (writing("20", (1600, 1000), 60, at=(0.2, 0.2)), writing("93", (1600, 1000), 60)),
    ],
    ids=["between", "larger", "beside", "far away"],
)
def test_pale_writing_is_never_dropped_in_silence(inked, pale):
    reading = lenet.read(scan(inked + 0.12 * pale))
    assert reading.reason == "passed over"


def test_the_feet_of_the_cell_above_are_no_line():
    feet = writing("918", (200, 80), 50, at=(0.5, -0.12))
    assert text_of(scan(feet + writing("2047", (200, 80), 50, at=(0.5, 0.6)))) == "2047"


def test_a_lone_digit_in_a_corner():
    assert text_of(scan(np.pad(cropped(writing("5")), (3, 400)))) == "5"


@pytest.mark.parametrize("condition", ["scan", "hard shadow"])
@pytest.mark.parametrize(
    ("digit", "margins"),
    [
        ("3", (60, 60, 0, 200)),
        ("7", (0, 120, 100, 100)),  # its bar lies along the edge, as a shadow might
        ("2", (120, 0, 100, 100)),
        ("1", (120, 0, 100, 100)),
        ("6", (0, 120, 200, 0)),
        ("8", (0, 0, 100, 100)),
    ],
)
def test_a_lone_digit_that_touches_the_edge(digit, margins, condition):
    ink = np.pad(cropped(writing(digit)), np.reshape(margins, (2, 2)))
    assert text_of(CONDITIONS[condition](ink)) == digit


@pytest.mark.parametrize("ends", [(30, 0, 50, 300), (0, 90, 40, 0), (2, 100, 2, 200)])
def test_a_crease_or_a_scrap_of_border_is_not_a_lone_1(ends):
    crease = Image.new("L", (400, 300))
    ImageDraw.Draw(crease).line(ends, 255, 5)
    assert lenet.read(scan(np.asarray(crease) / 255)).reason == "no ink"


@pytest.mark.parametrize("text", ["-20.5", "14/03", "9:45"])
def test_signs_are_read(text):
    assert text_of(scan(writing(text, (200, 60), 44))) == text


@pytest.mark.parametrize(("side", "width"), [(1, 20), (-1, 20), (1, 45), (-1, 45)])
def test_a_small_pale_number_beside_a_scans_black_edge(side, width):
    rows, columns = np.indices((600, 240))
    edge = width + rows / 60 + 2 * np.sin(rows / 40)
    beneath = (abs(columns - edge - 9) < 1) * (np.sin(rows / 17) > -0.5)  # the next page's edge
    margin = np.maximum(columns < edge, 0.6 * beneath)[:, ::side]
    number = 0.2 * writing("52", (240, 600), 30, at=(0.5, 0.1))
    assert text_of(scan(np.maximum(margin, number))) == "52"
    assert lenet.read(scan(margin)).rejected


def test_a_plain_1_in_a_list_at_the_side_is_no_scrap_of_an_edge():
    ink = writing("204\n\n953", height=50, at=(0.2, 0.5))
    ink[162:198, 60:65] = 1
    assert text_of(scan(ink)) == "204\n1\n953"


def test_two_lines_in_a_small_picture_are_not_one_field():
    assert text_of(scan(writing("20468\n7", (110, 60), 22))) == "20468\n7"


@pytest.mark.parametrize("second_pen", [(170, 170, 170), (255, 190, 0), (225, 225, 225)])
def test_a_paler_pen_is_read_unless_it_may_show_through_from_the_back(second_pen):
    page = on_paper(writing("40", at=(0.35, 0.5)))
    reading = lenet.read(photo(on_paper(writing("73", at=(0.65, 0.5)), second_pen, page)))
    assert reading.reason == "passed over" if min(second_pen) > 200 else reading.text == "4073"


@pytest.mark.parametrize(("index", "colours"), [(0, "gray"), (1, "viridis"), (3, "gray")])
def test_a_sample_as_matplotlib_shows_it(mnist, index, colours):
    figure, file = Figure(), io.BytesIO()
    figure.subplots().imshow(mnist.test.pictures[index, 0].numpy(), colours)
    figure.savefig(file)
    assert text_of(file.getvalue()) == str(int(mnist.test.labels[index]))


@pytest.mark.parametrize("margin", [0, 20, 200])
def test_a_lone_stroke_is_a_one(margin):
    stroke = Image.new("L", (30, 200))
    ImageDraw.Draw(stroke).line([(20, 0), (10, 200)], 255, 14)
    assert text_of(scan(np.pad(cropped(np.asarray(stroke) / 255), margin))) == "1"


@pytest.mark.parametrize("side", [8, 16, 28])
def test_icons_in_either_polarity(side):
    for digit in "2347":
        ink = cropped(writing(digit, font="DejaVuSans-Bold"))
        icon = resized(np.pad(ink, ((0, 0), (14, 14))), side, side, "BOX")
        assert lenet.read(icon).text == lenet.read(1 - icon).text == digit


def test_a_small_digit_on_a_large_page_is_boxed_where_it_is():
    page = photo(on_paper(writing("6", (2000, 1500), 50, at=(0.8, 0.2)), BLUE, CREAM))
    (character,) = lenet.read(page).characters
    left, top, right, bottom = character.box
    assert character.text == "6"
    assert 1570 < left < 1600 < right < 1630
    assert 270 < top < 300 < bottom < 330


def test_lines_and_spaces():
    assert text_of(scan(writing("204    68\n7\n953", height=60))) == "204 68\n7\n953"


def test_a_column_of_digits_is_not_one_tall_1():
    assert text_of(scan(writing("6\n3\n6\n9", height=60))) == "6\n3\n6\n9"


@pytest.mark.parametrize("degrees", [-25, 12])
def test_a_page_that_is_askew(degrees):
    ink = ndimage.rotate(writing("20468\n79532", height=70), degrees, order=1)
    reading = lenet.read(scan(ink))
    assert reading.text == "20468\n79532"
    outside = ink.copy()
    for left, top, right, bottom in (character.box for character in reading.characters):
        assert right - left < 80
        outside[top:bottom, left:right] = 0
    assert outside.sum() < 0.1 * ink.sum()


def test_a_line_that_slopes_against_the_page_is_levelled():
    sloping = ndimage.rotate(writing("2046879", height=40, at=(0.5, 0.5)), 7, reshape=False)
    level = writing("1357924680\n\n\n\n\n8642097531", height=40)
    turns = [region.turn for region in lines_of(find_ink(scan(sloping + level)))]
    assert np.angle(turns, deg=True) == pytest.approx([0, -7, 0], abs=1.1)


@pytest.mark.parametrize(("partitions", "text"), [([], "5 8 3"), ([211, 269], "583")])
def test_the_boxes_of_a_form_are_not_read_and_hold_one_number(partitions, text):
    form = Image.new("L", (480, 360))
    ImageDraw.Draw(form).rectangle((150, 125, 330, 235), outline=255, width=2)
    ink = np.asarray(form) / 255
    ink[125:235, partitions] = 1
    for digit, x in zip("583", (181, 240, 299), strict=True):
        ink = np.maximum(ink, writing(digit, height=70, at=(x / 480, 0.5)))
    assert text_of(scan(ink)) == text


def test_an_underline_is_not_read():
    ink = writing("4")
    ink[235:239, 200:285] = 1
    assert text_of(scan(ink)) == "4"


def test_single_takes_all_the_ink_for_one_character():
    reading = lenet.read(scan(writing("80")), single=True)
    assert (len(reading.characters), reading.reason) == (1, "no character")
